"""The element of users' own pipelines, and its conversion to and from our own types."""

import numbers
import os
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from shardwright.converting.steps import LoadedSample
from shardwright.core.errors import UsageError
from shardwright.core.fields import Field, RoleValues
from shardwright.core.geometry import Size
from shardwright.core.listing import File
from shardwright.core.outcome import COPY
from shardwright.core.sample import Sample
from shardwright.core.text import as_text
from shardwright.core.values import LABEL, Value
from shardwright.features.base import Target
from shardwright.features.columns import COLUMN_PREFIX, scalars_by_name
from shardwright.features.keys import BOX, CLASS_MASK
from shardwright.features.labels import ClassLabel, Number, Tags, Vector, label_values
from shardwright.features.schema import IMAGE
from shardwright.images.encode import is_picture
from shardwright.images.facts import without_spacing
from shardwright.images.image import Image, Pixels
from shardwright.options.images import DTYPES
from shardwright.transforms.origin import OWN_PICTURES, State, is_plain_label

_EDITED = "edited"
_IMAGE_FIELDS = ("width", "height", "depth", "format", "pixels", "reduction", "conversion")
_ARRAY_TYPES = {"float": np.float32, "int64": np.int64}


class _Fields(NamedTuple):
    path: str
    label: int | float | tuple[int, ...] | tuple[float, ...] | None = None
    label_text: str | tuple[str, ...] = ""
    filename: str = ""  # the name in the record, and the seed of its augmentation; if empty, `path`
    split: str = "train"
    copy: int = 0  # each number draws its own augmentation, and 0 draws none
    columns: tuple[tuple[str, Any], ...] = ()  # further features, by name: a number or a text, or a tuple of them
    width: int = 0
    height: int = 0
    depth: int = 0
    format: str = ""  # of `data`, or of the source while `data` is None
    data: bytes | None = None  # the picture as it now is, encoded
    pixels: Pixels | None = None
    reduction: int = 1  # `pixels` are this many times smaller than width and height, ready for resizing
    conversion: str = ""  # why the source's bytes cannot be kept
    group: str = ""  # pictures that share one stay in one split
    state: State | None = None  # the transforms' own


class Picture(_Fields):
    """An image on its way to a record. Each step returns a changed copy.

    New pixels bring their own width, height and depth, and drop `data`. While `data` is there, the pixels are
    read-only, as an edit in place would not reach it.
    """

    __slots__ = ()

    if not TYPE_CHECKING:  # type checkers keep the signatures that name each field

        def __new__(cls, *fields, **named):
            picture = super().__new__(cls, *fields, **named)
            if picture.pixels is None:
                return picture
            if not picture.width:
                return picture.with_pixels(picture.pixels)
            # Unpickling comes this way, and would leave the pixels writable.
            return picture._replace(pixels=picture.pixels, reduction=picture.reduction)

        def _replace(self, /, **changes):
            picture, given = _Fields._replace(self, **changes), changes.get("pixels")
            if given is None:
                return picture
            pixels = _checked(given, picture)
            # Whoever states the reduction describes the pixels in full, as the loader does.
            if "reduction" not in changes and (given is not self.pixels or given.flags.writeable):
                picture = picture.with_pixels(pixels)
                kept = {name: changes[name] for name in ("data", "conversion") if name in changes}
                picture = _Fields._replace(picture, **kept)
            return _Fields._replace(picture, pixels=_read_only(pixels) if _shares_pixels(picture) else pixels)

        __replace__ = _replace

    def with_pixels(self, pixels: Pixels, why: str = _EDITED) -> Self:
        pixels = _checked(pixels, self)
        height, width, depth = pixels.shape
        _check_size(self, (width, height))
        return super()._replace(
            pixels=pixels,
            width=width,
            height=height,
            depth=depth,
            reduction=1,
            data=None,
            conversion=self.conversion or why,
            state=self.state and replace(self.state, jpeg=None),
        )

    def decoded(self) -> Pixels:
        if self.pixels is None:
            raise ValueError(f"{self.path} has no pixels yet. Apply LoadImages first.")
        return self.pixels

    @property
    def targets(self) -> Mapping[str, Any]:
        """Its labels and annotations under their keys in the record, as they lie in the picture as it now is."""
        found = {}
        for feature, values in encoded_targets(self).values():
            decoded = feature.decode({"height": [self.height], "width": [self.width], **values})
            for role, key in feature.keys.items():
                found[key] = decoded[role] if role in decoded else _plain(values[role], feature.fields[role])
        return MappingProxyType(found)

    @property
    def boxes(self) -> np.ndarray:
        """A row of (left, top, right, bottom) for each object, in pixels."""
        for _, values in encoded_targets(self).values():
            if BOX[0] in values:
                return np.asarray(np.array([values[role] for role in BOX]).T * ((self.width, self.height) * 2))
        return np.zeros((0, 4))

    @property
    def mask(self) -> Pixels | None:
        """The class id of each pixel."""
        for feature, values in encoded_targets(self).values():
            if CLASS_MASK in values:
                return np.asarray(feature.decode(values)[CLASS_MASK])
        return None

    @property
    def partners(self) -> Mapping[str, Pixels | None]:
        """The pixels of its paired images by name. Like `pixels`, they are there from loading until encoding."""
        state = state_of(self)
        images = {name: state.loaded.images.get(name, Image()) for name in state.origin.features.partners}
        found = {name: None if image.pixels is None else _read_only(image.pixels) for name, image in images.items()}
        return MappingProxyType(found)

    def as_image(self) -> Image:
        image = self.state.loaded.images.get(IMAGE, Image()) if self.state else Image()
        if image.size != (self.width, self.height):  # only the user's step knows whether it cropped or scaled
            image = replace(image, facts=without_spacing(image.facts))
        same = {name: getattr(self, name) for name in _IMAGE_FIELDS}
        return replace(image, path=os.fspath(self.path) or self.filename, encoded=self.data, **same)

    def with_image(self, image: Image, **changes: Any) -> Self:
        return self._replace(data=image.encoded, **{name: getattr(image, name) for name in _IMAGE_FIELDS}, **changes)


