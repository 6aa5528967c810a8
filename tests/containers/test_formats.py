"""The guarantees of TFRecord datasets, in the other formats. test_real_readers.py opens them with other libraries."""

import io
import json
import os
import random
import shutil
import sys
import tarfile
from unittest import mock

import apache_beam as beam
import numpy as np
import pytest

import shardwright
from shardwright import DamageError, UsageError, to_example
from shardwright.commands.inspect.contents import inspect
from shardwright.containers import parquet
from shardwright.containers.base import CONTAINERS
from shardwright.containers.framing import BrokenRecord
from shardwright.dataset.shards import open_split, open_splits
from shardwright.images import resampling
from shardwright.storage import folder_at
from shardwright.transforms import WriteShards
from shardwright.writing import publish
from tests import eager
from tests.containers.kinds import FORMATS, KINDS, ODD_PNGS, built
from tests.containers.test_records import framed
from tests.helpers import IN_PROCESS, digests, make_files, manifest, photo_bytes

each_format = pytest.mark.parametrize("format", FORMATS)


def stored(output):
    return {name: list(shards) for name, shards in open_splits(folder_at(output)).items()}


def shard_of(output, number=0):
    return sorted(output.glob("train-*"))[number]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_format_holds_the_same_records_and_converts_to_every_other(kind, tmp_path):
    plain = built(kind, tmp_path, "tfrecord")
    previous = plain
    for format in FORMATS:
        output = built(kind, tmp_path, format)
        assert stored(output) == stored(plain) and eager.verify(output, quick=True).ok
        eager.reshard(previous, previous := tmp_path / f"to {format}", format=format, num_shards=2)
        assert digests(previous, "*-of-*") == digests(output, "*-of-*")
    eager.reshard(previous, tmp_path / "back", num_shards=2)
    assert digests(tmp_path / "back", "*-of-*") == digests(plain, "*-of-*")
    assert manifest(tmp_path / "back")["schema"] == manifest(plain)["schema"]


@pytest.mark.parametrize(("format", "odd"), [("arrayrecord", 5), ("webdataset", 1), ("parquet", 1)])
@pytest.mark.slow
def test_pngs_that_its_readers_would_misread_are_converted_or_left_undecoded(format, odd, tmp_path, out):
    plain = built(ODD_PNGS, tmp_path, "tfrecord")
    assert manifest(built(ODD_PNGS, tmp_path, format))["summary"]["conversions"] == {f"--format {format}": odd}
    (warning,) = eager.reshard(plain, out, format=format).warnings
    assert f"'image' has {odd} PNG file" in warning and stored(out) == stored(plain)
    declared = (out / ("features.json" if format == "arrayrecord" else "README.md")).read_text()
    assert "image_feature" not in declared and "mode: RGB" not in declared


@pytest.fixture(scope="module")
def datasets(pets, tmp_path_factory):
    """Tests must not change them."""
    folder = tmp_path_factory.mktemp("formats")
    with mock.patch.object(parquet, "_GROUP_ROWS", 7):
        for format in ["tfrecord", *FORMATS]:
            eager.build(pets, folder / format, format=format, shard_records=50)
    return folder


@pytest.mark.parametrize("format", ["tfrecord", *FORMATS])
def test_shards_have_the_records_asked_for_and_any_can_be_sought(format, datasets):
    assert [shard["records"] for shard in manifest(datasets / format)["splits"]["train"]["shards"]] == [50, 10]
    shards, numbers = open_split(folder_at(datasets / format), "train"), [49, 3, 3, 4, 45, 0, 21]
    records = stored(datasets / "tfrecord")["train"]
    assert list(shards.records_at(0, numbers)) == [records[number] for number in numbers]
    assert (
        shardwright.read(datasets / format)[-1]["filename"] == shardwright.read(datasets / "tfrecord")[59]["filename"]
    )


@each_format
@pytest.mark.slow
def test_every_command_takes_it(format, datasets, tmp_path):
    output, plain = datasets / format, datasets / "tfrecord"
    assert eager.verify(output).records == 60 and eager.verify(output / "train-00001-*", quick=True).records == 10
    assert shardwright.info(output) == shardwright.info(plain)
    loaded = [[(image.numpy().tobytes(), int(label)) for image, label in shardwright.load(e)] for e in (output, plain)]
    assert loaded[0] == loaded[1]
    contents, pictures = inspect(folder_at(output))
    assert (contents.format, contents.records, len(list(pictures))) == (format, 60, 9) and str(output) in contents.code
    for name, source in (("ours", output), ("plain", plain)):
        eager.extract(source, tmp_path / name / "files")
        eager.build(source, tmp_path / name / "again", resize=16)
        eager._eagerly("audit")(source, tmp_path / name / "audit")
    for pattern in ("files/**/*.*", "again/train-*"):
        assert digests(tmp_path / "ours", pattern) == digests(tmp_path / "plain", pattern) != {}
    audits = [json.loads((tmp_path / name / "audit/audit.json").read_text()) for name in ("ours", "plain")]
    assert [key for key in audits[0] if audits[0][key] != audits[1][key]] == ["path", "files"]


