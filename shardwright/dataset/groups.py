"""Which records of one of our datasets must stay in one split: its named groups, and the relatives in its index."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.containers.example import ValueList
from shardwright.core.errors import DamageError, UsageError
from shardwright.core.hashing import fingerprint
from shardwright.core.relatives import AUGMENTED, GROUPS_TITLE, IMAGE, NO_GROUPS, has_image_key, image_key
from shardwright.core.text import as_text
from shardwright.dataset.manifest import Manifest, sources_name

# The options that tell whether one image has several records.
COPIES = ("augment", "copies", "keep_original", "tile", "pages", "each_row")
# Places in a line of index/SHARD.sources, and in the outcome there.
_VARIANT, _LENGTH, _OUTCOME, _RELATIVES = 1, 2, 5, 8
_DIGEST, _PARTNER_DIGESTS = 0, 12

IndexLine = list[Any]


def has_copies(options: Mapping[str, Any]) -> bool:
    augment, copies, keeps_original, tile, pages, each_row = map(options.get, COPIES)
    return bool((augment and (copies != 1 or keeps_original)) or tile or pages == "each" or each_row)


def group_column(manifest: Manifest) -> str:
    """The --split-group that it was built with."""
    column = manifest.options.get("split_group") or ""
    return "" if column == NO_GROUPS else str(column)


def group_keys(manifest: Manifest, path: str) -> tuple[str, ...]:
    """Raises UsageError for a dataset of format version 1 that was split by groups and did not keep them."""
    column, features = group_column(manifest), manifest.features
    if column and not features.group_key and column not in features.fields:
        raise UsageError(
            f"{path} was built with --split-group {column} by a release that did not record the groups, so a new split "
            "would tear them apart. Run its build command once more with --update, which records them."
        )
    return tuple(filter(None, [features.group_key or column]))


def group_of(features: Mapping[str, ValueList], keys: Sequence[str]) -> str:
    values = (value for key in keys if key in features for value in features[key].items)
    return next(filter(None, (as_text(value) if isinstance(value, bytes) else str(value) for value in values)), "")


class ShardIndex:
    """What a dataset knows of where the records of one shard came from. `data` is its index/SHARD.sources."""

    def __init__(self, manifest: Manifest, split: str, shard: str, data: bytes | None) -> None:
        is_sound = data and hashlib.sha256(data).hexdigest() == manifest.files.get(sources_name(shard))
        self._lines = data.splitlines() if data and is_sound else []
        self._may_be_augmented = bool(manifest.options.get("augment")) and split in ("train", "training")
        self._has_copies = has_copies(manifest.options)
        self._dataset = "" if self._lines else fingerprint([each.sha256 for each in manifest.shards])
        self._has_groups = GROUPS_TITLE in manifest.summary.get("inferred", {})

    def require(self, path: str) -> None:
        """Raises DamageError if the groups have been lost with the index. `path` is the shard's."""
        if self._has_groups and not self._lines:
            raise DamageError(
                f"The index of {path} is missing or damaged, and it says which records must share a split. Restore the "
                "dataset's folder index from a copy, or go without those groups with --split-group none."
            )

    def lines(self) -> list[IndexLine]:
        return list(map(json.loads, self._lines))

    def relatives(self, number: int, filename: str) -> tuple[str, ...]:
        """Of the record with this number, from 0."""
        if number < len(self._lines):
            return relatives_in(json.loads(self._lines[number]))
        return self.relatives_by_name(filename)

    def relatives_by_name(self, filename: str) -> tuple[str, ...]:
        """Without an index, only their name tells the tiles, pages and copies of one image."""
        keys = [IMAGE + fingerprint(self._dataset, filename)] if self._has_copies else []
        return (*keys, AUGMENTED) if self._may_be_augmented else tuple(keys)


def relatives_in(line: IndexLine) -> tuple[str, ...]:
    keys, outcome = set(line[_RELATIVES] if len(line) > _RELATIVES else ()), line[_OUTCOME]
    if not has_image_key(keys):  # or else its file was a record, and the keys name the file that it was first made from
        keys.add(image_key(outcome[_DIGEST]))
        if len(outcome) > _PARTNER_DIGESTS and outcome[_PARTNER_DIGESTS]:
            keys.add(IMAGE + outcome[_PARTNER_DIGESTS])  # for a single partner, this is its image_key
    variant = line[_VARIANT]
    if variant if isinstance(variant, int) else dict(variant).get("copy"):  # format version 1 has the copy's number
        keys.add(AUGMENTED)
    return tuple(sorted(keys))


def record_length(line: IndexLine) -> int:
    return int(line[_LENGTH])


def with_record_length(line: IndexLine, length: int) -> IndexLine:
    """Some containers give a record back with its keys in another order, or with numbers packed otherwise."""
    return [*line[:_LENGTH], length, *line[_LENGTH + 1 :]]


def line_without_source(filename: str, digest: str, relatives: Sequence[str]) -> IndexLine:
    """For a record whose own dataset had no index. It is enough to tell relatives, and of no use to an update."""
    return [filename, [], 0, "", "", [digest], "", 0, list(relatives)]
