import io
import shutil

import apache_beam as beam
import numpy as np
import pytest
import tifffile
from apache_beam.testing.util import assert_that, equal_to
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import shardwright
from shardwright.core.band_names import band_and_image, in_natural_order, pattern_of_images
from shardwright.core.errors import UsageError
from shardwright.core.listing import File
from shardwright.core.patterns import named_texts
from shardwright.sources.band_files import files_of, joined_file
from shardwright.transforms import FindImages, LoadImages
from tests import eager, servers
from tests.dry import Dry
from tests.helpers import make_files, photo_bytes, rejects, saved

BANDS = ("B2", "B8", "B8A", "B10")


def values(scene, band, side=8, dtype="uint16"):
    return np.random.default_rng([scene, band]).integers(0, np.iinfo(dtype).max, (side, side + 2), dtype)


def tiff(array, **settings):
    tifffile.imwrite(file := io.BytesIO(), array, photometric="minisblack", **settings)
    return file.getvalue()


def grey(scene, band=0):
    return saved(Image.fromarray(values(scene, band, dtype="uint8")), "PNG")


def scenes(root, name="{label}/s{n}_{band}.tif", count=4):
    paths = (
        (name.format(label="ab"[n % 2], n=n, band=band), n, at) for n in range(count) for at, band in enumerate(BANDS)
    )
    return make_files(root, {path: tiff(values(n, at)) for path, n, at in paths})


def pixels_by_name(output):
    return {record["filename"].decode(): np.asarray(record["image"]) for record in shardwright.read(output, "train")}


@pytest.mark.parametrize(
    ("pattern", "path", "band", "image"),
    [
        ("*_{band}.tif", "S2_0_B04.tif", "B04", "S2_0.tif"),
        ("*_ch{band}.png", "a_ch0.png", "0", "a.png"),
        ("{band}_*.png", "red_1_2.png", "red", "1_2.png"),
        ("{band}.{id}.png", "red.1.png", "red", "1.png"),
        ("{band}/{id}.png", "red/1.png", "red", "1.png"),
        ("{label}/*/{band}.tif", "a/s1/B04.tif", "B04", "a/s1.tif"),
        ("train_{band}/{band}_patch_*.tif", "train_nir/nir_patch_1.tif", "nir", "train/patch_1.tif"),
        ("*_*_{band}_*.tif", "a_b_w1_c.tif", "w1", "a_b_c.tif"),
    ],
)
def test_an_image_is_named_without_its_band(pattern, path, band, image):
    assert band_and_image(pattern, path) == (band, image)
    others = {name: text for name, text in named_texts(pattern, path).items() if name != "band"}
    assert named_texts(pattern_of_images(pattern), image) == others


def test_natural_order():
    assert in_natural_order(["B10", "B8A", "B09", "B2", "B08"]) == ("B2", "B08", "B8A", "B09", "B10")


@given(
    st.dictionaries(
        st.text(min_size=1),
        st.builds(File, st.text(), st.integers(0), st.integers(0), st.lists(st.integers() | st.text()).map(tuple)),
        min_size=1,
    )
)
def test_a_joined_file_holds_its_files(files):
    assert list(files_of(joined_file("a.tif", files)).items()) == list(files.items())


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(("bands", "order"), [(None, [0, 1, 2, 3]), ("b10,B2,B10", [3, 0, 3])])
def test_the_values_are_those_of_the_files(tmp_path, is_packed, bands, order):
    data = scenes(tmp_path / "data", "{band}/{label}/s{n}.tif")
    source = shutil.make_archive(data, "zip", data) if is_packed else data
    flags = "--dtype uint16" + (f" --bands {bands}" if bands else "")
    eager.command("build", f"{source}/{{band}}/{{label}}/*.tif", tmp_path / "out", flags=flags)
    found = pixels_by_name(tmp_path / "out")
    assert sorted(found) == ["a/s0.tif", "a/s2.tif", "b/s1.tif", "b/s3.tif"]
    assert np.array_equal(found["b/s3.tif"], np.dstack([values(3, at) for at in order]))


def test_numbers_go_by_their_text_and_three_bands_are_a_picture(tmp_path):
    make_files(tmp_path / "data", {f"{n}_ch0{band}.png": grey(n, band) for n in range(2) for band in range(4)})
    eager.build(tmp_path / "data/*_ch{band}.png", tmp_path / "out", bands=[3, 1, 0], labels_from="none")
    expected = np.dstack([values(1, band, dtype="uint8") for band in (3, 1, 0)])
    assert np.array_equal(pixels_by_name(tmp_path / "out")["1.png"], expected)


