"""Repeating a build, replacing a dataset, and stopping at each step of the switch."""

import itertools
import os
import shutil

import pytest

from shardwright import DamageError, ShardwrightError, UsageError
from shardwright.converting import fingerprints
from shardwright.storage.local import LocalFolder
from shardwright.transforms import convert
from tests.helpers import digests, make_files, photo_bytes
from tests.in_process import build, verify


@pytest.fixture
def source(pets, tmp_path):
    return shutil.copytree(pets, tmp_path / "in")


@pytest.mark.slow
def test_a_finished_build_does_no_image_work(source, out, monkeypatch):
    first, before = build(source, out), digests(out)
    monkeypatch.setattr("shardwright.converting.opening.ImageLoader", None)
    make_files(source, {".DS_Store": "x"})
    again = build(source, out, workers=1, max_rejects=9)
    assert (again.status, again.splits, digests(out)) == ("up to date", first.splits, before)


def edit_unseen(path):
    """The size and the modification time stay as they were."""
    status = path.stat()
    path.write_bytes(path.read_bytes().replace(b"JFIF\0\1\1", b"JFIF\0\1\2"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "options", "said"),
    [
        (lambda source: None, {"resize": 32}, "--resize changed from none to 32x32"),
        (lambda source: make_files(source, ["cat/new.jpg"]), {}, "from 60 images to 61"),
        (lambda source: (source / "cat/1.jpg").rename(source / "dog/x.jpg"), {}, "renamed"),
        (lambda source: edit_unseen(source / "cat/1.jpg"), {}, "modified.*cat/1.jpg"),
    ],
)
@pytest.mark.slow_but_first
def test_a_change_is_named_and_needs_overwrite(source, out, change, options, said):
    build(source, out)
    before = digests(out)
    change(source)
    with pytest.raises(UsageError, match=f"(?s){said}.*--overwrite"):
        build(source, out, **options)
    assert digests(out) == before


@pytest.mark.slow
def test_changed_labels_and_lost_shards_are_not_up_to_date(tmp_path, out):
    source = make_files(make_files(tmp_path / "in", ["a.jpg"]), {"metadata.csv": "file_name,label\na.jpg,x\n"})
    build(source, out)
    next(out.glob("train-*")).unlink()
    with pytest.raises(DamageError, match="--overwrite"):
        build(source, out)
    with pytest.raises(UsageError, match=r"labels .* changed"):
        build(make_files(source, {"metadata.csv": "file_name,label\na.jpg,y\n"}), out)


@pytest.mark.slow
def test_overwriting_leaves_no_stale_file_and_keeps_those_of_others(pets, out, tmp_path):
    build(pets, out, split="train=0.5,test=0.5", num_shards=4)
    make_files(out, {"README.md": "mine", "index/mine.txt": "mine"})
    build(pets, out, compression="gzip", overwrite=True)
    build(pets, tmp_path / "fresh", compression="gzip")
    assert digests(out) == digests(make_files(tmp_path / "fresh", {"README.md": "mine", "index/mine.txt": "mine"}))


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "train-00000-of-00001.tfrecord"])
def test_someone_elses_folder_is_refused_even_with_overwrite(pets, out, name):
    make_files(out, {name: '{"name": "my app"}'})
    with pytest.raises(UsageError, match=name):
        build(pets, out, overwrite=True)
    assert os.listdir(out) == [name]


@pytest.mark.slow
def test_a_file_of_theirs_with_a_name_of_ours_stops_the_switch(pets, out):
    build(pets, out, compression="gzip")
    before = digests(make_files(out, {"features.json": "mine"}), "*")
    with pytest.raises(UsageError, match=r"features\.json is in the way"):
        build(pets, out, overwrite=True)
    assert digests(out, "*") == before


def test_a_failed_replacement_leaves_the_old_dataset_whole(source, out):
    build(source, out)
    before = digests(out, "*")
    with pytest.raises(ShardwrightError, match=r"\.shardwright/rejects\.jsonl"):
        build(make_files(source, {"cat/bad.jpg": ""}), out, overwrite=True, max_rejects=0)
    assert digests(out, "*") == before and verify(out, quick=True).ok


class Crash(ShardwrightError):
    pass


def crash(*arguments):
    raise Crash("on purpose")


def crashing_after(steps, monkeypatch, when=lambda: True):
    """Lets that many renames and deletions through, counted while `when` holds, and fails all that follow."""
    counter = itertools.count()
    for name in ("move", "delete", "delete_tree"):
        real = getattr(LocalFolder, name)

        def step(*arguments, real=real):
            if when() and next(counter) >= steps:
                crash()
            real(*arguments)

        monkeypatch.setattr(LocalFolder, name, step)


