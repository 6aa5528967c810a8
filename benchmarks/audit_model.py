"""`audit --model` on real images: python -m benchmarks.audit_model labels|copies|speed|scaling [--images FOLDER]

FOLDER has a folder for each class. Keep --work, and a second run embeds nothing.
"""

import argparse
import csv
import json
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from shardwright.commands.audit.model import embedding, neighbours, suspects
from shardwright.commands.audit.model.embedding import Embedded
from shardwright.commands.audit.model.loading import find_model
from shardwright.commands.audit.model.space import VectorSample, sample_vectors, spaces_of
from shardwright.commands.audit.observations import AuditedImage, Subject, add_up
from shardwright.commands.audit.options import RECOMMENDED_MODEL
from shardwright.commands.audit.plan import AuditPlan, plan_audit
from shardwright.commands.audit.scan import scan_images
from shardwright.core.batch import batches
from shardwright.storage import folder_at

HERE = Path(__file__).parent
SHARDWRIGHT = [sys.executable, "-m", "shardwright.pipeline"]
FLIPPED, COPIES = 0.05, 120


def cpu_seconds(*command: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def audited(images: Path, work: Path, model: str) -> tuple[dict[str, Any], float]:
    """audit.json, and the CPU seconds of the audit."""
    cpu_seconds(*SHARDWRIGHT, "build", images, work / "records", "--overwrite", "--workers", 1)
    seconds = cpu_seconds(*SHARDWRIGHT, "audit", work / "records", work / "audit", "--model", model, "--workers", 1)
    return json.loads((work / "audit/audit.json").read_text()), seconds


def saved_embeddings(work: Path, model: str) -> dict[str, np.ndarray]:
    """By file name."""
    folder = embedding.saved_folder(folder_at(work / "audit"), find_model(model, ()))
    saved = {each.key: each.vectors for file in folder.children() for each in embedding.saved_in(file.name, folder)}
    plan, tasks = plan_audit(folder_at(work / "records"), 1, has_model=True)
    subjects = (each for task in tasks for _, some in scan_images(task, plan) for each in some)
    return {each.image.filename: np.frombuffer(saved[embedding.key_of(each)], "<f2") for each in subjects}


def as_embedded(rows: np.ndarray, labels: np.ndarray, groups: Iterable[int]) -> Iterator[Embedded]:
    for id, (row, label, group) in enumerate(zip(rows, labels.tolist(), groups, strict=True)):
        image = AuditedImage(id, id, "train", str(id), str(label), (500, 500), group)
        yield Embedded(Subject(image, "", str(id), (("", str(label)),), None, True), row.astype("<f2").tobytes())


def summed(kind: Any, count: Callable[..., Any], values: Iterable[Any]) -> Any:
    """A batch at a time, as the job does."""
    total = kind()
    for batch in batches(values):
        total.absorb(count(batch))
    return total


def fitted(embedded: list[Embedded]) -> tuple[Any, list[Any], suspects.Classifiers]:
    """The job's own steps, from the embeddings on."""
    spaces = spaces_of(summed(VectorSample, sample_vectors, embedded))
    examples = (each for batch in batches(embedded) for each in suspects.examples_of(batch, spaces))
    dealt = list(suspects.dealt_into_folds((), examples))
    return spaces, dealt, suspects.fit_classifiers(summed(suspects.ClassSums, suspects.sum_classes, dealt))


def chances(rows: np.ndarray, labels: np.ndarray, groups: Iterable[int]) -> np.ndarray:
    """The log odds of every label. audit.json has only the suspects."""
    _, examples, classifiers = fitted(list(as_embedded(rows, labels, groups)))
    return classifiers.fitted[""].judge(suspects.labelled(examples, classifiers.classes[""])).log_odds


def flipped(labels: np.ndarray, seed: int) -> np.ndarray:
    rng, noisy, classes = np.random.default_rng(seed), labels.copy(), labels.max() + 1
    chosen = rng.choice(len(labels), round(FLIPPED * len(labels)), replace=False)
    noisy[chosen] = (labels[chosen] + rng.integers(1, classes, len(chosen))) % classes
    return noisy


def average_precision(scores: np.ndarray, is_wrong: np.ndarray) -> float:
    ranks = 1 + np.flatnonzero(is_wrong[np.argsort(-scores, kind="stable")])
    return float(np.mean(np.arange(1, len(ranks) + 1) / ranks))


def precision_and_recall(is_flagged: np.ndarray, is_wrong: np.ndarray) -> str:
    hits = np.sum(is_flagged & is_wrong)
    return f"precision {hits / max(1, is_flagged.sum()):.2f}, recall {hits / is_wrong.sum():.2f}"


def cleanlab(environment: Path, work: Path, rows: np.ndarray, rounds: np.ndarray) -> dict[str, np.ndarray]:
    if not (python := environment / "bin/python").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", HERE / "cleanlab.requirements.txt"], check=True)
    np.savez(work / "given.npz", rows=rows.astype(np.float32), labels=rounds)
    cpu_seconds(python, HERE / "programs/run_cleanlab.py", work / "given.npz", work / "scores.npz")
    return dict(np.load(work / "scores.npz"))


def labels(given: argparse.Namespace, work: Path) -> None:
    found, _ = audited(given.images, work, given.model)
    print(f"With its own labels: {len(found['label_issues'])} of {found['labels_checked']:,} flagged")
    by_name = saved_embeddings(work, given.model)
    names = sorted(by_name)
    rows, groups = np.array([by_name[name] for name in names]), {name: id for id, name in enumerate(names)}
    for group in found["near_duplicates"]:
        groups |= {each["filename"]: groups[group[0]["filename"]] for each in group}
    classes, truth = np.unique([Path(name).parent.name for name in names], return_inverse=True)
    if given.noisy:
        noisy = dict(csv.reader(given.noisy.read_text().splitlines()))
        rounds = np.searchsorted(classes, [[noisy[name] for name in names]])
    else:
        rounds = np.array([flipped(truth, seed) for seed in range(given.rounds)])
    is_wrong, ours = rounds != truth, np.array([chances(rows, each, groups.values()) for each in rounds])
    is_flagged = ours >= np.log(suspects.SUSPECT_FROM / (1 - suspects.SUSPECT_FROM))
    print(f"With {is_wrong.mean():.1%} wrong: {precision_and_recall(is_flagged, is_wrong)}")
    for name, scores in {"Shardwright": ours, **cleanlab(given.cleanlab, work, rows, rounds)}.items():
        print(f"  average precision {np.mean(list(map(average_precision, scores, is_wrong))):.3f}: {name}")


def edited(image: Image.Image, kind: str, rng: random.Random) -> Image.Image:
    if kind == "turned":
        return image.rotate(rng.choice([-10, 10]), Image.BICUBIC)
    left, top = (rng.uniform(0, 0.2) * side for side in image.size)
    return image.crop((left, top, left + 0.8 * image.width, top + 0.8 * image.height))


def copies(given: argparse.Namespace, work: Path) -> None:
    """Any other pair counts as false here, though many sets hold real copies: look at those that are printed."""
    shutil.rmtree(images := work / "images", ignore_errors=True)
    shutil.copytree(given.images, images)
    rng, planted, origins = random.Random(given.seed), defaultdict(list), {}
    for number, path in enumerate(rng.sample(sorted(images.glob("*/*")), COPIES)):
        kind = "turned" if number % 2 else "cropped"
        with Image.open(path) as image:
            edited(image.convert("RGB"), kind, rng).save(copy := path.with_name(f"{kind}-{number}.jpg"), quality=85)
        original, name = (str(each.relative_to(images)) for each in (path, copy))
        planted[kind].append(frozenset((original, name)))
        origins[name] = original
    found, _ = audited(images, work, given.model)
    groups = [[each["filename"] for each in group] for group in found["near_duplicates"]]
    pairs = {frozenset(pair) for group in groups for pair in combinations(group, 2)}
    for kind, own in planted.items():
        print(f"{kind}: {len(pairs.intersection(own))} of {len(own)} found")
    others = sorted({tuple(sorted({origins.get(name, name) for name in pair})) for pair in pairs})
    others = [pair for pair in others if len(pair) == 2]
    print(f"{len(others)} other pairs among {sum(found['records'].values()):,} images: {others}")


def speed(given: argparse.Namespace, work: Path) -> None:
    shutil.rmtree(work / "audit", ignore_errors=True)
    bare = cpu_seconds(sys.executable, HERE / "programs/embed_loop.py", given.images, given.model)
    (found, first), (_, second) = (audited(given.images, work, given.model) for _ in range(2))
    print(f"{found['embedded']:,} images, in CPU seconds: a bare loop {bare:.1f}; the audit {first:.1f}", end="")
    print(f", which is {first / bare:.2f} times that; a second audit {second:.1f}")


def grouped(values: Iterable[Any], key: Callable[[Any], int]) -> Iterable[list[Any]]:
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return groups.values()


def synthetic(images: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each hundredth row is a copy of the one before it, and about as far from it as real copies are."""
    rng = np.random.default_rng(0)

    def directions(number: int) -> np.ndarray:
        rows = rng.standard_normal((number, 768), np.float32) / np.sqrt(np.arange(768, dtype=np.float32) + 10)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    truth = rng.integers(0, classes, images)
    rows = 0.55 * directions(classes)[truth] + 0.83 * directions(images)
    rows[1::100], truth[1::100] = 0.8 * rows[::100] + 0.6 * directions(images // 100), truth[::100]
    return rows, truth


def scaling(given: argparse.Namespace, work: Path) -> None:
    """All steps between the model and the geometry, which both cost the same for each image."""
    for images, classes in ((5000, 10), (50_000, 10), (50_000, 1000)):
        rows, truth = synthetic(images, classes)
        embedded = list(as_embedded(rows, noisy := flipped(truth, 0), range(images)))
        plan, started = AuditPlan([], [], 0, 4 + images // 20_000), time.process_time()
        spaces, examples, classifiers = fitted(embedded)
        found = add_up(each for some in batches(examples) for each in suspects.judge_labels(some, classifiers))
        placed = (each for batch in batches(embedded) for each in neighbours.place_in_cells(batch, spaces))
        cells = grouped(placed, neighbours.cell_of)
        near = (each for cell in cells for each in neighbours.find_neighbours(cell))
        buckets = grouped(near, lambda each, plan=plan: neighbours.bucket_of_neighbours(each, plan))
        pairs = {(each.id, *each.partners) for bucket in buckets for each in neighbours.propose_pairs(bucket)}
        seconds = time.process_time() - started
        is_flagged = np.isin(np.arange(images), [each.example.image.id for each in found.labels.suspects])
        proposed = np.mean([(id, id + 1) in pairs for id in range(0, images, 100)])
        print(
            f"{images:,} embeddings of {classes:,} classes: {seconds:.1f} CPU seconds; the largest cell has "
            f"{max(map(len, cells)):,}; {proposed:.1%} of copies proposed; "
            f"{precision_and_recall(is_flagged, noisy != truth)}",
            flush=True,
        )


def main() -> None:
    measures = {each.__name__: each for each in (labels, copies, speed, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--images", type=Path, help="About a thousand images, in a folder for each class.")
    parser.add_argument("--noisy", type=Path, help="A CSV of CLASS/NAME and the label that people gave, for flips.")
    parser.add_argument("--model", default=RECOMMENDED_MODEL)
    parser.add_argument("--rounds", type=int, default=5, help="Of flipping.")
    parser.add_argument("--seed", type=int, default=0, help="Chooses the images that are copied.")
    parser.add_argument("--work", type=Path, help="Default: a temporary folder.")
    parser.add_argument("--cleanlab", type=Path, default=Path(tempfile.gettempdir(), "shardwright-cleanlab"))
    given = parser.parse_args()
    if given.measure != "scaling" and not given.images:
        parser.error(f"{given.measure} needs --images.")
    with tempfile.TemporaryDirectory() as temporary:
        measures[given.measure](given, given.work or Path(temporary))


if __name__ == "__main__":
    main()
