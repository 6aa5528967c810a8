"""Which row of a text table or a sheet is its header."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice

from shardwright.core.names import number
from shardwright.core.splits import is_split_name
from shardwright.tables.columns import UNASSIGNED, is_label_name, is_path_name, is_usual_name, names_image
from shardwright.tables.table import SAMPLE_ROWS, Cell, Row, Table, TableError, check_width

HEADER_WITHIN = 20


def is_header(cells: Sequence[Cell], given_names: Collection[str]) -> bool:
    names = [cell for cell in cells if isinstance(cell, str) and 0 < len(cell) < 1000]
    is_named = any(is_path_name(name) or is_label_name(name) or name in given_names for name in names)
    return is_named and len(names) > 1 and not any(map(names_image, names))


def find_header(rows: Iterator[Row], given_names: Collection[str], comments: Sequence[list[str]] = ()) -> Table:
    """Skips blank rows and titles. One of the `comments` above the table may be its header."""
    rows = (row for row in rows if any(row[1]) and not _is_remark(row[1]))
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        raise TableError("it is empty. It needs one row per image, with the image's name and its label")
    check_width(max(len(cells) for _, cells in sample))
    width = Counter(len(cells) for _, cells in reversed(sample)).most_common(1)[0][0]
    given_names = [name for name in given_names if not name.isdigit()]  # a position, which any row may hold
    place, has_header = _first_row(sample, width, given_names)
    first = sample[place][1]
    if not (has_header and is_header(first, given_names)):
        is_above_names = not has_header and names_image(first[0])
        for comment in reversed(comments):
            if len(comment) == width > 1 and _is_header_in_comment(comment, given_names, is_above_names):
                return Table(comment, chain(sample[place:], rows))
    body: Iterator[Row] = chain(sample[place:], rows)
    if has_header:  # files that were joined repeat it
        return Table([str(cell).lstrip("# ") for cell in first], (row for row in body if row[1] != first))
    if any(_starts_with_split(cells) for _, cells in sample):
        body = ((at, [UNASSIGNED, *cells] if names_image(cells[0]) else cells) for at, cells in body)
        width = max(width, 3)
    return Table([str(position + 1) for position in range(width)], body, has_header=False)


def _is_header_in_comment(comment: list[str], given_names: Collection[str], is_above_names: bool) -> bool:
    if ":" in "".join(comment):  # as in "# exported: 2024, by: me"
        return False
    return is_header(comment, given_names) or (is_above_names and all(len(name.split()) == 1 for name in comment))


def _is_remark(cells: list[Cell]) -> bool:
    """A comment that has been through a spreadsheet."""
    return cells[0][:2] == "# " and not any(cells[1:])


def _starts_with_split(cells: list[Cell]) -> bool:
    return len(cells) > 1 and (is_split_name(str(cells[0])) or cells[0] == UNASSIGNED) and names_image(cells[1])


def _first_row(sample: list[Row], width: int, given_names: Collection[str]) -> tuple[int, bool]:
    """Where the table starts, and whether that row is a header."""
    top = [cells for _, cells in sample[:HEADER_WITHIN]]
    first_data = next((place for place, cells in enumerate(top) if any(map(names_image, cells))), None)
    above = list(enumerate(top[:first_data]))
    named = [place for place, cells in above if is_header(cells, given_names)]
    wide = [place for place, cells in above if sum(map(bool, cells)) > 1]
    full = [place for place in wide if len(top[place]) >= width]
    if named:  # a title may hold one of the usual names by chance; the header holds more
        place = max(named, key=lambda at: (at in full, sum(map(is_usual_name, map(str, top[at])))))
        has_header = first_data is not None or any(map(is_path_name, map(str, top[place])))
        return place, has_header or not _looks_like_data(sample[place:])
    if first_data is not None:
        return (full[-1], not _looks_like_data(sample[full[-1] :])) if full else (first_data, False)
    if wide and _has_any_number_of_tags(sample, wide, width):
        return wide[0], False
    place = full[0] if full else 0
    if not _looks_like_data(sample[place:]):
        return place, True
    return next((at for at in wide if at < place and _looks_like_data(sample[at:])), place), False


def _has_any_number_of_tags(sample: list[Row], wide: list[int], width: int) -> bool:
    """`wide` are the places of the first rows that have more than one cell."""
    lengths = [len(sample[at][1]) for at in wide]
    if 5 * lengths.count(width) >= 4 * len(wide):
        return False
    tags = {cell for _, cells in sample[wide[0] + 1 :] for cell in cells[1:] if cell}
    return bool(tags.intersection(sample[wide[0]][1][1:])) or len(set(lengths)) > 2


def _looks_like_data(rows: list[Row]) -> bool:
    first = rows[0][1]
    recurs = any(a and a == b for _, cells in rows[1:] if cells != first for a, b in zip(first, cells, strict=False))
    return recurs or (any(number(str(cell)) is not None for cell in first[:2]) and bool(first[0]))
