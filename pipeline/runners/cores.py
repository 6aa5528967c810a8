"""What this machine offers to worker processes."""

import contextlib
import math
import os
import sys
import threading
from pathlib import Path


def usable_cores() -> int:
    """A container's CPU limit counts, not only the cores that it can see."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    return cores


def can_fork() -> bool:
    """A fork skips a second of imports per worker, but copies no threads, which these libraries depend on."""
    has_threads = threading.active_count() > 1 or sys.modules.keys() & {"tensorflow", "torch", "jax"}
    return sys.platform == "linux" and not has_threads
