"""The options of `extract`."""

from dataclasses import dataclass

from shardwright.core.errors import UsageError
from shardwright.options import parsers
from shardwright.options.declare import choice, option, switch
from shardwright.options.running import RunOptions

# What one set of YOLO files can hold, in the order of preference, with the name of Ultralytics' task for each.
YOLO_TASKS = {
    "keypoints": "pose",
    "instances": "segment",
    "oriented-boxes": "obb",
    "boxes": "detect",
    "segmentation": "semantic",
}


@dataclass(frozen=True, kw_only=True)
class ExtractOptions(RunOptions):
    format: str | None = choice(
        ("coco", "yolo"),
        "How to write the labels. yolo gives the folders that Ultralytics and RF-DETR read. "
        "Default: COCO's JSON for objects, PNG files for masks, and metadata.csv for anything else.",
    )
    targets: str | None = choice(
        tuple(YOLO_TASKS), "Which annotations go into YOLO's files. Default: the first of these that the records have."
    )
    no_images: bool = switch("Write the labels alone.")
    split: str | None = option(parsers.split_name, "NAME", "Only this split. Default: all.")
    fold: int | None = option(parsers.whole(0), "K", "Write this fold as validation, and the other folds as train.")
    limit: int | None = option(parsers.whole(1), "N", "Only the first N records, with train first.")

    def _check(self, given: set[str]) -> None:
        super()._check(given)
        if self.targets and self.format != "yolo":
            raise UsageError("--targets is for --format yolo. Leave it out: other formats hold all annotations.")
