"""The TensorFlow operations that decode and resize an image, with the geometry and antialiasing of --resize."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from shardwright.core.geometry import Size
from shardwright.features.base import Fitting, ImageForm, LoadSettings
from shardwright.images.resize import SMALLEST_REDUCED_SIDE, Crop, resample


class Decoded(NamedTuple):
    pixels: Any
    size: Any  # (height, width) of the stored image
    reduction: Any  # `pixels` are this many times smaller

    @classmethod
    def whole(cls, pixels: Any) -> "Decoded":
        return cls(pixels, tf.shape(pixels)[:2], tf.constant(1))


def load_image(form: ImageForm, parsed: Mapping[str, Any], settings: LoadSettings) -> tuple[Any, Fitting, bool]:
    """The image, where its points went, and whether it was resized."""
    resize = None if form.shape[1::-1] == settings.resize else settings.resize
    decoded = _decoded(form, parsed, resize, settings.fit)
    image = fitted(decoded, form, resize, settings.fit) if resize else decoded.pixels
    fitting = fitting_of(decoded.size, resize, settings.fit)
    return tf.cast(image, settings.dtype) if settings.dtype else image, fitting, bool(resize)


def load_partner(
    form: ImageForm,
    ratio: float,
    resized_shape: tuple[int | None, ...],
    parsed: Mapping[str, Any],
    settings: LoadSettings,
) -> Any:
    """It goes where the first image went, at its own scale."""
    pixels = _pixels(form, parsed)
    if settings.is_resized and settings.resize:
        fitting = settings.fitting
        size = tf.maximum(1.0, tf.round(fitting.size * ratio))
        scale, shift = fitting.scale * size / fitting.size / ratio, fitting.shift * size / fitting.size
        pixels = _resampled(pixels, form, size, scale, shift)
        pixels.set_shape(resized_shape)
    is_safe = settings.dtype and (not form.is_deep or np.can_cast(form.dtype, settings.dtype.as_numpy_dtype))
    return tf.cast(pixels, settings.dtype) if is_safe else pixels


def _resampled(pixels: Any, form: ImageForm, size: Any, scale: Any, shift: Any) -> Any:
    """`resampling.resampled`, in TensorFlow's operations."""
    if not form.blends:
        return _nearest(pixels, size, scale, shift)
    if not (form.nodata or pixels.dtype.is_floating):
        return _scaled(pixels, size, scale, shift)
    values = tf.cast(pixels, tf.float32)
    gaps = ~tf.math.is_finite(values)
    for value in form.nodata:
        gaps |= values == tf.cast(tf.constant(value, tf.float64), tf.float32)

    def around_gaps() -> Any:
        touches_a_gap = _scaled(tf.cast(gaps, tf.float32), size, scale, shift) > 0
        blended = _scaled(tf.where(gaps, tf.zeros([], pixels.dtype), pixels), size, scale, shift)
        return tf.where(touches_a_gap, _nearest(pixels, size, scale, shift), blended)

    return tf.cond(tf.reduce_any(gaps), around_gaps, lambda: _scaled(pixels, size, scale, shift))


def _scaled(pixels: Any, size: Any, scale: Any, shift: Any) -> Any:
    scaled = tf.raw_ops.ScaleAndTranslate(
        images=pixels[None],
        size=tf.cast(size, tf.int32),
        scale=scale,
        translation=shift,
        kernel_type="triangle",
        antialias=True,
    )[0]
    return tf.cast(scaled if pixels.dtype.is_floating else tf.floor(scaled + 0.5), pixels.dtype)


def _nearest(pixels: Any, size: Any, scale: Any, shift: Any) -> Any:
    for axis in (0, 1):
        at = tf.cast(tf.floor((tf.range(size[axis]) + 0.5 - shift[axis]) / scale[axis]), tf.int32)
        inside = tf.clip_by_value(at, 0, tf.shape(pixels)[axis] - 1)
        is_inside = tf.reshape(at == inside, [-1, 1, 1] if axis == 0 else [1, -1, 1])
        pixels = tf.where(is_inside, tf.gather(pixels, inside, axis=axis), tf.zeros([], pixels.dtype))
    return pixels


