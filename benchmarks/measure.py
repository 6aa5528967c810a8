"""Times a whole command, and samples the memory of all its processes."""

import contextlib
import os
import subprocess
import tempfile
import threading
import time
from typing import NamedTuple

import psutil

# Peers look things up online unless they are told not to.
OFFLINE = {
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "WANDB_MODE": "disabled",
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


class Measurement(NamedTuple):
    seconds: float
    megabytes: float  # the peak sum of resident sets, so memory that processes share counts once for each
    cpu_seconds: float
    written: int  # bytes, temporary files included


def _resident(process: psutil.Process) -> int:
    total = 0
    with contextlib.suppress(psutil.Error):
        for each in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                total += each.memory_info().rss
    return total


def measure(command: list[object]) -> Measurement:
    os.sync()  # one program's unwritten pages must not slow down the next
    peak, finished = 0, threading.Event()

    def sample() -> None:
        nonlocal peak
        while not finished.wait(0.2):
            peak = max(peak, _resident(process))

    with tempfile.TemporaryFile("w+", errors="replace") as log:
        before, started = psutil.cpu_times(), time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT, env=os.environ | OFFLINE)
        sampler = threading.Thread(target=sample)
        sampler.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds, after = time.perf_counter() - started, psutil.cpu_times()
        finished.set()
        sampler.join()
        if status:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read()[-3000:]}")
    return Measurement(
        seconds, peak / 1e6, after.user + after.system - before.user - before.system, usage.ru_oublock * 512
    )
