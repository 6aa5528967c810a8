"""Which records of one of our datasets must stay in one split."""

from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.containers.example import ValueList
from shardwright.core.errors import UsageError
from shardwright.core.text import as_text
from shardwright.dataset.manifest import Manifest
from shardwright.features.schema import IMAGE

# The options that tell whether one image has several records.
COPIES = ("augment", "copies", "keep_original", "tile", "pages")


def has_copies(options: Mapping[str, Any]) -> bool:
    augment, copies, keeps_original, tile, pages = map(options.get, COPIES)
    return bool((augment and (copies != 1 or keeps_original)) or tile or pages == "each")


def group_keys(manifest: Manifest, path: str) -> tuple[str, ...]:
    """Raises UsageError for a dataset of format version 1 that was split by groups and did not keep them."""
    column, features = manifest.options.get("split_group"), manifest.features
    if column and not features.group_key and column not in features.fields:
        raise UsageError(
            f"{path} was built with --split-group {column} by a release that did not record the groups, so a new split "
            "would tear them apart. Run its build command once more with --update, which records them."
        )
    found = features.group_key or column, features.key_of(IMAGE, "filename") if has_copies(manifest.options) else None
    return tuple(filter(None, found))


def group_of(features: Mapping[str, ValueList], keys: Sequence[str]) -> str:
    values = (value for key in keys if key in features for value in features[key].items)
    return next(filter(None, (as_text(value) if isinstance(value, bytes) else str(value) for value in values)), "")
