import json
import shutil

import apache_beam as beam
import pytest
import yaml
from apache_beam.testing.util import assert_that, equal_to
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from shardwright.core.errors import UsageError
from shardwright.core.patterns import literal, named_texts
from shardwright.storage.selection import Selection
from shardwright.transforms import FindImages
from tests import eager
from tests.dry import Dry
from tests.helpers import make_files, manifest, photo_bytes, saved

SCANS = [
    f"{split}/{label}/{split[0]}{label[0]}{patient}_{slice}_x.jpg"
    for split in ("train", "holdout")
    for label in ("benign", "malignant")
    for patient in range(2)
    for slice in range(2)
]


def mask(value):
    return saved(Image.new("L", (16, 12), value), "PNG")


def records_by_split(output):
    return {name: split["records"] for name, split in manifest(output)["splits"].items()}


def shown(sample):
    return {name.rpartition("/")[2]: str(value) for name, value in sample.values.items()}


@pytest.mark.parametrize(
    ("pattern", "path", "texts"),
    [
        ("{patient}_*.png", "p1_left_2.png", {"patient": "p1"}),
        ("*_{label}.png", "a_b_cat.png", {"label": "cat"}),
        ("{a}_{b}.png", "x_y_z.png", {"a": "x", "b": "y_z"}),
        ("{a}_*.png", "__1.png", {"a": "_"}),
        ("{a}_*.png", "_1.png", None),
        ("{a}.png", "x/y.png", None),
        ("{label}", "cat/deep/1.png", {"label": "cat"}),
        ("*_{label}", "1_cat.png", {"label": "cat"}),
        ("**/{label}/*.{jpg,png}", "a/b/cat/1.png", {"label": "cat"}),
        ("{scene}/{scene}_{band}.tif", "S2_1/S2_1_B04.tif", {"scene": "S2_1", "band": "B04"}),
        ("{scene}/{scene}_*.tif", "S2_1/S2_2_B04.tif", None),
        ("{label}{0..9}.png", "cat12.png", {"label": "cat1"}),
        ("${INPUT}/{a}.png", "${INPUT}/x.png", {"a": "x"}),
        ("[{]a}/{b}.png", "{a}/x.png", {"b": "x"}),
    ],
)
def test_a_name_takes_the_shortest_text_that_fits(pattern, path, texts):
    assert named_texts(pattern, path) == texts
    assert Selection(None, pattern).includes(path) == (texts is not None)


@given(
    st.lists(st.sampled_from(["a", "_", "/a", "*", "?", "{x}", "{y}", "{a,b_}"]), min_size=1, max_size=5),
    st.from_regex(r"[ab_]{1,5}(/[ab_]{1,3})?", fullmatch=True),
)
def test_the_texts_put_back_give_a_glob_of_the_same_file(pieces, path):
    pattern = "".join(pieces)
    texts = named_texts(pattern, path)
    assert (texts is not None) == Selection(None, pattern).includes(path)
    for name, text in (texts or {}).items():
        assert text and "/" not in text
        assert Selection(None, pattern.replace(f"{{{name}}}", literal(text))).includes(path)


@pytest.mark.parametrize("is_packed", [False, True])
def test_split_label_and_group_need_no_flag(tmp_path, is_packed):
    data = make_files(tmp_path / "data", SCANS)
    source = shutil.make_archive(data, "zip", data) if is_packed else data
    result = eager.build(f"{source}/{{split}}/{{label}}/{{group}}_*.jpg", tmp_path / "out")
    assert result.classes == {"benign": 0, "malignant": 1}
    assert records_by_split(tmp_path / "out") == {"train": 8, "holdout": 8}
    assert "group" in str(manifest(tmp_path / "out")["features"])


def test_other_names_serve_the_flags(tmp_path):
    make_files(tmp_path, SCANS)
    dry = Dry(
        f"{tmp_path}/{{split}}/{{kind}}/{{patient}}_{{slice}}_*",
        label_column="kind",
        split_group="patient",
        keep_columns="slice",
    )
    sample = dry.samples["holdout/malignant/hm1_1_x.jpg"]
    assert (sample.split, sample.group, str(sample.target)) == ("holdout", "hm1", "malignant")
    assert dry.plan.profile.kept == {"slice": "int64"}


