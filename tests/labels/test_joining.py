"""The one join: files, rows and lists find their images inside the graph, however the work is cut."""

import pickle
import tempfile
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from apache_beam.pipeline import PipelineVisitor
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from shardwright.core.errors import UsageError
from shardwright.core.rejects import Reason
from shardwright.core.sample import Sample
from shardwright.core.vocabulary import image_stems_of_mask, shared_stem
from shardwright.discovery.inputs import Inputs
from shardwright.labels import search_area
from shardwright.options.build import BuildOptions
from shardwright.transforms.find import FindFiles
from tests import eager, known
from tests.dry import Dry
from tests.helpers import make_files, photo_bytes, saved
from tests.sources.made import take, zipped

PHOTO, BOX = photo_bytes(0, 16, 12), "0 .5 .5 .2 .2"


def mask(value):
    return saved(Image.fromarray(np.full((12, 16), value, np.uint8)), "PNG")


def planned(source, buckets, **options):
    items, _ = eager.labelled(Inputs.at(source, None, BuildOptions.of(options), ()), buckets)
    return sorted(items, key=lambda each: each.name)


# An image, its file, INPUT, and the path that names the files.
LAYOUTS = [
    ("rgb/{s}/{n}.jpg", "other/{s}/{n}.png", "rgb", "other"),
    ("rgb/{s}/{n}.jpg", "other/{s}/{n}_mask.png", "rgb", "other"),
    ("rgb/{s}/IMG{n}.jpg", "other/{s}/img{n}.png", "rgb", "other"),
    ("{s}/images/{n}.jpg", "{s}/masks/{n}.png", "*/images", "*/masks"),
    ("{s}/{n}_sat.jpg", "{s}/{n}_gt.png", "*/*_sat.jpg", "*/*_gt.png"),
    ("rgb/{s}/{n}.jpg", "other/{s}/{n}_P.png", "rgb", "other/*/*_P.png"),
    ("rgb/{s}/{n}0000/image.jpg", "other/{s}/{n}0000/mask.png", "rgb", "other"),
    ("rgb/{s}/c{n}/1.jpg", "other/{s}/c{n}/1.png", "rgb", "other"),
]
PLACES = st.sets(st.tuples(st.sampled_from(["train", "val"]), st.sampled_from([1, 2, 301, 402])), min_size=2)


@settings(max_examples=40)
@given(st.sampled_from(LAYOUTS), PLACES, PLACES, st.sampled_from([1, 5, 4096]))
def test_annotations_and_partners_find_the_same_files_and_never_a_wrong_one(layout, with_image, with_file, buckets):
    image, file, input, path = layout
    both = {("train", 8), ("train", 9), ("val", 8), ("val", 9)}
    value_of = {place: 1 + at for at, place in enumerate(sorted(with_file | both))}
    files = {image.format(s=s, n=n): PHOTO for s, n in with_image | both}
    files |= {file.format(s=s, n=n): mask(value) for (s, n), value in value_of.items()}
    with tempfile.TemporaryDirectory() as scratch:
        top = make_files(Path(scratch), files)
        masks = planned(f"{top}/{input}", buckets, annotations=f"{top}/{path}", max_rejects="100%")
        pairs = planned(f"{top}/{input}", buckets, pair=f"second={top}/{path}", labels_from="none")
        right = sorted(value_of[place] for place in (with_image | both) & value_of.keys())
        by_mask = {each.name: each.target.found[0] for each in masks if isinstance(each, Sample)}
        partners = {each.name: each.values["second"] for each in pairs if isinstance(each, Sample)}
        by_pair = {name: Image.open(own.folder.path(own.file.name)).getpixel((0, 0)) for name, own in partners.items()}
    assert by_mask == by_pair and sorted(by_mask.values()) == right
    for (s, n), value in value_of.items():
        assert all(image.format(s=s, n=n).endswith(name) for name, own in by_mask.items() if own == value)


