"""Several targets for one image, from the build to each reader and command."""

import json
import re
from collections import Counter

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

import shardwright
from shardwright.commands.inspect.contents import inspect
from shardwright.commands.inspect.grid import chosen_samples
from shardwright.containers.framing import write_frame
from shardwright.core.errors import UsageError
from shardwright.discovery.targets import Bins
from shardwright.storage import folder_at
from tests import eager
from tests.helpers import IN_PROCESS, digests, make_files, manifest, photo_bytes, records, rejects, saved
from tests.sources.made import Frame, tarred

TARGETS = "age:float,sex:class,tags:multi,pose:float"
TAGS = ["hat|glasses", "", "beard", "hat"]
ROWS = {
    f"{n:02}.jpg": {"age": 20 + 2.5 * n, "sex": "fm"[n % 4 == 0], "tags": TAGS[n % 4], "pose": [n / 4, -1.0, 0.5]}
    for n in range(20)
}


def table(rows):
    columns = list(next(iter(rows.values())))
    lines = ([name, *(f'"{row[column]}"' for column in columns)] for name, row in rows.items())
    return "\n".join(map(",".join, [["file_name", *columns], *lines])) + "\n"


def faces(folder, rows=ROWS):
    return make_files(make_files(folder, list(rows)), {"metadata.csv": table(rows)})


def as_rows(out, splits=("train",)):
    return {
        record["filename"].decode(): {
            "age": record["age"],
            "sex": record["sex_text"].decode(),
            "tags": sorted(text.decode() for text in record["tags_text"]),
            "pose": record["pose"].tolist(),
        }
        for record in shardwright.read(out, list(splits), decode=False)
    }


def expected(rows=ROWS):
    return {name: row | {"tags": sorted(filter(None, row["tags"].split("|")))} for name, row in rows.items()}


def counts(out, split):
    """As the records have them."""
    found = list(shardwright.read(out, split, decode=False))
    texts = {key: [text for each in found for text in np.ravel(each[f"{key}_text"])] for key in ("sex", "tags")}
    return {key: Counter(text.decode() for text in own) for key, own in texts.items()}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faces")
    eager.build(faces(folder / "in"), folder / "out", label_column=TARGETS, split="train=0.8,test=0.2")
    return folder / "out"


def test_each_target_has_its_key_its_classes_and_its_counts(built):
    assert as_rows(built, ["train", "test"]) == expected()
    described = manifest(built)
    assert described["targets"] == {
        "age": {"type": "float", "classes": {}},
        "sex": {"type": "class", "classes": {"f": 0, "m": 1}},
        "tags": {"type": "multi", "classes": {"beard": 0, "glasses": 1, "hat": 2}},
        "pose": {"type": "vector", "classes": {}},
    }
    for split in ("train", "test"):
        assert described["splits"][split]["target_counts"] == counts(built, split)
    ages = described["summary"]["histograms"]["age"]
    assert (ages["least"], ages["greatest"], ages["counts"]["20 to 25"], sum(ages["counts"].values())) == (
        20,
        67.5,
        2,
        20,
    )
    titles = re.findall("<h2>(.*?)</h2>", (built / "report.html").read_text())
    assert {"Classes of sex by split", "Classes of tags by split", "Values of age", "Values of pose"} <= set(titles)


@pytest.mark.parametrize("seed", range(3))
def test_the_first_class_stratifies(tmp_path, out, seed):
    eager.build(faces(tmp_path / "in"), out, label_column="tags:multi,sex:class", split="0.8,0.2", seed=seed)
    assert counts(out, "test")["sex"] == {"f": 3, "m": 1}


def test_info(built):
    info = shardwright.info(built)
    assert {name: each.size for name, each in info.targets.items()} == {"age": 1, "sex": 2, "tags": 3, "pose": 3}
    assert info.class_names == ["f", "m"] and info.targets["sex"].class_weights == pytest.approx({0: 16 / 24, 1: 2})
    assert Counter(info.targets["tags"].class_counts) == counts(built, "train")["tags"]


