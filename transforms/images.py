"""The per-image DoFns, and the transforms that offer them to other pipelines. `build` calls the same functions."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.converting.examples import SplitRecord
from shardwright.core import activity
from shardwright.core.errors import ForbiddenFileError, MissingFileError, UsageError
from shardwright.core.rejects import Reason, Reject, Rejected
from shardwright.core.text import printable
from shardwright.images.augment import Draw, augment_image
from shardwright.images.encode import encode_image
from shardwright.images.load import ImageLoader
from shardwright.images.resize import resize_image
from shardwright.options.build import BuildOptions
from shardwright.sources.fetching import check_size
from shardwright.storage import Settings, folder_at
from shardwright.transforms.base import Step, Transform, call, s3_of
from shardwright.transforms.metrics import add_rejects, add_to
from shardwright.transforms.picture import Picture, PictureEncoder, label_kind_of

Rejects: TypeAlias = PCollection[dict[str, str]]  # each has a `path` and a `reason`


def _checked(element: object) -> Picture:
    if not isinstance(element, Picture):
        raise UsageError(
            f"Shardwright's transforms take Pictures, not {element!r:.80}. Make one with Picture(path, label)."
        )
    label_kind_of(element)
    return element


class LoadFn(Step):
    def __init__(self, options: BuildOptions, s3: Settings = ()) -> None:
        self._options, self._s3, self._loader = options, s3, ImageLoader(options)

    def process(self, picture: Picture) -> Iterator[Picture]:
        path = os.fspath(_checked(picture).path)
        try:
            data = self._read(path) if picture.data is None else picture.data
            image = self._loader.load(
                data, needs_pixels=True, path=path or picture.filename
            )  # a user's step may follow
        except Reject as reject:
            yield as_reject(reject.of(picture.filename or path))
            return
        add_to("images_read")
        for warning in image.warnings:
            activity.report(activity.Warned(warning.finding, f"{path} {warning.finding}. {warning.hint}"))
        yield picture._replace(path=path).with_image(image)

    def _read(self, path: str) -> bytes:
        folder, name = folder_at(path, self._s3).parent()
        try:
            if entry := folder.stat(name):
                check_size(entry.size, self._options)
            return folder.read(name)
        except ForbiddenFileError:
            raise Reject(Reason.UNREADABLE_FILE, "permission denied") from None
        except MissingFileError:
            raise Reject(Reason.MISSING_FILE) from None


class _ImageFn(Step):
    def __init__(self, options: BuildOptions) -> None:
        self.options = options


class ResizeFn(_ImageFn):
    def process(self, picture: Picture) -> Iterator[Picture]:
        image, size = _checked(picture).as_image(), self.options.resize
        yield picture.with_image(resize_image(image, size, self.options.fit)) if size else picture


class AugmentFn(_ImageFn):
    def process(self, picture: Picture) -> Iterator[Picture]:
        image, options = _checked(picture).as_image(), self.options
        for copy in options.copy_numbers(picture.split):
            draw = Draw(options.augment, options.seed, picture.filename or picture.path, copy)
            yield picture.with_image(augment_image(image, draw))._replace(copy=copy)


class EncodeFn(_ImageFn):
    def process(self, picture: Picture) -> Iterator[Picture]:
        image = _checked(picture).as_image()
        yield picture.with_image(encode_image(image, self.options.encoding, self.options.quality))


class ToExampleFn(_ImageFn):
    def setup(self) -> None:
        self._encode = PictureEncoder(self.options)

    def process(self, picture: Picture) -> Iterator[SplitRecord]:
        if _checked(picture).data is None or not picture.depth:
            raise UsageError(f"{picture.path} is not encoded yet. Apply LoadImages and EncodeImages before ToExamples.")
        yield SplitRecord(picture.split, self._encode(picture))


def as_reject(rejected: Rejected) -> Any:
    add_rejects(rejected.reason)
    # Beam cannot encode the text of a name that is not UTF-8.
    return beam.pvalue.TaggedOutput(
        "rejects", {"path": printable(rejected.name), "reason": printable(rejected.message)}
    )


def pictures_and_rejects(elements: PCollection[Any], step: Any) -> tuple[PCollection[Picture], Rejects]:
    outputs = elements | step.with_output_types(Picture, rejects=dict[str, str]).with_outputs(
        "rejects", main="pictures"
    )
    return outputs.pictures, outputs.rejects


class LoadImages(Transform):
    """Reads, checks and decodes each Picture's `path`, or its `data`. Returns (pictures, rejects).

    The `data` that comes out has no GPS data, unless `keep_location`."""

    def __init__(
        self,
        *,
        channels: int = 3,
        background: Any = None,
        max_pixels: Any = None,
        max_file_size: Any = None,
        value_range: Any = None,
        keep_location: bool = False,
    ) -> None:
        super().__init__()
        self._options = BuildOptions(
            channels=channels,
            background=background,
            max_pixels=max_pixels,
            max_file_size=max_file_size,
            value_range=value_range,
            keep_location=keep_location,
        )

    def expand(self, pictures: PCollection[Picture]) -> tuple[PCollection[Picture], Rejects]:
        load = beam.ParDo(LoadFn(self._options, s3_of(pictures.pipeline))).with_input_types(Any)
        return pictures_and_rejects(pictures, load)


class _ImageTransform(Transform):
    def __init__(self, step: Step) -> None:
        super().__init__()
        self._step = step

    def expand(self, pictures: PCollection[Picture]) -> PCollection[Any]:
        # The step's own check of an element says more than Beam's would.
        return cast(PCollection[Any], pictures | beam.ParDo(self._step).with_input_types(Any))


class ResizeImages(_ImageTransform):
    def __init__(self, size: Any, fit: str = "crop") -> None:
        super().__init__(ResizeFn(BuildOptions(resize=size, fit=fit)))


class AugmentImages(_ImageTransform):
    """`augment` is text as for --augment, a function of (pixels, rng), or a list of both. Other splits than
    training pass unchanged."""

    def __init__(self, augment: Any, *, copies: int = 1, keep_original: bool = False, seed: int = 0) -> None:
        super().__init__(
            AugmentFn(BuildOptions(augment=augment, copies=copies, keep_original=keep_original, seed=seed))
        )


class EncodeImages(_ImageTransform):
    def __init__(self, encoding: str = "original", *, quality: int = 95) -> None:
        super().__init__(EncodeFn(BuildOptions(encoding=encoding, quality=quality)))


class ToExamples(_ImageTransform):
    """Encoded pictures in; serialized Examples out, ready for WriteShards."""

    def __init__(self, *, schema: str = "default", rename: Mapping[str, str] | None = None) -> None:
        super().__init__(ToExampleFn(BuildOptions.of({"schema": schema, "rename": rename})))

    def expand(self, pictures: PCollection[Picture]) -> PCollection[bytes]:
        # WriteShards looks one step back for the records with their splits.
        return cast(PCollection[bytes], super().expand(pictures) | call(_without_split))


def _without_split(element: SplitRecord) -> bytes:
    return element.record
