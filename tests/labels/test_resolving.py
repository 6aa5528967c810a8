"""Columns from any source take any role, side by side."""

import io
import json
import math
import re

import numpy as np
import pyarrow
import pyarrow.parquet
import pydicom
import pytest
from pydicom.dataset import FileMetaDataset

import shardwright
from shardwright.core.errors import UsageError
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.listing import count_rows
from shardwright.discovery.profile import summary_of
from shardwright.discovery.reading import Reading
from shardwright.discovery.resolve import resolve
from shardwright.options.build import BuildOptions
from tests import eager, known
from tests.dry import Dry
from tests.helpers import make_files, photo_bytes
from tests.sources.made import kept, take

PHOTOS = {f"{n}.jpg": photo_bytes(n, 16, 12) for n in range(4)}


def table(header, *rows):
    return "".join(f"{line}\n" for line in (header, *rows))


def parquet(columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), file := io.BytesIO())
    return file.getvalue()


def dicom(**tags):
    data = pydicom.Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2.3"
    data.set_pixel_data(np.zeros((32, 32), np.uint8), "MONOCHROME2", 8)
    data.update(tags)
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def scans(train, test):
    folders = ["train"] * train + ["test"] * test
    return {
        f"{split}/a{n}f.dcm": dicom(PatientID=f"p{n // 2}", PatientSex="MF"[n % 2]) for n, split in enumerate(folders)
    }


def test_resolving_can_be_tried_again_with_other_options(tmp_path):
    make_files(tmp_path, [f"{top}/{own}/1.jpg" for top in ("cat", "dog") for own in ("day", "night")])
    inputs = Inputs.at(tmp_path, None, BuildOptions.of({}), ())
    summary = summary_of(count_rows(eager.joined(inputs), inputs), inputs)
    before = repr(summary.counts)
    evidence = resolve(inputs.options, summary)
    assert isinstance(evidence, UsageError) and "folders within folders" in str(evidence)
    for level, name in ((1, "cat"), (-1, "day")):
        reading = resolve(BuildOptions.of({"label_level": level}), summary)
        assert isinstance(reading, Reading) and reading.layout.class_of("cat/day") == name
    assert repr(summary.counts) == before


@pytest.mark.parametrize(
    ("columns", "complaint"),
    [({"x": [1, 2], "y": [3, 4]}, "not clear which column"), ({"notes": ["a", "b"]}, "does not sound like a label")],
)
def test_doubtful_columns_stop_a_build_wherever_the_images_are(tmp_path, columns, complaint):
    two = dict(list(PHOTOS.items())[:2])
    beside = make_files(tmp_path / "a", two | {"metadata.parquet": parquet({"file_name": list(two), **columns})})
    inside = make_files(tmp_path / "b", {"rows.parquet": parquet({"image": list(two.values()), **columns})})
    for source in (beside, inside):
        with pytest.raises(UsageError, match=complaint):
            take(source)


def test_a_tag_leaves_the_labels_and_an_unlabelled_test_split_as_they_are(tmp_path):
    labels = table("image_id,target", *(f"a{n}f,{n % 2}" for n in range(6)))
    make_files(tmp_path, scans(6, 1) | {"train.csv": labels})
    found = Dry(tmp_path, labels_from=tmp_path / "train.csv", split_group="PatientID", keep_columns="PatientSex")
    assert found.classes == {"0": 0, "1": 1} and found.plan.profile.unlabelled_splits == {"test"}
    assert [(each.group, *kept(each)) for each in map(found.samples.get, ("train/a3f.dcm", "test/a6f.dcm"))] == [
        ("p1", "F"),
        ("p3", "M"),
    ]


@pytest.mark.parametrize(
    "boxes",
    [
        {"train_labels.csv": table("patientId,x,y,width,height,Target", *(f"a{n}f,5,6,9,9,1" for n in range(4)))},
        {f"train/a{n}f.txt": "0 .5 .5 .2 .2" for n in range(4)},
    ],
)
def test_a_tag_goes_beside_annotations_and_is_no_column_of_nearly_its_name(tmp_path, boxes):
    found = Dry(make_files(tmp_path, scans(4, 2) | boxes), split_group="PatientID")
    assert [each.group for _, each in sorted(found.samples.items())] == ["p2", "p2", "p0", "p0", "p1", "p1"]
    assert found.plan.profile.unlabelled_splits == {"test"}


