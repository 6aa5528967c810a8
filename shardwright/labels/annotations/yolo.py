"""YOLO: a text file for each image, with boxes, polygons or poses as shares of its size. DOTA's lines are read too."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from shardwright.core.filenames import comparable
from shardwright.core.listing import LabelNotes
from shardwright.core.names import class_name, number
from shardwright.core.values import Declarations, Value
from shardwright.features.objects import Objects
from shardwright.features.shapes import Shape, Skeleton
from shardwright.labels.annotations.base import annotation_notes, parsing, read_text
from shardwright.labels.annotations.shapes import OBJECT_TARGETS, from_centre, made, numbers, outlined, skeleton_of
from shardwright.labels.annotations.sidecar import TextForEachImage, files_around
from shardwright.labels.base import LabelSearch
from shardwright.labels.folders import parts_of
from shardwright.labels.search_area import stem_of
from shardwright.storage import Entry

_NUMBER = rb"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?"
_LINE = re.compile(
    rb"(?m)^[ \t]*(?:[0-9]+(?:\.0*)?(?:[ \t]+%s){4,}|(?:%s[ \t]+){8}[^\s0-9]\S*[ \t]+[012])[ \t\r]*$"
    % (_NUMBER, _NUMBER)
)
_DOTA_HEADER = re.compile(r"imagesource:|gsd:|#")
_MOST_CLASSES, _LARGEST_DESCRIPTION = 100_000, 10_000_000


@dataclass(frozen=True)
class YoloReader(TextForEachImage):
    annotation_format = "YOLO text files"
    offers = (*OBJECT_TARGETS, "keypoints")
    extensions = ("txt",)
    names: tuple[tuple[int, str], ...] = ()
    names_file: str = ""
    skeleton: Skeleton | None = None
    point_width: int = 3  # x, y and perhaps visibility
    splits: tuple[tuple[str, str], ...] = ()

    @classmethod
    def looks_right(cls, head: bytes) -> bool:
        return bool(_LINE.search(head.replace(b"\0", b"").lstrip(b"\xff\xfe").replace(b",", b".")))

    def prepared(self, search: LabelSearch) -> Self:
        given = search.annotations.parent()[1] if search.annotations else ""
        for root, name in sorted(
            files_around(search, r".*\.ya?ml"),
            key=lambda file: (not file[1].endswith(given), "data" not in stem_of(file[1])),
        ):
            with parsing(root, name):
                text, encoding = read_text(root, name, search.options)
                if "names" in (description := _load_yaml(text)):
                    described = self._described(description, name.rpartition("/")[2])
                    encoding.check(name for _, name in described.names)
                    return described
        for root, name in files_around(search, r".*\.(names|labels)|(classes|labels|labelmap)\.txt"):
            with parsing(root, name):
                text, encoding = read_text(root, name, search.options)
                encoding.check(lines := text.strip().splitlines())
            return dataclasses.replace(
                self, names=tuple(enumerate(map(class_name, lines))), names_file=name.rpartition("/")[2]
            )
        return self

    def _described(self, description: dict[str, Any], file: str) -> Self:
        names = description["names"]
        numbered = list(
            names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ()
        )
        if not numbered or not all(isinstance(name, str) and str(id).isdigit() for id, name in numbered):
            raise ValueError("its names are neither a list, nor a map from ids to names")
        points, width = _whole_numbers(description, "kpt_shape") or (0, 3)
        mirrored = _whole_numbers(description, "flip_idx")
        if width not in (2, 3) or points > 10_000 or (points and mirrored and sorted(mirrored) != list(range(points))):
            raise ValueError("its kpt_shape is not [points, 2 or 3], or its flip_idx does not list each point once")
        point_names = description.get("kpt_names")
        point_names = next(iter(point_names.values()), None) if isinstance(point_names, dict) else point_names
        if not (
            isinstance(point_names, list)
            and len(point_names) == points
            and all(isinstance(n, str) for n in point_names)
        ):
            point_names = list(map(str, range(points)))
        # Paths are often wrong by ../, or absolute, so only their ends count. Training comes last, and so wins.
        paths = ((path, split) for split in ("test", "val", "train") for path in _listed(description.get(split)))
        ends = {
            "/".join(
                [part for part in parts_of(comparable(path)) if part.strip(".")][-1 if path.endswith(".txt") else -2 :]
            ): split
            for path, split in paths
        }
        return dataclasses.replace(
            self,
            names=tuple((int(id), class_name(name)) for id, name in numbered),
            names_file=file,
            skeleton=skeleton_of(point_names, mirrored) if points else None,
            point_width=width,
            splits=tuple(ends.items()),
        )

    def named_splits(self) -> Mapping[str, str]:
        return dict(self.splits)

    @functools.cached_property
    def _names(self) -> dict[int, str]:
        return dict(self.names)

    def parse(self, text: str, file: Entry) -> Value:
        lines = enumerate(text.splitlines(), 1)
        rows = [(place, words) for place, line in lines if (words := line.split()) and not _DOTA_HEADER.match(words[0])]
        is_dota = any(len(words) in (9, 10) and number(words[8].replace(",", ".")) is None for _, words in rows)
        make = _oriented if is_dota else self._shape
        shapes = (
            made(words[min(8, len(words) - 1) if is_dota else 0], place, functools.partial(make, words))
            for place, words in rows
        )
        return Objects(tuple(shapes), f"line {{}} of {file.name}", is_relative=not is_dota)

    def _shape(self, words: list[str], id: str, place: int) -> Shape:
        if not id.isdigit() or int(id) >= _MOST_CLASSES or (self.names and not self._names.get(int(id))):
            raise ValueError(
                f"its class {id} is none of those in {self.names_file}" if self.names else f"{id!r} is no class id"
            )
        name, values = self._names.get(int(id), str(int(id))), numbers(words[1:])
        if len(values) in (4, 5):  # a prediction has its confidence last
            return Shape(name, place, from_centre(*values[:4]))
        if self.skeleton and len(values) == 4 + len(self.skeleton.names) * self.point_width:
            given = np.reshape(values[4:], (-1, self.point_width))
            points = given if self.point_width == 3 else np.c_[given, 2 * (given > 0).any(axis=1)]
            return Shape(
                name, place, from_centre(*values[:4]), points=tuple(points.ravel().tolist()), skeleton=self.skeleton
            )
        if self.skeleton or len(values) < 6 or len(values) % 2:
            raise ValueError(f"{len(values)} numbers make no box, no polygon, and no pose of data.yaml's kpt_shape")
        return outlined(name, place, values, is_relative=True)

    def notes(self, targets: list[Value]) -> LabelNotes:
        ids = [int(name) for target in targets for name in target.classes() if name.isdigit()]
        names = self.names or tuple((id, str(id)) for id in range(max(ids, default=-1) + 1))
        declared = Declarations(unlisted=Objects(), keypoints=len(self.skeleton.names) if self.skeleton else 0)
        notes = annotation_notes(type(self), "", declared, ((name, id) for id, name in names if name))
        return replace(notes, inferred=(*notes.inferred, ("Class names", self.names_file or "none were found")))


def _oriented(words: list[str], name: str, place: int) -> Shape:
    if len(words) < 9:
        raise ValueError("an oriented box has eight numbers and a class")
    return replace(outlined(name, place, numbers(words[:8])), is_difficult=words[9:10] not in ([], ["0"]))


def _load_yaml(text: str) -> dict[str, Any]:
    import yaml

    class TextLoader(yaml.SafeLoader):
        yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]  # or the classes no and on would be booleans

    try:
        document = yaml.load(text, TextLoader) if "names" in text and len(text) < _LARGEST_DESCRIPTION else {}
    except yaml.YAMLError as error:
        raise ValueError(f"it is not valid YAML ({' '.join(str(error).split())})") from None
    return document if isinstance(document, dict) else {}


def _listed(value: object) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str) and item]


def _whole_numbers(description: dict[str, Any], key: str) -> list[int]:
    return list(map(int, _listed(description.get(key))))
