"""Deep pixels, bands and DICOM, from the files to each reader and back."""

import io
import shlex

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image

import shardwright
from shardwright import UsageError
from shardwright.commands.inspect.grid import chosen_samples, draw_grid
from shardwright.dataset.manifest import read_manifest
from shardwright.dataset.parsing_code import layout_of, parsing_code
from shardwright.images import tiff
from shardwright.storage import folder_at
from tests import eager
from tests.helpers import make_files, photo_bytes, rejects
from tests.images.test_dicom import FILES, edited

IN_PROCESS = {"beam_args": ["--direct_running_mode=in_memory"]}


def values(seed, dtype, bands, size=(12, 16)):
    rng = np.random.default_rng(seed)
    if dtype == "float32":
        return rng.normal(0, 1e4, (*size, bands)).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (*size, bands), dtype, endpoint=True)


def scenes(dtype, bands, varies=False):
    return {f"{'ab'[n % 2]}/{n}.tif": values(n, dtype, bands, (12 + n * varies, 16)) for n in range(4)}


def as_tiffs(folder, arrays):
    return make_files(folder, {name: tiff.encode(each[None]) for name, each in arrays.items()})


def images_in(path, **options):
    return {each["filename"].decode(): each["image"] for each in shardwright.read(path, **options)}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, each in expected.items():
        np.testing.assert_array_equal(found[name], each, strict=True)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


KINDS = [
    ("uint16", 13, False, "original"), ("uint16", 1, True, "original"), ("uint16", 3, False, "original"),
    ("uint8", 4, True, "original"), ("int16", 1, True, "original"), ("float32", 2, False, "raw"),
    ("uint8", 256, False, "original"), ("uint16", 4, False, "png"),
]  # fmt: skip


@pytest.mark.slow_but_first
@pytest.mark.parametrize(("dtype", "bands", "varies", "encoding"), KINDS)
def test_values_come_back_exactly(tmp_path, out, dtype, bands, varies, encoding):
    import tensorflow_datasets as tfds

    expected = scenes(dtype, bands, varies)
    eager.build(as_tiffs(tmp_path / "in", expected), out, dtype=dtype, bands="all", encoding=encoding)
    assert_same(images_in(out), expected)
    assert eager.verify(out).ok
    for (image, _), name in zip(shardwright.load(out), images_in(out), strict=True):
        np.testing.assert_array_equal(image.numpy(), expected[name], strict=True)
    names = {}
    exec(parsing_code(f"{out}/train-*", "none", layout_of(read_manifest(folder_at(out)))), names)
    for dataset in (names["dataset"], tfds.builder_from_directory(out).as_dataset("train")):
        rows = list(dataset.as_numpy_iterator())
        assert_same({r["filename"].decode(): r["image"].reshape(r["height"], r["width"], -1) for r in rows}, expected)
    flags = eager.extract(out, tmp_path / "back").build_flags
    eager.command("build", tmp_path / "back", tmp_path / "again", flags=shlex.join(flags))
    stems = [{name[:3]: each for name, each in found.items()} for found in (images_in(tmp_path / "again"), expected)]
    assert_same(*stems)


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        (bytes(imagecodecs.png_encode(values(0, "uint16", 1) >> 2)), {"dtype": "uint16"}, "too deep.*--dtype uint16"),
        (tiff.encode(values(0, "uint8", 1)[None].repeat(5, 0)), {"pages": "each"}, "several pages.*--pages each"),
        (tiff.encode(values(0, "uint8", 5)[None]), {"bands": "all"}, "5 bands.*--bands all"),
        (tiff.encode(np.float32([[[[0], [np.nan], [1]]]])), {"nodata": 0}, "NaN values.*--nodata"),
    ],
    ids=["14 bits", "pages", "bands", "NaN"],
)
def test_a_missing_flag_stops_early_and_a_stray_is_a_reject(tmp_path, out, file, options, message):
    source = make_files(tmp_path / "in", {f"{'ab'[n % 2]}/{n}.tif": file for n in range(4)})
    with pytest.raises(UsageError, match=f"(?s)4 of the 4 images.*{message}"):
        eager.build(source, out)
    assert not out.exists() or not any(out.iterdir())
    assert eager.build(source, out, **options).written == 4
    strays = {f"{'ab'[n % 2]}/{n}.png": photo_bytes(n, format="PNG") for n in range(4)} | {"a/x.tif": file}
    assert eager.build(make_files(tmp_path / "mixed", strays), tmp_path / "b", max_rejects=1).written == 4
    assert list(rejects(tmp_path / "b")) == ["a/x.tif"]


