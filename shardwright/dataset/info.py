"""`shardwright.info`: what a training script must know before it reads a record."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from shardwright.core.splits import is_training
from shardwright.dataset.files import dataset_folder
from shardwright.dataset.inference import schema_of
from shardwright.dataset.manifest import read_manifest
from shardwright.dataset.records import Record
from shardwright.dataset.shards import SplitShards, open_splits
from shardwright.dataset.statistics import identify
from shardwright.features.base import Target
from shardwright.features.schema import Features
from shardwright.storage import PathLike, folder_at


@dataclass(frozen=True)
class TargetInfo:
    type: str  # class, multi, float, vector, objects, segmentation or captions
    classes: dict[str, int]  # in the order of their ids
    class_names: list[str]
    class_counts: dict[str, int]  # in the training split
    class_weights: dict[int, float]  # by id
    size: int  # the outputs that a model needs for it

    @classmethod
    def of(cls, target: Target | None, names: Mapping[int, str], counts: Mapping[int, int]) -> "TargetInfo":
        ids, present = sorted(names), [number for number in counts.values() if number]
        mean, label = sum(present) / (len(present) or 1), target and target.fields.get("label")
        return cls(
            type=target.kind if target else "none",
            classes={names[id]: id for id in ids},
            class_names=[names[id] for id in ids],
            class_counts={names[id]: counts.get(id, 0) for id in ids},
            class_weights={id: mean / counts[id] if counts.get(id) else 1.0 for id in ids},
            size=ids[-1] + 1 if ids else (label and label.length) or 0,
        )


@dataclass(frozen=True)
class DatasetInfo:
    """The classes and weights are those of the main target."""

    classes: dict[str, int]  # in the order of their ids
    class_names: list[str]
    splits: dict[str, int]  # their numbers of records
    class_weights: dict[int, float]  # by id
    targets: dict[str, TargetInfo] = field(default_factory=dict)  # by the names that `load` gives them


def count_classes(shards: SplitShards) -> tuple[dict[int, str], Counter[int]]:
    """Each id's name and count. Third-party files are read through, and there an id without a text is its own name."""
    manifest = schema_of(shards).manifest
    if not manifest.is_opaque:
        counted = Counter({manifest.classes[name]: number for name, number in shards.class_counts.items()})
        return {id: name for name, id in manifest.classes.items()}, counted
    names, counts = dict[int, str](), Counter[int]()
    for record in shards if manifest.features.target else ():
        classes = Record(identify(record)[1], manifest.features).classes()
        names.update(classes)
        counts.update(id for id, _ in classes)
    return {id: name for id, name in names.items() if id >= 0}, counts  # -1 is how unlabelled records are often marked


def info(path: PathLike) -> DatasetInfo:
    """The classes and splits of a dataset, from its manifest, or of third-party TFRecord files, by reading them.

    The weights are scikit-learn's "balanced" ones for train or its folds, or else for all splits. A class that is
    not there has 1.
    """
    splits = open_splits(folder_at(path))
    names, counts = dict[int, str](), Counter[int]()
    training = ["train"] if "train" in splits else list(filter(is_training, splits)) or list(splits)
    for split, shards in splits.items():
        named, counted = count_classes(shards)
        names |= named
        if split in training:
            counts.update({id: number for id, number in counted.items() if id in named})
    schemas = (schema_of(splits[split]).manifest.features for split in (*training, *splits))
    features = next((each for each in schemas if each.target), Features())
    main, targets = TargetInfo.of(features.target, names, counts), {}
    for name, target in features.named_targets.items():
        if target is features.target:
            targets[name] = main
            continue
        manifest, own = read_manifest(dataset_folder(folder_at(path))), Counter[int]()
        for split in training:
            own.update({target.classes[each]: n for each, n in manifest.target_counts(split).get(name, {}).items()})
        targets[name] = TargetInfo.of(target, {id: each for each, id in target.classes.items()}, own)
    records = {split: shards.starts[-1] for split, shards in splits.items()}
    return DatasetInfo(main.classes, main.class_names, records, main.class_weights, targets)
