"""Builds small images, each with a YOLO file, on Flink from an S3 server: python -m benchmarks.cluster COUNT

Further flags go to the build. It starts SeaweedFS and the cluster of templates/flink on loopback, so it needs `weed`
on the PATH, a JDK and Maven. It reports counts, memory and CPU time. Wall time would say little, since the store and
the cluster share one machine.
"""

import argparse
import contextlib
import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from hashlib import md5
from pathlib import Path

import psutil
from google.protobuf.internal.encoder import _VarintBytes as varint

import shardwright
from benchmarks.measure import OFFLINE
from shardwright.storage import folder_at
from tests import servers
from tests.helpers import ROOT, photo_bytes

CLASSES, SIDE, PICTURES = 80, 32, 1000
NAME, CLASS_NAMES = "image/filename", "image/object/class/text"
SOURCE, OUTPUT = "data", "public"  # two buckets, so that the server counts their requests apart
ON_FLINK = """set -euo pipefail; HERE=$1/templates/flink; source $1/scripts/environment.sh; shift
    source $HERE/cluster.sh; start_cluster; python -m shardwright.pipeline "$@" "${BEAM_ARGS[@]}"
    touch $WORK/built; read -r || true"""


def classes_of(number: int) -> list[int]:
    """One for each of the image's boxes."""
    return [(number + 7 * box) % CLASSES for box in range(1 + number % 5)]


def label_file(number: int) -> tuple[str, bytes]:
    lines = (f"{name} 0.{3 + box} 0.5 0.25 0.4\n" for box, name in enumerate(classes_of(number)))
    return f"labels/{number:08}.txt", "".join(lines).encode()


def input_files(count: int) -> Iterator[tuple[str, bytes]]:
    """As in most YOLO datasets, the images are in one flat folder. A comment makes each unlike all others."""
    pictures = [photo_bytes(seed, SIDE, SIDE) for seed in range(PICTURES)]
    yield "data.yaml", f"names: {[f'class{number}' for number in range(CLASSES)]}\n".encode()
    for number in range(count):
        picture = pictures[number % PICTURES]
        yield f"images/{number:08}.jpg", picture[:20] + b"\xff\xfe\x00\x0a%08d" % number + picture[20:]
    yield from map(label_file, range(count))


def _field(number: int, value: bytes | int) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def fill(server: servers.Seaweed, count: int, work: Path) -> None:
    """Through a backup of SeaweedFS's own metadata, which may hold small files whole. PUTs take many times as long."""
    time_and_mode = _field(2, 1_700_000_000) + _field(3, 0o644)
    with tempfile.NamedTemporaryFile(dir=work, suffix=".meta") as backup:
        for path, data in input_files(count):
            folder, _, name = f"/buckets/{SOURCE}/yolo/{path}".encode().rpartition(b"/")
            attributes = _field(1, len(data)) + time_and_mode + _field(14, md5(data).digest())
            entry = _field(1, folder) + _field(2, _field(1, name) + _field(4, attributes) + _field(9, data))
            backup.write(len(entry).to_bytes(4) + entry)
        backup.flush()
        addresses = [
            f"-{part}=127.0.0.1:{server.ports[f'{part}.port']}.{server.ports[f'{part}.port.grpc']}"
            for part in ("master", "filer")
        ]
        command = f"fs.meta.load -v=false -concurrency=16 {backup.name}\n"
        done = subprocess.run(["weed", "shell", *addresses], input=command, text=True, capture_output=True)
    if f"{2 * count + 1} files" not in done.stdout:
        raise SystemExit(f"Cannot fill the store:\n{done.stdout[-1000:]}{done.stderr[-1000:]}")
    source = folder_at(f"s3://{SOURCE}/yolo")
    for number in range(max(0, count - 100), count):  # the shell ends without waiting for its last requests
        source.write(*label_file(number))


