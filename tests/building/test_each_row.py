"""--each-row, and the types text and json."""

import csv
import io
import json
import random
import tarfile
from collections import Counter, defaultdict
from itertools import pairwise
from unittest import mock

import pyarrow as pa
import pyarrow.parquet
import pytest

import shardwright
from shardwright import UsageError
from shardwright.images.load import ImageLoader
from tests import eager
from tests.commands.exports import rebuilt
from tests.containers.kinds import CONVERSATIONS, FORMATS, built
from tests.helpers import digests, make_files, manifest, photo_bytes, rejects

TYPED = {"label_column": "question:text,answer:text", "each_row": True}


def as_csv(rows, **settings):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), **settings)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_parquet(rows):
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def questions(images=8, each=3):
    return [
        {"image": f"{n}.jpg", "question": f"What is in corner {at} of picture {n}?", "answer": ["yes", "no", "007"][at]}
        for at in range(each)
        for n in range(images)
    ]


def source(folder, rows, name="metadata.csv", content=None):
    files = {row["image"]: photo_bytes(int(row["image"].split(".")[0]), 16, 12) for row in rows}
    return make_files(folder, files | {name: content or as_csv(rows)})


def found(output, *keys):
    """The rows of all splits, as a table has them."""
    records = (each for split in manifest(output)["splits"] for each in shardwright.read(output, split, decode=False))
    return sorted(tuple(record[key].decode() for key in ("filename", *keys)) for record in records)


def assert_has(output, rows):
    assert found(output, "question", "answer") == sorted(tuple(row.values()) for row in rows)


def splits_of(output):
    homes = defaultdict(set)
    for split in manifest(output)["splits"]:
        for record in shardwright.read(output, split, keys="filename"):
            homes[record["filename"]].add(split)
    return homes


def test_each_row_is_a_record_and_each_image_is_opened_once_and_has_one_split(tmp_path, out):
    folder = source(tmp_path / "in", rows := questions(40))
    with mock.patch.object(ImageLoader, "open", autospec=True, side_effect=ImageLoader.open) as opened:
        result = eager.build(folder, out, split="0.5,0.5", resize=8, **TYPED)
    assert_has(out, rows)
    times = Counter(Counter(call.args[2] for call in opened.call_args_list).values())
    assert times[1] >= 20 and set(times) <= {1, 2}  # a few are looked at beforehand
    assert [split["records"] for split in result.splits.values()] == [60, 60] and result.warnings == []
    assert {len(homes) for homes in splits_of(out).values()} == {1} and eager.verify(out).ok
    names = [record["filename"] for record in shardwright.read(out, keys="filename")]
    assert sum(one == other for one, other in pairwise(names)) < 10  # they are shuffled
    eager.reshard(out, tmp_path / "dealt", split="a=0.3,b=0.3,c=0.4")
    assert {len(homes) for homes in splits_of(tmp_path / "dealt").values()} == {1}
    plan = eager.build(folder, tmp_path / "none", plan=True, **TYPED)
    assert plan.splits["train"]["records"] == 120


@pytest.mark.parametrize("format", ["csv", "tsv", "jsonl", "json", "parquet"])
@pytest.mark.slow_but_first
def test_any_text_comes_back_as_it_was_typed(tmp_path, out, format):
    rng = random.Random(0)
    pieces = ["007", "1.0", "1,5", " ", "\n", '"', "'", "\\", "é", "e\u0301", "雪", "=", "[", "null", "NaN", "a b", "#"]
    rows = [
        {"image": f"{n % 5}.jpg", "question": "q" + "".join(rng.choices(pieces, k=3)), "answer": text}
        for n, text in enumerate([*pieces, *("".join(rng.choices(pieces, k=4)) for _ in range(40))])
    ]
    content = {
        "csv": lambda: as_csv(rows, quoting=csv.QUOTE_ALL),
        "tsv": lambda: as_csv(rows, quoting=csv.QUOTE_ALL, delimiter="\t"),
        "jsonl": lambda: "\n".join(map(json.dumps, rows)),
        "json": lambda: json.dumps(rows),
        "parquet": lambda: as_parquet(rows),
    }[format]()
    folder = source(tmp_path / "in", rows, f"qa.{format}", content)
    eager.build(folder, out, labels_from=folder / f"qa.{format}", **TYPED)
    assert_has(out, rows)
    if format == "jsonl":
        eager.build(out, tmp_path / "from records")
        assert_has(tmp_path / "from records", rows)
        again = rebuilt(eager.extract(out, tmp_path / "files"), tmp_path / "again")
        assert sorted(each[1:] for each in found(again, "question", "answer")) == sorted(
            (row["question"], row["answer"]) for row in rows
        )


