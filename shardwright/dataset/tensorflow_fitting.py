"""`load(resize=, fit=)`, with the geometry and the antialiasing of the build's --resize."""

from typing import Any, NamedTuple

import tensorflow as tf

from shardwright.images.resize import SMALLEST_REDUCED_SIDE
from shardwright.model.read_back import Fitting


class Decoded(NamedTuple):
    pixels: Any
    size: Any  # (height, width) of the stored image
    reduction: Any  # `pixels` are this many times smaller

    @classmethod
    def whole(cls, pixels: Any) -> "Decoded":
        return cls(pixels, tf.shape(pixels)[:2], tf.constant(1))


def halvings(size: Any, resize: tuple[int, int], fit: str) -> Any:
    """How often a JPEG's decoder may halve it: `largest_reduction`, in TensorFlow's operations."""
    shrinks = tf.cast(size, tf.float32) / resize[::-1]
    shrink = (tf.reduce_max if fit in ("pad", "inside") else tf.reduce_min)(shrinks)
    most = tf.minimum(shrink, tf.cast(tf.reduce_min(size), tf.float32) / SMALLEST_REDUCED_SIDE)
    return tf.reduce_sum(tf.cast(most >= [2.0, 4.0, 8.0], tf.int32))


def _scaling(stored: Any, resize: tuple[int, int] | None, fit: str) -> Fitting:
    """Before any padding, or cutting of whole pixels."""
    source = tf.cast(stored, tf.float32)
    if not resize or fit == "crop-or-pad":
        return Fitting(source, tf.ones(2), tf.zeros(2), source)
    size = tf.constant(resize[::-1], tf.float32)
    if fit in ("pad", "inside"):
        least = tf.reduce_min(size / source)
        size = tf.maximum(1.0, tf.round(source * (tf.minimum(least, 1.0) if fit == "inside" else least)))
    scale = tf.fill([2], tf.reduce_max(size / source)) if fit == "crop" else size / source
    return Fitting(source, scale, (size - source * scale) / 2, size)


def fitting_of(source: Any, resize: tuple[int, int] | None, fit: str) -> Fitting:
    scaling = _scaling(source, resize, fit)
    if not resize or "pad" not in fit:
        return scaling
    size = tf.constant(resize[::-1], tf.float32)
    margin = tf.sign(size - scaling.size) * (tf.abs(size - scaling.size) // 2)  # as resize_with_crop_or_pad rounds
    return scaling._replace(shift=scaling.shift + margin, size=size)


def fitted(decoded: Decoded, resize: tuple[int, int], fit: str) -> Any:
    pixels, depth = decoded.pixels, decoded.pixels.shape[2]
    if fit != "crop-or-pad":
        scaling = _scaling(decoded.size, resize, fit)
        scaled = tf.raw_ops.ScaleAndTranslate(
            images=pixels[None],
            size=tf.cast(scaling.size, tf.int32),
            scale=scaling.scale * tf.cast(decoded.reduction, tf.float32),
            translation=scaling.shift,
            kernel_type="triangle",
            antialias=True,
        )[0]
        pixels = tf.cast(scaled if pixels.dtype.is_floating else tf.floor(scaled + 0.5), pixels.dtype)
    if "pad" in fit:
        pixels = tf.image.resize_with_crop_or_pad(pixels, *resize[::-1])
    pixels.set_shape([None, None, depth] if fit == "inside" else [*resize[::-1], depth])
    return pixels
