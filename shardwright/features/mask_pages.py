"""A mask with pages, which pairs with its image page for page."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from shardwright.core.filenames import DICOM_EXTENSIONS, VOLUME_EXTENSIONS, extension
from shardwright.core.geometry import Size, Window
from shardwright.core.rejects import ImageWarning, Reason, Reject
from shardwright.features.mask_files import MaskValues, as_bad_mask, raster_values, read_mask
from shardwright.images import dicom, nifti, tiff
from shardwright.images.image import Image
from shardwright.images.pages import Page
from shardwright.images.raster import Raster
from shardwright.images.sniff import STREAM_HEAD_SIZE, image_format, is_nifti
from shardwright.options.images import ImageOptions


def is_read_by_pages(name: str, options: ImageOptions) -> bool:
    """Whether a mask is opened beside its image, so that their pages and their places can be compared."""
    if options.pages == "each" or extension(name) in VOLUME_EXTENSIONS | DICOM_EXTENSIONS:
        return True
    return options.pages == "first" and extension(name) in ("tif", "tiff")


@dataclass(frozen=True)
class MaskPages:
    """A `PagedFile` whose pixels are a mask's values, in one band."""

    all_pages: Sequence[Page]
    check: Callable[[], None] = lambda: None  # of the file as a whole

    @property
    def sizes(self) -> Sequence[Size]:
        return [page.size for page in self.all_pages]

    def pages(self) -> Iterator[Page]:
        return iter(self.all_pages)

    def finish(self) -> tuple[ImageWarning, ...]:
        with as_bad_mask():
            self.check()
        return ()


def open_mask(file: IO[bytes], colours: Sequence[int], options: ImageOptions) -> MaskPages:
    """It reads from `file` for as long as it is used. Raises Reject."""
    head = file.read(STREAM_HEAD_SIZE)
    file.seek(0)
    with as_bad_mask():
        if is_nifti(head):
            volume = nifti.Volume(file, options.max_pixels)
            return MaskPages(_pages(volume.rasters(), colours, options), volume.finish)
        if image_format(head) == "TIFF":
            whole = ImageOptions(pages="first" if options.pages == "first" else "each", max_pixels=options.max_pixels)
            return MaskPages(_pages(tiff.rasters(file, whole, keeps_indices=True), colours, options))
        if image_format(head) == "DICOM":
            return MaskPages(_pages(dicom.mask_rasters(file.read(), options.max_pixels), colours, options))
        values = read_mask(file.read(), colours, options.max_pixels)
    return MaskPages([Page(0, (values.shape[1], values.shape[0]), 1, functools.partial(_image, lambda: values))])


def _pages(rasters: Sequence[Raster], colours: Sequence[int], options: ImageOptions) -> list[Page]:
    if options.pages == "first":
        rasters = rasters[:1]
    if len(rasters) > 1 and options.pages != "each":
        raise Reject(Reason.PAGES, f"it has {len(rasters):,}; give --pages each to pair them with the image's")

    def page(number: int, raster: Raster) -> Page:
        read = functools.partial(raster_values, raster, colours)
        return Page(number, raster.upright_size, 1, functools.partial(_image, read), raster.placement)

    return [page(number, raster) for number, raster in enumerate(rasters)]


def _image(read: Callable[[], MaskValues], window: Window | None) -> Image:
    """Always whole, since the tiles of a page share it."""
    with as_bad_mask():
        return Image().with_pixels(read()[..., None])


def values_of(page: Page) -> MaskValues:
    """Raises Reject."""
    return page.image(None).decoded()[..., 0]
