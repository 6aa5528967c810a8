"""--update: each record keeps its image/source_id. Only those that have none, or cannot keep it, are numbered."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from shardwright.core.hashing import hash64
from shardwright.core.outcome import Status
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.split_round import bucket_count
from shardwright.discovery.plan import Plan

UNNUMBERED = -(2**63)
RECORD_IDS = "Record ids"  # the summary's line, wherever they are not the annotations' own


class _Right(IntEnum):
    """Where several records want one id, the first of these gets it."""

    HAS_IT = 0
    ITS_OWN = 1
    HAD_IT = 2  # a further copy or tile, or an image that returns


class _Wish(NamedTuple):
    id: int
    right: _Right


def own_id(sample: Sample) -> int | None:
    """The one that the annotations give its image."""
    return sample.target.image_id() if sample.is_first else None


def _old_id(sample: Sample) -> tuple[int | None, bool]:
    """With whether the annotations gave it."""
    if not (previous := sample.previous):
        return None, False
    if same := next((record for record in previous.records if record.variant == sample.variant), None):
        return same.outcome.record_id, same.outcome.is_own_id
    return previous.record_id if sample.is_first else None, False


def _wish(sample: Sample) -> _Wish | None:
    """An id that came from the annotations follows them when they are edited."""
    own, (old, was_own) = own_id(sample), _old_id(sample)
    if own is not None and own != old and (old is None or was_own):
        return _Wish(own, _Right.ITS_OWN)
    if old is None:
        return None
    is_there = sample.previous and sample.previous.status is Status.WRITTEN
    return _Wish(old, _Right.HAS_IT if sample.is_first and is_there else _Right.HAD_IT)


def id_bucket(each: PlanItem, plan: Plan) -> int:
    wish = _wish(each) if isinstance(each, Sample) else None
    return (wish.id if wish else hash64(0, "record id", each.name)) % bucket_count(plan.candidates)


def keep_ids(planned: Iterable[PlanItem], plan: Plan) -> Iterator[PlanItem]:
    """All that want one id are among these. Each sample comes out with its id, or as UNNUMBERED."""
    if not plan or not plan.profile.old or not plan.profile.labels.is_spatial:
        yield from planned
        return
    rivals = defaultdict[int, list[tuple[_Right, Sample]]](list)
    for each in planned:
        if not isinstance(each, Sample):
            yield each
        elif wish := _wish(each):
            rivals[wish.id].append((wish.right, each))
        else:
            yield replace(each, record_id=UNNUMBERED)
    for id, wanting in rivals.items():
        wanting.sort(key=lambda pair: (pair[0], pair[1].name, pair[1].variant, pair[1].file.place))
        for place, (_, sample) in enumerate(wanting):
            yield replace(sample, record_id=UNNUMBERED if place else id)
