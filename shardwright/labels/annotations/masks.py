"""A mask for each image, named as the image or with an ending such as _mask."""

import contextlib
import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import msgspec
import numpy as np

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.filenames import IMAGE_EXTENSIONS, extension, without_extension
from shardwright.core.hashing import fingerprint
from shardwright.core.listing import File, LabelNotes
from shardwright.core.names import class_name
from shardwright.core.rejects import Reject
from shardwright.core.splits import decathlon_split
from shardwright.core.values import Declarations, Value
from shardwright.core.vocabulary import (
    MASK_ENDING,
    NOT_OF_CLASSES,
    ends_in_mask,
    image_stems_of_mask,
    is_plain_holder,
    says_mask,
)
from shardwright.features.mask_files import COLOUR, as_bad_mask, colour_value, joined_masks, read_mask, values_in
from shardwright.features.mask_pages import is_read_by_pages
from shardwright.features.masks import Segmentation, paged_mask
from shardwright.images.sniff import image_format, is_nifti
from shardwright.labels.annotations.base import annotation_notes, parsing, read_text
from shardwright.labels.annotations.class_lists import one_class_list
from shardwright.labels.annotations.dataset_json import dataset_table
from shardwright.labels.annotations.mask_yaml import mask_table
from shardwright.labels.annotations.sidecar import AnnotationFiles, FileForEachImage, Pair
from shardwright.labels.annotations.yolo import load_yaml
from shardwright.labels.base import Found, LabelFile, LabelSearch, PartnerArea
from shardwright.labels.column_source import ColumnSource
from shardwright.labels.image_files import FileFilter
from shardwright.labels.search_area import (
    SearchArea,
    folder_of,
    is_among_annotations,
    is_image,
    named_stem,
    signature,
    stem_of,
)
from shardwright.options.build import BuildOptions
from shardwright.storage import Entry

_TABLES = (
    r"_classes\.csv|class_dict.*\.csv|label_?colou?rs\.txt|labelmap\.txt|(class_names|classes|labels|codes)\.(txt|csv)"
)
_VOC_CLASSES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person "
    "pottedplant sheep sofa train tvmonitor"
).split()
_LOOKED_AT, _MANY_OBJECTS = 8, 6
_Where = Literal["anywhere", "described folder", "annotation folders", "beside their images", "mask folders", "nowhere"]


@dataclass(frozen=True)
class MaskFiles:
    """Tells the masks in an area by their names. Its first entries show where they are."""

    area: SearchArea
    partners: tuple[PartnerArea, ...]
    where: _Where = "anywhere"
    folder: str = ""  # the one that data.yaml describes
    endings: frozenset[str] = frozenset()  # of those beside their images
    takes_only_label_ids: bool = False  # Cityscapes has colours and instances beside them

    @classmethod
    def found_in(cls, search: LabelSearch) -> "MaskFiles":
        anywhere = cls(replace(search.area), search.partners)
        images = [entry.name for entry in search.area.first_entries if anywhere.is_image(entry.name)]
        if search.annotations and search.area.glob and _leaves_images(search):
            found = anywhere
        elif folder := _described_folder(search):
            found = replace(anywhere, where="described folder", folder=folder)
        elif any(is_among_annotations(name) and not _is_preview(name) for name in images):
            found = replace(anywhere, where="annotation folders")
        elif endings := _endings_beside_images(images):
            found = replace(anywhere, where="beside their images", endings=endings)
        elif search.annotations and not _holds_the_input(search):
            found = anywhere
        else:
            found = replace(anywhere, where="mask folders" if _are_asked_for(search) else "nowhere")
        return replace(
            found, takes_only_label_ids=any(_has_label_ids(name) for name in images if found._is_there(name))
        )

    def is_image(self, name: str) -> bool:
        """And no partner."""
        return is_image(name) and all(each.area.name_of(self.area.root, name) is None for each in self.partners)

    def _is_there(self, name: str) -> bool:
        if self.where == "described folder":
            return f"/{self.folder}/" in f"/{name}"
        if self.where == "annotation folders":
            return is_among_annotations(name)
        if self.where == "beside their images":
            return _ending_of(name) in self.endings
        if self.where == "mask folders":
            return ends_in_mask(folder_of(name).rpartition("/")[2])
        return self.where == "anywhere"

    def __call__(self, name: str) -> bool:
        if not (self._is_there(name) and self.is_image(name)):
            return False
        if self.takes_only_label_ids:
            return _has_label_ids(name)
        is_of_classes = not NOT_OF_CLASSES.search(self.area.relative(folder_of(name)))
        return is_of_classes or bool(NOT_OF_CLASSES.search(self.area.glob))


