"""What some files know of where they come from: which of several INPUTs, and which images they are related to."""

from collections.abc import Iterable

from msgspec.structs import astuple, replace

from shardwright.core.listing import File


class TracedFile(File, frozen=True, gc=False):
    """A kind of its own, since the fingerprints of masks in existing datasets cover every field of File."""

    input: str = ""  # the folder that stands for its INPUT at the start of its name, with a closing slash
    relatives: tuple[str, ...] = ()  # keys; see core/relatives.py


def _traced(file: File) -> TracedFile:
    return file if isinstance(file, TracedFile) else TracedFile(*astuple(file))


def in_input(file: File, number: int, folder: str) -> File:
    """As a file of one INPUT among several."""
    own = _traced(file)
    place = (number, file.name, *file.place)
    return replace(own, name=f"{folder}/{file.name}", place=place, input=f"{folder}/{own.input}")


def own_name(file: File) -> str:
    """The same whether or not there are other INPUTs."""
    return file.name.removeprefix(file.input) if isinstance(file, TracedFile) else file.name


def input_number(file: File) -> int:
    return int(file.place[0]) if isinstance(file, TracedFile) and file.input else 0


def relatives_of(file: File) -> tuple[str, ...]:
    return file.relatives if isinstance(file, TracedFile) else ()


def with_relatives(file: File, keys: Iterable[str]) -> File:
    """Beside those that it has."""
    relatives = tuple(sorted({*relatives_of(file), *keys}))
    return replace(_traced(file), relatives=relatives) if relatives else file
