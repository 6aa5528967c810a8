"""The machinery behind an options class.

The command line, the Python API, the Dataflow template and docs/options.md all follow from its declarations.
"""

import dataclasses
import difflib
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

from shardwright.core.errors import UsageError
from shardwright.core.text import flag
from shardwright.options import parsers

# What an option can change: the records themselves, how they are dealt out, or only how the build runs.
Scope = Literal["record", "dataset", "run"]


@dataclasses.dataclass(frozen=True)
class Option:
    parse: Callable[[Any], Any]
    metavar: str
    help: str
    default: Any
    scope: Scope
    repeatable: bool

    @property
    def is_switch(self) -> bool:
        return self.parse is parsers.switch

    @property
    def takes_paths(self) -> bool:
        return self.metavar.endswith("=PATH") or bool({"FILE", "PATH", "GLOB"} & set(self.metavar.split("|")))

    def with_paths(self, parsed: Any, change: Callable[[str], str]) -> Any:
        """A parsed value, with `change` applied to each path in it. The metavar says where those are."""
        forms = self.metavar.split("|")
        if self.metavar.endswith("=PATH"):
            return tuple((name, change(path)) for name, path in parsed)
        if not self.takes_paths:
            return parsed
        if isinstance(parsed, str):
            return parsed if parsed in forms and parsed.islower() else change(parsed)
        is_paths = self.repeatable and all(isinstance(each, str) for each in parsed)
        return tuple(map(change, parsed)) if is_paths else parsed

    @property
    def description(self) -> str:
        unstated = self.default in (None, ()) or self.is_switch
        return self.help if unstated else f"{self.help} Default: {self.default}."


def option(
    parse: Callable[[Any], Any],
    metavar: str,
    help: str,
    default: Any = None,
    scope: Scope = "dataset",
    repeatable: bool = False,
) -> Any:
    declared = Option(parse, metavar, help, default, scope, repeatable)
    return dataclasses.field(default=None, metadata={"option": declared})


def choice(choices: tuple[Any, ...], help: str, default: Any = None, scope: Scope = "dataset") -> Any:
    return option(parsers.one_of(*choices), "|".join(map(str, choices)), help, default, scope)


def switch(help: str, scope: Scope = "dataset") -> Any:
    return option(parsers.switch, "", help, False, scope)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Parsed and checked when it is made, and immutable from then on."""

    @classmethod
    def declared(cls) -> dict[str, Option]:
        return {field.name: field.metadata["option"] for field in dataclasses.fields(cls)}

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        for name in values.keys() - cls.declared().keys():
            close = difflib.get_close_matches(name, cls.declared(), n=1)
            hint = f"Did you mean {close[0]}?" if close else "The options are listed in docs/options.md."
            raise UsageError(f"There is no option {name!r}. {hint}")
        return cls(**values)

    @classmethod
    def changed_among(cls, recorded: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a manifest's options that are not at their defaults."""
        usual = cls().recorded("record", "dataset")
        return {name: value for name, value in recorded.items() if value != usual.get(name)}

    def __post_init__(self) -> None:
        given = {name for name in self.declared() if _is_given(getattr(self, name))}
        for name, declared in self.declared().items():
            value = declared.default if getattr(self, name) is None else getattr(self, name)
            try:
                if isinstance(value, bytes | bytearray):  # they would pass for a list of numbers
                    raise TypeError("expected text, not bytes")
                object.__setattr__(self, name, None if value is None else declared.parse(value))
            except (ValueError, TypeError) as error:
                raise UsageError(f"{flag(name)} {value}: {error}.") from None
        self._check(given)

    def _check(self, given: set[str]) -> None:
        """Refuses options that contradict each other."""

    def recorded(self, *scopes: Scope) -> dict[str, Any]:
        """The options of these scopes as JSON values."""
        return {name: as_plain(getattr(self, name)) for name, o in self.declared().items() if o.scope in scopes}


def spelled(name: str, value: Any) -> str:
    """A recorded value, as its flag takes it."""
    if isinstance(value, list):
        pieces = ["=".join(map(str, item)) if isinstance(item, list) else str(item) for item in value]
        return {"resize": "x", "tile": "x", "value_range": ":"}.get(name, ",").join(pieces) or "none"
    return {None: "none", True: "on", False: "off"}[value] if value is None or isinstance(value, bool) else str(value)


def _is_given(value: object) -> bool:
    # An array cannot say whether it is true.
    return bool(value) if isinstance(value, int | float | tuple | list | dict | None) else True


def as_plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [as_plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)
