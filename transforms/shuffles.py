"""The three ways that data crosses workers here: spread out, grouped by a key, or added up."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Self, TypeAlias, TypeVar, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.transforms.window import GlobalWindows

from shardwright.core import activity
from shardwright.core.batch import Batch, batches
from shardwright.core.hashing import hash64
from shardwright.core.tally import Tally
from shardwright.transforms.base import Step, StepWithContext, Transform, call, call_flat, returned_by, title_of

T = TypeVar("T")
Group: TypeAlias = tuple[int, Iterable[Batch[Any]]]
Keyed: TypeAlias = Iterable[tuple[int, Any]]
PASSING = -1  # in place of a key, beside a whole batch that needs no grouping
_HELD_VALUES, _HELD_BYTES = 100_000, 16_000_000
_GATHERED_BYTES = 200_000
_in_global_window = GlobalWindows.windowed_value(None).with_value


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


class _GatherFn(Step):
    def __init__(self, size: int) -> None:
        self._size = size

    def start_bundle(self) -> None:
        self._held, self._bytes = list[Batch[Any]](), 0

    def process(self, element: Batch[Any] | Group) -> Iterator[Group]:
        if _is_passing(element):
            yield PASSING, list(_batches_in(element))
            return
        for batch in _batches_in(element):
            self._held.append(batch)
            self._bytes += batch.size
        if self._bytes >= self._size:
            yield from self._release()

    def finish_bundle(self) -> Iterator[Any]:
        return map(_in_global_window, self._release())

    def _release(self) -> list[Group]:
        held = self._held
        self.start_bundle()
        return [(0, [Batch.joined(held)])] if held else []


def gathered() -> Any:
    """Makes one group of several small groups or batches, since every step has a cost for each element."""
    return "Gather small ones" >> beam.ParDo(_GatherFn(_GATHERED_BYTES)).with_output_types(Group)


def as_batch(group: Group) -> Batch[Any]:
    return Batch.joined(group[1])


def _batches_in(element: Batch[T] | Group) -> Iterable[Batch[T]]:
    return [element] if isinstance(element, Batch) else element[1]


def _is_passing(element: Batch[T] | Group) -> bool:
    return not isinstance(element, Batch) and element[0] <= PASSING


def _with_own_key(batch: Batch[T]) -> tuple[int, Batch[T]]:
    return PASSING - (hash64(0, "spread", repr(batch)) >> 2), batch


class _BatchByKeyFn(StepWithContext):
    def __init__(self, with_keys: Callable[..., Keyed]) -> None:
        self._with_keys = with_keys

    def start_bundle(self) -> None:
        self._held, self._count, self._bytes = defaultdict[int, list[Any]](list), 0, 0

    def process(self, element: Batch[Any] | Group, *context: Any) -> Iterator[tuple[int, Batch[Any]]]:
        if _is_passing(element):
            yield from map(_with_own_key, _batches_in(element))
            return
        activity.working_on("")
        held, batch = self._held, Batch.joined(_batches_in(element))
        for key, value in self._with_keys(batch, *context):
            if key == PASSING:
                yield _with_own_key(value)
            else:
                held[key].append(value)
                self._count += 1
        self._bytes += batch.size
        if self._count >= _HELD_VALUES or self._bytes >= _HELD_BYTES:
            yield from self._release()

    def finish_bundle(self) -> Iterator[Any]:
        return map(_in_global_window, self._release())

    def _release(self) -> list[tuple[int, Batch[Any]]]:
        keyed = [(key, Batch(values)) for key, values in self._held.items()]
        self.start_bundle()
        return keyed


def _batched_by_key(with_keys: Callable[..., Keyed], *context: Any) -> Any:
    return "Add the keys" >> beam.ParDo(_BatchByKeyFn(with_keys), *context).with_output_types(tuple[int, Batch[Any]])


def _with_keys(values: Iterable[T], key: Callable[..., int], *context: Any) -> Keyed:
    return ((key(value, *context), value) for value in values)


def keyed_by(key: Callable[..., int], *context: Any) -> Any:
    """Batches in; pairs of a key and a batch of its values out. No key may be negative."""
    return _batched_by_key(_with_keys, key, *context)


class Shuffle(Transform):
    """`with_keys(batch, *context)` gives pairs of a key and a value, and the values of each key come out as a group.

    So one step does a stage's work and finds the keys, and nothing is pickled in between. A batch that it gives beside
    PASSING is not opened, and neither `on_values` nor a further Shuffle shows it to its function.
    """

    def __init__(self, with_keys: Callable[..., Keyed], *context: Any) -> None:
        super().__init__(f"Group {title_of(with_keys).lower()}")
        self._with_keys, self._context = with_keys, context

    def expand(self, elements: PCollection[Any]) -> PCollection[Group]:
        return cast(PCollection[Group], elements | _batched_by_key(self._with_keys, *self._context) | beam.GroupByKey())


class Regroup(Shuffle):
    """Sorts the values of batches into groups by `key(value, *context)`."""

    def __init__(self, key: Callable[..., int], *context: Any) -> None:
        super().__init__(_with_keys, key, *context)
        self.label = f"Group by {title_of(key).lower()}"


def passing(values: Iterable[Any]) -> Keyed:
    """For a Shuffle's function: these need no grouping."""
    return ((PASSING, batch) for batch in ([values] if isinstance(values, Batch) else batches(values)))


