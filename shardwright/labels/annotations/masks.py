"""A mask for each image, named as the image or with an ending such as _mask."""

import csv
import functools
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from shardwright.core.errors import UsageError
from shardwright.core.filenames import IMAGE_EXTENSIONS, extension, without_extension
from shardwright.core.hashing import fingerprint
from shardwright.core.listing import File, LabelNotes
from shardwright.core.names import class_name
from shardwright.core.values import Declarations, Value
from shardwright.core.vocabulary import MASK_ENDING, NOT_OF_CLASSES, ends_in_mask, image_stems_of_mask
from shardwright.features.mask_files import COLOUR, as_bad_mask, colour_value, joined_masks, read_mask, values_in
from shardwright.features.masks import Segmentation
from shardwright.images.sniff import image_format
from shardwright.labels.annotations.base import annotation_notes, parsing, read_text
from shardwright.labels.annotations.mask_yaml import mask_table
from shardwright.labels.annotations.sidecar import FileForEachImage, Pair, one_class_list
from shardwright.labels.annotations.yolo import load_yaml
from shardwright.labels.base import LabelFile, LabelReader, LabelSearch
from shardwright.labels.search_area import SearchArea, folder_of, is_among_annotations, is_image, signature, stem_of
from shardwright.labels.wildcards import captured
from shardwright.options.build import BuildOptions
from shardwright.storage import Entry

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
    offers: ClassVar[tuple[str, ...]] = ("segmentation",)
    extensions = tuple(sorted(IMAGE_EXTENSIONS))
    class_lists = rf"{_TABLES}|.*\.ya?ml"
    takes_several = is_of_masks = True
    class_ids: tuple[tuple[int, int], ...] = ()  # by value, as data.yaml states them

    @classmethod
    def looks_right(cls, head: bytes) -> bool:
        return bool(image_format(head))

    @classmethod
    def image_stems(cls, file: str) -> list[str]:
        return image_stems_of_mask(without_extension(stem_of(file)))

    @classmethod
    def files_among(cls, entries: Iterable[Entry], search: LabelSearch) -> list[Entry]:
        images = [entry for entry in entries if is_image(entry.name)]
        stems = {entry.name.rpartition(".")[0] for entry in images}
        in_folders = [entry for entry in images if is_among_annotations(entry.name)]
        # One picture that happens to be named so makes no dataset of masks.
        beside = [
            e
            for e in images
            if (bare := MASK_ENDING.sub("", own := e.name.rpartition(".")[0])) != own and bare in stems
        ]
        is_apart = search.annotations and not search.input.root.url.startswith(search.area.root.path(search.area.below))
        if search.annotations and search.area.glob and _leaves_images(search):
            in_folders = images
        found = in_folders or (beside if len(beside) * 50 > len(images) else []) or (images if is_apart else [])
        if not found and _are_asked_for(search):
            found = [entry for entry in images if ends_in_mask(folder_of(entry.name).rpartition("/")[2])]
        if labels := [entry for entry in found if stem_of(entry.name).endswith("_labelIds")]:
            return labels  # Cityscapes has colours and instances beside them
        if NOT_OF_CLASSES.search(search.area.glob):
            return found
        return [entry for entry in found if not NOT_OF_CLASSES.search(search.area.relative(folder_of(entry.name)))]

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[LabelReader]:
        readers = super().recognise(search)
        pairs = pairs_of(readers)
        if cls is not MaskReader or not any(pair.more for pair in pairs):
            return readers
        if not search.options.targets:
            image, file, more = next(pair for pair in pairs if pair.more)
            raise UsageError(
                f"{search.input.root.path(image)} has several masks, such as {file.name} and {more[0].name}. For an "
                "object from each, add --targets instances. To join them in one, add --targets segmentation."
            )
        return () if have_class_names(pairs) else readers  # those are painted as objects

    @classmethod
    def is_seen(cls, search: LabelSearch) -> bool:
        masks = {entry.name for entry in cls.files_among(search.area.first_entries, search)}
        others = {
            signature(folder_of(entry.name))
            for entry in search.input.first_entries
            if is_image(entry.name) and entry.name not in masks
        }
        # Beside no_mask/, a folder named mask/ is a class.
        is_asked = search.annotations or (others and _are_asked_for(search))
        stems = {
            stem_of(entry.name)
            for entry in search.input.first_entries
            if is_image(entry.name) and entry.name not in masks
        }
        have_own_folders = any(folder_of(name).rpartition("/")[2] in stems for name in masks)
        return (
            bool(masks and is_asked) or have_own_folders or any(signature(folder_of(name)) in others for name in masks)
        )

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
        return fingerprint(self.class_names + self.class_ids)[:8] if self.class_names else ""

    def described_by(self, lists: Sequence[LabelFile], search: LabelSearch) -> Self:
        found = []
        ids: tuple[tuple[int, int], ...]
        for file in lists:
            with parsing(file.folder, file.name):
                text, encoding = read_text(file.folder, file.name, search.options)
                if extension(file.name) not in ("yaml", "yml"):
                    names, ids = _read_names(text), ()
                elif "boxes" not in search.options.targets:
                    names, ids = mask_table(load_yaml(text))
                else:
                    continue  # data.yaml does not describe masks of objects
                if names:
                    encoding.check(name for _, name in names)
                    found.append((file, replace(self, class_names=names, class_ids=ids, names_file=file.name)))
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

    @property
    def colours(self) -> tuple[int, ...]:
        return tuple(value for value, _ in self.class_names if value >= COLOUR)

    def target(self, data: bytes, file: Entry, options: BuildOptions) -> Value:
        return self._joined([(file, data)], options)

    def target_of(self, pair: Pair, options: BuildOptions) -> Callable[[], Value]:
        return functools.partial(self._joined, [(each, self.fetch(each)) for each in (pair.file, *pair.more)], options)

    def _joined(self, masks: Sequence[tuple[Entry, bytes]], options: BuildOptions) -> Value:
        with as_bad_mask():
            found = values_in(joined_masks(read_mask(data, self.colours, options.max_pixels) for _, data in masks))
        file, *more = (File(each.name, each.size, each.stamp) for each, _ in masks)
        return Segmentation(self.root, file, found, self.colours, self._table, more=tuple(more))

    def notes(self, targets: list[Value]) -> LabelNotes:
        values = {value for target in targets if isinstance(target, Segmentation) for value in target.found}
        where = f"named by {self.names_file}" if self.names_file else ""
        notes = annotation_notes(
            type(self),
            "",
            Declarations(
                mask_table=self._table,
                mask_values=tuple(sorted(values)),
                mask_names=self.class_names,
                mask_ids=self.class_ids,
            ),
        )
        return LabelNotes((("Labels", f"masks, {where}" if where else "masks"),), declared=notes.declared)


