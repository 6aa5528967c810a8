"""A column's type as Hugging Face's `datasets` declares it: as JSON in a Parquet file, and as YAML in a card."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from shardwright.containers.layout import CLASS, JSON, PICTURE, Array, Column, Plain

HubType = dict[str, Any]  # in its JSON form; one without "_type" is a struct
T = TypeVar("T")


def value_type(dtype: str, depth: int = 0) -> HubType:
    return _in_lists({"dtype": dtype, "_type": "Value"}, depth)


def _in_lists(single: HubType, depth: int) -> HubType:
    # Releases before 4 do not know List, and later ones read Sequence as that.
    return {"feature": _in_lists(single, depth - 1), "_type": "Sequence"} if depth else single


def array_shape(column: Column) -> list[int | None] | None:
    """Array2D to Array5D let only the first side vary. Other arrays are plain lists of lists."""
    is_fixed = isinstance(column, Array) and 2 <= column.depth <= 5 and None not in column.shape[1:]
    return list(column.shape) if is_fixed and isinstance(column, Array) else None


def hub_type(column: Column) -> HubType:
    if shape := array_shape(column):
        return {"shape": shape, "dtype": column.type, "_type": f"Array{len(shape)}D"}
    if isinstance(column, Plain) and column.type == CLASS:
        return _in_lists({"names": list(column.names), "_type": "ClassLabel"}, column.depth)
    if isinstance(column, Plain) and column.type == PICTURE:
        settings = {"decode": False} if not column.is_decoded else {"mode": column.mode} if column.mode else {}
        return _in_lists({**settings, "_type": "Image"}, column.depth)
    return {"_type": "Json"} if column.type == JSON else value_type(column.type, column.depth)


def nested(values: Iterable[tuple[Column, T]], struct: Callable[[dict[str, T]], Any] = dict) -> dict[str, Any]:
    """By name, with the columns of a group in one `struct`."""
    found, groups = dict[str, Any](), dict[str, dict[str, T]]()
    for column, value in values:
        if column.group:
            found[column.group] = groups.setdefault(column.group, {})
        (groups[column.group] if column.group else found)[column.name] = value
    return found | {name: struct(fields) for name, fields in groups.items()} if groups else found


def card_fields(struct: Mapping[str, HubType]) -> list[dict[str, Any]]:
    return [{"name": name, **_card_type(each)} for name, each in struct.items()]


def _card_type(declared: HubType) -> dict[str, Any]:
    if not isinstance(kind := declared.get("_type"), str):
        return {"struct": card_fields(declared)}
    settings = {name: value for name, value in declared.items() if name != "_type"}
    if kind == "Sequence":
        inner = _card_type(declared["feature"])
        return {"sequence": inner.get("dtype", inner)}
    if kind == "Value":
        return settings
    name = {"ClassLabel": "class_label", "Image": "image", "Json": "json"}.get(kind) or f"array{kind[5]}_d"
    return {"dtype": {name: settings} if settings else name}
