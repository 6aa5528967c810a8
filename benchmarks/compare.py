"""Runs Shardwright and its peers on the same images, in turns, and prints medians and ratios."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet

from benchmarks.images import link_images, list_images, make_images
from benchmarks.measure import Measurement, measure
from shardwright.dataset.files import find_record_files, records_of
from shardwright.storage import folder_at

HERE = Path(__file__).parent
Command = Callable[[Path, Path], list[object]]


class Job(NamedTuple):
    title: str
    images: Callable[[], Path]
    programs: dict[str, Command]  # the others are compared with the first


def environment(work: Path, name: str) -> Path:
    """A peer's own Python, with its packages from PyPI."""
    folder = work / f"venv-{name}"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", "-r", HERE / f"{name}.requirements.txt"], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"


def make_jobs(work: Path, scale: float, own_images: Path | None) -> dict[str, Job]:
    def ours(options: str = "") -> Command:
        return lambda source, output: [
            Path(sys.executable).with_name("shardwright"),
            "build",
            source,
            output,
            *options.split(),
        ]

    def script(name: str, peer: str = "", *arguments: object) -> Command:
        program = HERE / f"programs/{name}.py"
        return lambda *paths: [
            environment(work, peer) if peer else sys.executable,
            program,
            *paths,
            *arguments,
        ]

    def generated(count: int, width: int, height: int) -> Path:
        count = round(count * scale)
        return make_images(work / f"{count}-of-{width}x{height}", count, (width, height))

    def photographs(count: int) -> Callable[[], Path]:
        if count == 20_000 and not own_images:
            return lambda: generated(20_000, 500, 375)
        name = f"{round(count * scale)}-links-to-{own_images.name if own_images else 'generated'}"
        return lambda: link_images(own_images or generated(20_000, 500, 375), work / name, round(count * scale))

    def tensorflow_loops(*side: int) -> dict[str, Command]:
        return {
            "TFRecordWriter loop": script("tensorflow_loop", "tensorflow", *side),
            "the loop fed by tf.data": script("tensorflow_parallel", "tensorflow", *side),
        }

    tfds = {"TensorFlow Datasets": script("tfds_builder", "tensorflow")}
    keep = {"Shardwright": ours(), "floor": script("floor")}
    keep |= {"floor, flushed to disk": lambda *paths: ["env", "FLUSH=1", *script("floor")(*paths)]}
    resize = {"Shardwright": ours("--resize 256"), "floor": script("floor", "", 256)}
    resize |= {"Shardwright, 1 worker": ours("--resize 256 --workers 1")}
    zoom = {"Shardwright": ours("--augment zoom=0.5:0.5 --encoding tensor")}
    loop = script("webdataset_loop", "formats")
    formats = {name: ours(f"--format {name}") for name in ("tfrecord", "arrayrecord", "webdataset", "parquet")} | {
        "ShardWriter loop": loop,
        "ShardWriter loop that decodes": lambda *paths: ["env", "CHECK=1", *loop(*paths)],
        "imagefolder to Parquet": lambda *paths: ["env", "HF_HUB_OFFLINE=1", *script("imagefolder", "formats")(*paths)],
    }
    return {
        "keep": Job(
            "bytes kept",
            photographs(20_000),
            keep | tfds | tensorflow_loops() | {"stock WriteToTFRecord": script("stock_beam")},
        ),
        "formats": Job("bytes kept, in each format", photographs(20_000), formats),
        "resize": Job(
            "to 256×256 JPEG",
            photographs(20_000),
            resize | {"img2dataset": script("run_img2dataset", "img2dataset", 256)} | tensorflow_loops(256),
        ),
        "zoom": Job("zoom 0.5, float32", photographs(2000), zoom | {"Keras loop": script("keras_zoom", "tensorflow")}),
        "large": Job(
            "12 megapixels to 224×224",
            lambda: generated(500, 4000, 3000),
            {
                "Shardwright": ours("--resize 224"),
                "img2dataset": script("run_img2dataset", "img2dataset", 224),
            },
        ),
        "tiny": Job(
            "32×32, bytes kept",
            lambda: generated(200_000, 32, 32),
            {"Shardwright": ours(), "floor": script("floor")} | tfds,
        ),
        "gzip": Job(
            "raw pixels",
            photographs(4000),
            {"Shardwright": ours("--encoding raw"), "with gzip": ours("--encoding raw --compression gzip")},
        ),
        "small": Job("bytes kept", photographs(200), {"Shardwright": ours()}),
        "tenfold": Job("bytes kept", photographs(200_000), {"Shardwright": ours(), "floor": script("floor")}),
    }


