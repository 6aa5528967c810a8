"""Lists parted by white space: `name label`, where the label may have spaces, or several columns."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from shardwright.labels.tables import limits
from shardwright.labels.tables.columns import is_path_name, is_usual_name, names_image
from shardwright.labels.tables.header import HEADER_WITHIN
from shardwright.labels.tables.quoting import Line
from shardwright.labels.tables.table import Cell, Row
from shardwright.model.filenames import IMAGE_EXTENSIONS
from shardwright.model.names import is_split_name, label_kind, number

_NAME_THEN_REST = re.compile(rf"""["']?(.+?\.(?:{"|".join(IMAGE_EXTENSIONS)}))["']?\s+(.*)""", re.IGNORECASE)


def words_of(line: str, most: int = limits.COLUMNS + 1) -> list[str]:
    """At most `most`. A name that ends in an image's extension may have spaces."""
    found = _NAME_THEN_REST.fullmatch(line.strip())
    pieces = list(found.groups()) if found else line.split(None, 1)
    return [*pieces[:1], *(piece.strip() for piece in "".join(pieces[1:]).split(None, most - 2))]


def split_at_spaces(lines: Iterable[Line], sample: list[str], given_names: Collection[str]) -> Iterator[Row]:
    """`sample` is the start of `lines`."""
    top = [words for words in map(words_of, sample) if len(words) > 1]
    header = next((words for words in top[:HEADER_WITHIN] if _is_long_header(words)), None)
    body = [words for words in top if names_image(words[0])] or [words for words in top if _has_values(words)]
    width = _width(body, given_names) if 2 * len(body) >= len(top) else 0
    above = top[top.index(body[0]) - 1] if width and top[0] != body[0] else []
    most = limits.COLUMNS + 1 if width else 2
    if header:  # its last column takes the rest of the line, which a split cannot
        most = limits.COLUMNS + 1 if header[-1].lower() == "split" else len(header)
    elif len(above) == 2 and is_path_name(above[0]):
        most = 2
    has_count = bool(sample) and sample[0].strip().isdigit()
    lacks_image = most > 2 and not header and (has_count or len(above) > 2) and _names_numbers(above, body)
    for line_number, line in lines:
        cells: list[Cell] = [*words_of(line, most)]
        if cells == above and lacks_image:
            cells.insert(0, "file_name")
        if not (cells == above and len(above) < min(width, most)):  # a title
            yield line_number, cells


def _names_numbers(words: list[str], body: list[list[str]]) -> bool:
    """Whether this is a header such as CelebA's, which leaves out the image's column."""
    are_numbers = all(number(word) is not None for row in body for word in row[1:])
    return are_numbers and 10 * sum(len(row) == len(words) + 1 for row in body) > 9 * len(body)


def _is_long_header(words: list[str]) -> bool:
    return len(words) > 2 and is_path_name(words[0]) and is_usual_name(words[1])


def _has_values(words: list[str]) -> bool:
    return any(number(word) is not None or is_split_name(word) for word in words[1:])


def _width(body: list[list[str]], given_names: Collection[str]) -> int:
    """The usual number of columns, or 0 if what follows the name is one label, such as "Boeing 707"."""
    if not body:
        return 0
    width, rows = Counter(map(len, body)).most_common(1)[0]
    if all(number(word) is not None for words in body for word in words[1:]):
        return width if 10 * sum(len(words) > 2 for words in body) > len(body) else 0
    if width < 3 or 10 * rows < 9 * len(body):
        return 0
    columns = list(zip(*(words[1:] for words in body if len(words) == width), strict=True))
    kinds = [set(map(label_kind, column)) for column in columns]
    numeric = [each for each in kinds if "text" not in each]
    has_splits = any(len(set(column)) > 1 and all(map(is_split_name, column)) for column in columns)
    is_asked_for = any(name.isdigit() and (numeric or int(name) > 2) for name in given_names)
    has_splits = has_splits or (bool(numeric) and any(all(map(is_split_name, column)) for column in columns))
    return width if len(numeric) > 1 or any("fraction" in each for each in numeric) or has_splits or is_asked_for else 0
