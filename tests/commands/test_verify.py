import json
import random
import shutil

import pytest

from shardwright import ShardwrightError, UsageError, to_example
from shardwright.containers.framing import write_frame
from shardwright.dataset.manifest import seal, unseal
from tests.eager import build, verify
from tests.helpers import digests, manifest, raw_records, records, run

FIRST, SECOND = "train-00000-of-00003.tfrecord", "train-00001-of-00003.tfrecord"


@pytest.fixture(scope="module")
def originals(pets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for compression in ("none", "gzip", "zlib"):
        build(pets, folder / compression, num_shards=3, compression=compression)
    return folder


@pytest.fixture
def dataset(originals, out):
    return shutil.copytree(originals / "none", out)


def edit_manifest(dataset, change):
    """With a right checksum, as someone would who means to mislead."""
    content = unseal((dataset / "manifest.json").read_bytes())[0]
    change(content)
    (dataset / "manifest.json").write_bytes(seal(content))


def problems(path, **options):
    return [(problem.file, problem.message) for problem in verify(path, **options).problems]


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
@pytest.mark.slow_but_first
def test_a_flipped_bit_or_a_cut_in_any_file_is_found_and_named(originals, out, compression):
    shutil.copytree(originals / compression, out)
    files, rng = [out / name for name in digests(out) if (out / name).stat().st_size], random.Random(0)
    assert verify(out, quick=True).ok
    for damage in ("flip", "flip at the start", "flip at the end", "cut", "cut the end"):
        shutil.copytree(originals / compression, out, dirs_exist_ok=True)
        for path in files:
            data = bytearray(path.read_bytes())
            at = {"flip at the start": 5, "flip at the end": len(data) - 1, "cut the end": len(data) - 1}.get(
                damage, rng.randrange(len(data))
            )
            data[at:] = [data[at] ^ 1 << rng.randrange(8), *data[at + 1 :]] if "flip" in damage else []
            if path.name != "manifest.json":
                path.write_bytes(data)
        assert {file for file, _ in problems(out, quick=True)} == {str(path.relative_to(out)) for path in files} - {
            "manifest.json"
        }


@pytest.mark.slow
def test_the_command_gives_the_record_and_the_offset_and_exits_1(dataset):
    offset = sum(len(record) + 16 for record in raw_records(dataset / SECOND)[:4])
    data = bytearray((dataset / SECOND).read_bytes())
    data[offset + 100] ^= 1
    (dataset / SECOND).write_bytes(data)
    done = run("verify", dataset, "--json")
    (problem,) = json.loads(done.stdout)["problems"]
    assert (done.returncode, problem["file"], problem["record"], problem["offset"]) == (1, SECOND, 4, offset)
    assert all(line.startswith("Verifying") for line in done.stderr.splitlines())


def test_a_cut_at_a_record_boundary(dataset):
    offset = sum(len(record) + 16 for record in raw_records(dataset / FIRST)[:7])
    (dataset / FIRST).write_bytes((dataset / FIRST).read_bytes()[:offset])
    assert [(p.file, p.record, p.offset) for p in verify(dataset).problems] == [(FIRST, 7, offset)]


@pytest.mark.slow
def test_swapped_repeated_missing_and_stray_shards(dataset):
    (dataset / FIRST).rename(dataset / "train-00000-of-00009.tfrecord")
    assert [(file, message[:13]) for file, message in problems(dataset)] == [
        (FIRST, "it is missing"),
        ("train-00000-of-00009.tfrecord", "a stray file "),
    ]
    shutil.copy(dataset / SECOND, dataset / FIRST)
    (dataset / "train-00000-of-00009.tfrecord").replace(dataset / SECOND)
    swapped = "it holds the bytes of {}: shards were swapped or repeated"
    assert problems(dataset) == [(FIRST, swapped.format(SECOND)), (SECOND, swapped.format(FIRST))]


@pytest.mark.parametrize(
    ("change", "complaint", "is_quick"),
    [
        ({"label": 3}, "none of the 3 classes", True),
        ({"label_text": "fish"}, "different classes", True),
        ({"label": "cat"}, "'label' is bytes", True),
        ({"more": 1}, "not in the schema", True),
        ({"height": 5}, "not the manifest's", True),
        ({"width": 5}, "decodes to", False),
        ({"image": b"\xff\xd8\xff"}, "TensorFlow cannot decode", False),
    ],
)
@pytest.mark.slow_but_first
def test_a_wrong_record_with_sound_checksums(dataset, change, complaint, is_quick):
    rows = records(dataset)[:3]
    with open(dataset / FIRST, "wb") as file:
        for row in (rows[0], rows[1] | change):
            write_frame(file, to_example(row))
    found = verify(dataset).problems[0]
    assert (found.record, found.filename.encode()) == (1, rows[1]["filename"]) and complaint in found.message
    assert (found in verify(dataset, quick=True).problems) == is_quick


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text.replace('"cat": 1', '"cow": 1'),
        lambda text: text[:500],
        lambda text: "",
        lambda text: "{}",
        lambda text: None,
    ],
    ids=["edited", "cut", "empty", "emptied", "deleted"],
)
@pytest.mark.slow_but_first
def test_a_damaged_manifest(dataset, pets, damage):
    text = damage((dataset / "manifest.json").read_text())
    (dataset / "manifest.json").unlink() if text is None else (dataset / "manifest.json").write_text(text)
    assert problems(dataset)[0][0] == "manifest.json"
    before = digests(dataset)
    with pytest.raises(ShardwrightError, match=r"manifest\.json|not part of"):
        build(pets, dataset, overwrite=True)
    assert digests(dataset) == before


