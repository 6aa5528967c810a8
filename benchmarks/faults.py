"""A build with 1% damaged and 1% CMYK files, beside a clean one: python -m benchmarks.faults [COUNT] [ROUNDS] [WORK]"""

import json
import shutil
import statistics
import sys
from pathlib import Path

from benchmarks.images import link_images, list_images, make_images, with_faults
from benchmarks.measure import measure


def main(count: int, rounds: int, work: Path) -> None:
    images, output = make_images(work / f"{count}-of-500x375", count), work / "faults-output"
    clean = link_images(images, work / f"{count}-links-to-generated", count)
    faulty = with_faults(images, work / f"{count}-with-faults")
    times: dict[Path, list[float]] = {clean: [], faulty: []}
    for _ in range(rounds):
        for source, found in times.items():
            for path in list_images(source):
                path.read_bytes()  # warms the page cache
            found.append(measure([Path(sys.executable).with_name("shardwright"), "build", source, output]).seconds)
            summary = json.loads((output / "manifest.json").read_text())["summary"]
            if summary["written"] != count - (source == faulty) * count // 100:
                raise SystemExit(f"{source} gave {summary['written']:,} records.")
            shutil.rmtree(output)
    first, second = map(statistics.median, times.values())
    print(f"Clean {first:.1f} s, with faults {second:.1f} s: {second / first:.2f} of the time.")


if __name__ == "__main__":
    count, rounds, work = [*sys.argv[1:], *["20000", "3", str(Path(__file__).parent / "work")][len(sys.argv) - 1 :]]
    main(int(count), int(rounds), Path(work))
