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

from shardwright.containers.base import Container, RowContainer
from shardwright.containers.framing import FRAME_OVERHEAD
from shardwright.converting.convert import Conversion, convert_sample
from shardwright.converting.expand import needs_files
from shardwright.converting.parts import Part, part_key
from shardwright.core.rejects import Reject
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.tally import Tally, counter, listed
from shardwright.dataset.survey import Expected, Survey
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.features.image import partner_files
from shardwright.options.build import BuildOptions
from shardwright.writing.cutting import MOST_SHARDS
from shardwright.writing.layout import NO_SCHEMA, ShardSchema, plan_schema, size_in

SMALLEST = 16_000  # smaller records cost more to measure in the listing than to copy once more
_TRIED, _LARGEST_TRIED, _TOLERANCE = 8, 20e6, 0.05
_LEAST_RECORDS = 10  # of the longest, in a shard: with fewer, one record decides whether it is even
_MOST_SHARDS_PER_PART = 4  # each shard's task is sent all the parts that it touches
_LARGEST_DIRECT = 1e9  # bytes: one worker makes a direct shard alone, and a kill loses it


class SizeRule(NamedTuple):
    fixed: int
    keeps_files: bool
    schema: ShardSchema = NO_SCHEMA  # as far as the records that were tried show it
    capacity: int = 0  # of a shard under --shard-size

    def size_of(self, sample: Sample) -> int:
        if not self.keeps_files:
            return self.fixed
        return self.fixed + sample.file.size + sum(each.file.size for each in partner_files(sample))


def find_size_rule(plan: Plan, job: BuildJob) -> SizeRule | None:
    """Converts a few images, to learn what a record holds beside its files."""
    files = SizeRule(0, _keeps_files(job.options))
    if not _may_follow_a_rule(plan, job.options):
        return None
    records = list(_tried_records(plan, job))
    schema = _likely_schema([record for _, record in records], plan, job)
    container = schema.container(job)
    sizes = [(sample, _size_of(record, container, job.options)) for sample, record in records]
    tried = [(size, size - files.size_of(sample)) for sample, size in sizes]
    if not tried or (usual_size := statistics.median(size for size, _ in tried)) < SMALLEST:
        return None
    usual_rest = statistics.median(rest for _, rest in tried)
    fitting = [rest for _, rest in tried if abs(rest - usual_rest) <= _TOLERANCE * usual_size]
    # A file that is converted now and then leaves the rule sound. Pictures of several sizes as pixels do not.
    is_sound = len(fitting) >= len(tried) * (0.75 if files.keeps_files else 1)
    if not is_sound:
        return None
    return SizeRule(max(fitting), files.keeps_files, schema, container.capacity(job.options.shard_size))


def _likely_schema(records: list[bytes], plan: Plan, job: BuildJob) -> ShardSchema:
    """If all the records turn out to need other columns, the shards are written once more."""
    if not records or not isinstance(job.container, RowContainer):
        return NO_SCHEMA
    expected = Expected.of(plan.features, ())
    return plan_schema(Survey.of(records, expected, is_built=True), job, expected)


def _size_of(record: bytes, container: Container, options: BuildOptions) -> int:
    """In the unit that shards are cut by."""
    return size_in(container, record) if options.cap else len(record) + FRAME_OVERHEAD


def may_cut_ahead(options: BuildOptions) -> bool:
    """As far as the options tell. Otherwise the graph has no steps for it."""
    if options.shard_records or options.num_shards == 1 or needs_files(options) or options.functions:
        return False
    return not (_keeps_files(options) and (options.resize or options.augment))


def _keeps_files(options: BuildOptions) -> bool:
    return options.encoding not in ("raw", "tensor")


def _may_follow_a_rule(plan: Plan, options: BuildOptions) -> bool:
    images, total = plan.counts.images.total(), plan.counts.bytes.total()
    if images < 2 * _LEAST_RECORDS or total > images * _LARGEST_TRIED:
        return False
    return not _keeps_files(options) or total >= max(images * SMALLEST, options.cap or 0)


def _tried_records(plan: Plan, job: BuildJob) -> Iterator[tuple[Sample, bytes]]:
    drawn, conversion = [each for _, each in plan.counts.draw[:_TRIED]], Conversion(plan, job.options, job.source)
    for sample, data in zip(drawn, job.source.read([each.file for each in drawn], job.options), strict=True):
        with contextlib.suppress(Reject):
            if isinstance(data, bytes):
                yield sample, convert_sample(sample, data, conversion).record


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

    def container_of(self, task: int, job: BuildJob) -> Container | None:
        """None unless the task is a direct shard."""
        for cuts in self.splits.values():
            if self.rule and task in cuts.direct:
                return self.rule.schema.container(job, cuts.direct.index(task))
        return None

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


NO_CUTS = ShardPlan(None, {}, {})


def plan_ahead(sizes: ListedSizes, rule: SizeRule | None, options: BuildOptions, workers: int) -> ShardPlan:
    if not rule:
        return NO_CUTS
    spans, splits, tasks = dict[int, _Span](), dict[str, _SplitCuts](), 0
    for split, of_split in groupby(sorted(sizes.bytes.items()), lambda pair: pair[0][0]):
        parts, longest = {key: size for (_, key), size in of_split}, sizes.longest[0]
        total = sum(parts.values())
        # An arithmetic cut is off by half a record at most, so this many shards are sure to fit.
        shards = options.num_shards or math.ceil(total / max(1, rule.capacity - longest))
        most = min(MOST_SHARDS, _MOST_SHARDS_PER_PART * len(parts), total // (_LEAST_RECORDS * longest))
        if (options.cap and total <= rule.capacity) or not 1 < shards <= most:
            continue
        for (key, size), end in zip(parts.items(), accumulate(parts.values()), strict=True):
            spans[key] = _Span(split, end - size, end)
        # The shards that would leave a worker idle are converted in parts by all, and joined.
        direct = shards // workers * workers if total / shards <= _LARGEST_DIRECT else 0
        cuts = [total * number // shards for number in range(1, shards)]
        splits[split] = _SplitCuts(cuts, range(tasks - direct, tasks))
        tasks -= direct
    return ShardPlan(rule, spans, splits)
