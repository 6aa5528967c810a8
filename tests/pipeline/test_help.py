import os
import re
import shlex

import pytest

from shardwright.options.build import BuildOptions
from shardwright.pipeline.cli import main, make_parser
from shardwright.pipeline.short_help import EXAMPLES, FLAGS
from tests import eager
from tests.helpers import IN_PROCESS, make_files, photo_bytes, run


def printed_help(flag, capsys):
    with pytest.raises(SystemExit):
        main(["build", flag])
    return capsys.readouterr().out


def test_the_short_help_fits_a_screen_and_names_only_real_flags(capsys):
    short, whole = printed_help("--help", capsys), printed_help("--help-all", capsys)
    assert len(short.splitlines()) <= 70 and max(map(len, short.splitlines())) <= 80
    assert sum(map(len, FLAGS.values())) == 20
    assert set(re.findall(r"--[\w-]+", short)) < set(re.findall(r"--[\w-]+", whole))
    assert all(f"--{name.replace('_', '-')}" in whole for name in BuildOptions.declared())


@pytest.mark.parametrize("command", EXAMPLES.values())
def test_the_examples_parse(command):
    parsed, paths = make_parser().parse_known_args(shlex.split(command.replace("\\\n", ""))[1:])
    assert parsed.command == "build" and len(paths) == 2


def test_quiet_prints_only_warnings(pets, tmp_path, out, capsys, monkeypatch):
    monkeypatch.setattr(eager.Launcher, "run", eager._run)
    assert main(["build", str(pets), str(out), "--quiet", *IN_PROCESS]) == 0
    assert capsys.readouterr() == ("", "")
    files = {f"{n % 2}/{n}.jpg": photo_bytes(n) for n in range(30)} | {"0/bad.jpg": "<html>"}
    assert (
        main(["build", str(make_files(tmp_path / "in", files)), str(out), "--overwrite", "--quiet", *IN_PROCESS]) == 0
    )
    assert capsys.readouterr() == ("", f"Warning: 1 file was rejected. See {out}/rejects.jsonl.\n")
    next(out.glob("train-*")).write_bytes(b"")
    assert main(["verify", str(out), "--quick", "--quiet", *IN_PROCESS]) == 1
    assert "DAMAGED" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "offered"),
    [("bu", ["build"]), ("build a b --shard-s", ["--shard-size"]), ("build a b --compression g", ["gzip"])],
)
def test_the_shell_completes(line, offered, tmp_path):
    line = f"shardwright {line}"
    asked = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}
    run(env=os.environ | asked | {"_ARGCOMPLETE_STDOUT_FILENAME": str(tmp_path / "words")})
    assert (tmp_path / "words").read_text().split() == offered
