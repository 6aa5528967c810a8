"""What the whole build agrees on: class ids, the schema, and how finely the work is cut."""

import functools
import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import itemgetter

from shardwright.core.errors import Candidate, ShardwrightError, UsageError
from shardwright.core.hashing import fingerprint, hash64
from shardwright.core.mends import mends_for, without_hint
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.split_round import SplitRound, bucket_count
from shardwright.core.splits import fold_names, is_fold, is_training, split_kind
from shardwright.core.tally import Tally, counter, listed
from shardwright.core.text import count, some_of
from shardwright.core.values import LABEL, NO_VALUE, TARGET_PREFIX, Value
from shardwright.discovery.class_ids import keeping_ids, number_classes
from shardwright.discovery.profile import InputProfile
from shardwright.discovery.targets import Bins, in_words
from shardwright.features.columns import COLUMN_PREFIX
from shardwright.features.labels import ClassLabel, numbers_in
from shardwright.features.schema import Features
from shardwright.options.build import BuildOptions
from shardwright.options.labels import VERBATIM_TYPES

REJECTED = ""  # in place of a split
_MAX_CLASSES = 500_000
_PART_BYTES = 32_000_000
_PART_RECORDS = 2048
_MAX_PART_BITS = 17
_GROWTH = {"png": 4, "raw": 6, "tensor": 24}  # over a typical JPEG
_IMAGES_ALONE = Candidate("for the images alone", labels_from="none", annotations=None, targets=None)
_NUMBERS_OR_TEXT = [
    Candidate("if they are numbers", label_type="float"),
    Candidate("if they are text", targets="captions"),
]
_OTHER_THAN_CLASSES = {
    "folder": [_IMAGES_ALONE],
    "filename": [Candidate("if each name is its text", label_pattern=r"(.*)\.", targets="captions"), _IMAGES_ALONE],
}


@dataclass
class ClassCounts(Tally):
    images: Counter[str] = counter()  # by split
    bound: int = 0  # those that have a group or a copy
    rows: int = 0  # more than the images only under --each-row
    bytes: Counter[str] = counter()
    classes: Counter[str] = counter()
    reject_reasons: Counter[Reason] = counter()
    reject_examples: list[Rejected] = listed()  # one for each reason
    ungrouped_examples: list[Rejected] = listed(keep=1)
    left_out: Counter[str] = counter()  # the classes outside --classes
    annotations: int = 0
    fault_examples: list[tuple[Reason, str]] = listed(keep=1)
    excluded_classes: Counter[str] = counter()
    entries: int = 0  # for the history
    further_classes: Counter[tuple[str, str]] = counter()  # by the name of the value
    empty_cells: Counter[str] = counter()  # of further targets and of kept numbers, by the name of the value
    ranges: list[tuple[str, float, float]] = listed()  # of each value that has numbers
    draw: list[tuple[int, Sample]] = listed(keep=20, key=itemgetter(0))  # whose pixels are looked at beforehand
    examples: list[tuple[int, str, str]] = listed(keep=20)  # a random draw of names, with their labels

    @classmethod
    def of(cls, planned: Iterable[PlanItem]) -> "ClassCounts":
        counts, draw = cls(), []
        alike = defaultdict[object, list[Sample]](list)  # the images of a folder share their values
        for each in planned:
            if isinstance(each, Sample):
                alike[id(each.values), id(each.rows), each.split, each.is_excluded].append(each)
                draw.append((hash64(0, "example", each.file.name), each))
                if each.group or each.original:
                    counts.bound += 1
            elif isinstance(each, Rejected):
                counts._add_reject(each)
            else:
                counts.entries += 1
        for samples in alike.values():
            counts._add_samples(samples[0], len(samples), sum([each.file.size for each in samples]))
        for place, sample in heapq.nsmallest(20, draw, key=itemgetter(0)):
            counts.draw.append((place, sample))
            counts.examples.append((place, sample.name, _targets_in_words(sample)))
        return counts.trimmed()

    def _add_reject(self, each: Rejected) -> None:
        self.reject_reasons[each.reason] += 1
        self.reject_examples.append(each)
        if each.reason is Reason.NO_GROUP:
            self.ungrouped_examples.append(each)
        if each.class_name:
            self.left_out[each.class_name] += 1

    def _add_samples(self, each: Sample, times: int, size: int) -> None:
        target = each.target
        self.images[each.split] += times
        self.annotations += times * target.annotations()
        if fault := target.first_fault():
            self.fault_examples.append(fault)
        self.bytes[each.split] += size
        for name in each.classes():
            self.classes[name] += times
        if each.is_excluded:
            self.excluded_classes.update(each.classes() * times)
            self.entries += 2 * times
        for values in each.values_by_row():
            self._add_values(values, times)

    def _add_values(self, values: Mapping[str, Value], times: int) -> None:
        self.rows += times
        for name, value in values.items():
            if name == LABEL or name.startswith(TARGET_PREFIX):
                self._add_target(name, value, times)
            if name != LABEL and value.is_blank():
                self.empty_cells[name] += times

    def _add_target(self, name: str, value: Value, times: int) -> None:
        if numbers := numbers_in(value):
            self.ranges.append((name, min(numbers), max(numbers)))
        elif name != LABEL:
            self.further_classes.update((name, each) for each in value.classes() * times)

    def trimmed(self) -> "ClassCounts":
        self.reject_examples = sorted({each.reason: each for each in sorted(self.reject_examples)[::-1]}.values())
        ranges: dict[str, tuple[float, float]] = {}
        for name, least, greatest in self.ranges:
            low, high = ranges.get(name, (least, greatest))
            ranges[name] = min(low, least), max(high, greatest)
        self.ranges = [(name, *ranges[name]) for name in sorted(ranges)]
        if len(self.further_classes) > _MAX_CLASSES:
            value = Counter(name for name, _ in self.further_classes).most_common(1)[0][0].removeprefix(TARGET_PREFIX)
            raise UsageError(f"The target {value!r} has too many classes. If it holds numbers, give it the type float.")
        if len(self.classes) > _MAX_CLASSES:
            raise UsageError(
                f"The labels make over {_MAX_CLASSES:,} classes, such as {min(self.classes)!r}. They look like ids, so "
                "check where they come from.",
                Candidate("if they are numbers", label_type="float"),
            )
        return super().trimmed()


