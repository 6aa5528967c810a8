"""Where an image is cut into tiles. They are numbered row by row."""

from shardwright.core.geometry import Size, Window
from shardwright.options.images import ImageOptions


def _count(side: int, tile: int, overlap: int) -> int:
    return len(range(0, side - tile, tile - overlap)) + 1


def _origin(number: int, side: int, tile: int, overlap: int) -> int:
    """The last is moved back to the edge, so that every tile is whole."""
    return max(0, min(number * (tile - overlap), side - tile))


def tile_count(size: Size, options: ImageOptions) -> int:
    width, height = options.tile or size
    return _count(size[0], width, options.tile_overlap) * _count(size[1], height, options.tile_overlap)


def tile_window(size: Size, number: int, options: ImageOptions) -> Window:
    """An image that is smaller than a tile is not enlarged. Without --tile, it is its own one tile."""
    if not options.tile:
        return 0, 0, *size
    (width, height), overlap = options.tile, options.tile_overlap
    row, column = divmod(number, _count(size[0], width, overlap))
    left, top = _origin(column, size[0], width, overlap), _origin(row, size[1], height, overlap)
    return left, top, min(size[0], left + width), min(size[1], top + height)
