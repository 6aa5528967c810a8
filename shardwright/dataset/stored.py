"""What the records of one of our datasets mean, going by its manifest."""

from typing import NamedTuple

from shardwright.dataset.manifest import Manifest
from shardwright.model.schema import keys_by_role
from shardwright.model.target import RoleValues
from shardwright.model.text import as_text
from shardwright.tfrecord.example import Values, parse_record
from shardwright.tfrecord.schema import mismatch


class StoredImage(NamedTuple):
    data: bytes
    format: str
    shape: tuple[int, int, int]
    label: str
    filename: str


class StoredRecords:
    def __init__(self, manifest: Manifest) -> None:
        self.schema, self.keys = manifest.features, keys_by_role(manifest.features)
        self.target = manifest.target

    def features(self, record: bytes) -> dict[str, Values]:
        """Raises ValueError for a record that does not fit the schema."""
        features, lists = parse_record(record)
        if problem := "a SequenceExample, not an Example" if lists is not None else mismatch(self.schema, features):
            raise ValueError(problem)
        return features

    def by_role(self, features: dict[str, Values]) -> RoleValues:
        return {role: features[key].items for role, key in self.keys.items()}

    def image(self, features: dict[str, Values]) -> StoredImage:
        data, format, height, width, depth, filename = (
            features[self.keys[role]].items[0] for role in ("image", "format", "height", "width", "depth", "filename")
        )
        return StoredImage(
            data,
            as_text(format).lower(),
            (height, width, depth),
            self.target.caption(self.by_role(features)),
            as_text(filename),
        )
