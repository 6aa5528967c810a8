"""The image of a row as a File."""

import posixpath

from xxhash import xxh3_64_intdigest

from shardwright.images.sniff import image_format
from shardwright.model.filenames import is_litter
from shardwright.model.found import File
from shardwright.sources.packed import file_in
from shardwright.storage.spans import Span
from shardwright.storage.spool import SpoolWriter

_EXTENSIONS = {"JPEG": "jpg", "JPEG2000": "jp2", "": "png"}


def row_name(written: str, file: str, number: int, data: bytes = b"") -> str:
    """The name that the row gives, as a relative path, or else one made of its file's name and its number."""
    parts = [part for part in written.replace("\\", "/").replace("\0", "").split("/") if part not in ("", ".")]
    if parts and not is_litter(parts[-1]):
        is_relative = ".." not in parts and not written.startswith("/") and ":" not in parts[0]
        return "/".join(parts) if is_relative else parts[-1]
    format = image_format(data)
    stem = posixpath.splitext(file)[0] if file.endswith((".parquet", ".csv", ".npy", ".npz")) else file
    return f"{stem}/{number - 1:06d}.{_EXTENSIONS.get(format, format.lower())}"


def spooled_file(name: str, data: bytes, spool: SpoolWriter, pixels: str = "") -> File:
    return file_in(name, Span.spooled(spool.add([data]), len(data)), pixels, content_stamp(data))


def content_stamp(data: bytes) -> int:
    return xxh3_64_intdigest(data) >> 1
