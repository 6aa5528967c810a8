"""A ShardWriter loop on each core. With CHECK=1 it decodes each JPEG as Shardwright does, at an eighth of its size."""

import multiprocessing
import os

import webdataset
from common import OUTPUT, labelled_files

CORES, FILES = len(os.sched_getaffinity(0)), labelled_files()


def write(core: int) -> None:
    if is_checked := os.environ.get("CHECK"):
        import simplejpeg
    with webdataset.ShardWriter(f"{OUTPUT}/train-{core}-%05d.tar", maxsize=200e6, encoder=False, verbose=0) as sink:
        for number in range(core, len(FILES), CORES):
            path, label = FILES[number]
            with open(path, "rb") as file:
                data = file.read()
            if is_checked:
                simplejpeg.decode_jpeg(data, "GRAY", min_factor=8, min_height=1, min_width=1, strict=True)
            sink.write({"__key__": f"{number:08d}", "jpg": data, "cls": b"%d" % label})


with multiprocessing.Pool(CORES) as pool:
    pool.map(write, range(CORES))
