"""Limits on an image's size. Large images are processed in strips, and running out of memory is never a reject."""

import re

import numpy as np

from shardwright.core.errors import ShardwrightError
from shardwright.core.rejects import Reason, Reject

LARGE = 1 << 24  # pixels; a smaller picture can afford to be copied whole
MOST_PAGES = 65_536
MOST_TILES = 2_000_000  # of one file: a slide of 150,000 by 100,000 pixels has 1.2 million of 224 that overlap by half
MOST_PIXELS = 10**12  # in all the pages of one file: the most pages, of 4K each, have half as many
STRIP = 1 << 21  # pixels
_OUT_OF_MEMORY = re.compile(r"(out of|insufficient|not enough) memory|memory allocation|decoder error -9", re.I)


def strips(length: int, breadth: int) -> list[slice]:
    """Cuts `length` rows or columns of `breadth` pixels each."""
    step = length if length * breadth <= LARGE else max(1, STRIP // breadth)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def raise_if_out_of_memory(complaint: str) -> None:
    """C libraries report it as they report damage."""
    if _OUT_OF_MEMORY.search(complaint):
        raise MemoryError(complaint)


def require(size: int) -> None:
    """Raises MemoryError ahead of a library that would abort the process. The bytes are never touched."""
    if size > LARGE:
        np.empty(size, np.uint8)


def out_of_memory(path: str, doing: str) -> ShardwrightError:
    return ShardwrightError(
        f"Memory ran out while {doing} {path or 'an image'}. Use fewer --workers or a "
        "machine with more memory, make the records smaller with --resize, or leave out such images with a lower "
        "--max-pixels."
    )


def check_pixel_count(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise Reject(Reason.TOO_MANY_PIXELS, f"{width}x{height} is over --max-pixels {max_pixels}")


def check_page_count(count: int) -> None:
    if count > MOST_PAGES:
        raise Reject(Reason.UNSUPPORTED, f"it has over {MOST_PAGES:,} pages; divide it")


def check_file_totals(pages: int, tiles: int, pixels: int) -> None:
    """Of the pages that become records."""
    if pages > MOST_PAGES:
        raise Reject(Reason.UNSUPPORTED, f"it has over {MOST_PAGES:,} pages to write; give a larger --page-step")
    if pixels > MOST_PIXELS:
        raise Reject(Reason.TOO_MANY_PIXELS, f"its pages have over {MOST_PIXELS:,} in all; divide it")
    if tiles > MOST_TILES:
        hint = "give a larger --tile or a smaller --tile-overlap"
        raise Reject(Reason.TOO_MANY_TILES, f"it has {tiles:,}, and the limit is {MOST_TILES:,}; {hint}")
