"""Which directories of a TIFF make up each of its pages. Others are channels, rows, previews or masks."""

import html
import json
import math
import re
from itertools import islice, pairwise
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from shardwright.core.rejects import Reason, Reject
from shardwright.images.facts import PLANE_T, PLANE_Z, Facts, spacing_facts
from shardwright.images.limits import check_page_count
from shardwright.images.raster import several_pages
from shardwright.options.images import ImageOptions

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

_REDUCED, _MASK = 0b001, 0b100  # of a directory's subfile type
_MOST_PREVIEWS = 1000  # directories that may be previews and masks of one page
_FEW_BANDS = 16  # no picture is as narrow as this
_MILLIMETRES = {"m": 1e3, "cm": 10, "mm": 1, "µm": 1e-3, "μm": 1e-3, "um": 1e-3, "nm": 1e-6, "Å": 1e-7}


class Page(NamedTuple):
    directories: list["TiffPage"]  # one for each channel, as OME-TIFF and ImageJ keep them
    are_rows: bool = False  # each holds one row instead, with a line for each pixel
    mask: "TiffPage | None" = None  # 0 where the page has no data
    facts: Facts = MappingProxyType({})


def pages_of(file: "TiffFile", options: ImageOptions) -> list[Page]:
    """Raises Reject."""
    if not file.pages:
        raise Reject(Reason.TRUNCATED, "the TIFF stops before its first page")
    check_page_count(count := len(file.pages))  # which parses none of them
    if options.pages != "first":
        _check_complete(file, count)
    found = _directories(file, options)
    if len(found) > 1 and (file.is_ome or file.is_imagej):
        pages = _of_microscope(file, found)
    else:
        pages = _of_array(found, options) or _one_by_one(found)
    if len(found) == 1 and file.is_ome:
        pages = [pages[0]._replace(facts={PLANE_Z: 0, PLANE_T: 0, **_ome_spacing(file, 0)})]
    pages = [page for page in pages if not page.directories[0].subfiletype & (_REDUCED | _MASK)] or pages[:1]
    pages = [page for page in pages if not _is_smaller_copy(page.directories[0], pages[0].directories[0])]
    return pages[:1] if options.pages == "first" else pages


def _directories(file: "TiffFile", options: ImageOptions) -> list["TiffPage"]:
    """Parsing thousands takes seconds, which a plain stack is spared unless its pages are wanted."""
    count = len(file.pages)
    may_have_bands = file.is_ome or file.is_imagej or "C" in _array_axes(file.pages.first, count, options)[1]
    if count > _MOST_PREVIEWS and not may_have_bands and options.pages in (None, "first"):
        if not options.pages:
            raise several_pages(count)
        count = _MOST_PREVIEWS
    return [page.aspage() for page in islice(file.pages, count)]


