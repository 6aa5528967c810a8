"""A small input for each kind of record, with the options that build it."""

import json

import numpy as np
import tifffile
from imagecodecs import png_encode
from PIL import Image

from tests import eager, pinned
from tests.helpers import make_files, photo, photo_bytes, saved

FORMATS = ["arrayrecord", "webdataset", "parquet"]
ODD_PNGS = "odd PNGs"  # the one kind whose records differ between formats
ODD_NAMES = ["---", "# no", "<b>`x`|*y*", "yes", "007", "雪 豹", "a: [b"]


def mixed(path):
    """A few files are PNG or grey, a name is not UTF-8, and two splits have names of their own."""
    files = {f"{'ab'[n % 2]}/{n}.v1.jpg": photo_bytes(n, 40 + n, 36) for n in range(24)}
    files |= {"a/late.png": photo_bytes(30, format="PNG"), "b/grey.jpg": saved(photo(31).convert("L"))}
    return make_files(path, files | {"b/caf\udce9.jpg": photo_bytes(32), "a/large.jpg": photo_bytes(33, 400, 300)})


def odd_pngs(path):
    """A TFRecord dataset keeps their bytes."""
    deep = np.asarray(photo(1)).astype(np.uint16) * 256 + 128
    files = {
        "a/grey16.png": png_encode(deep[..., 0].copy()),
        "b/rgb16.png": png_encode(deep),
        "b/1.jpg": photo_bytes(4),
    }
    files |= {"a/palette.png": saved(photo(2).quantize(9), "PNG"), "b/bits.png": saved(photo(3).convert("1"), "PNG")}
    return make_files(path, files | {"a/opaque.png": saved(photo(5).convert("RGBA"), "PNG")})


def odd_names(path):
    return make_files(path, [f"{name}/{n}.jpg" for name in ODD_NAMES for n in range(2)])


def unlabelled(path):
    return make_files(path, [*(f"train/{'ab'[n % 2]}/{n}.jpg" for n in range(6)), "test/x.jpg", "test/y.jpg"])


def targets(path):
    rows = [
        {
            "file_name": f"{n}.jpg",
            "age": n + (n > 6) / 2,
            "sex": "fm"[n % 2],
            "tags": ["x", "y"][: n // 4],
            "at": [n, 0.5],
        }
        for n in range(10)
    ]
    make_files(path, [*(f"train/{row['file_name']}" for row in rows), "test/x.jpg", "test/y.jpg"])
    return make_files(path, {"train/metadata.jsonl": "\n".join(map(json.dumps, rows))})


CONVERSATIONS = [
    [{"from": "human", "value": "<image>\nWhat is 007?"}, {"from": "gpt", "value": " A “spy”, 雪豹 😀 a/b \\ \0"}],
    [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": ""}]}, {"content": "plain", "ok": True}],
    {"box": [1, 2.5, None], "score": 0.25, "id": 2**53 + 1, "inner": {}},
    [],
    "only text",
    None,
]


def conversations(path):
    """Three images have two rows each."""
    rows = [
        {"file_name": f"{n % 3}.jpg", "question": f' 00{n}\n=x, "y" ', "turns": turns}
        for n, turns in enumerate(CONVERSATIONS)
    ]
    make_files(path, [f"{n}.jpg" for n in range(3)])
    return make_files(path, {"metadata.jsonl": "\n".join(map(json.dumps, rows))})


def people(path):
    """With a background image, keypoints, a caption, and a test split without annotations."""
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 48, "height": 36} for n in range(8)]
    objects = [
        {
            "id": 10 * n + at,
            "image_id": n,
            "category_id": (1, 4)[at],
            "bbox": [3 + n, 2.5 + at, 20.25, 11],
            "segmentation": [[3 + n, 3, 23 + n, 3, 13 + n, 13]],
            "keypoints": [8 + n, 6, 2, 0, 0, 0],
        }
        for n in range(1, 8)
        for at in range(1 + n % 2)
    ]
    classes = [{"id": id, "name": name, "keypoints": ["nose", "tail"]} for id, name in ((1, "cat"), (4, "dog"))]
    files = {f"train/{n}.jpg": photo_bytes(n) for n in range(8)} | {f"test/{n}.jpg": photo_bytes(n) for n in (8, 9)}
    document = {"images": images, "annotations": objects, "categories": classes}
    return make_files(path, files | {"train/_annotations.coco.json": json.dumps(document)})


def scans(dtype, bands, sides=(20, 20, 20)):
    def make(path):
        for n, side in enumerate(sides):
            (path / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
            levels = np.random.default_rng(n).integers(-3000 if dtype != "uint16" else 0, 30000, (16, side, bands))
            pixels = (levels / 7 if dtype == "float32" else levels).astype(dtype)
            settings = {"planarconfig": "contig"} if bands > 1 else {}
            tifffile.imwrite(path / f"{'ab'[n % 2]}/{n}.tif", pixels.squeeze(), photometric="minisblack", **settings)
        return path

    return make


def pairs(path):
    depths = {n: np.random.default_rng(n).integers(0, 65535, (36, 48)).astype(np.uint16) for n in range(4)}
    files = {f"pairs/depth/{n}.png": saved(Image.fromarray(depth), "PNG") for n, depth in depths.items()}
    make_files(path.parent, files | {f"pairs/after/{n}.jpg": photo_bytes(n + 9) for n in depths})
    return make_files(path, {f"{n}.jpg": photo_bytes(n) for n in depths})


KINDS = {
    "classes": (mixed, {"split": "train=0.6,holdout=0.2,2020=0.2"}),
    "odd names": (odd_names, {"schema": "imagenet", "first_id": 1}),
    "unlabelled": (unlabelled, {}),
    "tags": (pinned.table, {"label_type": "multi", "keep_columns": "age,site"}),
    "numbers": (pinned.table, {"label_column": "age", "rename": "image=pixels"}),
    "targets": (targets, {"label_column": "age:float,sex:class,tags:multi,at:vector"}),
    "objects": (people, {"targets": "instances,keypoints,oriented-boxes,segmentation"}),
    "masks": (pinned.masks, {}),
    "captions": (pinned.parquet, {"targets": "captions"}),
    "conversations": (conversations, {"label_column": "question:text,turns:json", "each_row": True}),
    "raw": (pinned.folder, {"encoding": "raw", "resize": 16}),
    "raw of any size": (pinned.folder, {"encoding": "raw", "channels": 1}),
    "tensor": (pinned.folder, {"encoding": "tensor", "resize": 80}),
    "16-bit grey": (scans("uint16", 1), {"dtype": "uint16", "channels": 1}),
    "16-bit colour": (scans("uint16", 3), {"dtype": "uint16", "bands": "all"}),
    "13 signed bands in tiles": (scans("int16", 13), {"dtype": "int16", "bands": "all", "tile": 12}),
    "floats of any size": (scans("float32", 2, (20, 21, 22)), {"dtype": "float32", "bands": "all"}),
    "pairs": (pairs, {"labels_from": "none", "pair": "After={0}/pairs/after,depth_map={0}/pairs/depth"}),
}


def built(kind, folder, format, **more):
    make, options = (odd_pngs, {}) if kind == ODD_PNGS else KINDS[kind]
    folder.mkdir(exist_ok=True)
    source = next(folder.glob("in*"), None) or make(folder / "in")
    options = options | {"pair": options["pair"].format(folder).split(",")} if "pair" in options else options
    eager.build(source, folder / format, format=format, **{"num_shards": 2} | options | more)
    return folder / format
