import io
import random

import numpy as np
import pytest

from shardwright import ShardwrightError, UsageError
from tests.helpers import make_files, photo
from tests.sources.made import take, zipped

RGB = np.stack([np.asarray(photo(seed, 8, 8).resize((2, 2)).resize((8, 8))) for seed in range(3)]) // [1, 2, 4]
RGB = RGB.astype(np.uint8)
GREY, Y = RGB[..., 0], np.array([2, 0, 1])


def npz(save=np.savez, **arrays):
    save(file := io.BytesIO(), **arrays)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def pictures(taken):
    return np.stack([taken.pixels(name) for name in taken.labels])


@pytest.mark.parametrize(
    "files",
    [
        {"mnist.npz": npz(x_test=GREY[:1], x_train=GREY, y_train=Y, y_test=Y[:1])},
        {
            "pathmnist.npz": npz(
                np.savez_compressed,
                train_images=GREY,
                train_labels=Y[:, None],
                test_images=GREY[:1],
                test_labels=Y[:1, None],
            )
        },
        {"X_train.npy": npy(GREY), "y_train.npy": npy(Y), "X_test.npy": npy(GREY[:1]), "y_test.npy": npy(Y[:1])},
        {
            f"k-{split}-{kind}.npz": npz(arr_0=array[:rows])
            for split, rows in (("train", 3), ("test", 1))
            for kind, array in (("imgs", GREY), ("labels", Y))
        },
    ],
    ids=min,
)
def test_arrays_as_they_are_shipped(tmp_path, files):
    taken = take(make_files(tmp_path, files))
    names = sorted(taken.labels, key=lambda name: (name.startswith("test"), name))
    assert [taken.labels[name] for name in names] == [("train", "2"), ("train", "0"), ("train", "1"), ("test", "2")]
    assert (np.stack([taken.pixels(name) for name in names]) == GREY[[0, 1, 2, 0]]).all()


@pytest.mark.parametrize(
    ("array", "options", "expected"),
    [
        (RGB, {}, RGB),
        (RGB.transpose(0, 3, 1, 2).copy(), {}, RGB),
        (np.asfortranarray(RGB), {}, RGB),
        (RGB.reshape(3, -1), {}, RGB),
        (RGB.transpose(0, 3, 1, 2).reshape(3, -1), {}, RGB),
        (np.dstack([RGB.reshape(-1, 8, 3), GREY.reshape(-1, 8)]).reshape(3, 8, 8, 4), {}, None),
        (GREY[..., None], {}, GREY),
        (GREY.reshape(3, 64).astype(">i8"), {}, GREY),
        (GREY.astype(np.float32), {}, GREY),
        (GREY / 255, {}, GREY),
        (GREY > 128, {}, (GREY > 128) * 255),
        (GREY.astype(">u2") * 257, {}, GREY.astype(int) * 257),
        (GREY / 127.5 - 1, {"value_range": "-1:1"}, GREY),
    ],
)
def test_layouts_and_types(tmp_path, array, options, expected):
    make_files(tmp_path, {"a.npz": npz(data=array, y=Y)})
    assert np.array_equal(pictures(take(tmp_path / "a.npz", **options)), array if expected is None else expected)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.eye(3)[Y], ["2", "0", "1"]),
        (np.array([[1, 1], [0, 0], [0, 1]]), [("0", "1"), (), ("1",)]),
        (np.array(["b", "é", "a"]), ["b", "é", "a"]),
        (np.array([0.1, 2, 3], np.float32), [0.1, 2.0, 3.0]),
    ],
)
def test_labels_in_their_own_file(tmp_path, labels, expected):
    make_files(tmp_path, {"a.npy": npy(GREY), "more/b.npy": npy(labels)})
    taken = take(tmp_path / "a.npy", labels_from=tmp_path / "more/b.npy")
    assert [label for _, label in taken.labels.values()] == expected


def test_files_or_folders_may_be_the_classes(tmp_path):
    make_files(tmp_path / "a", {"cat.npy": npy(GREY.reshape(3, 64)), "dog.npy": npy(GREY.reshape(3, 64)[:1])})
    assert [label for _, label in take(tmp_path / "a").labels.values()] == ["cat", "cat", "cat", "dog"]
    taken = take(make_files(tmp_path / "b", {"cat/1.npy": npy(RGB[0]), "dog/1.npy": npy(RGB[1])}))
    assert taken.classes == {"cat": 0, "dog": 1} and (pictures(taken) == RGB[:2]).all()


def test_a_dark_array_stays_dark(tmp_path):
    dark, bright = GREY[0].astype(np.uint16), GREY[0].astype(np.uint16) * 200
    assert (
        pictures(take(make_files(tmp_path, {"a/1.npy": npy(dark), "b/1.npy": npy(bright)}))) == [dark, bright]
    ).all()
    assert take(tmp_path).pixels("a/1.npy").dtype == np.uint16


