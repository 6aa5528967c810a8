"""The three ways that data crosses workers here: spread out, grouped by a key, or added up."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from shardwright.model import activity
from shardwright.model.hashing import hash64
from shardwright.model.items import Item, Pack, pack, packs_of, unpack, unpack_all
from shardwright.model.tally import Tally
from shardwright.transforms.base import Elements, Transform

_HELD_ITEMS = 100_000


def _spreading_key(element: Any) -> tuple[int, Any]:
    return hash64(0, "spread", repr(element[:200] if isinstance(element, bytes) else element)) >> 1, element


def _values(group: tuple[Any, Iterable[Any]]) -> Iterable[Any]:
    return group[1]


class Spread(Transform):
    """Lets other workers take up the elements. Unlike Reshuffle, it is the same on a retry."""

    def expand(self, elements: Elements) -> Elements:
        return elements | beam.Map(_spreading_key) | beam.GroupByKey() | beam.FlatMap(_values)


class _PackByKeyFn(beam.DoFn):
    def __init__(self, key: Callable[..., Any]) -> None:
        self._key = key

    def start_bundle(self) -> None:
        self._held, self._count = defaultdict[Any, list[Item]](list), 0

    def process(self, packed: Pack, *context: Any) -> Iterator[Any]:
        activity.working_on("")
        for item in (items := unpack(packed)):
            self._held[self._key(item, *context)].append(item)
        self._count += len(items)
        if self._count >= _HELD_ITEMS:
            yield from self._release()

    def finish_bundle(self) -> Iterator[Any]:
        return map(GlobalWindows.windowed_value, self._release())

    def _release(self) -> list[tuple[Any, Pack]]:
        packs = [(key, pack(items)) for key, items in self._held.items()]
        self.start_bundle()
        return packs


class Regroup(Transform):
    """Packs in; (key, packs) out, with the items sorted by `key(item, *context)`, a number."""

    def __init__(self, key: Callable[..., int], *context: Any) -> None:
        super().__init__()
        self._key, self._context = key, context

    def expand(self, packs: Elements) -> Elements:
        keyed = packs | beam.ParDo(_PackByKeyFn(self._key), *self._context).with_output_types(tuple[int, bytes])
        return keyed | beam.GroupByKey()


def _items(element: Any) -> Iterable[Item]:
    return unpack(element) if isinstance(element, bytes) else unpack_all(element[1])


def _apply(element: Any, function: Callable[..., Iterable[Item]], *context: Any) -> Iterator[Pack]:
    activity.working_on("")
    return packs_of(function(_items(element), *context))


def MapItems(function: Callable[..., Iterable[Item]], *context: Any) -> Any:
    """Applies `function(items, *context)` to each pack, or to each group that Regroup made."""
    return function.__name__ >> beam.FlatMap(_apply, function, *context)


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


def AddUp(kind: type[Tally]) -> Any:
    """Tallies in; their sum out, or nothing if none came in."""
    return f"Add up {kind.__name__}" >> beam.CombineGlobally(_AddFn(kind)).without_defaults()


def _count(element: Any, count: Any) -> Any:
    return count(_items(element))


class CountItems(Transform):
    """Packs or groups in; one `kind` out, through `kind.of(items)`."""

    def __init__(self, kind: Any, count: Any = None) -> None:
        super().__init__(f"Count {kind.__name__}")
        self._kind, self._count = kind, count or kind.of

    def expand(self, packs: Elements) -> Elements:
        return packs | beam.Map(_count, self._count) | AddUp(self._kind)


def one(collection: Elements) -> Any:
    """A side input of one value; None when a build is up to date and so nothing flows."""
    return beam.pvalue.AsSingleton(collection, default_value=None)
