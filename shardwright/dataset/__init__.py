"""The finished folder: its manifest and side files, and reading it with NumPy or TensorFlow."""