@each_format
@pytest.mark.slow
def test_a_build_from_it_keeps_its_objects(format, tmp_path):
    for each in ("tfrecord", format):
        eager.build(built("objects", tmp_path, each, targets="boxes"), tmp_path / f"from {each}")
    assert stored(tmp_path / f"from {format}") == stored(tmp_path / "from tfrecord")


@each_format
@pytest.mark.slow
def test_no_flipped_bit_or_cut_gives_other_records(format, datasets, tmp_path):
    data, container = shard_of(datasets / format, 1).read_bytes(), CONTAINERS[format]()
    records, rng, noticed = stored(datasets / format)["train"][50:], random.Random(0), 0
    used = [at for at, byte in enumerate(data) if byte]
    for at in [*rng.sample(used, 100), *rng.sample(used[-2500:], 100)]:
        flipped = data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
        found = list(container.salvage(io.BytesIO(flipped), 1 << 20))
        sound = [each for each in found if isinstance(each, bytes)]
        assert sound == [each for each in records if each in sound] and (sound == records or sound != found)
        noticed += sound != found
    assert noticed > 100
    for length in [0, len(data) - 1, *range(512, len(data), 3 * 512), len(data) - 1024]:
        with pytest.raises(BrokenRecord):
            list(container.read(io.BytesIO(data[:length])))


@each_format
@pytest.mark.slow
def test_damage_is_found_named_and_salvaged(format, datasets, pets, tmp_path, out):
    shard = shard_of(shutil.copytree(datasets / format, out))
    data, records = shard.read_bytes(), stored(out)["train"]
    at = data.index(shardwright.read(out, decode=False)[20]["image"][-40:])
    for damaged in (data[: len(data) // 2], data[:-1] + b"?", data[:at] + b"??" + data[at + 2 :]):
        shard.write_bytes(damaged)
        result = eager.verify(out, quick=True)
        assert [problem.file for problem in result.problems] == [shard.name]
        assert "TFRecord" not in str(result.problems[0])
    with pytest.raises(DamageError, match=f"{shard.name} is damaged: record {14 if format == 'parquet' else 20}"):
        list(shardwright.read(out))
    with pytest.raises(DamageError, match="--skip-damaged"):
        eager.reshard(out, tmp_path / "saved")
    eager.reshard(out, tmp_path / "saved", skip_damaged=True)
    lost = range(14, 21) if format == "parquet" else [20]
    assert stored(tmp_path / "saved")["train"] == [each for at, each in enumerate(records) if at not in lost]
    eager.build(pets, out, format=format, shard_records=50, update=True)
    assert stored(out)["train"] == records
    (out / "manifest.json").write_text("{")
    assert [problem.file for problem in eager.verify(out, quick=True).problems] == ["manifest.json"]


@each_format
@pytest.mark.slow
def test_an_update_reuses_its_records_and_can_change_the_format(format, pets, tmp_path, out):
    source = shutil.copytree(pets, tmp_path / "in")
    eager.build(source, out, format=format, resize=16)
    make_files(source, {"cat/new.png": photo_bytes(1, format="PNG")})
    with mock.patch.object(resampling, "resize_image", wraps=resampling.resize_image) as loads:
        assert eager.build(source, out, format=format, resize=16, update=True).changes["added"] == 1
    assert loads.call_count == 1
    eager.build(source, out, resize=16, update=True, shard_records=40, format="tfrecord")
    eager.build(source, tmp_path / "fresh", resize=16, shard_records=40)
    assert digests(out, "train-*") == digests(tmp_path / "fresh", "train-*")
    assert digests(out).keys() == digests(tmp_path / "fresh").keys()


@each_format
@pytest.mark.slow
def test_a_stopped_build_keeps_its_shards(format, pets, datasets, out):
    with mock.patch.object(publish, "commit", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        eager.build(pets, out, format=format, shard_records=50)
    with mock.patch.object(CONTAINERS[format], "write", autospec=True, side_effect=CONTAINERS[format].write) as write:
        assert eager.build(pets, out, format=format, shard_records=50).reused == 60
    assert not [call for call in write.call_args_list if call.args[2] != ()] and stored(out) == stored(
        datasets / format
    )


@each_format
def test_a_shard_that_reads_back_otherwise_is_not_published(format, pets, out):
    write = CONTAINERS[format].write
    with (
        mock.patch.object(CONTAINERS[format], "write", lambda self, file, rows: write(self, file, list(rows)[::-1])),
        pytest.raises(shardwright.StorageError, match="does not read back"),
    ):
        eager.build(pets, out, format=format)
    assert not list(out.glob("train-*"))


@each_format
@pytest.mark.slow
@pytest.mark.parametrize("kind", ["files", "numbers", "texts", "arrays"])
def test_no_file_is_over_the_cap(format, kind, tmp_path, out):
    rng = np.random.default_rng(0)
    row, number = {
        "files": (lambda: {"image": b"\xff\xd8\xff\0" + rng.bytes(rng.integers(9000)), "n": 1}, 300),
        "numbers": (
            lambda: {"x": rng.random(50).tolist(), "y": rng.integers(2**62, size=rng.integers(9)).tolist()},
            3000,
        ),
        "texts": (lambda: {f"key {n}": rng.bytes(rng.integers(9)).hex() + '"\n' for n in range(20)}, 3000),
        "arrays": (lambda: {t: rng.integers(1, 65535, (40, 40, 1)).astype(t) for t in ("uint8", "uint16")}, 300),
    }[kind]
    make_files(tmp_path, {"a.tfrecord": framed([to_example(row()) for _ in range(number)])})
    eager.reshard(tmp_path / "a.tfrecord", out, format=format, shard_size=400_000)
    sizes = [path.stat().st_size for path in out.glob("train-*")]
    assert len(sizes) > 1 and max(sizes) <= 400_000
    assert min(sizes) > 250_000 or (format == "parquet" and kind != "files") or len(sizes) < 4  # those are compressed


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"format": "parquet", "compression": "gzip"}, "--compression gzip is for TFRecord"),
        ({"format": "arrayrecord", "shard_size": "100KB"}, "at least 128KiB"),
        ({"format": "lmdb"}, "choose one of arrayrecord, parquet, tfrecord, webdataset"),
        ({"shard_records": 5, "num_shards": 2}, "--num-shards and --shard-records contradict"),
        ({"shard_records": 5, "shard_size": "1MB"}, "--shard-size and --shard-records contradict"),
    ],
)
def test_what_cannot_be_obeyed_is_refused_before_any_work(options, complaint, pets, out):
    with pytest.raises(UsageError, match=complaint):
        eager.build(pets, out, **options)
    assert not out.exists()