def test_several_targets_from_one_name(tmp_path):
    make_files(tmp_path, [f"{20 + n}_{'mf'[n % 2]}_2017{n}.jpg" for n in range(6)])
    dry = Dry(f"{tmp_path}/{{age}}_{{sex}}_*.jpg", label_column="age:float,sex:class")
    assert list(dry.plan.features.named_targets) == ["age", "sex"]
    assert shown(dry.samples["23_f_20173.jpg"]) == {"label": "f", "age": "23.0"}


def test_the_folder_of_a_split_is_no_class(tmp_path):
    make_files(tmp_path, [f"{split}crop/{label}/1.jpg" for split in ("fit", "held") for label in ("cat", "dog")])
    assert Dry(f"{tmp_path}/{{split}}crop/*/*.jpg").labels["heldcrop/dog/1.jpg"] == ("held", "dog")


def test_masks_and_partners_pair_by_the_names_that_they_share(tmp_path):
    keys = [(split, name) for split in ("train", "val") for name in ("a", "b")]
    make_files(tmp_path, {f"{split}crop/{name}.jpg": photo_bytes(n, 16, 12) for n, (split, name) in enumerate(keys)})
    make_files(tmp_path, {f"gt/{name}/of_{split}.png": mask(n) for n, (split, name) in enumerate(keys)})
    make_files(tmp_path, {f"depth/{name}.png": mask(9) for name in "ab"})
    dry = Dry(
        f"{tmp_path}/{{split}}crop/{{name}}.jpg",
        annotations=f"{tmp_path}/gt/{{name}}/of_{{split}}.png",
        pair=f"depth={tmp_path}/depth/{{name}}.png",
    )
    for split, name in keys:
        sample = dry.samples[f"{split}crop/{name}.jpg"]
        assert sample.split == split
        assert f"{name}/of_{split}.png" in repr(sample.target)
        assert sample.values["depth"].file.name == f"{name}.png"


def test_unnamed_wildcards_pair_by_position_beside_named_ones(tmp_path):
    make_files(tmp_path, [f"x/{label}/im{n}_{site}.jpg" for n, label in enumerate("ab") for site in "uv"])
    make_files(tmp_path, [f"y/{site}/{n}.jpg" for n in range(2) for site in "uv"])
    dry = Dry(f"{tmp_path}/x/{{label}}/im*_{{site}}.jpg", pair=f"y={tmp_path}/y/{{site}}/*.jpg")
    assert {name: each.values["y"].file.name for name, each in dry.samples.items()} == {
        "a/im0_u.jpg": "u/0.jpg",
        "a/im0_v.jpg": "v/0.jpg",
        "b/im1_u.jpg": "u/1.jpg",
        "b/im1_v.jpg": "v/1.jpg",
    }


def test_a_folder_that_exists_is_no_pattern(tmp_path):
    make_files(tmp_path, ["{label}/cat/1.jpg", "{label}/dog/1.jpg", "other/cow/1.jpg"])
    assert Dry(tmp_path / "{label}").classes == {"cat": 0, "dog": 1}


def test_build_yaml_gives_the_pattern_to_a_plain_folder(tmp_path):
    data, out = make_files(tmp_path / "data", ["1_cat.jpg", "2_dog.jpg"]), tmp_path / "out"
    eager.build(data / "*_{label}.jpg", out)
    assert yaml.safe_load((out / "build.yaml").read_text()) == {"input_pattern": "*_{label}.jpg"}
    assert eager.build(data, out, update=True).status == "up to date"
    make_files(data, {"3_cow.jpg": photo_bytes(9)})
    assert eager.build(data, out, update=True).classes == {"cat": 0, "dog": 1, "cow": 2}
    assert eager.build(data, tmp_path / "again", config=out).classes == {"cat": 0, "cow": 1, "dog": 2}


