"""The files among which annotations are looked for, and what the names of their folders say."""

import codecs
import contextlib
import functools
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from shardwright.core.errors import ForbiddenFileError, MissingFileError
from shardwright.core.filenames import IMAGE_EXTENSIONS, extension, is_hidden_or_system, without_extension
from shardwright.core.splits import SPLITS, decathlon_split, split_in, split_kind
from shardwright.core.vocabulary import (
    ANNOTATION_FOLDERS,
    hints_at_mask,
    is_batch,
    is_generic,
    is_side_folder,
    is_stage_of_labelling,
)
from shardwright.labels.folders import Parts, alike_splits, parts_of
from shardwright.storage import Entry, Folder
from shardwright.storage.selection import Selection, select_files

_SPLIT = rf"(?:{'|'.join(SPLITS)})[0-9]*"
_AROUND = rf"(?:{_SPLIT}[ _-]?)?(?:%s)(?:[ _-]?(?:{_SPLIT}|dir|json|xml|txt|t[rs]|va))*"
ANNOTATION_FOLDER = re.compile(_AROUND % ANNOTATION_FOLDERS, re.IGNORECASE)
_IMAGE_FOLDER = re.compile(
    _AROUND % "(?:jpeg|png)?images?|imgs?|frames|obj(?:_[a-z]+_data)?|data|default|imagesets|main|leftimg8bit",
    re.IGNORECASE,
)
# Looking at the first entries costs the same however large the dataset is.
_MOST_ENTRIES, _MOST_OTHER_FOLDERS, _MOST_FOLDERS, _DEEPEST = 2000, 3, 80, 5
_MOST_EXPORTS = 100
_DESCRIPTION = re.compile(r"(?i).*\.(json|xml|csv|ya?ml|names)|(classes|labels|labelmap|train|val)\.txt")
_USUAL_FILES = (
    "_annotations.coco.json",
    "_annotations.csv",
    "_classes.csv",
    "annotations.json",
    "annotations.xml",
    "result.json",
)
_USUAL_FOLDERS = ("annotations", "labels", "masks")


def is_format_folder(name: str) -> bool:
    """Whether an export has such a folder whatever its classes are."""
    return bool(
        ANNOTATION_FOLDER.fullmatch(name) or _IMAGE_FOLDER.fullmatch(name) or re.fullmatch(_SPLIT, name.lower())
    )


def _is_telling(folder: str) -> bool:
    is_about_splits = split_in(folder) or re.search("(?i)meta|split|list", folder)
    return is_format_folder(folder) or hints_at_mask(folder) or bool(is_about_splits)


def _unlikeliness(folder: str) -> int:
    """That it holds the dataset, among the other folders of a project."""
    if is_side_folder(folder):
        return 2
    return 0 if re.search("(?i)data|image|yolo|coco|voc", folder) else 1


def _split_of(format_folder: str) -> str:
    """Its split may be run together with the rest, as in CamVid's trainannot."""
    if split := decathlon_split(format_folder):
        return split_kind(split)
    found = re.search("|".join(sorted(SPLITS, key=len, reverse=True)), format_folder.lower())
    return split_kind(found[0]) if found else ""


def signature(folder: str) -> tuple[str, ...]:
    """The same for a folder of images and the folder of their annotations."""
    parts = (_split_of(part) if is_format_folder(part) else part.lower() for part in parts_of(folder))
    return tuple(filter(None, parts))


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def stem_of(name: str) -> str:
    own = name.rpartition("/")[2]
    return own[: -len(".nii.gz")] if extension(own) == "nii.gz" else own.rpartition(".")[0] or own


def named_stem(file: str) -> str:
    """That of the image which a file is named after: a for a.txt and a.jpg.txt, and a.mp4 for a.mp4.txt."""
    stem = stem_of(file)
    return without_extension(stem) if is_image(stem) else stem


def is_image(name: str) -> bool:
    return extension(name) in IMAGE_EXTENSIONS


def is_among_annotations(name: str) -> bool:
    """Whether the nearest folder that tells is one of annotations, and not of images."""
    return _holds_annotations(folder_of(name))


@functools.lru_cache(1024)
def _holds_annotations(folder: str) -> bool:
    telling = (
        part
        for part in reversed(parts_of(folder))
        if ANNOTATION_FOLDER.fullmatch(part) or _IMAGE_FOLDER.fullmatch(part)
    )
    return bool(ANNOTATION_FOLDER.fullmatch(next(telling, "")))


