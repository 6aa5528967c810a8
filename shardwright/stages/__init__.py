"""The plain functions that the graphs wire up."""
