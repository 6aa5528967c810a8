"""What would spoil training although every record is sound."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from shardwright.model.counts import Duplicates
from shardwright.model.names import SEPARATORS, split_kind
from shardwright.model.options.build import BuildOptions
from shardwright.model.text import byte_size, count, some_of
from shardwright.stages.plan import Plan

_MANY_TIMES = 3
_STRONG_IMBALANCE = 10
SplitCounts = Mapping[str, tuple[int, Mapping[str, int]]]  # each split's records, and those of each class


def growth_warning(read: int, written: int, whole_input: int, options: BuildOptions) -> str:
    """Extrapolates from some records to the whole input."""
    if (options.encoding == "original" and not options.resize) or written < _MANY_TIMES * read or not read:
        return ""
    cause = "--resize" if options.encoding == "original" else f"--encoding {options.encoding}"
    each_copy = " for each copy" * (len(options.copy_numbers("train")) > 1)
    smaller = (
        "A smaller --resize" if options.encoding in ("original", "jpeg") else "--encoding jpeg, or a smaller --resize,"
    )
    return (
        f"{cause} makes the records {written / read:.0f} times the size of their sources: {byte_size(whole_input)} "
        f"will become about {byte_size(whole_input * written / read)}{each_copy}, before any compression. "
        f"{smaller} takes less."
    )


def findings(plan: Plan, options: BuildOptions, counts: SplitCounts, duplicates: Duplicates) -> list[str]:
    return [
        *_duplicates(duplicates),
        *_class_names(plan),
        *_balance(plan, counts),
        *_splits(plan, options, counts),
    ]


def _duplicates(found: Duplicates) -> Iterator[str]:
    if found.across_splits:
        yield (
            f"Identical files are in two splits ({count(found.across_splits, 'case')}), which flatters evaluation: "
            f"{' and '.join(found.split_examples[0])}. --drop-duplicates keeps one of each."
        )
    if found.across_labels:
        yield (
            f"Identical files have different labels ({count(found.across_labels, 'case')}): "
            f"{' and '.join(found.label_examples[0])}. Correct the labels."
        )
    if found.redundant and not (found.across_splits or found.across_labels):
        yield f"The dataset holds {count(found.redundant, 'duplicate file')}. --drop-duplicates keeps one of each."


def _class_names(plan: Plan) -> Iterator[str]:
    spellings = defaultdict(list)
    for name in plan.classes:
        spellings[name.casefold()].append(name)
    if alike := [" and ".join(map(repr, names)) for names in spellings.values() if len(names) > 1]:
        yield f"Classes differ only in letter case: {some_of(alike, len(alike), 3)}. Rename them if they are one."
    if plan.survey.label_type != "class":
        return
    images = plan.counts.images.total()
    if len(plan.classes) == 1 and images > 1:
        yield f"Every image has the class {next(iter(plan.classes))!r}. Check INPUT and the labels."
    if images >= 20 and len(plan.counts.classes) > 0.9 * images:
        yield f"Nearly every image has a class of its own, such as {min(plan.classes)!r}. Check the labels."
    separator = plan.survey.separator or " "
    joined = [
        name
        for name in plan.classes
        if separator in name and any(tag.strip() in plan.classes for tag in name.split(separator))
    ]
    if plan.survey.rule == "table" and joined and (separator in SEPARATORS or len(joined) > 1):
        yield f"The class {joined[0]!r} looks like several tags. If it is, use --label-type multi."


def _balance(plan: Plan, counts: SplitCounts) -> Iterator[str]:
    for split, (_, classes) in counts.items():
        if missing := [name for name in plan.classes if name not in classes]:
            named = some_of(missing, len(missing))
            yield f"The split {split} is missing {count(len(missing), 'class', 'classes')}: {named}."
    split = next(iter(counts))  # training, if there is any
    by_size = sorted((number, name) for name, number in counts[split][1].items())
    if by_size and by_size[-1][0] >= _STRONG_IMBALANCE * by_size[0][0]:
        (fewest, rarest), (most, commonest) = by_size[0], by_size[-1]
        yield (
            f"Strong class imbalance in {split}: {commonest!r} has {most:,} records and {rarest!r} has {fewest:,}. "
            "Consider class weights."
        )


def _splits(plan: Plan, options: BuildOptions, counts: SplitCounts) -> Iterator[str]:
    for split in plan.part_bits:
        if split and split not in counts:
            yield f"The split {split} got no images, so it is not in the dataset."
    if len(plan.pooled_splits) > 1:
        yield f"--split mixed the input's own splits ({', '.join(sorted(plan.pooled_splits))}) and cut them anew."
    if options.augment and "train" not in map(split_kind, counts):
        yield "--augment did nothing, because no split is named train."
