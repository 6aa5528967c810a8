"""--config, and the build.yaml of each dataset."""

import shutil

import pytest
import yaml

from shardwright.core.errors import UsageError
from shardwright.options.build import BuildOptions
from shardwright.storage import folder_at
from shardwright.updating.config import configured
from tests import eager
from tests.helpers import digests, make_files, manifest, photo_bytes

NAMES = [f"{number}.jpg" for number in range(12)]
# For each option whose metavar does not show a value: one that YAML or a parser could misread.
VALUES = {
    "labels_from": ["/data/in/train.csv", "/data/test.csv"],
    "label_pattern": r"^(\w+): #\d",
    "label_level": -1,
    "classes": ["no", "on", "1e3", "010", "a,b", "null", "é"],
    "class_map": {"yes": "no", "~": "", "*": "a=b"},
    "label_encoding": "gbk",
    "label_column": "age:float,sex:class",
    "keep_columns": "a,b",
    "split": "train=0.7,validation=0.1,test=0.2",
    "group_pattern": "(.)",
    "split_folders": "train,holdout=test",
    "image_column": "a,b",
    "targets": "instances",
    "resize": "320x240",
    "tile": 64,
    "background": "#102030",
    "value_range": "10:30",
    "bands": "4,3,2",
    "nodata": 0,
    "augment": "flip,zoom=0.7,rotate=1:2",
    "rename": "image=x,label=y",
    "pair": {"hr": "/data/hr/*_a,b=c.png", "depth": "/data/in/depth"},
    "preprocess": "numpy:flipud",
    "max_rejects": "12.5%",
    "shard_size": "1.5MiB",
}
BY_METAVAR = {"N": 7, "K": 7, "SIZE": "3MB", "SHARE": 0.125, "PATH": "/data/x.json", "FILE": "/data/in/x.txt"}
NEEDS = {"copies": "augment", "keep_original": "augment", "fit": "resize", "split_method": "split"}
NEEDS |= {"tile_overlap": "tile", "empty_tiles": "tile", "white_is_zero": "dtype", "page_step": "pages"}


def options_of(flags, source="/data/in", output="/nowhere"):
    return configured(flags, source, folder_at(output), ())


def from_text(tmp_path, text, **flags):
    return options_of(flags | {"config": make_files(tmp_path, {"c.yaml": text}) / "c.yaml"}).options


def cases():
    for name, option in BuildOptions.declared().items():
        if option.scope == "run" and name != "max_rejects":
            continue
        forms = option.metavar.split("|")
        if name in VALUES or option.is_switch:
            values = [VALUES.get(name, True)]
        else:
            values = [BY_METAVAR.get(form, "/data/in/*.txt" if form == "GLOB" else form) for form in forms]
        yield from ((name, value) for value in values)


@pytest.mark.parametrize(("name", "value"), list(cases()))
def test_every_option_comes_back_as_it_was(tmp_path, name, value):
    flags = {name: value} | (
        {NEEDS[name]: (VALUES | {"dtype": "uint16", "pages": "each"})[NEEDS[name]]} if name in NEEDS else {}
    )
    first = options_of(flags)
    assert b"/data" not in first.yaml and name in yaml.safe_load(first.yaml)
    again = options_of({"config": make_files(tmp_path, {"build.yaml": first.yaml})})
    assert vars(again.options) | {"config": None} == vars(first.options) and again.yaml == first.yaml


@pytest.fixture
def project(tmp_path):
    make_files(tmp_path / "project/images", NAMES)
    rows = "".join(f"{name},{['no', 'on'][n % 2]}\n" for n, name in enumerate(NAMES))
    return make_files(tmp_path / "project", {"labels.csv": f"file,label\n{rows}", "skip.txt": "3.jpg\n"})


def built(project, out):
    flags = "--resize 8 --augment flip,zoom=0.7 --copies 2 --split 0.75,0.25 --num-shards 2 --classes on,no --seed 3"
    eager.command(
        "build",
        project / "images",
        out,
        "--labels-from",
        project / "labels.csv",
        "--exclude",
        project / "skip.txt",
        flags=flags,
    )


def test_the_config_builds_the_same_dataset_after_all_has_moved(project, out, tmp_path):
    built(project, out)
    assert str(tmp_path) not in (out / "build.yaml").read_text()
    moved = shutil.move(project, tmp_path / "elsewhere")
    eager.command("build", moved / "images", tmp_path / "new", "--config", out / "build.yaml")
    assert digests(tmp_path / "new") == digests(out)


