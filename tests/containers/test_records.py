import io
import struct
import tracemalloc

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from shardwright import UsageError, to_example
from shardwright.containers import framing
from shardwright.containers.compression import compressing, decompressing, detect_compression
from shardwright.containers.example import parse_record
from shardwright.containers.framing import BrokenRecord, read_frames, write_frame
from shardwright.containers.tensor import parse_tensor, serialize_tensor

COMPRESSIONS = ["none", "gzip", "zlib"]
RECORDS = [b"first", b"", bytes(range(256)), b"last" * 20]


def framed(records, compression="none"):
    file = io.BytesIO()
    with compressing(file, compression) as stream:
        for record in records:
            write_frame(stream, record)
    return file.getvalue()


def unframed(data, compression="none"):
    return list(read_frames(decompressing(io.BytesIO(data), compression)))


@given(st.lists(st.binary(max_size=300), min_size=1), st.sampled_from(COMPRESSIONS))
@pytest.mark.slow
def test_frames_come_back_and_show_their_compression(records, compression):
    data = framed(records, compression)
    assert detect_compression(data[:12]) == compression
    assert unframed(data, compression) == records


def test_a_plain_file_that_starts_like_gzip_is_plain():
    data = framed([bytes(0x088B1F)])
    assert data.startswith(b"\x1f\x8b\x08")
    assert detect_compression(data[:12]) == "none"


def test_every_flipped_bit_is_found_in_its_record():
    data = framed(RECORDS)
    starts = np.cumsum([0, *(len(record) + 16 for record in RECORDS)])
    for bit in range(8 * len(data)):
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(BrokenRecord) as found:
            unframed(bytes(damaged))
        number = np.searchsorted(starts, bit // 8, "right") - 1
        assert (found.value.number, found.value.offset) == (number, starts[number])


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_every_cut_of_a_compressed_stream_is_found(compression):
    data = framed(RECORDS, compression)
    for length in range(len(data)):
        with pytest.raises(BrokenRecord):
            unframed(data[:length], compression)


@pytest.mark.parametrize("claimed", [2**62, 2**31 - 1])
def test_a_false_length_costs_little_memory(claimed, tmp_path):
    length = struct.pack("<Q", claimed)
    (tmp_path / "f").write_bytes(length + struct.pack("<I", framing.masked(framing.crc32c(length))) + b"abc")
    tracemalloc.start()
    with pytest.raises(BrokenRecord, match=r"claims|ends inside"), open(tmp_path / "f", "rb") as file:
        list(read_frames(file))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


INTS, FLOATS = st.integers(-(2**63), 2**63 - 1), st.floats(width=32, allow_nan=False)
LISTS = st.one_of(
    *(st.lists(kind, min_size=1, max_size=5) for kind in (INTS, FLOATS, st.binary(), st.text(), st.booleans()))
)


@given(st.dictionaries(st.text(), LISTS, min_size=1, max_size=5))
def test_tensorflow_and_our_parser_read_what_to_example_wrote(row):
    record = to_example(row)
    theirs, (ours, lists) = tf.train.Example.FromString(record).features.feature, parse_record(record)
    assert theirs.keys() == ours.keys() == row.keys() and lists is None
    for key, values in row.items():
        kind = {float: "float", str: "bytes", bytes: "bytes"}.get(type(values[0]), "int64")
        expected = [value.encode() if isinstance(value, str) else value for value in values]
        assert list(getattr(theirs[key], f"{kind}_list").value) == expected
        assert (ours[key].kind, list(ours[key].items)) == (kind, expected)


DTYPES = ["bool", "uint8", "int16", "int32", "int64", "uint64", "float16", "float32", "float64", "complex64"]


@given(arrays(st.sampled_from(DTYPES), array_shapes(min_dims=0, min_side=0, max_side=4)))
def test_tensors_are_serialized_as_tensorflow_does(array):
    data = serialize_tensor(array)
    assert data == tf.io.serialize_tensor(array).numpy()
    assert parse_tensor(data).tobytes() == array.tobytes() and parse_tensor(data).shape == array.shape


def test_arrays_of_any_layout_and_of_text():
    for array in (np.arange(6, dtype=">i4").reshape(2, 3).T, np.array([["a", "é"]])):
        assert serialize_tensor(array) == tf.io.serialize_tensor(tf.constant(array.tolist())).numpy()


@pytest.mark.parametrize("value", [None, 2**63, 1e39, [1, "a"], [[1]], {"a": 1}, np.array(["2020"], "datetime64[Y]")])
def test_a_value_that_would_not_come_back_is_refused_by_name(value):
    with pytest.raises(UsageError, match="'odd'"):
        to_example({"fine": 1, "odd": value})