def test_a_column_spelled_as_a_tag_serves_images_that_have_no_header(tmp_path):
    make_files(
        tmp_path, PHOTOS | {"metadata.csv": table("file,label,modality", *(f"{n}.jpg,a,m{n}" for n in range(4)))}
    )
    assert kept(Dry(tmp_path, keep_columns="Modality").samples["2.jpg"]) == ["m2"]


ROWS = ["0.jpg,a,x,1.5,1 2,7", "1.jpg,b,,2.5,3 4,", "2.jpg,a,y,,5 6,8", "3.jpg,b,y,4.5,,9"]
TARGETS = "kind:class,grade:class,age:float,pose:vector"


@pytest.fixture
def gaps(tmp_path, out):
    source = make_files(tmp_path / "in", PHOTOS | {"metadata.csv": table("file,kind,grade,age,pose,size", *ROWS)})
    return eager.build(source, out, label_column=TARGETS, keep_columns="size")


def by_name(dataset):
    rows = sorted(shardwright.read(dataset), key=lambda row: row["filename"].rpartition(b"/")[2])
    return {key: np.array([row[key] for row in rows]) for key in ("kind", "grade", "age", "pose")}


def test_empty_cells_of_further_targets_are_stored_counted_and_carried_over(gaps, tmp_path, out):
    right = {
        "kind": [0, 1, 0, 1],
        "grade": [0, -1, 1, 1],
        "age": [1.5, 2.5, math.nan, 4.5],
        "pose": [[1, 2], [3, 4], [5, 6], [math.nan] * 2],
    }
    np.testing.assert_equal(by_name(out), right)
    assert not gaps.rejected and eager.verify(out).ok
    assert {re.search(r"'(\w+)' is empty for 1 of 4", each)[1] for each in gaps.warnings if "empty" in each} == {
        "grade",
        "age",
        "pose",
        "size",
    }
    eager.build(out, tmp_path / "again")
    eager.reshard(out, tmp_path / "resharded")
    flags = eager.extract(out, tmp_path / "back").build_flags
    eager.command("build", tmp_path / "back", tmp_path / "rebuilt", *flags)
    for copy in ("again", "resharded", "rebuilt"):
        np.testing.assert_equal(by_name(tmp_path / copy), right)
        assert eager.verify(tmp_path / copy).ok


@pytest.mark.slow
def test_keras_trains_on_empty_cells_with_the_weights_of_load(gaps, out):
    import keras

    ((_, targets, weights),) = shardwright.load(out, batch_size=4).as_numpy_iterator()
    assert all(np.isfinite(each).all() and (each >= 0).all() for each in targets.values())
    assert {name: each.sum() for name, each in weights.items()} == {"kind": 4, "grade": 3, "age": 3, "pose": 3}
    assert sorted(targets["age"][weights["age"] > 0]) == [1.5, 2.5, 4.5]
    every = next(iter(shardwright.load(out, batch_size=4, all_features=True)))
    assert np.isfinite(every["age"]).all() and every["age_weight"].numpy().sum() == 3
    pixels = keras.layers.Flatten()(keras.layers.Rescaling(1 / 255)(image := keras.Input((12, 16, 3))))
    widths = {"kind": 2, "grade": 2, "age": 1, "pose": 2}
    model = keras.Model(image, {name: keras.layers.Dense(width, name=name)(pixels) for name, width in widths.items()})
    of_classes = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd", {"kind": of_classes, "grade": of_classes, "age": "mse", "pose": "mse"})
    assert math.isfinite(model.fit(shardwright.load(out, batch_size=2), verbose=0).history["loss"][0])


