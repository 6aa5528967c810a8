"""Expanders, which make several records of one image. They act after the split and before the shuffle."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

from msgspec.structs import replace

from shardwright.core.geometry import Geometry, Size
from shardwright.core.outcome import COPY
from shardwright.core.sample import PlanItem, Sample
from shardwright.images.augment import Draw, augment_geometry, augment_image
from shardwright.images.image import Image
from shardwright.options.build import BuildOptions

_EXPANDERS: list["type[Expander]"] = []


@dataclass(frozen=True)
class Expander(ABC):
    """A subclass registers itself. Only numbers cross the shuffle, and `apply` makes the pixels afterwards."""

    name: ClassVar[str]
    is_before_resize: ClassVar[bool] = True
    divides: ClassVar[bool] = False  # its records together cover the image, so none cuts an annotation away

    options: BuildOptions
    has_annotations: bool

    def __init_subclass__(cls) -> None:
        _EXPANDERS.append(cls)

    @classmethod
    @abstractmethod
    def is_wanted(cls, options: BuildOptions) -> bool: ...

    @abstractmethod
    def numbers(self, sample: Sample) -> Sequence[int]:
        """One for each record that the image becomes, and at least one."""

    def needs_pixels(self, sample: Sample) -> bool:
        """Otherwise `apply` is not called, and the file may keep its bytes."""
        return True

    @abstractmethod
    def apply(self, image: Image, sample: Sample) -> Image:
        """`sample.number_in(self.name)` says which record is being made. Raises Reject."""

    @abstractmethod
    def geometry(self, size: Size, sample: Sample) -> Geometry:
        """How `apply` moves an image of this size, for its annotations to follow."""


class Copies(Expander):
    """--augment, --copies and --keep-original."""

    name = COPY
    is_before_resize = False

    @classmethod
    def is_wanted(cls, options: BuildOptions) -> bool:
        return bool(options.augment)

    def numbers(self, sample: Sample) -> Sequence[int]:
        return self.options.copy_numbers(sample.split)

    def needs_pixels(self, sample: Sample) -> bool:
        return bool(sample.copy)

    def _draw(self, sample: Sample) -> Draw:
        return Draw(self.options.augment, self.options.seed, sample.variant_name, sample.copy)

    def apply(self, image: Image, sample: Sample) -> Image:
        return augment_image(image, self._draw(sample), fills=self.has_annotations)

    def geometry(self, size: Size, sample: Sample) -> Geometry:
        return augment_geometry(size, self._draw(sample))


def expanders_of(options: BuildOptions, has_annotations: bool = False) -> list[Expander]:
    """In the order in which they are applied."""
    wanted = (kind(options, has_annotations) for kind in _EXPANDERS if kind.is_wanted(options))
    return sorted(wanted, key=lambda each: not each.is_before_resize)


def variants_of(sample: Sample, expanders: Sequence[Expander]) -> Iterator[Sample]:
    choices = ([(each.name, number) for number in each.numbers(sample)] for each in expanders)
    for position, chosen in enumerate(product(*choices)):
        variant, previous = tuple(pair for pair in chosen if pair[1]), sample.previous
        if previous and previous.records:
            own = tuple(record for record in previous.records if record.variant == variant)
            previous = replace(previous, records=own or previous.records[:1])
        yield replace(sample, variant=variant, is_first=not position, previous=previous)


def expand(planned: Iterable[PlanItem], options: BuildOptions) -> Iterator[PlanItem]:
    expanders = expanders_of(options)
    for each in planned:
        yield from variants_of(each, expanders) if isinstance(each, Sample) else [each]