def _described_folder(search: LabelSearch) -> str:
    """The masks_dir of a data.yaml, if there is such a folder."""
    area = search.area
    for name in (entry.name for entry in area.first_entries if extension(entry.name) in ("yaml", "yml")):
        if found := re.search(rb"""(?m)^masks_dir *: *["']?([^"'#\r\n]+)""", area.head(name, 1 << 16)):
            folder = found[1].decode(errors="replace").strip().removeprefix("./").strip("/")
            if any(f"/{folder}/" in f"/{entry.name}" for entry in area.first_entries):
                return folder
    return ""


def _is_preview(name: str) -> bool:
    return bool(re.search("(?i)visuali[sz]ation", folder_of(name)))


def _has_label_ids(name: str) -> bool:
    return stem_of(name).endswith("_labelIds")


def _ending_of(name: str) -> str:
    found = MASK_ENDING.search(stem_of(name))
    return found[0].lower() if found else ""


def _endings_beside_images(images: Sequence[str]) -> frozenset[str]:
    """Those of the files that are named as another, but for an ending such as _mask."""
    stems = set(map(without_extension, images))
    beside = [name for name in images if _ending_of(name) and MASK_ENDING.sub("", without_extension(name)) in stems]
    # One picture that happens to be named so makes no dataset of masks.
    return frozenset(map(_ending_of, beside) if len(beside) * 50 > len(images) else ())


@dataclass(frozen=True)
class MaskReader(FileForEachImage):
    annotation_format = "masks"
    offers: ClassVar[tuple[str, ...]] = ("segmentation",)
    extensions = tuple(sorted(IMAGE_EXTENSIONS))
    class_lists = rf"{_TABLES}|dataset\.json|.*\.ya?ml"
    takes_several = is_of_masks = True
    class_ids: tuple[tuple[int, int], ...] = ()  # by value, as data.yaml states them

    @classmethod
    def looks_right(cls, head: bytes) -> bool:
        return bool(image_format(head)) or is_nifti(head)

    @classmethod
    def image_stems(cls, file: str) -> list[str]:
        stems = image_stems_of_mask(named_stem(file))
        if decathlon_split(folder_of(file).rpartition("/")[2]):
            stems.append(f"{named_stem(file)}_0000")  # nnU-Net numbers the channels
        return stems

    @classmethod
    def file_filter(cls, search: LabelSearch) -> FileFilter:
        return MaskFiles.found_in(search)

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Found]:
        source, pairs = cls.sampled(search, AnnotationFiles)
        for pair in pairs:
            _check_one_mask(pair, search.input.root.path(pair.image), search.options)
        if source and not any(reader.class_names for reader in source.lists.readers.values()):
            _check_numbered_objects(cls.plain(search), pairs, search.options)
        return [source] if source and not have_class_names(pairs) else []  # those are painted as objects

    @classmethod
    def is_seen(cls, search: LabelSearch) -> bool:
        masks = {entry.name for entry in cls.first_files(search)}
        if not masks or search.annotations:
            return bool(masks)
        images = [name for name in search.first_images if name not in masks]
        if images and (_are_asked_for(search) or _described_folder(search)):
            return True
        # Unasked, it takes more than its name to make a folder one of masks: beside no_mask/, mask/ is a class.
        folders, stems = set(map(folder_of, images)), set(map(stem_of, images))
        places = set(map(signature, folders))
        # Nor are they classes in rgb/, depth/ and masks/, or in Original/ and Ground Truth/.
        are_holders = all(is_plain_holder(folder.rpartition("/")[2]) for folder in folders)
        if (search.partners or are_holders) and not any(map(says_mask, folders)):
            places |= {place[:-1] for place in places}
        own_folders = set(map(folder_of, masks))
        return any(signature(folder) in places or folder.rpartition("/")[2] in stems for folder in own_folders)

    @classmethod
    def names_its_folders(cls, search: LabelSearch) -> bool:
        return bool(_described_folder(search))

    @classmethod
    def better(cls, first: Entry, second: Entry, area: SearchArea) -> Entry:
        """LabelMe writes SegmentationClassPNG beside SegmentationClass, and SBD SegmentationClassAug."""
        one, other = folder_of(first.name), folder_of(second.name)
        return first if other != one and other.startswith(one) else super().better(first, second, area)

    @property
    def _table(self) -> str:
        return fingerprint(self.class_names + self.class_ids)[:8] if self.class_names else ""

    def described_by(self, lists: Sequence[LabelFile], search: LabelSearch) -> Self:
        found = []
        ids: tuple[tuple[int, int], ...]
        for file in lists:
            with parsing(file.folder, file.name):
                text, encoding = read_text(file.folder, file.name, search.options)
                if extension(file.name) == "json":
                    names, ids = dataset_table(text)
                elif extension(file.name) not in ("yaml", "yml"):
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
        if _is_pascal_voc([self.root.path(entry.name) for entry in search.area.first_entries]):
            names = tuple(zip(map(_voc_colour, range(21)), _VOC_CLASSES, strict=True))
            return replace(
                self, class_names=(*names, (_voc_colour(255), "void"), *enumerate(_VOC_CLASSES)), names_file="VOC's own"
            )
        return self

    @property
    def colours(self) -> tuple[int, ...]:
        return tuple(value for value, _ in self.class_names if value >= COLOUR)

    def target(self, pair: Pair, options: BuildOptions) -> Value:
        _check_one_mask(pair, pair.image, options)
        file, *more = (File(each.name, each.size, each.stamp) for each in (pair.file, *pair.more))
        mask = Segmentation(self.root, file, (), self.colours, self._table, more=tuple(more))
        if not options.pages and is_read_by_pages(pair.image, first := options.changed(pages="first")):
            options = first  # if --pages is lacking, the image shows that, in a stop that has its ways on
        if paged_mask(mask, options):
            return mask.with_values_of_pages(options)
        contents = list(map(self.fetch, (pair.file, *pair.more)))
        with as_bad_mask():
            found = values_in(joined_masks(read_mask(data, self.colours, options.max_pixels) for data in contents))
        return msgspec.structs.replace(mask, found=found)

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
    return any(search.area.name_of(search.input.root, name) is None for name in search.first_images)


