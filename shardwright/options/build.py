"""The options of `build`, and how they may be combined."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from shardwright.core.errors import UsageError
from shardwright.core.filenames import extension
from shardwright.core.patterns import BAND_WILDCARD
from shardwright.core.splits import is_fold
from shardwright.core.text import flag
from shardwright.options import parsers
from shardwright.options.annotations import AnnotationOptions, share
from shardwright.options.augmentations import AMOUNTS, Augmentation, parse_augmentations
from shardwright.options.declare import choice, option, switch
from shardwright.options.functions import UserFunction, user_function
from shardwright.options.images import ImageOptions
from shardwright.options.labels import LABEL_RULES, LabelOptions, SourceOptions
from shardwright.options.running import WriteOptions

_OWN_NAMES = ("image", "label", "group", "objects", "segmentation", "captions", "variant")
_FOR_8_BITS = ("brightness", "contrast", "saturation", "hue", "noise")


def _named_paths(value: Any) -> tuple[tuple[str, str], ...]:
    """A path may hold commas and equals signs."""
    items = [value] if isinstance(value, str) else value
    is_list = isinstance(items, list | tuple)
    given: Any = [item.split("=", 1) if isinstance(item, str) else item for item in items] if is_list else items
    if is_list and any(not isinstance(item, list | tuple) or len(item) != 2 for item in given):
        raise ValueError("expected NAME=PATH, as in depth=data/depth")
    paths = [(name, parsers.text(path)) for name, path in (given.items() if isinstance(given, Mapping) else given)]
    names = parsers.names([str(name).partition(":")[0] for name, _ in paths])
    if not all(re.fullmatch(r"[A-Za-z]\w*(:nearest|:smooth)?", str(name)) for name, _ in paths):
        raise ValueError(
            "a NAME is a letter and then letters, digits or underscores, and may end in :nearest or :smooth"
        )
    if taken := [name for name in names if name in _OWN_NAMES]:
        raise ValueError(f"records have a use for the name {taken[0]}; choose another")
    return tuple(paths)


@dataclass(frozen=True, kw_only=True)
class BuildOptions(WriteOptions, ImageOptions, SourceOptions, AnnotationOptions, LabelOptions):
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
    preprocess: UserFunction | None = option(
        user_function,
        "MODULE:FUNCTION",
        "A function of your own that runs on the images of every split, before --resize. It returns new pixels, or "
        "None to leave the image out.",
        scope="record",
    )
    empty_tiles: float = option(
        share,
        "SHARE",
        "Keep only this share of the training tiles or slices that have no object.",
        1,
    )
    pair: tuple[tuple[str, str], ...] = option(
        _named_paths,
        "NAME=PATH",
        "Put a further image into each record, under the key NAME. PATH is a folder or a glob of those images. Write "
        "NAME:nearest or NAME:smooth to choose how they are resampled. Default: maps of labels or depths take the "
        "nearest pixel.",
        (),
        repeatable=True,
    )
    schema: str = choice(
        ("default", "imagenet"),
        "imagenet has the keys image/encoded, image/class/label and so on. The usual ImageNet readers also need "
        "--first-id 1 and --encoding jpeg.",
        "default",
    )
    rename: tuple[tuple[str, str], ...] = option(
        parsers.pairs, "OLD=NEW", "Rename keys of the record.", (), repeatable=True
    )
    seed: int = option(parsers.whole(0), "N", "Decides the order, the splits and the augmentation.", 0, "record")
    exclude: str | None = option(
        parsers.text,
        "FILE",
        "Leave out the images that this file names, one on each line. They are counted, but not as rejects. Updates "
        "remember every list that you gave, until you give an empty file.",
    )
    config: str | None = option(
        parsers.text,
        "FILE|DATASET|none",
        "A YAML file of options, such as a dataset's build.yaml. Flags win over it. "
        "Default: with --update, the build.yaml in OUTPUT.",
        scope="run",
    )
    update: bool = switch(
        "Bring OUTPUT up to date, keeping its class ids and splits, and convert only what has changed.", "run"
    )
    max_removed: parsers.Limit = option(
        parsers.limit,
        "PERCENT|N",
        "Stop an update that would remove more images than this, or take away the labels of more. Only 100% lets it "
        "empty a split.",
        "10%",
        "run",
    )
    drop_unused_classes: bool = switch("In an update, drop the classes that no image has any more.", "run")
    max_rejects: parsers.Limit = option(
        parsers.limit, "PERCENT|N", "Fail if more images than this are rejected.", "5%", "run"
    )

    @property
    def label_files(self) -> tuple[str, ...]:
        if isinstance(self.labels_from, tuple):
            return self.labels_from
        return (self.labels_from,) if self.labels_from and self.labels_from not in LABEL_RULES else ()

    @property
    def partners(self) -> dict[str, str]:
        """The paths of --pair, by the partners' names."""
        return {name.partition(":")[0]: path for name, path in self.pair}

    def resampling_of(self, partner: str) -> str:
        """Empty unless --pair says nearest or smooth."""
        written = (name.partition(":") for name, _ in self.pair)
        return next((resampling for name, _, resampling in written if name == partner), "")

    @property
    def label_arrays(self) -> tuple[str, ...]:
        """NumPy files of labels, which their source reads."""
        return tuple(name for name in self.label_files if extension(name) in ("npy", "npz"))

    @property
    def may_have_table(self) -> bool:
        """Beside labels in the paths, or none, a table may still give fields."""
        has_other_labels = self.has_label_in_path or self.has_only_wildcard_labels or self.labels_from == "none"
        return not has_other_labels or self.has_name_beside_annotations or self.needs_table_for_fields

    def copy_numbers(self, split: str) -> range:
        """Copy 0 is the plain image; the others are augmented."""
        if not self.augment or split not in ("train", "training"):
            return range(1)
        return range(0 if self.keep_original else 1, self.copies + 1)

    @property
    def has_label_rule(self) -> bool:
        """Whether the user said where the labels are."""
        return bool(self.labels_from or self.label_pattern or self.label_level or self.has_only_wildcard_labels)

    @property
    def functions(self) -> list[Callable[..., Any]]:
        """The user's own."""
        return [step.function for step in (*self.augment, self.preprocess) if step and step.function]

    def for_annotations(self) -> Self:
        """With pad as the default fit, which cuts no object off."""
        return self if vars(self)["_has_fit"] else self.changed(fit="pad")

    def _check(self, given: set[str]) -> None:
        super()._check(given)
        self._check_pixels(given, has_band_files=BAND_WILDCARD in self.input_wildcards)
        object.__setattr__(self, "_has_fit", "fit" in given)
        self._check_augmentations()
        self._check_tiles_and_rows()
        if self.update and self.overwrite:
            raise UsageError("--update keeps what --overwrite would throw away. Give one of them.")
        self._check_label_sources(given)
        self._check_splits()
        self._check_needed_options(given)
        self._check_labels_in_paths()
        self._check_classes(given)

    def _check_augmentations(self) -> None:
        if self.is_deep and (effects := [s.name for s in self.augment if s.name in _FOR_8_BITS and not s.function]):
            raise UsageError(
                f"--augment {effects[0]} is for 8-bit grey or colour, and has no meaning for the values that --dtype "
                "or --bands keep. Leave it out."
            )

    def _check_tiles_and_rows(self) -> None:
        if self.empty_tiles < 1 and not self.tile and self.pages != "each":
            raise UsageError("--empty-tiles does nothing without --tile or --pages each. Add one, or leave it out.")
        if self.each_row and (self.tile or self.pages == "each" or self.drop_duplicates):
            other = "--tile" if self.tile else "--drop-duplicates" if self.drop_duplicates else "--pages each"
            raise UsageError(f"--each-row keeps every row with its whole image, and {other} would not. Give one.")

    def _check_label_sources(self, given: set[str]) -> None:
        is_beside = self.has_name_beside_annotations or self.has_table_beside_annotations
        if self.annotations and given & {"labels_from", "label_type"} and not is_beside:
            raise UsageError("--annotations gives the labels. Leave out --labels-from none and --label-type.")
        if self.targets and (self.labels_from == "none" or (self.label_type and not is_beside)):
            raise UsageError("--targets says what the labels are. Leave out --labels-from none and --label-type.")
        if isinstance(self.labels_from, tuple) and set(self.labels_from) & set(LABEL_RULES):
            raise UsageError("--labels-from takes one of folder, filename and none, or any number of files.")

    def _check_splits(self) -> None:
        if self.splits_from not in (None, "none") and self.split_folders:
            raise UsageError("--splits-from and --split-folders both say what the splits are. Give one of them.")
        if self.group_column and self.group_pattern:
            raise UsageError("--split-group and --group-pattern both say what a group is. Give one of them.")
        if self.folds and self.augment:
            raise UsageError(
                "--folds makes every training image a validation image once, so none may be augmented. "
                "Leave out --augment, and augment while you train."
            )
        if self.folds and any(is_fold(name) for name, _ in self.split or ()):
            raise UsageError("--folds names its splits fold0 and so on. Give --split other names.")

    def _check_needed_options(self, given: set[str]) -> None:
        if self.copies == 1:
            given = given - {"copies"}
        needs = {"copies": "augment", "keep_original": "augment", "drop_unused_classes": "update"}
        if self.fit != "crop":
            needs["fit"] = "resize"
        if self.split_method != "stratified" and not self.folds:
            needs["split_method"] = "split"
        for name, needed in needs.items():
            if name in given and needed not in given:
                raise UsageError(f"{flag(name)} does nothing without {flag(needed)}. Add that, or leave it out.")

    def _check_classes(self, given: set[str]) -> None:
        if self.labels_from == "none" and (odd := given & {"classes", "label_type", "class_map", "max_per_class"}):
            raise UsageError(f"--labels-from none writes no labels. Leave out {flag(min(odd))}.")
        if self.classes and self.label_type == "float":
            raise UsageError("Float labels have no classes. Leave out --classes or --label-type.")

    def _check_labels_in_paths(self) -> None:
        """A table beside them is for --keep-columns and --split-group."""
        other = None if self.label_files and self.field_flags else self.labels_from
        if self.label_pattern and other not in (None, "folder", "filename"):
            raise UsageError("--label-pattern reads labels from paths. Leave out --labels-from.")
        if self.label_level and (self.label_pattern or other not in (None, "folder")):
            raise UsageError("--label-level picks the folder that is the class. Leave out the other source of labels.")
        has_no_table = (self.has_label_in_path and not self.asks_for_annotations) or self.labels_from == "none"
        if self.label_column and has_no_table and not self.has_only_wildcard_labels:
            raise UsageError(
                "--label-column needs a label file. Give one with --labels-from FILE, and no other labels."
            )
        if self.path_column and not self.may_have_table:
            raise UsageError("--path-column needs a label file. Give one with --labels-from FILE.")
