"""`audit`: near duplicates, blank, dark and tiny images, and channel statistics."""