def count_written(output: Path) -> int:
    if tables := list(output.glob("*.parquet")):
        return sum(pyarrow.parquet.read_metadata(table).num_rows for table in tables)
    if archives := [*output.glob("shards/*.tar"), *output.glob("*.tar")]:
        return sum(name.endswith(".jpg") for archive in archives for name in _members(archive))
    folder, files = find_record_files(folder_at(output))
    return sum(1 for file in files if not file.name.endswith(".idx") for _ in records_of(folder, file))


def _members(path: Path) -> list[str]:
    with tarfile.open(path) as archive:
        return archive.getnames()


def run_job(job: Job, rounds: int, output: Path, only: list[str]) -> None:
    source = job.images()
    images = list_images(source)
    files = {image.resolve() for image in images}
    programs = {name: command for name, command in job.programs.items() if not only or name in only}
    few, sizes = link_images(source, output.with_name(f"few-of-{source.name}"), 200), {}
    results: dict[str, list[Measurement]] = {name: [] for name in programs}
    shutil.rmtree(output, ignore_errors=True)
    for _ in range(rounds):
        for name, command in programs.items():
            # The cache is warm for every program: with its own code, from a short run, and with the images.
            measure(command(few, output))
            shutil.rmtree(output)
            for image in files:
                image.read_bytes()
            results[name].append(measure(command(source, output)))
            if (written := count_written(output)) != len(images):
                raise SystemExit(f"{name} wrote {written:,} of {len(images):,} images.")
            sizes[name] = sum(path.stat().st_size for path in output.rglob("*") if path.is_file())
            shutil.rmtree(output)
            print(f"{job.title}, {name}: {results[name][-1]}", file=sys.stderr)
    medians = {name: Measurement(*map(statistics.median, zip(*runs, strict=True))) for name, runs in results.items()}
    first = next(iter(medians.values()))
    for name, (seconds, megabytes, cpu_seconds, written) in medians.items():
        title = f"{len(images):,} images, {job.title}" if medians[name] is first else ""
        times = [run.seconds for run in results[name]]
        print(
            f"| {title} | {name} | {seconds:.1f} ({min(times):.1f} to {max(times):.1f}) "
            f"| {seconds / first.seconds:.2f} "
            f"| {megabytes:,.0f} | {cpu_seconds / seconds:.1f} | {written / sizes[name]:.2f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"Any of {', '.join(make_jobs(HERE, 1, None))}. Default: all.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="A share of the stated numbers of images.")
    parser.add_argument("--images", type=Path, help="Real photographs, as JPEGs in one folder per class.")
    parser.add_argument("--only", action="append", default=[], metavar="PROGRAM", help="Leave out the other programs.")
    parser.add_argument("--work", type=Path, default=HERE / "work", help="For images, peers and output: 40 GB.")
    parser.add_argument("--output", type=Path, help="Write there instead, for example on another disk.")
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    jobs = make_jobs(work, arguments.scale, arguments.images and arguments.images.resolve())
    if unknown := set(arguments.jobs) - set(jobs):
        parser.error(f"there is no job {min(unknown)}")
    print(f"{os.cpu_count()} cores, medians of {arguments.rounds} rounds\n")
    print("| Job | Program | Seconds | Time ratio | MB | Cores busy | Written |\n|---|---|---|---|---|---|---|")
    for name in arguments.jobs or jobs:
        run_job(jobs[name], arguments.rounds, (arguments.output or work) / "benchmark-output", arguments.only)


if __name__ == "__main__":
    main()
