import os

import pytest

from shardwright.images.load import ImageLoader
from shardwright.model.options.build import BuildOptions
from shardwright.stages import head_start
from tests.helpers import digests, make_files, photo_bytes
from tests.in_process import build


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    files = {f"{n % 2}/{n}.jpg": photo_bytes(n, 240, 180) for n in range(20)}
    files |= {"0/a.png": photo_bytes(20, 99, 70, "PNG"), "1/b.bmp": photo_bytes(21, 99, 70, "BMP")}
    return make_files(tmp_path_factory.mktemp("source"), files | {"1/cut.jpg": files["1/1.jpg"][:9000]})


def helped(source, **options):
    started = head_start.HeadStart(BuildOptions(**options), helpers=2)
    for number in range(2):
        started.help(number, str(source), os.getppid())
    return started


@pytest.mark.parametrize("options", [{}, {"resize": 50, "fit": "pad", "channels": 1}])
def test_a_head_start_spares_work_and_changes_no_byte(source, tmp_path, out, monkeypatch, options):
    build(source, tmp_path / "without", **options)
    monkeypatch.setattr(head_start, "_running", [helped(source, **options)])
    loaded, real = [], ImageLoader.load
    monkeypatch.setattr(ImageLoader, "load", lambda *given, **more: loaded.append(given[1]) or real(*given, **more))
    build(source, out, **options)
    assert [picture.filename for picture in loaded if picture.filename] == ["1/cut.jpg"]
    assert digests(out) == digests(tmp_path / "without")


def test_results_for_other_options_are_not_used(source, monkeypatch):
    monkeypatch.setattr(head_start, "_running", [started := helped(source, resize=50)])
    assert head_start.taken_over(BuildOptions(resize=50, seed=3)) is started
    assert head_start.taken_over(BuildOptions(resize=50).for_annotations()) is None


def test_a_full_room_and_a_torn_result_only_cost_time(source, monkeypatch):
    monkeypatch.setattr(head_start, "_ROOM", 50_000)
    started = helped(source, resize=50, encoding="raw")  # 7,500 bytes each, so each helper has room for three
    started._rooms[0][20_000] ^= 1
    assert sum(bool(started.find(path.read_bytes())) for path in source.glob("*/*")) == 5
