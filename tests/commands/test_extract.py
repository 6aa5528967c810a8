import csv
import random
import re

import numpy as np
import pytest
from PIL import Image

import shardwright
from shardwright import UsageError, pipeline
from shardwright.commands.extract import images, naming
from shardwright.commands.extract.finish import finish_extract
from shardwright.commands.extract.options import ExtractOptions
from shardwright.commands.extract.plan import ExtractJob, list_records
from shardwright.commands.extract.safe_names import safe_name
from shardwright.storage import folder_at
from tests import job_server
from tests.commands.exports import rebuilt
from tests.commands.test_inspection import write
from tests.helpers import ROOT, digests, make_files, photo, photo_bytes, records


def extracted(path, output, finish=True, **options):
    """The job's steps, without Beam."""
    job = ExtractJob(path=folder_at(path), output=folder_at(output), options=ExtractOptions(**options))
    listing, done = list_records(job), images.ExtractCounts()
    tasks = range(len(listing.tasks))
    renamed = list(naming.renamed(named for task in tasks for named in images.proposed_names(task, listing)))
    for task in tasks:
        done.absorb(images.write_images(task, [named for named in renamed if named.task == task], listing, job))
    return finish_extract(done, listing, job) if finish else None


def table(output):
    return list(csv.DictReader((output / "metadata.csv").open(newline="", encoding="utf-8")))


@pytest.mark.slow
def test_a_build_of_the_extract_gives_the_same_records(dataset, pets, tmp_path, out):
    result = job_server.call(pipeline.extract, dataset, out, workers=2)
    assert (result.splits, result.renamed, result.warnings) == ({"train": 48, "test": 12}, 0, [])
    assert digests(out, "*/*") == digests(pets)
    again = rebuilt(result, tmp_path / "again")
    assert all(records(again, split) == records(dataset, split) for split in ("train", "test"))


@pytest.mark.slow
def test_hostile_names_and_labels_of_third_party_records(tmp_path, out):
    names = ["../../up.jpg", f"{tmp_path}/abs.jpg", "a.jpg", "A.JPG", "a~2.jpg", "a.jpg/b.png", "metadata.csv/c", "=d"]
    names += ["", ".shardwright/e", "C:\\f\0\n.jpg", "g" * 999, b"\xff.jpg", "a.jpg"]
    labels = ["=SUM(A1)", "@x", "-a", 'say "hi", ok']
    rows = [
        {"image": photo_bytes(n, 8, 8), "filename": name, "label": 1 + n % 4 * 2, "label_text": labels[n % 4]}
        | {"note": "+1 x", "blob": b"\xff"}
        for n, name in enumerate(names)
    ]
    result = extracted(write(tmp_path / "in/f", rows), out)
    assert {path.name for path in tmp_path.iterdir()} == {"in", "out"} and result.renamed == 2
    assert [(out / row["file_name"]).read_bytes() for row in table(out)] == [row["image"] for row in rows]
    assert not [cell for row in table(out) for cell in row.values() if cell.startswith(tuple("=+-@"))]
    assert "left out: blob" in result.warnings[0]

    def essence(rows):
        return sorted((row["image"], row["label"], np.bytes_(row["label_text"])) for row in rows)

    assert essence(records(rebuilt(result, tmp_path / "again"))) == essence(rows)


@pytest.mark.parametrize("seed", range(5))
def test_names_are_below_the_output_and_apart_however_they_are_grouped(seed):
    rng, pieces = random.Random(seed), ["a", "A", ".", "..", "/", "\\", ".jpg", ".png", "~2", "~3", " ", "é", "e\u0301"]
    written = ("".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(2000))
    names = [
        naming.ProposedName(0, n, safe_name(name, rng.choice(["jpeg", "png"]), "x")) for n, name in enumerate(written)
    ]
    final = {named.number: named.name for named in names}
    for bucket in range(7):
        final |= {
            each.number: each.name
            for each in naming.renamed(n for n in names if naming.proposed_name_bucket(n, 7) == bucket)
        }
    paths = {name.casefold().replace("e\u0301", "é") for name in final.values()}
    assert len(paths) == 2000 and all(part and part[0] != "." for path in paths for part in path.split("/"))
    assert not paths & {path[: slash.start()] for path in paths for slash in re.finditer("/", path)}


def test_pixels_and_tensors_lose_nothing(tmp_path):
    pixels = np.asarray(photo(0))
    for name, row in (
        ("raw", {"image": pixels.tobytes(), "height": 36, "width": 48}),
        ("whole", {"image": pixels.astype(np.float32)}),
        ("grey", {"image": pixels[..., 0] / np.float32(255)}),
    ):
        result = extracted(write(tmp_path / "in" / name, [row]), tmp_path / name)
        (file,) = (tmp_path / name / "train").iterdir()
        assert np.array_equal(Image.open(file), row["image"] if name == "grey" else pixels)
        assert (file.suffix, len(result.warnings)) == ((".tif", 1) if name == "grey" else (".png", 0))


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("label", [[0, 2], [], [1]]),
        ("label", [-0.1, 2.0, 3.0]),
        ("image/caption", [["A cat.", "Two\nlines"], ["x"], ["y"]]),
    ],
    ids=["tags", "numbers", "captions"],
)
@pytest.mark.slow_but_first
def test_other_labels_come_back(tmp_path, out, key, values):
    rows = [{"image": photo_bytes(n, 8, 8), key: value} for n, value in enumerate(values)]
    result = extracted(source := write(tmp_path / "f", rows), out)
    before, after = (
        {row["image"]: row[key].tolist() for row in shardwright.read(path, decode=False)}
        for path in (source, rebuilt(result, tmp_path / "again"))
    )
    assert before == after


def test_a_split_and_a_limit(dataset, tmp_path):
    assert extracted(dataset, tmp_path / "a", limit=50).splits == {"train": 48, "test": 2}
    assert extracted(dataset / "train-*", tmp_path / "b", limit=17).splits == {"train": 17}
    extracted(dataset, tmp_path / "c", split="test", limit=5)
    assert [row["file_name"].encode() for row in table(tmp_path / "c")] == [
        r["filename"] for r in records(dataset, "test")[:5]
    ]


def test_only_its_own_unfinished_work_is_written_over(dataset, tmp_path, out):
    for output in (dataset, make_files(tmp_path / "mine", {"metadata.csv": "mine"})):
        with pytest.raises(UsageError, match="is not empty"):
            extracted(dataset, output)
    with pytest.raises(UsageError, match="nothing to extract"):
        extracted(ROOT / "tests/fixtures/format-1/rows", out)
    extracted(dataset, out, finish=False)
    with pytest.raises(UsageError, match="is not empty"):
        extracted(dataset, out, limit=1)
    assert extracted(dataset, out).images == len(table(out)) == 60 and not (out / ".shardwright").exists()
