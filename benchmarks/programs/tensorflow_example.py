"""The record as TensorFlow's tutorials make it."""

import tensorflow as tf


def example(image: bytes, label: int, shape: tuple[int, ...]) -> bytes:
    numbers = {"label": label, "height": shape[0], "width": shape[1], "depth": shape[2]}
    features = {key: tf.train.Feature(int64_list=tf.train.Int64List(value=[value])) for key, value in numbers.items()}
    features["image"] = tf.train.Feature(bytes_list=tf.train.BytesList(value=[image]))
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def convert(data: tf.Tensor, side: int | None) -> tuple[tf.Tensor, tf.Tensor]:
    """The bytes to store, and their shape."""
    pixels = tf.io.decode_jpeg(data, channels=3)
    if not side:
        return data, tf.shape(pixels)
    shown = tf.reduce_min(tf.shape(pixels)[:2])
    resized = tf.image.resize(tf.image.resize_with_crop_or_pad(pixels, shown, shown), (side, side), antialias=True)
    return tf.io.encode_jpeg(tf.cast(resized + 0.5, tf.uint8), quality=95), tf.shape(resized)
