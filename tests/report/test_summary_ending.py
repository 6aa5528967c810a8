"""A summary ends with the lines that load its dataset."""

import pytest

from shardwright.commands.reshard.text import reshard_lines
from shardwright.report.summary import summary_lines
from tests.eager import build, reshard


def loaded_by(lines):
    assert lines[-3:-1] == ["# Load it in Python", "import shardwright"]
    names = {}
    exec("\n".join(lines[-3:]), names)
    return len(names["dataset"])


@pytest.mark.slow_but_first
@pytest.mark.parametrize(
    ("options", "records"),
    [
        ({}, 60),
        ({"split": "test=0.2,training=0.8"}, 48),
        ({"split": "train=0.8,test=0.2", "folds": 4}, 48),
        ({"split": "left=0.5,right=0.5"}, 30),
    ],
)
def test_they_load_what_there_is_to_train_on(pets, tmp_path, options, records):
    output = tmp_path / 'it\'s "odd"\n'
    assert loaded_by(summary_lines(build(pets, output, **options), 1)) == records
    assert loaded_by(summary_lines(build(pets, output, **options), 1)) == records  # it is up to date
    assert loaded_by(reshard_lines(reshard(output, tmp_path / "again"), 1)) == records


def test_a_plan_has_nothing_to_load(pets, out):
    assert "shardwright.load" not in "\n".join(summary_lines(build(pets, out, plan=True), 1))