def turns_in(output):
    return sorted(text for _, text in found(output, "turns"))


@pytest.mark.parametrize("format", ["tfrecord", *FORMATS])
@pytest.mark.slow_but_first
def test_nested_values_come_back_from_every_container(tmp_path, format):
    dataset = built("conversations", tmp_path, format)
    wanted = sorted(json.dumps(each, ensure_ascii=False) for each in CONVERSATIONS)
    assert turns_in(dataset) == wanted and eager.verify(dataset).ok
    eager.build(dataset, tmp_path / "from records")
    assert turns_in(tmp_path / "from records") == wanted
    assert turns_in(rebuilt(eager.extract(dataset, tmp_path / "files"), tmp_path / "again")) == wanted


@pytest.mark.parametrize("spell", [json.dumps, repr], ids=["JSON", "pandas"])
@pytest.mark.slow_but_first
def test_nested_values_in_a_csv(tmp_path, out, spell):
    rows = [{"image": f"{n}.jpg", "turns": spell(each)} for n, each in enumerate(CONVERSATIONS[:4])]
    rows.append({"image": "4.jpg", "turns": '[{"from": "cut sho'})
    eager.build(source(tmp_path / "in", rows), out, label_column="turns:json", max_rejects=1)
    assert [json.loads(text) for _, text in found(out, "turns")] == CONVERSATIONS[:4]
    assert "is no valid JSON" in rejects(out)["4.jpg"]


