"""Large pictures go in strips, which must not show, and within a cap on memory."""

import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
from isal import isal_zlib

from shardwright import ShardwrightError
from shardwright.core.rejects import Reject
from shardwright.images import encode, image, limits, orientation, png, resize
from shardwright.images.load import ImageLoader
from shardwright.options.images import FITS, ImageOptions
from tests.helpers import photo, saved

NOISE = np.random.default_rng(0).integers(0, 256, (97, 131, 4), np.uint8)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems ignore the cap")


def load(data, needs_pixels=True, **options):
    return ImageLoader(ImageOptions(**options)).load(data, needs_pixels)


def png_file(width, height, bands, packed, interlace=0):
    def chunk(kind, content):
        return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)

    header = struct.pack(">IIBBHB", width, height, 8, {3: 2, 4: 6}[bands], 0, interlace)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", packed) + chunk(b"IEND", b"")


def interlaced(pixels):
    """Each row is stated as its difference from the one above."""
    passes = (pixels[top::down, left::across] for left, top, across, down in png._ADAM7)
    rows = (b"\2" + row.tobytes() for part in passes for row in np.diff(part, axis=0, prepend=np.uint8(0)))
    return png_file(pixels.shape[1], pixels.shape[0], 3, zlib.compress(b"".join(rows)), interlace=1)


def treat_all_as_large(monkeypatch):
    for module in (
        "limits",
        "resize",
        "orientation",
    ):
        monkeypatch.setattr(f"shardwright.images.{module}.LARGE", 0)
    monkeypatch.setattr(limits, "STRIP", 2000)
    monkeypatch.setattr(png, "_STRIP_BYTES", 1)
    monkeypatch.setattr(png, "_PIECE_BYTES", 100)


@pytest.mark.parametrize("depth", [1, 3])
def test_strips_change_no_pixel_of_a_resize_or_a_turn(depth, monkeypatch):
    picture = image.Image("f").with_pixels(NOISE[..., :depth])
    targets = [(20, 20), (50, 13), (131, 40), (40, 97), (200, 300)]

    def results():
        resized = [resize.resize_image(picture, target, fit).pixels for target in targets for fit in FITS]
        return [pixels.tobytes() for pixels in resized + [orientation.upright(picture.pixels, n) for n in range(1, 9)]]

    whole = results()
    treat_all_as_large(monkeypatch)
    assert results() == whole


def test_strips_change_no_pixel_of_a_decode(monkeypatch):
    image = photo(0, 70, 90)
    files = [saved(image.convert(mode), "PNG") for mode in ("1", "L", "RGB", "RGBA")]
    files += [saved(image.quantize(4), format, transparency=1) for format in ("PNG", "GIF")]
    files += [bytes(imagecodecs.png_encode(values)) for values in (NOISE, NOISE.astype(np.uint16) * 201)]
    files += [interlaced(NOISE[..., :3])]
    files += [bytes(imagecodecs.tiff_encode(NOISE[..., :3].astype(np.uint16) * 201))]

    def results():
        return [(load(data).pixels.tobytes(), load(data, False).conversion) for data in files]

    whole = results()
    treat_all_as_large(monkeypatch)
    assert results() == whole


@pytest.mark.parametrize("side", [14000, 20000], ids=["within --max-pixels", "over it"])
def test_a_jpeg_too_large_for_a_record_mentions_resize(side):
    data = saved(photo(0))
    frame = data.index(b"\xff\xc0")
    with pytest.raises(Reject, match="--resize"):
        load(data[: frame + 5] + struct.pack(">HH", side, side) + data[frame + 9 :])


def test_no_memory_for_resizing_or_encoding_is_an_error_that_names_the_file():
    endless = image.Image("big.png").with_pixels(np.broadcast_to(np.uint8(0), (2**24, 2**24, 3)))
    with pytest.raises(ShardwrightError, match=r"Memory ran out while encoding big\.png"):
        encode.encode_image(endless, "tensor", 95)
    with pytest.raises(ShardwrightError, match=r"Memory ran out while resizing big\.png"):
        resize.resize_image(endless, (2**24, 2**23), "stretch")


def write_png(path, width, height, colour):
    stream, rows = isal_zlib.compressobj(), (b"\0" + bytes(colour) * width) * 100
    packed = b"".join(stream.compress(rows) for _ in range(height // 100)) + stream.flush()
    path.write_bytes(png_file(width, height, len(colour), packed))
    return path


CAPPED = """
import resource, sys
from shardwright import ShardwrightError
from shardwright.images.encode import encode_image
from shardwright.images.load import ImageLoader
from shardwright.images.resize import resize_image
from shardwright.options.images import ImageOptions

path, megabytes, options = sys.argv[1], int(sys.argv[2]), ImageOptions(resize=sys.argv[3] or None)
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + megabytes * 10**6
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    picture = ImageLoader(options).load(open(path, "rb").read(), False, path)
    picture = resize_image(picture, options.resize, "crop") if options.resize else picture
    print(picture.width, picture.pixels is not None and picture.pixels[-1, -1].tolist())
    encode_image(picture, "original", 95)
except ShardwrightError as error:
    print(error)
"""


def capped(path, megabytes, resize=""):
    done = subprocess.run([sys.executable, "-c", CAPPED, path, str(megabytes), resize], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@on_linux
def test_no_memory_for_loading_is_an_error_that_names_the_file(tmp_path):
    path = write_png(tmp_path / "big.png", 6000, 5000, (1, 2, 3))
    assert capped(path, 50, "64").startswith(f"Memory ran out while loading {path}.")
    assert capped(path, 50) == "6000 False"


@on_linux
@pytest.mark.services
@pytest.mark.parametrize(
    ("height", "colour", "resize", "megabytes", "printed"),
    [
        (12500, (9, 8, 7), "256", 750, "256 [9, 8, 7]"),
        (2500, (0, 0, 0, 128), "256", 400, "256 [127, 127, 127]"),
        (2500, (9, 8, 7, 255), "", 400, "16000 [9, 8, 7]"),
        (2500, (0, 0, 0, 128), "", 350, "16000 [127, 127, 127]"),
    ],
)
def test_large_pngs_fit_under_a_cap(tmp_path, height, colour, resize, megabytes, printed):
    assert capped(write_png(tmp_path / "big.png", 16000, height, colour), megabytes, resize) == printed
