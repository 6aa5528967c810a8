"""Each parser of ours gets seeded mutations of good input, and may only answer or refuse in its own way.

SHARDWRIGHT_FUZZ multiplies the number of cases.
"""

import contextlib
import io
import os
import random
import zlib

import pytest
import tensorflow as tf

from shardwright import ShardwrightError, UsageError, to_example
from shardwright.containers.compression import decompressing
from shardwright.containers.framing import BrokenRecord, read_frames
from shardwright.core.rejects import Reject
from shardwright.dataset.manifest import parse_manifest
from shardwright.dataset.statistics import RecordStatistics
from shardwright.images.encode import encode_image
from shardwright.images.load import ImageLoader
from shardwright.labels.base import LabelFile
from shardwright.labels.classes import read_classes
from shardwright.options.build import BuildOptions
from shardwright.options.images import ImageOptions
from shardwright.options.labels import LabelOptions
from shardwright.storage import folder_at
from shardwright.storage.selection import Selection
from tests.containers.test_records import RECORDS, framed
from tests.helpers import ROOT, photo, saved
from tests.label_rows import read_rows
from tests.labels.test_label_files import SPELLINGS

EFFORT = int(os.environ.get("SHARDWRIGHT_FUZZ", 1))
TOKENS = [
    b"\0",
    b"\xff",
    b"\xff\xd9",
    b'"',
    b",",
    b"\n",
    b"[",
    b"]",
    b"{",
    b"}",
    b":",
    b"-",
    b"1e999",
    b"null",
    b"[]",
    b"{}",
]


def mutations(data, cases):
    rng = random.Random(data[:64])
    for _ in range(cases * EFFORT):
        changed = bytearray(data)
        for _ in range(rng.choice([1, 1, 2, 5])):
            at, length = rng.randrange(len(changed) + 1), rng.choice([0, 1, 1, 2, 8, 60])
            source = rng.randrange(len(data))
            changed[at : at + length] = rng.choice(
                [b"", rng.randbytes(length), rng.choice(TOKENS), data[source : source + 9]]
            )
        yield bytes(changed)


def with_right_checksums(png):
    """Otherwise nearly every mutation would stop at the first check."""

    png, at = bytearray(png), 8
    while (end := at + 8 + int.from_bytes(png[at : at + 4])) + 4 <= len(png):
        png[end : end + 4], at = zlib.crc32(png[at + 4 : end]).to_bytes(4), end + 4
    return bytes(png)


IMAGE = photo(0, 24, 16)
IMAGES = {
    "JPEG": saved(IMAGE),
    "progressive JPEG": saved(IMAGE, progressive=True),
    "PNG": saved(IMAGE.resize((5, 4)), "PNG"),
    "palette PNG": saved(IMAGE.resize((5, 4)).quantize(7), "PNG", dpi=(72, 72)),
    "transparent PNG": saved(IMAGE.resize((5, 4)).convert("L"), "PNG", transparency=7),
}


@pytest.mark.parametrize("name", IMAGES)
def test_whatever_image_we_accept_tensorflow_decodes(name):
    options, accepted = ImageOptions(max_pixels="1M"), 0
    for data in mutations(IMAGES[name], 3000):
        with contextlib.suppress(Reject):
            data = with_right_checksums(data) if "PNG" in name else data
            picture = encode_image(ImageLoader(options).load(data, False), "original", 95)
            decoded = tf.raw_ops.DecodeImage(contents=picture.encoded, channels=3, expand_animations=False)
            assert decoded.shape == (picture.height, picture.width, 3)
            accepted += 1
    assert accepted


@pytest.mark.parametrize(
    "name", ["CSV", "utf-16", "list", "JSON Lines", "JSON map", "JSON from pandas", "JSON columns", "Excel"]
)
def test_label_files(name, tmp_path):
    file, content, outcomes = LabelFile(folder_at(tmp_path), "labels"), SPELLINGS[name], set()
    for data in mutations(content.encode() if isinstance(content, str) else content, 400):
        (tmp_path / "labels").write_bytes(data)
        with contextlib.suppress(UsageError):
            read_classes(file)
        try:
            outcomes.add(bool(list(read_rows(file, file.folder, LabelOptions()))))
        except UsageError:
            outcomes.add(False)
    assert outcomes == {True, False}


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_frames_never_yield_a_record_that_was_not_written(compression):
    whole = refused = 0
    for data in mutations(framed(RECORDS, compression), 2000):
        found = []
        try:
            found.extend(read_frames(decompressing(io.BytesIO(data), compression)))
        except BrokenRecord:
            refused += 1
        else:
            assert found == RECORDS or (compression == "none" and data == framed(found))  # cut between records
            whole += 1
        assert found == RECORDS[: len(found)] or data == framed(found)
    assert whole and refused > 1500 * EFFORT


def test_records_of_unknown_origin():
    row = {
        "image": tf.io.serialize_tensor([[1.0]]).numpy(),
        "height": 4,
        "width": 4,
        "raw": bytes(48),
        "box": [0.5, 1.0],
    }
    guess = RecordStatistics()
    for data in mutations(to_example(row), 2000):
        (alone := RecordStatistics()).add(data)
        alone.layout(), alone.usual_schema(), guess.add(data)
    assert guess.types.total() == 2000 * EFFORT and len(guess.types) > 1


def test_a_changed_manifest_never_passes_as_intact():
    original = (ROOT / "tests/fixtures/format-1/images/manifest.json").read_bytes()
    expected = parse_manifest(original, "m")[0]
    for data in mutations(original, 2000):
        with contextlib.suppress(ShardwrightError):
            manifest, is_intact = parse_manifest(data, "m")
            assert not is_intact or manifest == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [("augment", "flip,zoom=0.8:1.2"), ("split", "a=50%,b=0.5"), ("resize", "3x4"), ("shard_size", "1.5MiB"),
     ("rename", "a=b"), ("background", "#102030"), ("max_rejects", "2.5%"), ("label_pattern", r"(\w{2})_[0-9]")],
)  # fmt: skip
def test_options(name, value):
    refused = 0
    for data in mutations(value.encode(), 300):
        try:
            BuildOptions.of({name: os.fsdecode(data)})
        except UsageError:
            refused += 1
    assert 0 < refused < 300 * EFFORT


def test_globs():
    patterns = map(os.fsdecode, mutations(b"**/[a-c]?/*.{jpg,png}", 1000))
    assert {Selection(folder_at("/"), pattern).includes("x/ab/c.jpg") for pattern in patterns} == {True, False}