def _holds_the_input(search: LabelSearch) -> bool:
    area = search.area
    return area.root.sub(area.below).name_of(search.input.root.real_path(search.below)) is not None


def _check_one_mask(pair: Pair, path: str, options: BuildOptions) -> None:
    if pair.more and not options.targets:
        raise UsageError(
            f"{path} has several masks, such as {pair.file.name} and {pair.more[0].name}.",
            Candidate("for an object from each", targets="instances"),
            Candidate("to join them in one", targets="segmentation"),
        )


def _check_numbered_objects(reader: MaskReader, pairs: Sequence[Pair], options: BuildOptions) -> None:
    """A mask of classes skips those that its picture lacks. One of objects counts from 1 to as many as it has."""
    if options.targets or options.classes or options.class_map:
        return
    highest = []
    for pair in pairs[:: max(1, len(pairs) // _LOOKED_AT)][:_LOOKED_AT]:
        with contextlib.suppress(Reject):
            values = np.unique(read_mask(reader.fetch(pair.file), (), options.max_pixels, keeps_depth=True))
            if np.count_nonzero(values) < 0.95 * values[-1]:
                return
            highest.append(int(values[-1]))
    if len(set(highest) - {0}) > 2 and max(highest) >= _MANY_OBJECTS:
        raise UsageError(
            f"The values in masks such as {reader.root.real_path(pairs[0].file.name)} count from 1 to {min(highest)} "
            f"in one and to {max(highest)} in another, as if they numbered objects.",
            Candidate(targets="instances"),
            Candidate("if they are classes", targets="segmentation"),
        )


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


def _is_pascal_voc(paths: Sequence[str]) -> bool:
    """Many datasets borrow its folders for other classes, so the masks must also have the names that its own have."""
    masks = [path for path in paths if re.search(r"(?i)voc[0-9_]*/segmentationclass.*\.png$", path)]
    return bool(masks) and all(_is_name_in_voc(stem_of(path)) for path in masks)


def _is_name_in_voc(stem: str) -> bool:
    """VOC 2007 has no mask before 000032, where other datasets count from 0 or 1."""
    if re.fullmatch("[0-9]{6}", stem):
        return int(stem) >= 32
    return bool(re.fullmatch("20(0[7-9]|1[0-2])_[0-9]{6}", stem))


def _voc_colour(id: int) -> int:
    """The bits of the id are dealt to red, green and blue in turn, from their highest down."""
    return colour_value(
        *(sum((id >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3)) for channel in range(3))
    )


@dataclass(frozen=True, kw_only=True)
class UnreadMasks(ColumnSource):
    """Where the user takes the labels from elsewhere, masks are still no images."""

    @classmethod
    def are_in(cls, search: LabelSearch) -> bool:
        options = search.options
        is_told = options.has_label_rule and not (options.targets or options.label_files)
        return is_told and MaskReader.is_seen(search)

    def uses(self, image: str) -> bool:
        return is_among_annotations(image) or bool(_ending_of(image))
