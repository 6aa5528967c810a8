"""Which file becomes which record, in which split, part and shard. No pixels here."""
