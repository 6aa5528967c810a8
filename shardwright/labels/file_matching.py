"""Which image a file belongs to, where each image has its own: a YOLO file, a mask, a caption or a partner.

A build pairs all such files in one way. A sample shows which, and the join then pairs them wherever they meet.
"""

import functools
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol, TypeAlias

from shardwright.core.filenames import comparable, without_extension
from shardwright.core.patterns import names_in, without_names
from shardwright.core.splits import is_split_name, split_in_path, split_kind
from shardwright.labels.column_source import BY_NAME, BY_PLACE
from shardwright.labels.folders import Parts, parts_of
from shardwright.labels.search_area import SearchArea, folder_of, signature, stem_of
from shardwright.labels.wildcards import Captures, InputGlobs, captured

Pairs: TypeAlias = Mapping[str, Sequence[str]]  # the images of each file that has any
_MOST_NAMESAKES = 50  # among more, a file needs its folders to find its image


class Naming(Protocol):
    """What a format says of the names of its files."""

    def image_stems(self, file: str) -> Sequence[str]:
        """The likeliest first."""

    def image_folder(self, folder: str) -> str: ...


@dataclass(frozen=True)
class Way(ABC):
    """The names of files are relative to the root of `area`, and those of images to INPUT."""

    area: SearchArea

    @property
    def rounds(self) -> Sequence[str]:
        return BY_PLACE, BY_NAME

    @property
    def gives_several(self) -> bool:
        """Whether several files for one image are to be expected, or are rivals."""
        return True

    def likely_image(self, file: str) -> str:
        return file

    @abstractmethod
    def pairs(self, files: Iterable[str], images: Sequence[str], round: str) -> Pairs: ...


@dataclass(frozen=True)
class ByName(Way):
    """The file is named after its image, and its folders say which of several of that name is meant."""

    naming: Naming
    named_by: Literal["name", "wildcard", "folder"] = "name"  # as a_mask.png, as a_P.png in *_P.png, as a/1.png
    place: int = 0  # which of a file's places is likeliest to be its image's
    is_mirrored: bool = False  # the files' folders repeat those of their images, so a/1.txt is never for b/1.jpg

    @property
    def gives_several(self) -> bool:
        return self.named_by == "folder"

    def likely_image(self, file: str) -> str:
        return "/".join((*self.places(file)[self.place], f"{self._stems(file)[0]}.png"))

    def _stems(self, file: str) -> Sequence[str]:
        if self.named_by == "folder":
            return [folder_of(file).rpartition("/")[2]]
        if self.named_by == "wildcard":
            return [self._captured(file).rpartition("/")[2]]
        return self.naming.image_stems(file)

    def _folder(self, file: str) -> str:
        return folder_of(folder_of(file)) if self.named_by == "folder" else self.naming.image_folder(folder_of(file))

    def _captured(self, file: str) -> str:
        """What the wildcards match, as a path."""
        found = captured(self.area.glob, self.area.relative(file)) or ()
        return "/".join(part for each in found for part in parts_of(each) if part)

    def places(self, file: str) -> tuple[Parts, Parts, Parts]:
        """The signature of its folder, of the part below the path that the user gave, and of what wildcards match."""
        folder = self._folder(file)
        below = _signature(self.area.relative(folder))
        if not self.area.glob or self.named_by == "folder":
            return _signature(folder), below, below
        return _signature(folder), below, _signature(folder_of(self._captured(file)))

    def pairs(self, files: Iterable[str], images: Sequence[str], round: str) -> Pairs:
        index = _Namesakes(images)
        return {file: found for file in files if (found := self._images_of(file, index, round))}

    def _images_of(self, file: str, index: "_Namesakes", round: str) -> Sequence[str]:
        stem = next((key for key in map(_folded, self._stems(file)) if key in index.by_stem), None)
        if stem is None:
            return ()
        places = self.places(file)
        usual = dict.fromkeys(places) if round == BY_NAME else [places[self.place]]
        found = _nearest(
            [image for each in usual for image in index.by_place.get((stem, each), ())], self._folder(file)
        )
        if not found and round == BY_NAME:
            found = self._only_namesake(file, stem, places[-1], index)
        # Letter case and the extension matter only where they tell images apart.
        return [image for image in found if stem_of(file) in (stem_of(image), image.rpartition("/")[2])] or found

    def _only_namesake(self, file: str, stem: str, place: Parts, index: "_Namesakes") -> list[str]:
        def possible(images: Sequence[str]) -> list[str]:
            few = images if len(images) <= _MOST_NAMESAKES else ()
            return [image for image in few if _may_share_a_split(image, file)]

        near = index.by_part.get((stem, place[-1]), ()) if place else index.by_stem[stem]
        found = [image for image in possible(near) if _is_among(place, _signature(folder_of(image)))]
        if not found and not self.is_mirrored:
            found = possible(index.by_stem[stem])
        return found if len(found) == 1 else []

    def fitted(self, pairs: Pairs) -> "ByName":
        """To the pairs of a sample."""
        seen = [(self.places(file), _signature(folder_of(images[0]))) for file, images in pairs.items()]
        place = max(range(3), key=lambda at: sum(places[at] == own for places, own in seen))
        is_mirrored = any(
            not all(map(is_split_name, places[-1])) and _is_among(places[-1], own) for places, own in seen
        )
        return replace(self, place=place, is_mirrored=is_mirrored)


