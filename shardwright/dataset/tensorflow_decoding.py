"""The TensorFlow operations that turn one of our records into tensors."""

from typing import Any

import tensorflow as tf

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.numpy_reader import list_key
from shardwright.dataset.parsing_code import parser_code
from shardwright.model.layout import Layout
from shardwright.model.schema import keys_by_role

_DTYPES = {"bytes": tf.string, "float": tf.float32, "int64": tf.int64, "empty": tf.int64}


class Decoder:
    def __init__(self, manifest: Manifest, resize: tuple[int, int] | None, fit: str, all_features: bool) -> None:
        self._manifest, self._resize, self._fit, self._all_features = manifest, resize, fit, all_features
        self._keys = keys_by_role(manifest.features)
        needed = {"image", "label", *(("height", "width") if manifest.encoding in ("raw", "base64") else ())}
        self._features = {key: f for key, f in manifest.features.items() if all_features or f.role in needed}

    def __call__(self, record: Any) -> Any:
        specs = {
            key: tf.io.FixedLenSequenceFeature([], _DTYPES[feature.type], allow_missing=True)
            if feature.length is None
            else tf.io.FixedLenFeature([feature.length] if feature.is_list else [], _DTYPES[feature.type])
            for key, feature in self._features.items()
        }
        example = tf.io.parse_single_example(record, specs)
        for key, feature in self._features.items():
            if feature.role == "image":
                example[key] = self._fitted(self._pixels(example))
            elif feature.tensor:
                tensor = tf.io.parse_tensor(example[key], tf.as_dtype(feature.tensor))
                example[key] = tf.ensure_shape(tensor, feature.shape)
        parsed = {role: example[key] for role, key in self._keys.items() if key in example}
        changed = self._manifest.target.tensors(parsed, max(self._manifest.classes.values(), default=-1) + 1)
        example |= {self._keys[role]: tensor for role, tensor in changed.items()}
        if self._all_features:
            return example
        image = example[self._keys["image"]]
        return (image, example[self._keys["label"]]) if "label" in self._keys else image

    def batched(self, dataset: Any, size: int) -> Any:
        has_lists = any(
            feature.length is None and (self._all_features or self._manifest.is_opaque)
            for feature in self._features.values()
        )
        return dataset.ragged_batch(size) if has_lists else dataset.batch(size)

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

    def _fitted(self, pixels: Any) -> Any:
        if not self._resize or tuple(pixels.shape[:2]) == self._resize[::-1]:
            return pixels
        target, depth = tf.constant(self._resize[::-1]), pixels.shape[2]
        if self._fit != "crop-or-pad":
            pixels = _scaled(pixels, target, self._fit)
        if "pad" in self._fit:
            pixels = tf.image.resize_with_crop_or_pad(pixels, *self._resize[::-1])
        pixels.set_shape([None, None, depth] if self._fit == "inside" else [*self._resize[::-1], depth])
        return pixels


def _jpeg_or_png(data: Any, depth: int | None) -> Any:
    # This operation reads PNG too, and with this method its JPEG pixels equal those of `read`.
    return tf.io.decode_jpeg(data, channels=depth, dct_method="INTEGER_ACCURATE")


def other_decoder(layout: Layout | None) -> Any:
    """For records that are no Examples. It runs the code that `inspect` prints for them."""
    names: dict[str, Any] = {"tf": tf}
    if layout:
        exec("\n".join(parser_code(layout)), names)  # our own text, in which every key is a literal

    def decode(record: Any) -> dict[str, Any]:
        context, lists = names["parse"](record) if layout else ({"record": record}, {})
        return context | {list_key(key, context): steps for key, steps in lists.items()}

    return tf.autograph.experimental.do_not_convert(decode)


def _scaled(pixels: Any, target: Any, fit: str) -> Any:
    """With the geometry and the antialiasing of the build's --resize."""
    size, wanted = tf.cast(tf.shape(pixels)[:2], tf.float32), tf.cast(target, tf.float32)
    if fit == "crop":
        wanted_scale = tf.fill([2], tf.reduce_max(wanted / size))
    elif fit == "stretch":
        wanted_scale = wanted / size
    else:
        scale = tf.reduce_min(wanted / size)
        wanted = tf.maximum(1.0, tf.round(size * (tf.minimum(scale, 1.0) if fit == "inside" else scale)))
        wanted_scale = wanted / size
    scaled = tf.raw_ops.ScaleAndTranslate(
        images=pixels[None],
        size=tf.cast(wanted, tf.int32),
        scale=wanted_scale,
        translation=(wanted - size * wanted_scale) / 2,
        kernel_type="triangle",
        antialias=True,
    )[0]
    return tf.cast(scaled if pixels.dtype.is_floating else tf.floor(scaled + 0.5), pixels.dtype)
