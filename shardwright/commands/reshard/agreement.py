"""Refuses inputs whose records differ in their features or shapes, since no one parser or batch could take them all."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from shardwright.core.errors import UsageError
from shardwright.core.fields import Field
from shardwright.dataset.files import RecordFile
from shardwright.dataset.inference import sampled_schema
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.statistics import EXAMPLE, PER_OBJECT, UNKNOWN
from shardwright.features.image import ImageFeature
from shardwright.storage import Folder

_ABSENT = "absent"
_FILES = ("original", "jpeg", "png")


class Form(NamedTuple):
    """What is known of an input's records: by subject, the words for it. None is no ground for a refusal."""

    path: str
    keys: dict[str, str | None]
    rest: dict[str, str | None]


def _shape(sides: Sequence[int | None]) -> str | None:
    return None if None in sides else "x".join(map(str, sides))


def _type(field: Field) -> str:
    return f"a tensor of {field.tensor}" if field.tensor else field.type


def _storage(image: ImageFeature) -> str:
    stored = "image files" if image.encoding in _FILES else f"{image.encoding} pixels"
    return f"{stored} of {image.dtype}"


def own_form(path: str, manifest: Manifest, others: Sequence[Manifest]) -> Form:
    """Images of one size may join those of many, unless that size was asked for."""
    is_sized = any(each.options.get("resize") and each.options.get("fit") != "inside" for each in others)
    rest = dict[str, str | None]()
    for name, feature in manifest.features.items():
        for role, key in feature.keys.items():
            field = feature.fields[role]
            rest[f"the meaning of {key!r}"] = f"{feature.kind} ({role})"
            rest[f"the shape of {key!r}"] = _shape(field.shape or [None]) if field.tensor else None
            if feature.kind == "vector":
                rest[f"the length of {key!r}"] = str(field.length)
        if image := manifest.features.images.get(name):
            key, (height, width, depth) = image.keys["image"], image.shape
            rest[f"what {key!r} holds"] = _storage(image)
            rest[f"the number of channels of {key!r}"] = _shape([depth])
            rest[f"the size of {key!r}"] = _shape([width, height]) or ("not fixed" if is_sized else None)
        if partner := manifest.features.partners.get(name):
            rest[f"the scale of {key!r}"] = str(partner.scale)
            rest[f"the resampling of {key!r}"] = partner.resampling or None
    return Form(path, {key: _type(field) for key, field in manifest.features.fields.items()}, rest)


def sampled_form(path: str, folder: Folder, files: Sequence[RecordFile]) -> Form | None:
    """From the first records. A key that only some have, or that belongs to objects, may be missing anywhere."""
    statistics, manifest = sampled_schema(folder, files)
    if statistics.type == UNKNOWN:
        return None
    keys, rest = dict[str, str | None](), dict[str, str | None]({"the type of the records": statistics.type})
    for key, field in manifest.features.fields.items() if statistics.type == EXAMPLE else ():
        keys[key] = _type(field) if field.length else None
        rest[f"the type of {key!r}"] = None if field.type == "empty" else field.type
    if (image := manifest.features.image) and image.encoding != "tensor":
        rest[f"what {image.keys['image']!r} holds"] = _storage(image)
    return Form(path, keys, rest)


def _difference(one: Form, other: Form, is_exact: bool) -> tuple[str, str, str] | None:
    keys = (key for key in one.keys | other.keys if is_exact or not PER_OBJECT.search(key))
    pairs = {f"the key {key!r}": (one.keys.get(key, _ABSENT), other.keys.get(key, _ABSENT)) for key in keys}
    pairs |= {subject: (text, other.rest.get(subject)) for subject, text in one.rest.items()}
    return next(((subject, a, b) for subject, (a, b) in pairs.items() if a and b and a != b), None)


def check_agreement(forms: Sequence[Form | None], is_exact: bool) -> None:
    """Raises UsageError."""
    distinct = {repr(each[1:]): each for each in reversed(forms) if each}
    for other, one in combinations(distinct.values(), 2):
        if found := _difference(one, other, is_exact):
            raise UsageError(
                f"The inputs cannot be joined: {found[0]} is {found[1]} in {one.path}, and {found[2]} in {other.path}. "
                "reshard changes no record. To convert images to one form, give the same inputs to shardwright build, "
                "with --resize for one size."
            )
