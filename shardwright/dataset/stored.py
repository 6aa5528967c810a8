"""What the records of a dataset mean, going by its manifest or by the one that was inferred for it."""

import base64
from typing import NamedTuple

import numpy as np

from shardwright.dataset.manifest import Manifest
from shardwright.images.encode import decode_stored
from shardwright.images.sniff import image_format
from shardwright.model.schema import keys_by_role
from shardwright.model.target import RoleValues
from shardwright.model.text import as_text
from shardwright.tfrecord.example import Values, parse_record
from shardwright.tfrecord.schema import mismatch


class StoredImage(NamedTuple):
    data: bytes
    format: str
    shape: tuple[int, int, int]  # in anyone's records, a side that is not stated is 0
    label: str
    filename: str

    def pixels(self) -> np.ndarray:
        """Raises ValueError."""
        return np.atleast_3d(decode_stored(self.data, self.format, self.shape))


class StoredRecords:
    def __init__(self, manifest: Manifest) -> None:
        self.schema, self.keys = manifest.features, keys_by_role(manifest.features)
        self.target, self._manifest = manifest.target, manifest

    def features(self, record: bytes) -> dict[str, Values]:
        """Raises ValueError for a record that does not fit the schema. An inferred one binds only the image."""
        features, lists = parse_record(record)
        if lists is not None:
            raise ValueError("a SequenceExample, not an Example")
        schema, found = self.schema, features
        if self._manifest.is_opaque:
            schema = {key: feature for key, feature in schema.items() if feature.role == "image"}
            found = {key: features[key] for key in schema if key in features}
        if problem := mismatch(schema, found):
            raise ValueError(problem)
        return features

    def by_role(self, features: dict[str, Values]) -> RoleValues:
        return {role: features[key].items if key in features else () for role, key in self.keys.items()}

    def image(self, features: dict[str, Values]) -> StoredImage:
        values = self.by_role(features)
        data = values["image"][0]
        format, height, width, depth, filename = (
            (values.get(role) or [0])[0] for role in ("format", "height", "width", "depth", "filename")
        )
        if self._manifest.is_opaque:
            format, depth = self._manifest.encoding, (self._manifest.image_shape or [3])[-1]
            if format == "base64":
                data, format = base64.urlsafe_b64decode(data + b"=="), "raw"
            elif format == "original":
                format = image_format(data)
        name = plain_text(filename) if values.get("filename") else ""
        return StoredImage(data, plain_text(format).lower(), (height, width, depth), self.target.caption(values), name)


def plain_text(value: object) -> str:
    return as_text(value) if isinstance(value, bytes) else str(value)