def _targets_in_words(sample: Sample) -> str:
    further = [(name, value) for name, value in sample.values.items() if name.startswith(TARGET_PREFIX)]
    return ", ".join([str(sample.target), *(f"{name.removeprefix(TARGET_PREFIX)} {value}" for name, value in further)])


@dataclass(frozen=True)
class Plan:
    profile: InputProfile
    counts: ClassCounts
    classes: dict[str, int]
    features: Features
    deals: dict[str, SplitRound]  # by option: split, then folds
    part_bits: dict[str, int]  # a split has 2**bits parts
    id_note: str

    @functools.cached_property
    def first_part(self) -> dict[str, int]:
        """Parts are numbered through all splits."""
        splits = sorted(self.part_bits)
        return dict(zip(splits, accumulate((2 ** self.part_bits[s] for s in splits), initial=0), strict=False))

    @property
    def candidates(self) -> int:
        return self.counts.images.total() + self.counts.reject_reasons.total()

    @functools.cached_property
    def bins(self) -> dict[str, Bins]:
        """For the histogram of each target with numbers, by the name of its value."""
        return {name: Bins.between(least, greatest) for name, least, greatest in self.counts.ranges}

    @functools.cached_property
    def further_ids(self) -> str:
        """A fingerprint of the further targets' classes."""
        return fingerprint([each.classes for each in self.features.further_targets.values()])

    def counted(self, sample: Sample) -> Iterator[tuple[str, str, str | int]]:
        """A split and the name of a value, with each further class and with the bin of each number."""
        for name, bins in self.bins.items():
            for number in numbers_in(sample.values.get(name, NO_VALUE)):
                yield sample.split, name, bins.place(number)
        for name in self.profile.targets.further:
            yield from ((sample.split, name, each) for each in sample.values.get(name, NO_VALUE).classes())

    def targets_in_words(self) -> dict[str, str]:
        """For the summary, by title. The main target's classes have a line of their own there."""
        return {
            f"Target {name}": f"{each.kind}, and the main target"
            if each is self.features.target and each.classes
            else in_words(each.kind, each.classes, self.bins.get(each.source), each.fields["label"].length)
            for name, each in self.features.named_targets.items()
            if each.source in self.profile.targets.names
        }

    def features_of(self, split: str) -> Features:
        if split not in self.profile.unlabelled_splits:
            return self.features
        return self.features.unlabelled(has_columns=split in self.profile.splits_with_rows)


