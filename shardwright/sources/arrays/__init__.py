"""Images that are stored as bare pixels: NumPy files, and tables with a column for each pixel."""
