"""Shuffles by sorting on a hash, and cuts that order into parts by the hash's first bits."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from shardwright.model.encoding import bulk_fingerprint
from shardwright.model.hashing import fingerprint, hash64
from shardwright.model.options.build import BuildOptions
from shardwright.model.outcome import PreviousEntry
from shardwright.model.picture import Picture
from shardwright.model.rejects import Rejected
from shardwright.model.sample import Planned, Sample
from shardwright.sources.base import Source
from shardwright.stages.plan import REJECTED, Plan


class Part(NamedTuple):
    split: str
    place: int
    samples: list[Sample]
    rejects: list[Rejected]  # these and the entries have parts to themselves
    entries: list[PreviousEntry]  # for the history


def _order(each: Planned, seed: int) -> int:
    if not isinstance(each, Sample):
        return hash64(seed, "order 0", each.name)
    return hash64(seed, f"order {each.copy}", each.file.name)


def with_copies(planned: Iterable[Planned], options: BuildOptions) -> Iterator[Planned]:
    for each in planned:
        if not isinstance(each, Sample):
            yield each
        else:
            yield from (_copy_of(each, copy) for copy in options.copy_numbers(each.split))


def _copy_of(sample: Sample, copy: int) -> Sample:
    if not sample.previous or not (records := sample.previous.records):
        return replace(sample, copy=copy)
    own = tuple(record for record in records if record.copy == copy) or records[:1]
    return replace(sample, copy=copy, previous=replace(sample.previous, records=own))


def part_key(each: Planned, plan: Plan, seed: int) -> int:
    split = each.split if isinstance(each, Sample) else REJECTED
    return plan.first_part[split] + (_order(each, seed) >> (64 - plan.part_bits[split]))


def make_part(key: int, planned: Iterable[Planned], seed: int) -> Part:
    members = list(planned)
    samples = [each for each in members if isinstance(each, Sample)]
    samples.sort(key=lambda sample: (_order(sample, seed), sample.file.name, sample.copy, sample.file.place))
    rejects = sorted(each for each in members if isinstance(each, Rejected))
    entries = sorted((each for each in members if isinstance(each, PreviousEntry)), key=repr)
    return Part(samples[0].split if samples else REJECTED, key, samples, rejects, entries)


def part_id(part: Part, plan: Plan, recipe: str) -> str:
    """Covers everything that the part's records depend on."""
    ids = [plan.classes[name] for sample in part.samples for name in sample.target.classes()]
    return fingerprint(
        recipe, plan.schema_of(part.split), plan.survey.labels.kind.kind, bulk_fingerprint(*part[2:], ids)
    )


def to_picture(sample: Sample, source: Source, plan: Plan, data: bytes | None = None) -> Picture:
    label, text = sample.target.picture_label(plan.classes)
    return Picture(
        path=source.root.path(sample.file.name),
        label=label,
        label_text=text,
        filename=sample.file.name,
        split=sample.split,
        copy=sample.copy,
        columns=tuple(zip(plan.survey.column_types, sample.columns, strict=True)) if sample.columns else (),
        data=data,
        group=sample.group,
    )
