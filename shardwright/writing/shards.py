"""Writes one shard from its parts, and reads it back."""

import hashlib
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import NamedTuple

from shardwright.dataset.manifest import ShardEntry, shard_name
from shardwright.dataset.sealed import seal, unseal_or_none
from shardwright.model import activity
from shardwright.model.errors import MissingFileError, StorageError
from shardwright.model.hashing import fingerprint
from shardwright.model.tally import Tally, listed
from shardwright.storage.hashing_reader import HashingReader
from shardwright.tfrecord.compression import decompressing
from shardwright.tfrecord.framing import (
    FRAME_OVERHEAD,
    BrokenRecord,
    BrokenStream,
    extend_checksum,
    read_frames,
)
from shardwright.writing.cutting import Shard, records_in
from shardwright.writing.job import Job
from shardwright.writing.staging import Staging

WRITING = "Writing shards"


class FinishedShard(NamedTuple):
    split: str
    number: int
    name: str  # in the staging folder
    entry: ShardEntry
    index_sha256: str  # empty where there is no index
    sources_sha256: str = ""  # empty where its records do not say where they came from


@dataclass
class FinishedShards(Tally):
    shards: list[FinishedShard] = listed()


@dataclass
class _Content:
    records: int = 0
    crc: int = 0
    longest: int = 0

    def add(self, record: bytes) -> None:
        self.records += 1
        self.crc = extend_checksum(self.crc, record)
        self.longest = max(self.longest, len(record))

    def counting(self, records: Iterable[bytes]) -> Iterator[bytes]:
        for record in records:
            self.add(record)
            yield record


def stage_shard(shard: Shard, job: Job, write: Callable[[str, Iterable[bytes]], None]) -> FinishedShard:
    """`write(name, records)` makes a file of that name in the staging folder."""
    job.renew_lease()
    key = f"shards/{fingerprint(shard.parts, shard.start, shard.end, job.options.compression)}.json"
    with job.showing_life():
        try:
            staged = _staged_before(shard, key, job) or _stage(shard, key, job, write)
        except StorageError:
            # Another attempt of this step may have finished, and freed the parts that we were reading.
            if not (twins := _staged_before(shard, key, job)):
                raise
            staged = twins
        if job.lists_sources:
            name, sources = f"{staged.name}.sources", b"".join(_source_lines(shard, job.staging))
            if job.staging.folder.read_if_present(name) != sources:
                job.staging.folder.write(name, sources)
            staged = staged._replace(sources_sha256=hashlib.sha256(sources).hexdigest())
    activity.report(activity.Advanced(WRITING, staged.entry.records))
    return staged


def _source_lines(shard: Shard, staging: Staging) -> Iterator[bytes]:
    for id, start in shard.parts:
        if (lines := staging.lines(id, notes := staging.notes(id))) is None:
            raise staging.lost(id)
        wanted = records_in(shard, start, notes.sizes)
        yield from lines[wanted.start : wanted.stop]


def _staged_before(shard: Shard, key: str, job: Job) -> FinishedShard | None:
    notes = unseal_or_none(job.staging.folder.read_if_present(key))
    # A part can be made again with other records under the same id, as when a closed file has been opened.
    if not notes or notes.get("parts") != [job.staging.notes(id).crc for id, _ in shard.parts]:
        return None
    return _read_back(shard, notes["file"], _Content(**notes["content"]), job, is_new=False)


def _stage(shard: Shard, key: str, job: Job, write: Callable[[str, Iterable[bytes]], None]) -> FinishedShard:
    """Under a name of this attempt's own, so that no twin replaces a file that has been read back."""
    staging, name = job.staging, f"shards/{secrets.token_hex(16)}"
    content, whole_parts, checksums = _Content(), list[tuple[str, int]](), list[int]()
    write(name, content.counting(_records(shard, job, whole_parts, checksums)))
    staging.folder.start_flush(name)
    if (staged := _read_back(shard, name, content, job, is_new=True)) is None:
        raise StorageError(
            f"{staging.folder.path(name)} does not read back as it was written. "
            "Check the disk or the store, and run the command again; finished work is kept."
        )
    staging.folder.write(key, seal({"file": name, "content": asdict(content), "parts": checksums}))
    for id, offset in whole_parts:
        staging.point_into(id, name, offset, job.options.compression)
    return staged


def _records(shard: Shard, job: Job, whole_parts: list[tuple[str, int]], checksums: list[int]) -> Iterator[bytes]:
    """Notes in `whole_parts` which parts lie wholly in this shard, and where, and each part's checksum."""
    offset, staging = 0, job.staging
    for position, (id, start) in enumerate(shard.parts):
        if position + 1 < len(shard.parts):
            staging.expect(shard.parts[position + 1][0])
        notes = staging.notes(id)
        checksums.append(notes.crc)
        wanted = records_in(shard, start, notes.sizes)
        sizes = notes.sizes[wanted.start : wanted.stop]
        if len(sizes) == len(notes.sizes):
            whole_parts.append((id, offset))
        offset += sum(sizes)
        found = []
        try:
            for record in staging.records(id, notes, wanted):
                found.append(len(record) + FRAME_OVERHEAD)
                job.renew_lease()
                yield record
        except (BrokenRecord, BrokenStream, MissingFileError):
            raise staging.lost(id) from None
        if found != sizes:
            raise staging.lost(id)


def _read_back(shard: Shard, name: str, expected: _Content, job: Job, is_new: bool) -> FinishedShard | None:
    folder, compression = job.staging.folder, job.options.compression
    found, index, offset = _Content(), bytearray(), 0
    try:
        with folder.open(name) as file:
            hashed = HashingReader(file, folder.path(name))
            for record in read_frames(decompressing(hashed.buffered(), compression), expected.longest):
                found.add(record)
                index += b"%d %d\n" % (offset, len(record) + FRAME_OVERHEAD)
                offset += len(record) + FRAME_OVERHEAD
    except (BrokenRecord, MissingFileError):
        return None
    if found != expected:
        return None
    if compression == "none" and (is_new or folder.read_if_present(f"{name}.idx") != bytes(index)):
        folder.write(f"{name}.idx", bytes(index))
    file_name = shard_name(shard.split, shard.number, shard.total, compression)
    entry = ShardEntry(file_name, found.records, hashed.size, hashed.sha256(), found.longest)
    index_sha256 = hashlib.sha256(index).hexdigest() if compression == "none" else ""
    return FinishedShard(shard.split, shard.number, name, entry, index_sha256)
