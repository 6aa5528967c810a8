"""Deals images into splits and folds, keeps relatives together, and leaves out what is not wanted."""
