"""Real faults in real processes."""

import os
import re
import resource
import signal
import subprocess
import sys

import pytest

from tests import kills
from tests.helpers import digests, make_files, obey_permissions, photo_bytes, run
from tests.pool import build

pytestmark = pytest.mark.services

SCRIPT = """
import glob, os, sys, time
from shardwright import ShardwrightError
from shardwright.pipeline import build

def fault(pixels, rng):
    if pixels.shape[1] == 77 and "FAULT" in os.environ:
        while not glob.glob(sys.argv[2] + "/.shardwright/parts/*.json"):  # so that there is work to keep
            time.sleep(0.001)
        exec("import ctypes, signal;" + os.environ["FAULT"])
    return pixels

try:
    print(build(sys.argv[1], sys.argv[2], augment=fault, workers=2, stall_timeout=2).reused)
except ShardwrightError as error:
    sys.exit(str(error))
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return kills.make_source(tmp_path_factory.mktemp("source"))


def test_kills_at_random_moments(tmp_path):
    hits, reused = kills.run_kills(5, 0, tmp_path)
    assert hits.total() == 5 and reused


@pytest.mark.parametrize(
    "format", ["parquet", *(pytest.param(name, marks=pytest.mark.thorough) for name in ("webdataset", "arrayrecord"))]
)
def test_kills_while_the_other_formats_are_written(format, tmp_path):
    assert kills.run_kills(2, 2, tmp_path, [*kills.KEPT, "--format", format])[0].total() == 2


def test_ctrl_c_stops_quietly_and_the_next_run_says_what_it_reused(source, out):
    process = kills.start(source, out, "--copies=8")
    while len(list(out.glob(".shardwright/parts/*.json"))) < 3:
        assert process.poll() is None
    os.killpg(process.pid, signal.SIGINT)
    _, errors = kills.assert_no_survivor(process)
    assert (
        process.returncode == 130
        and errors.splitlines()[-1].startswith("shardwright: Stopped.")
        and "Traceback" not in errors
    )
    assert re.search(r"Resumed +reused \d+", run("build", source, out, *kills.OPTIONS[:-1], "--copies=8").stdout)


def test_a_second_build_is_refused_and_a_dead_one_does_not_block(source, out):
    first = kills.start(source, out)
    kills.wait_for(out / ".shardwright/parts", first)
    os.killpg(first.pid, signal.SIGSTOP)
    second = run("build", source, out, "--overwrite")
    os.kill(first.pid, signal.SIGKILL)
    kills.assert_no_survivor(first)
    assert (second.returncode, second.stderr.count("\n")) == (1, 1) and "Another build" in second.stderr
    assert kills.finish(kills.start(source, out))["written"] == 500


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("ctypes.string_at(0)", "killed by SIGSEGV while it worked on {}/a/poison.jpg"),
        (
            "os.kill(os.getpid(), signal.SIGKILL)",
            "killed by SIGKILL while it worked on {}/a/poison.jpg. If memory ran out",
        ),
        ("time.sleep(600)", "stuck for 2 s on {}/a/poison.jpg"),
        (
            "[os.unlink(e.path) for e in os.scandir(sys.argv[1] + '/b')]",
            "changed while the build was running",
        ),
        (
            "[open(e.path, 'ab').write(b'x') for e in os.scandir(sys.argv[1] + '/b')]",
            "changed while the build was running",
        ),
    ],
    ids=["crash", "out of memory", "hang", "sources vanish", "sources change"],
)
def test_a_fault_in_mid_build_is_one_clear_error(tmp_path, out, fault, said):
    source = make_files(
        make_files(tmp_path / "in", [f"b/{n}.jpg" for n in range(300)]), {"a/poison.jpg": photo_bytes(0, 77)}
    )
    command = [sys.executable, "-c", SCRIPT, source, out]
    failed = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"FAULT": fault}, timeout=100)
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1) and said.format(source) in failed.stderr
    assert os.listdir(out) == [".shardwright"]
    if "poison" in said:
        assert int(subprocess.run(command, capture_output=True, check=True).stdout) > 0


def test_a_write_that_fails_keeps_the_finished_work(source, out, tmp_path):
    failed = run("build", source, out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000,) * 2))
    assert failed.returncode == 1 and failed.stderr.splitlines()[-1].startswith(f"shardwright: Cannot write {out}/")
    assert "Traceback" not in failed.stderr and build(source, out).reused == 500
    build(source, tmp_path / "unbroken")
    assert digests(out) == digests(tmp_path / "unbroken")


def test_a_full_disk(source, tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        failed = run("build", source, tmp_path / "out")
        assert failed.returncode == 1 and "No space left on device. Free some space" in failed.stderr.splitlines()[-1]
        subprocess.run(["mount", "-o", "remount,size=50m", tmp_path], check=True)
        result = build(source, tmp_path / "out")
        assert result.reused and (result.written, result.rejected) == (500, 1)
    finally:
        subprocess.run(["umount", tmp_path], check=True)


@pytest.mark.parametrize("below", ["", "new"])
def test_a_read_only_output_fails_before_any_work(pets, out, below):
    out.mkdir(0o555)
    failed = run("build", pets, out / below, preexec_fn=obey_permissions)
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1) and "Permission denied" in failed.stderr
