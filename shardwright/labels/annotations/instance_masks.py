"""Objects from mask files: one of numbers or colours for each image, or one file for each object."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec.structs import replace

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.filenames import extension
from shardwright.core.listing import LabelNotes, ListingItem, Row
from shardwright.core.rejects import Reason, Reject
from shardwright.core.splits import is_split_name
from shardwright.core.values import Declarations, Value
from shardwright.core.vocabulary import INSTANCE_ENDING, INSTANCE_FOLDER
from shardwright.features.keys import IGNORE
from shardwright.features.mask_classes import IGNORED_NAMES, spelled
from shardwright.features.mask_files import COLOUR, MaskValues, as_bad_mask, colour_value, read_mask, runs_by_value
from shardwright.features.objects import Objects
from shardwright.features.shapes import UNNAMED, Runs, Shape, from_runs
from shardwright.labels.annotations.base import annotation_notes
from shardwright.labels.annotations.class_lists import ClassLists
from shardwright.labels.annotations.masks import MaskReader, have_class_names, word_in
from shardwright.labels.annotations.sidecar import AnnotationFiles, Pair
from shardwright.labels.base import Found, LabelSearch
from shardwright.labels.column_source import ClaimsOf
from shardwright.labels.folders import parts_of
from shardwright.labels.image_files import FileFilter, entries_of
from shardwright.labels.search_area import folder_of
from shardwright.options.build import BuildOptions
from shardwright.storage import Entry

_VOC_BORDER = colour_value(224, 224, 192)
_MOST_OBJECTS = 10_000
_CLASS_MASK = "unread/class mask"  # a column between the two sources: a reader and its file


@dataclass(frozen=True)
class InstanceMaskReader(MaskReader):
    annotation_format = "masks of objects"
    offers = ("boxes", "instances", "segmentation")
    has_class_masks: bool = False
    has_class_names: bool = False  # in the names of the files

    @classmethod
    def file_filter(cls, search: LabelSearch) -> FileFilter:
        return _is_named_so if _has_any_named_so(search) else super().file_filter(search)

    @classmethod
    def image_stems(cls, file: str) -> list[str]:
        return super().image_stems(INSTANCE_ENDING.sub("", file))

    @classmethod
    def is_seen(cls, search: LabelSearch) -> bool:
        """Only the user can say that a mask's values are objects."""
        if "instances" in search.options.targets:
            return cls.goes_first(search) or super().is_seen(search)
        if "boxes" in search.options.targets:
            return _has_any_named_so(search)
        return search.options.targets == ("segmentation",) and MaskReader.is_seen(search)

    @classmethod
    def goes_first(cls, search: LabelSearch) -> bool:
        """VOC has boxes in its XML, and their outlines in SegmentationObject."""
        return "instances" in search.options.targets and _has_any_named_so(search)

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Found]:
        source, pairs = cls.sampled(search, _InstanceMasks)
        has_names = have_class_names(pairs)
        if not source or not (has_names or "boxes" in search.options.targets):
            return ()
        of_classes = None if has_names else _class_masks(source, search)
        if not (of_classes or any(pair.more for pair in pairs) or _is_named_so(pairs[0].file.name)):
            _check_values_are_no_classes(source, pairs[0].file)
        plain = cls(search.area.root, has_class_masks=bool(of_classes), has_class_names=has_names)
        source = dataclasses.replace(source, lists=ClassLists(plain, plain))
        return [of_classes, source] if of_classes else [source]

    def target(self, pair: Pair, options: BuildOptions) -> Value:
        if self.has_class_masks and _CLASS_MASK not in pair.columns:
            raise Reject(Reason.BAD_MASK, "it has no mask of classes, as other images have")
        files, shapes = [(each, self.fetch(each)) for each in (pair.file, *pair.more)], list[Shape]()
        with as_bad_mask():
            of_classes, names = _classes_of(pair, options.max_pixels)
            sizes = set() if of_classes is None else {of_classes.shape}
            for file, data in files:
                sizes.add((mask := read_mask(data, (), options.max_pixels, keeps_depth=True)).shape)
                if len(sizes) > 1:
                    raise Reject(Reason.WRONG_SIZE, f"{file.name} has another size than the image's other masks")
                shapes += _shapes(self._class_in(file, pair.image), mask, len(shapes) + 1)
        if of_classes is not None:
            shapes = [_with_class(shape, of_classes, names) for shape in shapes]
        where = f"mask {{}} of {pair.image}" if pair.more else f"object {{}} of {pair.file.name}"
        return Objects(tuple(shapes), where, min(sizes)[::-1])

    def _class_in(self, file: Entry, image: str) -> str:
        """Raises Reject."""
        if not self.has_class_names:
            return UNNAMED
        if not (word := word_in(file.name, image)):
            raise Reject(Reason.BAD_MASK, f"the name of {file.name} has no class, as those of the other masks have")
        return word

    def notes(self, targets: list[Value]) -> LabelNotes:
        source = f"none, so each is {UNNAMED!r}"
        if self.has_class_masks or self.has_class_names:
            source = "the masks of classes" if self.has_class_masks else "the masks' file names"
        notes = annotation_notes(type(self), "", Declarations())
        return replace(notes, inferred=(*notes.inferred, ("Class names", source)))


