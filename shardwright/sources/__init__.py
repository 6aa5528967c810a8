"""Where images are: one file for each kind of INPUT."""
