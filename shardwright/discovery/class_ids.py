"""Which id each class gets."""

from collections.abc import Collection, Iterable, Mapping
from typing import TypeAlias

from shardwright.core.errors import REPLACING, UsageError
from shardwright.core.listing import LabelNotes
from shardwright.core.names import class_ids
from shardwright.core.text import some_of
from shardwright.core.values import Declarations, LabelRules, Value
from shardwright.options.build import BuildOptions

GivenClasses: TypeAlias = tuple[str, ...] | Mapping[str, int] | None  # --classes: names, or another dataset's ids


def first_id(kind: type[Value], options: BuildOptions) -> int:
    return kind.first_id if options.first_id is None else options.first_id


def joined_classes(notes: Iterable[LabelNotes]) -> dict[str, int]:
    """Files are joined by the classes' names. A class keeps its first id, or gets a new one if that is taken."""
    ids: dict[str, int] = {}
    taken, unnumbered = set[int](), []
    for name, id in (declared for each in notes for declared in each.classes):
        if name not in ids and id in taken:
            unnumbered.append(name)
        elif name not in ids:
            ids[name] = id
            taken.add(id)
    return _with_others(ids, unnumbered)


def _with_others(ids: Mapping[str, int], names: Iterable[str]) -> dict[str, int]:
    others = sorted(set(names) - ids.keys())
    return {**ids, **{name: id for id, name in enumerate(others, max(ids.values(), default=-1) + 1)}}


def _mapped_ids(ids: Mapping[str, int], rules: LabelRules) -> dict[str, int]:
    """Renaming keeps the ids. After a join or a removal they are counted anew, in their old order."""
    names = [rules.mapped(name) for name in sorted(ids, key=ids.__getitem__)]
    if all(names) and len(set(names)) == len(names):
        return {rules.mapped(name): id for name, id in ids.items()}
    return {name: id for id, name in enumerate(dict.fromkeys(filter(None, names)), min(1, *ids.values()))}


def number_classes(
    used: Collection[str], rules: LabelRules, declared: list[Declarations], options: BuildOptions
) -> tuple[dict[str, int], str]:
    """The ids, and what to say where they are not those of the label files."""
    first = first_id(rules.kind, options)
    if rules.classes:
        return dict(rules.classes), ""
    if not rules.declared:
        return class_ids(used, first), ""
    has_parent = any(each.has_parent_class for each in declared)
    own = {name: id for name, id in rules.declared.items() if id or rules.mapped(name) in used or not has_parent}
    ids = _with_others(_mapped_ids(own, rules), used)
    shift = max(0, first - min(ids.values(), default=first))
    said = f"each is {shift} more than in the label files, so that they start at {first}" if shift else ""
    return {name: id + shift for name, id in sorted(ids.items(), key=lambda pair: pair[1])}, said


def keeping_ids(old: Mapping[str, int], fresh: Mapping[str, int], is_given: bool) -> tuple[dict[str, int], str]:
    """For an update. A new class gets the next id, unless it has a number of its own that is free."""
    owners = {id: name for name, id in old.items()}
    clashes = [name for name, id in fresh.items() if old.get(name, id) != id or owners.get(id, name) != name]
    if clashes and is_given:
        raise UsageError(
            f"--update keeps the ids of the classes, and {clashes[0]!r} would now have {fresh[clashes[0]]}, unlike in "
            "the dataset. List the old classes first and in their order.",
            REPLACING,
        )
    new = {name: id for name, id in fresh.items() if name not in old}
    ids = _with_others(old, new) if clashes else {**old, **new}
    said = some_of((f"{name}={ids[name]}" for name in new), len(new))
    return dict(sorted(ids.items(), key=lambda pair: pair[1])), f"as they were, and new: {said}" if new else ""


def given_ids(classes: GivenClasses, first: int) -> Mapping[str, int] | None:
    return classes if isinstance(classes, Mapping | None) else {name: id for id, name in enumerate(classes, first)}
