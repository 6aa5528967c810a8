"""Where boxes, masks, keypoints and captions are, and which of them are written."""

import re
from dataclasses import dataclass
from typing import Any

from shardwright.model.options import parsers
from shardwright.model.options.declare import Options, option

TARGET_NAMES = ("boxes", "instances", "keypoints", "segmentation", "captions")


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
