"""Where targets are. A new label format is one file here, and one line in READERS."""

from collections.abc import Sequence

from shardwright.labels.base import LabelReader, LabelSearch
from shardwright.labels.tables.reader import TableReader

READERS: list[type[LabelReader]] = [
    TableReader,
]


def find_readers(search: LabelSearch) -> Sequence[LabelReader]:
    """Those of the first format that is found."""
    return next(filter(None, (kind.recognise(search) for kind in READERS)), ())
