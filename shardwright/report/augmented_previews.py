"""The report's rows of an image with its augmented copies."""

import contextlib

from msgspec.structs import replace

from shardwright.containers.example import parse_record
from shardwright.converting.convert import Conversion, convert_sample
from shardwright.core.counts import ConversionCounts
from shardwright.core.outcome import COPY
from shardwright.core.rejects import Reject
from shardwright.dataset.records import Record
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.images.thumbnails import Thumbnail


def augmented_previews(converted: ConversionCounts, job: BuildJob, plan: Plan) -> list[list[Thumbnail]]:
    """Each row is an image and its copies, made again exactly as they were written."""
    rows, conversion = [], Conversion(plan, job.options, job.source)
    for _, sample in converted.augmented_examples:
        row = []
        with contextlib.suppress(Reject):
            for copy in range(min(job.options.copies, 5) + 1):
                variant = tuple((name, copy if name == COPY else number) for name, number in sample.variant)
                record = convert_sample(replace(sample, variant=variant), None, conversion).record
                shown = Record(parse_record(record)[0], plan.features_of(sample.split)).thumbnail()
                row.append(shown._replace(label=f"copy {copy}", note="") if copy else shown._replace(label="original"))
            rows.append(row)
    return rows