def _check_complete(file: "TiffFile", count: int) -> None:
    """tifffile ends the list of pages where the file ends."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if any(file.filehandle.read(file.tiff.offsetsize)):
        raise Reject(Reason.TRUNCATED, f"the TIFF stops after page {count}; for the first alone, give --pages first")
    if file.is_imagej and (stated := (file.imagej_metadata or {}).get("images", 1)) > count:
        raise Reject(Reason.PAGES, f"it lists {count} of its {stated} images; save it as OME-TIFF or BigTIFF")
    if '"truncated": true' in (file.pages.first.shaped_description or ""):
        raise Reject(Reason.PAGES, "it lists only the first of its pages; save it without truncate=True")


def _one_by_one(found: list["TiffPage"]) -> list[Page]:
    pages = [Page([page]) for page in found]
    for number, (page, after) in enumerate(pairwise(found)):
        if after.subfiletype == _MASK and after.shape == (page.imagelength, page.imagewidth):
            pages[number] = Page([page], mask=after)
    return pages


def _of_microscope(file: "TiffFile", found: list["TiffPage"]) -> list[Page]:
    pages, by_offset = [], {page.offset: page for page in found}
    for number, series in enumerate(file.series):
        if any(page is None for page in series.pages):
            raise Reject(Reason.UNSUPPORTED, "an OME-TIFF whose planes lie in several files; join them into one")
        outer = [(axis, side) for axis, side in zip(series.axes, series.shape, strict=True) if axis not in "YXS"]
        own = _with_channels([by_offset[page.offset] for page in series.pages if page], outer)
        pages += _with_planes(own, outer, _ome_spacing(file, number)) if file.is_ome else own
    return pages


def _with_planes(pages: list[Page], outer: list[tuple[str, int]], spacing: Facts) -> list[Page]:
    """Each gets its Z and its T."""
    sides = {axis: side for axis, side in outer if axis != "C"}
    if math.prod(sides.values()) != len(pages):
        return pages
    places = (dict(zip(sides, place, strict=True)) for place in np.ndindex(*sides.values()))
    return [
        page._replace(facts={PLANE_Z: place.get("Z", 0), PLANE_T: place.get("T", 0), **spacing})
        for page, place in zip(pages, places, strict=True)
    ]


def _ome_spacing(file: "TiffFile", series: int) -> Facts:
    tags = re.findall(r"<(?:\w+:)?Pixels\s[^>]*>", file.ome_metadata or "")[series : series + 1]
    stated = dict(re.findall(r"""(\w+)\s*=\s*["']([^"']*)""", html.unescape("".join(tags))))
    try:
        sizes = [
            float(stated[f"PhysicalSize{axis}"]) * _MILLIMETRES[stated.get(f"PhysicalSize{axis}Unit", "µm")]
            for axis in "XY"
        ]
    except (KeyError, ValueError):
        return {}
    return spacing_facts(*sizes)


def _with_channels(planes: list["TiffPage"], outer: list[tuple[str, int]]) -> list[Page]:
    """`outer` has the name and the length of each axis that the planes are ordered by."""
    axes, sides = [axis for axis, _ in outer], [side for _, side in outer]
    if "C" not in axes or math.prod(sides) != len(planes):
        return [Page([plane]) for plane in planes]
    numbers = np.moveaxis(np.arange(len(planes)).reshape(sides), axes.index("C"), -1)
    return [Page([planes[at] for at in row]) for row in numbers.reshape(-1, numbers.shape[-1])]


def _of_array(found: list["TiffPage"], options: ImageOptions) -> list[Page]:
    """Empty unless the file is one array from tifffile, which makes a directory of the last two axes of any."""
    shape, axes = _array_axes(found[0], len(found), options)
    if not axes or any(page.shaped != found[0].shaped for page in found):
        return []
    if axes.endswith("YX"):
        return _with_channels(found, list(zip(axes[:-2], shape[:-2], strict=True)))
    if axes[-3:-1] == "YX":
        return [Page(found[top : top + shape[-3]], are_rows=True) for top in range(0, len(found), shape[-3])]
    raise Reject(Reason.UNSUPPORTED, f"a TIFF whose axes are {axes}; save it with Y and X beside each other")


def _array_axes(first: "TiffPage", count: int, options: ImageOptions) -> tuple[list[int], str]:
    """The length and the letter of each axis, if the stated shape is that of all `count` directories."""
    shape, axes = _stated_shape(first)
    if count == 1 or len(shape) < 3 or shape[-2:] != list(first.shape) or math.prod(shape[:-2]) != count:
        return [], ""
    if len(axes) != len(shape) or not {"Y", "X"} <= set(axes):
        axes = _likely_axes(shape, options)
    return shape, axes.replace("S", "C")


def _stated_shape(page: "TiffPage") -> tuple[list[int], str]:
    try:
        description = json.loads(page.shaped_description or "")
        shape, axes = list(map(int, description["shape"])), str(description.get("axes") or "").upper()
    except (ValueError, KeyError, TypeError):
        return [], ""
    if shape[-1:] == [1] and page.imagewidth > 1:  # one band
        return shape[:-1], axes[:-1] or "Z" * (len(shape) - 3) + "YX"
    return shape, axes


def _likely_axes(shape: list[int], options: ImageOptions) -> str:
    """Flags that ask for bands make one image of three axes. Without them, only a very short last axis is bands."""
    outer, (first, middle, last) = "Z" * (len(shape) - 3), shape[-3:]
    is_one_image = options.pages == "bands" or (options.bands and not options.pages)
    if last <= _FEW_BANDS and last < min(first, middle):
        return f"{outer}YXC"
    if is_one_image and not outer:
        return "CYX" if first == middle == last or has_bands_first((first, middle, last)) else "YXC"
    return f"{outer}ZYX"


def has_bands_first(shape: tuple[int, ...]) -> bool:
    """Of three axes, the bands are the one beside a square, and else the shorter end."""
    first, middle, last = shape
    return first != middle and (middle == last or first < last)


def _is_smaller_copy(page: "TiffPage", first: "TiffPage") -> bool:
    """A thumbnail or a level of a pyramid, which not every writer marks as such."""
    shrink = first.imagewidth / max(1, page.imagewidth)
    return shrink >= 1.9 and abs(first.imagelength / shrink - page.imagelength) <= 1 + 0.01 * page.imagelength
