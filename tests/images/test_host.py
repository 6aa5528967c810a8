"""Living in another program: its libraries' settings, and its own changes to a Picture."""

import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageFile

from shardwright import UsageError
from shardwright.core.rejects import Reject
from shardwright.images.augment import Draw, augment_image
from shardwright.images.encode import decode_stored, encode_image
from shardwright.images.load import ImageLoader
from shardwright.images.resize import resize_image
from shardwright.options.augmentations import parse_augmentations
from shardwright.options.images import ImageOptions
from shardwright.transforms.picture import Picture
from tests.helpers import difference, photo, saved

PHOTO = photo(0)
FILES = [saved(PHOTO, format) for format in ("JPEG", "PNG", "TIFF", "GIF", "BMP")] + [saved(PHOTO.convert("CMYK"))]


def load(data):
    return Picture("ants/1.jpg").with_image(ImageLoader(ImageOptions()).load(data, True))


def test_the_hosts_settings_change_no_verdict_and_stay_as_they_are(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    filters = list(warnings.filters)

    def judge(data):
        assert load(data).pixels.shape == (36, 48, 3)
        with pytest.raises(Reject, match="truncated"):
            load(data[:-200])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(judge, FILES * 10))
    assert (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, warnings.filters) == (10, True, filters)


def test_opencv_keeps_its_threads():
    before = cv2.getNumThreads()
    cv2.setNumThreads(3)
    threads = cv2.getNumThreads()
    augment_image(load(FILES[0]).as_image(), Draw(parse_augmentations("rotate,blur"), 0, "a", 1))
    after = cv2.getNumThreads()
    cv2.setNumThreads(before)
    assert after == threads


def test_heic_registers_nothing_and_leaves_the_limit(tmp_path):
    pillow_heif.from_pillow(PHOTO).save(tmp_path / "a.heic")
    code = """
import sys, pillow_heif
from PIL import Image
before = Image.MAX_IMAGE_PIXELS, pillow_heif.options.DECODE_THREADS
from shardwright.images.thumbnails import thumbnail_of_file
print(thumbnail_of_file(open(sys.argv[1], "rb").read()).shape, "HEIF" in Image.OPEN)
assert before == (Image.MAX_IMAGE_PIXELS, pillow_heif.options.DECODE_THREADS)
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "a.heic"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(36, 48, 3) False\n", "")


def test_a_loader_does_not_mistake_one_jpeg_for_the_last():
    loader, sizes = ImageLoader(ImageOptions()), [(8, 9), (8, 9), (9, 8), (8, 9)]
    pictures = [loader.load(saved(photo(0, *size)), False) for size in sizes]
    assert [(picture.width, picture.height) for picture in pictures] == sizes


@pytest.mark.parametrize(
    "change",
    [
        lambda picture, pixels: picture._replace(pixels=pixels),
        lambda picture, pixels: picture.with_pixels(pixels, "mine"),
        lambda picture, pixels: Picture(picture.path, pixels=pixels),
    ],
)
@pytest.mark.parametrize("part", [np.s_[::-1], np.s_[:10, :20], np.s_[:10, :20, 0]])
def test_changed_pixels_are_what_is_resized_and_encoded(change, part):
    picture = load(FILES[1])
    wanted = np.atleast_3d(255 - picture.pixels[part])
    changed = change(picture, 255 - picture.pixels[part])
    encoded = encode_image(changed.as_image(), "original", 95)
    assert (encoded.height, encoded.width, encoded.depth) == wanted.shape
    assert difference(decode_stored(encoded.encoded, encoded.format, wanted.shape), wanted) == 0
    assert (
        difference(
            resize_image(changed.as_image(), (4, changed.height), "crop-or-pad").pixels[:, 0],
            wanted[:, changed.width // 2 - 2],
        )
        == 0
    )


def test_other_changes_keep_the_bytes():
    picture = load(FILES[0])
    assert encode_image(picture._replace(label=3, pixels=picture.pixels).as_image(), "original", 95).encoded == FILES[0]


@pytest.mark.parametrize("protocol", [2, 5])
def test_pixels_cannot_be_edited_behind_the_kept_bytes(protocol):
    picture = load(FILES[0])
    for held in (picture, pickle.loads(pickle.dumps(picture, protocol))):
        assert held.data == FILES[0]
        with pytest.raises(ValueError, match="read-only"):
            held.pixels[0, 0] = 0


@pytest.mark.parametrize(
    ("pixels", "hint"),
    [
        (np.zeros((4, 4, 3)), "astype"),
        (np.zeros((4, 4), np.int64), "astype"),
        *((np.zeros(shape, np.uint8), "height, width") for shape in [(3, 8, 8), (8, 8, 4), (1, 8, 8, 3), (0, 8), 5]),
    ],
)
def test_unusable_pixels_are_refused_at_once(pixels, hint):
    picture = load(FILES[0])
    with pytest.raises(UsageError, match=f"ants/1.jpg.*{hint}"):
        picture._replace(pixels=pixels)
    with pytest.raises(UsageError, match=f"ants/1.jpg.*{hint}"):
        picture.with_pixels(pixels, "mine")
