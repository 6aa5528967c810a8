"""Every option of every command."""

from dataclasses import dataclass

from shardwright.model.errors import UsageError
from shardwright.model.options import parsers
from shardwright.model.options.augmentations import AMOUNTS, Augmentation, parse_augmentations
from shardwright.model.options.declare import Options, choice, option, switch
from shardwright.model.text import flag

FITS = ("crop", "pad", "stretch", "inside", "crop-or-pad")
LABEL_RULES = ("folder", "filename", "none")


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    workers: int | None = option(
        parsers.whole(1, 1024),
        "N",
        "Worker processes on this machine. Default: the usable cores.",
        scope="run",
    )
    stall_timeout: int = option(
        parsers.whole(1), "SECONDS", "Fail if a local worker is stuck on one file for this long.", 300, "run"
    )


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(RunOptions):
    quick: bool = switch("Check everything except that the images decode.", "run")


@dataclass(frozen=True, kw_only=True)
class WriteOptions(RunOptions):
    shard_size: int = option(
        parsers.amount,
        "SIZE",
        "The cap on a shard, before compression. You get the fewest shards that respect it, evenly filled.",
        "200MB",
    )
    num_shards: int | None = option(parsers.whole(1, 99999), "N", "Shards per split, in place of a size.")
    compression: str = choice(("none", "gzip", "zlib"), "Compress whole shards.", "none")
    overwrite: bool = switch("Replace the dataset in OUTPUT, once the new one is verified.", "run")

    def _check(self, given: set[str]) -> None:
        if {"shard_size", "num_shards"} <= given:
            raise UsageError("--shard-size and --num-shards contradict each other. Give one of them.")


@dataclass(frozen=True, kw_only=True)
class ImageOptions(Options):
    resize: tuple[int, int] | None = option(
        parsers.dimensions, "WIDTHxHEIGHT|N", "Resize every image, with antialiasing.", scope="record"
    )
    fit: str = choice(
        FITS,
        "How --resize treats another aspect. crop scales, then cuts the centre; pad scales, then adds black; "
        "inside keeps the aspect and never enlarges; crop-or-pad never scales.",
        "crop",
        "record",
    )
    encoding: str = choice(
        ("original", "jpeg", "png", "raw", "tensor"),
        "original keeps the bytes of a clean, unchanged JPEG or PNG; raw is uint8 pixels; tensor is float32 "
        "from 0 to 255, as tf.io.serialize_tensor writes it.",
        "original",
        "record",
    )
    quality: int = option(parsers.whole(1, 100), "N", "Quality of the JPEGs that are encoded.", 95, "record")
    channels: int = choice((1, 3), "Grey or RGB.", 3, "record")
    background: tuple[int, int, int] = option(
        parsers.colour, "COLOUR", "What shows through transparent pixels.", "white", "record"
    )
    max_pixels: int = option(parsers.amount, "N", "Reject images with more pixels.", "250M", "record")
    max_file_size: int = option(parsers.amount, "SIZE", "Reject larger files.", "1GB", "record")


