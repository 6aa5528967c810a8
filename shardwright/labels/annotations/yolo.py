"""YOLO: a text file for each image, with boxes, polygons or poses as shares of its size. DOTA's lines are read too."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from shardwright.core.errors import UsageError
from shardwright.core.filenames import comparable, extension
from shardwright.core.listing import LabelNotes
from shardwright.core.names import class_name, number
from shardwright.core.splits import SPLITS, split_in_path, split_kind
from shardwright.core.values import Declarations, Value
from shardwright.features.objects import Objects
from shardwright.features.shapes import Shape, Skeleton, skeleton_of
from shardwright.labels.annotations.base import annotation_notes, parsing, read_text
from shardwright.labels.annotations.shapes import (
    OBJECT_TARGETS,
    from_centre,
    made,
    numbers,
    oriented,
    outlined,
)
from shardwright.labels.annotations.sidecar import TextForEachImage, one_class_list
from shardwright.labels.base import LabelFile, LabelSearch
from shardwright.labels.folders import parts_of
from shardwright.storage import Entry

_NUMBER = rb"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?"
_LINE = re.compile(
    rb"(?m)^[ \t]*(?:[0-9]+(?:\.0*)?(?:[ \t]+%s){4,}|(?:%s[ \t]+){8}[^\s0-9]\S*[ \t]+[012])[ \t\r]*$"
    % (_NUMBER, _NUMBER)
)
_DOTA_HEADER = re.compile(r"imagesource:|gsd:|#")
_YAML = ("yaml", "yml")
_MOST_CLASSES, _LARGEST_DESCRIPTION = 100_000, 10_000_000


@dataclass(frozen=True)
class YoloReader(TextForEachImage):
    annotation_format = "YOLO text files"
    offers = (*OBJECT_TARGETS, "keypoints")
    extensions = ("txt",)
    class_lists = r".*\.(ya?ml|names|labels)|(classes|labels|labelmap)\.txt"
    skeleton: Skeleton | None = None
    point_width: int = 3  # x, y and perhaps visibility
    splits: tuple[tuple[str, str], ...] | None = None  # of the folders and lists in INPUT that data.yaml names

    @classmethod
    def looks_right(cls, head: bytes) -> bool:
        return bool(_LINE.search(head.replace(b"\0", b"").lstrip(b"\xff\xfe").replace(b",", b".")))

    def described_by(self, lists: Sequence[LabelFile], search: LabelSearch) -> Self:
        given, found = search.annotations.url if search.annotations else "", []
        for file in sorted(lists, key=lambda file: ("data" not in file.name, extension(file.name) not in _YAML)):
            with parsing(file.folder, file.name):
                text, encoding = read_text(file.folder, file.name, search.options)
                if extension(file.name) not in _YAML:
                    names = tuple(enumerate(map(class_name, text.strip().splitlines())))
                    found.append((file, dataclasses.replace(self, class_names=names, names_file=file.name)))
                elif (description := load_yaml(text)).keys() & {"names", "nc"} and not description.keys() & {
                    "backbone"
                }:
                    found.append((file, self._described(description, file, search)))
                encoding.check(name for _, reader in found[-1:] for _, name in reader.class_names)
        found = [each for each in found if each[0].path == given] or found
        named = [each for each in found if not all(name == str(id) for id, name in each[1].class_names)]
        reader = one_class_list(named) or (found[0][1] if found else self)
        described = next((each for _, each in found if each.splits is not None or each.skeleton), reader)
        return dataclasses.replace(described, class_names=reader.class_names, names_file=reader.names_file)

    def _described(self, description: dict[str, Any], file: LabelFile, search: LabelSearch) -> Self:
        names = description.get("names") or list(
            map(str, range(min(_MOST_CLASSES, *_whole_numbers(description, "nc") or [0])))
        )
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
        return dataclasses.replace(
            self,
            class_names=tuple((int(id), class_name(name)) for id, name in numbered),
            names_file=file.name,
            skeleton=skeleton_of(point_names, mirrored) if points else None,
            point_width=width,
            splits=_splits(description, file, search),
        )

    def split_of(self, image: str) -> str | None:
        if not self.splits:
            return ""
        named = [(len(path), split) for path, split in self.splits if f"{image}/".startswith(f"{path}/") or not path]
        return max(named)[1] if named else "" if self.split_lists() else None

    def split_lists(self) -> Mapping[str, str] | None:
        return None if self.splits is None else {path: split for path, split in self.splits if path.endswith(".txt")}

    @functools.cached_property
    def _names(self) -> dict[int, str]:
        return dict(self.class_names)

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
        if not id.isdigit() or int(id) >= _MOST_CLASSES or (self.class_names and not self._names.get(int(id))):
            raise ValueError(
                f"its class {id} is none of those in {self.names_file}"
                if self.class_names
                else f"{id!r} is no class id"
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
        if self.skeleton or len(values) < 6 or (len(values) % 2 and not _could_be_a_pose(values)):
            raise ValueError(f"{len(values)} numbers make no box, no polygon, and no pose of data.yaml's kpt_shape")
        if _could_be_a_pose(values):
            raise UsageError(
                f"A line of YOLO's in {self.root.url} has a box and {len(values) // 3 - 1} points with their "
                f"visibility, or else a polygon. For points, add kpt_shape: [{len(values) // 3 - 1}, 3] to data.yaml."
            )
        shape = outlined(name, place, values, is_relative=True)
        return oriented(shape) if _is_slanted_parallelogram(values) else shape

    def notes(self, targets: list[Value]) -> LabelNotes:
        ids = [int(name) for target in targets for name in target.classes() if name.isdigit()]
        names = self.class_names or tuple((id, str(id)) for id in range(max(ids, default=-1) + 1))
        points = self.skeleton.names if self.skeleton else ()
        point_names = tuple((name, points) for _, name in names if points)
        declared = Declarations(unlisted=Objects(), keypoints=len(points), point_names=point_names)
        notes = annotation_notes(type(self), "", declared, ((name, id) for id, name in names if name))
        return replace(notes, inferred=(*notes.inferred, ("Class names", self.names_file or "none were found")))


def _oriented(words: list[str], name: str, place: int) -> Shape:
    if len(words) < 9:
        raise ValueError("an oriented box has eight numbers and a class")
    return replace(oriented(outlined(name, place, numbers(words[:8]))), is_difficult=words[9:10] not in ([], ["0"]))


def _could_be_a_pose(values: Sequence[float]) -> bool:
    """No coordinate of a polygon is 2, and only by chance is every third one 0 or 1."""
    seen = values[6::3]
    return len(values) > 6 and len(values) % 3 == 1 and set(seen) <= {0, 1, 2} and (2 in seen or len(values) % 2 == 1)


def _is_slanted_parallelogram(values: Sequence[float]) -> bool:
    """As an oriented box is in shares of a picture that is not square."""
    if len(values) != 8:
        return False
    a, b, c, d = np.reshape(values, (4, 2))
    return bool(np.abs(a + c - b - d).max() < 0.002 and np.abs(b - a).min() > 0.002)


def _splits(description: dict[str, Any], file: LabelFile, search: LabelSearch) -> tuple[tuple[str, str], ...] | None:
    """Paths are often wrong by ../, or are another machine's, so the longest end of each that exists counts."""
    root, found = search.input.root, dict[str, str]()
    top = root.url.rstrip("/") + "/"
    homes = [f"{file.folder.url}/".removeprefix(top)] if f"{file.folder.url}/".startswith(top) else []
    for key in ("test", "val", "train"):  # training comes last, and so wins
        for written in _listed(description.get(key)):
            parts = [
                part for part in parts_of(comparable(f"{description.get('path') or ''}/{written}")) if part.strip(".")
            ]
            # Its valid may have been renamed val.
            kind = split_kind(key)
            renamed = [[word if SPLITS.get(p) == kind else p for p in parts] for word in SPLITS if SPLITS[word] == kind]
            spellings = [parts, *(each for each in renamed if each != parts)]
            ends = (
                home + "/".join(each[cut:]) for cut in range(len(parts)) for each in spellings for home in (*homes, "")
            )
            if path := next((end for end in ends if root.stat(end) or root.sub(end).is_folder()), None):
                word = split_in_path(path)
                found[path] = word if split_kind(word) == split_kind(key) else key
    # Without a training folder, the others keep the splits of their own names.
    others = {} if "train" in map(split_kind, found.values()) else {"": ""}
    return tuple((found | others).items()) if found else None


def load_yaml(text: str) -> dict[str, Any]:
    import yaml

    class TextLoader(yaml.SafeLoader):
        yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]  # or the classes no and on would be booleans

    try:
        document = (
            yaml.load(text, TextLoader) if re.search("names|nc *:", text) and len(text) < _LARGEST_DESCRIPTION else {}
        )
    except yaml.YAMLError as error:
        raise ValueError(f"it is not valid YAML ({' '.join(str(error).split())})") from None
    return document if isinstance(document, dict) else {}


def _listed(value: object) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str) and item]


def _whole_numbers(description: dict[str, Any], key: str) -> list[int]:
    return list(map(int, _listed(description.get(key))))
