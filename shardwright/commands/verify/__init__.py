"""`verify`: checks a dataset, or third-party TFRecord files, for damage."""
