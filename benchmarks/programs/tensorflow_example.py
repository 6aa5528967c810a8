"""The record as TensorFlow's tutorials make it."""

import tensorflow as tf


def example(image: bytes, label: int, shape: tuple[int, ...]) -> bytes:
    numbers = {"label": label, "height": shape[0], "width": shape[1], "depth": shape[2]}
    features = {key: tf.train.Feature(int64_list=tf.train.Int64List(value=[value])) for key, value in numbers.items()}
    features["image"] = tf.train.Feature(bytes_list=tf.train.BytesList(value=[image]))
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def convert(data: tf.Tensor, side: int | None) -> tuple[tf.Tensor, tf.Tensor]:
    """The bytes to store, and their shape."""
    shape = tf.io.extract_jpeg_shape(data)
    if not side:  # the cheapest decoding that still reads every bit
        pixels = tf.io.decode_jpeg(data, channels=1, ratio=8)
        return data, tf.where(tf.size(pixels) > 0, shape, 0)  # an operation whose result is not used is never run
    shown = tf.reduce_min(shape[:2])
    square = tf.io.decode_and_crop_jpeg(data, tf.concat([(shape[:2] - shown) // 2, [shown, shown]], 0), channels=3)
    resized = tf.image.resize(square, (side, side), antialias=True)
    return tf.io.encode_jpeg(tf.cast(resized + 0.5, tf.uint8), quality=95), tf.shape(resized)