def values_of(element: Batch[T] | Group) -> Iterable[T]:
    activity.working_on("")
    return element if isinstance(element, Batch) else chain.from_iterable(element[1])


def _apply(element: Any, function: Callable[..., Iterable[T]], *context: Any) -> Iterable[Batch[T]]:
    return _batches_in(element) if _is_passing(element) else batches(function(values_of(element), *context))


def on_values(function: Callable[..., Iterable[Any]], *context: Any) -> Any:
    """Applies `function(values, *context)` to each batch, or to each group that a Shuffle made."""
    return title_of(function) >> call_flat(_apply, function, *context)


class _AddFn(StepWithContext):
    """Adds up a bundle, as a combiner would. Beam's own takes several times as long to put into a graph."""

    def __init__(self, kind: type[Tally], count: Callable[..., Tally] | None) -> None:
        self._kind, self._count = kind, count

    def start_bundle(self) -> None:
        self._total: Tally | None = None

    def process(self, element: Any, *context: Any) -> None:
        tally = self._count(values_of(element), *context) if self._count else element
        self._total = (self._kind() if self._total is None else self._total).absorb(tally)

    def finish_bundle(self) -> Iterator[Any]:
        total, self._total = self._total, None
        if total is not None:
            yield _in_global_window((0, total))


def _add_up(group: tuple[int, Iterable[Tally]], kind: type[Tally], then: Any, *context: Any) -> Any:
    total = kind()
    for tally in group[1]:
        activity.working_on("")
        total.absorb(tally)
    return then(total, *context) if then else total


def _in_words(kind: type) -> str:
    return re.sub("(?<=.)(?=[A-Z])", " ", kind.__name__.strip("_")).lower()


class Count(Transform):
    """Batches or groups in; the sum of their counts out, or nothing if none came in."""

    def __init__(self, kind: type[Tally], count: Callable[..., Tally] | None, *context: Any) -> None:
        super().__init__(f"Collect {_in_words(kind)}")
        self._kind, self._count, self._context = kind, count, context
        self._then: tuple[Any, ...] = (None,)

    def then(self, function: Callable[..., Any], *context: Any) -> Self:
        """As `| call(function, *context)`, whose side inputs would start a further stage on a cluster."""
        self._then = (function, *context)
        return self

    def expand(self, elements: PCollection[Any]) -> PCollection[Any]:
        kind, then = self._kind, self._then[0]
        count = beam.ParDo(_AddFn(kind, self._count), *self._context).with_output_types(beam.typehints.KV[int, kind])
        add_up = call(_add_up, kind, *self._then).with_output_types(returned_by(then) if then else kind)
        return cast(PCollection[Any], elements | "Count" >> count | beam.GroupByKey() | add_up)


def sum_of(kind: type[Tally]) -> Any:
    """Tallies in; their sum out, or nothing if none came in."""
    return f"Add up {_in_words(kind)}" >> Count(kind, None)
