"""Writes the images, masks and YOLO files of one shard, and stages a line about each for the label files."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from shardwright.commands.extract.naming import ProposedName, proposed_name
from shardwright.commands.extract.plan import EXTRACTING, ExtractJob, ExtractPlan
from shardwright.commands.extract.safe_names import partner_folder
from shardwright.commands.extract.yolo_lines import Loss, yolo_lines
from shardwright.commands.extract.yolo_plan import CLASSES, YoloPlan
from shardwright.containers.example import ValueList
from shardwright.core import activity
from shardwright.core.filenames import STAGING
from shardwright.core.geometry import Size
from shardwright.core.rejects import Reject
from shardwright.core.relatives import extracted_keys
from shardwright.core.tally import Tally, counter
from shardwright.dataset.groups import ShardIndex, group_of
from shardwright.dataset.records import Record
from shardwright.features.base import ExportedLabels
from shardwright.features.labels import LabelFeature
from shardwright.features.mask_files import decode_mask, values_in
from shardwright.features.schema import Features
from shardwright.images import pillow, png
from shardwright.images.orientation import stated_orientation
from shardwright.options.labels import VERBATIM_TYPES
from shardwright.storage.remote import concurrently

MASKS = "masks"
_LONGEST_CELL, _MOST_VALUES = 10_000, 100
_READ_BY_YOLO, _SMALLEST_FOR_YOLO = ("jpeg", "png", "bmp", "tiff", "webp", "avif", "jpeg2000"), 10

_File = tuple[str, bytes]  # its name and its content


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
    label_classes: Counter[tuple[str, str]] = counter()  # the key of each of several labels, and a class of it
    point_names: Counter[tuple[int, tuple[str, ...]]] = counter()
    columns: Counter[str] = counter()
    left_out: Counter[str] = counter()
    mask_values: Counter[int] = counter()
    losses: Counter[Loss] = counter()


def staged_lines(task: int) -> str:
    return f"{STAGING}/lines/{task}.jsonl"


def has_texts(features: Features) -> bool:
    return any(each.kind in VERBATIM_TYPES for each in features.targets)


def named_labels(features: Features) -> dict[str, LabelFeature]:
    """By key. Where there are several targets, or text, each label has a column of its own."""
    return features.named_labels if features.further_targets or has_texts(features) else {}


def proposed_names(task: int, listing: ExtractPlan) -> Iterator[ProposedName]:
    for number, record in enumerate(listing.records(task)):
        try:
            name = proposed_name(record, _file_format(record, listing), task, number, listing)
        except ValueError as error:
            raise listing.faulty(task, number, error) from None
        yield ProposedName(task, number, name)


def write_images(task: int, renamings: Iterable[ProposedName], listing: ExtractPlan, job: ExtractJob) -> ExtractCounts:
    names = {named.number: named.name for named in renamings if named.name}
    done = ExtractCounts(renamed=len(names))

    def write(file: _File) -> int:
        job.output.write(*file)
        return len(file[1])

    with job.output.create(staged_lines(task)) as lines:

        def files() -> Iterator[_File]:
            for line, of_record in _records(task, names, listing, done):
                job.renew_lease()
                lines.write(json.dumps(line).encode() + b"\n")
                yield from of_record

        done.bytes_out = sum(concurrently(write, files()) if job.output.is_remote else map(write, files()))
    activity.report(activity.Advanced(EXTRACTING, 1))
    return done


def _records(
    task: int, names: dict[int, str], listing: ExtractPlan, done: ExtractCounts
) -> Iterator[tuple[dict[str, Any], list[_File]]]:
    index = listing.index(task)
    for number, record in enumerate(listing.records(task)):
        try:
            format = _file_format(record, listing)
            name = names.get(number) or proposed_name(record, format, task, number, listing)
            size = record.image.size() if record.features.has_spatial_target or listing.yolo else (0, 0)
            exported = record.export(size)
            files = _image_files(record, name, format, done) if listing.writes_images else []
            if listing.yolo:
                files += _for_yolo(record, name, size, exported, listing.yolo, done)
            files += [_beside(name, folder, *file) for folder, file in exported.files.items()]
            line = _line(record, size, exported, done)
        except ValueError as error:
            raise listing.faulty(task, number, error) from None
        done.images[listing.tasks[task].split] += 1
        yield line | {"name": name, "relatives": _relatives(record, number, index)}, files


def _file_format(record: Record, listing: ExtractPlan) -> str:
    """Raises ValueError."""
    if not (format := record.image.file_format()):
        raise ValueError("its image is in no known format")
    if listing.yolo and (format not in _READ_BY_YOLO or _is_turned(record)):
        return "png"
    return format


def _is_turned(record: Record) -> bool:
    """Whether a YOLO trainer would turn the picture by its EXIF, away from its annotations."""
    if record.image.is_array or not record.features.has_spatial_target:
        return False
    try:
        with pillow.opened(record.image.data, record.image.format.upper()) as opened:
            return stated_orientation(opened) != 1
    except Reject as reject:
        raise ValueError(str(reject)) from None


def _image_files(record: Record, name: str, format: str, done: ExtractCounts) -> list[_File]:
    image = record.image
    done.deep_images += image.format == "tensor" and format == "tiff"
    data = image.as_file() if format == image.file_format() else png.encode(image.pixels())
    partners = record.partner_files().items()
    return [(name, data), *(_beside(name, partner_folder(key), *file) for key, file in partners)]


def _beside(image: str, folder: str, ending: str, content: bytes) -> _File:
    return f"{folder}/{image.removeprefix('images/').rpartition('.')[0]}.{ending}", content


def _for_yolo(
    record: Record, name: str, size: Size, exported: ExportedLabels, plan: YoloPlan, done: ExtractCounts
) -> list[_File]:
    """The record's text file, if it gets one. Takes out of `exported` whatever is not to be written besides."""
    if min(size) < _SMALLEST_FOR_YOLO:
        done.losses[Loss.SMALL] += 1
    if record.features.image and record.features.image.is_deep:
        done.losses[Loss.DEEP] += 1
    if not record.features.target:
        return []
    if plan.target == CLASSES:
        if plan.names.keys().isdisjoint(record.class_ids()):
            done.losses[Loss.UNCLASSED] += 1
        return []
    done.losses[Loss.CAPTION] += len(exported.captions)
    objects, exported.objects, exported.captions = exported.objects, (), ()
    if not plan.has_objects:
        return []
    exported.files.pop(MASKS, None)
    lines = yolo_lines(objects, size, plan, done.losses)
    done.objects += len(lines)
    return [_beside(name, "labels", "txt", "".join(lines).encode())]


def _line(record: Record, size: Size, exported: ExportedLabels, done: ExtractCounts) -> dict[str, Any]:
    """What the label files need of a record."""
    others = record.example.keys() - (record.features.own_keys - {record.features.group_key})
    columns = {key: cell for key in sorted(others) if (cell := _cell(record.example[key])) is not None}
    if MASKS in exported.files:
        done.masks += 1
        done.mask_values.update(values_in(decode_mask(exported.files[MASKS][1])))
    done.objects += len(exported.objects)
    done.captions += len(exported.captions)
    done.classes.update(record.classes())
    done.point_names.update(exported.point_names)
    done.columns.update(columns.keys())
    done.left_out.update(others - columns.keys())
    labels = named_labels(record.features)
    targets = {key: each.written(record.values(each)) for key, each in labels.items()}
    done.label_classes.update((key, str(name)) for key in labels if labels[key].classes for name in targets[key])
    own_id = record.text("source_id") or record.text("filename")
    return {
        "id": int(own_id) if re.fullmatch("[0-9]{1,18}", own_id) else -1,
        "size": size,
        "columns": columns,
        "label": exported.label,
        "captions": exported.captions,
        "objects": exported.objects,
        "targets": targets,
    }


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
