"""`records.collate`: the records of `read`, or whatever a transform has made of them, joined into a batch."""

import sys
from collections.abc import Collection, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np


def collate(values: Sequence[Any], pictures: Collection[str], is_picture: bool = False) -> Any:
    """`pictures` are the keys whose arrays are never padded, since their boxes are shares of their size."""
    first = values[0]
    if all(isinstance(each, Mapping) for each in values):
        keys = dict.fromkeys(key for each in values for key in each)
        return {key: collate([each.get(key) for each in values], pictures, key in pictures) for key in keys}
    if all(isinstance(each, tuple) and len(each) == len(first) for each in values):
        return tuple(collate(column, pictures, at == 0) for at, column in enumerate(zip(*values, strict=True)))
    if not all(map(_is_numeric, values)):
        return [each.tolist() if isinstance(each, np.ndarray) and not _is_numeric(each) else each for each in values]
    shapes = {tuple(np.shape(each)) for each in values}
    if len(shapes) == 1:
        return _stacked(values)
    if is_picture or () in shapes or len({shape[1:] for shape in shapes}) > 1:
        return [_stacked([each])[0] for each in values]
    return _stacked(_padded(values))


def _is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_numeric(value: object) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return isinstance(value, Number) or _is_tensor(value)


def _stacked(values: Sequence[Any]) -> Any:
    """A program that has imported PyTorch gets its tensors, as from its own collate function."""
    if "torch" not in sys.modules:
        return np.stack(values)
    torch = sys.modules["torch"]
    return torch.stack(list(values)) if all(map(_is_tensor, values)) else torch.from_numpy(np.stack(values))


def _padded(values: Sequence[Any]) -> list[np.ndarray]:
    """With -1, as `load` pads. Masks have no sign, and get 0."""
    arrays = [np.asarray(each) for each in values]
    longest = max(arrays, key=len)
    padded = [np.full_like(longest, 0 if longest.dtype.kind in "bu" else -1) for _ in arrays]
    for whole, array in zip(padded, arrays, strict=True):
        whole[: len(array)] = array
    return padded
