"""The files of --classes and --class-map."""

import json
import re
from collections import Counter
from itertools import dropwhile
from typing import Any, cast

from shardwright.core.names import class_name
from shardwright.core.text import byte_size
from shardwright.labels.base import LabelFile
from shardwright.labels.table import reading
from shardwright.options.labels import class_pairs
from shardwright.tables import limits
from shardwright.tables.json_tables import json_start
from shardwright.tables.quoting import parse
from shardwright.tables.table import TableError, decode, excerpt

_HINT = "Write one name per line"
_OLD = re.compile(r"(?i)(old|from|source|original|id|value)([ _-]?(name|class|label|id|value))?")
_NEW = re.compile(r"(?i)(new|to|target|name|class)([ _-]?(name|class|label))?")
_COMMENT = re.compile(r"#+ +\S|```")  # a lone # is a class, in a set of characters


def read_classes(file: LabelFile, encoding: str | None = None) -> tuple[str, ...]:
    """One name per line, names with commas on one line, or JSON: a list, or a map between names and ids."""
    with reading(file):
        with file.folder.open(file.name) as source:
            data = source.read(limits.CLASS_FILE_BYTES + 1)
        if len(data) > limits.CLASS_FILE_BYTES:
            raise TableError(
                f"it is over {byte_size(limits.CLASS_FILE_BYTES)}, too much for a list of classes. {_HINT}"
            )
        text, found = decode(data, encoding)
        text = text.strip()
        if max(map(text.count, ",\n\r")) > 3 * limits.CLASSES:  # before they are all taken apart
            raise _too_many()
        names = text.splitlines() if len(text.splitlines()) > 1 else text.split(",")
        if (
            (start := json_start(text)) is not None
            or re.fullmatch(r"\[[^][]*\]|\{.*\}", text, re.DOTALL)
            or {"[", "{"} & set(map(str.strip, names))
        ):
            names = _json_classes(text[start:].rstrip("`"))
        else:
            names = [name for name in names if not _COMMENT.match(name)]
        if len(names) > limits.CLASSES:
            raise _too_many()
        if max(map(len, names), default=0) > limits.LABEL_CHARACTERS:
            raise TableError(f"it has a name of more than {limits.LABEL_CHARACTERS:,} characters. {_HINT}")
        classes = tuple(filter(None, (class_name(name.strip().strip('"')) for name in names)))
        if not classes or "\0" in text:
            raise TableError(f"it lists no classes. {_HINT}")
        found.check(classes)
        if len(set(classes)) < len(classes):
            twice = Counter(classes).most_common(1)[0][0]
            raise TableError(f"it lists the class {excerpt(twice)} twice. Remove one")
        return classes


def _too_many() -> TableError:
    return TableError(f"it lists more than {limits.CLASSES:,} classes. Check that --classes names the right file")


def _json_classes(text: str) -> list[str]:
    try:
        found = json.loads(text)
        if isinstance(found, dict):
            is_by_name = all(isinstance(value, int) for value in found.values())
            by_id = {int(b if is_by_name else a): a if is_by_name else b for a, b in found.items()}
            found = [by_id[position] for position in range(len(found))]
        if any(isinstance(name, list | dict) for name in found):
            raise ValueError
        return [str(name) for name in found]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise TableError(
            "its JSON is no list of names, nor a map with the ids 0, 1, 2. Write one name per line"
        ) from None


def read_class_map(file: LabelFile, encoding: str | None = None) -> dict[str, str]:
    """A JSON object, or a line for each class: the old name and the new, with =, a comma or a tab between them."""
    with reading(file):
        with file.folder.open(file.name) as source:
            text, found = decode(source.read(limits.CLASS_FILE_BYTES), encoding)
        try:
            if (start := json_start(text)) is not None:
                pairs = list(json.loads(text[start:].strip().rstrip("`")).items())
            else:
                pairs = _pairs_in(text)
            if not pairs:
                raise ValueError("it has no pair")
            mapping = dict(cast(Any, class_pairs(pairs)))
        except (ValueError, AttributeError, RecursionError) as error:
            raise TableError(f"it is no map of classes ({error}). Write OLD=NEW on each line") from None
        found.check([*mapping, *mapping.values()])
        return mapping


def _pairs_in(text: str) -> list[tuple[str, str]]:
    """A header says which columns are meant, and what stands above it is a title. Raises ValueError."""
    numbered = enumerate(text.splitlines(), 1)
    lines = [(at, line) for at, line in numbered if line.strip(" ,;\t") and not _COMMENT.match(line)]
    mark = next((mark for mark in "=\t;,:" if all(mark in line for _, line in lines[-2:])), "=")
    rows = [(at, parse(line, mark)[0]) for at, line in dropwhile(lambda each: mark not in each[1], lines)]
    old, new = 0, 1
    for position, (_, cells) in enumerate(rows[:5]):
        olds, news = ([at for at, cell in enumerate(cells) if word.fullmatch(cell.strip())] for word in (_OLD, _NEW))
        if olds and news:
            old, new, rows = olds[0], news[0], rows[position + 1 :]
            break
    if short := [at for at, cells in rows if len(cells) <= max(old, new) or not cells[old].strip()]:
        raise ValueError(f"line {short[0]} is no pair of an old name and a new one")
    return [(cells[old], cells[new]) for _, cells in rows]
