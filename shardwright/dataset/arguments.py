"""Checks the arguments of `load` and `read`."""

import reprlib
from collections.abc import Callable
from typing import Any, TypeVar

from shardwright.model.errors import UsageError

T = TypeVar("T")


def parsed(name: str, value: Any, parse: Callable[[Any], T]) -> T:
    try:
        return parse(value)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{name}={reprlib.repr(value)}: {error}.") from None


def optional(name: str, value: Any, parse: Callable[[Any], T]) -> T | None:
    return None if value is None else parsed(name, value, parse)
