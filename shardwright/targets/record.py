"""An encoded picture as a serialized Example."""

import numbers
from collections.abc import Mapping
from typing import Any

from shardwright.model.picture import Picture
from shardwright.model.schema import Schema
from shardwright.model.text import name_bytes
from shardwright.targets.schema import image_schema
from shardwright.tfrecord.example import ExampleTemplate


def schema_for(picture: Picture, name: str, rename: Mapping[str, str]) -> Schema:
    """The schema that one picture calls for, where no plan has settled one."""
    label = picture.label
    label_type = "class" if isinstance(label, numbers.Integral) else "float"
    label_type = "none" if label is None else "multi" if isinstance(label, tuple | list) else label_type
    columns = {
        column: "int64" if isinstance(value, numbers.Integral) else "bytes" if isinstance(value, str) else "float"
        for column, value in picture.columns
    }
    return image_schema(name, rename, picture.format, label_type, columns)


class ImageRecorder:
    def __init__(self, schema: Schema, schema_name: str) -> None:
        self._roles = [feature.role for feature in schema.values() if feature.role]
        self._template = ExampleTemplate([(key, feature.type) for key, feature in schema.items()])
        self._upper_case_format = schema_name == "imagenet"

    def __call__(self, picture: Picture) -> bytes:
        label, text = picture.label, picture.label_text
        texts = [name_bytes(text)] if isinstance(text, str) else [name_bytes(name) for name in text]
        values: dict[str, Any] = {
            "image": (picture.data,),
            "label": label if isinstance(label, tuple | list) else (label,),
            "label_text": texts,
            "synset": texts,
            "height": (picture.height,),
            "width": (picture.width,),
            "depth": (picture.depth,),
            "colorspace": (b"GRAY" if picture.depth == 1 else b"RGB",),
            "format": ((picture.format.upper() if self._upper_case_format else picture.format).encode(),),
            "filename": (name_bytes(picture.filename or picture.path),),
        }
        columns = [(name_bytes(value) if isinstance(value, str) else value,) for _, value in picture.columns]
        return self._template.serialize([*map(values.__getitem__, self._roles), *columns])
