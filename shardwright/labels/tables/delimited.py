"""CSV, TSV and `name label` lists, with their comments."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice, takewhile

from shardwright.labels.tables.columns import names_image
from shardwright.labels.tables.dialect import SPACES, find_delimiter
from shardwright.labels.tables.header import find_header
from shardwright.labels.tables.quoting import Line, parse, split_rows
from shardwright.labels.tables.spaced import split_at_spaces, words_of
from shardwright.labels.tables.table import SAMPLE_ROWS, Table, not_a_table
from shardwright.model.names import number

_SURE_COMMENT = re.compile(r"#+(\s|$)")


def read_delimited(lines: Iterator[Line], given_names: Collection[str], file_name: str) -> Table:
    top, plain = list[Line](), list[str]()
    lines = _without_fence(lines)
    for line in lines:
        top.append(line)
        if line[1].strip() and not line[1].startswith("#"):
            plain.append(line[1])
        if len(plain) == SAMPLE_ROWS or len(top) == 50 * SAMPLE_ROWS:
            break
    if any("\0" in text for _, text in top):
        raise not_a_table()
    marked = [text for _, text in top if text.startswith("#") and not _SURE_COMMENT.match(text)]
    # Where most lines start with #, that is how the names or the labels start.
    telling = [text for _, text in top if text.strip() and not _SURE_COMMENT.match(text)]
    delimiter = find_delimiter(
        telling if len(marked) > max(10, len(plain)) or len(plain) < 2 else plain, given_names, file_name
    )

    def cells_of(text: str) -> list[str]:
        return words_of(text) if delimiter == SPACES else parse(text, delimiter)[0]

    is_comment = _comment_test(cells_of, plain[-1] if len(plain) > 1 or not marked else marked[-1]) if telling else bool
    above = takewhile(lambda text: not text.strip() or is_comment(text), (text for _, text in top))
    comments = [cells_of(text.lstrip("#").lstrip(" ")) for text in above if text.strip()]
    if delimiter == SPACES:
        kept = (line for line in chain(top, lines) if not is_comment(line[1]))
        rows = split_at_spaces(kept, [text for text in telling if not is_comment(text)], given_names)
    else:
        rows = split_rows(chain(top, lines), delimiter, is_comment)
    return find_header(rows, given_names, comments)._replace(delimiter=delimiter)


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
