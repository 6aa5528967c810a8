"""Where annotations are found, and what is written of them."""

import re
from dataclasses import dataclass
from typing import Any

from shardwright.options import parsers
from shardwright.options.declare import Options, choice, option

TARGET_NAMES = ("boxes", "oriented-boxes", "instances", "keypoints", "segmentation", "captions")


def target_names(value: Any) -> tuple[str, ...]:
    names = set(map(parsers.one_of(*TARGET_NAMES), parsers.names(value)))
    if names & {"oriented-boxes", "instances", "keypoints"}:
        names.add("boxes")
    return tuple(name for name in TARGET_NAMES if name in names)


def share(value: Any) -> float:
    if isinstance(value, bool) or not re.fullmatch(r"[0-9]*\.?[0-9]+", str(value).strip()) or float(value) > 1:
        raise ValueError("expected a share from 0 to 1, such as 0.25")
    return float(value)


@dataclass(frozen=True, kw_only=True)
class AnnotationOptions(Options):
    has_later_steps = False  # no option: in a user's own pipeline, steps that it does not name may cut the pictures

    annotations: str | None = option(
        parsers.text,
        "PATH",
        "A file, folder or glob of annotations or masks. If INPUT is a glob too, a file belongs to the image whose "
        "wildcards match the same text. Default: those found in INPUT.",
    )
    targets: tuple[str, ...] = option(
        target_names,
        ",".join(TARGET_NAMES),
        "Which annotations to write. oriented-boxes, instances and keypoints include boxes. Default: boxes or "
        "oriented-boxes for objects, segmentation for masks, captions for captions.",
        (),
        "record",
    )
    unannotated: str | None = choice(
        ("keep", "skip"),
        "Whether to write an image that no annotation mentions as one without objects, or to leave it out. Default: "
        "keep such images if they are at most a quarter of a split, and otherwise stop.",
    )
    run_order: str | None = choice(
        ("columns", "rows"),
        "Whether a run-length mask counts pixels down the columns or along the rows. Default: worked out from the "
        "masks, which is not possible for square images.",
    )
    box_angle: str | None = choice(
        ("degrees-clockwise", "degrees-anticlockwise", "radians-clockwise", "radians-anticlockwise"),
        "The unit and direction of the angle in a COCO bbox of five numbers. The first four are a centre and a size, "
        "unless --box-format says otherwise. Default: the corners are taken from the object's segmentation.",
    )
    min_visible: float = option(
        share,
        "SHARE",
        "Drop an object, and count it, if less than this share of its outline or box is left in the picture.",
        0.25,
        "record",
    )
