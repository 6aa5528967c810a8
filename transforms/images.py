"""The per-image DoFns, and the transforms that offer them to other pipelines. `build` runs the same ones."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.images.augment import augment_geometry, augment_picture
from shardwright.images.encode import encode_picture
from shardwright.images.load import ImageLoader, Loaded
from shardwright.images.resize import fit_geometry, resize_picture
from shardwright.model import activity
from shardwright.model.errors import ForbiddenFileError, MissingFileError, UsageError
from shardwright.model.geometry import Geometry
from shardwright.model.options.build import BuildOptions
from shardwright.model.picture import Picture
from shardwright.model.rejects import Reason, Reject, Rejected
from shardwright.model.schema import Schema
from shardwright.model.target import RoleValues
from shardwright.model.text import printable
from shardwright.sources.base import check_size
from shardwright.stages.examples import SplitRecord
from shardwright.storage import Settings, folder_at
from shardwright.targets.record import ImageRecorder, column_types, kind_of, own_values
from shardwright.targets.schema import image_schema
from shardwright.transforms.base import Step, Transform, call, s3_of
from shardwright.transforms.metrics import add_rejects, add_to

Rejects: TypeAlias = PCollection[dict[str, str]]  # each has a `path` and a `reason`


class _ImageFn(Step):
    def __init__(self, options: BuildOptions) -> None:
        self.options = options

    def apply(self, picture: Picture) -> Picture:
        raise NotImplementedError

    def process(self, picture: Picture) -> Iterator[Picture]:
        yield self.apply(_checked(picture))


def _checked(element: object) -> Picture:
    if not isinstance(element, Picture):
        raise UsageError(
            f"Shardwright's transforms take Pictures, not {element!r:.80}. Make one with Picture(path, label)."
        )
    kind_of(element)
    return element


class LoadFn(Step):
    def __init__(self, options: BuildOptions, s3: Settings = ()) -> None:
        self._options, self._s3, self._loader = options, s3, ImageLoader(options)

    def apply(self, picture: Picture, needs_pixels: bool) -> Loaded:
        """Raises Reject."""
        return self._loader.load(
            picture, self._read(picture.path) if picture.data is None else picture.data, needs_pixels
        )

    def process(self, picture: Picture) -> Iterator[Any]:
        try:
            loaded = self.apply(_checked(picture), needs_pixels=True)  # a step of the user's may come next
        except Reject as reject:
            yield as_reject(reject.of(picture.filename or os.fspath(picture.path)))
            return
        add_to("images_read")
        for concern in loaded.concerns:
            activity.report(activity.Warned(concern.finding, f"{picture.path} {concern.finding}. {concern.way_out}"))
        yield loaded.picture._replace(path=os.fspath(picture.path))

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


class ResizeFn(_ImageFn):
    def apply(self, picture: Picture) -> Picture:
        return resize_picture(picture, self.options.resize, self.options.fit) if self.options.resize else picture

    def geometry(self, size: tuple[int, int]) -> Geometry:
        return (
            fit_geometry(size, self.options.resize, self.options.fit)
            if self.options.resize
            else Geometry.identity(size)
        )


class AugmentFn(_ImageFn):
    def __init__(self, options: BuildOptions, fills: bool = False) -> None:
        super().__init__(options)
        self._fills = fills

    def apply(self, picture: Picture) -> Picture:
        return augment_picture(picture, self.options.augment, self.options.seed, fills=self._fills)

    def geometry(self, picture: Picture) -> Geometry:
        return augment_geometry(picture, self.options.augment, self.options.seed)

    def process(self, picture: Picture) -> Iterator[Picture]:
        copies = self.options.copy_numbers(_checked(picture).split)
        return (self.apply(picture._replace(copy=copy)) for copy in copies)


class EncodeFn(_ImageFn):
    def apply(self, picture: Picture) -> Picture:
        return encode_picture(picture, self.options.encoding, self.options.quality)


class ToExampleFn(Step):
    def __init__(self, options: BuildOptions) -> None:
        self._options = options
        self._recorders: dict[object, ImageRecorder] = {}

    def apply(self, picture: Picture, values: RoleValues, shape: object, schema: Callable[[], Schema]) -> bytes:
        """`shape` is equal for pictures of one schema, which is made only for the first."""
        if shape not in self._recorders:
            self._recorders[shape] = ImageRecorder(schema(), self._options.schema)
        return self._recorders[shape](picture, values)

    def process(self, picture: Picture) -> Iterator[SplitRecord]:
        if _checked(picture).data is None or not picture.depth:
            raise UsageError(f"{picture.path} is not encoded yet. Apply LoadImages and EncodeImages before ToExamples.")
        kind, columns = kind_of(picture), column_types(picture)
        schema = functools.partial(image_schema, kind, self._options, picture.format, columns, bool(picture.group))
        record = self.apply(
            picture, own_values(picture), (kind, picture.format, bool(picture.group), *columns.items()), schema
        )
        yield SplitRecord(picture.split, record)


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
    """Reads, checks and decodes each Picture's `path`, or its `data`. Returns (pictures, rejects)."""

    def __init__(
        self,
        *,
        channels: int = 3,
        background: Any = None,
        max_pixels: Any = None,
        max_file_size: Any = None,
        value_range: Any = None,
    ) -> None:
        super().__init__()
        self._options = BuildOptions(
            channels=channels,
            background=background,
            max_pixels=max_pixels,
            max_file_size=max_file_size,
            value_range=value_range,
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
