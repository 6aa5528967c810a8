"""The report's rows of an image with its augmented copies."""

import contextlib

from msgspec.structs import replace

from shardwright.building.convert import Conversion, convert_sample
from shardwright.building.job import BuildJob
from shardwright.building.plan import Plan
from shardwright.containers.example import parse_record
from shardwright.core.counts import ConversionCounts
from shardwright.core.outcome import COPY
from shardwright.core.rejects import Reject, Rejected
from shardwright.dataset.records import Record
from shardwright.images.thumbnails import Thumbnail, thumbnail_of_file


def augmented_previews(converted: ConversionCounts, job: BuildJob, plan: Plan) -> list[list[Thumbnail]]:
    """Each row is a source file and its copies, made again exactly as they were written."""
    rows, conversion = [], Conversion(plan, job.options, job.source.root, job.source)
    samples = [sample for _, sample in converted.augmented_examples]
    for sample, data in zip(samples, job.source.read([each.file for each in samples], job.options), strict=True):
        if isinstance(data, Rejected):
            continue
        row = []
        with contextlib.suppress(Reject):
            row.append(Thumbnail(thumbnail_of_file(data), "original", sample.name))
        for copy in range(1, min(job.options.copies, 5) + 1):
            variant = tuple((name, copy if name == COPY else number) for name, number in sample.variant)
            record = convert_sample(replace(sample, variant=variant), data, conversion).record
            shown = Record(parse_record(record)[0], plan.features_of(sample.split)).thumbnail()
            row.append(shown._replace(label=f"copy {copy}", note=""))
        rows.append(row)
    return rows
