"""A build as far as its labels, and single records of it on demand."""

import functools
from types import SimpleNamespace

import numpy as np
from msgspec.structs import replace

from shardwright.converting.convert import Conversion, convert_sample
from shardwright.core.outcome import COPY
from shardwright.core.rejects import Rejected
from shardwright.core.sample import Sample
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.job import BuildJob
from shardwright.options.build import BuildOptions
from shardwright.report.warnings import class_findings, inferred
from shardwright.storage import folder_at
from tests import eager


class Dry:
    def __init__(self, source, **options):
        self.options = BuildOptions.of(options)
        inputs = Inputs.at(source, None, self.options, ())
        planned, self.plan = eager.labelled(inputs)
        self.job = BuildJob(output=folder_at("/nowhere"), options=self.options, inputs=inputs)
        self.samples = {each.name: each for each in planned if isinstance(each, Sample)}
        self.rejects = {each.name: each.message for each in planned if isinstance(each, Rejected)}
        self.classes, self.inferred = self.plan.classes, inferred(self.plan)
        self.warnings = "\n".join([*self.plan.profile.warnings, *class_findings(self.plan, self.job)])
        self.labels = {name: (sample.split, str(sample.target)) for name, sample in self.samples.items()}

    def record(self, name, copy=0):
        """Its features as TensorFlow parses them, with the prefix image/object/ left off."""
        import tensorflow as tf

        sample = replace(self.samples[name], variant=((COPY, copy),) if copy else ())
        (data,) = self.job.source.read([sample.file], self.options)
        made = convert_sample(sample, data, Conversion(self.plan, self.options, self.job.source))
        features = tf.train.Example.FromString(made.record).features.feature
        values = {
            key.removeprefix("image/object/"): list(getattr(f, f.WhichOneof("kind")).value)
            for key, f in features.items()
        }
        size = (made.outcome.width, made.outcome.height)
        boxes = np.array([values.get(f"bbox/{side}", []) for side in ("xmin", "ymin", "xmax", "ymax")]).T * (size * 2)
        decode = functools.partial(tf.io.decode_image, expand_animations=False)
        return SimpleNamespace(
            values=values,
            boxes=boxes.round(3).tolist(),
            names=[text.decode() for text in values.get("class/text", [])],
            pixels=decode(values["image/encoded"][0], 3).numpy() if "image/encoded" in values else None,
            masks=[
                decode(mask, 1).numpy()[..., 0]
                for mask in values.get("mask", values.get("image/segmentation/class/encoded", []))
            ],
            dropped=[(each.name, each.reason) for each in made.outcome.annotations.dropped]
            if made.outcome.annotations
            else [],
        )
