"""What is in a dataset of ours, or in third-party TFRecord files."""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from os.path import commonprefix
from typing import Any

from shardwright.commands.inspect.code_check import tried_code
from shardwright.commands.inspect.grid import thumbnails
from shardwright.containers.example import ValueList
from shardwright.containers.framing import BrokenRecord
from shardwright.containers.tfrecord import TFRecord
from shardwright.core.fields import Field, ParseSpec
from shardwright.core.reading_code import reading_code
from shardwright.core.tally import by_count
from shardwright.core.text import as_text, byte_size, count
from shardwright.dataset.files import RecordFile, complaint, dataset_folder, find_record_files, records_of
from shardwright.dataset.inference import sampled_schema
from shardwright.dataset.manifest import ForeignManifestError, Manifest, find_manifest, read_manifest
from shardwright.dataset.parsing_code import layout_of
from shardwright.dataset.records import Record
from shardwright.dataset.shards import SplitShards
from shardwright.dataset.statistics import EXAMPLE, SEQUENCE, RecordStatistics, identify
from shardwright.dataset.target_counts import added
from shardwright.features.base import Target
from shardwright.features.stored_objects import box_sizes
from shardwright.images.sniff import image_format
from shardwright.images.thumbnails import Thumbnail
from shardwright.options.build import BuildOptions
from shardwright.storage import Folder

_SHOWN_VALUES = 6
GRID, SIZED_RECORDS = 9, 1000
_MOST_HELD_BYTES = 200_000_000
_SHOWN_RECORDS, _MOST_LABELS = 3, 50_000


def described(schema: dict[str, Field], layout: ParseSpec) -> dict[str, str]:
    def describe(key: str, feature: Field) -> str:
        length = ", any number" if feature.length is None else "" if feature.length == 1 else f" x {feature.length}"
        length += ", in some records" if feature.is_optional else ""
        stored = {"file": "image file", "raw": "raw pixels", "base64": "pixels in base64"}.get(
            layout.images.get(key, ("",))[0]
        )
        note = f"{feature.tensor} tensor" if feature.tensor else stored
        return f"{feature.type}{length}" + (f" ({note})" if note else "")

    return {key: describe(key, feature) for key, feature in schema.items()}


def short_text(value: Any) -> str:
    return (
        as_text(value[:200]) if isinstance(value, bytes) else f"{value:.6g}" if isinstance(value, float) else str(value)
    )


def _shown_value(value: Any) -> str:
    if not isinstance(value, bytes):
        return short_text(value)
    if len(value) <= 120 and as_text(value).isprintable():
        return repr(as_text(value))
    return f"<{image_format(value) or 'bytes'}, {byte_size(len(value))}>"


def _shown(values: ValueList) -> str:
    shown = ", ".join(map(_shown_value, values.items[:_SHOWN_VALUES]))
    more = f", ... {len(values.items):,} in all" if len(values.items) > _SHOWN_VALUES else ""
    return shown if len(values.items) == 1 else f"[{shown}{more}]"


def shown_record(record: bytes) -> dict[str, str]:
    type, features, lists = identify(record)
    unit = "step" if type == SEQUENCE else "example"
    steps = {
        key: count(len(found), unit) + "".join(f", the first {_shown(s)}" for s in found[:1])
        for key, found in lists.items()
    }
    return {key: _shown(values) for key, values in features.items()} | steps or {"record": _shown_value(record)}


@dataclass(kw_only=True)
class InspectResult:
    path: str
    has_manifest: bool
    record_type: str
    format: str = TFRecord.name
    compression: str
    files: int
    records: int
    splits: dict[str, int] = field(default_factory=dict)
    features: dict[str, str] = field(default_factory=dict)
    feature_lists: dict[str, str] = field(default_factory=dict)
    class_counts: dict[str, int] = field(default_factory=dict)
    class_unit: str = "record"  # what `class_counts` counts
    target_counts: dict[str, dict[str, int]] = field(default_factory=dict)  # of further targets, in records
    options: dict[str, Any] = field(default_factory=dict)  # those of its build that are not at their defaults
    box_sizes: dict[str, int] = field(default_factory=dict)  # in the first records
    first_records: list[dict[str, str]] = field(default_factory=list)
    code: str = ""
    warnings: list[str] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)


def inspect(path: Folder) -> tuple[InspectResult, Iterator[Thumbnail]]:
    """The pictures are decoded only if they are asked for."""
    folder = dataset_folder(path)
    with contextlib.suppress(ForeignManifestError):
        if find_manifest(folder):
            return _inspect_dataset(folder, read_manifest(folder))
    return _inspect_files(path, *find_record_files(folder))


