"""The stages of a build, called as plain functions: milliseconds where a job takes a second."""

import functools
from types import SimpleNamespace

import numpy as np
from msgspec.structs import replace

from shardwright.labels import matching
from shardwright.model.options.build import BuildOptions
from shardwright.model.rejects import Rejected
from shardwright.model.sample import Sample
from shardwright.stages import listing
from shardwright.stages.class_findings import class_findings
from shardwright.stages.inferred import inferred
from shardwright.stages.inputs import Inputs
from shardwright.stages.job import BuildJob
from shardwright.stages.labelling import assign_labels, set_aside
from shardwright.stages.listing_counts import ListingCounts
from shardwright.stages.plan import ClassCounts, make_plan
from shardwright.stages.survey import conclude
from shardwright.storage import folder_at
from shardwright.transforms.convert import RecordChain


class Dry:
    def __init__(self, source, **options):
        self.options = BuildOptions.of(options)
        inputs = Inputs.at(source, None, self.options, ())
        tasks = [branch for task in listing.list_top(b"", inputs) for branch in listing.list_branches(task, inputs)]
        found = [item for task in tasks for batch in listing.list_rest(task, inputs) for item in batch]
        found = list(set_aside(listing.match_rest(matching.match_paths(found), inputs)))
        survey = conclude(ListingCounts.of(found), inputs.source, self.options, inputs.classes())
        planned = list(assign_labels(found, survey, self.options))
        self.plan = make_plan(ClassCounts.of(planned), survey, self.options)
        self.job = BuildJob(output=folder_at("/nowhere"), options=self.options, inputs=inputs)
        self.samples = {each.name: each for each in planned if isinstance(each, Sample)}
        self.rejects = {each.name: each.message for each in planned if isinstance(each, Rejected)}
        self.classes, self.inferred = self.plan.classes, inferred(self.plan, self.options)
        self.warnings = "\n".join([*survey.warnings, *class_findings(self.plan, self.job)])
        self.labels = {name: (sample.split, str(sample.target)) for name, sample in self.samples.items()}

    def record(self, name, copy=0):
        """Its features as TensorFlow parses them, with the prefix image/object/ left off."""
        import tensorflow as tf

        sample = replace(self.samples[name], copy=copy)
        (data,) = self.job.source.read([sample.file], self.options)
        made = RecordChain(self.job, self.plan)(sample, data)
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
            dropped=[(each.name, each.reason) for each in made.outcome.placed.dropped] if made.outcome.placed else [],
            concerns=[each.finding for each in made.outcome.placed.concerns] if made.outcome.placed else [],
        )
