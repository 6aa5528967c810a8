"""Builds from a folder, and from the same photographs packed: python -m benchmarks.archives WORK_FOLDER [COUNT]

Each figure is the median of three runs, taken in turns. One more run, on a tenth of the photographs, shows how memory
grows. The default count takes under three minutes on two cores, and 2.5 GB of disk.
"""

import shutil
import statistics
import sys
import tarfile
import zipfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
from isal import igzip

from benchmarks.images import list_images, make_images
from benchmarks.measure import Measurement, measure

RUNS, COUNT = 3, 2500
SLOWEST = {"zip": 1.2, "tar": 1.2}  # times the folder's
MOST_MEGABYTES = 500


def _zip(folder: Path, target: Path) -> None:
    with zipfile.ZipFile(target, "w") as archive:
        for path in list_images(folder):
            archive.write(path, path.relative_to(folder))


def _tar(folder: Path, target: Path) -> None:
    with tarfile.open(target, "w") as archive:
        archive.add(folder, "photographs")


def _compressed_tar(folder: Path, target: Path) -> None:
    with igzip.open(target, "wb", 1) as file, tarfile.open(fileobj=file, mode="w|") as archive:
        archive.add(folder, "photographs")


def _parquet(folder: Path, target: Path) -> None:
    rows = [
        {"image": {"bytes": path.read_bytes(), "path": path.name}, "label": path.parent.name}
        for path in list_images(folder)
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), target, row_group_size=100)


PACKERS = {"zip": _zip, "tar": _tar, "tar.gz": _compressed_tar, "parquet": _parquet}


def make_inputs(work: Path, count: int) -> dict[str, Path]:
    inputs = {"folder": make_images(work / f"photographs-{count}", count)}
    for form, pack in PACKERS.items():
        inputs[form] = work / f"photographs-{count}.{form}"
        if not inputs[form].exists():
            pack(inputs["folder"], work / "partial")
            (work / "partial").rename(inputs[form])
    return inputs


def build(source: Path, output: Path) -> Measurement:
    shutil.rmtree(output, ignore_errors=True)
    try:
        return measure([sys.executable, "-m", "shardwright.pipeline", "build", source, output])
    finally:
        shutil.rmtree(output, ignore_errors=True)


def main(work: Path, count: int) -> int:
    work.mkdir(parents=True, exist_ok=True)
    inputs, tenth = make_inputs(work, count), make_inputs(work, count // 10)
    small = {form: build(source, work / "out") for form, source in tenth.items()}
    rounds = [{form: build(source, work / "out") for form, source in inputs.items()} for _ in range(RUNS)]
    seconds = {form: statistics.median(each[form].seconds for each in rounds) for form in inputs}
    print(f"| {count:,} photographs in | Seconds | Times the folder's | MB | MB at a tenth |\n|---|---|---|---|---|")
    misses = []
    for form in inputs:
        ratio, megabytes = seconds[form] / seconds["folder"], statistics.median(each[form].megabytes for each in rounds)
        print(f"| {form} | {seconds[form]:.1f} | {ratio:.2f} | {megabytes:.0f} | {small[form].megabytes:.0f} |")
        if ratio > SLOWEST.get(form, ratio) or megabytes > MOST_MEGABYTES:
            misses.append(form)
    if misses:
        print(f"Too slow, or over {MOST_MEGABYTES} MB: {', '.join(misses)}")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else COUNT))