def make_plan(counts: ClassCounts, profile: InputProfile, options: BuildOptions) -> Plan:
    _check_what_is_left(counts, profile, options)
    is_typed = options.label_type or options.classes or options.label_level or profile.targets.names
    if profile.labels.kind is ClassLabel and not is_typed:
        _check_single_classes(counts, profile)
    deals, images = _plan_deals(counts, profile, options)
    if options.augment and not any(split in ("train", "training") for split in images):
        raise UsageError(
            f"--augment acts on the split train, and there are only {', '.join(sorted(images))}.",
            Candidate(augment=None, copies=None, keep_original=None),
        )
    cost = _bytes_per_record(counts.bytes.total() / counts.images.total(), options)
    bits = {split: part_bits_for(found * len(options.copy_numbers(split)), cost) for split, found in images.items()}
    beyond = counts.images.total() if options.limit or options.max_per_class else 0
    bits[REJECTED] = _bits_for((counts.reject_reasons.total() + counts.entries + beyond) / _PART_RECORDS)
    classes, id_note = _class_ids(counts, profile, options)
    further = profile.targets.class_ids(counts.further_classes, options)
    features = profile.features(options, classes, further, counts.empty_cells)
    profile = replace(profile, warnings=[*profile.warnings, *_empty_cell_warnings(counts, profile)])
    return Plan(profile, counts, classes, features, deals, bits, id_note)


def _check_what_is_left(counts: ClassCounts, profile: InputProfile, options: BuildOptions) -> None:
    """Raises where the rejects leave no dataset."""
    ungrouped = counts.reject_reasons[Reason.NO_GROUP]
    if not options.max_rejects.allows(ungrouped, counts.images.total() + ungrouped):
        example = counts.ungrouped_examples[0]
        raise UsageError(
            f"{count(ungrouped, 'image has', 'images have')} no group, such as {example.name}: {example.detail}."
        )
    if not counts.images:
        example = max(counts.reject_examples, key=lambda each: counts.reject_reasons[each.reason])
        if counts.reject_reasons.keys() == {Reason.EMPTY_LABEL}:
            raise UsageError(
                f"None of the images has a label or an annotation in {example.detail}. Correct it, or export it again.",
                _IMAGES_ALONE,
            )
        raise ShardwrightError(
            f"None of the images can be used. For example, {example.name}: {without_hint(example.message)}.",
            *mends_for(counts.reject_reasons),
        )
    if profile.labels.is_spatial and not (counts.classes or counts.annotations):
        raise UsageError("The annotations hold no object. Check them. --labels-from none takes the pictures alone.")
    if counts.annotations and not counts.classes and not profile.labels.mask_classes:
        reason, detail = counts.fault_examples[0]
        candidates = [Candidate(classes=None)] if reason is Reason.OUTSIDE_CLASSES else []
        raise UsageError(
            f"None of the {count(counts.annotations, 'object')} would be written: {reason}, as with {detail}. Check "
            "the annotations and the flags.",
            *candidates,
        )


def _class_ids(counts: ClassCounts, profile: InputProfile, options: BuildOptions) -> tuple[dict[str, int], str]:
    """Of the first target, with what the summary says of them."""
    classes, id_note = number_classes(counts.classes, profile.labels, profile.declared, options)
    if profile.old:
        listed = set(classes) - set(counts.classes) | set(counts.classes - counts.excluded_classes)
        classes, id_note = keeping_ids(profile.old.classes, classes, is_given=bool(options.classes))
        if options.drop_unused_classes and (unused := [name for name in classes if name not in listed]):
            classes = {name: id for name, id in classes.items() if name in listed}
            id_note = f"{id_note or 'as they were'}; dropped: {some_of(unused, len(unused))}"
    return classes, id_note


def _empty_cell_warnings(counts: ClassCounts, profile: InputProfile) -> Iterator[str]:
    for value, empty in sorted(counts.empty_cells.items()):
        images = f"{empty:,} of {count(counts.rows, 'image' if counts.rows == counts.images.total() else 'row')}"
        rules = profile.targets.further.get(value)
        if rules and rules.kind.kind in VERBATIM_TYPES:
            yield f"The target {profile.targets.names[value]!r} is empty for {images}."
        elif rules:
            stored = "-1" if rules.kind is ClassLabel else "NaN"
            yield (
                f"The target {profile.targets.names[value]!r} is empty for {images}, and is stored as {stored} there. "
                "load gives those a sample weight of 0."
            )
        else:
            yield f"The column {value.removeprefix(COLUMN_PREFIX)!r} is empty for {images}, and is stored as NaN there."


