""".npz and .npy files, such as Keras's MNIST and MedMNIST. Nothing is ever unpickled."""

import io
import math
import re
import tokenize
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from shardwright.core import activity
from shardwright.core.errors import Candidate, UsageError
from shardwright.core.listing import File, Ignored, LabelNotes, ListingItem
from shardwright.core.splits import split_in, split_in_path, split_kind, words_of
from shardwright.core.text import byte_size, some_of
from shardwright.core.vocabulary import is_mask_column
from shardwright.images.tiff_pages import has_bands_first
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Branch
from shardwright.sources.contents import InputContents
from shardwright.sources.packed import PackedSource, file_in
from shardwright.sources.pixels import PixelLayout, square_layout, with_channel_order, with_range
from shardwright.sources.rows import ImageRow, RowFile, labelled_rows, takes_own_labels
from shardwright.storage.archives.member import Member, cut_short, damaged
from shardwright.storage.archives.unpacking import Unpacker, what_it_is
from shardwright.storage.archives.zip_data import open_member
from shardwright.storage.archives.zip_directory import zip_members
from shardwright.storage.spans import Span

_BLOCK = 4 << 20
_IMAGE_WORDS = frozenset(("x", "image", "images", "img", "imgs", "data", "input", "inputs", "pixels", "features"))
_LABEL_WORDS = frozenset(("y", "label", "labels", "lbl", "lbls", "target", "targets", "class", "classes"))
_SAMPLE_ROWS = 50


@dataclass(frozen=True)
class StoredArray:
    file: str
    key: str  # empty for a .npy
    path: str
    span: Span
    start: int  # of the values
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_fortran: bool

    @property
    def name(self) -> str:
        return self.key or self.file.rpartition("/")[2].rpartition(".")[0]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def check(self) -> None:
        if self.dtype.hasobject:
            raise UsageError(
                f"{self.path} holds Python objects, which are never unpickled, as that can run code. "
                "Save it again as an array of numbers, or of text with astype(str)."
            )
        if self.start + self.size > self.span.size:
            raise cut_short(self.path, f"it has {byte_size(self.span.size)} of {byte_size(self.start + self.size)}")

    def load(self, unpacker: Unpacker) -> NDArray[Any]:
        self.check()
        if self.size > unpacker.largest:
            raise UsageError(
                f"{self.path} has to be read whole, and has {byte_size(self.size)}. Raise --max-file-size"
                + (", or save it again with numpy.ascontiguousarray." if self.is_fortran else ".")
            )
        with open_member(unpacker.spans, self.span, self.path) as file:
            values = np.frombuffer(file.read(self.start + self.size), self.dtype, offset=self.start)
        return values.reshape(self.shape, order="F" if self.is_fortran else "C")

    def values(self, unpacker: Unpacker) -> Span:
        """Where they lie, row after row."""
        self.check()
        if not self.is_fortran:
            return unpacker.plain(self.span, self.path).part(self.start, self.size)
        with unpacker.writer(self.span, "in rows") as spool:
            return Span.spooled(spool.add(row.tobytes() for row in self.load(unpacker)), self.size)


def value_range(values: Span, dtype: np.dtype[Any], unpacker: Unpacker) -> tuple[float, float]:
    low, high = math.inf, -math.inf
    with unpacker.spans.open(values) as file:
        while block := file.read(_BLOCK):
            numbers = np.frombuffer(block, dtype)
            if len(numbers := numbers[np.isfinite(numbers)]):
                low, high = min(low, float(numbers.min())), max(high, float(numbers.max()))
    return low, high


def arrays_in(file: Member, path: str, unpacker: Unpacker) -> Iterator[StoredArray]:
    if file.name.lower().endswith(".npy"):
        yield _array(file.name, "", path, file.span, unpacker)
        return
    span = unpacker.plain(file.span, path)
    if not (head := unpacker.spans.read(span.part(0, min(64, span.size)))).startswith(b"PK"):
        raise damaged(path, f"it is no .npz file{what_it_is(head)}")
    for member in zip_members(unpacker.spans, span, path):
        if member.name.endswith(".npy"):
            key = member.name.removesuffix(".npy")
            yield _array(file.name, key, f"{path}/{key}", member.span, unpacker)


