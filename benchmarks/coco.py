"""A generated COCO export, beside Model Garden's converter: python -m benchmarks.coco [--images N] [--rounds N]

`--whole` instead builds one of the size of COCO's training set, once, for the memory that it takes.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import simplejpeg

from benchmarks.compare import environment
from benchmarks.images import photograph
from benchmarks.measure import OFFLINE, measure
from shardwright.containers.framing import read_frames

HERE = Path(__file__).parent
SIZE, OBJECTS_PER_IMAGE, CORNERS, DISTINCT = (640, 480), 860_000 / 118_000, 25, 500


def _annotation(rng: np.random.Generator, id: int, image: int) -> str:
    radii = np.minimum(rng.lognormal(3.4, 0.8, 2), 230)
    centre = rng.uniform(radii, np.array(SIZE) - radii)
    angles = np.sort(rng.uniform(0, 2 * np.pi, CORNERS))
    points = (centre + np.c_[np.cos(angles), np.sin(angles)] * radii * rng.uniform(0.6, 1, (CORNERS, 1))).round(2)
    low, high = points.min(axis=0), points.max(axis=0)
    entry = {"segmentation": [points.ravel().tolist()], "area": float(np.prod(high - low) * 0.6), "iscrowd": 0}
    box = np.r_[low, high - low].round(2).tolist()
    return json.dumps(entry | {"image_id": image, "bbox": box, "category_id": 1 + id % 80, "id": id})


def make_export(folder: Path, images: int, is_light: bool) -> Path:
    """Light pictures are plain grey: 118,000 photographs would fill the disk, and take no more memory."""
    if folder.exists():
        return folder
    partial, rng = folder.with_name(f"{folder.name}.partial"), np.random.default_rng(0)
    shutil.rmtree(partial, ignore_errors=True)
    for name in ("train2017", "annotations"):
        (partial / name).mkdir(parents=True)
    names = [f"{number:012d}.jpg" for number in range(images)]
    for number, name in enumerate(names):
        if is_light and number >= DISTINCT:
            os.link(partial / "train2017" / names[number % DISTINCT], partial / "train2017" / name)
            continue
        grey = np.full((*SIZE[::-1], 3), number % 256, np.uint8)
        data = simplejpeg.encode_jpeg(grey, colorsubsampling="420") if is_light else photograph(4 * number, *SIZE)
        (partial / "train2017" / name).write_bytes(data)
    listed = [{"id": id, "file_name": name, "width": SIZE[0], "height": SIZE[1]} for id, name in enumerate(names)]
    with open(partial / "annotations/instances_train2017.json", "w") as file:
        file.write(f'{{"images": {json.dumps(listed)}, "annotations": [')
        for id, image in enumerate(rng.integers(images, size=round(images * OBJECTS_PER_IMAGE)).tolist()):
            file.write(f"{',' if id else ''}{_annotation(rng, id, image)}")
        file.write(f'], "categories": {json.dumps([{"id": id, "name": f"class {id}"} for id in range(1, 81)])}}}')
    return partial.rename(folder)


def commands(export: Path, output: Path, garden: Path, targets: str) -> dict[str, list[object]]:
    theirs = {
        "image_dir": export / "train2017",
        "object_annotations_file": export / "annotations/instances_train2017.json",
        "output_file_prefix": output / "train",
        "include_masks": targets == "instances",
        "num_processes": os.cpu_count(),
    }
    return {
        "Shardwright": [sys.executable, "-m", "shardwright.pipeline", "build", export, output, "--targets", targets],
        "Model Garden": [
            environment(garden.parent, "tensorflow"),
            HERE / "programs/model_garden.py",
            garden,
            *(f"--{k}={v}" for k, v in theirs.items()),
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--work", type=Path, default=HERE / "work")
    given = parser.parse_args()
    images, rounds = (118_000, 1) if given.whole else (given.images, given.rounds)
    export = make_export(given.work / f"coco-{images}", images, given.whole)
    output, garden = given.work / "coco-output", given.work / "model-garden"
    if not garden.exists() and not given.whole:
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", garden, "tf-models-official"],
            check=True,
        )
    size = (export / "annotations/instances_train2017.json").stat().st_size / 1e6
    print(f"{images:,} images, {size:.0f} MB of JSON")
    print("| Targets | Program | Seconds | Time ratio | MB |\n|---|---|---|---|---|")
    for targets in ("boxes", "instances"):
        programs = dict(list(commands(export, output, garden, targets).items())[: 1 if given.whole else None])
        runs = {name: [] for name in programs}
        for name in [*programs] * rounds:
            shutil.rmtree(output, ignore_errors=True)
            # Warms the page cache with the program's code, and then with its input.
            subprocess.run([*programs[name], "--unknown"], capture_output=True, env=os.environ | OFFLINE)
            for path in [
                *export.glob("annotations/*"),
                *sorted(export.glob("train2017/*"))[: DISTINCT if given.whole else None],
            ]:
                path.read_bytes()
            runs[name].append(measure(programs[name]))
            if (written := count_records(output)) != images:
                raise SystemExit(f"{name} wrote {written:,} of {images:,} records.")
        seconds = {name: statistics.median(run.seconds for run in each) for name, each in runs.items()}
        for name, each in runs.items():
            ratio, megabytes = seconds[name] / seconds["Shardwright"], max(run.megabytes for run in each)
            print(f"| {targets} | {name} | {seconds[name]:.1f} | {ratio:.2f} | {megabytes:,.0f} |", flush=True)
    shutil.rmtree(output)


def count_records(folder: Path) -> int:
    total = 0
    for path in folder.glob("*.tfrecord"):
        with open(path, "rb") as file:
            total += sum(1 for _ in read_frames(file))
    return total


if __name__ == "__main__":
    main()
