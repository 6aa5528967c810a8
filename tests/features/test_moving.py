"""Shapes are painted, go through a build's own steps, and are found again in the pixels."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco
from pycocotools import mask as coco_mask
from scipy.ndimage import binary_erosion, distance_transform_edt

from shardwright.core.errors import ShardwrightError
from shardwright.features import cutting
from shardwright.images.library_settings import no_warnings
from shardwright.options.images import FITS
from tests.dry import Dry
from tests.helpers import make_files, saved

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
GEOMETRIC_EFFECTS = ["flip", "vflip", "rotate=40", "zoom=0.7:1.4", "shift=0.2", "shear=15", "crop=0.5"]
SKELETON = ["left_ear", "right_ear"]


def filled(polygon, width, height):
    return coco.decode(coco.merge(coco.frPyObjects([polygon], height, width)))


def extent(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def scene(folder, rng, orientation):
    """A red octagon given as a polygon, a green rectangle as a box alone, and a blue square as runs."""
    width, height = int(rng.integers(150, 200)), int(rng.integers(100, 140))
    x, y = rng.uniform(40, width - 40), rng.uniform(35, height - 35)
    angles = np.arange(8) * np.pi / 4 + rng.random()
    polygon = np.c_[x + 30 * np.cos(angles), y + 22 * np.sin(angles)].round(2).ravel().tolist()
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[..., 0] = 255 * filled(polygon, width, height)
    left, top = int(rng.integers(0, width - 50)), int(rng.integers(0, height - 30))
    pixels[top : top + 30, left : left + 50, 1] = pixels[top : top + 30, left : left + 30, 2] = 255
    runs = coco.encode(np.asfortranarray(pixels[..., 2] // 255))
    ears = [left + 8, top + 15, 2, left + 40, top + 15, 1]  # the left one is on blue, the right one is not
    annotations = [
        {"segmentation": [polygon]},
        {"bbox": [left, top, 50, 30], "keypoints": ears},
        {"bbox": [left, top, 30, 30], "segmentation": runs | {"counts": runs["counts"].decode()}},
    ]
    document = {
        "images": [{"id": 1, "file_name": "a.png", "width": width, "height": height}],
        "annotations": [each | {"id": at, "image_id": 1, "category_id": at + 1} for at, each in enumerate(annotations)],
        "categories": [{"id": at + 1, "name": name, "keypoints": SKELETON} for at, name in enumerate("rgb")],
    }
    exif = Image.Exif()
    exif[274] = orientation
    mask = saved(Image.fromarray(pixels[..., 0] // 255 * 7), "PNG")
    make_files(
        folder,
        {"a.png": saved(Image.fromarray(pixels), "PNG", exif=exif), "_annotations.coco.json": json.dumps(document)},
    )
    return mask


def is_near(one, other):
    """Whether each mask's pixels lie within a pixel and a half of the other's."""
    return all(distance_transform_edt(~a)[b].max(initial=0) <= 1.5 for a, b in ((one, other), (other, one)))


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.sampled_from(FITS),
    st.tuples(st.integers(90, 170), st.integers(90, 170)),
    st.lists(st.sampled_from(GEOMETRIC_EFFECTS), min_size=1, unique=True),
    st.sampled_from([1, 5, 6, 7, 8]),  # the size in the annotations shows these to be of the stored picture
)
def test_annotations_are_where_the_pixels_went(tmp_path_factory, seed, fit, size, moves, orientation):
    folder = tmp_path_factory.mktemp("scene")
    mask = scene(folder / "in", np.random.default_rng(seed), orientation)
    options = {"resize": size, "fit": fit, "augment": moves, "seed": seed}
    record = Dry(folder / "in", targets="instances,keypoints", min_visible=0.4, **options).record("a.png", copy=1)
    assert len(record.names) + len(record.dropped) == 3
    for name, box, instance in zip(record.names, record.boxes, record.masks, strict=True):
        painted = record.pixels[..., "rgb".index(name)] > 127
        assert np.abs(extent(painted) - box).max() <= 1.5
        assert set(np.unique(instance)) <= {0, 1} and is_near(painted, instance > 0)
    height, width, _ = record.pixels.shape
    points = zip(*(record.values[f"keypoint/{key}"] for key in ("x", "y", "visibility")), strict=True)
    for x, y, visibility in points:
        if visibility and min(x, y) > 0.03 and max(x, y) < 0.97:
            _, green, blue = record.pixels[int(y * height), int(x * width)]
            assert (green > 60, blue > 60) == (True, visibility == 2)
    masks = make_files(folder / "masks", {"a.png": mask})
    (classes,) = Dry(folder / "in", annotations=masks, **options).record("a.png", copy=1).masks
    assert set(np.unique(classes)) <= {0, 7, 255} and is_near(record.pixels[..., 0] > 127, classes == 7)
    assert record.pixels[binary_erosion(classes == 255, iterations=2)].sum() == 0


def test_a_flip_swaps_left_and_right(tmp_path):
    scene(tmp_path, np.random.default_rng(0), 1)
    dry = Dry(tmp_path, targets="keypoints", augment="flip=1")
    plain, flipped = (dry.record("a.png", copy).values for copy in (0, 1))
    assert flipped["keypoint/text"][2:4] == [b"left_ear", b"right_ear"] and flipped["keypoint/num"] == [0, 2, 0]
    assert flipped["keypoint/visibility"][2:4] == [1, 2]
    assert flipped["keypoint/x"][2:4] == pytest.approx([1 - x for x in plain["keypoint/x"][3:1:-1]], abs=1e-6)


@pytest.mark.parametrize(
    ("size", "box"),
    [((20, 40), [2, 4, 8, 10]), ((40, 20), [10, 2, 16, 8]), ((0, 0), [2, 4, 8, 10])],
)
def test_the_stated_size_tells_whether_boxes_are_of_the_upright_picture(tmp_path, size, box):
    exif = Image.Exif()
    exif[274] = 6
    edges = "<xmin>2</xmin><ymin>4</ymin><xmax>8</xmax><ymax>10</ymax>"
    xml = "<annotation><size><width>{}</width><height>{}</height></size>".format(*size)
    xml += f"<object><name>a</name><bndbox>{edges}</bndbox></object></annotation>"
    record = Dry(make_files(tmp_path, {"a.jpg": saved(Image.new("RGB", (40, 20)), exif=exif), "a.xml": xml})).record(
        "a.jpg"
    )
    assert record.boxes == [box]


def test_a_function_that_crops_is_refused(tmp_path):
    scene(tmp_path, np.random.default_rng(0), 1)
    with pytest.raises(ShardwrightError, match="annotations cannot follow"):
        Dry(tmp_path, augment=lambda pixels, rng: pixels[1:]).record("a.png", copy=1)


def test_polygons_are_filled_as_pycocotools_fills_the_whole_picture():
    rng = np.random.default_rng(0)
    for _ in range(300):
        polygons = [(rng.uniform(-15, 50, 2) + rng.uniform(0, 20, (5, 2))).round(1) for _ in range(rng.integers(1, 3))]
        with no_warnings():
            whole = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects([p.ravel() for p in polygons], 40, 60)))
        assert np.array_equal(cutting.filled(polygons, (60, 40)), whole)
