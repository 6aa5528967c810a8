"""Where an image is cut into tiles. They are numbered row by row."""

from shardwright.core.geometry import Size, Window
from shardwright.options.images import ImageOptions


def _origins(side: int, tile: int, overlap: int) -> list[int]:
    """The last is moved back to the edge, so that every tile is whole."""
    return [*range(0, side - tile, tile - overlap), max(0, side - tile)]


def _grid(size: Size, options: ImageOptions) -> tuple[list[int], list[int]]:
    width, height = options.tile or size
    return _origins(size[0], width, options.tile_overlap), _origins(size[1], height, options.tile_overlap)


def tile_count(size: Size, options: ImageOptions) -> int:
    columns, rows = _grid(size, options)
    return len(columns) * len(rows)


def tile_window(size: Size, number: int, options: ImageOptions) -> Window:
    """An image that is smaller than a tile is not enlarged. Without --tile, it is its own one tile."""
    (columns, rows), (width, height) = _grid(size, options), options.tile or size
    left, top = columns[number % len(columns)], rows[number // len(columns)]
    return left, top, min(size[0], left + width), min(size[1], top + height)
