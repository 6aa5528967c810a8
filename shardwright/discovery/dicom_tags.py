"""--split-group and --keep-columns from DICOM headers. No other value of a header is ever taken."""

import contextlib
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from shardwright.core import activity
from shardwright.core.dicom_tags import is_dicom_keyword
from shardwright.core.errors import ForbiddenFileError
from shardwright.core.filenames import DICOM_EXTENSIONS, IMAGE_EXTENSIONS, extension, is_video
from shardwright.core.listing import FIELD_PREFIX, File, ListingItem, Row, as_row, field_columns
from shardwright.core.rejects import Reject, Rejected
from shardwright.core.vocabulary import plain_name
from shardwright.discovery.inputs import Inputs
from shardwright.images.dicom import tags_of
from shardwright.images.sniff import image_format, reject_unknown
from shardwright.options.build import BuildOptions
from shardwright.storage.remote import concurrently

_HEAD = 1 << 16
_PIXEL_DATA = b"\xe0\x7f\x10\x00"


def named_tags(options: BuildOptions) -> list[str]:
    return list(filter(is_dicom_keyword, options.field_flags))


def key_tags(options: BuildOptions) -> list[str]:
    """Those that a table is joined on."""
    return [field for _, field in options.table_keys if field not in options.input_wildcards]


def tag_images(found: Iterable[ListingItem], inputs: Inputs) -> Iterator[ListingItem]:
    """A header fills the fields that no label file has filled."""
    return _with_tags(found, inputs, named_tags(inputs.options))


def read_keys(found: Iterable[ListingItem], inputs: Inputs) -> Iterator[ListingItem]:
    """Before the join."""
    return _with_tags(found, inputs, key_tags(inputs.options))


def _with_tags(found: Iterable[ListingItem], inputs: Inputs, keywords: list[str]) -> Iterator[ListingItem]:
    def tagged(item: ListingItem) -> ListingItem:
        if not isinstance(item, File | Row):
            return item
        row = as_row(item)
        if not (wanted := [name for name in keywords if not row.columns.get(FIELD_PREFIX + name)]):
            return item
        try:
            fields = header_tags(row.file, wanted, inputs) or _columns_spelled_alike(row, wanted)
        except Reject as reject:
            return replace(row, file=replace(row.file, fault=reject.of(row.name)))
        return row.with_columns(field_columns(fields)) if fields else item

    yield from concurrently(tagged, found) if inputs.source.is_remote else map(tagged, found)


def _columns_spelled_alike(row: Row, keywords: list[str]) -> dict[str, str]:
    """Of an image that is no DICOM file, Modality can only mean the column modality."""
    fields = {
        name.removeprefix(FIELD_PREFIX): cell for name, cell in row.columns.items() if name.startswith(FIELD_PREFIX)
    }
    own = {plain_name(name): cell for name, cell in fields.items() if name not in keywords}
    return {name: own[plain_name(name)] for name in keywords if plain_name(name) in own}


def header_tags(file: File, keywords: list[str], inputs: Inputs) -> dict[str, str]:
    """Empty for another kind of image. Raises Reject, which says more than that the image has no group."""
    source = inputs.source
    file = source.first_file(file)
    if file.fault or extension(file.name) in IMAGE_EXTENSIONS - DICOM_EXTENSIONS or is_video(file.name):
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
