"""Stops a build that would write its images twice, since INPUT holds the dataset in two formats or versions."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from os.path import commonprefix

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.listing import LabelNotes
from shardwright.core.splits import split_in
from shardwright.discovery.file_sample import CLAIMED, FileSample, spread
from shardwright.discovery.places import Places
from shardwright.labels.base import LabelSearch
from shardwright.labels.folders import parts_of
from shardwright.labels.search_area import is_format_folder, stem_of
from shardwright.storage.base import Folder

_MOST_EXPORTS, _COMPARED = 12, 8


def check_repeated_exports(
    sample: FileSample, places: Places, notes: Sequence[LabelNotes], search: LabelSearch
) -> None:
    """Raises UsageError. A split that repeats another is the data's own fault, which a warning tells."""
    if search.options.drop_duplicates or search.source.names:
        return
    root, exports = search.source.root, _by_export(sample.named(CLAIMED))
    for one, other in combinations(exports if len(exports) <= _MOST_EXPORTS else (), 2):
        if not (copies := _copies(exports[one], exports[other], root)):
            continue
        nameless, sizes = {each.declared.scope for each in notes if each.declared.has_nameless_classes}, Counter[str]()
        for place, images in places.counts.items():
            sizes.update({top: images for top in exports if place.has_label and f"{place.folder}/".startswith(top)})
        likeliest = sorted(exports, key=lambda top: (-sizes[top], top in nameless))
        raise UsageError(
            f"{root.real_path(copies[0])} is also {copies[1]}, and other images would be written twice too.",
            *(Candidate(input=root.real_path(top.rstrip("/"))) for top in likeliest[:3]),
            Candidate(drop_duplicates=True),
        )


def _by_export(images: Sequence[str]) -> dict[str, dict[str, str]]:
    """The images of each folder where their paths part, by their names without an export's checksum."""
    paths, found = list(map(parts_of, images)), defaultdict[str, dict[str, str]](dict)
    depth = len(commonprefix([path[:-1] for path in paths]))  # noqa: RUF071  # part by part
    for image, path in zip(images, paths, strict=True):
        if len(path) > depth + 1 and not (split_in(path[depth]) or is_format_folder(path[depth])):
            found["/".join((*path[: depth + 1], ""))][re.sub(r"\.rf\.[0-9a-f]+$", "", stem_of(image))] = image
    return dict(sorted(found.items()))


def _copies(one: Mapping[str, str], other: Mapping[str, str], root: Folder) -> tuple[str, str] | None:
    """An example, if many files have the same name and size in both."""

    def size(name: str) -> int | None:
        return entry.size if (entry := root.stat(name)) else None

    shared = sorted(one.keys() & other.keys())
    if len(shared) < max(3, min(len(one), len(other)) / 4):
        return None
    compared = [(size(one[name]), size(other[name])) for name in spread(shared, _COMPARED)]
    if len(set(compared)) == 1 or any(mine != theirs for mine, theirs in compared):
        return None  # where all files have one size, it says nothing
    return one[shared[0]], other[shared[0]]
