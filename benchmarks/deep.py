"""Tiles beside SAHI, 13 bands beside TFDS, and the memory for a huge TIFF: python -m benchmarks.deep [JOB ...]"""

import argparse
import json
import shutil
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import simplejpeg
import tifffile

from benchmarks.compare import environment
from benchmarks.images import photograph
from benchmarks.measure import measure
from shardwright.containers.framing import read_frames

HERE = Path(__file__).parent
PHOTOGRAPHS, SIDE, BOXES, TILE = 40, 4000, 200, 640
SCENES, HUGE = 10_000, 30_000


def make_aerial(folder: Path) -> None:
    rng, images, boxes = np.random.default_rng(0), [], []
    for id in range(1, PHOTOGRAPHS + 1):
        (folder / f"{id}.jpg").write_bytes(photograph(4 * id, SIDE, SIDE))
        images.append({"id": id, "file_name": f"{id}.jpg", "width": SIDE, "height": SIDE})
        for box in np.c_[rng.integers(SIDE - 90, size=(BOXES, 2)), rng.integers(10, 90, (BOXES, 2))].tolist():
            entry = {"id": len(boxes) + 1, "image_id": id, "category_id": 1, "bbox": box, "area": box[2] * box[3]}
            boxes.append(entry | {"iscrowd": 0, "segmentation": []})
    document = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "car"}]}
    (folder / "annotations.json").write_text(json.dumps(document))


def make_scenes(folder: Path) -> None:
    rng, scenery = np.random.default_rng(0), simplejpeg.decode_jpeg(photograph(0, 1024, 1024))[..., :1]
    for number, (top, left) in enumerate(rng.integers(960, size=(SCENES, 2))):
        values = scenery[top : top + 64, left : left + 64] * rng.uniform(5, 20, 13) + rng.integers(
            16, size=(64, 64, 13)
        )
        (path := folder / f"class{number % 10}/{number}.tif").parent.mkdir(exist_ok=True)
        tifffile.imwrite(path, values.astype(np.uint16), photometric="minisblack", planarconfig="contig")


def make_huge(folder: Path) -> None:
    block = simplejpeg.decode_jpeg(photograph(0, 512, 512))
    blocks = (block for _ in range((-(-HUGE // 512)) ** 2))
    tifffile.imwrite(folder / "map.tif", blocks, shape=(HUGE, HUGE, 3), dtype="uint8", tile=(512, 512))


def made(folder: Path, make: Callable[[Path], None]) -> Path:
    if not folder.exists():
        (partial := folder.with_name(f"{folder.name}.partial")).mkdir(parents=True, exist_ok=True)
        make(partial)
        partial.rename(folder)
    return folder


def jobs(work: Path, output: Path) -> dict[str, Callable[[], tuple[Path, int, dict[str, list[object]]]]]:
    """Each gives its input, the records that must come of it, and the commands. The first is ours."""

    def ours(source: Path, flags: str) -> list[object]:
        return [Path(sys.executable).with_name("shardwright"), "build", source, output, *flags.split()]

    def tiles() -> tuple[Path, int, dict[str, list[object]]]:
        source = made(work / "aerial", make_aerial)
        sahi = [environment(work, "sahi"), HERE / "programs/run_sahi.py", source, output, TILE]
        flags = f"--tile {TILE} --tile-overlap 128"
        # SAHI saves at Pillow's default quality of 75.
        own = {"Shardwright": ours(source, f"{flags} --quality 75"), "at quality 95": ours(source, flags)}
        return source, PHOTOGRAPHS * 64, own | {"SAHI": sahi}

    def bands(flags: str, encoding: str) -> tuple[Path, int, dict[str, list[object]]]:
        source = made(work / "scenes", make_scenes)
        tfds = [environment(work, "tensorflow"), HERE / "programs/tfds_bands.py", source, output, encoding]
        return source, SCENES, {"Shardwright": ours(source, f"--dtype uint16 --bands all {flags}"), "TFDS": tfds}

    def huge() -> tuple[Path, int, dict[str, list[object]]]:
        source = made(work / "huge", make_huge)
        return source, 30**2, {"Shardwright": ours(source, "--labels-from none --tile 1024 --encoding jpeg")}

    return {
        "tiles": tiles,
        "bands": lambda: bands("", "zlib"),
        "raw-bands": lambda: bands("--encoding raw", "bytes"),
        "huge": huge,
    }


def count_written(folder: Path) -> int:
    total = len(list(folder.glob("*.jpg")))
    for path in folder.rglob("*.tfrecord*"):
        if not path.name.endswith((".idx", ".sources")):
            with open(path, "rb") as file:
                total += sum(1 for _ in read_frames(file))
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*")
    parser.add_argument("--rounds", type=int, default=3, help="0 only prepares")
    parser.add_argument("--work", type=Path, default=HERE / "work")
    given = parser.parse_args()
    known = jobs(given.work, output := given.work / "deep-output")
    print("| Job | Program | Seconds | Time ratio | MB | Output MB |\n|---|---|---|---|---|---|")
    for job in given.jobs or known:
        source, expected, programs = known[job]()
        runs, sizes = {name: [] for name in programs}, {}
        for name in [*programs] * given.rounds:
            for path in (path for path in source.rglob("*.*") if path.stat().st_size < 1e9):
                path.read_bytes()  # warms the page cache
            shutil.rmtree(output, ignore_errors=True)
            runs[name].append(measure(programs[name]))
            if (written := count_written(output)) != expected:
                raise SystemExit(f"{name} wrote {written:,} of {expected:,} records.")
            sizes[name] = sum(path.stat().st_size for path in output.rglob("*")) / 1e6
        seconds = {name: statistics.median(run.seconds for run in runs[name]) for name in sizes}
        for name, own in seconds.items():
            figures = f"{own:.1f} | {own / seconds['Shardwright']:.2f} | {max(r.megabytes for r in runs[name]):,.0f}"
            print(f"| {job} | {name} | {figures} | {sizes[name]:,.0f} |", flush=True)
    shutil.rmtree(output, ignore_errors=True)


if __name__ == "__main__":
    main()
