"""Gives each image its target, and the split that the input itself puts it in."""

import functools
import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from shardwright.model.found import File, Found, Ignored, Labelled, LabelRow
from shardwright.model.names import cell_value, class_name
from shardwright.model.options.build import BuildOptions
from shardwright.model.rejects import Reason, Reject, Rejected
from shardwright.model.sample import Planned, Sample
from shardwright.model.target import Target
from shardwright.stages.survey import Survey
from shardwright.targets.raw_label import RawLabel

_NO_LABEL = {
    "folder": "it is not in a class's folder",
    "filename": "its name has nothing but a number",
    "pattern": "--label-pattern finds none in its path",
}


def assign_labels(found: Iterable[Found], survey: Survey, options: BuildOptions) -> Iterator[Planned]:
    """Drops the ignored files, which the survey has counted."""
    labeller = _Labeller(survey, options)
    for item in found:
        if isinstance(item, File):
            yield labeller.planned(item, None)
        elif isinstance(item, Labelled):
            yield labeller.planned(item.file, item.row)
        elif isinstance(item, LabelRow) and item.fault:
            yield _at_row(replace(item.fault, name=item.origin.written if item.origin else item.name), item)


def set_aside(found: Iterable[Found]) -> Iterator[Found]:
    """Masks and the like are ignored files."""
    for item in found:
        if isinstance(item, Labelled) and item.row.is_ignored:
            yield Ignored(item.file.name)
        elif not (isinstance(item, LabelRow) and item.is_ignored):
            yield item


def _at_row(rejected: Rejected, row: LabelRow | None) -> Rejected:
    if not row or not row.origin:
        return rejected
    detail = ", ".join(filter(None, (str(row.origin), rejected.detail)))
    return replace(rejected, detail=detail, annotations=row.target.annotations())


class _Labeller:
    def __init__(self, survey: Survey, options: BuildOptions) -> None:
        self._survey, self._types = survey, list(survey.column_types.values())
        self._unlisted, self._options = survey.unlisted, options
        self._split_of = functools.cache(survey.layout.split_of)
        self._folder_target = functools.cache(self._from_folder)

    def planned(self, file: File, row: LabelRow | None) -> Planned:
        if fault := file.fault or (row.fault if row else None):
            return _at_row(replace(fault, name=file.name), row)
        try:
            return self._sample(file, row)
        except Reject as reject:
            return _at_row(reject.of(file.name), row)

    def _sample(self, file: File, row: LabelRow | None) -> Sample:
        survey, folder = self._survey, file.name.rpartition("/")[0]
        split = self._split_of(folder, row.split if row else "")
        is_unlabelled = split in survey.unlabelled_splits
        if survey.rule == "table" and not row and not is_unlabelled and self._unlisted is None:
            raise Reject(Reason.NO_ROW, "the label file does not list it")
        if not split:
            raise Reject(Reason.OUTSIDE_SPLITS, f"move it into one of {', '.join(sorted(survey.layout.splits))}")
        group = self._group(file.name, row, is_needed=not is_unlabelled)
        has_columns = self._types and (not is_unlabelled or split in survey.splits_with_rows)
        if has_columns and not (row and row.columns):
            raise Reject(Reason.NO_ROW, "no row gives its --keep-columns")
        columns = tuple(map(cell_value, row.columns, self._types)) if row and has_columns else ()
        if is_unlabelled:
            target = Target()
        elif self._unlisted is not None and (not row or row.target.is_blank()):
            target = self._unlisted.settled(survey.labels)
        else:
            target = self._settled(row.target) if row else self._folder_target(folder)
        return Sample(file=file, split=split, target=target, group=group, columns=columns)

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

    def _from_folder(self, folder: str) -> Target:
        parts = self._survey.layout.from_class(folder)
        return self._settled(RawLabel(class_name(parts[0]) if parts else ""))

    def _settled(self, target: Target) -> Target:
        rule, labels = self._survey.rule, self._survey.labels
        if labels.kind is Target:
            return Target()
        if target.is_blank():
            raise Reject(Reason.EMPTY_LABEL) if rule == "table" else Reject(Reason.NO_LABEL, _NO_LABEL[rule])
        return target.settled(labels)
