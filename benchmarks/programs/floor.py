"""The floor: the same per-image work with the same libraries, in a plain process pool, written once."""

import ctypes
import multiprocessing
import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import simplejpeg
from common import CLASSES, INPUT, SHARDS, SIDE, labelled_files, shard_path
from cykooz_resizer import CropBox

from shardwright.containers.example import serialize
from shardwright.containers.framing import write_frame
from shardwright.images.jpeg_scans import check_for_zeros
from shardwright.images.resize import largest_reduction, resample
from shardwright.storage.local import LocalFolder

DISK = LocalFolder("/")


def make_record(path: str, label: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        data = file.read()
    height, width, _, _ = simplejpeg.decode_jpeg_header(data)
    check_for_zeros(data, 1000)
    if SIDE:
        reduction = largest_reduction((width, height), (SIDE, SIDE), "crop")
        pixels = simplejpeg.decode_jpeg(data, min_height=-(-height // reduction), min_width=-(-width // reduction))
        shown = min(pixels.shape[:2])
        box = CropBox((pixels.shape[1] - shown) / 2, (pixels.shape[0] - shown) / 2, shown, shown)
        resized = np.ascontiguousarray(resample(pixels, (SIDE, SIDE), box))
        data, height, width = simplejpeg.encode_jpeg(resized, 95, "RGB", "420", fastdct=False), SIDE, SIDE
    else:
        simplejpeg.decode_jpeg(data, "GRAY", True, True, 1, 1)
    numbers = {"label": label, "height": height, "width": width, "depth": 3}
    texts = {"image": data, "label_text": CLASSES[label].encode(), "format": b"jpeg"}
    texts["filename"] = path[len(INPUT) + 1 :].encode()
    return serialize(
        [*((k, "bytes", (v,)) for k, v in texts.items()), *((k, "int64", (v,)) for k, v in numbers.items())]
    )


def write_shard(number: int, files: list[tuple[str, int]]) -> None:
    with open(shard_path(number), "wb", buffering=1 << 16) as shard:
        for position, (path, label) in enumerate(files):
            for coming, _ in files[position + 8 : position + 9]:
                DISK.expect(coming[1:])
            write_frame(shard, make_record(path, label))


if __name__ == "__main__":
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # as Shardwright's workers do
        mallopt(-3, 8 << 20)
        mallopt(-1, 64 << 20)
    found = labelled_files()
    with multiprocessing.Pool() as pool:
        pool.starmap(write_shard, [(number, found[number::SHARDS]) for number in range(SHARDS)], chunksize=1)
    if "FLUSH" in os.environ:  # Shardwright ends only when its shards would survive a power cut
        os.sync()
