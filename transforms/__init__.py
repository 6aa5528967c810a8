"""Beam transforms for a pipeline of your own. They do to an image what `build` does, and end in the same sink."""

from shardwright.lazy import lazy_exports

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
__getattr__ = lazy_exports(
    __name__,
    AugmentImages="images",
    EncodeImages="images",
    FindImages="find",
    LoadImages="images",
    Picture="picture",
    ResizeImages="images",
    ToExamples="images",
    WriteShards="sink",
)
