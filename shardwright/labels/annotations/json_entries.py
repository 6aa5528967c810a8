"""What the formats share whose one JSON file has an entry for each image."""

import codecs
import contextlib
from collections.abc import Iterator
from typing import Any

from shardwright.core import activity
from shardwright.storage import Folder


def json_entries(root: Folder, name: str, inside: str | None = None) -> Iterator[tuple[int, Any]]:
    """The items of the file's list, or the values of the object at the path `inside`. Raises ValueError."""
    import ijson

    with root.open(name) as file:
        start = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
    number = 0
    with root.open(name, start) as file:
        if inside is None:
            entries = ijson.items(file, "item", use_float=True)
        else:
            entries = (value for _, value in ijson.kvitems(file, inside, use_float=True))
        try:
            for number, entry in enumerate(entries, 1):
                activity.working_on(root.path(name))
                yield number, entry
        except ijson.JSONError as error:
            raise ValueError(f"it is not valid JSON after entry {number:,} ({json_fault(error)})") from None


def json_fault(error: Exception) -> str:
    said = error.args[0]
    return (said.decode(errors="replace") if isinstance(said, bytes) else str(error)).partition("\n")[0]


@contextlib.contextmanager
def in_entry(number: int, tool: str) -> Iterator[None]:
    """Turns the errors that an entry of the wrong form causes into a ValueError."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        cause = f"lacks {error}" if isinstance(error, KeyError) else f"is not as {tool} writes it"
        raise ValueError(f"entry {number:,} {cause}") from None
