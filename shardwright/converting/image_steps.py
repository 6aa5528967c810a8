"""What is done to the pixels of one of a record's images: load, resize, augment and encode."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from shardwright.converting.expand import expanders_of
from shardwright.core.errors import ForbiddenFileError
from shardwright.core.geometry import Geometry, Size
from shardwright.core.hashing import content_digest, file_digest
from shardwright.core.listing import File
from shardwright.core.outcome import PAGE, TILE
from shardwright.core.rejects import Reason, Reject, Rejected
from shardwright.core.sample import Sample
from shardwright.core.text import count
from shardwright.features.image import ImageFeature
from shardwright.features.paired_image import PairedImage
from shardwright.images.encode import encode_image
from shardwright.images.image import Image
from shardwright.images.load import ImageLoader, OpenImage
from shardwright.images.resize import fit_geometry, follow_fit, resize_image
from shardwright.images.sniff import HEAD_SIZE, image_format
from shardwright.images.tiles import tile_window
from shardwright.options.build import BuildOptions
from shardwright.options.images import ALL, OWN
from shardwright.sources.base import Source
from shardwright.sources.fetching import fetch_all
from shardwright.sources.pixels import array_file
from shardwright.storage.base import Folder, is_same_content

_LEAST_STREAMED = 32_000_000  # bytes of a TIFF; a smaller one is read whole


class OpenFile(NamedTuple):
    image: OpenImage
    digest: str


class ImageSteps:
    """For the first image of each record."""

    def __init__(self, feature: ImageFeature, options: BuildOptions, source: Source, is_followed: bool) -> None:
        self.feature, self.options, self._source = feature, options, source
        expanders = expanders_of(options, is_followed, not isinstance(feature, PairedImage) or feature.blends)
        self.before = [each for each in expanders if each.is_before_resize]
        self.after = expanders[len(self.before) :]
        self.loader = ImageLoader(options, may_reduce=not self.before)

    def read(self, file: File, folder: Folder | None = None) -> bytes:
        """Without a folder, from INPUT. Raises Reject."""
        data = next(fetch_all([file], folder, self.options) if folder else self._source.read([file], self.options))
        if isinstance(data, Rejected):
            raise Reject(data.reason, data.detail)
        return array_file(data) if folder and file.name.lower().endswith(".npy") else data

    def is_streamed(self, file: File, folder: Folder | None = None) -> bool:
        """Whether it is a TIFF that is read in windows or by pages, and to which --max-file-size does not apply."""
        if file.size < _LEAST_STREAMED or not (folder or not self._source.has_own_labels):
            return False
        with contextlib.suppress(ForbiddenFileError):
            root = folder or self._source.root
            return bool(root.stat(file.name)) and image_format(root.read_range(file.name, 0, HEAD_SIZE)[0]) == "TIFF"
        return False

    @contextlib.contextmanager
    def opened(
        self, file: File, folder: Folder | None = None, data: bytes | None = None, is_glance: bool = False
    ) -> Iterator[OpenFile]:
        """For all its tiles and pages. `is_glance` spares a large file its digest. Raises Reject."""
        root = folder or self._source.root
        if data is not None or not self.is_streamed(file, folder):
            data = self.read(file, folder) if data is None else data
            yield OpenFile(self.loader.open(data, root.path(file.name)), content_digest(data))
            return
        with root.local_copy(file.name) as stream:
            digest = "" if is_glance else file_digest(stream)
            stream.seek(0)
            yield OpenFile(self.loader.open(stream, root.path(file.name)), digest)
        if not ((entry := root.stat(file.name)) and is_same_content(entry.stamp, file.stamp)):
            raise root.changed(file.name)

    def converted(self, sample: Sample, data: bytes | OpenImage, path: str) -> tuple[Size, Image]:
        """The upright size of the source, and the image as it is stored. Raises Reject."""
        if isinstance(data, OpenImage):
            size = data.sizes[page := sample.number_in(PAGE)]
            image = data.image(page, tile_window(size, sample.number_in(TILE), self.options))
        else:
            size = (image := self.loader.load(data, self._needs_pixels(sample), path)).size
        return size, self._finished(image, sample)

    def _needs_pixels(self, sample: Sample) -> bool:
        return any(each.needs_pixels(sample) for each in self.before + self.after)

    def _finished(self, image: Image, sample: Sample) -> Image:
        if image.depth != self.feature.shape[2]:
            raise Reject(Reason.BANDS, f"it has {image.depth}, and the dataset has {self.feature.shape[2]}")
        if image.pixels is None:  # the file is kept as it is
            return image
        for expander in self.before:
            image = expander.apply(image, sample) if expander.needs_pixels(sample) else image
        image = self._resized(image)
        for expander in self.after:
            image = expander.apply(image, sample) if expander.needs_pixels(sample) else image
        is_kept = image.encoded is not None and self.options.encoding == "original"
        return encode_image(image, "original" if is_kept else self.feature.encoding, self.options.quality)

    def _resized(self, image: Image) -> Image:
        return resize_image(image, self.options.resize, self.options.fit) if self.options.resize else image

    def geometry(self, sample: Sample, source_size: Size) -> Geometry:
        """From sizes alone, so that an update can place new annotations on old pixels."""
        options, geometry = self.options, Geometry.identity(source_size)
        for expander in self.before:
            geometry = geometry.then(expander.geometry(geometry.size, sample))
        if options.resize:
            geometry = geometry.then(fit_geometry(geometry.size, options.resize, options.fit))
        for expander in self.after:
            geometry = geometry.then(expander.geometry(geometry.size, sample))
        return geometry


def partner_options(options: BuildOptions, is_rgb: bool) -> BuildOptions:
    """A paired image has the depth of its own file, and is resized by the first one's geometry."""
    own = {"dtype": None, "bands": None} if is_rgb else {"dtype": OWN, "bands": ALL}
    pages = "each" if options.pages == "each" else "first" if options.pages == "first" else None
    return options.changed(**own, pages=pages, channels=3, value_range=None, nodata=None, resize=None, preprocess=None)