def test_an_empty_cell_of_the_first_target_still_rejects_its_row(tmp_path):
    rows = table("file,kind,age", "0.jpg,a,1", "1.jpg,,2", "2.jpg,b,3", "3.jpg,b,")
    found = Dry(make_files(tmp_path, PHOTOS | {"metadata.csv": rows}), label_column="age:float,kind:class")
    assert list(found.rejects) == ["1.jpg"] and "in 'kind'" in found.rejects["1.jpg"]


def test_a_kept_column_may_be_in_one_table_alone_but_has_to_be_in_one(tmp_path):
    files = {"train.csv": table("file,label", "0.jpg,a", "1.jpg,b"), "test.csv": table("file,ticket", "2.jpg,t2")}
    images = {f"{'test' if name == '2.jpg' else 'train'}/{name}": data for name, data in list(PHOTOS.items())[:3]}
    tables = [make_files(tmp_path, images | files) / name for name in files]
    found = Dry(tmp_path, labels_from=tables, keep_columns="ticket")
    assert [kept(each) for _, each in sorted(found.samples.items())] == [["t2"], [""], [""]]
    with pytest.raises(UsageError, match="tiket"):
        Dry(tmp_path, labels_from=tables, keep_columns="ticket,tiket")


def test_a_labelled_table_without_the_group_does_not_leave_its_images_ungrouped(tmp_path):
    files = {
        "a.csv": table("file,label,site", "0.jpg,a,s", "1.jpg,b,s"),
        "b.csv": table("file,label", "2.jpg,a", "3.jpg,b"),
    }
    with pytest.raises(UsageError, match="2 images have no group"):
        Dry(make_files(tmp_path, PHOTOS | files), labels_from=[tmp_path / name for name in files], split_group="site")


def test_each_caption_keeps_its_own_columns(tmp_path):
    rows = ["0.jpg,a dog,en,1,s", "0.jpg,ein Hund,de,2,s", "0.jpg,un chien,,3,s", "1.jpg,a cat,en,4,t"]
    files = dict(list(PHOTOS.items())[:2]) | {"metadata.csv": table("file,caption,lang,score,site", *rows)}
    found = Dry(make_files(tmp_path, files), targets="captions", keep_columns="lang,score,site")
    assert kept(found.samples["0.jpg"]) == [("en", "de", ""), (1, 2, 3), "s"]
    assert kept(found.samples["1.jpg"]) == [("en",), (4,), "t"]


def test_rows_of_one_label_that_differ_in_a_kept_column_reject_their_image(tmp_path):
    rows = table("file,label,site", "0.jpg,a,x", "0.jpg,a,y", "1.jpg,b,x", "1.jpg,b,", "2.jpg,b,x", "3.jpg,a,x")
    found = Dry(make_files(tmp_path, PHOTOS | {"metadata.csv": rows}), keep_columns="site")
    assert list(found.rejects) == ["0.jpg"] and "in 'site'" in found.rejects["0.jpg"]
    assert kept(found.samples["1.jpg"]) == ["x"]


SAID = [f"a photograph of the number {n}" for n in range(4)]
SCORES = table("file,score", *(f"{n}.jpg,{n}.5" for n in range(4)))


@pytest.mark.parametrize(
    ("files", "columns"),
    [
        (PHOTOS | {"metadata.csv": table("file,caption,score", *(f"{n}.jpg,{SAID[n]},{n}.5" for n in range(4)))}, ""),
        (PHOTOS | {"metadata.csv": table("file,a,b,score", *(f"{n}.jpg,x,{SAID[n]},{n}.5" for n in range(4)))}, "b,"),
        (PHOTOS | {f"{n}.txt": SAID[n] for n in range(4)} | {"metadata.csv": SCORES}, ""),
        ({"a.parquet": parquet({"image": [*PHOTOS.values()], "text": SAID, "score": [0.5, 1.5, 2.5, 3.5]})}, ""),
    ],
)
def test_captions_go_beside_typed_columns(tmp_path, out, files, columns):
    eager.build(make_files(tmp_path / "in", files), out, targets="captions", label_column=f"{columns}score:float")
    found = sorted((float(row["score"]), row["image/caption"][0].decode()) for row in shardwright.read(out))
    assert found == [(n + 0.5, SAID[n]) for n in range(4)]


