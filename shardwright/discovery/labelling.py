"""Makes a sample of each row, as the reading says: its targets, partners, kept columns, group and split."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from shardwright.core.listing import FIELD_PREFIX, SPLIT, File, LabelRow, ListingItem, Row
from shardwright.core.names import cell_value, class_name
from shardwright.core.rejects import Reason, Reject, Rejected
from shardwright.core.sample import PlanItem, Sample, TableRows
from shardwright.core.splits import is_split_name
from shardwright.core.traced_file import own_name
from shardwright.core.values import LABEL, NO_VALUE, Value
from shardwright.discovery.plan import ClassCounts, Plan
from shardwright.discovery.reading import Reading
from shardwright.features.columns import COLUMN_PREFIX, Scalar
from shardwright.features.labels import EmptyCell, RawLabel, Tags
from shardwright.features.objects import Objects
from shardwright.labels.file_names import label_from_filename, label_from_pattern
from shardwright.labels.folders import FolderLayout
from shardwright.labels.merging import for_each_caption
from shardwright.labels.search_area import is_format_folder
from shardwright.options.build import BuildOptions

_BLANK, _NO_TAGS = RawLabel(""), RawLabel(())
_NO_LABEL = {
    "folder": "it is not in a class's folder",
    "filename": "its name has nothing but a number",
    "wildcards": "no wildcard in its path gives one",
    "pattern": "--label-pattern finds none in its path",
}


def assign_labels(found: Iterable[ListingItem], reading: Reading, options: BuildOptions) -> Iterator[PlanItem]:
    """Drops the ignored files, which have been counted."""
    labeller = _Labeller(reading, options)
    for item in found:
        if isinstance(item, File):
            yield labeller.planned_file(item)
        elif isinstance(item, Row) and item.further:
            yield from _with_all_rows([labeller.planned(each) for each in (item, *item.further_rows())], item)
        elif isinstance(item, Row):
            yield labeller.planned(item)
        elif isinstance(item, LabelRow) and item.fault:
            yield _at_row(replace(item.fault, name=item.origin.written if item.origin else item.name), item)


def _with_all_rows(planned: Sequence[PlanItem], row: Row) -> Iterator[PlanItem]:
    """--each-row: one sample for the image, so that it is split as one. A faulty row costs only its own record."""
    samples = [each for each in planned if isinstance(each, Sample)]
    if row.fault or not samples:
        yield planned[0]
    elif len(groups := sorted({each.group for each in samples})) > 1:
        yield Rejected(row.name, Reason.ROWS_DISAGREE, f"its rows have the groups {groups[0]!r} and {groups[1]!r}")
    else:
        yield replace(samples[0], rows=TableRows.of([each.values for each in samples]) if samples[1:] else None)
        for each, origin in zip(planned, [own.origin for own in (row, *row.further)], strict=True):
            if isinstance(each, Rejected) and not each.reason.is_wanted:
                yield Rejected(f"{row.name} ({origin})", Reason.BAD_ROW, each.message, each.class_name)


def _at_row(rejected: Rejected, row: Row | LabelRow) -> Rejected:
    if not row.origin or rejected.reason is Reason.LEFT_OUT:
        return rejected
    detail = ", ".join(filter(None, (str(row.origin), rejected.detail)))
    return replace(rejected, detail=detail, annotations=row.target.annotations())


class _Labeller:
    """Its private methods raise Reject."""

    def __init__(self, reading: Reading, options: BuildOptions) -> None:
        self._reading, self._options, self._split_of = reading, options, functools.cache(reading.split_of)
        self._first_column = reading.targets.column_of(LABEL)
        self._is_stray = functools.cache(reading.strays.has)
        self._from_folder = functools.cache(self._class_of)
        self._only_label = functools.cache(lambda cell: {LABEL: self._first_target(cell)})  # shared, so pickled once
        self._has_further_values = bool(reading.kept or reading.carried or reading.partners or reading.targets.further)
        self._first_of_folder: dict[str, Sample] = {}

    def planned_file(self, file: File) -> PlanItem:
        """As its folder's first, unless its own name may give it a group or a further value."""
        first = self._first_of_folder.get(folder := file.name.rpartition("/")[0])
        if first is not None and not file.fault:
            return Sample(file, first.split, first.values)
        planned = self.planned(Row(file))
        if isinstance(planned, Sample) and not (self._reading.has_groups or self._has_further_values):
            self._first_of_folder[folder] = planned
        return planned

    def planned(self, row: Row) -> PlanItem:
        file = row.file
        if self._reading.strays and self._is_stray(file.name.rpartition("/")[0]):
            row = row.with_fault(Rejected(file.name, Reason.LEFT_OUT, str(self._reading.strays)))
        if row.fault and row.is_left_out:
            return replace(row.fault, name=file.name, annotations=row.target.annotations())
        if fault := file.fault or row.fault:
            return _at_row(replace(fault, name=file.name), row)
        try:
            return self._sample(row)
        except Reject as reject:
            return _at_row(reject.of(file.name), row)

    def _sample(self, row: Row) -> Sample:
        reading, folder = self._reading, row.file.name.rpartition("/")[0]
        split = self._split_of(folder, row.columns.get(SPLIT, ""))
        is_labelled = split not in reading.unlabelled_splits
        takes_folder = row.file.name.startswith(reading.folder_inputs)
        cell = self._first_cell(row) if is_labelled and not takes_folder else NO_VALUE
        if not split:
            raise Reject(Reason.OUTSIDE_SPLITS, f"move it into one of {', '.join(sorted(reading.layout.splits))}")
        group = self._group(row, is_needed=is_labelled) if reading.has_groups else ""
        if isinstance(cell, RawLabel) and not self._has_further_values:
            return Sample(row.file, split, self._only_label(cell), group)
        values = self._further_values(row, split) if self._has_further_values else {}
        if not is_labelled:
            values[LABEL] = NO_VALUE
        else:
            values[LABEL] = self._from_folder(folder) if takes_folder else self._first_target(cell)
        return Sample(row.file, split, values, group)

    def _first_cell(self, row: Row) -> Value:
        reading = self._reading
        cell: Value = row.columns.get(self._first_column, row.columns.get(LABEL, _BLANK))
        if reading.rule != "table" or not cell.is_blank():
            return cell
        if self._first_column != LABEL and self._has_further_targets(row):
            if reading.labels.kind is Tags:
                return _NO_TAGS
            raise Reject(Reason.EMPTY_LABEL, f"in {reading.targets.names[LABEL]!r}")
        is_listed = bool(row.origin) or LABEL in row.columns
        if is_listed and not reading.declared:
            return cell
        if self._options.unannotated == "skip":
            raise Reject(Reason.LEFT_OUT, "by --unannotated skip")
        background = Objects() if self._options.unannotated else reading.unlisted(row.name)
        if background is None and not is_listed:
            if reading.declared:
                raise Reject(Reason.NOT_ANNOTATED, "no mask or annotation was found for it")
            raise Reject(Reason.NO_ROW, "the label file does not list it")
        return cell if background is None else background

    def _has_further_targets(self, row: Row) -> bool:
        return any(not row.columns.get(name, _BLANK).is_blank() for name in self._reading.targets.further)

    def _class_of(self, folder: str) -> Value:
        return self._first_target(RawLabel(self._reading.layout.class_of(folder)), "folder")

    def _first_target(self, cell: Value, rule: str = "") -> Value:
        rule, rules = rule or self._reading.rule, self._reading.labels
        if rules.kind is Value:
            return NO_VALUE
        if cell.is_blank():
            raise Reject(Reason.EMPTY_LABEL) if rule == "table" else Reject(Reason.NO_LABEL, _NO_LABEL[rule])
        return cell.resolved(rules)

    def _group(self, row: Row, is_needed: bool) -> str:
        if pattern := self._options.group_pattern:
            found = re.search(pattern, own_name(row.file))
            if is_needed and not found:
                raise Reject(
                    Reason.NO_GROUP,
                    "--group-pattern finds none in its path. Correct the pattern, or end it with |$ to leave such "
                    "images ungrouped",
                )
            return (found and found[1]) or ""
        if not self._options.group_column:
            return str(row.columns.get(self._reading.group, ""))
        cell = row.columns.get(self._reading.group)
        if is_needed and cell is None:
            raise Reject(
                Reason.NO_GROUP, "no row gives its --split-group. Add a row without a box, or use --group-pattern"
            )
        groups = set(map(class_name, for_each_caption(cell or "", 1))) - {""}
        if len(groups) > 1:
            raise Reject(Reason.ROWS_DISAGREE, f"its rows have the groups {min(groups)!r} and {max(groups)!r}")
        return "".join(groups)

    def _further_values(self, row: Row, split: str) -> dict[str, Value]:
        """Their order is part of an update's fingerprint of the labels."""
        reading, is_labelled = self._reading, split not in self._reading.unlabelled_splits
        values = self._kept(row) if reading.kept and (is_labelled or split in reading.splits_with_rows) else {}
        values |= {name: cell for name, cell in row.columns.items() if name.startswith(COLUMN_PREFIX)}
        if is_labelled:
            values |= {name: self._further_target(row, name) for name in reading.targets.further}
        elif self._has_further_targets(row):
            raise Reject(Reason.EMPTY_LABEL, "it has further targets, and no image of its split has the main one")
        for name in reading.partners:
            if name not in row.columns:
                raise Reject(Reason.NO_ROW, f"no row gives its {name!r}")
            values[name] = row.columns[name]
        return values

    def _kept(self, row: Row) -> dict[str, Value]:
        values: dict[str, Value] = {}
        for name, type in self._reading.kept.items():
            if (cell := row.columns.get(FIELD_PREFIX + name)) is None:
                raise Reject(Reason.NO_ROW, "no row gives its --keep-columns")
            if name in self._reading.per_caption:
                texts = for_each_caption(cell, row.target.label_count())
                values[COLUMN_PREFIX + name] = Scalar(tuple(cell_value(text, type) for text in texts))
            else:
                values[COLUMN_PREFIX + name] = Scalar(cell_value(cell, type))
        return values

    def _further_target(self, row: Row, value: str) -> Value:
        rules, name = self._reading.targets.further[value], self._reading.targets.names[value]
        is_in_path = name == LABEL and self._options.has_name_beside_annotations
        cell: Value | None = row.columns.get(value)
        if is_in_path and not self._options.label_wildcard:
            cell = RawLabel(_label_in_path(row.name, self._options))
        if cell is None:
            raise Reject(Reason.NO_ROW, f"no row gives its {name!r}")
        if cell.is_blank() and rules.kind is not Tags:
            if is_in_path:
                raise Reject(Reason.EMPTY_LABEL, f"in {name!r}")
            return EmptyCell()
        try:
            return cell.resolved(rules)
        except Reject as reject:
            if reject.reason is Reason.LEFT_OUT:
                raise
            raise Reject(reject.reason, f"in {name!r}: {reject.detail}".removesuffix(": ")) from None


