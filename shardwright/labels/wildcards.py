"""The columns that named wildcards give, and globs that pair files, as '*_sat.jpg' and '*_mask.png' do."""

import difflib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from shardwright.core.filenames import comparable
from shardwright.core.listing import FIELD_PREFIX, GROUP, SPLIT, LabelRow, Row
from shardwright.core.names import class_name
from shardwright.core.patterns import GROUP_WILDCARD, SPLIT_WILDCARD, literal, named_texts, wildcards_in
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.splits import split_in
from shardwright.core.values import LABEL, TARGET_PREFIX
from shardwright.features.labels import RawLabel
from shardwright.options.labels import LabelOptions
from shardwright.options.parsers import SPLIT_NAME
from shardwright.storage import Folder
from shardwright.storage.archives.folder import ArchiveFolder
from shardwright.tables.cells import field_target

_AnyRow = TypeVar("_AnyRow", Row, LabelRow)
Captures = tuple[str, ...]
InputGlobs = tuple[tuple[str, str], ...]  # each with the start of its images' names, where INPUT is several paths


def captured(pattern: str, name: str, takes_braces: bool = True, shared: Sequence[str] = ()) -> Captures | None:
    """What each wildcard matches, without the file's extension. None if the glob does not match.

    With `shared`, those names come first, and any other name is left out.
    """
    if (found := wildcards_in(pattern, name)) is None:
        return None
    found = [each for each in found if takes_braces or not each.is_choice]
    if shared:
        named = {each.name: each for each in found}
        found = [*(named[each] for each in shared), *(each for each in found if not each.name)]
    return tuple(comparable(name[each.start : each.end]) for each in found)


def texts_of_image(globs: InputGlobs, image: str) -> dict[str, str]:
    """By the names of the wildcards of its input."""
    for start, glob in globs:
        if image.startswith(start):
            return named_texts(glob, image.removeprefix(start)) or {}
    return {}


def with_wildcard_columns(row: _AnyRow, texts: Mapping[str, str], options: LabelOptions) -> _AnyRow:
    """Those that have a role, or that a flag names."""
    columns: dict[str, Any] = {}
    for name in (*options.keep_columns, options.group_column or ""):
        if name in texts:
            columns[FIELD_PREFIX + name] = texts[name]
    for target in options.named_targets:
        if target.name in texts:
            columns[TARGET_PREFIX + target.name] = field_target(target, texts[target.name])
    if options.label_wildcard in texts:
        column = TARGET_PREFIX + LABEL if options.has_name_beside_annotations else LABEL
        text = texts[options.label_wildcard]
        columns[column] = RawLabel(text if options.wants_only_captions else class_name(text))
    if GROUP_WILDCARD in texts:
        columns[GROUP] = class_name(texts[GROUP_WILDCARD])
    if SPLIT_WILDCARD in texts:
        columns[SPLIT] = split = split_name_of(texts[SPLIT_WILDCARD])
        if not SPLIT_NAME.fullmatch(split) or split == "all":
            row = row.with_fault(Rejected(row.name, Reason.BAD_SPLIT, f"{split!r} is no name for one"))
    return row.with_columns(columns)


def with_columns_of_files(row: Row, glob: str, files: Sequence[str], options: LabelOptions) -> Row:
    """By the names that only the glob of its annotations or partners has."""
    found = [named_texts(glob, file) or {} for file in files]
    texts = {name: text for name, text in found[0].items() if name not in options.input_wildcards}
    own = with_wildcard_columns(row, texts, options)
    for other in found[1:]:
        if with_wildcard_columns(row, {name: other[name] for name in texts}, options).columns != own.columns:
            name = next(name for name in texts if other[name] != texts[name])
            detail = f"{{{name}}} is {texts[name]!r} in one of its files, and {other[name]!r} in another"
            return own.with_fault(Rejected(row.name, Reason.ROWS_DISAGREE, detail))
    return own


def split_name_of(text: str) -> str:
    return re.sub("[ .-]", "_", text.lower())


def below_input(root: Folder, pattern: str) -> str:
    """A path into an archive has to name its wrapper folder, which the names of its images leave out."""
    return literal(root.archives.wrapper) + pattern if isinstance(root, ArchiveFolder) else pattern


def whole_pattern(root: Folder, pattern: str) -> str:
    """As INPUT, for a pattern of the names of its images."""
    return root.real_path(below_input(root, pattern))


def globs_for(pairs: Sequence[tuple[str, str]]) -> tuple[str, str]:
    """Globs that pair files as these are paired. What the two names of a pair share becomes a wildcard."""
    found = [_globs_for(*pair) for pair in pairs]
    if len({_without_extensions(each) for each in found}) > 1:  # the rest of the names has a number of its own
        found = [_globs_for(*pair, keeps_rest=False) for pair in pairs]
    usual = Counter(map(_without_extensions, found)).most_common(1)[0][0]
    one, other = (_with_extensions(usual[side], {each[side].rpartition(".")[2] for each in found}) for side in range(2))
    if wildcards_in(one, pairs[0][1]) is not None and all(re.search(r"[0-9]\.\w+$", name) for name, _ in pairs):
        # *.png would also take 1_noise.png.
        one, other = ("*[0-9]".join(glob.rsplit("*", 1)) for glob in (one, other))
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
    text, word = literal(text), split_in(text)
    return re.sub(f"(?i)(?<![a-z]){word}(?![a-z])", "*", text) if word else text
