"""Marks are painted and sent through the pixel code. They must be found where the Geometry says."""

import io

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from shardwright.core.geometry import Geometry
from shardwright.images.augment import Draw, augment_geometry, augment_image
from shardwright.images.effects import GEOMETRIC_EFFECTS
from shardwright.images.load import ImageLoader
from shardwright.images.masks import move_mask
from shardwright.images.orientation import orientation_geometry
from shardwright.images.resize import fit_geometry, resize_image
from shardwright.options.augmentations import parse_augmentations
from shardwright.options.images import FITS, ImageOptions
from tests.helpers import saved

STEPS = ["flip=1", "vflip=1", "rotate=180", "zoom=0.6:1.4", "shift=0.2", "shear=25", "crop=0.5"]


def stored(pixels, orientation, format):
    exif, file = Image.Exif(), io.BytesIO()
    exif[274] = orientation
    if format != "HEIF":
        return saved(Image.fromarray(pixels), format, exif=exif)
    pillow_heif.encode("RGB", pixels.shape[1::-1], pixels.tobytes(), file, exif=exif.tobytes())
    return file.getvalue()


def transformed(pixels, orientation, target, fit, steps, seed, format="PNG"):
    data, steps = stored(pixels, orientation, format), parse_augmentations(steps)
    loaded = ImageLoader(ImageOptions(resize=target, fit=fit)).load(data, True)
    geometry = orientation_geometry(pixels.shape[1::-1], loaded.orientation)
    geometry = geometry.then(fit_geometry(geometry.size, target, fit))
    resized = resize_image(loaded, target, fit)
    geometry = geometry.then(augment_geometry(resized.size, draw := Draw(steps, seed, "f", 1)))
    return augment_image(resized, draw, fills=True).pixels, geometry


def centre_of(weights):
    down, across = np.indices(weights.shape) + 0.5
    return np.array([np.average(across, weights=weights), np.average(down, weights=weights)])


def test_every_move_is_tried():
    assert {step.partition("=")[0] for step in STEPS} == set(GEOMETRIC_EFFECTS)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("steps", [*STEPS, ",".join(STEPS), "brightness=1:1"])
def test_marks_are_where_the_geometry_says(fit, steps):
    rng, found = np.random.default_rng(list(f"{fit}{steps}".encode())), 0
    for orientation in range(1, 9):
        size, target = rng.integers(70, 130, 2), tuple(rng.integers(60, 140, 2).tolist())
        marks = (size * rng.uniform(0.3, 0.7, (3, 2))).astype(int)
        pixels = np.zeros((size[1], size[0], 3), np.uint8)
        for channel, (x, y) in enumerate(marks):
            pixels[y - 4 : y + 4, x - 4 : x + 4, channel] = 255
        result, geometry = transformed(pixels, orientation, target, fit, steps, orientation)
        assert result.shape[1::-1] == geometry.size
        for channel, mark in enumerate(marks):
            corners = mark + np.array([(-5, -5), (5, -5), (5, 5), (-5, 5)])
            moved = geometry.move(corners)
            is_kept = (corners >= geometry.window[:2]).all() and (corners <= geometry.window[2:]).all()
            if is_kept and (moved >= 0).all() and (moved <= geometry.size).all():
                found += 1
                assert centre_of(result[..., channel]) == pytest.approx(geometry.move([mark])[0], abs=0.25)
                mask = move_mask(pixels[..., channel], geometry, 0)
                assert centre_of(mask) == pytest.approx(geometry.move([mark])[0], abs=1)
    assert found >= 8


@pytest.mark.parametrize("format", ["JPEG", "TIFF", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_format_reports_the_turn_that_it_got(format, orientation):
    pixels = np.zeros((128, 192, 3), np.uint8)
    pixels[16:48, 32:64] = 255
    result, geometry = transformed(pixels, orientation, (40, 40), "pad", "flip=0", 0, format)
    bright = np.where(result[..., 1] > 20, result[..., 1], 0)
    assert centre_of(bright) == pytest.approx(geometry.move([(48, 32)])[0], abs=0.25)
    assert geometry.is_mirrored == (orientation in (2, 4, 5, 7))


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_zoom_out_does_not_bring_back_what_the_fit_cut_off(fit, orientation):
    white = np.full((21, 90, 3), 255, np.uint8)
    result, geometry = transformed(white, orientation, (64, 50), fit, "zoom=2:2,rotate=20:20", 0)
    mask = move_mask(np.ones((21, 90), np.uint8), geometry, 255)
    assert set(np.unique(mask)) == {1, 255}
    assert result[mask == 1].min() > 50 and result[mask == 255].max() < 205
    assert (mask == 1).sum() == pytest.approx(result[..., 0].sum() / 255, rel=0.03)


def test_the_window_is_in_the_coordinates_of_the_stored_picture():
    turned = orientation_geometry((100, 40), 6)
    assert turned.then(fit_geometry(turned.size, (20, 20), "crop")).window == (30, 0, 70, 40)
    assert turned.then(fit_geometry(turned.size, (33, 21), "pad")).window == (0, 0, 100, 40)


def test_a_mask_keeps_its_ids():
    mask = np.random.default_rng(0).choice(np.uint8([0, 7, 200]), (6, 9))
    assert move_mask(mask, Geometry.identity((9, 6)), 255) is mask
    assert np.array_equal(move_mask(mask, orientation_geometry((9, 6), 8), 255), np.rot90(mask))
    assert np.array_equal(move_mask(mask, fit_geometry((9, 6), (18, 12), "crop"), 255), mask.repeat(2, 0).repeat(2, 1))
    assert np.array_equal(move_mask(mask, fit_geometry((9, 6), (8, 6), "crop-or-pad"), 255), mask[:, :8])
    with pytest.raises(ValueError, match="shape"):
        move_mask(mask.T, Geometry.identity((9, 6)), 255)


def test_geometries_are_values():
    flip = orientation_geometry((9, 6), 2)
    assert flip.then(flip).is_identity and not flip.is_identity
    assert {flip.then(flip), fit_geometry((9, 6), (20, 20), "inside")} == {Geometry.identity((9, 6))}
    assert augment_geometry((9, 6), Draw(parse_augmentations("flip=1"), 0, "f", 0)).is_identity
    assert flip.move(np.empty((0, 2))).shape == (0, 2)
