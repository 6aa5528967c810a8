"""Where images and labels are found, and how the images are split."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shardwright.core.names import class_name
from shardwright.options import parsers
from shardwright.options.declare import Options, choice, option, switch

LABEL_RULES = ("folder", "filename", "none")


def folder_level(value: Any) -> int | str:
    with contextlib.suppress(ValueError):
        if level := "path" if str(value).lower() == "path" else parsers.whole(-100, 100)(value):
            return level
    raise ValueError("expected 1 for the first folder, 2 for the second, -1 for the image's own, or path")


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
    labels_from: str | tuple[str, ...] | None = option(
        parsers.one_or_more_texts,
        "folder|filename|none|FILE",
        "Where labels come from. filename drops the trailing number, as in cat.12.jpg. Repeat it for several files, "
        "such as train.csv and test.csv. Default: a metadata.csv or metadata.jsonl in INPUT, else folder.",
        repeatable=True,
    )
    label_pattern: str | None = option(
        parsers.pattern,
        "REGEX",
        "Its first group is the label. Tried on the file name, then on the relative path.",
    )
    label_level: int | str | None = option(
        folder_level,
        "N|path",
        "Which folder is the class: 1 is the first below INPUT or the split, -1 the image's own, and path all of them "
        "together, as in church/indoor. Default: 1, after any wrapper folders.",
    )
    label_type: str | None = choice(
        ("class", "multi", "float"),
        "Default: float if the labels are numbers and some have a fraction, multi if they are lists or one-hot "
        "columns, else class.",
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
    path_column: str | None = option(parsers.text, "COLUMN", "The label file's column that names the image.")
    label_column: tuple[str, ...] | None = option(
        parsers.names, "COLUMN[,COLUMN...]", "The label file's column with the label, or its one-hot columns."
    )
    keep_columns: tuple[str, ...] = option(
        parsers.names, "a,b,c", "Other columns, or fields of COCO's images, to carry into each record.", ()
    )
    split: tuple[tuple[str, float], ...] | None = option(
        parsers.shares,
        "train=0.8,validation=0.1,test=0.1",
        "Split the images; 0.8,0.1,0.1 means the same. "
        "Default: the input's own split folders or split column, else all train.",
    )
    split_method: str = choice(
        ("stratified", "stable"),
        "stratified gives each class the exact shares; stable keeps each image in its split when files are added.",
        "stratified",
    )
    split_group: str | None = option(
        parsers.text,
        "COLUMN",
        "Keep the images that share a value in this column, or field of COCO's images, in one split.",
    )
    group_pattern: str | None = option(
        parsers.pattern, "REGEX", "Its first group, in the relative path, is the image's group, as with --split-group."
    )
    folds: int | None = option(
        parsers.whole(2, 100), "K", "Deal the training split into the splits fold0 to foldK-1, stratified and by group."
    )
    split_folders: tuple[tuple[str, str], ...] | None = option(
        parsers.split_folders,
        "FOLDER[=SPLIT],...",
        "The folders that are splits, as in train,holdout. Default: those named train, val, test and the like.",
    )
    splits_from: str | None = option(
        parsers.text,
        "GLOB|none",
        "Lists of names, each with a split word in its own name, as in 'meta/*.txt'. none takes no list, and no folder "
        "with a longer name, for a split. Default: the lists that are found, if they agree.",
    )
    max_per_class: int | None = option(
        parsers.whole(1), "N", "Keep a seeded subset of at most N images of each class in the training split."
    )
    limit: int | None = option(parsers.whole(1), "N", "Keep a seeded subset of N images.")
    drop_duplicates: bool = switch("Keep one of each set of identical files, and list the others as rejects.")

    @property
    def has_groups(self) -> bool:
        return bool(self.split_group or self.group_pattern)

    @property
    def deals_splits(self) -> bool:
        return bool(self.split or self.folds)


@dataclass(frozen=True, kw_only=True)
class SourceOptions(Options):
    image_column: str | None = option(
        parsers.text, "NAME", "The column, array or record key with the image. Default: found."
    )
