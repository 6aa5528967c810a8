import json
import os

import pytest

import shardwright
from shardwright import UsageError
from tests.eager import build, verify
from tests.helpers import by_name, make_files, obey_permissions, photo_bytes, rejects, run


@pytest.mark.slow
def test_odd_names_everywhere(tmp_path):
    names = [
        "a b, c/1 [x].JPG",
        "100%/#2.Jpeg",
        "猫/ねこ.png",
        "x[1]/deep/er/*.jpg",
        os.fsdecode(b"caf\xe9/\xff.jpg"),
        "q/no extension",
        "q/line\nbreak.dat",
    ]
    source, output = make_files(tmp_path / "in [1] %20 #é*", names), tmp_path / "out [a-z] %s #?"
    (source / os.fsdecode(b"q/\xfe.jpg")).touch()
    result = build(source, output, max_rejects=1)
    assert by_name(output, "label_text") == {name: os.fsencode(name.split("/")[0]) for name in names}
    assert list(rejects(output)) == [os.fsdecode(b"q/\xfe.jpg")]
    assert list(result.classes) == sorted({name.split("/")[0] for name in names})
    assert verify(output).ok and len(list(shardwright.load(output))) == len(names)


@pytest.mark.slow
def test_litter_is_counted_and_never_a_class(tmp_path, out):
    litter = [
        ".DS_Store",
        "cat/._1.jpg",
        "cat/Thumbs.db",
        "__MACOSX/cat/1.jpg",
        ".ipynb_checkpoints/1.jpg",
        "cat/.ipynb_checkpoints/2.jpg",
    ]
    source = make_files(tmp_path / "in", ["cat/1.jpg", "dog/1.jpg", *litter])
    make_files(source, {"docs/readme.md": "BM is no bitmap", "cat/1.CR2": photo_bytes(0, format="TIFF")})
    result = build(source, out)
    assert (result.classes, result.found, result.written, result.ignored) == ({"cat": 0, "dog": 1}, 10, 2, 8)


@pytest.mark.slow
def test_links(tmp_path, out):
    source = make_files(tmp_path / "in", ["cat/1.jpg"])
    (source / "dog").symlink_to(make_files(tmp_path / "elsewhere", ["1.jpg"]))
    (source / "dog/back").symlink_to(source)
    (source / "cat/loop").symlink_to(".")
    (source / "cat/2.jpg").symlink_to("1.jpg")
    (source / "cat/gone.jpg").symlink_to("nowhere.jpg")
    (source / "bird").symlink_to(tmp_path / "unmounted")
    os.mkfifo(source / "cat/pipe.jpg")
    build(source, out, max_rejects=3)
    assert by_name(out) == {"cat/1.jpg": 0, "cat/2.jpg": 0, "dog/1.jpg": 1}
    reasons = {path: reason.partition(":")[0] for path, reason in rejects(out).items()}
    assert reasons == {
        "bird": "broken link",
        "cat/gone.jpg": "broken link",
        "cat/pipe.jpg": "unreadable file",
    }


@pytest.mark.slow
def test_an_unreadable_file_is_a_reject_and_an_unreadable_folder_an_error(tmp_path, out):
    source = make_files(tmp_path / "in", ["cat/1.jpg", "cat/secret.jpg", "dog/1.jpg"])
    (source / "cat/secret.jpg").chmod(0)
    assert (
        json.loads(run("build", source, out, "--max-rejects=1", "--json", preexec_fn=obey_permissions).stdout)[
            "written"
        ]
        == 2
    )
    assert rejects(out) == {"cat/secret.jpg": "unreadable file: permission denied"}
    (source / "dog").chmod(0)
    failed = run("build", source, tmp_path / "again", preexec_fn=obey_permissions)
    (source / "dog").chmod(0o755)
    assert failed.returncode == 1 and f"Cannot list {source}/dog: Permission denied" in failed.stderr


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("**/*.jpg", ["a/1.jpg", "a/deep/2.jpg", "b/3.jpg", "top.jpg"]),
        ("*/*.jpg", ["a/1.jpg", "b/3.jpg"]),
        ("*/*.{jpg,png}", ["a/1.jpg", "b/3.jpg", "b/4.png"]),
        ("[!a]*", ["b/3.jpg", "b/4.png", "top.jpg"]),
        ("a/**", ["1.jpg", "deep/2.jpg"]),
    ],
)
@pytest.mark.slow_but_first
def test_globs_mean_what_the_shell_means(tmp_path, out, pattern, expected):
    source = make_files(tmp_path / "x[1]", ["top.jpg", "a/1.jpg", "a/deep/2.jpg", "b/3.jpg", "b/4.png", "b/._3.jpg"])
    build(f"{source}/{pattern}", out, labels_from="none")
    assert sorted(by_name(out, "depth")) == expected


@pytest.mark.slow
def test_output_inside_input(tmp_path):
    source = make_files(tmp_path / "in", ["cat/1.jpg", "dog/1.jpg"])
    assert build(source, source / "records/v1").found == 2
    assert build(source, source / "records/v1").status == "up to date"


@pytest.mark.slow
def test_split_folders_share_one_set_of_ids(tmp_path, out):
    names = [
        "Train/cat/1.jpg",
        "Train/e\u0301lan/1.jpg",
        "Train/dog/a/b/1.jpg",
        "val/\xe9lan/1.jpg",
        "test/1.jpg",
        "val/1.jpg",
        "extra/cat/1.jpg",
    ]
    result = build(make_files(tmp_path / "in", names), out, max_rejects=2)
    assert result.classes == {"cat": 0, "dog": 1, "élan": 2} and list(result.splits) == ["train", "val", "test"]
    assert by_name(out, split="val") == {"val/élan/1.jpg": 2}
    assert [reason.partition(":")[0] for reason in rejects(out).values()] == [
        "outside the split folders",
        "no label",
    ]


@pytest.mark.slow
def test_a_class_may_be_named_train(tmp_path, out):
    assert build(make_files(tmp_path / "in", ["bus/1.jpg", "train/1.jpg"]), out).classes == {
        "bus": 0,
        "train": 1,
    }


@pytest.mark.slow
def test_carving_validation_out_of_train_leaves_test_alone(tmp_path, out):
    source = make_files(tmp_path / "in", [f"{split}/a/{n}.jpg" for split in ("train", "test") for n in range(10)])
    build(source, out, split="train=0.8,validation=0.2")
    assert [len(by_name(out, split=split)) for split in ("train", "validation", "test")] == [8, 2, 10]
    assert all(name.startswith("test/") for name in by_name(out, split="test"))


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({}, "No images"),
        ({"a.pdf": "PDF"}, "only 1 other file"),
        (["batch1/1.jpg", "batch2/1.jpg"], r"(?s)are no classes.*shardwright build .* --labels-from none"),
    ],
)
@pytest.mark.parametrize("labels", [None, "path,label\n1.jpg,a\n"])
@pytest.mark.slow_but_first
def test_an_input_that_cannot_work_touches_nothing(tmp_path, files, complaint, labels):
    (source := tmp_path / "in").mkdir()
    if labels and isinstance(files, dict):
        make_files(source, {"metadata.csv": labels})
        complaint = "No images"
    with pytest.raises(UsageError, match=complaint):
        build(make_files(source, files), tmp_path / "new/out")
    assert not (tmp_path / "new").exists()
