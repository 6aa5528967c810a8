"""Writes one shard, from its parts or as they are made, and reads it back."""

import hashlib
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from shardwright.containers.base import Container, RowContainer, with_crcs
from shardwright.containers.framing import FRAME_OVERHEAD, BrokenRecord, BrokenStream
from shardwright.containers.layout import UNFIT, rewritten
from shardwright.containers.tfrecord import TFRecord, index_of
from shardwright.core import activity
from shardwright.core.errors import MissingFileError, StorageError
from shardwright.core.hashing import content_digest, fingerprint
from shardwright.core.tally import Tally, listed
from shardwright.dataset.manifest import ShardEntry, seal, shard_name, unseal_or_none
from shardwright.storage.base import ByteRange
from shardwright.storage.hashing_reader import HashingReader
from shardwright.writing.cutting import Shard, records_in
from shardwright.writing.job import Job
from shardwright.writing.layout import NO_SCHEMA, ShardSchema, measures_rows, record_sizes, size_in, write_row_sizes
from shardwright.writing.staging import PartNotes, Place, Staging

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


WriteShard = Callable[[str, Iterable[bytes]], bytes]  # makes a staged file of records, and returns their frames' CRCs


class _Content(NamedTuple):
    records: int
    crcs_digest: str
    longest: int


class _Checksums(NamedTuple):
    size: int
    sha256: str
    index_sha256: str


class _Share(NamedTuple):
    """Those records of a part that belong to the shard."""

    id: str
    wanted: range
    is_whole: bool
    size: int
    longest: int
    crcs: bytes  # empty for a part that only points to records
    stored: ByteRange | None


def stage_shard(shard: Shard, job: Job, write: WriteShard, schema: ShardSchema = NO_SCHEMA) -> FinishedShard:
    job.renew_lease()
    container = schema.container(job, shard.number)
    with job.with_heartbeat():
        shares = [_share(shard, id, start, job) for id, start in shard.parts]
        key = _key(shares, container)
        try:
            staged = _staged_before(shard, shares, key, job) or _stage(shard, shares, key, job, container, write)
        except StorageError:
            # Another attempt of this step may have finished, and freed the parts that we were reading.
            if not (twins := _staged_before(shard, shares, key, job)):
                raise
            staged = twins
        if (job.lists_sources or job.copies_sources) and (sources := b"".join(_source_lines(shares, job.staging))):
            name = f"{staged.name}.sources"
            if job.staging.folder.read_if_present(name) != sources:
                job.staging.folder.write(name, sources)
            staged = staged._replace(sources_sha256=hashlib.sha256(sources).hexdigest())
    activity.report(activity.Advanced(WRITING, staged.entry.records))
    return staged


class NewPart(NamedTuple):
    id: str
    notes: PartNotes  # they lack only the sizes and CRCs once `records` has ended
    records: Iterator[bytes]


class MisfitError(Exception):
    """The columns that were chosen before the records were made cannot hold one of them."""


def direct_shard(parts: list[NewPart], container: Container, job: Job, write: WriteShard) -> None:
    """Writes new parts straight into their shard, so that `stage_shard` finds it done. Raises MisfitError."""
    name, has_columns = _new_name(), isinstance(container, RowContainer)
    row_sizes = {part.id: list[int]() for part in parts} if measures_rows(job) else {}
    try:
        crcs = _write(name, _measured_records(parts, container, row_sizes), job, container, write)
    except UNFIT as error:
        if has_columns:
            raise MisfitError from error
        raise
    job.staging.folder.start_flush(name)
    with job.with_heartbeat():
        shares = _noted_shares(parts, crcs, row_sizes, container, job)
        if not shares:
            job.staging.folder.delete(name)
        elif _verified(shares, name, _content_of(shares), _key(shares, container), job):
            _point_into(name, shares, job)
        else:
            raise MisfitError if has_columns else _not_as_written(name, job)


def _measured_records(parts: list[NewPart], container: Container, row_sizes: dict[str, list[int]]) -> Iterator[bytes]:
    for part in parts:
        for record in part.records:
            part.notes.sizes.append(len(record) + FRAME_OVERHEAD)
            if row_sizes:
                row_sizes[part.id].append(size_in(container, record))
            yield record


