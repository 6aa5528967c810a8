"""The three ways that data crosses workers here: spread out, grouped by a key, or added up."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TypeAlias, TypeVar, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.transforms.window import GlobalWindows

from shardwright.core import activity
from shardwright.core.batch import Batch, batches
from shardwright.core.hashing import hash64
from shardwright.core.tally import Tally
from shardwright.transforms.base import Step, Transform, call, call_flat

T = TypeVar("T")
Group: TypeAlias = tuple[int, Iterable[Batch[Any]]]
_HELD_VALUES, _HELD_BYTES = 100_000, 16_000_000


def _add_a_key(element: Any) -> tuple[int, Any]:
    return hash64(0, "spread", repr(element)) >> 1, element


def _drop_the_key(group: tuple[int, Iterable[Any]]) -> Iterable[Any]:
    return group[1]


class Spread(Transform):
    """Lets other workers take up the elements. Unlike Reshuffle, it is the same on a retry."""

    def expand(self, elements: PCollection[T]) -> PCollection[T]:
        kind: Any = elements.element_type
        keyed = elements | call(_add_a_key).with_output_types(beam.typehints.KV[int, kind])
        return cast(PCollection[T], keyed | beam.GroupByKey() | call_flat(_drop_the_key).with_output_types(kind))


class Merge(Transform):
    """Adds the batches of a second collection."""

    def __init__(self, other: PCollection[Batch[Any]]) -> None:
        super().__init__()
        self.other = other

    def expand(self, batches: PCollection[Batch[Any]]) -> PCollection[Batch[Any]]:
        # Flink fails on a Flatten whose input is also the input of another step.
        both = [each | f"Input {at}" >> call(_same_batch) for at, each in enumerate((batches, self.other))]
        return cast(PCollection[Batch[Any]], both | beam.Flatten())


def _same_batch(batch: Batch[Any]) -> Batch[Any]:
    return batch


class _BatchByKeyFn(Step):
    def __init__(self, key: Callable[..., int]) -> None:
        self._key = key

    def start_bundle(self) -> None:
        self._held, self._count, self._bytes = defaultdict[int, list[Any]](list), 0, 0

    def process(self, batch: Batch[Any], *context: Any) -> Iterator[tuple[int, Batch[Any]]]:
        activity.working_on("")
        for value in batch:
            self._held[self._key(value, *context)].append(value)
            self._count += 1
        self._bytes += batch.size
        if self._count >= _HELD_VALUES or self._bytes >= _HELD_BYTES:
            yield from self._release()

    def finish_bundle(self) -> Iterator[Any]:
        return map(GlobalWindows.windowed_value, self._release())

    def _release(self) -> list[tuple[int, Batch[Any]]]:
        keyed = [(key, Batch(values)) for key, values in self._held.items()]
        self.start_bundle()
        return keyed


def keyed_by(key: Callable[..., int], *context: Any) -> Any:
    """Batches in; pairs of a key and a batch of its values out."""
    return "Add the keys" >> beam.ParDo(_BatchByKeyFn(key), *context).with_output_types(tuple[int, Batch[Any]])


class Regroup(Transform):
    """Sorts the values of batches into groups by `key(value, *context)`."""

    def __init__(self, key: Callable[..., int], *context: Any) -> None:
        super().__init__(f"Group by {key.__name__.strip('_').replace('_', ' ')}")
        self._key, self._context = key, context

    def expand(self, batches: PCollection[Batch[T]]) -> PCollection[Group]:
        return cast(PCollection[Group], batches | keyed_by(self._key, *self._context) | beam.GroupByKey())


def values_of(element: Batch[T] | Group) -> Iterable[T]:
    activity.working_on("")
    return element if isinstance(element, Batch) else chain.from_iterable(element[1])


def _apply(element: Any, function: Callable[..., Iterable[T]], *context: Any) -> Iterator[Batch[T]]:
    return batches(function(values_of(element), *context))


def on_values(function: Callable[..., Iterable[Any]], *context: Any) -> Any:
    """Applies `function(values, *context)` to each batch, or to each group that Regroup made."""
    return function.__name__.strip("_").replace("_", " ").capitalize() >> call_flat(_apply, function, *context)


class _AddFn(beam.CombineFn):
    def __init__(self, kind: type[Tally]) -> None:
        self._kind = kind

    def create_accumulator(self) -> Any:
        return self._kind()

    def add_input(self, accumulator: Any, tally: Any) -> Any:
        return accumulator.absorb(tally)

    def merge_accumulators(self, accumulators: Iterable[Any]) -> Any:
        total = self._kind()
        for accumulator in accumulators:
            total.absorb(accumulator)
        return total

    def extract_output(self, accumulator: Any) -> Any:
        return accumulator


def _in_words(kind: type) -> str:
    return re.sub("(?<=.)(?=[A-Z])", " ", kind.__name__.strip("_")).lower()


def sum_of(kind: type[Tally]) -> Any:
    """Tallies in; their sum out, or nothing if none came in."""
    return f"Add up {_in_words(kind)}" >> beam.CombineGlobally(_AddFn(kind)).without_defaults().with_output_types(kind)


def _count(element: Any, count: Callable[..., Tally], *context: Any) -> Tally:
    return count(values_of(element), *context)


class Count(Transform):
    """Batches or groups in; the sum of their counts out."""

    def __init__(self, kind: type[Tally], count: Callable[..., Tally], *context: Any) -> None:
        super().__init__(f"Collect {_in_words(kind)}")
        self._kind, self._count, self._context = kind, count, context

    def expand(self, elements: PCollection[Any]) -> PCollection[Tally]:
        counts = elements | call(_count, self._count, *self._context).with_output_types(self._kind)
        return cast(PCollection[Tally], counts | sum_of(self._kind))
