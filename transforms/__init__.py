"""Beam transforms for a pipeline of your own. They do to an image what `build` does, and end in the same sink."""

from shardwright.transforms.find import FindImages
from shardwright.transforms.images import AugmentImages, EncodeImages, LoadImages, ResizeImages, ToExamples
from shardwright.transforms.picture import Picture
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
