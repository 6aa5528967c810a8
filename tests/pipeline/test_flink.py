"""A real cluster: a job manager, two task managers, and Python workers in processes of their own."""

import base64
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import psutil
import pytest
from apache_beam.coders import VarIntCoder

import shardwright
from shardwright.converting import convert_part
from shardwright.images import tiff
from shardwright.transforms.build import CLUSTER_WORKERS
from tests import eager, servers
from tests.building.test_deep import values
from tests.building.test_update import a_week_later
from tests.building.test_volumes import decathlon
from tests.coco import coco_export
from tests.helpers import ROOT, digests, make_files, photo_bytes, rejects, run
from tests.pool import build, verify
from tests.transforms import inputs
from tests.transforms.test_same_records import records_in
from tests.volumes import video

pytestmark = pytest.mark.services
FLINK = ROOT / "templates/flink"
OPTIONS = "--split train=0.8,test=0.2 --augment flip,rotate,noise --copies 3 --resize 200 --shard-size 20MB".split()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    files = {f"{number % 3}/{number}.jpg": photo_bytes(number) for number in range(1500)} | {"0/bad.jpg": "<html>"}
    table = "id,label\n" + "".join(f"{number},class {number % 5}\n" for number in range(1501))
    return make_files(tmp_path_factory.mktemp("source") / "in", files | {"metadata.csv": table})


@pytest.fixture(scope="module")
def expected(source, tmp_path_factory):
    output = tmp_path_factory.mktemp("expected")
    assert run("build", source, output, *OPTIONS).returncode == 0
    return output


