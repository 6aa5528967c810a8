"""Resampling invents no value: in a build, in `load` and in `read`."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFilter

import shardwright
from shardwright import UsageError
from shardwright.dataset.manifest import seal
from shardwright.images.resampling import fitted, is_label_map
from shardwright.images.resize import fit_array
from tests import eager
from tests.helpers import make_files, manifest, photo, rejects, saved

NEAREST, SMOOTH = "resampled by the nearest pixel", "resampled smoothly"
MOVES = "rotate=25,zoom=0.8:1.2"


def labels(number, side=64):
    values = np.zeros((side, side), np.uint8)
    values[9:31, 5 + number : 41], values[31:55, 21:59] = 7, 26
    return Image.fromarray(values)


def in_palette(image):
    image = image.convert("P")
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    return image


def paired(folder, partner, format="PNG", first=lambda number: photo(number, 64, 64)):
    files = {f"first/{n}.png": saved(first(n), "PNG") for n in range(4)}
    return make_files(folder, files | {f"second/{n}.{format.lower()}": saved(partner(n), format) for n in range(4)})


def build(source, out, name="seg", **options):
    return eager.build(source / "first", out, pair={name: source / "second"}, **options)


def colours(arrays):
    return {tuple(pixel) for each in arrays for pixel in np.reshape(each, (-1, np.shape(each)[-1])).tolist()}


def partners(out, **options):
    return [row["seg"] for row in shardwright.read(out, **options)]


@pytest.mark.parametrize("form", [lambda image: image, in_palette, lambda image: in_palette(image).convert("RGB")])
def test_a_map_of_labels_keeps_its_values(tmp_path, out, form):
    source = paired(tmp_path, lambda number: form(labels(number)))
    assert build(source, out).inferred["Pair seg"].endswith(NEAREST)
    own = colours(partners(out))
    assert len(own) == 3 and colours(partners(out, resize=24)) == own
    assert colours(partner for _, partner in shardwright.load(out, resize=24)) == own
    build(source, tmp_path / "moved", resize=24, augment=MOVES, encoding="jpeg")
    assert own <= colours(partners(tmp_path / "moved")) <= own | {(0,), (0, 0, 0)}
    assert eager.verify(tmp_path / "moved").ok


def test_a_flag_says_how_a_partner_is_resampled(tmp_path):
    source = paired(tmp_path / "maps", labels)
    result = eager.command("build", source / "first", out := tmp_path / "a", "--pair", f"seg:smooth={source}/second")
    assert result["inferred"]["Pair seg"].endswith(SMOOTH) and len(colours(partners(out, resize=24))) > 3
    source = paired(tmp_path / "photos", lambda number: photo(9 + number, 64, 64), "JPEG")
    assert build(source, out := tmp_path / "b").inferred["Pair seg"].endswith(SMOOTH)
    assert build(source, moved := tmp_path / "c", "seg:nearest", resize=24).inferred["Pair seg"].endswith(NEAREST)
    assert colours(partners(moved)) <= colours(partners(out))  # so it was not stored as a JPEG again
    make_files(source, {"first/9.png": saved(photo(9, 64, 64), "PNG"), "second/9.jpg": saved(photo(20, 64, 64))})
    assert eager.build(source / "first", moved, update=True).inferred["Pair seg"].endswith(NEAREST)
    with pytest.raises(UsageError, match="may end in :nearest or :smooth"):
        build(source, tmp_path / "d", "seg:cubic")


def test_an_update_mends_the_maps_that_an_earlier_release_blended(tmp_path, out):
    source = paired(tmp_path, labels)
    build(source, out, "seg:smooth", resize=24)
    content = manifest(out)
    content["options"]["pair"] = ["seg"]
    del content["schema"]["seg"]["resampling"], content["options"]["keep_location"], content["checksum"]
    (out / "manifest.json").write_bytes(seal(content))
    assert len(colours(partners(out))) > 3
    build(source, out, resize=24, update=True, config="none")
    assert colours(partners(out)) == {(0,), (7,), (26,)}


def test_maps_are_told_from_pictures():
    rng, many = np.random.default_rng(0), Image.new("L", (200, 150))
    for label in range(1, 100):
        left, top = rng.integers(0, 170, 2).tolist()
        ImageDraw.Draw(many).ellipse((left, top, left + 30, top + 25), label)
    speckled, ramp = rng.integers(0, 5, (40, 40), np.uint8), np.tile(np.arange(600) // 5, (20, 1)).astype(np.uint8)
    for pixels in (many, in_palette(many).convert("RGB"), speckled):
        assert is_label_map(np.atleast_3d(pixels))
    for pixels in (photo(0), photo(1).convert("L"), ramp, many.filter(ImageFilter.GaussianBlur(1))):
        assert is_label_map(np.atleast_3d(pixels)) is False


def terrain(number, dtype, fill):
    values, file = np.full((32, 32), 100, dtype), io.BytesIO()
    values[:, : 9 + number] = fill
    tifffile.imwrite(file, values, extratags=[(42113, "s", 0, str(fill), True)])
    return file.getvalue()


@pytest.mark.parametrize(
    ("dtype", "fill", "options", "stored"),
    [
        ("int16", -9999, {"dtype": "int16"}, -9999),
        ("int16", -9999, {"dtype": "int16", "nodata": -1}, -1),
        ("float32", -9999, {"dtype": "float32"}, -9999),
        ("float32", np.nan, {"dtype": "float32"}, np.nan),
        ("uint8", 255, {}, 255),
    ],
)
def test_no_data_is_not_blended(tmp_path, out, dtype, fill, options, stored):
    source = make_files(tmp_path / "in", {f"{n}.tif": terrain(n, dtype, fill) for n in range(4)})
    options = options | {"channels": 1, "labels_from": "none"}
    eager.build(source, out, **options)
    eager.build(source, tmp_path / "small", resize=12, **options)
    eager.build(source, tmp_path / "moved", resize=12, augment=f"{MOVES},blur=1", **options)
    ways = [shardwright.read(out, resize=12), *(shardwright.read(tmp_path / name) for name in ("small", "moved"))]
    for images in ([*shardwright.load(out, resize=12)], *([row["image"] for row in rows] for rows in ways)):
        np.testing.assert_array_equal(np.unique(np.round(images, 2)), np.unique(np.array([stored, 100], dtype)))
        assert 0.2 < np.mean(np.round(images, 2) != 100) < 0.45  # the gap has not spread


def test_a_second_build_and_extracted_files_know_the_gaps(tmp_path, out):
    source = make_files(tmp_path / "in", {f"{n}.tif": terrain(n, "int16", -9990 - n) for n in range(4)})
    eager.build(source, out, dtype="int16", channels=1, labels_from="none")
    eager.extract(out, tmp_path / "files")
    for again, options in [(out, {}), (tmp_path / "files", {"labels_from": "none"})]:
        eager.build(again, small := tmp_path / f"of {again.name}", dtype="int16", bands="all", resize=12, **options)
        assert np.unique([row["image"] for row in shardwright.read(small)]).tolist() == [*range(-9993, -9989), 100]


def test_a_smooth_partner_keeps_its_gaps_whatever_value_each_file_has(tmp_path, out):
    files = {f"first/{n}.png": saved(photo(n, 32, 32), "PNG") for n in range(4)}
    source = make_files(tmp_path, files | {f"second/{n}.tif": terrain(n, "int16", -9990 - n) for n in range(4)})
    build(source, out, "seg:smooth")
    build(source, tmp_path / "small", "seg:smooth", resize=12)
    loaded = [partner for _, partner in shardwright.load(out, resize=12)]
    for found in (loaded, partners(out, resize=12), partners(tmp_path / "small")):
        assert np.unique(found).tolist() == [-9993, -9992, -9991, -9990, 100]


@pytest.mark.parametrize("seed", range(20))
def test_gaps_change_nothing_far_from_them_and_leave_the_range_of_the_data(seed):
    rng = np.random.default_rng(seed)
    whole = rng.integers(1000, 2000, (*rng.integers(30, 60, 2), 2)).astype(np.int16)
    size, fit = tuple(rng.integers(10, 80, 2).tolist()), rng.choice(["crop", "stretch", "inside"])
    holed = whole.copy()
    holed[: len(holed) // 2, 10:20] = -9999
    found = fitted(holed, size, fit, [-9999])
    assert ((found == -9999) | ((found >= 1000) & (found < 2000))).all()
    assert np.array_equal(found[-1], fit_array(whole, size, fit)[-1]) or fit == "crop"


SIZES = [(96, 64), (134, 134), (101, 70), (128, 66)]


def large(number):
    return photo(number, *SIZES[number])


def small(number):
    return large(number).resize([side // 4 for side in SIZES[number]])


@pytest.mark.parametrize("is_first_small", [True, False])
def test_a_pair_whose_small_size_was_rounded_down_is_trimmed(tmp_path, out, is_first_small):
    first, second = (small, large) if is_first_small else (large, small)
    result = build(source := paired(tmp_path, second, first=first), out)
    assert (result.written, result.conversions) == (4, {"trimmed to the ratio of its pair": 3})
    low_key, high_key = ("image", "seg") if is_first_small else ("seg", "image")
    for row in shardwright.read(out):
        number, (height, width, _) = int(row["filename"][:1]), row[low_key].shape
        assert np.array_equal(row[low_key], small(number))
        assert np.array_equal(row[high_key], np.asarray(large(number))[: 4 * height, : 4 * width])
    build(source, tmp_path / "tiles", tile=8 if is_first_small else 32)
    for row in shardwright.read(tmp_path / "tiles"):
        number = int(row["filename"][:1])
        x, y = (row[key] if is_first_small else row[key] // 4 for key in ("tile/x", "tile/y"))
        assert np.array_equal(row[low_key], np.asarray(small(number))[y : y + 8, x : x + 8])
        assert np.array_equal(row[high_key], np.asarray(large(number))[4 * y :, 4 * x :][:32, :32])
    build(source, tmp_path / "resized", resize=16)
    assert {row[high_key].shape[0] // row[low_key].shape[0] for row in shardwright.read(tmp_path / "resized")} == {4}


def test_more_than_rounding_is_still_a_reject(tmp_path, out):
    source = paired(tmp_path, lambda number: photo(number, 100 + number * 4 // 3, 64), first=lambda n: photo(n, 25, 16))
    assert build(source, out, max_rejects=1).written == 3
    assert "it is 104x64, and the image is 25x16" in str(rejects(out))
