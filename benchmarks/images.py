"""Makes photograph-like JPEGs: python -m benchmarks.images FOLDER COUNT [WIDTHxHEIGHT]"""

import functools
import io
import multiprocessing
import os
import sys
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import simplejpeg

CLASSES = 100


@functools.cache
def _scenery(side: int) -> np.ndarray:
    """Noise whose strength falls with its frequency, as a photograph's does."""
    rng, scene = np.random.default_rng(0), np.zeros((side, side, 3), np.float32)
    for cell in (2, 4, 8, 16, 32, 64, 128, 256):
        cells = (side // cell + 1,) * 2
        layer = rng.standard_normal((*cells, 1), np.float32) + 0.4 * rng.standard_normal((*cells, 3), np.float32)
        scene += cv2.resize(layer, (side, side), interpolation=cv2.INTER_CUBIC) * 9 * cell**0.15
    return np.clip(scene + 120 + 6 * rng.standard_normal((side, side, 1), np.float32), 0, 255).astype(np.uint8)


def photograph(number: int, width: int, height: int) -> bytes:
    rng = np.random.default_rng(number)
    if number % 4 == 3:
        width, height = height, width
    scene = _scenery(max(2048, max(width, height) + 200))
    top, left = rng.integers(len(scene) - height), rng.integers(len(scene) - width)
    pixels = scene[top : top + height, left : left + width].copy()
    for _ in range(4):
        centre = int(rng.integers(width)), int(rng.integers(height))
        axes = int(rng.integers(width // 5)), int(rng.integers(height // 5))
        cv2.ellipse(pixels, centre, axes, rng.uniform(0, 180), 0, 360, rng.uniform(0, 255, 3).tolist(), -1)
    is_camera_sized = width * height > 2e6
    return simplejpeg.encode_jpeg(pixels, 85 if is_camera_sized else 95, colorsubsampling="420")


def _write(folder: Path, size: tuple[int, int], number: int) -> None:
    (folder / f"class{number % CLASSES:03d}/{number:07d}.jpg").write_bytes(photograph(number, *size))


def make_images(folder: Path, count: int, size: tuple[int, int] = (500, 375)) -> Path:
    """Does nothing if the folder is there."""
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        for label in range(min(count, CLASSES)):
            (partial / f"class{label:03d}").mkdir(parents=True, exist_ok=True)
        with multiprocessing.Pool() as pool:
            pool.map(functools.partial(_write, partial, size), range(count))
        partial.rename(folder)
    return folder


def list_images(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*/*") if path.suffix.lower() in (".jpg", ".jpeg"))


def link_images(source: Path, folder: Path, count: int) -> Path:
    """A set of `count` links to the images of another, which are repeated if there are too few."""
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        images = sorted(list_images(source), key=lambda path: path.name)
        for number in range(count):
            image = images[number % len(images)]
            link = partial / image.parent.name / f"{number:07d}.jpg"
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.is_symlink():
                os.symlink(image.resolve(), link)
        partial.rename(folder)
    return folder


def with_faults(source: Path, folder: Path) -> Path:
    """Links to the images of another set, of which 1% are cut short and 1% are CMYK."""
    if not folder.exists():
        linked = link_images(source, folder.with_name(f"{folder.name}.links"), len(list_images(source)))
        for number, path in enumerate(list_images(linked)[::50]):
            data = path.read_bytes()
            path.unlink()
            if number % 2:
                PIL.Image.open(io.BytesIO(data)).convert("CMYK").save(path, quality=95)
            else:
                path.write_bytes(data[: len(data) // 2])
        linked.rename(folder)
    return folder


if __name__ == "__main__":
    sides = tuple(map(int, sys.argv[3].split("x"))) if sys.argv[3:] else (500, 375)
    make_images(Path(sys.argv[1]), int(sys.argv[2]), sides)
