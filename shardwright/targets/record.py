"""An encoded picture and its target as a serialized Example."""

import numbers

from shardwright.model.errors import UsageError
from shardwright.model.picture import Picture
from shardwright.model.schema import PLACEHOLDER, Schema
from shardwright.model.target import RoleValues, Target
from shardwright.model.text import name_bytes
from shardwright.targets import TARGETS
from shardwright.targets.class_label import label_values
from shardwright.tfrecord.example import ExampleTemplate


class ImageRecorder:
    def __init__(self, schema: Schema, schema_name: str) -> None:
        self._roles = [feature.role for feature in schema.values() if feature.role]
        self._template = ExampleTemplate([(key, feature.type) for key, feature in schema.items()])
        self._upper_case_format = schema_name == "imagenet"

    def __call__(self, picture: Picture, target: RoleValues) -> bytes:
        values = {
            "image": (picture.data,),
            "height": (picture.height,),
            "width": (picture.width,),
            "depth": (picture.depth,),
            "colorspace": (b"GRAY" if picture.depth == 1 else b"RGB",),
            "format": ((picture.format.upper() if self._upper_case_format else picture.format).encode(),),
            "filename": (name_bytes(picture.filename or picture.path),),
            "group": (name_bytes(picture.group),),
            PLACEHOLDER: (-1,),
            **target,
        }
        columns = [(name_bytes(value) if isinstance(value, str) else value,) for _, value in picture.columns]
        return self._template.serialize([*map(values.__getitem__, self._roles), *columns])


def kind_of(picture: Picture) -> type[Target]:
    """For a picture in a user's own pipeline, where no plan has settled it."""
    for target in TARGETS.values():
        if target.is_picture_label(picture.label):
            return target
    raise UsageError(
        f"The label of {picture.path} is {picture.label!r:.60}, and must be a class's id, a tuple of ids, a float or "
        'None. A name goes beside its id, as in Picture(path, 0, "ants"); FindImages numbers classes for you.'
    )


def own_values(picture: Picture) -> RoleValues:
    label, text = picture.label, picture.label_text
    labels = () if label is None else label if isinstance(label, tuple | list) else (label,)
    return label_values(labels, (text,) if isinstance(text, str) else text)


def column_types(picture: Picture) -> dict[str, str]:
    return {
        column: "int64" if isinstance(value, numbers.Integral) else "bytes" if isinstance(value, str) else "float"
        for column, value in picture.columns
    }