def _check_single_classes(counts: ClassCounts, profile: InputProfile) -> None:
    """Raises UsageError for labels that look like ids, or like several tags each."""
    images, classes = counts.classes.total(), counts.classes
    if images >= 20 and len(classes) > 0.9 * images:
        raise UsageError(
            f"Nearly every image would have a class of its own, such as {min(classes)!r}.",
            *_OTHER_THAN_CLASSES.get(profile.rule, _NUMBERS_OR_TEXT),
            Candidate("only if each is a class", label_type="class"),
        )
    separator = profile.labels.separator or " "
    parted = {name: [tag.strip() for tag in name.split(separator)] for name in sorted(classes) if separator in name}
    joined = [name for name, tags in parted.items() if all(tag in classes for tag in tags)]
    joined += (name for name in parted if separator == " " and name.replace(" ", "").isdigit())  # ids, as in 0 3
    if len(parted) > 2 and len({tag for tags in parted.values() for tag in tags}) <= len(parted):
        joined = list(parted)  # a few words, in many combinations
    if profile.rule == "table" and joined and not profile.labels.declared:
        raise UsageError(
            f"The label {joined[0]!r} may be several tags.",
            Candidate(label_type="multi"),
            Candidate("if it is one class", label_type="class"),
        )


def _plan_deals(
    counts: ClassCounts, profile: InputProfile, options: BuildOptions
) -> tuple[dict[str, SplitRound], dict[str, float]]:
    """The rounds of splitting, and about how many images each split then has."""
    images, deals = {split: float(found) for split, found in counts.images.items()}, {}

    def add_round(option: str, pooled: frozenset[str], shares: dict[str, float]) -> None:
        buckets, is_stable = bucket_count(counts.images.total()), options.split_method == "stable"
        has_folds = bool(options.folds) and option == "split"
        deals[option] = SplitRound(pooled, shares, counts.classes, buckets, options.seed, is_stable, option, has_folds)
        total = sum(images.pop(split) for split in pooled)
        images.update({split: share * total for split, share in shares.items()})

    if options.split:
        pooled = _pooled_splits(counts, options)
        if mixed := sorted(pooled & profile.unlabelled_splits):
            raise UsageError(
                f"The input's {mixed[0]} has no labels, so --split cannot cut it anew.",
                Candidate(split=_renaming(options.split, mixed[0])),
            )
        add_round("split", pooled, dict(options.split))
    if options.folds:
        if not (training := frozenset(split for split in images if is_training(split))):
            raise UsageError(
                f"--folds deals the training split, and there are only {', '.join(sorted(images))}. Name one train."
            )
        add_round("folds", training, dict.fromkeys(fold_names(options.folds), 1 / options.folds))
    return deals, images


def _renaming(shares: Iterable[tuple[str, float]], split: str) -> str:
    """As --split takes them, with a name of its own for the share that would be taken for this split."""
    renamed = (("holdout" if split_kind(name) == split_kind(split) else name, share) for name, share in shares)
    return ",".join(f"{name}={share}" for name, share in renamed)


def _pooled_splits(counts: ClassCounts, options: BuildOptions) -> frozenset[str]:
    """A test folder stays as it is when --split only carves validation out of train."""
    named = {split_kind(split) for split, _ in options.split or ()}
    pooled = frozenset(split for split in counts.images if ("train" if is_fold(split) else split_kind(split)) in named)
    if options.split and not pooled:
        if len(counts.images) > 1:
            raise UsageError(
                f"The input has the splits {', '.join(sorted(counts.images))}, and --split names none of them. "
                "Name those that it should cut anew.",
                Candidate("to keep them as they are", split=None, split_method=None),
            )
        return frozenset(counts.images)
    return pooled


def _bytes_per_record(source_bytes: float, options: BuildOptions) -> float:
    """The larger of what is read and what is written, roughly."""
    growth = _GROWTH.get(options.encoding, 1)
    if options.resize:
        return max(source_bytes, math.prod(options.resize) * options.channels * growth / _GROWTH["raw"])
    return source_bytes * growth


def part_bits_for(records: float, record_bytes: float) -> int:
    enough_for_all_cores = min(32, records / 16)
    parts = max(records / _PART_RECORDS, records * record_bytes / _PART_BYTES, enough_for_all_cores)
    return _bits_for(min(parts, records))


def _bits_for(parts: float) -> int:
    return min(_MAX_PART_BITS, math.ceil(math.log2(max(1, parts))))
