"""From one sample and its file's bytes to one record."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from shardwright.containers.example import parse_record
from shardwright.converting.image_steps import ImageSteps, OpenFile, PartnerSteps
from shardwright.core.errors import ShardwrightError
from shardwright.core.fields import RoleValues
from shardwright.core.hashing import content_digest, fingerprint
from shardwright.core.outcome import Outcome
from shardwright.core.rejects import ImageWarning, Reason, Reject
from shardwright.core.sample import Sample
from shardwright.dataset.records import Record
from shardwright.discovery.plan import Plan
from shardwright.features.base import TransformContext
from shardwright.features.image import ImageFile
from shardwright.features.paired_image import PairedImage
from shardwright.features.schema import IMAGE, RecordEncoder
from shardwright.images.image import Image
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Source
from shardwright.updating.index import partner_versions
from shardwright.updating.pairing import ReusedRecord


class EncodedRecord(Struct, frozen=True, gc=False):
    record: bytes
    outcome: Outcome
    stored: bytes  # the image in it


class ConvertedImages(Struct, frozen=True, gc=False):
    context: TransformContext
    outcome: Outcome
    given: dict[str, RoleValues]  # encoded already, by the feature's name


@dataclass
class OpenSample:
    """A sample's files, open for all its tiles and pages."""

    first: OpenFile
    partners: dict[str, OpenFile]
    shared: dict[str, Any] = field(default_factory=dict)


class Conversion:
    """What all the samples of a build are converted with. Keep one for many samples."""

    def __init__(self, plan: Plan, options: BuildOptions, source: Source) -> None:
        self.options, self.source, self.plan = plan.profile.applied(options), source, plan
        assert plan.features.image
        self.is_spatial = plan.features.is_spatial
        self.encoder = functools.cache(lambda split: RecordEncoder(plan.features_of(split)))
        self.steps = ImageSteps(plan.features.image, self.options, source, self.is_spatial)
        self.partners = {
            each.source: PartnerSteps(each, self.options, source)
            for each in plan.features.values()
            if isinstance(each, PairedImage)
        }

    @contextlib.contextmanager
    def opened(self, sample: Sample, data: bytes | None = None) -> Iterator[OpenSample]:
        """Raises Reject."""
        with contextlib.ExitStack() as stack:
            first, partners = stack.enter_context(self.steps.opened(sample.file, data=data)), {}
            for name, steps in self.partners.items():
                with _in_partner(sample, name) as value:
                    partners[name] = stack.enter_context(steps.opened(value.file, value.folder))
                    if (own := len(partners[name].image.sizes)) != len(first.image.sizes):
                        raise Reject(Reason.PAGES, f"it has {own:,}, and the image has {len(first.image.sizes):,}")
            yield OpenSample(first, partners)

    def finish(self, sample: Sample, opened: OpenSample) -> tuple[ImageWarning, ...]:
        """Once all its tiles and pages are made. Raises Reject."""
        for name, partner in opened.partners.items():
            with _in_partner(sample, name):
                partner.image.finish()
        return opened.first.image.finish()

    def context(self, sample: Sample, image: Image, source_size: tuple[int, int]) -> TransformContext:
        context = TransformContext(sample, self.options, image, source_size)
        if self.is_spatial:
            context.geometry = self.steps.geometry(sample, source_size)
            context.is_part = any(each.divides for each in self.steps.before)
        return context


@contextlib.contextmanager
def _in_partner(sample: Sample, name: str) -> Iterator[ImageFile]:
    if not isinstance(value := sample.values.get(name), ImageFile):
        raise Reject(Reason.MISSING_FILE, f"it has no {name}")
    try:
        yield value
    except Reject as reject:
        raise Reject(reject.reason, f"in its {name}, {value.file.name}: {reject.detail}".removesuffix(": ")) from None


def convert_sample(sample: Sample, data: bytes | OpenSample | ReusedRecord, conversion: Conversion) -> EncodedRecord:
    """Raises Reject."""
    return encode_record(convert_images(sample, data, conversion), conversion)


