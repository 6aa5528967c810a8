"""`audit` beside imagededup, on real photographs with planted copies: python -m benchmarks.audit --images FOLDER

The photographs must all differ: any two of them that a program pairs count against it.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from itertools import combinations, product
from multiprocessing import Pool
from pathlib import Path

from PIL import Image, ImageEnhance, ImageOps

from benchmarks.measure import measure

HERE = Path(__file__).parent
SHARDWRIGHT = [sys.executable, "-m", "shardwright.pipeline"]
KINDS = ("resized", "stretched", "recompressed", "brightened", "mirrored", "combined")
Pair = frozenset[str]


def edited(image: Image.Image, kind: str, rng: random.Random) -> tuple[Image.Image, int]:
    """A copy, and the JPEG quality to save it with."""
    if kind in ("resized", "combined"):
        scale = rng.uniform(0.25, 0.8)
        size = max(16, round(image.width * scale)), max(16, round(image.height * scale))
        image = image.resize(size, rng.choice([Image.BILINEAR, Image.BICUBIC, Image.LANCZOS, Image.NEAREST]))
    if kind == "stretched":
        image = image.resize((224, 224), Image.BILINEAR)
    if kind in ("brightened", "combined"):
        image = ImageEnhance.Brightness(image).enhance(rng.uniform(1.05, 1.25))
    if kind in ("mirrored", "combined"):
        image = ImageOps.mirror(image)
    return image, rng.randint(15, 60) if kind in ("recompressed", "combined") else 90


def plant(number: int, photograph: Path, folder: Path, seed: int) -> tuple[Pair, str] | None:
    """Every fourth photograph gets a copy, in the test split."""
    (folder / (name := f"train/all/{number}.jpg")).write_bytes(photograph.read_bytes())
    if (number + seed) % 4:
        return None
    kind = KINDS[number // 4 % len(KINDS)]
    with Image.open(photograph) as image:
        copy, quality = edited(ImageOps.exif_transpose(image).convert("RGB"), kind, random.Random(f"{seed} {number}"))
    copy.save(folder / (copy_name := f"test/all/{number}.jpg"), quality=quality)
    return frozenset((name, copy_name)), kind


def cut_up(number: int, photograph: Path, small: Path, large: Path) -> None:
    """Twelve parts of each photograph make a larger set of real pictures. One of them gets a copy."""
    with Image.open(photograph) as image:
        image.draft("RGB", (384, 288))
        whole = image.convert("RGB").resize((384, 288), Image.BILINEAR)
    parts = [whole.crop((x, y, x + 96, y + 96)) for x, y in product(range(0, 384, 96), range(0, 288, 96))]
    for folder in (large,) if number % 10 else (large, small):
        for place, part in enumerate([*parts, ImageOps.mirror(parts[4])]):
            part.save(folder / f"train/all/{number}-{place}.jpg", quality=90)


def new_folder(path: Path, *splits: str) -> Path:
    for split in splits:
        (path / split / "all").mkdir(parents=True)
    return path


def built(images: Path, *options: str) -> Path:
    dataset = images.with_name(f"{images.name}-shards{len(options)}")
    measure([*SHARDWRIGHT, "build", images, dataset, *options])
    return dataset


def audit(dataset: Path) -> tuple[float, set[Pair], int]:
    """The seconds, every pair within every group, and the records."""
    output = dataset.with_name(f"{dataset.name}-audit")
    seconds = measure([*SHARDWRIGHT, "audit", dataset, output]).seconds
    found = json.loads((output / "audit.json").read_text())
    groups = [[each["filename"] for each in group] for group in found["near_duplicates"]]
    pairs = {frozenset(pair) for group in groups for pair in combinations(group, 2)}
    return seconds, pairs, sum(found["records"].values())


def imagededup(
    libraries: Path, images: Path, mode: str, planted: set[Pair], total: int
) -> tuple[float, set[Pair], int]:
    """With the threshold that, in hindsight, finds most within the allowance of false pairs."""
    listing = images.with_name("pairs.json")
    seconds = measure([sys.executable, HERE / "programs/run_imagededup.py", libraries, images, listing, mode]).seconds
    near = [(frozenset(pair), bits) for *pair, bits in json.loads(listing.read_text()) if pair[0] != pair[1]]
    within = [{pair for pair, bits in near if bits <= threshold} for threshold in range(17)]
    allowed = [pairs for pairs in within if len(pairs - planted) < total / 1000] or within[:1]
    return seconds, max(allowed, key=lambda pairs: len(pairs & planted)), total


def compare(photographs: list[Path], work: Path, libraries: Path, rounds: int, seed: int) -> None:
    images = new_folder(work / "photographs", "train", "test")
    with Pool() as pool:
        made = pool.starmap(plant, [(number, path, images, seed) for number, path in enumerate(photographs)])
    planted = dict(filter(None, made))
    total, dataset = len(photographs) + len(planted), built(images)
    programs: dict[str, Callable[[], tuple[float, set[Pair], int]]] = {
        "Shardwright": lambda: audit(dataset),
        "imagededup, tuned": lambda: imagededup(libraries, images, "tuned", set(planted), total),
        "imagededup, stock": lambda: imagededup(libraries, images, "stock", set(planted), total),
    }
    runs = [{name: run() for name, run in programs.items()} for _ in range(rounds)]  # in turns, so that noise is shared
    best = {name: min((each[name] for each in runs), key=lambda result: result[0]) for name in programs}
    best["Shardwright, padded to 224"] = audit(built(images, "--resize", "224", "--fit", "pad"))
    print(f"{len(photographs):,} photographs and {len(planted):,} planted copies; the best of {rounds} rounds\n")
    print("| Program | Found |", " | ".join(KINDS), "| False pairs | For each 1,000 | Seconds | Time over ours |")
    print("|---" * (6 + len(KINDS)) + "|")
    for name, (seconds, pairs, records) in best.items():
        found, false = Counter(planted[pair] for pair in pairs & planted.keys()), len(pairs - planted.keys())
        shares = (f"{found[kind] / list(planted.values()).count(kind):.0%}" for kind in KINDS)
        print(
            f"| {name} | {found.total() / len(planted):.1%} | {' | '.join(shares)} | {false} | "
            f"{1000 * false / records:.2f} | {seconds:.1f} | {seconds / best['Shardwright'][0]:.2f} |",
            flush=True,
        )


def tenfold(photographs: list[Path], work: Path, rounds: int) -> None:
    small, large = new_folder(work / "small", "train"), new_folder(work / "large", "train")
    with Pool() as pool:
        whole_tens = photographs[: len(photographs) // 10 * 10]
        pool.starmap(cut_up, [(number, path, small, large) for number, path in enumerate(whole_tens)])
    datasets = built(small), built(large)
    runs = [[audit(dataset) for dataset in datasets] for _ in range(rounds)]
    (few_seconds, _, few), (many_seconds, _, many) = (
        min(each, key=lambda run: run[0]) for each in zip(*runs, strict=True)
    )
    print(
        f"\nParts of those photographs: {few:,} in {few_seconds:.1f} s, and {many:,} in {many_seconds:.1f} s, "
        f"which is {many_seconds / few_seconds:.1f} times as long."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, required=True, help="A folder of a few thousand distinct JPEGs.")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0, help="Chooses the photographs that are copied, and the edits.")
    parser.add_argument("--only", choices=("compare", "tenfold"))
    parser.add_argument("--libraries", type=Path, default=Path(tempfile.gettempdir(), "shardwright-imagededup"))
    given = parser.parse_args()
    photographs = sorted(path for path in given.images.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if len(photographs) < 100:
        parser.error(f"{given.images} holds {len(photographs)} JPEGs. Give a folder of at least 100.")
    with tempfile.TemporaryDirectory() as work:
        if given.only != "tenfold":
            if not (given.libraries / "imagededup").is_dir():
                install = ["install", "-q", "--no-deps", "--target", given.libraries]
                requirements = HERE / "imagededup.requirements.txt"
                subprocess.run([sys.executable, "-m", "pip", *install, "-r", requirements], check=True)
            compare(photographs, Path(work), given.libraries, given.rounds, given.seed)
        if given.only != "compare":
            tenfold(photographs, Path(work), given.rounds)


if __name__ == "__main__":
    main()