def _inspect_dataset(folder: Folder, manifest: Manifest) -> tuple[InspectResult, Iterator[Thumbnail]]:
    splits = {name: SplitShards.of(folder, manifest, name).checked() for name in manifest.splits}
    unlabelled = [name for name, entry in manifest.splits.items() if entry.is_unlabelled]
    split = min(splits, key=unlabelled.__contains__)
    shards, warnings = splits[split], list(manifest.summary.get("warnings", ()))
    whole: dict[str, Any] = {
        "has_manifest": True,
        "format": manifest.format,
        "files": len(manifest.shards),
        "records": sum(entry.records for entry in manifest.splits.values()),
        "splits": {name: entry.records for name, entry in manifest.splits.items()},
    }
    code = reading_code(manifest.format, folder.url, {split: len(shards.shards)})
    if manifest.is_opaque:
        contents, pictures = _inspect_files(folder, folder, [shard.file for shard in shards.shards])
        whole["code"] = code or contents.code
        if len(splits) > 1:
            warnings.append(f"The features, classes and code are those of the split {split}.")
        return replace(contents, **whole, warnings=warnings + contents.warnings), pictures
    first = list(islice(shards, GRID))
    layout, counts = layout_of(manifest.of_split(split)), Counter[str]()
    for entry in manifest.splits.values():
        counts.update(entry.class_counts)
    further = functools.reduce(added, (entry.target_counts for entry in manifest.splits.values()))
    files = _paths(folder, [shard.file.name for shard in shards.shards], f"{split}-*")
    failures = list[str]()
    if manifest.format == TFRecord.name:
        code, failures = tried_code(files, manifest.compression, layout, first, folder.is_remote)
    hint = ": leave their keys out of the code to read it" if manifest.format == TFRecord.name else ""
    warnings += [f"The split {name} has no labels{hint}." for name in unlabelled]
    contents = InspectResult(
        path=folder.url,
        record_type=EXAMPLE,
        compression=manifest.compression,
        **whole,
        features=described(layout.schema, layout),
        class_counts=dict(counts.most_common()),
        target_counts={
            name: by_count(further[name]) for name in manifest.features.further_targets if further.get(name)
        },
        options=BuildOptions.changed_among(manifest.options),
        first_records=list(map(shown_record, first[:_SHOWN_RECORDS])),
        **_of_the_target(manifest.of_split(split), folder, [shard.file for shard in shards.shards]),
        code=code,
        warnings=warnings + failures,
    )
    return contents, thumbnails(first, manifest.of_split(split))


def _inspect_files(path: Folder, folder: Folder, files: list[RecordFile]) -> tuple[InspectResult, Iterator[Thumbnail]]:
    compressions = Counter(file.compression for file in files)
    compression = max(compressions, key=compressions.__getitem__, default="none")
    statistics, labels, first, damage = RecordStatistics(), Counter[str](), list[bytes](), []
    manifest = sampled_schema(folder, files)[1]
    target = manifest.features.target
    has_labels = not (target and target.is_per_pixel)  # each mask would have to be decoded
    for file in sorted(files, key=lambda file: file.compression != compression):
        try:
            for record in records_of(folder, file):
                features, _ = statistics.add(record)
                if len(first) < GRID and file.compression == compression and sum(map(len, first)) < _MOST_HELD_BYTES:
                    first.append(record)
                if has_labels and len(labels) <= _MOST_LABELS:
                    labels.update(text[:200] for text in Record(features, manifest.features).label_texts())
        except BrokenRecord as broken:
            damage.append(f"{file.name}: {complaint(folder, file, broken)}")
    layout = statistics.layout()
    warnings = [f"The feature {name!r} changes its type, so the code leaves it out." for name in statistics.conflicts()]
    if len(compressions) > 1:
        warnings.append(f"The files differ in compression. The code reads those with {compression}.")
    if len(statistics.types) > 1:
        warnings.append(f"The records differ in type: {', '.join(f'{n:,} {t}' for t, n in statistics.types.items())}.")
    names = [file.name for file in files if file.compression == compression]
    paths = _paths(folder, names, _common_pattern(folder, names))
    format, code, failures = files[0].format if files else TFRecord.name, "", list[str]()
    if format == TFRecord.name:
        code, failures = tried_code(paths, compression, layout, first, folder.is_remote or bool(damage))
    contents = InspectResult(
        path=path.url,
        has_manifest=False,
        format=format,
        record_type=statistics.type,
        compression=" and ".join(compressions) or "none",
        files=len(files),
        records=statistics.types.total(),
        features=described(layout.schema, layout) if layout else {},
        feature_lists=described(layout.lists or {}, layout) if layout else {},
        class_counts=dict(labels.most_common()) if len(labels) <= _MOST_LABELS else {},
        first_records=list(map(shown_record, first[:_SHOWN_RECORDS])),
        **_of_the_target(manifest, folder, files),
        code=code if first or not damage else "",
        warnings=warnings + failures,
        damage=damage,
    )
    return contents, thumbnails(first, manifest)


def _of_the_target(manifest: Manifest, folder: Folder, files: list[RecordFile]) -> dict[str, Any]:
    target, sizes = manifest.features.target, Counter[str]()
    if objects := manifest.features.objects:
        records = (record for file in files for record in records_of(folder, file))
        with contextlib.suppress(BrokenRecord, TypeError):  # verify names those
            for record in islice(records, SIZED_RECORDS):
                sizes.update(box_sizes(Record(identify(record)[1], manifest.features).values(objects)))
    return {"class_unit": (target or Target).unit, "box_sizes": dict(sorted(sizes.items(), reverse=True))}


def _paths(folder: Folder, names: list[str], pattern: str) -> str | list[str]:
    if pattern and not re.search(r"[*?[\\]", folder.url):
        return folder.path(pattern)
    return [folder.path(name) for name in names]


def _common_pattern(folder: Folder, names: list[str]) -> str:
    """A glob for a long list of files, if one matches just these."""
    prefix = commonprefix(names)  # noqa: RUF071  # of the names, not of their folders
    if len(names) <= 4 or re.search(r"[*?[\\]", prefix):
        return ""
    beside = {entry.name for entry in folder.children(prefix.rpartition("/")[0]) if entry.name.startswith(prefix)}
    return f"{prefix}*" if beside == set(names) else ""
