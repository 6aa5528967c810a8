"""Runs programs in the environment of tests/trainers/requirements.txt, whose Python SHARDWRIGHT_TRAINERS names."""

import os
import socket
import subprocess

from tests.helpers import ROOT


def run_ranks(work, ranks, *arguments):
    """What each rank printed. They get the variables that torchrun would set, and meet on the loopback alone."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (settings := work / "settings/Ultralytics").mkdir(parents=True, exist_ok=True)
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # or Ultralytics would download them
        (settings / font).touch()
    shared = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    shared |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(settings.parent)}
    shared |= {"HF_HUB_OFFLINE": "1", "HF_HOME": str(work / "hub"), "NO_GCE_CHECK": "true"}
    shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    command, running = [os.environ["SHARDWRIGHT_TRAINERS"], "-P", *map(str, arguments)], []
    logs = [work / f"rank{rank}.log" for rank in range(ranks)]
    try:
        for rank, log in enumerate(logs):
            own = {"RANK": str(rank), "WORLD_SIZE": str(ranks)} if ranks > 1 else {}
            with log.open("w") as file:
                running.append(subprocess.Popen(command, env=shared | own, cwd=work, stdout=file, stderr=file))
        for process, log in zip(running, logs, strict=True):
            assert process.wait(900) == 0, log.read_text()
    finally:
        for process in running:
            process.kill()
    return [log.read_text() for log in logs]
