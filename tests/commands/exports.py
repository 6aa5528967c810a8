"""An export with every kind of label, and a build of what `extract` makes of it."""

import json
import shlex

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

import shardwright
from shardwright.commands.extract.result import extract_lines
from shardwright.features import keys
from tests import eager
from tests.containers.test_records import framed
from tests.helpers import make_files, photo, photo_bytes, saved

NAMES = ["7 up", "a, b", "=sum", "12", "#1: 'x'", "x.jpg", "void", "猫"]
IDS = [1, 2, 3, 5, 6, 7, 9, 10]
POINTS = ["nose", "left_ear", "right_ear"]


def make_export(folder):
    numbers, outline = range(24), [[4, 4, 30, 4, 4, 30]]
    objects = [
        {"id": n, "image_id": n, "category_id": IDS[n % 8], "bbox": [4, 4, 26, 26], "segmentation": outline}
        | {"keypoints": [6, 7.5, 2, 0, 0, 0, 9, n + 1, 1]}
        for n in numbers[:-1]
    ]
    document = {
        "images": [{"id": n, "file_name": f"{n}/frame.jpg", "video": n // 2, "lux": n / 4} for n in numbers],
        "annotations": objects,
        "categories": [{"id": id, "name": name, "keypoints": POINTS} for id, name in zip(IDS, NAMES, strict=True)],
    }
    rows = ({"file_name": f"{n}/frame.jpg", "label": NAMES[n % 8], "age": n / 2} for n in numbers)
    files = {f"data/images/{n}/frame.jpg": photo_bytes(n) for n in numbers}
    files |= {f"partners/{n}/frame.jpg": photo_bytes(50 + n) for n in numbers}
    files |= {f"painted/{n}/frame.png": _mask(n) for n in numbers}
    make_files(folder, {"data/coco.json": json.dumps(document), "labels.jsonl": "\n".join(map(json.dumps, rows))})
    return make_files(folder, files)


def _mask(number):
    """No mask has 255 beside a class other than the background, so that only a table can say what it means."""
    mask = np.zeros((36, 48), np.uint8)
    mask[:9, : 5 + number] = (1, 2, 255)[number % 3]
    return saved(Image.fromarray(mask), "PNG")


def make_rough_export(folder):
    """Has what YOLO cannot hold, and files whose names or formats Ultralytics would pass over."""
    ring = np.zeros((36, 48), np.uint8, order="F")
    ring[4:24, 4:24] = 1
    ring[9:15, 9:15] = 0
    runs = {"size": [36, 48], "counts": coco_mask.encode(ring)["counts"].decode()}
    square, piece = [4, 4, 24, 4, 24, 24, 4, 24], [30, 4, 40, 4, 40, 24]
    objects = [
        (0, {"segmentation": runs}),
        (0, {"segmentation": [square, piece], "bbox": [4, 4, 36, 20]}),
        (0, {"segmentation": runs, "iscrowd": 1}),
        (1, {"difficult": 1}),
        (1, {"segmentation": [piece], "bbox": [20, 4, 20, 20], "category_id": 1}),
        (2, {}),
        (3, {}),
        (4, {"segmentation": [[1, 1, 7, 1, 7, 7, 1, 7]], "bbox": [1, 1, 6, 6]}),
    ]
    files = {"classes.jpg": photo_bytes(0), "a.jfif": photo_bytes(1), "b.gif": saved(photo(2), "GIF")}
    files |= {"a.jpg.png": photo_bytes(3, format="PNG"), "small.jpg": photo_bytes(4, 9, 9)}
    usual = {"category_id": 3, "bbox": [4, 4, 20, 20], "segmentation": [square]}
    document = {
        "images": [{"id": id, "file_name": name} for id, name in enumerate(files)],
        "annotations": [usual | own | {"id": id, "image_id": image} for id, (image, own) in enumerate(objects)],
        "categories": [{"id": 1, "name": "no"}, {"id": 3, "name": "on"}],
    }
    return make_files(folder, files | {"coco.json": json.dumps(document)})


def third_party(folder):
    """One box reaches past the edge, one has no area, and one picture has an EXIF turn that its boxes do not follow."""
    (exif := Image.Exif())[274] = 6
    boxes = dict(zip(keys.BOX, ([0.5, 0.2], [0.25, 0.2], [1.2, 0.2], [0.5, 0.4]), strict=True))
    boxes |= {keys.CLASS_ID: [7, 2], keys.CLASS_TEXT: ["dog", "cat"]}
    files = {"turned.jpg": saved(photo(0), exif=exif), "rare.jpe": photo_bytes(1)}
    rows = [{"image/encoded": data, "image/filename": name, **boxes} for name, data in files.items()]
    return make_files(folder, {"train.tfrecord": framed(map(shardwright.to_example, rows))})


def rebuilt(result, output):
    """By the command that was printed."""
    (line,) = (line for line in extract_lines(result, 0) if "shardwright build" in line)
    _, *words = shlex.split(line[line.index("shardwright build") :])
    eager.command(*(output if word == "RECORDS" else word for word in words))
    return output


def contents(output, skipped=()):
    skipped = ("filename", "image/filename", "image/source_id", *skipped)

    def text(row):
        rounded = {k: v.round(4) if np.asarray(v).dtype.kind == "f" else v for k, v in row.items() if k not in skipped}
        return str(
            sorted((key, value.tolist() if hasattr(value, "tolist") else value) for key, value in rounded.items())
        )

    splits = shardwright.info(output).splits
    return {split: sorted(map(text, shardwright.read(output, split, decode=False))) for split in splits}
