"""The local runner: Beam's own batch engine, with a pool of worker processes of ours.

Beam's multi-process mode listens on every network interface, takes seconds to start, and waits for ever when a
worker dies. This pool talks over pipes, starts by forking, and knows which file each worker has in hand.
"""
