"""`shardwright.info`: what a training script must know before it reads a record."""

from collections import Counter
from dataclasses import dataclass

from shardwright.core.splits import is_fold
from shardwright.dataset.inference import schema_of
from shardwright.dataset.records import Record
from shardwright.dataset.shards import SplitShards, open_splits
from shardwright.dataset.statistics import identify
from shardwright.storage import PathLike, folder_at


@dataclass(frozen=True)
class DatasetInfo:
    classes: dict[str, int]  # in the order of their ids
    class_names: list[str]
    splits: dict[str, int]  # their numbers of records
    class_weights: dict[int, float]  # by id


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
    training = ["train"] if "train" in splits else list(filter(is_fold, splits)) or list(splits)
    for split, shards in splits.items():
        named, counted = count_classes(shards)
        names |= named
        if split in training:
            counts.update({id: number for id, number in counted.items() if id in named})
    ids, mean = sorted(names), counts.total() / (len(+counts) or 1)
    return DatasetInfo(
        classes={names[id]: id for id in ids},
        class_names=[names[id] for id in ids],
        splits={split: shards.starts[-1] for split, shards in splits.items()},
        class_weights={id: mean / counts[id] if counts[id] else 1.0 for id in ids},
    )
