import io

import numpy as np
import pydicom
import pytest

from shardwright.core.errors import UsageError
from tests import eager
from tests.dry import Dry
from tests.helpers import make_files

SLICES = [f"P{patient:03}/{slice}.jpg" for patient in range(3) for slice in range(2)]
TABLE = "Patient ID,injury\nP000,no\nP001,yes\nP002,no\n"


def labels(dry):
    return {name: label for name, (_, label) in dry.labels.items()}


def dicom(patient, seed):
    dataset = pydicom.Dataset()
    dataset.PatientID, dataset.SOPClassUID = patient, pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(np.random.default_rng(seed).integers(0, 255, (8, 8), "uint8"), "MONOCHROME2", 8)
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "column"), [("patient_id", None), ("patient_id", "Patient ID"), ("p", "Patient ID=p")]
)
def test_one_row_labels_all_the_images_of_its_key(tmp_path, name, column):
    make_files(make_files(tmp_path, SLICES), {"t.csv": TABLE})
    dry = Dry(f"{tmp_path}/{{{name}}}/*.jpg", labels_from=tmp_path / "t.csv", path_column=column)
    assert labels(dry) == {name: "yes" if "P001" in name else "no" for name in SLICES}


@pytest.mark.parametrize(("column", "ending"), [("file", ".jpg"), ("pic", ".jpg"), ("image_id", ""), ("id", "")])
def test_a_table_with_image_names_is_joined_on_those(tmp_path, column, ending):
    make_files(
        make_files(tmp_path, ["p/1.jpg", "p/2.jpg"]),
        {"t.csv": f"{column},patient,label\n1{ending},p,a\n2{ending},p,b\n"},
    )
    assert labels(Dry(tmp_path / "{patient}/*.jpg", labels_from=tmp_path / "t.csv")) == {"p/1.jpg": "a", "p/2.jpg": "b"}


def test_several_keys_zeros_and_rows_that_find_nothing(tmp_path):
    make_files(tmp_path, ["007_L.jpg", "007_R.jpg", "8_L.jpg", "08_L.jpg", "9_L.jpg"])
    make_files(tmp_path, {"t.csv": "side;grade;id\nl;a;7\nR;b;7.0\nL;c;8\nL;d;08\nR;e;10\n"})
    dry = Dry(tmp_path / "{id}_{side}.jpg", labels_from=tmp_path / "t.csv")
    assert labels(dry) == {"007_L.jpg": "a", "007_R.jpg": "b", "8_L.jpg": "c", "08_L.jpg": "d"}
    assert sorted(dry.rejects) == ["10/R", "9_L.jpg"]


def test_the_training_table_labels_no_test_image_of_the_same_number(tmp_path):
    make_files(tmp_path, [f"{split}/{n}/a.jpg" for split in ("train", "test") for n in (1, 2)])
    make_files(tmp_path, {"train.csv": "study,label\n1,x\n2,y\n"})
    dry = Dry(tmp_path / "{split}/{study}/*.jpg", labels_from=tmp_path / "train.csv")
    assert dry.plan.profile.unlabelled_splits == {"test"}
    assert dry.labels["train/2/a.jpg"] == ("train", "y")


def test_targets_and_fields_from_the_table_and_from_the_path(tmp_path):
    make_files(
        make_files(tmp_path, ["p1_30.jpg", "p2_40.jpg"]),
        {"t.csv": "patient,sex,site,split\np1,m,x,train\np2,f,y,test\n"},
    )
    dry = Dry(
        tmp_path / "{patient}_{age}.jpg",
        labels_from=tmp_path / "t.csv",
        label_column="age:float,sex:class",
        keep_columns="site",
        split_group="patient",
    )
    sample = dry.samples["p2_40.jpg"]
    assert list(dry.plan.features.named_targets) == ["age", "sex"]
    assert (sample.split, sample.group, str(sample.target), str(sample.values["targets/age"])) == (
        "test",
        "p2",
        "f",
        "40.0",
    )


def test_a_table_gives_only_fields_beside_a_label_in_the_path(tmp_path):
    make_files(make_files(tmp_path, ["cat/p1.jpg", "dog/p2.jpg"]), {"t.csv": "id,site\np1,x\np2,y\n"})
    dry = Dry(tmp_path / "{label}/{id}.jpg", labels_from=tmp_path / "t.csv", split_group="site")
    assert [(str(each.target), each.group) for _, each in sorted(dry.samples.items())] == [("cat", "x"), ("dog", "y")]


def test_a_dicom_tag_is_the_key(tmp_path):
    data = make_files(tmp_path / "data", {f"{n}.dcm": dicom(f"P{n % 3:03}", n) for n in range(6)} | {"t.csv": TABLE})
    with pytest.raises(UsageError, match="None of 3 label rows") as stop:
        eager.build(data, tmp_path / "out", labels_from=data / "t.csv")
    assert stop.value.ways_on[0].options["path_column"] == "Patient ID=PatientID"
    dry = Dry(data, labels_from=data / "t.csv", path_column="Patient ID=PatientID")
    assert [name for name, label in sorted(labels(dry).items()) if label == "yes"] == ["1.dcm", "4.dcm"]


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("x/{p}/{n}.jpg", "*/{patient}/*"), ("{p}_{n}_a.jpg", "{patient}_*"), ("s_{p}-{n}.jpg", "*_{patient}-*")],
)
def test_the_way_on_finds_the_key_in_the_paths_and_keeps_its_images_together(tmp_path, name, pattern):
    data = make_files(tmp_path / "data", [name.format(p=f"P{p}", n=n) for p in range(4) for n in range(3)])
    make_files(tmp_path, {"t.csv": "patient,injury\nP0,a\nP1,b\nP2,a\nP3,b\n"})
    with pytest.raises(UsageError, match="None of 4 label rows") as stop:
        eager.build(data, tmp_path / "out", labels_from=tmp_path / "t.csv", split="0.5,0.5")
    way = stop.value.ways_on[0]
    assert (way.input, way.options["split_group"], way.splits) == (
        [f"{data}/{pattern}"],
        "patient",
        {"train": 6, "test": 6},
    )


def test_a_field_that_is_no_wildcard_and_no_tag(tmp_path):
    make_files(make_files(tmp_path, SLICES), {"t.csv": TABLE})
    with pytest.raises(UsageError, match="'who', which is no wildcard of INPUT"):
        Dry(tmp_path / "{patient}/*.jpg", labels_from=tmp_path / "t.csv", path_column="Patient ID=who")


@pytest.mark.parametrize("has_flag", [False, True])
def test_folders_of_patients_beside_their_table_are_no_classes(tmp_path, has_flag):
    data = make_files(make_files(tmp_path / "data", [f"train/{name}" for name in SLICES]), {"train.csv": TABLE})
    with pytest.raises(UsageError) as stop:
        eager.build(data, tmp_path / "out", labels_from=data / "train.csv" if has_flag else None)
    assert (stop.value.ways_on[0].splits, stop.value.ways_on[0].classes) == ({"train": 6}, ["no", "yes"])


def test_a_table_that_only_describes_the_classes_stops_nothing(tmp_path):
    make_files(make_files(tmp_path, ["n01/1.jpg", "n02/2.jpg"]), {"classes.csv": "id,name\nn01,tench\nn02,shark\n"})
    assert list(Dry(tmp_path).classes) == ["n01", "n02"]
