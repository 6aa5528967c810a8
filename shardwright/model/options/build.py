"""The options of `build`, and how they may be combined."""

import copy
from dataclasses import dataclass
from typing import Self

from shardwright.model.errors import UsageError
from shardwright.model.options import parsers
from shardwright.model.options.annotations import AnnotationOptions
from shardwright.model.options.augmentations import AMOUNTS, Augmentation, parse_augmentations
from shardwright.model.options.declare import choice, option, switch
from shardwright.model.options.images import ImageOptions
from shardwright.model.options.labels import LABEL_RULES, LabelOptions
from shardwright.model.options.running import WriteOptions
from shardwright.model.options.sources import SourceOptions
from shardwright.model.text import flag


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
        parsers.text, "FILE", "Names, one a line, to leave out. They are counted, and are no rejects."
    )
    update: bool = switch(
        "Bring OUTPUT up to date, keeping its class ids and splits, and convert only what has changed.", "run"
    )
    max_rejects: parsers.RejectLimit = option(
        parsers.reject_limit, "PERCENT|N", "Fail if more images than this are rejected.", "5%", "run"
    )

    @property
    def label_file(self) -> str | None:
        return None if self.labels_from in LABEL_RULES else self.labels_from

    @property
    def may_have_table(self) -> bool:
        return self.labels_from not in LABEL_RULES and not (self.label_pattern or self.label_level)

    def copy_numbers(self, split: str) -> range:
        """Copy 0 is the plain image; the others are augmented."""
        if not self.augment or split not in ("train", "training"):
            return range(1)
        return range(0 if self.keep_original else 1, self.copies + 1)

    def for_annotations(self) -> Self:
        """With pad as the default fit, which cuts no object off."""
        padded = copy.copy(self)
        if not vars(self)["_has_fit"]:
            object.__setattr__(padded, "fit", "pad")
        return padded

    def _check(self, given: set[str]) -> None:
        super()._check(given)
        object.__setattr__(self, "_has_fit", "fit" in given)
        if self.update and self.overwrite:
            raise UsageError("--update keeps what --overwrite would throw away. Give one of them.")
        if self.annotations and given & {"labels_from", "label_pattern", "label_level", "label_type"}:
            raise UsageError("--annotations gives the labels. Leave out --labels-from and the other --label options.")
        if self.targets and (self.labels_from == "none" or self.label_type):
            raise UsageError("--targets says what the labels are. Leave out --labels-from none and --label-type.")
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
        if self.label_level and (self.label_pattern or self.labels_from not in (None, "folder")):
            raise UsageError("--label-level picks the folder that is the class. Leave out the other source of labels.")
        if self.labels_from == "none" and given & {"classes", "label_type"}:
            raise UsageError("--labels-from none writes no labels. Leave out --classes and --label-type.")
        if self.classes and self.label_type == "float":
            raise UsageError("Float labels have no classes. Leave out --classes or --label-type.")
