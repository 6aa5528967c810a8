"""Lists of each split's images, such as VOC's ImageSets, Darknet's train.txt and Food-101's meta/test.txt."""

import io
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.filenames import IMAGE_EXTENSIONS, comparable, extension, without_extension
from shardwright.core.listing import SPLIT, ListingItem, Row
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.splits import held_out_order, split_in, split_in_path, split_kind
from shardwright.labels.annotations.base import AnnotationReader, parsing
from shardwright.labels.base import LabelFile, LabelSearch
from shardwright.labels.column_source import (
    BY_NAME,
    BY_PLACE,
    MOST_FACTS,
    Claim,
    Claimed,
    ClaimsOf,
    ColumnSource,
    Fact,
    Matches,
    may_have_many_namesakes,
)
from shardwright.labels.folders import Parts, parts_of
from shardwright.labels.search_area import SearchArea, folder_of, stem_of
from shardwright.sources.base import Branch
from shardwright.storage.base import Folder
from shardwright.storage.selection import Selection, select_files
from shardwright.tables import limits
from shardwright.tables.table import encoding_of

_TRAINED, _PARENT = "has training: ", "is a parent: "  # facts, of which the first kind must sort first
_BOTH = "trainval"
_MOST_LISTS = 60  # in one folder; more are a file for each image
_LABEL = re.compile(r"([^\s,;]+(\s+-?[0-9]+){0,2})?\s*")
_UNLISTED = "in no list of a split"
_NAME = re.compile(
    rf"""\s*["']?(.*?\.(?:{"|".join(IMAGE_EXTENSIONS)})|[^\s,;"']+)["']?(?:[\s,;]+(.*))?""", re.IGNORECASE
)


class SplitList(NamedTuple):
    file: LabelFile
    split: str
    scope: str  # the folder of INPUT that it speaks of, with a closing slash
    is_of_a_class: bool = False  # as VOC's cat_train.txt, whose lines end in 1 or -1


def find_split_lists(search: LabelSearch, labels: Sequence[ColumnSource], given: Folder | None) -> list["SplitLists"]:
    """One source for them all, or none. `given` is --splits-from."""
    options = search.options
    if options.splits_from == "none" or options.states_splits:
        return []
    found = _given_lists(given) if given else sorted(set(_lists_in(search, labels)), key=lambda each: each.file.path)
    return [SplitLists(name="lists of splits", lists=tuple(found))] if found else []


def _lists_in(search: LabelSearch, labels: Sequence[ColumnSource]) -> Iterator[SplitList]:
    scopes = {each.scope for each in labels if each.formats} or {f"{name}/" for name in search.source.names} or {""}
    if "" not in scopes:  # an input of class folders has no source
        scopes |= {f"{name}/" for name in search.source.names}
    for scope in sorted(scopes):
        own, below = [each for each in labels if each.scope == scope], scope.removesuffix("/")
        if described := [lists for each in own if (lists := each.split_lists()) is not None]:
            for path, split in (pair for lists in described for pair in lists.items()):
                yield _list_at(search.input.root, path, split, below)
            continue
        formats = [kind for each in own for kind in each.formats if issubclass(kind, AnnotationReader)]
        are_masks = bool(formats) and all(kind.is_of_masks for kind in formats)
        yield from _found_lists(search.within(below), "segmentation" if are_masks else "main")


def _list_at(root: Folder, name: str, split: str, scope: str, is_of_a_class: bool = False) -> SplitList:
    return SplitList(LabelFile(*root.sub(name).parent()), split, scope and f"{scope}/", is_of_a_class)


def _split_of(name: str) -> str:
    return _BOTH if _BOTH in stem_of(name).lower().replace("_", "") else split_in(stem_of(name))


