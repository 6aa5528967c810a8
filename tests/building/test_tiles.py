"""--tile: pixels, annotations, splits, resume and updates."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
import tifffile
from PIL import Image

import shardwright
from shardwright import ShardwrightError, UsageError
from shardwright.images.load import ImageLoader
from shardwright.writing.staging import PartWriter
from tests import eager
from tests.helpers import digests, make_files, manifest, photo, saved

BOX = [f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]
TILES = {"tile": "32x24", "tile_overlap": 4}
ORIGINS = {(x, y) for x in (0, 28, 48) for y in (0, 20, 36)}
OBJECTS = [(4, 4, 12, 10), (30, 6, 46, 14), (60, 44, 76, 56)]  # the second has an eighth in the first tile


def picture(number):
    return np.asarray(photo(number, 80, 60))


def coco(folder, count=4, objects=OBJECTS):
    images = [{"id": n + 1, "file_name": f"{n}.png", "width": 80, "height": 60} for n in range(count)]
    annotations = [
        {"id": 9 * n + at, "image_id": n + 1, "category_id": 1, "bbox": [a, b, c - a, d - b], "iscrowd": 0}
        | {"segmentation": [[a, b, c, b, c, d, a, d]], "keypoints": [a + 1, b + 1, 2]}
        for n in range(count)
        for at, (a, b, c, d) in enumerate(objects)
    ]
    document = {
        "images": images,
        "annotations": annotations,
        "categories": [{"id": 1, "name": "car", "keypoints": ["p"]}],
    }
    files = {f"{n}.png": saved(Image.fromarray(picture(n)), "PNG") for n in range(count)}
    return make_files(folder, files | {"annotations.json": json.dumps(document)})


def counting_decodes():
    return mock.patch.object(ImageLoader, "_decode", autospec=True, side_effect=ImageLoader._decode)


def test_pixels_boxes_masks_and_points_follow_each_tile(tmp_path, out):
    result = eager.build(coco(tmp_path / "in"), out, targets="instances,keypoints,segmentation", **TILES)
    rows = list(shardwright.read(out))
    assert (result.written, len(rows)) == (4, 36) and len({row["image/source_id"] for row in rows}) == 36
    assert result.annotations == {"found": 12, "written": 12, "clipped": 0}
    assert {(row["tile/x"], row["tile/y"]) for row in rows} == ORIGINS
    for row in rows:
        x, y, whole = row["tile/x"], row["tile/y"], np.zeros((3, 60, 80), np.uint8)
        assert np.array_equal(row["image/encoded"], picture(int(row["image/filename"][:1]))[y : y + 24, x : x + 32])
        for mask, (left, top, right, bottom) in zip(whole, OBJECTS, strict=True):
            mask[top:bottom, left:right] = 1
        seen = [at for at, mask in enumerate(whole) if mask[y : y + 24, x : x + 32].any()]
        masks, boxes = whole[seen, y : y + 24, x : x + 32], np.array(OBJECTS)[seen] - (x, y, x, y)
        assert np.array_equal(row["image/object/mask"], masks)
        assert np.array_equal(row["image/segmentation/class/encoded"], masks.any(axis=0))
        found = np.column_stack([row[key] for key in BOX]) * (32, 24, 32, 24)
        assert np.allclose(found, boxes.clip(0, (32, 24, 32, 24)), atol=1e-4)
        fragments = (masks.sum(axis=(1, 2)) < whole[seen].sum(axis=(1, 2)) / 4).tolist()
        assert row["image/object/is_crowd"].tolist() == row["image/object/difficult"].tolist() == fragments
        is_inside = (boxes[:, :2] + 1 >= 0).all(axis=1)
        assert np.allclose(row["image/object/keypoint/x"] * 32, (boxes[:, 0] + 1) * is_inside)
    assert any(row["image/object/is_crowd"].any() for row in rows) and eager.verify(out).ok


def test_an_oriented_box_stays_oriented_in_its_tile(tmp_path, out):
    corners = np.array([(40, 24), (50, 29), (47, 35), (37, 30)])
    line = " ".join(map(str, (corners / (80, 60)).ravel()))
    files = {"images/0.png": saved(photo(0, 80, 60), "PNG"), "labels/0.txt": f"0 {line}", "classes.txt": "ship"}
    eager.build(make_files(tmp_path / "in", files), out, targets="oriented-boxes", **TILES)
    (row,) = (row for row in shardwright.read(out) if (row["tile/x"], row["tile/y"]) == (28, 20))
    found = np.column_stack([row[f"image/object/corners/{axis}"] for axis in "xy"]) * (32, 24)
    assert np.allclose(found, corners - (28, 20), atol=1e-3)


def test_a_class_mask_follows_each_tile(tmp_path, out):
    mask = np.zeros((60, 80), np.uint8)
    mask[2:9, 3:20], mask[50:, 70:] = 1, 2
    files = {"images/0.png": saved(photo(0, 80, 60), "PNG"), "masks/0.png": saved(Image.fromarray(mask), "PNG")}
    source = make_files(tmp_path / "in", files)
    eager.build(source, out, **TILES)
    for row in shardwright.read(out):
        assert np.array_equal(row["image/segmentation/class/encoded"], mask[row["tile/y"] :, row["tile/x"] :][:24, :32])
    assert manifest(out)["splits"]["train"]["class_counts"]["1"] == 1
    eager.build(source, tmp_path / "full", empty_tiles=0, **TILES)
    assert {(row["tile/x"], row["tile/y"]) for row in shardwright.read(tmp_path / "full")} == {(0, 0), (48, 36)}


def test_tiles_share_a_split_are_shuffled_and_come_from_one_decoding(tmp_path, out):
    with counting_decodes() as decode:
        eager.build(coco(tmp_path / "in", 12), out, split="0.5,0.5", **TILES)
    sources = {(tmp_path / f"in/{n}.png").read_bytes() for n in range(12)}
    assert 12 <= sum(call.args[1] in sources for call in decode.call_args_list) <= 12 + 3  # a few are looked at first
    eager.reshard(out, tmp_path / "again", split="train=0.5,test=0.5")
    for path in (out, tmp_path / "again"):
        names = [
            [row["image/filename"] for row in shardwright.read(path, split)] for split in shardwright.info(path).splits
        ]
        assert list(map(len, names)) == [54, 54] and not {*names[0]} & {*names[1]}
    order = [row["image/filename"] for row in shardwright.read(out)]
    assert sum(one == other for one, other in pairwise(order)) < 20


def test_empty_tiles_are_thinned_only_in_training(tmp_path):
    source, counts = coco(tmp_path / "in", 12, OBJECTS[2:]), defaultdict(list)
    for share in (0, 0.5):
        result = eager.build(source, path := tmp_path / str(share), split="0.5,0.5", empty_tiles=share, **TILES)
        assert result.annotations["written"] == 12
        for split in result.splits:
            has_objects = [len(row[BOX[0]]) for row in shardwright.read(path, split)]
            counts[split == "train"].append((sum(has_objects), has_objects.count(0)))
    assert counts[False] == [(6, 48)] * 2 and counts[True][0] == (6, 0)
    assert counts[True][1][0] == 6 and 14 < counts[True][1][1] < 34


@pytest.mark.parametrize("options", [{}, {"augment": "flip", "copies": 2, "empty_tiles": 0.5, "resize": 16}])
def test_an_update_gives_what_a_build_would_and_cuts_only_what_changed(tmp_path, out, options):
    eager.build(source := coco(tmp_path / "in", 8), out, **TILES, **options)
    document, files = json.loads((coco(tmp_path / "new", 9) / "annotations.json").read_text()), {}
    document["annotations"][0]["bbox"] = [50, 2, 9, 9]
    files = {"annotations.json": json.dumps(document), "8.png": saved(photo(8, 80, 60), "PNG")}
    make_files(source, files | {"1.png": saved(photo(99, 80, 60), "PNG")})
    with mock.patch.object(ImageLoader, "open", autospec=True, side_effect=ImageLoader.open) as opened:
        changes = eager.build(source, out, update=True, **TILES, **options).changes
    assert changes == {"added": 1, "changed": 1, "relabelled": 1, "removed": 0, "unchanged": 6}
    assert opened.call_count <= 3 + 3 + 4 * 3 * bool(options)  # besides the first look, and the report's copies
    eager.build(source, tmp_path / "fresh", **TILES, **options)
    updated, fresh = (list(shardwright.read(path, decode=False)) for path in (out, tmp_path / "fresh"))
    assert len({row.pop("image/source_id") for row in updated}) == len(fresh)  # an update keeps its own ids
    np.testing.assert_equal(updated, [{key: row[key] for key in updated[0]} for row in fresh])


def test_a_stopped_build_goes_on_without_cutting_again(tmp_path, out):
    source = make_files(coco(tmp_path / "in", 8), {"7.png": b"nothing"})
    with pytest.raises(ShardwrightError, match="1 of 8 images rejected"):
        eager.build(source, out, **TILES)
    (damaged, *_) = sorted(p for p in out.glob(".shardwright/divided/parts/*") if not p.suffix and p.stat().st_size)
    damaged.write_bytes(damaged.read_bytes()[:-9])
    with mock.patch.object(ImageLoader, "open", autospec=True, side_effect=ImageLoader.open) as opened:
        eager.build(source, out, max_rejects="20%", **TILES)
    assert opened.call_count <= 4 + 2
    eager.build(source, tmp_path / "fresh", max_rejects="20%", **TILES)
    assert digests(out, "train-*") == digests(tmp_path / "fresh", "train-*") and not (out / ".shardwright").exists()


def test_a_plan_counts_the_tiles(tmp_path, out):
    assert eager.build(coco(tmp_path / "in"), out, plan=True, **TILES).splits["train"]["records"] == 36


def test_what_would_lose_annotations_is_refused(tmp_path, pets, out):
    source = coco(tmp_path / "in")
    with pytest.raises(UsageError, match="would cut objects off"):
        eager.build(source, out, resize=16, fit="crop", **TILES)
    with pytest.raises(UsageError, match="describe one picture"):
        eager.build(source, out, pages="each")
    with pytest.raises(UsageError, match="needs boxes or masks"):
        eager.build(pets, out, empty_tiles=0, **TILES)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read in Linux's units")
def test_a_tiled_tiff_beyond_the_limits_is_cut_in_windows(tmp_path, out):
    side, block = 8192, np.asarray(photo(0, 256, 256))
    (tmp_path / "in").mkdir()
    blocks = (block for _ in range((side // 256) ** 2))
    tifffile.imwrite(tmp_path / "in/map.tif", blocks, shape=(side, side, 3), dtype="uint8", tile=(256, 256))
    flags = (
        "--labels-from none --tile 1024 --resize 32 --max-pixels 2M --max-file-size 1MB --direct_running_mode=in_memory"
    )

    def peak(*arguments):
        process = subprocess.Popen([sys.executable, "-m", "shardwright.pipeline", "build", *arguments, *flags.split()])
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        assert status == 0
        return usage.ru_maxrss * 1024

    small = make_files(tmp_path / "small", {"a.jpg": saved(photo(0, 1024, 1024))})
    assert peak(tmp_path / "in", out) - peak(small, tmp_path / "of small") < side * side
    assert len({row["image"].tobytes() for row in shardwright.read(out)}) == 1 and len(shardwright.read(out)) == 64


def test_tiles_of_tiles_keep_their_place_in_the_image(tmp_path, out):
    source = coco(tmp_path / "in", 2)
    eager.build(source, out, tile="40x30")
    eager.build(out, tmp_path / "again", tile="20x15")
    rows = list(shardwright.read(tmp_path / "again"))
    assert len({(row["image/filename"], row["tile/x"], row["tile/y"]) for row in rows}) == len(rows) == 32
    for row in rows:
        x, y = row["tile/x"], row["tile/y"]
        assert np.array_equal(row["image/encoded"], picture(int(row["image/filename"][:1]))[y : y + 15, x : x + 20])
    eager.build(source, tmp_path / "resized", tile="40x30", resize="20x15")
    with pytest.raises(UsageError, match="tiles that went through --resize"):
        eager.build(tmp_path / "resized", tmp_path / "never", tile=8)


@pytest.mark.parametrize("options", [{}, {"format": "webdataset"}, {"num_shards": 3, "compression": "gzip"}], ids=str)
def test_a_tile_is_staged_once_and_then_written_into_its_shard(tmp_path, out, options):
    with mock.patch.object(PartWriter, "append", autospec=True, side_effect=PartWriter.append) as staged:
        eager.build(coco(tmp_path / "in"), out, **TILES, **options)
    assert staged.call_count == len({row["image/source_id"] for row in shardwright.read(out)}) == 36
    assert eager.verify(out).ok


@pytest.mark.slow
def test_tiles_on_a_store_are_those_on_a_disk(tmp_path, out, s3):
    source = coco(tmp_path / "in")
    for output in (out, s3.url):
        eager.build(source, output, num_shards=2, **TILES)
    shards = sorted(out.glob("train-*"))
    assert len(shards) == 2 and all(s3.read(shard.name) == shard.read_bytes() for shard in shards)
