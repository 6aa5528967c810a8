"""Where Shardwright deals the splits, no image, copy or group spans two."""

import hashlib
import json
import shutil
import tarfile
from collections import Counter, defaultdict
from types import SimpleNamespace

import pyarrow
import pyarrow.parquet
import pytest

import shardwright
from shardwright import UsageError
from shardwright.core.hashing import hash64
from shardwright.core.listing import File
from shardwright.sources.folder import FolderSource
from shardwright.splitting.file_sizes import FileSizes, size_filter
from shardwright.storage.base import content_version
from shardwright.storage.remote import concurrently
from shardwright.storage.s3 import S3Folder
from tests.coco import coco_export
from tests.eager import build, reshard, verify
from tests.helpers import ROOT, digests, make_files, manifest, photo_bytes, records, rejects

HALVES = {"split": "train=0.5,test=0.5"}


def splits_by(output, key="image"):
    """The splits that each value of a key is in."""
    found = defaultdict(set)
    for split in shardwright.info(output).splits:
        for record in shardwright.read(output, split, decode=False):
            found[record.get(key)].add(split)
    return dict(found)


def is_apart(output, key="image"):
    found = splits_by(output, key)
    return all(len(splits) == 1 for splits in found.values()) and len(set.union(*found.values())) > 1


def write_rows(path, numbers):
    rows = [{"image": photo_bytes(n), "label": n % 2} for n in numbers]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


@pytest.fixture
def copies(tmp_path):
    files = {f"{'ab'[n % 2]}/{n}{end}.jpg": photo_bytes(n) for n in range(20) for end in ("", " (copy)")}
    return make_files(tmp_path / "in", files | {f"a/single {n}.jpg": photo_bytes(50 + n) for n in range(10)})


@pytest.mark.parametrize("packing", ["", "zip", "tar", "gztar", "zip and tar"])
@pytest.mark.parametrize("method", ["stratified", "stable"])
def test_identical_files_share_a_split(copies, out, packing, method):
    source = copies
    if packing == "zip and tar":
        (source := out.with_name("archives")).mkdir()
        with tarfile.open(source / "copies.tar", "w") as tar:
            for path in sorted(copies.glob("*/*copy*")):
                tar.add(path, path.relative_to(copies))
                path.unlink()
        shutil.make_archive(source / "originals", "zip", copies)
    elif packing:
        source = shutil.make_archive(out.with_name("in"), packing, copies)
    result = build(source, out, split_method=method, **HALVES)
    assert result.written == 50 and is_apart(out)
    assert method == "stable" or result.splits["test"]["records"] == 25


def test_identical_rows_share_a_split(tmp_path, out):
    build(write_rows(tmp_path / "rows.parquet", [*range(20), *range(20)]), out, **HALVES)
    assert is_apart(out)


@pytest.mark.services
def test_identical_objects_share_a_split(copies, store, out):
    for path in copies.glob("*/*"):
        store.write(str(path.relative_to(copies)), path.read_bytes())
    build(store.url, out, **HALVES)
    assert is_apart(out)


def upload_bitmaps(s3, put):
    """200 images of one size, and a copy of every twentieth, which `put` uploads."""
    images = [photo_bytes(n, 8, 8, "BMP") for n in range(200)]
    list(concurrently(lambda n: s3.write(f"a/{n}.bmp", images[n]), range(200)))
    for n in range(0, 200, 20):
        put(f"a/{n} (copy).bmp", images[n])


@pytest.mark.services
def test_objects_of_one_size_are_told_apart_by_their_etags(s3, out, monkeypatch):
    upload_bitmaps(s3, s3.write)
    gets, get = [], S3Folder._get
    monkeypatch.setattr(S3Folder, "_get", lambda *given: gets.append(given[2]) or get(*given))
    build(s3.url, out.with_name("unsplit"))
    unsplit = len(gets)
    build(s3.url, out, **HALVES)
    assert is_apart(out) and 20 < len(gets) - 2 * unsplit <= 20 + 20  # the identical files, and the witnesses


@pytest.mark.services
def test_a_copy_that_was_uploaded_in_parts_is_found(s3, out):
    def put_in_parts(name, data):
        where = dict(zip(("Bucket", "Key"), s3.locate(name), strict=True))
        where["UploadId"] = s3.client.create_multipart_upload(**where)["UploadId"]
        part = {"PartNumber": 1, "ETag": s3.client.upload_part(**where, PartNumber=1, Body=data)["ETag"]}
        s3.client.complete_multipart_upload(**where, MultipartUpload={"Parts": [part]})

    upload_bitmaps(s3, put_in_parts)
    build(s3.url, out, **HALVES)
    assert is_apart(out)


