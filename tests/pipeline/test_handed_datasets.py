"""A dataset from someone else can make us run, fetch and write nothing. docs/trust.md lists the ways."""

import pickle
import shlex
import shutil
import sys

import numpy as np
import pytest

import shardwright
from shardwright import ShardwrightError, UsageError
from shardwright.core.errors import DamageError
from shardwright.dataset.manifest import seal, unseal
from shardwright.storage import folder_at
from shardwright.updating.config import configured
from tests import eager
from tests.helpers import ROOT, digests, make_files, photo_bytes

STEP = "open('MARKER', 'w').close()\n\n\ndef f(pixels):\n    return pixels\n"
LEAVES_A_MARK = "(open('MARKER', 'w').close() or tf.float32)"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(make_files(tmp_path, {f"photos/{'ab'[n % 2]}/{n}.jpg": photo_bytes(n, 16, 12) for n in range(6)}))
    yield tmp_path
    for name in ("records", "records.step"):
        sys.modules.pop(name, None)


@pytest.fixture
def records(here):
    eager.build("photos", "records")
    return make_files(here / "records", {"step.py": STEP, "build.yaml": "preprocess: records.step:f"})


def advice(raised):
    return shlex.split(str(raised.value).rpartition(" add ")[2])


def edit_manifest(folder, change):
    """Anyone can compute the checksum."""
    change(content := unseal((folder / "manifest.json").read_bytes())[0])
    (folder / "manifest.json").write_bytes(seal(content))


@pytest.mark.parametrize("is_plan", [False, True])
@pytest.mark.parametrize(
    "config", [None, "records", "records/build.yaml", "records/more/c.yaml", "link.yaml", "photos/c.yaml", "bare"]
)
def test_a_function_that_a_dataset_names_is_not_imported(here, records, config, is_plan):
    text = (records / "build.yaml").read_text()
    make_files(here, {"records/more/c.yaml": text, "photos/c.yaml": text})
    (here / "link.yaml").symlink_to(records / "build.yaml")
    (shutil.copytree(records, here / "bare") / "manifest.json").unlink()
    output, how = ("new", {"config": config}) if config else ("records", {"update": True})
    with pytest.raises(UsageError, match=r"add --preprocess records\.step:f$"):
        eager.build("photos", output, plan=is_plan, **how)
    assert not (here / "MARKER").exists() and not (here / "new").exists()


def test_the_user_may_name_it_by_flag_or_in_a_file_of_their_own(here, records):
    with pytest.raises(UsageError) as raised:
        eager.build("photos", "new", config="records")
    eager.command("build", "photos", "new", "--config", "records", *advice(raised))
    assert eager.command("build", "photos", "new", "--update", *advice(raised))["status"] == "up to date"
    make_files(here, {"mine.yaml": (records / "build.yaml").read_text(), "manifest.json": '{"name": "another tool"}'})
    eager.build("photos", "third", config="mine.yaml")
    assert (here / "MARKER").exists() and digests(here / "new", "train-*") == digests(here / "third", "train-*")


@pytest.mark.slow
def test_the_same_holds_on_a_store(here, store):
    store.write("mine/c.yaml", b"preprocess: numpy:flipud")
    eager.build("photos", store.path("records"), config=store.path("mine/c.yaml"))
    for output, how in ((store.path("records"), {"update": True}), ("new", {"config": store.path("records")})):
        with pytest.raises(UsageError, match="add --preprocess numpy:flipud"):
            eager.build("photos", output, **how)
    assert eager.build("photos", store.path("records"), update=True, preprocess="numpy:flipud").status == "up to date"


def options_with(records, line, source="photos", **flags):
    """Only reads the file: nothing that it names is opened."""
    make_files(records, {"build.yaml": line})
    return configured({"config": records, **flags}, source, folder_at("new"), ()).options


@pytest.mark.parametrize(
    "key", ["labels_from", "annotations", "classes", "class_map", "exclude", "splits_from", "pair"]
)
@pytest.mark.parametrize(
    "path",
    [
        "s3://other/x.txt",
        "gs://other/x.txt",
        "/srv/x.txt",
        "~/x.txt",
        "file:///srv/x.txt",
        "${INPUT}/../.keys/x.txt",
        "${INPUT}" + "/.." * 20 + "/srv/x.txt",
        "../x.txt",
    ],
)
def test_it_names_no_other_bucket_and_no_far_or_hidden_file(here, key, path):
    records = make_files(here / "records", {"train-00000-of-00001.tfrecord": ""})
    value = f"depth={path}" if key == "pair" else path
    with pytest.raises(UsageError, match=f"--{key.replace('_', '-')} "):
        options_with(records, f"{key}: '{value}'")
    typed = {key: "depth=mine" if key == "pair" else "mine/x.txt"}
    assert "mine" in str(getattr(options_with(records, f"{key}: '{value}'", **typed), key))


