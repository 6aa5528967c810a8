"""The public transforms and `build` are one implementation, so they make the same dataset."""

import random

import pytest

import shardwright
from shardwright.containers.example import parse_record
from shardwright.dataset.shards import open_splits
from shardwright.storage import folder_at
from shardwright.transforms import (
    AugmentImages,
    EncodeImages,
    FindImages,
    LoadImages,
    ReadShards,
    ResizeImages,
    TileImages,
    ToExamples,
    WriteShards,
)
from tests import eager
from tests.helpers import manifest, rejects
from tests.transforms import inputs, stepwise

ID = "image/source_id"


def draw_options(kind, rng):
    """Under the names that `build` gives them."""
    options, is_plain = {"seed": rng.randrange(9)}, kind not in (inputs.pairs, inputs.deep)
    if rng.random() < 0.4 and kind is not inputs.folders:
        options["split"] = "train=0.5,validation=0.5"
    if rng.random() < 0.3 and kind is not inputs.rows:
        options |= {"tile": 80 if kind in (inputs.folders, inputs.grey) else 24, "tile_overlap": rng.choice([0, 4])}
        options |= {"empty_tiles": 0.5} if kind in inputs.ANNOTATED else {}
    if rng.random() < 0.6:
        fits = [None, "pad", "stretch"] + ([] if "tile" in options else ["crop", "inside", "crop-or-pad"])
        options |= {"resize": rng.choice([20, (32, 24)]), "fit": rng.choice(fits)}
    if rng.random() < 0.5:
        steps = rng.sample(["flip", "rotate=20", "zoom=0.7:1.4", *(["brightness", "noise"] if is_plain else [])], 2)
        options |= {"augment": ",".join(steps), "copies": rng.randint(1, 2), "keep_original": rng.random() < 0.5}
    if rng.random() < 0.5:
        options["encoding"] = rng.choice(["raw", "png", "jpeg", "tensor"] if kind is not inputs.deep else ["raw"])
    if rng.random() < 0.25 and kind not in inputs.ANNOTATED:
        options["schema"] = "imagenet"
    elif rng.random() < 0.25:
        options["rename"] = {"image/encoded" if kind in inputs.ANNOTATED else "image": "x"}
    return options


def chain(pictures, options):
    def given(*names):
        return {name: options[name] for name in names if name in options}

    if "tile" in options:
        pictures |= TileImages(options["tile"], overlap=options["tile_overlap"], **given("empty_tiles", "seed"))
    if "resize" in options:
        pictures |= ResizeImages(options["resize"], options["fit"])
    if "augment" in options:
        pictures |= AugmentImages(options["augment"], **given("copies", "keep_original", "seed"))
    if "encoding" in options:
        pictures |= EncodeImages(options["encoding"])
    return pictures | ToExamples(**given("schema", "rename"))


def records_in(path):
    return {split: sorted(shards) for split, shards in open_splits(folder_at(path)).items()}


def without_ids(records):
    """A build numbers tiles and copies in their order in the shards, which no step can know."""
    parsed = {split: [parse_record(each)[0] for each in found] for split, found in records.items()}
    ids = [tuple(each.pop(ID).items) for found in parsed.values() for each in found]
    assert len(set(ids)) == len(ids)
    return {
        split: sorted([(key, list(values.items)) for key, values in each.items()] for each in found)
        for split, found in parsed.items()
    }