@pytest.mark.parametrize("encrypted", [range(0), range(1000), range(500, 510), range(999, 1000)])
def test_etags_count_only_if_the_uploads_of_every_day_have_their_md5(encrypted):
    def stamp(n):
        etag = hashlib.md5(b"%d%s" % (n, b" under a key" if n in encrypted else b"")).hexdigest()
        return (1 + n + 86_400 * (n >= 500) + 86_400 * (n >= 510)) << 64 | hash64(0, "etag", etag)

    def read(files, _):
        reads.extend(files)
        return (file.name.encode() for file in files)

    files, reads = [File(str(n), 100, stamp(n)) for n in range(1000)], []
    source = SimpleNamespace(etags=lambda files: [content_version(file.stamp) for file in files], read=read)
    sizes = FileSizes()
    for at in range(7):
        sizes.absorb(FileSizes.of(files[at::7], source))
    found = size_filter(sizes, SimpleNamespace(source=source, options=None))
    assert found.repeated.has(100) and not found.repeated.has(101) and not found.repeated.has(100_000)
    assert found.by_etag.has(100) == (not encrypted) and len(reads) <= 16 + 2 * 3


def test_only_files_that_may_be_identical_are_read_twice(tmp_path, out, monkeypatch):
    same_size = {f"a/{n}.bmp": photo_bytes(n, 64, 64, "BMP") for n in range(10)}
    source = make_files(tmp_path / "in", same_size | {"a/copy.bmp": same_size["a/0.bmp"], "b/0.jpg": photo_bytes(0)})
    read, sampled, real_read, real_checksums = Counter(), [], FolderSource.read, FolderSource.checksums
    monkeypatch.setattr(
        FolderSource, "read", lambda s, fs, o: (read.update(f.name for f in fs), real_read(s, fs, o))[1]
    )
    monkeypatch.setattr(FolderSource, "checksums", lambda s, fs, o: (sampled.extend(fs), real_checksums(s, fs, o))[1])
    build(source, tmp_path / "unsplit")
    unsplit = read.copy()
    assert unsplit.total() == 12 + 3 and not sampled  # three are looked at before any is converted
    read.clear()
    build(source, out, **HALVES)
    assert read - unsplit == {"a/0.bmp": 1, "a/copy.bmp": 1} and len(sampled) == 11


def test_a_deleted_row_moves_no_other(tmp_path, out):
    build(write_rows(tmp_path / "rows.parquet", range(30)), out, **HALVES)
    before = splits_by(out)
    result = build(write_rows(tmp_path / "rows.parquet", range(1, 30)), out, update=True, **HALVES)
    assert result.changes == {"added": 0, "changed": 0, "relabelled": 0, "removed": 1, "renamed": 29, "unchanged": 0}
    assert splits_by(out).items() < before.items()


def test_an_image_that_was_rejected_for_a_while_returns_to_its_split(pets, tmp_path, out):
    source, options = shutil.copytree(pets, tmp_path / "in"), HALVES | {"update": True, "max_rejects": "100%"}
    build(source, out, **options)
    before = splits_by(out)
    make_files(source, {f"cat/{n}.jpg": (pets / f"cat/{n}.jpg").read_bytes()[:700] for n in range(10)})
    assert build(source, out, max_pixels=55 * 36, max_removed=30, **options).written == 38
    shutil.copytree(pets, source, dirs_exist_ok=True)
    build(source, out, seed=0, config="none", **options | {"split": "train=0.9,test=0.1"})
    assert splits_by(out) == before


def test_exclusions_follow_their_images_until_others_replace_them(tmp_path, out):
    def export(first):
        shutil.rmtree(tmp_path / "in", ignore_errors=True)
        return make_files(tmp_path / "in", {f"{'ab'[n % 2]}/{first + n}.jpg": photo_bytes(n) for n in range(20)})

    build(export(0), tmp_path / "all", **HALVES)
    make_files(tmp_path, {"x.txt": "a/2.jpg\na/later.jpg", "none.txt": ""})
    build(export(0), out, exclude=tmp_path / "x.txt", **HALVES)
    source = make_files(export(2), {"a/later.jpg": photo_bytes(99), "b/copy.jpg": photo_bytes(2)})
    for _ in range(2):
        assert build(source, out, update=True, **HALVES).excluded == 3
        assert splits_by(out).keys() == {photo_bytes(n) for n in range(20) if n != 2}
    assert build(source, out, update=True, exclude=tmp_path / "none.txt", **HALVES).excluded == 0
    assert splits_by(out).items() > splits_by(tmp_path / "all").items()


