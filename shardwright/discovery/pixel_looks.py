"""What a glance at two pictures says of them: that one is the other's mask, or shows the same scene."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from shardwright.core.errors import ForbiddenFileError, MissingFileError
from shardwright.core.filenames import VOLUME_EXTENSIONS, extension
from shardwright.core.rejects import Reject
from shardwright.images import nifti, pillow
from shardwright.images.sniff import image_format
from shardwright.storage.base import Folder

_LARGEST_FILE, _MOST_PIXELS = 16_000_000, 50_000_000
_LEAST_SIDE = 32  # smaller pictures are all flat, and all alike
_MASK_VALUES, _MASK_FLATNESS = 64, 0.85
_PAPER, _INK = 180, 20  # the mean of a page, and of its darkest patch


class Look(NamedTuple):
    size: tuple[int, int]
    is_grey: bool
    is_deep: bool
    values: int  # how many different ones
    flatness: float  # the share of pixels that equal their neighbour
    small: np.ndarray

    @property
    def is_flat(self) -> bool:
        return self.values <= _MASK_VALUES and self.flatness >= _MASK_FLATNESS


class Looks:
    """Each file is read once. A question about a file that cannot be read is answered with no."""

    def __init__(self, root: Folder) -> None:
        self._root, self._seen = root, dict[str, Look | None]()

    def _at(self, name: str) -> Look | None:
        if name not in self._seen:
            self._seen[name] = None
            with contextlib.suppress(Reject, ForbiddenFileError, MissingFileError):
                self._seen[name] = _look_at(self._root, name)
        return self._seen[name]

    def is_flat(self, name: str) -> bool:
        """A few values in large patches, as a mask has."""
        return bool((look := self._at(name)) and min(look.size) >= _LEAST_SIDE and look.is_flat)

    def is_writing(self, name: str) -> bool:
        """Strokes on white, where a mask has solid shapes."""
        look = self._at(name)
        return bool(look and not look.is_deep and look.small.mean() > _PAPER and look.small.min() > _INK)

    def is_mask_of(self, name: str, image_name: str) -> bool:
        if not (mask := self._at(name)) or not self.is_flat(name):
            return False
        return bool((image := self._at(image_name)) and image.size == mask.size and not image.is_flat)

    def is_map_of(self, name: str, image_name: str) -> bool:
        """One value for each pixel of a photograph, as a depth map has."""
        map, image = self._at(name), self._at(image_name)
        if not map or not image or map.size != image.size or not map.is_grey:
            return False
        return not image.is_grey or (map.is_deep and not image.is_deep)

    def differ_in_shape(self, name: str, other_name: str) -> bool:
        """So that neither is the other in another size."""
        one, other = self._at(name), self._at(other_name)
        return bool(one and other and abs(one.size[0] * other.size[1] / (one.size[1] * other.size[0]) - 1) > 0.02)

    def has_side(self, name: str, pixels: int) -> bool:
        return bool((look := self._at(name)) and pixels in look.size)

    def is_deep(self, name: str) -> bool:
        return bool((look := self._at(name)) and look.is_deep)

    def are_twins(self, name: str, other_name: str) -> bool:
        """The same scene, but not the same pixels, which would be a duplicate."""
        one, other = self._at(name), self._at(other_name)
        if not one or not other or min(*one.size, *other.size) < _LEAST_SIDE:
            return False
        return self._likeness(name, other_name) > 0.95 and not np.array_equal(one.small, other.small)

    def are_one_picture(self, name: str, other_name: str) -> bool:
        """As when a file was saved again in another format."""
        one, other = self._at(name), self._at(other_name)
        return bool(one and other and one.size == other.size) and self._likeness(name, other_name) > 0.999

    def go_together(self, pairs: Sequence[tuple[str, str]]) -> bool:
        """Whether each is more like its partner than like the partner of any other. For four, chance is 1 in 256."""
        return len(pairs) > 3 and all(
            self._likeness(name, partner) > max(self._likeness(name, other) for _, other in pairs if other != partner)
            for name, partner in pairs
        )

    def _likeness(self, name: str, other_name: str) -> float:
        one, other = self._at(name), self._at(other_name)
        if not one or not other or min(one.small.std(), other.small.std()) < 1:
            return 0
        return float(np.corrcoef(one.small.ravel(), other.small.ravel())[0, 1])


def _look_at(root: Folder, name: str) -> Look | None:
    if extension(name) in VOLUME_EXTENSIONS:
        return _look_of(_middle_slice(root, name), "NIfTI")
    entry = root.stat(name)
    if not entry or entry.size >= _LARGEST_FILE or not (format := image_format(data := root.read(name))):
        return None
    with pillow.opened(data, format, _MOST_PIXELS) as image:
        return _look_of(image, format)


def _middle_slice(root: Folder, name: str) -> Image.Image:
    with root.local_copy(name) as file:
        slices = nifti.Volume(file, _MOST_PIXELS).rasters()
        return Image.fromarray(slices[len(slices) // 2].read()[..., 0].astype(np.float32))


def _look_of(image: Image.Image, format: str) -> Look:
    size, is_deep = image.size, image.mode.startswith(("I", "F"))
    is_grey = is_deep or image.mode in ("1", "L")
    image.draft("L", (256, 256))
    grey = image.convert("F" if image.mode == "F" else "I" if is_deep else "L")
    pixels, small = np.asarray(grey), np.asarray(grey.convert("F").resize((16, 16), Image.Resampling.BOX))
    pixels = pixels[:: max(1, len(pixels) // 200)]
    if format == "JPEG" and (abs(pixels.astype(int) - 128) > 100).mean() > 0.95:
        pixels = pixels > 127  # a mask of black and white, with noise
    flatness = float((pixels[:, 1:] == pixels[:, :-1]).mean()) if size[0] > 1 else 0
    return Look(size, is_grey, is_deep, len(np.unique(pixels)), flatness, np.nan_to_num(small, posinf=0, neginf=0))
