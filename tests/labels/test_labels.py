import math

import pytest

from shardwright import UsageError
from tests.eager import build
from tests.helpers import by_name, digests, make_files, records, rejects


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {"labels_from": "filename"},
            {"cat.12.jpg": 0, "dog (3).jpg": 1, "great_pyrenees_7.jpg": 2, "x/cat-1.png": 0},
        ),
        ({}, {"10/a.jpg": 10, "2/a.jpg": 2, "007/a.jpg": 7}),
        ({}, {"10/a.jpg": 0, "2/a.jpg": 1, "Z/a.jpg": 2, "a/a.jpg": 3}),
        ({}, {"01/a.jpg": 0, "1/a.jpg": 1}),
        ({"classes": "dog,bird,cat"}, {"cat/a.jpg": 2, "dog/a.jpg": 0}),
        ({"label_pattern": r"age(\d+\.?\d*)_"}, {"age2.5_a.jpg": 2.5, "age30_b.jpg": 30.0}),
        ({"label_pattern": r"^\w+/(\w+)/"}, {"x/cat/a.jpg": 0, "y/dog/a.jpg": 1}),
        ({"label_type": "class"}, {"0.5/a.jpg": 0, "1.5/a.jpg": 1}),
        ({"label_type": "float"}, {"1/a.jpg": 1.0, "2/a.jpg": 2.0}),
        ({"label_type": "multi"}, {"cat dog/a.jpg": [0, 1], "dog/a.jpg": 1}),
    ],
)
@pytest.mark.slow_but_first
def test_labels_from_paths(tmp_path, out, options, expected):
    build(make_files(tmp_path / "in", list(expected)), out, **options)
    assert repr(sorted(by_name(out).items())) == repr(sorted(expected.items()))


@pytest.fixture
def build_with(tmp_path, out):
    def build_with(table, names="abc", **options):
        source = make_files(tmp_path / "in", [f"{name}.jpg" for name in names])
        return build(source, out, labels_from=make_files(tmp_path, {"labels.csv": table}) / "labels.csv", **options)

    return build_with


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["1.0", "3", "0.0"], {}, [1, 3, 0]),
        (["1", "-2.5", "1e-1"], {}, [1.0, -2.5, pytest.approx(0.1)]),
        (["NA", "None", "nan"], {}, [0, 1, 2]),
        (["x y", "y", "y  x y"], {"label_type": "multi"}, [[0, 1], 1, [0, 1]]),
        (["big cat|dog", "big cat", "dog"], {"label_type": "multi"}, [[0, 1], 0, 1]),
        (['"3,10"', "10", '"2, 3"'], {"label_type": "multi"}, [[3, 10], 10, [2, 3]]),
        (["\"['a b', 'c']\"", "[]", "['c']"], {}, [[0, 1], [], 1]),
    ],
)
@pytest.mark.slow_but_first
def test_label_types(build_with, out, labels, options, expected):
    build_with(
        "id,label\n" + "".join(f"{name},{label}\n" for name, label in reversed(list(zip("abc", labels, strict=True)))),
        **options,
    )
    assert [label for _, label in sorted(by_name(out).items())] == expected


@pytest.mark.slow
def test_one_hot_columns_as_tags_or_as_a_class(build_with, out):
    table = "id,dog,cat\na,1,0\nb,0,1\nc,1,1\n"
    build_with(table)
    assert by_name(out) == {"a.jpg": 1, "b.jpg": 0, "c.jpg": [0, 1]}
    build_with(table, label_type="class", max_rejects=1, overwrite=True)
    assert rejects(out) == {"c.jpg": "not one label: row 4 of labels.csv, it has 2; use --label-type multi"}


@pytest.mark.slow
def test_tags_taken_for_classes_are_stopped(build_with):
    with pytest.raises(UsageError, match="--label-type multi"):
        build_with("id,tags\na,x;y\nb,x\nc,y\n")


def test_every_bad_row_is_a_reject_with_its_number(build_with, out):
    table = "path,label\na.jpg,cat\nb.jpg,\nc.jpg,cow\nd.jpg,cat\nghost.jpg,cat\nd,dog\na.jpg,cat\n"
    result = build_with(table, "abcde", classes="cat,dog", max_rejects=5)
    assert rejects(out) == {
        "b.jpg": "empty label: row 3 of labels.csv",
        "c.jpg": "label outside --classes: row 4 of labels.csv, 'cow'",
        "d.jpg": "rows disagree: row 5 of labels.csv, row 7 of labels.csv says 'dog', not 'cat' as this one",
        "e.jpg": "image without a row: the label file does not list it",
        "ghost.jpg": "row without an image: row 6 of labels.csv",
    }
    assert (by_name(out), result.found, result.rejected) == ({"a.jpg": 0}, 6, 5)


