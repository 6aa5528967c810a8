"""What crosses between workers while a build is planned, and how often. On a cluster each shuffle is a barrier."""

from collections import Counter

import apache_beam as beam
import pytest
from apache_beam.pipeline import PipelineVisitor
from hypothesis import given
from hypothesis import strategies as st

from shardwright.core.batch import Batch, batches
from shardwright.core.listing import File, Ignored, Row, RowOrigin
from shardwright.core.sample import Sample
from shardwright.core.traced_file import with_relatives
from shardwright.core.values import LABEL, NO_VALUE
from shardwright.discovery.inputs import Inputs
from shardwright.features.labels import ClassLabel, Number, RawLabel
from shardwright.options.build import BuildOptions
from shardwright.transforms.find import AssignLabels, FindFiles
from shardwright.transforms.shuffles import Shuffle, on_values, passing
from shardwright.transforms.split import AssignSplits
from tests.eager import Collection, _unpickled
from tests.helpers import make_files

SPLIT = {"split": "train=0.8,validation=0.1,test=0.1"}


class Barriers(PipelineVisitor):
    """Counts stages by the rule of Beam's portable runners, such as Flink.

    A step joins the stage of the step before it, unless it has a side input. Those that read one shuffle share a stage.
    """

    def __init__(self):
        self.shuffles, self.stages = 0, set()

    def visit_transform(self, node):
        self.shuffles += isinstance(node.transform, beam.GroupByKey)
        if isinstance(node.transform, beam.ParDo):
            if node.side_inputs:
                self.stages.add(node)
            elif not isinstance(node.inputs[0].producer.transform, beam.ParDo):
                self.stages.add(node.inputs[0])


@pytest.mark.parametrize(
    ("options", "shuffles", "stages"),
    [
        ({}, 6, 11),
        (SPLIT, 16, 28),
        (SPLIT | {"split_group": "none"}, 13, 23),
        ({"labels_from": "labels.csv"}, 8, 13),
        ({"limit": 1000}, 7, 14),
    ],
)
def test_planning_gains_no_barriers(tmp_path, monkeypatch, options, shuffles, stages):
    monkeypatch.chdir(make_files(tmp_path, {"in/a/1.jpg": "x", "in/b/2.jpg": "x", "labels.csv": "file,label\n1.jpg,c"}))
    inputs, pipeline = Inputs.at(tmp_path / "in", None, BuildOptions.of(options), ()), beam.Pipeline()
    with _unpickled():
        images, plan = pipeline | beam.Impulse() | FindFiles(inputs) | AssignLabels(inputs)
        images | AssignSplits(inputs, plan)
    pipeline.visit(found := Barriers())
    assert (found.shuffles, len(found.stages)) == (shuffles, stages)


def test_a_passing_batch_crosses_two_shuffles_unopened():
    seen = []

    def odd_ones(numbers):
        seen.extend(numbers := list(numbers))
        yield from ((number % 3, number) for number in numbers if number % 2)
        yield from passing(number for number in numbers if not number % 2)

    def negated(numbers):
        return (-number for number in numbers)

    done = Collection(batches(range(20), 7)) | Shuffle(odd_ones) | Shuffle(odd_ones) | on_values(negated)
    assert sorted(each for batch in done.elements for each in batch) == [*range(-19, 0, 2), *range(0, 20, 2)]
    assert Counter(seen) == {number: 1 + number % 2 for number in range(20)}


SHARED = {LABEL: ClassLabel("cat")}
VALUES = [
    lambda n: File(f"\udcff{n}", n, n << 64),
    lambda n: Ignored(str(n)),
    lambda n: Row(
        File(str(n)), columns={LABEL: RawLabel(str(n))}, origin=RowOrigin("table", n, "") if n % 50 else None
    ),
    lambda n: Sample(File(str(n)), "train", SHARED),
    lambda n: Sample(with_relatives(File(str(n)), ["key"][: n % 2]), "", {LABEL: Number(n) if n else NO_VALUE}),
    lambda n: Sample(File(str(n)), "", {"ab"[n % 2]: NO_VALUE}, is_first=n or None),
    lambda n: {"a": n, "b": 0} if n % 2 else {"b": 0.0, "a": n},
    lambda n: NO_VALUE,
]


@given(st.lists(st.tuples(st.sampled_from(VALUES), st.sampled_from([1, 39, 40, 60])), max_size=3))
def test_a_batch_gives_back_exactly_what_it_was_given(runs):
    values = [make(number) for make, length in runs for number in range(length)]
    assert repr(list(Batch(values))) == repr(list(Batch.joined(batches(values, 45)))) == repr(values)
