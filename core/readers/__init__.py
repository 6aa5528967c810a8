"""Reading a finished dataset, with NumPy or with TensorFlow."""
