"""`audit --model`. Only the last tests download a model."""

import csv
import json
import re
import shutil
import socket
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

import shardwright
from benchmarks.audit_model import as_embedded, chances, flipped, synthetic
from shardwright import UsageError
from shardwright.commands.audit.model import neighbours
from shardwright.commands.audit.model.alignment import alignment, landmarks_of
from shardwright.commands.audit.model.embedding import _without_black_corners
from shardwright.commands.audit.model.space import sample_vectors, spaces_of
from shardwright.commands.audit.options import RECOMMENDED_MODEL
from shardwright.commands.audit.result import audit_lines
from tests import job_server
from tests.commands.scenes import audit, cropped, embedding_of_a_pattern, on_a_runner, scene, scenes, with_histograms
from tests.commands.test_audit_objects import BUS, CAR, coco
from tests.eager import build, command
from tests.helpers import ROOT, digests, make_files, run, saved
from tests.pipeline.test_dataflow import LAUNCHER_FLAGS, jobs, step_names  # noqa: F401

WRONG = "train/tiles/=<i>wrong.jpg"
COPIES = [
    ["test/discs/cropped.jpg", "train/discs/0.jpg"],
    ["test/tiles/turned.jpg", "train/tiles/1.jpg"],
    ["test/wires/mirrored.jpg", "train/wires/2.jpg"],
]


def written(folder, images):
    return make_files(folder, {name: saved(image) for name, image in images.items()})


def suspects(result):
    return [(each["filename"], each["label"], each["suggested"]) for each in result.label_issues]


def groups(found):
    return [[each["filename"] for each in group] for group in found]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    images = scenes() | {WRONG: scene("discs", 999)}
    images["test/discs/cropped.jpg"] = cropped(images["train/discs/0.jpg"])
    images["test/tiles/turned.jpg"] = images["train/tiles/1.jpg"].rotate(10, Image.BICUBIC)
    images["test/wires/mirrored.jpg"] = ImageOps.mirror(cropped(images["train/wires/2.jpg"]))
    return written(tmp_path_factory.mktemp("scenes") / "in", images)


@pytest.fixture(scope="module")
def audited(source):
    build(source, dataset := source.with_name("records"), num_shards=2)
    return dataset, source.with_name("audit"), with_histograms(dataset, source.with_name("audit"))


def test_a_wrong_label_and_edited_copies(audited):
    _, output, result = audited
    assert suspects(result) == [(WRONG, "tiles", "discs")] and result.label_issues[0]["score"] > 0.9
    assert groups(result.near_duplicates) == COPIES and result.exclude == [train for _, train in COPIES]
    assert result.confused_classes == [{"label": "tiles", "looks_like": "discs", "labels": 1, "suspects": 1}]
    assert (result.embedded, result.reused, result.labels_checked) == (64, 0, 64)
    (row,) = csv.DictReader((output / "suspects.csv").read_text().splitlines())
    assert row == {key: str(value) for key, value in result.label_issues[0].items()}
    page = (output / "audit.html").read_text()
    assert page.count("<img ") == 1 + 2 * 3 + 6 and "<i>" not in page and "=&lt;i&gt;wrong.jpg" in page
    assert f"1 of 64 are suspect: {output}/suspects.csv" in "\n".join(audit_lines(result, 1))


@pytest.mark.slow
def test_the_recipe_corrects_and_excludes_and_the_next_audit_embeds_only_what_changed(source, tmp_path, monkeypatch):
    photos = shutil.copytree(source, tmp_path / "photos")
    written(photos, {"train/wires/unclear.jpg": scene("tiles", 998)})
    monkeypatch.chdir(tmp_path)
    build("photos", "records")
    assert len(with_histograms("records", "audit").label_issues) == 2
    header, *rows = (tmp_path / "audit/suspects.csv").read_text().splitlines(keepends=True)
    for name, word in {"correct.csv": "wrong", "drop.csv": "unclear"}.items():
        (tmp_path / name).write_text(header + "".join(row for row in rows if word in row), "utf-8-sig")
    recipe = (ROOT / "docs/guides/cleaning.md").read_text().split("## Mend wrong labels\n")[1]
    exec(re.search(r"```python\n(.*?)```", recipe, re.DOTALL)[1], {})
    command(*re.search(r"shardwright (build .*--update.*)", recipe)[1].split())
    written(photos, {"train/wires/9.jpg": scene("wires", 997)})
    build("photos", "records", update=True)
    result = with_histograms("records", "audit")
    assert (result.label_issues, result.embedded, result.reused) == ([], 1, 63)
    assert b"train/discs/=<i>wrong.jpg" in {each["filename"] for each in shardwright.read("records")}


