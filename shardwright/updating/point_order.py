"""--update: each keypoint keeps its place among an object's points, as a class keeps its id."""

from dataclasses import replace

from msgspec import structs

from shardwright.dataset.manifest import Manifest
from shardwright.discovery.profile import InputProfile
from shardwright.features.objects import Objects

_Names = tuple[str, ...]


def keeping_point_order(profile: InputProfile, old: Manifest) -> InputProfile:
    labels, before = profile.labels, getattr(old.features.get(Objects.kind), "point_names", {})
    names = {name: _continued(before.get(labels.mapped(name), ()), own) for name, own in labels.point_names.items()}
    if names == labels.point_names:
        return profile
    most = max(labels.keypoints, *map(len, names.values()))
    return replace(profile, labels=structs.replace(labels, point_names=names, keypoints=most))


def _continued(old: _Names, now: _Names) -> _Names:
    """New points come last. One that was merely renamed is left where it is."""
    if all(old.index(name) == place for place, name in enumerate(now) if name in old):
        return now
    return tuple(dict.fromkeys((*old, *now)))
