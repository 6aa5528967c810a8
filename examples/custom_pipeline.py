"""Shardwright's transforms among your own, ending in a verified dataset.

python examples/custom_pipeline.py demo/images demo/custom [Beam options]
"""

import sys

import apache_beam as beam

from shardwright.transforms import AugmentImages, FindImages, LoadImages, ResizeImages, ToExamples, WriteShards

images, output, *beam_args = sys.argv[1:]

# Beam's default runner would first try to download another one.
with beam.Pipeline(argv=["--runner=FnApiRunner", *beam_args]) as pipeline:
    (
        pipeline
        | FindImages(images, split={"train": 0.8, "test": 0.2})
        | LoadImages()
        | "Drop thumbnails" >> beam.Filter(lambda picture: min(picture.width, picture.height) >= 64)
        | ResizeImages(64)
        | AugmentImages("flip,rotate=10", copies=2)
        | ToExamples()
        | WriteShards(output, overwrite=True)
    )
