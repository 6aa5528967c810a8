"""From pairs to groups, and what to drop from those."""

from collections import defaultdict
from collections.abc import Iterable

from shardwright.audits.pictures.observed import Image
from shardwright.model.disjoint_sets import DisjointSets
from shardwright.model.names import held_out_order

Group = list[Image]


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
    return held_out_order(image.split), image.filename, image.id


def _harm(group: Group) -> tuple[object, ...]:
    spoiled = held_out_order(group[0].split)[0] if spans_splits(group) else 5
    return spoiled, not labels_disagree(group), -len(group), _place(group[0])


def spans_splits(group: Group) -> bool:
    return group[0].split != group[-1].split


def labels_disagree(group: Group) -> bool:
    return len({image.label for image in group if image.label}) > 1


def to_exclude(groups: Iterable[Group]) -> list[Image]:
    """Each group is left in one split."""
    return [image for group in groups for image in group if image.split != group[0].split]
