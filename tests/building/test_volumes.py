"""Builds from volumes, and from masks with pages."""

import io
import json
import shutil
from pathlib import Path
from unittest import mock

import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from pydicom.dataset import Dataset

import shardwright
from shardwright import UsageError
from shardwright.features import masks
from tests import eager
from tests.helpers import digests, make_files, rejects
from tests.volumes import LPS, organs, save, scan, volume

EXACT = {"pages": "each", "dtype": "int16", "channels": 1}
IMAGE, MASK, NAME = "image/encoded", "image/segmentation/class/encoded", "image/filename"
CLASSES = {"background": 0, "liver": 1, "tumour": 2}


def decathlon(root, ending="", labels=None):
    """No mask is stored in its image's orientation."""
    for number, (axes, mask_axes) in enumerate([("LPS", "LAS"), ("RAS", "LPI"), ("ASL", "RAS")]):
        save(volume(scan(number), axes), root / f"imagesTr/liver_{number}{ending}.nii.gz")
        save(volume(organs(scan(number)), mask_axes), root / f"labelsTr/liver_{number}.nii.gz")
    save(volume(scan(9)), root / f"imagesTs/liver_9{ending}.nii.gz")
    description = {
        "labels": labels or {str(id): name for name, id in CLASSES.items()},
        "training": [{"image": f"./imagesTr/liver_{n}.nii.gz", "label": f"./labelsTr/liver_{n}.nii.gz"} for n in "012"],
        "test": ["./imagesTs/liver_9.nii.gz"],
    }
    return make_files(root, {"dataset.json": json.dumps(description)})


def paired(output, split="train"):
    """Its records, each of which must have the mask of its own pixels."""
    rows = list(shardwright.read(output, split))
    assert rows and all(np.array_equal(row[MASK], organs(row[IMAGE][..., 0])) for row in rows)
    return rows


def counts(result):
    return {name: split["records"] for name, split in result.splits.items()}


@pytest.mark.parametrize(("ending", "labels"), [("", None), ("_0000", CLASSES)])
def test_the_usual_folders_need_only_flags_for_pixels(tmp_path, out, ending, labels):
    result = eager.build(decathlon(tmp_path / "in", ending, labels), out, **EXACT)
    assert counts(result) == {"train": 15, "test": 5} and result.classes == CLASSES
    for row in paired(out):
        assert np.array_equal(row[IMAGE][..., 0], scan(int(row[NAME][15:16]))[row["page"]])
        assert (row["spacing/x"], row["spacing/y"]) == (0.5, 0.75)
    assert eager.verify(out).ok


def test_regions_and_ignore_in_the_labels_of_nnunet(tmp_path, out):
    source = decathlon(tmp_path / "in", labels={"background": 0, "all": [1, 3], "core": [3], "ignore": 2})
    assert eager.build(source, out, **EXACT).classes == {"background": 0, "1": 1, "core": 3}
    assert set(np.unique([row[MASK] for row in shardwright.read(out, "train")])) == {0, 1, 255}


def test_without_flags_it_stops_with_a_way_on(tmp_path, out):
    with pytest.raises(UsageError) as stop:
        eager.build(decathlon(tmp_path / "in"), out)
    assert {"pages": "each", "dtype": "int16"}.items() <= stop.value.ways_on[0].options.items()


def test_the_channels_of_nnunet_stop_with_a_way_to_bands(tmp_path, out):
    source = decathlon(tmp_path / "in", "_0000", CLASSES)
    for number, folder in zip((0, 1, 2, 9), ["imagesTr"] * 3 + ["imagesTs"], strict=True):
        save(volume(-scan(number), "SRA"), source / folder / f"liver_{number}_0001.nii.gz")
    with pytest.raises(UsageError, match="further channel") as stop:
        eager.build(source, out, pages="each", dtype="int16")
    way = stop.value.ways_on[0]
    result = eager.build(*way.input, out, **way.options)
    assert counts(result) == {"train": 15, "test": 5} and result.classes == CLASSES
    assert all(np.array_equal(row[IMAGE][..., 1], -row[IMAGE][..., 0]) for row in paired(out))
    save(shifted([0, 3, 0]), source / "imagesTr/liver_1_0001.nii.gz")
    eager.build(*way.input, out, max_rejects=1, overwrite=True, **way.options)
    assert "lie in different places" in str(rejects(out))


