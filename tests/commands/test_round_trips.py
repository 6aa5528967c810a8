"""extract, and then the command that it prints."""

import pytest

import shardwright
from shardwright.features import keys
from tests.commands.exports import contents, make_export, rebuilt
from tests.eager import build, extract
from tests.helpers import digests, make_files

MASKS = {"annotations": "{}/painted", "class_map": "255="}
KINDS = {
    "none": {"labels_from": "none"},
    "classes": {"labels_from": "{}/labels.jsonl"},
    "several labels": {"labels_from": "{}/labels.jsonl", "label_column": "label:class,age:float"},
    "boxes": {"keep_columns": "lux", "split_group": "video"},
    "boxes and a label": {"labels_from": "{}/labels.jsonl", "label_column": "age:float", "targets": "boxes"},
    "instances": {"targets": "instances"},
    "poses": {"targets": "keypoints"},
    "oriented boxes": {"targets": "oriented-boxes"},
    "painted masks": {"targets": "segmentation"},
    "masks with ignored pixels": MASKS,
    "padded masks": {"targets": "segmentation", "resize": 64, "fit": "pad"},
    "boxes and padded masks": {"targets": "boxes,segmentation", "resize": 64, "fit": "pad"},
}
SPLITS = {
    "usual": {"split": "train=0.5,validation=0.25,test=0.25"},
    "odd": {"split": "train=0.25,holdout=0.25,train_extra=0.25,masks=0.25"},
    "alike": {"split": "val=0.25,validation=0.25,fold0=0.25,2024=0.25"},
    "folds": {"split": "train=0.75,test=0.25", "folds": 3},
}
NOT_FOR_YOLO = ("none", "boxes and padded masks")
# YOLO has no place for columns or an area, and takes a polygon's box from its outline.
LOST_IN_YOLO = {"boxes": ["lux", "image/split_group"], "instances": keys.BOX}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return make_export(tmp_path_factory.mktemp("export"))


QUICK = [("boxes", None, "folds", "after"), ("masks with ignored pixels", None, "usual", None)]
SLOW = [
    pytest.param(kind, format, splits, partner, marks=pytest.mark.slow)
    for kind in KINDS
    for format in (None, "yolo")
    for splits, partner in (("folds", "mask"), ("odd", None), ("alike", None))
    if not (format and kind in NOT_FOR_YOLO)
]


@pytest.mark.parametrize(("kind", "format", "splits", "partner"), QUICK + SLOW)
def test_the_printed_command_gives_every_split_class_and_record_again(export, tmp_path, kind, format, splits, partner):
    options = {name: value.format(export) if isinstance(value, str) else value for name, value in KINDS[kind].items()}
    if partner:
        options["pair"] = f"{partner}={export}/partners"
    first = build(export / "data", tmp_path / "first", **SPLITS[splits], **options)
    again = rebuilt(extract(first.output, tmp_path / "it's [1], a={b}", format=format), tmp_path / "again")
    skipped = [keys.AREA, *LOST_IN_YOLO.get(kind, ())] if format else ()
    assert first.classes.items() <= shardwright.info(again).classes.items()
    assert contents(again, skipped) == contents(first.output, skipped)


@pytest.mark.parametrize(
    "left", [["cat/.shardwright-tmp-1", ".shardwright-tmp-2"], [".shardwright/.shardwright-tmp-3"]]
)
def test_a_rerun_clears_away_what_a_kill_left(pets, tmp_path, out, left, monkeypatch):
    build(pets, tmp_path / "records")
    extract(tmp_path / "records", tmp_path / "unbroken")
    if len(left) > 1:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("shardwright.commands.extract.label_files.LabelFiles.write", lambda _: 1 / 0)
            extract(tmp_path / "records", out)
    extract(tmp_path / "records", make_files(out, left))
    assert digests(out) == digests(tmp_path / "unbroken")
