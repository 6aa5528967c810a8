"""--plan: what a build would come to, from the listing and a sample."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from operator import itemgetter

from shardwright.containers.compression import compressing
from shardwright.containers.framing import write_frame
from shardwright.containers.tfrecord import TFRecord
from shardwright.converting.convert import Conversion, EncodedRecord, convert_sample
from shardwright.converting.convert_part import count_image
from shardwright.converting.expand import expanders_of, variants_of, with_variants
from shardwright.converting.tiles_and_pages import records_of
from shardwright.core.counts import ConversionCounts, Duplicates
from shardwright.core.errors import ShardwrightError
from shardwright.core.hashing import hash64
from shardwright.core.outcome import PreviousEntry
from shardwright.core.rejects import Reason, Reject, Rejected
from shardwright.core.results import BuildResult
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.splits import split_order
from shardwright.core.tally import Tally, by_count, counter, listed
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.options.build import BuildOptions
from shardwright.report.warnings import findings, inferred
from shardwright.splitting.excluding import exclusion_warnings, is_listed

# Staging, sharding and reading back, per worker, roughly as an SSD and a server core do it.
_BYTES_PER_SECOND, _SECONDS_PER_RECORD, _START_SECONDS = 350e6, 60e-6, 1.5
_MOST_DIVIDED_BYTES = 50e6


@dataclass
class PlanCounts(Tally):
    images: Counter[str] = counter()
    records: Counter[str] = counter()
    class_images: Counter[tuple[str, str]] = counter()
    excluded: int = 0
    named_now: int = 0  # of those, the ones that this run's --exclude names
    left_out: Counter[str] = counter()
    reject_reasons: Counter[Reason] = counter()
    draw: list[tuple[int, Sample]] = listed(keep=100, key=itemgetter(0))

    @classmethod
    def of(cls, planned: Iterable[PlanItem], options: BuildOptions) -> "PlanCounts":
        counts, expanders = cls(), [] if options.divides_files else expanders_of(options)
        for each in planned:
            if isinstance(each, Sample):
                counts.images[each.split] += 1
                counts.class_images.update((each.split, name) for name in each.target.classes())
                variants = list(with_variants(each, variants_of(each, expanders))) if expanders else [each]
                counts.records[each.split] += len(variants)
                counts.draw.append((hash64(0, "sample", each.name), variants[-1]))
            elif isinstance(each, PreviousEntry):
                continue
            elif each.reason is Reason.EXCLUDED:
                counts.excluded += 1
                counts.named_now += is_listed(each)
            elif each.reason is Reason.LEFT_OUT:
                counts.left_out[each.detail] += 1
            else:
                counts.reject_reasons[each.reason] += 1
        return counts.trimmed()


class _Meter:
    size = 0

    def write(self, data: bytes, /) -> None:
        self.size += len(data)


def _tried(sample: list[Sample], job: BuildJob, conversion: Conversion) -> Iterator[Iterator[EncodedRecord]]:
    """The records of each, which raise Reject. Files that are divided take long, so fewer of them are tried."""

    def whole(each: Sample, data: bytes | Rejected) -> Iterator[EncodedRecord]:
        if isinstance(data, Rejected):
            raise Reject(data.reason, data.detail)
        yield convert_sample(each, data, conversion)

    def divided(each: Sample) -> Iterator[EncodedRecord]:
        with conversion.opened(each) as opened:
            yield from (made for _, made in records_of(each, opened, conversion))
            conversion.finish(each, opened)

    if not job.options.divides_files:
        return map(whole, sample, job.source.read([each.file for each in sample], job.options))
    before = accumulate((each.file.size for each in sample), initial=0)
    return (divided(each) for each, read in zip(sample, before, strict=False) if read < _MOST_DIVIDED_BYTES)


def _shard_count(records: int, record_bytes: float, options: BuildOptions) -> int:
    return options.num_shards or math.ceil(records / (options.shard_records or options.shard_size / record_bytes))


def estimate(planned: PlanCounts, plan: Plan, job: BuildJob, workers: int) -> BuildResult:
    options, plain, packed = job.options, _Meter(), _Meter()
    drawn, conversion = [each for _, each in planned.draw], Conversion(plan, options, job.source)
    times, tried, problems = list[float](), ConversionCounts(), list[str]()
    sample, made_in = list[Sample](), Counter[str]()
    with compressing(packed, options.compression) as stream:
        started = time.perf_counter()
        for each, made_of in zip(drawn, _tried(drawn, job, conversion), strict=False):
            sample.append(each)
            try:
                for number, made in enumerate(made_of):
                    write_frame(plain, made.record)
                    write_frame(stream, made.record)
                    if not number:
                        count_image(tried, each, made.outcome)
                    made_in[each.split] += 1
                    times.append(time.perf_counter() - started)
                    started = time.perf_counter()
            except Reject as reject:
                problems += [] if reject.reason.is_wanted else [f"{each.name}: {reject}"]
            started = time.perf_counter()
    if not times:
        example = f"For example, {problems[-1]}." if problems else "All of them are left out."
        raise ShardwrightError(f"None of {len(sample)} sampled images can be used. {example}")
    records = {name: planned.records[name] for name in sorted(planned.images, key=split_order)}
    for name in records if options.divides_files else ():
        files = sum(each.split == name for each in sample)
        records[name] = max(1, round(records[name] * (made_in[name] / files if files else len(times) / len(sample))))
    plain_bytes = sum(records.values()) * plain.size / len(times)
    splits = {
        name: {
            "records": number,
            "shards": min(number, _shard_count(number, plain.size / len(times), options)),
            "bytes": round(number * packed.size / len(times)),
        }
        for name, number in records.items()
    }
    bytes_in, bytes_out = plan.counts.bytes.total(), sum(split["bytes"] for split in splits.values())
    shards = sum(split["shards"] for split in splits.values())
    warm = times[1:] or times  # the first image pays for imports
    work = sum(records.values()) * (sum(warm) / len(warm) + _SECONDS_PER_RECORD) + plain_bytes / _BYTES_PER_SECOND
    # The parts that straddle two shards, and those of the shards in hand, exist twice. Only TFRecord frees the others.
    twice = shards * 32e6 + workers * bytes_out / shards if isinstance(job.container, TFRecord) else bytes_out
    counts = {
        split: (number, {name: n for (where, name), n in planned.class_images.items() if where == split})
        for split, number in records.items()
    }
    warnings = findings(plan, job, counts, tried.trimmed(), Duplicates())
    if problems:
        warnings.append(f"{len(problems)} of {len(sample)} sampled images would be rejected, such as {problems[-1]}.")
    warnings += exclusion_warnings(planned.named_now, job.inputs)
    ignored = plan.profile.seen.ignored
    return BuildResult(
        output=job.output.url,
        status="planned",
        found=plan.candidates + ignored.total(),
        written=planned.images.total(),
        rejected=planned.reject_reasons.total(),
        ignored=ignored.total() + planned.excluded + planned.left_out.total(),
        left_out=by_count(planned.left_out),
        excluded=planned.excluded,
        bytes_in=bytes_in,
        bytes_out=bytes_out,
        splits=splits,
        classes=plan.classes,
        targets=plan.features.described_targets(),
        reject_reasons=by_count(planned.reject_reasons),
        ignored_types=dict(ignored.most_common(20)),
        warnings=warnings,
        inferred=inferred(plan),
        estimate={
            "seconds": round(_START_SECONDS + work / workers, 1),
            "peak_disk_bytes": round(plain_bytes * (1 + options.divides_files) + min(bytes_out, twice)),
            "sample": len(sample),
        },
    )