def test_stacks_of_pages_and_gaps(tmp_path):
    stacks = {band: np.stack([values(page, at) for page in range(2)]) for at, band in enumerate("ab")}
    stacks["b"][1, 0, 0] = 7
    gaps = [(42113, "s", 0, "7", False)]
    make_files(
        tmp_path / "data", {f"x_{band}.tif": tiff(own, extratags=gaps, metadata=None) for band, own in stacks.items()}
    )
    eager.build(
        tmp_path / "data/*_{band}.tif", tmp_path / "out", dtype="uint16", pages="each", nodata=0, labels_from="none"
    )
    stacks["b"][1, 0, 0] = 0
    found = {record["page"]: record["image"] for record in shardwright.read(tmp_path / "out", "train")}
    assert np.array_equal(found[1], np.dstack([stacks["a"][1], stacks["b"][1]]))


def test_an_image_with_other_bands_is_a_reject(tmp_path):
    data = scenes(tmp_path / "data", count=12)
    (data / "a/s0_B8.tif").rename(data / "a/s0_B7.tif")
    make_files(data, {"b/s1_B3.tif": tiff(values(0, 0)), "a/s2_B10.tif": tiff(values(0, 0, 4)), "b/s3_B2.tif": b"no"})
    make_files(data, {"a/s4_B8.tif": photo_bytes(0, 10, 8)})
    eager.build(data / "{label}/*_{band}.tif", tmp_path / "out", dtype="uint16", max_rejects="50%")
    reasons = rejects(tmp_path / "out")
    assert len(reasons) == 5
    assert "no file has its band B8" in reasons["a/s0.tif"]
    assert "the band B3, which most images lack" in reasons["b/s1.tif"]
    assert "B2 is 10x8, and B10 is 6x4" in reasons["a/s2.tif"]
    assert "in its band B2" in reasons["b/s3.tif"]
    assert "is not grey" in reasons["a/s4.tif"]


def test_an_update_sees_a_change_in_any_band(tmp_path):
    data, out = scenes(tmp_path / "data"), tmp_path / "out"
    eager.build(data / "{label}/*_{band}.tif", out, dtype="uint16", bands="B10,B2")
    assert eager.build(data, out, update=True).status == "up to date"
    make_files(data, {"b/s1_B2.tif": tiff(values(9, 9))})
    eager.build(data, out, update=True)
    assert np.array_equal(pixels_by_name(out)["b/s1.tif"], np.dstack([values(1, 3), values(9, 9)]))


@pytest.mark.parametrize(("glob", "masks"), [("*_{band}.tif", "masks"), ("{id}_{band}.tif", "masks/{id}.png")])
def test_masks_go_by_the_name_of_the_image(tmp_path, glob, masks):
    scenes(tmp_path / "data", "s{n}_{band}.tif", 2)
    make_files(tmp_path, {f"masks/s{n}.png": saved(Image.new("L", (10, 8), n), "PNG") for n in range(2)})
    dry = Dry(tmp_path / "data" / glob, annotations=f"{tmp_path}/{masks}", dtype="uint16")
    assert "s1.png" in repr(dry.samples["s1.tif"].target)


def test_bands_a_table_of_scenes_and_partners_on_a_store(tmp_path, store):
    data = scenes(tmp_path / "data", "train/s{n}_{band}.tif")
    make_files(data, {f"rgb/of_s{n}.jpg": photo_bytes(n, 10, 8) for n in range(4)})
    make_files(data, {"scenes.csv": "scene,label\ns0,a\ns1,b\ns2,a\ns3,c\n"})
    servers.upload(data, store)
    eager.build(
        store.path("{split}/{scene}_{band}.tif"),
        tmp_path / "out",
        labels_from=store.path("scenes.csv"),
        pair=f"rgb={store.path('rgb/of_{scene}.jpg')}",
        dtype="uint16",
    )
    last = next(each for each in shardwright.read(tmp_path / "out", "train") if each["filename"] == b"train/s3.tif")
    assert np.array_equal(last["image"], np.dstack([values(3, at) for at in range(4)]))
    assert (last["label"], last["rgb"].shape) == (2, (8, 10, 3))


