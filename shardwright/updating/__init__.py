"""Compares a build with the dataset that is there: its options, its index, and what would be lost."""
