"""--classes FILE."""

import json

from shardwright.labels.base import LabelFile
from shardwright.labels.tables.decoding import decode
from shardwright.labels.tables.rows import reading
from shardwright.labels.tables.table import TableError
from shardwright.model.names import class_name


def read_classes(file: LabelFile, encoding: str | None = None) -> tuple[str, ...]:
    """One name per line, names with commas on one line, or JSON: a list, or a map between names and ids."""
    with reading(file):
        text = decode(file.folder.read(file.name), encoding)[0].strip()
        names = text.splitlines() if len(text.splitlines()) > 1 else text.split(",")
        if (text.startswith(("[", "{")) and text.endswith(("]", "}"))) or {"[", "{"} & set(map(str.strip, names)):
            names = _json_classes(text)
        classes = tuple(filter(None, (class_name(name.strip().strip('"')) for name in names)))
        if not classes or "\0" in text:
            raise TableError("it lists no classes. Write one name per line")
        if len(set(classes)) < len(classes):
            twice = next(name for name in classes if classes.count(name) > 1)
            raise TableError(f"it lists the class {twice!r} twice. Remove one")
        return classes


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
    except (ValueError, KeyError, RecursionError):
        raise TableError(
            "its JSON is no list of names, nor a map with the ids 0, 1, 2. Write one name per line"
        ) from None