def _array(file: str, key: str, path: str, span: Span, unpacker: Unpacker) -> StoredArray:
    with open_member(unpacker.spans, span, path) as stream:
        head = stream.read(12)
        try:
            if not head.startswith(npy.MAGIC_PREFIX) or len(head) < 12:
                raise damaged(path, f"it is no NumPy array{what_it_is(head + stream.read(64))}")
            is_short = head[6] == 1
            start = 10 + int.from_bytes(head[8:10], "little") if is_short else 12 + int.from_bytes(head[8:], "little")
            header = io.BytesIO(head[8:] + stream.read(min(max(0, start - 12), 1 << 16)))
            shape, is_fortran, dtype = (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(header)
        except (ValueError, TypeError, SyntaxError, tokenize.TokenError, RecursionError):
            raise damaged(path, "its header is broken") from None
    if min(shape, default=0) < 0:
        raise damaged(path, "its header is broken")
    return StoredArray(file, key, path, span, start, shape, dtype, is_fortran and len(shape) > 1)


class Stack(NamedTuple):
    images: StoredArray
    layout: PixelLayout
    rows: int
    is_one_image: bool = False


def split_of_array(array: StoredArray) -> str:
    return split_in(array.key) or split_in_path(array.file)


def _words(array: StoredArray) -> set[str]:
    """A key such as arr_0 says nothing, so the file's name speaks for it."""
    return set(words_of(array.file.rpartition("/")[2] if array.key.startswith("arr_") else array.name))


def _is_named(array: StoredArray, wanted: str) -> bool:
    """`images` stands for train_images and test_images too."""
    own = [word for word in words_of(array.name) if not split_in(word)]
    return wanted == array.name or (bool(split_in(array.name)) and own == words_of(wanted))


def _stack(array: StoredArray, options: BuildOptions) -> Stack | None:
    shape, dtype = array.shape, array.dtype.str
    if array.dtype.kind not in "buif" or 0 in shape[1:]:
        return None
    is_one_image = len(shape) == 3 or bool(options.pages and not array.key and len(shape) == 4 and shape[3] <= 4)
    own, rows = (shape, 1) if is_one_image else (shape[1:], shape[0] if shape else 0)
    if options.pages and len(own) in (3, 4) and own[0]:
        return Stack(array, PixelLayout(dtype, own[1], own[2], (*own, 1)[3], pages=own[0]), rows, is_one_image)
    if options.bands and len(own) == 3 and own[0]:
        is_planar = has_bands_first(own)
        height, width, depth = (*own[1:], own[0]) if is_planar else own
        return Stack(array, PixelLayout(dtype, height, width, depth, is_planar), rows, is_one_image)
    match shape:
        case (rows, height, width, 1 | 3 | 4 as depth):
            return Stack(array, PixelLayout(dtype, height, width, depth), rows)
        case (rows, 1 | 3 as depth, height, width):
            return Stack(array, PixelLayout(dtype, height, width, depth, is_planar=True), rows)
        case (height, width, 1 | 3 | 4 as depth) if height > 4 and width <= 8 * height <= 64 * width:
            return Stack(array, PixelLayout(dtype, height, width, depth), 1, is_one_image=True)
        case (rows, height, width) if width > 1:
            return Stack(array, PixelLayout(dtype, height, width, 1), rows)
        case (height, width) if not array.key and (height == width > 4 or (options.dtype and min(shape) > 4)):
            return Stack(array, PixelLayout(dtype, height, width, 1), 1, is_one_image=True)
        case (rows, values) if layout := square_layout(values, dtype):
            return Stack(array, layout, rows)
    return None


def _listed(arrays: Sequence[StoredArray]) -> str:
    return some_of((f"{array.name} {array.shape}" for array in arrays), len(arrays), 10) or "none"


def _as_images(arrays: Sequence[StoredArray]) -> list[Candidate]:
    """Under a name that stands for the arrays of every split."""
    names = (
        "_".join(word for word in words_of(each.name) if not split_in(word)) if split_in(each.name) else each.name
        for each in arrays
    )
    return [Candidate(image_column=name) for name in dict.fromkeys(names) if name]


def _is_named_as_target(array: StoredArray) -> bool:
    return any(word in _LABEL_WORDS or is_mask_column(word) for word in _words(array))


def _likely_images(arrays: Sequence[StoredArray]) -> list[StoredArray]:
    """Going by their names. Raises UsageError for one that is named as images are and cannot be read."""
    others = [array for array in arrays if not _is_named_as_target(array)] or list(arrays)
    usual = [array for array in others if _words(array) & _IMAGE_WORDS and len(array.shape) > 1]
    for array in usual:
        array.check()
    if not usual:
        return others
    return [array for array in others if array in usual or len(array.shape) > 2 or not array.key]


def find_stacks(arrays: Sequence[StoredArray], where: str, options: BuildOptions) -> list[Stack]:
    wanted = options.image_column
    chosen = [array for array in arrays if _is_named(array, wanted)] if wanted else _likely_images(arrays)
    stacks = list(filter(None, (_stack(array, options) for array in chosen)))
    odd = [array for array in chosen if len(array.shape) > 2 and not _stack(array, options)] if stacks else arrays
    if odd:
        for array in chosen:
            array.check()
        raise UsageError(
            f"Cannot take images from {where}: its arrays are {_listed(odd)}. Images have the shape (N, H, W), "
            "(N, H, W, C) or (N, C, H, W) with 1, 3 or 4 channels, or are squares in rows.",
            Candidate(bands="all"),
            *_as_images([array for array in arrays if len(array.shape) > 2]),
        )
    if not stacks:
        raise UsageError(f"There are no arrays in {where}. Check the path of INPUT.")
    return stacks if wanted else _one_of_each(stacks, where)


def _one_of_each(stacks: list[Stack], where: str) -> list[Stack]:
    """Several arrays of one split in one file are different things, such as images and their depth maps."""
    groups: dict[tuple[str, str], list[Stack]] = {}
    for stack in stacks:
        groups.setdefault((stack.images.file, split_of_array(stack.images)), []).append(stack)
    chosen = []
    for group in groups.values():
        found = [stack for stack in group if _words(stack.images) & _IMAGE_WORDS] or group
        if len(found) > 1:
            listed = _listed([stack.images for stack in found])
            raise UsageError(
                f"{where} has several arrays of images: {listed}.", *_as_images([stack.images for stack in found])
            )
        chosen += found
    return chosen


def _check_stacks(stacks: Sequence[Stack], has_labels: bool) -> None:
    """Raises UsageError for arrays of three axes that may each be one image, of many bands or pages."""
    doubtful = (
        [] if has_labels else [each.images for each in stacks if len(each.images.shape) == 3 and not each.is_one_image]
    )
    folders = Counter(array.file.rpartition("/")[0] for array in doubtful if not array.key)
    for array in doubtful:
        rows, height, width = array.shape
        folder = array.file.rpartition("/")[0]
        if rows == height != width or (folder and folders[folder] > 1 and not split_in(folder.rpartition("/")[2])):
            raise UsageError(
                f"{array.path} has the shape {array.shape}, and may be one image. If it is many images, save it as "
                "(N, H, W, 1).",
                Candidate("if it has bands", bands="all"),
                Candidate("if it is a volume of slices", pages="each"),
            )


def find_labels(stack: Stack, others: Sequence[StoredArray], options: BuildOptions) -> StoredArray | None:
    """`others` are the arrays that are no images."""
    images, split = stack.images, split_kind(split_of_array(stack.images))
    near = [array for array in others if split_kind(split_of_array(array)) == split and 1 <= len(array.shape) <= 2]
    if options.label_column:
        found = [array for array in near if _is_named(array, options.label_column[0])]
        if not found and split in ("", "train"):
            raise UsageError(
                f"{images.path} has no array {options.label_column[0]!r} beside it, only {_listed(others)}.",
                *(Candidate(label_column=array.name) for array in near),
            )
    else:
        found = _likely_labels(near, stack.rows)
    found = [array for array in found if array.file == images.file] or _likest(images, found)
    if len(found) > 1:
        raise UsageError(
            f"The labels of {images.path} could be {_listed(found)}.",
            *(Candidate(label_column=array.name) for array in found),
        )
    if found and found[0].shape[0] != stack.rows:
        raise UsageError(
            f"{images.path} has {stack.rows:,} images, but {found[0].path} has {found[0].shape[0]:,} labels. "
            "Save them again, with one label for each image."
        )
    return found[0] if found else None


def _likely_labels(arrays: Sequence[StoredArray], rows: int) -> list[StoredArray]:
    named = [array for array in arrays if _words(array) & _LABEL_WORDS]
    fitting = [array for array in arrays if array.shape[0] == rows]
    return [array for array in named if array in fitting] or named or fitting


def _likest(images: StoredArray, arrays: Sequence[StoredArray]) -> list[StoredArray]:
    """Those in other files. With numbered files, y_2.npy goes with x_2.npy and with no other."""

    def place(array: StoredArray) -> tuple[str, list[str]]:
        folder, _, name = array.file.rpartition("/")
        return folder, re.findall(r"\d+", name)

    alike = [array for array in arrays if place(array) == place(images)]
    return alike or [array for array in arrays if place(array)[1] == place(images)[1] or len(arrays) == 1]


@dataclass(frozen=True)
class NumpySource(PackedSource):
    @classmethod
    def recognise(cls, contents: InputContents, options: BuildOptions) -> Self | None:
        return cls.of(contents.ending_in("npy", "npz"), contents, options)

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[ListingItem | Branch]:
        arrays = [array for file in self.files for array in arrays_in(file, self.root.path(file.name), self.unpacker)]
        stacks = find_stacks(arrays, str(self), self.options)
        taken = {stack.images for stack in stacks}
        others = [array for array in arrays if array not in taken]
        wants_labels = takes_own_labels(self.options) and self.options.labels_from != "none"
        labels = [find_labels(each, others, self.options) if wants_labels else None for each in stacks]
        if shared := [array for array, uses in Counter(labels).items() if array and uses > 1]:
            raise UsageError(
                f"{shared[0].path} fits several arrays of images.", *_as_images([stack.images for stack in stacks])
            )
        used = {array.file for array in (*taken, *labels) if array}
        yield from (Ignored(file.name) for file in self.contents.files if file.name not in used)
        _check_stacks(stacks, any(labels))
        has_labels, values = any(labels), [stack.images.values(self.unpacker) for stack in stacks]
        for stack, own, span, layout in zip(stacks, labels, values, self._layouts(stacks, values), strict=True):
            files = self._files(stack, span, str(layout), len(stacks) > 1)
            yield from self._found(stack.images, files, layout, own, has_labels)

    def _found(
        self,
        array: StoredArray,
        files: Iterator[File],
        layout: PixelLayout,
        labels: StoredArray | None,
        has_labels: bool,
    ) -> Iterator[ListingItem]:
        activity.working_on(array.path)
        split = self.contents.split or split_of_array(array)
        images = f"arrays of {layout.in_words}"
        if not has_labels and self.options.labels_from != "none":
            # As with Quick, Draw!, the names of the files may be the classes.
            yield LabelNotes((("Images", images),))
            yield from files
            return
        column = (self.options.label_column or (labels.name if labels else "",))[0]
        cells = _cells(labels.load(self.unpacker), labels.path) if labels else None
        rows = (ImageRow(at + 1, file, {column: cells[at]} if cells else {}) for at, file in enumerate(files))
        where = RowFile(
            Member(array.file, array.span), split, images, {column: {}}, keeps_names=True, may_lack_labels=True
        )
        yield from labelled_rows(rows, where, self)

    def _layouts(self, stacks: Sequence[Stack], values: Sequence[Span]) -> Iterator[PixelLayout]:
        """All arrays of a type share one range, so that a dark one stays dark."""
        ranges: dict[str, tuple[float, float]] = {}
        for stack, span in zip(stacks, values, strict=True):
            if (dtype := stack.images.dtype) != np.uint8 and not (self.options.value_range or self.options.dtype):
                low, high = value_range(span, dtype, self.unpacker)
                before = ranges.get(dtype.name, (low, high))
                ranges[dtype.name] = min(low, before[0]), max(high, before[1])
        for (array, layout, rows, is_one_image), span in zip(stacks, values, strict=True):
            if len(array.shape) == 2 and rows and not is_one_image:
                first = span.part(0, min(rows, _SAMPLE_ROWS) * (array.size // rows))
                layout = with_channel_order(layout, np.frombuffer(self.unpacker.spans.read(first), array.dtype))
            yield with_range(layout, *ranges.get(array.dtype.name, (0, 255)), array.path, self.options)

    def _files(self, stack: Stack, values: Span, layout: str, has_many: bool) -> Iterator[File]:
        array = stack.images
        if stack.is_one_image:
            yield file_in(
                f"{array.file}/{array.key}" if split_of_array(array) and array.key else array.file, values, layout
            )
            return
        folder = _folder(array, len(self.files) > 1, has_many)
        size = array.size // max(1, stack.rows)
        for row in range(stack.rows):
            yield file_in(f"{folder}{row:06d}.png", values.part(row * size, size), layout)


def _folder(array: StoredArray, has_many_files: bool, has_many_stacks: bool) -> str:
    """What tells this array's images from those of the others."""
    parts = [split_of_array(array)]
    if has_many_files and has_many_stacks:
        parts.append(array.file.rpartition(".")[0].removeprefix(f"{parts[0]}/"))
    return "".join(f"{part}/" for part in dict.fromkeys(parts) if part)


def _cells(labels: NDArray[Any], path: str) -> Sequence[Any]:
    if labels.dtype.kind not in "buifSU":
        raise UsageError(f"{path} holds {labels.dtype}, which are no labels. Save them as numbers or as text.")
    labels = labels.astype(np.uint8) if labels.dtype.kind == "b" else labels
    if labels.ndim == 1 or labels.shape[1] == 1:
        return list(labels.ravel()) if labels.dtype.kind == "f" else labels.ravel().tolist()
    if labels.dtype.kind in "SU" or not np.isin(labels, (0, 1)).all():
        raise UsageError(
            f"{path} has {labels.shape[1]} values for each image, and they are not all 0 or 1. "
            "Save one label for each image.",
            Candidate("for the images alone", labels_from="none"),
        )
    if (labels.sum(axis=1) == 1).all():
        return list(map(int, labels.argmax(axis=1)))
    return [np.flatnonzero(row).tolist() for row in labels]