@dataclass(frozen=True, kw_only=True)
class _InstanceMasks(AnnotationFiles):
    @property
    def has_facts(self) -> bool:
        return False

    def with_facts(self, facts: Sequence[str], search: LabelSearch) -> Self:
        return self

    def read(self, rows: Sequence[Row], claims_of: ClaimsOf, search: LabelSearch) -> Iterator[ListingItem]:
        for item in super().read(rows, claims_of, search):
            if isinstance(item, Row) and _CLASS_MASK in item.columns:
                item = replace(item, columns={name: cell for name, cell in item.columns.items() if name != _CLASS_MASK})
            yield item


@dataclass(frozen=True, kw_only=True)
class _ClassMasks(AnnotationFiles):
    """They give the objects their classes, and are a target too where segmentation is asked for."""

    objects: str = ""  # the name of the source that it serves

    def with_facts(self, facts: Sequence[str], search: LabelSearch) -> Self:
        return super().with_facts(facts, _unasked(search))

    @property
    def has_strays(self) -> bool:
        return False

    def read(self, rows: Sequence[Row], claims_of: ClaimsOf, search: LabelSearch) -> Iterator[ListingItem]:
        served, tables = [], set[tuple[tuple[int, str], ...]]()
        for row in rows:
            if not (claims_of(row, self.objects) and (files := entries_of(claims_of(row, self.name)))):
                yield row
                continue
            file = self.format.pair_of(row.name, files, self.way).file
            reader = self.lists.reader_for(folder_of(file.name))
            tables.add(reader.class_names)
            served.append(row.with_columns({_CLASS_MASK: (reader, file)}))
        yield from super().read(served, claims_of, search) if "segmentation" in search.options.targets else served
        for table in tables:
            ids = {name: id for id, name in table if 0 < id < IGNORE and _is_class(name)}
            yield annotation_notes(InstanceMaskReader, "", Declarations(), ids.items())


def _is_named_so(name: str) -> bool:
    folders = (part for part in reversed(parts_of(folder_of(name))) if not is_split_name(part))
    is_named = INSTANCE_FOLDER.fullmatch(next(folders, "")) or INSTANCE_ENDING.search(name)
    return extension(name) in ("png", "tif", "tiff", "bmp") and bool(is_named)


def _has_any_named_so(search: LabelSearch) -> bool:
    return any(_is_named_so(entry.name) for entry in search.area.first_entries)


def _unasked(search: LabelSearch) -> LabelSearch:
    """For the masks of classes that INPUT has of itself."""
    return dataclasses.replace(search, annotations=None, options=search.options.changed(targets=()))


def _class_masks(objects: AnnotationFiles, search: LabelSearch) -> AnnotationFiles | None:
    plain = _unasked(search)
    if any(objects.has(file.name) for file in MaskReader.first_files(plain)) or not MaskReader.is_seen(plain):
        return None
    source, _ = MaskReader.sampled(plain, _ClassMasks)
    return dataclasses.replace(source, objects=objects.name) if isinstance(source, _ClassMasks) else None


def _check_values_are_no_classes(source: AnnotationFiles, file: Entry) -> None:
    if names_file := source.lists.reader_for(folder_of(file.name)).names_file:
        raise UsageError(
            f"The values of masks such as {source.area.root.path(file.name)} are classes, which {names_file} names, "
            "and do not tell objects apart.",
            Candidate(targets="segmentation"),
        )


def _classes_of(pair: Pair, max_pixels: int) -> tuple[MaskValues | None, dict[int, str]]:
    """The image's mask of classes, if it has one, and the names of its values."""
    if _CLASS_MASK not in pair.columns:
        return None, {}
    reader, file = pair.columns[_CLASS_MASK]
    return read_mask(reader.fetch(file), reader.colours, max_pixels), dict(reader.class_names)


def _shapes(name: str, mask: MaskValues, first: int) -> list[Shape]:
    return [from_runs(name, place, runs) for place, runs in enumerate(_objects_in(mask), first)]


def _objects_in(mask: MaskValues) -> Iterator[Runs]:
    """Black is the background. Beside objects that are numbered from 1, 255 is the border between them."""
    values = set(np.unique(mask).tolist()) - {0, COLOUR, _VOC_BORDER}
    if len(values) > _MOST_OBJECTS:
        raise Reject(Reason.UNSUPPORTED, f"it has {len(values):,} colours, as a photograph or a smoothed mask has")
    if (others := values - {IGNORE}) and max(others) < min(IGNORE - 1, max(32, 2 * len(others))):
        values = others
    return (runs for value, runs in runs_by_value(mask).items() if value in values)


def _is_class(name: str) -> bool:
    return name.lower() not in IGNORED_NAMES


def _with_class(shape: Shape, classes: MaskValues, names: dict[int, str]) -> Shape:
    """The one that most of its pixels have."""
    assert shape.runs
    under = classes[shape.runs.pixels() > 0]
    values, counts = np.unique(under[under >= 0], return_counts=True)  # no data is negative
    found = [names.get(value) or spelled(value) for value in values[np.argsort(-counts, kind="stable")].tolist()]
    if name := next((name for name in found if _is_class(name) and name != str(IGNORE)), None):
        return replace(shape, name=name)
    return replace(shape, fault=(Reason.REGION, "its pixels have no class")) if names else shape
