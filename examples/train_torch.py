"""Trains a small classifier or detector with PyTorch, whichever the dataset is for.

    python examples/train_torch.py demo/dataset
    torchrun --nproc-per-node 2 examples/train_torch.py demo/dataset

The dataset needs a train and a validation split.
"""

import argparse
import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, RandomSampler, WeightedRandomSampler
from torchvision import tv_tensors
from torchvision.models.detection import FCOS
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import box_iou
from torchvision.transforms import v2

import shardwright

SIDE, CHANNELS, BATCH_SIZE = 64, 32, 16
RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
TO_TENSOR = [v2.RGB(), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


def backbone() -> nn.Module:
    layers = []
    for channels, stride in ((3, 2), (CHANNELS, 2), (CHANNELS, 2), (CHANNELS, 1)):
        layers += [nn.Conv2d(channels, CHANNELS, 3, stride, 1), nn.GroupNorm(4, CHANNELS), nn.ReLU()]
    network = nn.Sequential(*layers)
    network.out_channels = CHANNELS
    return network


def fit(model: nn.Module, loader: DataLoader, loss_of: Callable[[nn.Module, Any], torch.Tensor], epochs: int) -> None:
    shared = nn.parallel.DistributedDataParallel(model) if RANKS > 1 else model
    optimizer = torch.optim.AdamW(shared.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, total_steps=epochs * len(loader))
    for epoch in range(1, epochs + 1):
        total = 0.0
        for batch in loader:
            loss = loss_of(shared, batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item()
        if RANK == 0:
            print(f"Epoch {epoch}: loss {total / len(loader):.3f}")
    model.eval()


def image_and_label(record: dict[str, Any]) -> tuple[torch.Tensor, int]:
    return record["image"], record["label"]


def train_classifier(path: str, classes: int, epochs: int, workers: int) -> str:
    read = functools.partial(shardwright.read, path, pil=True, transform_record=image_and_label)
    augment = v2.Compose([v2.RandomResizedCrop(SIDE, scale=(0.7, 1)), v2.RandomHorizontalFlip(), *TO_TENSOR])
    training = read("train", transform=augment)
    validation = read("validation", resize=SIDE, transform=v2.Compose(TO_TENSOR))

    # Each class is drawn equally often, and each rank draws its share of an epoch.
    weights = 1 / np.bincount(training.labels)[training.labels]
    sampler = WeightedRandomSampler(weights, len(training) // RANKS)
    loader = DataLoader(training, BATCH_SIZE, sampler=sampler, num_workers=workers, collate_fn=training.collate)
    model = nn.Sequential(backbone(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(CHANNELS, classes))
    fit(model, loader, lambda model, batch: nn.functional.cross_entropy(model(batch[0]), batch[1]), epochs)

    with torch.no_grad():
        batches = DataLoader(validation, BATCH_SIZE, collate_fn=validation.collate)
        right = sum((model(images).argmax(1) == labels).sum().item() for images, labels in batches)
    return f"Validation accuracy: {right / len(validation):.0%}"


def image_and_objects(transform: v2.Transform, record: dict[str, Any]) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    """Moves the boxes with their image. A crowd is a region of many objects, and none to learn."""
    image, is_single = record["image/encoded"], record["image/object/is_crowd"] == 0
    shares = np.stack([record[f"image/object/bbox/{edge}"] for edge in ("xmin", "ymin", "xmax", "ymax")], axis=1)
    pixels = shares[is_single] * np.float32(image.size * 2)
    boxes = tv_tensors.BoundingBoxes(pixels, format="XYXY", canvas_size=(image.height, image.width))
    labels = torch.from_numpy(record["image/object/class/label"][is_single])
    return transform(image, {"boxes": boxes, "labels": labels})


def unpadded(objects: dict[str, torch.Tensor]) -> list[dict[str, torch.Tensor]]:
    """torchvision's detectors take a dict for each image. `collate` pads with -1."""
    pairs = zip(objects["boxes"], objects["labels"], strict=True)
    return [{"boxes": boxes[labels >= 0], "labels": labels[labels >= 0]} for boxes, labels in pairs]


def train_detector(path: str, classes: int, epochs: int, workers: int) -> str:
    def read(split: str, *moves: v2.Transform) -> Any:
        transform = v2.Compose([*moves, *TO_TENSOR, v2.SanitizeBoundingBoxes()])
        return shardwright.read(path, split, pil=True, transform_record=functools.partial(image_and_objects, transform))

    training = read("train", v2.RandomResizedCrop(SIDE, scale=(0.7, 1)), v2.RandomHorizontalFlip())
    validation = read("validation", v2.Resize((SIDE, SIDE)))

    sampler = RandomSampler(training, num_samples=len(training) // RANKS)
    loader = DataLoader(training, BATCH_SIZE, sampler=sampler, num_workers=workers, collate_fn=training.collate)
    anchors = AnchorGenerator(sizes=((8,),), aspect_ratios=((1.0,),))
    model = FCOS(backbone(), classes, min_size=SIDE, max_size=SIDE, anchor_generator=anchors)
    fit(model, loader, lambda model, batch: sum(model(list(batch[0]), unpadded(batch[1])).values()), epochs)

    found = total = 0
    with torch.no_grad():
        for images, objects in DataLoader(validation, BATCH_SIZE, collate_fn=validation.collate):
            for guess, truth in zip(model(list(images)), unpadded(objects), strict=True):
                best = slice(len(truth["labels"]))  # as many guesses as there are objects
                overlaps = box_iou(truth["boxes"], guess["boxes"][best]) > 0.5
                found += (overlaps & (truth["labels"][:, None] == guess["labels"][best])).any(1).sum().item()
                total += len(truth["labels"])
    return f"Validation objects found: {found / max(1, total):.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()

    target = next(iter(shardwright.info(arguments.dataset).targets.values()), None)
    if not target or target.type not in ("class", "objects"):
        parser.error("the dataset has neither boxes nor a class for each image")
    if RANKS > 1:
        distributed.init_process_group("gloo")
    torch.manual_seed(RANK)
    train = train_detector if target.type == "objects" else train_classifier
    score = train(arguments.dataset, target.size, arguments.epochs, arguments.workers)
    if RANK == 0:
        print(score)
    if RANKS > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
