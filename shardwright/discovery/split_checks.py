"""Stops a build in which folders that may be splits would become classes, or end in train."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.splits import is_split_name, is_training, split_in, split_in_path, split_kind
from shardwright.core.text import some_of
from shardwright.labels.folders import CONTAINER, FolderLayout, Parts, children_of
from shardwright.labels.search_area import is_format_folder

_GLUED = re.compile("(?i)^(train|test|valid|val|eval)|(train|test)$")
_HELD_OUT = re.compile("(?i)hold|held|pred|query|gallery|unseen|public|private|challenge|extern|check|infer")


def check_split_words(layout: FolderLayout, folders: Collection[str], are_classes: bool, where: str) -> None:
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
                f"The folders {some_of(names, len(names), 6)} in {where} may be splits.",
                *siblings.readings(names, are_classes),
            )


def _split_words(names: Collection[str]) -> dict[str, str]:
    """A word that is run together with other letters counts among a few folders, unlike valley among many."""
    words = {name: split_in(name) for name in names}
    glued = {name: found[0].lower() for name in names if not words[name] and (found := _GLUED.search(name))}
    kinds = {split_kind(word) for word in (*words.values(), *glued.values()) if word}
    if len(names) <= 4 and (len(kinds) > 1 or "test" in kinds):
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
            others = [name for name in unnamed if not is_format_folder(name)]
            return has_held_out or bool(others and any(map(is_split_name, names)))
        if len(names) == 1:
            return False
        if has_held_out and 4 * len(words) >= len(names):
            return True
        if any(is_split_name(name) and not is_training(name.lower()) for name in words):
            return True
        return any(len(self._below(name)) > (0 if len(names) == 2 else 1) for name in words)

    def readings(self, names: list[str], are_classes: bool) -> Iterator[Candidate]:
        words = _split_words(names)
        labels = self._labels(words) if are_classes else {}
        for when, splits in _ways_to_split(words):
            pairs = (name if split == name else f"{name}={split}" for name, split in splits.items())
            yield Candidate(when, split_folders=",".join(pairs), **labels)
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


def _ways_to_split(words: Mapping[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    """The split of each folder, the likeliest first, after the words that tell the readings apart."""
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
    if own and (len(named) == 1 or all(map(_HELD_OUT.search, others))):
        yield "", dict(sorted((named | own).items()))
    yield "without the others" if others else "", named
    if others:
        yield "", dict(sorted(as_training.items()))