class PartnerSteps(ImageSteps):
    """For a paired image."""

    feature: PairedImage

    def __init__(self, feature: PairedImage, options: BuildOptions, source: Source) -> None:
        own = partner_options(options, not feature.is_deep and feature.shape[2] == 3)
        tile = options.tile and tuple(int(side * feature.scale) for side in options.tile)
        encoding = "original" if feature.is_deep and options.encoding != "raw" else options.encoding
        super().__init__(feature, own.changed(tile=tile, encoding=encoding), source, is_followed=True)
        self._of_first = options

    def following(self, sample: Sample, data: bytes | OpenImage, path: str, first_size: Size) -> Image:
        """`first_size` is that of the first image's source. Raises Reject."""
        if isinstance(data, OpenImage):
            self._check_size(data.sizes[page := sample.number_in(PAGE)], first_size)
            left, top, right, bottom = (
                edge * self.feature.scale for edge in tile_window(first_size, sample.number_in(TILE), self._of_first)
            )
            image = data.image(page, (int(left), int(top), int(right), int(bottom)))
        else:
            image = self.loader.load(data, self._needs_pixels(sample) or bool(self._of_first.resize), path)
            self._check_size(image.size, first_size)
        dtype = "uint8" if image.pixels is None else image.pixels.dtype.name
        if (dtype, image.depth) != (self.feature.dtype, self.feature.shape[2]):
            found = f"{dtype} in {count(image.depth, 'band')}"
            raise Reject(Reason.BANDS, f"it is {found}, and the dataset has {self.feature.in_words}")
        return self._finished(image, sample)

    def _check_size(self, size: Size, first_size: Size) -> None:
        if any(own != side * self.feature.scale for own, side in zip(size, first_size, strict=True)):
            sizes = "it is {}x{}, and the image is {}x{}".format(*size, *first_size)
            ratio = "" if self.feature.scale == 1 else f"; the other pairs are as {self.feature.scale} to 1"
            raise Reject(Reason.WRONG_SIZE, sizes + ratio)

    def _resized(self, image: Image) -> Image:
        if not (target := self._of_first.resize):
            return image
        width, height = (round(side / self.feature.scale) for side in image.size)
        geometry = fit_geometry((width, height), target, self._of_first.fit)
        if geometry.is_identity:
            return image
        return image.with_pixels(follow_fit(image.decoded(), geometry, self.feature.blends), "resized")
