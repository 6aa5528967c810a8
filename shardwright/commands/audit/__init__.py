"""`audit`: copies, useless pictures, suspect annotations and labels, and channel statistics."""
