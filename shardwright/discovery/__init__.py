"""Lists the input, joins it with its labels, and decides how it is read."""
