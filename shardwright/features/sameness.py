"""Whether two labels say the same, whichever files and lines they were read from."""

from msgspec.structs import replace

from shardwright.core.hashing import content_digest
from shardwright.core.values import Value
from shardwright.features.masks import Segmentation
from shardwright.features.objects import Objects


def content_of(value: Value) -> object:
    """Equal for labels that say the same. It reads a mask's files. Raises Reject."""
    if isinstance(value, Segmentation):
        return [content_digest(value._read(file)) for file in (value.file, *value.more)], value.names
    if isinstance(value, Objects):
        shapes = sorted(repr(replace(shape, place=0, area=0, fault=None)) for shape in value.shapes)
        mask, outlines = value.mask and content_of(value.mask), value.outlines and value.outlines.identity()
        return shapes, sorted(value.captions), mask, outlines
    return value.identity()