def test_arrays_are_chosen_by_name(tmp_path):
    make_files(tmp_path, {"a.npz": npz(left=GREY, right=RGB, age=Y, sex=Y * 2)})
    taken = take(tmp_path / "a.npz", image_column="right", label_column="sex")
    assert (pictures(taken) == RGB).all() and list(taken.classes) == ["0", "2", "4"]


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (npz(x=GREY, y=np.array([Trap()] * 3)), "never unpickled"),
        (npz(x=np.array([Trap()] * 3), y=Y), "never unpickled"),
        (npz(x=GREY, y=Y[:2]), "has 3 images, but .* has 2 labels"),
        (npz(x=GREY / 127.5 - 1, y=Y), "--value-range"),
        (npz(x=np.zeros((3, 8, 8, 8), np.uint8), y=Y), r"x \(3, 8, 8, 8\)"),
        (npz(left=GREY, right=GREY), "--image-column left; --image-column right"),
        (npz(x=GREY, a=Y, b=Y), "--label-column a; --label-column b"),
        (npz(x=GREY, y=np.full((3, 4), 0.5)), "4 values for each image"),
        (npz(x=GREY), "--labels-from none"),
        (zipped({"x.npy": npy(GREY)[:-1]}), "is cut short"),
        (b"\x80\x04pickle", "no .npz file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arrays_that_cannot_work(tmp_path, data, complaint):
    with pytest.raises(ShardwrightError, match=f"a.npz.*{complaint}"):
        take(make_files(tmp_path, {"a.npz": data}) / "a.npz")


def lines(*rows):
    return "".join(",".join(map(str, row)) + "\r\n" for row in rows)


FLAT = GREY.reshape(3, 64).tolist()
HEADER = [f"pixel{number}" for number in range(64)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (lines(["\ufefflabel", *HEADER], *([y, *row] for y, row in zip(Y, FLAT, strict=True))), GREY),
        (lines(*([y, *row] for y, row in zip(Y, FLAT, strict=True))), GREY),
        (lines(*([*row, y] for y, row in zip(Y, FLAT, strict=True))), GREY),
        (lines(["", *range(64), '"kind"'], *([9, *row, y] for y, row in zip(Y, FLAT, strict=True))), GREY),
        (lines(["y", *HEADER], *([y, *np.divide(row, 255)] for y, row in zip(Y, FLAT, strict=True))), GREY),
        (lines([*range(192), "label"], *([*row.ravel(), y] for y, row in zip(Y, RGB, strict=True))), RGB),
    ],
    ids=range(6),
)
def test_a_column_for_each_pixel(tmp_path, text, expected):
    taken = take(make_files(tmp_path, {"a.csv": text}) / "a.csv")
    assert (pictures(taken) == expected).all() and [label for _, label in taken.labels.values()] == ["2", "0", "1"]


def test_kaggles_digits_in_their_zip(tmp_path):
    train = lines(["label", *HEADER], [7, *FLAT[0]], [1, *FLAT[1][:-1]], [1, "x", *FLAT[1][1:]], [])
    files = {"train.csv": train, "test.csv": lines(HEADER, FLAT[2]), "sample_submission.csv": "ImageId,Label\n1,0\n"}
    taken = take(make_files(tmp_path, {"digit-recognizer.zip": zipped(files)}) / "digit-recognizer.zip")
    assert taken.labels == {"train/000000.png": ("train", "7"), "test/000000.png": ("test", None)}
    assert list(taken.rejects.values()) == ["unreadable row"] * 2 and taken.ignored == 1


def test_fer2013(tmp_path):
    usages = ["Training", "PublicTest", "PrivateTest"]
    rows = ([y, f'"{" ".join(map(str, row))}"', usage] for y, row, usage in zip(Y, FLAT, usages, strict=True))
    taken = take(make_files(tmp_path, {"fer2013.csv": lines(["emotion", " pixels", " Usage"], *rows)}))
    assert list(taken.labels.values()) == [("train", "2"), ("publictest", "0"), ("privatetest", "1")]
    assert (pictures(taken) == GREY).all()


def test_tables_that_hold_no_images(tmp_path):
    make_files(tmp_path, {"a.csv": "file,label\n1.jpg,a\n", "b.csv": lines(["y", *HEADER, "pixel64"], range(66))})
    with pytest.raises(UsageError, match=r"a.csv is a file. INPUT is the folder of images.* --labels-from .*a.csv"):
        take(tmp_path / "a.csv")
    with pytest.raises(UsageError, match="65 pixels, which make no square"):
        take(tmp_path / "b.csv")


@pytest.mark.slow
def test_mutated_files_never_crash(tmp_path):
    rng, outcomes = random.Random(0), set()
    wholes = {"npy": npy(GREY[:1]), "csv": lines(*([1, *row] for row in FLAT)).encode(), "npz": npz(x=GREY[:1])}
    for number in range(300):
        data = bytearray(wholes[kind := list(wholes)[number % 3]])
        data[rng.randrange(128 if kind == "npy" else len(data))] = rng.choice(b"0-9,\n\"'(<fOe \xff")
        (path := tmp_path / f"{number}.{kind}").write_bytes(data)
        try:
            outcomes.add(bool(take(path, labels_from="none").labels))
        except ShardwrightError:
            outcomes.add("refused")
    assert outcomes >= {True, "refused"}
