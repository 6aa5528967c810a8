"""The public transforms among a user's own steps."""

import json

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.testing.util import assert_that, equal_to

import shardwright
from shardwright import ShardwrightError, UsageError
from shardwright.transforms import (
    AugmentImages,
    BuildDataset,
    EncodeImages,
    FindImages,
    LoadImages,
    Picture,
    ReadShards,
    ResizeImages,
    TileImages,
    ToExamples,
    VerifyDataset,
    WriteShards,
)
from tests import eager, pool
from tests.coco import coco_export
from tests.helpers import digests, make_files, manifest, photo_bytes, rejects
from tests.transforms import inputs, stepwise


@pytest.fixture
def pipeline():
    with stepwise.pipeline() as made:
        yield made


def with_broken(folder, broken, good=20):
    files = {f"{'ab'[n % 2]}/{n}.jpg": photo_bytes(n, 16, 12) for n in range(good)}
    return make_files(folder, files | {f"a/bad{n}.jpg": "<html>" for n in range(broken)})


@pytest.mark.parametrize("runner", ["FnApiRunner", "BundleBasedDirectRunner"])
@pytest.mark.slow_but_first
def test_the_chain_works_as_written_with_every_reject_listed(runner, tmp_path, out):
    source = with_broken(tmp_path / "in", broken=1, good=40)
    make_files(source, {"loose.jpg": photo_bytes(1)})
    with beam.Pipeline(runner) as p:
        result = p | FindImages(source) | LoadImages() | AugmentImages("flip") | ToExamples() | WriteShards(out)
        assert_that(result | beam.Map(lambda r: (r.found, r.written, r.rejected)), equal_to([(42, 40, 2)]))
        assert_that(result | VerifyDataset(out, quick=True) | beam.Map(lambda r: r.ok), equal_to([True]), label="ok")
    eager.build(source, tmp_path / "built", augment="flip")
    assert (out / "rejects.jsonl").read_text() == (tmp_path / "built/rejects.jsonl").read_text()
    assert len(rejects(out)) == 2 and not list(out.glob(".*"))


def test_more_than_5_percent_of_rejects_stop_it_whatever_a_filter_leaves(pipeline, tmp_path, out):
    def write(source, output, **options):
        loaded = pipeline | FindImages(source) | LoadImages()
        loaded | beam.Filter(lambda picture: "/1." in picture.path) | ToExamples() | WriteShards(output, **options)

    write(with_broken(tmp_path / "few", broken=1), tmp_path / "kept")
    with pytest.raises(ShardwrightError, match=r"2 of 22 images rejected.* 5%.*rejects.jsonl"):
        write(many := with_broken(tmp_path / "many", broken=2), out)
    assert len(rejects(out)) == 2 and not (out / "manifest.json").exists()
    write(many, out, max_rejects=2)
    assert len(rejects(out)) == 2 and len(shardwright.read(out)) == 1


def test_unpacked_rejects_are_listed_and_have_no_limit_unless_one_is_given(pipeline, tmp_path, out):
    files, _ = pipeline | FindImages(with_broken(tmp_path / "in", broken=9))
    pictures, broken = files | LoadImages()
    examples = pictures | EncodeImages() | ToExamples()
    examples | WriteShards(out)
    assert {each["path"]: each["reason"] for each in broken.elements} == rejects(out) and len(rejects(out)) == 9
    with pytest.raises(ShardwrightError, match="9 of 29 images"):
        examples | WriteShards(tmp_path / "limited", max_rejects="30%")


@pytest.mark.slow
def test_a_list_of_pictures_gives_two_lists(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["", "--direct_running_mode=in_memory"])
    monkeypatch.setattr("apache_beam.pipeline.create_runner", lambda _: beam.runners.create_runner("FnApiRunner"))
    pictures, broken = [Picture("a", data=photo_bytes(1)), Picture("b", data=b"")] | LoadImages()
    assert ([each.width for each in pictures], broken) == ([48], [{"path": "b", "reason": "empty file"}])


def test_a_dropped_annotation_is_listed_as_by_a_build(pipeline, tmp_path, out):
    path = coco_export(tmp_path / "in", 30) / "train/_annotations.coco.json"
    document = json.loads(path.read_text())
    document["annotations"][0]["bbox"] = [5, 5, 0, 0]
    del document["annotations"][0]["segmentation"]
    document["images"][1]["width"] = 99
    path.write_text(json.dumps(document))
    loaded = pipeline | FindImages(tmp_path / "in") | LoadImages()
    loaded | beam.Map(lambda picture: (picture.boxes, picture)[1]) | ToExamples() | WriteShards(out)
    eager.build(tmp_path / "in", tmp_path / "built", max_rejects="10%")
    assert (out / "rejects.jsonl").read_text() == (tmp_path / "built/rejects.jsonl").read_text()
    assert len(rejects(out)) == 2


def loaded(pipeline, kind, folder):
    source, finding, loading = kind(folder / "in")
    return pipeline | FindImages(source, **finding) | LoadImages(**loading)


