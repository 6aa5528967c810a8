"""--drop-duplicates: which of a set of identical files stays. It never picks silently between different labels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from shardwright.core.outcome import Status
from shardwright.core.rejects import Reason, Reject, Rejected
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.splits import held_out_order, split_kind
from shardwright.core.tally import Tally, listed
from shardwright.core.text import count
from shardwright.core.traced_file import input_number
from shardwright.core.values import LABEL, TARGET_PREFIX, Value
from shardwright.discovery.inputs import Inputs
from shardwright.features.sameness import content_of
from shardwright.splitting.relatives import partner_digests

# How the details of the rejects start, by which the summary counts them.
_OVERRULED, _DISPUTED = "an earlier INPUT labels it otherwise", "its copies have different labels"


def without_duplicates(copies: Sequence[Sample], inputs: Inputs) -> tuple[list[Sample], list[PlanItem]]:
    """Those that stay, and what is left of the others. A pair is a duplicate only if all its images are."""
    if len(copies) == 1:
        return list(copies), []
    by_partners = defaultdict[tuple[str, ...], list[Sample]](list)
    for sample in copies:
        digests = partner_digests(sample, inputs)
        # One whose partner cannot be read is rejected later, for that.
        by_partners[tuple(digests) if all(digests) else (sample.name, repr(sample.file.place))].append(sample)
    settled = [each for alike in by_partners.values() for each in _one_of(sorted(alike, key=_rank))]
    return [each for each in settled if isinstance(each, Sample)], [e for e in settled if not isinstance(e, Sample)]


def _rank(sample: Sample) -> tuple[object, ...]:
    """The copy outside the training split stays, so that a published test set stays whole."""
    previous = sample.previous
    status = (Status.WRITTEN, Status.EXCLUDED, Status.ABSENT).index(previous.status) if previous else 3
    is_training = split_kind(sample.split) == "train"
    return status, is_training, held_out_order(previous.split if previous else ""), sample.name, sample.file.place


def _labels(sample: Sample) -> str:
    """Empty in a split without labels."""
    if type(sample.target) is Value:
        return ""
    targets = sorted(name for name in sample.values if name == LABEL or name.startswith(TARGET_PREFIX))
    try:
        return repr([content_of(sample.values[name]) for name in targets])
    except Reject:
        return sample.name


def _one_of(copies: Sequence[Sample]) -> Iterator[PlanItem]:
    """The best ranked one that has the first INPUT's labels, and a reject for each of the others."""
    if len(copies) == 1:
        yield from copies
        return
    labelled = [(sample, _labels(sample)) for sample in copies]
    first = min((input_number(sample.file) for sample, labels in labelled if labels), default=0)
    stated = {labels: sample for sample, labels in labelled if labels and input_number(sample.file) == first}
    if len(stated) > 1:
        yield from _all_rejected(copies, list(stated.values()))
        return
    kept = next(sample for sample, labels in labelled if not labels or labels in stated)
    yield kept
    for other, labels in labelled:
        detail = f"the same bytes as {kept.name}"
        if labels and labels not in stated:
            (winner,) = stated.values()
            detail = f"{_OVERRULED}: {winner.name} is {str(winner.target)!r}, not {str(other.target)!r}"
        if other is not kept:
            yield Rejected(other.name, Reason.DUPLICATE, detail)


def _all_rejected(copies: Sequence[Sample], differing: Sequence[Sample]) -> Iterator[PlanItem]:
    said = " and ".join(f"{each.name} is {str(each.target)!r}" for each in differing[:2])
    for sample in copies:
        yield Rejected(sample.name, Reason.DUPLICATE, f"{_DISPUTED}: {said}")
        if sample.previous:
            yield sample.previous


@dataclass
class Disagreements(Tally):
    overruled: int = 0
    disputed: int = 0
    overruled_names: list[str] = listed(keep=1)
    disputed_names: list[str] = listed(keep=1)

    @classmethod
    def of(cls, planned: Iterable[PlanItem]) -> "Disagreements":
        dropped = [each for each in planned if isinstance(each, Rejected) and each.reason is Reason.DUPLICATE]
        overruled = [each.name for each in dropped if each.detail.startswith(_OVERRULED)]
        disputed = [each.name for each in dropped if each.detail.startswith(_DISPUTED)]
        return cls(len(overruled), len(disputed), overruled, disputed).trimmed()

    def warnings(self) -> Iterator[str]:
        if self.overruled:
            yield (
                f"{count(self.overruled, 'duplicate has', 'duplicates have')} other labels than the same file in an "
                f"earlier INPUT, such as {self.overruled_names[0]}. The first INPUT's labels were kept."
            )
        if self.disputed:
            yield (
                f"Identical files have different labels within one INPUT, so all their {self.disputed:,} copies were "
                f"rejected, such as {self.disputed_names[0]}. Correct the labels to keep one of each."
            )
