"""CSV, TSV and `name label` lists: which character parts the cells, and which row is the header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

from shardwright.labels.tables.columns import is_label_name, is_path_name, is_usual_name, names_image
from shardwright.labels.tables.table import SAMPLE_ROWS, Cell, Row, Table, TableError
from shardwright.model.filenames import IMAGE_EXTENSIONS
from shardwright.model.names import number

_DELIMITERS = "\t;,| "  # the earlier one wins a tie
_NAME_THEN_REST = re.compile(rf"""["']?(.+?\.(?:{"|".join(IMAGE_EXTENSIONS)}))["']?\s+(.*)""", re.IGNORECASE)
_HEADER_WITHIN = 20


def read_delimited(lines: Iterator[str], given_names: Collection[str]) -> Table:
    sample = list(islice(lines, SAMPLE_ROWS))
    if any("\0" in line for line in sample):
        raise TableError("it is no table of a known format. Save it as CSV")
    delimiter = max(_DELIMITERS, key=lambda candidate: _score(sample, candidate, given_names))
    table = find_header(_split(chain(sample, lines), delimiter), given_names)
    return table._replace(delimiter=delimiter)


def _score(lines: list[str], delimiter: str, given_names: Collection[str]) -> float:
    try:
        rows = [cells for _, cells in _split(lines, delimiter) if any(cells)]
    except TableError:
        return -1
    wide = [cells for cells in rows if len(cells) > 1]
    if not wide:
        return 0
    naming = sum(any(map(names_image, cells)) for cells in wide) / len(rows)
    agreeing = Counter(map(len, wide)).most_common(1)[0][1] / len(rows)
    has_header = any(_is_header(cells, given_names) for cells in wide[:_HEADER_WITHIN])
    # White space parts nearly any line in two, so it has to prove more.
    return (2 * has_header + 2 * naming + agreeing) * (0.6 if delimiter == " " else 1)


def _split(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        yield from _split_at_spaces(lines)
        return
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    first_line = 1
    try:
        for cells in reader:
            yield first_line, [cell.strip() for cell in cells]
            first_line = reader.line_num + 1
    except csv.Error as error:
        raise TableError(f"row {first_line} cannot be read ({error}). Look for a quote that is never closed") from None


def _split_at_spaces(lines: Iterable[str]) -> Iterator[Row]:
    further_cells = 0  # beyond the name and the label
    for line_number, line in enumerate(lines, 1):
        words = line.split()
        if line_number <= _HEADER_WITHIN and len(words) > 2 and is_path_name(words[0]) and is_usual_name(words[1]):
            further_cells = len(words) - 2
        found = _NAME_THEN_REST.fullmatch(line.strip())
        pieces = list(found.groups()) if found else line.split(None, 1)
        cells: list[Cell] = [
            *pieces[:1],
            *(piece.strip() for piece in "".join(pieces[1:]).split(None, further_cells)),
        ]
        yield line_number, cells


def _is_header(cells: list[Cell], given_names: Collection[str]) -> bool:
    names = [cell for cell in cells if isinstance(cell, str) and cell]
    is_named = any(is_path_name(name) or is_label_name(name) or name in given_names for name in names)
    return is_named and len(names) > 1 and not any(map(names_image, names))


def find_header(rows: Iterator[Row], given_names: Collection[str]) -> Table:
    """Skips blank rows and titles. Without a header, the columns are named 1, 2, 3."""
    rows = (row for row in rows if any(row[1]))
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        raise TableError("it is empty. It needs one row per image, with the image's name and its label")
    width = Counter(len(cells) for _, cells in reversed(sample)).most_common(1)[0][0]
    top = [cells for _, cells in sample[:_HEADER_WITHIN]]
    first_data = next((place for place, cells in enumerate(top) if any(map(names_image, cells))), None)
    above = list(enumerate(top[:first_data]))
    named = [place for place, cells in above if _is_header(cells, given_names)]
    full = [place for place, cells in above if len(cells) >= width and sum(map(bool, cells)) > 1]
    if named:  # a title may hold one of the usual names by chance; the header holds more
        place = max(named, key=lambda at: (at in full, sum(is_usual_name(str(cell)) for cell in top[at])))
        has_header = first_data is not None or any(is_path_name(str(cell)) for cell in top[place])
        has_header = has_header or not _looks_like_data(sample[place:])
    elif first_data is not None:
        place = full[-1] if full else first_data
        has_header = bool(full) and not _looks_like_data(sample[place:])
    else:
        place = full[0] if full else 0
        has_header = not _looks_like_data(sample[place:])
    header = top[place] if has_header else [str(position + 1) for position in range(width)]
    columns = [str(cell).lstrip("# ") for cell in header]
    body = chain(sample[place + has_header :], rows)
    return Table(columns, (row for row in body if row[1] != header))  # joined files repeat it


def _looks_like_data(rows: list[Row]) -> bool:
    first = rows[0][1]
    recurs = any(a and a == b for _, cells in rows[1:] if cells != first for a, b in zip(first, cells, strict=False))
    return recurs or (any(number(str(cell)) is not None for cell in first[:2]) and bool(first[0]))
