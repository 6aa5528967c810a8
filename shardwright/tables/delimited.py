"""Delimited text: CSV, TSV and space-separated lists, with their delimiters and comments."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, filterfalse, islice, takewhile

from shardwright.core.filenames import IMAGE_EXTENSIONS
from shardwright.core.names import label_kind, number
from shardwright.core.splits import is_split_name
from shardwright.tables import limits
from shardwright.tables.columns import is_path_name, is_usual_name, names_image
from shardwright.tables.header import HEADER_WITHIN, find_header, is_header
from shardwright.tables.quoting import Line, parse, split_rows
from shardwright.tables.table import SAMPLE_ROWS, Cell, Row, Table, not_a_table

SPACES = " "
_DELIMITERS = "\t;,|"  # the earlier one wins a tie
_IMAGE = rf"""\.(?:{"|".join(sorted(IMAGE_EXTENSIONS))})(?:#[0-9]+)?["']?"""
_AFTER_NAME = re.compile(rf"{_IMAGE} *([{_DELIMITERS}])", re.IGNORECASE)
_NAME_THEN_WORD = re.compile(rf"{_IMAGE}\s", re.IGNORECASE)
_NAME_AT_END = re.compile(rf"{_IMAGE}$", re.IGNORECASE)
_DECLARED = re.compile(rf'"?sep=([{_DELIMITERS}])"?\s*', re.IGNORECASE)  # Excel's own first line
_QUOTED = re.compile(r'"[^"]*"')
_NAME_THEN_REST = re.compile(rf"""["']?(.+?\.(?:{"|".join(IMAGE_EXTENSIONS)}))["']?\s+(.*)""", re.IGNORECASE)
_SURE_COMMENT = re.compile(r"#+(\s|$)")


def find_delimiter(lines: list[str], given_names: Collection[str], file_name: str) -> str:
    """`lines` are the first that are neither blank nor comments."""
    if lines and (declared := _DECLARED.fullmatch(lines[0])):
        return declared[1]
    if file_name.lower().endswith((".tsv", ".tab")) and any("\t" in line for line in lines):
        return "\t"
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    for sample in _samples([line[:2000].strip(" \r\n") for line in lines], given_names):
        # The sniffer sees only the delimiters, so that quotes, long cells and prose cannot mislead it.
        bare = (re.sub(f"[^{_DELIMITERS}]+", "x", _QUOTED.sub("", line)) for line in sample)
        with contextlib.suppress(csv.Error):
            return sniffer.sniff("\n".join(f"x{line}" for line in bare), _DELIMITERS).delimiter
    return SPACES


def _samples(lines: list[str], given_names: Collection[str]) -> list[list[str]]:
    """Stretches without titles, the most telling first. A single line is for rows of unequal length."""
    if sure := next(filter(_is_sure_header, lines[:HEADER_WITHIN]), ""):
        return [[sure]]
    starts = list(map(_around_name, lines))
    named = list(filter(None, starts))
    top = lines[: min(HEADER_WITHIN, starts.index(named[0]) if named else len(lines))]
    headers = _likely_headers(top, given_names, are_above_names=bool(named))
    if len(named) > (len(lines) - len(top)) // 10 and len(lines) > len(top):
        return [(headers or top)[-1:] + named[:20], named[:20], named[:1]]
    if headers:
        header = min(headers, key=lambda line: len(line.split()))  # a title has more words
        at = lines.index(header)
        return [lines[at : at + 10], [header]]
    parted = [line for line in lines[1:][-10:] if len(line.split()) > 1 or len(_pieces(line)) > 1]
    return [lines[-10:], sorted(parted, key=lambda line: len(_pieces(line)))[:1]]


def _is_sure_header(line: str) -> bool:
    return sum(map(is_usual_name, _pieces(line))) > 1 and is_header(_pieces(line), ()) and not _around_name(line)


def _likely_headers(lines: list[str], given_names: Collection[str], are_above_names: bool) -> list[str]:
    """Where no image's name shows the rows, a usual word in a line is not enough."""
    headers = [line for line in lines if is_header(re.split(f'[{_DELIMITERS} "]+', line), given_names)]
    if are_above_names:
        return headers
    delimited = [line for line in headers if is_header(_pieces(line), given_names)]
    return delimited or [line for line in headers if is_path_name(line.split()[0])]


def _pieces(line: str) -> list[str]:
    return [cell.strip('" ') for cell in re.split(f"[{_DELIMITERS}]", line)]


def _around_name(line: str) -> str:
    """What stands next to an image's name is surer than what its label holds. Empty without such a name."""
    if found := _AFTER_NAME.search(line):
        return "x" + found[1]
    if _NAME_THEN_WORD.search(line):
        return "x"
    return line if _NAME_AT_END.search(line) and re.search(f"[{_DELIMITERS} ]", line) else ""


def split_at_blanks(line: str, most: int = limits.COLUMNS + 1) -> list[str]:
    """At most `most`. A name that ends in an image's extension may have spaces."""
    found = _NAME_THEN_REST.fullmatch(line.strip())
    pieces = list(found.groups()) if found else line.split(None, 1)
    return [*pieces[:1], *(piece.strip() for piece in "".join(pieces[1:]).split(None, most - 2))]


def split_at_spaces(lines: Iterable[Line], sample: list[str], given_names: Collection[str]) -> Iterator[Row]:
    """`sample` is the start of `lines`."""
    top = [words for words in map(split_at_blanks, sample) if len(words) > 1]
    header = next(filter(_is_long_header, top[:HEADER_WITHIN]), None)
    body = [words for words in top if names_image(words[0])] or list(filter(_has_values, top))
    width = _width(body, given_names) if 2 * len(body) >= len(top) else 0
    above = top[top.index(body[0]) - 1] if width and top[0] != body[0] else []
    most = _most_cells(header, above, width)
    has_count = bool(sample) and sample[0].strip().isdigit()
    lacks_image = most > 2 and not header and (has_count or len(above) > 2) and _names_numbers(above, body)
    for line_number, line in lines:
        cells: list[Cell] = [*split_at_blanks(line, most)]
        if cells != above:
            yield line_number, cells
        elif lacks_image:
            yield line_number, ["file_name", *cells]
        elif len(above) >= min(width, most):  # a shorter one is a title
            yield line_number, cells


def _most_cells(header: list[str] | None, above: list[str], width: int) -> int:
    """The last takes the rest of its line. `above` is the line before the first row."""
    if header:
        return limits.COLUMNS + 1 if header[-1].lower() == "split" else len(header)  # a split is one word
    has_two_names = len(above) == 2 and is_path_name(above[0])
    return limits.COLUMNS + 1 if width and not has_two_names else 2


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
    return width if _are_columns(columns, given_names) else 0


def _are_columns(columns: list[tuple[str, ...]], given_names: Collection[str]) -> bool:
    """And not the words of one label."""
    numeric = [kinds for column in columns if "word" not in (kinds := set(map(label_kind, column)))]
    of_splits = [set(column) for column in columns if all(map(is_split_name, column))]
    if len(numeric) > 1 or any("fraction" in kinds for kinds in numeric):
        return True
    if any(numeric or len(splits) > 1 for splits in of_splits):
        return True
    return any(name.isdigit() and (numeric or int(name) > 2) for name in given_names)


def read_delimited(lines: Iterator[Line], given_names: Collection[str], file_name: str) -> Table:
    lines = _without_fence(lines)
    top = _first_lines(lines)
    texts = [text for _, text in top if text.strip()]
    telling = [text for text in texts if not _SURE_COMMENT.match(text)]
    plain = [text for text in telling if not text.startswith("#")]
    marked = [text for text in telling if text.startswith("#")]
    # Where most lines start with #, that is how the names or the labels start.
    are_rows_marked = len(marked) > max(10, len(plain)) or len(plain) < 2
    delimiter = find_delimiter(telling if are_rows_marked else plain, given_names, file_name)

    def cells_of(text: str) -> list[str]:
        return split_at_blanks(text) if delimiter == SPACES else parse(text, delimiter)[0]

    usual_rows = marked if marked and len(plain) < 2 else plain
    is_comment = _comment_test(cells_of, usual_rows[-1]) if usual_rows else bool
    comments = [cells_of(text.lstrip("#").lstrip(" ")) for text in takewhile(is_comment, texts)]
    if delimiter == SPACES:
        kept = (line for line in chain(top, lines) if not is_comment(line[1]))
        rows = split_at_spaces(kept, list(filterfalse(is_comment, telling)), given_names)
    else:
        rows = split_rows(chain(top, lines), delimiter, is_comment)
    return find_header(rows, given_names, comments)._replace(delimiter=delimiter)


def _first_lines(lines: Iterator[Line]) -> list[Line]:
    """Enough to hold a sample of the rows, among blank lines and comments."""
    top, plain = list[Line](), 0
    for line in lines:
        top.append(line)
        text = line[1]
        if "\0" in text:
            raise not_a_table()
        if text.strip() and not text.startswith("#"):
            plain += 1
        if plain == SAMPLE_ROWS or len(top) == 50 * SAMPLE_ROWS:
            break
    return top


def _without_fence(lines: Iterator[Line]) -> Iterator[Line]:
    """A table that was copied out of Markdown."""
    first = list(islice((line for line in lines if line[1].strip()), 1))
    if first and first[0][1].startswith("```"):
        return (line for line in lines if line[1].strip() != "```")
    return chain(first, lines)


def _comment_test(cells_of: Callable[[str], list[str]], usual_row: str) -> Callable[[str], bool]:
    """`#1.jpg,cat` is a row. So is `#1,cat`, among other names without an extension."""

    def shape(cells: list[str]) -> list[bool]:
        return [number(cell) is None for cell in cells[1:]]

    usual = cells_of(usual_row)

    def is_comment(text: str) -> bool:
        if not text.startswith("#") or _SURE_COMMENT.match(text):
            return text.startswith("#")
        cells = cells_of(text)
        if any(map(names_image, usual)):
            return len(cells) < 2 or not any(map(names_image, cells))
        return shape(cells) != shape(usual)

    return is_comment
