"""The steps from an open page to a record: load, resize, encode, and make the Example. Augmenting is an Expander.

Each is an object that takes a `LoadedSample` and gives another, and knows nothing of the steps around it. A build
calls them one after the other, and a DoFn can run any one of them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from shardwright.converting.opening import OpenPage, blamed_on
from shardwright.core.errors import ShardwrightError
from shardwright.core.fields import RoleValues
from shardwright.core.geometry import Geometry, Size, Window
from shardwright.core.hashing import hash64
from shardwright.core.outcome import TILE, AnnotationOutcome
from shardwright.core.rejects import Reason, Reject
from shardwright.core.sample import Sample
from shardwright.core.splits import is_training
from shardwright.core.text import count
from shardwright.features.base import TransformContext
from shardwright.features.page_facts import PageFacts, carried_spacing
from shardwright.features.paired_image import PairedImage, is_scaled
from shardwright.features.schema import IMAGE, Features, RecordEncoder
from shardwright.images.encode import encode_image, is_picture, stored_encoding
from shardwright.images.image import Image
from shardwright.images.pages import Page
from shardwright.images.resampling import fitted_image, followed_image
from shardwright.images.resize import fit_geometry
from shardwright.images.tiles import tile_window
from shardwright.options.build import BuildOptions


class LoadedSample(Struct, frozen=True):
    """One record's images, and what has been done to them. It never crosses a shuffle."""

    sample: Sample
    images: Mapping[str, Image]  # by name, the first image first
    source_size: Size  # of the first image's page, upright
    origin: tuple[int, int]  # of its tile, in that page
    geometry: Geometry | None  # from that page to the first image as it now is. None where nothing has to follow.
    is_part: bool  # it is one of several records that each hold a part of the page
    shared: dict[str, Any]  # among those, for what is decoded once

    @property
    def image(self) -> Image:
        return self.images[IMAGE]

    def context(self, options: BuildOptions) -> TransformContext:
        return TransformContext(
            self.sample,
            options,
            self.images[IMAGE],
            self.source_size,
            self.geometry,
            self.is_part,
            self.origin,
            self.images,
            self.shared,
        )


class Load:
    """Decodes the page or the tile that a sample's variant names, from each of its files."""

    def __init__(self, features: Features, options: BuildOptions) -> None:
        assert features.image
        self._depth, self._partners, self._options = features.image.shape[2], features.partners, options
        self._is_followed, self._has_facts = features.is_spatial, PageFacts.kind in features
        self._multiple = math.lcm(*(each.scale.denominator for each in self._partners.values()))

    def __call__(self, sample: Sample, page: OpenPage) -> LoadedSample:
        """Raises Reject."""
        first = page.pages[IMAGE]
        window = self._window(sample, first.size)
        image = first.image(window)
        if self._depth and image.depth != self._depth:
            raise Reject(Reason.BANDS, f"it has {image.depth}, and the dataset has {self._depth}")
        if self._has_facts and (spacing := carried_spacing(sample.values)):
            image = replace(image, facts=spacing)
        images = {IMAGE: image}
        for name, feature in self._partners.items():
            with blamed_on(name, page.files[name].name):
                images[name] = _partner(feature, page.pages[name], first.size, window)
        return self._loaded(sample, images, first.size, window, page.shared)

    def placed(self, sample: Sample, images: Mapping[str, Image], size: Size, shared: dict[str, Any]) -> LoadedSample:
        """Decodes nothing: `images` stand for those of a page of this size."""
        return self._loaded(sample, images, size, self._window(sample, size), shared)

    def trimmed(self, size: Size) -> Size:
        """Of the first image, without the rows and columns that a smaller partner has no pixels for."""
        return size[0] - size[0] % self._multiple, size[1] - size[1] % self._multiple

    def _window(self, sample: Sample, size: Size) -> Window:
        if self._multiple == 1 and not self._options.tile:
            return 0, 0, size[0], size[1]
        return tile_window(self.trimmed(size), sample.number_in(TILE), self._options)

    def _loaded(
        self, sample: Sample, images: Mapping[str, Image], size: Size, window: Window, shared: dict[str, Any]
    ) -> LoadedSample:
        geometry = _cut_to(window, size) if self._is_followed else None
        return LoadedSample(sample, images, size, window[:2], geometry, False, shared)


def _cut_to(window: Window, size: Size) -> Geometry:
    if window == (0, 0, *size):
        return Geometry.identity(size)
    left, top, right, bottom = window
    return Geometry.of([[1, 0, -left], [0, 1, -top]], size, (right - left, bottom - top), window)


def _partner(feature: PairedImage, page: Page, first_size: Size, window: Window) -> Image:
    """What it shows of this window of the first image. Raises Reject."""
    left, top, right, bottom = (int(edge * feature.scale) for edge in window)
    if not is_scaled(page.size, first_size, feature.scale) or right == left or bottom == top:
        sizes = "it is {}x{}, and the image is {}x{}".format(*page.size, *first_size)
        ratio = "" if feature.scale == 1 else f"; the other pairs are as {feature.scale} to 1"
        raise Reject(Reason.WRONG_SIZE, sizes + ratio)
    image = page.image((left, top, right, bottom))
    if (image.dtype, image.depth) != (feature.dtype, feature.shape[2]):
        found = f"{image.dtype} in {count(image.depth, 'band')}"
        raise Reject(Reason.BANDS, f"it is {found}, and the dataset has {feature.in_words}")
    return replace(image, blends=feature.blends)


