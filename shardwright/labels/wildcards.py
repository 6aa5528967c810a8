"""What the wildcards of a glob match, and globs that pair files, as '*_sat.jpg' and '*_mask.png' do."""

import difflib
import fnmatch
import functools
import re
from collections import Counter
from collections.abc import Sequence

from shardwright.core.filenames import comparable, extension
from shardwright.core.splits import split_in

Captures = tuple[str, ...]
_WILDCARDS = re.compile(
    r"((?<![^/])\*\*(?:/|$)|(?:\*|\?|\[[!^]?\]?[^]/]*\])+|\{[^{}]*,[^{}]*\}|\{[0-9]+\.\.[0-9]+\})",
)
_ONE_WILDCARD = re.compile(r"\*+|\?|\[[!^]?\]?[^]/]*\]")


def _expression(pattern: str, takes_braces: bool, group: str = "(") -> str:
    pieces = []
    for at, piece in enumerate(_WILDCARDS.split(pattern)):
        if not at % 2:
            pieces.append(re.escape(piece))
        elif piece.startswith("{"):
            choices = (_expression(choice, False, "(?:") for choice in piece[1:-1].split(","))
            pieces.append(f"{group if takes_braces else '(?:'}{'|'.join(choices) if ',' in piece else '[0-9]+'})")
        elif piece == "**/":
            pieces.append(f"{group}(?:[^/]+/)*)")
        else:
            pieces.append(f"{group}{_ONE_WILDCARD.sub(_within_a_name, piece)})")
    return "".join(pieces)


def _within_a_name(wildcard: re.Match[str]) -> str:
    if wildcard[0].startswith("["):
        return fnmatch.translate(wildcard[0].replace("[^", "[!")).removesuffix(r"\Z").removesuffix(r"\z")
    return "[^/]" if wildcard[0] == "?" else "[^/]*"


@functools.cache
def _compiled(pattern: str, takes_braces: bool) -> re.Pattern[str]:
    return re.compile(_expression(pattern, takes_braces) + "(?:/(.*))?", re.DOTALL)  # a folder brings all that it holds


def captured(pattern: str, name: str, takes_braces: bool = True) -> Captures | None:
    """What each wildcard matches, without the file's extension. None if the glob does not match.

    Wildcards side by side count as one, and an earlier one takes as much as it can.
    """
    if not (match := _compiled(pattern, takes_braces).fullmatch(name)):
        return None
    dot = name.rfind(".") if extension(name) else len(name)
    spans = (match.span(group) for group in range(1, match.re.groups + 1))
    return tuple(comparable(name[start : min(end, dot)]) for start, end in spans if 0 <= start <= dot)


def globs_for(pairs: Sequence[tuple[str, str]]) -> tuple[str, str]:
    """Globs that pair files as these are paired. What the two names of a pair share becomes a wildcard."""
    found = [_globs_for(*pair) for pair in pairs]
    if len({_without_extensions(each) for each in found}) > 1:  # the rest of the names has a number of its own
        found = [_globs_for(*pair, keeps_rest=False) for pair in pairs]
    usual = Counter(map(_without_extensions, found)).most_common(1)[0][0]
    one, other = (_with_extensions(usual[side], {each[side].rpartition(".")[2] for each in found}) for side in range(2))
    return one, other


def _without_extensions(globs: tuple[str, str]) -> tuple[str, ...]:
    return tuple(glob.rpartition(".")[0] for glob in globs)


def _with_extensions(glob: str, extensions: set[str]) -> str:
    return f"{glob}.{{{','.join(sorted(extensions))}}}" if len(extensions) > 1 else f"{glob}.{min(extensions)}"


def _globs_for(one: str, other: str, keeps_rest: bool = True) -> tuple[str, str]:
    paths = [name.split("/") for name in (one, other)]
    stems = [re.split("([ ._-])", path[-1].rpartition(".")[0]) for path in paths]
    *starts, length = difflib.SequenceMatcher(None, stems[0], stems[1], autojunk=False).find_longest_match()
    globs, shared = [], set(paths[0][:-1]) & set(paths[1][:-1])
    for path, stem, start in zip(paths, stems, starts, strict=True):
        before, after = "".join(stem[:start]), "".join(stem[start + length :])
        if not "".join(stem[start : start + length]).strip(" ._-"):
            before = after = ""
        elif length and stem[start + length - 1] in " ._-":
            after = stem[start + length - 1] + after
        rest = _literal(after) if keeps_rest else re.sub("[0-9]+", "*", _literal(after))
        name = f"{_literal(before)}*{rest}.{path[-1].rpartition('.')[2]}"
        globs.append("/".join([*("*" if part in shared else _literal(part) for part in path[:-1]), name]))
    return globs[0], globs[1]


def _literal(text: str) -> str:
    """But for the name of a split, so that the glob takes the other splits too."""
    text, word = re.sub(r"([*?[{])", r"[\1]", text), split_in(text)
    return re.sub(f"(?i)(?<![a-z]){word}(?![a-z])", "*", text) if word else text
