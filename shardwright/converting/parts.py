"""Shuffles by sorting on a hash, cuts that order into parts, and numbers the records for image/source_id."""

import itertools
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
from shardwright.core.text import count
from shardwright.discovery.plan import REJECTED, Plan
from shardwright.options.build import BuildOptions
from shardwright.updating.record_ids import UNNUMBERED, own_id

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
    if not each.variant:
        return hash64(seed, "order 0", each.file.name)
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
    ids = [plan.classes[name] for sample in part.samples for name in sample.classes()]
    return fingerprint(
        recipe,
        plan.features_of(part.split).fields,
        plan.features.label_type,
        bulk_fingerprint(part.samples, part.rejects, part.entries, ids, plan.further_ids),
    )


class IdClaim(Struct, frozen=True, gc=False):
    part: int | None  # None for an image that is gone, whose id is not given out again
    id: int | None  # the annotations' own, or in an update the one that it keeps
    is_in_update: bool = False
    is_overruled: bool = False  # an update cannot give it the annotations' own


def claim_ids(planned: Iterable[PlanItem], plan: Plan, options: BuildOptions) -> Iterator[IdClaim]:
    for each in planned if plan and plan.profile.labels.is_spatial else ():
        if isinstance(each, PreviousEntry) and each.record_id is not None:
            yield IdClaim(None, each.record_id)
        elif isinstance(each, Sample) and plan.profile.old:
            kept = None if each.record_id == UNNUMBERED else each.record_id
            yield IdClaim(part_key(each, plan, options.seed), kept, True, own_id(each) not in (None, kept))
        elif isinstance(each, Sample):
            yield IdClaim(part_key(each, plan, options.seed), own_id(each))


def claim_bucket(claim: IdClaim, plan: Plan) -> int:
    return ((claim.part or 0) if claim.id is None else claim.id) % bucket_count(plan.candidates)


@dataclass
class IdCounts(Tally):
    records: Counter[int] = counter()  # by part
    without_id: Counter[int] = counter()
    repeated: int = 0
    in_update: int = 0
    overruled: int = 0
    highest: list[int] = listed(keep=1, key=neg)
    lowest: list[int] = listed(keep=1)

    @classmethod
    def of(cls, claims: Iterable[IdClaim]) -> "IdCounts":
        counts, ids = cls(), []
        for claim in claims:
            counts.in_update += claim.is_in_update
            counts.overruled += claim.is_overruled
            if claim.id is not None:
                ids.append(claim.id)
            if claim.part is not None:
                counts.records[claim.part] += 1
                counts.without_id[claim.part] += claim.id is None
        counts.repeated, counts.highest, counts.lowest = len(ids) - len(set(ids)), ids, ids[:]
        return counts.trimmed()


class Numbering(NamedTuple):
    keeps_own: bool
    first_of_part: dict[int, int]
    note: str
    is_update: bool = False  # so each sample has its id already, or is UNNUMBERED


def make_numbering(counts: IdCounts) -> Numbering:
    if counts.in_update:
        note = f"{count(counts.overruled, 'image has', 'images have')} another id than in the annotations"
        note += ", so that ids stay unique and as they were"
        firsts = _first_of_each_part(counts.without_id, counts)
        return Numbering(True, firsts, note if counts.overruled else "", is_update=True)
    if counts.repeated:
        firsts = _first_of_each_part(counts.records, IdCounts())
        return Numbering(False, firsts, "numbered anew, since the annotations' own ids repeat")
    return Numbering(True, _first_of_each_part(counts.records, counts), "")


def _first_of_each_part(wanted: Counter[int], taken: IdCounts) -> dict[int, int]:
    """New ids lie above all that are taken, or below them where they would be too high for a float32."""
    first, total = taken.highest[0] + 1 if taken.highest else 1, wanted.total()
    if first + total > _EXACT_IN_FLOAT32 and taken.lowest and taken.lowest[0] > total:
        first = 1
    parts = sorted(wanted)
    return dict(zip(parts, accumulate((wanted[part] for part in parts), initial=first), strict=False))


def with_record_ids(part: Part, numbering: Numbering | None) -> Part:
    if not numbering or not part.samples:
        return part
    made, numbered = itertools.count(numbering.first_of_part.get(part.place, 0)), []
    for sample in part.samples:
        if numbering.is_update:
            id = next(made) if sample.record_id == UNNUMBERED else sample.record_id
        else:
            new, own = next(made), own_id(sample) if numbering.keeps_own else None
            id = new if own is None else own
        numbered.append(replace(sample, record_id=id))
    return part._replace(samples=numbered)
