"""Beam transforms for a pipeline of your own. The build is made of the same DoFns."""

from shardwright.model.picture import Picture
from shardwright.transforms.images import AugmentImages, EncodeImages, LoadImages, ResizeImages, ToExamples
from shardwright.transforms.planning import FindImages

__all__ = [
    "AugmentImages",
    "EncodeImages",
    "FindImages",
    "LoadImages",
    "Picture",
    "ResizeImages",
    "ToExamples",
]