def test_bands_that_no_file_has_and_an_input_without_files(tmp_path):
    with pytest.raises(UsageError, match=r"names B4, and \{band\} matches B2, B8, B8A, B10"):
        eager.build(scenes(tmp_path / "data") / "{label}/*_{band}.tif", tmp_path / "out", bands="B4,B2")
    with pytest.raises(UsageError, match="No images in"):
        eager.build(tmp_path / "data/{label}/*_{band}.png", tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "words", "pattern", "bands"),
    [
        ("S2_{n}/S2_{n}_{w}.png", "B02 B03 B8A", "*/*_{band}.png", None),
        ("s{n}_{w}.png", "red green blue yellow", "*_{band}.png", "red,green,blue,yellow"),
        ("{w}_{n}.png", "ch0 ch1", "{band}_*.png", None),
        ("A{n}_s1_{w}_t0.png", "w1 w2 w3", "*_*_{band}_*.png", None),
        ("r0{n}c01-{w}sk1.png", "ch1 ch2", "*-{band}sk*.png", None),
        ("train_{w}/{w}_{n}.png", "red nir", "*_{band}/{band}_*.png", "red,nir"),
        ("s{n}/{w}.png", "VV VH", "*/{band}.png", None),
    ],
)
def test_grey_files_that_differ_in_a_band_word_stop_a_build(tmp_path, name, words, pattern, bands):
    files = {name.format(n=n, w=word): grey(n, at) for n in range(4) for at, word in enumerate(words.split())}
    data = make_files(tmp_path / "data", files)
    with pytest.raises(UsageError, match="may be the bands of one image") as stop:
        eager.build(data, tmp_path / "out", labels_from="none")
    joined, apart = stop.value.ways_on
    assert (joined.input, joined.options.get("bands"), joined.splits) == ([f"{data}/{pattern}"], bands, {"train": 4})
    assert apart.splits == {"train": len(files)}


def test_the_way_on_takes_the_type_the_masks_and_the_bands_of_one_size(tmp_path):
    data = scenes(tmp_path / "data", "s{n}_{band}.tif")
    make_files(data, {f"s{n}_B1.tif": tiff(values(n, 0, 4)) for n in range(4)})
    make_files(data, {f"s{n}_mask.tif": tiff(np.full((8, 10), n % 2, "uint8")) for n in range(4)})
    with pytest.raises(UsageError, match="may be the bands") as stop:
        eager.build(data, tmp_path / "out")
    options = stop.value.ways_on[0].options
    assert options == {"annotations": f"{data}/*_mask.tif", "bands": "B2,B8,B8A,B10", "dtype": "uint16"}


@pytest.mark.parametrize(
    "files",
    [
        {f"{label}/{n}_{band}.png": grey(n, band) for n, label in enumerate("ab") for band in range(3)},
        {f"{label}/{n}_{word}.jpg": photo_bytes(n) for n, label in enumerate("ab") for word in ("red", "blue")},
        {f"{label}/plate_{row}0{n}.png": grey(n) for label in "ab" for row in "ABCD" for n in range(3)},
        {f"{label}/{n}_{word}.png": grey(n) for label in "ab" for n, word in enumerate(("red", "blue"))},
        {f"{label}/{n}.png": grey(n) for label in ("b1", "b2") for n in range(3)},
    ],
    ids=["bare numbers", "colour", "wells", "no sibling", "classes"],
)
def test_ordinary_files_are_not_stopped(tmp_path, files):
    assert len(Dry(make_files(tmp_path, files)).samples) == len(files)


@pytest.mark.parametrize(
    ("pattern", "has_flag"), [("", True), ("", False), ("train/{Id}_*.png", True)], ids=["named", "beside", "keyed"]
)
def test_the_way_on_joins_the_bands_and_reads_their_table(tmp_path, pattern, has_flag):
    colours = ("red", "green", "blue", "yellow")
    data = make_files(
        tmp_path / "data", {f"train/s{n}_{each}.png": grey(n, at) for n in range(4) for at, each in enumerate(colours)}
    )
    make_files(data, {"train.csv": "Id,Target\ns0,0 3\ns1,1\ns2,1\ns3,0 3\n"})
    with pytest.raises(UsageError, match="may be the bands") as stop:
        eager.build(data / pattern, tmp_path / "out", labels_from=data / "train.csv" if has_flag else None)
    way = stop.value.ways_on[0]
    assert (way.splits, way.classes, way.options["bands"]) == ({"train": 4}, ["0", "1", "3"], ",".join(colours))


def test_a_label_in_the_path_does_not_hide_the_bands_unless_it_is_their_word(tmp_path):
    data = scenes(tmp_path / "data")
    with pytest.raises(UsageError, match="may be the bands") as stop:
        eager.build(data / "{label}/*.tif", tmp_path / "out")
    assert stop.value.ways_on[0].input == [f"{data}/{{label}}/*_{{band}}.tif"]
    assert set(Dry(data, label_pattern="_(B.*)[.]").classes) == set(BANDS)


@pytest.mark.slow
def test_bands_in_a_pipeline_of_ones_own(tmp_path):
    data = scenes(tmp_path, count=2)
    with beam.Pipeline("FnApiRunner") as pipeline:
        pictures = pipeline | FindImages(data / "{label}/*_{band}.tif") | LoadImages(dtype="uint16", bands="all")
        expected = [np.dstack([values(n, at) for at in range(4)]).tolist() for n in range(2)]
        assert_that(pictures | beam.Map(lambda each: each.pixels.tolist()), equal_to(expected))
