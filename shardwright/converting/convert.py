"""Fuses the steps of a build: from one sample and its files, or its old record, to one record."""

import functools
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from shardwright.containers.example import parse_record
from shardwright.converting.expand import expanders_of
from shardwright.converting.opening import OpenPage, SampleOpener
from shardwright.converting.steps import Encode, Load, LoadedSample, MakeExample, Resize, Step
from shardwright.core.geometry import Size
from shardwright.core.hashing import fingerprint
from shardwright.core.outcome import PAGE, Outcome
from shardwright.core.rejects import ImageWarning
from shardwright.core.sample import Sample
from shardwright.dataset.records import Record
from shardwright.discovery.plan import Plan
from shardwright.features.image import StoredImage
from shardwright.features.page_facts import PageFacts
from shardwright.features.schema import IMAGE
from shardwright.images.image import Image
from shardwright.images.location import without_location
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Source
from shardwright.updating.index import partner_versions
from shardwright.updating.pairing import ReusedRecord
from shardwright.writing.borrowed import Borrowed

_TRIMMED = "trimmed to the ratio of its pair"


class ConvertedImages(Struct, frozen=True, gc=False):
    loaded: LoadedSample  # its images are encoded
    outcome: Outcome


class EncodedRecord(Struct, frozen=True, gc=False):
    record: bytes
    outcome: Outcome
    stored: bytes  # the image in it
    place: Borrowed | None = None  # where it lies, if it was made before the shuffle


class Conversion:
    """The steps that all the samples of a build go through. Keep one for many samples."""

    def __init__(self, plan: Plan, options: BuildOptions, source: Source) -> None:
        self.options = options = plan.profile.applied(options)
        self.source, self.plan = source, plan
        self.is_spatial, self._partners = plan.features.is_spatial, plan.features.partners
        self._facts = PageFacts.among(plan.features)
        expanders = expanders_of(options, self.is_spatial)
        self.needs_files = any(each.needs_file for each in expanders)
        self.before_resize = [each for each in expanders if each.is_before_resize]
        self.after_resize = [each for each in expanders if not each.is_before_resize]
        self._label_maps = tuple(
            name for name, each in self._partners.items() if each.dtype == "uint8" and not each.blends
        )

        self.opener = SampleOpener(self._partners, options, source, may_reduce=not self.before_resize)
        self.load = Load(plan.features, options)
        resize = [Resize(options)] if options.resize else []
        self.steps: list[Step] = [*self.before_resize, *resize, *self.after_resize, Encode(options)]
        self.make_example = functools.cache(lambda split: MakeExample(plan.features_of(split), options))

    def of_file(self, sample: Sample, data: bytes | None) -> ConvertedImages:
        """For a sample that is its whole file. `data` is that file, if it has been read. Raises Reject."""
        needs_pixels = bool(self.before_resize or self.after_resize) and any(
            step.needs_pixels(sample) for step in self.steps
        )
        opened = self.opener.open(sample, data, needs_pixels)
        page = opened.only_page()
        loaded = self.load(sample, page)
        return self._converted(loaded, page, opened.finish())

    def of_page(self, sample: Sample, page: OpenPage) -> ConvertedImages:
        """Raises Reject."""
        return self._converted(self.load(sample, page), page, ())

    def _converted(self, loaded: LoadedSample, page: OpenPage, warnings: tuple[ImageWarning, ...]) -> ConvertedImages:
        for step in self.steps:
            loaded = step(loaded)
        image = loaded.images[IMAGE]
        outcome = Outcome(
            page.files[IMAGE].digest,
            *loaded.source_size,
            image.orientation,
            image.width,
            image.height,
            image.format,
            len(image.encoded or b""),
            image.conversion,
            warnings,
            lost_location=image.lost_location,
            nodata=_nodata(loaded.images) if image.nodata else (),
        )
        return ConvertedImages(loaded, self._with_partners(outcome, loaded, page) if self._partners else outcome)

    def _with_partners(self, outcome: Outcome, loaded: LoadedSample, page: OpenPage) -> Outcome:
        trimmed = self.load.trimmed(loaded.source_size)
        is_trimmed = trimmed != loaded.source_size or any(
            page.pages[name].size != (int(trimmed[0] * each.scale), int(trimmed[1] * each.scale))
            for name, each in self._partners.items()
        )
        return replace(
            outcome,
            conversion=_TRIMMED if is_trimmed else outcome.conversion,
            partner_versions=partner_versions(loaded.sample),
            partner_digests=fingerprint(*(page.files[name].digest for name in self._partners)),
            lost_location=any(image.lost_location for image in loaded.images.values()),
            nodata=_nodata(loaded.images),
            label_maps=self._label_maps,
        )

    def can_reuse(self, old: Outcome) -> bool:
        """Whether an old record of the same files has the images that this build would make, or can get them."""
        return old.label_maps == self._label_maps and not (old.lost_location and self.options.keep_location)

    def of_old_record(self, sample: Sample, old: ReusedRecord) -> ConvertedImages:
        """Keeps its images, and gives it the sample's labels."""
        record, outcome = Record(parse_record(old.record)[0], self.plan.features), old.outcome
        images = {name: self._kept(each.stored(record.values(each))) for name, each in record.features.images.items()}
        path = self.source.root.path(sample.file.name)
        facts = self._facts.stored(record.values(self._facts)) if self._facts else {}
        images[IMAGE] = replace(images[IMAGE], path=path, orientation=outcome.orientation, facts=facts)
        if any(image.lost_location for image in images.values()):
            outcome = replace(outcome, lost_location=True)
        return ConvertedImages(self.placed(sample, images, (outcome.source_width, outcome.source_height)), outcome)

    def _kept(self, stored: StoredImage) -> Image:
        data, (height, width, depth) = stored.data, stored.shape
        if not (self.options.keep_location or stored.is_array):
            data = without_location(data)
        return Image("", width, height, depth, stored.format, data, lost_location=data is not stored.data)

    def placed(self, sample: Sample, images: Mapping[str, Image], source_size: Size) -> LoadedSample:
        """With the geometry that the steps would give it, from sizes alone."""
        loaded = self.load.placed(sample, images, source_size, {})
        for step in self.steps:
            loaded = step.placed(loaded)
        return loaded

    def encode_record(self, images: ConvertedImages) -> EncodedRecord:
        """Raises Reject."""
        loaded, outcome = images.loaded, images.outcome
        record, annotations = self.make_example(loaded.sample.split)(loaded)
        if annotations:
            outcome = replace(outcome, annotations=annotations)
        return EncodedRecord(record, outcome, loaded.images[IMAGE].encoded or b"")


def _nodata(images: Mapping[str, Image]) -> tuple[tuple[str, float], ...]:
    return tuple((name, value) for name, image in images.items() for value in image.nodata)


def convert_images(sample: Sample, data: bytes | ReusedRecord | None, conversion: Conversion) -> ConvertedImages:
    """From its file's bytes or its old record. Without either, its file is read. Raises Reject."""
    if isinstance(data, ReusedRecord):
        return conversion.of_old_record(sample, data)
    if not conversion.needs_files:
        return conversion.of_file(sample, data)
    with conversion.opener.opened(sample, data) as opened:
        return conversion.of_page(sample, opened.page(sample.number_in(PAGE)))


def convert_sample(sample: Sample, data: bytes | ReusedRecord | None, conversion: Conversion) -> EncodedRecord:
    """Raises Reject."""
    return conversion.encode_record(convert_images(sample, data, conversion))
