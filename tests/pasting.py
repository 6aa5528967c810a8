"""Pastes every way on that any test's build prints, and compares the dataset with what the way promised.

It happens at the stop, while the input is as the test made it. OUTPUT is put back afterwards.
"""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from itertools import takewhile

import pytest

from shardwright.core.errors import ShardwrightError, WayOn
from shardwright.dataset.manifest import read_manifest
from shardwright.storage import folder_at

PASTED = []  # the commands, since the test began


@pytest.fixture(autouse=True)
def paste_every_way_on(monkeypatch):
    """Of builds in this process, in the job server, and of the real command."""
    from shardwright.pipeline import jobs
    from shardwright.pipeline.build_command import BuildCommand
    from tests import job_server

    with_ways_on, call, run, depth = jobs.with_ways_on, job_server.call, subprocess.run, []

    @contextlib.contextmanager
    def pasting(command):
        depth.append(command)
        try:
            yield
        except ShardwrightError as stop:
            if len(depth) == 1:  # OUTPUT is free again, and this is no pasted build
                _paste_all(stop.ways_on, command)
            raise
        finally:
            depth.pop()

    @contextlib.contextmanager
    def in_this_process(command, *arguments):
        with pasting(command), with_ways_on(command, *arguments):
            yield

    def in_the_server(function, *arguments, **options):
        if function is not jobs.build:
            return call(function, *arguments, **options)
        with pasting(BuildCommand(*arguments, {}, plan=options.get("plan", False))):
            return call(function, *arguments, **options)

    def as_a_command(*arguments, **settings):
        done = run(*arguments, **settings)
        with contextlib.chdir(settings.get("cwd") or "."):
            for way in _printed_in(done.stderr if isinstance(done.stderr, str) else ""):
                paths = list(takewhile(lambda word: not word.startswith("-"), words_of(way.command)))
                _paste_all([way], BuildCommand(paths[2:-1], paths[-1], {}, plan=" --plan" in way.command))
        return done

    PASTED.clear()
    monkeypatch.setattr(jobs, "with_ways_on", in_this_process)
    monkeypatch.setattr(job_server, "call", in_the_server)
    monkeypatch.setattr(subprocess, "run", as_a_command)


def _printed_in(text):
    """Words name only some of the classes."""
    for command, gives in re.findall(r"^  (shardwright build .*)\n {6}(.*)", text, re.MULTILINE):
        counts = re.findall(r"(\w+) ([\d,]*\d)", gives.partition("; ")[0].rpartition(": ")[2])
        splits = {split: int(images.replace(",", "")) for split, images in counts}
        is_exact = "in a sample" not in gives and "; about" not in gives
        yield WayOn(command=command, gives=gives, splits=splits, classes=None, is_exact=is_exact)


def _paste_all(ways, command):
    assert len(ways) <= 4
    for way in ways:
        with _put_back(folder_at(command.output, command.s3)):
            _paste(way, command)
        PASTED.append(way.command)


def words_of(line):
    """As a shell splits and expands them."""
    if "$" not in line:
        return shlex.split(line)
    printed = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True, check=True).stdout
    return [os.fsdecode(word) for word in printed.split(b"\0")[:-1]]


def flags_of(way):
    """What follows INPUT and OUTPUT in its command, without the flag of the tests' runner."""
    return shlex.join(word for word in words_of(way.command)[3 + len(way.input) :] if "running_mode" not in word)


def _paste(way, command):
    from tests import eager

    try:
        if way.command.startswith("shardwright.build("):
            result = vars(eager.build(way.input or command.input, command.output, plan=command.plan, **way.options))
        else:
            program, *arguments = words_of(way.command)
            assert program == "shardwright"
            result = eager.command(*arguments, "--runner=PoolRunner")  # whichever the test named
    except (ShardwrightError, AssertionError) as error:
        pytest.fail(f"This way on fails: {way.command}\n{error}")
    splits, classes = {name: each["records"] for name, each in result["splits"].items()}, result["classes"]
    if not command.plan:
        manifest = read_manifest(folder_at(command.output, command.s3))
        splits = {name: split.records for name, split in manifest.splits.items()}
        classes = manifest.features.classes
    said = f"{way.command} promised {way.gives}"
    if not way.is_exact:
        assert way.splits.keys() <= splits.keys() and set(way.classes or ()) <= classes.keys(), said
        return
    assert splits.keys() == way.splits.keys() and way.classes in (None, list(classes)), said
    assert not classes or f"{len(classes):,} class" in way.gives, said
    if command.plan:  # it converts too few images to count their rejects
        return
    assert result["written"] == sum(way.splits.values()), said
    if made := re.search(rf"\b{result['written']} images? makes? ([\d,]+) records", way.gives):
        assert sum(splits.values()) == int(made[1].replace(",", "")), said
    elif sum(splits.values()) == result["written"]:
        assert splits == way.splits, said


@contextlib.contextmanager
def _put_back(output):
    if output.is_remote:
        files = {each.name: output.read(each.name) for each in output.walk("")}
        yield
        for each in list(output.walk("")):
            output.delete(each.name)
        for name, data in files.items():
            output.write(name, data)
        return
    path = os.path.realpath(output.url)
    while not os.path.exists(os.path.dirname(path)):
        path = os.path.dirname(path)
    with tempfile.TemporaryDirectory() as scratch:
        if was_there := os.path.exists(path):
            shutil.move(path, f"{scratch}/output")
            shutil.copytree(f"{scratch}/output", path, symlinks=True)
        try:
            yield
        finally:
            shutil.rmtree(path, ignore_errors=True)
            if was_there:
                shutil.move(f"{scratch}/output", path)
