"""The split that the name of a file speaks of."""

import re

from shardwright.model.names import SPLITS, split_kind


def words_of(name: str) -> list[str]:
    """x_train, XTrain and x-train2 are all x and train."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_named_in(name: str) -> str:
    """Empty if it names none, or several."""
    found = [word for word in words_of(name) if word in SPLITS]
    return found[0] if len(set(map(split_kind, found))) == 1 else ""
