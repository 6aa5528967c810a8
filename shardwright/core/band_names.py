"""What an image is called whose bands each have a file: s1_red.png and s1_green.png are s1.png."""

import functools
import re
from collections.abc import Iterable

from shardwright.core.patterns import BAND_WILDCARD, wildcards_in

_BAND = re.compile(rf"([ ._-]?[A-Za-z]*)\{{{BAND_WILDCARD}\}}")  # with the text that leads to it, as in _ch{band}
_GOES_ON = re.compile(r"[ _/-]|\.[^/]*\.")


def band_and_image(pattern: str, path: str) -> tuple[str, str] | None:
    """The text of {band}, and the path without it. None if the pattern has none, or does not match."""
    if not (found := [each for each in wildcards_in(pattern, path) or () if each.name == BAND_WILDCARD]):
        return None
    spans = [(each.start, each.end) for each in found]
    return path[found[0].start : found[0].end], _without(path, spans, pattern)


def pattern_of_images(pattern: str) -> str:
    """The one that those paths match."""
    spans = [(each.end(1), each.end()) for each in _BAND.finditer(pattern)]
    return _without(pattern, spans, pattern) if spans else pattern


def _without(path: str, spans: list[tuple[int, int]], pattern: str) -> str:
    for (start, end), (before, after) in reversed(list(zip(spans, _margins(pattern), strict=False))):
        path = path[: max(0, start - before)] + path[end + after :]
    return f"image{path}" if path.rfind(".") <= 0 and "/" not in path and path[:1] in ("", ".") else path


@functools.cache
def _margins(pattern: str) -> list[tuple[int, int]]:
    """How many characters go with each {band}, before it and after it."""
    margins = []
    for band in _BAND.finditer(pattern):
        before, rest = len(band[1]), pattern[band.end() :]
        starts_a_name = pattern[: band.start()][-1:] in ("", "/")
        if starts_a_name and _GOES_ON.match(rest):
            margins.append((before, 1))
        elif starts_a_name and rest[:1] in ("", "."):
            margins.append((before + 1, 0))  # scene/B04.tif is scene.tif
        else:
            margins.append((before, 0))
    return margins


def in_natural_order(bands: Iterable[str]) -> tuple[str, ...]:
    """B2 comes before B10, and B8A between B08 and B09."""

    def key(band: str) -> tuple[list[str | int], str]:
        pieces = re.split("([0-9]{1,18})", band.casefold())
        return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], band

    return tuple(sorted(bands, key=key))
