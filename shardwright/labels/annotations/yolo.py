"""YOLO: a text file for each image, with boxes, polygons or poses as shares of its size. DOTA's lines are read too."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from shardwright.core.filenames import comparable, extension
from shardwright.core.listing import LabelNotes
from shardwright.core.names import class_name
from shardwright.core.splits import SPLITS, split_in_path, split_kind
from shardwright.core.values import Declarations, Value
from shardwright.features.objects import Objects
from shardwright.features.shapes import Skeleton, skeleton_of
from shardwright.labels.annotations.base import annotation_notes, parsing, read_text
from shardwright.labels.annotations.class_lists import ClassLists, one_class_list
from shardwright.labels.annotations.points import PointNames
from shardwright.labels.annotations.shapes import OBJECT_TARGETS
from shardwright.labels.annotations.sidecar import TextForEachImage
from shardwright.labels.annotations.yolo_lines import MOST_CLASSES, YoloLines, has_a_line
from shardwright.labels.base import LabelFile, LabelSearch
from shardwright.labels.folders import parts_of
from shardwright.storage import Entry

_YAML = ("yaml", "yml")
_LARGEST_DESCRIPTION = 10_000_000


@dataclass(frozen=True)
class YoloReader(TextForEachImage):
    annotation_format = "YOLO text files"
    offers = (*OBJECT_TARGETS, "keypoints")
    extensions = ("txt",)
    class_lists = r".*\.(ya?ml|names|labels)|(classes|labels|labelmap)\.txt"
    skeleton: Skeleton | None = None
    point_width: int = 3  # x, y and perhaps visibility
    splits: tuple[tuple[str, str], ...] | None = None  # of the folders and lists in INPUT that data.yaml names
    wants_points: bool = False

    @classmethod
    def looks_right(cls, head: bytes) -> bool:
        return has_a_line(head)

    @classmethod
    def names_its_folders(cls, search: LabelSearch) -> bool:
        readers = ClassLists.around(cls.plain(search), search).readers.values()
        return any(path for reader in readers for path, _ in reader.splits or ())

    def described_by(self, lists: Sequence[LabelFile], search: LabelSearch) -> Self:
        given, found = search.annotations.url if search.annotations else "", []
        for file in sorted(lists, key=lambda file: ("data" not in file.name, extension(file.name) not in _YAML)):
            with parsing(file.folder, file.name):
                text, encoding = read_text(file.folder, file.name, search.options)
                if extension(file.name) not in _YAML:
                    names = tuple(enumerate(map(class_name, text.strip().splitlines())))
                    found.append((file, dataclasses.replace(self, class_names=names, names_file=file.name)))
                elif _describes_a_dataset(description := load_yaml(text)):
                    found.append((file, self._described(description, file, search)))
                encoding.check(name for _, reader in found[-1:] for _, name in reader.class_names)
        found = [each for each in found if each[0].path == given] or found
        named = [each for each in found if not all(name == str(id) for id, name in each[1].class_names)]
        reader = one_class_list(named) or (found[0][1] if found else self)
        described = next((each for _, each in found if each.splits is not None or each.skeleton), reader)
        return dataclasses.replace(described, class_names=reader.class_names, names_file=reader.names_file)

    def _described(self, description: dict[str, Any], file: LabelFile, search: LabelSearch) -> Self:
        points, width = _whole_numbers(description, "kpt_shape") or (0, 3)
        mirrored = _whole_numbers(description, "flip_idx")
        if width not in (2, 3) or points > 10_000 or (points and mirrored and sorted(mirrored) != list(range(points))):
            raise ValueError("its kpt_shape is not [points, 2 or 3], or its flip_idx does not list each point once")
        return dataclasses.replace(
            self,
            class_names=_class_names(description),
            names_file=file.name,
            skeleton=skeleton_of(_point_names(description, points), mirrored) if points else None,
            point_width=width,
            splits=None if search.options.states_splits else _splits(description, file, search),
        )

    def split_of(self, image: str) -> str | None:
        if not self.splits:
            return ""
        named = [(len(path), split) for path, split in self.splits if f"{image}/".startswith(f"{path}/") or not path]
        if named:
            return max(named)[1]
        return "" if self.split_lists() else None

    def split_lists(self) -> Mapping[str, str] | None:
        return None if self.splits is None else {path: split for path, split in self.splits if path.endswith(".txt")}

    @classmethod
    def plain(cls, search: LabelSearch) -> Self:
        return cls(search.area.root, wants_points="keypoints" in search.options.targets)

    @functools.cached_property
    def _lines(self) -> YoloLines:
        return YoloLines(dict(self.class_names), self.names_file, self.skeleton, self.point_width, self.wants_points)

    def parse(self, text: str, file: Entry) -> Value:
        return self._lines.objects(text, file.name)

    def notes(self, targets: list[Value]) -> LabelNotes:
        ids = [int(name) for target in targets for name in target.classes() if name.isdigit()]
        names = self.class_names or tuple((id, str(id)) for id in range(max(ids, default=-1) + 1))
        points = self.skeleton.names if self.skeleton else ()
        point_names = tuple((name, points) for _, name in names if points)
        declared = Declarations(unlisted=Objects(), keypoints=len(points), point_names=point_names)
        numbered = PointNames()
        numbered.add(shape for each in targets if isinstance(each, Objects) for shape in each.shapes)
        is_nameless = all(name == str(id) for id, name in names)
        declared = replace(numbered.added_to(declared), has_nameless_classes=is_nameless)
        notes = annotation_notes(type(self), "", declared, ((name, id) for id, name in names if name))
        if any(isinstance(each, Objects) and each.shapes and not each.is_relative for each in targets):
            return replace(notes, inferred=(("Labels", "DOTA text files"),))  # their lines name the classes
        return replace(notes, inferred=(*notes.inferred, ("Class names", self.names_file or "none were found")))


def _class_names(description: dict[str, Any]) -> tuple[tuple[int, str], ...]:
    """Raises ValueError."""
    names = description.get("names")
    if not names:
        names = list(map(str, range(min(MOST_CLASSES, *_whole_numbers(description, "nc") or [0]))))
    if isinstance(names, list):
        names = dict(enumerate(names))
    numbered = names.items() if isinstance(names, dict) else ()
    if not numbered or not all(isinstance(name, str) and str(id).isdigit() for id, name in numbered):
        raise ValueError("its names are neither a list, nor a map from ids to names")
    return tuple((int(id), class_name(name)) for id, name in numbered)


def _point_names(description: dict[str, Any], points: int) -> list[str]:
    """Their numbers, unless kpt_names has a name for each."""
    names = description.get("kpt_names")
    if isinstance(names, dict):
        names = next(iter(names.values()), None)
    if isinstance(names, list) and len(names) == points and all(isinstance(name, str) for name in names):
        return names
    return list(map(str, range(points)))


def _describes_a_dataset(description: dict[str, Any]) -> bool:
    """A model's file has classes too."""
    return bool(description.keys() & {"names", "nc"}) and "backbone" not in description


def _splits(description: dict[str, Any], file: LabelFile, search: LabelSearch) -> tuple[tuple[str, str], ...] | None:
    """Paths are often wrong by ../, or are another machine's, so the longest end of each that exists counts."""
    root, found = search.input.root, dict[str, str]()
    top = root.url.rstrip("/") + "/"
    homes = [f"{file.folder.url}/".removeprefix(top)] if f"{file.folder.url}/".startswith(top) else []
    for key in ("test", "validation", "valid", "val", "train"):  # training comes last, and so wins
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
