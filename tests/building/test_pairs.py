"""--pair: finding partners, and keeping them aligned and exact."""

import io
import os

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import shardwright
from shardwright import UsageError
from tests import eager
from tests.helpers import make_files, photo, photo_bytes, rejects, saved


def png(pixels):
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))


def small(number, width=31, height=20):
    return np.asarray(photo(number, width, height))


def doubled(pixels):
    return pixels.repeat(2, 0).repeat(2, 1)


def depth(number):
    return np.where(small(number)[..., 0] > 128, 40_000 + number, 700).astype(np.uint16)


def pairs(folder, first, second, count=4):
    files = {f"first/{n}.png": png(first(n)) for n in range(count)}
    return make_files(folder, files | {f"second/{n}.png": png(second(n)) for n in range(count)})


def built(source, out, **options):
    eager.build(source / "first", out, pair={"other": source / "second"}, **options)
    return sorted(shardwright.read(out), key=lambda row: row["filename"])


def test_each_image_keeps_its_bytes_and_its_depth(tmp_path, out):
    rows = built(source := pairs(tmp_path, small, depth), out)
    assert "label" not in rows[0] and eager.verify(out).ok
    for number, row in enumerate(rows):
        np.testing.assert_array_equal(row["other"][..., 0], depth(number), strict=True)
    for row in shardwright.read(out, decode=False):
        name = row["filename"].decode()
        assert [row["image"], row["other"]] == [(source / each / name).read_bytes() for each in ("first", "second")]
    flags = eager.extract(out, tmp_path / "back").build_flags
    eager.command("build", tmp_path / "back", tmp_path / "again", flags=" ".join(flags))
    again = sorted(shardwright.read(tmp_path / "again"), key=lambda row: row["filename"])
    assert all(np.array_equal(one["other"], other["other"]) for one, other in zip(rows, again, strict=True))


@pytest.mark.slow_but_first
@pytest.mark.parametrize("fit", ["pad", "crop", "stretch"])
def test_a_depth_is_never_blended(tmp_path, out, fit):
    source = pairs(tmp_path, small, depth)
    moved = built(source, out, resize=17, fit=fit, augment="rotate=30,zoom=0.7:1.3")
    built(source, plain := tmp_path / "plain")
    loaded = [each.numpy() for _, each in shardwright.load(plain, resize=17, fit=fit)]
    read = [row["other"] for row in shardwright.read(plain, resize=17, fit=fit)]
    for found in (*(row["other"] for row in moved), *loaded, *read):
        assert found.dtype == np.uint16 and found.shape == (17, 17, 1)
        assert len(set(np.unique(found)) - {0}) > 0 and set(np.unique(found)) <= {0, 700, *range(40_000, 40_004)}
    assert np.mean(np.array(loaded) == read) > 0.97


def centre(pixels):
    """Of the brightness, as shares of the sides."""
    weights = np.float64(pixels).sum(axis=2)
    return np.array([(weights * (at + 0.5)).sum() for at in np.indices(weights.shape)]) / weights.sum() / weights.shape


def spot(number):
    rows, columns = np.indices((22, 36))
    return np.uint8(250 * np.exp(-((rows - 10 - number / 2) ** 2 + (columns - 17) ** 2) / 8))[..., None].repeat(3, 2)


@pytest.mark.parametrize("is_first_larger", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"resize": 26, "fit": fit} for fit in ("crop", "pad", "stretch", "inside", "crop-or-pad")]
    + [{"augment": "flip,rotate=20,shift=0.1,crop=0.8"}],
    ids=lambda options: options.get("fit", "moves"),
)
def test_a_pair_of_two_sizes_stays_aligned(tmp_path, out, options, is_first_larger):
    source = pairs(tmp_path, *(spot, lambda number: doubled(spot(number)))[:: -1 if is_first_larger else 1])
    rows = built(source, out, **options)
    if "resize" in options:
        built(source, tmp_path / "plain")
        rows += shardwright.read(tmp_path / "plain", **options)
    for row in rows:
        low, high = (row[key] for key in ("image", "other")[:: -1 if is_first_larger else 1])
        assert high.shape[:2] == (2 * low.shape[0], 2 * low.shape[1])
        assert np.abs((centre(low) - centre(high)) * high.shape[:2]).max() < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("fit", ["crop", "pad", "crop-or-pad"])
def test_load_keeps_the_ratio(tmp_path, out, fit):
    built(pairs(tmp_path, spot, lambda number: doubled(spot(number))), out)
    ((low, high),) = shardwright.load(out, resize=25, fit=fit, batch_size=4).as_numpy_iterator()
    assert (low.shape, high.shape) == ((4, 25, 25, 3), (4, 50, 50, 3))
    assert max(np.abs(centre(one) - centre(other)).max() for one, other in zip(low, high, strict=True)) * 50 < 0.1


