"""What converting needs of an open file: its pages, once and in order. A photograph has one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from shardwright.core.geometry import Size, Window
from shardwright.core.rejects import ImageWarning
from shardwright.images.image import Image


class Page(Struct, frozen=True):
    """It may be used only until the next page is asked for."""

    number: int  # in its file, from 0
    size: Size  # upright
    orientation: int
    image: Callable[[Window | None], Image]  # of a window, or whole. Raises Reject.


class PagedFile(Protocol):
    @property
    def sizes(self) -> Sequence[Size]:
        """Of its pages, so that limits are checked before any is decoded. Empty if its header does not say."""

    def pages(self) -> Iterator[Page]:
        """At least one. It is called once. Raises Reject."""

    def finish(self) -> tuple[ImageWarning, ...]:
        """After the last page. Raises Reject for what only the whole file shows."""
