"""LoadImages: reads, checks and decodes each Picture's files, with the steps that `build` runs."""

import os
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.typehints.decorators import IOTypeHints
from msgspec.structs import replace

from shardwright.converting.expand import PageInHand, expanders_of, variants_of
from shardwright.converting.opening import OpenPage, SampleOpener
from shardwright.converting.pixel_types import with_pixel_types
from shardwright.converting.steps import Load, LoadedSample
from shardwright.core import activity
from shardwright.core.errors import ForbiddenFileError, MissingFileError, UsageError
from shardwright.core.listing import File
from shardwright.core.rejects import ImageWarning, Reason, Reject, Rejected
from shardwright.core.sample import Sample
from shardwright.discovery.job import BuildJob
from shardwright.features.schema import IMAGE
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Source
from shardwright.sources.fetching import check_size
from shardwright.sources.folder import FolderSource
from shardwright.storage import Settings, folder_at
from shardwright.storage.selection import Selection
from shardwright.transforms.base import Step, Transform, call, one, s3_of
from shardwright.transforms.find_images import LOADING_OPTIONS, Finding, check_options
from shardwright.transforms.metrics import add_to
from shardwright.transforms.origin import OWN_PICTURES, Decoded, Origin
from shardwright.transforms.picture import Picture, as_variant, checked_picture, sample_of, state_of
from shardwright.transforms.upstream import Pictures, Trail, as_reject, pictures_and_rejects, trails_of

_MOST_HELD = 256_000_000  # bytes of pixels


class PageLoader:
    """From an open page to the page itself, or to its tiles."""

    def __init__(self, origin: Origin) -> None:
        self._load = Load(origin.features, origin.options)
        expanders = expanders_of(origin.options, origin.features.is_spatial)
        self.dividers = [each for each in expanders if each.needs_file and each.is_before_resize]

    def __call__(self, sample: Sample, page: OpenPage) -> Iterator[LoadedSample]:
        """Raises Reject."""
        in_hand = PageInHand(page.first.number, self._load.trimmed(page.first.size))
        for variant in variants_of(sample, self.dividers, in_hand):
            loaded = self._load(replace(sample, variant=variant), page)
            for step in self.dividers:
                loaded = step(loaded)
            yield loaded


@dataclass(frozen=True)
class _Input:
    """What is found in one input, and how it is loaded."""

    origin: Origin
    source: Source | None  # None for the user's own pictures


class _FileLoader:
    def __init__(self, given: _Input) -> None:
        self.origin, self.source, self._pages = given.origin, given.source, PageLoader(given.origin)
        source = given.source or FolderSource(Selection(folder_at("/")))  # own pictures come with their bytes
        self._opener = SampleOpener(self.origin.features.partners, self.origin.options, source, may_reduce=False)
        self.divides = bool(self._pages.dividers)

    def read(self, file: File) -> bytes | None:
        """None for a file that is opened as a stream. Raises Reject."""
        assert self.source
        if self.divides and self._opener.first.is_streamed(file):
            return None
        (data,) = self.source.read([file], self.origin.options)
        if isinstance(data, Rejected):
            raise Reject(data.reason, data.detail)
        return data

    def checked(
        self, sample: Sample, data: bytes | None
    ) -> tuple[Iterator[LoadedSample], int, tuple[ImageWarning, ...]]:
        """Its pages or tiles, their number, and its warnings. Raises Reject, before any of them is given out."""
        held, size, count, warnings = list[LoadedSample](), 0, 0, list[ImageWarning]()
        for loaded in self._loaded(sample, data, warnings):
            count += 1
            size += sum(image.decoded().nbytes for image in loaded.images.values())
            if size <= _MOST_HELD or count == 1:
                held.append(loaded)
        # What is too much to hold has now been checked, and is decoded once more.
        return iter(held) if len(held) == count else self._loaded(sample, data, []), count, tuple(warnings)

    def _loaded(self, sample: Sample, data: bytes | None, warnings: list[ImageWarning]) -> Iterator[LoadedSample]:
        if not self.divides:
            opened = self._opener.open(sample, data, needs_pixels=True)
            yield from self._of_page(sample, opened.only_page())
            warnings += opened.finish()
            return
        with self._opener.opened(sample, data) as opened:
            for page in opened.limited_pages():
                yield from self._of_page(sample, page)
            warnings += opened.finish()

    def _of_page(self, sample: Sample, page: OpenPage) -> Iterator[LoadedSample]:
        """Annotations that do not fit are found here, so that a user's step can read those that are left."""
        open_masks, shared = set(page.shared), None
        for loaded in self._pages(sample, page):
            if shared is None:
                if sample.target.is_spatial:
                    for target in self.origin.features.spatial_targets:
                        target.encode(sample.target, loaded.context(self.origin.options))
                decoded = {name: each for name, each in page.shared.items() if name not in open_masks}
                shared = decoded if open_masks else Decoded(decoded)  # a page of a stream cannot be had again
            # A Picture has to be pickled, and a file's reader may give its facts as a view.
            images = {name: replace(image, facts=dict(image.facts)) for name, image in loaded.images.items()}
            yield replace(loaded, images=images, shared=shared)


