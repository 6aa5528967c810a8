"""--class-map, --max-per-class and --limit."""

import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import shardwright
from shardwright.core.errors import UsageError
from shardwright.labels.base import LabelFile
from shardwright.labels.classes import read_class_map
from shardwright.storage import folder_at
from tests import eager, known
from tests.dry import Dry
from tests.eager import build
from tests.helpers import make_files, manifest, rejects, saved
from tests.known import BOXES, images, mask_of, picture, scenes

DATA = scenes(12, classes=("cat", "dog", "owl"))


def tags(data):
    rows = (json.dumps({"file_name": f"{stem}.jpg", "label": names}) for stem, (*_, names) in data.items())
    return images(data, "{stem}.jpg") | {"metadata.jsonl": "\n".join(rows)}


def classes(data):
    return {f"{list(BOXES)[n % 3]}/{stem}.jpg": picture(n) for stem, (_, n, _) in data.items()}


def masks(data):
    files = {f"masks/{stem}.png": mask_of(names, {"cat": 1, "dog": 2, "owl": 3}) for stem, (*_, names) in data.items()}
    return images(data, "images/{stem}.jpg") | files | {"classes.txt": "sky\ncat\ndog\nowl"}


def counts(out):
    return dict(sum((Counter(split["class_counts"]) for split in manifest(out)["splits"].values()), Counter()))


@pytest.mark.parametrize(
    ("layout", "right", "left_out"),
    [
        (classes, {"pet": 8}, 4),
        (tags, {"pet": 12}, 0),
        (known.yolo, {"pet": 20}, 0),
        (masks, {"sky": 12, "pet": 12}, 0),
    ],
)
def test_the_class_map_joins_and_leaves_out_for_every_target(tmp_path, out, layout, right, left_out):
    source, options = make_files(tmp_path / "in", layout(DATA)), {"class_map": "cat=pet,dog=pet,owl=", "max_rejects": 0}
    plan, result = (eager.build(source, out, plan=plan, **options) for plan in (True, False))
    assert counts(out) == right and not rejects(out)
    assert (plan.classes, plan.written, plan.left_out) == (result.classes, result.written, result.left_out)
    assert sum(result.left_out.values()) == left_out
    assert result.annotations.get("left out") == (12 if layout is known.yolo else None)
    with pytest.raises(UsageError, match=r"no class 'dgo'. The nearest are 'dog'"):
        Dry(source, class_map="dgo=pet")


@pytest.mark.parametrize("layout", [classes, known.coco, masks])
def test_an_update_follows_a_new_class_map_and_keeps_the_ids(tmp_path, out, layout):
    before = eager.build(source := make_files(tmp_path / "in", layout(DATA)), out).classes
    old = counts(out)
    after = eager.build(source, out, class_map="owl=bird", update=True).classes
    assert after == before | {"bird": max(before.values()) + 1}
    assert counts(out) == {"bird" if name == "owl" else name: number for name, number in old.items()}
    assert eager.verify(out).ok


CITYSCAPES = {
    7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole", 19: "traffic light",
    20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky", 24: "person", 25: "rider", 26: "car", 27: "truck",
    28: "bus", 31: "train", 32: "motorcycle", 33: "bicycle",
}  # fmt: skip


@pytest.mark.parametrize("present", [range(34), (0, 7, 26)])
def test_cityscapes_ids_become_its_nineteen_training_ids(tmp_path, present):
    ids = np.resize(np.array(present, np.uint8), (known.HEIGHT, known.WIDTH))
    files = {
        "in/leftImg8bit/train/ulm/ulm_0_leftImg8bit.png": picture(0),
        "in/gtFine/train/ulm/ulm_0_gtFine_labelIds.png": saved(Image.fromarray(ids), "PNG"),
        "map.txt": "".join(f"{id}={name}\n" for id, name in CITYSCAPES.items()) + "*=\n",
    }
    found = Dry(make_files(tmp_path, files) / "in", class_map=tmp_path / "map.txt")
    assert found.classes == {name: id for id, name in enumerate(CITYSCAPES.values())}
    training_ids = np.array([list(CITYSCAPES).index(id) if id in CITYSCAPES else 255 for id in range(34)])
    np.testing.assert_array_equal(found.record(*found.samples).masks[0], training_ids[ids])


def names(out, split="train"):
    return {(each.get("filename") or each["image/filename"]).decode() for each in shardwright.read(out, split)}


