"""Which column of a label file names the image, and which holds the label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from shardwright.labels.tables.table import Cell, TableError
from shardwright.model.filenames import IMAGE_EXTENSIONS, extension
from shardwright.model.names import class_name, is_split_name
from shardwright.model.options.labels import LabelOptions

# Names without their case and punctuation. An earlier rank wins over a later one.
_PATH_RANKS = (
    re.compile(r"(image|img|photo|picture)?(file|filename|fname|filepath|path|uri)|(image|img)(name)?|rel(ative)?path"),
    re.compile(r"(image|img|photo|file)(id|index)|images|files|filenames|paths"),
    re.compile(r"id|idcode|name"),
)
_LABEL_RANKS = (
    re.compile(r"labels?|class|classes|targets?|tags?|category|categories"),
    re.compile(r"(label|class|category)(name|text)"),
    re.compile(r"(label|class|category)(id|index|idx)|y"),
)
_SPLIT_LIKE = ("set", "subset", "partition", "dataset", "phase")
_ROW_INDEX = re.compile(r"|unnamed\d+|index|indexlevel0|id|idx")
BINARY = {"1": True, "true": True, "0": False, "false": False, "": False}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def is_path_name(name: str) -> bool:
    return any(rank.fullmatch(_plain(name)) for rank in _PATH_RANKS)


def is_label_name(name: str) -> bool:
    return any(rank.fullmatch(_plain(name)) for rank in _LABEL_RANKS)


def is_usual_name(name: str) -> bool:
    return is_path_name(name) or is_label_name(name) or _plain(name) == "split"


def names_image(cell: object) -> bool:
    return isinstance(cell, str) and extension(cell) in IMAGE_EXTENSIONS


@dataclass(frozen=True)
class Columns:
    """Positions in a row."""

    path: int
    labels: tuple[int, ...]  # several are one-hot; none means a dataset without labels
    split: int | None
    group: int | None
    kept: tuple[int, ...]


class _Finder:
    def __init__(self, names: list[str], sample: Sequence[list[Cell]]) -> None:
        self.names = names
        self.values = [[row[at] for row in sample if at < len(row) and row[at]] for at in range(len(names))]

    def unclear(self, problem: str, way_out: str) -> TableError:
        return TableError(f"{problem}. Its columns are {', '.join(map(repr, self.names))}. {way_out}")

    def named(self, name: str, option: str) -> int:
        exact = [at for at, known in enumerate(self.names) if known == name]
        found = exact or [at for at, known in enumerate(self.names) if _plain(known) == _plain(name)]
        if len(found) != 1:
            raise self.unclear(f"it has {len(found) or 'no'} columns named {name!r}", f"Correct {option}")
        return found[0]

    def ranked(self, ranks: Sequence[re.Pattern[str]], among: Sequence[int]) -> list[int]:
        matches = ([at for at in among if rank.fullmatch(_plain(self.names[at]))] for rank in ranks)
        return next(filter(None, matches), [])

    def path(self, free: list[int]) -> int:
        def holds_files(at: int) -> bool:
            files = [cell for cell in self.values[at] if names_image(cell) and not str(cell).startswith("http")]
            return 2 * len(files) > len(self.values[at])

        files = list(filter(holds_files, free))
        beside_mask = self.ranked(_PATH_RANKS, free) if any("mask" in self.names[at].lower() for at in files) else []
        found = self.ranked(_PATH_RANKS, files) or beside_mask or files or self.ranked(_PATH_RANKS, free)
        others = [at for at in free if not is_usual_name(self.names[at]) and self.names[at]]
        found = found or (others[:1] if len(self.names) == 2 else others)
        if len(found) != 1:
            raise self.unclear("it is not clear which column names the image", "Say it with --path-column")
        return found[0]

    def split(self, free: list[int]) -> int | None:
        def holds_splits(at: int) -> bool:
            is_likely = _plain(self.names[at]) in _SPLIT_LIKE or self.names[at].isdigit()
            return is_likely and len(free) > 1 and all(is_split_name(str(cell)) for cell in self.values[at] or [""])

        return next((at for at in free if _plain(self.names[at]) == "split" or holds_splits(at)), None)

    def labels(self, free: list[int], kept: Sequence[int]) -> list[int]:
        usual = self.ranked(_LABEL_RANKS, free) or self.ranked(_LABEL_RANKS[:1], kept)
        others = [at for at in free if self.values[at] and not _ROW_INDEX.fullmatch(_plain(self.names[at]))]
        is_binary = all(class_name(str(cell)).lower() in BINARY for at in others for cell in self.values[at])
        if len(usual) == 1:
            return usual
        if not usual and (len(others) == 1 or (others and is_binary) or (kept and not others)):
            return others
        if not usual and not others:
            raise self.unclear("it has no label column", "Add one, or use --labels-from folder, filename or none")
        raise self.unclear("it is not clear which column holds the label", "Say it with --label-column")


def find_columns(names: list[str], sample: Sequence[list[Cell]], options: LabelOptions) -> Columns:
    finder = _Finder(names, sample)
    labels = [finder.named(name, "--label-column") for name in options.label_column or ()]
    kept = [finder.named(name, "--keep-columns") for name in options.keep_columns]
    group = finder.named(options.split_group, "--split-group") if options.split_group else None
    free = [at for at in range(len(names)) if at not in labels]
    path = finder.named(options.path_column, "--path-column") if options.path_column else finder.path(free)
    split = finder.split([at for at in free if at != path] + labels[:1])
    split = None if split in labels else split
    free = [at for at in free if at not in (path, split, group, *kept)]
    return Columns(path, tuple(labels or finder.labels(free, kept)), split, group, tuple(kept))
