"""The judge of shapes: after any geometry, a box, a mask and four corners are compared with the pixels of their object.

The objects are painted here by counting crossings, and each is given a colour of its own. Neither Shapely nor
pycocotools has a part in the right answer.
"""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import binary_dilation, binary_erosion, distance_transform_edt

import shardwright
from shardwright.core.geometry import Geometry
from shardwright.core.rejects import Reject
from shardwright.features import keys
from shardwright.features.placing import Placer
from shardwright.labels.annotations.shapes import outlined
from tests import eager
from tests.helpers import make_files, saved

WIDTH, HEIGHT = 180, 130
NAMES = "red", "green", "blue"


def inside(outline, x, y):
    """A point is inside if a ray from it crosses the outline an odd number of times."""
    found = np.zeros(np.shape(x), bool)
    for (x1, y1), (x2, y2) in zip(outline, np.roll(outline, -1, axis=0), strict=True):
        if y1 != y2:
            found ^= ((y1 > y) != (y2 > y)) & (x < x1 + (y - y1) * (x2 - x1) / (y2 - y1))
    return found


def painted(outline, size):
    return inside(outline, *np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5))


def extent(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def placed(rng, points):
    """Turned at random, and anywhere in the picture, so that many reach past its edge."""
    turn = rng.uniform(0, 2 * np.pi)
    matrix = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    return (np.array(points, float) @ matrix + rng.uniform((15, 15), (WIDTH - 15, HEIGHT - 15))).round(2)


def pier(rng):
    """Long, and no exact rectangle."""
    return placed(rng, np.array([(-60, -9), (60, -9), (60, 9), (-60, 9)]) + rng.uniform(-2, 2, (4, 2)))


def horseshoe(rng):
    return placed(rng, [(-45, -40), (-28, -40), (-28, 22), (28, 22), (28, -40), (45, -40), (45, 40), (-45, 40)])


def frame(rng):
    """One path goes around it, in to its hole, and back."""
    outer = np.array([(-40, -40), (40, -40), (40, 40), (-40, 40), (-40, -40)])
    return placed(rng, [*outer, *(outer[::-1] * 0.55)])


def bow(rng):
    return placed(rng, [(-40, -30), (0, -34), (40, -30), (-40, 30), (40, 30)])


def check_box(box, pixels, touched):
    """Every pixel of the object is in the box. Each side is near one that it touches: a sharp tip covers none."""
    assert ((extent(pixels) - box) * (1, 1, -1, -1)).min() >= -1.5
    assert ((extent(touched) - box) * (1, 1, -1, -1)).max() <= 4


def check_mask(mask, pixels, slack):
    for one, other in ((mask, pixels), (pixels, mask)):
        assert not (binary_erosion(one, iterations=slack) & ~other).any()
    assert abs(int(mask.sum()) - int(pixels.sum())) <= 0.1 * pixels.sum() + 40


def check_corners(corners, pixels, slack):
    """They enclose most of the object's pixels, and nothing else."""
    enclosed = painted(corners, pixels.shape[::-1])
    assert distance_transform_edt(~pixels)[enclosed].max(initial=0) <= slack + 4
    assert (enclosed & pixels).sum() >= 0.7 * pixels.sum() - 10


def is_plain_to_see(pixels):
    return binary_erosion(pixels, iterations=2).any()


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.sampled_from([pier, horseshoe, frame, bow]), st.booleans(), st.booleans())
def test_a_shape_under_any_matrix_and_window(seed, make, is_slanted, needs_mask):
    rng = np.random.default_rng(seed)
    outline, size = make(rng), tuple(rng.integers(60, 150, 2).tolist())
    linear = np.diag(rng.uniform(0.8, 1.5, 2) * rng.choice([-1, 1], 2))
    if is_slanted:
        turn = rng.uniform(0, 2 * np.pi)
        linear = linear @ [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]] @ [[1, 0.2], [0, 1]]
    shift = np.divide(size, 2) - linear @ rng.uniform((50, 40), (130, 90))
    window = (*rng.uniform(0, 40, 2), *rng.uniform((140, 90), (WIDTH, HEIGHT)))
    across, down = np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5)
    x, y = np.moveaxis((np.dstack([across, down]) - shift) @ np.linalg.inv(linear).T, 2, 0)
    pixels = inside(outline, x, y) & (x > window[0]) & (y > window[1]) & (x < window[2]) & (y < window[3])

    shape = outlined("a", 1, outline)
    placer = Placer(Geometry.of(np.c_[linear, shift], (WIDTH, HEIGHT), size, window), False, 0)
    try:
        moved = placer.move(shape, needs_mask)
    except Reject:
        assert pixels.sum() < 10
        return
    assert moved.area == pytest.approx(pixels.sum(), rel=0.04, abs=25) or (make is bow and not moved.is_clipped)
    check_mask(placer.mask(shape) > 0, pixels, 1)
    # A sliver along an edge counts, though it may miss the centre of every pixel.
    if pixels.any():
        assert ((extent(pixels) - moved.box) * (1, 1, -1, -1)).min() >= -2
    if make is pier and is_plain_to_see(pixels):
        check_box(moved.box, pixels, binary_dilation(pixels, iterations=2))
        check_corners(placer.corners(shape) * size, pixels, 1)


