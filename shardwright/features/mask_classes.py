"""Which class each value of a dataset's masks stands for."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from msgspec.structs import replace

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.text import some_of
from shardwright.core.values import BY_CLASS_MAP, OTHERS, Declarations, LabelRules, check_class_map
from shardwright.features.keys import IGNORE
from shardwright.features.mask_files import COLOUR, colour_value, is_colour, is_no_data, stored_value

WHITE_BESIDE_A_CLASS = "255 beside a class"  # a trait of a mask, in which 255 then marks what is to be ignored
IGNORED_NAMES = ("void", "ignore", "ignored")
_GREY_STEP = 32  # values so far apart were chosen for the eye, and are no ids

MaskClasses = dict[tuple[str, int], tuple[str, int]]  # a name and an id, by table and value


def with_mask_classes(rules: LabelRules, declared: Sequence[Declarations]) -> LabelRules:
    """Each table names the masks below it, and the tables are joined by name. Raises UsageError."""
    values, tables = defaultdict[str, set[int]](set), dict[str, Declarations]()
    scopes = list(dict.fromkeys(each.scope for each in declared))
    for each in sorted(declared, key=lambda each: (scopes.index(each.scope), not each.mask_table)):
        if each.mask_values:
            values[each.mask_table].update(each.mask_values)
            tables[each.mask_table] = each
    found, ids, warnings = MaskClasses(), dict[str, int](), list[str]()
    for name, table in tables.items():
        for value, (class_name, id) in _classes(values[name], table, rules, warnings).items():
            if class_name not in ids:
                ids[class_name] = max(ids.values()) + 1 if id in ids.values() else id
            found[name, value] = class_name, ids[class_name]
    if rules.class_map:
        found = _mapped(found, values, rules)
    own = dict(sorted(found.values(), key=lambda pair: pair[1]))
    named = dict(sorted((rules.classes or own).items(), key=lambda pair: pair[1]))
    if max(own.values(), default=0) >= IGNORE and not rules.classes:
        raise UsageError(
            f"The masks have {len(own):,} colours, and a record's mask holds {IGNORE} classes. "
            "Save them without smoothed edges, or as palette or grey PNGs."
        )
    if left_out := [name for name in own if name not in named]:
        warnings.append(f"--classes leaves out {some_of(left_out, len(left_out))}, whose pixels are ignored.")
    classes = {key: (name, named[name]) for key, (name, _) in found.items() if named.get(name, IGNORE) < IGNORE}
    ignored = sorted({spelled(value) for name in values for value in values[name] if (name, value) not in classes})
    inferred = (("Ignored pixels", some_of(ignored, len(ignored))),) if ignored else ()
    return replace(rules, classes=named, mask_classes=classes, warnings=tuple(warnings), inferred=inferred)


def _classes(
    values: set[int], declared: Declarations, rules: LabelRules, warnings: list[str]
) -> dict[int, tuple[str, int]]:
    table, stated = dict(declared.mask_names), dict(declared.mask_ids)
    _check_negatives(values - stated.keys(), rules)
    if any(map(is_colour, values)) and stated:
        table = {}  # data.yaml knows no colours
    elif stated and not (values <= {0, IGNORE} and stated == {0: 0, 1: 1}):  # there, white is the class
        return _stated_classes(values, table, stated, rules)
    values = {value for value in values if value >= 0}
    ids = _ids(values, table, rules, warnings)
    is_binary = values <= {0, IGNORE}
    plain = {value: str(id) if is_binary else spelled(value) for value, id in ids.items()}
    # Where nothing else names the values, --classes does.
    is_named = table or rules.class_map or set(rules.classes or ()) <= set(plain.values())
    by_id = {} if is_named else dict(enumerate(rules.classes or ()))
    of_id = {
        id: table.get(value) or by_id.get(id) or plain[value]
        for value, id in sorted(ids.items(), key=lambda pair: (pair[0] in table, pair[0]))
    }
    return {value: (of_id[id], id) for value, id in sorted(ids.items(), key=lambda pair: pair[1])}


def _stated_classes(
    values: set[int], names: Mapping[int, str], ids: Mapping[int, int], rules: LabelRules
) -> dict[int, tuple[str, int]]:
    unknown = [str(value) for value in sorted(values - ids.keys()) if 0 <= value < IGNORE]
    unknown = [value for value in unknown if value not in rules.class_map]
    if unknown and rules.class_map.get(OTHERS) != "":
        raise UsageError(
            f"The masks hold {some_of(unknown, len(unknown))}, for which data.yaml or dataset.json has no class. "
            "Correct that file.",
            Candidate("to ignore those pixels", class_map=",".join(f"{old}=" for old in unknown)),
        )
    return {value: (names[value], id) for value, id in sorted(ids.items(), key=lambda pair: pair[1]) if id != IGNORE}


def _check_negatives(values: set[int], rules: LabelRules) -> None:
    unexplained = [value for value in sorted(values) if value < 0 and not is_no_data(value)]
    unexplained = [value for value in unexplained if not rules.class_map.keys() & {str(value), OTHERS}]
    if unexplained:
        ignoring = ",".join(f"{old}=" for old in unexplained)
        raise UsageError(
            f"The masks hold {some_of(map(str, unexplained), len(unexplained))}, which may be a class or pixels to "
            "ignore. For a class, put its name after the = in the class map.",
            Candidate("to ignore those pixels", class_map=ignoring),
        )


def _ids(values: set[int], table: Mapping[int, str], rules: LabelRules, warnings: list[str]) -> dict[int, int]:
    """The id of each value that is not to be ignored."""
    colours = sorted(value for value in values if is_colour(value))
    named = [value for value in table if table[value].lower() not in IGNORED_NAMES]
    if any(is_colour(value) for value in named):
        by_name = {table[value]: value for value in table if value < IGNORE}
        unknown = [spelled(value) for value in colours if value not in table]
        if unknown and 2 * sum(value in table for value in colours) < min(len(colours), len(table)):
            raise UsageError(
                f"The masks' colours are not those of their table, which lacks {some_of(unknown, len(unknown))}. "
                "Check that its columns are red, green and blue, in that order."
            )
        if unknown:
            warnings.append(
                f"The masks have colours that their table lacks, which are ignored: {some_of(unknown, len(unknown))}."
            )
        return {value: by_name.get(table[value], IGNORE) for value in named}
    if colours:
        # A mask that is all grey was read as levels, so both spellings stand for one colour.
        as_colour = {value: value if is_colour(value) else colour_value(value, value, value) for value in values}
        order = {colour: id for id, colour in enumerate(sorted(set(as_colour.values())))}
        return {value: order[colour] for value, colour in as_colour.items()}
    if values <= {0, IGNORE} and len(table) <= 2 and (IGNORE in named or IGNORE not in table):
        return {0: 0, **dict.fromkeys(table.keys() - {0}, 1), IGNORE: 1}
    levels = sorted(values | table.keys())
    are_greys = all(high - low >= _GREY_STEP for low, high in pairwise(levels))
    if IGNORE in levels and (IGNORE in named or (are_greys and IGNORE not in table)):
        return {value: id for id, value in enumerate(levels)}
    if IGNORE in values - table.keys() and WHITE_BESIDE_A_CLASS not in rules.traits and "255" not in rules.class_map:
        other = table.get(levels[min(1, len(levels) - 2)]) or levels[min(1, len(levels) - 2)]
        raise UsageError(
            f"Some masks hold only 0 and 255, and the classes are {some_of(map(str, levels[:-1]), len(levels) - 1)}, "
            "so 255 may be a class or pixels to ignore.",
            Candidate(f"if it is the class {other}", class_map=f"255={other}"),
            Candidate("to ignore those pixels", class_map="255="),
        )
    return {value: value for value in levels if value != IGNORE}


def _mapped(found: MaskClasses, values: Mapping[str, Collection[int]], rules: LabelRules) -> MaskClasses:
    """Renaming keeps the ids. After a join or a removal they count from 0, in the map's order if it lists all."""
    mapping, keys = rules.class_map, [*found, *((table, value) for table in values for value in values[table])]
    names = {name for name, _ in found.values()}
    names |= {_in_class_map(value) for _, value in keys} | rules.formerly_mapped
    check_class_map([old for old in mapping if not re.fullmatch("-[0-9]+|[0-9]{1,3}|#[0-9a-f]{6}", old)], names)
    new = {}
    for key in dict.fromkeys(keys):
        written = _in_class_map(key[1])
        if written in mapping:
            new[key] = mapping[written]
        elif key in found:
            new[key] = rules.mapped(found[key][0])
        elif key[1] < 0 and not is_no_data(key[1]) and OTHERS in mapping:
            new[key] = rules.mapped(written)
    pairs = {(found[key][1] if key in found else None, name) for key, name in new.items() if name or key in found}
    if (
        mapping.get(OTHERS) != ""
        and all(name and id is not None for id, name in pairs)
        and len(pairs) == len(dict(pairs)) == len({name for _, name in pairs})
    ):
        return {key: (new[key], id) for key, (_, id) in found.items()}
    taken = {id for _, id in found.values()}

    def place(key: tuple[str, int]) -> int:
        """A value that had no id comes last, unless there is room for it among the others."""
        if key in found:
            return found[key][1]
        value = stored_value(key[1])
        return IGNORE if value is None or max(0, value) in taken else min(value, IGNORE)

    by_id = [new[key] for key in sorted(new, key=place)]
    order = dict.fromkeys(filter(None, [*mapping.values(), *by_id] if mapping.get(OTHERS) == "" else by_id))
    ids = {name: id for id, name in enumerate(order)}
    # A class that only the map has keeps its place, under a table that no mask has.
    placeholders = {(BY_CLASS_MAP, id): (name, id) for name, id in ids.items()}
    return placeholders | {key: (name, ids[name]) for key, name in new.items() if name}


def _in_class_map(value: int) -> str:
    stored = stored_value(value)
    return "nan" if stored is None else spelled(stored)


def spelled(value: int) -> str:
    if is_no_data(value):
        return "no data" if stored_value(value) is None else f"{stored_value(value)} (no data)"
    return f"#{value - COLOUR:06x}" if is_colour(value) else str(value)
