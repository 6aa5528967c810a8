"""Stops a build in which folders that may be splits would become classes, or end in train."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.patterns import literal
from shardwright.core.splits import is_split_name, is_training, split_in, split_in_path, split_kind, split_meant
from shardwright.core.text import some_of
from shardwright.discovery.file_sample import CLAIMED, FileSample
from shardwright.labels.base import LabelSearch
from shardwright.labels.folders import CONTAINER, FolderLayout, Parts, children_of, parts_of
from shardwright.labels.search_area import folder_of, is_format_folder, stem_of
from shardwright.sources.base import Source
from shardwright.storage.base import Folder

_GLUED = re.compile("(?i)^(train|test|valid|val|eval)|(train|test)$")
_FEW_FOLDERS = 4
_HELD_OUT = re.compile("(?i)hold|held|pred|query|gallery|unseen|public|private|challenge|extern|check|infer")


def check_split_words(layout: FolderLayout, folders: Collection[str], are_classes: bool, source: Source) -> None:
    """`folders` hold the images whose split nothing but their folder tells. Raises UsageError."""
    trained = [folder for folder in folders if split_kind(layout.split_of(folder)) in ("train", "")]
    children, everything = children_of(trained), children_of(folders)
    unnamed = children_of(folder for folder in trained if not split_in_path(folder))
    for parent in sorted(children):
        if any(is_split_name(part) or part in layout.splits for part in parent):
            continue  # below a split's folder, train is a vehicle
        siblings = _Siblings(layout, parent, children)
        if siblings.are_doubtful(unnamed.get(parent, ())):
            names = sorted(everything[parent])
            raise UsageError(
                f"The folders {some_of(names, len(names), 6)} in {source} may be splits.",
                *siblings.readings(names, are_classes, source.root),
            )


def check_pooled_images(sample: FileSample, layout: FolderLayout, stated: Collection[str], search: LabelSearch) -> None:
    """Raises UsageError where annotated images outside the splits, which would be trained on, are held out too.

    `stated` are the folders whose images get their split from a list or an annotation file.
    """

    def size(name: str) -> int | None:
        return entry.size if (entry := search.source.root.stat(name)) else None

    images = sample.named(CLAIMED)
    held_out = {stem_of(name): name for name in images if not is_training(layout.split_of(folder_of(name)))}
    pooled = [name for name in images if stem_of(name) in held_out and not split_in_path(folder_of(name))]
    pooled = [name for name in pooled if folder_of(name) not in stated]
    pooled = [name for name in pooled if is_training(layout.split_of(folder_of(name)))][:8]
    if len(pooled) > 1 and all(size(name) == size(held_out[stem_of(name)]) for name in pooled):
        folders = {part for name in images for part in parts_of(folder_of(name)) if split_in(part)}
        copy = held_out[stem_of(pooled[0])]
        exports = Counter(_export_of(name) for name in images if not is_training(layout.split_of(folder_of(name))))
        export = exports.most_common(1)[0][0]
        raise UsageError(
            f"{search.source.root.real_path(pooled[0])} lies outside the splits and would be trained on, but it is "
            f"also {copy}.",
            *([Candidate(input=search.source.root.real_path(export))] if export else []),
            Candidate(split_folders=_as_flag({name: split_in(name) for name in sorted(folders)})),
            Candidate(drop_duplicates=True),
        )


def _export_of(image: str) -> str:
    """The folder that holds its split, with any labels beside."""
    above = list(takewhile(lambda name: not split_in(name), parts_of(folder_of(image))))
    return "/".join(above[:-1] if above and is_format_folder(above[-1]) else above)


def one_of(names: Sequence[str]) -> str:
    """As a part of a glob."""
    return literal(names[0]) if len(names) == 1 else "{" + ",".join(map(literal, names)) + "}"


def _as_flag(splits: Mapping[str, str]) -> str:
    return ",".join(name if split == name else f"{name}={split}" for name, split in splits.items())


def _split_words(names: Collection[str]) -> dict[str, str]:
    """A word that is run together with other letters counts among a few folders, unlike valley among many."""
    words = {name: split_in(name) for name in names}
    meant = {name: split_meant(name) for name in names}
    if len(names) <= _FEW_FOLDERS and any(map(is_training, meant.values())) and len(set(meant.values()) - {""}) > 1:
        words = meant
    glued = {name: found[0].lower() for name in names if not words[name] and (found := _GLUED.search(name))}
    kinds = {split_kind(word) for word in (*words.values(), *glued.values()) if word}
    if len(names) <= _FEW_FOLDERS and (len(kinds) > 1 or "test" in kinds):
        return words | glued
    return words


@dataclass(frozen=True)
class _Siblings:
    """The folders in `parent` whose images would be trained on."""

    layout: FolderLayout
    parent: Parts
    children: Mapping[Parts, set[str]]

    def _below(self, name: str) -> set[str]:
        return {each for each in self.children.get((*self.parent, name), ()) if not CONTAINER.fullmatch(each)}

    def are_doubtful(self, unnamed: Collection[str]) -> bool:
        """`unnamed` are those with images whose whole path names no split."""
        names = self.children[self.parent]
        words = {name: word for name, word in _split_words(names).items() if word}
        if not self.layout.splits.keys().isdisjoint(names):  # the others are rejects, unless they are splits too
            return any(name not in self.layout.splits for name in words)
        has_held_out = not all(map(is_training, words.values()))
        if self.layout.has_splits_anywhere:
            return has_held_out or bool(unnamed and any(map(is_split_name, names)))
        if len(names) == 1:
            return False
        if has_held_out and 4 * len(words) >= len(names):
            return True
        if any(is_split_name(name) and not is_training(name.lower()) for name in words):
            return True
        return any(len(self._below(name)) > (0 if len(names) == 2 else 1) for name in words)

    def readings(self, names: list[str], are_classes: bool, root: Folder) -> Iterator[Candidate]:
        words = _split_words(names)
        others = [name for name in names if not words[name]]
        if are_classes and len(others) > 1 and not any(map(self._below, names)):
            glob = "/".join((*map(literal, self.parent), one_of(others)))
            yield Candidate("for the other folders alone", input=root.real_path(glob))
        labels = self._labels(words) if are_classes else {}
        are_unlike = any(map(self._below, names)) and not any(map(self._below, others))
        for when, splits in _ways_to_split(words, are_unlike):
            yield Candidate(when, split_folders=_as_flag(splits), **labels)
        if sum(map(is_split_name, names)) < 2 or not are_classes:
            yield Candidate("if they are classes" if are_classes else "if all are for training", splits_from="none")

    def _labels(self, words: Mapping[str, str]) -> dict[str, str]:
        """Where no other folder can be the class, the rest of their names may be, as in trainA and testB."""
        has_classes_above = any(len(self.children[self.parent[:depth]]) > 1 for depth in range(len(self.parent)))
        if has_classes_above or any(map(self._below, words)):
            return {}
        rests = {re.sub(f"(?i){word}", "", name).strip(" ._-") for name, word in words.items() if word} - {""}
        if len(rests) < 2 or 2 * len(rests) > len(words):
            return {}
        return {"label_pattern": f"({'|'.join(map(re.escape, sorted(rests)))})[^/]*/[^/]*$"}


def _ways_to_split(words: Mapping[str, str], are_unlike: bool) -> Iterator[tuple[str, dict[str, str]]]:
    """The split of each folder, the likeliest first, after the words that tell the readings apart.

    `are_unlike` says that the folders without a split's word lack the class folders of the others.
    """
    named = {name: word for name, word in words.items() if word}
    others = [name for name in words if name not in named]
    as_training = named | dict.fromkeys(others, "train")
    if not any(map(is_training, named.values())):
        yield "", dict(sorted(as_training.items()))
        return
    plain = {name: word for name, word in named.items() if is_split_name(name)}
    if (
        len(plain) > 1
        and plain != named
        and set(map(split_kind, named.values())) == set(map(split_kind, plain.values()))
    ):
        yield "without the others", plain
    own = {name: re.sub("[^a-z0-9]+", "_", name.lower()).strip("_") for name in others}
    if own and ((len(named) == 1 and not are_unlike) or all(map(_HELD_OUT.search, others))):
        yield "", dict(sorted((named | own).items()))
    yield "without the others" if others else "", named
    if others:
        yield "", dict(sorted(as_training.items()))