@pytest.mark.services
@pytest.mark.thorough
def test_a_crash_at_each_step_of_the_switch(tmp_path, out):
    source, new = (
        make_files(tmp_path / "in", ["a/1.jpg", "a/2.jpg", "b/1.jpg"]),
        {"num_shards": 2, "overwrite": True, "seed": 1},
    )
    build(source, tmp_path / "old", num_shards=2)
    build(source, tmp_path / "new", **new)
    for steps in itertools.count():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(tmp_path / "old", out)
        with pytest.MonkeyPatch.context() as monkeypatch:
            crashing_after(steps, monkeypatch, (out / ".shardwright/journal.json").exists)
            try:
                build(source, out, **new)
                break
            except Crash:
                pass
        shards = digests(out, "train-*").items()
        old_shards, new_shards = (digests(tmp_path / name, "train-*").items() for name in ("old", "new"))
        assert shards <= old_shards or shards <= new_shards
        assert not (out / "manifest.json").exists() or verify(out, quick=True).ok
        build(source, out, **new | {"overwrite": False})
        assert digests(out) == digests(tmp_path / "new") and not (out / ".shardwright").exists()
    assert steps > 20


@pytest.mark.slow
def test_files_are_durable_before_the_manifest_names_them(pets, out, monkeypatch):
    """What a power cut leaves is decided by the order of fsync and rename."""
    events, real_fsync, real_replace = [], os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda fd: (events.append(os.fstat(fd).st_ino), real_fsync(fd)))
    monkeypatch.setattr(os, "replace", lambda old, new: (real_replace(old, new), events.append(new)))
    monkeypatch.setattr(os, "link", lambda old, new, real=os.link: (real(old, new), events.append(new)))
    build(pets, out, num_shards=2)
    journal, published = (events.index(str(out / name)) for name in (".shardwright/journal.json", "manifest.json"))
    last_move = max(events.index(str(out / name)) for name in digests(out) if name != "manifest.json")
    assert all((out / name).stat().st_ino in events[:journal] for name in digests(out))
    assert {out.stat().st_ino, (out / "index").stat().st_ino} <= set(events[last_move:published])
    assert out.stat().st_ino in events[published:]


def stop_before_publishing(source, out, **options):
    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(Crash):
        monkeypatch.setattr("shardwright.writing.publish.commit", crash)
        build(source, out, **options)


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.slow_but_first
def test_parts_are_freed_once_they_are_in_a_shard_and_still_reused(pets, out, tmp_path, compression):
    stop_before_publishing(pets, out, compression=compression)
    assert [path for path in (out / ".shardwright/parts").iterdir() if not path.suffix] == []
    assert build(pets, out, num_shards=5).reused == 60
    build(pets, tmp_path / "unbroken", num_shards=5)
    assert digests(out) == digests(tmp_path / "unbroken")


@pytest.mark.parametrize("change", ["source", "option", "code", "staged shard", "staged part", "notes"])
@pytest.mark.slow_but_first
def test_only_unchanged_and_sound_work_is_reused(source, out, tmp_path, monkeypatch, change):
    stop_before_publishing(source, out, num_shards=30 if change == "staged part" else 2)
    options = {"encoding": "png"} if change == "option" else {}
    staged = {
        "staged shard": "shards/" + "?" * 32,
        "staged part": "parts/" + "?" * 32,
        "notes": "parts/*.json",
    }
    if change == "source":
        make_files(source, {"cat/1.jpg": photo_bytes(999)})
    elif change == "code":
        monkeypatch.setattr(convert, "code_fingerprint", lambda: fingerprints.code_fingerprint() + "next")
    elif change in staged:
        path = min((out / ".shardwright").glob(staged[change]))
        data = bytearray(path.read_bytes())
        data[100] ^= 1
        path.write_bytes(data)
    reused = build(source, out, num_shards=2, **options).reused
    assert reused == 0 if change in ("option", "code") else 30 <= reused < 60
    build(source, tmp_path / "unbroken", num_shards=2, **options)
    assert digests(out) == digests(tmp_path / "unbroken")


def test_a_shard_that_reads_back_wrong_is_never_published(pets, out, monkeypatch):
    real = LocalFolder.open

    def open_after_losing_a_byte(folder, name, offset=0):
        if name.startswith("shards/") and "." not in name:
            os.truncate(folder.path(name), os.path.getsize(folder.path(name)) - 1)
        return real(folder, name, offset)

    monkeypatch.setattr(LocalFolder, "open", open_after_losing_a_byte)
    with pytest.raises(ShardwrightError, match="does not read back"):
        build(pets, out)
    assert os.listdir(out) == [".shardwright"]
