import gzip
import io
import random

import pytest

from shardwright.containers.compression import decompressing
from shardwright.containers.salvage import LostRange, find_frame_header, salvage_frames
from tests.containers.test_records import framed


def salvaged(data, compression="none", **settings):
    stream = decompressing(io.BytesIO(data), compression, carefully=True)
    return list(salvage_frames(stream, is_inflated=compression != "none", **settings))


def some_records(rng):
    fillings = (rng.randbytes, bytes, lambda size: (b"\1" + bytes(7)) * (size // 8))
    sizes = [0, 1, 9, 200, 4090, 30_000]
    return [b"%d" % number * bool(size := rng.choice(sizes)) + rng.choice(fillings)(size) for number in range(12)]


@pytest.mark.parametrize("seed", range(4))
def test_every_byte_is_in_a_sound_record_or_a_lost_range_and_no_sound_record_is_lost(seed):
    rng = random.Random(seed)
    for _ in range(100):
        records = some_records(rng)
        frames, sound = [framed([record]) for record in records], list(records)
        for at in rng.sample(range(12), rng.choice([1, 2, 4])):
            frame, place = bytearray(frames[at]), rng.choice([1, 3, 9, 12, rng.randrange(1, len(frames[at]) - 1)])
            if (harm := rng.choice(["flip", "insert", "cut"])) == "flip":
                frame[place] ^= 1 << rng.randrange(8)
            else:
                frame[place:] = b"" if harm == "cut" else b"\xee" * rng.choice([3, 5000]) + frame[place:]
            frames[at], sound[at] = bytes(frame), None
        expected, offset = [], 0
        for frame, record in zip(frames, sound, strict=True):
            start = expected.pop()[0] if record is None and expected and isinstance(expected[-1], tuple) else offset
            offset += len(frame)
            expected.append((start, offset) if record is None else record)
        assert [each[:2] if isinstance(each, LostRange) else each for each in salvaged(b"".join(frames))] == expected


def test_a_header_is_found_at_any_place_and_of_any_length():
    for size in (0, 1, 300, 70_000, 17_000_000):
        header = framed([bytes(size)])[:12]
        assert [find_frame_header(b"\1" * gap + header) for gap in range(5)] == list(range(5))
    assert find_frame_header(bytes(100)) is None
    for gap in range(4080, 4110):
        assert salvaged(b"x" * gap + framed([b"a"])) == [LostRange(0, gap, "the length fails its CRC"), b"a"]


def test_records_inside_a_damaged_record_are_not_taken_for_its_neighbours():
    data = bytearray(framed([b"pad" + framed([b"inner"]), b"outer"]))
    data[13] ^= 1
    assert salvaged(bytes(data)) == [LostRange(0, 40, "the data fails its CRC"), b"outer"]


def test_a_compressed_stream_gives_all_that_lies_before_its_fault():
    records = [b"%d" % number for number in range(500)]
    packed = gzip.compress(plain := framed(records))
    assert salvaged(packed * 2, "gzip") == records * 2
    for damaged in (packed[:-8] + bytes(8), packed[:-3]):
        *found, lost = salvaged(damaged, "gzip")
        assert (found, lost[:2]) == (records, (len(plain), None))
    assert salvaged(gzip.compress(b"junk" + plain), "gzip")[1:] == records


def test_an_inflated_stream_is_neither_held_nor_searched_past_the_limit():
    first, lost = salvaged(gzip.compress(framed([b"a", bytes(5000), b"b"])), "gzip", longest=4999)
    assert (first, lost.start, lost.is_refused) == (b"a", 17, True)
    assert salvaged(gzip.compress(bytes(50_000) + framed([b"a"])), "gzip", longest=5000)[0][:2] == (0, None)