def _shares_pixels(picture: Picture) -> bool:
    """With its bytes, with its file or with other tiles, none of which an edit in place must part from."""
    state = picture.state
    return picture.data is not None or bool(state and (state.jpeg or state.loaded.is_part))


def _read_only(pixels: Pixels) -> Pixels:
    if pixels.flags.writeable:
        pixels = pixels.view()
        pixels.flags.writeable = False
    return pixels


def _checked(given: object, picture: Picture) -> Pixels:
    pixels, name = np.asarray(given), picture.path or picture.filename or "a picture"
    shaped = pixels[..., None] if pixels.ndim == 2 else pixels
    is_deep = bool(picture.state and picture.state.is_deep)
    if shaped.ndim != 3 or not shaped.size or not (is_deep or shaped.shape[2] in (1, 3)):
        usual = "(height, width, 3) for RGB, or (height, width) for grey, with the channels last and no alpha"
        raise UsageError(
            f"The pixels given for {name} have the shape {pixels.shape}. "
            f"Give {'(height, width, bands)' if is_deep else usual}."
        )
    if is_deep and pixels.dtype.name not in DTYPES:
        raise UsageError(f"The pixels given for {name} are {pixels.dtype}. Use astype for one of {', '.join(DTYPES)}.")
    if not is_deep and pixels.dtype != np.uint8:
        raise UsageError(
            f"The pixels given for {name} are {pixels.dtype}. Scale them to run from 0 to 255, and "
            "convert them with np.clip(np.rint(pixels), 0, 255).astype(np.uint8)."
        )
    return shaped


def _check_size(picture: Picture, size: Size) -> None:
    if picture.state and (geometry := picture.state.loaded.geometry) and geometry.size != size:
        followers = "annotations" if picture.state.origin.is_annotated else "paired images"
        raise UsageError(
            "A step changed the size of {} from {}x{} to {}x{}, ".format(picture.path, *geometry.size, *size)
            + f"and its {followers} cannot follow. Let your own steps keep the size, and move pixels with "
            "ResizeImages, TileImages and AugmentImages."
        )


def _plain(values: Any, field: Field) -> Any:
    items = tuple(map(as_text, values)) if field.type == "bytes" else np.array(values, _ARRAY_TYPES[field.type])
    return items if field.is_list or len(items) != 1 else items[0]


def checked_picture(element: object) -> Picture:
    if not isinstance(element, Picture):
        raise UsageError(
            f"Shardwright's transforms take Pictures, not {element!r:.80}. Make one with Picture(path, label)."
        )
    label_kind_of(element)
    return element


def label_kind_of(picture: Picture) -> type[Value]:
    """In a user's own pipeline no plan has settled it. Raises UsageError."""
    label = picture.label
    if label is None:
        return Value
    if picture.state and not picture.state.origin.takes_a_label:
        raise UsageError(
            f"{picture.path} has annotations or text in place of a label. To store another value beside them, add "
            'it to its columns: picture._replace(columns=(*picture.columns, ("name", value))).'
        )
    if isinstance(label, numbers.Number) and not isinstance(label, complex):
        return ClassLabel if isinstance(label, numbers.Integral) else Number
    if isinstance(label, tuple | list) and all(isinstance(each, numbers.Real) for each in label):
        return Tags if all(isinstance(id, numbers.Integral) for id in label) else Vector
    raise UsageError(
        f"The label of {picture.path} is {picture.label!r:.60}, and must be a class's id, a tuple of ids, a float or "
        'None. A name goes beside its id, as in Picture(path, 0, "ants"); FindImages numbers classes for you.'
    )