def _label_in_path(name: str, options: BuildOptions) -> str:
    """Beside annotations, where the folders of their format and of the splits are no classes."""
    if options.label_pattern:
        return label_from_pattern(name, options.label_pattern)
    if options.labels_from == "filename":
        return label_from_filename(name)
    folders = [part for part in name.split("/")[:-1] if not (is_format_folder(part) or is_split_name(part))]
    return FolderLayout(level=options.label_level or -1).class_of("/".join(folders))


def unmapped_classes(found: Iterable[ListingItem], profile: Reading | None, options: BuildOptions) -> ClassCounts:
    """Those that --class-map may name."""
    if not profile:
        return ClassCounts()
    plain = dataclasses.replace(profile, labels=replace(profile.labels, class_map={}, classes=None))
    plain = dataclasses.replace(plain, targets=profile.targets.unmapped())
    return ClassCounts.of(assign_labels(found, plain, options))


def with_checked_class_map(plan: Plan, unmapped: ClassCounts) -> Plan:
    rules, targets = plan.profile.labels, plan.profile.targets
    classes = {name: set(each.declared) for name, each in plan.profile.rules.items()}
    classes[LABEL].update(unmapped.classes)
    for name, each in unmapped.further_classes:
        classes[name].add(each)
    targets.check_class_map(classes, rules)
    return plan
