"""Real object stores on loopback."""

import contextlib
import json
import shutil
import socket
import subprocess
import time
from typing import NamedTuple

KEY, SECRET = "test-key-id", "test-secret-do-not-print"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def running(program, arguments, folder):
    assert shutil.which(program), f"{program} is not on the PATH; .ci/run installs it"
    with open(folder / "log", "w") as log:
        process = subprocess.Popen([program, *arguments], stdout=log, stderr=log, cwd=folder)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def eventually(attempt, seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except Exception:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


class Seaweed(NamedTuple):
    process: subprocess.Popen
    ports: dict[str, int]  # by the names of their flags


@contextlib.contextmanager
def seaweedfs(folder):
    """Yields the port of an S3 server that checks signatures and has the buckets `data` and `public`."""
    with seaweed_server(folder) as server:
        yield server.ports["s3.port"]


@contextlib.contextmanager
def seaweed_server(folder):
    import boto3

    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(
        json.dumps({"identities": [identity, {"name": "anonymous", "actions": ["Read:public", "List:public"]}]})
    )
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    names.append("metricsPort")
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    arguments = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.config=s3.json -master.telemetry=false".split()
    arguments += ["-master.volumeSizeLimitMB=1000", "-volume.max=30", "-s3.port.iceberg=0"]
    with running("weed", [*arguments, *(f"-{name}={port}" for name, port in ports.items())], folder) as process:
        client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{ports['s3.port']}",
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
        )
        eventually(lambda: client.create_bucket(Bucket="data"))
        eventually(lambda: client.create_bucket(Bucket="public"))
        eventually(lambda: client.put_object(Bucket="data", Key="ready", Body=b"yes"))
        yield Seaweed(process, ports)


@contextlib.contextmanager
def fake_gcs(folder):
    """Yields the port of a GCS emulator that has the bucket `data`."""
    (port,) = free_ports(1)
    (folder / "seed/data").mkdir(parents=True)
    arguments = f"-scheme http -host 127.0.0.1 -port {port} -backend memory -data seed -log-level error".split()
    with running("fake-gcs-server", [*arguments, "-external-url", f"http://127.0.0.1:{port}"], folder):
        eventually(lambda: socket.create_connection(("127.0.0.1", port)).close())
        yield port


def s3_flags(port):
    return [
        f"--s3_endpoint_url=http://127.0.0.1:{port}",
        f"--s3_access_key_id={KEY}",
        "--s3_secret_access_key",
        SECRET,
    ]


def upload(source, target):
    from shardwright.storage.remote import concurrently

    files = [path for path in source.rglob("*") if path.is_file()]
    list(concurrently(lambda path: target.write(str(path.relative_to(source)), path.read_bytes()), files, 4))


def download(source, target):
    for entry in source.walk():
        (target / entry.name).parent.mkdir(parents=True, exist_ok=True)
        (target / entry.name).write_bytes(source.read(entry.name))
    return target
