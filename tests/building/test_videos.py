"""Builds from videos."""

import json
import shutil
import sys
from unittest import mock

import pytest

import shardwright
from shardwright import ShardwrightError, UsageError
from shardwright.core import activity
from shardwright.images import limits
from shardwright.images import video as decoding
from shardwright.writing.staging import PartWriter
from tests import eager, servers
from tests.helpers import digests, make_files, photo_bytes, rejects
from tests.volumes import number_of, organs, save, scan, video, volume

NAMES = ["jump/a.mp4", "jump/b.MOV", "jump/c.ts", "run/d.mkv", "run/e.avi", "run/f.webm"]
EVERY_FIFTH = {"pages": "each", "page_step": 5}


@pytest.fixture(scope="module")
def videos():
    return {name: video(name.partition(".")[2].lower(), seed=seed) for seed, name in enumerate(NAMES)}


@pytest.fixture
def clips(tmp_path, videos):
    return make_files(tmp_path / "clips", videos)


def frames_in(output, split="train"):
    rows = list(shardwright.read(output, split))
    assert all(number_of(row["image"]) == row["page"] == round(row["frame/time"] * 10) for row in rows)
    return sorted((row["filename"].decode(), row["page"], row["label_text"].decode()) for row in rows)


def test_every_nth_frame_has_its_number_its_time_and_its_folder(clips, out):
    make_files(clips, {"run/tool.ts": "export const a = 1;"})
    with mock.patch.object(decoding, "_raster", wraps=decoding._raster) as decoded:
        result = eager.build(clips, out, max_file_size=100, **EVERY_FIFTH)
    assert frames_in(out) == [(name, page, name.partition("/")[0]) for name in NAMES for page in (0, 5, 10)]
    assert result.ignored == 1 and not result.warnings
    assert decoded.call_count <= 6 * 12 + 3  # the first frames of three are looked at beforehand


@pytest.mark.parametrize("spelled", ["{}.mp4", "{}"])
@pytest.mark.parametrize("column", ["video", "filename"])
def test_labels_come_from_a_table(tmp_path, out, spelled, column):
    files = {f"videos/v{n}.mp4": video(frames=1, seed=n) for n in range(4)}
    files["labels.csv"] = f"{column},label\n" + "".join(f"{spelled.format(f'v{n}')},{'ab'[n % 2]}\n" for n in range(4))
    eager.build(make_files(tmp_path / "in", files), out, pages="each", labels_from=tmp_path / "in/labels.csv")
    assert frames_in(out) == [(f"videos/v{n}.mp4", 0, "ab"[n % 2]) for n in range(4)]


def test_labels_come_from_names(tmp_path, out):
    files = {f"{name}.mp4": video(frames=1, seed=n) for n, name in enumerate(["run_1", "run_2", "sit_1"])}
    eager.build(make_files(tmp_path / "in", files), out, pages="each", labels_from="filename")
    assert [label for _, _, label in frames_in(out)] == ["run", "run", "sit"]


@pytest.mark.parametrize("options", [{"split": "0.5,0.5"}, {"folds": 3}])
def test_the_frames_of_a_video_and_its_copy_share_a_split(clips, out, options):
    for name in NAMES:
        shutil.copy(clips / name, clips / name.replace("/", "/copy of "))
    splits = eager.build(clips, out, max_file_size=100, **EVERY_FIFTH, **options).splits
    found = [{name.replace("copy of ", "") for name, _, _ in frames_in(out, split)} for split in splits]
    assert len(found) > 1 and sorted(name for names in found for name in names) == NAMES


def test_a_spoiled_video_leaves_none_of_its_frames(clips, out):
    whole = video("mkv", 40, live="1")
    make_files(clips, {"run/cut.mkv": whole[:-500], "run/empty.mp4": b"", "run/page.mp4": "<html>"})
    eager.build(clips, out, max_rejects=3, **EVERY_FIFTH)
    reasons = {name: reason.partition(":")[0] for name, reason in rejects(out).items()}
    assert reasons == {"run/cut.mkv": "truncated image", "run/empty.mp4": "empty file", "run/page.mp4": "not an image"}
    assert len(frames_in(out)) == 18


def test_the_limit_counts_the_frames_that_are_written(clips, out, monkeypatch):
    monkeypatch.setattr(limits, "MOST_PAGES", 3)
    assert eager.build(clips, out, **EVERY_FIFTH).splits["train"]["records"] == 18
    with mock.patch.object(PartWriter, "append") as append, pytest.raises(ShardwrightError, match="larger --page-step"):
        eager.build(clips / "jump/*.mp4", out, pages="each", page_step=3, labels_from="none", overwrite=True)
    assert not append.called


def test_each_skipped_frame_is_a_sign_of_life(tmp_path, out):
    source = make_files(tmp_path / "in", {"a.mp4": video(frames=40)})
    with mock.patch.object(activity, "working_on", wraps=activity.working_on) as working_on:
        eager.build(source, out, pages="each", page_step=1000, labels_from="none")
    assert working_on.call_args_list.count(mock.call(str(source / "a.mp4"))) >= 40


