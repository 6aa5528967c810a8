"""Pascal VOC: an XML file for each image."""

import functools
import io
import math
import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from msgspec.structs import replace

from shardwright.core.filenames import extension
from shardwright.core.values import Value
from shardwright.features.objects import Objects
from shardwright.features.shapes import Shape, box_around
from shardwright.labels.annotations.safe_xml import elements
from shardwright.labels.annotations.shapes import (
    OBJECT_TARGETS,
    from_centre,
    made,
    numbers,
    outlined,
    rectangle,
    size_from,
)
from shardwright.labels.annotations.sidecar import TextForEachImage
from shardwright.labels.base import LabelSearch
from shardwright.labels.image_files import FileFilter
from shardwright.labels.search_area import is_among_annotations
from shardwright.storage import Entry


@dataclass(frozen=True)
class VocReader(TextForEachImage):
    annotation_format = "Pascal VOC XML"
    offers = OBJECT_TARGETS
    extensions = ("xml",)

    @classmethod
    def looks_right(cls, head: bytes) -> bool:
        return bool(re.search(rb"<annotation[\s>]", head.replace(b"\0", b"")))

    @classmethod
    def file_filter(cls, search: LabelSearch) -> FileFilter:
        """Where boxes are asked for, those in a folder of annotations may have no extension."""
        return _is_xml_or_bare if search.annotations or search.options.targets else super().file_filter(search)

    def parse(self, text: str, file: Entry) -> Value:
        # Tools write the encoding of their machine, and seldom declare it.
        text = re.sub(r"\A\s*<\?xml[^>]*>", "", text)
        *_, root = elements(io.BytesIO(text.encode()))
        if root.tag != "annotation":
            raise ValueError(f"its root is <{root.tag}>, not <annotation>")
        # A part has a box of its own, but is no child of the root.
        shapes = (
            made(each.findtext("name"), number, functools.partial(_shape, each))
            for number, each in enumerate(root.findall("object"), 1)
        )
        size = size_from(root.findtext("size/width"), root.findtext("size/height"))
        return Objects(tuple(shapes), f"object {{}} of {file.name}", size)


def _is_xml_or_bare(name: str) -> bool:
    return extension(name) == "xml" or (not extension(name) and is_among_annotations(name))


def _shape(element: Element, name: str, place: int) -> Shape:
    def read(parent: str, *tags: str) -> list[float]:
        return numbers(element.findtext(f"{parent}/{tag}") for tag in tags)

    corners = [child.text for child in element.findall("polygon//*") if not len(child)]
    if element.find("robndbox") is not None:
        *box, radians = read("robndbox", "cx", "cy", "w", "h", "angle")
        shape = rectangle(name, place, from_centre(*box), math.degrees(radians))
    elif len(corners) >= 6 and all(child.tag[0] in "xyp" for child in element.findall("polygon//*")):
        shape = outlined(name, place, numbers(corners))
    else:
        # CVAT keeps a box's turn among its attributes. A box that was dragged upwards has its corners swapped.
        turns = (
            each.findtext("value")
            for each in element.findall("attributes/attribute")
            if each.findtext("name") == "rotation"
        )
        shape = rectangle(name, place, box_around(read("bndbox", "xmin", "ymin", "xmax", "ymax")), *numbers(turns))
    return replace(shape, is_difficult=(element.findtext("difficult") or "").strip().lower() in ("1", "true"))
