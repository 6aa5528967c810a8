"""What ISA-L compresses must not depend on where in memory it runs."""

import io
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from shardwright.containers.compression import compressing, deflated
from shardwright.features.mask_files import decode_mask, encode_mask

THREADS = 400


def test_small_masks_get_the_same_bytes_on_every_stack():
    masks = [np.random.default_rng(seed).integers(0, 2, (6 + seed, 8), np.uint8) for seed in range(8)]
    together = threading.Barrier(THREADS)  # so that each thread has a stack of its own

    def encode_all(_):
        together.wait()
        return tuple(map(encode_mask, masks))

    with ThreadPoolExecutor(THREADS) as pool:
        (encoded,) = set(pool.map(encode_all, range(THREADS)))
    assert all(np.array_equal(decode_mask(data), mask) for data, mask in zip(encoded, masks, strict=True))


@pytest.mark.parametrize("piece", [1, 3, 8, 1000])
def test_a_stream_begins_with_a_block_that_is_too_short_for_the_fast_loop(piece):
    data = bytes(range(250)) * 4
    with compressing(file := io.BytesIO(), "zlib") as stream:
        for start in range(0, len(data), piece):
            stream.write(data[start : start + piece])
    first, flush, _ = file.getvalue().partition(b"\0\0\xff\xff")
    assert zlib.decompressobj().decompress(first + flush) == data[:8] and zlib.decompress(file.getvalue()) == data


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 2, 2), (300, 200, 3)])
def test_arrays_of_any_size_come_back(shape):
    pixels = np.random.default_rng(0).integers(-9, 9, shape, np.int16)
    assert zlib.decompress(deflated(pixels.data)) == pixels.tobytes()
