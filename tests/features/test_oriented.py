"""An oriented box stays on its object, whatever moves the pixels."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.dry import Dry
from tests.helpers import make_files, saved

SIZE, CENTRE, SIDES, DEGREES = (160, 120), np.array([84, 56]), np.array([60, 16]), 30
COS, SIN = np.cos(np.radians(DEGREES)), np.sin(np.radians(DEGREES))
CORNERS = CENTRE + (np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * SIDES / 2) @ np.array([[COS, SIN], [-SIN, COS]])
LABELS = {
    "YOLO": {"a.txt": "0 " + " ".join(f"{each:.6f}" for each in (CORNERS / SIZE).ravel())},
    "DOTA": {"a.txt": "gsd:0.1\n" + " ".join(f"{each:.2f}" for each in CORNERS.ravel()) + " ship 0"},
    "CVAT": {
        "annotations.xml": '<annotations><version>1.1</version><image id="0" name="a.png" width="160" height="120">'
        f'<box label="ship" xtl="54" ytl="48" xbr="114" ybr="64" rotation="{DEGREES}"/></image></annotations>'
    },
}


def filled(corners, size):
    large = Image.new("L", (4 * size[0], 4 * size[1]))
    ImageDraw.Draw(large).polygon((4 * corners - 0.5).ravel().tolist(), 255)
    return large.resize(size, Image.Resampling.BOX)


@pytest.mark.parametrize("format", LABELS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"resize": 128},
        {"resize": "100x200", "fit": "stretch"},
        {"augment": "flip=1"},
        {"augment": "vflip=1,rotate=40", "resize": 200},
        {"augment": "rotate=90:90"},
    ],
)
def test_the_corners_follow_the_pixels(tmp_path, format, options):
    source = make_files(tmp_path, {"a.png": saved(filled(CORNERS, SIZE), "PNG")} | LABELS[format])
    record = Dry(source, **options).record("a.png", copy=int("augment" in options))
    size = record.pixels.shape[1::-1]
    corners = np.c_[record.values["corners/x"], record.values["corners/y"]] * size
    drawn, seen = np.asarray(filled(corners, size)) > 127, record.pixels[..., 0] > 127
    assert (drawn & seen).sum() > 0.93 * (drawn | seen).sum()
    np.testing.assert_allclose(record.boxes[0], [*corners.min(axis=0), *corners.max(axis=0)], atol=1.5)
