"""Arguments of the wrong type are refused before anything is written."""

import re
from pathlib import Path

import numpy as np
import pytest

import shardwright
from shardwright import UsageError, transforms
from shardwright.options.build import BuildOptions
from tests.test_layout import loaded_after

ROW = {"n": 1}


class BytesPath:
    def __fspath__(self):
        return b"folder"


@pytest.mark.parametrize("path", [None, 3, b"folder", [b"folder"], BytesPath(), "a\0b"], ids=lambda p: type(p).__name__)
def test_what_is_no_path(pets, out, path):
    for call in (
        lambda: shardwright.build(path, out),
        lambda: shardwright.build(pets, path),
        lambda: shardwright.verify(path),
        lambda: shardwright.write_examples([ROW], path),
        lambda: shardwright.read(path),
    ):
        with pytest.raises(UsageError, match="is not a path"):
            call()
    assert not out.exists()


@pytest.mark.parametrize(
    "rows", [None, 3, "rows.csv", b"x", ROW, {"train": None}, {"train": ROW}, {None: [ROW]}], ids=repr
)
def test_what_are_no_rows(out, rows):
    with pytest.raises(UsageError, match="rows"):
        shardwright.write_examples(rows, out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("beam_args", value) for value in (None, 3, "--runner=FnApiRunner", b"", [3], {"runner": "FnApiRunner"})),
        ("progress", "no"),
        ("workers", True),
    ],
    ids=repr,
)
def test_what_every_job_takes(pets, out, name, value):
    for job, arguments in (
        (shardwright.build, (pets, out)),
        (shardwright.verify, (pets,)),
        (shardwright.write_examples, ([ROW], out)),
    ):
        with pytest.raises(UsageError, match=name):
            job(*arguments, **{name: value})
    assert not out.exists()


def test_a_plan_is_true_or_false(pets, out):
    with pytest.raises(UsageError, match="plan is True or False"):
        shardwright.build(pets, out, plan="no")


@pytest.mark.parametrize("name", BuildOptions.declared())
def test_no_option_takes_nonsense(name):
    nonsense = [
        object(),
        b"ab",
        [None],
        [b"a"],
        [[[1]]],
        {None: None},
        BytesPath(),
        np.zeros((2, 2)),
        re.compile(b"(a)"),
    ]
    if not BuildOptions.declared()[name].is_switch:
        nonsense += [True, False]
    for value in nonsense:
        with pytest.raises(UsageError, match=f"(?s)^--{name.replace('_', '-')} .*: "):
            BuildOptions.of({name: value})


def test_numpys_values_and_paths_are_no_nonsense():
    given = {"classes": np.array(["b", "a"]), "seed": np.int64(3), "overwrite": np.True_, "labels_from": Path("l.csv")}
    plain = {"classes": "b,a", "seed": 3, "overwrite": True, "labels_from": "l.csv"}
    assert BuildOptions.of(given) == BuildOptions.of(plain)
    assert BuildOptions.of({"classes": np.arange(2)}).classes == ("0", "1")


@pytest.mark.parametrize(
    ("step", "arguments"),
    [
        ("LoadImages", {"channels": True}),
        ("LoadImages", {"background": b"abc"}),
        ("ResizeImages", {"size": 2.5}),
        ("AugmentImages", {"augment": 3}),
        ("AugmentImages", {"augment": "flip", "copies": True}),
        ("EncodeImages", {"quality": [90]}),
        ("ToExamples", {"rename": {"image": None}}),
    ],
    ids=repr,
)
def test_the_public_transforms(step, arguments):
    with pytest.raises(UsageError, match=r"expected|choose"):
        getattr(transforms, step)(**arguments)


def test_the_jobs_are_at_the_top_but_beam_waits_for_them():
    assert loaded_after("import shardwright") == []
    assert shardwright.build is shardwright.pipeline.build


@pytest.mark.parametrize("row", [None, 3, "text", [("n", 1)], []], ids=repr)
def test_what_is_no_row(row):
    with pytest.raises(UsageError, match="takes a dict"):
        shardwright.to_example(row)
