"""The update index.

index/SHARD.sources has a line for each record, which says what file it came from and what became of that.
index/history.jsonl has a line for each image that is gone or excluded, with the split that it had.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from shardwright.dataset.manifest import ShardEntry, find_manifest, read_manifest, sources_name
from shardwright.dataset.stored import StoredRecords
from shardwright.model import activity
from shardwright.model.batch import Batch, batches
from shardwright.model.encoding import to_json
from shardwright.model.errors import DamageError, MissingFileError, UsageError
from shardwright.model.found import File
from shardwright.model.hashing import content_digest, fingerprint, hash64
from shardwright.model.outcome import Outcome, PreviousEntry, PreviousRecord, Status
from shardwright.model.output_names import HISTORY
from shardwright.model.sample import Sample
from shardwright.model.text import as_text
from shardwright.stages.survey import OldDataset, Survey
from shardwright.storage import Folder
from shardwright.tfrecord.compression import decompressing
from shardwright.tfrecord.framing import FRAME_OVERHEAD, BrokenRecord, read_frames


def version_of(file: File) -> str:
    return f"{file.size}@{file.stamp:x}"


def label_print(sample: Sample) -> str:
    return f"{hash64(0, 'label', repr((sample.target.identity(), sample.columns))):x}"


def text_print(texts: Iterable[bytes]) -> str:
    """For a dataset without a ledger, whose records have only their labels' text to go by."""
    return fingerprint(sorted(texts))


def ledger_line(sample: Sample, outcome: Outcome, record: bytes) -> bytes:
    kept = replace(outcome, placed=None) if outcome.placed else outcome
    line = [sample.name, sample.copy, len(record), version_of(sample.file), label_print(sample), kept]
    return to_json([*line, sample.group, sample.target.label_count()]) + b"\n"


def history_line(entry: PreviousEntry) -> bytes:
    return to_json([entry.name, entry.split, entry.digest, entry.group, entry.status, entry.version]) + b"\n"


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


def read_index_file(file: IndexFile, output: Folder, survey: Survey | None) -> Iterator[Batch[PreviousEntry]]:
    """One entry for each record: an image's augmented copies lie in other shards, and meet later."""
    if not survey or not survey.old:
        return iter(())
    data = output.read_if_present(file.name)
    if data and hashlib.sha256(data).hexdigest() == file.sha256:
        lines = map(json.loads, data.splitlines())
        return batches(_from_sources(lines, file, survey.old) if file.shard else _from_history(lines))
    if file.shard and survey.old.can_go_without_index:
        return batches(_from_records(file.split, file.shard, output))
    if file.sha256:
        raise DamageError(
            f"{output.path(file.name)} is missing or damaged, so --update cannot tell which split each image had. "
            "Restore it from a copy, or build again with --overwrite."
        )
    raise UsageError(
        f"{output.url} was written without an update index, and its images were converted, so --update cannot tell a "
        "renamed image from a new one. Run --update once on the files that it was built from, or use --overwrite."
    )


def _from_history(lines: Iterable[list[Any]]) -> Iterator[PreviousEntry]:
    for name, split, digest, group, status, version in lines:
        yield PreviousEntry(name, split, digest, group, Status(status), version)


def _from_sources(lines: Iterable[list[Any]], file: IndexFile, old: OldDataset) -> Iterator[PreviousEntry]:
    offset, shard = 0, file.shard.file if file.shard else ""
    in_version_1 = "", 0 if file.split in old.unlabelled_splits else None
    for name, copy, length, version, label, outcome, *more in lines:
        record = PreviousRecord(copy, shard, offset, msgspec.convert(outcome, Outcome))
        group, labels = more or in_version_1
        yield PreviousEntry(
            name, file.split, record.outcome.digest, group, Status.WRITTEN, version, label, labels, (record,)
        )
        offset += length + FRAME_OVERHEAD


def _from_records(split: str, shard: ShardEntry, output: Folder) -> Iterator[PreviousEntry]:
    """The digest is that of the stored image, which is its file's wherever the bytes were kept."""
    manifest = read_manifest(output).of_split(split)
    stored = StoredRecords(manifest)
    try:
        with output.open(shard.file) as file:
            for record in read_frames(decompressing(file, manifest.compression), shard.longest_record):
                activity.working_on(output.path(shard.file))
                values = stored.by_role(stored.features(record))
                texts, group = values.get("label_text", ()), as_text(b"".join(values.get("group", ())))
                name, digest = as_text(values["filename"][0]), content_digest(values["image"][0])
                labels = len(texts or stored.target.stored_classes(values)[0])
                yield PreviousEntry(name, split, digest, group, label=text_print(texts), label_count=labels)
    except (BrokenRecord, MissingFileError):
        raise DamageError(
            f"{output.path(shard.file)} is missing or damaged, so --update cannot tell which images were in "
            f"{split}. Restore it, or build again with --overwrite."
        ) from None
