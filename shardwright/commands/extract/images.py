"""Writes the images and masks of one shard, and stages a line about each for the label files."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from shardwright.commands.extract.naming import ProposedName, proposed_name
from shardwright.commands.extract.plan import EXTRACTING, ExtractJob, ExtractPlan
from shardwright.containers.example import ValueList
from shardwright.core import activity
from shardwright.core.filenames import STAGING
from shardwright.core.relatives import extracted_keys
from shardwright.core.tally import Tally, counter
from shardwright.dataset.groups import ShardIndex, group_of
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.records import Record
from shardwright.features.columns import Column, GroupFeature
from shardwright.features.labels import LabelFeature
from shardwright.features.schema import Features
from shardwright.storage.remote import concurrently

_LONGEST_CELL, _MOST_VALUES = 10_000, 100


@dataclass
class ExtractCounts(Tally):
    images: Counter[str] = counter()  # by split
    bytes_out: int = 0
    renamed: int = 0
    masks: int = 0
    objects: int = 0
    captions: int = 0
    deep_images: int = 0  # written as TIFF
    classes: Counter[tuple[int, str]] = counter()
    point_names: Counter[tuple[int, tuple[str, ...]]] = counter()
    columns: Counter[str] = counter()
    left_out: Counter[str] = counter()


def staged_lines(task: int) -> str:
    return f"{STAGING}/lines/{task}.jsonl"


def is_tabled(manifest: Manifest) -> bool:
    """Whether a build takes its labels and splits from metadata.csv."""
    features = manifest.features
    return not features.has_spatial_target and bool(
        features.target or features.group_key or (features.columns and not manifest.is_opaque)
    )


def named_labels(features: Features) -> dict[str, LabelFeature]:
    """By key. Where there are several targets, each label has a column of its own."""
    several = features.named_targets if features.further_targets else {}
    return {key: each for key, each in several.items() if isinstance(each, LabelFeature)}


def proposed_names(task: int, listing: ExtractPlan) -> Iterator[ProposedName]:
    has_labels = is_tabled(listing.manifest)
    for number, record in enumerate(listing.records(task)):
        try:
            name = proposed_name(record, task, number, listing, has_labels)
        except ValueError as error:
            raise listing.faulty(task, number, error) from None
        yield ProposedName(task, number, name)


def write_images(task: int, renamings: Iterable[ProposedName], listing: ExtractPlan, job: ExtractJob) -> ExtractCounts:
    names = {named.number: named.name for named in renamings if named.name}
    done = ExtractCounts(renamed=len(names))

    def write(file: tuple[str, bytes]) -> int:
        job.output.write(*file)
        return len(file[1])

    with job.output.create(staged_lines(task)) as lines:

        def files() -> Iterator[tuple[str, bytes]]:
            for line, of_record in _records(task, names, listing, done):
                job.renew_lease()
                lines.write(json.dumps(line).encode() + b"\n")
                yield from of_record

        done.bytes_out = sum(concurrently(write, files()) if job.output.is_remote else map(write, files()))
    activity.report(activity.Advanced(EXTRACTING, 1))
    return done


def _records(
    task: int, names: dict[int, str], listing: ExtractPlan, done: ExtractCounts
) -> Iterator[tuple[dict[str, Any], list[tuple[str, bytes]]]]:
    has_labels, index = is_tabled(listing.manifest), listing.index(task)
    for number, record in enumerate(listing.records(task)):
        try:
            name = names.get(number) or proposed_name(record, task, number, listing, has_labels)
            image, exported, classes = record.image, record.export(), record.classes()
            data, size = image.as_file(), image.size() if record.features.has_spatial_target else (0, 0)
        except ValueError as error:
            raise listing.faulty(task, number, error) from None
        own = (each for each in record.features.values() if not isinstance(each, Column | GroupFeature))
        others = record.example.keys() - {key for each in own for key in each.keys.values()}
        columns = {key: cell for key in sorted(others) if (cell := _cell(record.example[key])) is not None}
        done.images[listing.tasks[task].split] += 1
        done.deep_images += image.format == "tensor" and image.file_format() == "tiff"
        done.masks, done.objects = done.masks + ("masks" in exported.files), done.objects + len(exported.objects)
        done.captions += len(exported.captions)
        done.classes.update(classes)
        done.point_names.update(exported.point_names)
        done.columns.update(columns.keys())
        done.left_out.update(others - columns.keys())
        own_id = record.text("source_id") or record.text("filename")
        line = {
            "name": name,
            "id": int(own_id) if re.fullmatch("[0-9]{1,18}", own_id) else -1,
            "size": size,
            "columns": columns,
            "relatives": _relatives(record, number, index),
        }
        line |= {"label": exported.label, "captions": exported.captions, "objects": exported.objects}
        line["targets"] = {
            key: each.written(record.values(each)) for key, each in named_labels(record.features).items()
        }
        stem = name.removeprefix("images/").rpartition(".")[0]
        further = [(f"{folder}/{stem}.{ending}", content) for folder, (ending, content) in exported.files.items()]
        yield line, [(name, data), *further]


def _relatives(record: Record, number: int, index: ShardIndex | None) -> list[str]:
    keys = extracted_keys(group_of(record.example, [record.features.group_key]))
    return keys if index is None else [*keys, *index.relatives(number, record.text("filename"))]


def _cell(values: ValueList) -> list[str | float] | None:
    """None for what does not fit a table: binary data, and long texts and lists."""
    if len(values.items) > _MOST_VALUES:
        return None
    if values.kind != "bytes":
        return list(values.items)
    try:
        texts: list[str | float] = [
            data.decode() for data in values.items if len(data) <= _LONGEST_CELL and b"\0" not in data
        ]
    except UnicodeDecodeError:
        return None
    return texts if len(texts) == len(values.items) else None
