"""COCO JSON: instances, keypoints, panoptic segments and captions, read in one pass that never holds the document."""

import codecs
import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import msgspec
import numpy as np
from msgspec.structs import replace

from shardwright.core import activity
from shardwright.core.errors import Candidate, UsageError
from shardwright.core.filenames import comparable
from shardwright.core.geometry import Size
from shardwright.core.listing import File, ListingItem, RowOrigin
from shardwright.core.names import class_name
from shardwright.core.names import number as as_number
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.text import some_of
from shardwright.core.values import Declarations
from shardwright.features.captions import Captions
from shardwright.features.objects import Objects
from shardwright.features.outlines import PanopticFile
from shardwright.features.shapes import Box, Runs, Shape, Skeleton, box_around, pack_polygon, quadrilateral, skeleton_of
from shardwright.labels.annotations.base import annotation_notes, parsing
from shardwright.labels.annotations.json_entries import json_fault
from shardwright.labels.annotations.multi_image import FileForManyImages, ImageFinder
from shardwright.labels.annotations.shapes import (
    MOST_MASK_PIXELS,
    box_of_points,
    from_centre,
    from_corner,
    from_edges,
    made,
    numbers,
    oriented,
    rectangle,
    size_from,
    unreadable,
)
from shardwright.labels.base import LabelSearch
from shardwright.labels.search_area import SearchArea, stem_of
from shardwright.options.annotations import TARGET_NAMES
from shardwright.options.build import BuildOptions

_LISTS = ("images", "annotations", "categories")
_LIST_KEY = re.compile(rf'"({"|".join(_LISTS)})"\s*:'.encode())
_IMAGES = re.compile(
    rb'"images"\s*:\s*\[\s*\{.{0,3000}?"(file_name|coco_url)"|"annotations"\s*:\s*\[\s*\{.*?"image_id"', re.DOTALL
)
_NOT_FINITE = re.compile(rb"([:,[]\s*)(?:NaN|-?Infinity)(?=\s*[],}])")
_LONG_ID = re.compile(rb'(id"\s*:\s*)([0-9]{19,})(?=\s*[,}])')  # ijson's parser refuses more than 63 bits
# As text, polygons cost the parser a tenth of the time, and only those that are needed are parsed.
_POLYGONS = re.compile(rb'"segmentation": ?(\[\[[-+.eE0-9, ]*+(?:\], ?\[[-+.eE0-9, ]*+)*+\]\])')
_BLOCK = 1 << 20
_CORNERS_MODE, _ORIENTED_MODE = 0, 4  # Detectron2's bbox_mode
_CLOCKWISE_DEGREES = {
    "degrees-clockwise": 1,
    "degrees-anticlockwise": -1,
    "radians-clockwise": math.degrees(1),
    "radians-anticlockwise": -math.degrees(1),
}
_ANGLED_FORMS: dict[str, dict[str, Any]] = {
    "if they are a centre, a size and an angle": {},
    "if they start at the top left corner, before the box is turned": {"box_format": "xywh"},
}
_UNCLEAR_ANGLE = Reason.BAD_ANNOTATION, "its bbox has 5 numbers; --box-angle says what the last one is"
_BOX_FORMS: dict[str, Callable[..., Box]] = {"center_xywh": from_centre, "xywh": from_corner, "xyxy": from_edges}


def read_outline(given: Any) -> tuple[tuple[bytes, ...], Runs | None]:
    """Polygons or runs. Raises ValueError, TypeError or KeyError."""
    if not given:
        return (), None
    if not isinstance(given, dict):
        polygons = given if isinstance(given[0], list) else [given]
        # pycocotools would take four numbers for a box.
        return tuple(pack_polygon(polygon) for polygon in polygons if len(polygon) >= 6 or np.size(polygon) >= 6), None
    height, width = map(int, given["size"])
    lengths = _expanded(given["counts"]) if isinstance(given["counts"], str) else list(map(int, given["counts"]))
    if min(*lengths, height, width) < 0 or sum(lengths) != height * width or height * width > MOST_MASK_PIXELS:
        raise ValueError(f"the runs of its mask do not fill {width}x{height}")
    return (), Runs((width, height), np.array(lengths, "<u4").tobytes())


