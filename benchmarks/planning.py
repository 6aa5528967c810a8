"""Plans references without pixels, through the real graph: python -m benchmarks.planning COUNT [--table]

The listing is made up, as a store would give it: 1,000 class folders. No two files have one size, so none is read to
find duplicates. Everything after the listing is the build's own.
"""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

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


@dataclass(frozen=True)
class MadeUpFolder(LocalFolder):
    count: int = 0

    def children(self, folder: str = "") -> Iterator[Entry]:
        if not folder:
            return (Entry(f"n{number:08d}", is_folder=True) for number in range(FOLDERS))
        numbers = range(int(folder[1:]), self.count, FOLDERS)
        return (Entry(f"{folder}/{folder}_{number}.JPEG", 110_000 + number, 3 * 10**18 + number) for number in numbers)


@dataclass
class Parts(Tally):
    parts: int = 0
    references: int = 0
    largest: list[int] = listed(keep=1)


def count_part(group, plan) -> Parts:
    part = make_part(group[0], values_of(group), 0)
    return Parts(1, len(part.samples), [-len(part.samples)])


def plan(count: int, folder: str, has_table: bool) -> None:
    import apache_beam as beam

    from shardwright.pipeline.runners.pool_runner import _PooledStage
    from shardwright.pipeline.runners.spill import Spilled
    from shardwright.transforms.base import one
    from shardwright.transforms.find import AssignLabels, FindFiles
    from shardwright.transforms.shuffles import Regroup
    from shardwright.transforms.split import AssignSplits

    options = BuildOptions(
        split="train=0.8,validation=0.1,test=0.1",
        labels_from=f"{folder}/labels.csv" if has_table else None,
    )
    inputs = replace(Inputs.at(folder, None, options, ()), given=Paths((MadeUpFolder(folder, count),)))
    largest = {"element": 0, "group": 0}

    def graph(pipeline: beam.Pipeline) -> None:
        images, plan = pipeline | beam.Impulse() | FindFiles(inputs) | AssignLabels(inputs)
        images, plan = images | AssignSplits(inputs, plan)
        parts = images | Regroup(part_key, one(plan), 0)
        parts | beam.Map(count_part, one(plan)) | sum_of(Parts) | beam.Map(result_file.deliver)

    def watch_shuffle(stage, buffers, *rest, **named):
        """Everything that crosses between workers passes here, grouped by key."""
        for table in (getattr(buffer, "_table", {}) for buffer in buffers.values()):
            for values in table.values():
                sizes = [value.size if isinstance(value, Spilled) else len(value) for value in values]
                largest.update(element=max([largest["element"], *sizes]), group=max(largest["group"], sum(sizes)))
        return run_stage(stage, buffers, *rest, **named)

    run_stage, _PooledStage.process_bundle = _PooledStage.process_bundle, watch_shuffle
    with Launcher([], options, progress=False) as launcher:
        result = launcher.run(graph, result_file := launcher.result_file())
    if result["references"] != count:
        raise SystemExit(f"Planned {result['references']:,} of {count:,} references.")
    sizes = f"{largest['element'] / 1e6:.2f} MB | {largest['group'] / 1e6:.1f} MB"
    Path(folder, "result").write_text(f"{result['parts']:,} | {-result['largest'][0]:,} | {sizes}")


def main(count: int, has_table: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if has_table:
            with open(f"{folder}/labels.csv", "w") as table:
                table.write("image_id,label\n")
                table.writelines(f"n{number % FOLDERS:08d}_{number},{number % 997}\n" for number in range(count))
        code = f"from benchmarks.planning import plan; plan({count}, {folder!r}, {has_table})"
        seconds, megabytes, cpu_seconds, _ = measure([sys.executable, "-c", code])
        print(
            "| References | Labels | Seconds | CPU seconds | MB | Parts "
            "| Largest part | Largest element | Largest group |"
        )
        labels = "CSV of bare ids" if has_table else "folders"
        print(
            f"| {count:,} | {labels} | {seconds:.0f} | {cpu_seconds:.0f} | {megabytes:,.0f} "
            f"| {Path(folder, 'result').read_text()} |"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]), "--table" in sys.argv)
