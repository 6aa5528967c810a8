"""Many values as one element, which spares a runner its cost for each, or as one run of a step."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar

from shardwright.core.hashing import content_digest

T = TypeVar("T")
BATCH_SIZE = 5000
_RUN_VALUES, _RUN_BYTES = 128, 500_000


class Batch(Generic[T]):
    """Pickled once when it is made, however often it is handed on."""

    def __init__(self, values: Iterable[T]) -> None:
        self._data = pickle.dumps(list(values), pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[T]:
        values: list[T] = pickle.loads(self._data)
        return iter(values)

    @property
    def size(self) -> int:
        return len(self._data)

    def __repr__(self) -> str:
        return f"Batch({content_digest(self._data)})"

    def __class_getitem__(cls, _: object) -> type:
        return cls  # Beam takes a class as an element type, and a generic alias as Any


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