def test_without_array_record_the_error_gives_the_command(pets, datasets, out, monkeypatch):
    monkeypatch.setitem(sys.modules, "array_record.python", None)
    for use in (
        lambda: eager.build(pets, out, format="arrayrecord"),
        lambda: [*shardwright.read(datasets / "arrayrecord")],
    ):
        with pytest.raises(UsageError, match=r"pip install '.\[arrayrecord\]'"):
            use()


@pytest.mark.slow
@pytest.mark.parametrize("format", ["arrayrecord", "parquet"])
def test_rows_of_a_users_own_go_into_it(format, tmp_path, out):
    rows = [{"n": n, "tags": ["only"], "x": np.full((2, 2), n, np.int16)} for n in range(5)]
    assert shardwright.write_examples(rows, out, format=format, shard_records=2, beam_args=IN_PROCESS).format == format
    with beam.Pipeline("FnApiRunner") as pipeline:
        (
            pipeline
            | beam.Create(list(map(to_example, rows)))
            | WriteShards(tmp_path / "sunk", format=format, shard_records=2)
        )
    for output in (out, tmp_path / "sunk"):
        assert sorted(stored(output)["train"]) == list(map(to_example, rows)) and len(list(output.glob("train-*"))) == 3
        assert (output / ("README.md" if format == "parquet" else "features.json")).exists()
    assert format != "parquet" or "name: tags\n    sequence: string" in (out / "README.md").read_text()


@each_format
@pytest.mark.slow
def test_a_forked_data_loader_reads_what_its_parent_has_opened(format, datasets):
    records = shardwright.read(datasets / format, decode=False)
    wanted = records[41]["filename"]
    if not (child := os.fork()):
        os._exit(int(records[41]["filename"] != wanted))
    assert os.waitpid(child, 0)[1] == 0


def test_tar_headers_are_those_of_tarfile(datasets):
    data = (path := shard_of(datasets / "webdataset", 1)).read_bytes()
    with tarfile.open(path) as archive:
        members = archive.getmembers()
    assert [each.name for each in members[:4]] == [
        *(f"00001_000000.{e}" for e in ("jpg", "cls", "json")),
        "00001_000001.jpg",
    ]
    for each in members:
        assert (each.mtime, each.tobuf(tarfile.USTAR_FORMAT)) == (0, data[each.offset_data - 512 : each.offset_data])


@each_format
@pytest.mark.services
def test_a_store_gets_the_same_files(format, store, pets, datasets, tmp_path):
    with mock.patch.object(parquet, "_GROUP_ROWS", 7):
        eager.build(pets, store.url, format=format, shard_records=50)
    for path in (datasets / format).glob("train-*"):
        assert store.read(path.name) == path.read_bytes()
    records = stored(datasets / format)["train"]
    assert list(open_split(store, "train").records_at(0, [45, 2])) == [records[45], records[2]]
    assert eager.verify(store.url, quick=True).ok
    eager.reshard(store.url, store.url, format="parquet" if format != "parquet" else "webdataset", overwrite=True)
    assert stored(store.url)["train"] == records
