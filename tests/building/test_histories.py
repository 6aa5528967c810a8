"""Random histories of an input, with an update after each step. No content may ever change its split."""

import itertools
import random
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

import shardwright
from shardwright import UsageError
from tests import eager, pool
from tests.helpers import digests, photo_bytes

PICKS, LABELS = st.integers(0, 999), st.sampled_from("abcd")
WAYS = [
    {"split": "train=0.5,validation=0.25,test=0.25"},
    {"split": "train=0.5,test=0.5", "split_method": "stable"},
    {"split": "train=0.5,test=0.5", "split_group": "patient"},
    {"split": "train=0.7,test=0.3", "folds": 2, "split_group": "patient"},
]


class History(RuleBasedStateMachine):
    build = staticmethod(eager.build)

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.files, self.gone = {}, []  # each has a picture's number, a label and a patient
        self.splits, self.ids, self.numbers = {}, {}, itertools.count()

    def teardown(self):
        shutil.rmtree(self.folder)

    def pick(self, number):
        return sorted(self.files)[number % len(self.files)]

    def put(self, image):
        self.files[f"new {next(self.numbers)}.jpg"] = image

    @initialize(options=st.sampled_from(WAYS))
    def first_build(self, options):
        self.options = options
        self.files = {f"{n}.jpg": (next(self.numbers), "bc"[n % 2], n // 2) for n in range(12)}
        self.update(self.files)

    @rule(label=LABELS, patient=st.integers(0, 9))
    def add(self, label, patient):
        before = dict(self.files)
        self.put((next(self.numbers), label, patient))
        self.update(before)

    @precondition(lambda self: len(self.files) > 8)
    @rule(numbers=st.lists(PICKS, min_size=1, max_size=4))
    def delete(self, numbers):
        before = dict(self.files)
        self.gone += [self.files.pop(self.pick(number)) for number in numbers]
        self.update(before)

    @precondition(lambda self: self.gone)
    @rule(number=PICKS)
    def come_back(self, number):
        before = dict(self.files)
        self.put(self.gone.pop(number % len(self.gone)))
        self.update(before)

    @rule(number=PICKS)
    def rename(self, number):
        before = dict(self.files)
        self.put(self.files.pop(self.pick(number)))
        self.update(before)

    @rule(first=st.integers(0, 3), rng=st.randoms(use_true_random=False))
    def renumber(self, first, rng):
        before = self.files
        self.files = {f"{n}.jpg": image for n, image in enumerate(rng.sample([*before.values()], len(before)), first)}
        self.update(before)

    @rule(number=PICKS, patient=st.none() | st.integers(0, 9))
    def copy(self, number, patient):
        before, (picture, label, own) = dict(self.files), self.files[self.pick(number)]
        self.put((picture, label, own if patient is None else patient))
        self.update(before)

    @rule(number=PICKS, label=LABELS, patient=st.none() | st.integers(0, 9))
    def relabel(self, number, label, patient):
        before, (picture, _, own) = dict(self.files), self.files[name := self.pick(number)]
        self.files[name] = picture, label, own if patient is None else patient
        self.update(before)

    @rule(number=PICKS)
    def edit(self, number):
        before, (_, *rest) = dict(self.files), self.files[name := self.pick(number)]
        self.gone.append(self.files[name])
        self.files[name] = next(self.numbers), *rest
        self.update(before)

    def update(self, before):
        source, output = self.folder / "in", self.folder / "out"
        source.mkdir(exist_ok=True)
        for path in source.glob("*.jpg"):
            if path.name not in self.files:
                path.unlink()
        for name, (picture, *_) in self.files.items():
            if not (source / name).exists() or (source / name).read_bytes() != photo_bytes(picture, 16, 12):
                (source / name).write_bytes(photo_bytes(picture, 16, 12))
        rows = "".join(f"{name},{label},p{patient}\n" for name, (_, label, patient) in self.files.items())
        (source / "metadata.csv").write_text(f"file_name,label,patient\n{rows}")
        was = digests(output)
        try:
            result = self.build(source, output, update=True, max_removed="100%", **self.options)
        except UsageError as error:
            assert "in two splits" in str(error) and self.cannot_keep_its_splits() and digests(output) == was
            self.files = before
        else:
            self.check(result, output)

    def cannot_keep_its_splits(self):
        """Whether shared patients and shared pictures join images that have had different splits."""
        sets = []
        for picture, _, patient in self.files.values():
            joined = [each for each in sets if each & {picture, str(patient)}]
            sets = [each for each in sets if each not in joined] + [{picture, str(patient)}.union(*joined)]
        has_two = (len({self.splits[each] for each in unit if each in self.splits}) > 1 for unit in sets)
        return "split_group" in self.options and any(has_two)

    def check(self, result, output):
        groups, written = {}, {}
        for split in result.splits:
            for record in shardwright.read(output, split, decode=False):
                picture, label, patient = written[name] = self.files[name := record["filename"].decode()]
                assert (record["image"], record["label"]) == (photo_bytes(picture, 16, 12), result.classes[label])
                assert self.splits.setdefault(picture, split) == split, name
                assert "split_group" not in self.options or groups.setdefault(patient, split) == split, name
        assert written == self.files and self.ids.items() <= result.classes.items()
        self.ids = result.classes


@pytest.mark.slow
def test_no_history_moves_an_image_or_changes_an_id():
    run_state_machine_as_test(History, settings=settings(max_examples=12, stateful_step_count=12))


@pytest.mark.slow
@pytest.mark.thorough
def test_longer_histories():
    run_state_machine_as_test(History, settings=settings(max_examples=20, stateful_step_count=30))


@pytest.mark.slow
def test_one_history_through_beam():
    history = History()
    history.build = pool.build
    history.first_build(WAYS[3])
    history.delete([0, 1, 5])
    history.renumber(2, random.Random(0))
    history.copy(3, None)
    history.come_back(0)
    history.teardown()
