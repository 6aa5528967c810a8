"""What must be settled for the whole dataset before any YOLO file is written: the task, and the classes' numbers."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from shardwright.commands.extract.options import YOLO_TASKS
from shardwright.commands.extract.safe_names import class_folders
from shardwright.core.errors import UsageError
from shardwright.dataset.info import count_classes
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.records import Record
from shardwright.dataset.shards import SplitShards
from shardwright.dataset.statistics import identify
from shardwright.features.base import Target
from shardwright.features.keys import CLASS_MASK, CORNER_X, INSTANCE_MASK, POINT_X, XMIN
from shardwright.features.schema import Features

CLASSES = "classes"
_ROLES = {
    "keypoints": POINT_X,
    "instances": INSTANCE_MASK,
    "oriented-boxes": CORNER_X,
    "boxes": XMIN,
    "segmentation": CLASS_MASK,
}


@dataclass(frozen=True)
class YoloPlan:
    target: str  # one of --targets, or CLASSES
    names: dict[int, str]  # by the records' ids, in their order
    points: int = 0  # of each object
    others: tuple[str, ...] = ()  # the targets that the records have too

    @property
    def task(self) -> str:
        return YOLO_TASKS.get(self.target, "classify")

    @property
    def has_objects(self) -> bool:
        return self.target not in (CLASSES, "segmentation")

    @functools.cached_property
    def numbers(self) -> dict[int, int]:
        """By the records' ids. YOLO counts from 0 and allows no gap."""
        return {id: number for number, id in enumerate(self.names)}

    @functools.cached_property
    def folders(self) -> dict[int, str]:
        return class_folders(self.names)


def plan_yolo(
    splits: Mapping[str, tuple[SplitShards, Manifest]], features: Features, wanted: str | None, url: str
) -> YoloPlan:
    """Raises UsageError for records that YOLO's folders have no place for."""
    roles = {role for each in features.targets for role in each.keys}
    points = max(_points_in(*split) for split in splits.values()) if POINT_X in roles else 0
    held = [name for name in YOLO_TASKS if _ROLES[name] in roles and (points or name != "keypoints")]
    if wanted and wanted not in held:
        way_on = f"Choose from {', '.join(held)}" if held else "Leave it out"
        raise UsageError(f"--targets {wanted}: the records of {url} hold none. {way_on}.")
    if not held and not (features.target and _is_one_class(features.target)):
        raise UsageError(
            f"YOLO's folders hold objects, masks or one class for each image, and the records of {url} have none of "
            "those. Leave out --format yolo, and the labels go into metadata.csv."
        )
    target = wanted or next(iter(held), CLASSES)
    names = {id: name for shards, _ in splits.values() for id, name in count_classes(shards)[0].items()}
    others = [name for name in held if name != target and (name != "boxes" or target == "segmentation")]
    return YoloPlan(target, dict(sorted(names.items())), points if target == "keypoints" else 0, tuple(others))


def _points_in(shards: SplitShards, manifest: Manifest) -> int:
    """In a dataset of ours, all objects have as many."""
    counts = _point_counts(shards, manifest.features) if manifest.features.target else iter(())
    return max(counts, default=0) if manifest.is_opaque else next(counts, 0)


def _point_counts(records: Iterable[bytes], features: Features) -> Iterator[int]:
    for record in records:
        values = Record(identify(record)[1], features).values(features.target)
        if objects := len(values.get(XMIN, ())):
            yield len(values.get(POINT_X, ())) // objects


def _is_one_class(target: Target) -> bool:
    label = target.fields.get("label")
    return bool(label and label.type == "int64" and not label.is_list)
