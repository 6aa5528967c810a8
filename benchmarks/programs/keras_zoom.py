"""The cats-and-dogs tutorial: Keras's random_zoom, then float32 tensors."""

import tensorflow as tf
from common import SHARDS, labelled_files, shard_path
from tensorflow_example import example

files = labelled_files()
for number in range(SHARDS):
    with tf.io.TFRecordWriter(shard_path(number)) as writer:
        for path, label in files[number::SHARDS]:
            pixels = tf.keras.utils.img_to_array(tf.keras.utils.load_img(path))
            zoomed = tf.keras.preprocessing.image.random_zoom(
                pixels, (0.5, 0.5), row_axis=0, col_axis=1, channel_axis=2
            )
            writer.write(example(tf.io.serialize_tensor(zoomed).numpy(), label, zoomed.shape))
