"""Objects from mask files: one of numbers or colours for each image, or one file for each object."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.filenames import extension
from shardwright.core.listing import LabelNotes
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
from shardwright.labels.annotations.masks import MaskReader, have_class_names, pairs_of, word_in
from shardwright.labels.annotations.sidecar import Pair
from shardwright.labels.base import LabelReader, LabelSearch
from shardwright.labels.folders import parts_of
from shardwright.labels.search_area import folder_of, is_image
from shardwright.options.build import BuildOptions
from shardwright.storage import Entry

_VOC_BORDER = colour_value(224, 224, 192)
_MOST_OBJECTS = 10_000
_ClassMask = tuple[MaskReader, Entry]


@dataclass(frozen=True)
class InstanceMaskReader(MaskReader):
    annotation_format = "masks of objects"
    offers = ("boxes", "instances", "segmentation")
    class_masks: tuple[_ClassMask | None, ...] = ()  # for each pair
    has_class_names: bool = False  # in the names of the files

    @classmethod
    def files_among(cls, entries: Iterable[Entry], search: LabelSearch) -> list[Entry]:
        images = [entry for entry in entries if is_image(entry.name)]
        return _named_so(images) or super().files_among(images, search)

    @classmethod
    def image_stems(cls, file: str) -> list[str]:
        return super().image_stems(INSTANCE_ENDING.sub("", file))

    @classmethod
    def is_seen(cls, search: LabelSearch) -> bool:
        """Only the user can say that a mask's values are objects."""
        if "instances" in search.options.targets:
            return cls.goes_first(search) or super().is_seen(search)
        if "boxes" in search.options.targets:
            return bool(_named_so(search.area.first_entries))
        return search.options.targets == ("segmentation",) and MaskReader.is_seen(search)

    @classmethod
    def goes_first(cls, search: LabelSearch) -> bool:
        """VOC has boxes in its XML, and their outlines in SegmentationObject."""
        return "instances" in search.options.targets and bool(_named_so(search.area.first_entries))

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[LabelReader]:
        readers = super().recognise(search)
        has_names = have_class_names(pairs := pairs_of(readers))
        if not has_names and "boxes" not in search.options.targets:
            return ()
        of_classes = [] if has_names or not pairs else _class_mask_readers(search, pairs)
        masks = {
            pair.image: (dataclasses.replace(each, pairs=()), pair.file) for each in of_classes for pair in each.pairs
        }
        own = [each for each in readers if isinstance(each, cls)]
        named = next((each for each in own if each.names_file), None)
        if named and not (masks or any(pair.more for pair in pairs) or _named_so([pairs[0].file])):
            raise UsageError(
                f"The values of masks such as {named.root.path(named.pairs[0].file.name)} are classes, which "
                f"{named.names_file} names, and do not tell objects apart. Use --targets segmentation."
            )
        return [
            *(
                dataclasses.replace(
                    each, class_masks=tuple(masks.get(pair.image) for pair in each.pairs), has_class_names=has_names
                )
                for each in own
            ),
            *(each for each in readers if not isinstance(each, cls)),
            *(of_classes if "segmentation" in search.options.targets else ()),
        ]

    @functools.cached_property
    def _class_mask_of(self) -> dict[str, _ClassMask | None]:
        return dict(zip((pair.image for pair in self.pairs), self.class_masks, strict=True))

    def target_of(self, pair: Pair, options: BuildOptions) -> Callable[[], Value]:
        files = [(each, self.fetch(each)) for each in (pair.file, *pair.more)]
        beside = self._class_mask_of[pair.image]
        classes = (beside[0], beside[0].fetch(beside[1])) if beside else None
        return functools.partial(self._objects, pair, files, classes, options.max_pixels)

    def _objects(
        self, pair: Pair, files: list[tuple[Entry, bytes]], classes: tuple[MaskReader, bytes] | None, max_pixels: int
    ) -> Objects:
        if not classes and any(self.class_masks):
            raise Reject(Reason.BAD_MASK, "it has no mask of classes, as other images have")
        shapes = list[Shape]()
        with as_bad_mask():
            of_classes = read_mask(classes[1], classes[0].colours, max_pixels) if classes else None
            sizes = set() if of_classes is None else {of_classes.shape}
            for file, data in files:
                sizes.add((mask := read_mask(data, (), max_pixels, keeps_depth=True)).shape)
                if len(sizes) > 1:
                    raise Reject(Reason.WRONG_SIZE, f"{file.name} has another size than the image's other masks")
                name = word_in(file.name, pair.image) if self.has_class_names else UNNAMED
                shapes += [from_runs(name, at, runs) for at, runs in enumerate(_objects_in(mask), len(shapes) + 1)]
        if classes and of_classes is not None:
            shapes = [_with_class(shape, of_classes, dict(classes[0].class_names)) for shape in shapes]
        where = f"mask {{}} of {pair.image}" if pair.more else f"object {{}} of {pair.file.name}"
        return Objects(tuple(shapes), where, min(sizes)[::-1])

    def notes(self, targets: list[Value]) -> LabelNotes:
        tables = dict.fromkeys(each[0].class_names for each in self.class_masks if each)
        ids = {name: id for table in tables for id, name in table if 0 < id < IGNORE}
        notes = annotation_notes(type(self), "", Declarations(), (each for each in ids.items() if _is_class(each[0])))
        source = "the masks of classes" if tables else "the masks' file names" if self.has_class_names else ""
        return replace(notes, inferred=(*notes.inferred, ("Class names", source or f"none, so each is {UNNAMED!r}")))


def _named_so(entries: Iterable[Entry]) -> list[Entry]:
    def is_named(name: str) -> bool:
        folders = (part for part in reversed(parts_of(folder_of(name))) if not is_split_name(part))
        return bool(INSTANCE_FOLDER.fullmatch(next(folders, "")) or INSTANCE_ENDING.search(name))

    return [each for each in entries if extension(each.name) in ("png", "tif", "tiff", "bmp") and is_named(each.name)]


def _class_mask_readers(search: LabelSearch, pairs: Sequence[Pair]) -> list[MaskReader]:
    """Those that INPUT has besides."""
    plain = dataclasses.replace(search, annotations=None, options=search.options.changed(targets=()))
    own = {search.area.root.path(file.name) for pair in pairs for file in (pair.file, *pair.more)}
    found = MaskReader.files_among(plain.area.everything, plain)
    if any(plain.area.root.path(file.name) in own for file in found) or not MaskReader.is_seen(plain):
        return []
    images = {pair.image for pair in pairs}
    readers = (each for each in MaskReader.recognise(plain) if isinstance(each, MaskReader))
    return [dataclasses.replace(each, pairs=tuple(p for p in each.pairs if p.image in images)) for each in readers]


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
