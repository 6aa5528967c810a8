"""A table of labels that no flag names, where nothing else could give them."""

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence

from shardwright.core.errors import UsageError
from shardwright.core.filenames import extension
from shardwright.core.splits import split_in, split_in_path, split_kind, words_of
from shardwright.core.vocabulary import plain_name
from shardwright.labels.annotations.box_table import cell_at, first_rows
from shardwright.labels.base import LabelFile, LabelSearch
from shardwright.labels.search_area import SearchArea, folder_of, has_class_folders, stem_of
from shardwright.options.build import BuildOptions
from shardwright.tables.columns import is_label_name, is_path_name, is_subject_name, may_be_label

Columns = dict[str, list[str]]  # their first cells, by name

_ABOUT_THE_DATASET = re.compile(
    r"(?i).*(readme|licen[sc]e|credit|attribution|copyright|author|citation|checksum|md5|sha[0-9]|submission).*"
    r"|manifest\.json|rejects\.jsonl|audit\.json|exclude\.txt"
)
_RESULTS = re.compile("(?i)predict|result|output|sample|example")
_NO_TARGET = re.compile("split|licen[sc]e|link|timestamp|(file)?size(bytes|kb)")
_LABEL_WORDS, _OF_A_LIST = {"label", "labels"}, {"image", "images", "list"}
_MOST_TABLES, _MOST_ROWS, _HEAD = 10, 5000, 1 << 20


def is_about_the_dataset(name: str) -> bool:
    return bool(_ABOUT_THE_DATASET.fullmatch(name.rpartition("/")[2]))


def first_cells(area: SearchArea, name: str, options: BuildOptions) -> dict[str, list[str]]:
    """By column. Empty for a file that is no table."""
    with contextlib.suppress(UsageError):
        columns, rows = first_rows(area, name, options, _MOST_ROWS, _HEAD)
        return {column: [cell_at(cells, at) for cells in rows] for at, column in enumerate(columns)}
    return {}


def column_of_classes(columns: Mapping[str, Sequence[str]], classes: set[str]) -> str:
    """The one whose cells are several of these, if there is one."""
    fitting = [name for name, cells in columns.items() if len(set(cells)) > 1 and set(cells) <= classes]
    return min(fitting, key=lambda name: not is_label_name(name), default="")


def lone_tables(search: LabelSearch) -> list[LabelFile]:
    """One table, or one for each split, with a column of images, their label, and little else."""
    options, entries = search.options, search.input.first_entries
    if options.has_label_rule or options.label_column or options.targets or options.pair or search.source.names:
        return []
    names = [each.name for each in entries if extension(each.name) in ("csv", "tsv", "xlsx")]
    lists = [each.name for each in entries if _is_called_labels(each.name)]
    if not (names or lists) or has_class_folders(search.first_images):
        return []
    tables = _tables(names, search, _further_columns) or _tables(lists, search, _column_without_header)
    splits = {name: split_in(stem_of(name)) or split_in_path(folder_of(name)) for name in tables}
    is_one_each = len(tables) == 1 or len(set(splits.values()) - {""}) == len(tables)
    # A test set's table may be a list of its images.
    labelled = [columns for name, columns in tables.items() if columns or split_kind(splits[name]) != "test"]
    if not (is_one_each and labelled and all(map(_is_one_label, labelled))) or any(map(_RESULTS.search, tables)):
        return []
    return [LabelFile(*search.input.file(name)) for name in tables]


def _is_called_labels(name: str) -> bool:
    """As labels.txt and train.csv are. Without a header, only its name can say that its numbers are classes."""
    if extension(name) not in ("csv", "tsv", "txt"):
        return False
    words = set(words_of(stem := stem_of(name)))
    others = words - _OF_A_LIST - {split_in(stem)}
    return others <= _LABEL_WORDS and bool(others or split_in(stem))


def _tables(
    names: Sequence[str], search: LabelSearch, columns_of: Callable[[str, LabelSearch], Columns | None]
) -> dict[str, Columns]:
    names = [name for name in names if not is_about_the_dataset(name)]
    if len(names) > _MOST_TABLES:
        return {}
    return {name: columns for name in names if (columns := columns_of(name, search)) is not None}


def _column_without_header(name: str, search: LabelSearch) -> Columns | None:
    """The one after the images, as a column called label. None for any other table."""
    columns = first_cells(search.input, name, search.options)
    if list(columns) != ["1", "2"] or not _names_images(columns["1"], search):
        return None
    return {"label": columns["2"]}


def _names_images(cells: Sequence[str], search: LabelSearch) -> bool:
    return not search.input.first_stems.isdisjoint(stem_of(cell.replace("\\", "/")) for cell in cells)


def _further_columns(name: str, search: LabelSearch) -> Columns | None:
    """Those that say something of what the images show. None for a table that is about something else."""
    columns = first_cells(search.input, name, search.options)
    for path in filter(is_path_name, columns):
        if _names_images(columns[path], search):
            others = (column for column in columns if column != path and not _NO_TARGET.fullmatch(plain_name(column)))
            return {column: columns[column] for column in others if may_be_label(column)}
    return None


def _is_one_label(columns: Mapping[str, Sequence[str]]) -> bool:
    """One column that is called so and whose cells repeat, or one-hot columns."""
    if len(columns) != 1:
        return bool(columns) and all(set(cells) <= {"0", "1"} for cells in columns.values())
    ((name, cells),) = columns.items()
    return (is_label_name(name) or is_subject_name(name)) and len(set(cells)) <= 0.8 * len(cells)
