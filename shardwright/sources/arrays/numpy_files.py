""".npz and .npy files, such as Keras's MNIST and MedMNIST."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shardwright.model import activity
from shardwright.model.errors import UsageError
from shardwright.model.found import File, Found, Ignored, LabelNotes
from shardwright.model.options.build import BuildOptions
from shardwright.sources.arrays.pairing import Stack, find_labels, find_stacks, split_of
from shardwright.sources.arrays.pixels import Layout, with_channel_order, with_range
from shardwright.sources.arrays.stored import StoredArray, arrays_in, value_range
from shardwright.sources.base import Branch
from shardwright.sources.contents import Contents
from shardwright.sources.packed import PackedSource, file_in
from shardwright.sources.rows.labelled import Row, RowFile, labelled_rows, takes_own_labels
from shardwright.storage.archives.member import Member
from shardwright.storage.spans import Span

_SAMPLE_ROWS = 50


@dataclass(frozen=True)
class NumpySource(PackedSource):
    @classmethod
    def recognise(cls, contents: Contents, options: BuildOptions) -> Self | None:
        return cls.of(contents.ending_in("npy", "npz"), contents, options)

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[Found | Branch]:
        arrays = [array for file in self.files for array in arrays_in(file, self.root.path(file.name), self.unpacker)]
        stacks = find_stacks(arrays, str(self), self.options)
        taken = {stack.images for stack in stacks}
        others = [array for array in arrays if array not in taken]
        wants_labels = takes_own_labels(self.options) and self.options.labels_from != "none"
        labels = [find_labels(each, others, self.options) if wants_labels else None for each in stacks]
        if shared := [array for array, uses in Counter(labels).items() if array and uses > 1]:
            raise UsageError(f"{shared[0].path} fits several arrays of images. Choose one with --image-column.")
        used = {array.file for array in (*taken, *labels) if array}
        yield from (Ignored(file.name) for file in self.contents.files if file.name not in used)
        has_labels, values = any(labels), [stack.images.values(self.unpacker) for stack in stacks]
        for stack, own, span, layout in zip(stacks, labels, values, self._layouts(stacks, values), strict=True):
            files = self._files(stack, span, str(layout), len(stacks) > 1)
            yield from self._found(stack.images, files, layout, own, has_labels)

    def _found(
        self, array: StoredArray, files: Iterator[File], layout: Layout, labels: StoredArray | None, has_labels: bool
    ) -> Iterator[Found]:
        activity.working_on(array.path)
        split = self.contents.split or split_of(array)
        images = f"arrays of {layout.in_words}"
        if not has_labels and self.options.labels_from != "none":
            # As with Quick, Draw!, the names of the files may be the classes.
            yield LabelNotes((("Images", images),))
            yield from files
            return
        column = (self.options.label_column or (labels.name if labels else "",))[0]
        cells = _cells(labels.load(self.unpacker), labels.path) if labels else None
        rows = (Row(at + 1, file, {column: cells[at]} if cells else {}) for at, file in enumerate(files))
        where = RowFile(
            Member(array.file, array.span), split, images, {column: {}}, keeps_names=True, may_lack_labels=True
        )
        yield from labelled_rows(rows, where, self)

    def _layouts(self, stacks: Sequence[Stack], values: Sequence[Span]) -> Iterator[Layout]:
        """All arrays of a type share one range, so that a dark one stays dark."""
        ranges: dict[str, tuple[float, float]] = {}
        for stack, span in zip(stacks, values, strict=True):
            if (dtype := stack.images.dtype) != np.uint8 and not self.options.value_range:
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
            yield file_in(f"{array.file}/{array.key}" if split_of(array) and array.key else array.file, values, layout)
            return
        folder = _folder(array, len(self.files) > 1, has_many)
        size = array.size // max(1, stack.rows)
        for row in range(stack.rows):
            yield file_in(f"{folder}{row:06d}.png", values.part(row * size, size), layout)


def _folder(array: StoredArray, has_many_files: bool, has_many_stacks: bool) -> str:
    """What tells this array's images from those of the others."""
    parts = [split_of(array)]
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
            "Save one label for each image, or give --labels-from none."
        )
    if (labels.sum(axis=1) == 1).all():
        return list(map(int, labels.argmax(axis=1)))
    return [np.flatnonzero(row).tolist() for row in labels]
