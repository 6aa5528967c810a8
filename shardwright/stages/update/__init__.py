"""--update: what the old dataset holds, which image is which, and taking records over from it."""
