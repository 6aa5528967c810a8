"""Gives each image its label, and the split that the input itself puts it in."""

from collections.abc import Iterable, Iterator
from typing import Any

from shardwright.model.errors import reason_of
from shardwright.model.items import IGNORED, NO_FILE, Item, describe_row
from shardwright.model.names import (
    cell_value,
    class_name,
    is_split_name,
    label_from_filename,
    label_from_pattern,
    number,
    split_tags,
)
from shardwright.model.options.labels import LabelOptions
from shardwright.model.rejects import Reason, Reject
from shardwright.stages.survey import Survey

_NO_LABEL = {
    "folder": "it is not in a class's folder",
    "filename": "its name has nothing but a number",
    "pattern": "--label-pattern finds none in its path",
}


def read_name_labels(items: list[Item], options: LabelOptions) -> list[Item]:
    """Labels in file names are read before the survey, which decides their type."""
    if options.label_pattern:
        return [item._replace(label=label_from_pattern(item.name, options.label_pattern)) for item in items]
    if options.labels_from == "filename":
        return [item._replace(label=label_from_filename(item.name)) for item in items]
    return items


def assign_labels(items: Iterable[Item], survey: Survey) -> Iterator[Item]:
    """Drops the ignored files, which the survey has counted."""
    types = list(survey.column_types.values())
    for item in items:
        if item.problem == IGNORED:
            continue
        try:
            if item.problem:
                raise Reject(Reason(reason_of(item.problem)), item.problem.partition(": ")[2])
            if survey.rule == "table" and not item.row:
                raise Reject(Reason.NO_ROW, "the label file does not list it")
            split, below = _folder_split(item, survey)
            label = _typed(
                class_name(below.rpartition("/")[0].partition("/")[0]) if survey.rule == "folder" else item.label,
                survey,
            )
            columns = tuple(map(cell_value, item.columns, types))
            yield Item(item.name, item.size, item.stamp, "", label, split, item.group, columns)
        except Reject as reject:
            detail = ", ".join(filter(None, (describe_row(item), reject.detail)))
            name = item.row[2] if item.row and item.size == NO_FILE else item.name
            yield Item(name, item.size, item.stamp, str(Reject(reject.reason, detail)))


def _folder_split(item: Item, survey: Survey) -> tuple[str, str]:
    """The split, and the path below its folder."""
    if item.split or not survey.has_split_folders:
        return item.split or "train", item.name
    top, _, below = item.name.partition("/")
    if not (below and is_split_name(top)):
        raise Reject(Reason.OUTSIDE_SPLITS, f"move it into one of {', '.join(sorted(survey.seen.split_folders))}")
    return top.lower(), below


def _typed(label: Any, survey: Survey) -> Any:
    if survey.label_type == "none":
        return None
    if label == "":
        raise Reject(Reason.EMPTY_LABEL) if survey.rule == "table" else Reject(Reason.NO_LABEL, _NO_LABEL[survey.rule])
    given = survey.given_classes
    if survey.label_type == "multi":
        is_whole = isinstance(label, str) and given and label in given
        tags = label if isinstance(label, tuple) else (label,) if is_whole else split_tags(label, survey.separator)
        names = label = tuple(sorted(set(tags)))
    elif isinstance(label, tuple) and len(label) != 1:
        raise Reject(Reason.NOT_ONE_LABEL, f"it has {len(label)}; use --label-type multi")
    else:
        label = label[0] if isinstance(label, tuple) else label
        names = (label,)
    if survey.label_type == "float":
        if (value := number(label)) is None:
            raise Reject(Reason.NO_NUMBER, repr(label))
        return value
    for name in names if given else ():
        if given and name not in given:
            raise Reject(Reason.OUTSIDE_CLASSES, repr(name))
    return label


def class_names(label: Any) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label if isinstance(label, tuple) else ()