def test_load_gives_a_dict_of_targets_or_any_other_arrangement(built):
    rows = [ROWS[record["filename"].decode()] for record in shardwright.read(built)]
    images, targets = next(shardwright.load(built, batch_size=16, one_hot=True).as_numpy_iterator())
    assert images.shape == (16, 12, 16, 3) and list(targets) == ["age", "sex", "tags", "pose"]
    assert targets["age"].tolist() == [row["age"] for row in rows]
    assert targets["pose"].tolist() == [row["pose"] for row in rows]
    assert targets["sex"].tolist() == [[row["sex"] == name for name in "fm"] for row in rows]
    assert targets["tags"].tolist() == [[name in row["tags"] for name in ("beard", "glasses", "hat")] for row in rows]
    inputs, sexes = next(
        shardwright.load(built, inputs=["image", "age"], targets="sex", batch_size=16).as_numpy_iterator()
    )
    assert list(inputs) == ["image", "age"] and sexes.tolist() == [row["sex"] == "m" for row in rows]
    inputs, targets = shardwright.load(built, inputs={"face": "image", "years": "age"}).element_spec
    assert (list(inputs), list(targets)) == (["face", "years"], ["sex", "tags", "pose"])
    assert shardwright.load(built, targets=[]).element_spec.shape == (12, 16, 3)
    with pytest.raises(UsageError, match="Did you mean 'age'"):
        shardwright.load(built, targets=["ages"])


def test_read_picks_keys(built):
    picked, whole = (
        shardwright.read(built, keys=["image", "pose", "sex"], resize=8)[3],
        shardwright.read(built, resize=8)[3],
    )
    assert list(picked) == ["image", "pose", "sex"]
    assert all(np.array_equal(value, whole[key]) and value.dtype.kind in "uif" for key, value in picked.items())
    with pytest.raises(UsageError, match=r"no 'label'. Choose from image"):
        shardwright.read(built, keys=["label"])


@pytest.mark.slow
def test_tensorflow_datasets_knows_each_target(built):
    import tensorflow_datasets as tfds

    builder = tfds.builder_from_directory(str(built))
    assert (builder.info.features["sex"].names, builder.info.features["tags"].names) == (
        ["f", "m"],
        ["beard", "glasses", "hat"],
    )
    found = {
        float(each["age"]): each["pose"].numpy().tolist() for _, each in builder.as_dataset("all", as_supervised=True)
    }
    assert found == {row["age"]: row["pose"] for row in ROWS.values()}


def test_extract_and_build_give_the_same_records(built, tmp_path, out):
    flags = eager.extract(built, tmp_path / "files").build_flags
    eager.command("build", tmp_path / "files", out, *flags)
    assert digests(out, "*.tfrecord") == digests(built, "*.tfrecord")


def test_a_dataset_with_several_targets_is_an_input(built, out):
    eager.build(built, out)
    assert as_rows(out, ["train", "test"]) == expected()


def test_reshard_counts_each_target_anew(built, tmp_path, out):
    eager.reshard(built, out, split="a=0.5,b=0.5")
    assert as_rows(out, "ab") == expected() and manifest(out)["targets"] == manifest(built)["targets"]
    assert all(manifest(out)["splits"][split]["target_counts"] == counts(out, split) for split in "ab")
    eager.reshard([built, out], tmp_path / "both")
    assert manifest(tmp_path / "both")["splits"]["train"]["target_counts"] == counts(built, "train")
    other = {name: row | {"tags": "cap"} for name, row in ROWS.items()}
    eager.build(faces(tmp_path / "in", other), tmp_path / "other", label_column=TARGETS)
    with pytest.raises(UsageError, match="class ids disagree"):
        eager.reshard([built, tmp_path / "other"], tmp_path / "refused")


def test_verify_inspect_and_the_grid(built):
    assert eager.verify(built).ok
    contents, pictures = inspect(folder_at(built))
    assert contents.target_counts == {"tags": {"hat": 10, "beard": 5, "glasses": 5}}
    assert contents.options["label_column"] == TARGETS.split(",")
    assert re.fullmatch(r"age [\d.]+; [fm]; .*pose .*", next(pictures).label)
    shown = chosen_samples(folder_at(built), "train", "beard", 20)
    assert len(shown) == counts(built, "train")["tags"]["beard"] and all("beard" in each.label for each in shown)


@pytest.mark.slow
def test_audit(built, out):
    assert shardwright.audit(built, out, beam_args=IN_PROCESS).records == {"train": 16, "test": 4}


def test_an_update_keeps_the_ids_of_every_target(tmp_path, out):
    eager.build(faces(tmp_path / "in"), out, label_column=TARGETS)
    rows = ROWS | {"01.jpg": ROWS["01.jpg"] | {"tags": "apron"}, "02.jpg": ROWS["02.jpg"] | {"age": 99}}
    make_files(tmp_path / "in", {"metadata.csv": table(rows)})
    result = eager.build(tmp_path / "in", out, update=True)
    assert as_rows(out) == expected(rows) and result.changes["relabelled"] == 2
    assert result.targets["tags"]["classes"] == {"beard": 0, "glasses": 1, "hat": 2, "apron": 3}
    with pytest.raises(UsageError, match="the targets changed"):
        eager.build(tmp_path / "in", out, update=True, label_column="sex:class")
    assert eager.build(tmp_path / "in", tmp_path / "new", label_column=TARGETS, classes=out).targets == result.targets


