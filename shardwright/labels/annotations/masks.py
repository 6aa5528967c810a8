"""A mask for each image, named as the image or with an ending such as _mask."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from shardwright.core.filenames import IMAGE_EXTENSIONS, without_extension
from shardwright.core.hashing import fingerprint
from shardwright.core.listing import File, LabelNotes
from shardwright.core.names import class_name
from shardwright.core.rejects import Reason, Reject
from shardwright.core.values import Declarations, Value
from shardwright.features.mask_files import COLOUR, colour_value, read_mask, values_in
from shardwright.features.masks import Segmentation
from shardwright.images.sniff import image_format
from shardwright.labels.annotations.base import annotation_notes, parsing, read_text
from shardwright.labels.annotations.sidecar import FileForEachImage, one_class_list
from shardwright.labels.base import LabelFile, LabelSearch
from shardwright.labels.search_area import SearchArea, folder_of, is_among_annotations, is_image, signature, stem_of
from shardwright.options.build import BuildOptions
from shardwright.storage import Entry

_ENDING = re.compile(r"[ ._-](masks?|seg|segmentation|gt|labels?|labelids|L)$", re.IGNORECASE)
_NOT_OF_CLASSES = re.compile("object|instance|visuali[sz]ation|panoptic", re.IGNORECASE)
_TABLES = (
    r"_classes\.csv|class_dict.*\.csv|label_?colou?rs\.txt|labelmap\.txt|(class_names|classes|labels|codes)\.(txt|csv)"
)
_VOC_CLASSES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person "
    "pottedplant sheep sofa train tvmonitor"
).split()


@dataclass(frozen=True)
class MaskReader(FileForEachImage):
    annotation_format = "masks"
    offers = ("segmentation",)
    extensions = tuple(sorted(IMAGE_EXTENSIONS))
    class_lists = _TABLES

    @classmethod
    def looks_right(cls, head: bytes) -> bool:
        return bool(image_format(head))

    @classmethod
    def image_stems(cls, file: str) -> list[str]:
        stem = without_extension(stem_of(file))
        bare = _ENDING.sub("", stem)
        bare = re.sub("_gt(Fine|Coarse)$", "_leftImg8bit", bare)  # Cityscapes
        return [bare, stem, re.sub("^masks?", "image", stem), re.sub("^masks?[ _-]", "", stem)]

    @classmethod
    def files_among(cls, entries: Iterable[Entry], search: LabelSearch) -> list[Entry]:
        images = [entry for entry in entries if is_image(entry.name)]
        stems = {entry.name.rpartition(".")[0] for entry in images}
        in_folders = [entry for entry in images if is_among_annotations(entry.name)]
        # One picture that happens to be named so makes no dataset of masks.
        beside = [
            e for e in images if (bare := _ENDING.sub("", own := e.name.rpartition(".")[0])) != own and bare in stems
        ]
        is_apart = search.annotations and not search.input.root.url.startswith(search.area.root.path(search.area.below))
        found = in_folders or (beside if len(beside) * 50 > len(images) else []) or (images if is_apart else [])
        if labels := [entry for entry in found if stem_of(entry.name).endswith("_labelIds")]:
            return labels  # Cityscapes has colours and instances beside them
        return [entry for entry in found if not _NOT_OF_CLASSES.search(folder_of(entry.name)[len(search.area.below) :])]

    @classmethod
    def is_seen(cls, search: LabelSearch) -> bool:
        masks = {entry.name for entry in cls.files_among(search.area.first_entries, search)}
        others = {
            signature(folder_of(entry.name))
            for entry in search.input.first_entries
            if is_image(entry.name) and entry.name not in masks
        }
        # Beside no_mask/, a folder named mask/ is a class.
        return bool(masks and search.annotations) or any(signature(folder_of(name)) in others for name in masks)

    @classmethod
    def better(cls, first: Entry | None, second: Entry, area: SearchArea) -> Entry:
        """LabelMe writes SegmentationClassPNG beside SegmentationClass, and SBD SegmentationClassAug."""
        if (
            first
            and folder_of(second.name).startswith(folder_of(first.name))
            and folder_of(first.name) != folder_of(second.name)
        ):
            return first
        return super().better(first, second, area)

    @property
    def _table(self) -> str:
        return fingerprint(self.class_names)[:8] if self.class_names else ""

    def described_by(self, lists: Sequence[LabelFile], search: LabelSearch) -> Self:
        found = []
        for file in lists:
            with parsing(file.folder, file.name):
                text, encoding = read_text(file.folder, file.name, search.options)
                if names := _read_names(text):
                    encoding.check(name for _, name in names)
                    found.append((file, replace(self, class_names=names, names_file=file.name)))
        if lists:
            return one_class_list(found) or self
        if any(
            re.search(r"(?i)voc[0-9_]*/segmentationclass", self.root.path(entry.name))
            for entry in search.area.first_entries
        ):
            names = tuple(zip(map(_voc_colour, range(21)), _VOC_CLASSES, strict=True))
            return replace(
                self, class_names=(*names, (_voc_colour(255), "void"), *enumerate(_VOC_CLASSES)), names_file="VOC's own"
            )
        return self

    def target(self, data: bytes, file: Entry, options: BuildOptions) -> Value:
        colours = tuple(value for value, _ in self.class_names if value & COLOUR)
        try:
            found = values_in(read_mask(data, colours, options.max_pixels))
        except Reject as reject:
            raise Reject(Reason.BAD_MASK, str(reject)) from None
        return Segmentation(self.root, File(file.name, file.size, file.stamp), found, colours, self._table)

    def notes(self, targets: list[Value]) -> LabelNotes:
        values = {value for target in targets if isinstance(target, Segmentation) for value in target.found}
        where = f"named by {self.names_file}" if self.names_file else ""
        notes = annotation_notes(
            type(self),
            "",
            Declarations(mask_table=self._table, mask_values=tuple(sorted(values)), mask_names=self.class_names),
        )
        return LabelNotes((("Labels", f"masks, {where}" if where else "masks"),), declared=notes.declared)


def _read_names(text: str) -> tuple[tuple[int, str], ...]:
    """Each line has a name, and a value, a colour or neither."""
    header, *lines = list(csv.reader(io.StringIO(text))) or [[]]
    if header == ["value", "class"] and all(len(cells) == 2 and cells[0].isdecimal() for cells in lines):
        return tuple((int(value), class_name(name)) for value, name in lines)  # as extract writes it, with any names
    rows = []
    for line in (line.strip() for line in text.splitlines()):
        cells = [cell.strip(" \"'") for cell in re.split(r"[,;:\t]" if re.search(r"[,;:]", line) else r"\s+", line)]
        values = [int(cell) for cell in cells if cell.isascii() and cell.isdigit()]
        name = " ".join(cell for cell in cells if cell and not cell.isdigit())
        if line and not line.startswith("#") and name != "__ignore__":
            rows.append((values, class_name(name or line)))
    has_values = any(values for values, _ in rows)
    rows = [row for row in rows if row[0] or not has_values]  # without its header
    if not all(
        len(values) in (0, 1, 3, 4) and max(values, default=0) < 256 and not is_image(name) for values, name in rows
    ):
        return ()
    by_index = [(values[0] if len(values) in (1, 4) else at, name) for at, (values, name) in enumerate(rows)]
    return (*((colour_value(*values[-3:]), name) for values, name in rows if len(values) > 2), *by_index)


def _voc_colour(id: int) -> int:
    """The bits of the id are dealt to red, green and blue in turn, from their highest down."""
    return colour_value(
        *(sum((id >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3)) for channel in range(3))
    )


def is_named_as_mask(name: str) -> bool:
    return is_among_annotations(name) or bool(_ENDING.search(stem_of(name)))
