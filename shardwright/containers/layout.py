"""How Examples become rows of typed columns, and the very same bytes again."""

import functools
import math
import re
import threading
import zlib
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import msgspec
import numpy as np
from google_crc32c import value as crc32c
from msgspec import Struct
from msgspec.structs import replace

from shardwright.containers.example import ExampleTemplate, ValueList, parse_record, serialize
from shardwright.containers.tensor import parse_tensor, serialize_tensor
from shardwright.core.text import as_text, name_bytes

Example = Mapping[str, ValueList]
Values = dict[str, Sequence[Any]]  # by key
# A record's keys by their positions in the layout, where they are not in its order. ~position is a list without a type.
KeyOrder = tuple[int, ...]
TEXT, BINARY, PICTURE, CLASS = "string", "binary", "image", "class"
JSON = "json"  # text that readers parse
UNFIT = (ValueError, KeyError, IndexError, TypeError, AttributeError, ArithmeticError)  # what a misfit row raises
_TO_ESCAPE = re.compile("[\udc80-\udcff\uef80-\uefff]")
_UNESCAPED = {0xEF00 + byte: 0xDC00 + byte for byte in range(128, 256)}


def escaped(text: str) -> str:
    """Arrow and JSON hold only Unicode, so a byte that is not UTF-8 becomes the private character U+EF00 + byte."""
    return _TO_ESCAPE.sub(lambda found: "".join(chr(0xEF00 + byte) for byte in name_bytes(found[0])), text)