def test_an_image_with_other_bands_than_most_is_a_reject_in_an_update_too(tmp_path, out):
    arrays = scenes("uint16", 5)
    source, options = as_tiffs(tmp_path / "in", arrays), {"dtype": "uint16", "bands": "all", "max_rejects": "100%"}
    eager.build(source, out, **options)
    as_tiffs(source, {f"a/x{n}.tif": values(n, "uint16", 6) for n in range(9)})
    assert eager.build(source, out, update=True, **options).reject_reasons == {"other bands": 9}
    assert_same(images_in(out), arrays)


def test_moves_work_on_every_band_as_on_one(tmp_path):
    arrays, options = scenes("int16", 6), {"dtype": "int16", "resize": "10x10", "augment": "flip,rotate=30,blur"}
    eager.build(source := as_tiffs(tmp_path / "in", arrays), tmp_path / "all", bands="all", **options)
    eager.build(source, tmp_path / "one", bands=5, **options)
    assert_same(
        {name: each[..., 4:5] for name, each in images_in(tmp_path / "all").items()}, images_in(tmp_path / "one")
    )
    eager.build(source, tmp_path / "flipped", bands="all", dtype="int16", augment="flip=1")
    assert_same(images_in(tmp_path / "flipped"), {name: each[:, ::-1] for name, each in arrays.items()})
    eager.build(source, tmp_path / "halved", bands="all", dtype="int16", resize="8x6")
    for name, found in images_in(tmp_path / "halved").items():
        expected = np.asarray(Image.fromarray(arrays[name][..., 3].astype("f4")).resize((8, 6), Image.BILINEAR))
        assert np.abs(found[..., 3] - expected).max() <= 0.5


@pytest.mark.parametrize("order", ["HWC", "CHW"])
def test_arrays_of_many_bands(tmp_path, order):
    arrays = {name[:3] + ".npy": values(n, "float32", 13, (16, 16)) for n, name in enumerate(scenes("uint8", 1))}
    saved = {name: each if order == "HWC" else each.transpose(2, 0, 1) for name, each in arrays.items()}
    source = make_files(tmp_path / "in", {name: npy(each) for name, each in saved.items()})
    with pytest.raises(UsageError, match=r"(?s)may be one image.*--bands all"):
        eager.build(source, tmp_path / "out", dtype="float32")
    assert eager.build(source, tmp_path / "out", dtype="float32", bands="all").classes == {"a": 0, "b": 1}
    assert_same(images_in(tmp_path / "out"), arrays)
    np.savez(tmp_path / "all.npz", x=np.array(list(saved.values())), y=np.arange(4) % 2)
    eager.build(tmp_path / "all.npz", tmp_path / "stack", dtype="float32", bands="all")
    assert_same(images_in(tmp_path / "stack"), {f"{n:06d}.png": each for n, each in enumerate(arrays.values())})


def test_the_slices_of_a_volume_share_its_split(tmp_path, out):
    volumes = {f"{'ab'[n % 2]}/{n}.npy": values(n, "int16", 1, (3, 8, 9))[..., 0] for n in range(8)}
    source = make_files(tmp_path / "in", {name: npy(each) for name, each in volumes.items()})
    eager.build(source, out, dtype="int16", pages="each", channels=1, split="train=0.5,test=0.5")
    for split in ("train", "test"):
        rows = list(shardwright.read(out, split))
        assert len(rows) == 12 and len({row["filename"] for row in rows}) == 4
        assert all(np.array_equal(r["image"][..., 0], volumes[r["filename"].decode()][r["page"]]) for r in rows)