def test_it_may_name_files_in_the_bucket_of_input(records):
    found = options_with(records, "labels_from: ${INPUT}/../labels.csv", "s3://mine/photos")
    assert found.labels_from == "s3://mine/labels.csv"
    with pytest.raises(UsageError, match="lies in s3://other") as raised:
        options_with(records, "labels_from: ${INPUT}/../../other/labels.csv", "s3://mine/photos")
    assert advice(raised) == ["--labels-from", "s3://other/labels.csv"]


@pytest.mark.parametrize("line", ["overwrite: true", "update: yes", "max_removed: 100%", "workers: 1000"])
def test_it_does_not_decide_what_is_replaced(here, records, line):
    eager.build("photos", "mine", resize=8)
    before = digests(here / "mine")
    with pytest.raises(UsageError, match="which a dataset cannot decide for you"):
        eager.build("photos", "mine", config=make_files(records, {"build.yaml": line}))
    assert digests(here / "mine") == before


@pytest.mark.parametrize(
    "change",
    [
        lambda content: content["features"]["image"].update(tensor=f"float32 and {LEAVES_A_MARK}"),
        lambda content: content["schema"]["image"].update(dtype=f"uint16 and {LEAVES_A_MARK}"),
        lambda content: content.update(splits={"../../out": content["splits"]["train"]}),
        lambda content: content["splits"]["train"]["shards"][0].update(file="../x-00000-of-00001.tfrecord"),
        lambda content: content["files"].update({"../photos/a/0.jpg": ""}),
    ],
    ids=["tensor", "dtype", "split", "shard", "file"],
)
def test_a_manifest_holds_no_code_and_no_path(here, records, change):
    edit_manifest(records, change)
    before = digests(here)
    for run in (shardwright.read, lambda path: eager.reshard(path, "new"), lambda path: eager.extract(path, "new")):
        with pytest.raises(DamageError, match=r"manifest\.json is damaged"):
            run(records)
    with pytest.raises(DamageError, match=r"manifest\.json is damaged"):
        eager.build("photos", records, overwrite=True)
    assert digests(here) == before


def test_nor_does_one_of_the_first_format(here):
    records = shutil.copytree(ROOT / "tests/fixtures/format-1/images", here / "records")
    edit_manifest(records, lambda content: content.update(image_shape=[None, None, f"{LEAVES_A_MARK} and 3"]))
    with pytest.raises(DamageError, match="a broken shape"):
        shardwright.read(records)


def test_keys_and_classes_lead_no_file_out_of_output(here):
    shutil.copytree("photos", "depth")
    eager.build("photos", "records", pair="depth=depth", rename="depth=../../outside", class_map="a=../../a")
    before = digests(here)
    assert eager.extract("records", "deep/er/files").images
    assert {name: digest for name, digest in digests(here).items() if not name.startswith("deep/er/files/")} == before


def test_a_link_in_its_unfinished_work_is_not_followed(here, records):
    (records / ".shardwright/divided").mkdir(parents=True)
    (records / ".shardwright/divided/parts").symlink_to(here / "photos")
    with pytest.raises(UsageError, match="parts is a link"):
        eager.build("photos", records, overwrite=True, tile=8)


class Pickled:
    def __reduce__(self):
        return open, ("MARKER", "w")


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "labels.npy", "data_batch_1"])
def test_nothing_is_unpickled(here, name):
    objects = np.array([Pickled()] * 4)
    (folder := here / "arrays").mkdir()
    np.save(folder / "x.npy", objects)
    np.savez(folder / "x.npz", images=objects)
    np.save(folder / "labels.npy", objects)
    np.save(folder / "images.npy", np.zeros((4, 8, 8), np.uint8))
    make_files(here, {"cifar/data_batch_1": pickle.dumps(Pickled())})
    source = {"labels.npy": folder / "images.npy", "data_batch_1": "cifar"}.get(name, folder / name)
    with pytest.raises(ShardwrightError, match="pickle"):
        eager.build(source, "new", labels_from=folder / name if name == "labels.npy" else None)
    assert not (here / "MARKER").exists()


@pytest.mark.parametrize(
    "line", ["download: \"open('MARKER', 'w')\"", "x: !!python/object/apply:builtins.open [MARKER, w]"]
)
def test_a_data_yaml_runs_nothing(here, line):
    files = {f"images/train/{n}.jpg": photo_bytes(n) for n in range(4)}
    files |= {f"labels/train/{n}.txt": "0 0.5 0.5 0.4 0.4" for n in range(4)}
    make_files(here / "yolo", files | {"data.yaml": f"names: [car]\ntrain: images/train\nval: ../photos\n{line}"})
    if "!!" in line:
        with pytest.raises(UsageError, match="not valid YAML"):
            eager.build("yolo", "new")
    else:
        assert eager.build("yolo", "new").written == 4
    assert not (here / "MARKER").exists()
