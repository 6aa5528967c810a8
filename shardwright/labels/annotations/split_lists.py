"""Lists of each split's images, as VOC's ImageSets and Darknet's train.txt are."""

import os
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from shardwright.core.filenames import comparable, extension, without_extension
from shardwright.core.splits import is_split_name, split_kind
from shardwright.labels.annotations.base import parsing, read_text
from shardwright.labels.base import LabelSearch
from shardwright.labels.folders import Parts, parts_of
from shardwright.labels.search_area import SearchArea, folder_of, is_image, stem_of

_BOTH = "trainval"


class _Listed(NamedTuple):
    scope: str  # the folder that it speaks of
    path: Parts
    split: str


class SplitLists:
    def __init__(self, search: LabelSearch, task: str, named: Mapping[str, str]) -> None:
        """`task` is the folder in ImageSets. `named` gives the splits of lists that are not named after theirs."""
        self._by_stem = defaultdict[str, list[_Listed]](list)
        self._trained = set[str]()
        for area in dict.fromkeys((search.input, search.area)):
            for entry in area.everything:
                split = named.get(entry.name.rpartition("/")[2]) or stem_of(entry.name).lower()
                if extension(entry.name) == "txt" and (is_split_name(split) or split == _BOTH):
                    self._read(area, entry.name, split, task, search)

    def _read(self, area: SearchArea, name: str, split: str, task: str, search: LabelSearch) -> None:
        scope, is_voc, below = f"/{folder_of(name)}".lower().partition("/imagesets")
        if is_voc and below.strip("/") not in (task, ""):
            return
        with parsing(area.root, name):
            lines = [
                line.strip() for line in read_text(area.root, name, search.options)[0].splitlines() if line.strip()
            ]
        if not is_voc and not all(map(is_image, lines)):
            return
        scope = scope if is_voc and area.root == search.input.root else ""
        if lines and split_kind(split) in ("train", _BOTH):
            self._trained.add(scope)
        for line in lines:
            path = parts_of(without_extension(comparable(line)))
            self._by_stem[path[-1]].append(_Listed(scope, path, split))

    def split_of(self, image: str) -> str | None:
        """Empty where the lists do not say, and None for an image that they leave out."""
        path, place = parts_of(without_extension(comparable(image))), f"/{image.lower()}"

        def agreement(listed: _Listed) -> tuple[int, bool, bool]:
            shared = os.path.commonprefix([listed.path[::-1], path[::-1]])  # noqa: RUF071  # part by part
            # An image in two lists stays out of training.
            return len(shared), listed.split != _BOTH, split_kind(listed.split) != "train"

        if found := [each for each in self._by_stem.get(path[-1], ()) if place.startswith(f"{each.scope}/")]:
            return max(found, key=agreement).split.replace(_BOTH, "train")
        return None if any(place.startswith(f"{scope}/") for scope in self._trained) else ""
