"""The syntax of globs, and what their wildcards match. A named one, as in {label}, makes a column."""

import fnmatch
import functools
import re
from typing import NamedTuple

from shardwright.core.filenames import extension

# These names have a role with no further flag.
SPLIT_WILDCARD, LABEL_WILDCARD, GROUP_WILDCARD, BAND_WILDCARD = "split", "label", "group", "band"
NAMED = re.compile(r"(?<!\$)(?<!\[)\{([^\W\d]\w*)\}")
RANGE = re.compile(r"\{(\d{1,18})\.\.(\d{1,18})\}")
CHOICES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_ONE_WILDCARD = re.compile(r"\*+|\?|\[[!^]?\]?[^]/]*\]")
_PIECES = re.compile(
    r"((?<![^/])\*\*(?:/|$)|(?:\*|\?|\[[!^]?\]?[^]/]*\])+|\{[^{}]*,[^{}]*\}|\{[0-9]+\.\.[0-9]+\}"
    r"|(?<!\$)\{[^\W\d]\w*\})"
)


class Wildcard(NamedTuple):
    """With the part of a path that it matches."""

    name: str  # empty for *, ? and the like
    start: int
    end: int
    is_choice: bool = False  # as {jpg,png} and {0..9}


def names_in(pattern: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(NAMED.findall(pattern)))


def without_names(pattern: str) -> str:
    """A plain glob that matches all that the pattern does."""
    return NAMED.sub("?*", pattern)


def literal(text: str) -> str:
    """A pattern that matches only this text."""
    return re.sub(r"([*?[{])", r"[\1]", text)


def wildcards_in(pattern: str, path: str) -> list[Wildcard] | None:
    """What each matches, in their order and without the file's extension. None if the pattern does not match.

    A named one takes the shortest text that fits and is not empty, and the same text wherever its name comes again.
    Unnamed ones side by side count as one, and take as much as they can. What lies below a folder that matches counts
    as a last one.
    """
    expression, kinds = _compiled(pattern)
    if not (match := expression.fullmatch(path)):
        return None
    dot = path.rfind(".") if extension(path) else len(path)
    spans = ((kind, *match.span(f"at{at}")) for at, kind in enumerate(kinds))
    return [
        Wildcard(kind.name, start, min(end, dot) if start < dot else end if kind.name else dot, kind.is_choice)
        for kind, start, end in spans
        if 0 <= start <= dot or (kind.name and start > dot)
    ]


def named_texts(pattern: str, path: str) -> dict[str, str] | None:
    found = wildcards_in(pattern, path)
    return None if found is None else {each.name: path[each.start : each.end] for each in found if each.name}


@functools.cache
def _compiled(pattern: str) -> tuple[re.Pattern[str], list[Wildcard]]:
    kinds: list[Wildcard] = []
    pieces = []
    for at, piece in enumerate(_PIECES.split(pattern)):
        if not at % 2:
            pieces.append(re.escape(piece))
            continue
        name = piece[1:-1] if NAMED.fullmatch(piece) else ""
        first = next((at for at, kind in enumerate(kinds) if name and kind.name == name), None)
        own = _expression(piece) if first is None else f"(?P=at{first})"
        pieces.append(f"(?P<at{len(kinds)}>{own})")
        kinds.append(Wildcard(name, 0, 0, piece.startswith("{") and not name))
    pieces.append(f"(?:/(?P<at{len(kinds)}>.*))?")  # a folder brings all that it holds
    return re.compile("".join(pieces), re.DOTALL), [*kinds, Wildcard("", 0, 0)]


def _expression(wildcard: str) -> str:
    if NAMED.fullmatch(wildcard):
        return "[^/]+?"
    if ends := RANGE.fullmatch(wildcard):
        fewest, most = sorted(map(len, ends.groups()))
        return f"[0-9]{{{fewest},{most}}}"
    if wildcard.startswith("{"):
        return "|".join(map(_choice, wildcard[1:-1].split(",")))
    if wildcard == "**/":
        return "(?:[^/]+/)*"
    return _ONE_WILDCARD.sub(_within_a_name, wildcard)


def _choice(glob: str) -> str:
    return "".join(_expression(piece) if at % 2 else re.escape(piece) for at, piece in enumerate(_PIECES.split(glob)))


def _within_a_name(wildcard: re.Match[str]) -> str:
    if wildcard[0].startswith("["):
        return "(?!/)" + fnmatch.translate(wildcard[0].replace("[^", "[!")).removesuffix(r"\Z").removesuffix(r"\z")
    return "[^/]" if wildcard[0] == "?" else "[^/]*"