def _are_asked_for(search: LabelSearch) -> bool:
    return bool({"segmentation", "instances"} & {*search.options.targets})


def _leaves_images(search: LabelSearch) -> bool:
    """Whether INPUT has images that the glob of --annotations does not match, so that the glob picks the masks."""
    top, area = search.area.root.path(search.area.below) + "/", search.area
    paths = (search.input.root.path(entry.name) for entry in search.input.first_entries if is_image(entry.name))
    return any(not path.startswith(top) or captured(area.glob, path[len(top) :]) is None for path in paths)


def pairs_of(readers: Iterable[LabelReader]) -> list[Pair]:
    return [pair for reader in readers if isinstance(reader, MaskReader) for pair in reader.pairs]


def word_in(file: str, image: str) -> str:
    """What a mask's name has beside its image's name and its numbers, as cat in 0001_cat_2.png."""
    stem, own = stem_of(file), stem_of(image)
    rest = MASK_ENDING.sub("", re.sub("[0-9]+", " ", stem.replace(own, " ", 1)).rstrip(" ._-")).strip(" ._-")
    is_random = re.fullmatch("[0-9a-f-]{12,}", stem)
    return class_name(rest) if not is_random and not MASK_ENDING.fullmatch(f"_{rest}") else ""


def have_class_names(pairs: Sequence[Pair]) -> bool:
    """Whether an image's masks are told apart by a few words, as liver.png and tumour.png are."""
    words = [word_in(file.name, pair.image) for pair in pairs for file in (pair.file, *pair.more)]
    return any(pair.more for pair in pairs) and all(words) and 1 < len(set(words)) <= max(8, len(words) // 2)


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
    return is_among_annotations(name) or bool(MASK_ENDING.search(stem_of(name)))
