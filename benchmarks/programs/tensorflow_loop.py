"""The TFRecordWriter loop that most people write, with its per-image work compiled."""

import tensorflow as tf
from common import SHARDS, SIDE, labelled_files, shard_path
from tensorflow_example import convert, example

compiled = tf.function(lambda data: convert(data, SIDE), input_signature=[tf.TensorSpec([], tf.string)])
files = labelled_files()
for number in range(SHARDS):
    with tf.io.TFRecordWriter(shard_path(number)) as writer:
        for path, label in files[number::SHARDS]:
            data, shape = compiled(tf.io.read_file(path))
            writer.write(example(data.numpy(), label, shape.numpy()))