def requests_served(server: servers.Seaweed) -> Counter[tuple[str, str]]:
    """By bucket and kind, as the server counts them."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.ports["metricsPort"])) as connection:
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
    served = Counter[tuple[str, str]]()
    for bucket, kind, number in re.findall(r's3_request_total\{bucket="(\w+)",code="\d+",type="(\w+)"\} (\S+)', text):
        served[bucket, kind] += round(float(number))
    return served


def role_of(process: psutil.Process) -> str | None:
    marks = {
        "SdkHarness": "Python worker",
        "TaskManagerRunner": "task manager",
        "StandaloneSessionClusterEntrypoint": "job manager",
        "shardwright.pipeline": "launcher",
        "job-server.jar": "job server",
    }
    if process.name() == "bash":
        return None
    command = " ".join(process.cmdline())
    return next((role for mark, role in marks.items() if mark in command), None)


class Usage:
    """The peak memory and the CPU time of each process. The kernel keeps the peak, so no sample can miss it."""

    def __init__(self) -> None:
        self.by_process: dict[int, tuple[str, float, float]] = {}

    def note(self, process: psutil.Process, role: str | None = None) -> None:
        with contextlib.suppress(psutil.Error, OSError):
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            if peak and (role := role or role_of(process)):
                self.by_process[process.pid] = role, int(peak[1]) * 1024 / 1e6, sum(process.cpu_times()[:2])


def build(work: Path, flags: list[str]) -> tuple[dict, Usage]:
    arguments = ["build", f"s3://{SOURCE}/yolo", f"s3://{OUTPUT}/records", "--split", "0.8,0.1,0.1", "--json"]
    paths = f"{ROOT}:{ROOT}/benchmarks/programs/watch_elements"
    environment = os.environ | {"FLINK_WORK_DIR": str(work), "PYTHONPATH": paths}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    usage, command = Usage(), ["bash", "-c", ON_FLINK, "bash", str(ROOT), *arguments, *flags]
    # The script keeps the cluster until its input is closed, so that the last sample finds every process.
    with (
        (work / "result").open("w") as result,
        subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=result) as script,
    ):
        try:
            is_over = False
            while not is_over:
                time.sleep(2)
                is_over = (work / "built").exists() or script.poll() is not None
                for process in psutil.Process().children(recursive=True):
                    usage.note(process)
        except BaseException:
            script.terminate()
            raise
    if not (work / "built").exists():
        raise SystemExit(f"The build failed:\n{(work / 'result').read_text()}")
    return json.loads((work / "result").read_text()), usage


def check(count: int, result: dict) -> int:
    """Reads every record back, compares it with its image's label file, and returns the number of boxes."""
    numbers, boxes, url = [], 0, f"s3://{OUTPUT}/records"
    for split in result["splits"]:
        for row in shardwright.read(url, split, decode=False, keys=[NAME, CLASS_NAMES]):
            numbers.append(number := int(Path(os.fsdecode(row[NAME])).stem))
            if list(map(os.fsdecode, row[CLASS_NAMES])) != [f"class{name}" for name in classes_of(number)]:
                raise SystemExit(f"Image {number} has the wrong boxes: {row}")
            boxes += len(row[CLASS_NAMES])
    if sorted(numbers) != list(range(count)):
        raise SystemExit(f"The {len(numbers):,} records are not the {count:,} images, each once.")
    if (result["written"], result["annotations"]["written"]) != (count, boxes):
        raise SystemExit(f"The build reported other counts than its shards hold: {result}")
    return boxes


def report(count: int, requests: Counter[tuple[str, str]], usage: Usage, work: Path) -> None:
    print("| Requests | In all | For each image |\n|---|---|---|")
    for (bucket, kind), number in sorted(requests.items()):
        print(f"| {kind} of {'INPUT' if bucket == SOURCE else 'OUTPUT'} | {number:,} | {number / count:.4f} |")
    print(f"| All | {requests.total():,} | {requests.total() / count:.4f} |")
    print("\n| Process | Peak MB | CPU seconds |\n|---|---|---|")
    for role, megabytes, seconds in sorted(usage.by_process.values()):
        print(f"| {role} | {megabytes:,.0f} | {seconds:,.0f} |")
    notes = [json.loads(path.read_text()) for path in work.glob("largest-*.json")]
    for direction, what in (("sent", "element"), ("received", "group or message")):
        size, step = max(note[direction] for note in notes)
        print(f"\nThe largest {what} had {size / 1e6:.2f} MB, at {step}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--work", type=Path, help="a new folder in which the store and the cluster's logs stay")
    given, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (given.work or Path(scratch)).resolve()
        (work / "store").mkdir(parents=True)
        (work / "flink").mkdir()
        with servers.seaweed_server(work / "store") as server:
            os.environ.update(OFFLINE, AWS_ACCESS_KEY_ID=servers.KEY, AWS_SECRET_ACCESS_KEY=servers.SECRET)
            os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.ports['s3.port']}"
            fill(server, given.count, work)
            measure(server, given.count, work / "flink", flags)


def measure(server: servers.Seaweed, count: int, work: Path, flags: list[str]) -> None:
    before = requests_served(server)
    result, usage = build(work, flags)
    usage.note(psutil.Process(server.process.pid), "S3 server, with its filling")
    report(count, requests_served(server) - before, usage, work)
    print(f"\nAll {count:,} records and {check(count, result):,} boxes are right.")


if __name__ == "__main__":
    main()
