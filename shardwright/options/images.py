"""What becomes of an image's pixels."""

import math
from dataclasses import dataclass
from typing import Any

from shardwright.options import parsers
from shardwright.options.declare import Options, choice, option

FITS = ("crop", "pad", "stretch", "inside", "crop-or-pad")


def _value_range(value: Any) -> tuple[float, float]:
    try:
        low, high = map(float, value.split(":") if isinstance(value, str) else value)
    except (ValueError, TypeError, OverflowError):
        raise ValueError("expected LOW:HIGH, such as 0:4095, -1000:400 or 0:0.5") from None
    if not 0 < high - low < math.inf:
        raise ValueError("LOW must be below HIGH, and both must be finite")
    return low, high


@dataclass(frozen=True, kw_only=True)
class ImageOptions(Options):
    resize: tuple[int, int] | None = option(
        parsers.dimensions, "WIDTHxHEIGHT|N", "Resize every image, with antialiasing.", scope="record"
    )
    fit: str = choice(
        FITS,
        "How --resize treats another aspect. crop scales, then cuts the centre; pad scales, then adds black; "
        "inside keeps the aspect and never enlarges; crop-or-pad never scales.",
        "crop",
        "record",
    )
    encoding: str = choice(
        ("original", "jpeg", "png", "raw", "tensor"),
        "original keeps the bytes of a clean, unchanged JPEG or PNG; raw is uint8 pixels; tensor is float32 "
        "from 0 to 255, as tf.io.serialize_tensor writes it.",
        "original",
        "record",
    )
    quality: int = option(parsers.whole(1, 100), "N", "Quality of the JPEGs that are encoded.", 95, "record")
    channels: int = choice((1, 3), "Grey or RGB.", 3, "record")
    background: tuple[int, int, int] = option(
        parsers.colour, "COLOUR", "What shows through transparent pixels.", "white", "record"
    )
    value_range: tuple[float, float] | None = option(
        _value_range,
        "LOW:HIGH",
        "The values of a 16-bit, 32-bit, signed or float image that become 0 and 255. Without it, the range of the "
        "type, and 0:1 for floats.",
        scope="record",
    )
    max_pixels: int = option(parsers.amount, "N", "Reject images with more pixels.", "250M", "record")
    max_file_size: int = option(parsers.amount, "SIZE", "Reject larger files.", "1GB", "record")
