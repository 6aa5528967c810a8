"""Tries a build in this process, as far as its plan and a few converted images. Nothing of the dataset is written."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from shardwright.converting.convert import Conversion
from shardwright.converting.convert_part import count_image
from shardwright.converting.pixel_types import with_pixel_types
from shardwright.converting.rejects import check_counts
from shardwright.core.batch import Batch
from shardwright.core.counts import ConversionCounts
from shardwright.core.errors import ShardwrightError
from shardwright.core.hashing import hash64
from shardwright.core.listing import LabelRow
from shardwright.core.rejects import Reason, Reject, Rejected, rejected_images
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.splits import split_order
from shardwright.core.text import count, some_of
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.job import BuildJob
from shardwright.discovery.listing import find_join
from shardwright.discovery.listing_sample import sample_listing
from shardwright.discovery.plan import Plan
from shardwright.discovery.profile import InputProfile
from shardwright.features.base import Target
from shardwright.features.objects import Objects
from shardwright.features.schema import Features
from shardwright.options.build import BuildOptions
from shardwright.pipeline.in_process import Collection
from shardwright.report.estimate import tried_records
from shardwright.transforms.find import AssignLabels, FindFiles
from shardwright.transforms.split import AssignSplits
from shardwright.updating.guards import check_losses, check_own_features, check_own_records, count_losses
from shardwright.updating.rerun import for_update, work_left

_MOST_CONVERTED, _FEWEST_CONVERTED, _CONVERTED_BYTES = 100, 3, 20_000_000
_BUCKETS = 16
_LONGEST_NAME = 24  # of a class, as it is shown
_TARGET_WORDS = {"class": "", "multi": "tags", "float": "numbers", "vector": "vectors", "segmentation": "masks"}


@dataclass(frozen=True)
class Trial:
    """What a build would give."""

    splits: dict[str, int]  # images
    features: Features
    options: BuildOptions
    unlabelled: frozenset[str]  # splits
    rejected: int
    left_out: int
    duplicates: int  # that --drop-duplicates leaves out
    records: int  # of the images that were converted
    converted: int
    is_exact: bool
    is_sample: bool = False  # of the input's images

    def in_words(self) -> str:
        parts = [", ".join(map(self._split_in_words, self.splits)), *self._contents()]
        if self.is_sample:
            parts[0] = f"in a sample, {parts[0]}"
        if self.records != self.converted:
            parts.append(f"{count(self.converted, 'image makes', 'images make')} {count(self.records, 'record')}")
        if self.rejected:
            parts.append(f"{'' if self.is_exact else 'about '}{self.rejected:,} rejected")
        if self.duplicates:
            parts.append(f"{count(self.duplicates, 'duplicate')} dropped")
        if self.left_out:
            parts.append(f"{self.left_out:,} left out")
        return "; ".join(parts)

    def _split_in_words(self, split: str) -> str:
        lacks_labels = split in self.unlabelled and self.features.targets
        return f"{split} {self.splits[split]:,}{' without labels' if lacks_labels else ''}"

    def _target_in_words(self, target: Target) -> str:
        kind = _TARGET_WORDS.get(target.kind, target.kind)
        if target.kind == Objects.kind:
            kind = ", ".join(name for name in self.options.targets if name != "segmentation") or "boxes"
        if not target.classes:
            return kind
        names = (name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..." for name in target.classes)
        classes = f"{count(len(target.classes), 'class', 'classes')} ({some_of(names, len(target.classes), 4)})"
        return f"{kind} of {classes}" if kind else classes

    def _contents(self) -> list[str]:
        features, parts = self.features, []
        for target in features.targets:
            name = target.keys.get("label") if features.further_targets else None
            parts.append(f"{name}: {self._target_in_words(target)}" if name else self._target_in_words(target))
        if features.partners:
            parts.append(f"paired with {' and '.join(features.partners)}")
        if not features.targets:
            parts.append("no labels")
        if (image := features.image) and (image.dtype != "uint8" or self.options.takes_bands):
            parts.append(f"{count(image.shape[2] or 3, 'band')} of {image.dtype}")
        return parts


def try_build(job: BuildJob, is_plan: bool, has_new_limit: bool) -> Trial:
    """Raises what the build would, or ShardwrightError if it would reject most images.

    `has_new_limit` says that --max-rejects was set from counts that are at least as good as a trial's.
    """
    start = Collection([b""])
    found, is_whole = _found(job.inputs)
    with_work = functools.partial(for_update if is_plan else _with_work, job=job)
    images, plans = found | AssignLabels(job.inputs, with_work, start, _BUCKETS)
    images, plans = images | AssignSplits(job.inputs, plans)
    planned: list[PlanItem] = [each for batch in images.elements for each in batch]
    plan: Plan = plans.elements[0]
    check_own_features(plan, job)
    if plan.profile.old and is_whole:
        check_losses(count_losses(planned), plan.profile.old, job)
    trial = _try_converting(planned, with_pixel_types(plan, job), job, has_new_limit, not is_whole)
    return trial if is_whole else replace(trial, is_exact=False, is_sample=True)


def _found(inputs: Inputs) -> tuple[Collection, bool]:
    """Batches of rows, and whether they are those of the whole input."""
    for branch in inputs.source.preparations():
        inputs.source.prepare(branch)
    join = find_join(b"", inputs)
    listed, is_whole, orphans = sample_listing(join, inputs)
    found: Any = FindFiles(inputs, _BUCKETS).with_columns(Collection([Batch(listed)]), join)
    rows = (each for batch in found.elements for each in batch)
    if not is_whole:
        rows = (each for each in rows if not isinstance(each, LabelRow) or each.name in orphans)
    return Collection([Batch(rows)]), is_whole


def _with_work(profile: InputProfile, job: BuildJob) -> InputProfile:
    """A dataset that is up to date is what the build would give."""
    return work_left(profile, job) or profile


def _try_converting(
    planned: Sequence[PlanItem], plan: Plan, job: BuildJob, has_new_limit: bool, is_sample: bool
) -> Trial:
    samples = [each for each in planned if isinstance(each, Sample)]
    drawn = _drawn(samples)
    counts, lost = _convert(drawn, plan, job)
    converted, records, is_whole = counts.images, counts.widths.total(), len(drawn) == len(samples)
    if not is_whole:
        _scale_up(counts, len(samples), len(drawn))
    unsure = Counter[Reason]() if is_whole else counts.reject_reasons.copy()
    unused = [each for each in planned if isinstance(each, Rejected)]
    for each in unused:
        if not each.reason.is_wanted:
            _add_reject(counts, each)
            unsure[each.reason] += is_sample
    rejected = rejected_images(counts.reject_reasons) - counts.reject_reasons[Reason.DUPLICATE]
    check_own_records(counts, job)
    if (is_whole and not is_sample) or not has_new_limit:
        # What is only estimated counts twice, so that a lucky draw passes no command that would fail.
        check_counts(replace(counts, reject_reasons=counts.reject_reasons + unsure), job.options)
    if rejected > counts.images:
        name, why = counts.reject_examples[0]
        raise ShardwrightError(f"Most images would be rejected, such as {name}: {why}.")
    images = Counter(each.split for each in samples) - lost
    splits = {name: images[name] for name in sorted(images, key=split_order)}
    return Trial(
        splits=splits,
        features=plan.features,
        options=plan.profile.applied(job.options),
        unlabelled=plan.profile.unlabelled_splits,
        rejected=rejected,
        left_out=sum(each.reason is Reason.LEFT_OUT for each in unused),
        duplicates=sum(each.reason is Reason.DUPLICATE for each in unused),
        records=records,
        converted=converted,
        is_exact=is_whole or not lost,
    )


def _drawn(samples: Sequence[Sample]) -> list[Sample]:
    drawn, size = list[Sample](), 0
    for sample in sorted(samples, key=lambda each: hash64(0, "trial", each.name))[:_MOST_CONVERTED]:
        if size > _CONVERTED_BYTES and len(drawn) >= _FEWEST_CONVERTED:
            break
        drawn.append(sample)
        size += sample.file.size
    return drawn


def _convert(drawn: list[Sample], plan: Plan, job: BuildJob) -> tuple[ConversionCounts, Counter[str]]:
    """Also gives the number of the images of each split that make none."""
    counts, lost = ConversionCounts(), Counter[str]()
    conversion = Conversion(plan, job.options, job.source)
    for sample, own in zip(drawn, tried_records(drawn, job, conversion), strict=False):
        try:
            outcomes = [made.outcome for made in own]
        except Reject as reject:
            outcomes = []
            if not reject.reason.is_wanted:
                _add_reject(counts, reject.of(sample.name))
        if outcomes:
            count_image(counts, sample, outcomes[0])
        else:
            lost[sample.split] += 1
        counts.widths.update(each.width for each in outcomes)
    return counts.trimmed(), lost


def _add_reject(counts: ConversionCounts, rejected: Rejected) -> None:
    counts.reject_reasons[rejected.reason] += 1
    counts.reject_examples.append((rejected.name, rejected.message))


def _scale_up(counts: ConversionCounts, images: int, drawn: int) -> None:
    for reason, rejected in counts.reject_reasons.items():
        counts.reject_reasons[reason] = math.ceil(rejected * images / drawn)
    counts.warnings = Counter({finding: warned * images // drawn for finding, warned in counts.warnings.items()})
    counts.widths = Counter({width: records * images // drawn for width, records in counts.widths.items()})
    counts.images = counts.images * images // drawn