@dataclass(frozen=True)
class Step(ABC):
    """Changes a sample's images, and keeps its geometry true."""

    options: BuildOptions

    def __call__(self, loaded: LoadedSample) -> LoadedSample:
        """Raises Reject."""
        sample, first = loaded.sample, loaded.images[IMAGE]
        images = {}
        for name, image in loaded.images.items():
            images[name] = self.apply(image, sample) if name == IMAGE else self.follow(image, first.size, sample)
        return self.placed(replace(loaded, images=images))

    def placed(self, loaded: LoadedSample) -> LoadedSample:
        """Changes only the geometry, as when an update places new annotations on old pixels."""
        if not loaded.geometry:
            return loaded
        return replace(loaded, geometry=loaded.geometry.then(self.geometry(loaded.geometry.size, loaded.sample)))

    def needs_pixels(self, sample: Sample) -> bool:
        """Otherwise a file that can keep its bytes is not decoded."""
        return True

    @abstractmethod
    def apply(self, image: Image, sample: Sample) -> Image:
        """To the first image. Raises Reject."""

    def follow(self, partner: Image, first_size: Size, sample: Sample) -> Image:
        """`first_size` is that of the first image before this step."""
        return self.apply(partner, sample)

    def geometry(self, size: Size, sample: Sample) -> Geometry:
        """How `apply` moves an image of this size, for its annotations to follow."""
        return Geometry.identity(size)


class Resize(Step):
    def needs_pixels(self, sample: Sample) -> bool:
        return False  # the loader tells from the size

    def apply(self, image: Image, sample: Sample) -> Image:
        return fitted_image(image, self.options.resize or image.size, self.options.fit)

    def follow(self, partner: Image, first_size: Size, sample: Sample) -> Image:
        return followed_image(partner, self.geometry(first_size, sample))

    def geometry(self, size: Size, sample: Sample) -> Geometry:
        return fit_geometry(size, self.options.resize or size, self.options.fit)


class Encode(Step):
    def needs_pixels(self, sample: Sample) -> bool:
        return False  # the loader tells from --encoding

    def __call__(self, loaded: LoadedSample) -> LoadedSample:
        is_kept = self.options.encoding == "original" and loaded.images[IMAGE].encoded is not None
        return loaded if is_kept and len(loaded.images) == 1 else super().__call__(loaded)

    def apply(self, image: Image, sample: Sample) -> Image:
        return self._encoded(image, self.options.encoding)

    def follow(self, partner: Image, first_size: Size, sample: Sample) -> Image:
        return self._encoded(
            partner, partner_encoding(self.options.encoding, partner.dtype, partner.depth, partner.blends)
        )

    def _encoded(self, image: Image, asked: str) -> Image:
        if asked == "original" and image.encoded is not None:
            return image
        encoding = stored_encoding(asked, image.dtype, image.depth)
        if encoding == "original" and not image.blends:
            encoding = "png"  # even if its file is a JPEG
        return encode_image(image, encoding, self.options.quality)


def partner_encoding(asked: str, dtype: str, depth: int, blends: bool) -> str:
    """--encoding is for pictures. A partner's deep values, and a map of labels, are never stored with loss."""
    is_unfit = (asked != "raw" and not is_picture(dtype, depth)) or (asked == "jpeg" and not blends)
    return "original" if is_unfit else asked


class MakeExample:
    """Serializes the samples of one schema, once their images are encoded."""

    def __init__(self, features: Features, options: BuildOptions) -> None:
        self._encoder, self._options = RecordEncoder(features), options

    def __call__(
        self, loaded: LoadedSample, given: Mapping[str, RoleValues] | None = None
    ) -> tuple[bytes, AnnotationOutcome | None]:
        """The record, and what became of its annotations. `given` is as for the encoder. Raises Reject."""
        check_followed(loaded)
        context = loaded.context(self._options)
        return self._encoder(context, given), context.annotations


def check_followed(loaded: LoadedSample) -> None:
    if loaded.geometry and loaded.geometry.size != loaded.image.size:
        raise ShardwrightError(
            f"An augmentation function changed the size of {loaded.image.path}, and its annotations cannot follow. "
            "Let your functions change colours only, and use the built-in moves."
        )


def is_kept_if_empty(tile: Sample, options: BuildOptions) -> bool:
    """By --empty-tiles."""
    if not is_training(tile.split):
        return True
    return hash64(options.seed, "empty tile", tile.variant_name) < options.empty_tiles * 2**64


def shows_an_object(loaded: LoadedSample, features: Features, options: BuildOptions) -> bool:
    """The background and "ignore" are no objects. Raises Reject."""
    context, values = loaded.context(options), loaded.sample.values
    return any(each.shows_an_object(each.encode(values.get(each.source), context)) for each in features.spatial_targets)
