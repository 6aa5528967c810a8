"""Files with identical bytes: dropping them before the split, and reporting those that were written."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from shardwright.images.sniff import image_format
from shardwright.model.counts import Duplicates
from shardwright.model.hashing import content_digest, hash64
from shardwright.model.items import Item
from shardwright.model.names import split_kind
from shardwright.model.options.images import ImageOptions
from shardwright.sources.fetching import fetch_all
from shardwright.storage import Folder

DUPLICATE = "duplicate"


def add_digests(items: Iterable[Item], root: Folder, options: ImageOptions) -> Iterator[Item]:
    for item, data in fetch_all(items, root, options):
        # A thousand copies of one error page are a thousand broken files, not duplicates.

        yield (item._replace(digest=content_digest(data)) if isinstance(data, bytes) and image_format(data) else item)


def digest_bucket(item: Item, images: int) -> int:
    return hash64(0, "digest", item.digest or item.name) % (2 + images // 50_000)


def _twins(items: Iterable[Item]) -> Iterable[list[Item]]:
    by_digest = defaultdict(list)
    for item in items:
        by_digest[item.digest].append(item)
    return by_digest.values()


def drop_duplicates(items: Iterable[Item]) -> Iterator[Item]:
    """The copy outside the training split stays, so that a published test set stays whole."""
    for twins in _twins(items):
        if not twins[0].digest:
            yield from twins
            continue
        kept, *others = sorted(twins, key=lambda item: (split_kind(item.split) == "train", item.name))
        yield kept._replace(digest="")
        for item in others:
            note = "" if item.label == kept.label else f", which is labelled {kept.label!r}, not {item.label!r}"
            yield Item(item.name, item.size, item.stamp, f"{DUPLICATE}: the same bytes as {kept.name}{note}")


def count_duplicates(items: Iterable[Item]) -> Duplicates:
    found = Duplicates()
    for twins in _twins(items):
        if len(twins) == 1:
            continue
        first, *others = sorted(twins, key=lambda item: item.name)
        found.redundant += len(others)
        if other := next((item for item in others if item.split != first.split), None):
            found.across_splits += 1
            found.split_examples.append((f"{first.name} ({first.split})", f"{other.name} ({other.split})"))
        if other := next((item for item in others if item.label != first.label), None):
            found.across_labels += 1
            found.label_examples.append((f"{first.name} ({first.label})", f"{other.name} ({other.label})"))
    return found.trimmed()
