"""Looks at the finished splits: which groups there are, and whether any spans two.

A group that the user named must not. Relatives may, in splits that we did not deal, and then that is a warning.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.hashing import hash64
from shardwright.core.relatives import (
    AUGMENTED,
    EXPORT,
    GROUP,
    GROUPS_TITLE,
    KINDS,
    NAMED_TITLE,
    PATIENT,
    group_key,
    kind_of,
)
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.splits import is_fold, is_training, split_kind, split_order
from shardwright.core.tally import Tally, counter, listed
from shardwright.core.text import count
from shardwright.splitting.groups import in_two_splits

AUGMENTED_FOLDS = (
    "Folds make every training image a validation image once, and the input has augmented copies. Build the folds from "
    "the original images, without --augment, and augment while you train."
)


class GroupRules(NamedTuple):
    named_by: str  # the flag, or nothing if any named groups are those that a dataset stores
    finds_groups: bool
    deals_splits: bool
    buckets: int
    unlabelled: frozenset[str] = frozenset()  # no score is taken on these splits, so they may share groups
    images: tuple[tuple[str, int], ...] = ()  # of each of the input's own splits
    may_have_keys: bool = True


class Sighting(Struct):
    key: str
    images: int = 0
    splits: dict[str, tuple[str, str]] = {}  # each with an image's name and group

    def add(self, split: str, example: tuple[str, str]) -> None:
        self.splits[split] = min(example, self.splits.get(split, example))


class _Sightings(dict[str, Sighting]):
    def __missing__(self, key: str) -> Sighting:
        return self.setdefault(key, Sighting(key))


def _keys(sample: Sample, rules: GroupRules) -> Iterator[str]:
    if sample.group and (rules.finds_groups or rules.named_by):
        yield group_key(sample.group)
    for key in sample.relatives:
        if key == AUGMENTED or (rules.finds_groups and kind_of(key) in KINDS):
            # cat/1.jpg and dog/1.jpg are exported under one name. Dealing them together is harmless, a warning wrong.
            is_by_class = key.startswith(EXPORT) and not sample.target.annotations()
            yield f"{key} {sample.target.classes()}" if is_by_class else key


def sightings(planned: Iterable[PlanItem], rules: GroupRules) -> Iterable[Sighting]:
    if not rules.may_have_keys:
        return ()
    found = _Sightings()
    for each in planned:
        if isinstance(each, Sample) and (each.group or each.relatives) and each.split not in rules.unlabelled:
            for key in _keys(each, rules):
                found[key].images += 1
                found[key].add(each.split, (each.name, each.group))
    return found.values()


def sighting_bucket(sighting: Sighting, rules: GroupRules) -> int:
    return hash64(0, "unit", sighting.key) % rules.buckets


@dataclass
class GroupCounts(Tally):
    """The counters are by the kind of key."""

    keys: Counter[str] = counter()
    groups: Counter[str] = counter()  # keys that several images have
    spanning: Counter[str] = counter()
    examples: list[tuple[str, str]] = listed()  # one of each kind that spans splits
    augmented: Counter[str] = counter()  # the splits with augmented records

    @classmethod
    def of(cls, pieces: Iterable[Sighting], rules: GroupRules) -> "GroupCounts":
        """Raises UsageError for a named group in two splits."""
        merged, counts = _Sightings(), cls()
        for piece in pieces:
            merged[piece.key].images += piece.images
            for split, example in piece.splits.items():
                merged[piece.key].add(split, example)
        if augmented := merged.pop(AUGMENTED, None):
            counts.augmented.update(augmented.splits.keys())
        for key in sorted(merged):
            counts._add(merged[key], rules)
        return counts.trimmed()

    def _add(self, found: Sighting, rules: GroupRules) -> None:
        kind = kind_of(found.key)
        self.keys[kind] += 1
        if found.images > 1 or kind == GROUP:
            self.groups[kind] += 1
        if len(found.splits) > 1:
            if kind == GROUP:
                raise _broken_group(found, rules)
            self.spanning[kind] += 1
            places = (f"{name} ({split})" for split, (name, _) in sorted(found.splits.items())[:2])
            self.examples.append((kind, " and ".join(places)))

    def trimmed(self) -> "GroupCounts":
        self.examples = sorted(dict(sorted(self.examples, reverse=True)).items())
        return self

    @property
    def _kinds(self) -> list[str]:
        """An id that every patient has is no group."""
        return [kind for kind in KINDS if self.groups[kind] and not (kind == PATIENT and self.keys[kind] == 1)]

    def inferred(self, rules: GroupRules) -> dict[str, str]:
        """Lines for the summary, by title."""
        lines = {}
        if named := self.groups[GROUP]:
            lines[NAMED_TITLE] = f"{named:,}, " + (f"by {rules.named_by}" if rules.named_by else "from the records")
        if self._kinds:
            lines[GROUPS_TITLE] = "; ".join(f"{self.groups[kind]:,} by {KINDS[kind]}" for kind in self._kinds)
        return lines

    def warnings(self, rules: GroupRules) -> Iterator[str]:
        for kind, example in self.examples:
            if kind in self._kinds:
                yield (
                    f"Relatives are in two splits, which flatters evaluation: {count(self.spanning[kind], 'group')} by "
                    f"{KINDS[kind]}, such as {example}. These splits came with the input or the dataset, so nothing "
                    "was moved. A new dataset, with a --split that names them all, keeps relatives together."
                )
        if rules.deals_splits and (held_out := sorted(name for name in self.augmented if not is_training(name))):
            yield (
                f"The input has augmented copies, and some are now in {', '.join(held_out)}. To evaluate on plain "
                "images, give --split and --augment to one build of the original files."
            )

    def check_folds(self, rules: GroupRules) -> None:
        if rules.deals_splits and any(map(is_fold, self.augmented)):
            raise UsageError(AUGMENTED_FOLDS)


def _dealt_anew(rules: GroupRules) -> list[Candidate]:
    """In the shares that the splits have now."""
    sizes = Counter[str]()
    for split, images in rules.images:
        if split not in rules.unlabelled:
            sizes["train" if is_fold(split) else split] += images
    if len(sizes) < 2:
        return []
    largest, *others = (split for split, _ in sizes.most_common())
    percents = {split: max(1, round(100 * sizes[split] / sizes.total())) for split in others}
    percents[largest] = 100 - sum(percents.values())
    shares = ",".join(f"{split}={percents[split] / 100:g}" for split in sorted(percents, key=split_order))
    return [Candidate("to deal them anew", split=shares)]


def _broken_group(found: Sighting, rules: GroupRules) -> UsageError:
    said = in_two_splits(found.key, found.splits)
    anew = _dealt_anew(rules)
    if rules.named_by:
        return UsageError(
            f"The input's own splits break {rules.named_by}. They put {said}.",
            *anew,
            Candidate("to keep them, and let groups span them", split_group=None, group_pattern=None),
        )
    splits = sorted({"train" if is_fold(name) else name for name in found.splits}, key=split_order)
    return UsageError(
        f"The records were built with groups, and their splits together put {said}. Deal them anew with a --split that "
        f"names {' and '.join(splits)}.",
        *anew,
        Candidate("to keep the splits as they are", split_group="none"),
    )


def check_no_hidden_training(splits: Collection[str], way_on: str = "") -> None:
    """Readers put the training split together from the folds, and would pass over one that stands beside them.

    `way_on` is for a command that cannot try its candidates.
    """
    folds = [name for name in splits if is_fold(name)]
    if folds and (beside := [name for name in splits if split_kind(name) == "train"]):
        raise UsageError(
            f"Some training images are in {count(len(folds), 'fold')}, and others in the split {beside[0]}, so readers "
            f"would give only a part of them. {way_on.format(folds=max(2, len(folds)))}".rstrip(),
            *([] if way_on else [Candidate("to deal them all into folds", folds=max(2, len(folds)))]),
        )
