"""`reshard` beside `cp` and `sync`, on records of a photograph's size: python -m benchmarks.reshard [--work FOLDER]"""

import argparse
import random
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import measure
from shardwright import to_example
from shardwright.containers.framing import write_frame


def make_records(path: Path, size: int) -> Path:
    """One file, which the workers have to share."""
    rng = random.Random(0)
    noise = rng.randbytes(1 << 20)
    with path.open("wb") as file:
        while file.tell() < size:
            start = rng.randrange(800_000)
            write_frame(file, to_example({"data": noise[start : start + rng.randrange(20_000, 200_000)], "n": start}))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--work", help="A folder on the disk to measure.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work) as work:
        size, output = int(arguments.gigabytes * 1e9), Path(work, "out")
        whole, tenth = make_records(Path(work, "whole"), size), make_records(Path(work, "tenth"), size // 10)
        reshard = [sys.executable, "-m", "shardwright.pipeline", "reshard"]
        commands = {
            "cp and sync": ["sh", "-c", 'cp "$0" "$1" && sync', whole, output / "copy"],
            "reshard": [*reshard, whole, output],
            "reshard --shuffle": [*reshard, whole, output, "--shuffle"],
            "reshard, a tenth": [*reshard, tenth, output],
        }
        found = {name: [] for name in commands}
        for _ in range(arguments.rounds):
            for name, command in commands.items():
                output.mkdir()
                found[name].append(measure(command))
                shutil.rmtree(output)
    seconds = {name: statistics.median(each.seconds for each in rounds) for name, rounds in found.items()}
    print(f"{arguments.gigabytes:g} GB, medians of {arguments.rounds}\n")
    print("| Program | Seconds | Times cp and sync | Peak MB |\n|---|---|---|---|")
    for name, rounds in found.items():
        ratio = "" if "tenth" in name else f"{seconds[name] / seconds['cp and sync']:.2f}"
        print(
            f"| {name} | {seconds[name]:.1f} | {ratio} | {statistics.median(each.megabytes for each in rounds):.0f} |"
        )


if __name__ == "__main__":
    main()