@pytest.fixture
def uneven(tmp_path):
    sizes = {"train/cat": 9, "train/dog": 5, "train/owl": 2, "val/cat": 6}
    return make_files(tmp_path / "in", [f"{folder}/{n}.jpg" for folder, size in sizes.items() for n in range(size)])


@pytest.mark.parametrize("run", [eager.build, pytest.param(build, marks=pytest.mark.slow)])
def test_max_per_class_caps_the_training_split(uneven, out, run):
    plan, result = (run(uneven, out, max_per_class=3, max_rejects=0, plan=plan) for plan in (True, False))
    splits = manifest(out)["splits"]
    assert splits["train"]["class_counts"] == {"cat": 3, "dog": 3, "owl": 2} and splits["val"]["records"] == 6
    assert (result.left_out, result.rejected) == ({"by --max-per-class": 8}, 0) and not rejects(out)
    assert (plan.written, plan.left_out) == (14, result.left_out)


@pytest.mark.slow
def test_limit_is_seeded_and_a_smaller_subset_lies_within_a_larger(uneven, tmp_path):
    def taken(name, **options):
        result = eager.build(uneven, tmp_path / name, **options)
        return {name for split in result.splits for name in names(tmp_path / result.output, split)}

    few, more, other = taken("a", limit=6), taken("b", limit=12), taken("c", limit=6, seed=1)
    assert (len(few), len(more), len(other)) == (6, 12, 6) and few < more and few != other
    assert len(taken("d", limit=99)) == 22


def test_a_subset_of_dealt_splits(uneven, out):
    eager.build(uneven / "train", out, split="train=0.5,test=0.5", max_per_class=2)
    splits = manifest(out)["splits"]
    assert splits["train"]["class_counts"] == {"cat": 2, "dog": 2, "owl": 1} and splits["test"]["records"] == 8


@pytest.mark.slow
@pytest.mark.parametrize("option", ["limit", "max_per_class"])
def test_an_update_keeps_its_subset_and_grows_it_on_request(uneven, out, option):
    eager.build(source := uneven / "train", out, **{option: 2})
    first = names(out)
    make_files(source, {f"cat/new{n}.jpg": picture(n) for n in range(20)})
    assert eager.build(source, out, update=True, **{option: 2}).written == len(first) and names(out) == first
    eager.build(source, out, update=True, **{option: 4})
    assert first < names(out) and len(names(out)) == {"limit": 4, "max_per_class": 10}[option]
    with pytest.raises(UsageError, match="--max-removed"):
        eager.build(source, out, update=True, **{option: 1})


def test_max_per_class_holds_for_images_with_several_classes(tmp_path, out):
    data = {f"s{n}": ("train", n, ("cat", "owl") if n < 2 else ("cat",)) for n in range(12)}
    result = eager.build(make_files(tmp_path / "in", known.voc(data)), out, max_per_class=3)
    assert counts(out) == {"cat": 3, "owl": 2}
    assert (result.annotations["found"], result.annotations["left out"]) == (14, 9)


@pytest.mark.parametrize("labels", ["1.5", None])
def test_max_per_class_needs_classes(tmp_path, out, labels):
    files = {"a.jpg": picture(0), "metadata.csv": f"file_name,label\na.jpg,{labels}"}
    with pytest.raises(UsageError, match="--max-per-class"):
        eager.build(make_files(tmp_path / "in", files), out, max_per_class=1, labels_from=None if labels else "none")


@pytest.mark.parametrize(
    "text",
    [
        "# pets\ncat = pet\r\n\r\nowl=\n",
        "\ufeffsep=;\nOur classes;\nOld name;New name\ncat;pet\nowl;\n",
        ',new,old,notes\n,pet,cat,"big, small"\n,,owl,\n',
        "cat\tpet\nowl\t\n",
        '{"cat": "pet", "owl": null}',
    ],
)
def test_a_class_map_as_people_save_it(tmp_path, text):
    assert read_class_map(LabelFile(folder_at(make_files(tmp_path, {"m": text})), "m")) == {"cat": "pet", "owl": ""}


@pytest.mark.parametrize(("text", "said"), [("a=b\nc\nd=e\nf=g", "line 2 is no pair"), ("old,new\n", "it has no pair")])
def test_a_class_map_that_is_none(tmp_path, text, said):
    with pytest.raises(UsageError, match=said):
        read_class_map(LabelFile(folder_at(make_files(tmp_path, {"m": text})), "m"))
