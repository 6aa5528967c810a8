"""Refuses a picture for its size, before anything is decoded."""

from shardwright.images.resize import fitted_size
from shardwright.model.options.images import ImageOptions
from shardwright.model.picture import TENSORFLOW_LIMIT
from shardwright.model.rejects import Reason, Reject

_LONGEST_SIDE = 32766  # OpenCV's limit; JPEG's is twice that


def plan_size(width: int, height: int, orientation: int, options: ImageOptions) -> tuple[int, int, bool]:
    """The upright size, and whether resizing will change it."""
    size = (height, width) if orientation > 4 else (width, height)
    final = fitted_size(size, options.resize, options.fit) if options.resize else size
    is_too_large = final[0] * final[1] * options.channels > TENSORFLOW_LIMIT or max(final) > _LONGEST_SIDE
    if width * height > options.max_pixels:
        way_out = "raise that, and shrink it with --resize" if is_too_large else "raise that to take it"
        raise Reject(Reason.TOO_MANY_PIXELS, f"{width}x{height} is over --max-pixels {options.max_pixels}; {way_out}")
    if is_too_large:
        way_out = "give a smaller --resize" if options.resize else "shrink it with --resize"
        raise Reject(Reason.TOO_LARGE_FOR_A_RECORD, f"{final[0]}x{final[1]}; {way_out}")
    return *size, final != size