def _expanded(text: str) -> list[int]:
    """Five bits to a character, each length relative to the one two before. pycocotools trusts these unchecked."""
    lengths: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in text):
        value, shift = value | (code & 31) << shift, shift + 5
        if shift > 40:
            raise ValueError("the runs of its mask are not in COCO's spelling")
        if not code & 32:
            value -= 1 << shift if code & 16 else 0
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = shift = 0
    return lengths


class _OneList:
    """Gives the three lists one name, with a marker before each, since ijson follows one name in a pass."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._held, self.position = file, file.read(3).removeprefix(codecs.BOM_UTF8), 0
        self.names_label_studio = False

    def read(self, size: int) -> bytes:
        if not size:
            return b""
        # A key never holds a comma, so a block that ends at one cuts no key in two.
        while (more := self._file.read(size)) and b"," not in more:
            self._held += more
        block, comma, rest = (self._held + more).rpartition(b",") if more else (self._held, b"", b"")
        self._held, self.position = rest, self.position + len(block)
        block += comma
        self.names_label_studio |= b'Label Studio"' in block
        if b"NaN" in block or b"Infinity" in block:  # as Python's json writes them
            block = _NOT_FINITE.sub(rb"\1null", b"," + block)[1:]
        block = _POLYGONS.sub(lambda found: b'"segmentation":"%b"' % found[1], block)
        return _LIST_KEY.sub(rb'"lists":["\1"],"lists":', _LONG_ID.sub(rb'\1"\2"', block))


@dataclass(frozen=True)
class CocoReader(FileForManyImages):
    annotation_format = "COCO JSON"
    offers = TARGET_NAMES
    extensions = ("json",)
    has_columns = True

    @classmethod
    def looks_right(cls, area: SearchArea, name: str, options: BuildOptions) -> bool:
        head = area.head(name, _BLOCK)
        return (
            head.lstrip().startswith(b"{")
            and b'"id"' in head
            and bool(_IMAGES.search(head))
            and (
                len(head) >= _BLOCK - 3
                or bool(re.search(rb'"(annotations|categories)"', head))
                or not head.rstrip().endswith(b"}")
            )
        )

    @classmethod
    def chosen(cls, names: list[str], options: BuildOptions) -> list[str]:
        """COCO's own download has a file for each task."""

        def named(pattern: str) -> list[str]:
            return [name for name in names if re.search(pattern, stem_of(name), re.IGNORECASE)]

        wanted, captions, keypoints = set(options.targets), named("caption"), named("keypoint")
        others = named("panoptic|stuff|densepose|image_info")
        rest = [name for name in names if name not in captions + keypoints + others]
        instances = rest or keypoints
        chosen = set(captions if "captions" in wanted else ())
        if "keypoints" in wanted and keypoints:
            chosen.update(keypoints, instances if "instances" in wanted else ())
        elif wanted != {"captions"}:
            chosen.update(instances)
        return sorted(chosen) or names

    @functools.cached_property
    def _pngs(self) -> dict[str, File]:
        """Those of panoptic annotations lie in a folder with the name of the JSON, or in one within that."""
        folder = self.name.rpartition(".")[0]
        entries = list(self.root.walk(folder)) if self.root.sub(folder).is_folder() else []
        if not entries:
            raise UsageError(
                f"The masks of {self.root.path(self.name)} belong in {self.root.path(folder)}, which has none. Unpack "
                "them there.",
                Candidate("for the boxes alone", targets="boxes"),
            )
        inner = (each.name[len(folder) + 1 :].removeprefix(f"{stem_of(self.name)}/") for each in entries)
        return {name: File(each.name, each.size, each.stamp) for name, each in zip(inner, entries, strict=True)}

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        document = _Document(search)
        with parsing(self.root, self.name), self.root.open(self.name) as file:
            document.read(file, self.root.path(self.name))
        finder, wanted = ImageFinder(search, self.image_folders), search.options.targets
        is_of_captions = (document.captions and not document.shapes) or wanted == ("captions",)
        if "captions" in wanted and not document.captions and (is_of_captions or "caption" in self.name):
            raise UsageError(f"{self.root.path(self.name)} has no captions. Check --annotations and --targets.")
        document.check_fields(self.root.path(self.name), search.needed_fields)
        document.check_angles(self.root.path(self.name))
        origin, is_from_label_studio = RowOrigin(self.title, 0, ""), document.is_from_label_studio
        for id in dict.fromkeys([*document.images, *document.shapes, *document.captions]):
            name, size = document.images.get(id, (f"the image with the id {id}", None))
            captions, outlines, fault = tuple(document.captions.pop(id, ())), None, None
            if png := document.panoptic_files.get(id):
                outlines = PanopticFile(self.root, self._pngs[png]) if png in self._pngs else None
                missing = f"{self.name.rpartition('.')[0]}/{png} is missing"
                fault = None if outlines else Rejected(name, Reason.BAD_MASK, missing)
            target = (
                Captions(captions)
                if is_of_captions
                else Objects(
                    tuple(map(document.named, document.shapes.pop(id, ()))),
                    f"annotation {{}} of {self.title}",
                    size,
                    stated_id=int(id) if id.isascii() and id.isdigit() and len(id) < 19 else None,
                    is_listed=document.has_annotations,
                    captions=captions,
                    is_upright=is_from_label_studio,
                    outlines=outlines,
                )
            )
            row = finder.row(name, target, self.split, origin, fields=document.fields.pop(id, {}))
            yield replace(row, fault=fault)
        keypoints = max((len(skeleton.names) for skeleton in document.skeletons.values()), default=0)
        points = tuple(
            (document.categories[id], each.names)
            for id, each in document.skeletons.items()
            if id in document.categories
        )
        declared = Declarations(split=self.split, has_parent_class=True, keypoints=keypoints, point_names=points)
        ids = ((name, int(id)) for id, name in document.categories.items() if id.isascii() and id.isdigit())
        notes = annotation_notes(type(self), self.title, declared, () if is_of_captions else ids)
        yield replace(notes, obeyed=("box_angle", "box_format") if document.obeys_box_angle else ())