@pytest.mark.parametrize(
    "names",
    [
        ("case_0{}/imaging.nii.gz", "case_0{}/segmentation.nii.gz"),
        ("volume-{}.nii", "segmentation-{}.nii"),
        ("p{0}/p{0}_t1.nii.gz", "p{0}/p{0}_seg.nii.gz"),
    ],
)
def test_masks_in_other_layouts_are_not_taken_for_images(tmp_path, out, names):
    for number in range(4):
        values = np.minimum(scan(number, height=40, width=48), -1)
        values[1:4, 5 : 20 + number, 9:30] = 500
        save(volume(values), tmp_path / "in" / names[0].format(number))
        save(volume(organs(values), "RAS"), tmp_path / "in" / names[1].format(number))
    with pytest.raises(UsageError, match="looks like a mask") as stop:
        eager.build(tmp_path / "in", out, **EXACT)
    eager.build(*stop.value.ways_on[0].input, out, **stop.value.ways_on[0].options)
    assert len(paired(out)) == 20


def shifted(by):
    return volume(organs(scan(1)), affine=nibabel.affines.from_matvec(np.eye(3), by) @ LPS)


@pytest.mark.parametrize(
    ("mask", "reason"),
    [
        (shifted([0.25, 0, 0]), "0.25 mm from"),
        (shifted([0, 0, 2.5]), "2.5 mm from"),
        (volume(organs(scan(1)), affine=LPS @ np.diag([-1, 1, 1, 1])), "mm from"),
        (volume(organs(scan(1)), affine=LPS @ np.diag([1, 1, 2, 1])), "slice 1 lies"),
        (volume(organs(scan(1))[:4]), "it has 4, and the image has 5"),
        (volume(np.stack([organs(scan(1))] * 2 + [organs(scan(2))], axis=-1)), "3 bands"),
    ],
)
def test_a_mask_that_does_not_fit_rejects_its_volume(tmp_path, out, mask, reason):
    save(mask, decathlon(tmp_path / "in") / "labelsTr/liver_1.nii.gz")
    eager.build(tmp_path / "in", out, max_rejects=1, page_step=4, **EXACT)
    assert reason in rejects(out)["imagesTr/liver_1.nii.gz"] and len(paired(out)) == 4


def test_rounding_in_an_affine_is_no_shift(tmp_path, out):
    save(shifted([0.001, -0.002, 0.001]), decathlon(tmp_path / "in") / "labelsTr/liver_1.nii.gz")
    assert counts(eager.build(tmp_path / "in", out, **EXACT))["train"] == 15


@pytest.mark.parametrize("folder", ["imagesTr", "labelsTr"])
def test_a_damaged_file_leaves_none_of_its_slices(tmp_path, out, folder):
    path = decathlon(tmp_path / "in") / folder / "liver_0.nii.gz"
    data = path.read_bytes()
    path.write_bytes(data[:-8] + bytes([data[-8] ^ 1]) + data[-7:])
    eager.build(tmp_path / "in", out, max_rejects=1, **EXACT)
    assert "damaged" in rejects(out)["imagesTr/liver_0.nii.gz"] and len(paired(out)) == 10


def tiff_stack(values):
    tifffile.imwrite(file := io.BytesIO(), values, photometric="minisblack")
    return file.getvalue()


