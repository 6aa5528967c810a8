"""Pages and summaries, made from the values that they are handed."""
