"""From pairs to groups, and what to drop from those."""

from collections import defaultdict
from collections.abc import Iterable

from shardwright.audits.pictures.observed import Image
from shardwright.model.names import split_kind

Group = list[Image]


class DisjointSets:
    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def root(self, member: int) -> int:
        while (parent := self._parents.get(member, member)) != member:
            self._parents[member] = member = self._parents.get(parent, parent)
        return member

    def are_joined(self, one: int, other: int) -> bool:
        return self.root(one) == self.root(other)

    def join(self, one: int, other: int) -> bool:
        """Whether they were apart."""
        one, other = self.root(one), self.root(other)
        if one != other:
            self._parents[max(one, other)] = min(one, other)
        return one != other


def worth(split: str) -> tuple[int, str]:
    """The split that it is most important to leave whole comes first."""
    return {"test": 0, "validation": 1, "train": 3}.get(split_kind(split), 2), split


def groups_of(matches: Iterable[tuple[Image, Image]]) -> list[Group]:
    """The worst first. An image stands in its group once, whichever of its augmented copies matched."""
    sets, images = DisjointSets(), dict[int, Image]()
    for pair in matches:
        sets.join(pair[0].origin, pair[1].origin)
        for image in pair:
            images[image.origin] = min(image, images.get(image.origin, image))
    groups = defaultdict[int, Group](list)
    for origin, image in images.items():
        groups[sets.root(origin)].append(image)
    return sorted((group for group in map(_distinct, groups.values()) if len(group) > 1), key=_harm)


def _distinct(group: Group) -> Group:
    """In anyone's records, those that look alike and share their split, name and label are one image's copies."""
    firsts = {(image.split, image.filename, image.label): image for image in sorted(group, reverse=True)}
    return sorted(firsts.values(), key=_place)


def _place(image: Image) -> tuple[object, ...]:
    return worth(image.split), image.filename, image.id


def _harm(group: Group) -> tuple[object, ...]:
    spoiled = worth(group[0].split)[0] if spans_splits(group) else 4
    return spoiled, not labels_disagree(group), -len(group), _place(group[0])


def spans_splits(group: Group) -> bool:
    return group[0].split != group[-1].split


def labels_disagree(group: Group) -> bool:
    return len({image.label for image in group if image.label}) > 1


def to_exclude(groups: Iterable[Group]) -> list[Image]:
    """Each group is left in one split."""
    return [image for group in groups for image in group if image.split != group[0].split]