@pytest.fixture
def video(tmp_path):
    """COCO, with four videos of three frames."""
    source = coco_export(tmp_path / "in", 12)
    document = json.loads((path := source / "train/_annotations.coco.json").read_text())
    document["images"] = [image | {"video": image["id"] // 3, "lux": image["id"] / 2} for image in document["images"]]
    path.write_text(json.dumps(document))
    return source


def test_groups_and_columns_from_coco(video, out):
    build(video, out, split_group="video", keep_columns="video,lux", **HALVES)
    assert is_apart(out, "video") and verify(out).ok
    assert all(
        (each["video"], each["lux"], each["image/split_group"]) == (n // 3, n / 2, b"%d" % (n // 3))
        for each in records(out)
        for n in [int(each["image/source_id"])]
    )
    with pytest.raises(UsageError, match=r"no field 'clip', only .*'video'.*Correct --split-group"):
        build(video, out, split_group="clip", overwrite=True, **HALVES)


def test_groups_and_columns_from_a_table_of_boxes(tmp_path, out):
    rows = "".join(f"{n}.jpg,1,1,9,{side},cat,v{n // 4}\n" for side in (8, 9) for n in range(16))
    text = f"filename,xmin,ymin,xmax,ymax,class,Video\n{rows}0.jpg,2,2,5,5,cat,v3\n"
    source = make_files(make_files(tmp_path / "in", [f"{n}.jpg" for n in range(17)]), {"boxes.csv": text})
    build(source, out, split_group="video", keep_columns="video", max_rejects=2, **HALVES)
    assert is_apart(out, "video") and splits_by(out, "video").keys() == {b"v0", b"v1", b"v2", b"v3"}
    assert {name: reason.partition(":")[0] for name, reason in rejects(out).items()} == {
        "0.jpg": "rows disagree",
        "16.jpg": "no group",
    }
    with pytest.raises(UsageError, match="no columns named 'clip'"):
        build(source, out, keep_columns="clip", overwrite=True)


def test_annotations_without_columns_are_refused(tmp_path, out):
    source = make_files(tmp_path / "in", {"images/a.jpg": photo_bytes(0), "labels/a.txt": "0 .5 .5 .4 .4"})
    with pytest.raises(UsageError, match=r"no columns, and so no 'video' for --split-group.*--group-pattern"):
        build(source, out, split_group="video", **HALVES)


@pytest.fixture
def frames(tmp_path):
    return make_files(tmp_path / "in", [f"{'ab'[v % 2]}/clip{v}_{n}.jpg" for v in range(8) for n in range(1 + v)])


def test_groups_from_paths_outlast_reshard_and_a_second_build(frames, out, tmp_path):
    build(frames, out, group_pattern=r"(clip\d+)_")
    reshard(out, tmp_path / "resharded", seed=1, shuffle=True, **HALVES)
    build(tmp_path / "resharded", tmp_path / "rebuilt", folds=2, **HALVES)
    assert is_apart(tmp_path / "resharded", "split_group") and is_apart(tmp_path / "rebuilt", "split_group")
    assert shardwright.info(tmp_path / "resharded").splits == {"train": 18, "test": 18}


def test_reshard_keeps_identical_images_together(copies, out, tmp_path):
    build(copies, out)
    reshard(out, tmp_path / "ours", **HALVES)
    for name in ("manifest.json", "rejects.jsonl"):
        (out / name).unlink()
    assert reshard(out / "*.tfrecord", tmp_path / "anyones", **HALVES).splits["test"]["records"] == 25
    assert is_apart(tmp_path / "ours") and is_apart(tmp_path / "anyones")


def test_a_pattern_must_find_every_group(frames, out):
    with pytest.raises(UsageError, match=r"21 images have no group, such as a/clip0_0.jpg.*end it with \|\$"):
        build(frames, out, group_pattern=r"(clip[67])_", **HALVES)
    assert build(frames, out, group_pattern=r"(clip[67])_|$", **HALVES).written == 36


def patients(folder, owners, splits=()):
    rows = [
        f"{n}.jpg,{'ab'[n % 2]},{owner}" + "".join(f",{s}" for s in splits[n : n + 1]) for n, owner in enumerate(owners)
    ]
    table = "\n".join(["file_name,label,patient" + ",split" * bool(splits), *rows])
    return make_files(folder, {f"{n}.jpg": photo_bytes(n) for n in range(len(owners))} | {"metadata.csv": table})


def test_a_corrected_group_stops_an_update(tmp_path, out):
    options = HALVES | {"split_group": "patient", "update": True}
    build(patients(tmp_path / "in", "ppqq"), out, **options)
    before, source = digests(out), patients(tmp_path / "in", "pppq")
    with pytest.raises(UsageError, match=r"the group 'p' in two splits: \d.jpg is in test, and \d.jpg is in train"):
        build(source, out, **options)
    assert digests(out) == before and not (out / ".shardwright").exists()
    build(source, out, exclude=make_files(tmp_path, {"x.txt": "2.jpg"}) / "x.txt", **options)
    assert is_apart(out, "split_group")


def test_a_group_that_was_gone_returns_to_its_split(tmp_path, out):
    options = {"split": "train=0.9,test=0.1", "split_group": "patient", "update": True, "max_removed": "100%"}
    build(source := patients(tmp_path / "in", "pqrstuvwxy"), out, **options)
    (held_out,) = (name.decode() for name, splits in splits_by(out, "split_group").items() if splits == {"test"})
    patients(source, "pqrstuvwxyz")
    (source / f"{(number := 'pqrstuvwxy'.index(held_out))}.jpg").unlink()
    build(source, out, max_rejects=1, **options)
    patients(source, f"pqrstuvwxyz{held_out}")
    (source / f"{number}.jpg").unlink()
    build(source, out, max_rejects=1, **options)
    assert splits_by(out, "split_group")[held_out.encode()] == {"test"}


def test_given_splits_that_break_a_group(tmp_path, out):
    source = patients(tmp_path / "in", "ppqq", ["train", "test", "test", "test"])
    for options in ({}, {"folds": 2}, {"plan": True}):
        with pytest.raises(UsageError, match=r"own splits break --split-group.*the group 'p' in two splits"):
            build(source, out, split_group="patient", **options)
    assert not out.exists() or not any(out.iterdir())
    build(source, out, split_group="patient", **HALVES)
    assert is_apart(out, "split_group")


def test_an_earlier_dataset_of_objects_is_updated_by_content(tmp_path, out):
    shutil.copytree(ROOT / "tests/fixtures/format-1/objects", out)
    before, source = (
        splits_by(out, "image/encoded"),
        shutil.copytree(ROOT / "tests/fixtures/inputs/objects", tmp_path / "in"),
    )
    for number in reversed(range(6)):
        (source / f"train/{number}.jpg").rename(source / f"train/{number + 1}.jpg")
    (source / "train/6.jpg").rename(source / "train/0.jpg")
    result = build(source, out, update=True, targets="instances", resize=24, **HALVES)
    assert (result.changes["changed"], splits_by(out, "image/encoded")) == (0, before) and verify(out).ok


def test_an_earlier_dataset_with_groups_and_exclusions(tmp_path, out):
    shutil.copytree(ROOT / "tests/fixtures/format-1/patients", out)
    before, source = splits_by(out), ROOT / "tests/fixtures/inputs/patients"
    options = {"labels_from": "train.csv", "split": "train=0.6,validation=0.4", "split_group": "patient"}
    options |= {"keep_columns": "age", "update": True}
    assert verify(out).ok and "label" not in shardwright.read(out, "test")[0]
    with pytest.raises(UsageError, match=r"did not record the groups.*--update"):
        reshard(out / "train-*", tmp_path / "new", **HALVES)
    with pytest.raises(UsageError, match="Give --exclude once more"):
        build(source, out, **options)
    build(source, out, exclude="exclude.txt", **options)
    assert build(source, out, **options).excluded == 1 and splits_by(out) == before
    reshard(out / "train-*", tmp_path / "new", **HALVES)
    assert is_apart(tmp_path / "new", "split_group") and manifest(out)["format_version"] == 2


def test_copies_that_a_dataset_has_in_two_splits_join_the_held_out_one(copies, out, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("shardwright.splitting.identical_files.marked_as_copies", lambda samples, _: samples)
        build(copies, out, **HALVES)
    before = splits_by(out)
    (copies / "a/0.jpg").touch()
    assert build(copies, out, update=True, **HALVES).changes["moved to another split"] > 0
    assert splits_by(out) == {image: {min(splits)} for image, splits in before.items()}