def scene(folder, seed):
    rng = np.random.default_rng(seed)
    outlines = [make(rng) for make in (pier, horseshoe, frame)]
    picture = np.dstack([painted(outline, (WIDTH, HEIGHT)) for outline in outlines]).astype(np.uint8) * 255
    document = {
        "images": [{"id": 1, "file_name": "a.png", "width": WIDTH, "height": HEIGHT}],
        "annotations": [
            {"id": at, "image_id": 1, "category_id": at + 1, "segmentation": [outline.ravel().tolist()]}
            | {"bbox": [*outline.min(axis=0), *np.ptp(outline, axis=0)]}
            for at, outline in enumerate(outlines)
        ],
        "categories": [{"id": at + 1, "name": name} for at, name in enumerate(NAMES)],
    }
    return make_files(folder, {"a.png": saved(Image.fromarray(picture), "PNG"), "coco.json": json.dumps(document)})


def check_record(record, keeps_every_object):
    picture = np.asarray(record["image/encoded"])
    size, ids = picture.shape[1::-1], np.asarray(record[keys.CLASS_ID]).tolist()
    boxes = np.column_stack([record[key] for key in keys.BOX]) * (size * 2)
    for id in (1, 2, 3):
        pixels, touched = picture[..., id - 1] > 127, picture[..., id - 1] > 0
        if id not in ids:
            assert not (keeps_every_object and is_plain_to_see(pixels))
            continue
        at = ids.index(id)
        if not is_plain_to_see(pixels):
            assert min(boxes[at, 2:] - boxes[at, :2]) < 8 or touched.any()
            continue
        check_box(boxes[at], pixels, touched)
        if keys.INSTANCE_MASK in record:
            check_mask(np.asarray(record[keys.INSTANCE_MASK][at]) > 0, pixels, 2)
        if keys.CORNER_X in record and id == 1:
            corners = np.stack([np.reshape(record[key], (-1, 4))[at] for key in (keys.CORNER_X, keys.CORNER_Y)], 1)
            check_corners(corners * size, pixels, 2)
    return len(ids)


BUILDS = {
    "as it is": {},
    "tiles": {"tile": "70x50"},
    "crop": {"resize": 120, "fit": "crop"},
    "augmented": {"resize": "160x140", "augment": "flip,rotate=60,zoom=0.8:1.5,shear=15,shift=0.2", "copies": 4},
}


@pytest.mark.parametrize("targets", ["boxes", "oriented-boxes", "instances"])
@pytest.mark.parametrize("name", BUILDS)
def test_the_records_of_a_build(tmp_path, name, targets):
    if (name, targets) == ("as it is", "boxes"):
        targets = "instances,oriented-boxes"  # a plain build of boxes reads no outline
    checked = 0
    for seed in range(2):
        out = tmp_path / f"out{seed}"
        eager.build(scene(tmp_path / f"in{seed}", seed), out, targets=targets, min_visible=0, **BUILDS[name])
        checked += sum(check_record(record, keeps_every_object=True) for record in shardwright.read(out))
    assert checked >= 5


@pytest.mark.slow
@pytest.mark.parametrize("targets", ["oriented-boxes", "instances", "instances,oriented-boxes"])
def test_the_crops_of_read_and_load(tmp_path, targets):
    checked = 0
    for seed in range(3):
        out = tmp_path / f"out{seed}"
        eager.build(scene(tmp_path / f"in{seed}", seed), out, targets=targets, min_visible=0)
        (record,) = shardwright.read(out, resize="80x130", fit="crop")
        ((_, loaded),) = shardwright.load(out, resize="80x130", fit="crop", box_format="rel_xyxy", batch_size=None)
        np.testing.assert_allclose(loaded["boxes"], np.column_stack([record[key] for key in keys.BOX]), atol=1e-4)
        if "corners" in loaded:
            np.testing.assert_allclose(np.ravel(loaded["corners"][..., 1]), record[keys.CORNER_Y], atol=1e-4)
        if "instances" in targets:
            checked += check_record(record, keeps_every_object=False)
        elif record[keys.CLASS_ID][:1].tolist() == [1]:  # of the others, only a rectangle around them is stored
            pixels = record["image/encoded"][..., 0] > 127
            check_box(np.array([record[key][0] for key in keys.BOX]) * (80, 130, 80, 130), pixels, pixels)
            check_corners(np.c_[record[keys.CORNER_X][:4], record[keys.CORNER_Y][:4]] * (80, 130), pixels, 2)
            checked += 1
    assert checked >= 2


def test_shapely_is_not_imported_for_boxes_or_for_outlines_that_stay_whole():
    program = """
import sys
from shardwright.core.geometry import Geometry
from shardwright.features.placing import Placer
from shardwright.features.shapes import Shape
from shardwright.labels.annotations.shapes import outlined

placer = Placer(Geometry.of([[2, 0, 0], [0, 2, 0]], (50, 50), (100, 100)), False, 0)
for shape in (Shape("a", 1, (-5, 5, 20, 20)), outlined("a", 1, [5, 5, 20, 6, 19, 20, 4, 18])):
    placer.move(shape, False)
assert "shapely" not in sys.modules
placer.move(outlined("a", 1, [-5, 5, 20, 6, 19, 20]), False)
assert "shapely" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