class Script:
    def __init__(self, work, *command):
        self.work = work
        environment = os.environ | {"FLINK_WORK_DIR": str(work), "SHARDWRIGHT_VENV": sys.prefix}
        self.process = psutil.Popen(
            list(map(str, command)),
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        if self.process.poll() is None:
            for child in self.process.children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
            self.process.kill()

    def id_of(self, name):
        return int((self.work / f"{name}.pid").read_text())

    def ask(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return json.load(opener.open((self.work / "address").read_text().strip() + path))

    def wait_until(self, condition):
        def check():
            assert self.process.poll() is not None or condition()

        servers.eventually(check, 400)
        assert self.process.poll() is None, self.process.stdout.read()

    def finish(self):
        printed = self.process.communicate(timeout=500)[0]
        groups = {self.id_of(path.stem) for path in self.work.glob("*[a-z12].pid") if "flink" not in path.name}

        def all_stopped():
            alive = (p for p in psutil.process_iter(["status"]) if p.info["status"] != psutil.STATUS_ZOMBIE)
            assert len(groups) == 4 and not [p for p in alive if os.getpgid(p.pid) in groups]

        servers.eventually(all_stopped, 10)
        return printed


class Cluster(Script):
    """`flags` are Beam's, and send a job to it."""

    def __init__(self, work):
        lines = f"""set -euo pipefail; HERE={FLINK}; source {ROOT}/scripts/environment.sh
            use_environment {ROOT}/requirements.txt; source $HERE/cluster.sh; start_cluster
            printf '%s\\n' "${{BEAM_ARGS[@]}}" >$WORK/new; mv $WORK/new $WORK/flags; while sleep 0.2; do :; done"""
        super().__init__(work, "bash", "-c", lines)

    @property
    def flags(self):
        return (self.work / "flags").read_text().splitlines()

    def last_job(self):
        return "/jobs/" + max(self.ask("/jobs/overview")["jobs"], key=lambda job: job["start-time"])["jid"]

    def converted_by_task_manager(self):
        """The parts that each has staged, by Flink's own counts."""
        job = self.last_job()
        (vertex,) = [v for v in self.ask(job)["vertices"] if re.search(r"\bConvert\b", v["name"])][:1]
        subtasks = self.ask(f"{job}/vertices/{vertex['id']}")["subtasks"]
        return {task["taskmanager-id"]: task["metrics"]["write-records"] for task in subtasks}

    def counters(self):
        (found,) = [
            each
            for each in self.ask(f"{self.last_job()}/accumulators")["user-task-accumulators"]
            if "metrics" in each["name"]
        ]
        counted = Counter()
        for metric in json.loads(found["value"])["metrics"]["attempted"]:
            if metric["labels"].get("NAMESPACE") == "shardwright":
                counted[metric["labels"]["NAME"]] += VarIntCoder().decode(base64.b64decode(metric["payload"]))
        return counted


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.wait_until((cluster.work / "flags").exists)
        yield cluster


def test_objects_from_a_zip_on_s3_with_both_task_managers_at_work(cluster, s3, s3_port, tmp_path, out):
    archive = Path(shutil.make_archive(tmp_path / "export", "zip", coco_export(tmp_path / "in", 201, broken=1)))
    s3.write("export.zip", archive.read_bytes())
    options = "--targets instances --augment flip,rotate --copies 2 --num-shards 3 --json".split()
    done = run("build", s3.path("export.zip"), s3.path("out"), *options, *servers.s3_flags(s3_port), *cluster.flags)
    assert done.returncode == 0, done.stderr
    assert run("build", archive, out, *options).returncode == 0
    copy = servers.download(s3.sub("out"), tmp_path / "copy")
    assert digests(copy).keys() == digests(out).keys() and digests(copy, "[!m]*") == digests(out, "[!m]*")
    work, counters = cluster.converted_by_task_manager(), cluster.counters()
    assert len(work) == 2 and all(work.values()), work
    assert (counters["images_read"], counters["rejected_not_an_image"]) == (200, 1)
    assert counters["bytes_written"] == sum(shard.stat().st_size for shard in out.glob("train-*"))
    assert servers.SECRET not in done.stdout + done.stderr + "".join(
        log.read_text() for log in cluster.work.glob("*.log")
    )


@pytest.mark.thorough
@pytest.mark.parametrize("format", ["parquet", "webdataset", "arrayrecord"])
def test_the_other_formats_get_the_same_bytes(format, cluster, pets, tmp_path, out):
    size = "128KiB" if format == "arrayrecord" else "50KB"
    done = run("build", pets, out, "--format", format, "--shard-size", size, "--split", "0.8,0.2", *cluster.flags)
    assert done.returncode == 0, done.stderr
    build(pets, tmp_path / "local", format=format, shard_size=size, split="0.8,0.2")
    assert len(digests(out, "train-*")) > 1 and digests(out) == digests(tmp_path / "local")


@pytest.mark.thorough
def test_tiles_of_deep_pairs_through_a_module_that_only_the_launcher_has(cluster, tmp_path, out):
    files = {
        "steps.py": "import gains\n\n\ndef halve(pixels):\n    return pixels // gains.HALF\n",
        "gains.py": "HALF = 2",
    }
    for number in range(6):
        files[f"in/{number}.tif"] = tiff.encode(values(number, "int16", 5, (40, 50))[None])
        files[f"height/{number}.tif"] = tiff.encode(values(number, "float32", 1, (20, 25))[None])
    options = "--dtype int16 --bands all --tile 16 --pair dem=height --preprocess steps:halve --split 0.5,0.5".split()
    done = run("build", "in", out, *options, *cluster.flags, cwd=make_files(tmp_path, files))
    assert done.returncode == 0, done.stderr
    assert run("build", "in", "local", *options, cwd=tmp_path).returncode == 0
    assert len(shardwright.read(out)) == 3 * 12 and digests(out) == digests(tmp_path / "local")


@pytest.mark.thorough
def test_slices_and_frames_get_the_same_bytes(cluster, tmp_path):
    clips = make_files(tmp_path / "clips", {f"{'ab'[n % 2]}/{n}.mp4": video(seed=n) for n in range(4)})
    for source, flags in ((decathlon(tmp_path / "scans"), "--dtype int16"), (clips, "--page-step 5")):
        options = ["--pages", "each", *flags.split()]
        on_flink, local = source.with_suffix(".a"), source.with_suffix(".b")
        done = run("build", source, on_flink, *options, *cluster.flags)
        assert done.returncode == 0, done.stderr
        assert run("build", source, local, *options).returncode == 0
        assert digests(on_flink) == digests(local)


def test_shards_that_are_cut_from_the_listing_get_the_same_bytes(cluster, tmp_path, out):
    source = make_files(tmp_path / "in", {f"{n % 2}/{n}.jpg": photo_bytes(n, 300, 240) for n in range(204)})
    done = run("build", source, out, "--num-shards", "17", *cluster.flags)
    assert done.returncode == 0, done.stderr
    # With as many workers as a cluster is taken to have, the last shard is made from parts.
    with mock.patch.object(convert_part, "direct_shard", wraps=convert_part.direct_shard) as direct:
        eager.build(source, tmp_path / "local", num_shards=17, workers=CLUSTER_WORKERS)
    assert direct.call_count == 16 and digests(out) == digests(tmp_path / "local")


def test_annotations_from_a_file_for_each_image(cluster, tmp_path, out):
    source, _, _ = inputs.yolo(tmp_path / "in")
    done = run("build", source, out, "--split", "0.5,0.5", "--json", *cluster.flags)
    assert done.returncode == 0, done.stderr
    eager.build(source, tmp_path / "local", split="0.5,0.5")
    result = json.loads(done.stdout)
    assert (result["annotations"]["written"], result["counters"]["records_written"]) == (12, 6)
    assert digests(out) == digests(tmp_path / "local")


@pytest.mark.thorough
def test_reshard(cluster, pets, tmp_path, out):
    build(pets, tmp_path / "in", num_shards=4)
    options = "--num-shards 3 --shuffle --split 0.5,0.5 --compression gzip".split()
    done = run("reshard", tmp_path / "in", out, *options, *cluster.flags)
    assert done.returncode == 0, done.stderr
    assert run("reshard", tmp_path / "in", tmp_path / "local", *options).returncode == 0
    assert len(digests(out, "train-*")) == 3 and digests(out) == digests(tmp_path / "local")


def test_an_update_on_s3(cluster, s3, s3_port, pets, tmp_path, out):
    shutil.copytree(pets, source := tmp_path / "in")
    for output in (s3.url, out):
        eager.build(source, output, resize=24, split="0.8,0.2", folds=3, group_pattern=r"(\w+/1)\d|$")
    a_week_later(source)
    options = r"--update --resize 24 --split 0.8,0.2 --folds 3 --group-pattern (\w+/1)\d|$ --json".split()
    done = run("build", source, s3.url, *options, *servers.s3_flags(s3_port), *cluster.flags)
    assert done.returncode == 0, done.stderr
    assert run("build", source, out, *options).returncode == 0
    assert digests(servers.download(s3, tmp_path / "copy"), "**/[fht]*") == digests(out, "**/[fht]*")
    assert json.loads(done.stdout)["changes"]["added"] == 5


USERS_PIPELINE = """
import sys, apache_beam as beam, shardwright
from shardwright.transforms import WriteShards

with beam.Pipeline(argv=sys.argv[2:]) as pipeline:
    rows = pipeline | beam.Create([{"n": n} for n in range(100)])
    rows | beam.Map(shardwright.to_example) | WriteShards(sys.argv[1], num_shards=2)
"""


@pytest.mark.thorough
def test_a_users_pipeline_that_ends_in_write_shards(cluster, out):
    command = [sys.executable, "-c", USERS_PIPELINE, out, *cluster.flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert sorted(row["n"] for row in shardwright.read(out)) == list(range(100))
    assert verify(out, quick=True).ok and not list(out.glob(".*"))


USERS_CHAIN = """
import sys, apache_beam as beam
from shardwright.transforms import *

with beam.Pipeline(argv=sys.argv[3:]) as p:
    pictures = p | FindImages(sys.argv[1]) | LoadImages() | beam.Filter(lambda picture: len(picture.boxes))
    written = pictures | AugmentImages("flip") | ToExamples() | WriteShards(sys.argv[2])
    written | ReadShards(sys.argv[2]) | "Again" >> ToExamples() | WriteShards(sys.argv[2] + "-again")
"""


@pytest.mark.thorough
def test_the_public_transforms(cluster, tmp_path, out):
    source = coco_export(tmp_path / "in", 30, broken=1)
    command = [sys.executable, "-c", USERS_CHAIN, source, out, *cluster.flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    eager.build(source, tmp_path / "local", augment="flip")
    assert records_in(out) == records_in(tmp_path / "out-again") == records_in(tmp_path / "local")
    assert rejects(out) == rejects(tmp_path / "local") != {}


@pytest.mark.thorough
def test_workers_that_cannot_see_a_local_output_fail_clearly(cluster, pets, tmp_path):
    """/proc/self/cwd is one path that names a different folder in each process, as it would in a container."""
    failed = run("build", pets, "/proc/self/cwd/out", *cluster.flags, cwd=tmp_path)
    assert failed.returncode == 1 and "Traceback" not in failed.stderr, failed.stderr
    assert re.search("does not see the same /proc/self/cwd/out .* Mount that folder", failed.stderr), failed.stderr
    assert not (tmp_path / "out").exists() and not (cluster.work / "out").exists()


GATE = """
import pathlib, time

def wait(pixels):
    gate = pathlib.Path({gate!r})
    while gate.exists() and list(pathlib.Path({out!r}).glob(".shardwright/parts/*.json")):
        gate.with_name("reached").touch()
        time.sleep(0.1)
    return pixels
"""


def test_a_task_manager_killed_in_mid_job(cluster, pets, tmp_path, out):
    """The last to use the cluster, which it leaves with one task manager. Once a part is done, the others wait."""
    (gate := tmp_path / "gate").mkdir()
    make_files(tmp_path, {"steps.py": GATE.format(gate=str(gate), out=str(out))})
    options = ["--preprocess", "steps:wait", "--num-shards", "2", "--json"]
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(run, "build", pets, out, *options, *cluster.flags, cwd=tmp_path)
        try:
            cluster.wait_until(lambda: (tmp_path / "reached").exists() or job.done())
            os.kill(cluster.id_of("taskmanager1"), signal.SIGKILL)
            assert not (out / "manifest.json").exists()
        finally:
            gate.rmdir()
    assert job.result().returncode == 0, job.result().stderr
    assert json.loads(job.result().stdout)["reused"] and "RESTARTING" in (cluster.work / "jobmanager.log").read_text()
    assert run("build", pets, "local", *options, cwd=tmp_path).returncode == 0
    assert digests(out) == digests(tmp_path / "local")


@pytest.mark.thorough
def test_the_script_survives_a_kill_and_stops_its_cluster(source, expected, out, tmp_path):
    with Script(tmp_path / "work", FLINK / "run_cluster.sh", source, out, *OPTIONS) as script:
        script.wait_until(lambda: len(list(out.glob(".shardwright/parts/*.json"))) >= 4)
        os.kill(script.id_of("taskmanager1"), signal.SIGKILL)
        assert not (out / "manifest.json").exists()
        printed = script.finish()
    assert script.process.returncode == 0 and "Resumed" in printed and "is intact: 3,900 records" in printed, printed
    assert "RESTARTING" in (script.work / "jobmanager.log").read_text()
    assert digests(out) == digests(expected)
