"""The values that flow from the reading of records to the findings."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct

from shardwright.core.tally import Tally, counter, listed

NUMBER_BITS = 40


class AuditedImage(Struct, frozen=True, order=True, gc=False):
    """One record."""

    id: int  # its file's place in the plan, and below that NUMBER_BITS for its own place in the file
    origin: int  # a record shares this with its own augmented copies
    split: str
    filename: str
    label: str
    size: tuple[int, int] = (0, 0)


class Signed(Struct, frozen=True, gc=False):
    image: AuditedImage
    signatures: tuple[bytes, ...]  # one, or a few for an object on a backdrop


class BandEntries(Struct, frozen=True, gc=False):
    bucket: int
    entries: np.ndarray


class ImageFlaw(Struct, frozen=True, gc=False):
    kind: str
    badness: float
    image: AuditedImage
    cause: str = ""


@dataclass
class Observations(Tally):
    records: Counter[str] = counter()  # by split
    depths: Counter[int] = counter()
    # By band. Whole numbers and fractions add up the same in any order.
    pixels: Counter[int] = counter()
    sums: Any = counter()
    squares: Any = counter()
    flaws: list[ImageFlaw] = listed()
    matches: list[tuple[AuditedImage, AuditedImage]] = listed()