def _noted_shares(
    parts: list[NewPart], crcs: bytes, row_sizes: dict[str, list[int]], container: Container, job: Job
) -> list[_Share]:
    """Writes the notes of each part. Those without records have no share."""
    shares = []
    for id, notes, _ in parts:
        own, crcs = crcs[: 4 * len(notes.sizes)], crcs[4 * len(notes.sizes) :]
        notes.crcs = own.hex()
        job.staging.write_notes(id, notes)
        if notes.sizes:
            shares.append(_Share(id, range(len(notes.sizes)), True, sum(notes.sizes), max(notes.sizes), own, None))
        if notes.sizes and row_sizes:
            write_row_sizes(id, notes, row_sizes[id], container, job)
    return shares


def _new_name() -> str:
    """Each attempt has its own, so that no twin replaces a file that has been read back."""
    return f"shards/{secrets.token_hex(16)}"


def _key(shares: list[_Share], container: Container) -> str:
    wanted = [(share.id, share.wanted.start, share.wanted.stop) for share in shares]
    return f"shards/{fingerprint(wanted, repr(container))}.json"


def _share(shard: Shard, id: str, start: int, job: Job) -> _Share:
    staging, notes = job.staging, job.staging.notes(id)
    wanted = records_in(shard, start, record_sizes(id, job, notes.sizes))
    sizes, crcs = notes.sizes[wanted.start : wanted.stop], notes.crcs[8 * wanted.start : 8 * wanted.stop]
    is_whole, stored = len(sizes) == len(notes.sizes), staging.byte_range(id, notes, wanted)
    return _Share(id, wanted, is_whole, sum(sizes), max(sizes, default=0), bytes.fromhex(crcs), stored)


def _source_lines(shares: list[_Share], staging: Staging) -> Iterator[bytes]:
    for share in shares:
        if (lines := staging.lines(share.id, staging.notes(share.id))) is None:
            raise staging.lost(share.id)
        yield from lines[share.wanted.start : share.wanted.stop]


def _noted_crcs(shares: list[_Share]) -> bytes:
    return b"".join(share.crcs for share in shares)


def _content_of(shares: list[_Share]) -> _Content:
    longest = max(share.longest for share in shares) - FRAME_OVERHEAD
    return _Content(sum(len(share.wanted) for share in shares), content_digest(_noted_crcs(shares)), longest)


def _staged_before(shard: Shard, shares: list[_Share], key: str, job: Job) -> FinishedShard | None:
    notes = unseal_or_none(job.staging.folder.read_if_present(key))
    # A part can be made again with other records under the same id, as when a closed file has been opened.
    if not notes or notes.get("parts") != content_digest(_noted_crcs(shares)):
        return None
    name, content = notes["file"], _Content(*notes["content"])
    if job.lease and notes.get("run") == job.lease.token and job.staging.folder.stat(name):
        return _finished(shard, name, content, _Checksums(*notes["checksums"]), job)
    found = _read_back(name, content, job, is_new=False)
    return found and _finished(shard, name, content, found, job)


def _stage(
    shard: Shard, shares: list[_Share], key: str, job: Job, container: Container, write: WriteShard
) -> FinishedShard:
    name, records, lengths = _new_name(), _records(shares, job), list[int]()
    if isinstance(container, RowContainer) and container.layout.is_rewritten:
        records = _rewritten(records, lengths)
    written = b"" if _join(name, shares, job) else _write(name, records, job, container, write)
    job.staging.folder.start_flush(name)
    content, is_noted = _content_of(shares), any(share.crcs for share in shares)
    if lengths or not is_noted:
        content = _Content(content.records, content_digest(written), max(lengths, default=content.longest))
    if not (found := _verified(shares, name, content, key, job)):
        if is_noted:
            _check_parts(shares, job.staging)
        raise _not_as_written(name, job)
    if isinstance(container, TFRecord):
        _point_into(name, shares, job)
    return _finished(shard, name, content, found, job)


