"""Relatives share a split with no flag, wherever the input says that they are relatives."""

import io
import json
import shutil
from collections import Counter, defaultdict

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shardwright
from shardwright import DamageError, UsageError
from shardwright.core.batch import batches
from shardwright.core.listing import File
from shardwright.core.outcome import PreviousEntry
from shardwright.core.sample import Sample
from shardwright.core.split_round import SplitRound
from shardwright.core.traced_file import with_relatives
from shardwright.sources.folder import FolderSource
from shardwright.splitting import bonds, leaks
from shardwright.transforms.relatives import BindRelatives
from shardwright.transforms.split import DealSplits
from tests.coco import coco_export
from tests.eager import Collection, build, command, extract, reshard, verify
from tests.helpers import make_files, manifest, photo_bytes

HALVES = {"split": "train=0.5,test=0.5"}


def placed(output):
    """Each record's name and split."""
    return [
        (next(value for key, value in record.items() if key.endswith("filename")).decode(), split)
        for split in shardwright.info(output).splits
        for record in shardwright.read(output, split, decode=False)
    ]


def family(name):
    """Every file here has its family's name before the first underscore, tilde, space or dot."""
    stem = name.rpartition("/")[2]
    return min((stem.partition(mark)[0] for mark in "_~ ."), key=len)


def torn(output):
    """The families that are in several splits."""
    found = defaultdict(set)
    for name, split in placed(output):
        found[family(name)].add(split)
    assert len(set.union(*found.values())) > 1
    return {name for name, splits in found.items() if len(splits) > 1}


def dicom(seed, patient):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.PatientID = "1.2.840.10008.5.1.4.1.1.7", "1.2.3", patient
    dataset.set_pixel_data(np.random.default_rng(seed).integers(0, 255, (8, 8), "u1"), "MONOCHROME2", 8)
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def scans(folder, patients=range(8), slices=range(4), id="MRN77{}", ending=".dcm"):
    files = {f"{'ab'[p % 2]}/p{p}_{s}{ending}": dicom(p * 100 + s, id.format(p)) for p in patients for s in slices}
    return make_files(folder, files)


def export(folder):
    names = (f"{'ab'[n % 2]}/img{n}_jpg.rf.{n * 3 + copy:032x}.jpg" for n in range(10) for copy in range(3))
    return make_files(folder, {name: photo_bytes(at) for at, name in enumerate(names)})


def photos(folder, numbers=range(10)):
    return make_files(folder, {f"{'ab'[n % 2]}/{n}.jpg": photo_bytes(n, 32, 32) for n in numbers})


def pairs(folder, first, second):
    """Three for each of eight scenes. The functions give the seeds of the two images."""
    names = [(n, k) for n in range(8) for k in range(3)]
    make_files(folder / "second", {f"s{n}_{k}.jpg": photo_bytes(second(n, k)) for n, k in names})
    source = make_files(folder / "first", {f"s{n}_{k}.jpg": photo_bytes(first(n, k)) for n, k in names})
    return source, {"pair": f"other={folder / 'second'}"}


def own(n, k):
    return 100 + n * 3 + k


def twins(folder):
    return make_files(folder, {f"a/{n}{end}.jpg": photo_bytes(n) for n in range(10) for end in ("", " copy")})


KINDS = {
    "patients": lambda at: (scans(at), {}),
    "patients without an extension": lambda at: (scans(at, ending=""), {}),
    "exported copies": lambda at: (export(at), {}),
    "one target": lambda at: pairs(at, own, lambda n, k: n),
    "one first image": lambda at: pairs(at, lambda n, k: n, own),
    "frames that follow each other": lambda at: pairs(at, lambda n, k: n * 10 + k, lambda n, k: n * 10 + k + 1),
}
MADE = {
    "tiles": lambda at: (photos(at), {"tile": 16}),
    "copies": lambda at: (photos(at), {"augment": "rotate=10", "copies": 3}),
    "identical files, augmented": lambda at: (twins(at), {"augment": "rotate=10"}),
    "one target, augmented": lambda at: (
        KINDS["one target"](at)[0],
        {"pair": f"o={at / 'second'}", "augment": "shift"},
    ),
    "tiles with boxes": lambda at: (coco_export(at, 8), {"tile": 24}),
}


