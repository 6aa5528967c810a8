"""Matches the rows of label files with image files, by name.

It takes two rounds, so that no worker gathers every `image.jpg` of a million folders: first by whole path, and
what is left by the file's own name.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.filenames import comparable, is_absolute, without_extension
from shardwright.core.hashing import hash64
from shardwright.core.listing import File, Labelled, LabelRow, ListingItem, RowOrigin
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.values import Annotation
from shardwright.features.labels import RawLabel

_Finder = Callable[[LabelRow], list[File]]
_AROUND_PARTS = re.compile("^ +|(?<=/) +")
_MOST_NAMESAKES = 50  # with more, a row is ambiguous at once, so that time stays in proportion


def _key(name: str) -> str:
    key = without_extension(comparable(name)).casefold()
    return _AROUND_PARTS.sub("", key) if " " in key else key  # a table's cells have lost the spaces around them


def path_bucket(item: ListingItem, buckets: int) -> int:
    return hash64(0, "match", _key(item.name)) % buckets if isinstance(item, File | LabelRow) else _any(item, buckets)


def name_bucket(item: ListingItem, buckets: int) -> int:
    if isinstance(item, File | LabelRow):
        return hash64(0, "match", _key(item.name).rpartition("/")[2]) % buckets
    if isinstance(item, Labelled) and item.row.origin and not _may_have_many_namesakes(item.file.name):
        return name_bucket(item.file, buckets)  # where a second row for it would go
    return _any(item, buckets)


def _may_have_many_namesakes(name: str) -> bool:
    """As in 004211/image.jpg, where it is the folder that tells images apart."""
    folder, _, base = name.rpartition("/")
    return sum(map(str.isdigit, folder)) > 3 and sum(map(str.isdigit, base)) < 3


def _any(item: ListingItem, buckets: int) -> int:
    name = item.file.name if isinstance(item, Labelled) else getattr(item, "name", "")
    return hash64(0, "match", name) % buckets


def match_paths(items: Iterable[ListingItem]) -> Iterator[ListingItem]:
    def find_files(files: list[File]) -> _Finder:
        by_path = defaultdict(list)
        for file in files:
            by_path[_key(file.name)].append(file)
        return lambda row: _best_spelled(row.name, by_path.get(_key(row.name), []))

    return _match(items, find_files, is_last_round=False)


def match_names(items: Iterable[ListingItem], root: str) -> Iterator[ListingItem]:
    """A row may give the end of a file's path, or its whole path on another machine."""
    root = comparable(root).rstrip("/")

    def find_files(files: list[File]) -> _Finder:
        by_ending = defaultdict(list)
        for file in files:
            for ending in _endings(_key(f"{root}/{file.name}")):
                by_ending[ending].append(file)

        def find(row: LabelRow) -> list[File]:
            written = row.origin.written if row.origin else row.name
            found = by_ending.get(key := _key(written), [])
            # An absolute path beside INPUT names some other folder's file.
            if is_absolute(written) and not written.startswith(root.rpartition("/")[0] + "/"):
                for ending in _endings(key):
                    found = found or [
                        file
                        for file in by_ending.get(ending, [])[:_MOST_NAMESAKES]
                        if len(_key(file.name)) <= len(ending)
                    ]
            if len(found) > _MOST_NAMESAKES:
                return found
            found = _best_spelled(written, found)
            return [file for file in found if file.name.lower().startswith(f"{row.split}/")] or found

        return find

    return _match(items, find_files, is_last_round=True)


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _best_spelled(name: str, files: list[File]) -> list[File]:
    """Letter case matters only where it tells files apart. An extension, if the row has one, must agree."""
    if len(files) == 1 and files[0].name == name:
        return files
    spell = comparable if name != without_extension(name) else lambda text: without_extension(comparable(text))

    def agrees(one: str, other: str) -> bool:
        return one.endswith(other) or other.endswith(one)

    exact = [file for file in files if agrees(spell(file.name), name)]
    return exact or [file for file in files if agrees(spell(file.name).casefold(), name.casefold())]