def test_a_bad_cell_rejects_its_row_and_names_its_column(tmp_path, out):
    faults = {"00.jpg": {"age": "old"}, "01.jpg": {"sex": ""}, "02.jpg": {"pose": [1, 2]}, "03.jpg": {"age": "?"}}
    source = faces(tmp_path / "in", {name: row | faults.get(name, {}) for name, row in ROWS.items()})
    eager.build(source, out, label_column=TARGETS, max_rejects=4)
    lines = {json.loads(line)["path"]: line for line in (out / "rejects.jsonl").read_text().splitlines()}
    assert lines.keys() == faults.keys() and all(f"'{min(faults[name])}'" in lines[name] for name in faults)


def test_a_class_map_reaches_every_target_and_asks_where_two_have_the_class(tmp_path, out):
    source = faces(tmp_path / "in", {name: row | {"tags": row["tags"] or "m"} for name, row in ROWS.items()})
    with pytest.raises(UsageError, match=r"sex and tags each have a class 'm'.* tags:m=male"):
        eager.build(source, out, label_column=TARGETS, class_map="m=male")
    with pytest.raises(UsageError, match="no class 'f'"):
        eager.build(source, out, label_column=TARGETS, class_map="tags:f=x")
    targets = eager.build(source, out, label_column=TARGETS, class_map="sex:m=male,hat=cap,tags:*=").targets
    assert (targets["sex"]["classes"], targets["tags"]["classes"]) == ({"f": 0, "male": 1}, {"cap": 0})


def test_train_and_test_tables_where_the_test_has_no_targets(tmp_path, out):
    make_files(tmp_path, [*(f"train/{name}" for name in ROWS), "test/x.jpg"])
    make_files(tmp_path, {"train.csv": table(ROWS), "test.csv": "file_name\nx.jpg\n"})
    tables = [f"--labels-from={tmp_path}/{split}.csv" for split in ("train", "test")]
    eager.command("build", tmp_path, out, *tables, f"--label-column={TARGETS}")
    assert as_rows(out) == {f"train/{name}": row for name, row in expected().items()}
    assert not {"age", "sex", "pose"} & shardwright.read(out, "test")[0].keys()
    assert shardwright.load(out, "test").element_spec.shape == (12, 16, 3)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"label_column": "tags,pose"}, "--label-column tags:multi,pose:vector"),
        ({"label_column": "age,sex"}, "(?s)not one-hot.* --label-column age:float,sex:class"),
        ({"label_column": "age:float,sex"}, "give each target one of the types"),
        ({"label_column": "age:flaot"}, "whose types are class, multi, float"),
        ({"label_column": "age:float,age:class"}, "'age' is listed twice"),
        ({"label_column": "age:float", "label_type": "class"}, "Leave out --label-type"),
        ({"label_column": "age:float", "classes": "a,b"}, "no classes"),
        ({"label_column": "pose:class"}, "a list of numbers"),
    ],
)
def test_wrong_columns_stop_the_build(built, out, options, said):
    with pytest.raises(UsageError, match=said):
        eager.build(built.parent / "in", out, **options)


def test_a_target_named_as_a_key_of_the_image_takes_that_key(tmp_path, out):
    source = faces(tmp_path / "in", {"a.jpg": {"height": 1.75, "width": "wide"}})
    eager.build(source, out, label_column={"height": "float", "width": "class"}, encoding="raw")
    ((image, targets),) = shardwright.load(out).as_numpy_iterator()
    assert (image.shape, targets, records(out)[0]["image/height"]) == ((12, 16, 3), {"height": 1.75, "width": 0}, 12)


def test_parquet_gives_each_target_its_declared_classes(tmp_path, out):
    features = {
        "sex": {"_type": "ClassLabel", "names": ["m", "f"]},
        "race": {"_type": "ClassLabel", "names": ["z", "y", "x"]},
    }
    rows = [{"image": photo_bytes(n), "sex": n % 2, "race": 2 - n, "pose": [n, 3.0 - n]} for n in range(2)]
    data = pyarrow.Table.from_pylist(rows).replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    pyarrow.parquet.write_table(data, tmp_path / "a.parquet")
    eager.build(tmp_path / "a.parquet", out, label_column="sex:class,race:class,pose:vector")
    found = sorted([each[key] for key in ("sex", "sex_text", "race", "race_text", "pose")] for each in records(out))
    assert found == [[0, b"m", 2, b"x", [0, 3]], [1, b"f", 1, b"y", [1, 2]]]


