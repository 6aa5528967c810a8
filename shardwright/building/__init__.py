"""The steps of `build` as plain functions: list, label, profile, split, expand, convert and describe."""
