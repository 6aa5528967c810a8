"""Tracking sequences as MOTChallenge has them: gt/gt.txt beside a folder of numbered frames."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shardwright.core.listing import GROUP, LabelRow, ListingItem, RowOrigin
from shardwright.core.names import number
from shardwright.core.values import LABEL, Declarations
from shardwright.features.objects import Objects
from shardwright.features.shapes import UNNAMED, Shape
from shardwright.labels.annotations.base import AnnotationReader, annotation_notes, parsing, read_text
from shardwright.labels.annotations.shapes import from_corner, made, numbers
from shardwright.labels.base import Found, LabelSearch
from shardwright.labels.search_area import folder_of, is_image, stem_of

_FILE = re.compile(r"(.*/)?gt/gt\.txt")
_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
_LINES_SEEN = 10


@dataclass(frozen=True)
class MotReader(AnnotationReader):
    annotation_format = "MOT sequences"
    offers = ("boxes", "oriented-boxes")
    name: str  # of the gt.txt, in INPUT

    @classmethod
    def is_seen(cls, search: LabelSearch) -> bool:
        """Other folders than INPUT do not say which frames they are for."""
        names = (entry.name for entry in search.area.first_entries if _FILE.fullmatch(entry.name))
        return search.area.root == search.input.root and any(_has_a_line(search.area.head(name)) for name in names)

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Found]:
        return [cls(name) for name in sorted(entry.name for entry in search.area.walk() if _FILE.fullmatch(entry.name))]

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        root, sequence = search.input.root, folder_of(folder_of(self.name))
        with parsing(root, self.name):
            names, shapes = self._class_names(search), defaultdict[int, list[Shape]](list)
            for place, line in enumerate(read_text(root, self.name, search.options)[0].splitlines(), 1):
                if not (cells := _cells(line)):
                    continue
                if not _starts_right(cells):
                    raise ValueError(f"line {place} does not start with a frame, a track and a box")
                shapes[int(cells[0])].append(made(_class_of(cells, names), place, functools.partial(_box, cells)))
            frames = _frames(sequence, search)
        for frame in sorted(frames.keys() | shapes.keys()):
            image = frames.get(frame, posixpath.join(sequence, f"frame {frame}"))
            columns = {LABEL: Objects(tuple(shapes[frame]), f"line {{}} of {self.name}"), GROUP: sequence}
            yield LabelRow(image, columns=columns, origin=RowOrigin(self.name, 0, image))
        yield annotation_notes(type(self), "", Declarations(unlisted=Objects()))

    def _class_names(self, search: LabelSearch) -> dict[str, str]:
        """CVAT lists them beside the boxes."""
        root, name = search.input.root, f"{folder_of(self.name)}/labels.txt"
        lines = read_text(root, name, search.options)[0].splitlines() if root.stat(name) else []
        return {str(id): line.strip() for id, line in enumerate(lines, 1)}


def _cells(line: str) -> list[str]:
    """Whole numbers are spelled plainly, also those that NumPy wrote as 1.0 or 1e+00."""
    line = line.replace('"', "").strip().rstrip(",; \t")
    if ";" in line:
        line = line.replace(",", ".")
    return list(map(_plain, _SEPARATOR.split(line))) if line else []


def _plain(cell: str) -> str:
    value = number(cell)
    return str(int(value)) if value is not None and value.is_integer() else cell


def _starts_right(cells: Sequence[str]) -> bool:
    """With the frame, the track and the box."""
    return len(cells) > 5 and cells[0].isdecimal() and cells[1].removeprefix("-").isdecimal()


def _has_a_line(head: bytes) -> bool:
    lines = head.replace(b"\0", b"").decode(errors="ignore").splitlines()[:_LINES_SEEN]
    return any(_starts_right(cells) and None not in map(number, cells[:6]) for cells in map(_cells, lines))


def _frames(sequence: str, search: LabelSearch) -> dict[int, str]:
    """By their numbers in gt.txt, which start at 1. Raises ValueError."""
    images = [entry.name for entry in search.input.walk(sequence) if is_image(entry.name)]
    images = [name for name in images if folder_of(name) == posixpath.join(sequence, "img1")] or images
    numbered = {int(found[0]): name for name in images if (found := re.search("[0-9]+$", stem_of(name)))}
    if len(numbered) < len(images):
        raise ValueError(f"the frames in {sequence or 'its folder'} do not each have a number of their own")
    return {at + 1: name for at, name in numbered.items()} if 0 in numbered else numbered


def _class_of(cells: Sequence[str], names: dict[str, str]) -> str:
    """With ten cells, the last three are a place in the world."""
    return names.get(cells[7], cells[7]) if len(cells) in (8, 9) and cells[7] != "-1" else UNNAMED


def _box(cells: Sequence[str], name: str, place: int) -> Shape:
    """A 0 after the box says that no score is taken on it."""
    return Shape(name, place, from_corner(*numbers(cells[2:6])), is_crowd=numbers(cells[6:7]) == [0])
