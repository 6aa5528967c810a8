"""Many values as one element, which spares a runner its cost for each, or as one run of a step."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import astuple

from shardwright.core.hashing import content_digest

T = TypeVar("T")
BATCH_SIZE = 5000
_RUN_VALUES, _RUN_BYTES = 128, 500_000
_FEWEST_IN_COLUMNS = 40


class Batch(Generic[T]):
    """Pickled once when it is made, however often it is handed on."""

    def __init__(self, values: Iterable[T]) -> None:
        of_one_type = [_in_columns(list(run)) for _, run in groupby(values, type)]
        self._pickles = [pickle.dumps(of_one_type, pickle.HIGHEST_PROTOCOL)]

    @classmethod
    def joined(cls, parts: "Iterable[Batch[T]]") -> "Batch[T]":
        """Nothing is unpickled for that."""
        return _batch_of([data for part in parts for data in part._pickles])

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(chain.from_iterable(map(pickle.loads, self._pickles)))

    @property
    def size(self) -> int:
        return sum(map(len, self._pickles))

    def __reduce__(self) -> tuple[Any, ...]:
        return _batch_of, (self._pickles,)

    def __repr__(self) -> str:
        return f"Batch({content_digest(b''.join(self._pickles))})"

    def __class_getitem__(cls, _: object) -> type:
        return cls  # Beam takes a class as an element type, and a generic alias as Any


def _batch_of(pickles: list[bytes]) -> Batch[Any]:
    batch: Batch[Any] = Batch.__new__(Batch)
    batch._pickles = pickles
    return batch


class _Call:
    """Unpickles as the result of the function."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def _in_columns(values: Sequence[Any]) -> object:
    """Unpickles as the values. Structs or dicts of one form are faster to pickle as a list for each field."""
    kind: Any = type(values[0])
    if len(values) < _FEWEST_IN_COLUMNS or not (kind is dict or issubclass(kind, Struct)):
        return values
    if len(set(map(type, values))) > 1:
        return values
    if isinstance(values[0], Struct):
        columns = list(zip(*map(astuple, values), strict=True))
        return _Call(_structs, kind, *map(_in_columns, columns)) if columns else values
    are_shared = 2 * len(set(map(id, values))) < len(values)  # then pickle writes each only once
    if are_shared or len(values[0]) != 1 or len(set(map(tuple, values))) > 1:
        return values
    (key,) = values[0]
    return _Call(_dicts, key, _in_columns(list(map(itemgetter(key), values))))


def _structs(kind: Any, *columns: Sequence[Any]) -> list[Any]:
    if len(kind.__match_args__) == len(columns):
        return list(map(kind, *columns))
    names = kind.__struct_fields__  # some are keywords only
    return [kind(**dict(zip(names, row, strict=False))) for row in zip(*columns, strict=True)]


def _dicts(key: object, column: Sequence[Any]) -> list[dict[Any, Any]]:
    return [{key: value} for value in column]


def batches(values: Iterable[T], size: int = BATCH_SIZE) -> Iterator[Batch[T]]:
    values = iter(values)
    while some := list(islice(values, size)):
        yield Batch(some)


def runs(values: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """A step that takes many small values in a row keeps its code in the processor's cache. Large ones come singly."""
    run, size = list[T](), 0
    for value in values:
        run.append(value)
        if (size := size + size_of(value)) >= _RUN_BYTES or len(run) == _RUN_VALUES:
            yield run
            run, size = [], 0
    if run:
        yield run
