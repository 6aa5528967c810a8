"""Where images and labels are found, and how the images are split."""

import contextlib
import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shardwright.core.dicom_tags import is_dicom_keyword
from shardwright.core.errors import UsageError
from shardwright.core.names import class_name
from shardwright.core.patterns import GROUP_WILDCARD, LABEL_WILDCARD, SPLIT_WILDCARD, names_in
from shardwright.core.relatives import NO_GROUPS
from shardwright.core.values import NamedTarget
from shardwright.options import parsers
from shardwright.options.annotations import AnnotationOptions
from shardwright.options.declare import Options, choice, option, switch

NO_PATTERN = "."  # for one of several inputs
LABEL_RULES = ("folder", "filename", "none")
VERBATIM_TYPES = ("text", "json")
TARGET_TYPES = ("class", "multi", "float", "vector", *VERBATIM_TYPES)


def folder_level(value: Any) -> int | str:
    with contextlib.suppress(ValueError):
        if level := "path" if str(value).lower() == "path" else parsers.whole(-100, 100)(value):
            return level
    raise ValueError("expected 1 for the first folder, 2 for the second, -1 for the image's own, or path")


def input_patterns(value: Any) -> str | tuple[str, ...]:
    patterns = tuple(map(parsers.text, value if isinstance(value, list | tuple) and value else [value]))
    if any(each.startswith("/") or "://" in each or ".." in each.split("/") for each in patterns):
        raise ValueError("expected the part below INPUT, as in '{split}/{label}/*.jpg'")
    return patterns if len(set(patterns)) > 1 else patterns[0]


@functools.cache
def _wildcards_of(patterns: tuple[str, ...]) -> tuple[str, ...]:
    return names_in("/".join(patterns))


