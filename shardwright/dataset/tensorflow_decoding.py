"""The TensorFlow operations that turn one of our records into tensors."""

import functools
from typing import Any, NamedTuple

import tensorflow as tf

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.numpy_reader import list_key
from shardwright.dataset.parsing_code import parser_code
from shardwright.dataset.tensorflow_fitting import Decoded, fitted, fitting_of, halvings
from shardwright.model.layout import Layout
from shardwright.model.read_back import Loading
from shardwright.model.schema import PLACEHOLDER, keys_by_role
from shardwright.targets.class_label import ClassLabel

_DTYPES = {"bytes": tf.string, "float": tf.float32, "int64": tf.int64, "empty": tf.int64}


class Form(NamedTuple):
    """In which the caller wants the records."""

    resize: tuple[int, int] | None
    fit: str
    all_features: bool
    box_format: str
    one_hot_width: int  # or 0, for plain ids
    dtype: Any


class Decoder:
    def __init__(self, manifest: Manifest, form: Form) -> None:
        self._manifest, self._form, self._keys = manifest, form, keys_by_role(manifest.features)
        needed = {"image", "label", *(("height", "width") if manifest.encoding in ("raw", "base64") else ())}
        self._features = {
            key: feature
            for key, feature in manifest.features.items()
            if (form.all_features and feature.role != PLACEHOLDER) or feature.role in needed or "/" in feature.role
        }

    def decode(self, record: Any) -> Any:
        specs = {
            key: tf.io.FixedLenSequenceFeature([], _DTYPES[feature.type], allow_missing=True)
            if feature.length is None
            else tf.io.FixedLenFeature([feature.length] if feature.is_list else [], _DTYPES[feature.type])
            for key, feature in self._features.items()
        }
        example = tf.io.parse_single_example(record, specs) if specs else {}
        for key, feature in self._features.items():
            if feature.tensor and feature.role != "image":
                tensor = tf.io.parse_tensor(example[key], tf.as_dtype(feature.tensor))
                example[key] = tf.ensure_shape(tensor, feature.shape)
        if "image" not in self._keys:
            return example
        target, form = self._manifest.target, self._form
        if form.one_hot_width and not target.has_one_hot:  # anyone's ids
            target = ClassLabel
        resize = None if tuple((self._manifest.image_shape or [])[1::-1]) == form.resize else form.resize
        decoded = self._decoded(example, resize)
        fitting = fitting_of(decoded.size, resize, form.fit)
        tensors = {role: example[key] for role, key in self._keys.items() if key in example}
        tensors["image"] = fitted(decoded, resize, form.fit) if resize else decoded.pixels
        if form.dtype:
            tensors["image"] = tf.cast(tensors["image"], form.dtype)
        class_count = form.one_hot_width or max(self._manifest.classes.values(), default=-1) + 1
        loading = Loading(class_count, form.box_format, fitting, bool(resize), bool(form.one_hot_width))
        tensors |= target.tensors(tensors, loading)
        if form.all_features:
            return example | {self._keys[role]: tensor for role, tensor in tensors.items() if role in self._keys}
        label = target.paired(tensors, loading)
        return tensors["image"] if label is None else (tensors["image"], label)

    def batched(self, dataset: Any, size: int, drop_remainder: bool) -> Any:
        spec = dataset.element_spec
        if isinstance(spec, tuple) and isinstance(spec[1], dict):
            return _padded(dataset, size, drop_remainder)
        if self._form.all_features:
            has_lists = any(feature.length is None for feature in self._features.values())
        else:
            has_lists = isinstance(spec, tuple) and spec[1].shape.as_list() == [None]
        return (dataset.ragged_batch if has_lists else dataset.batch)(size, drop_remainder)

    def _decoded(self, example: dict[str, Any], resize: tuple[int, int] | None) -> Decoded:
        """A JPEG that is to shrink is decoded at a reduced scale, as in a build."""
        if not resize or self._form.fit == "crop-or-pad" or self._manifest.encoding in ("tensor", "raw", "base64"):
            return Decoded.whole(self._pixels(example))
        data, depth = example[self._keys["image"]], (self._manifest.image_shape or [])[2]

        def reduced() -> Decoded:
            size = tf.io.extract_jpeg_shape(data)[:2]
            ways = [functools.partial(_jpeg_or_png, data, depth, 2**times) for times in range(4)]
            times = halvings(size, resize, self._form.fit)
            return Decoded(tf.switch_case(times, ways), size, 2**times)

        decoded: Decoded = tf.cond(tf.io.is_jpeg(data), reduced, lambda: Decoded.whole(self._pixels(example)))
        decoded.pixels.set_shape([None, None, depth])
        return decoded

    def _pixels(self, example: dict[str, Any]) -> Any:
        data, shape = example[self._keys["image"]], self._manifest.image_shape or []
        if self._manifest.encoding == "tensor":
            pixels = tf.io.parse_tensor(data, tf.as_dtype(self._features[self._keys["image"]].tensor or "float32"))
            pixels = tf.reshape(pixels, [tf.shape(pixels)[0], tf.shape(pixels)[1], shape[2]])
        elif self._manifest.encoding in ("raw", "base64"):
            data = data if self._manifest.encoding == "raw" else tf.io.decode_base64(data)
            sides = [example[self._keys["height"]], example[self._keys["width"]], shape[2]]
            pixels = tf.reshape(tf.io.decode_raw(data, tf.uint8), sides)
        elif self._manifest.is_opaque:
            pixels = tf.cond(
                tf.io.is_jpeg(data),
                lambda: _jpeg_or_png(data, shape[2]),
                lambda: tf.io.decode_image(data, channels=shape[2], expand_animations=False),
            )
        else:
            pixels = _jpeg_or_png(data, shape[2])
        pixels.set_shape(shape)
        return pixels


def _padded(dataset: Any, size: int, drop_remainder: bool) -> Any:
    """Lists are padded with -1, and masks with 0. Images are not, since that would move their boxes."""

    def with_shape(image: Any, label: Any) -> Any:
        return image, label, tf.shape(image)

    def checked(images: Any, labels: Any, shapes: Any) -> Any:
        complaint = "The images have different sizes, so they cannot be batched. Pass resize=."
        with tf.control_dependencies([tf.debugging.assert_equal(shapes, shapes[:1], complaint)]):
            return tf.identity(images), labels

    dataset = dataset.map(with_shape)
    fills = tf.nest.map_structure(
        lambda spec: tf.constant(0 if spec.dtype.is_unsigned else -1, spec.dtype), dataset.element_spec
    )
    return dataset.padded_batch(size, padding_values=fills, drop_remainder=drop_remainder).map(checked)


def _jpeg_or_png(data: Any, depth: int | None, reduction: int = 1) -> Any:
    # This operation reads PNG too, and with this method its JPEG pixels equal those of `read`.
    return tf.io.decode_jpeg(data, channels=depth, ratio=reduction, dct_method="INTEGER_ACCURATE")


def other_decoder(layout: Layout | None) -> Any:
    """For records that are no Examples. It runs the code that `inspect` prints for them."""
    names: dict[str, Any] = {"tf": tf}
    if layout:
        exec("\n".join(parser_code(layout)), names)  # our own text, in which every key is a literal

    def decode(record: Any) -> dict[str, Any]:
        context, lists = names["parse"](record) if layout else ({"record": record}, {})
        return context | {list_key(key, context): steps for key, steps in lists.items()}

    return tf.autograph.experimental.do_not_convert(decode)
