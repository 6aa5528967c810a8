"""Shardwright's transforms among your own, ending in a verified dataset.

python examples/custom_pipeline.py demo/images demo/custom [Beam options]
"""

import json
import sys

import apache_beam as beam
import numpy as np
from apache_beam.options.pipeline_options import PipelineOptions

from shardwright.transforms import (
    AugmentImages,
    EncodeImages,
    FindImages,
    LoadImages,
    ResizeImages,
    ToExamples,
    WriteShards,
)

SPLITS = {"train": 0.8, "test": 0.2}  # an input's own validation folder would need its name here too


def sometimes_invert(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return 255 - pixels if rng.random() < 0.2 else pixels


def run(input: str, output: str, beam_args: list[str]) -> None:
    # Beam's default runner would first try to download another one.
    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *beam_args])) as pipeline:
        files, unlabelled = pipeline | FindImages(input, split=SPLITS)
        pictures, broken = files | LoadImages()
        encoded = (
            pictures
            | "Drop thumbnails" >> beam.Filter(lambda picture: min(picture.width, picture.height) >= 64)
            | ResizeImages(64)
            | AugmentImages(["flip,rotate=10", sometimes_invert], copies=2)
            | EncodeImages("jpeg", quality=90)
        )
        parts = encoded | beam.Partition(lambda picture, _: list(SPLITS).index(picture.split), len(SPLITS))
        examples = {split: part | split >> ToExamples() for split, part in zip(SPLITS, parts, strict=True)}
        examples | WriteShards(output, shard_size="100MB", overwrite=True)
        rejects = (unlabelled, broken) | beam.Flatten() | beam.Map(json.dumps)
        rejects | beam.io.WriteToText(f"{output}-rejects", ".jsonl")


if __name__ == "__main__":
    run(sys.argv[1], sys.argv[2], sys.argv[3:])
