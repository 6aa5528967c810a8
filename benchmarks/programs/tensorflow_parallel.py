"""The same loop, fed by tf.data so that it decodes on every core."""

import os

import tensorflow as tf
from common import SHARDS, SIDE, labelled_files, shard_path
from tensorflow_example import convert, example

paths, labels = map(list, zip(*labelled_files(), strict=True))
dataset = tf.data.Dataset.from_tensor_slices((paths, labels))
# AUTOTUNE often settles on one call at a time where there are few cores.
dataset = dataset.map(lambda path, label: (*convert(tf.io.read_file(path), SIDE), label), 2 * os.cpu_count())
writers = [tf.io.TFRecordWriter(shard_path(number)) for number in range(SHARDS)]
for number, batch in enumerate(dataset.batch(32).prefetch(2).as_numpy_iterator()):
    for data, shape, label in zip(*batch, strict=True):
        writers[number % SHARDS].write(example(data, label, shape))
for writer in writers:
    writer.close()
