"""What converting needs of an open file: its pages, once and in order. A photograph has one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from shardwright.core.geometry import Size, Window
from shardwright.core.rejects import ImageWarning, Reason, Reject
from shardwright.images.facts import Placement
from shardwright.images.image import Image


class Page(Struct, frozen=True):
    """It may be used only until the next page is asked for."""

    number: int  # in its file, from 0
    size: Size  # upright
    orientation: int
    image: Callable[[Window | None], Image]  # of a window, or whole. Raises Reject.
    placement: Placement | None = None


class PagedFile(Protocol):
    @property
    def sizes(self) -> Sequence[Size]:
        """Of its pages, so that limits are checked before any is decoded. Empty if its header does not say."""

    def pages(self) -> Iterator[Page]:
        """At least one. It is called once. Raises Reject."""

    def finish(self) -> tuple[ImageWarning, ...]:
        """After the last page. Raises Reject for what only the whole file shows."""


def is_reoriented(page: Page) -> bool:
    return bool(page.placement and page.placement.is_reoriented)


def check_same_place(first: Page, other: Page) -> None:
    """Arrays of one shape may still be mirrored or shifted. Raises Reject, in words about `other`."""
    if not (first.placement and other.placement):
        if is_reoriented(first) or is_reoriented(other):
            raise Reject(Reason.WRONG_SIZE, "only one of the two files says how it is oriented; save both as NIfTI")
    elif distance := first.placement.distance_to(other.placement):
        found = f"its slice {other.number} lies up to {distance:.3g} mm from the image's"
        raise Reject(Reason.WRONG_SIZE, f"{found}; resample it to the image's grid, or correct its affine")
