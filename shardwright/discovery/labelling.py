"""Gives each image its target, and the split that the input itself puts it in."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from shardwright.core.listing import File, Ignored, Labelled, LabelRow, ListingItem, Paired
from shardwright.core.names import cell_value
from shardwright.core.rejects import Reason, Reject, Rejected
from shardwright.core.sample import PlanItem, Sample
from shardwright.core.splits import is_split_name
from shardwright.core.traced_file import own_name
from shardwright.core.values import LABEL, TARGET_PREFIX, Value
from shardwright.discovery.plan import ClassCounts, Plan
from shardwright.discovery.profile import InputProfile
from shardwright.features.columns import COLUMN_PREFIX, Scalar
from shardwright.features.image import ImageFile
from shardwright.features.labels import RawLabel, Tags
from shardwright.features.objects import Objects
from shardwright.labels.file_names import label_from_filename, label_from_pattern
from shardwright.labels.folders import FolderLayout
from shardwright.labels.search_area import is_format_folder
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
        self._images = sorted(name for name, kind in profile.seen.value_kinds if kind is ImageFile)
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
        fields = row if row and (not row.is_split_only or row.group or row.columns) else None
        row, unlisted = None if row and row.is_split_only else row, None
        if profile.rule == "table" and not is_unlabelled and (not row or (profile.declared and row.target.is_blank())):
            if self._options.unannotated == "skip":
                raise Reject(Reason.LEFT_OUT, "by --unannotated skip")
            unlisted = Objects() if self._options.unannotated else profile.unlisted(file.name)
        if profile.rule == "table" and not row and not is_unlabelled and unlisted is None:
            raise Reject(Reason.NO_ROW, "the label file does not list it")
        if not split:
            raise Reject(Reason.OUTSIDE_SPLITS, f"move it into one of {', '.join(sorted(profile.layout.splits))}")
        group = self._group(own_name(file), fields, is_needed=not is_unlabelled)
        has_columns = self._types and (not is_unlabelled or split in profile.splits_with_rows)
        if has_columns and not (fields and fields.columns):
            raise Reject(Reason.NO_ROW, "no row gives its --keep-columns")
        cells = fields.columns if fields and has_columns else ()
        for (name, type), cell in zip(self._types.items(), cells, strict=False):
            values[COLUMN_PREFIX + name] = Scalar(cell_value(cell, type))
        values |= self._further_values(file.name, row, is_unlabelled)
        if lacking := [name for name in self._images if name not in values]:
            raise Reject(Reason.NO_ROW, f"no row gives its {lacking[0]!r}")
        if is_unlabelled:
            target = Value()
        elif unlisted is not None:
            target = unlisted.resolved(profile.labels)
        else:
            target = self._resolved(row.target) if row else self._folder_target(folder)
        values[LABEL] = target
        return Sample(file, split, values, group)

    def _further_values(self, name: str, row: LabelRow | None, is_unlabelled: bool) -> dict[str, Value]:
        further, given = self._profile.targets.further, dict(row.values if row else ())
        values = {key: value for key, value in given.items() if not key.startswith(TARGET_PREFIX)}
        if is_unlabelled:
            if any(key in further and not value.is_blank() for key, value in given.items()):
                raise Reject(Reason.EMPTY_LABEL, "it has further targets, and no image of its split has the main one")
            return values
        if self._options.has_name_beside_annotations:
            given[TARGET_PREFIX + LABEL] = RawLabel(_label_in_path(name, self._options))
        for key, rules in further.items():
            column = key.removeprefix(TARGET_PREFIX)
            if key not in given:
                raise Reject(Reason.NO_ROW, f"no row gives its {column!r}")
            try:
                if given[key].is_blank() and rules.kind is not Tags:
                    raise Reject(Reason.EMPTY_LABEL)
                values[key] = given[key].resolved(rules)
            except Reject as reject:
                if reject.reason is Reason.LEFT_OUT:
                    raise
                raise Reject(reject.reason, f"in {column!r}: {reject.detail}".removesuffix(": ")) from None
        return values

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
        if is_needed and self._options.group_column and not row:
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


def _label_in_path(name: str, options: BuildOptions) -> str:
    """Beside annotations, where the folders of their format and of the splits are no classes."""
    if options.label_pattern:
        return label_from_pattern(name, options.label_pattern)
    if options.labels_from == "filename":
        return label_from_filename(name)
    folders = [part for part in name.split("/")[:-1] if not (is_format_folder(part) or is_split_name(part))]
    return FolderLayout(level=options.label_level or -1).class_of("/".join(folders))


def unmapped_classes(found: Iterable[ListingItem], profile: InputProfile | None, options: BuildOptions) -> ClassCounts:
    """Those that --class-map may name."""
    if not profile:
        return ClassCounts()
    plain = dataclasses.replace(profile, labels=replace(profile.labels, class_map={}, classes=None))
    plain = dataclasses.replace(plain, targets=profile.targets.unmapped())
    return ClassCounts.of(assign_labels(found, plain, options))


def with_checked_class_map(plan: Plan, unmapped: ClassCounts) -> Plan:
    rules, targets = plan.profile.labels, plan.profile.targets
    classes = {name: set(each.declared) for name, each in {LABEL: rules, **targets.further}.items()}
    classes[LABEL].update(unmapped.classes)
    for name, each in unmapped.further_classes:
        classes[name].add(each)
    targets.check_class_map(classes, rules)
    return plan
