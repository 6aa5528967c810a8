"""The dataset.json of the Medical Segmentation Decathlon and of nnU-Net, which names the values of the masks."""

import json
from typing import Any

from shardwright.core.names import class_name
from shardwright.features.keys import IGNORE
from shardwright.labels.annotations.mask_yaml import MaskTable


def dataset_table(text: str) -> MaskTable:
    """Empty for a file of another kind. Raises ValueError."""
    description = json.loads(text) if '"labels"' in text else None
    labels = description.get("labels") if isinstance(description, dict) else None
    if not labels or not isinstance(labels, dict):
        return MaskTable()
    if all(value.strip().isdecimal() and isinstance(name, str) for value, name in labels.items()):
        names = {int(value): class_name(name) for value, name in labels.items()}
    else:
        names = _by_value(labels)
    names = dict(sorted(({0: "background"} | names).items()))
    if len(set(names.values())) < len(names):
        raise ValueError("its labels give two values the same name")
    ids = tuple((value, IGNORE if name == "ignore" else value) for value, name in names.items())
    return MaskTable(tuple(names.items()), ids)


def _by_value(labels: dict[str, Any]) -> dict[int, str]:
    """nnU-Net lists them by name. A value that is only a part of a region goes by its number."""
    names: dict[int, str] = {}
    for name, listed in labels.items():
        values = [_value(each, name) for each in (listed if isinstance(listed, list) else [listed])]
        if len(values) == 1:
            names[values[0]] = class_name(name)
        else:
            names = {value: str(value) for value in values} | names
    return names


def _value(stated: Any, name: str) -> int:
    if not str(stated).strip().isdecimal():
        raise ValueError(f"its label {name!r} has {stated!r}, where a mask's value belongs")
    return int(stated)
