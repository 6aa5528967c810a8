"""Features and values in a few words each, for `inspect`."""

from typing import Any

from shardwright.images.sniff import image_format
from shardwright.model.layout import Layout
from shardwright.model.schema import Feature
from shardwright.model.text import as_text, byte_size, count
from shardwright.sources.records.guess import SEQUENCE, identify
from shardwright.tfrecord.example import Values

_SHOWN_VALUES = 6


def described(schema: dict[str, Feature], layout: Layout) -> dict[str, str]:
    def describe(key: str, feature: Feature) -> str:
        length = ", any number" if feature.length is None else "" if feature.length == 1 else f" x {feature.length}"
        length += ", in some records" if feature.is_optional else ""
        stored = {"file": "image file", "raw": "raw pixels", "base64": "pixels in base64"}.get(
            layout.images.get(key, ("",))[0]
        )
        note = f"{feature.tensor} tensor" if feature.tensor else stored
        return f"{feature.type}{length}" + (f" ({note})" if note else "")

    return {key: describe(key, feature) for key, feature in schema.items()}


def plain(value: Any) -> str:
    return (
        as_text(value[:200]) if isinstance(value, bytes) else f"{value:.6g}" if isinstance(value, float) else str(value)
    )


def _shown_value(value: Any) -> str:
    if not isinstance(value, bytes):
        return plain(value)
    if len(value) <= 120 and as_text(value).isprintable():
        return repr(as_text(value))
    return f"<{image_format(value) or 'bytes'}, {byte_size(len(value))}>"


def _shown(values: Values) -> str:
    shown = ", ".join(map(_shown_value, values.items[:_SHOWN_VALUES]))
    more = f", ... {len(values.items):,} in all" if len(values.items) > _SHOWN_VALUES else ""
    return shown if len(values.items) == 1 else f"[{shown}{more}]"


def shown_record(record: bytes) -> dict[str, str]:
    type, features, lists = identify(record)
    unit = "step" if type == SEQUENCE else "example"
    steps = {
        key: count(len(found), unit) + "".join(f", the first {_shown(s)}" for s in found[:1])
        for key, found in lists.items()
    }
    return {key: _shown(values) for key, values in features.items()} | steps or {"record": _shown_value(record)}