@pytest.mark.slow
def test_embeddings_that_are_damaged_or_of_another_model_are_not_used(audited, out):
    dataset, first, result = audited
    shutil.copytree(first, out)
    largest = max(out.glob("embeddings/*/*"), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-4] + b"\0\0\0\x3c")
    again = with_histograms(dataset, out)
    assert 0 < again.embedded < 64 and again.label_issues == result.label_issues
    assert with_histograms(dataset, out, digest="another").reused == 0


def test_an_edited_list_of_suspects_is_never_lost(audited, out):
    dataset, first, _ = audited
    shutil.copytree(first, out)
    audit(dataset, out)
    assert not (out / "suspects.csv").exists()
    (out / "suspects.csv").write_text("reviewed")
    audit(dataset, out)
    with pytest.raises(UsageError, match=r"suspects\.csv was not written by an audit"):
        with_histograms(dataset, out)
    assert (out / "suspects.csv").read_text() == "reviewed"


def odd_ones(kind):
    """Twelve pictures of one scene that is like no class. Only their own kind can make their label look right."""
    backdrop = Image.new("RGB", (128, 96), (230, 230, 20))
    backdrop.paste(scene("discs", 500).crop((0, 0, 128, 60)))
    if kind == "copies":
        return [backdrop.resize((128 - n, 96)) for n in range(12)]
    shots = [backdrop.copy() for _ in range(12)]
    for seed, shot in enumerate(shots):
        shot.paste(scene("discs", 600 + seed).crop((0, 0, 128, 60)))
    return shots


@pytest.mark.parametrize(
    ("kind", "is_grouped", "found"), [("copies", False, 12), ("shots", True, 12), ("shots", False, 0)]
)
@pytest.mark.slow_but_first
def test_neither_copies_nor_a_group_vouch_for_a_label(tmp_path, kind, is_grouped, found):
    images = {name.replace(".jpg", f"{name[6]}_0.jpg"): image for name, image in scenes(30).items()}
    images |= {f"train/tiles/odd_{number}.jpg": image for number, image in enumerate(odd_ones(kind))}
    grouping = {"group_pattern": r"([^/]+)_\d+\.jpg"} if is_grouped else {"split_group": "none"}
    build(written(tmp_path / "in", images), tmp_path / "records", **grouping)
    result = with_histograms(tmp_path / "records", tmp_path / "audit")
    assert [("odd" in name, suggested) for name, _, suggested in suspects(result)] == [(True, "discs")] * found


def test_augmented_copies_are_embedded_once_and_a_handful_is_not_judged(tmp_path):
    images = scenes(12) | {f"train/rare/{n}.jpg": scene("discs", 900 + n) for n in range(3)}
    build(written(tmp_path / "in", images), tmp_path / "records", augment="flip", copies=3)
    result = with_histograms(tmp_path / "records", tmp_path / "audit")
    assert (result.embedded, result.labels_checked, result.label_issues) == (39, 36, [])
    assert result.unchecked_classes == [{"label": "rare", "labels": 3}]
    assert "3 labels of rare." in "\n".join(audit_lines(result, 1))


@pytest.mark.slow
def test_a_further_target_is_checked_too(tmp_path):
    images = {name.removeprefix("train/").replace("/", "-"): image for name, image in scenes(15).items()}
    kinds = {name: name[:5] for name in images} | {"discs-3.jpg": "wires"}
    rows = [f"{name},{'left' if n % 2 else 'right'},={kind}" for n, (name, kind) in enumerate(kinds.items())]
    source = make_files(written(tmp_path / "in", images), {"labels.csv": "\n".join(["file,side,kind", *rows])})
    build(source, tmp_path / "records", labels_from=source / "labels.csv", label_column="side:class,kind:class")
    result = with_histograms(tmp_path / "records", tmp_path / "audit")
    assert suspects(result) == [("discs-3.jpg", "=wires", "=discs")] and result.label_issues[0]["target"] == "kind"
    assert "discs-3.jpg,train, =wires, =discs," in (tmp_path / "audit/suspects.csv").read_text()