@pytest.mark.parametrize("layout", [*known.OBJECT_LAYOUTS, *known.CLASS_LAYOUTS])
def test_the_number_of_buckets_changes_nothing(tmp_path, layout):
    source = make_files(tmp_path, layout(known.scenes()))
    assert planned(source, 1) == planned(source, 4096)


@given(st.lists(st.sampled_from(["a", "1", "_", "mask", "masks", "image", "_gt", "_L", "_gtFine", "-seg"]), max_size=5))
def test_a_mask_and_its_image_get_one_key(pieces):
    stem = "".join(["x", *pieces] if len(pieces) % 2 else [*pieces, "x"])
    assert {shared_stem(each.casefold()) for each in image_stems_of_mask(stem)} == {shared_stem(stem.casefold())}


def yolo(folder, images):
    names = [f"{n:05}" for n in range(images)]
    return make_files(folder, {f"images/{n}.jpg": PHOTO for n in names} | {f"labels/{n}.txt": BOX for n in names})


def test_the_launcher_neither_lists_all_files_nor_hands_them_to_the_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(search_area, "_MOST_ENTRIES", 30)
    monkeypatch.setattr(search_area.SearchArea, "everything", property(lambda _: pytest.fail("all were listed")))
    sizes = []
    for name, images in (("a", 40), ("b", 200)):
        inputs = Inputs.at(yolo(tmp_path / name, images), None, BuildOptions.of({}), ())
        sizes.append(len(pickle.dumps(inputs.join)))
        assert len(Dry(tmp_path / name).samples) == images
    assert sizes[0] == sizes[1]


def test_first_entries_that_share_no_name_still_show_the_pairs(tmp_path, monkeypatch):
    monkeypatch.setattr(search_area, "_MOST_ENTRIES", 1)
    source = make_files(
        tmp_path, {f"rgb/{n}.jpg": PHOTO for n in range(40)} | {f"b/{n}_P.png": mask(n) for n in (7, 30)}
    )
    found = Dry(source / "rgb", annotations=f"{source}/b/*_P.png", unannotated="skip")
    assert {name: each.target.found for name, each in found.samples.items()} == {"7.jpg": (7,), "30.jpg": (30,)}


def test_a_class_list_beyond_the_first_entries_holds_for_its_folder(tmp_path):
    files = {f"images/part{n}/{n}.jpg": PHOTO for n in range(6)} | {f"labels/part{n}/{n}.txt": BOX for n in range(6)}
    found = Dry(
        make_files(tmp_path, files | {"labels/classes.txt": "cat", "labels/part5/classes.txt": "owl"}), targets="boxes"
    )
    assert [label for _, (_, label) in sorted(found.labels.items())] == [*["1 cat"] * 5, "1 owl"]


def test_a_file_without_an_image_is_a_reject_only_where_others_have_one(tmp_path):
    make_files(yolo(tmp_path, 3), {"labels/lost.txt": BOX, "labels/not_downloaded/other.txt": BOX})
    for buckets in (1, 4096):
        assert [each.name for each in planned(tmp_path, buckets) if not isinstance(each, Sample)] == ["labels/lost.txt"]


def test_lists_tell_apart_images_that_all_have_one_name(tmp_path):
    files = {f"{'ab'[n % 2]}/{n:06}/image.jpg": PHOTO for n in range(7)}
    names = list(files)
    make_files(tmp_path, files | {"train.txt": "\n".join(names[:4]), "test.txt": "\n".join(names[4:6])})
    for buckets in (1, 4096):
        found = planned(tmp_path, buckets, label_level=1)
        splits = {each.name: each.split for each in found if isinstance(each, Sample)}
        assert splits == dict.fromkeys(names[:4], "train") | dict.fromkeys(names[4:6], "test")


