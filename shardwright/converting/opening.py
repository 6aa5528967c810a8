"""Opens a sample's files, by the names of their images, and goes through their pages together."""

import contextlib
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from msgspec import Struct

from shardwright.core.hashing import content_digest, file_digest
from shardwright.core.listing import File
from shardwright.core.rejects import ImageWarning, Reason, Reject, Rejected
from shardwright.core.sample import Sample
from shardwright.features.masks import MASK_PAGES, MaskFeature, paged_mask
from shardwright.features.paired_image import PairedImage
from shardwright.features.schema import IMAGE
from shardwright.images.limits import check_file_totals
from shardwright.images.load import ImageLoader
from shardwright.images.pages import Page, PagedFile, check_same_place, is_reoriented
from shardwright.images.tiles import tile_count
from shardwright.options.build import BuildOptions
from shardwright.options.images import ALL, OWN, ImageOptions
from shardwright.sources.base import Source
from shardwright.sources.fetching import fetch_all
from shardwright.sources.pixels import array_file
from shardwright.sources.streaming import is_streamed, is_streamed_from
from shardwright.storage.base import Folder
from shardwright.storage.copies import unchanged_copy


class OpenFile(Struct, frozen=True):
    name: str
    digest: str
    content: PagedFile
    is_mask: bool = False


class OpenPage(Struct, frozen=True):
    """The same page of each of a sample's files."""

    files: Mapping[str, OpenFile]
    pages: Mapping[str, Page]  # by the same names
    shared: dict[str, Any]  # among its tiles, for what is decoded once

    @property
    def first(self) -> Page:
        return self.pages[IMAGE]


class OpenSample(Struct, frozen=True):
    files: Mapping[str, OpenFile]  # by the names of their images, the first image first
    options: ImageOptions

    def pages(self) -> Iterator[OpenPage]:
        """In one pass over each file. Raises Reject."""
        for found in zip_longest(*(_pages_of(name, file) for name, file in self.files.items())):
            pages = dict(zip(self.files, found, strict=True))
            for name, page in pages.items():
                if (page is None) != (pages[IMAGE] is None):
                    with blamed_on(name, self.files[name].name):
                        raise Reject(Reason.PAGES, f"it has {'more' if page else 'fewer'} than the image")
            yield self._together(pages)

    def only_page(self) -> OpenPage:
        """Of files that were opened for one record, and so have one each."""
        pages = {}
        for name, file in self.files.items():
            pages[name] = next(file.content.pages())
        return self._together(pages)

    def _together(self, pages: Mapping[str, Page]) -> OpenPage:
        """Raises Reject."""
        first, masks = pages[IMAGE], []
        for name, file in self.files.items():
            if file.is_mask:
                masks.append(pages[name])
            if name != IMAGE and (file.is_mask or is_reoriented(first) or is_reoriented(pages[name])):
                with blamed_on(name, file.name):
                    check_same_place(first, pages[name])
        return OpenPage(self.files, pages, {MASK_PAGES: masks} if masks else {})

    def page(self, number: int) -> OpenPage:
        """Raises Reject."""
        for page in self.pages():
            if page.first.number == number:
                return page
        raise Reject(Reason.PAGES, f"it has no page {number}")

    def limited_pages(self) -> Iterator[OpenPage]:
        """Those of --page-step.

        Raises Reject beyond the limits on one file: at once if its header shows that, and else on reaching them.
        """
        self.check_stated_sizes()
        tiles = pixels = 0
        wanted = (page for page in self.pages() if page.first.number % self.options.page_step == 0)
        for count, page in enumerate(wanted, 1):
            width, height = page.first.size
            tiles, pixels = tiles + tile_count((width, height), self.options), pixels + width * height
            check_file_totals(count, tiles, pixels)
            yield page

    def check_stated_sizes(self) -> None:
        """Raises Reject."""
        sizes = self.files[IMAGE].content.sizes
        wanted = sizes[:: self.options.page_step]
        tiles = sum(tile_count(size, self.options) for size in wanted)
        check_file_totals(len(wanted), tiles, sum(width * height for width, height in wanted))
        for name, file in self.files.items():
            if sizes and (own := len(file.content.sizes)) not in (0, len(sizes)):
                with blamed_on(name, file.name):
                    raise Reject(Reason.PAGES, f"it has {own:,}, and the image has {len(sizes):,}")

    def finish(self) -> tuple[ImageWarning, ...]:
        """After the last page. The warnings are the first image's. Raises Reject."""
        for name, file in self.files.items():
            if name != IMAGE:
                with blamed_on(name, file.name):
                    file.content.finish()
        return self.files[IMAGE].content.finish()


@contextlib.contextmanager
def blamed_on(name: str, file_name: str) -> Iterator[None]:
    """Keeps the fault of a partner from reading as one of the first image."""
    try:
        yield
    except Reject as reject:
        if name == IMAGE:
            raise
        raise Reject(reject.reason, f"in its {name}, {file_name}: {reject.detail}".removesuffix(": ")) from None


