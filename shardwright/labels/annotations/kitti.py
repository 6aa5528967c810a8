"""KITTI's object labels: a text file for each image, whose lines have a class, a box in pixels and a box in space."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from shardwright.core.rejects import Reason
from shardwright.core.values import Value
from shardwright.features.objects import Objects
from shardwright.features.shapes import Shape, box_around
from shardwright.labels.annotations.shapes import made, numbers
from shardwright.labels.annotations.sidecar import TextForEachImage
from shardwright.labels.search_area import SearchArea, folder_of
from shardwright.storage import Entry

_NUMBER = r"[ \t]+-?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?"
# The class; truncation, occlusion and angle; the box; seven numbers of the box in space, and a prediction's score.
_LINE = re.compile(rf"[ \t]*(\S+(?: [^\s0-9-]\S*){{0,5}})(?:{_NUMBER}){{3}}((?:{_NUMBER}){{4}})(?:{_NUMBER}){{7,8}}\s*")


@dataclass(frozen=True)
class KittiReader(TextForEachImage):
    annotation_format = "KITTI text files"
    offers = ("boxes", "oriented-boxes")
    extensions = ("txt",)

    @classmethod
    def looks_right(cls, head: bytes) -> bool:
        """A polygon or a pose of YOLO's can have as many numbers, but none above 2."""
        lines = head.replace(b"\0", b"").lstrip(b"\xff\xfe").decode(errors="replace").splitlines()
        found = filter(None, map(_LINE.fullmatch, lines[:5]))
        return any(re.search(r"\s([3-9]|[1-9][0-9]+)\b", line[2]) and not _is_something_else(line) for line in found)

    @classmethod
    def chosen(cls, files: Sequence[Entry], area: SearchArea) -> list[Entry]:
        """Each image has a file of its name in calib, too."""
        chosen = []
        for _, group in groupby(sorted(files, key=lambda file: folder_of(file.name)), lambda f: folder_of(f.name)):
            own = list(group)
            filled = [file for file in own if file.size][:12]
            chosen += own if not filled or any(cls.looks_right(area.head(file.name)) for file in filled) else []
        return chosen

    @classmethod
    def image_folder(cls, folder: str) -> str:
        return re.sub(r"label(_[0-9]+)$", r"image\1", folder)

    def parse(self, text: str, file: Entry) -> Value:
        lines = [(place, line) for place, line in enumerate(text.splitlines(), 1) if line.strip()]
        shapes = (made(line.split()[0], place, functools.partial(_shape, line)) for place, line in lines)
        return Objects(tuple(shapes), f"line {{}} of {file.name}")


def _is_something_else(line: re.Match[str]) -> bool:
    """KITTI's occlusion is a whole number, and a class that ends in a colon is a matrix of a calibration file."""
    words = line[0].split()
    return line[1].endswith(":") or (words[0].isdigit() and not re.fullmatch(r"-?[0-3]", words[2]))


def _shape(line: str, _: str, place: int) -> Shape:
    if not (found := _LINE.fullmatch(line)):
        raise ValueError("it is not a class and 14 numbers")
    if found[1].lower() == "dontcare":
        return Shape(found[1], place, fault=(Reason.REGION, found[1]))
    return made(found[1], place, lambda name, _: Shape(name, place, box_around(numbers(found[2].split()))))
