"""Datasets of format 2. These files were written once, and must never be written again."""

import numpy as np
import pytest

import shardwright
from tests import eager
from tests.helpers import ROOT

FORMAT_2 = ROOT / "tests/fixtures/format-2"


def scene(number):
    return (np.arange(4 * 8 * 5).reshape(4, 8, 5) * 100 - 3000 + number).astype(np.int16)


@pytest.mark.slow_but_first
@pytest.mark.parametrize("format", ["tfrecord", "parquet", "webdataset"])
def test_tiles_of_deep_pairs_with_two_targets_open_whole(format):
    rows = list(shardwright.read(FORMAT_2 / format))
    assert sorted((row["filename"], row["tile/x"]) for row in rows) == [
        (b"%d.tif" % n, x) for n in (0, 1) for x in (0, 4)
    ]
    for row in rows:
        number = int(row["filename"][:1])
        tile = scene(number)[:, row["tile/x"] :][:, :4]
        np.testing.assert_array_equal(row["image"], tile, strict=True)
        np.testing.assert_array_equal(row["dem"], np.float32(tile[..., :1] / 4), strict=True)
        assert (row["crop_text"], row["rain"], row["split_group"]) == (
            (b"oat", b"rye")[number],
            number + 0.5,
            b"%d" % number,
        )
    assert eager.verify(FORMAT_2 / format, quick=True).ok
