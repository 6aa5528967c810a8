"""Which keypoints change places in a mirror, going by their names."""

import re
from collections.abc import Iterator, Sequence

_LEFT_AND_RIGHT = (("left", "right"), ("links", "rechts"), ("gauche", "droite"), ("左", "右"))
_OPPOSITES = {side: other for pair in _LEFT_AND_RIGHT for side, other in (pair, pair[::-1])}
_SIDE = re.compile("|".join(_OPPOSITES))
_OTHER_LETTER = {"l": "r", "r": "l"}
# A side alone, or with front, hind, back, top or rear.
_ABBREVIATION = re.compile(r"[lr][fhbtr]?|[fhbtr][lr]")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(r"[^\W\d_]+|\d+")


def opposite_points(names: Sequence[str]) -> list[int]:
    """For each point, the position of the one on the other side, or its own."""
    words = list(map(_words, names))
    positions = {"".join(own): at for at, own in enumerate(words)}
    found = [
        next((positions[name] for name in _opposite_names(own) if name in positions), at)
        for at, own in enumerate(words)
    ]
    return [other if found[other] == at else at for at, other in enumerate(found)]


def without_opposite(names: Sequence[str]) -> list[str]:
    """The points that are named for a side, and whose other side is missing."""
    opposites = opposite_points(names)
    return [name for at, name in enumerate(names) if opposites[at] == at and _has_side(name)]


def _words(name: str) -> list[str]:
    return _WORD.findall(_WORD_START.sub(" ", name).lower())


def _has_side(name: str) -> bool:
    return any(_SIDE.search(word) or _ABBREVIATION.fullmatch(word) for word in _words(name))


def _opposite_names(words: list[str]) -> Iterator[str]:
    """The likeliest first: left_eye, L_eye or LEye, and then LF_paw, paw_FL or lhip."""
    swapped = [_OTHER_LETTER.get(word) or _SIDE.sub(lambda side: _OPPOSITES[side[0]], word) for word in words]
    if swapped != words:
        yield "".join(swapped)
        return
    for at, word in enumerate(words):
        before, after = "".join(words[:at]), "".join(words[at + 1 :])
        if word[0] in _OTHER_LETTER:
            yield before + _OTHER_LETTER[word[0]] + word[1:] + after
        if word[-1] in _OTHER_LETTER:
            yield before + word[:-1] + _OTHER_LETTER[word[-1]] + after
