"""Two exports that together have COCO's size, built in turn and merged: python -m benchmarks.merge [--images N]"""

import argparse
import shutil
import sys
from pathlib import Path

from benchmarks.coco import HERE, count_records, make_export
from benchmarks.measure import Measurement, measure


def built(inputs: list[Path], output: Path, images: int) -> Measurement:
    shutil.rmtree(output, ignore_errors=True)
    for path in (path for each in inputs for path in each.glob("annotations/*")):
        path.read_bytes()  # warms the page cache
    run = measure([sys.executable, "-m", "shardwright.pipeline", "build", *inputs, output])
    if (written := count_records(output)) != images:
        raise SystemExit(f"Wrote {written:,} of {images:,} records.")
    shutil.rmtree(output)
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=118_000)
    parser.add_argument("--work", type=Path, default=HERE / "work")
    given = parser.parse_args()
    half, output = given.images // 2, given.work / "merge-output"
    inputs = [make_export(given.work / f"{name}-{half}", half, is_light=True) for name in ("first", "second")]
    runs = {each.name: built([each], output, half) for each in inputs}
    seconds, megabytes = sum(run.seconds for run in runs.values()), max(run.megabytes for run in runs.values())
    runs["merged"] = merged = built(inputs, output, 2 * half)
    print("| Input | Seconds | CPU seconds | MB |\n|---|---|---|---|")
    for name, run in runs.items():
        print(f"| {name} | {run.seconds:.1f} | {run.cpu_seconds:.1f} | {run.megabytes:,.0f} |")
    time, peak = merged.seconds / seconds, merged.megabytes / megabytes
    print(f"Merged, it takes {time:.2f} of the time and {peak:.2f} of the peak memory of the builds in turn.")


if __name__ == "__main__":
    main()