def _match(
    items: Iterable[ListingItem], find_files: Callable[[list[File]], _Finder], is_last_round: bool
) -> Iterator[ListingItem]:
    files: list[File] = []
    rows: list[LabelRow] = []
    taken: list[Labelled] = []
    for item in items:
        if isinstance(item, File):
            files.append(item)
        elif isinstance(item, LabelRow):
            rows.append(item)
        elif is_last_round and isinstance(item, Labelled) and item.row.origin:
            taken.append(item)
        else:
            yield item
    claims = defaultdict(list)
    if rows:
        find = find_files(sorted(files, key=lambda file: file.name))
        splits = {item.file.name: item.row.split for item in taken}
        find_taken = functools.cache(
            lambda: find_files(sorted((item.file for item in taken), key=lambda file: file.name))
        )
        for row in sorted(rows, key=_position):
            found = find(row)
            if taken and not found:  # it may spell in another way a file that has a row already
                found = [
                    file
                    for file in find_taken()(row)
                    if splits[file.name] == row.split and not _may_have_many_namesakes(file.name)
                ]
            if len(found) == 1:
                claims[found[0].name].append(row)
            elif not is_last_round:
                yield row
            elif found:
                detail = f"it fits {found[0].name} and {found[1].name}"
                yield replace(row, fault=Rejected(row.name, Reason.AMBIGUOUS_ROW, detail))
            else:
                yield replace(row, fault=Rejected(row.name, Reason.NO_IMAGE))
    for file in files:
        yield Labelled(file, _all_joined(claims[file.name])) if file.name in claims else file
    for item in taken:
        if more := claims.get(item.file.name):
            item = Labelled(item.file, _all_joined(sorted([item.row, *more], key=_position)))
        yield item


def _position(row: LabelRow) -> RowOrigin:
    return row.origin or RowOrigin("", 0, row.name)


def _all_joined(rows: list[LabelRow]) -> LabelRow:
    if len(rows) == 1:
        return rows[0]
    rows = [row for row in rows if not row.is_partner] or rows
    return functools.reduce(_joined, sorted(rows, key=lambda row: row.is_beside))


def _joined(first: LabelRow, other: LabelRow) -> LabelRow:
    if first.is_ignored or other.is_ignored:
        return first if first.is_ignored else other
    if other.is_beside:
        return first.with_values_of(other)
    if other.values:
        first = first.with_values_of(other)
    target = first.target.merged(other.target)
    if target is None and isinstance(first.target, Annotation) and isinstance(other.target, Annotation):
        _check_one_annotation(first, other)
    # A mask's row has neither group nor columns. A caption's columns may be about that one caption.
    groups, columns = {first.group, other.group} - {""}, {first.columns, other.columns} - {()}
    agree = (
        other.split == first.split
        and len(groups) < 2
        and (len(columns) < 2 or not isinstance(first.target, Annotation))
    )
    is_repeat = isinstance(target, RawLabel)
    if target is not None and agree and not other.fault:
        return replace(
            first,
            target=target,
            repeats=first.repeats + other.repeats + is_repeat,
            group="".join(groups),
            columns=first.columns or other.columns,
        )
    said = "something else than"
    if target is None:
        said = f"{other.target.as_written()!r}, not {first.target.as_written()!r} as"
    return replace(
        first, fault=first.fault or Rejected(first.name, Reason.ROWS_DISAGREE, f"{other.origin} says {said} this one")
    )


def _check_one_annotation(first: LabelRow, other: LabelRow) -> None:
    """Rows of one table that disagree reject their image. Two files, or two ids, are two readings."""
    one, two = _position(first), _position(other)
    if one.file != two.file:
        raise UsageError(
            f"{one.file} and {two.file} both annotate {first.name}, and disagree. Choose one with --annotations."
        )
    if not one.number:
        raise UsageError(
            f"{one.file} lists {first.name} under two ids, with different annotations. Remove one, and export it again."
        )
