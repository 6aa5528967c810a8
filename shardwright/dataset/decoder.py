"""Turns serialized Examples into the tensors that `load` gives, in the arrangement that a model takes."""

import copy
import difflib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from shardwright.core.errors import UsageError
from shardwright.core.text import some_of
from shardwright.features.base import Feature, LoadSettings
from shardwright.features.schema import IMAGE, Features

_DTYPES = {"bytes": tf.string, "float": tf.float32, "int64": tf.int64, "empty": tf.int64}
Wanted = str | Mapping[str, str]  # one key, or the keys by the names that a model gives them


class Arrangement(NamedTuple):
    inputs: Wanted
    targets: Wanted  # empty for inputs alone

    @classmethod
    def of(cls, features: Features, inputs: Wanted | None, targets: Wanted | None) -> "Arrangement":
        """By default the image, with the targets or else the further images. Raises UsageError."""
        known = list(_by_name(features))
        for argument, wanted in ("inputs", inputs), ("targets", targets):
            for key in (key for key in _keys(wanted or {}) if key not in known):
                close = difflib.get_close_matches(key, known, n=1)
                hint = f"Did you mean {close[0]!r}?" if close else f"They have {some_of(known, len(known), 30)}."
                raise UsageError(f"{argument}: the records of this split have no {key!r}. {hint}")
        if not (inputs := inputs or (IMAGE if features.image else "")):
            raise UsageError("These records hold no image to be the input. Name its keys with inputs=.")
        if targets is None:
            images = features.images.values()
            usual = list(features.named_targets) or [
                each.keys["image"] for each in images if each is not features.image
            ]
            left = [key for key in usual if key not in _keys(inputs)]
            targets = left[0] if len(left) == 1 else {key: key for key in left}
        return cls(inputs, targets)

    @property
    def keys(self) -> list[str]:
        return [*_keys(self.inputs), *_keys(self.targets)]

    def applied(self, tensors: Mapping[str, Any], weights: Mapping[str, Any]) -> Any:
        """`weights` are those of the targets that have empty cells. With any, Keras needs one for each target."""

        def picked(wanted: Wanted, among: Mapping[str, Any] = tensors) -> Any:
            return among[wanted] if isinstance(wanted, str) else {name: among[key] for name, key in wanted.items()}

        if not self.targets:
            return picked(self.inputs)
        if weights.keys().isdisjoint(_keys(self.targets)):
            return picked(self.inputs), picked(self.targets)
        every = {key: weights.get(key, tf.constant(1.0)) for key in _keys(self.targets)}
        return picked(self.inputs), picked(self.targets), picked(self.targets, every)


def _keys(wanted: Wanted) -> Sequence[str]:
    return [wanted] if isinstance(wanted, str) else list(wanted.values())


def _by_name(features: Features) -> dict[str, Feature]:
    """By each of their keys. The image and each kind of annotation also go by a name that is the same everywhere."""
    annotations = {each.kind: each for each in features.annotations}
    own = {key: each for each in features.without_placeholders for key in each.keys.values()}
    return ({IMAGE: features.image} if features.image else {}) | own | annotations


class Decoder:
    def __init__(
        self, features: Features, settings: LoadSettings, widths: Mapping[str, int], arrangement: Arrangement | None
    ) -> None:
        """`widths` are those of one-hot vectors, by a feature's source. Without an arrangement, all keys are given."""
        self._image, self._settings, self._widths, self._arrangement = features.image, settings, widths, arrangement
        self._annotations = features.annotations
        wanted = features.without_placeholders
        self._named = {key: _by_name(features)[key] for key in arrangement.keys} if arrangement else {}
        unused = set[str]()
        if arrangement:  # a key that is not parsed may be missing from third-party records
            chosen = [self._image, *self._named.values()]
            if any(each in chosen for each in features.spatial_targets):
                chosen += features.spatial_targets
            wanted = [each for each in wanted if any(each is other for other in chosen)]
            unused = {key for each in wanted for role, key in each.keys.items() if role in each.unused_roles()}
        # The image comes first: the other features follow what was done to it.
        self._features = sorted(wanted, key=lambda each: each is not self._image)
        fields = {each.keys[role]: field for each in self._features for role, field in each.fields.items()}
        self._fields = {key: field for key, field in fields.items() if key not in unused or key in self._named}

    def decode(self, record: Any) -> Any:
        specs = {
            key: tf.io.FixedLenSequenceFeature([], _DTYPES[feature.type], allow_missing=True)
            if feature.length is None
            else tf.io.FixedLenFeature([feature.length] if feature.is_list else [], _DTYPES[feature.type])
            for key, feature in self._fields.items()
        }
        example = tf.io.parse_single_example(record, specs) if specs else {}
        settings, annotations, weights = copy.copy(self._settings), dict[str, Any](), dict[str, Any]()
        for feature in self._features:
            settings.one_hot_width = self._widths.get(feature.source, 0)
            own = {role: example[key] for role, key in feature.keys.items() if key in example}
            for role, (filled, weight) in feature.filled_tensors(own).items():
                own[role], weights[feature.keys[role]] = filled, weight
            own |= feature.decode_tensors(own, settings)
            example |= {feature.keys[role]: tensor for role, tensor in own.items() if role in feature.keys}
            if feature in self._annotations:
                annotations |= own
        if not self._arrangement:
            return example | {f"{key}_weight": weight for key, weight in weights.items()}
        by_kind = {each.kind: each for each in self._annotations}
        for name, feature in self._named.items():
            if name in feature.keys.values():
                continue
            example[name] = by_kind[name].training_target(annotations, settings) if name in by_kind else settings.image
        return self._arrangement.applied(example, weights)

    def batched(self, dataset: Any, size: int, drop_remainder: bool) -> Any:
        spec = dataset.element_spec
        if not self._arrangement:
            has_lists = any(feature.length is None for feature in self._fields.values())
        else:
            has_lists = any(each.shape.rank in (1, 2) and each.shape[0] is None for each in tf.nest.flatten(spec))
            if has_lists and any(isinstance(each, dict) for each in (spec if isinstance(spec, tuple) else [spec])):
                return _padded(dataset, size, drop_remainder)
        return (dataset.ragged_batch if has_lists else dataset.batch)(size, drop_remainder)


def _padded(dataset: Any, size: int, drop_remainder: bool) -> Any:
    """Lists are padded with -1, and masks with 0. Images are not, since that would move their boxes."""

    def with_shapes(*element: Any) -> Any:
        inputs = (each for each in tf.nest.flatten(element[0]) if each.shape.rank == 3)
        return element, tf.concat([[0], *map(tf.shape, inputs)], 0)

    def checked(element: Any, shapes: Any) -> Any:
        complaint = "The images have different sizes, so they cannot be batched. Pass resize=."
        with tf.control_dependencies([tf.debugging.assert_equal(shapes, shapes[:1], complaint)]):
            element = tf.nest.map_structure(tf.identity, element)
        return element if len(element) > 1 else element[0]

    def fill(spec: Any) -> Any:
        return tf.constant("" if spec.dtype == tf.string else 0 if spec.dtype.is_unsigned else -1, spec.dtype)

    dataset = dataset.map(with_shapes)
    fills = tf.nest.map_structure(fill, dataset.element_spec)
    return dataset.padded_batch(size, padding_values=fills, drop_remainder=drop_remainder).map(checked)
