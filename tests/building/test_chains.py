"""Random chains of build, update, join, extract and reshard.

Relatives never span splits, and no split, id, label or exclusion changes unless a step asks for that. Each picture has
its number in its red channel, so that any tile of it can be traced in any dataset.
"""

import itertools
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test
from PIL import Image

import shardwright
from shardwright.core.hashing import content_digest
from tests import eager
from tests.helpers import make_files, manifest, saved

PICKS, SEEDS = st.integers(0, 999), st.integers(0, 9)
HALVES = "train=0.5,test=0.5"
KINDS = {"classes": {}, "tiles": {"tile": 8}, "boxes": {}}
EDITS = ("add", "add a relative", "copy", "delete", "restore", "convert", "relabel", "exclude", "clear", "add an input")
BOX = "<bndbox><xmin>2</xmin><ymin>2</ymin><xmax>14</xmax><ymax>6</ymax></bndbox>"


class File(NamedTuple):
    picture: int
    label: str
    stem: str
    format: str = "png"


class Row(NamedTuple):
    picture: int
    split: str
    label: str
    source_id: int | None
    filename: str


@dataclass
class Dataset:
    path: Path
    inputs: dict[Path, list[File]] = field(default_factory=dict)  # none if it was made of other datasets
    gone: list[File] = field(default_factory=list)
    excluded: set[int] = field(default_factory=set)  # pictures
    splits: dict[int, str] = field(default_factory=dict)  # of every picture that it ever had
    ids: dict[str, int] = field(default_factory=dict)  # image/source_id, by the stem of a file
    classes: dict[str, int] = field(default_factory=dict)


def picture_bytes(file):
    pixels = np.random.default_rng(file.picture).integers(0, 256, (8, 16, 3), np.uint8)
    pixels[..., 0] = file.picture
    return saved(Image.fromarray(pixels), file.format.upper())


def rows_of(path):
    names, rows = {id: name for name, id in manifest(path)["classes"].items()}, []
    for split in manifest(path)["splits"]:
        for record in shardwright.read(path, split):
            if "image/encoded" in record:
                pixels, (label,) = record["image/encoded"], record["image/object/class/label"]
                id, filename = int(record["image/source_id"]), record["image/filename"]
            else:
                pixels, label, id, filename = record["image"], record["label"], None, record["filename"]
            rows.append(Row(int(pixels[0, 0, 0]), split, names[int(label)], id, filename.decode()))
    return rows


def labels_of(rows):
    return Counter((row.picture, row.label) for row in rows)


def places_of(rows):
    return Counter((row.picture, row.label, row.split) for row in rows)


