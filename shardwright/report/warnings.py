"""The warnings of a build's summary, and what it says was inferred."""

import contextlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from shardwright.converting.growth import growth_warning
from shardwright.core.counts import ConversionCounts, Duplicates
from shardwright.core.errors import DamageError
from shardwright.core.listing import REPEATED_ROWS, repeats_in_words
from shardwright.core.tally import by_count
from shardwright.core.text import count, some_of
from shardwright.core.values import Value
from shardwright.dataset.manifest import find_manifest
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.features.base import Target
from shardwright.features.labels import ClassLabel
from shardwright.images.thumbnails import STRETCHED
from shardwright.options.build import BuildOptions

_GAPS = 1000  # fewer unused ids cost nothing
_JOINERS = re.compile(r"[\s_\u00ad\u200b-\u200f\u2060\ufeff]|(?<=[^\W\d])[-‐-―.](?=\w)|(?<=[a-z])[\u0300-\u036f]")
_AS_LATIN = str.maketrans("аеорсухіјѕοαικνρ", "aeopcyxijsoaikvp")  # Cyrillic and Greek
_STRONG_IMBALANCE = 10
_ENOUGH_TO_LEARN = 10  # examples of a class
SplitCounts = Mapping[str, tuple[int, Mapping[str, int]]]  # each split's records, and those of each class
_RULES = {
    "folder": "folders",
    "filename": "file names",
    "pattern": "--label-pattern",
    "wildcards": "named wildcards",
    "none": "none",
}


def class_findings(plan: Plan, job: BuildJob) -> Iterator[str]:
    yield from _look_alikes(plan.classes)
    for target in plan.features.further_targets.values():
        yield from _look_alikes(target.classes)
    yield from _ids(plan, job)
    if left_out := [f"{name!r} ({count(n, 'image')})" for name, n in by_count(plan.counts.left_out).items()]:
        yield f"--classes leaves out {some_of(left_out, len(left_out))}. Add any that you want to it."
    if plan.profile.labels.kind is ClassLabel:
        yield from _single_labels(plan)


def _skeleton(name: str) -> str:
    plain = _JOINERS.sub("", unicodedata.normalize("NFKD", name).casefold().translate(_AS_LATIN))
    if plain.isdigit():
        return plain.lstrip("0")
    return plain.removesuffix("s") if len(plain) > 3 and plain.isalpha() else plain


def _look_alikes(classes: Iterable[str]) -> Iterator[str]:
    spellings = defaultdict(list)
    for name in classes:
        # Letters that look alike are the very point of a dataset of characters.
        spellings[_skeleton(name) if len(name) > 1 or name.isdigit() else name.casefold()].append(name)
    by_difference = defaultdict(list)
    for names in spellings.values():
        if len(names) > 1:
            by_difference[_difference(names)].append(" and ".join(map(repr, names)))
    for difference, alike in by_difference.items():
        yield f"Classes differ only {difference}: {some_of(alike, len(alike), 3)}. Rename them if they are one."


def _difference(names: list[str]) -> str:
    if len({name.casefold() for name in names}) == 1:
        return "in letter case"
    unshared = set("".join(names)) - set.intersection(*map(set, names))
    unusual = [unicodedata.name(character, "") for character in sorted(unshared) if not character.isascii()]
    return f"by a {unusual[0].lower()}" if unusual and unusual[0] else "in their spelling"


def _ids(plan: Plan, job: BuildJob) -> Iterator[str]:
    classes, highest = plan.classes, max(plan.classes.values(), default=0)
    if highest >= _GAPS + 10 * len(classes):
        names = ",".join(islice(classes, 3)) + (",..., or a file of them" if len(classes) > 3 else "")
        yield (
            f"The ids of the {len(classes):,} classes run to {highest}, since whole numbers keep their number, and a "
            f"model needs an output for each id. To number them 0, 1 and so on, give --classes {names}."
        )
    with contextlib.suppress(DamageError):  # the build itself refuses such a folder
        old = found[0].classes if job.options.overwrite and (found := find_manifest(job.output)) else {}
        if moved := [
            f"{name!r} from {id} to {classes[name]}" for name, id in old.items() if classes.get(name, id) != id
        ]:
            yield (
                f"--overwrite changes the id of {some_of(moved, len(moved))}, so a model trained on the old dataset "
                "no longer fits. --classes, with the old names first, keeps their ids."
            )


def _single_labels(plan: Plan) -> Iterator[str]:
    if len(plan.classes) == 1 and plan.counts.classes.total() > 1:
        yield f"Every image has the class {next(iter(plan.classes))!r}."


