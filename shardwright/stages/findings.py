"""What would spoil training although every record is sound."""

from collections.abc import Iterator, Mapping

from shardwright.model.counts import ConversionCounts, Duplicates
from shardwright.model.names import split_kind
from shardwright.model.options.build import BuildOptions
from shardwright.model.text import byte_size, count, some_of
from shardwright.stages.class_findings import class_findings
from shardwright.stages.job import BuildJob
from shardwright.stages.plan import Plan

_MANY_TIMES = 3
_STRONG_IMBALANCE = 10
SplitCounts = Mapping[str, tuple[int, Mapping[str, int]]]  # each split's records, and those of each class


def growth_warning(read: int, stored: int, whole_input: int, options: BuildOptions) -> str:
    """Extrapolates from some images to the whole input."""
    if stored < _MANY_TIMES * read or not read:
        return ""
    if options.encoding != "original":
        cause = f"--encoding {options.encoding}"
    else:
        cause = "--resize" if options.resize else "Converting to PNG, which TensorFlow reads,"
    each_copy = " for each copy" if len(options.copy_numbers("train")) > 1 else ""
    is_compact = options.encoding == "jpeg" or cause == "--resize"
    smaller = "A smaller --resize" if is_compact else "--encoding jpeg, or a smaller --resize,"
    return (
        f"{cause} makes the records {stored / read:.0f} times the size of their sources: {byte_size(whole_input)} "
        f"become about {byte_size(whole_input * stored / read)}{each_copy}, before any compression. "
        f"{smaller} takes less."
    )


def findings(
    plan: Plan, job: BuildJob, counts: SplitCounts, converted: ConversionCounts, duplicates: Duplicates
) -> list[str]:
    labelled = {split: found for split, found in counts.items() if split not in plan.survey.unlabelled_splits}
    return [
        *plan.survey.warnings,
        *_pixels(converted, plan, job.options),
        *_duplicates(duplicates),
        *class_findings(plan, job),
        *_imagenet_readers(converted, plan, job.options),
        *_balance(plan, labelled),
        *_splits(plan, job.options, counts),
    ]


def _pixels(converted: ConversionCounts, plan: Plan, options: BuildOptions) -> Iterator[str]:
    for concern, name in converted.concern_examples:
        example = f"{name} ({concern.detail})" if concern.detail else name
        images = count(converted.concerns[concern.finding], "image")
        yield f"{images} {concern.finding}, such as {example}. {concern.way_out}"
    if warning := growth_warning(converted.bytes_in, converted.image_bytes, plan.counts.bytes.total(), options):
        yield warning


def _imagenet_readers(converted: ConversionCounts, plan: Plan, options: BuildOptions) -> Iterator[str]:
    if (
        options.schema == "imagenet"
        and not plan.survey.labels.kind.moves
        and (0 in plan.classes.values() or converted.formats.keys() - {"jpeg"})
    ):
        yield (
            "The usual ImageNet readers subtract 1 from the label and decode only JPEG. "
            "For them, build with --first-id 1 --encoding jpeg."
        )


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


def _balance(plan: Plan, counts: SplitCounts) -> Iterator[str]:
    known = {*plan.survey.labels.declared, *(plan.survey.labels.classes or ())}
    known.update(name for _, classes in counts.values() for name in classes)
    unused = sorted(plan.classes.keys() - known) if plan.survey.old else []
    if unused:
        yield (
            f"No image has the class {some_of(map(repr, unused), len(unused))} any more. Each keeps its id until an "
            "update with --drop-unused-classes."
        )
    for split, (_, classes) in counts.items():
        if missing := [name for name in plan.classes if name not in classes and name not in unused]:
            named = some_of(missing, len(missing))
            yield f"The split {split} is missing {count(len(missing), 'class', 'classes')}: {named}."
    if not counts:
        return
    split = next(iter(counts))  # training, if there is any
    by_size = sorted((number, name) for name, number in counts[split][1].items())
    if by_size and by_size[-1][0] >= _STRONG_IMBALANCE * by_size[0][0]:
        (fewest, rarest), (most, commonest) = by_size[0], by_size[-1]
        yield (
            f"Strong class imbalance in {split}: {commonest!r} has {count(most, plan.survey.labels.kind.unit)} "
            f"and {rarest!r} has {fewest:,}. Consider class weights."
        )


def _splits(plan: Plan, options: BuildOptions, counts: SplitCounts) -> Iterator[str]:
    for split in sorted(plan.survey.unlabelled_splits & counts.keys()):
        yield f"No image of {split} has a label, so its records have none, and load gives them as images alone."
    for split in plan.part_bits:
        if split and split not in counts:
            yield f"The split {split} got no images, so it is not in the dataset."
    if "split" in plan.deals and len(pooled := plan.deals["split"].pooled) > 1:
        yield f"--split mixed the input's own splits ({', '.join(sorted(pooled))}) and cut them anew."
    if options.augment and "train" not in map(split_kind, counts):
        yield "--augment did nothing, because no split is named train."