class Chain(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.numbers = Path(tempfile.mkdtemp()), itertools.count()
        self.families, self.datasets = [], []  # the family of each picture

    def teardown(self):
        shutil.rmtree(self.folder)

    def new_path(self, word):
        return self.folder / f"{word}{next(self.numbers)}"

    def new_file(self, label, family=None):
        """Named as an export names the augmented copies of one photograph."""
        picture = len(self.families)
        self.families.append(picture if family is None else family)
        return File(picture, label, f"p{self.families[picture]}x_jpg.rf.{content_digest(b'%d' % picture)}")

    def new_input(self, families):
        firsts = [self.new_file("bc"[n % 2]) for n in range(families)]
        return {self.new_path("photos"): [*firsts, *(self.new_file(f.label, f.picture) for f in firsts[:3])]}

    def name_of(self, file):
        return f"{file.stem}.{file.format}" if self.kind == "boxes" else f"{file.label}/{file.stem}.{file.format}"

    def write(self, dataset):
        """Files that stay are not touched."""
        for folder, files in dataset.inputs.items():
            wanted = {self.name_of(file): picture_bytes(file) for file in files}
            for file in files if self.kind == "boxes" else ():
                xml = f"<annotation><object><name>{file.label}</name>{BOX}</object></annotation>"
                wanted[f"{file.stem}.xml"] = xml.encode()
            for path in [path for path in folder.rglob("*") if path.is_file()]:
                if wanted.get(name := str(path.relative_to(folder))) == path.read_bytes():
                    del wanted[name]
                else:
                    path.unlink()
            make_files(folder, wanted)
        folders = list(dataset.inputs)
        return folders if len(folders) > 1 else folders[0]

    def pick(self, number, updatable=False):
        datasets = [each for each in self.datasets if each.inputs or not updatable]
        return datasets[-1 - number % len(datasets)]

    def checked_rows(self, path):
        rows, splits = rows_of(path), {}
        for row in rows:
            assert splits.setdefault(self.families[row.picture], row.split) == row.split, f"relatives span: {row}"
        assert self.kind != "boxes" or len({row.source_id for row in rows}) == len(rows)
        return rows

    def check_against_inputs(self, dataset):
        rows, files = self.checked_rows(dataset.path), itertools.chain(*dataset.inputs.values())
        wanted = [file for file in files if file.picture not in dataset.excluded]
        assert labels_of(rows) == labels_of(wanted * (2 if self.kind == "tiles" else 1))
        for row in rows:
            assert dataset.splits.setdefault(row.picture, row.split) == row.split, f"it has moved: {row}"
        copies = Counter(file.picture for file in wanted)
        ids = {Path(row.filename).stem: row.source_id for row in rows if copies[row.picture] == 1}
        assert all(dataset.ids.get(stem, id) == id for stem, id in ids.items())
        # Identical files cannot be told apart, and may take each other's ids.
        doubled = {file.stem for file in wanted if copies[file.picture] > 1}
        dataset.ids = {stem: id for stem, id in (dataset.ids | ids).items() if stem not in doubled}
        classes = manifest(dataset.path)["classes"]
        assert dataset.classes.items() <= classes.items()
        dataset.classes = classes

    @initialize(kind=st.sampled_from(list(KINDS)), method=st.sampled_from(["stratified", "stable"]))
    def start(self, kind, method):
        self.kind, self.method = kind, method
        self.build(0)

    @precondition(lambda self: len(self.families) < 100)
    @rule(seed=SEEDS)
    def build(self, seed):
        self.datasets.append(dataset := Dataset(self.new_path("records"), self.new_input(14)))
        options = {"split": HALVES, "split_method": self.method, "seed": seed, **KINDS[self.kind]}
        eager.build(self.write(dataset), dataset.path, **options)
        self.check_against_inputs(dataset)

    @precondition(lambda self: len(self.families) < 230)
    @rule(which=PICKS, edits=st.lists(st.tuples(st.sampled_from(EDITS), PICKS), min_size=1, max_size=3))
    def update(self, which, edits):
        dataset, options = self.pick(which, updatable=True), {}
        for edit, number in edits:
            self.edit(dataset, edit, number)
        source, kinds = self.write(dataset), dict(edits)
        if "clear" in kinds or "exclude" in kinds:
            names = [] if "clear" in kinds else [self.exclude(dataset, kinds["exclude"])]
            dataset.excluded = dataset.excluded if names else set()
            options["exclude"] = make_files(self.folder, {"list.txt": "\n".join(names)}) / "list.txt"
        eager.build(source, dataset.path, update=True, max_removed="100%", **options)
        self.check_against_inputs(dataset)

    def edit(self, dataset, edit, number):
        files = list(dataset.inputs.values())[number % len(dataset.inputs)]
        file = files[at := number % len(files)]
        is_single = sum(each.picture == file.picture for own in dataset.inputs.values() for each in own) == 1
        if edit == "add":
            files.append(self.new_file("abcd"[number % 4]))
        elif edit == "add a relative":
            files.append(self.new_file(file.label, self.families[file.picture]))
        elif edit == "copy" and file.picture in dataset.splits:
            files.append(file._replace(stem=file.stem.partition(".rf.")[0] + f".rf.{next(self.numbers):032x}"))
        elif edit == "delete" and len(files) > 10 and is_single:
            dataset.gone.append(files.pop(at))
        elif edit == "restore" and dataset.gone:
            files.append(dataset.gone.pop())
        elif edit == "convert" and is_single and self.is_unedited(dataset, file):
            files[at] = file._replace(format="bmp" if file.format == "png" else "png")
        elif edit == "relabel" and is_single and self.is_unedited(dataset, file):
            files[at] = file._replace(label="abcd"[number % 4])
        elif edit == "add an input" and len(dataset.inputs) < 3:
            new = self.new_input(4)
            dataset.inputs = new | dataset.inputs if number % 2 else dataset.inputs | new

    def is_unedited(self, dataset, file):
        """Other bytes under another name leave nothing to know an image by, so one update does only one of these."""
        return any(file in files and (folder / self.name_of(file)).exists() for folder, files in dataset.inputs.items())

    def exclude(self, dataset, number):
        """All files of one picture."""
        found = [(folder, file) for folder, files in dataset.inputs.items() for file in files]
        dataset.excluded.add(picture := found[number % len(found)][1].picture)
        names = ((folder.name, self.name_of(file)) for folder, file in found if file.picture == picture)
        return "\n".join(f"{top}/{name}" if len(dataset.inputs) > 1 else name for top, name in names)

    def derived(self, word):
        self.datasets.append(Dataset(self.new_path(word)))
        return self.datasets[-1].path

    @precondition(lambda self: len(self.datasets) > 1)
    @rule(first=PICKS, second=PICKS, is_copied=st.booleans())
    def join(self, first, second, is_copied):
        """Only datasets without a family in common, since a join keeps the splits of both."""
        one = self.pick(first).path
        families = {self.families[row.picture] for row in rows_of(one)}
        others = [d.path for d in self.datasets if not families & {self.families[r.picture] for r in rows_of(d.path)}]
        if not others:
            return
        other, classes = others[second % len(others)], manifest(one)["classes"]
        can_copy = self.kind != "boxes" and manifest(other)["classes"] == classes
        can_copy = can_copy and manifest(other)["features"] == manifest(one)["features"]
        (eager.reshard if is_copied and can_copy else eager.build)([one, other], joined := self.derived("joined"))
        assert places_of(self.checked_rows(joined)) == places_of(rows_of(one) + rows_of(other))
        assert classes.items() <= manifest(joined)["classes"].items()

    @rule(which=PICKS, seed=st.none() | SEEDS)
    def extract_and_build(self, which, seed):
        source = self.pick(which).path
        flags = eager.extract(source, files := self.new_path("files")).build_flags
        dealing = [] if seed is None else ["--split", HALVES, "--seed", seed]
        eager.command("build", files, built := self.derived("rebuilt"), *flags, *dealing)
        self.check_copy(source, built, keeps_splits=seed is None)

    @rule(which=PICKS, seed=st.none() | SEEDS, is_copied=st.booleans())
    def rewrite(self, which, seed, is_copied):
        source, options = self.pick(which).path, {} if seed is None else {"split": HALVES, "seed": seed}
        (eager.reshard if is_copied else eager.build)(source, new := self.derived("again"), **options)
        self.check_copy(source, new, keeps_splits=seed is None)

    def check_copy(self, source, copy, keeps_splits):
        summary = places_of if keeps_splits else labels_of
        before, after = rows_of(source), self.checked_rows(copy)
        assert summary(after) == summary(before)
        assert {(row.picture, row.source_id) for row in after} == {(row.picture, row.source_id) for row in before}
        ids, old_ids = manifest(copy)["classes"], manifest(source)["classes"]
        assert all(ids[row.label] == old_ids[row.label] for row in after)

    @rule(which=PICKS, shards=st.integers(1, 2), shuffle=st.booleans())
    def reshard_in_place(self, which, shards, shuffle):
        dataset = self.pick(which)
        before = rows_of(dataset.path)
        eager.reshard(dataset.path, dataset.path, num_shards=shards, shuffle=shuffle, overwrite=True)
        assert Counter(self.checked_rows(dataset.path)) == Counter(before)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow_but_first
def test_one_chain_with_every_step(kind):
    chain = Chain()
    chain.start(kind, "stratified")
    chain.update(0, [("exclude", 3), ("convert", 5), ("add a relative", 2)])
    chain.reshard_in_place(0, 2, True)
    chain.update(0, [("add an input", 1), ("exclude", 11), ("delete", 7)])
    chain.build(1)
    chain.join(0, 0, False)
    chain.extract_and_build(0, 2)
    chain.rewrite(0, 3, True)
    chain.update(1, [("restore", 1), ("clear", 0)])
    chain.teardown()


@pytest.mark.slow
def test_no_chain_parts_relatives_or_changes_anything_unasked():
    run_state_machine_as_test(Chain, settings=settings(max_examples=10, stateful_step_count=10))


@pytest.mark.slow
@pytest.mark.thorough
def test_longer_chains():
    run_state_machine_as_test(Chain, settings=settings(max_examples=30, stateful_step_count=20))
