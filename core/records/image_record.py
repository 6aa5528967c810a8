"""An encoded picture as a serialized Example."""

from typing import Any

from shardwright.images.picture import Picture
from shardwright.records.example import serialize
from shardwright.records.schema import Schema
from shardwright.text import name_bytes


class ImageRecorder:
    def __init__(self, schema: Schema, upper_case_format: bool) -> None:
        self._roles = [(key, feature.type, feature.role) for key, feature in schema.items() if feature.role]
        self._columns = [(key, feature.type) for key, feature in schema.items() if not feature.role]
        self._upper_case_format = upper_case_format

    def __call__(self, picture: Picture) -> bytes:
        label, text = picture.label, picture.label_text
        texts = [name_bytes(text)] if isinstance(text, str) else [name_bytes(name) for name in text]
        values: dict[str, Any] = {
            "image": (picture.data,),
            "label": label if isinstance(label, tuple) else (label,),
            "label_text": texts,
            "synset": texts,
            "height": (picture.height,),
            "width": (picture.width,),
            "depth": (picture.depth,),
            "colorspace": (b"GRAY" if picture.depth == 1 else b"RGB",),
            "format": ((picture.format.upper() if self._upper_case_format else picture.format).encode(),),
            "filename": (name_bytes(picture.filename or picture.path),),
        }
        features = [(key, kind, values[role]) for key, kind, role in self._roles]
        for (key, kind), value in zip(self._columns, picture.columns, strict=False):
            features.append((key, kind, (name_bytes(value) if kind == "bytes" else value,)))
        return serialize(features)