def test_the_class_of_a_box_and_a_cropped_copy_with_fewer_boxes(tmp_path):
    pictures, objects = {}, {}
    for number in range(16):
        pictures[f"{number}.jpg"] = picture = scene("wires", number, (200, 100))
        for kind, left in (("discs", 10), ("tiles", 120)):
            picture.paste(scene(kind, 50 + number + left).crop((0, 0, 50, 50)), (left, 25))
        objects[f"{number}.jpg"] = [(CAR, [10, 25, 50, 50]), (CAR if number == 5 else BUS, [120, 25, 50, 50])]
    for name, own in {"0": [(BUS, [58, 25, 50, 50])], "1": [(BUS, [5, 25, 50, 50])]}.items():
        pictures[f"{name}-cut.jpg"], objects[f"{name}-cut.jpg"] = pictures[f"{name}.jpg"].crop((62, 0, 200, 100)), own
    build(coco(tmp_path / "in", objects, pictures), tmp_path / "records")
    result = with_histograms(tmp_path / "records", tmp_path / "audit")
    worst = result.label_issues[0]
    assert suspects(result)[0] == ("5.jpg", "car", "<b>bus") and (worst["object"], worst["box"]) == (
        1,
        [120, 25, 170, 75],
    )
    assert groups(result.near_duplicates) == [["0-cut.jpg", "0.jpg"], ["1-cut.jpg", "1.jpg"]]
    assert groups(result.label_conflicts) == [["1-cut.jpg", "1.jpg"]]


@pytest.mark.parametrize("names", [["a.jpg"], ["cat/a.jpg", "dog/a.jpg"], [f"cat/{n}.jpg" for n in range(9)]])
@pytest.mark.slow_but_first
def test_too_little_to_judge(tmp_path, names):
    options = {"labels_from": "none"} if len(names) == 1 else {}
    build(make_files(tmp_path / "in", names), tmp_path / "records", **options)
    result = with_histograms(tmp_path / "records", tmp_path / "audit")
    assert (result.embedded, result.labels_checked, result.label_issues) == (len(names), 0, [])


def test_the_bar_for_a_suspect_follows_the_data():
    rows, truth = synthetic(800, 4)
    noisy, alone = flipped(truth, 0), range(len(truth))
    is_flagged = chances(rows[:, :64], noisy, alone) > 0
    assert np.sum(is_flagged != (noisy != truth)) <= 4
    # Labels that the pictures do not show at all, such as a price class.
    assert not np.any(chances(rows[:, :64], np.random.default_rng(1).permutation(truth), alone) > 0)


@pytest.mark.slow
def test_no_step_compares_all_pairs_even_in_a_crowded_cell(monkeypatch):
    rows, truth = synthetic(3000, 10)
    embedded = list(as_embedded(rows[:, :256], truth, range(3000)))
    placed = list(neighbours.place_in_cells(embedded, spaces_of(sample_vectors(embedded))))
    cells = [[each for each in placed if each.cell == cell] for cell in {each.cell for each in placed}]
    assert max(map(len, cells)) < 1500
    monkeypatch.setattr(neighbours, "_MOST_COMPARED", 700)
    asked = neighbours.propose_pairs(found for cell in cells for found in neighbours.find_neighbours(cell))
    pairs = {(each.id, *each.partners) for each in asked}
    assert sum((id, id + 1) in pairs for id in range(0, 3000, 100)) >= 29 and len(pairs) < 300


def test_the_black_corners_of_a_turned_picture_are_filled_but_a_black_backdrop_is_not():
    turned = np.asarray(Image.new("RGB", (112, 112), "white").rotate(10))
    assert turned.min() == 0 and _without_black_corners(turned).min() > 240
    night = np.pad(np.full((40, 40, 3), 255, np.uint8), ((36, 36), (36, 36), (0, 0)))
    assert np.array_equal(_without_black_corners(night), night)


def aligned(one, other):
    return alignment(*(landmarks_of(np.asarray(each), with_mirror=True) for each in (one, other)), True)


def test_geometry_confirms_a_crop_but_neither_a_shared_logo_nor_a_fixed_camera():
    one, other = scene("tiles", 1, (256, 192)), scene("tiles", 2, (256, 192))
    assert np.allclose(aligned(one, cropped(one)) @ [0.55, 0.45, 1], [0.5, 0.5, 1], atol=0.02)
    (frame := one.copy()).paste(other.crop((0, 0, 90, 90)), (80, 50))
    assert aligned(one, frame) is None
    logo = scene("wires", 3).crop((0, 0, 80, 60))
    one.paste(logo, (20, 20)), other.paste(logo, (40, 30))
    assert aligned(one, other) is None


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["pool", "BundleBasedDirectRunner", "FnApiRunner"])
def test_every_runner_gives_the_same_files(audited, out, runner):
    job_server.call(on_a_runner, audited[0], out, workers=2, beam_args=[f"--runner={runner}"])
    assert digests(out) == digests(audited[1])


