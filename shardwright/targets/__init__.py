"""What is to be learned from an image: one file for each kind."""
