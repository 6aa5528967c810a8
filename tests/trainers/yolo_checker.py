"""Runs in the trainers' environment: yolo_checker.py JOBS.json

Has Ultralytics open each folder as a training run would, and writes down what it kept and what it complained of.
"""

import json
import sys
from pathlib import Path

import numpy as np
from ultralytics.cfg import get_cfg
from ultralytics.data.dataset import ClassificationDataset, SemanticDataset, YOLODataset
from ultralytics.data.utils import check_cls_dataset, check_det_dataset, img2label_paths, verify_image_label


def classes_in(path, key):
    data = check_cls_dataset(path)
    dataset = ClassificationDataset(str(data[key]), get_cfg(), names=data["names"])
    return {"images": len(dataset), "names": sorted(data["names"][dataset[at]["cls"]] for at in range(len(dataset)))}


def masks_in(path, key):
    data = check_det_dataset(path, autodownload=False)
    dataset = SemanticDataset(img_path=data[key], data=data, task="semantic", imgsz=64, augment=False, hyp=get_cfg())
    values = {int(value) for at in range(len(dataset)) for value in np.unique(dataset[at]["semantic_mask"])}
    return {"images": len(dataset), "values": sorted(values)}


def objects_in(path, key, task):
    data = check_det_dataset(path, autodownload=False)
    dataset = YOLODataset(img_path=data[key], data=data, task=task, imgsz=64, augment=True, hyp=get_cfg())
    for at in range(len(dataset)):  # through the mosaics and flips of training
        dataset[at]
    folders = data[key] if isinstance(data[key], list) else [data[key]]
    images = [str(file) for folder in folders for file in Path(folder).iterdir()]
    settings = "", task == "pose", data["nc"], *data.get("kpt_shape", (0, 0)), False
    verdicts = [verify_image_label((*pair, *settings)) for pair in zip(images, img2label_paths(images), strict=True)]
    objects = [
        [data["names"][int(id)], *box.tolist()]
        for labels in dataset.labels
        for id, box in zip(labels["cls"][:, 0], labels["bboxes"], strict=True)
    ]
    complaints = [verdict[-1] or "no labels" for verdict in verdicts if verdict[-1] or not verdict[6]]
    return {"images": len(dataset), "objects": objects, "complaints": complaints}


def opened(path, key, task):
    if task == "classify":
        return classes_in(path, key)
    return masks_in(path, key) if task == "semantic" else objects_in(path, key, task)


jobs = json.loads(Path(sys.argv[1]).read_text())
found = {name: {key: opened(path, key, task) for key in ("train", "val")} for name, (path, task) in jobs.items()}
Path("found.json").write_text(json.dumps(found))
