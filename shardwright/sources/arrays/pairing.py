"""Which arrays are images, and which labels belong to each, going by names and shapes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from shardwright.model.errors import UsageError
from shardwright.model.names import split_kind
from shardwright.model.options.build import BuildOptions
from shardwright.model.split_words import split_named_in, words_of
from shardwright.model.text import some_of
from shardwright.sources.arrays.pixels import Layout, square_layout
from shardwright.sources.arrays.stored import StoredArray
from shardwright.sources.rows.splits import split_in_path

_IMAGE_WORDS = frozenset(("x", "image", "images", "img", "imgs", "data", "input", "inputs", "pixels", "features"))
_LABEL_WORDS = frozenset(("y", "label", "labels", "lbl", "lbls", "target", "targets", "class", "classes"))
_MASK_WORDS = frozenset(("mask", "masks", "seg", "segmentation"))


class Stack(NamedTuple):
    images: StoredArray
    layout: Layout
    rows: int
    is_one_image: bool = False


def split_of(array: StoredArray) -> str:
    return split_named_in(array.key) or split_in_path(array.file)


def _words(array: StoredArray) -> set[str]:
    """A key such as arr_0 says nothing, so the file's name speaks for it."""
    return set(words_of(array.file.rpartition("/")[2] if array.key.startswith("arr_") else array.name))


def _is_named(array: StoredArray, wanted: str) -> bool:
    """`images` stands for train_images and test_images too."""
    own = [word for word in words_of(array.name) if not split_named_in(word)]
    return wanted == array.name or (bool(split_named_in(array.name)) and own == words_of(wanted))


def _stack(array: StoredArray) -> Stack | None:
    shape, dtype = array.shape, array.dtype.str
    if array.dtype.kind not in "buif" or 0 in shape[1:]:
        return None
    match shape:
        case (rows, height, width, 1 | 3 | 4 as depth):
            return Stack(array, Layout(dtype, height, width, depth), rows)
        case (rows, 1 | 3 as depth, height, width):
            return Stack(array, Layout(dtype, height, width, depth, is_planar=True), rows)
        case (height, width, 1 | 3 | 4 as depth) if height > 4 and width <= 8 * height <= 64 * width:
            return Stack(array, Layout(dtype, height, width, depth), 1, is_one_image=True)
        case (rows, height, width) if width > 1:
            return Stack(array, Layout(dtype, height, width, 1), rows)
        case (height, width) if height == width > 4 and not array.key:
            return Stack(array, Layout(dtype, height, width, 1), 1, is_one_image=True)
        case (rows, values) if layout := square_layout(values, dtype):
            return Stack(array, layout, rows)
    return None


def _listed(arrays: Sequence[StoredArray]) -> str:
    return some_of((f"{array.name} {array.shape}" for array in arrays), len(arrays), 10) or "none"


def find_stacks(arrays: Sequence[StoredArray], where: str, options: BuildOptions) -> list[Stack]:
    if wanted := options.image_column:
        chosen = [array for array in arrays if _is_named(array, wanted)]
    else:
        chosen = [array for array in arrays if not _words(array) & (_LABEL_WORDS | _MASK_WORDS)] or list(arrays)
        usual = {array for array in chosen if _words(array) & _IMAGE_WORDS and len(array.shape) > 1}
        for array in chosen:
            if array in usual:
                array.check()
        chosen = [array for array in chosen if array in usual or len(array.shape) > 2 or not array.key or not usual]
    stacks = list(filter(None, map(_stack, chosen)))
    if odd := [array for array in chosen if len(array.shape) > 2 and not _stack(array)] if stacks else arrays:
        for array in chosen:
            array.check()
        raise UsageError(
            f"Cannot take images from {where}: its arrays are {_listed(odd)}. Images have the shape (N, H, W), "
            "(N, H, W, C) or (N, C, H, W) with 1, 3 or 4 channels, or are squares in rows. "
            + ("Correct --image-column." if wanted else "Reshape them, or name their array with --image-column.")
        )
    if not stacks:
        raise UsageError(f"There are no arrays in {where}. Check the path of INPUT.")
    return stacks if wanted else _one_of_each(stacks, where)


def _one_of_each(stacks: list[Stack], where: str) -> list[Stack]:
    """Several arrays of one split in one file are different things, such as images and their depth maps."""
    groups: dict[tuple[str, str], list[Stack]] = {}
    for stack in stacks:
        groups.setdefault((stack.images.file, split_of(stack.images)), []).append(stack)
    chosen = []
    for group in groups.values():
        found = [stack for stack in group if _words(stack.images) & _IMAGE_WORDS] or group
        if len(found) > 1:
            listed = _listed([stack.images for stack in found])
            raise UsageError(f"{where} has several arrays of images: {listed}. Choose one with --image-column.")
        chosen += found
    return chosen


def find_labels(stack: Stack, others: Sequence[StoredArray], options: BuildOptions) -> StoredArray | None:
    """`others` are the arrays that are no images."""
    images, split = stack.images, split_kind(split_of(stack.images))
    near = [array for array in others if split_kind(split_of(array)) == split and 1 <= len(array.shape) <= 2]
    if options.label_column:
        found = [array for array in near if _is_named(array, options.label_column[0])]
        if not found and split in ("", "train"):
            raise UsageError(
                f"{images.path} has no array {options.label_column[0]!r} beside it, only {_listed(others)}. "
                "Correct --label-column."
            )
    else:
        named = [array for array in near if _words(array) & _LABEL_WORDS]
        fitting = [array for array in near if array.shape[0] == stack.rows]
        found = [array for array in named if array in fitting] or named or fitting
    found = [array for array in found if array.file == images.file] or _likest(images, found)
    if len(found) > 1:
        raise UsageError(f"The labels of {images.path} could be {_listed(found)}. Choose with --label-column.")
    if found and found[0].shape[0] != stack.rows:
        raise UsageError(
            f"{images.path} has {stack.rows:,} images, but {found[0].path} has {found[0].shape[0]:,} labels. "
            "Save them again, with one label for each image."
        )
    return found[0] if found else None


def _likest(images: StoredArray, arrays: Sequence[StoredArray]) -> list[StoredArray]:
    """Those in other files. With numbered files, y_2.npy goes with x_2.npy and with no other."""

    def place(array: StoredArray) -> tuple[str, list[str]]:
        folder, _, name = array.file.rpartition("/")
        return folder, re.findall(r"\d+", name)

    alike = [array for array in arrays if place(array) == place(images)]
    return alike or [array for array in arrays if place(array)[1] == place(images)[1] or len(arrays) == 1]
