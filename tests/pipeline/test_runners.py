"""The pool, and Beam's own runners on this machine."""

import os
import signal
import sys
import tempfile
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import apache_beam as beam
import numpy as np
import pytest

from shardwright import ShardwrightError, UsageError, pipeline
from shardwright.core import activity
from shardwright.core.counts import ConversionCounts
from shardwright.options.running import RunOptions
from shardwright.pipeline.runners import failures
from shardwright.pipeline.runners.launcher import Launcher
from shardwright.pipeline.runners.spill import HELD_BYTES
from shardwright.report.estimate import PlanCounts
from shardwright.storage.remote import concurrently
from shardwright.storage.result_file import ResultFile
from shardwright.transforms.base import call, one
from tests import job_server
from tests.helpers import IN_PROCESS, digests, make_files, run
from tests.pool import build, verify

# Where there is no Prism, DirectRunner falls back on its own engine. Without a location, it would try a download.
DIRECT = ["--runner=DirectRunner", "--prism_location=/nonexistent/prism"]
PROCESSES = [*DIRECT, "--direct_num_workers=2", "--direct_running_mode=multi_processing"]
THREADS = [*DIRECT, "--direct_num_workers=2", "--direct_running_mode=multi_threading"]
BUNDLES = ["--runner=BundleBasedDirectRunner"]
OPTIONS = {"split": "train=0.8,test=0.2", "augment": "flip", "num_shards": 2}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.services)


@pytest.fixture(scope="module")
def from_the_pool(pets, tmp_path_factory):
    build(pets, output := tmp_path_factory.mktemp("pool"), **OPTIONS, beam_args=["--runner=PoolRunner"])
    return digests(output)


@pytest.mark.parametrize("flags", [[*DIRECT, "--direct_num_workers=2"], slow(BUNDLES), slow(THREADS)], ids=" ".join)
@pytest.mark.slow
def test_beams_runners_give_the_same_dataset(pets, out, from_the_pool, flags):
    assert build(pets, out, **OPTIONS, beam_args=flags).written == 60
    assert digests(out) == from_the_pool
    assert verify(out, quick=True, beam_args=flags).records == 60
    assert digests(out) == from_the_pool


def runner_for(flags):
    found = []

    def graph(pipeline):
        found.append(type(pipeline.runner).__name__)
        pipeline | beam.Impulse() | beam.Map(lambda _: folder.write("id", b"%d" % os.getpid()))

    with Launcher(flags, RunOptions(workers=1), progress=False) as launcher:
        folder = launcher.result_file().folder
        launcher.run(graph, ResultFile())
        return found[0], int(folder.read("id")) == os.getpid()


@pytest.mark.parametrize(
    ("flags", "runner", "is_in_process"),
    [
        ([], "PoolRunner", False),
        (["--direct_running_mode=multi_processing"], "PoolRunner", False),
        (IN_PROCESS, "PoolRunner", True),
        (DIRECT, "SwitchingDirectRunner", True),
        (["--runner=FnApiRunner"], "FnApiRunner", True),
    ],
)
def test_which_runner_runs_the_steps_and_where(flags, runner, is_in_process):
    assert job_server.call(runner_for, flags) == (runner, is_in_process)


@pytest.mark.parametrize("flags", [slow(PROCESSES), slow(BUNDLES), slow(IN_PROCESS)], ids=" ".join)
def test_our_error_is_one_line_with_its_exit_status(tmp_path, out, flags):
    source = make_files(tmp_path / "in", {"notes \udcff/a.txt": "no image"})
    failed = run("build", source / "notes \udcff", out, *flags)
    lines = [line for line in failed.stderr.splitlines() if not line.startswith("Finding files")]
    assert (failed.returncode, len(lines)) == (2, 1), failed.stderr
    assert lines[0].startswith("shardwright: No images") and "notes \\xff" in lines[0]


@pytest.mark.slow
def test_our_error_keeps_its_class_and_its_words(tmp_path, out):
    source, errors = make_files(tmp_path / "in", {"a.txt": "no image"}), []
    for flags in ([], DIRECT):
        with pytest.raises(UsageError) as raised:
            build(source, out, beam_args=flags)
        errors.append(str(raised.value))
    assert errors[0] == errors[1] and "while running" not in errors[0]


