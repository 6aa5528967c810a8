"""`reshard`: find the inputs, scan them for records, put references to those in order, and describe the result."""
