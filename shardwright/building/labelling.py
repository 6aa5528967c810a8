"""Gives each image its target, and the split that the input itself puts it in."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from shardwright.building.plan import ClassCounts, Plan
from shardwright.building.profile import InputProfile
from shardwright.core.listing import File, Ignored, Labelled, LabelRow, ListingItem, Paired
from shardwright.core.names import cell_value
from shardwright.core.rejects import Reason, Reject, Rejected
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.values import LABEL, Value, check_class_map
from shardwright.features.columns import COLUMN_PREFIX, Scalar
from shardwright.features.labels import RawLabel
from shardwright.features.masks import Segmentation
from shardwright.features.objects import Objects
from shardwright.options.build import BuildOptions

_NO_LABEL = {
    "folder": "it is not in a class's folder",
    "filename": "its name has nothing but a number",
    "pattern": "--label-pattern finds none in its path",
}


def assign_labels(found: Iterable[ListingItem], profile: InputProfile, options: BuildOptions) -> Iterator[PlanItem]:
    """Drops the ignored files, which the profile has counted."""
    labeller = _Labeller(profile, options)
    for item in found:
        item, values = (item.image, item.values) if isinstance(item, Paired) else (item, ())
        if isinstance(item, File):
            yield labeller.planned(item, None, values)
        elif isinstance(item, Labelled):
            yield labeller.planned(item.file, item.row, values)
        elif isinstance(item, LabelRow) and item.fault:
            yield _at_row(replace(item.fault, name=item.origin.written if item.origin else item.name), item)


def mark_ignored(found: Iterable[ListingItem]) -> Iterator[ListingItem]:
    """Masks and the like are ignored files."""
    for item in found:
        if isinstance(item, Labelled) and item.row.is_ignored:
            yield Ignored(item.file.name)
        elif not (isinstance(item, LabelRow) and item.is_ignored):
            yield item


def _at_row(rejected: Rejected, row: LabelRow | None) -> Rejected:
    if not row or not row.origin or rejected.reason is Reason.LEFT_OUT:
        return rejected
    detail = ", ".join(filter(None, (str(row.origin), rejected.detail)))
    return replace(rejected, detail=detail, annotations=row.target.annotations())


class _Labeller:
    def __init__(self, profile: InputProfile, options: BuildOptions) -> None:
        self._profile, self._types = profile, profile.column_types
        self._options, self._split_of = options, functools.cache(profile.split_of)
        self._folder_target = functools.cache(self._from_folder)

    def planned(self, file: File, row: LabelRow | None, paired: Iterable[tuple[str, Value]]) -> PlanItem:
        if row and row.left_out:
            return Rejected(file.name, Reason.LEFT_OUT, row.left_out, annotations=row.target.annotations())
        if fault := file.fault or (row.fault if row else None):
            return _at_row(replace(fault, name=file.name), row)
        try:
            return self._sample(file, row, dict(paired))
        except Reject as reject:
            return _at_row(reject.of(file.name), row)

    def _sample(self, file: File, row: LabelRow | None, values: dict[str, Value]) -> Sample:
        profile, folder = self._profile, file.name.rpartition("/")[0]
        split = self._split_of(folder, row.split if row else "")
        is_unlabelled = split in profile.unlabelled_splits
        row, unlisted = None if row and row.is_split_only else row, None
        if profile.rule == "table" and not is_unlabelled and (not row or (profile.declared and row.target.is_blank())):
            if self._options.unannotated == "skip":
                raise Reject(Reason.LEFT_OUT, "by --unannotated skip")
            unlisted = Objects() if self._options.unannotated else profile.unlisted(file.name)
        if profile.rule == "table" and not row and not is_unlabelled and unlisted is None:
            raise Reject(Reason.NO_ROW, "the label file does not list it")
        if not split:
            raise Reject(Reason.OUTSIDE_SPLITS, f"move it into one of {', '.join(sorted(profile.layout.splits))}")
        group = self._group(file.name, row, is_needed=not is_unlabelled)
        has_columns = self._types and (not is_unlabelled or split in profile.splits_with_rows)
        if has_columns and not (row and row.columns):
            raise Reject(Reason.NO_ROW, "no row gives its --keep-columns")
        for (name, type), cell in zip(self._types.items(), row.columns, strict=False) if row and has_columns else ():
            values[COLUMN_PREFIX + name] = Scalar(cell_value(cell, type))
        if is_unlabelled:
            target = Value()
        elif unlisted is not None:
            target = unlisted.resolved(profile.labels)
        else:
            target = self._resolved(row.target) if row else self._folder_target(folder)
        values[LABEL] = target
        return Sample(file, split, values, group)

    def _group(self, name: str, row: LabelRow | None, is_needed: bool) -> str:
        if pattern := self._options.group_pattern:
            found = re.search(pattern, name)
            if is_needed and not found:
                raise Reject(
                    Reason.NO_GROUP,
                    "--group-pattern finds none in its path. Correct the pattern, or end it with |$ to leave such "
                    "images ungrouped",
                )
            return (found and found[1]) or ""
        if is_needed and self._options.split_group and not row:
            raise Reject(
                Reason.NO_GROUP, "no row gives its --split-group. Add a row without a box, or use --group-pattern"
            )
        return row.group if row else ""

    def _from_folder(self, folder: str) -> Value:
        return self._resolved(RawLabel(self._profile.layout.class_of(folder)))

    def _resolved(self, target: Value) -> Value:
        rule, labels = self._profile.rule, self._profile.labels
        if labels.kind is Value:
            return Value()
        if target.is_blank():
            raise Reject(Reason.EMPTY_LABEL) if rule == "table" else Reject(Reason.NO_LABEL, _NO_LABEL[rule])
        return target.resolved(labels)


def unmapped_classes(found: Iterable[ListingItem], profile: InputProfile | None, options: BuildOptions) -> ClassCounts:
    """Those that --class-map may name."""
    if not profile:
        return ClassCounts()
    plain = dataclasses.replace(profile, labels=replace(profile.labels, class_map={}, classes=None))
    return ClassCounts.of(assign_labels(found, plain, options))


def with_checked_class_map(plan: Plan, unmapped: ClassCounts) -> Plan:
    rules = plan.profile.labels
    if rules.kind is not Segmentation:  # its classes were checked with its values
        check_class_map(rules.class_map, {*unmapped.classes, *rules.declared})
    return plan
