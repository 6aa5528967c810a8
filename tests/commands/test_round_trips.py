"""extract, and then the command that it prints."""

import json

import pytest

import shardwright
from shardwright.pipeline import cli
from tests.eager import build, extract
from tests.helpers import digests, make_files, photo_bytes

NAMES = ["7 up", "a, b", "=sum", "12", "#1: 'x'", "x.jpg", "void", "猫"]
KINDS = {
    "none": {"labels_from": "none"},
    "classes": {"labels_from": "labels.jsonl"},
    "boxes": {"keep_columns": "lux", "split_group": "video"},
    "instances": {"targets": "instances"},
    "masks": {"targets": "segmentation"},
}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    numbers, outline = range(24), [[4, 4, 30, 4, 4, 30]]
    document = {
        "images": [{"id": n, "file_name": f"{n}/frame.jpg", "video": n // 2, "lux": n / 4} for n in numbers],
        "annotations": [
            {"id": n, "image_id": n, "category_id": 1 + n % 8, "bbox": [4, 4, 26, 26], "segmentation": outline}
            for n in numbers
        ],
        "categories": [{"id": id, "name": name} for id, name in enumerate(NAMES, 1)],
    }
    labels = "\n".join(json.dumps({"file_name": f"{n}/frame.jpg", "label": NAMES[n % 8]}) for n in numbers)
    files = {f"images/{n}/frame.jpg": photo_bytes(n) for n in numbers}
    return make_files(
        tmp_path_factory.mktemp("export"), files | {"coco.json": json.dumps(document), "labels.jsonl": labels}
    )


def contents(output):
    skipped = ("filename", "image/filename", "image/source_id")
    return {
        split: sorted(
            str({k: v for k, v in row.items() if k not in skipped})
            for row in shardwright.read(output, split, decode=False)
        )
        for split in shardwright.info(output).splits
    }


@pytest.mark.parametrize("splits", ["train,holdout,train_extra,masks", "val,validation,fold0,2024"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_split_and_class_comes_back(export, tmp_path, kind, splits):
    first = build(export, tmp_path / "first", split=dict.fromkeys(splits.split(","), 0.25), **KINDS[kind])
    flags = extract(tmp_path / "first", tmp_path / "files").build_flags
    options = {
        k: v
        for k, v in vars(cli.make_parser().parse_args(["build", *flags])).items()
        if k not in ("command", "json", "version")
    }
    second = build(tmp_path / "files", tmp_path / "second", **options)
    assert first.classes.items() <= second.classes.items() and contents(tmp_path / "first") == contents(
        tmp_path / "second"
    )


@pytest.mark.parametrize(
    "left", [["cat/.shardwright-tmp-1", ".shardwright-tmp-2"], [".shardwright/.shardwright-tmp-3"]]
)
def test_a_rerun_clears_away_what_a_kill_left(pets, tmp_path, out, left, monkeypatch):
    build(pets, tmp_path / "records")
    extract(tmp_path / "records", tmp_path / "unbroken")
    if len(left) > 1:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("shardwright.commands.extract.label_files._LabelFiles.write", lambda _: 1 / 0)
            extract(tmp_path / "records", out)
    extract(tmp_path / "records", make_files(out, left))
    assert digests(out) == digests(tmp_path / "unbroken")
