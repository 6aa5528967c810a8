"""--split-group and --keep-columns from DICOM headers. No other value of a header is ever taken."""

import contextlib
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from shardwright.core import activity
from shardwright.core.dicom_tags import is_dicom_keyword
from shardwright.core.errors import ForbiddenFileError
from shardwright.core.filenames import DICOM_EXTENSIONS, IMAGE_EXTENSIONS, extension
from shardwright.core.listing import File, Labelled, LabelRow, ListingItem, Paired
from shardwright.core.rejects import Reject, Rejected
from shardwright.core.values import NO_VALUE
from shardwright.discovery.inputs import Inputs
from shardwright.images.dicom import tags_of
from shardwright.images.sniff import image_format, reject_unknown
from shardwright.options.build import BuildOptions
from shardwright.storage.remote import concurrently

_HEAD = 1 << 16
_PIXEL_DATA = b"\xe0\x7f\x10\x00"


def may_name_tags(options: BuildOptions) -> bool:
    return any(map(is_dicom_keyword, filter(None, (options.group_column, *options.keep_columns))))


def tag_images(found: Iterable[ListingItem], inputs: Inputs) -> Iterator[ListingItem]:
    """A header fills the cells that no label file has filled."""
    names = (inputs.options.group_column or "", *inputs.options.keep_columns)
    keywords = [name for name in names if is_dicom_keyword(name)]

    def tagged(image: File | Labelled) -> File | Labelled:
        file = image if isinstance(image, File) else image.file
        row = LabelRow(file.name, NO_VALUE, is_split_only=True) if isinstance(image, File) else image.row
        cells = (row.group, *(row.columns or [""] * (len(names) - 1)))
        is_wanted = any(not cell and name in keywords for name, cell in zip(names, cells, strict=True))
        try:
            if not is_wanted or not (tags := header_tags(file, keywords, inputs)):
                return image
        except Reject as reject:
            return Labelled(replace(file, fault=reject.of(file.name)), row)
        group, *columns = (cell or tags.get(name, "") for name, cell in zip(names, cells, strict=True))
        return Labelled(file, replace(row, group=group, columns=tuple(columns)))

    def of_item(item: ListingItem) -> ListingItem:
        if isinstance(item, Paired):
            return replace(item, image=tagged(item.image))
        return tagged(item) if isinstance(item, File | Labelled) else item

    yield from concurrently(of_item, found) if inputs.source.is_remote else map(of_item, found)


def header_tags(file: File, keywords: list[str], inputs: Inputs) -> dict[str, str]:
    """Empty for another kind of image. Raises Reject, which says more than that the image has no group."""
    source = inputs.source
    if file.fault or extension(file.name) in IMAGE_EXTENSIONS - DICOM_EXTENSIONS:
        return {}
    activity.working_on(source.root.path(file.name))
    head = b""
    with contextlib.suppress(ForbiddenFileError):  # the source has the words for that
        head = b"" if source.is_packed or not file.size else source.root.read_range(file.name, 0, _HEAD)[0]
    data = head if _PIXEL_DATA in head else next(source.read([file], inputs.options))
    if isinstance(data, Rejected):
        raise Reject(data.reason, data.detail)
    if not (format := image_format(data)):
        raise reject_unknown(data)
    return dict(zip(keywords, tags_of(data, keywords), strict=True)) if format == "DICOM" else {}