def test_rows_that_hold_their_images(tmp_path, out):
    turns = [{"from": "human", "value": " Why? "}]
    rows = [{"image": {"bytes": photo_bytes(n // 2), "path": None}, "q": f" 0{n}", "turns": turns} for n in range(8)]
    folder = make_files(tmp_path / "in", {"data.parquet": as_parquet(rows)})
    eager.build(folder, out, label_column="q:text,turns:json", each_row=True, split="0.5,0.5")
    assert [each[1:] for each in found(out, "q", "turns")] == [(f" 0{n}", json.dumps(turns)) for n in range(8)]
    train, test = ({row["image"] for row in shardwright.read(out, split, decode=False)} for split in ("train", "test"))
    assert not train & test


@pytest.mark.slow
def test_the_fields_of_coco_images(tmp_path, out):
    image = {"id": 1, "file_name": "a.jpg", "note": " 007", "turns": CONVERSATIONS[1]}
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5]}
    document = {"images": [image], "annotations": [box], "categories": [{"id": 1, "name": "cat"}]}
    folder = make_files(tmp_path / "in", {"a.jpg": photo_bytes(0), "coco.json": json.dumps(document)})
    eager.build(folder, out, targets="boxes", label_column="note:text,turns:json")
    for dataset in (out, rebuilt(eager.extract(out, tmp_path / "files"), tmp_path / "again")):
        (record,) = shardwright.read(dataset)
        assert (record["note"], json.loads(record["turns"])) == (b" 007", CONVERSATIONS[1])
    with pytest.raises(UsageError, match="objects and masks stay together"):
        eager.build(folder, tmp_path / "no", each_row=True)


def test_rows_have_their_own_classes_columns_and_partners(tmp_path, out):
    rows = [
        {"file_name": f"{n // 3}.jpg", "after_file_name": f"after/{n}.jpg", "label": "abc"[n % 3], "score": n / 2}
        for n in range(6)
    ]
    files = {row["file_name"]: photo_bytes(int(row["file_name"][0])) for row in rows}
    files |= {f"after/{n}.jpg": photo_bytes(10 + n) for n in range(6)}
    result = eager.build(
        make_files(tmp_path / "in", files | {"metadata.csv": as_csv(rows)}), out, each_row=True, keep_columns="score"
    )
    records = sorted(shardwright.read(out, decode=False), key=lambda record: record["score"])
    assert [(each["image"], each["after"], each["label"]) for each in records] == [
        (photo_bytes(n // 3), photo_bytes(10 + n), n % 3) for n in range(6)
    ]
    assert result.classes == {"a": 0, "b": 1, "c": 2}
    assert manifest(out)["splits"]["train"]["class_counts"] == {"a": 2, "b": 2, "c": 2}


def test_the_rows_of_an_augmented_copy_share_its_pixels(tmp_path, out):
    eager.build(source(tmp_path / "in", questions(4)), out, augment="rotate", copies=2, **TYPED)
    assert set(Counter(record["image"] for record in shardwright.read(out, decode=False)).values()) == {3}
    assert len(shardwright.read(out)) == 24


def test_a_plan_counts_rejected_rows_against_rows_as_the_build_does(tmp_path, out):
    rows = questions(10)
    rows[0]["question"] = ""
    folder = source(tmp_path / "in", rows)
    assert eager.build(folder, out, plan=True, **TYPED).warnings == []
    assert eager.build(folder, out, **TYPED).splits["train"]["records"] == 29
    assert eager.build(folder, tmp_path / "strict", plan=True, max_rejects="3%", **TYPED).warnings == [
        "The build would fail on 1 reject, more than --max-rejects 3%."
    ]
    with pytest.raises(shardwright.ShardwrightError, match="1 label row rejected"):
        eager.build(folder, tmp_path / "strict", max_rejects="3%", **TYPED)


def test_a_faulty_row_costs_only_its_record_and_a_faulty_image_all_of_its(tmp_path, out):
    rows = [row | {"split": "train"} for row in questions(4)]
    rows[0]["question"], rows[5]["answer"], rows[7]["split"] = "", "", "test"
    folder = make_files(source(tmp_path / "in", rows), {"2.jpg": b"no image"})
    result = eager.build(folder, out, max_rejects=3, **TYPED)
    assert_has(out, [dict(list(row.items())[:3]) for row in rows if row["image"] < "2" and row["question"]])
    assert {name: reason.split(":")[0] for name, reason in rejects(out).items()} == {
        "0.jpg (row 2 of metadata.csv)": "unusable row",
        "2.jpg": "not an image",
        "3.jpg": "rows disagree",
    }
    assert "The target 'answer' is empty for 1 of 8 rows." in result.warnings


@pytest.mark.slow
def test_an_update_follows_the_rows_and_guards_them(tmp_path, out):
    folder = source(tmp_path / "in", rows := questions(10))
    eager.build(folder, out, split="0.5,0.5", **TYPED)
    before, homes = digests(out, "*.tfrecord"), splits_of(out)
    assert eager.build(folder, out, update=True).status == "up to date"
    rows[25]["answer"] = "changed"
    rows.append({"image": "1.jpg", "question": "One more?", "answer": "yes"})
    changes = eager.build(source(folder, rows), out, update=True).changes
    assert (changes["relabelled"], changes["unchanged"], splits_of(out)) == (2, 8, homes)
    assert_has(out, rows)
    changes = eager.build(source(folder, questions(10)), out, update=True).changes
    assert (changes["relabelled"], changes["unchanged"], digests(out, "*.tfrecord")) == (2, 8, before)
    with pytest.raises(UsageError, match="remove 20 of 30 labels"):
        eager.build(source(folder, questions(10, 1)), out, update=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels_from": "none", "each_row": True}, "--each-row needs a table"),
        (TYPED | {"tile": 8}, "--tile would not"),
        (TYPED | {"drop_duplicates": True}, "--drop-duplicates would not"),
        (TYPED | {"classes": "a,b"}, "Text has no classes"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(tmp_path, out, options, message):
    with pytest.raises(UsageError, match=message):
        eager.build(source(tmp_path / "in", questions()), out, **options)


LLAVA = [{"id": n, "image": f"{n % 4}.jpg", "conversations": [{"from": "gpt", "value": str(n)}]} for n in range(6)]
DIGITS = [{"image": f"{n}.jpg", "text": text} for n, text in enumerate(["00712", "10450", "00093"])]


@pytest.mark.parametrize(
    ("rows", "name", "options", "keys"),
    [
        (questions(), "qa.csv", {}, ["question", "answer"]),
        (questions(), "qa.csv", {"label_column": TYPED["label_column"]}, ["question", "answer"]),
        (LLAVA, "llava.json", {}, ["conversations"]),
        (DIGITS, "ocr.csv", {}, ["text"]),
    ],
    ids=["questions", "typed questions", "conversations", "digits"],
)
@pytest.mark.slow_but_first
def test_a_stop_offers_the_way_that_keeps_every_row(tmp_path, out, rows, name, options, keys):
    folder = source(tmp_path / "in", rows, name, json.dumps(rows) if name.endswith("json") else None)
    with pytest.raises(UsageError) as stop:
        eager.build(folder, out, labels_from=folder / name, **options)
    eager.build(folder, out, **stop.value.ways_on[0].options)
    cells = ((row["image"], *(row[key] for key in keys)) for row in rows)
    assert found(out, *keys) == sorted(
        tuple(c if isinstance(c, str) else json.dumps(c) for c in each) for each in cells
    )


def test_a_list_names_one_image_and_no_more(tmp_path, out):
    def with_lists(*names):
        rows = json.dumps([{"images": names, "messages": each["conversations"]} for each in LLAVA])
        return source(tmp_path / "in", LLAVA[:1], "rows.json", rows)

    options = {"labels_from": tmp_path / "in/rows.json", "label_column": "messages:json", "each_row": True}
    with pytest.raises(UsageError, match="lists several images in a row"):
        eager.build(with_lists("0.jpg", "1.jpg"), out, **options)
    assert eager.build(with_lists("0.jpg"), out, **options).splits["train"]["records"] == 6


def texts_in_tar(output):
    with tarfile.open(next(output.glob("*.tar"))) as tar:
        return sorted(tar.extractfile(each).read().decode() for each in tar if each.name.endswith(".txt"))


@pytest.mark.slow
def test_a_caption_file_and_a_single_text_reach_webdataset_whole(tmp_path, out):
    text = "sks dog, sitting on grass\nA small dog looks at the camera."
    eager.build(make_files(tmp_path / "in", {"a.jpg": photo_bytes(0), "a.txt": text}), tmp_path / "records")
    eager.build(tmp_path / "in", out, format="webdataset")
    eager.reshard(tmp_path / "records", tmp_path / "tars", format="webdataset")
    assert texts_in_tar(out) == texts_in_tar(tmp_path / "tars") == [text]
    eager.build(source(tmp_path / "ocr", DIGITS), tmp_path / "words", label_column="text:text", format="webdataset")
    assert texts_in_tar(tmp_path / "words") == ["00093", "00712", "10450"]


@pytest.mark.slow
def test_load_gives_the_text(tmp_path, out):
    eager.build(source(tmp_path / "in", rows := questions(2)), out, **TYPED)
    (inputs, answers), *_ = shardwright.load(out, batch_size=6, inputs=["image", "question"], targets="answer")
    pairs = zip(inputs["question"].numpy(), answers.numpy(), strict=True)
    assert sorted(pairs) == sorted((row["question"].encode(), row["answer"].encode()) for row in rows)
    assert {name: each.type for name, each in shardwright.info(out).targets.items()} == dict.fromkeys(
        ["question", "answer"], "text"
    )
