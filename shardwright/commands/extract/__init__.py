"""`extract`: list the records, give each a file name of its own, write the images, and gather the labels."""
