"""Drawn pictures with corners to align, and a model of colour histograms that needs no download."""

import shutil
from unittest import mock

import numpy as np
from PIL import Image, ImageDraw

from shardwright import pipeline
from shardwright.commands.audit.model.loading import Model, find_model
from shardwright.commands.audit.options import RECOMMENDED_MODEL
from tests import eager

BACKDROPS = {"discs": (200, 60, 60), "tiles": (60, 200, 60), "wires": (60, 60, 200)}
audit = eager._eagerly("audit")


def scene(kind, seed, size=(128, 96)):
    rng, image = np.random.default_rng(seed), Image.new("RGB", size, BACKDROPS[kind])
    pen, colours = ImageDraw.Draw(image), rng.integers(0, 256, (5, 3)).tolist()
    draw = {"discs": pen.ellipse, "tiles": pen.rectangle, "wires": lambda box, fill: pen.line(box, fill, 3)}[kind]
    for number in range(45):
        corner = rng.integers(-5, size)
        sides = rng.integers(-40, 40, 2) if kind == "wires" else rng.integers(6, 20, 2)
        draw([*corner.tolist(), *(corner + sides).tolist()], fill=tuple(colours[number % 5]))
    return image


def scenes(each=20):
    return {
        f"train/{kind}/{number}.jpg": scene(kind, 100 * position + number)
        for position, kind in enumerate(BACKDROPS)
        for number in range(each)
    }


def cropped(image):
    return image.crop((0.15 * image.width, 0.05 * image.height, 0.95 * image.width, 0.85 * image.height))


class Histograms(Model):
    def load(self, is_own_process):
        def embed(squares):
            bins = (squares // 43 @ [36, 6, 1]).reshape(len(squares), -1)
            return np.sqrt([np.bincount(each, minlength=216) / len(each) for each in bins])

        return embed


def with_histograms(path, output, job=audit, digest="one", **options):
    model = Histograms("histograms", None, "", digest, 32, (), ())
    with mock.patch("shardwright.commands.audit.model.loading.find_model", return_value=model):
        return job(path, output, model="histograms", **options)


def on_a_runner(path, output, **options):
    return with_histograms(path, output, pipeline.audit, **options)


def embedding_of_a_pattern(folder):
    """Loads the model from a copy of its files."""
    from huggingface_hub import snapshot_download

    shutil.copytree(snapshot_download(RECOMMENDED_MODEL, allow_patterns=["*.json", "*.safetensors"]), folder)
    down, across = np.indices((112, 112))
    pattern = np.stack([2 * across, 2 * down, 255 * ((across // 16 + down // 16) % 2)], -1).astype(np.uint8)
    return find_model(str(folder), ()).load(is_own_process=True)(pattern[None])[0, ::64]