def findings(
    plan: Plan, job: BuildJob, counts: SplitCounts, converted: ConversionCounts, duplicates: Duplicates
) -> list[str]:
    labelled = {split: found for split, found in counts.items() if split not in plan.profile.unlabelled_splits}
    return [
        *plan.profile.warnings,
        *_pixels(converted, plan, job.options),
        *_overlaps(converted),
        *_duplicates(duplicates),
        *class_findings(plan, job),
        *_imagenet_readers(converted, plan, job.options),
        *_balance(plan, labelled),
        *_splits(plan, job.options, counts),
    ]


def _pixels(converted: ConversionCounts, plan: Plan, options: BuildOptions) -> Iterator[str]:
    for warning, name in converted.warning_examples:
        example = f"{name} ({warning.detail})" if warning.detail else name
        images = count(converted.warnings[warning.finding], "image")
        yield f"{images} {warning.finding}, such as {example}. {warning.hint}"
    if growth := growth_warning(converted.bytes_in, converted.image_bytes, plan.counts.bytes.total(), options):
        yield growth


def _overlaps(converted: ConversionCounts) -> Iterator[str]:
    if converted.covered_pixels:
        yield (
            f"Objects of different classes overlap by {count(converted.covered_pixels, 'pixel')} in "
            f"{count(converted.covered_records, 'record')}, such as {converted.covered_in[0]}. A mask has one class "
            "for each pixel, so the later object hides the earlier. --targets instances keeps every pixel of both."
        )


def _imagenet_readers(converted: ConversionCounts, plan: Plan, options: BuildOptions) -> Iterator[str]:
    if (
        options.schema == "imagenet"
        and not plan.features.has_spatial_target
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
    known = {*plan.profile.labels.declared, *(plan.profile.labels.classes or ())}
    known.update(name for _, classes in counts.values() for name in classes)
    unused = sorted(plan.classes.keys() - known) if plan.profile.old else []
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
        unit = (plan.features.target or Target).unit
        (fewest, rarest), (most, commonest) = by_size[0], by_size[-1]
        hint = "Consider class weights."
        if fewest < _ENOUGH_TO_LEARN:
            hint = "That is too few to learn from. Check whether they are strays, or have a misspelt label."
        yield (
            f"Strong class imbalance in {split}: {commonest!r} has {count(most, unit)} "
            f"and {rarest!r} has {fewest:,}. {hint}"
        )


def _splits(plan: Plan, options: BuildOptions, counts: SplitCounts) -> Iterator[str]:
    for split in sorted(plan.profile.unlabelled_splits & counts.keys()):
        yield f"No image of {split} has a label, so its records have none, and load gives them as images alone."
    for split in plan.part_bits:
        if split and split not in counts:
            yield f"The split {split} got no images, so it is not in the dataset."
    if "split" in plan.deals and len(pooled := plan.deals["split"].pooled) > 1:
        yield f"--split mixed the input's own splits ({', '.join(sorted(pooled))}) and cut them anew."


def inferred(plan: Plan) -> dict[str, str]:
    profile, said = plan.profile, defaultdict[str, list[str]](list)
    for notes in profile.seen.notes:
        for title, text in notes.inferred:
            if text not in said[title]:
                said[title].append(text)
    found = {"Labels": _RULES[profile.rule]} if profile.rule in _RULES else {}
    found |= {title: "; ".join(texts[:4]) + (" and more" if len(texts) > 4 else "") for title, texts in said.items()}
    if profile.rule == "folder":
        found["Folder level"] = str(profile.layout)
    if renamed := [f"{top} is {split}" for top, split in profile.layout.splits.items() if top.lower() != split]:
        found["Split folders"] = ", ".join(renamed)
    found |= dict(profile.labels.inferred)
    if profile.seen.repeated_rows:
        found[REPEATED_ROWS] = repeats_in_words(profile.seen.repeated_rows)
    images = plan.features.images.values()
    for each in images:
        found |= each.summary()
    if any(each.is_deep for each in images):
        found["Pictures"] = STRETCHED
    if plan.id_note:
        found["Class ids"] = plan.id_note
    if profile.labels.kind is not Value:
        found |= plan.targets_in_words() if plan.features.further_targets else {"Label type": plan.features.label_type}
        found["Examples"] = "; ".join(f"{name} → {label}" for name, label in _two_examples(plan))
    return found


def _two_examples(plan: Plan) -> list[tuple[str, str]]:
    """With different labels, if the draw has any."""
    draw = [(name, label[:100]) for _, name, label in plan.counts.examples]
    first, *others = sorted(draw, key=lambda example: example[1] == str(Value()))
    return [first, *sorted(others, key=lambda example: example[1] in (first[1], str(Value())))[:1]]
