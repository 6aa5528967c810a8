"""Beam transforms for a pipeline of your own. They run the steps that `build` runs, and end in the same sink."""

from typing import TYPE_CHECKING

from shardwright.lazy import lazy_exports

if TYPE_CHECKING:
    from shardwright.transforms.build import BuildDataset
    from shardwright.transforms.find_images import FindImages
    from shardwright.transforms.images import AugmentImages, EncodeImages, ResizeImages, TileImages
    from shardwright.transforms.load import LoadImages
    from shardwright.transforms.picture import Picture
    from shardwright.transforms.read import ReadShards
    from shardwright.transforms.sink import WriteShards
    from shardwright.transforms.to_examples import ToExamples
    from shardwright.transforms.verify import VerifyDataset

__all__ = [
    "AugmentImages",
    "BuildDataset",
    "EncodeImages",
    "FindImages",
    "LoadImages",
    "Picture",
    "ReadShards",
    "ResizeImages",
    "TileImages",
    "ToExamples",
    "VerifyDataset",
    "WriteShards",
]
__getattr__ = lazy_exports(
    __name__,
    AugmentImages="images",
    BuildDataset="build",
    EncodeImages="images",
    FindImages="find_images",
    LoadImages="load",
    Picture="picture",
    ReadShards="read",
    ResizeImages="images",
    TileImages="images",
    ToExamples="to_examples",
    VerifyDataset="verify",
    WriteShards="sink",
)
