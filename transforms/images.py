"""The per-image DoFns, and the transforms that offer them to other pipelines."""

from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import S3Options

from shardwright.images.augment import augment_picture
from shardwright.images.encode import encode_picture
from shardwright.images.load import ImageLoader
from shardwright.images.resize import resize_picture
from shardwright.model.errors import ForbiddenFileError, MissingFileError, UsageError
from shardwright.model.options.build import BuildOptions
from shardwright.model.picture import Picture
from shardwright.model.rejects import Reason, Reject
from shardwright.model.schema import Schema
from shardwright.model.text import printable
from shardwright.sources.fetching import size_reject
from shardwright.stages.convert import Made
from shardwright.storage import Settings, folder_at
from shardwright.storage.s3 import s3_settings
from shardwright.targets.record import ImageRecorder, schema_for
from shardwright.transforms.base import Elements, Pair, Transform


class _ImageFn(beam.DoFn):
    def __init__(self, options: BuildOptions) -> None:
        self.options = options

    def process(self, picture: Picture) -> list[Picture]:
        raise NotImplementedError


class LoadFn(_ImageFn):
    """Raises Reject."""

    def process(self, picture: Picture) -> list[Picture]:
        needs_pixels = bool(picture.copy and self.options.augment)
        return [ImageLoader(self.options).load(picture, picture.data or b"", needs_pixels).picture]


class ResizeFn(_ImageFn):
    def process(self, picture: Picture) -> list[Picture]:
        return [resize_picture(picture, self.options.resize, self.options.fit) if self.options.resize else picture]


class AugmentFn(_ImageFn):
    def process(self, picture: Picture) -> list[Picture]:
        return [augment_picture(picture, self.options.augment, self.options.seed)]


class EncodeFn(_ImageFn):
    def process(self, picture: Picture) -> list[Picture]:
        return [encode_picture(picture, self.options.encoding, self.options.quality)]


class RecordChain:
    """The DoFns of one record, fused by hand: a runner is free to cut between steps, and would ship pixels."""

    def __init__(self, options: BuildOptions, schema: Schema) -> None:
        self._load = LoadFn(options)
        self._steps = [ResizeFn(options), AugmentFn(options), EncodeFn(options)]
        self._record = ImageRecorder(schema, options.schema)

    def __call__(self, file: Picture) -> Made:
        (source,) = (picture,) = self._load.process(file)
        for step in self._steps:
            (picture,) = step.process(picture)
        return Made(source, picture, self._record(picture))


def _read_and_load(picture: Picture, options: BuildOptions, s3: Settings) -> Any:
    try:
        data = picture.data if picture.data is not None else _read(picture.path, options, s3)
        return ImageLoader(options).load(picture, data, needs_pixels=True).picture
    except Reject as reject:
        return as_reject(picture.filename or picture.path, str(reject))


def as_reject(path: str, reason: str) -> Any:
    # Beam cannot encode the text of a name that is not UTF-8.
    return beam.pvalue.TaggedOutput("rejects", {"path": printable(path), "reason": printable(reason)})


def _read(path: str, options: BuildOptions, s3: Settings) -> bytes:
    folder, name = folder_at(path, s3).parent()
    try:
        if (entry := folder.stat(name)) and (reject := size_reject(entry.size, options)):
            raise reject
        return folder.read(name)
    except ForbiddenFileError:
        raise Reject(Reason.UNREADABLE_FILE, "permission denied") from None
    except MissingFileError:
        raise Reject(Reason.MISSING_FILE) from None


class LoadImages(Transform):
    """Reads, checks and decodes each Picture's `path`, or its `data`. Returns (pictures, rejects)."""

    def __init__(
        self, *, channels: int = 3, background: Any = None, max_pixels: Any = None, max_file_size: Any = None
    ) -> None:
        super().__init__()
        self._options = BuildOptions(
            channels=channels, background=background, max_pixels=max_pixels, max_file_size=max_file_size
        )

    def expand(self, pictures: Elements) -> Pair:
        s3 = s3_settings(pictures.pipeline.options.view_as(S3Options))
        loaded = pictures | beam.Map(_read_and_load, self._options, s3).with_outputs("rejects", main="pictures")
        return loaded.pictures, loaded.rejects


class ResizeImages(Transform):
    def __init__(self, size: Any, fit: str = "crop") -> None:
        super().__init__()
        self._options = BuildOptions(resize=size, fit=fit)

    def expand(self, pictures: Elements) -> Elements:
        return pictures | beam.ParDo(ResizeFn(self._options))


def _copies(picture: Picture, options: BuildOptions) -> Iterator[Picture]:
    return (picture._replace(copy=copy) for copy in options.copy_numbers(picture.split))


class AugmentImages(Transform):
    """`augment` is text as for --augment, a function of (pixels, rng), or a list of both. Other splits than
    training pass unchanged."""

    def __init__(self, augment: Any, *, copies: int = 1, keep_original: bool = False, seed: int = 0) -> None:
        super().__init__()
        self._options = BuildOptions(augment=augment, copies=copies, keep_original=keep_original, seed=seed)

    def expand(self, pictures: Elements) -> Elements:
        return pictures | beam.FlatMap(_copies, self._options) | beam.ParDo(AugmentFn(self._options))


class EncodeImages(Transform):
    def __init__(self, encoding: str = "original", *, quality: int = 95) -> None:
        super().__init__()
        self._options = BuildOptions(encoding=encoding, quality=quality)

    def expand(self, pictures: Elements) -> Elements:
        return pictures | beam.ParDo(EncodeFn(self._options))


def _to_example(picture: Picture, options: BuildOptions) -> bytes:
    if picture.data is None or not picture.depth:
        raise UsageError(f"{picture.path} is not encoded yet. Apply LoadImages and EncodeImages before ToExamples.")
    return ImageRecorder(schema_for(picture, options.schema, dict(options.rename)), options.schema)(picture)


class ToExamples(Transform):
    """Encoded pictures in; serialized Examples out, ready for `beam.io.WriteToTFRecord`."""

    def __init__(self, *, schema: str = "default", rename: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self._options = BuildOptions.of({"schema": schema, "rename": rename})

    def expand(self, pictures: Elements) -> Elements:
        return pictures | beam.Map(_to_example, self._options)