@pytest.mark.parametrize("dealing", [HALVES, {"folds": 3}, HALVES | {"split_method": "stable", "seed": 1}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_relatives_share_a_split(tmp_path, out, kind, dealing):
    source, options = KINDS[kind](tmp_path / "in")
    result = build(source, out, **options, **dealing)
    assert not torn(out) and " by " in result.inferred["Groups"]
    assert not any("Relatives" in warning for warning in result.warnings)


@pytest.mark.parametrize("way", ["reshard", "build", "extract", "all three"])
@pytest.mark.parametrize("kind", [*KINDS, *MADE])
def test_relatives_outlast_other_commands(tmp_path, out, kind, way):
    source, options = (KINDS | MADE)[kind](tmp_path / "in")
    build(source, at := tmp_path / "built", **options)
    if way == "all three":
        reshard(at, tmp_path / "resharded", format="parquet", shuffle=True)
        build(tmp_path / "resharded", at := tmp_path / "rebuilt", resize=12)
    if way == "reshard":
        reshard(at, out, **HALVES)
    elif way == "build":
        build(at, out, **HALVES)
    else:
        flags = extract(at, files := tmp_path / "files").build_flags
        command("build", files, out, *flags, "--split", HALVES["split"])
    assert not torn(out) and verify(out).ok


def test_only_a_hash_of_the_patient_is_stored(tmp_path, out):
    assert build(scans(tmp_path / "in"), out, **HALVES).inferred["Groups"] == "8 by DICOM PatientID"
    extract(out, tmp_path / "files")
    written = [path for folder in (out, tmp_path / "files") for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in written if b"mrn77" in path.read_bytes().lower()]


@pytest.mark.parametrize("id", ["", "SAME", "Anonymous"])
def test_an_empty_or_constant_id_is_no_group(tmp_path, out, id):
    result = build(scans(tmp_path / "in", id=id), out, **HALVES)
    assert result.splits["test"]["records"] == 16 and "Groups" not in result.inferred and not result.warnings
    assert reshard(out, tmp_path / "again", **HALVES).splits["test"]["records"] == 16


def test_too_few_groups_stop_and_none_goes_on(tmp_path, out):
    source = scans(tmp_path / "in", range(2))
    with pytest.raises(UsageError, match=r"(?s)8 images 2 groups.*3 splits of --folds.*--split-group none"):
        build(source, out, folds=3)
    assert not out.exists() or not any(out.iterdir())
    result = build(source, out, folds=3, split_group="none")
    assert len(result.splits) == 3 and "Groups" not in result.inferred
    assert build(source, out, update=True).status == "up to date"


@pytest.mark.parametrize("method", ["stratified", "stable"])
def test_the_tiles_of_one_image_are_split_only_on_request(tmp_path, out, method):
    build(photos(tmp_path / "in", [0]), tiles := tmp_path / "tiles", tile=8)
    for run, options in ((reshard, HALVES), (build, HALVES | {"split_method": method})):
        with pytest.raises(UsageError, match="--split-group none"):
            run(tiles, out, overwrite=True, **options)
        assert len(run(tiles, out, overwrite=True, split_group="none", **options).splits) == 2


def test_relatives_in_the_inputs_own_splits_are_a_warning(tmp_path, out):
    scans(tmp_path / "in/train", range(4))
    scans(tmp_path / "in/test", range(3, 6), [9])
    for options in ({}, {"plan": True}, {"folds": 2}):
        result = build(tmp_path / "in", out, overwrite=True, **options)
        (warning,) = (each for each in result.warnings if "Relatives" in each)
        assert "1 group by DICOM PatientID, such as" in warning and "p3_9.dcm (test)" in warning
        assert result.splits["test"]["records"] == 3


def test_exported_copies_are_relatives_in_any_class_and_namesakes_are_no_warning(tmp_path, out):
    names = [f"{label}/img{n}_jpg.rf.{label * 31}{n}.jpg" for n in range(8) for label in "ab"]
    build(make_files(tmp_path / "in", names), out, **HALVES)
    assert not torn(out)
    apart = make_files(tmp_path / "apart", [f"{'train' if name[0] == 'a' else 'test'}/{name}" for name in names])
    assert not any("Relatives" in each for each in build(apart, out, overwrite=True).warnings)


def test_an_update_moves_no_relative_and_new_ones_join_theirs(tmp_path, out):
    build(source := scans(tmp_path / "in"), out, split_group="none", **HALVES)
    before = set(placed(out))
    assert (spanning := torn(out))
    scans(source, range(12), range(6))
    result = build(source, out, update=True, config="none", **HALVES)
    assert before < set(placed(out)) and torn(out) == spanning
    assert any(f"{len(spanning)} groups by DICOM" in warning for warning in result.warnings)


def test_a_patient_who_was_gone_returns_to_the_same_split(tmp_path, out):
    options = {"split": "train=0.9,test=0.1", "update": True, "max_removed": "100%"}
    build(source := scans(tmp_path / "in", range(10)), out, **options)
    (held_out,) = {family(name) for name, split in placed(out) if split == "test"}
    for path in source.glob(f"*/{held_out}_*"):
        path.unlink()
    build(scans(source, range(10, 20)), out, **options)
    build(scans(source, [int(held_out[1:])], [7, 8]), out, **options)
    assert {split for name, split in placed(out) if family(name) == held_out} == {"test"}


def test_stable_splits_hold_when_a_patient_gets_further_slices(tmp_path, out):
    options = HALVES | {"split_method": "stable", "overwrite": True}
    build(source := scans(tmp_path / "in", range(12), [5]), out, **options)
    before = set(placed(out))
    build(scans(source, range(12), range(3)), out, **options)
    assert before < set(placed(out))


def test_a_lost_index_does_not_lose_the_groups_silently(tmp_path, out):
    build(scans(tmp_path / "in"), built := tmp_path / "built")
    shutil.rmtree(built / "index")
    for run in (build, reshard):
        with pytest.raises(DamageError, match="--split-group none"):
            run(built, out, overwrite=True, **HALVES)
        assert run(built, out, overwrite=True, split_group="none", **HALVES).written == 32


def test_tiles_without_an_index_go_by_their_names(tmp_path, out):
    build(photos(tmp_path / "in"), built := tmp_path / "built", tile=16)
    shutil.rmtree(built / "index")
    reshard(built, copied := tmp_path / "copied")
    reshard(copied, out, **HALVES)
    assert not torn(out)


def test_tiles_meet_their_originals_in_a_join(tmp_path, out):
    build(source := photos(tmp_path / "in"), tmp_path / "tiles", tile=16)
    build([tmp_path / "tiles", source], out, **HALVES)
    assert not torn(out)


def test_a_named_group_outlasts_extract_without_its_flag(tmp_path, out):
    source = make_files(tmp_path / "in", [f"a/g{g}_{n}.jpg" for g in range(6) for n in range(4)])
    build(source, tmp_path / "built", group_pattern=r"(g\d)")
    extract(tmp_path / "built", tmp_path / "files")
    build(tmp_path / "files", out, **HALVES)
    assert not torn(out)


def test_a_damaged_list_of_relatives_stops_the_build(tmp_path, out):
    source = make_files(photos(tmp_path / "in"), {"shardwright.relatives": json.dumps(["a/0.jpg", []]) + "\n[1"})
    with pytest.raises(UsageError, match=r"Line 2 of .*shardwright.relatives is damaged"):
        build(source, out, **HALVES)


def test_plain_photographs_pay_no_read_and_no_shuffle(tmp_path, out, monkeypatch):
    def refuse(*_):
        raise AssertionError

    source = make_files(tmp_path / "in", {f"a/{n}.jpg": photo_bytes(n, 20 + 9 * n) for n in range(10)})
    read, real_read = Counter(), FolderSource.read
    monkeypatch.setattr(
        FolderSource, "read", lambda s, fs, o: (read.update(f.name for f in fs), real_read(s, fs, o))[1]
    )
    for module, name in ((bonds, "find_bonds"), (bonds, "with_bonds"), (leaks, "sighting_bucket")):
        monkeypatch.setattr(module, name, refuse)
    build(source, tmp_path / "without", split_group="none", **HALVES)
    without = read.copy()
    read.clear()
    build(source, out, **HALVES)
    assert read == without and placed(out) == placed(tmp_path / "without")
    assert "Groups" not in manifest(out)["summary"]["inferred"]
    extract(out, tmp_path / "files")
    assert not (tmp_path / "files/shardwright.relatives").exists()


KEYS = st.lists(st.sampled_from([f"{kind}/{n}" for kind in ("export", "image") for n in range(25)]), max_size=2)


@given(st.lists(st.tuples(KEYS, st.sampled_from(["", "", "", "g1", "g2"])), max_size=25), st.booleans())
def test_images_that_share_any_key_share_a_split(rows, is_stable):
    def dealt(items):
        deal = Collection([SplitRound(frozenset(["train"]), {"train": 0.5, "test": 0.5}, {}, 4, 0, is_stable)])
        return [
            each
            for batch in (Collection(batches(items, 7)) | BindRelatives(deal) | DealSplits(deal)).elements
            for each in batch
        ]

    related = [Sample(with_relatives(File(f"r{n}"), keys), "train", {}, group) for n, (keys, group) in enumerate(rows)]
    singles = [Sample(File(f"s{n}"), "train", {}) for n in range(10)]
    held = Sample(with_relatives(File("held"), ["image/0"]), "train", {}, previous=PreviousEntry("held", "test"))
    done, splits = dealt([*related, *singles, held]), defaultdict(set)
    for each in done:
        for key in filter(None, (*each.relatives, each.group)):
            splits[key].add(each.split)
    assert len(done) == len(rows) + 11 and splits["image/0"] == {"test"}
    assert all(len(found) == 1 for found in splits.values())
    assert {(e.name, e.split) for e in done} == {(e.name, e.split) for e in dealt([held, *singles, *related[::-1]])}
