"""A step that makes several records of one image and a container: one class each.

A class registers itself as it is defined, so each is tried in a process of its own: python -m tests.extensions NAME DIR
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import shardwright
from shardwright.containers.base import Container
from shardwright.containers.framing import MAX_RECORD
from shardwright.converting.expand import Expander
from shardwright.core.geometry import Geometry
from tests.helpers import make_files, photo, saved

HERE = {"beam_args": ["--direct_running_mode=in_memory"]}  # a worker process would not have these classes
NAMES = [f"{kind}/{number}.png" for kind in ("ant", "bee") for number in range(3)]
PHOTOS = {name: np.asarray(photo(seed)) for seed, name in enumerate(NAMES)}


def png(pixels):
    return saved(Image.fromarray(pixels), "PNG")


def built(folder, files, **options):
    """Also verifies and extracts. Returns the result, and the records by name."""
    make_files(folder / "in", files)
    result = shardwright.build(folder / "in", folder / "out", num_shards=2, **HERE, **options)
    verified = shardwright.verify(folder / "out", **HERE)
    records = list(shardwright.read(folder / "out"))
    assert (verified.ok, verified.records) == (True, len(records))
    assert shardwright.extract(folder / "out", folder / "back", **HERE).images == len(records)
    return result, records


def extracted(folder, pattern):
    return {
        path.relative_to(folder / "back").as_posix(): np.asarray(Image.open(path))
        for path in (folder / "back").glob(pattern)
    }


def halves(folder):
    class Halves(Expander):
        name, divides = "half", True

        @classmethod
        def is_wanted(cls, options):
            return True

        def numbers(self, sample, sizes):
            return range(2)

        def apply(self, image, sample):
            return image.with_pixels(np.hsplit(image.decoded(), 2)[sample.number_in(self.name)], "halved")

        def geometry(self, size, sample):
            shift = -sample.number_in(self.name) * size[0] // 2
            return Geometry.of(np.array([[1, 0, shift], [0, 1, 0], [0, 0, 1]]), size, (size[0] // 2, size[1]))

    files = {name.replace("/", ""): png(pixels) for name, pixels in PHOTOS.items()}
    boxes = "".join(f"{name},30,9,42,27,wing\n" for name in files)
    result, records = built(folder, files | {"_annotations.csv": f"filename,xmin,ymin,xmax,ymax,class\n{boxes}"})
    assert (result.written, result.splits["train"]["records"]) == (6, 12)
    assert result.annotations == {"found": 6, "written": 6, "clipped": 0}
    wanted = {half.tobytes(): side for pixels in PHOTOS.values() for side, half in enumerate(np.hsplit(pixels, 2))}
    for record in records:
        assert record["image/object/bbox/xmin"].tolist() == [0.25] * wanted[record["image/encoded"].tobytes()]
    assert {pixels.tobytes() for pixels in extracted(folder, "images/*/*").values()} == wanted.keys()


def container(folder):
    class HexLines(Container):
        name = "hex"

        def write(self, file, records):
            for record in records:
                file.write(record.hex().encode() + b"\n")

        def read(self, file, longest=MAX_RECORD):
            return (bytes.fromhex(line.decode()) for line in file)

    _, records = built(folder, {name: png(pixels) for name, pixels in PHOTOS.items()}, format="hex")
    assert (folder / "out/train-00001-of-00002.hex").read_text().count("\n") == 3
    assert all(np.array_equal(record["image"], PHOTOS[record["filename"].decode()]) for record in records)
    assert shardwright.read(folder / "out")[4]["filename"] == records[4]["filename"]
    assert [int(label) for _, label in shardwright.load(folder / "out")] == [record["label"] for record in records]
    assert all(np.array_equal(PHOTOS[name], pixels) for name, pixels in extracted(folder, "*/*.png").items())
    shardwright.reshard(folder / "out", folder / "plain", **HERE)
    assert [each["filename"] for each in shardwright.read(folder / "plain")] == [each["filename"] for each in records]


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
