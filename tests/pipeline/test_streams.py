"""Standard streams that are closed, full or cut off."""

import io
import os
import subprocess
import sys

import pytest

from shardwright import pipeline
from shardwright.core import activity
from shardwright.pipeline.progress import Progress
from shardwright.pipeline.streams import ForgivingStream
from tests import job_server
from tests.helpers import COMMAND, run
from tests.pool import build, verify

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")


def run_with(redirection, *arguments):
    """Descriptor 3 is a pipe that nobody reads any more. Buffers are on, as they are for users."""
    reader, writer = os.pipe()
    os.close(reader)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    command = ["sh", "-c", f'exec "$@" 3>&0 </dev/null {redirection}', "sh", COMMAND, *map(str, arguments)]
    with open(writer, "wb") as cut_off:
        return subprocess.run(command, stdin=cut_off, capture_output=True, text=True, env=environment, timeout=300)


@pytest.mark.parametrize(
    "redirection",
    [
        ">&3 2>/dev/full",
        *(pytest.param(more, marks=pytest.mark.services) for more in ("<&- >&- 2>&-", ">/dev/full 2>&3")),
    ],
)
@pytest.mark.slow
def test_a_build_finishes(pets, out, redirection):
    assert run_with(redirection, "build", pets, out).returncode == 0
    result = verify(out, quick=True)
    assert (result.status, result.records) == ("intact", 60)


def test_an_error_keeps_its_status_and_stays_off_standard_output():
    for redirection in ("2>&-", "2>/dev/full", "2>&3"):
        failed = run_with(redirection, "build")
        assert (failed.returncode, failed.stdout) == (2, "")


@pytest.mark.slow
def test_output_that_is_the_whole_point_must_arrive_unless_its_reader_left(pets, out):
    build(pets, out)
    full, cut_off = run_with(">/dev/full", "inspect", out), run_with(">&3", "inspect", out)
    assert (full.returncode, full.stderr.count("\n")) == (1, 1) and "No space left" in full.stderr
    assert (cut_off.returncode, cut_off.stderr) == (0, "")


@pytest.mark.slow
def test_a_program_without_streams_builds_though_its_function_prints(pets, out):
    def chatty(pixels, rng):
        print("seen")
        os.write(1, b"as a C library would\n")
        return pixels

    def program():
        sys.stdout, sys.stderr = open("/dev/full", "w"), None  # noqa: SIM115
        os.closerange(0, 3)
        return pipeline.build(pets, out, augment=chatty, progress=True).written

    assert job_server.call(program) == 60


def test_text_that_the_stream_cannot_encode_is_escaped():
    ForgivingStream(stream := io.TextIOWrapper(io.BytesIO(), "ascii")).write("é")
    assert stream.buffer.getvalue() == b"\\xe9"


def test_a_terminal_shows_a_users_text_as_text(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    progress = Progress(True)
    progress.report(activity.Started("[red]:cat:", 3))
    progress.report(activity.Warned("name", "[/bold]\x1b]0;title\a.jpg"))
    progress.close()
    assert "[red]:cat:" in terminal.getvalue() and "\x1b]" not in terminal.getvalue()
    assert "Warning: [/bold]\\x1b]0;title\\x07.jpg\n" in terminal.getvalue()


def test_ctrl_c_during_the_first_imports_leaves_no_traceback(tmp_path):
    (tmp_path / "argparse.py").write_text("raise KeyboardInterrupt")
    done = run("--help", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, done.stderr) == (130, "")
