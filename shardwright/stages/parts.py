"""Shuffles by sorting on a hash, and cuts that order into parts by the hash's first bits."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shardwright.model.hashing import fingerprint, hash64
from shardwright.model.items import Item
from shardwright.model.options.build import BuildOptions
from shardwright.model.picture import Picture
from shardwright.stages.plan import REJECTED, Plan
from shardwright.storage import Folder


class Part(NamedTuple):
    split: str
    place: int
    id: str  # covers everything that its records depend on
    items: list[Item]


def _order(item: Item, seed: int) -> int:
    return hash64(seed, f"order {item.copy}", item.name)


def with_copies(items: Iterable[Item], options: BuildOptions) -> Iterator[Item]:
    for item in items:
        if item.problem or not options.augment:
            yield item
        else:
            yield from (item._replace(copy=copy) for copy in options.copy_numbers(item.split))


def part_key(item: Item, plan: Plan, seed: int) -> int:
    split = REJECTED if item.problem else item.split
    return plan.first_part[split] + (_order(item, seed) >> (64 - plan.part_bits[split]))


def make_part(key: int, items: Iterable[Item], plan: Plan, recipe: str, seed: int) -> Part:
    ordered = sorted(items, key=lambda item: (_order(item, seed), item.name, item.copy, item.problem))
    labels = [_label_values(item, plan) for item in ordered]
    split = REJECTED if ordered[0].problem else ordered[0].split
    return Part(split, key, fingerprint(recipe, plan.schema, list(map(tuple, ordered)), labels), ordered)


def _label_values(item: Item, plan: Plan) -> tuple[int | float | tuple[int, ...] | None, str | tuple[str, ...]]:
    label = item.label
    if isinstance(label, str):
        return plan.classes[label], label
    if isinstance(label, tuple):
        names = tuple(sorted(label, key=plan.classes.__getitem__))
        return tuple(plan.classes[name] for name in names), names
    return label, "" if label is None else repr(label)


def to_picture(item: Item, root: Folder, plan: Plan, data: bytes | None = None) -> Picture:
    label, text = _label_values(item, plan)
    columns = tuple(zip(plan.survey.column_types, item.columns, strict=True)) if item.columns else ()
    return Picture(root.path(item.name), label, text, item.name, item.split, item.copy, columns, data=data)
