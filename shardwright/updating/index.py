"""The update index.

index/SHARD.sources has a line for each record, which says what file it came from and what became of that.
index/history.jsonl has a line for each image that is gone or excluded, with the split and the id that it had.
"""

import contextlib
import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from shardwright.containers.framing import FRAME_OVERHEAD, BrokenRecord, BrokenStream
from shardwright.core import activity
from shardwright.core.batch import Batch, batches
from shardwright.core.errors import REPLACING, DamageError, MissingFileError, UsageError
from shardwright.core.filenames import HISTORY
from shardwright.core.hashing import content_digest, fingerprint, hash64, to_json
from shardwright.core.listing import File
from shardwright.core.outcome import COPY, Outcome, PreviousEntry, PreviousRecord, Status
from shardwright.core.sample import Sample
from shardwright.core.values import LABEL
from shardwright.dataset.groups import group_of
from shardwright.dataset.manifest import ShardEntry, find_manifest, read_manifest, sources_name
from shardwright.dataset.records import Record
from shardwright.discovery.profile import InputProfile, PreviousDataset
from shardwright.features.image import partner_files, partner_files_by_name
from shardwright.storage import Folder
from shardwright.storage.base import content_version
from shardwright.updating.record_ids import RECORD_IDS, own_id


def version_of(file: File) -> str:
    return f"{file.size}@{content_version(file.stamp):x}"


def label_print(sample: Sample) -> str:
    if sample.staged:
        return sample.staged.label
    if sample.rows:
        return sample.rows.fingerprint
    partners = partner_files_by_name(sample)
    others = tuple([v.identity() for name, v in sample.values.items() if name != LABEL and name not in partners])
    return f"{hash64(0, 'label', repr((sample.target.identity(), others))):x}"


def partner_versions(sample: Sample) -> str:
    found = [value.identity() for value in partner_files(sample)]
    return fingerprint(found) if found else ""


def text_print(texts: Iterable[bytes]) -> str:
    """For a dataset without an update index, whose records have only their labels' text to go by."""
    return fingerprint(sorted(texts))


def index_line(sample: Sample, outcome: Outcome, record: bytes) -> bytes:
    kept = replace(outcome, annotations=None) if outcome.annotations else outcome
    if outcome.annotations or sample.record_id:
        kept = replace(kept, record_id=sample.record_id, is_own_id=sample.record_id == own_id(sample))
    line = [sample.name, sample.variant, len(record), version_of(sample.file), label_print(sample), kept]
    label_count = sample.staged.label_count if sample.staged else sample.label_count()
    return to_json([*line, sample.group, label_count, sample.relatives]) + b"\n"


def history_line(entry: PreviousEntry) -> bytes:
    line = [entry.name, entry.split, entry.digest, entry.group, entry.status, entry.version]
    return to_json([*line, entry.relatives, entry.record_id]) + b"\n"


class IndexFile(NamedTuple):
    name: str
    sha256: str  # empty if the dataset was written without it
    split: str = ""
    shard: ShardEntry | None = None  # None for the history


def list_index_files(_: bytes, output: Folder) -> Iterator[IndexFile]:
    if not (found := find_manifest(output)):
        return
    files = found[0].files
    if HISTORY in files:
        yield IndexFile(HISTORY, files[HISTORY])
    for name, split in found[0].splits.items():
        for shard in split.shards:
            yield IndexFile(sources_name(shard.file), files.get(sources_name(shard.file), ""), name, shard)


def read_index_file(file: IndexFile, output: Folder, profile: InputProfile | None) -> Iterator[Batch[PreviousEntry]]:
    """One entry for each record: an image's augmented copies lie in other shards, and meet later."""
    if not profile or not profile.old:
        return iter(())
    entries, moves = _entries(file, output, profile.old), profile.old.moved_folders
    if file.shard and profile.labels.is_spatial:
        entries = _with_stored_ids(list(entries), file.split, file.shard, output)
    return batches((_moved(entry, moves) for entry in entries) if moves else entries)


def _moved(entry: PreviousEntry, moves: Iterable[tuple[str, str]]) -> PreviousEntry:
    for old, new in moves:
        if entry.name.startswith(old):
            return replace(entry, moved_name=new + entry.name.removeprefix(old))
    return entry