@pytest.mark.parametrize("name", ["../victim.tfrecord", "{outside}", "notes.txt", "index/../../victim.labels.txt"])
@pytest.mark.parametrize("entry", ["shard", "side file"])
@pytest.mark.slow_but_first
def test_a_manifest_cannot_point_at_other_files(dataset, pets, tmp_path, name, entry):
    name = name.format(outside=tmp_path / "train-00000-of-00001.tfrecord")
    (dataset / name).write_text("mine")
    edit_manifest(
        dataset,
        lambda m: (
            m["splits"]["train"]["shards"][0].update(file=name) if entry == "shard" else m["files"].update({name: ""})
        ),
    )
    assert repr(name) in dict(problems(dataset))["manifest.json"]
    with pytest.raises(ShardwrightError, match="damaged"):
        build(pets, dataset, overwrite=True)
    assert (dataset / name).read_text() == "mine"


@pytest.mark.slow
def test_replacing_never_deletes_through_a_link(dataset, pets, tmp_path):
    shutil.move(dataset / "index", tmp_path / "outside")
    (dataset / "index").symlink_to(tmp_path / "outside")
    (dataset / ".shardwright").symlink_to(shutil.copytree(tmp_path / "outside", tmp_path / "also outside"))
    before = digests(tmp_path / "outside")
    for link in ("index", ".shardwright"):
        with pytest.raises(UsageError, match=f"{link} is a link"):
            build(pets, dataset, overwrite=True)
        (dataset / link).unlink()
    assert digests(tmp_path / "outside") == digests(tmp_path / "also outside") == before


def test_a_newer_format_asks_for_an_upgrade(dataset):
    (dataset / "manifest.json").write_text(json.dumps(manifest(dataset) | {"format_version": 3, "splits": "anything"}))
    with pytest.raises(ShardwrightError, match=r"format version 3.*Upgrade"):
        verify(dataset)


def test_shards_and_manifest_alone_are_a_dataset(originals, out):
    shutil.copytree(originals / "none", out, ignore=shutil.ignore_patterns("index", "*.html"))
    result = verify(out / "manifest.json", quick=True)
    assert (result.ok, result.records, len(result.warnings)) == (True, 60, 2)