@pytest.mark.parametrize("buckets", [1, 4096])
def test_names_with_and_without_a_number_are_matched_alike(tmp_path, buckets):
    """The first go through both rounds after one shuffle."""
    rows = ["a/{0}p.jpg,exact", "{0}q,bare", "{0}p,ambiguous", "{0}r,lost", "/far/b/{0}s.jpg,elsewhere"]
    images = ["a/{}p.jpg", "a/{}q.jpg", "b/{}p.jpg", "c/{}p.jpg", "b/{}s.jpg"]
    table = "\n".join(["file,label", *(row.format(stem) for row in rows for stem in ("x", "123"))])
    source = make_files(tmp_path / "in", {name.format(stem): PHOTO for name in images for stem in ("x", "123")})
    (tmp_path / "labels.csv").write_text(table)
    found = planned(source, buckets, labels_from=str(tmp_path / "labels.csv"), max_rejects="100%")
    said = {each.name: str(each.target) if isinstance(each, Sample) else each.reason for each in found}
    assert len(found) == len(said) and said == {
        name.format(stem): outcome
        for stem in ("x", "123")
        for name, outcome in {
            "a/{}p.jpg": "exact",
            "a/{}q.jpg": "bare",
            "b/{}s.jpg": "elsewhere",
            "b/{}p.jpg": Reason.NO_ROW,
            "c/{}p.jpg": Reason.NO_ROW,
            "{}p": Reason.AMBIGUOUS_ROW,
            "{}r": Reason.NO_IMAGE,
        }.items()
    }


def shuffles(source, **options):
    labels = []

    class Visitor(PipelineVisitor):
        def visit_transform(self, node):
            if isinstance(node.transform, beam.GroupByKey):
                labels.append(node.full_label)

    pipeline = beam.Pipeline()
    pipeline | beam.Impulse() | FindFiles(Inputs.at(source, None, BuildOptions.of(options), ()))
    pipeline.visit(Visitor())
    return [label for label in labels if "JoinColumns" in label]


def test_a_folder_of_classes_is_not_shuffled_for_the_join(tmp_path):
    source = make_files(tmp_path / "in", {"cat/1.jpg": PHOTO, "dog/2.jpg": PHOTO})
    assert shuffles(source) == []
    assert len(shuffles(make_files(source, {"metadata.csv": "file,label\n1.jpg,a\n2.jpg,b"}))) == 2


def two_inputs(folder, image, other):
    places = [(site, n) for site in "ab" for n in range(3)]
    files = {image.format(site, n): PHOTO for site, n in places}
    return make_files(folder, files | {other.format(site, n): mask(at) for at, (site, n) in enumerate(places)})


@pytest.mark.parametrize(
    ("image", "partner", "input", "path"),
    [
        ("{}/rgb/{}.jpg", "{}/depth/{}.png", "{}", "depth"),
        ("{}/rgb/{}.jpg", "{}/depth/{}.png", "{}/rgb", "*/depth"),
        ("rgb/{}/{}.jpg", "depth/{}/{}.png", "rgb/{}", "depth"),
        ("{}/{}_rgb.jpg", "{}/{}_d.png", "{}/*_rgb.jpg", "*/*_d.png"),
    ],
)
def test_each_of_several_inputs_finds_its_own_partners(tmp_path, monkeypatch, image, partner, input, path):
    monkeypatch.chdir(two_inputs(tmp_path / "in", image, partner))
    taken = take([input.format(site) for site in "ab"], pair=f"depth={path}", labels_from="none")
    partners = (each.values["depth"] for _, each in sorted(taken.samples.items()))
    assert [Image.open(own.folder.path(own.file.name)).getpixel((0, 0)) for own in partners] == list(range(6))


@pytest.mark.parametrize(
    ("image", "file", "input", "path"),
    [
        ("{}/{}_sat.jpg", "{}/{}_m.png", "{}/*_sat.jpg", "*/*_m.png"),
        ("{}/{}_sat.jpg", "{}/{}_m.png", "{}/*_sat.jpg", "{a,b}/*_m.png"),
        ("{}/rgb/{}.jpg", "{}/painted/{}.png", "{}", "painted"),
        ("{0}/{0}{1}_sat.jpg", "truth/{0}{1}_m.png", "{}/*_sat.jpg", "truth/*_m.png"),
    ],
)
def test_masks_pair_by_globs_with_several_inputs(tmp_path, monkeypatch, image, file, input, path):
    monkeypatch.chdir(two_inputs(tmp_path / "in", image, file))
    taken = take([input.format(site) for site in "ab"], annotations=path)
    assert [each.target.found for _, each in sorted(taken.samples.items())] == [(n,) for n in range(6)]