def test_an_update_needs_no_other_flag(project, out):
    built(project, out)
    before = (out / "build.yaml").read_text()
    assert eager.command("build", project / "images", out, "--update")["status"] in ("up to date", "built")
    make_files(
        project,
        {"images/new.jpg": photo_bytes(99), "labels.csv": (project / "labels.csv").read_text() + "new.jpg,on\n"},
    )
    (project / "skip.txt").unlink()
    result = eager.command("build", project / "images", out, "--update")
    assert (result["changes"]["added"], result["written"], result["excluded"]) == (1, 12, 1)
    assert (out / "build.yaml").read_text() == before and "--resize" in result["inferred"]["Options"]
    with pytest.raises(UsageError, match="--resize changed from 8x8 to none"):
        eager.build(project / "images", out, update=True, config="none", labels_from=project / "labels.csv")


def test_flags_win(project, out, tmp_path):
    built(project, out)
    eager.command("build", project / "images", tmp_path / "new", "--config", out, flags="--copies 3 --shard-size 1GB")
    options = manifest(tmp_path / "new")["options"]
    assert (options["copies"], options["num_shards"], options["seed"]) == (3, None, 3)
    assert len(manifest(tmp_path / "new")["splits"]["train"]["shards"]) == 1


def test_a_function_has_to_be_passed_again(project, out):
    def invert(pixels, rng):
        return 255 - pixels

    eager.build(project / "images", out, labels_from="none", augment=["flip", invert])
    with pytest.raises(UsageError, match=r"<invert from Python> for --augment.* pass augment= again"):
        eager.build(project / "images", out, update=True)
    assert eager.build(project / "images", out, update=True, augment=["flip", invert]).status == "up to date"


@pytest.mark.parametrize(
    ("source", "path", "written"),
    [
        ("/data/in/*/*.jpg", "/data/labels.csv", "${INPUT}/../labels.csv"),
        ("/data/in.zip", "/data/in.zip/labels.csv", "${INPUT}/labels.csv"),
        (["/data/a", "/data/b"], "/data/b/labels.csv", "${INPUT}/../b/labels.csv"),
        ("/data/in", "/home/ann/labels.csv", "labels.csv"),
        ("gs://bucket/in", "gs://bucket/labels.csv", "${INPUT}/../labels.csv"),
        ("gs://bucket/in", "/home/ann/labels.csv", "labels.csv"),
    ],
)
def test_no_path_of_this_machine_is_written(source, path, written):
    assert yaml.safe_load(options_of({"labels_from": path}, source).yaml) == {"labels_from": written}


@pytest.mark.parametrize(
    "text",
    [
        "resize: 64\nclasses: [no, on]\nvalue_range: 10:30\nkeep_original: false\n",
        "\ufeff# mine\r\n--resize: '64x64'\r\nClasses:\r\n  - no\r\n  - on\r\n\r\nvalue-range: [10, 30]\r\nfolds:\r\n",
        '{"resize": [64, 64], "classes": "no,on", "value_range": "10:30", "split": null}',
        "---\nresize: 64 # pixels\nclasses: no, on\nvalue_range: 10:30\nkeep_original: no\n".encode("utf-16"),
    ],
)
def test_a_config_as_people_write_it(tmp_path, text):
    found = from_text(tmp_path, text)
    assert (found.resize, found.classes, found.value_range, found.keep_original) == (
        (64, 64),
        ("no", "on"),
        (10, 30),
        False,
    )


BOMB = (
    "classes: [&a [x, x, x, x], "
    + ", ".join(f"&{b} [{', '.join(['*' + a] * 9)}]" for a, b in zip("abcdefgh", "bcdefghi", strict=True))
    + "]"
)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("seed: 1\nresise: 3", "line 2: there is no option 'resise'. Did you mean resize?"),
        ("resize: 3\nresize: 4", "line 2: 'resize' is there twice"),
        ("input: photos", "Give that on the command line"),
        ("resize: big", "c.yaml: --resize big: expected WIDTHxHEIGHT"),
        ("copies: 2", "c.yaml: --copies does nothing without --augment"),
        ("# nothing", "it is empty"),
        ("resize=64", "expected a name, a colon"),
        ("annotations: *.json", "line 1: it is not valid YAML"),
        (b"\x89PNG\xff\0", "not YAML text"),
        ("resize: " + "[" * 5000, "YAML"),
        (BOMB, "nests more than any option does"),
    ],
    ids=range(11),
)
def test_a_faulty_config_is_refused_with_its_line(tmp_path, text, said):
    with pytest.raises(UsageError, match=said):
        from_text(tmp_path, text)
