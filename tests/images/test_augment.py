import colorsys

import numpy as np
import pytest
from PIL import ImageEnhance, ImageFilter

from shardwright import ShardwrightError
from shardwright.images import augment, image
from shardwright.images.augment import Draw
from shardwright.options.augmentations import AMOUNTS, parse_augmentations
from tests.helpers import difference, photo

IMAGE = photo(0, 60, 40)
PIXELS = np.asarray(IMAGE)


def augmented(steps, pixels=PIXELS, name="a.jpg", copy=1, seed=0):
    draw = Draw(parse_augmentations(steps), seed, name, copy)
    return augment.augment_image(image.Image("/anywhere").with_pixels(pixels), draw).pixels


@pytest.mark.parametrize("name", AMOUNTS)
@pytest.mark.parametrize("depth", [1, 3])
def test_each_draws_from_the_seed_the_path_and_the_copy(name, depth):
    pixels = np.ascontiguousarray(PIXELS[..., :depth])
    for varied in ("seed", "copy", "name"):
        values = [f"{number}.jpg" if varied == "name" else number for number in range(1, 12)]
        draws, again = ([augmented(name, pixels, **{varied: value}) for value in values] for _ in range(2))
        assert np.array_equal(draws, again)
        assert {(draw.shape, draw.dtype.name) for draw in draws} == {(pixels.shape, "uint8")}
        assert (len({draw.tobytes() for draw in draws}) > 1) == (depth == 3 or name not in ("hue", "saturation"))
    assert augmented(name, pixels[:1, :1].copy()).shape == (1, 1, depth)


@pytest.mark.parametrize(
    ("steps", "expected", "tolerance"),
    [
        ("flip=1", PIXELS[:, ::-1], 0),
        ("vflip=1", PIXELS[::-1], 0),
        ("rotate=180:180", PIXELS[::-1, ::-1], 0),
        ("flip=1,vflip=1,rotate=180:180", PIXELS, 0),
        ("zoom=0.5:0.5,zoom=2:2", PIXELS, 0),  # two resamplings would lose the border
        ("shift=0.1:0.1", np.pad(PIXELS, ((4, 0), (6, 0), (0, 0)), "edge")[:40, :60], 0),
        ("crop=1:1", PIXELS, 0),
        ("zoom=0.5:0.5", IMAGE.resize((60, 40), 2, (15, 10, 45, 30)), 0.6),
        ("brightness=1.3:1.3", ImageEnhance.Brightness(IMAGE).enhance(1.3), 0.6),
        ("contrast=0.5:0.5", ImageEnhance.Contrast(IMAGE).enhance(0.5), 0.6),
        ("saturation=0.3:0.3", ImageEnhance.Color(IMAGE).enhance(0.3), 0.6),
        ("blur=2:2", IMAGE.filter(ImageFilter.GaussianBlur(2)), 1.5),
    ],
)
def test_fixed_amounts_give_known_pictures(steps, expected, tolerance):
    assert difference(augmented(steps), expected) <= tolerance


def test_rotation_is_anticlockwise_and_shear_slants_rows():
    square = np.ascontiguousarray(PIXELS[:39, :39])
    assert difference(augmented("rotate=90:90", square), np.rot90(square)) == 0
    assert difference(augmented("shear=45:45", square)[24, :30], square[24, 5:35]) == 0


def test_hue_noise_and_erase_by_their_measures():
    red = np.full((50, 50, 3), (200, 80, 80), np.uint8)
    assert colorsys.rgb_to_hsv(*augmented("hue=0.3333:0.3333", red)[0, 0] / 255)[0] == pytest.approx(1 / 3, abs=0.01)
    assert (augmented("noise=10:10", red) - red.astype(float)).std() == pytest.approx(10, abs=0.5)
    assert (augmented("erase=0.25:0.25", red) == 0).mean() == pytest.approx(0.25, abs=0.02)


def test_a_crop_shows_its_share_of_the_area():
    ramps = np.dstack([*np.meshgrid(np.arange(200), np.arange(200)), np.zeros((200, 200))]).astype(np.uint8)
    for copy in range(1, 20):
        cropped = augmented("crop=0.25:0.25", ramps, copy=copy)
        assert int(np.ptp(cropped[..., 0])) * int(np.ptp(cropped[..., 1])) / 199**2 == pytest.approx(0.25, abs=0.01)


def test_copy_zero_is_plain():
    assert augmented("rotate=90:90", copy=0) is PIXELS


@pytest.mark.parametrize(
    "function", [lambda pixels, rng: pixels / 255, lambda pixels, rng: None, lambda pixels, rng: 1 / 0]
)
def test_a_faulty_function_is_named_with_the_file(function):
    with pytest.raises(ShardwrightError, match=r"<lambda> .*/anywhere"):
        augmented(function)