def meaning_of(path):
    """What readers take from the manifest. A sink says jpeg where all of `original` turn out to be so."""
    found = manifest(path)
    for feature in found["schema"].values():
        feature.pop("encoding", None)
    counts = {name: (each["class_counts"], each["target_counts"]) for name, each in found["splits"].items()}
    return found["features"], found["schema"], counts


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
@pytest.mark.parametrize("kind", inputs.KINDS)
def test_drawn_options_give_the_same_dataset(kind, seed, tmp_path, out):
    source, finding, loading = kind(tmp_path / "in")
    options = draw_options(kind, random.Random(f"{kind.__name__} {seed}"))
    eager.build(source, built := tmp_path / "built", **finding, **loading, **options)
    with stepwise.pipeline() as pipeline:
        found = pipeline | FindImages(source, **finding, seed=options["seed"], split=options.get("split"))
        chain(found | LoadImages(**loading), options) | WriteShards(out)
    ours, theirs = records_in(out), records_in(built)
    if kind in inputs.ANNOTATED and options.keys() & {"tile", "augment"}:
        ours, theirs = without_ids(ours), without_ids(theirs)
    for split in ours.keys() | theirs.keys():
        for one, other in zip(ours[split], theirs[split], strict=True):
            assert one == other, options
    assert meaning_of(out) == meaning_of(built) and rejects(out) == rejects(built), options
    assert eager.verify(out, quick=True).ok


@pytest.mark.parametrize("kind", [inputs.folders, inputs.masks, inputs.pairs, inputs.pages])
def test_tiles_that_are_cut_as_the_file_is_read_are_the_same(kind, tmp_path, out, monkeypatch):
    monkeypatch.setattr("shardwright.transforms.load._MOST_HELD", 5000)
    source, finding, loading = kind(tmp_path / "in")
    eager.build(source, built := tmp_path / "built", **finding, **loading, tile=32)
    with stepwise.pipeline() as pipeline:
        pipeline | FindImages(source, **finding) | LoadImages(**loading, tile=32) | ToExamples() | WriteShards(out)
    compared = without_ids if kind in inputs.ANNOTATED else dict
    assert compared(records_in(out)) == compared(records_in(built))


CONTAINERS = [{}, {"compression": "gzip"}, {"format": "parquet"}, {"format": "webdataset"}, {"format": "arrayrecord"}]


@pytest.mark.parametrize("kind", inputs.KINDS)
def test_a_dataset_that_is_read_and_written_is_the_same(kind, tmp_path, out):
    source, finding, loading = kind(tmp_path / "in")
    at = inputs.KINDS.index(kind)
    stored = CONTAINERS[at % 5] | ({"encoding": "raw"} if at % 3 == 1 else {})
    eager.build(source, built := tmp_path / "built", **finding, **loading, **stored)
    with stepwise.pipeline() as pipeline:
        pipeline | ReadShards(built) | ToExamples() | WriteShards(out, format=stored.get("format", "tfrecord"))
    assert records_in(out) == records_in(built) and meaning_of(out) == meaning_of(built)


@pytest.mark.parametrize("kind", [*inputs.ANNOTATED, inputs.pairs, inputs.deep])
def test_what_is_read_follows_the_pixels_as_in_a_build_from_the_dataset(kind, tmp_path, out):
    source, finding, loading = kind(tmp_path / "in")
    eager.build(source, first := tmp_path / "first", **finding, **loading)
    options = {"resize": 32, "fit": None, "augment": "flip,rotate=20", "seed": 1}
    eager.build(first, built := tmp_path / "built", **loading, **options)
    with stepwise.pipeline() as pipeline:
        chain(pipeline | ReadShards(first), options) | WriteShards(out)
    compared = without_ids if kind is inputs.masks else dict  # a build numbers those anew
    assert compared(records_in(out)) == compared(records_in(built)) and len(shardwright.read(out)) == inputs.COUNT


@pytest.mark.parametrize("kind", [inputs.band_files, inputs.volumes])
def test_band_files_and_volumes_with_masks_are_the_same(kind, tmp_path, out):
    source, finding, loading = kind(tmp_path / "in")
    eager.build(source, built := tmp_path / "built", **finding, **loading, resize=16)
    with stepwise.pipeline() as pipeline:
        pictures = pipeline | FindImages(source, **finding) | LoadImages(**loading)
        pictures | ResizeImages(16) | ToExamples() | WriteShards(out)
    compared = without_ids if kind is inputs.volumes else dict
    assert compared(records_in(out)) == compared(records_in(built)) and meaning_of(out) == meaning_of(built)
