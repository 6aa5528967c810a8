"""Holds records to a schema."""

from collections.abc import Mapping

from shardwright.model.schema import Schema
from shardwright.tfrecord.example import Values


def mismatch(schema: Schema, features: Mapping[str, Values]) -> str:
    """Why a parser made for `schema` would fail on this record, or ""."""
    for key, feature in schema.items():
        if key not in features:
            if feature.is_optional:
                continue
            return f"the feature {key!r} is missing"
        kind, items = features[key]
        if kind != feature.type and "empty" not in (kind, feature.type):
            return f"the feature {key!r} is {kind}, not {feature.type}"
        if feature.length is not None and len(items) != feature.length:
            return f"the feature {key!r} has {len(items)} values, not {feature.length}"
    if unknown := features.keys() - schema.keys():
        return f"the feature {min(unknown)!r} is not in the schema"
    return ""
