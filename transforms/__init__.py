"""Beam transforms for a pipeline of your own. `build` runs the same image DoFns, and ends in the same WriteShards."""

from shardwright.model.picture import Picture
from shardwright.transforms.find import FindImages
from shardwright.transforms.images import AugmentImages, EncodeImages, LoadImages, ResizeImages, ToExamples
from shardwright.transforms.sink import WriteShards

__all__ = [
    "AugmentImages",
    "EncodeImages",
    "FindImages",
    "LoadImages",
    "Picture",
    "ResizeImages",
    "ToExamples",
    "WriteShards",
]
