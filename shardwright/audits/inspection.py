"""`inspect`: what is in a dataset of ours, or in anyone's TFRecord files."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from os.path import commonprefix
from typing import Any

from shardwright.audits.samples import foreign_samples, stored_samples
from shardwright.audits.showing import described, plain, shown_record
from shardwright.audits.trial import tried_code
from shardwright.dataset.inferred import infer
from shardwright.dataset.manifest import ForeignManifestError, Manifest, find_manifest, read_manifest
from shardwright.dataset.parsing_code import layout_of
from shardwright.dataset.shards import SplitShards
from shardwright.dataset.stored import StoredRecords
from shardwright.images.thumbnails import Thumbnail
from shardwright.sources.records.files import RecordFile, complaint, dataset_folder, find_record_files, records_of
from shardwright.sources.records.guess import EXAMPLE, Guess, identify, label_key
from shardwright.storage import Folder
from shardwright.tfrecord.framing import BrokenRecord

GRID, SIZED_RECORDS = 9, 1000
_MOST_HELD_BYTES = 200_000_000
_SHOWN_RECORDS, _MOST_LABELS = 3, 50_000


@dataclass(kw_only=True)
class Contents:
    path: str
    has_manifest: bool
    record_type: str
    compression: str
    files: int
    records: int
    splits: dict[str, int] = field(default_factory=dict)
    features: dict[str, str] = field(default_factory=dict)
    feature_lists: dict[str, str] = field(default_factory=dict)
    class_counts: dict[str, int] = field(default_factory=dict)
    class_unit: str = "record"  # what `class_counts` counts
    box_sizes: dict[str, int] = field(default_factory=dict)  # in the first records
    first_records: list[dict[str, str]] = field(default_factory=list)
    code: str = ""
    warnings: list[str] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)


def inspect(path: Folder) -> tuple[Contents, Iterator[Thumbnail]]:
    """The pictures are decoded only if they are asked for."""
    folder = dataset_folder(path)
    with contextlib.suppress(ForeignManifestError):
        if find_manifest(folder):
            return _inspect_dataset(folder, read_manifest(folder))
    return _inspect_files(path, *find_record_files(folder))


def _inspect_dataset(folder: Folder, manifest: Manifest) -> tuple[Contents, Iterator[Thumbnail]]:
    splits = {name: SplitShards.of(folder, manifest, name).checked() for name in manifest.splits}
    unlabelled = [name for name, entry in manifest.splits.items() if entry.is_unlabelled]
    split = min(splits, key=unlabelled.__contains__)
    shards, warnings = splits[split], list(manifest.summary.get("warnings", ()))
    whole: dict[str, Any] = {
        "has_manifest": True,
        "files": len(manifest.shards),
        "records": sum(entry.records for entry in manifest.splits.values()),
        "splits": {name: entry.records for name, entry in manifest.splits.items()},
    }
    if manifest.is_opaque:
        contents, pictures = _inspect_files(folder, folder, [shard.file for shard in shards.shards])
        if len(splits) > 1:
            warnings.append(f"The features, classes and code are those of the split {split}.")
        return replace(contents, **whole, warnings=warnings + contents.warnings), pictures
    first = list(islice((record for at in range(len(shards.shards)) for record in shards.records(at)), GRID))
    layout, counts = layout_of(manifest.of_split(split)), Counter[str]()
    for entry in manifest.splits.values():
        counts.update(entry.class_counts)
    files = _paths(folder, [shard.file.name for shard in shards.shards], f"{split}-*")
    code, failures = tried_code(files, manifest.compression, layout, first, folder.is_remote)
    warnings += [f"The split {name} has no labels: leave their keys out of the code to read it." for name in unlabelled]
    contents = Contents(
        path=folder.url,
        record_type=EXAMPLE,
        compression=manifest.compression,
        **whole,
        features=described(layout.schema, layout),
        class_counts=dict(counts.most_common()),
        first_records=list(map(shown_record, first[:_SHOWN_RECORDS])),
        **_of_the_target(manifest.of_split(split), folder, [shard.file for shard in shards.shards]),
        code=code,
        warnings=warnings + failures,
    )
    return contents, stored_samples(manifest.of_split(split), first)


def _inspect_files(path: Folder, folder: Folder, files: list[RecordFile]) -> tuple[Contents, Iterator[Thumbnail]]:
    compressions = Counter(file.compression for file in files)
    compression = max(compressions, key=compressions.__getitem__, default="none")
    guess, labels, first, damage, key = Guess(), Counter[str](), list[bytes](), [], ""
    for file in sorted(files, key=lambda file: file.compression != compression):
        try:
            for record in records_of(folder, file):
                features, _ = guess.add(record)
                if len(first) < GRID and file.compression == compression and sum(map(len, first)) < _MOST_HELD_BYTES:
                    first.append(record)
                    key = key or label_key(features)
                if key in features and features[key].kind != "float" and len(labels) <= _MOST_LABELS:
                    labels.update(map(plain, features[key].items))
        except BrokenRecord as broken:
            damage.append(f"{file.name}: {complaint(folder, file, broken)}")
    layout, manifest = guess.layout(), infer(guess, [], is_whole=False).manifest
    warnings = [f"The feature {name!r} changes its type, so the code leaves it out." for name in guess.conflicts()]
    if len(compressions) > 1:
        warnings.append(f"The files differ in compression. The code reads those with {compression}.")
    if len(guess.types) > 1:
        warnings.append(f"The records differ in type: {', '.join(f'{n:,} {t}' for t, n in guess.types.items())}.")
    names = [file.name for file in files if file.compression == compression]
    paths = _paths(folder, names, _common_pattern(folder, names))
    code, failures = tried_code(paths, compression, layout, first, folder.is_remote or bool(damage))
    contents = Contents(
        path=path.url,
        has_manifest=False,
        record_type=guess.type,
        compression=" and ".join(compressions) or "none",
        files=len(files),
        records=guess.types.total(),
        features=described(layout.schema, layout) if layout else {},
        feature_lists=described(layout.lists or {}, layout) if layout else {},
        class_counts=dict(labels.most_common()) if len(labels) <= _MOST_LABELS else {},
        first_records=list(map(shown_record, first[:_SHOWN_RECORDS])),
        **_of_the_target(manifest, folder, files),
        code=code if first or not damage else "",
        warnings=warnings + failures,
        damage=damage,
    )
    return contents, foreign_samples(guess, first, key, manifest)


def _of_the_target(manifest: Manifest, folder: Folder, files: list[RecordFile]) -> dict[str, Any]:
    stored, sizes = StoredRecords(manifest), Counter[str]()
    records = (record for file in files for record in records_of(folder, file))
    with contextlib.suppress(BrokenRecord, TypeError):  # verify names those
        for record in islice(records, SIZED_RECORDS if stored.target.moves else 0):
            sizes.update(stored.target.sizes(stored.by_role(identify(record)[1])))
    return {"class_unit": stored.target.unit, "box_sizes": dict(sorted(sizes.items(), reverse=True))}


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
