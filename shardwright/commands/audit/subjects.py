"""The records whose labels are checked: one of each image, or of each of its tiles and pages."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from shardwright.commands.audit.annotations import EMPTY_MASK, Annotations
from shardwright.commands.audit.observations import Signed, Subject
from shardwright.commands.audit.plan import AuditPlan
from shardwright.core.hashing import content_digest
from shardwright.dataset.records import Record
from shardwright.features.base import Target
from shardwright.features.variant import VariantFeature

_NO_CLASS = "-1"


def subject_of(signed: Signed, record: Record) -> Subject:
    variants = (each for each in record.features.values() if each.kind == VariantFeature.kind)
    place = [list(values) for each in variants for values in record.values(each).values()]
    classes, digest = _classes_of(record), content_digest(record.image.data)
    annotations = signed.annotations and Annotations(signed.annotations.objects, signed.annotations.oddities)
    return Subject(signed.image, repr((place, classes)), digest, classes, annotations, bool(signed.signatures))


def _classes_of(record: Record) -> tuple[tuple[str, str], ...]:
    """Of the targets that give the whole image one class."""
    features = record.features
    found = {
        name: each.describe(record.values(each)) for name, each in features.further_targets.items() if _is_class(each)
    }
    # Third-party records may have the name of a class and no id, and then have no target.
    if (not features.target or _is_class(features.target)) and len(names := record.label_texts()) == 1:
        found[""] = names[0]
    return tuple((target, name) for target, name in found.items() if name not in ("", _NO_CLASS))


def _is_class(target: Target) -> bool:
    label = target.fields.get("label")
    return bool(label and label.type != "float" and not label.is_list)


def bucket_of_image(subject: Subject, plan: AuditPlan) -> int:
    return subject.image.origin % plan.buckets


def one_of_each_image(subjects: Iterable[Subject]) -> Iterator[Subject]:
    """Of augmented copies, the one that has lost the fewest objects. `subjects` has all records of its images."""
    by_image = defaultdict[int, list[Subject]](list)
    for subject in subjects:
        by_image[subject.image.origin].append(subject)
    for records in by_image.values():
        chosen = {each.part: each for each in sorted(records, key=_completeness)}
        # A tile or a slice is often empty. It is a finding only if the whole image is, and then only one.
        reported = min(chosen) if all(map(_has_empty_mask, records)) else None
        for part, subject in chosen.items():
            yield subject if part == reported else _without_empty_mask(subject)


def _completeness(subject: Subject) -> tuple[int, str, int]:
    """The digest makes the choice the same wherever an update has put the records."""
    return len(subject.annotations.objects) if subject.annotations else 0, subject.digest, subject.image.id


def _has_empty_mask(subject: Subject) -> bool:
    oddities = subject.annotations.oddities if subject.annotations else ()
    return any(each.kind == EMPTY_MASK and not each.objects for each in oddities)


def _without_empty_mask(subject: Subject) -> Subject:
    if not subject.annotations:
        return subject
    oddities = tuple(each for each in subject.annotations.oddities if each.kind != EMPTY_MASK or each.objects)
    return replace(subject, annotations=replace(subject.annotations, oddities=oddities))