@pytest.mark.slow
def test_an_audit_measures_each_band_and_pictures_say_that_they_are_stretched(tmp_path, out):
    arrays = scenes("float32", 5)
    arrays["a/0.tif"][0, 0] = np.nan
    eager.build(as_tiffs(tmp_path / "in", arrays), out, dtype="float32", bands="all")
    found, pixels = shardwright.audit(out, tmp_path / "audit", **IN_PROCESS), np.float64(list(arrays.values()))
    np.testing.assert_allclose([found.mean, found.std], [f(pixels, (0, 1, 2)) for f in (np.nanmean, np.nanstd)], 1e-5)
    assert all("stretched" in page.read_text() for page in (out / "report.html", tmp_path / "audit/audit.html"))
    samples = chosen_samples(folder_at(out), None, None, 4)
    assert all(each.is_stretched and np.ptp(each.pixels) == 255 for each in samples)
    assert len(draw_grid(samples)) > len(draw_grid([each._replace(is_stretched=False) for each in samples]))


def test_verify_finds_values_that_do_not_fill_their_shape(tmp_path, out):
    eager.build(as_tiffs(tmp_path / "in", scenes("int16", 2)), out, dtype="int16", bands="all")
    image = read_manifest(folder_at(out)).features.image
    (row, *_), sides = shardwright.read(out, decode=False), {"height": [12], "width": [16], "depth": [2]}
    image.check(stored := {"image": [row["image"]], "format": [b"zlib"], **sides})
    for fault in ({"image": [row["image"][:-9]]}, {"height": [13]}, {"height": [11]}):
        with pytest.raises(ValueError, match=r"its pixels|stated shape"):
            image.check(stored | fault)


def study(folder):
    files = {"DICOMDIR": (FILES / "dicomdirtests/DICOMDIR").read_bytes()}
    files |= {f"well/{name}": (FILES / name).read_bytes() for name in ("rtplan.dcm", "waveform_ecg.dcm")}
    for n in range(24):
        tags = {
            "PatientID": f"id{n // 3}",
            "PatientName": "Hidden^Name",
            "SliceThickness": n + 0.5,
            "WindowCenter": 500 + n,
        }
        files[f"{('ill', 'well')[n // 3 % 2]}/IM{n}" + ".dcm" * (n % 2)] = edited("MR_small.dcm", **tags)
    return make_files(folder, files)


def test_dicom_tags_give_groups_and_columns_and_nothing_else_gets_out(tmp_path, out):
    source = study(tmp_path / "in")
    cut = (source / "ill/IM0").read_bytes()[:-999]
    make_files(source, {"ill/cut.dcm": cut, "ill/empty.dcm": b""})
    columns = "SliceThickness,Modality,PixelSpacing"
    result = eager.build(source, out, split="0.5,0.5", split_group="PatientID", keep_columns=columns, max_rejects=2)
    assert (result.written, result.ignored) == (24, 3)
    assert result.reject_reasons == {"empty file": 1, "truncated image": 1}
    patients = []
    for split in result.splits:
        for row in (rows := list(shardwright.read(out, split))):
            header = pydicom.dcmread(source / row["filename"].decode())
            assert (row["split_group"].decode(), row["Modality"]) == (header.PatientID, b"MR")
            assert (row["SliceThickness"], row["PixelSpacing"].tolist()) == (header.SliceThickness, header.PixelSpacing)
        patients.append({row["split_group"] for row in rows})
    assert list(map(len, patients)) == [4, 4] and not patients[0] & patients[1]
    private = [
        b"Hidden",
        *(str(header[tag].value).encode() for tag in ("SOPInstanceUID", "StudyDate", "InstitutionName")),
    ]
    assert not [path for path in out.rglob("*") for text in private if path.is_file() and text in path.read_bytes()]


def test_a_label_file_names_dicom_files_and_its_columns_come_before_tags(tmp_path, out):
    source = make_files(tmp_path / "in", {f"{n}.dcm": edited("MR_small.dcm", PatientID=f"tag{n}") for n in range(4)})
    for header, expected in (("PatientID", b"row"), ("note", b"tag")):
        rows = "".join(f"{n},{n % 2},row{n}\n" for n in range(4))
        (table := tmp_path / "labels.csv").write_text(f"id,label,{header}\n{rows}")
        eager.build(source, out, labels_from=table, split_group="PatientID", overwrite=True)
        assert sorted(row["split_group"] for row in shardwright.read(out)) == [
            b"%b%d" % (expected, n) for n in range(4)
        ]


def test_a_tag_that_no_image_has_is_refused(pets, out):
    for option in ("split_group", "keep_columns"):
        with pytest.raises(UsageError, match="PatientID"):
            eager.build(pets, out, **{option: "PatientID"})
