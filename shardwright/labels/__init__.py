"""Labels from folders, file names and label files."""
