"""A function of the user's own, given as itself or as MODULE:FUNCTION."""

import os
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class UserFunction:
    name: str  # MODULE:FUNCTION if that finds it again
    function: Callable[..., Any]

    def __str__(self) -> str:
        return self.name


def user_function(value: Any) -> UserFunction:
    if isinstance(value, UserFunction):
        return value
    if callable(value):
        module, name = getattr(value, "__module__", ""), getattr(value, "__name__", type(value).__name__)
        is_found = module != "__main__" and getattr(sys.modules.get(module), name, None) is value
        return UserFunction(f"{module}:{name}" if is_found else f"{name}()", value)
    if not isinstance(value, str) or not all(value.partition(":")):
        raise ValueError("expected a function of the pixels, or MODULE:FUNCTION, as in steps:equalise")
    module, _, name = value.partition(":")
    if not callable(function := _imported(named := f"{module.removesuffix('.py')}:{name}")):
        raise ValueError("that is no function")
    return UserFunction(named, function)


def _imported(name: str) -> Any:
    """From the current folder too, as `python -m` would."""
    sys.path.insert(0, folder := os.getcwd())
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise ValueError(f"it cannot be imported from the current folder: {error!r}") from None
    finally:
        sys.path.remove(folder)