class Column(Struct, frozen=True, kw_only=True, tag_field="kind", omit_defaults=True):
    name: str
    keys: tuple[str, ...]  # of the Example
    type: str  # of a single value: one of the five above, or a NumPy dtype
    depth: int = 0  # the levels of lists around those
    group: str = ""  # the struct that it is a field of
    is_main: bool = False  # the record's image, class or captions
    one_list_for: str = ""  # a key with a value for each object, where this column has a list for each

    def cell(self, example: Example) -> Any:
        raise NotImplementedError

    def values(self, cell: Any, known: Values) -> Values:
        """The reverse of `cell`. `known` has the values of all plain columns."""
        raise NotImplementedError

    def _by_object(self, items: list[Any], example: Example) -> list[list[Any]]:
        objects = len(example[self.one_list_for].items)
        return [items[len(items) * at // objects : len(items) * (at + 1) // objects] for at in range(objects)]


class Plain(Column, frozen=True, kw_only=True):
    """The values of one key."""

    is_escaped: bool = False  # some of its text is not UTF-8
    names: tuple[str, ...] = ()  # of the classes
    are_lines: bool = False  # its texts are those of one file
    first_id: int = 0  # the class that the column numbers 0
    formats: tuple[str, ...] = ()  # the extensions of its image files
    mode: str = ""  # Pillow's, to decode them to
    is_decoded: bool = True  # unless Pillow would lose some of 16 bits

    def cell(self, example: Example) -> Any:
        stored = example[self.keys[0]].items
        items = list(stored[:]) if self.depth else [stored[0]]  # protobuf's lists are slow to iterate over
        if self.type in (TEXT, JSON):
            items = [escaped(as_text(item)) if self.is_escaped else item.decode() for item in items]
        elif self.first_id:
            items = [item - self.first_id for item in items]
        return self._by_object(items, example) if self.one_list_for else items if self.depth else items[0]

    def values(self, cell: Any, known: Values) -> Values:
        items = list(chain.from_iterable(cell)) if self.one_list_for else cell if self.depth else [cell]
        if self.type in (TEXT, JSON):
            items = [name_bytes(item.translate(_UNESCAPED) if self.is_escaped else item) for item in items]
        elif self.first_id:
            items = [item + self.first_id for item in items]
        return {self.keys[0]: items}


class Coordinates(Column, frozen=True, kw_only=True):
    """Shares of the image's sides, as pixels. The keys are x and y, and then a visibility or a box's far corner."""

    size_keys: tuple[str, str]  # width and height

    def cell(self, example: Example) -> Any:
        shares = np.array([list(example[key].items) for key in self.keys], np.float32).T
        scale = self._scale([example[key].items[0] for key in self.size_keys])
        pixels = shares * scale
        if len(self.keys) == 4:
            pixels[:, 2:] -= pixels[:, :2]
        # 8.0 in place of 7.99999976, wherever that stands for the same float32.
        rounded = pixels.round(3)
        is_same = (self._shares(rounded, scale).view(np.int32) == shares.view(np.int32)).all(axis=1, keepdims=True)
        return self._by_object(np.where(is_same, rounded, pixels).ravel().tolist(), example)

    def values(self, cell: Any, known: Values) -> Values:
        pixels = np.array(cell, np.float64).reshape(-1, len(self.keys))
        lists = self._shares(pixels, self._scale([known[key][0] for key in self.size_keys])).T.tolist()
        if len(self.keys) == 3:
            lists[2] = list(map(int, lists[2]))
        return dict(zip(self.keys, lists, strict=True))

    def _scale(self, size: list[int]) -> np.ndarray:
        return np.array([*size, 1] if len(self.keys) == 3 else size * (len(self.keys) // 2), np.float64)

    def _shares(self, pixels: np.ndarray, scale: np.ndarray) -> np.ndarray:
        corners = np.hstack([pixels[:, :2], pixels[:, :2] + pixels[:, 2:]]) if len(self.keys) == 4 else pixels
        return np.asarray(corners / scale, np.float32)


class Array(Column, frozen=True, kw_only=True):
    """Pixels or a tensor, as numbers. Compressed pixels cannot be told from those, so they have a plain column too."""

    encoding: str  # tensor, raw, zlib or png
    size_keys: tuple[str, ...] = ()  # height and width, but for a tensor
    shape: tuple[int | None, ...] = ()  # None where a side varies

    @property
    def is_compressed(self) -> bool:
        return self.encoding in ("zlib", "png")

    def shape_in(self, example: Example) -> tuple[int, ...]:
        if self.encoding == "tensor":
            return parse_tensor(example[self.keys[0]].items[0]).shape
        return (*(example[key].items[0] for key in self.size_keys), self.shape[-1] or 1)

    def cell(self, example: Example) -> Any:
        (data,) = example[self.keys[0]].items
        if self.encoding == "tensor":
            return parse_tensor(data).astype(self.type, casting="no", copy=False)
        if self.encoding == "png":
            from imagecodecs import png_decode

            # A transparent colour comes back as one more band.
            return np.ascontiguousarray(np.atleast_3d(png_decode(data))[..., : self.shape[-1]], self.type)
        data = zlib.decompress(data) if self.encoding == "zlib" else data
        return np.frombuffer(data, self.type).reshape(self.shape_in(example))

    def values(self, cell: Any, known: Values) -> Values:
        if self.is_compressed:
            return {}
        return {self.keys[0]: [serialize_tensor(cell) if self.encoding == "tensor" else cell.tobytes()]}

    def count(self, example: Example) -> int:
        return math.prod(self.shape_in(example))


class Layout(Struct, frozen=True, dict=True):
    """Each shard holds its own copy, so that it can be read without the manifest."""

    columns: tuple[Plain | Coordinates | Array, ...]
    kinds: dict[str, str]  # by key, in the order that most records have them
    is_rewritten: bool = False  # some records are not serialized as protobuf does it, and are stored as if they were

    def to_bytes(self) -> bytes:
        """With a checksum, and without the names of classes, which reading does not need."""
        columns = tuple(replace(each, names=()) if isinstance(each, Plain) else each for each in self.columns)
        data = msgspec.json.encode(replace(self, columns=columns))
        return b"%08x%b" % (crc32c(data), data)

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {key: at for at, key in enumerate(self.kinds)}

    @functools.cached_property
    def _plain_first(self) -> list[tuple[int, Column]]:
        return sorted(enumerate(self.columns), key=lambda pair: not isinstance(pair[1], Plain))

    @property
    def _template(self) -> ExampleTemplate:
        return _template_of(tuple(self.kinds.items()), threading.get_ident())

    def key_order(self, example: Example) -> KeyOrder:
        """Empty if the layout tells it."""
        positions = self._positions
        order = [~positions[key] if each.kind == "empty" else positions[key] for key, each in example.items()]
        return () if all(one < other for one, other in pairwise([-1, *order])) else tuple(order)

    def cells(self, example: Example) -> list[Any]:
        """One for each column: None where the record lacks its key."""
        return [column.cell(example) if column.keys[0] in example else None for column in self.columns]

    def record(self, cells: Sequence[Any], order: Sequence[int] = ()) -> bytes:
        """Raises any of UNFIT."""
        values: Values = {}
        for at, column in self._plain_first:
            if cells[at] is not None:
                values |= column.values(cells[at], values)
        if not order and len(values) == len(self.kinds):
            return self._template.serialize([values[key] for key in self.kinds])
        kinds = list(self.kinds.items())
        if order:
            kinds = [kinds[at] if at >= 0 else (kinds[~at][0], "empty") for at in order]
        return serialize((key, kind, values[key]) for key, kind in kinds if key in values)


@functools.lru_cache(32)
def _template_of(kinds: tuple[tuple[str, str], ...], thread: int) -> ExampleTemplate:
    """A template is filled in place, so each thread has its own."""
    return ExampleTemplate(kinds)


@functools.lru_cache(16)
def parse_layout(data: bytes) -> Layout:
    """Raises ValueError."""
    if data[:8] != b"%08x" % crc32c(data[8:]):
        raise ValueError("its list of columns fails its CRC")
    try:
        return msgspec.json.decode(data[8:], type=Layout)
    except msgspec.DecodeError as error:
        raise ValueError(f"its list of columns is not as this release writes it ({error})") from None


def serialized(example: Example) -> bytes:
    return serialize((key, *values) for key, values in example.items())


def rewritten(record: bytes) -> bytes:
    return serialized(parse_record(record)[0])
