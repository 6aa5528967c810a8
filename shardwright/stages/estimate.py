"""--plan: what a build would come to, from the listing and a sample."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from shardwright.model.counts import Duplicates
from shardwright.model.errors import ShardwrightError
from shardwright.model.hashing import hash64
from shardwright.model.items import Item
from shardwright.model.names import split_order
from shardwright.model.rejects import Reject
from shardwright.model.results import BuildResult
from shardwright.model.tally import Tally, counter, listed
from shardwright.sources.fetching import fetch_all
from shardwright.stages.convert import MakeRecord
from shardwright.stages.findings import findings, growth_warning
from shardwright.stages.job import BuildJob
from shardwright.stages.labelling import class_names
from shardwright.stages.parts import to_picture
from shardwright.stages.plan import Plan
from shardwright.tfrecord.compression import compressing
from shardwright.tfrecord.framing import write_frame

# Staging, sharding and reading back, per worker, roughly as an SSD and a server core do it.
_BYTES_PER_SECOND, _SECONDS_PER_RECORD, _START_SECONDS = 350e6, 60e-6, 1.5


@dataclass
class PlanCounts(Tally):
    images: Counter[str] = counter()
    class_images: Counter[tuple[str, str]] = counter()
    sample: list[tuple[int, Item]] = listed(keep=100)

    @classmethod
    def of(cls, items: Iterable[Item]) -> "PlanCounts":
        preview = cls()
        for item in items:
            if not item.problem:
                preview.images[item.split] += 1
                preview.class_images.update((item.split, name) for name in class_names(item.label))
                preview.sample.append((hash64(0, "sample", item.name), item))
        return preview.trimmed()


class _Meter:
    size = 0

    def write(self, data: bytes, /) -> None:
        self.size += len(data)


def estimate(preview: PlanCounts, plan: Plan, job: BuildJob, make: MakeRecord, workers: int) -> BuildResult:
    options, plain, packed = job.options, _Meter(), _Meter()
    sample = [item._replace(copy=options.copy_numbers(item.split)[-1]) for _, item in preview.sample]
    times, read, problem = [], 0, ""
    with compressing(packed, options.compression) as stream:
        started = time.perf_counter()
        for item, data in fetch_all(sample, job.source.root, options):
            try:
                if isinstance(data, Reject):
                    raise data
                record = make(to_picture(item, job.source.root, plan, data)).record
                write_frame(plain, record)
                write_frame(stream, record)
                read += item.size
                times.append(time.perf_counter() - started)
            except Reject as reject:
                problem = f"{item.name}: {reject}"
            started = time.perf_counter()
    if not times:
        raise ShardwrightError(f"None of {len(sample)} sampled images can be used. For example, {problem}.")
    records = {
        name: preview.images[name] * len(options.copy_numbers(name)) for name in sorted(preview.images, key=split_order)
    }
    staged_bytes = sum(records.values()) * plain.size / len(times)
    splits = {
        name: {
            "records": number,
            "shards": min(
                number, options.num_shards or math.ceil(number * plain.size / len(times) / options.shard_size)
            ),
            "bytes": round(number * packed.size / len(times)),
        }
        for name, number in records.items()
    }
    bytes_in, bytes_out = plan.counts.bytes.total(), sum(split["bytes"] for split in splits.values())
    shards = sum(split["shards"] for split in splits.values())
    warm = times[1:] or times  # the first image pays for imports
    work = sum(records.values()) * (sum(warm) / len(warm) + _SECONDS_PER_RECORD) + staged_bytes / _BYTES_PER_SECOND
    counts = {
        split: (number, {name: n for (where, name), n in preview.class_images.items() if where == split})
        for split, number in records.items()
    }
    warnings = [
        growth_warning(read, plain.size, bytes_in, options),
        *findings(plan, options, counts, Duplicates()),
    ]
    if problem:
        warnings.append(
            f"{len(sample) - len(times)} of {len(sample)} sampled images would be rejected, such as {problem}."
        )
    ignored = plan.survey.seen.ignored
    return BuildResult(
        output=job.output.url,
        status="planned",
        found=plan.candidates + ignored.total(),
        written=preview.images.total(),
        rejected=plan.counts.reject_reasons.total(),
        ignored=ignored.total(),
        bytes_in=bytes_in,
        bytes_out=bytes_out,
        splits=splits,
        classes=plan.classes,
        reject_reasons=dict(plan.counts.reject_reasons.most_common()),
        ignored_types=dict(ignored.most_common(20)),
        warnings=list(filter(None, warnings)),
        estimate={
            "seconds": round(_START_SECONDS + work / workers, 1),
            # The parts that straddle two shards, and those of the shards in hand, exist twice.
            "peak_disk_bytes": round(staged_bytes + min(bytes_out, shards * 32e6 + workers * bytes_out / shards)),
            "sample": len(sample),
        },
    )