def _given_lists(given: Folder) -> list[SplitList]:
    root, name = given.parent()
    names = [name]
    if not root.stat(name):
        selection = select_files(given, None, "Check --splits-from.")
        root, names = selection.root, [entry.name for entry in SearchArea(selection).everything]
    if odd := [name for name in names or [""] if not _split_of(name)]:
        raise UsageError(
            "--splits-from takes files with a word such as train, val or test in their names, unlike "
            f"{root.path(odd[0])}."
        )
    held_out = [name for name in names if split_kind(_split_of(name)) not in ("train", _BOTH)]
    if held_out and not any(root.read(name).strip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n") for name in held_out):
        raise UsageError(
            f"{root.path(held_out[0])} is empty, so all images would be written as train. Restore that list, or leave "
            "it out of --splits-from."
        )
    return [_list_at(root, name, _split_of(name), "") for name in names]


def _found_lists(search: LabelSearch, task: str) -> Iterator[SplitList]:
    """`task` is the folder in VOC's ImageSets."""
    images = search.input.first_stems
    for area in dict.fromkeys((search.input, search.area)):
        by_folder = defaultdict[str, list[str]](list)
        for entry in area.first_entries:
            if extension(entry.name) in ("txt", "lst") and _split_of(entry.name) and stem_of(entry.name) not in images:
                by_folder[folder_of(entry.name)].append(entry.name)
        for folder, names in by_folder.items():
            above, is_voc, below = f"/{folder}".lower().partition("/imagesets")
            if not is_voc:
                yield from _lists_of_names(area, names, search)
            elif below.strip("/") in (task, ""):
                scope = folder[: max(0, len(above) - 1)] if area.root == search.input.root else search.below
                plain = _plainly_named(names)
                yield from (_list_at(area.root, name, _split_of(name), scope, not plain) for name in plain or names)


def _plainly_named(names: list[str]) -> list[str]:
    return [name for name in names if stem_of(name).lower() == _split_of(name)]


def _lists_of_names(area: SearchArea, names: list[str], search: LabelSearch) -> list[SplitList]:
    """Nothing, unless they name an image."""
    if len(names) > _MOST_LISTS:
        return []
    lists = (_list_at(area.root, name, _split_of(name), search.below) for name in _plainly_named(names) or names)
    found = [each for each in lists if _holds_only_names(each, search)]
    stems = (path[-1] for each in found for path in _paths(each, search.options.label_encoding))
    return [] if search.input.first_stems.isdisjoint(stems) else found


def _holds_only_names(found: SplitList, search: LabelSearch) -> bool:
    """A class's number or name may follow each.

    Anything more is an annotation, and a table that is read has its own.
    """
    lines = SearchArea(Selection(found.file.folder)).head(found.file.name).decode(errors="replace").splitlines()[:20]
    matches = [_NAME.fullmatch(line) for line in lines[: -1 if len(lines) == 20 else None] if line.strip()]
    is_table = found.file in search.label_files
    return bool(matches) and all(match and (is_table or _LABEL.fullmatch(match[2] or "")) for match in matches)


def _paths(found: SplitList, encoding: str | None) -> Iterator[Parts]:
    with parsing(found.file.folder, found.file.name), found.file.folder.local_copy(found.file.name) as file:
        known = encoding_of(b"" if encoding else file.read(limits.DETECTED_BYTES + 1), encoding)
        file.seek(0)
        for line in io.TextIOWrapper(file, known.name, known.errors):
            match = _NAME.fullmatch(line.rstrip("\n").removeprefix("\ufeff"))
            if match and not line.startswith("# ") and not (found.is_of_a_class and match[2] == "-1"):
                yield tuple(part for part in _parts(match[1]) if part.strip(".")) or ("",)


def _parts(name: str) -> Parts:
    return tuple(without_extension(comparable(name)).split("/"))


def _shared(one: Parts, other: Parts) -> int:
    """How many of their last parts agree."""
    return len(os.path.commonprefix([one[::-1], other[::-1]]))  # noqa: RUF071  # part by part


@dataclass(frozen=True, kw_only=True)
class SplitLists(ColumnSource):
    """A claim is a line, and its detail the number of its list."""

    lists: tuple[SplitList, ...]
    trained: frozenset[str] = frozenset()  # the scopes that have a list for training
    parents: frozenset[str] | None = frozenset()  # the folders that lines end in; None where they are too many

    @property
    def rounds(self) -> Sequence[str]:
        return BY_PLACE, BY_NAME

    def list(self, branch: Branch, search: LabelSearch, *, to_the_bottom: bool) -> Iterator[Claim | Fact | Branch]:
        for number in map(int, branch.place or range(len(self.lists))):
            yield from self._lines(number, search) if to_the_bottom else [Branch(place=(number,))]

    def _lines(self, number: int, search: LabelSearch) -> Iterator[Claim | Fact]:
        own, parent = self.lists[number], ""
        for at, path in enumerate(_paths(own, search.options.label_encoding)):
            if not at and split_kind(own.split) in ("train", _BOTH):
                yield Fact(self.name, _TRAINED + own.scope)
            if len(path) > 1 and path[-2] != parent:
                yield Fact(self.name, _PARENT + (parent := path[-2]))
            yield Claim(self.name, "/".join(path), number)

    def likely_image(self, claim: Claim) -> str:
        return f"{claim.name}.png"  # its own extension is gone already

    def match(self, claims: Sequence[Claim], images: Sequence[Claimed], round: str) -> Matches:
        """An image takes the lines that agree with most of its path. A line may fit several images."""
        by_stem, found = defaultdict[str, list[Claim]](list), defaultdict[Claim, list[str]](list)
        for claim in claims:
            if round == BY_NAME or may_have_many_namesakes(claim.name):  # any other waits for its rivals
                by_stem[claim.name.rpartition("/")[2]].append(claim)
        for image in images:
            path = _parts(image.name)
            own = (each for each in by_stem.get(path[-1], ()) if image.name.startswith(self.lists[each.detail].scope))
            shared = {each: _shared(parts_of(each.name), path) for each in own}
            enough = max([*shared.values(), 1 if round == BY_NAME else 2])
            for claim in (each for each in shared if shared[each] == enough):
                found[claim].append(image.name)
        return ((claim, found.get(claim, ())) for claim in dict.fromkeys(claims))

    @property
    def has_facts(self) -> bool:
        return True

    def with_facts(self, facts: Sequence[str], search: LabelSearch) -> Self:
        trained = frozenset(fact.removeprefix(_TRAINED) for fact in facts if fact.startswith(_TRAINED))
        parents = frozenset(fact.removeprefix(_PARENT) for fact in facts if fact.startswith(_PARENT))
        return replace(self, trained=trained, parents=parents if len(facts) < MOST_FACTS else None)

    def read(self, rows: Sequence[Row], claims_of: ClaimsOf, search: LabelSearch) -> Iterator[ListingItem]:
        """A split that an annotation or a table states wins over the lists that were merely found."""
        for row in rows:
            if row.split and not search.options.splits_from:
                yield row
            elif (split := self._split_of(row.name, claims_of(row, self.name))) is None:
                yield row.with_columns({SPLIT: ""}).with_fault(Rejected(row.name, Reason.LEFT_OUT, _UNLISTED))
            else:
                yield row.with_columns({SPLIT: split}) if split else row

    def _split_of(self, image: str, lines: Sequence[Claim]) -> str | None:
        """Empty where the lists do not say, and None for an image that they leave out. Raises UsageError."""
        path, own = _parts(image), split_kind(split_in_path(folder_of(image)))
        is_in_listed_folder = len(path) > 1 and (self.parents is None or path[-2] in self.parents)

        def agreement(line: Claim) -> tuple[int, bool, bool, bool]:
            listed, split = parts_of(line.name), self.lists[line.detail].split
            shared, kind = _shared(listed, path), split_kind(split)
            # Where the folders of training and testing each number their images from 0, a bare name is in both.
            is_across = shared == 1 and bool(own) and (own == "test") != (kind == "test")
            is_elsewhere = (shared == 1 and len(listed) > 1 and is_in_listed_folder) or (is_across and own == "test")
            return 0 if is_elsewhere else shared, split != _BOTH, kind == own, not is_across

        best = max(map(agreement, lines), default=(0,))
        if not best[0]:
            is_left_out = own in ("", "train") and any(map(image.startswith, self.trained))
            return None if is_left_out else ""
        # An image in two lists stays out of training.
        found = (self.lists[int(line.detail)] for line in lines if agreement(line) == best)
        first, *others = sorted(found, key=lambda each: (held_out_order(each.split), each.file.path))
        if others and split_kind(first.split) != split_kind(others[-1].split) and self._has_several(others[-1].scope):
            raise UsageError(
                f"The lists of splits disagree: {image} is in {first.file.path} and in {others[-1].file.path}.",
                *(Candidate(splits_from=glob) for glob in self._sets_of_lists()),
                Candidate("to take no list", splits_from="none"),
            )
        return first.split.replace(_BOTH, "train")

    def _sets_of_lists(self) -> Sequence[str]:
        """A glob for each list of training, which takes those whose names differ from it only in the split."""
        training = (each.file for each in self.lists if split_kind(each.split) == "train" and not each.is_of_a_class)
        names = ((file.folder, re.sub("(?i)train(ing)?", "*", file.name)) for file in training)
        return sorted({folder.real_path(name) for folder, name in names if "*" in name})

    @property
    def whole_files(self) -> Sequence[str]:
        return [each.file.path for each in self.lists]

    def _has_several(self, scope: str) -> bool:
        """Lists for training, as the folds of a cross-validation are."""
        own = (each for each in self.lists if each.scope == scope and not each.is_of_a_class)
        return sum(split_kind(each.split) == "train" for each in own) > 1
