"""Reports the files with identical bytes among those that were written."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from shardwright.core.counts import Duplicates, RecordPlace
from shardwright.core.hashing import hash64
from shardwright.discovery.plan import Plan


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