class _Namesakes:
    def __init__(self, images: Iterable[str]) -> None:
        self.by_stem = defaultdict[str, list[str]](list)
        self.by_place = defaultdict[tuple[str, Parts], list[str]](list)
        for image in images:
            stem = _folded(without_extension(image.rpartition("/")[2]))
            self.by_stem[stem].append(image)
            self.by_place[stem, _signature(folder_of(image))].append(image)

    @functools.cached_property
    def by_part(self) -> dict[tuple[str, str], list[str]]:
        found = defaultdict[tuple[str, str], list[str]](list)
        for (stem, place), images in self.by_place.items():
            for part in set(place):
                found[stem, part] += images
        return found


def _nearest(images: list[str], folder: str) -> list[str]:
    """Those in that folder, or else those whose folder differs only at the top, as images/val from labels/val."""
    if len(images) < 2:
        return images
    beside = [image for image in images if folder_of(image) == folder]
    opposite = [image for image in images if "/" in folder and parts_of(folder_of(image))[1:] == parts_of(folder)[1:]]
    return beside or opposite or images


def _folded(stem: str) -> str:
    return comparable(stem).casefold()


@functools.lru_cache(4096)
def _signature(folder: str) -> Parts:
    return signature(_folded(folder))


def _is_among(folders: Parts, others: Parts) -> bool:
    remaining = iter(others)
    return all(folder in remaining for folder in folders)


def _may_share_a_split(one: str, other: str) -> bool:
    return len({split_kind(split_in_path(folder_of(name))) for name in (one, other)} - {""}) < 2


@dataclass(frozen=True)
class ByFolder(Way):
    """As NAME/masks/1.png belongs to the only image of NAME."""

    @property
    def rounds(self) -> Sequence[str]:
        return (BY_PLACE,)

    def pairs(self, files: Iterable[str], images: Sequence[str], round: str) -> Pairs:
        by_place = defaultdict(list)
        for image in images:
            by_place[_signature(folder_of(image))].append(image)
        only = {place: own for place, own in by_place.items() if len(own) == 1 and not all(map(is_split_name, place))}
        return {file: only[place] for file in files if (place := _signature(folder_of(file))) in only}


@dataclass(frozen=True)
class ByWildcards(Way):
    """A name that the files' glob shares with INPUT's matches the same text in both. So do their first unnamed
    wildcards, and so on.

    Later ones may differ as long as the earlier ones tell all images apart, which is how an image gets several files.
    """

    round: str
    input_globs: InputGlobs
    takes_braces: bool = True
    length: int = 0  # how many wildcards have to agree

    @property
    def rounds(self) -> Sequence[str]:
        return (self.round,)

    @functools.cached_property
    def shared(self) -> tuple[str, ...]:
        """The names that all the globs have."""
        others = [names_in(glob) for _, glob in self.input_globs]
        return tuple(name for name in names_in(self.area.glob) if all(name in names for names in others))

    def of_file(self, file: str) -> Captures:
        return captured(self.area.glob, self.area.relative(file), self.takes_braces, self.shared) or ()

    def of_image(self, image: str) -> Captures:
        for start, glob in self.input_globs:
            if image.startswith(start):
                return captured(glob, image.removeprefix(start), self.takes_braces, self.shared) or ()
        return ()

    def key(self, captures: Captures) -> str:
        return "\0".join(captures[: self.length])

    def pairs(self, files: Iterable[str], images: Sequence[str], round: str) -> Pairs:
        owners = defaultdict[str, dict[str, Captures]](dict)
        for image in images:
            if captures := self.of_image(image):
                owners[self.key(captures)][image] = captures
        clear = {key: list(own) for key, own in owners.items() if self._are_one(own)}
        keys = ((file, self.key(captures)) for file in files if (captures := self.of_file(file)))
        return {file: clear[key] for file, key in keys if key in clear}

    def _are_one(self, images: Mapping[str, Captures]) -> bool:
        """As a.jpg and a.png are, but no namesakes in two inputs."""
        inputs = {start for start, _ in self.input_globs for image in images if image.startswith(start)}
        return (len(set(images.values())) == 1 or self._is_all_of(self.length)) and len(inputs) == 1

    def possible(self, files: Sequence[str], images: Sequence[str]) -> Iterator["ByWildcards"]:
        """Those that tell these images apart, the strictest first."""
        has_braces = any(
            "{" in without_names(glob) for glob in (self.area.glob, *(glob for _, glob in self.input_globs))
        )
        for way in (self, replace(self, takes_braces=False)) if has_braces else (self,):
            distinct = set(map(way.of_image, images)) - {()}
            most = min(max(map(len, distinct), default=0), max((len(way.of_file(file)) for file in files), default=0))
            for length in range(most, max(0, len(self.shared) - 1), -1):
                if len({captures[:length] for captures in distinct}) < len(distinct) and not self._is_all_of(length):
                    break
                yield replace(way, length=length)

    def _is_all_of(self, length: int) -> bool:
        """Whether the files have names and no other wildcard, so that one may serve many images, as for a {scene}."""
        return length == len(self.shared) and not re.search(r"[*?[]", self.area.glob)

    def fitted(self, files: Sequence[str], images: Sequence[str]) -> tuple["ByWildcards", Pairs]:
        """The strictest that pairs any of a sample."""
        found = ((way, way.pairs(files, images, self.round)) for way in self.possible(files, images))
        return next(((way, pairs) for way, pairs in found if pairs), (replace(self, length=len(self.shared)), {}))
