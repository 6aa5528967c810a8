"""The passes over the staged parts that come before cutting, for formats other than TFRecord.

One finds what all records hold, which gives the layout. The next finds each record's size in that layout. Neither
reads a part whose maker has noted the answer.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from shardwright.containers.base import Container, RowContainer
from shardwright.containers.example import parse_record
from shardwright.containers.framing import FRAME_OVERHEAD, BrokenRecord, BrokenStream
from shardwright.containers.layout import Layout
from shardwright.core import activity
from shardwright.core.counts import FinishedPart
from shardwright.core.errors import MissingFileError, UsageError
from shardwright.core.hashing import fingerprint
from shardwright.core.tally import Tally, listed
from shardwright.core.text import count
from shardwright.dataset.layouts import check_orientations, plan_layout
from shardwright.dataset.manifest import seal, unseal_or_none
from shardwright.dataset.side_files import features_for_tfds
from shardwright.dataset.survey import Expected, Survey
from shardwright.features.schema import Features
from shardwright.writing.job import Job
from shardwright.writing.staging import PartNotes

_SAMPLED_PARTS, _SAMPLED_RECORDS, _SAMPLED_BYTES = 4, 100, 16 << 20


class ShardSchema(NamedTuple):
    layout: Layout | None = None  # for a container of rows
    features: Features | None = None  # for TFDS, where they are not the manifest's
    warnings: tuple[str, ...] = ()

    def container(self, job: Job, number: int = 0) -> Container:
        plain = job.container
        return (
            replace(plain, layout=self.layout, number=number)
            if isinstance(plain, RowContainer) and self.layout
            else plain
        )


NO_SCHEMA = ShardSchema()


@dataclass
class MeasuredParts(Tally):
    parts: list[FinishedPart] = listed()  # with their sizes in the container


def _records(part: FinishedPart, job: Job) -> Iterator[bytes]:
    job.renew_lease()
    try:
        for record in job.staging.records(part.id, job.staging.notes(part.id), range(part.records)):
            activity.working_on(job.staging.folder.path(f"parts/{part.id}"))
            yield record
    except (BrokenRecord, BrokenStream, MissingFileError):
        raise job.staging.lost(part.id) from None


def _sample(parts: list[FinishedPart], job: Job) -> Iterator[bytes]:
    parts = sorted(part for part in parts if part.records)
    for part in parts[:: -(-len(parts) // _SAMPLED_PARTS) or 1]:
        yield from islice(_records(part, job), min(_SAMPLED_RECORDS, 1 + _SAMPLED_BYTES // part.longest))


def expect_features(parts: list[FinishedPart], job: Job, stated: Callable[[Any], Features], of: Any) -> Expected:
    return Expected.of(stated(of), _sample(parts, job))


def survey_part(part: FinishedPart, job: Job, expected: Expected) -> Survey:
    if noted := job.staging.notes(part.id).survey:
        return Survey.from_json(noted)
    return Survey.of(_records(part, job), expected, is_built=job.lists_sources)


def plan_schema(survey: Survey, job: Job, expected: Expected) -> ShardSchema:
    container = job.container
    misread = survey.misread_images(expected, container.misread_pngs)
    warnings = tuple(
        f"{key!r} has {count(images, 'PNG file')} that the readers of {container.name} would decode wrongly, so they "
        "get all its images as bytes. To convert those files, give this dataset to shardwright build as INPUT."
        for key, images in misread.items()
    )
    if not isinstance(container, RowContainer):
        return ShardSchema(None, features_for_tfds(survey, expected, misread), warnings)
    check_orientations(survey)
    schema = ShardSchema(plan_layout(survey, expected, container), None, warnings)
    if job.options.cap and schema.container(job).capacity(job.options.cap) < 1:
        raise UsageError(
            f"--shard-size {job.options.cap:,} leaves no room for records beside a shard's list of columns. "
            "Raise it, or use --shard-records."
        )
    return schema


def measure_part(part: FinishedPart, job: Job, schema: ShardSchema) -> MeasuredParts:
    if not part.records:
        sizes = []
    elif measures_rows(job):
        sizes = _row_sizes(part, schema.container(job), job)
    else:
        sizes = record_sizes(part.id, job)
    return MeasuredParts([part._replace(bytes=sum(sizes), longest=max(sizes, default=0))])


def _row_sizes(part: FinishedPart, container: Container, job: Job) -> list[int]:
    notes, found = job.staging.notes(part.id), _read_row_sizes(part.id, job)
    if found and notes.crcs and found.get("of") == _measured(notes, container):
        return list(found["sizes"])
    sizes = [size_in(container, record) for record in _records(part, job)]
    write_row_sizes(part.id, notes, sizes, container, job)
    return sizes


def size_in(container: Container, record: bytes) -> int:
    """At least what the record adds to a shard."""
    if isinstance(container, RowContainer):
        return container.size_of_row(parse_record(record)[0])
    return container.size_of(len(record) + FRAME_OVERHEAD)


def _measured(notes: PartNotes, container: Container) -> str:
    assert isinstance(container, RowContainer)
    return fingerprint(notes.crcs, container.name, container.layout.to_bytes())


def write_row_sizes(id: str, notes: PartNotes, sizes: list[int], container: Container, job: Job) -> None:
    job.staging.folder.write(f"parts/{id}.sizes", seal({"sizes": sizes, "of": _measured(notes, container)}))


def _read_row_sizes(id: str, job: Job) -> dict[str, Any] | None:
    return unseal_or_none(job.staging.folder.read_if_present(f"parts/{id}.sizes"))


def measures_rows(job: Job) -> bool:
    """--num-shards needs no true sizes, and so cuts every format alike."""
    return isinstance(job.container, RowContainer) and job.options.cap is not None


def record_sizes(id: str, job: Job, framed: list[int] | None = None) -> list[int]:
    """In the unit that shards are cut by. `framed` are those of the part's notes, if they are at hand."""
    if measures_rows(job):
        if not (found := _read_row_sizes(id, job)):
            raise job.staging.lost(id)
        return list(found["sizes"])
    framed = job.staging.notes(id).sizes if framed is None else framed
    if job.options.shard_records:
        return [1] * len(framed)
    return list(map(job.container.size_of, framed)) if job.options.cap else framed
