"""From one sample and its file's bytes to one record."""

import functools

from msgspec import Struct
from msgspec.structs import replace

from shardwright.building.expand import expanders_of
from shardwright.building.plan import Plan
from shardwright.building.update import ReusedRecord
from shardwright.containers.example import parse_record
from shardwright.core.errors import ShardwrightError
from shardwright.core.geometry import Geometry, Size
from shardwright.core.hashing import content_digest
from shardwright.core.listing import File
from shardwright.core.outcome import Outcome
from shardwright.core.rejects import Reject, Rejected
from shardwright.core.sample import Sample
from shardwright.features.base import TransformContext
from shardwright.features.schema import IMAGE, RecordEncoder
from shardwright.images.encode import encode_image
from shardwright.images.image import Image
from shardwright.images.load import ImageLoader
from shardwright.images.resize import fit_geometry, resize_image
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Source
from shardwright.sources.fetching import fetch_all
from shardwright.storage.base import Folder


class EncodedRecord(Struct, frozen=True, gc=False):
    record: bytes
    outcome: Outcome
    stored: bytes  # the image in it


class Conversion:
    """What all the samples of a build are converted with. Keep one for many samples."""

    def __init__(self, plan: Plan, options: BuildOptions, input: Folder, source: Source | None = None) -> None:
        self.options, self.input, self.source = plan.profile.applied(options), input, source
        self.is_spatial = plan.features.is_spatial
        self.image_key = plan.features.key_of(IMAGE, "image")
        self.encoder = functools.cache(lambda split: RecordEncoder(plan.features_of(split)))
        expanders = expanders_of(self.options, plan.features.has_spatial_target)
        self.before = [each for each in expanders if each.is_before_resize]
        self.after = expanders[len(self.before) :]
        self.loader = ImageLoader(self.options, may_reduce=not self.before)

    def read(self, folder: Folder | None, file: File) -> bytes:
        """Without a folder, from INPUT. Raises Reject."""
        assert self.source
        data = next(fetch_all([file], folder, self.options) if folder else self.source.read([file], self.options))
        if isinstance(data, Rejected):
            raise Reject(data.reason, data.detail)
        return data


def convert_sample(sample: Sample, data: bytes | ReusedRecord, conversion: Conversion) -> EncodedRecord:
    """An update passes the old record, whose image is kept. Raises Reject."""
    options, path = conversion.options, conversion.input.path(sample.file.name)
    if isinstance(data, ReusedRecord):
        outcome, stored = data.outcome, parse_record(data.record)[0][conversion.image_key].items[0]
        source_size = outcome.source_width, outcome.source_height
        image = Image(
            path,
            outcome.width,
            outcome.height,
            options.channels,
            outcome.format,
            stored,
            orientation=outcome.orientation,
        )
    else:
        source_size, image = _converted(sample, conversion, data, path)
        outcome = Outcome(
            content_digest(data),
            *source_size,
            image.orientation,
            image.width,
            image.height,
            image.format,
            len(image.encoded or b""),
            image.conversion,
            image.warnings,
        )
    context = TransformContext(sample, options, image, source_size)
    if conversion.is_spatial:
        context.geometry = _geometry(sample, conversion, source_size, image)
        context.is_part = any(each.divides for each in conversion.before)
        context.read = conversion.read
        context.transform = functools.partial(_converted, sample, conversion)
    record = conversion.encoder(sample.split)(context)
    if context.annotations:
        outcome = replace(outcome, annotations=context.annotations)
    return EncodedRecord(record, outcome, image.encoded or b"")


def _converted(sample: Sample, conversion: Conversion, data: bytes, path: str) -> tuple[Size, Image]:
    """The upright size of the source, and the image as it is stored."""
    options = conversion.options
    before = [each for each in conversion.before if each.needs_pixels(sample)]
    after = [each for each in conversion.after if each.needs_pixels(sample)]
    image = source = conversion.loader.load(data, bool(before or after), path)
    if image.pixels is None:  # the file is kept as it is
        return source.size, image
    for expander in before:
        image = expander.apply(image, sample)
    if options.resize:
        image = resize_image(image, options.resize, options.fit)
    for expander in after:
        image = expander.apply(image, sample)
    return source.size, encode_image(image, options.encoding, options.quality)


def _geometry(sample: Sample, conversion: Conversion, source_size: Size, image: Image) -> Geometry:
    """From sizes alone, so that an update can place new annotations on old pixels."""
    options, geometry = conversion.options, Geometry.identity(source_size)
    for expander in conversion.before:
        geometry = geometry.then(expander.geometry(geometry.size, sample))
    if options.resize:
        geometry = geometry.then(fit_geometry(geometry.size, options.resize, options.fit))
    for expander in conversion.after:
        geometry = geometry.then(expander.geometry(geometry.size, sample))
    if geometry.size != image.size:
        raise ShardwrightError(
            f"An augmentation function changed the size of {image.path}, and its annotations cannot follow. "
            "Let your functions change colours only, and use the built-in moves."
        )
    return geometry
