"""Checks the arguments of `load` and `read`."""

import reprlib
from collections.abc import Callable
from typing import Any, TypeVar

from shardwright.core.errors import UsageError
from shardwright.dataset.manifest import Manifest
from shardwright.options import parsers
from shardwright.options.images import FITS

T = TypeVar("T")


def parsed(name: str, value: Any, parse: Callable[[Any], T]) -> T:
    try:
        return parse(value)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{name}={reprlib.repr(value)}: {error}.") from None


def resizing(resize: Any, fit: Any, manifest: Manifest, url: str) -> tuple[tuple[int, int] | None, str]:
    """Boxes and masks are padded unless the caller says otherwise, so that none is cut off."""
    size, fit = optional("resize", resize, parsers.dimensions), optional("fit", fit, parsers.one_of(*FITS))
    if size and not manifest.features.image:
        raise UsageError(
            f"resize={resize!r}: no feature of {url} is known to be an image. Leave it out, and resize in a step "
            "of your own; shardwright inspect shows the features."
        )
    return size, fit or ("pad" if manifest.features.has_spatial_target else "crop")


def optional(name: str, value: Any, parse: Callable[[Any], T]) -> T | None:
    return None if value is None else parsed(name, value, parse)