class _Document:
    """Ids are held as text, since a file may spell one as 7 here and as "7" there."""

    def __init__(self, search: LabelSearch) -> None:
        options, self._field_text = search.options, search.field_text
        self.images: dict[str, tuple[str, Size | None]] = {}
        self.categories: dict[str, str] = {}
        self.skeletons: dict[str, Skeleton] = {}
        self.shapes, self.captions = defaultdict[str, list[Shape]](list), defaultdict[str, list[str]](list)
        self.panoptic_files: dict[str, str] = {}
        self.has_annotations = self.is_from_label_studio = False
        self.fields: dict[str, dict[str, str]] = {}  # of each image, those that are asked for
        self._wanted_fields, self._seen_fields = search.fields, set[str]()
        self.obeys_box_angle = False
        self._box_angle, self._box_form = options.box_angle, options.box_format or "center_xywh"
        self._unclear_box: list[float] = []  # one with an angle that nothing explains
        self._widest_angle = 0.0
        self._needs_points = "keypoints" in options.targets
        self._needs_masks = bool({"instances", "segmentation"} & set(options.targets))
        # An outline also gives the corners of an object, and the box of one that is turned or cut.
        crops = options.resize and "crop" in options.for_annotations().fit
        may_cut = bool(options.augment or options.tile or crops or options.has_later_steps)
        self._keeps_outlines = self._needs_masks or may_cut or "oriented-boxes" in options.targets

    def read(self, file: IO[bytes], path: str) -> None:
        import ijson

        stream, section, number = _OneList(file), "", 0
        adders = {"images": self._add_image, "annotations": self._add_annotation, "categories": self._add_category}
        try:
            for entry in ijson.items(stream, "lists.item", use_float=True):
                if entry in _LISTS:
                    section, number = entry, 0
                    continue
                if not (number := number + 1) % 4096:
                    activity.working_on(path)
                adders[section](entry, number)
        except ijson.JSONError as error:
            cause = json_fault(error)
            place = f"after entry {number:,} of its {section}" if section else "at its start"
            raise ValueError(f"it is not valid JSON {place}, before byte {stream.position:,} ({cause})") from None
        except (KeyError, TypeError, AttributeError) as error:
            cause = f"lacks {error}" if isinstance(error, KeyError) else "is not as COCO has it"
            raise ValueError(f"entry {number:,} of its {section} {cause}") from None
        self.is_from_label_studio = stream.names_label_studio
        if not self.images:
            raise ValueError("it lists no images")

    def check_fields(self, path: str, needed: dict[str, str]) -> None:
        """A test set, which has no annotations, need not have them."""
        for name, option in needed.items():
            if self.has_annotations and name not in self._seen_fields:
                fields = some_of(map(repr, sorted(self._seen_fields)), len(self._seen_fields), 20)
                raise UsageError(
                    f"Cannot use {path}: its images have no field {name!r}, only {fields}. Correct {option}."
                )

    def check_angles(self, path: str) -> None:
        """A stray box of five numbers is dropped like any other fault. If all are so, the file means something."""
        if self.obeys_box_angle and self._box_form not in _BOX_FORMS:
            raise UsageError(f"With --box-angle, --box-format is one of {', '.join(_BOX_FORMS)}. Correct it.")
        if not self._unclear_box:
            return
        shapes = [shape for own in self.shapes.values() for shape in own]
        if 2 * sum(shape.fault == _UNCLEAR_ANGLE for shape in shapes) > len(shapes):
            unit = "radians" if self._widest_angle <= 2 * math.pi else "degrees"
            raise UsageError(
                f"The boxes in {path} have five numbers, such as {', '.join(map('{:g}'.format, self._unclear_box))}, "
                "and no segmentation shows their corners.",
                *(
                    Candidate(when, box_angle=f"{unit}-{turn}", **form)
                    for when, form in _ANGLED_FORMS.items()
                    for turn in ("clockwise", "anticlockwise")
                ),
            )

    def _add_image(self, entry: dict[str, Any], number: int) -> None:
        name = (
            entry["file_name"]
            if "coco_url" not in entry
            else entry.get("file_name") or "/".join(entry["coco_url"].split("/")[-2:])
        )
        image = name.strip(), size_from(entry.get("width"), entry.get("height"))
        if (first := self.images.setdefault(_id(entry["id"]), image)) != image:
            raise ValueError(f"entry {number:,} of its images, {name}, has the id of {first[0]}")
        if self._wanted_fields:
            self._seen_fields.update(entry)
            self.fields[_id(entry["id"])] = {key: self._field_text(key, entry.get(key)) for key in self._wanted_fields}

    def _add_category(self, entry: dict[str, Any], number: int) -> None:
        id, name = _id(entry["id"]), class_name(str(entry["name"]))
        if self.categories.setdefault(id, name) != name:
            raise ValueError(f"entry {number:,} of its categories, {name}, has the id of {self.categories[id]}")
        if self._needs_points and entry.get("keypoints"):
            self.skeletons[id] = skeleton_of(list(map(str, entry["keypoints"])))

    def _add_annotation(self, entry: dict[str, Any], number: int) -> None:
        self.has_annotations = True
        if "segments_info" in entry:
            if self._needs_masks:
                self.panoptic_files[_id(entry["image_id"])] = comparable(entry["file_name"])
            for segment in entry["segments_info"]:
                self._add_annotation(segment | {"image_id": entry["image_id"]}, number)
            return
        if "caption" in entry and not entry.get("bbox"):
            self.captions[_id(entry["image_id"])].append(entry["caption"].strip())
            return
        place = entry["id"] if isinstance(entry.get("id"), int) else number
        shape = made(entry.get("category_id"), place, functools.partial(self._shape, entry))
        self.shapes[_id(entry["image_id"])].append(shape)

    def _shape(self, entry: dict[str, Any], category: str, place: int) -> Shape:
        bbox = numbers(entry.get("bbox") or ())
        if len(bbox) not in (0, 4, 5):
            raise ValueError(f"its bbox has {len(bbox)} numbers")
        has_box = len(bbox) == 4 and any(bbox)
        to_box = from_edges if entry.get("bbox_mode") == _CORNERS_MODE else from_corner
        polygons, runs = self._outline(entry, has_box) if self._keeps_outlines or not has_box else ((), None)
        points = tuple(numbers(entry.get("keypoints") or ())) if self._needs_points else ()
        if len(points) % 3:
            raise ValueError("its keypoints do not come in threes")
        shape = Shape(
            category,
            place,
            to_box(*bbox) if has_box else (0, 0, 0, 0),
            polygons=polygons,
            runs=runs,
            points=points,
            area=as_number(str(entry.get("area"))) or 0,
            is_crowd=entry.get("iscrowd") in (1, "1"),
            is_difficult=entry.get("difficult") in (1, "1"),
        )
        if len(bbox) == 5:
            return self._with_angle(shape, bbox, entry.get("bbox_mode") == _ORIENTED_MODE)
        attributes = entry.get("attributes")
        if bbox and isinstance(attributes, dict) and (turn := numbers([attributes.get("rotation") or 0])[0]):  # CVAT's
            return _turned(shape, shape.box, turn)
        if "corners" in entry and len(corners := numbers(entry["corners"] or ())) == 8:  # as extract writes them
            return oriented(replace(shape, polygons=(pack_polygon(corners),)))
        return shape if has_box else replace(shape, box=_box_from_the_rest(shape))

    def _outline(self, entry: dict[str, Any], has_box: bool) -> tuple[tuple[bytes, ...], Runs | None]:
        """A faulty one spoils only an object that needs it."""
        try:
            given = entry.get("segmentation")
            if isinstance(given, str) and given.startswith("[["):
                given = msgspec.json.decode(given)
            return read_outline(given)
        except (ValueError, TypeError, KeyError, OverflowError):
            if self._needs_masks or not has_box:
                raise
            return (), None

    def _with_angle(self, shape: Shape, bbox: list[float], is_detectron: bool) -> Shape:
        """Tools differ in what the five numbers are, while an outline can be read in only one way."""
        *sides, angle = bbox
        has_outline = bool(shape.polygons or shape.runs)
        self.obeys_box_angle = bool(self._box_angle)
        if has_outline and self._needs_masks:
            return replace(shape, box=_box_from_the_rest(shape))
        if self._box_angle:
            box = _BOX_FORMS.get(self._box_form, from_centre)(*sides)
            return _turned(shape, box, angle * _CLOCKWISE_DEGREES[self._box_angle])
        if quadrilateral(shape.outlines(is_relative=False)) is not None:
            return oriented(replace(shape, box=_box_from_the_rest(shape)))
        if is_detectron:
            return _turned(shape, from_centre(*sides), -angle)
        if has_outline:
            return replace(shape, box=_box_from_the_rest(shape))
        self._unclear_box, self._widest_angle = self._unclear_box or bbox, max(self._widest_angle, abs(angle))
        return replace(shape, fault=_UNCLEAR_ANGLE)

    def named(self, shape: Shape) -> Shape:
        """The categories often come last in the file."""
        if shape.fault:
            return shape
        if shape.name not in self.categories:
            return unreadable(shape.place, f"its category {shape.name} is not listed")
        if shape.points and shape.name not in self.skeletons:
            self.skeletons[shape.name] = skeleton_of(list(map(str, range(len(shape.points) // 3))))
        skeleton = self.skeletons.get(shape.name)
        if skeleton and len(shape.points) not in (0, 3 * len(skeleton.names)):
            return unreadable(
                shape.place, f"it has {len(shape.points) // 3} keypoints, and its category {len(skeleton.names)}"
            )
        return replace(shape, name=self.categories[shape.name], skeleton=skeleton)


def _id(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _turned(shape: Shape, box: Box, degrees: float) -> Shape:
    turned = rectangle(shape.name, shape.place, box, degrees)
    shape = replace(shape, box=turned.box, polygons=turned.polygons, runs=None)
    return oriented(shape) if degrees else shape


def _box_from_the_rest(shape: Shape) -> Box:
    if shape.polygons:
        return box_around(np.concatenate(shape.outlines(is_relative=False)))
    if shape.runs:
        return shape.runs.box()
    return box_of_points(shape.points) if shape.points else shape.box
