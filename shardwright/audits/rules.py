"""What each record must be: as the manifest says, or for anyone else's files, as most of the others are."""

import math
from dataclasses import dataclass, replace

from shardwright.audits.judge import decoded_shape
from shardwright.dataset.inferred import infer
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.stored import StoredRecords
from shardwright.model.schema import Schema
from shardwright.model.text import as_text
from shardwright.sources.records.guess import (
    EXAMPLE,
    SEQUENCE,
    TENSOR,
    UNKNOWN,
    Features,
    Guess,
    filename_key,
    identify,
    stated_size,
)
from shardwright.tfrecord.schema import mismatch
from shardwright.tfrecord.tensor import dtype_name, parse_tensor


@dataclass(frozen=True)
class ManifestRules:
    stored: StoredRecords
    class_names: dict[int, str]
    image_shape: list[int | None]

    @classmethod
    def of(cls, manifest: Manifest) -> "ManifestRules":
        names = {id: name for name, id in manifest.classes.items()}
        return cls(StoredRecords(manifest), names, manifest.image_shape or [])

    def filename(self, features: Features) -> str:
        return _first_text(features, self.stored.keys.get("filename", ""))

    def check(self, record: bytes, quick: bool) -> None:
        """Raises ValueError."""
        features, keys = self.stored.features(record), self.stored.keys
        for key, feature in self.stored.schema.items():
            if (
                feature.tensor
                and not feature.role
                and dtype_name(parse_tensor(features[key].items[0])) != feature.tensor
            ):
                raise ValueError(f"the feature {key!r} is no tensor of {feature.tensor}")
        self.stored.target.check(self.stored.by_role(features), self.class_names)
        if "image" not in keys:
            return
        data, format, shape, _, _ = self.stored.image(features)
        if min(shape) < 1 or any(
            side not in (None, found) for side, found in zip(self.image_shape, shape, strict=True)
        ):
            raise ValueError(f"its stated shape {shape} is not the manifest's")
        if format == "raw":
            if len(data) != math.prod(shape):
                raise ValueError(f"{len(data):,} bytes of pixels do not fill the stated shape {shape}")
        elif not quick and (found := decoded_shape(data, format == "tensor", shape[2])) != shape:
            raise ValueError(f"the image decodes to {found}, not to the stated {shape}")


@dataclass(frozen=True)
class InferredRules:
    type: str
    schema: Schema
    list_types: dict[str, str]
    images: dict[str, tuple[str, int]]
    stored: StoredRecords

    @classmethod
    def of(cls, guess: Guess) -> "InferredRules":
        (schema, list_types), manifest = guess.usual_schema(), infer(guess, [], is_whole=False).manifest
        # A picture without objects may lack their keys.
        own = {key: manifest.features[key] for key in manifest.target.own_keys(manifest.features)}
        schema |= {key: replace(feature, is_optional=True) for key, feature in own.items() if feature.is_list}
        return cls(guess.type, schema, list_types, guess.images(), StoredRecords(manifest))

    def filename(self, features: Features) -> str:
        return _first_text(features, filename_key(features))

    def check(self, record: bytes, quick: bool) -> None:
        """Raises ValueError."""
        type, features, lists = identify(record)
        if type == UNKNOWN:
            raise ValueError("it does not parse as a tf.train.Example")
        if type != self.type and (type, self.type) != (EXAMPLE, SEQUENCE):
            raise ValueError(f"it is of the type {type}, and the others are {self.type}")
        if type != TENSOR and (problem := mismatch(self.schema, features)):
            raise ValueError(f"{problem}, unlike in most records")
        for key, steps in lists.items():
            if (
                wrong := {step.kind for step in steps} - {"empty", self.list_types.get(key, "")}
                if self.list_types.get(key) != "empty"
                else ()
            ):
                raise ValueError(f"the feature list {key!r} is {min(wrong)}, unlike in most records")
        self.stored.target.check(self.stored.by_role(features), {})
        for key, (stored, depth) in self.images.items():
            for data in features[key].items if key in self.schema and key in features else ():
                if stored == "file" and not quick:
                    decoded_shape(data, False, depth)
                elif stored == "raw" and (size := stated_size(features)) and len(data) != math.prod(size) * depth:
                    raise ValueError(f"{len(data):,} bytes in {key!r} do not fill the stated shape {(*size, depth)}")


def _first_text(features: Features, key: str) -> str:
    values = features[key].items if key in features else ()
    return "" if not values else as_text(values[0][:300]) if isinstance(values[0], bytes) else str(values[0])
