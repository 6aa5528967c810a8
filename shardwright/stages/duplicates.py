"""Files with identical bytes: dropping them before the split, and reporting those that were written."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from shardwright.images.sniff import image_format
from shardwright.model.counts import Duplicates, RecordPlace
from shardwright.model.hashing import content_digest, hash64
from shardwright.model.names import split_kind
from shardwright.model.outcome import Earlier
from shardwright.model.rejects import Reason, Rejected
from shardwright.model.sample import Planned, Sample
from shardwright.stages.inputs import Inputs
from shardwright.stages.plan import Plan
from shardwright.stages.survey import Survey


class Digested(Struct, frozen=True, gc=False):
    sample: Sample
    digest: str


def add_digests(planned: Iterable[Planned | Earlier], inputs: Inputs) -> Iterator[Planned | Earlier | Digested]:
    samples = []
    for each in planned:
        if not isinstance(each, Sample):
            yield each
        elif each.earlier and each.earlier.is_unchanged:
            yield Digested(each, each.earlier.digest)
        else:
            samples.append(each)
    for sample, data in zip(samples, inputs.source.read([each.file for each in samples], inputs.options), strict=True):
        # A thousand copies of one error page are a thousand broken files, not duplicates.
        yield Digested(sample, content_digest(data)) if isinstance(data, bytes) and image_format(data) else sample


def digest_bucket(each: Planned | Digested, survey: Survey) -> int:
    key = each.digest if isinstance(each, Digested) else each.name
    return hash64(0, "digest", key) % (2 + survey.seen.images // 50_000)


def drop_duplicates(digested: Iterable[Planned | Digested]) -> Iterator[Planned]:
    """The copy outside the training split stays, so that a published test set stays whole."""
    by_digest = defaultdict(list)
    for each in digested:
        if isinstance(each, Digested):
            by_digest[each.digest].append(each.sample)
        else:
            yield each
    for twins in by_digest.values():
        kept, *others = sorted(
            twins, key=lambda sample: (not sample.earlier, split_kind(sample.split) == "train", sample.name)
        )
        yield kept
        for other in others:
            detail = f"the same bytes as {kept.name}"
            if other.target != kept.target:
                detail += f", which is labelled {str(kept.target)!r}, not {str(other.target)!r}"
            yield Rejected(other.name, Reason.DUPLICATE, detail)


class WrittenImage(Struct, frozen=True, order=True, gc=False):
    name: str
    split: str
    label: str  # empty in a split without labels
    digest: str
    place: RecordPlace


def written_bucket(image: WrittenImage, plan: Plan) -> int:
    return hash64(0, "digest", image.digest) % (2 + plan.candidates // 50_000)


def count_duplicates(images: Iterable[WrittenImage]) -> Duplicates:
    found, by_digest = Duplicates(), defaultdict(list)
    for image in images:
        by_digest[image.digest].append(image)
    for twins in by_digest.values():
        if len(twins) == 1:
            continue
        first, *others = twins = sorted(twins)
        found.redundant += len(others)
        pairs = [(2, first.name, first.place, others[0].place)]
        if other := next((image for image in others if image.split != first.split), None):
            found.across_splits += 1
            found.split_examples.append((f"{first.name} ({first.split})", f"{other.name} ({other.split})"))
            pairs.append((0, first.name, first.place, other.place))
        first, *others = [image for image in twins if image.label] or [first]
        if other := next((image for image in others if image.label != first.label), None):
            found.across_labels += 1
            found.label_examples.append((f"{first.name} ({first.label})", f"{other.name} ({other.label})"))
            pairs.append((1, first.name, first.place, other.place))
        found.worst_pairs.append(min(pairs))
    return found.trimmed()
