"""index/SHARD.sources: a line for each record, which says what file it came from and what became of that."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from shardwright.dataset.manifest import ShardEntry, find_manifest, sources_name
from shardwright.model import activity
from shardwright.model.batch import Batch, batches
from shardwright.model.encoding import to_json
from shardwright.model.errors import DamageError, MissingFileError
from shardwright.model.found import File
from shardwright.model.hashing import content_digest, fingerprint, hash64
from shardwright.model.outcome import Earlier, OldRecord, Outcome
from shardwright.model.sample import Sample
from shardwright.model.schema import keys_by_role
from shardwright.model.text import as_text
from shardwright.storage import Folder
from shardwright.tfrecord.compression import decompressing
from shardwright.tfrecord.example import parse_record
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
    return to_json(line) + b"\n"


class OldShard(NamedTuple):
    split: str
    entry: ShardEntry
    ledger_sha256: str
    compression: str
    keys: dict[str, str]  # by role


def list_old_shards(_: bytes, output: Folder) -> Iterator[OldShard]:
    if not (found := find_manifest(output)):
        return
    for name, split in found[0].splits.items():
        keys = keys_by_role(found[0].of_split(name).features)
        for shard in split.shards:
            yield OldShard(name, shard, found[0].files.get(sources_name(shard.file), ""), found[0].compression, keys)


def read_old_shard(shard: OldShard, output: Folder) -> Iterator[Batch[Earlier]]:
    """One for each record: an image's copies lie in other shards, and meet later."""
    ledger = output.read_if_present(sources_name(shard.entry.file))
    if ledger and hashlib.sha256(ledger).hexdigest() == shard.ledger_sha256:
        return batches(_from_ledger(ledger, shard))
    return batches(_from_records(shard, output))


def _from_ledger(ledger: bytes, shard: OldShard) -> Iterator[Earlier]:
    offset = 0
    for name, copy, length, version, label, outcome in map(json.loads, ledger.splitlines()):
        record = OldRecord(copy, shard.entry.file, offset, msgspec.convert(outcome, Outcome))
        yield Earlier(name, shard.split, label, version, (record,))
        offset += length + FRAME_OVERHEAD


def _from_records(shard: OldShard, output: Folder) -> Iterator[Earlier]:
    try:
        with output.open(shard.entry.file) as file:
            for record in read_frames(decompressing(file, shard.compression), shard.entry.longest_record):
                activity.working_on(output.path(shard.entry.file))
                features = parse_record(record)[0]
                values = {role: features[key].items for role, key in shard.keys.items()}
                label, digest = text_print(values.get("label_text", ())), content_digest(values["image"][0])
                yield Earlier(as_text(values["filename"][0]), shard.split, label, stored_digests=(digest,))
    except (BrokenRecord, MissingFileError):
        raise DamageError(
            f"{output.path(shard.entry.file)} is missing or damaged, so --update cannot tell which images were in "
            f"{shard.split}. Restore it, or build again with --overwrite."
        ) from None
