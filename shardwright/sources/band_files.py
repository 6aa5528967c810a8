"""Images whose bands each have a file. They are read as one TIFF or NIfTI file, and go on as any other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from shardwright.core.hashing import hash64
from shardwright.core.listing import File, ListingItem
from shardwright.core.rejects import Reason, Reject, Rejected
from shardwright.core.traced_file import input_number
from shardwright.images import nifti, tiff
from shardwright.images.facts import Placement
from shardwright.images.image import Pixels
from shardwright.images.load import ImageLoader
from shardwright.images.resize import plan_size
from shardwright.options.build import BuildOptions
from shardwright.options.images import ALL, OWN, ImageOptions
from shardwright.sources.base import Branch, Source
from shardwright.sources.contents import InputContents
from shardwright.storage.base import content_version

_MARK = "\0bands"  # in a File's place, where no name can be it


def joined_file(name: str, files: Mapping[str, File]) -> File:
    """It stands for the files of these bands, in their order, and holds them in its place."""
    first = next(iter(files.values()))
    place: list[str | int] = [input_number(first), _MARK]
    for band, file in files.items():
        place += (band, file.name, file.size, file.stamp, len(file.place), *file.place)
    versions = [(band, file.size, content_version(file.stamp)) for band, file in files.items()]
    size, stamp = sum(file.size for file in files.values()), hash64(0, "bands", repr(versions))
    return replace(first, name=name, size=size, stamp=stamp >> 1, place=tuple(place))


def files_of(file: File) -> dict[str, File]:
    """By their bands. Empty for a plain file."""
    files = {}
    rest: Any = iter(file.place[2:] if file.place[1:2] == (_MARK,) else ())
    for band in rest:
        name, size, stamp, length = islice(rest, 4)
        files[band] = File(name, size, stamp, tuple(islice(rest, length)))
    return files


@dataclass(frozen=True)
class BandSource(Source):
    """It lists the files as `files` does. They are joined afterwards, since they may lie in different folders."""

    files: Source

    @classmethod
    def recognise(cls, contents: InputContents, options: BuildOptions) -> None:
        """Any source of files becomes one where its pattern has {band}."""

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[ListingItem | Branch]:
        return self.files.list(branch, to_the_bottom=to_the_bottom)

    def read(self, files: Sequence[File], options: ImageOptions) -> Iterator[bytes | Rejected]:
        parts = [files_of(file) for file in files]
        wanted = [each for file, own in zip(files, parts, strict=True) for each in own.values() or [file]]
        fetched = self.files.read(wanted, options)
        for file, own in zip(files, parts, strict=True):
            if not own:
                yield next(fetched)
                continue
            try:
                yield _stacked({band: next(fetched) for band in own}, self.root.path(file.name), options)
            except Reject as reject:
                yield reject.of(file.name)

    def checksums(self, files: Sequence[File], options: ImageOptions) -> Iterator[object]:
        return self.files.checksums(list(map(self.first_file, files)), options)

    def first_file(self, file: File) -> File:
        return next(iter(files_of(file).values()), file)

    def preparations(self) -> Sequence[Branch]:
        return self.files.preparations()

    def prepare(self, branch: Branch) -> None:
        self.files.prepare(branch)

    @property
    def is_packed(self) -> bool:
        return self.files.is_packed

    @property
    def is_remote(self) -> bool:
        return self.files.is_remote

    @property
    def inputs(self) -> Sequence[tuple[str, Source]]:
        return self.files.inputs

    @property
    def names(self) -> Sequence[str]:
        return self.files.names

    def __str__(self) -> str:
        return str(self.files)


class Band(NamedTuple):
    values: Pixels  # by page, row and column
    nodata: tuple[float, ...]
    placements: Sequence[Placement] = ()  # of the slices of a volume

    def __str__(self) -> str:
        pages, height, width = self.values.shape
        return f"{width}x{height}" if pages == 1 else f"{pages:,} pages of {width}x{height}"


def read_band(data: bytes, path: str, options: ImageOptions) -> Band:
    """In its file's own values. Raises Reject."""
    white_is_zero = options.white_is_zero if options.dtype else "invert"
    own = options.changed(dtype=OWN, bands=ALL, white_is_zero=white_is_zero, page_step=1)
    own = own.changed(channels=3, value_range=None, nodata=None, resize=None, tile=None)
    file, pages, nodata = ImageLoader(own, may_reduce=False).open(data, path), list[Pixels](), set[float]()
    placements = []
    for page in file.pages():
        if page.placement and page.placement.is_reoriented:
            placements.append(page.placement)
        pixels = (image := page.image(None)).decoded()
        if image.depth > 1 and not (pixels == pixels[..., :1]).all():
            raise Reject(Reason.UNSUPPORTED, f"it has {image.depth} bands of its own, and is not grey")
        if pages and pages[0].shape != pixels.shape[:2]:
            raise Reject(Reason.UNSUPPORTED, "its pages differ in size")
        pages.append(pixels[..., 0])
        nodata.update(image.nodata)
        _check_size(*image.size, len(pages), options)
    file.finish()
    return Band(np.stack(pages), tuple(nodata), placements)


def _check_size(width: int, height: int, planes: int, options: ImageOptions) -> None:
    """All of an image's bands and pages are in memory at once."""
    plan_size(width, height * planes, 1, options.changed(resize=None, max_pixels=4 * options.max_pixels))


def _stacked(files: Mapping[str, bytes | Rejected], path: str, options: ImageOptions) -> bytes:
    """Raises Reject."""
    bands: dict[str, Band] = {}
    for name, data in files.items():
        try:
            if isinstance(data, Rejected):
                raise Reject(data.reason, data.detail)
            bands[name] = band = read_band(data, path, options)
        except Reject as reject:
            raise Reject(reject.reason, f"in its band {name}: {reject.detail}".removesuffix(": ")) from None
        first_name, first = next(iter(bands.items()))
        if band.values.shape != first.values.shape:
            detail = f"its band {first_name} is {first}, and {name} is {band}; give --bands with those of one size"
            raise Reject(Reason.BANDS, detail)
        if not _lie_alike(first, band):
            raise Reject(Reason.WRONG_SIZE, f"its bands {first_name} and {name} lie in different places; resample one")
        pages, height, width = band.values.shape
        _check_size(width, height, pages * len(files), options)
    if len(types := sorted({band.values.dtype.name for band in bands.values()})) > 1 and not options.dtype:
        raise Reject(Reason.TOO_DEEP, f"its bands are {' and '.join(types)}; give --dtype to keep their values")
    if len(nodata := {value for band in bands.values() for value in band.nodata}) > 1:
        raise Reject(Reason.UNSUPPORTED, "its bands mark their gaps with different values")
    values = np.stack([band.values for band in bands.values()], axis=-1)
    if first.placements:  # which its mask is compared with
        return nifti.encode(values, first.placements)
    return tiff.encode(values, min(nodata, default=None))


def _lie_alike(one: Band, other: Band) -> bool:
    if len(one.placements) != len(other.placements):
        return False
    return not any(map(Placement.distance_to, one.placements, other.placements))