def label_columns(value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        value = [f"{name}:{parsers.one_of(*TARGET_TYPES)(type)}" for name, type in value.items()]
    columns = parsers.names(value)
    targets = list(map(_named_target, columns))
    if any(targets):
        parsers.names([each.name for each in targets if each])
    return tuple(f"{each.name}:{each.type}" if each else column for column, each in zip(columns, targets, strict=True))


def _named_target(column: str) -> NamedTarget | None:
    name, colon, type = (piece.strip() for piece in column.rpartition(":"))
    return NamedTarget(name, type.lower()) if colon and type.lower() in TARGET_TYPES else None


def image_columns(value: Any) -> str:
    return ",".join(parsers.names(value))


def class_pairs(value: Any) -> tuple[tuple[str, str], ...] | str:
    """Text without an equals sign is the path of a file."""
    items = list(value.items()) if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else [value]
    if len(items) == 1 and isinstance(items[0], str | os.PathLike) and "=" not in str(items[0]):
        return parsers.text(items[0])
    pairs = [
        pair
        for item in items
        for pair in ([each.split("=") for each in item.split(",")] if isinstance(item, str) else [item])
    ]
    if any(
        not isinstance(pair, list | tuple) or len(pair) != 2 or not isinstance(pair[0], str | int) for pair in pairs
    ):
        raise ValueError("expected OLD=NEW, with commas between several. Put names with a comma or = into a JSON file")
    olds = parsers.names([class_name(str(old)) for old, _ in pairs])
    return tuple((old, "" if new is None else class_name(str(new))) for old, (_, new) in zip(olds, pairs, strict=True))


@dataclass(frozen=True, kw_only=True)
class LabelOptions(Options):
    input_pattern: str | tuple[str, ...] | None = option(
        input_patterns,
        "PATTERN",
        "A pattern below INPUT, such as '{split}/{label}/*.jpg'. It has the same effect as writing it after INPUT, "
        "and is how build.yaml stores named wildcards. With several inputs, give one for all or one for each, and "
        "use . for an input that has none.",
        repeatable=True,
    )
    labels_from: str | tuple[str, ...] | None = option(
        parsers.one_or_more_texts,
        "folder|filename|none|FILE",
        "Where the labels come from. filename takes the name without its trailing number, so cat.12.jpg is a cat. "
        "Repeat the flag for several files, such as train.csv and test.csv. Default: a metadata.csv or annotations "
        "in INPUT, else the class folders, else a lone table.",
        repeatable=True,
    )
    label_pattern: str | None = option(
        parsers.pattern,
        "REGEX",
        "Take the label from what the pattern's first parentheses match. The pattern is tried on the file's name, "
        "and then on its relative path.",
    )
    label_level: int | str | None = option(
        folder_level,
        "N|path",
        "Which folder is the class. 1 is the first below INPUT or the split, and -1 is the image's own. path joins "
        "them all, as in church/indoor. Default: 1, after any wrapper folders.",
    )
    label_type: str | None = choice(
        ("class", "multi", "float"),
        "Whether a label is one class, several tags or a number. With float, a list or several columns become a "
        "vector. Default: float if the labels are numbers and some have a fraction, multi if they are other lists or "
        "one-hot columns, else class.",
    )
    classes: tuple[str, ...] | str | None = option(
        parsers.names_or_file,
        "a,b,c|FILE|DATASET",
        "The classes, in the order of their ids, or a dataset whose ids to take. "
        "Default: whole numbers keep their number, and names count from --first-id in code-point order.",
    )
    class_map: tuple[tuple[str, str], ...] | str | None = option(
        class_pairs,
        "OLD=NEW,...|FILE",
        "Rename and join classes. OLD may be a mask's value, and * is every other class. An empty NEW leaves the class "
        "out. A file has a pair on each line.",
        repeatable=True,
    )
    first_id: int | None = choice((0, 1), "The first id given to class names. Default: 0, and 1 for objects.")
    label_encoding: str | None = option(
        parsers.text_encoding, "NAME", "The text encoding of label files, such as gbk. Default: detected."
    )
    path_column: str | None = option(
        parsers.text,
        "COLUMN[=FIELD]",
        "The label file's column that names the image. If the table names no images, add a FIELD, which is a "
        "wildcard of INPUT or a DICOM tag. Each row then labels all the images that have its value in that field, as "
        "in patient_id=PatientID.",
    )
    label_column: tuple[str, ...] | None = option(
        label_columns,
        "COLUMN[:TYPE],...",
        "The label file's column with the label, or its one-hot columns. With types, as in "
        "age:float,sex:class,tags:multi, each is a target under its own name. The type text keeps a cell as it was "
        "typed, and json any nested value.",
    )
    each_row: bool = switch(
        "Write a record for each row of the table, as for several questions about one image. The records of an image "
        "share a split.",
    )
    keep_columns: tuple[str, ...] = option(
        parsers.names, "a,b,c", "Other columns, or fields of COCO's images, to carry into each record.", ()
    )
    split: tuple[tuple[str, float], ...] | None = option(
        parsers.shares,
        "train=0.8,validation=0.1,test=0.1",
        "Divide the images into splits with these shares. The names may be left out, as in 0.8,0.1,0.1. Default: the "
        "input's own split folders or split column, else all train.",
    )
    split_method: str = choice(
        ("stratified", "stable"),
        "stratified gives each class the exact shares; stable keeps each image in its split when files are added.",
        "stratified",
    )
    split_group: str | None = option(
        parsers.text,
        "COLUMN|none",
        "Keep images in one split if they share a value in this column, DICOM tag or field of COCO's images. Use "
        "none to turn off the groups that are found without a flag, such as DICOM patients and the tiles of one "
        "image.",
    )
    group_pattern: str | None = option(
        parsers.pattern,
        "REGEX",
        "Keep images in one split if the pattern's first parentheses match the same text in their paths below INPUT.",
    )
    folds: int | None = option(
        parsers.whole(2, 100),
        "K",
        "Divide the training split into the splits fold0 to foldK-1, for cross-validation. Classes are spread "
        "evenly, and groups stay together.",
    )
    split_folders: tuple[tuple[str, str], ...] | None = option(
        parsers.split_folders,
        "FOLDER[=SPLIT],...",
        "The folders that are splits, as in train,holdout. Default: those named train, val, test and the like.",
    )
    splits_from: str | None = option(
        parsers.text,
        "GLOB|none",
        "Text files that list the images of each split, as in 'meta/*.txt'. Each has a word such as train or test in "
        "its name. Use none to ignore split lists, and folders such as val_256. Default: the lists that are found, "
        "if they agree.",
    )
    max_per_class: int | None = option(
        parsers.whole(1),
        "N",
        "Keep at most N training images of each class, drawn by --seed.",
    )
    limit: int | None = option(
        parsers.whole(1),
        "N",
        "Keep only N images, drawn by --seed.",
    )
    drop_duplicates: bool = switch("Keep one of each set of identical files, and list the others as rejects.")

    @property
    def input_wildcards(self) -> tuple[str, ...]:
        """The names of those in INPUT."""
        return _wildcards_of(self._patterns)

    @property
    def wildcards(self) -> tuple[str, ...]:
        """The names of those in INPUT, --annotations and --pair."""
        return _wildcards_of((*self._patterns, *self.companion_paths))

    @property
    def _patterns(self) -> tuple[str, ...]:
        return self.input_pattern if isinstance(self.input_pattern, tuple) else (self.input_pattern or "",)

    @property
    def companion_paths(self) -> tuple[str, ...]:
        """Those of --annotations and --pair, where the options have them."""
        own = vars(self)
        return (own.get("annotations") or "", *(path for _, path in own.get("pair") or ()))

    @property
    def table_keys(self) -> tuple[tuple[str, str], ...]:
        """The columns of --path-column, each with the wildcard or the DICOM tag that it holds. Empty for names."""
        pairs = [tuple(map(str.strip, each.rpartition("=")[::2])) for each in (self.path_column or "").split(",")]
        if all(column and (field in self.input_wildcards or is_dicom_keyword(field)) for column, field in pairs):
            return tuple((column, field) for column, field in pairs)
        return ()

    @property
    def label_wildcard(self) -> str:
        """The name of the one that gives the plain label, if any does."""
        names = self.plain_label_names if self.label_column else (LABEL_WILDCARD,)
        return names[0] if len(names) == 1 and names[0] in self.wildcards else ""

    @property
    def has_only_wildcard_labels(self) -> bool:
        """Whether wildcards give the label or every target, so that no table has to."""
        return bool(self.label_wildcard or (self.label_column and set(self.label_names) <= set(self.wildcards)))

    @property
    def states_splits(self) -> bool:
        """Whether the user said which part of a path is the split."""
        return bool(self.split_folders) or SPLIT_WILDCARD in self.wildcards

    @property
    def named_targets(self) -> tuple[NamedTarget, ...]:
        return tuple(filter(None, map(_named_target, self.label_column or ())))

    @property
    def verbatim_names(self) -> tuple[str, ...]:
        """The columns of --label-column whose cells are kept as they were typed."""
        return tuple(each.name for each in self.named_targets if each.type in VERBATIM_TYPES)

    @property
    def plain_label_names(self) -> tuple[str, ...]:
        """The columns of --label-column that have no type. Together they make one label."""
        return tuple(name for name in self.label_column or () if not _named_target(name))

    @property
    def label_names(self) -> tuple[str, ...]:
        """The columns of --label-column, without their types."""
        return (*self.plain_label_names, *(each.name for each in self.named_targets))

    @property
    def field_flags(self) -> dict[str, str]:
        """The columns that are read as text, each with the flag that names it. No wildcard is among them."""
        flags = dict.fromkeys(self.keep_columns, "--keep-columns")
        if self.group_column:
            flags[self.group_column] = "--split-group"
        return {name: flag for name, flag in flags.items() if name not in self.wildcards}

    @property
    def needs_table_for_fields(self) -> bool:
        """Whether some are asked for that no DICOM header can give."""
        return not all(map(is_dicom_keyword, self.field_flags))

    @property
    def wants_only_captions(self) -> bool:
        return isinstance(self, AnnotationOptions) and self.targets == ("captions",)

    @property
    def has_label_in_path(self) -> bool:
        is_by_rule = self.labels_from in ("folder", "filename") or self.label_pattern or self.label_level
        return bool(is_by_rule or self.label_wildcard)

    @property
    def asks_for_annotations(self) -> bool:
        return isinstance(self, AnnotationOptions) and bool(self.annotations or set(self.targets) - {"captions"})

    @property
    def has_name_beside_annotations(self) -> bool:
        """Whether each image's path gives a label as well."""
        return self.has_label_in_path and self.asks_for_annotations

    @property
    def has_table_beside_annotations(self) -> bool:
        """Otherwise, with --targets, the file of --labels-from is the one that holds the annotations."""
        is_apart = self.named_targets or (isinstance(self, AnnotationOptions) and self.annotations)
        return bool(is_apart) and self.labels_from not in (None, *LABEL_RULES) and self.asks_for_annotations

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.named_targets and self.label_type:
            raise UsageError("--label-column gives each target its type. Leave out --label-type.")
        if self.named_targets and self.plain_label_names and not self.wants_only_captions:
            raise UsageError(
                f"--label-column: give each target one of the types {', '.join(TARGET_TYPES)}, unlike "
                f"{self.plain_label_names[0]!r}."
            )

    @property
    def group_column(self) -> str | None:
        return self.split_group if self.finds_groups else None

    @property
    def finds_groups(self) -> bool:
        return self.split_group != NO_GROUPS

    @property
    def has_groups(self) -> bool:
        return bool(self.group_column or self.group_pattern or GROUP_WILDCARD in self.wildcards)

    @property
    def deals_splits(self) -> bool:
        return bool(self.split or self.folds)


@dataclass(frozen=True, kw_only=True)
class SourceOptions(Options):
    image_column: str | None = option(
        image_columns,
        "NAME[,NAME...]",
        "The column, array or record key with the image. Further columns are paired with it. Default: found.",
    )
    box_format: str | None = choice(
        ("xywh", "xyxy", "yxyx", "center_xywh", "rel_xywh", "rel_xyxy", "rel_yxyx", "rel_center_xywh"),
        "What the four numbers of a box are, in a column of objects. rel_ counts from 0 to 1. "
        "Default: as the numbers show, and else the build stops.",
    )

    @property
    def image_columns(self) -> list[str]:
        return self.image_column.split(",") if self.image_column else []
