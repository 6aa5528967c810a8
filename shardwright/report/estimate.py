"""--plan: what a build would come to, from the listing and a sample."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from operator import itemgetter

from shardwright.containers.compression import compressing
from shardwright.containers.framing import write_frame
from shardwright.containers.tfrecord import TFRecord
from shardwright.converting.convert import Conversion, EncodedRecord, convert_sample
from shardwright.converting.convert_part import count_image
from shardwright.converting.expand import expanders_of, needs_files, variants_of, with_variants
from shardwright.converting.rejects import counted_rejects
from shardwright.converting.table_rows import records_of_rows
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
from shardwright.core.text import count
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
        counts, expanders = cls(), [] if needs_files(options) else expanders_of(options)
        for each in planned:
            if isinstance(each, Sample):
                counts.images[each.split] += 1
                counts.class_images.update((each.split, name) for name in each.classes())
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


def tried_records(sample: list[Sample], job: BuildJob, conversion: Conversion) -> Iterator[Iterator[EncodedRecord]]:
    """The records of each, which raise Reject. Files that are divided take long, so fewer of them are tried."""

    def whole(each: Sample, data: bytes | Rejected) -> Iterator[EncodedRecord]:
        if isinstance(data, Rejected):
            raise Reject(data.reason, data.detail)
        yield convert_sample(each, data, conversion)

    def divided(each: Sample) -> Iterator[EncodedRecord]:
        if conversion.options.each_row:
            yield from (made for _, made in records_of_rows(each, None, conversion))
            return
        with conversion.opener.opened(each) as opened:
            yield from (made for _, made in records_of(each, opened, conversion))
            opened.finish()

    if not conversion.needs_files:
        return map(whole, sample, job.source.read([each.file for each in sample], job.options))
    before = accumulate((each.file.size for each in sample), initial=0)
    return (divided(each) for each, read in zip(sample, before, strict=False) if read < _MOST_DIVIDED_BYTES)


def _shard_count(records: int, record_bytes: float, options: BuildOptions) -> int:
    return options.num_shards or math.ceil(records / (options.shard_records or options.shard_size / record_bytes))


@dataclass
class _Trial:
    """What converting some of the images showed."""

    files: Counter[str] = field(default_factory=Counter)  # by split
    records: Counter[str] = field(default_factory=Counter)
    seconds: list[float] = field(default_factory=list)  # for each record
    plain: _Meter = field(default_factory=_Meter)
    packed: _Meter = field(default_factory=_Meter)
    counts: ConversionCounts = field(default_factory=ConversionCounts)
    problems: list[str] = field(default_factory=list)

    @property
    def plain_size(self) -> float:
        """Of one record."""
        return self.plain.size / self.records.total()

    def records_per_file(self, split: str) -> float:
        if self.files[split]:
            return self.records[split] / self.files[split]
        return self.records.total() / self.files.total()


def _trial(drawn: list[Sample], plan: Plan, job: BuildJob) -> _Trial:
    trial, conversion = _Trial(), Conversion(plan, job.options, job.source)
    with compressing(trial.packed, job.options.compression) as stream:
        started = time.perf_counter()
        for sample, records in zip(drawn, tried_records(drawn, job, conversion), strict=False):
            trial.files[sample.split] += 1
            try:
                for number, made in enumerate(records):
                    write_frame(trial.plain, made.record)
                    write_frame(stream, made.record)
                    if not number:
                        count_image(trial.counts, sample, made.outcome)
                    trial.records[sample.split] += 1
                    trial.seconds.append(time.perf_counter() - started)
                    started = time.perf_counter()
            except Reject as reject:
                if not reject.reason.is_wanted:
                    trial.problems.append(f"{sample.name}: {reject}")
            started = time.perf_counter()
    if not trial.records:
        example = f"For example, {trial.problems[-1]}." if trial.problems else "All of them are left out."
        raise ShardwrightError(f"None of {trial.files.total()} sampled images can be used. {example}")
    return trial


def _splits(planned: PlanCounts, trial: _Trial, options: BuildOptions) -> dict[str, dict[str, int]]:
    splits = {}
    for name in sorted(planned.images, key=split_order):
        records = planned.records[name]
        if needs_files(options):  # each file was counted as one record
            records = max(1, round(records * trial.records_per_file(name)))
        splits[name] = {
            "records": records,
            "shards": min(records, _shard_count(records, trial.plain_size, options)),
            "bytes": round(records * trial.packed.size / trial.records.total()),
        }
    return splits


def _costs(splits: dict[str, dict[str, int]], trial: _Trial, job: BuildJob, workers: int) -> dict[str, float]:
    records, shards, bytes_out = (sum(each[key] for each in splits.values()) for key in ("records", "shards", "bytes"))
    plain_bytes = records * trial.plain_size
    warm = trial.seconds[1:] or trial.seconds  # the first image pays for imports
    work = records * (sum(warm) / len(warm) + _SECONDS_PER_RECORD) + plain_bytes / _BYTES_PER_SECOND
    twice: float = bytes_out
    if isinstance(job.container, TFRecord) and not needs_files(job.options):
        # Parts are freed as they go, but for those that straddle two shards and those of the shards in hand.
        twice = min(bytes_out, shards * 32e6 + workers * bytes_out / shards)
    return {
        "seconds": round(_START_SECONDS + work / workers, 1),
        "peak_disk_bytes": round(plain_bytes + twice),
        "sample": trial.files.total(),
    }


def _warnings(
    planned: PlanCounts, splits: dict[str, dict[str, int]], trial: _Trial, plan: Plan, job: BuildJob
) -> list[str]:
    counts = {
        split: (sizes["records"], {name: n for (where, name), n in planned.class_images.items() if where == split})
        for split, sizes in splits.items()
    }
    warnings = findings(plan, job, counts, trial.counts.trimmed(), Duplicates())
    if problems := trial.problems:
        warnings.append(
            f"{len(problems)} of {trial.files.total()} sampled images would be rejected, such as {problems[-1]}."
        )
    records, limit = sum(sizes["records"] for sizes in splits.values()), job.options.max_rejects
    rejected, candidates = counted_rejects(planned.reject_reasons, planned.images.total(), records, job.options)
    if not limit.allows(rejected, candidates):
        warnings.append(f"The build would fail on {count(rejected, 'reject')}, more than --max-rejects {limit}.")
    return warnings + exclusion_warnings(planned.named_now, job.inputs)


def estimate(planned: PlanCounts, plan: Plan, job: BuildJob, workers: int) -> BuildResult:
    trial = _trial([each for _, each in planned.draw], plan, job)
    splits, ignored = _splits(planned, trial, job.options), plan.profile.seen.ignored
    return BuildResult(
        output=job.output.url,
        status="planned",
        found=plan.candidates + ignored.total(),
        written=planned.images.total(),
        rejected=planned.reject_reasons.total(),
        ignored=ignored.total() + planned.excluded + planned.left_out.total(),
        left_out=by_count(planned.left_out),
        excluded=planned.excluded,
        bytes_in=plan.counts.bytes.total(),
        bytes_out=sum(split["bytes"] for split in splits.values()),
        splits=splits,
        classes=plan.classes,
        targets=plan.features.described_targets(),
        reject_reasons=by_count(planned.reject_reasons),
        ignored_types=dict(ignored.most_common(20)),
        also_read=by_count(plan.profile.seen.read),
        class_counts={name: plan.counts.classes[name] for name in plan.classes},
        warnings=_warnings(planned, splits, trial, plan, job),
        inferred=inferred(plan),
        estimate=_costs(splits, trial, job, workers),
    )