def test_stray_videos_and_those_of_live_photos_stay_ignored(tmp_path, out, videos):
    photos = {f"{name}/{n}.jpg": photo_bytes(n + len(name)) for name in ("cat", "horse") for n in range(0, 20, 4)}
    live = {name.replace("jpg", "mov"): videos[NAMES[1]] for name in photos}
    result = eager.build(make_files(tmp_path / "in", photos | live | {"cat/x.mp4": videos[NAMES[0]]}), out)
    assert (result.written, result.ignored) == (10, 11)


def test_a_folder_of_videos_stops_with_a_way_on(clips, out):
    make_files(clips, ["jump/cover.jpg", "run/cover.jpg"])
    with pytest.raises(UsageError, match="6 videos") as stop:
        eager.build(clips, out)
    first, *_, last = stop.value.ways_on
    assert first.options["pages"] == "each" and first.classes == ["jump", "run"] and last.splits == {"train": 2}


def test_without_pyav_the_stop_names_the_extra(clips, out):
    with mock.patch.dict(sys.modules, av=None), pytest.raises(UsageError, match=r"shardwright\[video\]"):
        eager.build(clips, out, pages="each")


BOX = 'frame="0" xtl="1" ytl="1" xbr="9" ybr="9" outside="0"'
TRACKS = {
    "run/gt/gt.txt": "1,1,10,10,20,20,1,1,1\n2,1,11,10,20,20,1,1,1\n",
    "run/0000.txt": "0 1 Car 0 0 -1.5 10.0 12.0 30.5 40.0\n1 1 Car 0 0 -1.5 10.0 12.0 30.5 40.0\n",
    "annotations.xml": f'<annotations><track id="0" label="car"><box {BOX}/></track></annotations>',
    "run/d.json": json.dumps({"objects": [{"track_id": 1, "bbox": [1, 2, 3, 4]}]}),
    "boxes.csv": "video,frame,xmin,ymin,xmax,ymax\nd.mkv,0,1,1,9,9\n",
}


@pytest.mark.parametrize("name", TRACKS)
def test_tracks_stop_the_build(clips, out, name):
    make_files(clips, {name: TRACKS[name]})
    with pytest.raises(UsageError, match=name.rpartition("/")[2] + " annotates the frames") as stop:
        eager.build(clips, out, **EVERY_FIFTH)
    assert ["jump", "run"] in [way.classes for way in stop.value.ways_on]
    with pytest.raises(UsageError):
        eager.build(clips, out, annotations=clips / name, **EVERY_FIFTH)


def test_videos_pair_frame_for_frame(tmp_path, out):
    make_files(tmp_path, {"blurred/a.mp4": video(), "sharp/a.mkv": video("mkv", seed=1)})
    eager.build(tmp_path / "blurred", out, pair={"sharp": tmp_path / "sharp"}, **EVERY_FIFTH)
    found = sorted((number_of(row["image"]), number_of(row["sharp"])) for row in shardwright.read(out))
    assert found == [(0, 0), (5, 5), (10, 10)]


def test_an_update_decodes_only_the_new_video(clips, out):
    eager.build(clips, out, max_file_size=100, tile=32, **EVERY_FIFTH)
    make_files(clips, {"run/g.mp4": video(seed=9)})
    with mock.patch.object(decoding, "_raster", wraps=decoding._raster) as decoded:
        changes = eager.build(clips, out, update=True).changes
    assert (changes["added"], changes["unchanged"]) == (1, 6) and decoded.call_count <= 12 + 3
    assert [round(row["frame/time"] * 10) == row["page"] for row in shardwright.read(out)] == [True] * 7 * 3 * 4


def test_a_build_that_failed_resumes_without_decoding_again(clips, out):
    failing = mock.patch("shardwright.converting.convert_part.staged_records", side_effect=ShardwrightError("full"))
    with failing, pytest.raises(ShardwrightError, match="full"):
        eager.build(clips, out, **EVERY_FIFTH)
    with mock.patch.object(decoding, "_raster", wraps=decoding._raster) as decoded:
        eager.build(clips, out, **EVERY_FIFTH)
    assert decoded.call_count <= 3 and len(frames_in(out)) == 18


def test_a_plan_and_an_archive_of_each_class_give_the_same(clips, tmp_path, out):
    assert eager.build(clips, out, plan=True, **EVERY_FIFTH).splits["train"]["records"] == 18
    eager.build(clips, out, **EVERY_FIFTH)
    shutil.make_archive(tmp_path / "packed/jump", "zip", clips / "jump")
    shutil.make_archive(tmp_path / "packed/run", "gztar", clips / "run")
    eager.build(tmp_path / "packed", tmp_path / "other", **EVERY_FIFTH)
    assert digests(out, "train-*") == digests(tmp_path / "other", "train-*") != {}


def test_videos_and_volumes_on_a_store_give_the_same_shards(clips, tmp_path, out, store):
    save(volume(organs(scan()), "ASR"), clips / "run/scan.nii.gz")
    servers.upload(clips, store)
    for source, output in ((clips, out), (store.url, tmp_path / "other")):
        assert eager.build(source, output, **EVERY_FIFTH).splits["train"]["records"] == 19
    assert digests(out, "train-*") == digests(tmp_path / "other", "train-*")
