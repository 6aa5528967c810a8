"""References to images, which are all that ever crosses a shuffle."""

import pickle
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

NO_FILE = -1  # the size of a label file's row that has not found its image
IGNORED = "ignored"
PACK_SIZE = 5000
Pack = bytes  # many items at once, which spares the runner its cost per element


class Item(NamedTuple):
    name: str  # relative to INPUT
    size: int = 0
    stamp: int = 0
    problem: str = ""  # IGNORED, or why it is a reject; rejects travel along to be counted
    label: Any = None  # a class name, a tuple of them, or a float
    split: str = ""
    group: str = ""
    columns: tuple[Any, ...] = ()
    row: tuple[str, int, str] | None = None  # the label file, the row's number, and the name written there
    stratum: str = ""
    digest: str = ""
    copy: int = 0


NOTHING = Item("", problem=IGNORED)  # stands for no file, and is not counted


def describe_row(item: Item) -> str:
    return f"row {item.row[1]} of {item.row[0]}" if item.row else ""


def pack(items: Iterable[Item]) -> Pack:
    return pickle.dumps(list(map(tuple, items)), pickle.HIGHEST_PROTOCOL)


def unpack(packed: Pack) -> list[Item]:
    make = tuple.__new__
    return [make(Item, values) for values in pickle.loads(packed)]


def unpack_all(packs: Iterable[Pack]) -> Iterator[Item]:
    for packed in packs:
        yield from unpack(packed)


def packs_of(items: Iterable[Item], size: int = PACK_SIZE) -> Iterator[Pack]:
    items = iter(items)
    while batch := list(islice(items, size)):
        yield pack(batch)
