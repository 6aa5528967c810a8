"""Kills real builds at seeded random moments, resumes them, and compares every byte with an unbroken build.

python -m tests.kills [KILLS] [SEED] [FLAG...]
"""

import functools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from tests.helpers import COMMAND, digests, make_files, photo_bytes

KEPT = "--split train=0.8,test=0.2 --shard-size 1MB --workers 2 --json".split()
OPTIONS = ["--augment", "flip,rotate", "--copies", "2", *KEPT]
# A moment is a file to wait for, and the longest delay after it. The last steps take milliseconds, so a clock
# alone would hardly ever hit them.
MOMENTS = [
    ("", 2.0),
    (".shardwright/parts", 0.8),
    (".shardwright/shards", 0.1),
    (".shardwright/shards", 0.5),
    (".shardwright/final", 0.02),
    (".shardwright/journal.json", 0.004),
]


def make_source(folder):
    """Large enough for the shards of KEPT to be cut from the listing, and written directly."""
    files = {f"{n % 4}/{n}.jpg": photo_bytes(n, *((300, 240) if n % 5 else (400, 300))) for n in range(500)}
    return make_files(folder, files | {"1/broken.jpg": "<html>"})


def listen_to_ctrl_c():
    """Tests that a shell started in the background would hand down its deafness to Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start(source, output, *more, options=OPTIONS):
    command = [COMMAND, "build", source, output, *options, *more]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return psutil.Popen(command, **pipes, start_new_session=True, preexec_fn=listen_to_ctrl_c)


def finish(process):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    return json.loads(output)


def wait_for(path, process):
    while not path.exists() and process.poll() is None:
        time.sleep(0.0003)


def wait_for_python(process):
    """Until Python has started, a Ctrl-C is not the command's to handle. An earlier kill may have left the marker."""
    while process.poll() is None and sum(process.cpu_times()[:2]) < 0.1:
        time.sleep(0.005)


def assert_no_survivor(process):
    """Workers share their parent's pipes, which close only when all of them are gone."""
    return process.communicate(timeout=5)


def state_of(output):
    names = {
        "journal.json": "switching",
        "final": "writing side files",
        "shards": "writing shards",
        "parts": "converting",
    }
    return next(
        (state for name, state in names.items() if (output / ".shardwright" / name).exists()),
        "before or after staging",
    )


def run_kills(kills, seed, folder, options=OPTIONS):
    begin = functools.partial(start, options=options)
    rng, source, output = random.Random(seed), make_source(folder / "images"), folder / "output"
    finish(begin(source, folder / "unbroken"))
    finish(begin(source, folder / "old", "--seed=1"))
    datasets = [digests(folder / name, "[!.]*") for name in ("unbroken", "old")]
    hits, reused = Counter(), 0
    while hits.total() < kills:
        shutil.rmtree(output, ignore_errors=True)
        more = ["--overwrite"] * rng.randrange(2)
        if more:
            shutil.copytree(folder / "old", output)
        for _ in range(min(rng.choice([1, 1, 2, 3]), kills - hits.total())):
            (marker, delay), victim = (
                MOMENTS[(hits.total() + seed) % len(MOMENTS)],
                rng.choice(["parent", "parent", "group", "Ctrl-C"]),
            )
            process = begin(source, output, *more)
            wait_for_python(process)
            wait_for(output / marker if marker else source, process)
            time.sleep(rng.uniform(0, delay))
            if process.poll() is None:
                (os.kill if victim == "parent" else os.killpg)(
                    process.pid, signal.SIGINT if victim == "Ctrl-C" else signal.SIGKILL
                )
            assert "Traceback" not in (errors := assert_no_survivor(process)[1]), errors
            if process.returncode:
                hits[state_of(output)] += 1
            if (output / "manifest.json").exists():
                assert digests(output, "[!.]*") in datasets
            elif state_of(output) != "switching":
                assert not list(output.glob("train-*"))
        reused += finish(begin(source, output, *more))["reused"]
        assert digests(output) == digests(folder / "unbroken") and not (output / ".shardwright").exists()
    return hits, reused


if __name__ == "__main__":
    total, seed = int(sys.argv[1]) if sys.argv[1:] else 100, int(sys.argv[2]) if sys.argv[2:] else 0
    for job, options, kills in (("augmented", OPTIONS, total // 2), ("bytes kept", KEPT, total - total // 2)):
        with tempfile.TemporaryDirectory() as work:
            hits, reused = run_kills(kills, seed, Path(work), [*options, *sys.argv[3:]])
        print(f"{job}: {hits.total()} kills, {dict(hits)}; {reused:,} images reused; every dataset was identical.")
