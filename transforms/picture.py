"""The element of users' own pipelines, and its conversion to and from our own types."""

import numbers
import os
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from shardwright.core.errors import UsageError
from shardwright.core.listing import File
from shardwright.core.names import LIST_OF
from shardwright.core.sample import Sample
from shardwright.core.values import LABEL, Value
from shardwright.features.base import TransformContext
from shardwright.features.columns import COLUMN_PREFIX, Scalar
from shardwright.features.labels import ClassLabel, LabelFeature, Number, Tags, TagsFeature, label_values
from shardwright.features.schema import Features, RecordEncoder, plan_features
from shardwright.images.image import Image, Pixels
from shardwright.options.build import BuildOptions
from shardwright.storage.base import Folder

_EDITED = "edited"


class _Fields(NamedTuple):
    path: str
    label: int | float | tuple[int, ...] | None = None
    label_text: str | tuple[str, ...] = ""
    filename: str = ""  # the name in the record, and the seed of its augmentation; if empty, `path`
    split: str = "train"
    copy: int = 0  # each number draws its own augmentation, and 0 draws none
    columns: tuple[tuple[str, int | float | str], ...] = ()  # further features, by name
    width: int = 0
    height: int = 0
    depth: int = 0
    format: str = ""  # of `data`, or of the source while `data` is None
    data: bytes | None = None  # the picture as it now is, encoded
    pixels: Pixels | None = None
    reduction: int = 1  # `pixels` are this many times smaller than width and height, ready for resizing
    conversion: str = ""  # why the source's bytes cannot be kept
    group: str = ""  # pictures that share one stay in one split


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
            if (given := changes.get("pixels")) is not None:
                pixels = _checked(given, self.path or self.filename)
                # Whoever states the reduction describes the pixels in full, as the loader does.
                if "reduction" not in changes and (given is not self.pixels or given.flags.writeable):
                    height, width, depth = pixels.shape
                    changes = {"data": None, "conversion": self.conversion or _EDITED} | changes
                    changes.update(width=width, height=height, depth=depth, reduction=1)
                if changes.get("data", self.data) is not None and pixels.flags.writeable:
                    pixels = pixels.view()
                    pixels.flags.writeable = False
                changes["pixels"] = pixels
            return _Fields._replace(self, **changes)

        __replace__ = _replace

    def with_pixels(self, pixels: Pixels, why: str = _EDITED) -> Self:
        pixels = _checked(pixels, self.path or self.filename)
        height, width, depth = pixels.shape
        return super()._replace(
            pixels=pixels,
            width=width,
            height=height,
            depth=depth,
            reduction=1,
            data=None,
            conversion=self.conversion or why,
        )

    def as_image(self) -> Image:
        path = os.fspath(self.path) or self.filename
        return Image(
            path,
            self.width,
            self.height,
            self.depth,
            self.format,
            self.data,
            self.pixels,
            self.reduction,
            self.conversion,
        )

    def with_image(self, image: Image) -> Self:
        same = {
            name: getattr(image, name)
            for name in ("width", "height", "depth", "format", "pixels", "reduction", "conversion")
        }
        return self._replace(data=image.encoded, **same)

    def decoded(self) -> Pixels:
        if self.pixels is None:
            raise ValueError(f"{self.path} has no pixels yet. Apply LoadImages first.")
        return self.pixels


def _checked(given: object, name: str) -> Pixels:
    pixels = np.asarray(given)
    shaped = pixels[..., None] if pixels.ndim == 2 else pixels
    if shaped.ndim != 3 or shaped.shape[2] not in (1, 3) or not shaped.size:
        raise UsageError(
            f"The pixels given for {name or 'a picture'} have the shape {pixels.shape}. Give (height, width, 3) for "
            "RGB, or (height, width) for grey, with the channels last and no alpha."
        )
    if pixels.dtype != np.uint8:
        raise UsageError(
            f"The pixels given for {name or 'a picture'} are {pixels.dtype}. Scale them to run from 0 to 255, and "
            "convert them with np.clip(np.rint(pixels), 0, 255).astype(np.uint8)."
        )
    return shaped


def picture_of(sample: Sample, input: Folder, features: Features) -> Picture:
    label: Any = None
    text: Any = ""
    if isinstance(feature := features.target, LabelFeature) and type(sample.target) is not Value:
        labels, texts = feature.labels(sample.target)
        label, text = (tuple(labels), tuple(texts)) if isinstance(feature, TagsFeature) else (labels[0], texts[0])
    scalars = ((name, value) for name, value in sample.values.items() if isinstance(value, Scalar))
    columns = tuple((name.removeprefix(COLUMN_PREFIX), scalar.value) for name, scalar in scalars)
    return Picture(input.path(sample.name), label, text, sample.name, sample.split, columns=columns, group=sample.group)


def label_kind_of(picture: Picture) -> type[Value]:
    """In a user's own pipeline no plan has settled it. Raises UsageError."""
    label = picture.label
    if label is None:
        return Value
    if isinstance(label, numbers.Number) and not isinstance(label, complex):
        return ClassLabel if isinstance(label, numbers.Integral) else Number
    if isinstance(label, tuple | list) and all(isinstance(id, numbers.Integral) for id in label):
        return Tags
    raise UsageError(
        f"The label of {picture.path} is {picture.label!r:.60}, and must be a class's id, a tuple of ids, a float or "
        'None. A name goes beside its id, as in Picture(path, 0, "ants"); FindImages numbers classes for you.'
    )


def _type_of(value: object) -> str:
    if isinstance(value, tuple):
        return LIST_OF + _type_of(value[0] if value else 0)
    if isinstance(value, numbers.Integral):
        return "int64"
    return "bytes" if isinstance(value, str) else "float"


class PictureEncoder:
    """Serializes encoded pictures as `build` serializes samples."""

    def __init__(self, options: BuildOptions) -> None:
        self._options, self._encoders = options, dict[object, RecordEncoder]()

    def __call__(self, picture: Picture) -> bytes:
        kind, label, text = label_kind_of(picture), picture.label, picture.label_text
        types = {name: _type_of(value) for name, value in picture.columns}
        if (form := (kind, picture.format, bool(picture.group), *types.items())) not in self._encoders:
            features = plan_features({LABEL: kind}, types, bool(picture.group), self._options, {}, picture.format)
            self._encoders[form] = RecordEncoder(features)
        values = {COLUMN_PREFIX + name: Scalar(value) for name, value in picture.columns}
        sample = Sample(File(picture.filename or picture.path), picture.split, values, picture.group)
        labels = () if label is None else label if isinstance(label, tuple | list) else (label,)
        context = TransformContext(sample, self._options, image := picture.as_image(), image.size)
        return self._encoders[form](context, {LABEL: label_values(labels, (text,) if isinstance(text, str) else text)})
