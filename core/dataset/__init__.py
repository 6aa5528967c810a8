"""The output folder: staged work, the manifest, and the switch from one to the other."""
