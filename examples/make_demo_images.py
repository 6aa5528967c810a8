"""Draws a small image set to try Shardwright on: python examples/make_demo_images.py FOLDER

Three shapes in random colours, in one folder per class, with the dirt that real datasets have.
"""

import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

SHAPES = ("circle", "square", "triangle")


def draw(shape: str, rng: random.Random) -> Image.Image:
    width, height = rng.randint(96, 160), rng.randint(96, 160)
    image = Image.new("RGB", (2 * width, 2 * height), tuple(rng.randint(10, 80) for _ in range(3)))
    radius = rng.uniform(0.55, 0.8) * min(width, height)
    centre = (width + rng.uniform(-14, 14), height + rng.uniform(-14, 14))
    colour = tuple(rng.randint(120, 255) for _ in range(3))
    if shape == "circle":
        ImageDraw.Draw(image).circle(centre, radius, colour)
    else:
        sides = 4 if shape == "square" else 3
        ImageDraw.Draw(image).regular_polygon((centre, radius), sides, rng.uniform(-10, 10), colour)
    return image.reduce(2)


def make_demo_images(folder: Path, per_class: int = 100) -> None:
    rng = random.Random(0)
    for shape in SHAPES:
        (folder / shape).mkdir(parents=True, exist_ok=True)
        for number in range(per_class):
            draw(shape, rng).save(folder / shape / f"{number:03d}.{'png' if number % 10 == 9 else 'jpg'}")
    (folder / "circle/failed-download.jpg").write_text("<html><body>404 Not Found</body></html>\n")
    (folder / "square/cut-short.jpg").write_bytes((folder / "square/000.jpg").read_bytes()[:-300])
    (folder / "notes.txt").write_text("Not an image, so it is ignored.\n")


if __name__ == "__main__":
    make_demo_images(Path(sys.argv[1]))