def _verified(shares: list[_Share], name: str, content: _Content, key: str, job: Job) -> _Checksums | None:
    """Reads a new file back. If it is sound, it is noted under its key; if not, it is deleted."""
    staging = job.staging
    if not (found := _read_back(name, content, job, is_new=True)):
        staging.folder.delete(name)
        return None
    notes = {"file": name, "content": content, "parts": content_digest(_noted_crcs(shares)), "checksums": found}
    staging.folder.write(key, seal(notes | {"run": job.lease and job.lease.token}))
    return found


def _point_into(name: str, shares: list[_Share], job: Job) -> None:
    """The verified shard takes the place of the parts that it holds whole."""
    place = Place(name, compression=job.options.compression, format=job.container.name)
    for share in shares:
        if share.is_whole:
            job.staging.point_into(share.id, place)
        place = place._replace(offset=place.offset + share.size, number=place.number + len(share.wanted))


def _not_as_written(name: str, job: Job) -> StorageError:
    return StorageError(
        f"{job.staging.folder.path(name)} does not read back as it was written. "
        "Check the disk or the store, and run the command again; finished work is kept."
    )


def _rewritten(records: Iterable[bytes], lengths: list[int]) -> Iterator[bytes]:
    for record in map(rewritten, records):
        lengths.append(len(record))
        yield record


def _write(name: str, records: Iterable[bytes], job: Job, container: Container, write_tfrecord: WriteShard) -> bytes:
    if isinstance(container, TFRecord):
        return write_tfrecord(name, records)
    crcs = bytearray()
    with job.staging.folder.create(name) as file:
        container.write(file, with_crcs(records, crcs))
    return bytes(crcs)


def _join(name: str, shares: list[_Share], job: Job) -> bool:
    """Parts that hold the very bytes of the shard are copied unread. The read-back checks them."""
    ranges = [share.stored for share in shares if share.stored]
    if not job.container.is_plain_tfrecord or len(ranges) < len(shares):
        return False
    try:
        job.staging.folder.join(name, [each for each in ranges if each.length])
    except StorageError:
        _check_parts(shares, job.staging)
        raise
    return True


def _check_parts(shares: list[_Share], staging: Staging) -> None:
    for share in shares:
        if not staging.finished_part(share.id):
            raise staging.lost(share.id)


def _records(shares: list[_Share], job: Job) -> Iterator[bytes]:
    staging = job.staging
    for share, following in zip_longest(shares, shares[1:]):
        if following:
            staging.expect(following.id)
        notes, found = staging.notes(share.id), []
        try:
            for record in staging.records(share.id, notes, share.wanted):
                found.append(len(record) + FRAME_OVERHEAD)
                job.renew_lease()
                yield record
        except (BrokenRecord, BrokenStream, MissingFileError):
            raise staging.lost(share.id) from None
        if found != notes.sizes[share.wanted.start : share.wanted.stop]:
            raise staging.lost(share.id)


def _read_back(name: str, expected: _Content, job: Job, is_new: bool) -> _Checksums | None:
    folder, container, crcs = job.staging.folder, job.container, bytearray()
    try:
        with folder.open(name) as file:
            hashed = HashingReader(file, folder.path(name))
            stream = container.hashed_stream(file, hashed)  # kept by name, since it closes `hashed` when it goes
            records = container.read_with_crcs(stream, expected.longest, crcs)
            sizes = [len(record) + FRAME_OVERHEAD for record in records]
            hashed.read_to_end()  # whatever follows the last record is hashed too
    except (BrokenRecord, MissingFileError):
        return None
    if _Content(len(sizes), content_digest(bytes(crcs)), max(sizes, default=0) - FRAME_OVERHEAD) != expected:
        return None
    index = index_of(sizes) if container.is_plain_tfrecord else b""
    if index and (is_new or folder.read_if_present(f"{name}.idx") != index):
        folder.write(f"{name}.idx", index)
    return _Checksums(hashed.size, hashed.sha256(), hashlib.sha256(index).hexdigest() if index else "")


def _finished(shard: Shard, name: str, content: _Content, found: _Checksums, job: Job) -> FinishedShard:
    file_name = shard_name(shard.split, shard.number, shard.total, job.container)
    entry = ShardEntry(file_name, content.records, found.size, found.sha256, content.longest)
    return FinishedShard(shard.split, shard.number, name, entry, found.index_sha256)