def dicom_stack(values, heights=None, **tags):
    """It lies where `volume` does, if it is given the heights of its frames."""
    dataset = pydicom.dcmread(Path(pydicom.__file__).parent / "data/test_files/MR_small.dcm")
    dataset.set_pixel_data(values, "MONOCHROME2", 8 * values.itemsize)
    dataset.update({"PixelSpacing": [0.75, 0.5], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0], **tags})
    if heights is not None:
        dataset.PerFrameFunctionalGroupsSequence = [Dataset() for _ in heights]
        for group, height in zip(dataset.PerFrameFunctionalGroupsSequence, heights, strict=True):
            group.PlanePositionSequence = [Dataset()]
            group.PlanePositionSequence[0].ImagePositionPatient = [-30, -20, float(height)]
    dataset.save_as(file := io.BytesIO())
    return file.getvalue()


def stacks(root, ending, encode):
    for number in range(3):
        values = scan(number, height=24, width=32)
        make_files(root, {f"images/{number}.{ending}": encode(values)})
        make_files(root, {f"masks/{number}.{ending}": encode(organs(values))})
    return root


@pytest.mark.parametrize(("ending", "encode"), [("tif", tiff_stack), ("dcm", dicom_stack)])
def test_stacks_pair_page_for_page(tmp_path, out, ending, encode):
    source = stacks(tmp_path / "in", ending, encode)
    eager.build(source, out, tile=16, page_step=2, **EXACT)
    assert sorted(row["page"] for row in paired(out)) == sorted([0, 2, 4] * 12)
    eager.build(source, out, overwrite=True, **EXACT | {"pages": "first"})
    assert len(paired(out)) == 3


def test_frames_of_dicom_are_compared_by_their_places(tmp_path, out):
    heights, mask, segments = np.arange(5) * 2.5 - 10, organs(scan()), [Dataset(), Dataset()]
    files = {f"images/{name}.dcm": dicom_stack(scan(), heights, PatientID=name) for name in "abcd"}
    files |= {
        "masks/a.dcm": dicom_stack(mask, heights),
        "masks/b.nii": volume(mask, "RAI").to_bytes(),
        "masks/c.dcm": dicom_stack(mask[::-1].copy(), heights[::-1]),
        "masks/d.dcm": dicom_stack(mask, heights, SegmentationType="BINARY", SegmentSequence=segments),
    }
    eager.build(make_files(tmp_path / "in", files), out, max_rejects=2, **EXACT)
    assert [(row["spacing/x"], row["spacing/y"]) for row in paired(out)] == [(0.5, 0.75)] * 10
    assert "10 mm from" in rejects(out)["images/c.dcm"] and "each segment" in rejects(out)["images/d.dcm"]


def test_a_stack_without_an_orientation_is_no_mask_of_a_volume(tmp_path, out):
    (decathlon(tmp_path / "in") / "labelsTr/liver_1.nii.gz").unlink()
    make_files(tmp_path / "in", {"labelsTr/liver_1.tif": tiff_stack(organs(scan(1)))})
    eager.build(tmp_path / "in", out, max_rejects=1, **EXACT)
    assert "only one of the two files" in rejects(out)["imagesTr/liver_1.nii.gz"]


def test_paired_volumes_are_reoriented_and_must_lie_in_one_place(tmp_path, out):
    for name, partner in {"a": volume(scan(), "SAR"), "b": volume(scan(), affine=LPS + np.eye(4, k=3))}.items():
        save(volume(scan()), tmp_path / f"t1/{name}.nii")
        save(partner, tmp_path / f"t2/{name}.nii.gz")
    eager.build(tmp_path / "t1", out, pair={"t2": tmp_path / "t2"}, max_rejects=1, **EXACT)
    assert [np.array_equal(row["image"], row["t2"]) for row in shardwright.read(out)] == [True] * 5
    assert "1 mm from" in rejects(out)["b.nii"]


