"""`shardwright.info`: what a training script must know before it reads a record."""

from collections import Counter
from dataclasses import dataclass

from shardwright.dataset.inferred import meaning_of
from shardwright.dataset.shards import SplitShards, open_splits
from shardwright.dataset.stored import StoredRecords, plain_text
from shardwright.model.names import is_fold
from shardwright.sources.records.guess import identify
from shardwright.storage import PathLike, folder_at


@dataclass(frozen=True)
class DatasetInfo:
    classes: dict[str, int]  # in the order of their ids
    class_names: list[str]
    splits: dict[str, int]  # their numbers of records
    class_weights: dict[int, float]  # by id


def count_classes(shards: SplitShards) -> tuple[dict[int, str], Counter[int]]:
    """Each id's name and count. Anyone's files are read through, and there an id without a text is its own name."""
    manifest = meaning_of(shards).manifest
    if not manifest.is_opaque:
        counted = Counter({manifest.classes[name]: number for name, number in shards.class_counts.items()})
        return {id: name for name, id in manifest.classes.items()}, counted
    stored, names, counts = StoredRecords(manifest), dict[int, str](), Counter[int]()
    for at in range(len(shards.shards) if stored.keys else 0):
        for record in shards.records(at):
            ids, texts = stored.target.stored_classes(stored.by_role(identify(record)[1]))
            names.update(zip(ids, map(plain_text, texts if len(texts) == len(ids) else ids), strict=True))
            counts.update(ids)
    return {id: name for id, name in names.items() if id >= 0}, counts  # -1 is how unlabelled records are often marked


def info(path: PathLike) -> DatasetInfo:
    """The classes and splits of a dataset, from its manifest, or of anyone's TFRecord files, by reading them.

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