def _entries(file: IndexFile, output: Folder, old: PreviousDataset) -> Iterable[PreviousEntry]:
    data = output.read_if_present(file.name)
    if data and hashlib.sha256(data).hexdigest() == file.sha256:
        lines = map(json.loads, data.splitlines())
        return _from_sources(lines, file, old) if file.shard else _from_history(lines)
    if file.shard and old.can_go_without_index:
        return _from_records(file.split, file.shard, output)
    if file.sha256:
        raise DamageError(
            f"{output.path(file.name)} is missing or damaged, so --update cannot tell which split each image had. "
            "Restore it from a copy.",
            REPLACING,
        )
    raise UsageError(
        f"{output.url} was written without an update index, and its images were converted, so --update cannot tell a "
        "renamed image from a new one. Update it once from the files that it was built from.",
        REPLACING,
    )


def _from_history(lines: Iterable[list[Any]]) -> Iterator[PreviousEntry]:
    for name, split, digest, group, status, version, *more in lines:
        relatives, record_id = more or ((), None)
        entry = PreviousEntry(name, split, digest, group, Status(status), version)
        yield replace(entry, relatives=tuple(relatives), record_id=record_id)


def _from_sources(lines: Iterable[list[Any]], file: IndexFile, old: PreviousDataset) -> Iterator[PreviousEntry]:
    offset, shard = 0, file.shard.file if file.shard else ""
    in_version_1 = "", 0 if file.split in old.unlabelled_splits else None
    for number, (name, variant, length, version, label, outcome, *more) in enumerate(lines):
        if isinstance(variant, int):  # format version 1 has the number of the copy
            variant = [(COPY, variant)] if variant else []
        record = PreviousRecord(tuple(map(tuple, variant)), shard, number, offset, msgspec.convert(outcome, Outcome))
        group, labels = more[:2] or in_version_1
        relatives = tuple(more[2]) if len(more) > 2 else ()
        if not more:
            size, _, stamp = version.partition("@")
            version = version_of(File(name, int(size), int(stamp, 16)))
        entry = PreviousEntry(name, file.split, record.outcome.digest, group, Status.WRITTEN, version, label, labels)
        yield replace(entry, records=(record,), relatives=relatives, record_id=record.outcome.record_id)
        offset += length + FRAME_OVERHEAD


def _from_records(split: str, shard: ShardEntry, output: Folder) -> Iterator[PreviousEntry]:
    """The digest is that of the stored image, which is its file's wherever the bytes were kept."""
    manifest = read_manifest(output).of_split(split)
    features = manifest.features
    try:
        for data in manifest.container.records(output, shard.file, shard.longest_record):
            activity.working_on(output.path(shard.file))
            record = Record.parse(data, manifest)
            texts, group = (
                record.values(features.get(LABEL)).get("label_text", ()),
                group_of(record.example, [features.group_key]),
            )
            name, digest = record.text("filename"), content_digest(record.image.data)
            yield PreviousEntry(
                name, split, digest, group, label=text_print(texts), label_count=len(texts or record.class_ids())
            )
    except (BrokenRecord, MissingFileError):
        raise DamageError(
            f"{output.path(shard.file)} is missing or damaged, so --update cannot tell which images were in "
            f"{split}. Restore it from a copy.",
            REPLACING,
        ) from None


def _with_stored_ids(
    entries: list[PreviousEntry], split: str, shard: ShardEntry, output: Folder
) -> list[PreviousEntry]:
    """The index of an earlier release lacks image/source_id. `entries` are those of the shard's records, in order."""
    if all(entry.record_id is not None for entry in entries):
        return entries
    manifest, found = read_manifest(output).of_split(split), []
    are_own = RECORD_IDS not in manifest.summary.get("inferred", {})
    with contextlib.suppress(BrokenRecord, BrokenStream, MissingFileError):  # the rest is numbered anew
        stored = manifest.container.records(output, shard.file, shard.longest_record)
        for entry, data in zip(entries, stored, strict=False):
            activity.working_on(output.path(shard.file))
            text = Record.parse(data, manifest).text("source_id")
            id = int(text) if text.isdecimal() else None
            records = tuple(
                replace(each, outcome=replace(each.outcome, record_id=id, is_own_id=are_own)) for each in entry.records
            )
            found.append(replace(entry, records=records, record_id=id))
    return found + entries[len(found) :]