def _decoded(form: ImageForm, parsed: Mapping[str, Any], resize: Size | None, fit: str) -> Decoded:
    """A JPEG that is to shrink is decoded at a reduced scale, as in a build."""
    if not resize or fit == "crop-or-pad" or form.is_deep or form.encoding in ("tensor", "raw", "base64"):
        return Decoded.whole(_pixels(form, parsed))
    data, depth = parsed["image"], form.shape[2]

    def reduced() -> Decoded:
        size = tf.io.extract_jpeg_shape(data)[:2]
        ways = [functools.partial(_jpeg_or_png, data, depth, 2**times) for times in range(4)]
        times = halvings(size, resize, fit)
        return Decoded(tf.switch_case(times, ways), size, 2**times)

    decoded: Decoded = tf.cond(tf.io.is_jpeg(data), reduced, lambda: Decoded.whole(_pixels(form, parsed)))
    decoded.pixels.set_shape([None, None, depth])
    return decoded


def _pixels(form: ImageForm, parsed: Mapping[str, Any]) -> Any:
    data, depth = parsed["image"], form.shape[2]
    if form.encoding == "tensor":
        pixels = tf.io.parse_tensor(data, tf.as_dtype(form.tensor_dtype))
        pixels = tf.reshape(pixels, [tf.shape(pixels)[0], tf.shape(pixels)[1], depth])
    elif form.encoding in ("raw", "zlib", "base64"):
        data = tf.io.decode_base64(data) if form.encoding == "base64" else data
        data = tf.io.decode_compressed(data, "ZLIB") if form.encoding == "zlib" else data
        pixels = tf.reshape(tf.io.decode_raw(data, form.dtype), [parsed["height"], parsed["width"], depth])
    elif form.is_deep:
        pixels = tf.io.decode_png(data, depth, tf.as_dtype(form.dtype))
    elif form.is_third_party:
        pixels = tf.cond(
            tf.io.is_jpeg(data),
            lambda: _jpeg_or_png(data, depth),
            lambda: tf.io.decode_image(data, channels=depth, expand_animations=False),
        )
    else:
        pixels = _jpeg_or_png(data, depth)
    pixels.set_shape(form.shape)
    return pixels


def _jpeg_or_png(data: Any, depth: int | None, reduction: int = 1) -> Any:
    # This operation reads PNG too, and with this method its JPEG pixels equal those of `read`.
    return tf.io.decode_jpeg(data, channels=depth, ratio=reduction, dct_method="INTEGER_ACCURATE")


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


def _resized(pixels: np.ndarray, size: np.ndarray, scale: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The build's own resizer is several times as fast as TensorFlow's, and does not hold Python's lock."""
    (height, width), (down, across) = size.tolist(), scale.tolist()
    top, left = (max(0.0, edge) for edge in (-shift / scale).tolist())
    box = Crop(left, top, min(width / across, pixels.shape[1] - left), min(height / down, pixels.shape[0] - top))
    return resample(pixels, (int(width), int(height)), box)


def fitted(decoded: Decoded, form: ImageForm, resize: tuple[int, int], fit: str) -> Any:
    pixels, depth = decoded.pixels, decoded.pixels.shape[2]
    if fit != "crop-or-pad":
        scaling = _scaling(decoded.size, resize, fit)
        scale = scaling.scale * tf.cast(decoded.reduction, tf.float32)
        if pixels.dtype == tf.uint8 and depth in (1, 3) and form.blends and not form.nodata:
            pixels = tf.numpy_function(_resized, [pixels, scaling.size, scale, scaling.shift], tf.uint8, stateful=False)
        else:
            pixels = _resampled(pixels, form, scaling.size, scale, scaling.shift)
        pixels.set_shape([None, None, depth])
    if "pad" in fit:
        pixels = tf.image.resize_with_crop_or_pad(pixels, *resize[::-1])
    pixels.set_shape([None, None, depth] if fit == "inside" else [*resize[::-1], depth])
    return pixels
