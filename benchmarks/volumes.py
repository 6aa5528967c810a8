"""Volumes beside a nibabel loop, videos beside ffmpeg, and the memory for long ones: python -m benchmarks.volumes"""

import argparse
import functools
import os
import resource
import shutil
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
import nibabel
import numpy as np
import simplejpeg
from isal import igzip

from benchmarks.deep import count_written, made
from benchmarks.images import photograph
from benchmarks.measure import measure

HERE = Path(__file__).parent
RATE, LOW, HIGH = 30, -160, 240
AFFINE = np.diag([-0.7, 0.7, 2.5, 1])
Commands = list[list[object]]  # run one after the other


class Job(NamedTuple):
    name: str
    records: int
    programs: dict[str, Commands]  # ours first


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def body(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """One slice of noisy soft tissue in air, and its mask."""
    across, down = np.mgrid[-1:1:512j, -1:1:512j]
    is_organ = np.hypot(across - 0.2, down + seed % 40 / 200) < 0.3
    tissue = np.where(np.hypot(across / 0.9, down / 0.7) < 1, 30 + 70 * is_organ, -1000)
    return (tissue + np.random.default_rng(seed).normal(0, 15, tissue.shape)).astype(np.int16), is_organ.view(np.uint8)


def make_volumes(folder: Path, count: int, slices: int) -> None:
    for number in range(count):
        distinct = [body(100 * number + at) for at in range(min(slices, 20))]
        for kind, name in enumerate(("imagesTr", "labelsTr")):
            (folder / name).mkdir(exist_ok=True)
            voxels = np.stack([distinct[at % len(distinct)][kind] for at in range(slices)]).T
            with igzip.open(folder / name / f"case_{number}.nii.gz", "wb", 1) as file:
                nibabel.Nifti1Image(voxels, AFFINE).to_stream(file)


def make_videos(folder: Path, count: int, seconds: int) -> None:
    """One second of a pan over a photograph is encoded, and repeated."""
    for number in range(count):
        scenery = simplejpeg.decode_jpeg(photograph(number, 2048, 1152))
        with av.open(folder / f"{number}.mp4", "w") as container:
            settings = {"preset": "veryfast", "crf": "23"}
            stream = container.add_stream("libx264", RATE, settings, width=1920, height=1080, pix_fmt="yuv420p")
            frames = (av.VideoFrame.from_ndarray(scenery[at : at + 1080, 3 * at :][:, :1920]) for at in range(RATE))
            packets = [packet for frame in [*frames, None] for packet in stream.encode(frame)]
            for second in range(seconds):
                for packet in packets:
                    copy = av.Packet(bytes(packet))
                    copy.stream, copy.time_base, copy.is_keyframe = stream, packet.time_base, packet.is_keyframe
                    copy.pts, copy.dts, copy.duration = packet.pts + second * RATE, packet.dts + second * RATE, 1
                    container.mux(copy)


def jobs(given: argparse.Namespace, output: Path) -> Iterator[Job]:
    between = output / "between"

    def ours(source: Path, flags: str) -> list[object]:
        return [Path(sys.executable).with_name("shardwright"), "build", source, output / "records", *flags.split()]

    def volumes(count: int, slices: int) -> Path:
        make = functools.partial(make_volumes, count=count, slices=slices)
        return made(given.work / f"volumes-{count}x{slices}", make)

    def videos(count: int, seconds: int) -> Path:
        make = functools.partial(make_videos, count=count, seconds=seconds)
        return made(given.work / f"videos-{count}x{seconds}", make)

    if "volumes" in given.jobs:
        source = volumes(given.files, given.slices)
        loop = [sys.executable, HERE / "programs/nibabel_slices.py", source, between, LOW, HIGH]
        direct = ours(source, f"--pages each --channels 1 --value-range={LOW}:{HIGH}")
        programs = {"Shardwright": [direct], "nibabel, then a build": [loop, ours(between, "--channels 1")]}
        yield Job("volumes", given.files * given.slices, programs)
    for step in given.steps if "videos" in given.jobs else ():
        source = videos(given.files, given.seconds)
        flags = ["-v", "error", "-vf", f"framestep={step}", "-q:v", "2"]
        cutting = [[given.ffmpeg, "-i", each, *flags, between / f"{each.stem}_%06d.jpg"] for each in source.iterdir()]
        programs = {
            "Shardwright": [ours(source, f"--pages each --page-step {step} --labels-from none")],
            "ffmpeg, then a build": [*cutting, ours(between, "--labels-from none")],
        }
        yield Job(f"videos, step {step}", given.files * -(-given.seconds * RATE // step), programs)
    if "long-volume" in given.jobs:
        command = ours(volumes(1, 1000), "--pages each --channels 1 --dtype int16")
        yield Job("512x512x1,000", 1000, {"Shardwright": [command]})
    for seconds in given.lengths if "long-video" in given.jobs else ():
        command = ours(videos(1, seconds), f"--pages each --page-step {RATE} --labels-from none")
        yield Job(f"{seconds} s of 1080p", seconds, {"Shardwright": [command]})


def run(commands: Commands) -> Run:
    """Its CPU time is that of the commands alone, whatever else the machine does."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, each = used(), list(map(measure, commands))
    return Run(sum(one.seconds for one in each), used() - before, max(one.megabytes for one in each))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["volumes", "videos"], help="also long-volume and long-video")
    parser.add_argument("--files", type=int, default=2)
    parser.add_argument("--slices", type=int, default=150)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--steps", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--lengths", type=int, nargs="+", default=[10, 60], help="of the long videos, in seconds")
    parser.add_argument("--ffmpeg", default="ffmpeg")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--work", type=Path, default=HERE / "work")
    given = parser.parse_args()
    if "videos" in given.jobs and not shutil.which(given.ffmpeg):
        raise SystemExit("The job videos needs ffmpeg. Install it, or give its path with --ffmpeg.")
    output = given.work / "volumes-output"
    print(f"On {os.cpu_count()} cores\n\n| Job | Program | Seconds | Ratio | CPU seconds | Ratio | MB |")
    print("|---|---|---|---|---|---|---|")
    for job in jobs(given, output):
        runs = {name: [] for name in job.programs}
        for name in [*job.programs] * given.rounds:
            shutil.rmtree(output, ignore_errors=True)
            (output / "between").mkdir(parents=True)
            runs[name].append(run(job.programs[name]))
            if (written := count_written(output / "records")) != job.records:
                raise SystemExit(f"{name} wrote {written:,} of {job.records:,} records.")
        medians = {name: Run(*map(statistics.median, zip(*own, strict=True))) for name, own in runs.items()}
        first = medians["Shardwright"]
        for name, own in medians.items():
            wall = f"{own.seconds:.1f} | {own.seconds / first.seconds:.2f}"
            cpu = f"{own.cpu_seconds:.1f} | {own.cpu_seconds / first.cpu_seconds:.2f}"
            print(f"| {job.name} | {name} | {wall} | {cpu} | {own.megabytes:,.0f} |", flush=True)
    shutil.rmtree(output, ignore_errors=True)


if __name__ == "__main__":
    main()
