"""The types of a record's keys, and how records are to be parsed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Field:
    type: str  # bytes, float or int64
    length: int | None = 1  # None: it varies
    is_list: bool = False
    tensor: str = ""  # the dtype, where the bytes are a serialized tensor
    shape: list[int | None] | None = None  # that tensor's, as far as all rows agree
    is_optional: bool = False  # some records lack the key


Fields = dict[str, Field]  # by key
RoleValues = Mapping[str, Sequence[Any]]  # one feature's values in a record, by the role of each of its keys
BYTES, INT, FLOAT = Field("bytes"), Field("int64"), Field("float")


def list_of(type: str) -> Field:
    return Field(type, None, is_list=True)


@dataclass(frozen=True)
class ParseSpec:
    schema: Fields
    lists: Fields | None = None  # of a SequenceExample, or the features of a ranking record's examples
    images: dict[str, tuple[str, int]] = field(default_factory=dict)  # key -> how it is stored, and its depth
    shape_keys: tuple[str, ...] = ()  # height, width and perhaps depth, for raw pixels
    type: str = "Example"
    image_types: dict[str, tuple[str, tuple[str, ...]]] = field(default_factory=dict)  # its dtype and own `shape_keys`