def test_each_input_may_have_its_own_label_file(tmp_path):
    for site, labels in (("a", "cd"), ("b", "dc")):
        rows = table("file,label", f"0.jpg,{labels[0]}", f"1.jpg,{labels[1]}")
        make_files(tmp_path / site, dict(list(PHOTOS.items())[:2]) | {"labels.csv": rows})
    taken = take([tmp_path / site for site in "ab"], labels_from=[tmp_path / site / "labels.csv" for site in "ab"])
    assert "".join(label for _, (_, label) in sorted(taken.labels.items())) == "cddc"


def test_a_small_input_is_checked_beside_a_large_one_and_its_way_on_works(tmp_path):
    large = make_files(tmp_path / "large", {f"c{n % 5}/{n:04}.jpg": PHOTOS["0.jpg"] for n in range(120)})
    names = [f"day{n % 2}/photo{n:04}.jpg" for n in range(8)]
    rows = table("file,label", *(f"{name[5:]},c{n % 3}" for n, name in enumerate(names)))
    small = make_files(tmp_path / "small", dict.fromkeys(names, PHOTOS["1.jpg"]) | {"labels.csv": rows})
    with pytest.raises(UsageError, match="names many of the images") as stop:
        take([large, small])
    taken = take([large, small], labels_from=stop.value.candidates[0].options["labels_from"])
    assert list(taken.classes) == [f"c{n}" for n in range(5)] and len(taken.labels) == 128


SITES = table("file,site", *(f"{'ab'[n % 2]}/{n}.jpg,s{n}" for n in range(4)))


@pytest.mark.parametrize(
    ("name", "options", "label"),
    [
        ("metadata.csv", {"labels_from": "folder"}, "b"),
        ("metadata.csv", {"labels_from": "none"}, None),
        ("sites.csv", {"label_level": 1}, "b"),
        ("sites.csv", {"label_pattern": "([0-9])"}, "3"),
    ],
)
def test_a_table_may_give_only_fields_beside_labels_in_the_paths(tmp_path, name, options, label):
    make_files(tmp_path, {f"{'ab'[n % 2]}/{n}.jpg": PHOTOS[f"{n}.jpg"] for n in range(4)} | {name: SITES})
    sample = Dry(tmp_path, **{"labels_from": tmp_path / name, **options}, split_group="site").samples["b/3.jpg"]
    assert (sample.target.as_written(), sample.group) == (label, "s3")


def test_a_table_gives_fields_to_annotations_that_have_none(tmp_path):
    files = {"1.jpg": known.picture(0), "1.xml": known.voc_xml(["cat"]), "metadata.csv": table("file,site", "1.jpg,s")}
    sample = Dry(make_files(tmp_path, files), targets="boxes", keep_columns="site").samples["1.jpg"]
    assert (str(sample.target), kept(sample)) == ("1 cat", ["s"])
    (tmp_path / "metadata.csv").unlink()
    with pytest.raises(UsageError, match="annotations have no columns"):
        Dry(tmp_path, keep_columns="site")


def test_rows_keep_their_columns_and_further_images_whatever_gives_the_labels(tmp_path):
    first, second = list(PHOTOS.values())[:2], list(PHOTOS.values())[2:]
    rows = {"image": first, "after": second, "filename": ["x.jpg", "y.jpg"], "site": ["s", "t"]}
    make_files(tmp_path, {"in/a.parquet": parquet(rows), "labels.json": json.dumps({"x.jpg": "cat", "y.jpg": "dog"})})
    sample = take(tmp_path / "in", labels_from="none", keep_columns="site").samples["y.jpg"]
    assert kept(sample) == ["t"]
    sample = take(tmp_path / "in", labels_from=tmp_path / "labels.json", image_column="image,after").samples["y.jpg"]
    assert (str(sample.target), sample.values["after"].file.size) == ("dog", len(second[1]))