def test_empty_slices_are_thinned_only_in_training(tmp_path):
    for number, folder in enumerate(["Tr", "Tr", "Ts"]):
        values = np.minimum(scan(number, slices=40), -1)
        values[[3, 7], 2:5] = 500
        save(volume(values), tmp_path / f"in/images{folder}/{number}.nii.gz")
        save(volume(organs(values)), tmp_path / f"in/labels{folder}/{number}.nii.gz")
    kept = {}
    for share in (0, 0.5):
        out = tmp_path / str(share)
        assert counts(eager.build(tmp_path / "in", out, empty_tiles=share, **EXACT))["test"] == 40
        kept[share] = sorted(row["page"] for row in paired(out))
    assert kept[0] == [3, 3, 7, 7] and 25 < len(kept[0.5]) < 60


def spacings(output):
    return {(float(row["spacing/x"]), float(row["spacing/y"])) for row in shardwright.read(output, "train")}


def test_the_spacing_is_that_of_the_stored_pixels(tmp_path, out):
    save(volume(scan(width=12)), tmp_path / "in/a.nii")
    options = EXACT | {"labels_from": "none"}
    eager.build(tmp_path / "in", out, resize="6x3", fit="stretch", **options)
    assert spacings(out) == {(1, 3)}
    save(volume(scan(1, width=12)), tmp_path / "in/b.nii")
    assert eager.build(tmp_path / "in", out, update=True).changes["unchanged"] == 1 and spacings(out) == {(1, 3)}
    eager.build(out, tmp_path / "again", resize="3x3", fit="stretch", dtype="int16", channels=1)
    assert spacings(tmp_path / "again") == {(2, 3)}
    eager.build(tmp_path / "in", tmp_path / "zoomed", augment="zoom=2:2", **options)
    assert spacings(tmp_path / "zoomed") == {(1, 1.5)}  # it shows twice as much


@pytest.mark.parametrize("axes", ["TZCYX", "ZCTYX"])
def test_a_page_of_an_ome_file_has_its_z_and_t(tmp_path, out, axes):
    time, depth = np.mgrid[:2, :3]
    values = np.broadcast_to((10 * time + depth)[..., None, None, None], (2, 3, 2, 8, 8)).astype(np.uint8)
    metadata = {"axes": axes, "PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5}
    (tmp_path / "in").mkdir()
    stored = values.transpose(list(map("TZCYX".index, axes)))
    tifffile.imwrite(tmp_path / "in/a.ome.tif", stored, photometric="minisblack", metadata=metadata)
    eager.build(tmp_path / "in", out, pages="each", bands="all", labels_from="none")
    found = sorted((row["plane/t"], row["plane/z"], row["image"].max()) for row in shardwright.read(out))
    assert found == [(t, z, 10 * t + z) for t in range(2) for z in range(3)]
    assert list(spacings(out)) == [pytest.approx((0.00025, 0.0005))]


def test_the_slices_of_a_volume_share_a_fold(tmp_path, out):
    result = eager.build(decathlon(tmp_path / "in"), out, folds=3, **EXACT)
    assert counts(result) == {"fold0": 5, "fold1": 5, "fold2": 5, "test": 5}
    assert all(len({row[NAME] for row in paired(out, f"fold{number}")}) == 1 for number in range(3))


def test_an_update_takes_a_corrected_mask(tmp_path, out):
    source = decathlon(tmp_path / "in")
    save(volume(organs(scan(7))), source / "labelsTr/liver_1.nii.gz")
    eager.build(source, out, max_file_size=100, **EXACT)
    save(volume(organs(scan(1))), source / "labelsTr/liver_1.nii.gz")
    changes = eager.build(source, out, update=True).changes
    assert (changes["relabelled"], changes["unchanged"], len(paired(out))) == (1, 3, 15)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_and_streamed_masks_give_the_same_shards(tmp_path, out, kind):
    source = decathlon(tmp_path / "Task03")
    assert counts(eager.build(source, out, plan=True, **EXACT)) == counts(eager.build(source, out, **EXACT))
    with mock.patch.object(masks, "_LEAST_STREAMED", 0):
        eager.build(shutil.make_archive(tmp_path / "packed", kind, tmp_path, "Task03"), tmp_path / "other", **EXACT)
    assert digests(out, "t*-of-*") == digests(tmp_path / "other", "t*-of-*") != {}
