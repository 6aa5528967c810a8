import contextlib
import json
import os
import pty
import re
import shutil
import subprocess

import pytest

from shardwright.pipeline.cli import main
from tests.helpers import COMMAND, IN_PROCESS, make_files, run


def without_ticks(log):
    """A slow machine adds a line of progress every ten seconds."""
    return re.sub(r"(?m)^(Finding files: .*|[\w ]+: \d+/\d+.*)\n", "", log)


def test_a_log_gets_plain_lines_and_the_summary_goes_to_standard_output(pets, out, tmp_path):
    make_files(tmp_path, dict.fromkeys(["transforms.py", "pipeline.py", "core.py"], "raise SystemExit('not ours')"))
    done = run("build", pets, out, "--split", "train=0.9,test=0.1", "--encoding", "tensor", cwd=tmp_path)
    assert done.returncode == 0
    assert re.fullmatch(
        r"Converting\.\.\.\nWarning: --encoding tensor makes .* times the size.*\nWriting shards\.\.\.\n",
        without_ticks(done.stderr),
    )
    assert re.search(
        r"60 found: 60 written, 0 rejected, 0 ignored\n(.*\n)+  train +54 records in 1 shard.*\n  test +6 rec",
        done.stdout,
    )
    assert re.search(r"Bytes +[\d.]+ KB in, [\d.]+ MB out", done.stdout)
    verified = run("verify", out)
    assert (verified.returncode, without_ticks(verified.stderr)) == (0, "Verifying...\n")
    assert verified.stdout.startswith("OK")


@pytest.mark.slow
def test_a_terminal_gets_a_bar_with_rate_and_time_left(pets, out):
    ours, theirs = pty.openpty()
    arguments = [COMMAND, "build", pets, out, "--resize=400", "--augment=noise", "--copies=4"]
    terminal_like = os.environ | {"TERM": "xterm", "COLUMNS": "100", "PYTHONIOENCODING": "utf-8"}
    process = subprocess.Popen(arguments, stderr=theirs, stdout=subprocess.DEVNULL, env=terminal_like)
    os.close(theirs)
    shown = b""
    with (
        contextlib.suppress(OSError),
        open(ours, "rb", buffering=0) as terminal,
    ):  # that is how a terminal ends
        while block := terminal.read(4096):
            shown += block
    assert process.wait() == 0
    text = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", shown.decode())
    assert re.search(r"\rConverting [━╸╺ ]{24} \d+/60, [\d.,]+/s, [\d.]+ s left", text)
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")  # the cursor is back


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("", "COMMAND"),
        ("build {pets}", "INPUT and OUTPUT"),
        ("build {pets}/cat/1.jpg {pets}/cat/2.jpg {pets}/cat/3.jpg", "not a folder"),
        ("build {pets}/bird {pets}/cat {pets}/dog", "not part of a Shardwright dataset"),
        ("extract {pets}/a {pets}/b {out}", "glob in quotes"),
        ("build {pets}/nowhere {out}", "does not exist"),
        ("build {pets}/cat/1.jpg {out}", "is a file"),
        ("build {pets}/*/*.gif {out}", "No images"),
        ("build {pets} {pets}/cat/1.jpg", "not a folder"),
        ("build {pets} {pets}", "not part of a Shardwright dataset"),
        ("build {pets} ftp://host/x", "not supported"),
        ("build {pets} {out} --resise 3", "Did you mean --resize?"),
        ("build {pets} {out} --res 3", "--res."),
        ("build {pets} {out} --resize big", "WIDTHxHEIGHT"),
        ("build {pets} {out} --rename picture=x", "no 'picture'"),
        ("build {pets} {out} --labels l.csv", "--labels-from"),
        ("build {pets} {out} --dry_run true", "--plan"),
        ("build {pets} {out} --dry-run", "--plan"),
        ("build {pets} {out} --labels-from folders", "does not exist"),
        ("build {pets} {out} --keep-columns age", "needs a label file"),
        ("build {pets} {out} --runner Nonsense", "Nonsense"),
        ("build {pets} {out} --runner DataflowRunner", "cannot reach"),
        ("verify {out}", "does not exist"),
        ("verify {pets}", "No TFRecord files"),
        ("inspect {pets} --grid x.jpg", ".png"),
    ],
)
def test_wrong_usage_is_one_line_and_exit_2(pets, out, capsys, arguments, said):
    words = arguments.format(pets=pets, out=out).split()
    assert main([*words, *IN_PROCESS * bool(words)]) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and printed.err.count("\n") == 1 and said in printed.err
    assert not out.exists()


@pytest.mark.slow
def test_json_and_options_in_any_place_or_spelling(pets, out, capsys):
    assert (
        main(
            [
                "build",
                *IN_PROCESS,
                "--num_shards",
                "2",
                str(pets),
                "--augment=flip",
                str(out),
                "--augment",
                "hue",
                "--json",
            ]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)["splits"]["train"]["shards"] == 2
    assert len(json.loads((out / "manifest.json").read_text())["options"]["augment"]) == 2


def test_several_inputs_are_one_dataset(tmp_path, pets, out, capsys):
    for name in ("first", "second"):
        shutil.copytree(pets, tmp_path / name)
    assert main(["build", str(tmp_path / "first"), str(tmp_path / "second"), str(out), "--json", *IN_PROCESS]) == 0
    assert json.loads(capsys.readouterr().out)["splits"]["train"]["records"] == 120


def test_a_plan_prints_what_to_expect(pets, out, capsys):
    assert main(["build", str(pets), str(out), "--plan", *IN_PROCESS]) == 0
    assert re.search(
        r"Nothing was written.*bird=0.*train +60 records in about 1 shard.*Disk.*Time",
        capsys.readouterr().out,
        re.DOTALL,
    )
