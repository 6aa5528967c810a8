"""A real cluster: a job manager, two task managers, and Python workers in processes of their own."""

import json
import os
import re
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import psutil
import pytest

from tests import servers
from tests.helpers import ROOT, digests, make_files, photo_bytes, run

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


def converted_by_task_manager(script):
    """The parts that each has staged, by Flink's own counts."""
    job = script.ask("/jobs/overview")["jobs"][0]["jid"]
    (vertex,) = [v for v in script.ask(f"/jobs/{job}")["vertices"] if re.search(r"\bConvert\b", v["name"])][:1]
    subtasks = script.ask(f"/jobs/{job}/vertices/{vertex['id']}")["subtasks"]
    return {task["taskmanager-id"]: task["metrics"]["write-records"] for task in subtasks}


def test_s3_to_s3_with_both_task_managers_at_work(source, expected, s3, s3_port, tmp_path):
    servers.upload(source, s3.sub("in"))
    command = [FLINK / "run_cluster.sh", s3.path("in"), s3.path("out"), *OPTIONS, *servers.s3_flags(s3_port)]
    with Script(tmp_path / "work", *command) as script:
        script.wait_until(lambda: s3.stat("out/manifest.json"))
        work = converted_by_task_manager(script)
        printed = script.finish()
    assert script.process.returncode == 0 and "is intact: 3,900 records" in printed, printed
    assert len(work) == 2 and all(work.values()), work
    assert digests(servers.download(s3.sub("out"), tmp_path / "copy"), "[!m]*") == digests(expected, "[!m]*")
    assert servers.SECRET not in printed + "".join(log.read_text() for log in script.work.glob("*.log"))


def test_a_task_manager_killed_in_mid_job(source, expected, out, tmp_path):
    with Script(tmp_path / "work", FLINK / "run_cluster.sh", source, out, *OPTIONS) as script:
        script.wait_until(lambda: len(list(out.glob(".shardwright/parts/*.json"))) >= 4)
        os.kill(script.id_of("taskmanager1"), signal.SIGKILL)
        assert not (out / "manifest.json").exists()
        printed = script.finish()
    assert script.process.returncode == 0 and "Resumed" in printed, printed
    assert "RESTARTING" in (script.work / "jobmanager.log").read_text()
    assert digests(out) == digests(expected)


def test_workers_that_cannot_see_a_local_output_fail_clearly(pets, tmp_path):
    """/proc/self/cwd is one path that names a different folder in each process, as it would in a container."""
    with Script(
        tmp_path / "work", "env", "-C", tmp_path, FLINK / "run_cluster.sh", pets, "/proc/self/cwd/out"
    ) as script:
        printed = script.finish()
    assert script.process.returncode == 1 and "Traceback" not in printed, printed
    assert re.search("does not see the same /proc/self/cwd/out .* Mount that folder", printed), printed
    assert not Path(tmp_path / "out").exists() and not (script.work / "out").exists()