@pytest.mark.parametrize("kind", ["webdataset", "records", "pixels", "frame"])
def test_the_columns_of_any_rows_can_be_targets(tmp_path, out, kind):
    rows = [{"age": 30.5 + n, "sex": "fm"[n]} for n in range(2)]
    pictures, source = [{"image": photo_bytes(n), **row} for n, row in enumerate(rows)], tmp_path / "in"
    if kind == "webdataset":
        files = [
            (f"{n}.{field}", data)
            for n, row in enumerate(rows)
            for field, data in (("jpg", photo_bytes(n)), ("json", json.dumps(row)))
        ]
        make_files(source, {"0.tar": tarred(files)})
    elif kind == "records":
        source.mkdir()
        with open(source / "a.tfrecord", "wb") as file:
            for row in pictures:
                write_frame(file, shardwright.to_example(row))
    elif kind == "pixels":
        lines = (f"{row['age']},{row['sex']},{' '.join(map(str, range(n, n + 64)))}\n" for n, row in enumerate(rows))
        make_files(source, {"faces.csv": "age,sex,pixels\n" + "".join(lines)})
    elif kind == "frame":
        source = Frame(**{name: [row[name] for row in pictures] for name in pictures[0]})
    eager.build(source, out, label_column="age:float,sex:class")
    assert sorted((each["age"], each["sex_text"]) for each in records(out)) == [(30.5, b"f"), (31.5, b"m")]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('file,pose\na.jpg,"[2.5, -1, 0]"', {}),
        ("file,pose\na.jpg,2.5 -1 0", {}),
        ('file,pose\na.jpg,"2.5,-1,0"', {}),
        ('file,pose\na.jpg,"(2.5, −1, 0.0)"', {}),
        ('file,pose\na.jpg,"[ 2.5e+00 -1.\n  0. ]"', {}),
        ('file,pose\na.jpg,"[np.float64(2.5), np.float64(-1.0), np.float64(0.0)]"', {}),
        ('file;pose\na.jpg;"2,5; -1; 0"', {}),
        ("file;pose\na.jpg;[2,5 -1 0]", {}),
        ('{"file": "a.jpg", "pose": [2.5, -1, 0]}', {}),
        ("file,x,y,z\na.jpg,2.5,-1,0", {"label_column": "x,y,z", "label_type": "float"}),
    ],
)
def test_a_vector_as_people_write_it(tmp_path, out, content, options):
    make_files(make_files(tmp_path / "in", ["a.jpg"]), {"labels": content + "\n"})
    eager.build(tmp_path / "in", out, labels_from="labels", **options)
    assert records(out)[0]["label"] == [2.5, -1, 0]


def test_lists_of_whole_numbers_are_tags_or_a_vector(tmp_path):
    def label(lists, **options):
        rows = [{"file_name": f"{n}.jpg", "label": each} for n, each in enumerate(lists)]
        source = make_files(
            make_files(tmp_path / "in", ["0.jpg", "1.jpg"]), {"metadata.jsonl": "\n".join(map(json.dumps, rows))}
        )
        eager.build(source, tmp_path / "out", overwrite=True, **options)
        return manifest(tmp_path / "out")["label_type"], min(
            records(tmp_path / "out"), key=lambda each: each["filename"]
        )["label"]

    assert label([[7, 3], [1]]) == ("multi", [3, 7])
    assert label([[0, 1, 0], [1, 0, 0]]) == ("vector", [0, 1, 0])
    with pytest.raises(UsageError, match=r"(?s)--label-type float.*--label-type multi"):
        label([[7, 3], [1, 2]])
    assert label([[7, 3], [1, 2]], label_type="float") == ("vector", [7, 3])


def test_bins_hold_every_number():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        numbers = (
            rng.normal(rng.choice([0, 1, 1e4]), 10.0 ** rng.integers(-3, 4), rng.integers(1, 5)).round(3)
        ).tolist()
        bins = Bins.between(min(numbers), max(numbers))
        assert len(set(bins.titles)) == len(bins.titles) <= 14
        assert all(bins.edges[bins.place(each)] <= each <= bins.edges[bins.place(each) + 1] for each in numbers)


