"""Shuffles by sorting on a hash, cuts that order into parts, and numbers the records for image/source_id."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from operator import neg
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from shardwright.core.counts import UNPLANNED
from shardwright.core.hashing import bulk_fingerprint, fingerprint, hash64
from shardwright.core.outcome import PreviousEntry
from shardwright.core.rejects import Rejected
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.split_round import bucket_count
from shardwright.core.tally import Tally, counter, listed
from shardwright.core.values import Annotation
from shardwright.discovery.plan import REJECTED, Plan
from shardwright.options.build import BuildOptions

_EXACT_IN_FLOAT32 = 2**24


class Part(NamedTuple):
    split: str
    place: int
    samples: list[Sample]
    rejects: list[Rejected]  # these and the entries have parts to themselves
    entries: list[PreviousEntry]  # for the history
    shard: int = UNPLANNED


def _order(each: PlanItem, seed: int) -> int:
    if not isinstance(each, Sample):
        return hash64(seed, "order 0", each.name)
    return hash64(seed, f"order {each.copy}", each.variant_name)


def part_key(each: PlanItem, plan: Plan, seed: int) -> int:
    split = each.split if isinstance(each, Sample) else REJECTED
    return plan.first_part[split] + (_order(each, seed) >> (64 - plan.part_bits[split]))


def make_part(key: int, planned: Iterable[PlanItem], seed: int) -> Part:
    members = list(planned)
    samples = [each for each in members if isinstance(each, Sample)]
    samples.sort(key=lambda sample: (_order(sample, seed), sample.file.name, sample.variant, sample.file.place))
    rejects = sorted(each for each in members if isinstance(each, Rejected))
    entries = sorted((each for each in members if isinstance(each, PreviousEntry)), key=repr)
    return Part(samples[0].split if samples else REJECTED, key, samples, rejects, entries)


def part_id(part: Part, plan: Plan, recipe: str) -> str:
    """Covers everything that the part's records depend on."""
    ids = [plan.classes[name] for sample in part.samples for name in sample.target.classes()]
    return fingerprint(
        recipe,
        plan.features_of(part.split).fields,
        plan.features.label_type,
        bulk_fingerprint(part.samples, part.rejects, part.entries, ids, plan.further_ids),
    )


class IdClaim(Struct, frozen=True, gc=False):
    part: int
    own_id: int | None


def _own_id(sample: Sample) -> int | None:
    return sample.target.image_id() if sample.is_first and isinstance(sample.target, Annotation) else None


def claim_ids(planned: Iterable[PlanItem], plan: Plan, options: BuildOptions) -> Iterator[IdClaim]:
    for each in planned if plan and plan.profile.labels.is_spatial else ():
        if isinstance(each, Sample):
            yield IdClaim(part_key(each, plan, options.seed), _own_id(each))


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


def with_record_ids(part: Part, numbering: Numbering | None) -> Part:
    if not numbering or not part.samples:
        return part
    numbered = []
    for made, sample in enumerate(part.samples, numbering.first_of_part[part.place]):
        own = _own_id(sample) if numbering.keeps_own else None
        numbered.append(replace(sample, record_id=made if own is None else own))
    return part._replace(samples=numbered)