@pytest.mark.parametrize(
    "options",
    [
        {"label_level": 1},
        {"label_pattern": "(.)"},
        {"labels_from": "none"},
        {"split_folders": "train"},
        {"group_pattern": "(.)"},
        {"label_column": "slice:float"},
    ],
)
def test_a_flag_and_a_wildcard_for_one_role_are_refused(tmp_path, options):
    with pytest.raises(UsageError, match="both say what the"):
        Dry(f"{make_files(tmp_path, SCANS)}/{{split}}/{{label}}/{{group}}_{{slice}}_*", **options)


def test_a_label_beside_masks_and_a_split_in_their_glob(tmp_path):
    make_files(tmp_path, ["images/cat_1.jpg", "images/dog_2.jpg"])
    make_files(tmp_path, {"masks/fit/1.png": mask(1), "masks/held/2.png": mask(2)})
    dry = Dry(f"{tmp_path}/images/{{label}}_{{n}}.jpg", annotations=f"{tmp_path}/masks/{{split}}/{{n}}.png")
    sample = dry.samples["dog_2.jpg"]
    assert (sample.split, str(sample.values["targets/label"])) == ("held", "dog")


def test_files_that_disagree_in_a_shared_name_never_pair(tmp_path):
    make_files(tmp_path, ["x/train/a.jpg", "x/test/b.jpg", "y/train/a.jpg", "y/train/b.jpg"])
    dry = Dry(f"{tmp_path}/x/{{split}}/{{name}}.jpg", pair=f"y={tmp_path}/y/{{split}}/{{name}}.jpg")
    assert (list(dry.samples), list(dry.rejects)) == (["train/a.jpg"], ["test/b.jpg"])


def test_a_file_of_many_images_is_for_those_that_share_its_wildcards(tmp_path):
    make_files(tmp_path, ["images/ulm/1.jpg", "images/bonn/1.jpg"])
    for name, width in (("fit_ulm", 3), ("held_bonn", 5)):
        coco = {
            "images": [{"id": 1, "file_name": "1.jpg", "width": 16, "height": 12}],
            "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, width, 2]}],
            "categories": [{"id": 1, "name": name}],
        }
        make_files(tmp_path, {f"{name}_v{width}.json": json.dumps(coco)})
    dry = Dry(
        f"{tmp_path}/images/{{city}}/*.jpg",
        annotations=f"{tmp_path}/{{split}}_{{city}}_v{{version}}.json",
        split_group="version",
    )
    found = {name: (each.split, each.group, list(each.target.classes())) for name, each in dry.samples.items()}
    assert found == {"ulm/1.jpg": ("fit", "3", ["fit_ulm"]), "bonn/1.jpg": ("held", "5", ["held_bonn"])}


@pytest.mark.parametrize("options", [{"targets": "captions"}, {"label_column": "label:text"}])
def test_the_whole_name_as_text(tmp_path, options):
    make_files(tmp_path, ["k3Fa9x72.png", "007.png", "1.0.png"])
    labels = Dry(f"{tmp_path}/{{label}}.png", **options).labels
    assert sorted(text for _, text in labels.values()) == ["007", "1.0", "k3Fa9x72"]


def test_each_input_has_its_own_pattern_and_keeps_it_for_an_update(tmp_path):
    make_files(tmp_path, ["a/cat/1.jpg", "a/dog/2.jpg", "b/3_cow.jpg"])
    eager.build([tmp_path / "a/{label}/*", tmp_path / "b/*_{label}.jpg"], out := tmp_path / "out")
    result = eager.build([tmp_path / "a", tmp_path / "b"], out, update=True)
    assert (result.status, list(result.classes)) == ("up to date", ["cat", "cow", "dog"])


def test_a_folder_with_another_name_is_no_class(tmp_path):
    make_files(tmp_path, ["data/p1/1.jpg", "data/p2/1.jpg", "depth/p1/1.jpg", "depth/p2/1.jpg"])
    with pytest.raises(UsageError, match=r"is named \{patient\}") as stop:
        eager.build(tmp_path / "data/{patient}/*.jpg", tmp_path / "out")
    assert [way.classes for way in stop.value.ways_on] == [["p1", "p2"], []]
    assert not Dry(tmp_path / "data/{patient}/*.jpg", pair=f"depth={tmp_path}/depth/{{patient}}/*.jpg").classes


