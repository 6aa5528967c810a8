"""The limits on the tiles and pages of one file, and files whose pages come only once and in order."""

import functools
from unittest import mock

import numpy as np
import pytest

import shardwright
from shardwright import ShardwrightError, UsageError
from shardwright.core.rejects import Reject
from shardwright.images import limits
from shardwright.images.image import Image
from shardwright.images.load import ImageLoader
from shardwright.images.pages import Page
from shardwright.writing.staging import PartWriter
from tests import eager
from tests.helpers import make_files, photo, photo_bytes, rejects, saved


@pytest.mark.parametrize("options", [{"tile": 1}, {"tile": 256, "tile_overlap": 255}])
def test_a_photograph_in_millions_of_tiles_is_refused_before_any_is_made(tmp_path, out, options):
    source = make_files(tmp_path / "in", {"a.jpg": saved(photo(0, 8, 8).resize((2000, 1600)))})
    refusal = r"too many tiles.*limit is 2,000,000; give a larger --tile"
    with mock.patch.object(PartWriter, "append") as append, pytest.raises(UsageError, match=refusal):
        eager.build(source, out, labels_from="none", **options)
    assert not append.called and not (out / "manifest.json").exists()


def test_one_file_beyond_the_limit_is_a_reject(tmp_path, out, monkeypatch):
    monkeypatch.setattr(limits, "MOST_TILES", 12)
    files = {f"{n}.jpg": photo_bytes(n, 48, 36) for n in range(3)} | {"large.jpg": photo_bytes(9, 49, 36)}
    result = eager.build(make_files(tmp_path / "in", files), out, labels_from="none", tile=12, max_rejects=1)
    assert result.splits["train"]["records"] == 36 and "it has 15, and the limit is 12" in str(rejects(out))


def test_the_limits_are_above_what_users_bring():
    limits.check_file_totals(1, 1_338 * 892, 150_000 * 100_000)  # a slide, in tiles of 224 that overlap by half
    limits.check_file_totals(65_536, 65_536, 65_536 * 3840 * 2160)
    with pytest.raises(Reject, match="in all"):
        limits.check_file_totals(60_000, 60_000, 60_000 * 8000 * 8000)


class Film:
    """As a video: it does not state its length, and a frame is gone once the next is decoded."""

    sizes = ()

    def __init__(self, data, path="", needs_pixels=True):
        self._frames, self._in_hand = iter(range(int(data))), None

    def pages(self):
        for number in self._frames:
            self._in_hand = number
            yield Page(number, (8, 4), 1, functools.partial(self._image, number))

    def _image(self, number, window):
        assert number == self._in_hand
        left, top, right, bottom = window or (0, 0, 8, 4)
        return Image().with_pixels(np.full((bottom - top, right - left, 3), number, np.uint8), "film")

    def finish(self):
        return ()


@pytest.fixture
def films(tmp_path, monkeypatch):
    monkeypatch.setattr(ImageLoader, "open", staticmethod(Film))
    return make_files(tmp_path, {"a/0.png": "3", "a/1.png": "5", "b/0.png": "3", "b/1.png": "4"})


def test_the_pages_of_paired_files_are_read_together_in_one_pass(films, out):
    eager.build(films / "a", out, pair={"other": films / "b"}, pages="each", tile=4, max_rejects=1)
    found = [(row["page"], row["tile/x"], row["image"].max(), row["other"].max()) for row in shardwright.read(out)]
    assert sorted(found) == [(page, x, page, page) for page in range(3) for x in (0, 4)]
    assert "it has fewer than the image" in str(rejects(out))


def test_a_file_of_unstated_length_is_rejected_whole_at_the_limit(films, out, monkeypatch):
    monkeypatch.setattr(limits, "MOST_PAGES", 4)
    with pytest.raises(ShardwrightError, match=r"1\.png: .*over 4 pages"):
        eager.build(films / "a", out, pages="each", labels_from="none")
