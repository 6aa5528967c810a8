"""What is to be learned from an image. A new kind is one file here, and one line in TARGETS."""

from shardwright.model.target import Target
from shardwright.targets.captions import Captions
from shardwright.targets.class_label import ClassLabel
from shardwright.targets.number import Number
from shardwright.targets.objects import Objects
from shardwright.targets.segmentation import Segmentation
from shardwright.targets.tags import Tags

TARGETS: dict[str, type[Target]] = {
    target.kind: target
    for target in (
        Target,
        ClassLabel,
        Number,
        Tags,
        Captions,
        Objects,
        Segmentation,
    )
}
