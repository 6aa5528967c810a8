"""Runs jobs as a user's program does, on the forked pool, without paying for the imports each time.

The pytest process has TensorFlow and threads, so its workers would each start afresh. A server has neither. It
forks for each call, so nothing is left over from one job to the next.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import os
import pickle
import socket
import subprocess
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from apache_beam.internal.cloudpickle import cloudpickle

# What a job imports only once it needs it.
LATE_IMPORTS = ("cv2", "PIL.ImageCms", "pyarrow.parquet", "shardwright.transforms.audit")


@functools.cache
def _server(with_tensorflow):
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-m", __name__, str(theirs.fileno()), str(with_tensorflow)]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        process = subprocess.Popen(command, cwd=Path(__file__).parents[1], env=environment, pass_fds=[theirs.fileno()])
    atexit.register(process.wait)
    atexit.register((connection := Connection(ours.detach())).close)
    return connection


def call(function, *arguments, with_tensorflow=False, **options):
    """Calls the function in the server, in this folder and environment. Returns or raises what it does."""
    request = cloudpickle.dumps((os.getcwd(), dict(os.environ), function, arguments, options))
    server = _server(with_tensorflow)
    try:
        server.send_bytes(request)
        result, error, trace = pickle.loads(server.recv_bytes())
    except BaseException:
        _server.cache_clear()  # a late answer must not reach the next test
        raise
    if error:
        raise error from RuntimeError(f"In the job server:\n{trace}")
    return result


def _answer(request):
    try:
        folder, environment, function, arguments, options = pickle.loads(request)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        return cloudpickle.dumps((function(*arguments, **options), None, ""))
    except BaseException as error:
        return cloudpickle.dumps((None, error, traceback.format_exc()))


def _serve(connection, with_tensorflow):
    from PIL import Image

    from shardwright.pipeline import jobs  # noqa: F401
    from shardwright.pipeline.runners import pool
    from shardwright.report import templates

    for name in LATE_IMPORTS:
        importlib.import_module(name)
    Image.init()
    for name in templates.environment().list_templates(["html", "css"]):
        templates.environment().get_template(name)
    if with_tensorflow:
        importlib.import_module("tensorflow")
        pool.can_fork = lambda: sys.platform == "linux"  # it starts its threads with its first operation
    gc.freeze()
    gc.set_threshold(200_000)
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            request = connection.recv_bytes()
            if not (child := os.fork()):
                try:
                    connection.send_bytes(_answer(request))
                    os._exit(0)
                finally:
                    os._exit(1)
            if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
                connection.send((None, RuntimeError(f"The job's process ended with status {status}."), ""))
    os._exit(0)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), sys.argv[2] == "True")
