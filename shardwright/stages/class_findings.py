"""Classes that are probably not what their owner meant."""

import contextlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from shardwright.dataset.manifest import find_manifest
from shardwright.model.errors import DamageError
from shardwright.model.names import SEPARATORS
from shardwright.model.tally import by_count
from shardwright.model.text import count, some_of
from shardwright.stages.job import BuildJob
from shardwright.stages.plan import Plan
from shardwright.targets.class_label import ClassLabel

_GAPS = 1000  # fewer unused ids cost nothing
_JOINERS = re.compile(r"[\s_\u00ad\u200b-\u200f\u2060\ufeff]|(?<=[^\W\d])[-‐-―.](?=\w)|(?<=[a-z])[\u0300-\u036f]")
_AS_LATIN = str.maketrans("аеорсухіјѕοαικνρ", "aeopcyxijsoaikvp")  # Cyrillic and Greek


def class_findings(plan: Plan, job: BuildJob) -> Iterator[str]:
    yield from _look_alikes(plan.classes)
    yield from _ids(plan, job)
    if left_out := [f"{name!r} ({count(n, 'image')})" for name, n in by_count(plan.counts.left_out).items()]:
        yield f"--classes leaves out {some_of(left_out, len(left_out))}. Add any that you want to it."
    if plan.survey.labels.kind is ClassLabel:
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
    images, classes = sum(plan.counts.classes.values()), plan.classes
    if len(classes) == 1 and images > 1:
        yield f"Every image has the class {next(iter(classes))!r}. Check INPUT, the labels and --label-level."
    if images >= 20 and len(plan.counts.classes) > 0.9 * images:
        yield f"Nearly every image has a class of its own, such as {min(classes)!r}. Check the labels."
    separator = plan.survey.labels.separator or " "
    parted = {name: [tag.strip() for tag in name.split(separator)] for name in classes if separator in name}
    joined = [name for name, tags in parted.items() if any(tag in classes for tag in tags)]
    if len(parted) > 2 and len({tag for tags in parted.values() for tag in tags}) <= len(parted):
        joined = list(parted)  # a few words, in many combinations
    if plan.survey.rule == "table" and joined and (separator in SEPARATORS or len(joined) > 1):
        yield f"The class {joined[0]!r} looks like several tags. If it is, use --label-type multi."
