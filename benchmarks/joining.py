"""Builds with a file for each image: python -m benchmarks.joining FOLDER [--images N] [--trees OLD NEW]

The images are tiny, so that listing, joining and parsing are most of the work. Each tree is a checkout to compare.
"""

import argparse
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

# The launcher reports on itself. Its workers are its children, and have ended by then.
LAUNCHER = """
import json, resource, sys
from shardwright.pipeline import cli
assert cli.main(sys.argv[1:]) == 0
own, workers = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
print(json.dumps([[each.ru_utime + each.ru_stime, each.ru_maxrss / 1000] for each in (own, workers)]))
"""


def encoded(pixels: np.ndarray, format: str) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), format)
    return file.getvalue()


def files_of(kind: str, number: int, photo: bytes, mask: bytes) -> dict[str, bytes]:
    split, name = "val" if number % 10 == 0 else "train", f"{number:08d}"
    photo += name.encode()  # no two are duplicates
    if kind == "folders":
        return {f"{split}/class{number % 7}/{name}.jpg": photo}
    if kind == "masks":
        return {f"images/{split}/{name}.jpg": photo, f"masks/{split}/{name}.png": mask}
    boxes = "".join(f"{(number + at) % 80} 0.{at + 2} 0.5 0.2 0.3\n" for at in range(5))
    return {f"images/{split}/{name}.jpg": photo, f"labels/{split}/{name}.txt": boxes.encode()}


def write(folder: Path, kind: str, images: int) -> None:
    random = np.random.default_rng(0)
    photo = encoded(random.integers(0, 256, (32, 32, 3), np.uint8), "JPEG")
    mask = encoded(random.integers(0, 3, (4, 4), np.uint8).repeat(8, 0).repeat(8, 1), "PNG")
    for number in range(images):
        for name, data in files_of(kind, number, photo, mask).items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    if kind == "yolo":
        (folder / "classes.txt").write_text("".join(f"thing{number}\n" for number in range(80)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=50_000)
    parser.add_argument("--kinds", nargs="+", default=["yolo", "masks", "folders"])
    parser.add_argument("--trees", nargs="+", type=Path, default=[Path(__file__).parents[1]])
    parser.add_argument("--plan", action="store_true", help="stop before converting")
    given = parser.parse_args()
    print("| Input | Tree | Launcher CPU s | Launcher peak MB | Workers' CPU s | Largest worker MB |")
    print("|---|---|---|---|---|---|")
    for kind in given.kinds:
        if not (source := given.folder.resolve() / f"{kind}-{given.images}").exists():
            write(source, kind, given.images)
        for tree in map(Path.resolve, given.trees):
            command = ["build", source, source.parent / "out", "--overwrite", *(["--plan"] if given.plan else [])]
            own = os.environ | {"PYTHONPATH": str(tree)}
            printed = subprocess.check_output([sys.executable, "-c", LAUNCHER, *command], cwd=tree, env=own, text=True)
            figures = (f"{seconds:.1f} | {size:.0f}" for seconds, size in json.loads(printed.splitlines()[-1]))
            print(f"| {kind} | {tree.name} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
