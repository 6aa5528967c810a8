"""Expanders: steps that make several records of one image. They are counted after the split and before the shuffle."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from shardwright.converting.steps import LoadedSample, Step
from shardwright.core.errors import ShardwrightError
from shardwright.core.geometry import Geometry, Size
from shardwright.core.outcome import COPY, PAGE, ROW, TILE, Variant
from shardwright.core.rejects import Reason, Reject
from shardwright.core.sample import PlanItem, Sample
from shardwright.images.augment import Draw, augment_geometry, augment_image, preprocess_image
from shardwright.images.facts import has_spacing, moved_facts, without_spacing
from shardwright.images.image import TENSORFLOW_LIMIT, Image
from shardwright.images.tiles import tile_count
from shardwright.options.build import BuildOptions

_EXPANDERS: list["type[Expander]"] = []


class PageInHand(Struct, frozen=True):
    """What an expander that needs the file is told of it."""

    number: int
    size: Size


@dataclass(frozen=True)
class Expander(Step):
    """A subclass with a name registers itself.

    Only numbers cross the shuffle. `apply` makes the pixels, and `sample.number_in(self.name)` says for which record.
    """

    name: ClassVar[str]
    is_before_resize: ClassVar[bool] = True
    needs_file: ClassVar[bool] = False  # only the open file tells its numbers, so records are made before the shuffle
    divides: ClassVar[bool] = False  # its records together cover the image, so none cuts an annotation away

    is_followed: bool  # by annotations or by a paired image

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "name"):
            _EXPANDERS.append(cls)

    @classmethod
    @abstractmethod
    def is_wanted(cls, options: BuildOptions) -> bool: ...

    @abstractmethod
    def numbers(self, sample: Sample, page: PageInHand | None) -> Sequence[int]:
        """One for each record. There is a `page` if it `needs_file`, and then it is asked once for each."""

    def placed(self, loaded: LoadedSample) -> LoadedSample:
        return super().placed(replace(loaded, is_part=True) if self.divides else loaded)


class _OfFile(Expander):
    """`Load` decodes only that part of the file, so there is nothing to apply."""

    needs_file = True

    def needs_pixels(self, sample: Sample) -> bool:
        return False

    def apply(self, image: Image, sample: Sample) -> Image:
        return image


class Pages(_OfFile):
    name = PAGE

    @classmethod
    def is_wanted(cls, options: BuildOptions) -> bool:
        return options.pages == "each"

    def numbers(self, sample: Sample, page: PageInHand | None) -> Sequence[int]:
        assert page
        return (page.number,)


class Tiles(_OfFile):
    name, divides = TILE, True

    @classmethod
    def is_wanted(cls, options: BuildOptions) -> bool:
        return bool(options.tile)

    def numbers(self, sample: Sample, page: PageInHand | None) -> Sequence[int]:
        assert page
        return range(tile_count(page.size, self.options))


class Preprocess(Expander):
    name = "preprocess"

    @classmethod
    def is_wanted(cls, options: BuildOptions) -> bool:
        return bool(options.preprocess)

    def numbers(self, sample: Sample, page: PageInHand | None) -> Sequence[int]:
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
        # Only the function knows whether it cropped or scaled.
        return changed if changed.size == image.size else replace(changed, facts=without_spacing(changed.facts))

    def follow(self, partner: Image, first_size: Size, sample: Sample) -> Image:
        return partner


class Augment(Expander):
    """--augment, --copies and --keep-original."""

    name = COPY
    is_before_resize = False

    @classmethod
    def is_wanted(cls, options: BuildOptions) -> bool:
        return bool(options.augment)

    def numbers(self, sample: Sample, page: PageInHand | None) -> Sequence[int]:
        return self.options.copy_numbers(sample.split)

    def needs_pixels(self, sample: Sample) -> bool:
        return bool(sample.copy)

    def _draw(self, sample: Sample) -> Draw:
        return Draw(self.options.augment, self.options.seed, sample.picture_name, sample.copy)

    def apply(self, image: Image, sample: Sample) -> Image:
        if has_spacing(image.facts):
            image = replace(image, facts=moved_facts(image.facts, self.geometry(image.size, sample)))
        return augment_image(image, self._draw(sample), fills=self.is_followed, blends=image.blends)

    def geometry(self, size: Size, sample: Sample) -> Geometry:
        return augment_geometry(size, self._draw(sample))


class Rows(_OfFile):
    """--each-row. Its records are made before the shuffle, so that they can share one conversion of the image."""

    name = ROW
    is_before_resize = False

    @classmethod
    def is_wanted(cls, options: BuildOptions) -> bool:
        return options.each_row

    def numbers(self, sample: Sample, page: PageInHand | None) -> Sequence[int]:
        return range(len(sample.values_by_row()))


def expanders_of(options: BuildOptions, is_followed: bool = False) -> list[Expander]:
    """In the order in which they are applied."""
    wanted = (kind(options, is_followed) for kind in _EXPANDERS if kind.is_wanted(options))
    return sorted(wanted, key=lambda each: not each.is_before_resize)


def needs_files(options: BuildOptions) -> bool:
    """Whether the records of this build are made before the shuffle, while each file is open."""
    return any(each.needs_file for each in expanders_of(options))


def variants_of(sample: Sample, expanders: Sequence[Expander], page: PageInHand | None = None) -> Iterator[Variant]:
    if not expanders:
        yield sample.variant
        return
    for number in expanders[0].numbers(sample, page):
        own = replace(sample, variant=(*sample.variant, (expanders[0].name, number))) if number else sample
        yield from variants_of(own, expanders[1:], page)


def with_variants(sample: Sample, variants: Iterable[Variant]) -> Iterator[Sample]:
    """Each takes along only its own row, and its own record of the dataset that is being updated."""
    previous, by_row = sample.previous, sample.values_by_row()
    rows = replace(sample.rows, values=()) if sample.rows else None
    records = {record.variant: record for record in reversed(previous.records)} if previous else {}
    for position, variant in enumerate(variants):
        own = previous
        if previous and records:
            own = replace(previous, records=(records.get(variant, previous.records[0]),))
        values = by_row[dict(variant).get(ROW, 0)] if rows else sample.values
        yield replace(sample, values=values, rows=rows, variant=variant, is_first=not position, previous=own)


def expand(planned: Iterable[PlanItem], options: BuildOptions) -> Iterator[PlanItem]:
    """For expanders that do not need the file."""
    expanders = expanders_of(options)
    for each in planned:
        if isinstance(each, Sample):
            yield from with_variants(each, variants_of(each, expanders))
        else:
            yield each