def _pages_of(name: str, file: OpenFile) -> Iterator[Page]:
    with blamed_on(name, file.name):
        yield from file.content.pages()


class FileOpener:
    """For the files of one of a record's images. A file without a folder is read from INPUT."""

    def __init__(self, options: ImageOptions, source: Source, may_reduce: bool = False) -> None:
        self._options, self._source, self._loader = options, source, ImageLoader(options, may_reduce)

    def open(self, file: File, folder: Folder | None, data: bytes | None, needs_pixels: bool) -> OpenFile:
        """From memory. `data` is its content, if that has been read. Raises Reject."""
        data = self._read(file, folder) if data is None else data
        content = self._loader.open(data, (folder or self._source.root).path(file.name), needs_pixels)
        return OpenFile(file.name, content_digest(data), content)

    def _read(self, file: File, folder: Folder | None) -> bytes:
        data = next(fetch_all([file], folder, self._options) if folder else self._source.read([file], self._options))
        if isinstance(data, Rejected):
            raise Reject(data.reason, data.detail)
        return array_file(data) if folder and file.name.lower().endswith(".npy") else data

    def is_streamed(self, file: File, folder: Folder | None = None) -> bool:
        """Whether it is read in windows or by pages, so that --max-file-size does not apply."""
        return is_streamed(file, folder) if folder else is_streamed_from(self._source, file)

    @contextlib.contextmanager
    def opened(
        self, file: File, folder: Folder | None = None, data: bytes | None = None, is_glance: bool = False
    ) -> Iterator[OpenFile]:
        """For all its tiles and pages, as a stream if it is large. `is_glance` spares that its digest."""
        if data is not None or not self.is_streamed(file, folder):
            yield self.open(file, folder, data, needs_pixels=True)
            return
        root = folder or self._source.root
        with unchanged_copy(root, file.name, file.stamp) as stream:
            digest = "" if is_glance else file_digest(stream)
            stream.seek(0)
            yield OpenFile(file.name, digest, self._loader.open(stream, root.path(file.name)))


def partner_options(options: BuildOptions, is_rgb: bool) -> BuildOptions:
    """A paired image has the depth of its own file, and is resized by the first one's geometry."""
    own = {"dtype": None, "bands": None} if is_rgb else {"dtype": OWN, "bands": ALL}
    pages = None if options.pages == "bands" else options.pages
    return options.changed(**own, pages=pages, channels=3, value_range=None, nodata=None, resize=None, preprocess=None)


class SampleOpener:
    """Keep one for many samples. `data` is the content of the first file, if that has been read."""

    def __init__(
        self, partners: Mapping[str, PairedImage], options: BuildOptions, source: Source, may_reduce: bool
    ) -> None:
        self._partners, self._options = partners, options
        self.first = FileOpener(options, source, may_reduce)
        self._openers = {name: FileOpener(_options_of(each, options), source) for name, each in partners.items()}

    def open(self, sample: Sample, data: bytes | None, needs_pixels: bool) -> OpenSample:
        """For one record. A file that can be kept is only checked, unless `needs_pixels`. Raises Reject."""
        files = {IMAGE: self.first.open(sample.file, None, data, needs_pixels)}
        for name, feature in self._partners.items():
            partner = feature.file_of(sample)
            with blamed_on(name, partner.file.name):
                is_decoded = needs_pixels or bool(self._options.resize)
                files[name] = self._openers[name].open(partner.file, partner.folder, None, is_decoded)
        return OpenSample(files | self._masks(sample, None), self._options)

    @contextlib.contextmanager
    def opened(self, sample: Sample, data: bytes | None = None) -> Iterator[OpenSample]:
        """For all its tiles and pages. Raises Reject."""
        with contextlib.ExitStack() as stack:
            files = {IMAGE: stack.enter_context(self.first.opened(sample.file, data=data))}
            for name, feature in self._partners.items():
                partner = feature.file_of(sample)
                with blamed_on(name, partner.file.name):
                    files[name] = stack.enter_context(self._openers[name].opened(partner.file, partner.folder))
            yield OpenSample(files | self._masks(sample, stack), self._options)

    def _masks(self, sample: Sample, stack: contextlib.ExitStack | None) -> dict[str, OpenFile]:
        """Those that are read page by page. They stream if a `stack` is there to close them."""
        files: dict[str, OpenFile] = {}
        if not (mask := paged_mask(sample.target, self._options)):
            return files
        for number, file in enumerate(mask.files, 1):
            name = f"{MaskFeature.kind} {number}" if mask.more else MaskFeature.kind
            with blamed_on(name, file.name):
                options = self._options
                pages = stack.enter_context(mask.opened(file, options)) if stack else mask.open(file, options)
            files[name] = OpenFile(file.name, "", pages, is_mask=True)
        return files


def _options_of(partner: PairedImage, options: BuildOptions) -> BuildOptions:
    own = partner_options(options, is_rgb=not partner.is_deep and partner.shape[2] == 3)
    return own.changed(tile=options.tile and tuple(int(side * partner.scale) for side in options.tile))
