"""Where a graph runs: on our pool of processes, or on the Beam runner that the user names.

The pool is the default because Beam's multi-process mode listens on every network interface, takes seconds to start,
and waits for ever when a worker dies. The pool talks over pipes, starts by forking, and knows which file each worker
has in hand.
"""
