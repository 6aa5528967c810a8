"""Checks every record of the input, and notes where it lies. Workers share a plain file by ranges."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import IO, NamedTuple

from shardwright.commands.reshard.inputs import InputFile, ReshardInputs
from shardwright.commands.reshard.references import REFERENCE_BYTES, REFERENCE_RECORDS, References, ReshardJob
from shardwright.commands.reshard.tracing import RecordTracer
from shardwright.containers.compression import decompressing
from shardwright.containers.framing import FRAME_OVERHEAD, record_limit, write_frame
from shardwright.containers.salvage import LostRange, salvage_frames
from shardwright.containers.tfrecord import TFRecord
from shardwright.core import activity
from shardwright.core.counts import FinishedPart
from shardwright.core.errors import DamageError, ShardwrightError, UsageError
from shardwright.core.hashing import fingerprint
from shardwright.core.splits import is_fold
from shardwright.core.tally import Tally, listed
from shardwright.core.text import count
from shardwright.dataset.file_kinds import other_kind
from shardwright.dataset.files import UNPACK_TO_READ
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.records import Record
from shardwright.dataset.target_counts import ClassCodes
from shardwright.splitting.leaks import AUGMENTED_FOLDS
from shardwright.storage.hashing_reader import HashingReader

CHECKING = "Checking records"
_SPAN_BYTES = 64_000_000
_HASHED_SPANS = 4  # in one, for a shard of ours, which one worker has to read whole anyway
_HINT = "Restore it, or pass --skip-damaged to keep its sound records."


class FileRange(NamedTuple):
    """The records that start in a range of one file."""

    file: int
    start: int
    end: float
    is_anchored: bool  # a record is known to start at `start`


class ScannedSpan(NamedTuple):
    span: FileRange
    first: int  # where its first record starts
    stop: int  # where the next span's should
    parts: list[FinishedPart]
    lost: list[LostRange]
    sha256: str = ""
    is_traced: bool = True  # each record has kept its own line of the index
    has_augmented: bool = False


@dataclass
class ScannedSpans(Tally):
    spans: list[ScannedSpan] = listed()


@dataclass(frozen=True)
class ScanResult:
    parts: list[FinishedPart]  # in the input's order
    lost: list[tuple[InputFile, LostRange]]
    warnings: list[str]
    is_traced: bool
    has_augmented: bool


def spans_of(inputs: ReshardInputs) -> Iterator[FileRange]:
    spans = []
    for at, each in enumerate(inputs.files):
        most = _SPAN_BYTES * (_HASHED_SPANS if each.entry else 1)
        number = max(1, math.ceil(each.size / most)) if each.file.container.is_plain_tfrecord else 1
        starts = [each.size * step // number for step in range(number)]
        spans += [
            FileRange(at, start, end, not start) for start, end in zip(starts, [*starts[1:], math.inf], strict=True)
        ]
    activity.report(activity.Started(CHECKING, len(spans)))
    return iter(spans)


def counts_classes(inputs: ReshardInputs, job: ReshardJob) -> bool:
    """Otherwise the manifests' counts hold, and no record has to be parsed."""
    has_classes = any(each.classes for each in inputs.manifest.features.targets)
    return bool(has_classes and (job.options.split or job.options.skip_damaged or not inputs.is_whole))


def scan(span: FileRange, inputs: ReshardInputs, job: ReshardJob) -> ScannedSpans:
    source = inputs.files[span.file]
    if source.size < 0:
        scanned = ScannedSpan(span, 0, 0, [], [LostRange(0, _expected_end(source), "it is missing")])
    elif not span.start and (kind := other_kind(source.folder, source.file.name, format=source.file.format)):
        raise DamageError(f"Cannot read {source.path}: {kind}.")
    else:
        with source.folder.open(source.file.name, span.start) as file:
            hashed = HashingReader(file, source.path) if source.entry and not span.start else None
            # Kept by name, since it closes `hashed` when it goes.
            stream = source.file.container.hashed_stream(file, hashed) if hashed else file
            scanned = _Scanner(span, inputs, job).scan(stream)
            if hashed and not scanned.lost:
                hashed.read_to_end()
                scanned = scanned._replace(sha256=hashed.sha256())
    if span.is_anchored:
        _refuse_losses(source, scanned.lost, job)
    activity.report(activity.Advanced(CHECKING, 1))
    return ScannedSpans([scanned])