def new_picture(state: State) -> Picture:
    """Of `state.labels`, a plain main one becomes the Picture's own."""
    sample, labels, feature = state.loaded.sample, dict(state.labels), state.origin.features.get(LABEL)
    label: Any = None
    text: Any = ""
    if feature and LABEL in labels and is_plain_label(feature):
        values = labels.pop(LABEL)
        label, text = tuple(values["label"]), tuple(map(as_text, values.get("label_text", ())))
        if not feature.fields["label"].is_list:
            label, text = label[0], "".join(text)
    return Picture(
        state.path,
        label,
        text,
        sample.name,
        sample.split,
        columns=tuple(columns_in(sample).items()),
        group=sample.group,
        state=replace(state, labels=labels),
    )


def columns_in(sample: Sample) -> dict[str, Any]:
    return {name.removeprefix(COLUMN_PREFIX): scalar.value for name, scalar in scalars_by_name(sample).items()}


def state_of(picture: Picture) -> State:
    return picture.state or State.of(OWN_PICTURES, Sample(File(""), picture.split, {}))


def sample_of(picture: Picture) -> Sample:
    """With what the user's own steps have changed."""
    sample = state_of(picture).loaded.sample
    variant = tuple(each for each in sample.variant if each[0] != COPY)
    if picture.copy:
        variant += ((COPY, picture.copy),)
    file = replace(sample.file, name=picture.filename or os.fspath(picture.path))
    return replace(sample, file=file, split=picture.split, group=picture.group, variant=variant)


def as_loaded(picture: Picture) -> LoadedSample:
    """For the steps that `build` runs. Raises UsageError."""
    loaded = state_of(picture).loaded
    if not picture.depth or (picture.pixels is None and picture.data is None):
        raise UsageError(f"{picture.path} is not loaded yet. Apply LoadImages first.")
    if not loaded.images:
        if state_of(picture).origin.features.is_spatial:
            raise UsageError(f"{picture.path} has annotations or paired images, which only LoadImages can load.")
        loaded = replace(loaded, source_size=(picture.width, picture.height))
    return replace(loaded, sample=sample_of(picture), images={**loaded.images, IMAGE: picture.as_image()})


def with_loaded(picture: Picture, loaded: LoadedSample, **changes: Any) -> Picture:
    """The way back from those steps. `changes` are to its state."""
    image, state = loaded.image, state_of(picture)
    pixels = picture.pixels if image.pixels is None else image.pixels  # encoding drops them
    dtype = state.dtype if pixels is None else pixels.dtype.type.__name__
    state = replace(
        state,
        loaded=replace(loaded, images={**loaded.images, IMAGE: replace(image, pixels=None, encoded=None)}),
        dtype=dtype,
        is_deep=state.is_deep or not is_picture(dtype, image.depth),
        jpeg=state.jpeg if image.pixels is picture.pixels else None,
    )
    return picture.with_image(image, copy=loaded.sample.copy, state=replace(state, **changes))


def as_variant(picture: Picture, loaded: LoadedSample, position: int, count: int, **changes: Any) -> Picture:
    """One of the `count` pages, tiles or copies that are made of it."""
    step, sample = state_of(picture).id_step, loaded.sample
    sample = replace(sample, is_first=sample.is_first and not position, record_id=sample.record_id + position * step)
    return with_loaded(picture, replace(loaded, sample=sample), id_step=step * count, **changes)


def encoded_labels(picture: Picture) -> dict[str, RoleValues]:
    """By the names of their features."""
    labels, label, text = dict(state_of(picture).labels), picture.label, picture.label_text
    if label is not None:
        ids = label if isinstance(label, tuple | list) else (label,)
        labels[LABEL] = label_values(ids, (text,) if isinstance(text, str) else text)
    return labels


def encoded_targets(picture: Picture) -> dict[str, tuple[Target, RoleValues]]:
    """By the names of their features. Raises Reject, which LoadImages has ruled out."""
    state, labels = state_of(picture), encoded_labels(picture)
    features = state.origin.features
    loaded = as_loaded(picture) if features.has_spatial_target else state.loaded
    context = replace(loaded, images={IMAGE: Image(), **loaded.images}).context(state.origin.options)
    found: dict[str, tuple[Target, RoleValues]] = {}
    for name, each in features.targets_by_name.items():
        if name in features.labels and name in labels:
            found[name] = each, labels[name]
        elif name not in features.labels and not state.is_unlabelled:
            found[name] = each, each.encode(loaded.sample.values.get(each.source), context)
    return found
