"""XML without entities or outside references."""

from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree


def elements(file: IO[bytes]) -> Iterator[Element]:
    """Each as it ends, and so the root last. Raises ValueError."""
    try:
        yield from (element for _, element in ElementTree.iterparse(file))
    except DefusedXmlException:
        raise ValueError("it declares XML entities, which are never expanded") from None
    except (ParseError, LookupError) as error:
        raise ValueError(f"it is not valid XML ({error})") from None