@pytest.mark.parametrize("flags", [[], IN_PROCESS, DIRECT, BUNDLES, slow(THREADS)], ids=" ".join)
def test_running_out_of_memory_names_the_file(flags):
    def greedy(_):
        activity.working_on("big.png")
        return np.empty(1 << 60, np.uint8)

    def program():
        with Launcher(flags, RunOptions(workers=1), progress=False) as launcher:
            launcher.run(lambda pipeline: pipeline | beam.Impulse() | beam.Map(greedy), ResultFile())

    with pytest.raises(ShardwrightError, match=r"^Out of memory at big\.png\. "):
        job_server.call(program)


def test_each_librarys_lack_of_memory_is_recognised():
    import cv2

    for exhaust in (lambda: bytes(1 << 60), lambda: cv2.resize(np.zeros((1, 1, 4)), (1 << 25, 1 << 25))):
        with pytest.raises(Exception) as raised:
            exhaust()
        assert str(failures.explained(raised.value)).startswith("Out of memory")
    assert failures.explained(RuntimeError("a bug")) is None


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGXCPU, signal.SIGUSR1, 40])
def test_a_signal_from_outside_blames_no_file(number):
    message = str(failures.dead_worker(-number, "cat.jpg"))
    assert "from outside" in message and "cat.jpg" not in message


@pytest.mark.slow
def test_a_worker_ended_by_sigterm_ignores_the_handler_of_the_users_program(pets, out):
    def program():
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        pipeline.build(pets, out, augment=lambda pixels, rng: os.kill(os.getpid(), signal.SIGTERM))

    with pytest.raises(ShardwrightError, match=r"^A worker was stopped from outside, by SIGTERM\. Run"):
        job_server.call(program)


class Heard(activity.Watcher):
    def __init__(self):
        self.names = []

    def working_on(self, name):
        self.names.append(name)


def test_each_thread_and_its_helpers_have_their_own_watcher():
    together = threading.Barrier(2)

    def work(name):
        with activity.watching(heard := Heard()):
            together.wait(60)
            activity.working_on(name)
            list(concurrently(activity.working_on, [name] * 3))
            together.wait(60)
        activity.working_on("too late")
        return heard.names

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(work, "ab")) == [["a"] * 4, ["b"] * 4]


@pytest.mark.slow
def test_two_builds_in_two_threads_each_get_their_own_result(tmp_path):
    sources = [make_files(tmp_path / f"in{size}", [f"{n % 2}/{n}.jpg" for n in range(size)]) for size in (4, 6)]

    def program():
        def job(source):
            return pipeline.build(source, f"{source}-out", beam_args=IN_PROCESS)

        with ThreadPoolExecutor(2) as threads:
            return [(result.output, result.written) for result in threads.map(job, sources)]

    assert job_server.call(program) == [(f"{sources[0]}-out", 4), (f"{sources[1]}-out", 6)]


@pytest.mark.slow
def test_jobs_leave_no_temporary_file_and_no_thread_that_stops_the_next_fork(pets, out, tmp_path):
    def program():
        tempfile.tempdir = str(make_files(tmp_path / "tmp", {"mine": ""}))
        pipeline.build(pets, out)
        return os.listdir(tempfile.tempdir), [thread.name for thread in threading.enumerate()]

    assert job_server.call(program) == (["mine"], ["MainThread"])


@pytest.mark.slow
def test_the_pool_holds_only_the_start_of_a_large_shuffle():
    groups, size = 4000, 50_000

    def graph(pipeline):
        pairs = pipeline | beam.Impulse() | beam.FlatMap(lambda _: [(key, b"") for key in range(groups)])
        for step in range(5):
            pairs = pairs | f"Group {step}" >> beam.GroupByKey()
            pairs = pairs | f"Fill {step}" >> beam.Map(lambda pair: (pair[0], bytes(size)))

    def peak():
        with Launcher([], RunOptions(workers=2), progress=False) as launcher:
            tracemalloc.start()
            launcher.run(graph, ResultFile())
            return tracemalloc.get_traced_memory()[1]

    # Of 200 MB: the start of two shuffles, and a bundle of 16 MB with its pickle.
    assert HELD_BYTES < job_server.call(peak) < 2 * HELD_BYTES + 45_000_000


def test_a_step_may_take_side_inputs_of_several_kinds():
    def make_profile(_: bytes, counts: ConversionCounts, planned: PlanCounts) -> int:
        return 1

    start = beam.Pipeline("FnApiRunner") | beam.Impulse()
    sides = [
        one(start | kind.__name__ >> beam.Map(id).with_output_types(kind)) for kind in (ConversionCounts, PlanCounts)
    ]
    assert (start | call(make_profile, *sides)).element_type is int
