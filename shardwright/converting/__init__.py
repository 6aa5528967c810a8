"""Turns samples into records, and plans the parts and shards that hold them."""
