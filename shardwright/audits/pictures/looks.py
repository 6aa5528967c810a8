"""What one picture shows, apart from its padding or backdrop."""

from typing import NamedTuple

import cv2
import numpy as np

from shardwright.model.picture import Pixels

_WORKING_SIDE = 128
_BLANK_RANGE, _DARK_LEVEL = 6, 40
_EDGE_CONTRAST = 0.1  # of the picture's own range, so that a brighter copy is cut at the same place
_SMALLEST_CONTENT = 6


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def of(self, pixels: Pixels) -> Pixels:
        return pixels[self.top : self.bottom, self.left : self.right]


def shrunk(pixels: np.ndarray, width: int, height: int) -> Pixels:
    """Each pixel is the mean of those that it covers."""
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA))


def working_copy(pixels: Pixels) -> Pixels:
    """Luma and two chroma channels, at most 128 pixels a side."""
    # OpenCV halves several times faster than it scales by a fraction.
    while min(pixels.shape[:2]) >= 2 * _WORKING_SIDE:
        height, width = pixels.shape[0] // 2, pixels.shape[1] // 2
        pixels = shrunk(pixels[: 2 * height, : 2 * width], width, height)
    small = shrunk(pixels, min(pixels.shape[1], _WORKING_SIDE), min(pixels.shape[0], _WORKING_SIDE))
    colour = cv2.cvtColor(small, cv2.COLOR_GRAY2RGB) if small.ndim == 2 else small
    return np.asarray(cv2.cvtColor(colour, cv2.COLOR_RGB2YCrCb))


def whole(picture: Pixels) -> Box:
    return Box(0, 0, picture.shape[1], picture.shape[0])


def has_backdrop(picture: Pixels, box: Box) -> bool:
    """Whether anything but black padding, on two sides, surrounds the box."""
    if box == whole(picture):
        return False
    spans = box.right - box.left == picture.shape[1] or box.bottom - box.top == picture.shape[0]
    return not spans or picture[0, 0, 0] > _BLANK_RANGE


def content_box(picture: Pixels) -> Box:
    """Leaves out padding, and then a plain backdrop. Pictures that share those would look alike for them alone."""
    luma = np.ascontiguousarray(picture[..., 0])
    box = whole(picture)
    for _ in range(2):
        inner = _without_border(box.of(luma))
        if inner is None:
            break
        box = Box(box.left + inner.left, box.top + inner.top, box.left + inner.right, box.top + inner.bottom)
    return box


def _without_border(luma: Pixels) -> Box | None:
    """A border is two opposite sides of one level. One plain side may just be the sky."""
    low, high, _, _ = cv2.minMaxLoc(luma)
    tolerance = max(2.0, _EDGE_CONTRAST * (high - low))
    rows, columns = np.concatenate((luma[0], luma[-1])), np.concatenate((luma[:, 0], luma[:, -1]))
    plain = [sides for sides in (rows, columns) if np.ptp(sides) <= tolerance]
    if not plain:
        return None
    differs = np.abs(luma - plain[0].mean(dtype=np.float32)) > tolerance
    left, top, width, height = cv2.boundingRect(differs.view(np.uint8))
    # The outermost line of the content is blended with the border.
    inset_x, inset_y = int(width < luma.shape[1]), int(height < luma.shape[0])
    box = Box(left + inset_x, top + inset_y, left + width - inset_x, top + height - inset_y)
    return box if min(box.right - box.left, box.bottom - box.top) >= _SMALLEST_CONTENT else None


def is_plain(picture: Pixels) -> bool:
    if np.ptp(picture[::8, ::8, 0]) > 8 * _BLANK_RANGE:  # settles most photographs at a tenth of the cost
        return False
    cells = shrunk(picture, min(picture.shape[1], 32), min(picture.shape[0], 32))
    return all(np.ptp(cells[..., channel]) <= _BLANK_RANGE for channel in range(3))


def is_dark(picture: Pixels) -> bool:
    """A night sky with a moon in it is not."""
    luma = picture[..., 0]
    return bool(np.count_nonzero(luma >= _DARK_LEVEL) <= luma.size / 200)
