"""Which records of one of our datasets must stay in one split."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from shardwright.model.errors import UsageError
from shardwright.model.text import as_text
from shardwright.tfrecord.example import Values

COPIES = ("augment", "copies", "keep_original")  # the options that tell whether one image has several records


def has_copies(options: Mapping[str, Any]) -> bool:
    augment, copies, keeps_original = map(options.get, COPIES)
    return bool(augment and (copies != 1 or keeps_original))


def group_keys(
    roles: Mapping[str, str], keys: Collection[str], options: Mapping[str, Any], path: str
) -> tuple[str, ...]:
    """Raises UsageError for a dataset of format version 1 that was split by groups and did not keep them."""
    column = options.get("split_group")
    if column and "group" not in roles and column not in keys:
        raise UsageError(
            f"{path} was built with --split-group {column} by a release that did not record the groups, so a new split "
            "would tear them apart. Run its build command once more with --update, which records them."
        )
    found = roles.get("group") or column, roles.get("filename") if has_copies(options) else None
    return tuple(filter(None, found))


def group_of(features: Mapping[str, Values], keys: Sequence[str]) -> str:
    values = (value for key in keys if key in features for value in features[key].items)
    return next(filter(None, (as_text(value) if isinstance(value, bytes) else str(value) for value in values)), "")
