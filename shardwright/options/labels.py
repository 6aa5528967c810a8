"""Where images, labels and annotations are found, and how the images are split."""

import re
from dataclasses import dataclass
from typing import Any

from shardwright.options import parsers
from shardwright.options.declare import Options, choice, option, switch

LABEL_RULES = ("folder", "filename", "none")
TARGET_NAMES = ("boxes", "instances", "keypoints", "segmentation", "captions")


def folder_level(value: Any) -> int:
    if not (level := parsers.whole(-100, 100)(value)):
        raise ValueError("expected 1 for the first folder, 2 for the second, or -1 for the image's own")
    return level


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
    label_level: int | None = option(
        folder_level,
        "N",
        "Which folder is the class: 1 is the first below INPUT or the split, and -1 the image's own. "
        "Default: 1, after any wrapper folders.",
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
    drop_duplicates: bool = switch("Keep one of each set of identical files, and list the others as rejects.")

    @property
    def has_groups(self) -> bool:
        return bool(self.split_group or self.group_pattern)

    @property
    def deals_splits(self) -> bool:
        return bool(self.split or self.folds)


def target_names(value: Any) -> tuple[str, ...]:
    names = set(map(parsers.one_of(*TARGET_NAMES), parsers.names(value)))
    if names & {"instances", "keypoints"}:
        names.add("boxes")
    return tuple(name for name in TARGET_NAMES if name in names)


def share(value: Any) -> float:
    if isinstance(value, bool) or not re.fullmatch(r"[0-9]*\.?[0-9]+", str(value).strip()) or float(value) > 1:
        raise ValueError("expected a share from 0 to 1, such as 0.25")
    return float(value)


@dataclass(frozen=True, kw_only=True)
class AnnotationOptions(Options):
    annotations: str | None = option(
        parsers.text,
        "PATH",
        "A file, folder or glob of COCO, VOC, YOLO, CVAT, LabelMe, a table of boxes, or masks. "
        "Default: those found in INPUT.",
    )
    targets: tuple[str, ...] = option(
        target_names,
        ",".join(TARGET_NAMES),
        "What to write of them. instances and keypoints include boxes. "
        "Default: boxes for objects, segmentation for masks, captions for captions.",
        (),
        "record",
    )
    min_visible: float = option(
        share, "SHARE", "Drop an object with less of its box left in the picture, and count it.", 0.25, "record"
    )


@dataclass(frozen=True, kw_only=True)
class SourceOptions(Options):
    image_column: str | None = option(
        parsers.text, "NAME", "The column, array or record key with the image. Default: found."
    )
