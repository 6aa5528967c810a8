"""The user's own step."""

import numpy as np
import pytest

import shardwright
from shardwright import ShardwrightError, UsageError
from tests import eager
from tests.building.test_tiles import coco
from tests.helpers import digests, make_files, photo, photo_bytes, run

PHOTOS = {f"{'ab'[n % 2]}/{n}.png": n for n in range(8)}


@pytest.fixture
def source(tmp_path):
    return make_files(tmp_path / "in", {name: photo_bytes(n, format="PNG") for name, n in PHOTOS.items()})


def corner(pixels):
    return None if np.array_equal(pixels, photo(3)) else 255 - pixels[:20, :20]


def test_it_runs_on_every_split_and_may_leave_an_image_out(source, out):
    result = eager.build(source, out, preprocess=corner, split="0.5,0.5", resize=20, max_rejects=0)
    assert (result.written, result.rejected, result.left_out) == (7, 0, {"by --preprocess": 1})
    for row in shardwright.read(out, list(result.splits)):
        assert np.array_equal(row["image"], 255 - np.asarray(photo(PHOTOS[row["filename"].decode()]))[:20, :20])


def test_an_update_calls_it_only_for_new_images_and_notices_a_change(source, out, tmp_path):
    def step(gain):
        return lambda pixels: pixels // gain

    eager.build(source, out, preprocess=step(2))
    assert eager.build(source, out, preprocess=step(2)).status == "up to date"
    with pytest.raises(UsageError, match="the --preprocess function has changed"):
        eager.build(source, out, preprocess=step(3), update=True)
    make_files(source, {"a/new.png": photo_bytes(9, format="PNG")})
    assert eager.build(source, out, preprocess=step(2), update=True).changes["unchanged"] == 8
    eager.build(source, tmp_path / "fresh", preprocess=step(2))
    assert digests(out, "train-*") == digests(tmp_path / "fresh", "train-*")


def test_it_must_keep_the_type_and_with_annotations_the_size(source, out, tmp_path):
    with pytest.raises(ShardwrightError, match=r"returned float64.*Return a uint8 array"):
        eager.build(source, out, preprocess=lambda pixels: pixels / 2)
    with pytest.raises(ShardwrightError, match=r"changed the size of .*png, and its annotations"):
        eager.build(coco(tmp_path / "coco"), tmp_path / "b", preprocess=lambda pixels: pixels[1:], resize=16)


@pytest.mark.slow
def test_from_the_command_line_with_the_users_own_traceback(source, out, tmp_path):
    make_files(
        tmp_path, {"steps.py": "def dim(pixels):\n    return pixels // 2\n\n\ndef bad(pixels):\n    return {}['key']\n"}
    )
    failed = run("build", source, out, "--preprocess", "steps:bad", cwd=tmp_path)
    assert failed.returncode == 1 and "shardwright/images" not in failed.stderr
    assert all(text in "".join(failed.stderr.split()) for text in (".png:KeyError('key')", 'steps.py",line6,inbad'))
    assert run("build", source, out, "--preprocess", "steps:dim", cwd=tmp_path).returncode == 0
    assert all(row["image"].max() < 128 for row in shardwright.read(out))