SCENES = {"beach/a.jpg": "beach", "street/b.jpg": "street", "street/c.jpg": "street"}


def annotated(folder, kind):
    """The first two images have a box or a mask, and the last has none or an empty one."""
    files = {f"images/{name}": photo_bytes(n, 64, 48) for n, name in enumerate(SCENES)}
    files["scenes.csv"] = "file,scene,hour\n" + "".join(f"{name},{scene},9.5\n" for name, scene in SCENES.items())
    for n, name in enumerate(SCENES):
        if kind == "yolo":
            files[f"labels/{name[:-4]}.txt"] = "0 0.5 0.5 0.25 0.5\n" * (n < 2)
        elif kind == "masks":
            files[f"masks/{name[:-4]}.png"] = saved(Image.new("L", (64, 48), 2 * (n < 2)), "PNG")
    if kind == "coco":
        images = [
            {"id": n, "file_name": name, "scene": scene, "hour": 9.5} for n, (name, scene) in enumerate(SCENES.items())
        ]
        boxes = [{"id": n, "image_id": n, "category_id": 1, "bbox": [24, 12, 16, 24]} for n in range(2)]
        files["coco.json"] = json.dumps(
            {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "0"}]}
        )
    return make_files(folder, files)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "flags", "key"),
    [
        ("yolo", "--targets boxes --labels-from scenes.csv --label-column scene:class,hour:float", "scene"),
        ("yolo", "--annotations labels --labels-from scenes.csv --label-column scene", "label"),
        ("yolo", "--targets boxes --labels-from folder", "label"),
        ("yolo", "--targets boxes --label-pattern 'images/(\\w+)/'", "label"),
        ("coco", "--targets boxes --label-column scene:class,hour:float", "scene"),
        (
            "coco",
            "--annotations coco.json --labels-from scenes.csv --label-column scene:class --keep-columns hour",
            "scene",
        ),
        ("masks", "--targets segmentation --labels-from scenes.csv --label-column scene:class", "scene"),
        ("masks", "--annotations masks --labels-from folder", "label"),
    ],
)
def test_a_class_together_with_boxes_or_a_mask(tmp_path, out, kind, flags, key):
    def check(dataset):
        found = sorted(records(dataset), key=lambda each: each["image/filename"].rpartition(b"/")[2])
        assert [(each[key], each[f"{key}_text"]) for each in found] == [(0, b"beach"), (1, b"street"), (1, b"street")]
        assert "hour" not in flags or [each["hour"] for each in found] == [9.5] * 3
        assert kind == "masks" or [each["image/object/bbox/xmin"] for each in found] == [0.375, 0.375, []]

    eager.command("build", annotated(tmp_path / "in", kind), out, flags=flags)
    check(out)
    if key == "scene":
        _, targets = next(shardwright.load(out, batch_size=3).as_numpy_iterator())
        assert sorted(targets[key]) == [0, 1, 1]
        assert (
            targets["segmentation"].sum() == 4 * 64 * 48
            if kind == "masks"
            else targets["objects"]["boxes"].shape == (3, 1, 4)
        )
        eager.command(
            "build", tmp_path / "files", tmp_path / "again", *eager.extract(out, tmp_path / "files").build_flags
        )
        check(tmp_path / "again")


def test_an_annotated_image_without_a_row_is_rejected(tmp_path, out):
    source = make_files(annotated(tmp_path / "in", "yolo"), {"scenes.csv": "file,scene\na.jpg,beach\nc.jpg,street\n"})
    eager.build(source, out, annotations="labels", labels_from="scenes.csv", max_rejects=1)
    assert list(rejects(out)) == ["images/street/b.jpg"]


def test_a_pair_without_a_label_is_the_target(tmp_path, out):
    files = {
        f"{kind}/{n}.png": photo_bytes(n, side, side, "PNG") for kind, side in (("lr", 8), ("hr", 16)) for n in range(2)
    }
    make_files(tmp_path, files)
    eager.build(tmp_path / "lr", out, labels_from="none", pair={"hr": tmp_path / "hr"})
    assert [each.shape for each in next(iter(shardwright.load(out, batch_size=2)))] == [(2, 8, 8, 3), (2, 16, 16, 3)]
    assert [each.shape[0] for each in next(iter(shardwright.load(out, inputs="hr", targets="image")))] == [16, 8]
    eager.command("build", tmp_path / "files", tmp_path / "again", *eager.extract(out, tmp_path / "files").build_flags)
    assert sorted(each["hr"] for each in records(tmp_path / "again")) == sorted(files[f"hr/{n}.png"] for n in range(2))
