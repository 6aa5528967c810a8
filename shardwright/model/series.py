"""Files that are numbered as parts of a whole, such as train-00002-of-00008.parquet."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from shardwright.model.errors import UsageError

_NUMBERED = re.compile(r"(.*[-_.][a-z]*)([0-9]{1,6})([-_]of[-_]([0-9]{1,6}))([^/0-9][^/]*|)")
_HASH = re.compile(r"^-[0-9a-f]{8,}(?=\.)")  # Hugging Face once gave each part its own
_MOST_LISTED = 100


class _Series(NamedTuple):
    before: str
    after: str
    present: list[str]
    missing: list[str]


def _series(names: Iterable[str]) -> Iterator[_Series]:
    numbers = defaultdict[tuple[str, str, int], set[str]](set)
    for found in filter(None, map(_NUMBERED.fullmatch, names)):
        numbers[found[1], found[3] + _HASH.sub("-*", found[5]), int(found[4])].add(found[2])
    for (before, after, total), written in sorted(numbers.items()):
        present, width = set(map(int, written)), min(map(len, written))
        expected = range(1, total + 1) if total in present and 0 not in present else range(total)  # some count from 1
        missing = [f"{before}{number:0{width}d}{after}" for number in expected if number not in present]
        yield _Series(before, after, sorted(written), missing)


def missing_parts(names: Iterable[str]) -> list[str]:
    return [name for series in _series(names) for name in series.missing]


def check_parts(names: Iterable[str], is_wanted: Callable[[str], bool], path: Callable[[str], str]) -> None:
    """Raises UsageError for a missing part that INPUT would have included."""
    for series in _series(names):
        if missing := list(filter(is_wanted, series.missing)):
            numbers = ",".join(series.present[:_MOST_LISTED])
            glob = series.before + (f"{{{numbers}}}" if len(series.present) > 1 else numbers) + series.after
            others = f", and so are {len(missing) - 1:,} more" if len(missing) > 1 else ""
            raise UsageError(
                f"{path(missing[0])} is missing from its numbered series{others}. Download or copy it again. To take "
                f"only some parts, pick them with a glob, such as {shlex.quote(path(glob))}."
            )
