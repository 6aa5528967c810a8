"""An update changes only what the user changed."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import shardwright
from shardwright import UsageError
from shardwright.dataset.manifest import seal, unseal
from tests import pool
from tests.eager import build, command
from tests.helpers import digests, make_files, manifest, photo, photo_bytes, saved
from tests.pasting import flags_of

HALVES = {"split": "train=0.5,test=0.5"}


def rows(output):
    return [
        (split, row) for split in manifest(output)["splits"] for row in shardwright.read(output, split, decode=False)
    ]


def name_of(row):
    return row.get("filename", row.get("image/filename")).decode()


def splits(output):
    return {name_of(row): split for split, row in rows(output)}


def photos(folder, numbers, format="JPEG", ending="jpg"):
    return make_files(folder, {f"{'ab'[n % 2]}/{n}.{ending}": photo_bytes(n, 16, 12, format) for n in numbers})


def listing(tmp_path, *names):
    return make_files(tmp_path, {"x.txt": "\n".join(names)}) / "x.txt"


def as_an_earlier_release_wrote_it(output):
    """Without what the manifest and the index have gained since."""
    content = unseal((output / "manifest.json").read_bytes())[0]
    content["inputs"] = {key: content["inputs"][key] for key in ("images", "names", "contents", "labels", "functions")}
    for path in output.glob("index/*.sources"):
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        path.write_text("".join(json.dumps([*line[:5], line[5][:13], *line[6:8]]) + "\n" for line in lines))
    content["files"] |= digests(output, "index/*.sources")
    (output / "manifest.json").write_bytes(seal(content))


@pytest.fixture(params=["this release", "an earlier release"])
def age(request):
    return as_an_earlier_release_wrote_it if "earlier" in request.param else lambda output: None


def test_exclusions_add_up_until_an_empty_file_ends_them(tmp_path, out):
    source = photos(tmp_path / "in", range(12))
    build(source, out, **HALVES)
    before = splits(out)
    build(source, out, update=True, exclude=listing(tmp_path, "a/0.jpg", "b/1.jpg", "a/20.jpg"))
    photos(source, [20])
    for is_plan in (True, False):
        result = build(source, out, update=True, exclude=listing(tmp_path, "a/2.jpg", "a/slip.jpg"), plan=is_plan)
        assert result.excluded == 4 and any("1 of the 2 names in --exclude" in each for each in result.warnings)
    assert before.keys() - splits(out).keys() == {"a/0.jpg", "b/1.jpg", "a/2.jpg"} and "a/20.jpg" not in splits(out)
    assert build(source, out, update=True, exclude=listing(tmp_path)).excluded == 0
    assert splits(out).items() > before.items()


def test_an_audit_that_finds_nothing_ends_no_exclusion(tmp_path, out):
    source = photos(tmp_path / "in", range(8))
    build(source, out, exclude=listing(tmp_path, "a/0.jpg"))
    audit = make_files(tmp_path / "audit", {"exclude.txt": "", "audit.json": '{"exclude": []}'})
    assert build(source, out, update=True, exclude=audit / "exclude.txt").excluded == 1
    assert (
        build(source, out, update=True, exclude=make_files(tmp_path, {"exclude.txt": ""}) / "exclude.txt").excluded == 0
    )


@pytest.mark.parametrize("is_typed_again", [False, True])
@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_exclusions_and_splits_hold_when_an_input_is_added_and_taken_away(tmp_path, out, order, is_typed_again):
    old = make_files(photos(tmp_path / "old", range(12)), {"a/broken.jpg": "no image"})
    make_files(
        tmp_path / "new", {name: photo_bytes(50 + n) for n, name in enumerate(["a/0.jpg", "b/1.jpg", "a/20.jpg"])}
    )
    file = listing(tmp_path, "a/0.jpg", "b/1.jpg", "a/broken.jpg", "a/20.jpg")
    build(old, out, exclude=file, **HALVES)
    before, again = splits(out), {"exclude": file} if is_typed_again else {}
    make_files(photos(old, [20]), {name: photo_bytes(70 + n) for n, name in enumerate(["b/1.jpg", *before])})
    result = build([tmp_path / name for name in order], out, update=True, **again)
    assert (result.excluded, result.rejected, result.changes["added"]) == (4, 0, 3)
    assert not any("--exclude" in warning for warning in result.warnings)
    assert {name: split for name, split in splits(out).items() if name.startswith("old/")} == {
        f"old/{name}": split for name, split in before.items()
    }
    assert build(old, out, update=True, max_removed=3, **again).excluded == 4 and splits(out) == before


@pytest.mark.parametrize("ending", [".png", ".bmp.png"])
@pytest.mark.parametrize("order", ["at once", "the copy first", "the deletion first"])
def test_an_image_keeps_its_split_in_another_format(tmp_path, out, order, ending):
    source = photos(tmp_path / "in", range(24), "BMP", "bmp")
    build(source, out, exclude=listing(tmp_path, "a/0.bmp"), **HALVES)
    before = splits(out)
    files = {f"{'ab'[n % 2]}/{n}": photo_bytes(n, 16, 12, "PNG") for n in range(16)}
    steps = [
        lambda: make_files(source, {stem + ending: data for stem, data in files.items()}),
        lambda: [(source / f"{stem}.bmp").unlink() for stem in files],
    ]
    first, second = steps if order != "the deletion first" else steps[::-1]
    first()
    if order != "at once":
        build(source, out, update=True, max_removed="100%")
    second()
    result = build(source, out, update=True, **({} if order == "at once" else {"max_removed": "100%"}))
    assert {name.replace(ending, ".bmp"): split for name, split in splits(out).items()} == before
    assert order != "at once" or (result.changes["changed"], result.changes["removed"]) == (15, 0)


def masks(folder, levels, numbers):
    mask = np.repeat(np.resize(np.array(levels, np.uint8), 8), 8).reshape(8, 8)
    for n in numbers:
        make_files(
            folder,
            {f"images/{n}.png": photo_bytes(n, 8, 8, "PNG"), f"masks/{n}.png": saved(Image.fromarray(mask), "PNG")},
        )
    return folder


def mask_ids(output):
    """Those down the left edge of each mask."""
    found = {name_of(row): row["image/segmentation/class/encoded"] for _, row in rows(output)}
    return {name: np.asarray(Image.open(io.BytesIO(data)))[:3, 0].tolist() for name, data in found.items()}


@pytest.mark.parametrize(
    ("first", "then", "ids"),
    [
        ((0, 255), (0, 128, 255), [0, 2, 1]),
        ((0, 128, 255), (0, 64, 255), [0, 3, 2]),
        ((0, 128, 255), (0, 10, 255), [0, 10, 2]),
        ((0, 1, 2), (0, 3, 255), [0, 3, 255]),
    ],
)
def test_a_masks_values_keep_their_ids(tmp_path, out, age, first, then, ids):
    build(source := masks(tmp_path / "in", first, range(4)), out)
    age(out)
    before, classes = mask_ids(out), manifest(out)["classes"]
    result = build(masks(source, then, [4]), out, update=True)
    assert mask_ids(out) == before | {"images/4.png": ids} and result.classes.items() > classes.items()
    assert len(result.classes) == len(classes) + 1
    assert build(source, out, update=True).status == build(source, out).status == "up to date"
    build(masks(source, then, [5]), out, update=True)
    assert mask_ids(out) == before | {"images/4.png": ids, "images/5.png": ids}


@pytest.mark.parametrize(("others", "white"), [((0, 128, 255), 2), ((0, 1, 255), 255)])
def test_white_keeps_its_meaning_when_the_other_values_go(tmp_path, out, others, white):
    build(source := masks(masks(tmp_path / "in", others, [4]), (0, 255), range(4)), out)
    masks(source, (0, 255), [4])
    build(source, out, update=True)
    assert mask_ids(out) == {f"images/{n}.png": [0, white, 0] for n in range(5)}


@pytest.mark.parametrize(("then", "options"), [((0, 1, 255), {}), ((0, 128, 255), {"classes": "ground,road"})])
def test_a_new_value_never_takes_over_a_class(tmp_path, out, then, options):
    build(source := masks(tmp_path / "in", (0, 255), range(4)), out, **options)
    before = mask_ids(out)
    with pytest.raises(UsageError, match="value 255 is the class") as raised:
        build(masks(source, then, [4]), out, update=True)
    command("build", source, out, flags=flags_of(raised.value.ways_on[0]))
    assert mask_ids(out) == before | {"images/4.png": [0, 1, 1]}


def voc(folder, names, label="car"):
    box = "<bndbox><xmin>2</xmin><ymin>2</ymin><xmax>14</xmax><ymax>10</ymax></bndbox>"
    for name in names:
        xml = f"<annotation><filename>{name}.jpg</filename><object><name>{label}</name>{box}</object></annotation>"
        make_files(folder, {f"{name}.jpg": photo_bytes(name, 16, 12), f"{name}.xml": xml})
    return folder


def coco(folder, ids):
    """`ids` are by the number of the picture."""
    images = [{"id": id, "file_name": f"{n}.jpg", "width": 16, "height": 12} for n, id in ids.items()]
    boxes = [{"id": n, "image_id": id, "category_id": 1, "bbox": [2, 2, 12, 8]} for n, id in ids.items()]
    document = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "car"}]}
    return make_files(folder, {f"{n}.jpg": saved(photo(n, 16, 12)) for n in ids} | {"coco.json": json.dumps(document)})


def source_ids(output):
    found = {}
    for _, row in rows(output):
        found.setdefault(name_of(row), set()).add(int(row["image/source_id"]))
    assert len(set().union(*found.values())) == len(rows(output))
    return found


@pytest.mark.parametrize("options", [{}, {"augment": "flip", "copies": 2}, {"tile": 8}], ids=str)
def test_records_keep_their_source_ids(tmp_path, out, age, options):
    build(source := voc(tmp_path / "in", range(8)), out, **HALVES, **options)
    age(out)
    before = source_ids(out)
    build(voc(source, range(8, 11)), out, update=True)
    assert source_ids(out).items() > before.items()


@pytest.mark.slow
def test_source_ids_through_beam(tmp_path, out):
    build(source := voc(tmp_path / "in", range(8)), out, augment="flip", copies=2)
    before = source_ids(out)
    pool.build(voc(source, range(8, 11)), out, update=True)
    assert source_ids(out).items() > before.items() and pool.build(source, out, update=True).status == "up to date"


def test_the_id_of_an_image_that_is_gone_waits_for_it(tmp_path, out):
    build(source := voc(tmp_path / "in", range(8)), out)
    before = source_ids(out)
    *_, excluded, deleted = sorted(before, key=lambda name: min(before[name]))
    for path in source.glob(deleted.replace("jpg", "*")):
        path.unlink()
    build(source, out, update=True, max_removed=1, exclude=listing(tmp_path, excluded))
    build(voc(source, [8, 9]), out, update=True)
    build(voc(source, range(8)), out, update=True, exclude=listing(tmp_path))
    assert source_ids(out).items() > before.items()


def test_the_annotations_own_ids_count_unless_an_old_image_has_them(tmp_path, out, age):
    def ids():
        return {name: min(own) for name, own in source_ids(out).items()}

    build(coco(tmp_path / "a", {0: 0, 1: 1, 2: 2}), out)
    age(out)
    result = build(first := coco(tmp_path / "a", {0: 0, 1: 2, 2: 1, 3: 7}), out, update=True)
    assert ids() == {"0.jpg": 0, "1.jpg": 2, "2.jpg": 1, "3.jpg": 7} and "Record ids" not in result.inferred
    result = build([second := coco(tmp_path / "b", {4: 1, 5: 5}), first], out, update=True)
    expected = {"a/0.jpg": 0, "a/1.jpg": 2, "a/2.jpg": 1, "a/3.jpg": 7, "b/4.jpg": 8, "b/5.jpg": 5}
    assert ids() == expected and "1 image has another id" in result.inferred["Record ids"]
    build([coco(second, {4: 1, 5: 5, 6: 6}), first], out, update=True)
    assert ids() == expected | {"b/6.jpg": 6}


def test_keypoints_keep_their_places(tmp_path, out):
    def export(points):
        document = json.loads((coco(tmp_path / "in", {0: 1, 1: 2}) / "coco.json").read_text())
        document["categories"][0]["keypoints"] = list(points)
        for each in document["annotations"]:
            each["keypoints"] = [value for x in points.values() for value in (x, 6, 2)]
        return make_files(tmp_path / "in", {"coco.json": json.dumps(document)})

    def places():
        return [list(row["image/object/keypoint/x"] * 16) for _, row in rows(out)]

    build(export({"nose": 4, "tial": 8}), out, targets="keypoints")
    build(export({"nose": 4, "tail": 8}), out, update=True)
    assert places() == [[4, 8]] * 2
    build(export({"ear": 12, "tail": 8, "nose": 4}), out, update=True)
    assert places() == [[4, 8, 12]] * 2


def test_objects_in_a_named_table_have_ids_too(tmp_path, out):
    objects = {"bbox": [[2, 2, 12, 8]], "category": ["car"]}
    table = "".join(json.dumps({"file_name": f"{n}.jpg", "objects": objects}) + "\n" for n in range(4))
    source = make_files(tmp_path / "in", {f"{n}.jpg": photo_bytes(n, 16, 12) for n in range(4)} | {"t.jsonl": table})
    build(source, out, labels_from=source / "t.jsonl", box_format="xywh")
    assert len(source_ids(out)) == 4


@pytest.mark.parametrize("is_in_a_file", [False, True])
def test_a_mapped_class_may_go_but_a_slip_is_still_refused(tmp_path, out, age, is_in_a_file):
    class_map = make_files(tmp_path, {"map.txt": "Car=car"}) / "map.txt" if is_in_a_file else "Car=car"
    classes = build(source := voc(voc(tmp_path / "in", range(4)), [0], "Car"), out, class_map=class_map).classes
    age(out)
    assert build(voc(source, [0]), out, update=True).classes == classes
    assert build(voc(source, [4]), out, update=True, class_map=class_map).classes == classes
    with pytest.raises(UsageError, match="the input has no class 'Cra'"):
        build(source, out, update=True, class_map="Car=car,Cra=car")


def test_a_mapped_class_of_masks_may_go(tmp_path, out):
    source = make_files(masks(tmp_path / "in", (0, 1, 2), range(4)), {"classes.txt": "ground\nRoad\ncar"})
    classes = build(source, out, class_map="Road=road").classes
    assert build(make_files(source, {"classes.txt": "ground\nroad\ncar"}), out, update=True).classes == classes


def table(wrong=0):
    return "file,label\n" + "".join(f"{n}.jpg,{['cat', 'dog'][(n + (n < wrong)) % 2]}\n" for n in range(8))


def labels(output):
    return {name_of(row): row["label_text"] for _, row in rows(output)}


@pytest.fixture
def far(tmp_path, monkeypatch):
    """A folder that INPUT reaches only through the root, as /home from /data. INPUT has stale labels."""
    make_files(make_files(tmp_path / "in", [f"{n}.jpg" for n in range(8)]), {"labels.csv": table(4)})
    monkeypatch.setattr(
        "shardwright.updating.paths.Anchor.shared_folders",
        lambda self, url: len(self.url.split("/")) if url.startswith(self.url) else 0,
    )
    return make_files(tmp_path / "far", {"labels.csv": table(), "other/labels.csv": table(6)})


@pytest.mark.parametrize("is_relative", [False, True])
def test_a_remembered_path_never_leads_to_another_file(tmp_path, out, far, monkeypatch, is_relative):
    monkeypatch.chdir(far)
    build(source := tmp_path / "in", out, labels_from="labels.csv" if is_relative else far / "labels.csv")
    before = digests(out)
    for folder in (tmp_path, source, far / "other"):
        monkeypatch.chdir(folder)
        for output, how in ((out, {"update": True}), (tmp_path / "new", {"config": out})):
            with pytest.raises(UsageError, match="Give --labels-from again"):
                build(source, output, **how)
    assert digests(out) == before
    make_files(far, {"labels.csv": table(1)})
    assert build(source, out, update=True, labels_from=far / "labels.csv").changes["relabelled"] == 1
    monkeypatch.chdir(make_files(far, {"labels.csv": table(3)}))
    assert build(source, out, update=True).changes["relabelled"] == 2
    (far / "labels.csv").unlink()
    with pytest.raises(UsageError, match="Give --labels-from again"):
        build(source, out, update=True)


def test_a_file_in_an_archive_is_not_taken_from_the_current_folder(tmp_path, out, far, monkeypatch):
    archive = shutil.make_archive(tmp_path / "in", "zip", tmp_path / "in")
    monkeypatch.chdir(tmp_path)
    build(archive, out, labels_from="labels.csv")
    assert build(archive, out, update=True).status == "up to date"
    monkeypatch.chdir(far)
    with pytest.raises(UsageError, match="Give --labels-from again"):
        build(archive, out, update=True)


def test_a_copy_of_the_labels_is_remembered_although_nothing_changes(tmp_path, out):
    source = make_files(tmp_path / "in", [f"{n}.jpg" for n in range(8)])
    make_files(tmp_path, {"v1/labels.csv": table(), "v2/labels.csv": table()})
    build(source, out, labels_from=tmp_path / "v1/labels.csv")
    build(source, out, update=True, labels_from=tmp_path / "v2/labels.csv")
    make_files(tmp_path, {"v2/labels.csv": table(2)})
    assert build(source, out, update=True).changes["relabelled"] == 2


def test_paths_count_from_the_same_input_when_another_is_put_first(tmp_path, out):
    old = make_files(photos(tmp_path / "old", range(6)), {"names.txt": "b\na"})
    new = make_files(photos(tmp_path / "new", range(6, 10)), {"names.txt": "a\nb"})
    build(old, out, classes=old / "names.txt")
    assert build([new, old], out, update=True).classes == {"b": 0, "a": 1}
