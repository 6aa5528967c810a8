"""image/source_id: the annotations' own ids where those are unique, and else each record's position."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from operator import neg
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from shardwright.model.options.build import BuildOptions
from shardwright.model.sample import Planned, Sample
from shardwright.model.tally import Tally, counter, listed
from shardwright.stages.deal import bucket_count
from shardwright.stages.parts import Part, part_key
from shardwright.stages.plan import Plan

_EXACT_IN_FLOAT32 = 2**24


class IdClaim(Struct, frozen=True, gc=False):
    part: int
    own_id: int | None


def _own_id(sample: Sample, options: BuildOptions) -> int | None:
    return sample.target.own_id() if sample.copy == options.copy_numbers(sample.split)[0] else None


def claim_ids(planned: Iterable[Planned], plan: Plan, options: BuildOptions) -> Iterator[IdClaim]:
    for each in planned if plan and plan.survey.labels.kind.moves else ():
        if isinstance(each, Sample):
            yield IdClaim(part_key(each, plan, options.seed), _own_id(each, options))


def claim_bucket(claim: IdClaim, plan: Plan) -> int:
    return (claim.part if claim.own_id is None else claim.own_id) % bucket_count(plan.candidates)


@dataclass
class IdCounts(Tally):
    records: Counter[int] = counter()  # by part
    repeated: int = 0
    highest: list[int] = listed(keep=1, key=neg)
    lowest: list[int] = listed(keep=1)

    @classmethod
    def of(cls, claims: Iterable[IdClaim]) -> "IdCounts":
        counts, own = cls(), []
        for claim in claims:
            counts.records[claim.part] += 1
            if claim.own_id is not None:
                own.append(claim.own_id)
        counts.repeated, counts.highest, counts.lowest = len(own) - len(set(own)), own, own[:]
        return counts.trimmed()


class Numbering(NamedTuple):
    keeps_own: bool
    first_of_part: dict[int, int]
    note: str


def make_numbering(counts: IdCounts) -> Numbering:
    keeps_own, total = not counts.repeated, counts.records.total()
    first = counts.highest[0] + 1 if keeps_own and counts.highest else 1
    if keeps_own and first + total > _EXACT_IN_FLOAT32 and counts.lowest and counts.lowest[0] > total:
        first = 1
    parts = sorted(counts.records)
    starts = accumulate((counts.records[part] for part in parts), initial=first)
    note = "" if keeps_own else "numbered anew, since the annotations' own ids repeat"
    return Numbering(keeps_own, dict(zip(parts, starts, strict=False)), note)


def with_record_ids(part: Part, numbering: Numbering | None, options: BuildOptions) -> Part:
    if not numbering or not part.samples:
        return part
    numbered = []
    for made, sample in enumerate(part.samples, numbering.first_of_part[part.place]):
        own = _own_id(sample, options) if numbering.keeps_own else None
        numbered.append(replace(sample, record_id=made if own is None else own))
    return part._replace(samples=numbered)
