"""One small input of each kind that `build` takes: a function gives its path, and the options that find and load it."""

import json

import numpy as np
import pyarrow
import pyarrow.parquet
from PIL import Image

from shardwright.images import tiff
from tests.building.test_deep import values
from tests.building.test_volumes import decathlon
from tests.coco import coco_export
from tests.helpers import make_files, photo, photo_bytes, saved
from tests.sources.made import tarred

COUNT = 6


def _photos(prefix="", size=(48, 36)):
    return {f"{prefix}{n}.jpg": photo_bytes(n, *size) for n in range(COUNT)}


def folders(root):
    turned = Image.Exif()
    turned[0x0112] = 6
    files = _photos("train/ant/", (200, 150)) | {
        "train/bee/a.png": photo_bytes(7, format="PNG"),
        "test/0.jpg": photo_bytes(9),
    }
    files["train/bee/turned.jpg"] = saved(photo(8, 192, 128), exif=turned)
    return make_files(root, files), {}, {}


def grey(root):
    return make_files(root, _photos("a/", (160, 160)) | {"b/1.jpg": photo_bytes(9)}), {}, {"channels": 1}


def _table(root, header, row):
    rows = "".join(f"{n}.jpg,{row(n)}\n" for n in range(COUNT))
    return make_files(root, _photos() | {"metadata.csv": f"file,{header}\n{rows}"})


def targets(root):
    source = _table(
        root, "kind,height,sex,site,note", lambda n: f"k{n % 2},{n}.5,{'mf'[n % 2] * (n != 3)},s{n // 2},n {n}"
    )
    options = {
        "label_column": "kind:class,height:float,sex:class,note:text",
        "keep_columns": "site",
        "split_group": "site",
    }
    return source, options, {}


def tags(root):
    return _table(root, "tags", lambda n: f"a b{n % 2}"), {"label_type": "multi"}, {}


def numbers(root):
    return _table(root, "age", lambda n: n / 3), {"label_type": "float"}, {}


def rows(root):
    table = "".join(f"{n % COUNT}.jpg,is it {n}?,{'yn'[n % 2]}\n" for n in range(2 * COUNT - 1))
    source = make_files(root, _photos() | {"metadata.csv": f"file,question,answer\n{table}"})
    return source, {"label_column": "question:text,answer:class", "each_row": True}, {}


def captions(root):
    return _table(root, "caption", lambda n: f"a photograph {n}"), {"targets": "captions"}, {}


def instances(root):
    return coco_export(root, COUNT), {"targets": "boxes,instances,segmentation"}, {}


def keypoints(root):
    path = coco_export(root, COUNT) / "train/_annotations.coco.json"
    document = json.loads(path.read_text())
    for each in document["annotations"]:
        each |= {"keypoints": [14, 10, 2, 28, 12, 2], "area": 170}
    for each in document["categories"]:
        each["keypoints"] = ["left_eye", "right_eye"]
    path.write_text(json.dumps(document))
    return root, {"targets": "boxes,keypoints"}, {}


def yolo(root):
    labels = {f"labels/train/{n}.txt": f"{n % 2} 0.4 0.5 0.3 0.4\n0 0.8 0.2 0.1 0.2\n" for n in range(COUNT)}
    return make_files(root, _photos("images/train/") | labels | {"data.yaml": "names: [ant, bee]\n"}), {}, {}


def _mask(number):
    mask = np.zeros((36, 48), np.uint8)
    mask[5:20, 4 + number : 22] = 1 + number % 2
    return saved(Image.fromarray(mask), "PNG")


def masks(root):
    make_files(root, _photos("images/") | {f"masks/{n}.png": _mask(n) for n in range(COUNT)})
    return root / "images", {"annotations": str(root / "masks")}, {}


def pairs(root):
    depths = {f"depth/{n}.tif": tiff.encode(values(n, "float32", 1, (18, 24))[None]) for n in range(COUNT)}
    make_files(root, _photos("rgb/") | depths | {f"map/{n}.png": _mask(n) for n in range(COUNT)})
    return root / "rgb", {"pair": [f"depth={root}/depth", f"map={root}/map"], "labels_from": "none"}, {}


def deep(root):
    files = {f"{n % 2}/{n}.tif": tiff.encode(values(n, "int16", 5, (36, 48))[None]) for n in range(COUNT)}
    return make_files(root, files), {}, {"dtype": "int16", "bands": "all"}


def pages(root):
    def stack(number):
        return saved(photo(number), "TIFF", save_all=True, append_images=[photo(number + 9), photo(number + 19)])

    return make_files(root, {f"{n % 2}/{n}.tif": stack(n) for n in range(4)}), {}, {"pages": "each"}


def band_files(root):
    names = [f"{n % 2}/s{n}_B0{band}.tif" for n in range(4) for band in (2, 3)]
    make_files(root, {name: tiff.encode(values(at, "int16", 1, (36, 48))[None]) for at, name in enumerate(names)})
    return f"{root}/{{label}}/{{scene}}_{{band}}.tif", {}, {"dtype": "int16"}


def volumes(root):
    return decathlon(root), {"pages": "each", "dtype": "int16"}, {}


def archives(root):
    files = {"a.tar.gz": tarred(_photos("ant/"), "gz"), "more/bee/9.jpg": photo_bytes(9)}
    return [make_files(root, files) / "a.tar.gz", root / "more"], {}, {}


def parquet(root):
    root.mkdir()
    table = {"image": list(_photos().values()), "label": [n % 2 for n in range(COUNT)]}
    pyarrow.parquet.write_table(pyarrow.table(table), root / "rows.parquet")
    return root, {}, {}


KINDS = [
    folders, grey, targets, tags, numbers, rows, captions, instances, keypoints, yolo, masks, pairs, deep, pages,
    archives, parquet,
]  # fmt: skip
ANNOTATED = (instances, keypoints, yolo, masks)
