"""Gathers for WriteShards what the transforms in front of it made beside the records."""

from collections.abc import Iterator
from typing import Any, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.transforms.window import GlobalWindows

from shardwright.converting.examples import ExampleCounts, written_as
from shardwright.converting.picture_counts import RecordNote, Refusal, stage_refusals
from shardwright.transforms.base import Step, Transform, call, one
from shardwright.transforms.origin import LabelClasses
from shardwright.transforms.picture import Picture, sample_of
from shardwright.transforms.shuffles import sum_of
from shardwright.transforms.tfrecord_sink import ShardSink
from shardwright.transforms.upstream import Trail
from shardwright.writing.job import Job

_HELD = 10_000  # elements


class _CountFn(Step):
    """Counts many elements into one tally, since adding up tallies is slow."""

    def start_bundle(self) -> None:
        self._counts, self._seen = ExampleCounts(), 0

    def add(self, element: Any, counts: ExampleCounts) -> None:
        raise NotImplementedError

    def process(self, element: Any, *_: Any) -> Iterator[ExampleCounts]:
        self.add(element, self._counts)
        self._seen += 1
        if self._seen == _HELD:
            yield from self._release()

    def finish_bundle(self) -> Iterator[Any]:
        return map(GlobalWindows.windowed_value, self._release())

    def finished(self, counts: ExampleCounts) -> ExampleCounts:
        return counts

    def _release(self) -> list[ExampleCounts]:
        released = [self.finished(self._counts)] if self._seen else []
        self.start_bundle()
        return released


class _PicturesFn(_CountFn):
    def __init__(self, split: str) -> None:
        self._split = split

    def add(self, element: RecordNote, counts: ExampleCounts) -> None:
        counts.pictures.add(element, self._split or written_as(element.sample.split))


class _OfferedFn(_CountFn):
    def add(self, element: Any, counts: ExampleCounts) -> None:
        if isinstance(element, Picture) and sample_of(element).is_first:  # LoadImages refuses anything else
            counts.rejects.passed += 1


class _RejectsFn(_CountFn):
    """They wait in staged files, so no step holds them all."""

    def __init__(self, job: Job, is_limited: bool, were_offered: bool) -> None:
        self._job, self._is_limited, self._were_offered = job, is_limited, were_offered

    def start_bundle(self) -> None:
        super().start_bundle()
        self._held = list[Refusal]()

    def add(self, element: Refusal, counts: ExampleCounts) -> None:
        self._held.append(element)

    def finished(self, counts: ExampleCounts) -> ExampleCounts:
        write_frame = ShardSink(self._job.output).write_encoded_record
        rejects = stage_refusals(self._held, self._is_limited, self._job, write_frame)
        if self._were_offered:
            rejects.passed -= len(self._held)
        return ExampleCounts(rejects=rejects)


class _Counted(Transform):
    def __init__(self, step: _CountFn, *context: Any) -> None:
        super().__init__()
        self._step, self._context = step, context

    def expand(self, elements: PCollection[Any]) -> PCollection[ExampleCounts]:
        counts = (
            elements
            | "Drop the windows" >> beam.WindowInto(GlobalWindows())
            | "Count" >> beam.ParDo(self._step, *self._context).with_output_types(ExampleCounts)
        )
        return cast(PCollection[ExampleCounts], counts | sum_of(ExampleCounts))


class CountPictures(_Counted):
    """`split` is the one that the records are written to, or empty if each goes to its picture's."""

    def __init__(self, split: str) -> None:
        super().__init__(_PicturesFn(split))


def follow(
    trail: Trail, number: int, start: PCollection[bytes], job: Job, is_limited: bool
) -> Iterator[PCollection[ExampleCounts]]:
    """`start` holds back all writing until the output has been checked."""
    if trail.rejects:
        step = _RejectsFn(job, is_limited, were_offered=bool(trail.offered))
        yield trail.rejects | f"Stage the rejects {number}" >> _Counted(step, one(start))
    if trail.offered:
        yield trail.offered | f"Count the images {number}" >> _Counted(_OfferedFn())  # type: ignore[no-untyped-call]
    if trail.classes:
        yield trail.classes | f"Take the classes {number}" >> call(_as_counts)


def _as_counts(classes: LabelClasses) -> ExampleCounts:
    return ExampleCounts(classes=[classes.by_feature])
