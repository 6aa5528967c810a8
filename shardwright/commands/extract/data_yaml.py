"""YOLO's data.yaml, and one more such file for each fold."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from shardwright.commands.extract.images import MASKS, ExtractCounts
from shardwright.commands.extract.plan import ExtractPlan
from shardwright.commands.extract.yolo_plan import YoloPlan
from shardwright.core.splits import is_fold, split_kind
from shardwright.core.text import printable
from shardwright.features.keys import IGNORE
from shardwright.features.shapes import skeleton_of

DATA_YAML = "data.yaml"


class Roles(NamedTuple):
    """The splits under each key of a YAML file."""

    train: list[str]
    val: list[str]
    test: list[str]


def roles_by_file(listing: ExtractPlan) -> dict[str, Roles]:
    """Ultralytics needs a val. Without such a split it gets the first fold, else test, else the training images."""
    labelled = listing.labelled_splits
    folds, test = list(filter(is_fold, labelled)), _of_kind("test", listing.splits)
    train, val = _of_kind("train", labelled), _of_kind("validation", labelled)
    files = {f"{fold}.yaml": Roles([*train, *(each for each in folds if each != fold)], [fold], test) for fold in folds}
    if folds and not val:
        return {DATA_YAML: files[f"{folds[0]}.yaml"], **files}
    others = [split for split in labelled if split not in train]
    return {DATA_YAML: Roles([*train, *folds], val or _of_kind("test", labelled) or others[:1] or train, test), **files}


def _of_kind(kind: str, splits: Iterable[str]) -> list[str]:
    return [split for split in splits if split_kind(split) == kind]


def yaml_files(plan: YoloPlan, listing: ExtractPlan, done: ExtractCounts) -> dict[str, bytes]:
    """They have no `path`, so Ultralytics looks beside the file, wherever the folder has been moved."""
    import yaml

    described = _objects(plan, done.point_names) if plan.has_objects else _masks(plan, done.mask_values)
    image = listing.manifest.features.image
    if image and image.is_deep and image.shape[2] not in (None, 1, 3):
        described["channels"] = image.shape[2]
    files = {}
    for name, roles in roles_by_file(listing).items():
        paths = {key: _paths(splits, listing) for key, splits in roles._asdict().items() if splits or key != "test"}
        files[name] = yaml.safe_dump(paths | described, sort_keys=False, allow_unicode=True).encode()
    return files


def _paths(splits: Sequence[str], listing: ExtractPlan) -> str | list[str]:
    paths = [f"images/{listing.folders[split]}" for split in splits]
    return paths[0] if len(paths) == 1 else paths


def _masks(plan: YoloPlan, values: Iterable[int]) -> dict[str, Any]:
    """A mask keeps its values, so each one up to the highest needs a name."""
    highest = max((id for id in (*plan.names, *values) if id < IGNORE), default=0)
    unnamed = {id: str(id) for id in values} | {0: "background"}
    names = {id: plan.names.get(id) or unnamed.get(id, f"unused id {id}") for id in range(max(1, highest) + 1)}
    return {"masks_dir": MASKS, "nc": len(names), "names": _printable(names)}


def _objects(plan: YoloPlan, point_names: Collection[tuple[int, tuple[str, ...]]]) -> dict[str, Any]:
    names = {plan.numbers[id]: name for id, name in plan.names.items()}
    described: dict[str, Any] = {"nc": len(names), "names": _printable(names)}
    if not plan.points:
        return described
    described["kpt_shape"] = [plan.points, 3]
    usable = [(id, own) for id, own in sorted(point_names) if id in plan.numbers and len(own) == plan.points]
    mirrors = {skeleton_of(own).mirrored for _, own in usable}
    if len(mirrors) == 1 and all(mirrors):  # without flip_idx, Ultralytics flips no image
        described["flip_idx"] = list(mirrors.pop())
    if usable:
        described["kpt_names"] = {plan.numbers[id]: list(map(printable, own)) for id, own in usable}
    return described


def _printable(names: Mapping[int, str]) -> dict[int, str]:
    return {id: printable(name) for id, name in names.items()}
