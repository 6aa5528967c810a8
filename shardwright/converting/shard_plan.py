"""Cuts the shards before any image is converted, where the listing gives the records' sizes.

A worker can then write a whole shard as it converts. The sizes are estimates: `cutting.cut_as_planned` decides
afterwards whether the cuts stand. They depend on the input and the options alone, never on the number of workers.
"""

import contextlib
import math
import statistics
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby
from operator import neg
from typing import NamedTuple

from shardwright.containers.framing import FRAME_OVERHEAD
from shardwright.containers.tfrecord import TFRecord
from shardwright.converting.convert import Conversion, convert_sample
from shardwright.converting.expand import needs_files
from shardwright.converting.parts import Part, part_key
from shardwright.core.rejects import Reject
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.tally import Tally, counter, listed
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.features.image import partner_files
from shardwright.options.build import BuildOptions
from shardwright.writing.cutting import MOST_SHARDS

SMALLEST = 16_000  # smaller records cost more to measure in the listing than to copy once more
_TRIED, _LARGEST_TRIED, _TOLERANCE = 8, 20e6, 0.05
_LEAST_RECORDS = 10  # of the longest, in a shard: with fewer, one record decides whether it is even
_MOST_SHARDS_PER_PART = 4  # each shard's task is sent all the parts that it touches
_LARGEST_DIRECT = 1e9  # bytes: one worker makes a direct shard alone, and a kill loses it


class SizeRule(NamedTuple):
    fixed: int
    keeps_files: bool

    def size_of(self, sample: Sample) -> int:
        if not self.keeps_files:
            return self.fixed
        return self.fixed + sample.file.size + sum(each.file.size for each in partner_files(sample))


def find_size_rule(plan: Plan, job: BuildJob) -> SizeRule | None:
    """Converts a few images, to learn what a record holds beside its files."""
    files = SizeRule(0, keeps_files=job.options.encoding not in ("raw", "tensor"))
    if not _may_follow_a_rule(plan, job, files.keeps_files):
        return None
    tried = [(size, size - files.size_of(sample)) for sample, size in _tried_sizes(plan, job)]
    if not tried or (usual_size := statistics.median(size for size, _ in tried)) < SMALLEST:
        return None
    usual_rest = statistics.median(rest for _, rest in tried)
    fitting = [rest for _, rest in tried if abs(rest - usual_rest) <= _TOLERANCE * usual_size]
    # A file that is converted now and then leaves the rule sound. Pictures of several sizes as pixels do not.
    is_sound = len(fitting) >= len(tried) * (0.75 if files.keeps_files else 1)
    return files._replace(fixed=max(fitting)) if is_sound else None


def _may_follow_a_rule(plan: Plan, job: BuildJob, keeps_files: bool) -> bool:
    options, images, total = job.options, plan.counts.images.total(), plan.counts.bytes.total()
    if not isinstance(job.container, TFRecord) or options.shard_records or options.num_shards == 1:
        return False
    if needs_files(options) or options.functions or images < 2 * _LEAST_RECORDS or total > images * _LARGEST_TRIED:
        return False
    if not keeps_files:
        return True
    return not (options.resize or options.augment) and total >= max(images * SMALLEST, options.cap or 0)


def _tried_sizes(plan: Plan, job: BuildJob) -> Iterator[tuple[Sample, int]]:
    drawn, conversion = [each for _, each in plan.counts.draw[:_TRIED]], Conversion(plan, job.options, job.source)
    for sample, data in zip(drawn, job.source.read([each.file for each in drawn], job.options), strict=True):
        with contextlib.suppress(Reject):
            if isinstance(data, bytes):
                yield sample, len(convert_sample(sample, data, conversion).record) + FRAME_OVERHEAD


@dataclass
class ListedSizes(Tally):
    bytes: Counter[tuple[str, int]] = counter()  # by split and part
    longest: list[int] = listed(keep=1, key=neg)

    @classmethod
    def of(cls, planned: Iterable[PlanItem], rule: SizeRule | None, plan: Plan, seed: int) -> "ListedSizes":
        sizes = cls()
        if rule:
            for each in planned:
                if isinstance(each, Sample):
                    sizes.bytes[each.split, part_key(each, plan, seed)] += (size := rule.size_of(each))
                    sizes.longest.append(size)
        return sizes.trimmed()


class _Span(NamedTuple):
    """Where a part lies among the bytes of its split."""

    split: str
    start: int
    end: int


class _SplitCuts(NamedTuple):
    cuts: list[int]  # where each shard but the first begins
    direct: range  # the tasks of its first shards, each of which one worker writes as it converts


@dataclass(frozen=True)
class ShardPlan:
    """A task is one direct shard, with a number below 0, or else one part, with its key."""

    rule: SizeRule | None
    spans: dict[int, _Span]  # by part, in the splits that are cut
    splits: dict[str, _SplitCuts]

    def _task(self, split: str, shard: int, key: int) -> int:
        direct = self.splits[split].direct
        return direct[shard] if shard < len(direct) else key

    def tasks_of(self, key: int) -> set[int]:
        """Those that need this part."""
        if not (span := self.spans.get(key)):
            return {key}
        first, last = (bisect_right(self.splits[span.split].cuts, position) for position in span[1:])
        return {self._task(span.split, shard, key) for shard in range(first, last + 1)}

    def pieces(self, part: Part, task: int) -> Iterator[Part]:
        """The part's samples that fall to this task, as a part for each shard."""
        if not self.rule or not (span := self.spans.get(part.place)):
            yield part
            return
        sizes, cuts = list(map(self.rule.size_of, part.samples)), self.splits[span.split].cuts
        ends = accumulate(sizes)
        shards = [bisect_right(cuts, span.start + end - size // 2) for size, end in zip(sizes, ends, strict=True)]
        for shard, members in groupby(zip(shards, part.samples, strict=True), lambda pair: pair[0]):
            if self._task(span.split, shard, part.place) == task:
                # Keys and shard numbers both rise along a split, so their sum keeps the order.
                yield part._replace(place=part.place + shard, samples=[each for _, each in members], shard=shard)


def plan_ahead(sizes: ListedSizes, rule: SizeRule | None, options: BuildOptions, workers: int) -> ShardPlan:
    spans, splits, tasks = dict[int, _Span](), dict[str, _SplitCuts](), 0
    for split, of_split in groupby(sorted(sizes.bytes.items()), lambda pair: pair[0][0]):
        parts, longest = {key: size for (_, key), size in of_split}, sizes.longest[0]
        total = sum(parts.values())
        # An arithmetic cut is off by half a record at most, so this many shards are sure to fit.
        shards = options.num_shards or math.ceil(total / max(1, options.shard_size - longest))
        most = min(MOST_SHARDS, _MOST_SHARDS_PER_PART * len(parts), total // (_LEAST_RECORDS * longest))
        if total <= (options.cap or 0) or not 1 < shards <= most:
            continue
        for (key, size), end in zip(parts.items(), accumulate(parts.values()), strict=True):
            spans[key] = _Span(split, end - size, end)
        # The shards that would leave a worker idle are converted in parts by all, and joined.
        direct = shards // workers * workers if total / shards <= _LARGEST_DIRECT else 0
        cuts = [total * number // shards for number in range(1, shards)]
        splits[split] = _SplitCuts(cuts, range(tasks - direct, tasks))
        tasks -= direct
    return ShardPlan(rule, spans, splits)
