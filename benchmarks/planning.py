"""Plans references without pixels, through the real graph.

    python -m benchmarks.planning COUNT... [--table] [--against COMMIT] [--rounds N]

The listing is made up, as a store would give it: 1,000 class folders, with sizes that repeat and a checksum for each
file. So every file is compared with others, and none is read. Everything after the listing is the build's own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from benchmarks.measure import measure
from shardwright.converting.parts import make_part, part_key
from shardwright.core.tally import Tally, listed
from shardwright.discovery.inputs import Inputs
from shardwright.options.build import BuildOptions
from shardwright.pipeline.runners.launcher import Launcher
from shardwright.sources.given import Paths
from shardwright.storage import Entry
from shardwright.storage.local import LocalFolder
from shardwright.transforms.shuffles import sum_of, values_of

FOLDERS = 1000
HEADINGS = "References", "Labels", "Seconds", "CPU seconds", "MB", "MB written", "Parts", "Largest part"
HEADINGS += "Largest element", "Largest group"


@dataclass(frozen=True)
class MadeUpFolder(LocalFolder):
    count: int = 0
    lists_checksums: ClassVar[bool] = True

    def children(self, folder: str = "") -> Iterator[Entry]:
        if not folder:
            return (Entry(f"n{number:08d}", is_folder=True) for number in range(FOLDERS))
        return (
            Entry(f"{folder}/{folder}_{n}.JPEG", 100_000 + n % 20_000, 3 * 10**18 + n, False, None, str(n))
            for n in range(int(folder[1:]), self.count, FOLDERS)
        )


@dataclass
class Parts(Tally):
    parts: int = 0
    references: int = 0
    largest: list[int] = listed(keep=1)


def count_part(group, plan) -> Parts:
    part = make_part(group[0], values_of(group), 0)
    return Parts(1, len(part.samples), [-len(part.samples)])


def watch_shuffles() -> dict[str, int]:
    """The bytes of the largest element and of the largest group, which are updated as the pool deals them out."""
    from shardwright.pipeline.runners import pool_runner, spill

    largest = {"element": 0, "group": 0}

    def taken_down(values):
        sizes = list(map(len, group := spill.taken_down(values)))
        largest.update(element=max([largest["element"], *sizes]), group=max(largest["group"], sum(sizes)))
        return group

    pool_runner.taken_down = taken_down
    pool_runner._encoded_list = lambda elements: b"".join(spill.taken_down(elements))  # these are no group
    return largest


def plan(count: int, folder: str, has_table: bool) -> None:
    import apache_beam as beam

    from shardwright.transforms.base import one
    from shardwright.transforms.find import AssignLabels, FindFiles
    from shardwright.transforms.shuffles import Regroup
    from shardwright.transforms.split import AssignSplits

    options = BuildOptions(
        split="train=0.8,validation=0.1,test=0.1",
        labels_from=f"{folder}/labels.csv" if has_table else None,
    )
    inputs = replace(Inputs.at(folder, None, options, ()), given=Paths((MadeUpFolder(folder, count),)))

    def graph(pipeline: beam.Pipeline) -> None:
        images, plan = pipeline | beam.Impulse() | FindFiles(inputs) | AssignLabels(inputs)
        images, plan = images | AssignSplits(inputs, plan)
        parts = images | Regroup(part_key, one(plan), 0)
        parts | beam.Map(count_part, one(plan)) | sum_of(Parts) | beam.Map(result_file.deliver)

    largest = watch_shuffles()
    with Launcher([], options, progress=False) as launcher:
        result = launcher.run(graph, result_file := launcher.result_file())
    if result["references"] != count:
        raise SystemExit(f"Planned {result['references']:,} of {count:,} references.")
    sizes = f"{largest['element'] / 1e6:.2f} MB | {largest['group'] / 1e6:.1f} MB"
    Path(folder, "result").write_text(f"{result['parts']:,} | {-result['largest'][0]:,} | {sizes}")


def run(count: int, has_table: bool) -> float:
    """Prints a row, and returns its seconds."""
    with tempfile.TemporaryDirectory() as folder:
        if has_table:
            with open(f"{folder}/labels.csv", "w") as table:
                table.write("image_id,label\n")
                table.writelines(f"n{number % FOLDERS:08d}_{number},{number % 997}\n" for number in range(count))
        code = f"from benchmarks.planning import plan; plan({count}, {folder!r}, {has_table})"
        seconds, megabytes, cpu_seconds, written = measure([sys.executable, "-c", code])
        print(
            f"| {count:,} | {'CSV of bare ids' if has_table else 'folders'} | {seconds:.0f} | {cpu_seconds:.0f} "
            f"| {megabytes:,.0f} | {written / 1e6:,.0f} | {Path(folder, 'result').read_text()} |",
            flush=True,
        )
    return seconds


def run_commit(commit: str, count: int, has_table: bool) -> float:
    """The same, with that commit's own code and benchmark. It prints whole seconds."""
    with tempfile.TemporaryDirectory() as tree:
        archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
        command = [sys.executable, "-m", "benchmarks.planning", str(count), *(["--table"] if has_table else [])]
        printed = subprocess.check_output(command, cwd=tree, env=os.environ | {"PYTHONPATH": tree}, text=True)
    headings, cells = ([cell.strip() for cell in line.split("|")[1:-1]] for line in printed.splitlines()[:2])
    row = dict(zip(headings, cells, strict=True))
    row["Labels"] += f", at {commit}"
    print("|", " | ".join(row.get(heading, "") for heading in HEADINGS), "|", flush=True)
    return float(row["Seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("counts", type=int, nargs="+", metavar="COUNT")
    parser.add_argument("--table", action="store_true", help="take the labels from a CSV of bare ids")
    parser.add_argument("--against", metavar="COMMIT", help="also run that commit, in turns, and give the ratio")
    parser.add_argument("--rounds", type=int, default=1, help="the best one counts for the ratio")
    given, ratios = parser.parse_args(), []
    print("|", " | ".join(HEADINGS), "|", flush=True)
    for count in given.counts:
        ours, theirs = [], []
        for _ in range(given.rounds):
            ours.append(run(count, given.table))
            if given.against:
                theirs.append(run_commit(given.against, count, given.table))
        if theirs:
            ratios.append(
                f"{count:,} references take {min(ours) / min(theirs):.2f} times as long as at {given.against}."
            )
    print(*ratios, sep="\n")


if __name__ == "__main__":
    main()