def test_masks_are_found_beside_partners(tmp_path):
    files = {f"rgb/{n}.jpg": PHOTO for n in range(3)} | {f"depth/{n}.png": mask(9) for n in range(3)}
    make_files(tmp_path, files | {f"masks/{n}.png": mask(n) for n in range(3)})
    found = Dry(tmp_path, pair=f"depth={tmp_path}/depth")
    assert {name: (each.target.found, each.values["depth"].file.name) for name, each in found.samples.items()} == {
        f"rgb/{n}.jpg": ((n,), f"{n}.png") for n in range(3)
    }


def test_a_folder_named_mask_stays_a_class_beside_partners(tmp_path):
    names = [f"{kind}/{n}.png" for kind in ("mask", "no_mask") for n in range(3)]
    make_files(tmp_path, {f"{top}/{name}": mask(1) for top in ("rgb", "heat") for name in names})
    assert Dry(tmp_path / "rgb", pair=f"heat={tmp_path}/heat").classes == {"mask": 0, "no_mask": 1}


def test_an_archive_with_nothing_to_join_passes_the_shuffles_by(tmp_path):
    make_files(tmp_path, {"a.zip": zipped({"cat/1.jpg": PHOTO, "dog/2.jpg": PHOTO, "notes.md": "hello"})})
    taken = take(tmp_path / "a.zip")
    assert (taken.labels, taken.ignored) == ({"cat/1.jpg": ("train", "cat"), "dog/2.jpg": ("train", "dog")}, 1)


def test_one_folder_may_hold_exports_of_two_formats(tmp_path):
    make_files(tmp_path, {"a/1.jpg": known.picture(0), "a/1.xml": known.voc_xml(["cat"])})
    make_files(yolo(tmp_path / "b", 1), {"classes.txt": "owl"})
    assert Dry(tmp_path).labels == {"a/1.jpg": ("train", "1 cat"), "b/images/00000.jpg": ("train", "1 owl")}


def test_exports_without_class_names_are_not_joined_by_number(tmp_path):
    inputs = [yolo(tmp_path / name, 2) for name in ("cats", "dogs")]
    for given_as in (inputs, tmp_path):
        with pytest.raises(UsageError, match=r"cats and .*dogs only number their classes.*classes\.txt"):
            take(given_as)
    make_files(tmp_path, {"cats/classes.txt": "cat", "dogs/classes.txt": "dog"})
    assert take(inputs).classes == {"cat": 1, "dog": 2}


def test_rows_that_hold_their_images_find_partners_by_a_glob(tmp_path):
    rows = [{"image": PHOTO, "filename": f"{n}.jpg", "label": n} for n in range(2)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    make_files(tmp_path, {f"maps/{n}_depth.png": mask(n) for n in range(2)})
    taken = take(tmp_path / "a.parquet", pair=f"depth={tmp_path}/maps/*_depth.png")
    assert [each.values["depth"].file.name for _, each in sorted(taken.samples.items())] == [
        "0_depth.png",
        "1_depth.png",
    ]


def test_each_input_may_have_its_own_file_of_annotations(tmp_path, monkeypatch):
    for site, name in (("a", "cat"), ("b", "owl")):
        boxes = f"filename,xmin,ymin,xmax,ymax,class\n1.jpg,1,1,9,9,{name}\n"
        make_files(tmp_path / site, {"1.jpg": PHOTO, "final.csv": boxes, "draft.csv": boxes.replace(name, "old")})
    monkeypatch.chdir(tmp_path)
    for path in ("final.csv", "*/final.csv"):
        taken = take(["a", "b"], annotations=path)
        assert {name: str(each.target) for name, each in taken.samples.items()} == {
            "a/1.jpg": "1 cat",
            "b/1.jpg": "1 owl",
        }
