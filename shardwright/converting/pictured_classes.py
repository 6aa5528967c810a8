"""Which classes the report shows pictures of. Converting keeps a few samples of each."""

from collections.abc import Collection

_MOST_PICTURED_CLASSES = 24


def shown_classes(classes: Collection[str], present: Collection[str]) -> set[str]:
    """Of many, some from all over the list. Which are present in masks does not show before they are read."""
    names = [name for name in classes if name in present] or list(classes)
    shown = min(len(names), _MOST_PICTURED_CLASSES)
    return {names[position * len(names) // shown] for position in range(shown)}


def samples_per_class(classes: Collection[str]) -> int:
    return 4 if len(classes) <= _MOST_PICTURED_CLASSES // 2 else 2
