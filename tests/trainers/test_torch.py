"""`read`, the printed readers and the example, against PyTorch itself."""

import json
import random
import re
import runpy
from pathlib import Path

import pytest
from PIL import Image, ImageDraw

import shardwright
from shardwright.core.reading_code import reading_lines
from tests import eager
from tests.containers.kinds import FORMATS, built
from tests.helpers import ROOT, make_files, saved
from tests.trainers.environment import run_ranks

pytestmark = [pytest.mark.services, pytest.mark.thorough]
NAMES = [f"{'ab'[n % 2]}/{n}.jpg" for n in range(40)]
PRINTED = [(format, 1) for format in FORMATS] + [("webdataset", 3), ("webdataset", 20), ("parquet", 3)]
KINDS = ["classes", "tags", "targets", "objects", "masks", "captions", "pairs", "16-bit grey"]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """The datasets that `read` was given, and what each rank found."""
    work = tmp_path_factory.mktemp("torch")
    source, printed = make_files(work / "in", NAMES), {}
    for format, shards in PRINTED:
        result = eager.build(source, work / f"{format}{shards}", format=format, num_shards=shards)
        printed[f"{format}{shards}"] = "\n".join(reading_lines(result))
    folders = {kind: built(kind, work / kind, "tfrecord") for kind in KINDS}
    read = {kind: [str(folder), "spawn" if kind == "objects" else "fork"] for kind, folder in folders.items()}
    (work / "jobs.json").write_text(json.dumps({"printed": printed, "read": read}))
    run_ranks(work, 2, Path(__file__).with_name("loaders.py"), "jobs.json")
    return folders, [json.loads((work / f"rank{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize(("format", "shards"), PRINTED)
def test_two_ranks_of_two_workers_share_the_records_of_a_printed_reader(loaded, format, shards):
    first, second = (rank[f"{format}{shards}"] for rank in loaded[1])
    assert sorted(first + second) == sorted(NAMES) and len(first) == len(second)


@pytest.mark.parametrize("kind", KINDS)
def test_a_data_loader_batches_every_kind_of_record(loaded, kind):
    records = shardwright.read(loaded[0][kind])
    is_text = {key: isinstance(value, bytes) or value.dtype == object for key, value in records[0].items()}
    for rank in loaded[1]:
        assert rank[kind]["types"] == {key: "list" if is_text[key] else "tensor" for key in is_text}
        assert rank[kind]["records"] == (len(records) + 1) // 2


def shapes(folder):
    runpy.run_path(str(ROOT / "examples/make_demo_images.py"))["make_demo_images"](folder)
    return folder


def scenes(folder):
    """Red and green boxes, in different halves of the picture. Some pictures have none."""
    rng, files = random.Random(0), {"data.yaml": "names: [red, green]"}
    for number in range(200):
        image, lines = Image.new("RGB", (96, 64), (30, 30, 60)), []
        for half in rng.sample((0, 48), rng.choice((0, 1, 2, 2))):
            id, width, height = rng.randrange(2), rng.randint(22, 36), rng.randint(18, 30)
            left, top = half + rng.randrange(48 - width), rng.randrange(64 - height)
            ImageDraw.Draw(image).rectangle((left, top, left + width - 1, top + height - 1), ("red", "lime")[id])
            lines.append(f"{id} {(left + width / 2) / 96} {(top + height / 2) / 64} {width / 96} {height / 64}")
        files |= {f"images/{number}.png": saved(image, "PNG"), f"labels/{number}.txt": "\n".join(lines)}
    return make_files(folder, files)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("make", [shapes, scenes])
def test_the_example_learns(tmp_path, out, make, ranks):
    eager.build(make(tmp_path / "in"), out, split="training=0.8,val=0.2")
    printed = run_ranks(tmp_path, ranks, ROOT / "examples/train_torch.py", out)[0]
    print(printed)
    assert int(re.search(r"Validation .*: (\d+)%", printed)[1]) >= 85