def named(pictures, ending):
    return [each for each in pictures.elements if each.filename.endswith(ending)]


def test_boxes_can_be_read_and_follow_the_pixels(pipeline, tmp_path):
    pictures = loaded(pipeline, inputs.yolo, tmp_path)
    (before,), (after,) = (
        named(pictures, "1.jpg"),
        named(pictures | ResizeImages(96) | AugmentImages("flip=1"), "1.jpg"),
    )
    assert before.targets["image/object/class/text"] == ("bee", "ant") and before.label is None
    assert np.allclose(before.boxes[0], [12, 10.8, 26.4, 25.2])
    assert np.allclose(after.boxes[0], [96 - 52.8, 12 + 21.6, 96 - 24, 12 + 50.4])


def test_masks_partners_and_further_targets_can_be_read(pipeline, tmp_path):
    (tile, *_) = named(loaded(pipeline, inputs.masks, tmp_path / "masks") | TileImages(24), "1.jpg")
    assert tile.mask.shape == (24, 24) and np.count_nonzero(tile.mask == 2) == 15 * 17
    (pair,) = named(loaded(pipeline, inputs.pairs, tmp_path / "pairs") | ResizeImages(20), "1.jpg")
    assert {name: each.shape for name, each in pair.partners.items()} == {"depth": (10, 10, 1), "map": (20, 20, 1)}
    source, finding, _ = inputs.targets(tmp_path / "targets")
    (found,) = named(pipeline | FindImages(source, **finding), "1.jpg")
    assert (found.label, found.label_text, found.columns) == (1, "k1", (("site", "s0"),))
    assert (found.targets["height"], found.targets["sex_text"], found.targets["note"]) == (1.5, "f", "n 1")


@pytest.mark.parametrize("kind", [inputs.yolo, inputs.masks, inputs.pairs])
@pytest.mark.parametrize(
    ("step", "said"),
    [
        (beam.Map(lambda picture: picture.with_pixels(picture.pixels[:30])), r"size of .*jpg from 48x36 to 48x30"),
        (beam.Map(lambda picture: picture._replace(pixels=picture.pixels[:30])), "cannot follow"),
        (AugmentImages(lambda pixels, rng: pixels[:30]), "changed the size|changes colours"),
    ],
)
def test_a_step_cannot_change_the_size_of_an_annotated_picture(kind, step, said, pipeline, tmp_path):
    pictures = loaded(pipeline, kind, tmp_path)
    with pytest.raises(ShardwrightError, match=said):
        pictures | step


def test_a_step_may_change_pixels_labels_and_columns(pipeline, tmp_path, out):
    def change(picture):
        columns = (("mean", float(picture.pixels.mean())),)
        picture = picture._replace(
            label=np.int64(7), label_text="all", columns=columns, filename=f"new/{picture.filename}"
        )
        return picture.with_pixels(np.full_like(picture.pixels, 9))

    loaded(pipeline, inputs.grey, tmp_path) | beam.Map(change) | ResizeImages(20) | ToExamples() | WriteShards(out)
    found = shardwright.read(out)
    assert found.classes == {"all": 7} and len(found) == 7 and eager.verify(out, quick=True).ok
    assert all((each["image"] == 9).all() and each["mean"] > 30 and each["filename"][:4] == b"new/" for each in found)


def test_deep_pixels_may_get_other_bands_and_another_type(pipeline, tmp_path, out):
    pictures = loaded(pipeline, inputs.deep, tmp_path)
    ratios = pictures | beam.Map(lambda picture: picture.with_pixels(picture.pixels[..., :2] / np.float32(2)))
    ratios | TileImages(36) | ToExamples() | WriteShards(out)
    halves = {(each.filename, x): each.pixels[:, x : x + 36, :2] / 2 for each in pictures.elements for x in (0, 12)}
    for record in shardwright.read(out):
        assert np.array_equal(record["image"], halves.pop((record["filename"].decode(), record["tile/x"])))
    assert not halves and next(iter(shardwright.load(out)))[0].dtype.name == "float32"


def test_classes_that_a_filter_leaves_out_keep_their_ids(pipeline, pets, out):
    found = pipeline | FindImages(pets) | beam.Filter(lambda picture: picture.label_text == "cat")
    found | LoadImages() | ToExamples() | WriteShards(out)
    assert shardwright.info(out).classes == {"bird": 0, "cat": 1, "dog": 2}
    assert manifest(out)["splits"]["train"]["class_counts"] == {"cat": 20}


def test_records_that_a_later_step_changes_are_described_as_they_are(pipeline, tmp_path, out):
    examples = loaded(pipeline, inputs.yolo, tmp_path) | ToExamples()
    examples | beam.Filter(lambda record: b"/1.jpg" not in record) | WriteShards(out)
    assert [len(boxes["labels"]) for _, boxes in shardwright.load(out)] == [2] * 5 and eager.verify(out).ok


