"""Which keys of third-party records hold images, and which of them is the picture. Every command asks here."""

import contextlib
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from shardwright.containers.tensor import parse_tensor
from shardwright.core.vocabulary import hints_at_mask, is_image_column
from shardwright.dataset.statistics import ExampleValues, RecordStatistics

_IMAGE_NAME = re.compile("image|img|pixel|photo|picture|rgb|^x$", re.IGNORECASE)
_COMPANION_NAME = re.compile("depth|thumb", re.IGNORECASE)
_CHECKED_TENSORS = 20
_SHORTEST_SIDE = 4  # of a tensor that counts as an image without being named by the user


class Stored(NamedTuple):
    storage: str  # file, raw, base64 or tensor
    depth: int = 0  # a tensor states its own


def image_keys(statistics: RecordStatistics, seen: Sequence[ExampleValues]) -> dict[str, Stored]:
    """`seen` are the first records of those counted. A tensor must be named as an image, as well as shaped as one."""
    found = {key: Stored(*content) for key, content in statistics.images().items()}
    sample = seen[:_CHECKED_TENSORS]
    named = [key for features in sample[:1] for key in features if key not in found and _IMAGE_NAME.search(key)]
    for key in named:
        if all(_is_picture(tensor_image(features, key)) for features in sample):
            found[key] = Stored("tensor")
    return found


def likeliest_pictures(keys: Collection[str]) -> list[str]:
    """Those of the keys that their names speak for most, the shortest first. Masks and depth maps come last."""
    best = min(map(_doubt, keys), default=None)
    return sorted((key for key in keys if _doubt(key) == best), key=lambda key: (len(key), key))


def _doubt(key: str) -> int:
    if is_image_column(key):
        return 0
    if hints_at_mask(key) or _COMPANION_NAME.search(key):
        return 3
    return 1 if _IMAGE_NAME.search(key) else 2


def tensor_image(features: ExampleValues, key: str) -> Any:
    """The array of (height, width, depth) under this key, or None if it holds no such tensor."""
    with contextlib.suppress(ValueError, LookupError, AttributeError, TypeError):
        array = parse_tensor(features[key].items[0])
        array = array[..., None] if array.ndim == 2 else array
        if array.dtype.kind in "uif" and array.ndim == 3 and array.size and array.shape[2] in (1, 3, 4):
            return array
    return None


def _is_picture(array: Any) -> bool:
    return array is not None and min(array.shape[:2]) >= _SHORTEST_SIDE
