"""What one picture shows, apart from its padding or backdrop."""

from typing import NamedTuple

import cv2
import numpy as np

from shardwright.images.image import Pixels

_WORKING_SIDE = 128
_BLANK_RANGE, _DARK_LEVEL = 6, 40
_FAINT, _BOLD = 0.1, 0.3  # of the picture's own range, so that a brighter copy is cut at the same place
_SMALLEST_CONTENT = 6
MIRROR = np.array([[-1.0, 0, 1], [0, 1, 0], [0, 0, 1]])  # of places that are shares of a picture


class PixelBox(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def area(self) -> int:
        return self.width * self.height

    def of(self, pixels: Pixels) -> Pixels:
        return pixels[self.top : self.bottom, self.left : self.right]


def shrunk(pixels: np.ndarray, width: int, height: int) -> Pixels:
    """Each pixel is the mean of those that it covers."""
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))


def moved_cells(cells: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A square grid over one picture as it lies on the other, and which cells of the other it covers."""
    side = len(cells)
    to_shares = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, side]]) / side
    in_cells = (np.linalg.inv(to_shares) @ matrix @ to_shares)[:2]
    flags = cv2.INTER_LINEAR if cells.dtype.kind == "f" else cv2.INTER_NEAREST
    moved = cv2.warpAffine(cells, in_cells, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpAffine(np.ones((side, side), np.uint8), in_cells, (side, side), flags=cv2.INTER_NEAREST)
    return moved, covered > 0


def working_copy(pixels: Pixels) -> Pixels:
    """Luma and two chroma channels, at most 128 pixels a side."""
    # OpenCV halves several times faster than it scales by a fraction.
    while max(pixels.shape[:2]) > 2 * _WORKING_SIDE and min(pixels.shape[:2]) >= _WORKING_SIDE:
        height, width = pixels.shape[0] // 2, pixels.shape[1] // 2
        pixels = shrunk(pixels[: 2 * height, : 2 * width], width, height)
    size = min(pixels.shape[1], _WORKING_SIDE), min(pixels.shape[0], _WORKING_SIDE)
    is_near = max(pixels.shape[:2]) <= 2 * _WORKING_SIDE  # so interpolating skips no pixel
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR) if is_near else shrunk(pixels, *size)
    colour = cv2.cvtColor(small, cv2.COLOR_GRAY2RGB) if small.ndim == 2 else small
    return np.asarray(cv2.cvtColor(colour, cv2.COLOR_RGB2YCrCb))


def whole(picture: Pixels) -> PixelBox:
    return PixelBox(0, 0, picture.shape[1], picture.shape[0])


def frame_of(picture: Pixels) -> PixelBox:
    """Leaves out black padding on two opposite sides."""
    box, all_of_it = _without_border(picture, whole(picture), _FAINT), whole(picture)
    spans = box.width == all_of_it.width or box.height == all_of_it.height
    return box if spans and picture[0, 0, 0] <= _BLANK_RANGE else all_of_it


def content_box(picture: Pixels, contrast: float = _FAINT) -> PixelBox:
    """Leaves out padding, and then a plain backdrop. Pictures that share those would look alike for them alone."""
    box = _without_border(picture, whole(picture), contrast)
    return box if box == whole(picture) else _without_border(picture, box, contrast)


def views_of(picture: Pixels, content: PixelBox) -> list[PixelBox]:
    """The parts to compare. A soft shadow or a pale rim may be content in one copy and backdrop in the other."""
    if content == whole(picture):
        return [content]
    others = content_box(picture, _BOLD), frame_of(picture)
    # A much smaller part may be a logo that many pictures share, and a much larger one is mostly backdrop.
    return list(dict.fromkeys([content, *(box for box in others if 0.4 < box.area / content.area < 2.5)]))


def _without_border(picture: Pixels, outer: PixelBox, contrast: float) -> PixelBox:
    """A border is two opposite sides of one level. One plain side may just be the sky."""
    luma = np.ascontiguousarray(outer.of(picture)[..., 0])
    low, high, _, _ = cv2.minMaxLoc(luma)
    tolerance = max(2.0, contrast * (high - low))
    rows, columns = luma[:: max(1, outer.height - 1)], luma[:, :: max(1, outer.width - 1)]
    if not (plain := [sides for sides in (rows, columns) if sides.max() - sides.min() <= tolerance]):
        return outer
    differs = np.abs(luma - plain[0].mean(dtype=np.float32)) > tolerance
    left, top, width, height = cv2.boundingRect(differs.view(np.uint8))
    # The outermost line of the content is blended with the border.
    inset_x, inset_y = int(width < outer.width), int(height < outer.height)
    left, top = outer.left + left, outer.top + top
    box = PixelBox(left + inset_x, top + inset_y, left + width - inset_x, top + height - inset_y)
    return box if min(box.width, box.height) >= _SMALLEST_CONTENT else outer


def is_plain(picture: Pixels) -> bool:
    if np.ptp(picture[::8, ::8, 0]) > 8 * _BLANK_RANGE:  # settles most photographs at a tenth of the cost
        return False
    cells = shrunk(picture, min(picture.shape[1], 32), min(picture.shape[0], 32))
    return all(np.ptp(cells[..., channel]) <= _BLANK_RANGE for channel in range(3))


def is_dark(picture: Pixels) -> bool:
    """A night sky with a moon in it is not."""
    luma = picture[..., 0]
    return bool(np.count_nonzero(luma >= _DARK_LEVEL) <= luma.size / 200)
