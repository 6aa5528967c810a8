"""What Ultralytics' data.yaml says of masks: the classes in `names`, and each value's class in `label_mapping`."""

from typing import Any, NamedTuple

from shardwright.core.names import class_name
from shardwright.features.keys import IGNORE

_IGNORING = ("ignore_label", "", "null", "~")


class MaskTable(NamedTuple):
    """Both are by the masks' values."""

    names: tuple[tuple[int, str], ...] = ()
    ids: tuple[tuple[int, int], ...] = ()


def mask_table(description: dict[str, Any]) -> MaskTable:
    """Empty for a YAML file of another kind. Its scalars are text. Raises ValueError."""
    listed, mapping = description.get("names"), description.get("label_mapping") or {}
    if "backbone" in description or not (isinstance(listed, list | dict) or mapping):
        return MaskTable()
    if not isinstance(mapping, dict):
        raise ValueError("its label_mapping is no map from the masks' values to class ids")
    mapped = {_whole(value): IGNORE if id in _IGNORING else _whole(id) for value, id in mapping.items()}
    names = _names(listed) or {id: str(id) for id in mapped.values() if id != IGNORE}
    if list(names) == [0]:  # the only class is the foreground
        names = {0: "background", 1: names[0]}
    if unnamed := sorted(set(mapped.values()) - names.keys() - {IGNORE}):
        raise ValueError(f"its label_mapping gives the class id {unnamed[0]}, which its names lack")
    ids = {id: id for id in names if 0 <= id < IGNORE} | mapped  # a value that is not mapped is its own id
    return MaskTable(
        tuple((value, "ignore" if id == IGNORE else names[id]) for value, id in ids.items()), tuple(ids.items())
    )


def _names(listed: Any) -> dict[int, str]:
    pairs = list(listed.items() if isinstance(listed, dict) else enumerate(listed if isinstance(listed, list) else ()))
    if not all(isinstance(name, str) for _, name in pairs):
        raise ValueError("its names are neither a list, nor a map from ids to names")
    return {_whole(id): class_name(name) for id, name in pairs}


def _whole(text: Any) -> int:
    try:
        return int(text)
    except (ValueError, TypeError):
        raise ValueError(f"it has {text!r} where a class id or a mask's value belongs") from None
