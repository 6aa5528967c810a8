"""The TFRecord container and the `tf.train.Example` messages in it."""