@pytest.mark.parametrize(
    ("kind", "step", "said"),
    [
        (inputs.pairs, AugmentImages("noise"), "changes colours"),
        (inputs.pairs, ResizeImages(21), "cut through their pixels"),
        (inputs.deep, EncodeImages("jpeg"), "cannot hold"),
        (inputs.folders, TileImages(16, empty_tiles=0.5), "needs boxes or masks"),
        (inputs.yolo, beam.Map(lambda picture: picture._replace(label=1)) | ToExamples(), "its columns"),
        (inputs.yolo, LoadImages(), "loaded already"),
    ],
)
def test_what_a_build_refuses_is_refused(kind, step, said, pipeline, tmp_path):
    pictures = loaded(pipeline, kind, tmp_path)
    with pytest.raises(UsageError, match=said):
        pictures | step


def test_keypoints_without_sides_are_not_flipped(pipeline, tmp_path):
    source, finding, _ = inputs.keypoints(tmp_path / "in")
    path = source / "train/_annotations.coco.json"
    path.write_text(path.read_text().replace("right_eye", "nose"))
    with pytest.raises(UsageError, match="swap left and right"):
        pipeline | FindImages(source, **finding) | LoadImages() | AugmentImages("flip")


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: FindImages("a", resize=3), "option of ResizeImages"),
        (lambda: FindImages("a", update=True), "option of BuildDataset"),
        (lambda: LoadImages(band=3), "Did you mean bands"),
        (lambda: BuildDataset("a", "b", plan=True), "only for shardwright.build"),
        (lambda: ReadShards("a", split=3), "a name such as"),
        (lambda: WriteShards("a", max_rejects="many"), "such as 5%"),
    ],
)
def test_wrong_options_are_refused_at_once(make, said):
    with pytest.raises(UsageError, match=said):
        make()


@pytest.mark.parametrize("stored", [{}, {"format": "parquet"}, {"format": "webdataset"}, {"format": "arrayrecord"}])
def test_one_shard_is_read_in_several_ranges(stored, pipeline, pets, out):
    eager.build(pets, out, split="train=0.8,val=0.2", **stored)
    everything, validation = pipeline | ReadShards(out), pipeline | ReadShards(out, "validation")
    assert len(everything.producer.inputs[0].elements) == 3 + 1
    assert {each.filename: each.data for each in everything.elements} == {
        str(path.relative_to(pets)): path.read_bytes() for path in pets.glob("*/*.jpg")
    }
    assert [(each.split, each.pixels.shape[0]) for each in validation.elements] == [("val", 36)] * 12


def test_reading_names_a_damaged_shard_and_sends_other_records_elsewhere(pipeline, pets, out):
    eager.build(pets, out)
    (shard,) = out.glob("train-*")
    with pytest.raises(UsageError, match=r"FindImages\(path\) \| LoadImages"):
        pipeline | ReadShards(shard)
    shard.write_bytes(shard.read_bytes()[:-9] + bytes(9))
    with pytest.raises(shardwright.DamageError, match=shard.name):
        pipeline | ReadShards(out)


@pytest.mark.slow
def test_build_dataset_is_the_build_and_can_be_read_in_the_same_pipeline(tmp_path, out):
    source, options = coco_export(tmp_path / "in", 12), {"split": "0.5,0.5", "augment": "flip", "resize": 20}
    for status in ("built", "up to date"):
        with beam.Pipeline("FnApiRunner") as p:
            result = p | BuildDataset(source, out, **options)
            assert_that(result | beam.Map(lambda r: (r.status, r.written)), equal_to([(status, 12)]))
            boxes = result | ReadShards(out) | beam.Reshuffle() | beam.Map(lambda picture: len(picture.boxes))
            assert_that(boxes, equal_to([1] * 12), label="boxes")
    eager.build(source, tmp_path / "built", **options)
    assert digests(out) == digests(tmp_path / "built")


@pytest.mark.slow
def test_inputs_that_number_their_objects_differently_are_not_mixed(tmp_path, out):
    sources = coco_export(tmp_path / "coco", 3), inputs.yolo(tmp_path / "yolo")[0]
    with pytest.raises(Exception, match="number their classes differently"), beam.Pipeline("FnApiRunner") as p:
        found = [p | each.name >> FindImages(each) for each in sources]
        found | beam.Flatten() | LoadImages() | ToExamples() | WriteShards(out)
    assert not (out / "manifest.json").exists()


@pytest.mark.slow
def test_the_pool_counts_as_beams_own_runner_does(tmp_path, out):
    source = with_broken(tmp_path / "in", broken=1)
    ours, beams = pool.build(source, out), shardwright.build(source, tmp_path / "b", beam_args=["--runner=FnApiRunner"])
    counted = {"images_read": 20, "rejected_not_an_image": 1, "records_written": 20, "bytes_written": ours.bytes_out}
    assert ours.counters == beams.counters == counted | {"images_reused": 0, "shards_written": 1}
    assert pool.verify(out, quick=True).counters == {"problems_found": 0, "records_checked": 20}