def test_a_name_that_matches_archives_is_refused(tmp_path):
    for split in ("train", "test"):
        shutil.make_archive(
            tmp_path / "zips" / split, "zip", make_files(tmp_path / split, [f"{split}/{each}/1.jpg" for each in "ab"])
        )
    with pytest.raises(UsageError, match="files that each hold many images") as stop:
        eager.build(tmp_path / "zips/{split}.zip", tmp_path / "out")
    assert stop.value.ways_on[0].splits == {"train": 2, "test": 2}


def test_a_folder_in_an_archive_that_reads_as_a_wildcard(tmp_path):
    data = make_files(tmp_path / "data", ["{x}/cat/1.jpg", "{x}/dog/1.jpg", "other/cow/1.jpg"])
    with pytest.raises(UsageError, match="reads as a wildcard") as stop:
        eager.build(shutil.make_archive(data, "zip", data) + "/{x}", tmp_path / "out")
    assert stop.value.ways_on[0].classes == ["cat", "dog"]


@pytest.mark.parametrize(
    ("folders", "pattern"),
    [
        (["cat", "dog"], "{label}/*"),
        (["Train/cat", "Train/dog", "val/cat", "val/dog"], "{split}/{label}/*"),
        (["d[1]/seg_train/cat", "d[1]/seg_train/dog", "d[1]/seg_test/cat"], "d[[]1]/seg_{split}/{label}/*"),
        (["train/x/cat", "train/x/dog", "test/y/cat", "test/y/dog"], "{split}/*/{label}/*"),
        (["train/cat/images", "train/dog/images", "val/cat/images"], "{split}/{label}/*"),
        (["train/cat", "train/dog", "test"], None),
    ],
)
@pytest.mark.parametrize("is_packed", [False, True])
def test_the_summary_teaches_a_pattern_that_gives_the_same(tmp_path, folders, pattern, is_packed):
    data = make_files(tmp_path / "data", [f"{folder}/{n}.jpg" for n, folder in enumerate(folders)])
    source = shutil.make_archive(data, "zip", data) if is_packed else data
    inferred = eager.build(source, tmp_path / "one")
    assert inferred.inferred.get("As a pattern") == (pattern and f"INPUT/{pattern}")
    if pattern:
        said = eager.build(f"{source}/{pattern}", tmp_path / "two")
        assert (said.classes, records_by_split(tmp_path / "two")) == (
            inferred.classes,
            records_by_split(tmp_path / "one"),
        )
        assert "label=" in said.inferred["Wildcards"]


def test_a_last_name_that_is_a_folder_here_and_a_file_there(tmp_path):
    data = make_files(tmp_path / "data", ["cat/1.jpg", "dog/1.jpg", "preview.jpg"])
    with pytest.raises(UsageError, match="and also those of images") as stop:
        eager.build(data / "{label}", tmp_path / "out")
    assert stop.value.ways_on[0].classes == ["cat", "dog"]


@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("{split}/*/{group}_*", {"label_level": 1}),
        ("{split}/*/{group}_*", {"label_pattern": "/(.*)/"}),
        ("*/{label}/{group}_*", {"split_folders": "train,holdout"}),
        ("{split}/{label}/*", {"group_pattern": r"/([a-z]+\d)_"}),
    ],
)
def test_the_older_flags_fill_the_other_columns(tmp_path, pattern, options):
    sample = Dry(make_files(tmp_path, SCANS) / pattern, **options).samples["holdout/malignant/hm1_1_x.jpg"]
    assert (sample.split, str(sample.target), sample.group) == ("holdout", "malignant", "hm1")


@pytest.mark.slow
def test_find_images_takes_a_pattern(tmp_path):
    make_files(tmp_path, ["1_cat.jpg", "2_dog.jpg"])
    with beam.Pipeline("FnApiRunner") as pipeline:
        pictures, _ = pipeline | FindImages(tmp_path / "*_{kind}.jpg", label_column="kind")
        assert_that(
            pictures | beam.Map(lambda each: (each.filename, each.label)),
            equal_to([("1_cat.jpg", 0), ("2_dog.jpg", 1)]),
        )