@dataclass(frozen=True)
class SearchArea:
    selection: Selection
    below: str = ""  # the one folder or file that it starts from

    @property
    def root(self) -> Folder:
        return self.selection.root

    @functools.cached_property
    def glob(self) -> str:
        """As the user gave it, from `below` on."""
        return "/".join(parts_of(self.selection.pattern)[len(parts_of(self.below)) :])

    def relative(self, name: str) -> str:
        return name[len(self.below) :].lstrip("/")

    def file(self, name: str) -> tuple[Folder, str]:
        return self.root.sub(name).parent()

    def head(self, name: str, size: int = 4096) -> bytes:
        try:
            with self.root.open(name) as file:
                return file.read(size).removeprefix(codecs.BOM_UTF8)
        except (ForbiddenFileError, MissingFileError):
            return b""

    @functools.cached_property
    def first_entries(self) -> list[Entry]:
        """Some files of each folder that is likely to matter."""
        if self.below and (only := self.root.stat(self.below)):
            return [only]
        files, waiting = [], deque([self.below])
        for _ in range(_MOST_FOLDERS):
            if not waiting:
                break
            entries = self._some_children(waiting.popleft())
            files += [entry for entry in entries if not entry.is_folder]
            folders = [entry.name for entry in entries if entry.is_folder and entry.name.count("/") < _DEEPEST]
            others = [name for name in folders if not _is_telling(name.rpartition("/")[2])]
            others.sort(key=lambda name: _unlikeliness(name.rpartition("/")[2]))
            waiting.extend(name for name in folders if name not in others[_MOST_OTHER_FOLDERS:])
        return files

    @functools.cached_property
    def first_stems(self) -> frozenset[str]:
        """Of the images among `first_entries`."""
        return frozenset(stem_of(entry.name) for entry in self.first_entries if is_image(entry.name))

    def _some_children(self, folder: str) -> list[Entry]:
        prefix, found = f"{folder}/" if folder else "", []
        with contextlib.suppress(ForbiddenFileError):
            found = list(islice(self.root.children(folder), _MOST_ENTRIES))
        if len(found) == _MOST_ENTRIES:
            found += filter(None, (self.root.stat(prefix + name) for name in _USUAL_FILES))
            found += [
                Entry(prefix + name, is_folder=True)
                for name in _USUAL_FOLDERS
                if self.root.sub(prefix + name).is_folder()
            ]
        return sorted({entry for entry in found if self._takes(entry)}, key=lambda entry: entry.name)

    def walk(self, folder: str = "") -> Iterator[Entry]:
        """All the files below one of its folders, or all that it has. They are streamed in any order."""
        if not folder and self.below and (only := self.root.stat(self.below)):
            return iter([only])
        if self.root.is_remote:
            return filter(self._takes, self.root.walk(folder or self.below))
        return self.root.descend(folder or self.below, self._takes)

    def children(self, folder: str = "") -> Iterator[Entry]:
        """As `walk`, but the files and folders of one level."""
        if not folder and self.below and (only := self.root.stat(self.below)):
            return iter([only])
        return filter(self._takes, self.root.children(folder or self.below))

    @functools.cached_property
    def everything(self) -> list[Entry]:
        """For an area that cannot grow with the dataset."""
        return sorted(self.walk(), key=lambda entry: entry.name)

    def name_of(self, root: Folder, name: str) -> str | None:
        """What a file of that folder is called here. None if it is not in the area."""
        own = name if root == self.root else self.root.name_of(root.real_path(name))
        if own is None or (self.below and not f"{own}/".startswith(f"{self.below}/")):
            return None
        return own if self.selection.includes(own) else None

    def export_folders(self) -> list[str]:
        """The folders side by side that could each be an export, since nothing around them speaks of them all."""
        folder = self.below
        for _ in range(_DEEPEST):
            entries = self._some_children(folder)
            names = [entry.name.rpartition("/")[2] for entry in entries]
            if any(is_format_folder(name) or _DESCRIPTION.fullmatch(name) or is_image(name) for name in names):
                break
            if len(folders := [entry.name for entry in entries if entry.is_folder]) != 1:
                are_splits = all(split_in(name.rpartition("/")[2]) for name in folders)
                return [] if are_splits or len(folders) > _MOST_EXPORTS else folders
            (folder,) = folders
        return []

    def _takes(self, entry: Entry) -> bool:
        is_wanted = self.selection.includes(entry.name, entry.is_folder)
        return is_wanted and not entry.fault and not any(map(is_hidden_or_system, entry.name.split("/")))


def area_at(given: Folder, input: Selection, flag: str = "--annotations") -> SearchArea:
    """For a path that the user gave. Names below INPUT stay relative to it, and others start with their own folder."""
    parent, name = given.parent()
    is_file = bool((not given.is_remote or given.url.count("/") > 2) and parent.stat(name))
    found = Selection(parent) if is_file else select_files(given, None, f"Check {flag}.")
    if is_file and extension(name) in ("yaml", "yml", "data"):  # these only describe the files around them
        is_file = False
    start, inside = found.root.path(name) if is_file else found.root.url, input.root.url.rstrip("/") + "/"
    if f"{start}/".startswith(inside):
        root, below = input.root, start[len(inside) :]
    elif found.root.is_remote and found.root.url.count("/") == 2:
        root, below = found.root, name if is_file else ""
    else:
        root = found.root.parent()[0]
        below = start[len(root.url.rstrip("/")) + 1 :]
    pattern = "/".join([*["*"] * len(parts_of(below)), found.pattern]) if found.pattern else ""
    return SearchArea(Selection(root, pattern, input.skipped if root == input.root else ""), below)


def has_class_folders(images: Iterable[str]) -> bool:
    """Whether images lie in two or more folders that no export would have made. A few strays do not count."""
    sizes = defaultdict[Parts, Counter[str]](Counter)
    for folder, found in Counter(map(folder_of, images)).items():
        parts = [part for part in parts_of(folder) if not re.fullmatch(_SPLIT, part.lower())]
        if parts and not any(map(is_format_folder, parts)) and not is_side_folder(parts[-1]):
            sizes[tuple(parts[:-1])][parts[-1]] += found
    for siblings in sizes.values():
        names = [name for name, size in siblings.items() if 10 * size > max(siblings.values())]
        names = [name for name in names if not (is_batch(name) or is_generic(name) or is_stage_of_labelling(name))]
        if len(names) > 1 and not all(map(split_in, names)) and len(alike_splits(names)) < len(names):
            return True
    return False
