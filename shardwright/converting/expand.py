"""Expanders, which make several records of one image. They act after the split and before the shuffle."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from msgspec.structs import replace

from shardwright.core.errors import ShardwrightError
from shardwright.core.geometry import Geometry, Size
from shardwright.core.outcome import COPY, PAGE, TILE, Variant
from shardwright.core.rejects import Reason, Reject
from shardwright.core.sample import PlanItem, Sample
from shardwright.images.augment import Draw, augment_geometry, augment_image, preprocess_image
from shardwright.images.image import TENSORFLOW_LIMIT, Image
from shardwright.images.tiles import tile_count, tile_window
from shardwright.options.build import BuildOptions

_EXPANDERS: list["type[Expander]"] = []


@dataclass(frozen=True)
class Expander(ABC):
    """A subclass with a name registers itself. Only numbers cross the shuffle, and `apply` makes the pixels."""

    name: ClassVar[str]
    is_before_resize: ClassVar[bool] = True
    divides: ClassVar[bool] = False  # its records together cover the image, so none cuts an annotation away

    options: BuildOptions
    is_followed: bool  # by annotations or by a paired image
    blends: bool = True  # neighbouring pixels may be mixed

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "name"):
            _EXPANDERS.append(cls)

    @classmethod
    @abstractmethod
    def is_wanted(cls, options: BuildOptions) -> bool: ...

    @abstractmethod
    def numbers(self, sample: Sample, sizes: Sequence[Size]) -> Sequence[int]:
        """One for each record, and at least one. `sizes` are those of the file's pages, if it has been opened."""

    def needs_pixels(self, sample: Sample) -> bool:
        """Otherwise `apply` is not called, and the file may keep its bytes."""
        return True

    @abstractmethod
    def apply(self, image: Image, sample: Sample) -> Image:
        """`sample.number_in(self.name)` says which record is being made. Raises Reject."""

    @abstractmethod
    def geometry(self, size: Size, sample: Sample) -> Geometry:
        """How `apply` moves an image of this size, for its annotations to follow."""


class _OfFile(Expander):
    """The loader decodes only that part of the file, so there is nothing to apply."""

    def needs_pixels(self, sample: Sample) -> bool:
        return False

    def apply(self, image: Image, sample: Sample) -> Image:
        return image


class Pages(_OfFile):
    name = PAGE

    @classmethod
    def is_wanted(cls, options: BuildOptions) -> bool:
        return options.pages == "each"

    def numbers(self, sample: Sample, sizes: Sequence[Size]) -> Sequence[int]:
        return range(len(sizes))

    def geometry(self, size: Size, sample: Sample) -> Geometry:
        return Geometry.identity(size)


class Tiles(_OfFile):
    name, divides = TILE, True

    @classmethod
    def is_wanted(cls, options: BuildOptions) -> bool:
        return bool(options.tile)

    def numbers(self, sample: Sample, sizes: Sequence[Size]) -> Sequence[int]:
        return range(tile_count(sizes[sample.number_in(PAGE)], self.options))

    def geometry(self, size: Size, sample: Sample) -> Geometry:
        window = left, top, right, bottom = tile_window(size, sample.number_in(TILE), self.options)
        return Geometry.of([[1, 0, -left], [0, 1, -top]], size, (right - left, bottom - top), window)


class Preprocess(Expander):
    name = "preprocess"

    @classmethod
    def is_wanted(cls, options: BuildOptions) -> bool:
        return bool(options.preprocess)

    def numbers(self, sample: Sample, sizes: Sequence[Size]) -> Sequence[int]:
        return (0,)

    def apply(self, image: Image, sample: Sample) -> Image:
        assert self.options.preprocess
        if (changed := preprocess_image(image, self.options.preprocess)) is None:
            raise Reject(Reason.LEFT_OUT, "by --preprocess")
        if self.is_followed and changed.size != image.size:
            raise ShardwrightError(
                f"The function {self.options.preprocess} changed the size of {image.path}, and its annotations or "
                "its paired image cannot follow. Let it keep the size, and use --resize or --tile."
            )
        if changed.decoded().size > TENSORFLOW_LIMIT and not self.options.resize:
            raise Reject(Reason.TOO_LARGE_FOR_A_RECORD, "{}x{} after --preprocess".format(*changed.size))
        return changed

    def geometry(self, size: Size, sample: Sample) -> Geometry:
        return Geometry.identity(size)


class Copies(Expander):
    """--augment, --copies and --keep-original."""

    name = COPY
    is_before_resize = False

    @classmethod
    def is_wanted(cls, options: BuildOptions) -> bool:
        return bool(options.augment)

    def numbers(self, sample: Sample, sizes: Sequence[Size]) -> Sequence[int]:
        return self.options.copy_numbers(sample.split)

    def needs_pixels(self, sample: Sample) -> bool:
        return bool(sample.copy)

    def _draw(self, sample: Sample) -> Draw:
        return Draw(self.options.augment, self.options.seed, sample.variant_name, sample.copy)

    def apply(self, image: Image, sample: Sample) -> Image:
        return augment_image(image, self._draw(sample), fills=self.is_followed, blends=self.blends)

    def geometry(self, size: Size, sample: Sample) -> Geometry:
        return augment_geometry(size, self._draw(sample))


def expanders_of(options: BuildOptions, is_followed: bool = False, blends: bool = True) -> list[Expander]:
    """In the order in which they are applied."""
    wanted = (kind(options, is_followed, blends) for kind in _EXPANDERS if kind.is_wanted(options))
    return sorted(wanted, key=lambda each: not each.is_before_resize)


def variants_of(sample: Sample, expanders: Sequence[Expander], sizes: Sequence[Size] = ()) -> Iterator[Variant]:
    if not expanders:
        yield sample.variant
        return
    for number in expanders[0].numbers(sample, sizes):
        own = replace(sample, variant=(*sample.variant, (expanders[0].name, number))) if number else sample
        yield from variants_of(own, expanders[1:], sizes)


def with_variants(sample: Sample, variants: Iterable[Variant]) -> Iterator[Sample]:
    """Each takes along only its own record of the dataset that is being updated."""
    previous = sample.previous
    records = {record.variant: record for record in reversed(previous.records)} if previous else {}
    for position, variant in enumerate(variants):
        own = (
            replace(previous, records=(records.get(variant, previous.records[0]),))
            if previous and records
            else previous
        )
        yield replace(sample, variant=variant, is_first=not position, previous=own)


def expand(planned: Iterable[PlanItem], options: BuildOptions) -> Iterator[PlanItem]:
    """For expanders that need not open the file."""
    expanders = expanders_of(options)
    for each in planned:
        yield from with_variants(each, variants_of(each, expanders)) if isinstance(each, Sample) else [each]