@dataclass(frozen=True, kw_only=True)
class LabelOptions(Options):
    labels_from: str | None = option(
        parsers.text,
        "folder|filename|none|FILE",
        "Where labels come from. filename drops the trailing number, as in cat.12.jpg. "
        "Default: a metadata.csv or metadata.jsonl in INPUT, else folder.",
    )
    label_pattern: str | None = option(
        parsers.pattern,
        "REGEX",
        "Its first group is the label. Tried on the file name, then on the relative path.",
    )
    label_type: str | None = choice(
        ("class", "multi", "float"),
        "Default: float if the labels are numbers and some have a fraction, multi if they are lists or one-hot "
        "columns, else class.",
    )
    classes: tuple[str, ...] | str | None = option(
        parsers.names_or_file,
        "a,b,c|FILE",
        "The classes, in the order of their ids. "
        "Default: whole numbers keep their number, and names count from 0 in code-point order.",
    )
    path_column: str | None = option(parsers.text, "COLUMN", "The label file's column that names the image.")
    label_column: tuple[str, ...] | None = option(
        parsers.names, "COLUMN[,COLUMN...]", "The label file's column with the label, or its one-hot columns."
    )
    keep_columns: tuple[str, ...] = option(parsers.names, "a,b,c", "Other columns to carry into each record.", ())
    split: tuple[tuple[str, float], ...] | None = option(
        parsers.shares,
        "train=0.8,validation=0.1,test=0.1",
        "Split the images. Default: the input's own split folders or split column, else all train.",
    )
    split_method: str = choice(
        ("stratified", "stable"),
        "stratified gives each class the exact shares; stable keeps each image in its split when files are added.",
        "stratified",
    )
    split_group: str | None = option(
        parsers.text, "COLUMN", "Keep the images that share a value in this column in one split."
    )
    drop_duplicates: bool = switch("Keep one of each set of identical files, and list the others as rejects.")


@dataclass(frozen=True, kw_only=True)
class BuildOptions(WriteOptions, ImageOptions, LabelOptions):
    augment: tuple[Augmentation, ...] = option(
        parse_augmentations,
        "flip,rotate=15,zoom=0.8:1.2",
        f"Augment the training split with any of: {', '.join(AMOUNTS)}.",
        (),
        "record",
        repeatable=True,
    )
    copies: int = option(parsers.whole(1, 10000), "N", "Augmented records per training image.", 1)
    keep_original: bool = switch("Write each training image without augmentation as well.")
    schema: str = choice(
        ("default", "imagenet"),
        "imagenet has the keys image/encoded, image/class/label and so on.",
        "default",
    )
    rename: tuple[tuple[str, str], ...] = option(
        parsers.pairs, "OLD=NEW", "Rename keys of the record.", (), repeatable=True
    )
    seed: int = option(parsers.whole(0), "N", "Decides the order, the splits and the augmentation.", 0, "record")
    max_rejects: parsers.RejectLimit = option(
        parsers.reject_limit, "PERCENT|N", "Fail if more images than this are rejected.", "5%", "run"
    )

    @property
    def label_file(self) -> str | None:
        return None if self.labels_from in LABEL_RULES else self.labels_from

    @property
    def may_have_table(self) -> bool:
        return self.labels_from not in LABEL_RULES and not self.label_pattern

    def copy_numbers(self, split: str) -> range:
        """Copy 0 is the plain image; the others are augmented."""
        if not self.augment or split not in ("train", "training"):
            return range(1)
        return range(0 if self.keep_original else 1, self.copies + 1)

    def _check(self, given: set[str]) -> None:
        super()._check(given)
        if self.copies == 1:
            given = given - {"copies"}
        needs = {"copies": "augment", "keep_original": "augment", "split_group": "split"}
        needs |= {"fit": "resize"} if self.fit != "crop" else {}
        needs |= {"split_method": "split"} if self.split_method != "stratified" else {}
        for name, needed in needs.items():
            if name in given and needed not in given:
                raise UsageError(f"{flag(name)} does nothing without {flag(needed)}. Add that, or leave it out.")
        for name in given & {"path_column", "label_column", "keep_columns", "split_group"}:
            if not self.may_have_table:
                raise UsageError(f"{flag(name)} needs a label file. Give one with --labels-from FILE.")
        if self.label_pattern and self.labels_from not in (None, "folder", "filename"):
            raise UsageError("--label-pattern reads labels from paths. Leave out --labels-from.")
        if self.labels_from == "none" and given & {"classes", "label_type"}:
            raise UsageError("--labels-from none writes no labels. Leave out --classes and --label-type.")
        if self.classes and self.label_type == "float":
            raise UsageError("Float labels have no classes. Leave out --classes or --label-type.")