def test_tiles_of_a_pair_are_aligned_to_the_pixel(tmp_path, out):
    source = pairs(tmp_path, small, lambda number: doubled(small(number)))
    rows = built(source, out, tile=8, tile_overlap=1, augment="flip,vflip")
    assert len(rows) == 4 * 5 * 3 and all(np.array_equal(doubled(row["image"]), row["other"]) for row in rows)
    with pytest.raises(UsageError, match=r"1/2 times the size.*--tile would cut.*multiple of 2"):
        eager.build(source / "second", tmp_path / "b", pair=f"low={source / 'first'}", tile=9)
    with pytest.raises(UsageError, match="brightness changes colours"):
        built(source, tmp_path / "c", augment="flip,brightness")


def test_a_bad_partner_rejects_the_record_and_is_named(tmp_path, out):
    source = pairs(tmp_path, small, depth, 12)
    faults = {"second/1.png": png(depth(1))[:-30], "second/2.png": png(depth(2)[1:]), "second/3.png": png(small(3))}
    (make_files(source, faults) / "second/0.png").unlink()
    assert len(built(source, out, max_rejects=4)) == 8
    reasons = list(rejects(out).values())
    assert [each.partition(":")[0] for each in reasons] == [
        "missing file",
        "truncated image",
        "size disagrees",
        "other bands",
    ]
    assert all(f" {number}." in reason for number, reason in enumerate(reasons))


def test_a_changed_partner_is_a_change_and_a_touched_one_is_none(tmp_path, out):
    built(source := pairs(tmp_path, small, depth), out, resize=12)
    os.utime(make_files(source, {"second/0.png": png(depth(9))}) / "second/1.png", (1e9, 1e9))
    options = {"pair": {"other": source / "second"}, "resize": 12}
    changes = eager.build(source / "first", out, update=True, **options).changes
    assert changes == {"added": 0, "changed": 1, "relabelled": 0, "removed": 0, "unchanged": 3}
    assert [row["other"].max() - 40_000 for row in sorted(shardwright.read(out), key=lambda r: r["filename"])] == [
        9,
        1,
        2,
        3,
    ]
    assert not [path for path in out.rglob("*") if path.is_file() and str(tmp_path).encode() in path.read_bytes()]


def array(number):
    np.save(file := io.BytesIO(), np.full((36, 48), number, np.float32))
    return file.getvalue()


@pytest.mark.parametrize(
    ("image", "partner", "input", "path"),
    [
        ("rgb/{s}/{n}.jpg", "depth/{s}/{n}.npy", "rgb", "depth"),
        ("rgb/{s}/{n}.jpg", "gt/{s}/{n}.png", "", "gt"),
        ("{s}/rgb/{n}.jpg", "{s}/depth/{n}.png", "", "*/depth"),
        ("{s}/{n}_rgb.jpg", "{s}/{n}_depth.png", "*/*_rgb.jpg", "*/*_depth.png"),
        ("{s}/{n}.jpg", "{s}/{n}_depth.npy", "", "*/*_depth.npy"),
    ],
)
def test_partners_are_found_as_people_lay_them_out(tmp_path, out, image, partner, input, path):
    files, places = {}, [(split, n) for split in ("train", "test") for n in range(3)]
    for number, (split, n) in enumerate(places):
        own = array(number) if partner.endswith("npy") else saved(Image.new("L", (48, 36), number), "PNG")
        files |= {image.format(s=split, n=n): photo_bytes(number), partner.format(s=split, n=n): own}
    source = make_files(tmp_path / "in", files)
    eager.build(source / input, out, pair=f"depth={source / path}")
    rows = [row for split in ("train", "test") for row in shardwright.read(out, split, decode=False)]
    found = [row["depth"].max() for split in ("train", "test") for row in shardwright.read(out, split)]
    assert [row["image"] for row in rows] == [photo_bytes(int(number)) for number in found] and len(rows) == 6


def test_a_namesake_is_never_taken_for_the_partner(tmp_path, out):
    names = [f"first/{kind}/{n}.jpg" for kind in "ab" for n in range(3)]
    source = make_files(tmp_path, [*names, "second/a/0.jpg", "second/1.jpg", "second/a/2.jpg", "second/b/2.jpg"])
    assert [row["filename"] for row in built(source, out, max_rejects=3)] == [b"a/0.jpg", b"a/2.jpg", b"b/2.jpg"]


@pytest.mark.parametrize("bands", [3, 4])
def test_a_partner_keeps_an_alpha_that_hides_something(tmp_path, out, bands):
    def cut_out(number):
        return np.dstack([small(number), small(number)[..., 0] if bands == 4 else np.full((20, 31), 255, np.uint8)])

    rows = built(pairs(tmp_path, small, cut_out), out)
    assert all(np.array_equal(row["other"], cut_out(number)[..., :bands]) for number, row in enumerate(rows))