class _LoadFn(Step):
    def __init__(self, own: _Input, s3: Settings) -> None:
        self._own, self._s3 = own, s3

    def default_type_hints(self) -> IOTypeHints:
        return IOTypeHints.empty()  # the step's own check of an element says more than Beam's would

    def setup(self) -> None:
        self._loaders: dict[str, _FileLoader] = {}

    def process(self, picture: Picture, *inputs: _Input) -> Iterator[Any]:
        loader, sample = self._loader(checked_picture(picture), inputs), sample_of(picture)
        picture = picture._replace(path=os.fspath(picture.path))
        activity.working_on(picture.path)
        try:
            data = self._data(picture, loader)
            pieces, count, warnings = loader.checked(replace(sample, file=state_of(picture).file or sample.file), data)
        except Reject as reject:
            if sample.is_first:
                yield as_reject(replace(reject.of(sample.name), annotations=sample.target.annotations()))
            return
        add_to("images_read")
        for warning in warnings:
            activity.report(activity.Warned(warning.finding, f"{picture.path} {warning.finding}. {warning.hint}"))
        for position, loaded in enumerate(pieces):
            image = replace(loaded.image, warnings=warnings)
            is_whole_jpeg = image.format == "jpeg" and not loader.divides and image.size == loaded.source_size
            loaded = replace(loaded, images={**loaded.images, IMAGE: image})
            yield as_variant(
                picture, loaded, position, count, origin=loader.origin, jpeg=data if is_whole_jpeg else None
            )

    def _loader(self, picture: Picture, inputs: tuple[_Input, ...]) -> _FileLoader:
        state = state_of(picture)
        is_followed, token = state.origin.features.is_spatial, state.origin.key[0]
        is_from_a_record = bool(token) and not state.file
        if state.loaded.images and (is_followed or is_from_a_record or state.loaded.is_part):
            raise UsageError(f"{picture.path} is loaded already. Leave out this LoadImages.")
        if token not in self._loaders:
            given = next((each for each in inputs if each.origin.key[0] == token), None)
            if not given and is_followed:
                raise UsageError(
                    f"LoadImages must come after the FindImages that found {picture.path}, in one pipeline."
                )
            own = self._own.origin
            features = state.origin.features.changed(image=own.features[IMAGE])
            origin = state.origin.after(own.key[-1], own.options, features)
            self._loaders[token] = _FileLoader(given or _Input(origin, None))
        return self._loaders[token]

    def _data(self, picture: Picture, loader: _FileLoader) -> bytes | None:
        """Raises Reject."""
        if picture.data is not None:
            return picture.data
        if (state := state_of(picture)).file and loader.source and picture.path == state.path:
            return loader.read(state.file)
        folder, name = folder_at(picture.path, self._s3).parent()
        try:
            if entry := folder.stat(name):
                check_size(entry.size, loader.origin.options)
            return folder.read(name)
        except ForbiddenFileError:
            raise Reject(Reason.UNREADABLE_FILE, "permission denied") from None
        except MissingFileError:
            raise Reject(Reason.MISSING_FILE) from None


def _settle_the_pixel_types(finding: Finding, given: dict[str, Any], token: str) -> _Input:
    """From a look at a few images, as in a build."""
    inputs, options = finding.inputs, finding.inputs.options.changed(**given)
    job = BuildJob(output=inputs.source.root, options=options, inputs=inputs)  # only an update looks at the output
    features = with_pixel_types(finding.plan, job).features
    return _Input(finding.origin.after(token, finding.plan.profile.applied(options), features), inputs.source)


class LoadImages(Transform):
    """Reads, checks and decodes each Picture's `path` or its `data`, and its partners.

    `options` are those of `build` that say how an image is read, such as `channels`, `dtype`, `bands`, `nodata` and
    `pages`. The `data` that comes out has no GPS data, unless `keep_location`. The result also unpacks as
    `pictures, rejects`.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__()
        check_options(options, LOADING_OPTIONS, "LoadImages")
        self._options = BuildOptions.of(options)
        self._given = {name: getattr(self._options, name) for name, value in options.items() if value is not None}

    def __ror__(self, left: Any, label: str | None = None) -> Any:
        if isinstance(left, list):  # Beam then runs the pipeline at once, and gives a list for each collection
            return beam.ptransform_fn(lambda pictures: tuple(pictures | self))().__ror__(left, label or self.label)
        return super().__ror__(left, label)  # type: ignore[no-untyped-call]

    def expand(self, pictures: PCollection[Picture]) -> Pictures:
        token, inputs = secrets.token_hex(8), []
        findings = [trail.finding for trail in trails_of(pictures) if trail.finding]
        for number, finding in enumerate(findings, 1):
            settle = call(_settle_the_pixel_types, self._given, token)
            inputs.append(one(finding | f"Settle the pixel types of input {number}" >> settle))
        own = _Input(OWN_PICTURES.after(token, self._options), None)
        load = beam.ParDo(_LoadFn(own, s3_of(pictures.pipeline)), *inputs)
        return pictures_and_rejects(pictures, "Load", load, Trail(offered=pictures))
