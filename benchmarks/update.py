"""An update with 1% new photographs, beside the first build: python -m benchmarks.update [COUNT] [ROUNDS] [WORK]"""

import json
import shutil
import statistics
import sys
from pathlib import Path

from benchmarks.images import list_images, make_images, photograph
from benchmarks.measure import measure


def main(count: int, rounds: int, work: Path) -> None:
    source, output = make_images(work / f"{count}-of-500x375", count), work / "update-output"
    build = [
        sys.executable,
        "-m",
        "shardwright.pipeline",
        "build",
        source,
        output,
        "--resize=256",
        "--split=train=0.9,test=0.1",
    ]
    new, times = [source / f"class000/new-{number}.jpg" for number in range(count // 100)], []
    for _ in range(rounds):
        shutil.rmtree(output, ignore_errors=True)
        for path in list_images(source):
            path.read_bytes()  # warms the page cache
        first = measure(build).seconds
        try:
            for number, path in enumerate(new, count):
                path.write_bytes(photograph(number, 500, 375))
            times.append((first, measure([*build, "--update"]).seconds))
        finally:
            for path in new:
                path.unlink(missing_ok=True)
        changes = json.loads((output / "manifest.json").read_text())["summary"]["changes"]
        if (changes["added"], changes["unchanged"]) != (len(new), count):
            raise SystemExit(f"The update found {changes}.")
    shutil.rmtree(output)
    first, update = map(statistics.median, zip(*times, strict=True))
    print(f"First build {first:.1f} s, update {update:.1f} s: {update / first:.2f} of the time.")


if __name__ == "__main__":
    count, rounds, work = [*sys.argv[1:], *["20000", "3", str(Path(__file__).parent / "work")][len(sys.argv) - 1 :]]
    main(int(count), int(rounds), Path(work))