def convert_images(sample: Sample, data: bytes | OpenSample | ReusedRecord, conversion: Conversion) -> ConvertedImages:
    """An update passes the old record, whose images are kept. Raises Reject."""
    path = conversion.source.root.path(sample.file.name)
    partners, given = dict[str, Image](), dict[str, RoleValues]()
    if isinstance(data, ReusedRecord):
        outcome, old = data.outcome, Record(parse_record(data.record)[0], conversion.plan.features)
        source_size, stored = (outcome.source_width, outcome.source_height), old.image
        size = outcome.width, outcome.height
        image = Image(path, *size, stored.shape[2], outcome.format, stored.data, orientation=outcome.orientation)
        given = {name: _own_values(old, name) for name in conversion.partners}
    else:
        source_size, image = conversion.steps.converted(
            sample, data if isinstance(data, bytes) else data.first.image, path
        )
        outcome = Outcome(
            content_digest(data) if isinstance(data, bytes) else data.first.digest,
            *source_size,
            image.orientation,
            image.width,
            image.height,
            image.format,
            len(image.encoded or b""),
            image.conversion,
            image.warnings,
        )
        if conversion.partners:
            partners, digests = _partners(sample, data, source_size, conversion)
            outcome = replace(outcome, partner_versions=partner_versions(sample), partner_digests=digests)
    context = conversion.context(sample, image, source_size)
    if context.geometry and context.geometry.size != image.size:
        raise ShardwrightError(
            f"An augmentation function changed the size of {image.path}, and its annotations cannot follow. "
            "Let your functions change colours only, and use the built-in moves."
        )
    context.partners = partners
    if isinstance(data, OpenSample):
        context.shared = data.shared
    return ConvertedImages(context, outcome, given)


def encode_record(images: ConvertedImages, conversion: Conversion) -> EncodedRecord:
    """Raises Reject."""
    context, outcome = images.context, images.outcome
    record = conversion.encoder(context.sample.split)(context, images.given)
    if context.annotations:
        outcome = replace(outcome, annotations=context.annotations)
    return EncodedRecord(record, outcome, context.image.encoded or b"")


def convert_alone(sample: Sample, conversion: Conversion) -> EncodedRecord:
    """Reads its file too, or only the one tile of it. Raises Reject."""
    if not conversion.options.divides_files:
        return convert_sample(sample, conversion.steps.read(sample.file), conversion)
    with conversion.opened(sample) as opened:
        return convert_sample(sample, opened, conversion)


def _partners(
    sample: Sample, data: bytes | OpenSample, size: tuple[int, int], conversion: Conversion
) -> tuple[dict[str, Image], str]:
    """As they are stored, and a fingerprint of their files."""
    images, digests = {}, []
    for name, steps in conversion.partners.items():
        with _in_partner(sample, name) as value:
            if isinstance(data, OpenSample):
                images[name] = steps.following(sample, data.partners[name].image, value.file.name, size)
                digests.append(data.partners[name].digest)
            else:
                images[name] = steps.following(
                    sample, own := steps.read(value.file, value.folder), value.file.name, size
                )
                digests.append(content_digest(own))
    return images, fingerprint(*digests)


def _own_values(record: Record, name: str) -> RoleValues:
    return {role: record.example[key].items for role, key in record.features[name].keys.items()}


def with_record_id(record: bytes, sample: Sample, conversion: Conversion) -> bytes:
    """A staged tile was made before the records were numbered."""
    features = conversion.plan.features_of(sample.split)
    if not features.key_of(IMAGE, "source_id"):
        return record
    staged = Record(parse_record(record)[0], features)
    given = {name: _own_values(staged, name) for name in features}
    given[IMAGE] = {**given[IMAGE], "source_id": (b"%d" % sample.record_id,)}
    encoded: bytes = conversion.encoder(sample.split)(
        TransformContext(sample, conversion.options, Image(), (0, 0)), given
    )
    return encoded
