"""Which character parts the cells of a text table."""

import contextlib
import csv
import re
from collections.abc import Collection

from shardwright.labels.tables.columns import is_path_name, is_usual_name
from shardwright.labels.tables.header import HEADER_WITHIN, is_header
from shardwright.model.filenames import IMAGE_EXTENSIONS

SPACES = " "
_DELIMITERS = "\t;,|"  # the earlier one wins a tie
_IMAGE = rf"""\.(?:{"|".join(sorted(IMAGE_EXTENSIONS))})(?:#[0-9]+)?["']?"""
_AFTER_NAME = re.compile(rf"{_IMAGE} *([{_DELIMITERS}])", re.IGNORECASE)
_NAME_THEN_WORD = re.compile(rf"{_IMAGE}\s", re.IGNORECASE)
_NAME_AT_END = re.compile(rf"{_IMAGE}$", re.IGNORECASE)
_DECLARED = re.compile(rf'"?sep=([{_DELIMITERS}])"?\s*', re.IGNORECASE)  # Excel's own first line
_QUOTED = re.compile(r'"[^"]*"')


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
    for line in lines[:HEADER_WITHIN]:
        if sum(map(is_usual_name, _pieces(line))) > 1 and is_header(_pieces(line), ()) and not _around_name(line):
            return [[line]]
    starts = list(map(_around_name, lines))
    named = [start for start in starts if start]
    top = lines[: min(HEADER_WITHIN, starts.index(named[0]) if named else len(lines))]
    headers = [line for line in top if is_header(re.split(f'[{_DELIMITERS} "]+', line), given_names)]
    if not named:
        spaced = [line for line in headers if is_path_name(line.split()[0])]
        headers = [line for line in headers if is_header(_pieces(line), given_names)] or spaced
    if len(named) > (len(lines) - len(top)) // 10 and len(lines) > len(top):
        return [(headers or top)[-1:] + named[:20], named[:20], named[:1]]
    if headers:
        header = min(headers, key=lambda line: len(line.split()))  # a title has more words
        at = lines.index(header)
        return [lines[at : at + 10], [header]]
    parted = [line for line in lines[1:][-10:] if len(line.split()) > 1 or len(_pieces(line)) > 1]
    return [lines[-10:], sorted(parted, key=lambda line: len(_pieces(line)))[:1]]


def _pieces(line: str) -> list[str]:
    return [cell.strip('" ') for cell in re.split(f"[{_DELIMITERS}]", line)]


def _around_name(line: str) -> str:
    """What stands next to an image's name is surer than what its label holds. Empty without such a name."""
    if found := _AFTER_NAME.search(line):
        return "x" + found[1]
    if _NAME_THEN_WORD.search(line):
        return "x"
    return line if _NAME_AT_END.search(line) and re.search(f"[{_DELIMITERS} ]", line) else ""
