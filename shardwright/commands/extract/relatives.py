"""The list that tells a later build which of the extracted files are relatives, whatever the format of their labels."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from shardwright.core.hashing import hash64
from shardwright.core.relatives import IMAGE, RELATIVES_FILE
from shardwright.storage import Folder

_Lines = Callable[[], Iterable[dict[str, Any]]]  # the staged line of each image, from the start


def write_relatives(lines: _Lines, output: Folder) -> None:
    """Nothing is written if no image has any."""
    listed = _listed(lines)
    if first := next(listed, None):
        with output.create(RELATIVES_FILE) as file:
            for line in chain([first], listed):
                file.write(line)


def _listed(lines: _Lines) -> Iterator[bytes]:
    """Every record has the key of its own image, which matters only if another has it too."""
    hashes = np.fromiter((_hash(key) for line in lines() for key in line["relatives"]), np.uint64)
    distinct, counts = np.unique(hashes, return_counts=True)
    shared = set(distinct[counts > 1].tolist())
    for line in lines():
        if any(not key.startswith(IMAGE) or _hash(key) in shared for key in line["relatives"]):
            yield json.dumps([line["name"], line["relatives"]]).encode() + b"\n"


def _hash(key: str) -> int:
    return hash64(0, "key", key)