class _Scanner:
    def __init__(self, span: FileRange, inputs: ReshardInputs, job: ReshardJob) -> None:
        self._span, self._job, self._source = span, job, inputs.files[span.file]
        self._first = self._offset = span.start
        self._lost: list[LostRange] = []
        self._counts_classes = counts_classes(inputs, job)
        self._manifest = inputs.manifest.of_split(self._source.split) if self._counts_classes else None
        self._codes = ClassCodes(inputs.manifest.features)
        self._tracer = RecordTracer(self._source, inputs, job)

    def scan(self, file: IO[bytes]) -> ScannedSpan:
        records = self._records(file)
        parts = [self._part(chain([first], records)) for first in records]
        is_traced, has_augmented = self._tracer.is_traced, self._tracer.has_augmented
        return ScannedSpan(self._span, self._first, self._offset, parts, self._lost, "", is_traced, has_augmented)

    def _records(self, file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
        source, span, skips = self._source, self._span, self._job.options.skip_damaged
        compression = source.file.compression
        longest = max(source.entry.longest_record, 1 << 26) if source.entry else record_limit(compression, source.size)
        if source.file.format == TFRecord.name:
            records = salvage_frames(
                decompressing(file, compression, skips), longest, span.start, compression != "none"
            )
        else:
            records = source.file.container.salvage(file, longest)
        for found in records:
            offset = self._offset
            if not isinstance(found, LostRange):
                self._offset += len(found) + FRAME_OVERHEAD
                yield offset, found
            elif offset == span.start and not span.is_anchored:  # the tail of a record that starts in an earlier span
                self._first = self._offset = found.end or offset
            else:
                self._lost.append(found)
                self._offset = found.end or offset if source.file.format == TFRecord.name else offset
            if self._offset >= span.end or (self._lost and not skips):
                return

    def _part(self, records: Iterator[tuple[int, bytes]]) -> FinishedPart:
        """A reference can point only into a plain TFRecord file, so the records of others are staged."""
        source, staging, references, size = self._source, self._job.staging, References.none(), 0
        origin, copy = (source.path, source.stamp), None
        with contextlib.ExitStack() as stack:
            if not source.file.container.is_plain_tfrecord:
                name = f"inflated/{fingerprint(origin, source.size, self._offset, self._job.options.skip_damaged)}"
                origin, copy = (staging.folder.path(name), 0), stack.enter_context(staging.folder.create(name))
            activity.working_on(source.path)
            self._job.renew_lease()
            for offset, record in records:
                if copy:
                    write_frame(copy, record)
                if self._manifest:
                    references.classes.append(self._classes(record, self._manifest, offset))
                self._tracer.add(record, offset, bool(self._lost), references)
                references.offsets.append(size if copy else offset)
                references.sizes.append(len(record) + FRAME_OVERHEAD)
                size += len(record) + FRAME_OVERHEAD
                if size >= REFERENCE_BYTES or len(references.sizes) >= REFERENCE_RECORDS:
                    break
        return staging.write_part(references._replace(origins=[origin] * len(references.sizes)), source.split, 0)

    def _classes(self, record: bytes, manifest: Manifest, offset: int) -> list[int]:
        try:
            return self._codes.of(Record.parse(record, manifest))
        except ValueError as error:
            raise DamageError(
                f"{self._source.path} is not as its manifest says: at byte {offset}, {error}. Restore it."
            ) from None


def _expected_end(source: InputFile) -> int | None:
    return source.entry.bytes if source.entry and source.file.container.is_plain_tfrecord else None


def _refuse_losses(source: InputFile, losses: list[LostRange], job: ReshardJob) -> None:
    for lost in losses:
        if lost.is_refused:
            raise ShardwrightError(f"Cannot read {source.path}: at byte {lost.start}, {lost.cause}. {UNPACK_TO_READ}.")
        if not job.options.skip_damaged:
            raise DamageError(f"{source.path} is damaged in {lost.extent}: {lost.cause}. {_HINT}")


def join_spans(scanned: ScannedSpans, inputs: ReshardInputs, job: ReshardJob) -> ScanResult:
    parts, lost, warnings = list[FinishedPart](), list[tuple[InputFile, LostRange]](), list[str]()
    is_traced, has_augmented = True, False
    for at, of_file in groupby(sorted(scanned.spans, key=lambda each: each.span), lambda each: each.span.file):
        source, spans = inputs.files[at], list(_chained(of_file, inputs, job))
        losses = [loss for each in spans for loss in each.lost]
        records = sum(part.records for each in spans for part in each.parts)
        if source.entry and records < source.entry.records and not losses:
            cause = f"it ends after {count(records, 'record')}, and the manifest lists {source.entry.records:,}"
            if source.file.format == TFRecord.name:
                losses.append(LostRange(spans[-1].stop, _expected_end(source), cause))
            else:
                losses.append(LostRange(records, source.entry.records, cause, unit="records"))
        elif losses and losses[-1].end == source.size < (_expected_end(source) or 0):
            losses[-1] = losses[-1]._replace(end=_expected_end(source))
        _refuse_losses(source, losses, job)
        if source.entry and not losses and spans[0].sha256 != source.entry.sha256:
            if not job.options.skip_damaged:
                raise DamageError(f"{source.path} is damaged: its SHA-256 is not the manifest's. {_HINT}")
            warnings.append(f"{source.file.name} has sound records, but not those that its manifest lists.")
        parts += [part for each in spans for part in each.parts]
        is_traced &= all(each.is_traced for each in spans)
        has_augmented |= any(each.has_augmented for each in spans)
        lost += [(source, loss) for loss in losses]
    if not parts:
        names = ", ".join(path.url for path in job.inputs[:3])
        raise (DamageError if lost else UsageError)(
            f"There is no sound record in {names}. Run shardwright verify on it."
        )
    if has_augmented and any(is_fold(name) for name, _ in job.options.split or ()):
        raise UsageError(AUGMENTED_FOLDS)
    numbered = [part._replace(place=place) for place, part in enumerate(parts)]
    return ScanResult(numbered, lost, warnings, is_traced, has_augmented)


def _chained(spans: Iterator[ScannedSpan], inputs: ReshardInputs, job: ReshardJob) -> Iterator[ScannedSpan]:
    """A worker that starts within a file finds the first record by its looks. Damage there, or frames inside a record,
    can mislead it, and then its span is scanned again from where the one before has stopped.
    """
    stop = 0
    for each in spans:
        if stop < each.span.end:
            if each.first != stop:
                (each,) = scan(each.span._replace(start=stop, is_anchored=True), inputs, job).spans
            _refuse_losses(inputs.files[each.span.file], each.lost, job)
            stop = each.stop
            yield each
