"""The errors that reach users. Each message names the file and the cause.

Where other options would mend a stop, its message does not guess at them. It proposes candidates, and
`pipeline/ways_on.py` tries each one and prints those that work:

    raise UsageError("The label 'sun sea' may be several tags.", Candidate(label_type="multi"))
"""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from shardwright.core.text import flag


class Candidate:
    """A change to the user's command that may mend a stop. Nobody has tried it yet.

    `options` have the values that their flags take: text or a number, True for a switch, and a list for a flag that is
    repeated. None takes a flag away. `pair` and `class_map` are added to the user's own, and any other option replaces
    the user's. `input` replaces INPUT. Paths are whole ones, as `Folder.real_path` gives them.

    `when` says which reading this is, where the flags and the counts would not: "if they are masks". Of those
    that have the same `when` and the same flags, only the first that works is printed.
    """

    def __init__(self, when: str = "", *, input: str | Sequence[str] = (), **options: Any) -> None:
        self.when, self.options = when, options
        self.input = [input] if isinstance(input, str) else list(input)

    def is_like(self, other: "Candidate") -> bool:
        """Whether it is the same reading with another value, such as a wider type."""
        return bool(self.when) and self.when == other.when and self.options.keys() == other.options.keys()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Candidate) and vars(self) == vars(other)

    def __str__(self) -> str:
        words = [f"{shlex.join(self.input)} as INPUT"] if self.input else []
        for name, value in self.options.items():
            if value is None or value is True:
                words.append(flag(name) if value else f"without {flag(name)}")
            else:
                values = value if isinstance(value, list | tuple) else [value]
                words += [f"{flag(name)} {shlex.quote(str(each))}" for each in values]
        return " ".join([*words, f"({self.when})"] if self.when else words)

    def __repr__(self) -> str:
        return f"Candidate({self.when!r}, input={self.input!r}, **{self.options!r})"


REPLACING = Candidate("to replace the dataset that is there", overwrite=True)


@dataclass(frozen=True, kw_only=True)
class WayOn:
    """A whole command that has been tried, with what it gives."""

    command: str  # quoted for the shell
    gives: str  # in words
    input: list[str] = field(default_factory=list)  # empty if it is not made of paths
    options: dict[str, Any] = field(default_factory=dict)  # for `build`
    splits: dict[str, int] = field(default_factory=dict)  # the images of each
    classes: list[str] = field(default_factory=list)
    is_exact: bool = True  # False if the counts come from a sample

    def __str__(self) -> str:
        return self.command


class ShardwrightError(Exception):
    """The work could not be done. `candidates` come with the likeliest first, and so do `ways_on`."""

    exit_status = 1

    def __init__(self, message: str = "", *candidates: Candidate) -> None:
        super().__init__(message, *candidates)
        self.message, self.candidates = message, candidates
        self.ways_on: list[WayOn] = []
        self.is_tried = False

    def reworded(self, message: str) -> Self:
        """The same stop, with the same candidates."""
        return type(self)(message, *self.candidates)

    def lines(self) -> list[str]:
        if self.candidates and not self.is_tried:  # as in a user's own pipeline
            message, *beams_step = self.message.partition(" [while running")
            untried = "; ".join(map(str, self.candidates))
            return [f"{message} These may mend it, but were not tried: {untried}.{''.join(beams_step)}"]
        if not self.ways_on:
            return [self.message]
        lines = [f"{self.message} {'Choose a way on:' if len(self.ways_on) > 1 else 'This is a way on:'}"]
        for way in self.ways_on:
            lines += ["", f"  {way.command}", f"      {way.gives}"]
        return lines

    def __str__(self) -> str:
        return "\n".join(self.lines())


class UsageError(ShardwrightError, ValueError):
    """An option, the input or the output cannot work as given."""

    exit_status = 2


class StorageError(ShardwrightError):
    """A disk or an object store failed. It says nothing about the images."""


class MissingFileError(StorageError):
    """The file does not exist."""


class ForbiddenFileError(StorageError):
    """This user may not read or write this local file."""


class DamageError(ShardwrightError):
    """A shard or a manifest is not what was written."""
