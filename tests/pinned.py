"""Small builds whose order, splits, class ids and bytes must never change.

`python -m tests.pinned` records the builds that tests/fixtures/pinned.json lacks. The digests hold for the library
versions in requirements.txt.
"""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import pyarrow
import pyarrow.parquet

import shardwright
from tests.coco import coco_export
from tests.helpers import ROOT, make_files, photo, photo_bytes, raw_records, saved

PINS = ROOT / "tests/fixtures/pinned.json"
SPLIT = {"split": "train=0.6,validation=0.2,test=0.2"}


def folder(path):
    files = {f"{'abc'[n % 3]}/{n}.jpg": photo_bytes(n, 40 + n, 36) for n in range(9)}
    files |= {"a/palette.png": saved(photo(20).quantize(16), "PNG"), "b/grey.png": saved(photo(21).convert("L"), "PNG")}
    transparent = photo(22).convert("RGBA")
    transparent.putalpha(photo(23).convert("L"))
    return make_files(
        path, files | {"c/alpha.png": saved(transparent, "PNG"), "c/1.bmp": photo_bytes(24, format="BMP")}
    )


def table(path):
    rows = "".join(f"{n}.jpg,{'x|y' if n % 3 else 'z'},{n / 4},site {n % 2}\n" for n in range(10))
    return make_files(
        make_files(path, [f"{n}.jpg" for n in range(10)]), {"metadata.csv": f"file,tags,age,site\n{rows}"}
    )


def coco(path):
    return coco_export(path, 8)


def masks(path):
    files = {f"images/{n}.jpg": photo_bytes(n) for n in range(5)}
    levels = {n: photo(n).convert("L").point(lambda level: level // 90) for n in range(5)}
    return make_files(path, files | {f"masks/{n}.png": saved(mask, "PNG") for n, mask in levels.items()})


def zipped(path):
    return shutil.make_archive(path, "zip", folder(path))


def tarred(path):
    return shutil.make_archive(path, "gztar", folder(path))


def parquet(path):
    rows = [{"image": photo_bytes(n), "label": n % 3, "caption": f"picture {n}"} for n in range(10)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path.with_suffix(".parquet"))
    return path.with_suffix(".parquet")


BUILDS = {
    "folder": (folder, SPLIT),
    "stable": (folder, SPLIT | {"split_method": "stable", "seed": 7, "schema": "imagenet", "first_id": 1}),
    "tags": (table, SPLIT | {"label_type": "multi", "keep_columns": "age,site"}),
    "numbers": (table, {"label_column": "age", "rename": "image=pixels"}),
    "coco": (coco, SPLIT | {"targets": "instances,segmentation", "resize": 32, "augment": "flip,rotate", "copies": 2}),
    "masks": (masks, {"resize": "40x20", "augment": "shift"}),
    "augmented": (folder, SPLIT | {"resize": 24, "augment": "zoom,hue,noise", "copies": 2, "keep_original": True}),
    "zip": (zipped, SPLIT | {"compression": "gzip"}),
    "tar": (tarred, {"channels": 1}),
    "parquet": (parquet, SPLIT),
    "captions": (parquet, {"targets": "captions"}),
    "update": (folder, SPLIT | {"resize": 24, "update": True}),
    **{name: (folder, {"encoding": name, "resize": 16, "fit": "pad"}) for name in ("jpeg", "png", "raw", "tensor")},
}


def outcome(name, scratch, build):
    make, options = BUILDS[name]
    result = build(source := make(scratch / "in"), output := scratch / "out", **options)
    if options.get("update"):
        (source / "a/0.jpg").rename(source / "b/moved.jpg")
        make_files(source, {"b/1.jpg": photo_bytes(98), **{f"ant/{n}.jpg": photo_bytes(90 + n) for n in range(5)}})
        result = build(source, output, **options)
    records = {}
    for split in result.splits:
        rows = shardwright.read(output, split, decode=False)
        names = [next(value for key, value in row.items() if key.endswith("filename")).decode() for row in rows]
        stored = (record for shard in sorted(output.glob(f"{split}-*")) for record in raw_records(shard))
        records[split] = [f"{n} {hashlib.sha256(r).hexdigest()[:16]}" for n, r in zip(names, stored, strict=True)]
    return {"classes": result.classes, "records": records}


if __name__ == "__main__":
    pins = json.loads(PINS.read_text()) if PINS.exists() else {}
    for missing in [name for name in BUILDS if name not in pins]:
        with tempfile.TemporaryDirectory() as made:
            pins[missing] = outcome(missing, Path(made), shardwright.build)
    PINS.write_text(json.dumps(pins, indent=1) + "\n")