@pytest.mark.services
def test_embeddings_are_reused_from_a_store(audited, s3):
    first, second = (with_histograms(audited[0], s3.path("audit")) for _ in range(2))
    assert (first.embedded, second.reused) == (64, 64) and second.label_issues == audited[2].label_issues


@pytest.mark.services
def test_dataflow_translates_the_job(jobs):  # noqa: F811
    assert on_a_runner("gs://bucket/records", "gs://bucket/audit", beam_args=LAUNCHER_FLAGS).status == "dry run"
    assert "RunInference" in step_names(jobs[0])


PREPROCESSING = json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3})
DINO = {"model_type": "dinov2", "patch_size": 14}


@pytest.mark.parametrize(
    ("config", "weights", "message"),
    [
        (DINO, "pytorch_model.bin", "has no model.safetensors"),
        (DINO | {"auto_map": {"AutoModel": "own.Model"}}, "model.safetensors", "own code is never run"),
        (DINO | {"registered_name": "own", "module": "own"}, "model.safetensors", "own code is never run"),
        ({"model_type": "bert"}, "model.safetensors", "not a plain DINOv2 or ViT"),
        ([], "model.safetensors", "JSON files .* cannot be read"),
    ],
)
def test_a_model_that_cannot_serve_is_refused_before_any_work(
    audited, tmp_path, out, monkeypatch, config, weights, message
):
    monkeypatch.setattr("shardwright.commands.audit.model.loading._LIBRARIES", ())
    files = {"config.json": json.dumps(config), "preprocessor_config.json": PREPROCESSING, weights: "weights"}
    with pytest.raises(UsageError, match=message):
        audit(audited[0], out, model=make_files(tmp_path / "model", files))
    with pytest.raises(UsageError, match="neither a folder nor a name"):
        audit(audited[0], out, model=tmp_path / "mistyped")
    assert not out.exists()


def test_too_many_classes_are_refused(audited, out, monkeypatch):
    monkeypatch.setattr("shardwright.commands.audit.plan._MOST_CLASSES", 2)
    with pytest.raises(UsageError, match="has 3 classes"):
        with_histograms(audited[0], out)


def test_a_missing_extra_is_named(audited, out, monkeypatch):
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(UsageError, match=re.escape('pip install ".[model]"')):
        audit(audited[0], out, model=RECOMMENDED_MODEL)
    assert not out.exists()


@pytest.mark.services
def test_without_a_network_the_message_says_so(audited, out, tmp_path, monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    with socket.socket() as ours:  # bound but not listening, so it refuses
        ours.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{ours.getsockname()[1]}")
        done = run("audit", audited[0], out, "--model", RECOMMENDED_MODEL)
    assert done.returncode == 1 and "Cannot download the model" in done.stderr and "Traceback" not in done.stderr
    assert not out.exists()


@pytest.mark.services
def test_the_real_model_in_the_real_command(corpus, tmp_path, out, monkeypatch):
    photographs = [Image.open(path).convert("RGB") for path in sorted(corpus.glob("annotations/coco2017/**/*.jpg"))]
    images = scenes(15) | {f"train/street/{number}.jpg": each for number, each in enumerate(photographs)}
    images[WRONG] = scene("discs", 999)
    images["test/street/cropped.jpg"] = cropped(photographs[0])
    images["test/street/turned.jpg"] = photographs[1].rotate(10, Image.BICUBIC)
    build(written(tmp_path / "in", images), records := tmp_path / "records")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    done = run("audit", records, out, "--model", RECOMMENDED_MODEL, "--workers", 2, "--json")
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert [(each["filename"], each["suggested"]) for each in found["label_issues"]] == [(WRONG, "discs")]
    copies = [["test/street/cropped.jpg", "train/street/0.jpg"], ["test/street/turned.jpg", "train/street/1.jpg"]]
    assert groups(found["near_duplicates"]) == copies
    assert "tensorflow" not in done.stderr.lower() and "warning" not in done.stderr.lower()


@pytest.mark.services
def test_a_model_from_a_folder_gives_what_transformers_gives_in_pytorch(tmp_path, monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    known = [-0.0252, -0.0081, 0.0188, 0.0394, 0.0315, 0.0162, -0.0335, -0.012, 0.0066, 0.0524, -0.0085, 0.0268]
    assert np.allclose(job_server.call(embedding_of_a_pattern, tmp_path / "model"), known, atol=0.002)