@pytest.mark.slow
def test_a_second_row_for_a_file_never_passes_unreported(tmp_path, out):
    source = make_files(tmp_path / "in", ["x/a.jpg", "x/b.jpg", "x/c.jpg"])
    make_files(tmp_path, {"l.csv": "path,label\na.jpg,cat\na,dog\nx/b.jpg,cat\nb,dog\nc,cat\n"})
    build(source, out, labels_from=tmp_path / "l.csv", max_rejects=2)
    assert by_name(out) == {"x/c.jpg": 0} and list(rejects(out)) == ["x/a.jpg", "x/b.jpg"]


@pytest.mark.slow
def test_a_word_among_numbers_is_a_reject_not_a_class(build_with, out):
    build_with("id,label\na,0.5\nb,n/a\nc,2\n", max_rejects=1)
    assert (by_name(out), list(rejects(out))) == ({"a.jpg": 0.5, "c.jpg": 2.0}, ["b.jpg"])


@pytest.mark.slow
def test_when_nearly_nothing_matches_both_sides_are_shown(build_with, out):
    with pytest.raises(UsageError, match=r"None of 2 label rows.*row 2 of labels.csv says 'IMG_1'.*'a.jpg'"):
        build_with("id,label\nIMG_1,x\nIMG_2,y\n")
    assert not out.exists()


@pytest.mark.slow
def test_kept_columns_have_one_type_each(build_with, out):
    columns = "zip,age,weight,big,ok,note"
    build_with(
        f"id,label,{columns}\na,x,007,3,1.5,9007199254740993,true,\nb,y,12,4.0,,1,False,é\n",
        "ab",
        keep_columns=columns,
    )
    first, second = ([r[key] for key in columns.split(",")] for r in sorted(records(out), key=lambda r: r["filename"]))
    assert repr(first) == repr([b"007", 3, 1.5, 9007199254740993, 1, b""])
    assert repr(second) == repr([b"12", 4, math.nan, 1, 0, "é".encode()])


@pytest.mark.slow
def test_a_dirty_file_gives_the_same_dataset_as_a_clean_one(build_with, out):
    build_with("path,label,dose\na.jpg,1.5,0.25\nb.jpg,2.0,1\nc.jpg,3,2\n", keep_columns="dose")
    clean = digests(out, "*.tfrecord")
    dirty = "Résultats\r\n\r\nPath; Label; dose\r\nc.jpg; 3; 2\r\n;;\r\na.jpg; 1,5; 0,25\r\nb.jpg; 2,0; 1\r\n".encode(
        "utf-16"
    )
    build_with(dirty, keep_columns="dose", overwrite=True)
    assert digests(out, "*.tfrecord") == clean


@pytest.mark.slow
def test_a_split_column(build_with, out):
    build_with("id,label,split\na,x,TRAIN\nb,y,Hold-Out\nc,y,\n", max_rejects=1)
    assert (by_name(out), by_name(out, split="hold_out"), list(rejects(out))) == (
        {"a.jpg": 0},
        {"b.jpg": 1},
        ["c.jpg"],
    )


@pytest.mark.slow
def test_hugging_face_metadata_in_each_split_folder(tmp_path, out):
    source = make_files(tmp_path / "in", ["train/1.jpg", "train/sub/2.jpg", "test/1.jpg", "test/2.jpg"])
    tables = {
        "train/metadata.csv": "file_name,label\n1.jpg,cat\nsub/2.jpg,dog\n",
        "test/metadata.jsonl": '{"file_name": "1.jpg", "label": "dog"}\n',
    }
    build(make_files(source, tables), out, max_rejects=1)
    assert by_name(out) == {"train/1.jpg": 0, "train/sub/2.jpg": 1}
    assert (by_name(out, split="test"), list(rejects(out))) == ({"test/1.jpg": 1}, ["test/2.jpg"])


@pytest.mark.parametrize("method", ["stratified", "stable"])
@pytest.mark.slow_but_first
def test_a_patient_stays_in_one_split(build_with, out, method):
    table = "id,label,patient\n" + "".join(f"{n},{n % 2},p{n % 15}\n" for n in range(90))
    build_with(
        table,
        range(90),
        split="train=0.6,test=0.4",
        split_group="patient",
        keep_columns="patient",
        split_method=method,
    )
    train, test = (set(by_name(out, "patient", split).values()) for split in ("train", "test"))
    assert train and test and not train & test and len(train | test) == 15
    assert method == "stable" or len(test) == 6
