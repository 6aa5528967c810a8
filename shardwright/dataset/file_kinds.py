"""Says what a file is, where a shard was expected."""

import contextlib
import re

from shardwright.containers.base import CONTAINERS
from shardwright.containers.compression import decompressing, detect_compression
from shardwright.containers.framing import BrokenStream, starts_with_frame
from shardwright.images.sniff import image_format
from shardwright.storage import Folder

_HEAD = 512
_TEXT_START = rb"(?:\xef\xbb\xbf)?\s*"
_DOWNLOAD, _UNPACK = "It may be from a failed download: fetch it again", "Unpack it first"
_BUILD = "To make records of it, use shardwright build"
_KINDS = (
    (rb"version https://git-lfs", "a Git LFS pointer", "Run git lfs pull"),
    (rb"(?:\.\./)*(?:\.git)?/annex/objects/", "a git-annex pointer", "Run git annex get"),
    (
        _TEXT_START + rb"(?:<\?xml[^>]*>\s*)?<(?i:!doctype html|html|head|body|meta|script|title|!--)",
        "an HTML page",
        _DOWNLOAD,
    ),
    (_TEXT_START + rb"<[?A-Za-z][\w:-]+[\s>]", "an XML page", _DOWNLOAD),
    (rb"PK(?:\x03\x04|\x05\x06|\x07\x08)", "a zip archive", _UNPACK),
    (rb".{257}ustar", "a tar archive", _UNPACK),
    (rb"7z\xbc\xaf\x27\x1c", "a 7z archive", _UNPACK),
    (rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    (rb"BZh[1-9](?:1AY&SY|\x17rE8P)", "a bzip2 file", _UNPACK),
    (rb"\xfd7zXZ\0", "an xz file", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "a Zstandard file", _UNPACK),
    (rb"\x04\x22\x4d\x18", "an LZ4 file", _UNPACK),
    (rb"PAR1", "a Parquet file", _BUILD),
    (rb"\x93NUMPY", "a NumPy array", _BUILD),
    (rb"ARROW1", "an Arrow file", ""),
    (rb"\x89HDF\r\n", "an HDF5 file", ""),
    (rb"SQLite format 3", "an SQLite database", ""),
    (rb"Obj\x01", "an Avro file", ""),
    (rb"%PDF-", "a PDF document", ""),
    (rb"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "a Riegeli or ArrayRecord file", ""),
    (_TEXT_START + rb'(?:\[\s*)*\{\s*"', "JSON text", ""),
)


def other_kind(folder: Folder, name: str, has_no_records: bool = False, format: str = "tfrecord") -> str:
    """A sentence without its full stop, or "" if the file may be of this format, even a damaged one.

    Damage can look like text or zeros, so those are named only once the file is known to hold no record.
    """
    with folder.open(name) as file:
        head = file.read(_HEAD)
    if starts_with_frame(head):
        return ""
    kind, hint = _kind(head, has_no_records)
    if not kind and (compression := detect_compression(head)) != "none":
        with folder.open(name) as file, contextlib.suppress(BrokenStream):
            inner = decompressing(file, compression).read(_HEAD)
            kind, hint = ("", "") if starts_with_frame(inner) else _kind(inner, has_no_records)
            if not kind and inner.startswith(b"\x1f\x8b\x08"):
                kind, hint = "a gzip file", "It was compressed twice: unpack it once"
        kind = kind and f"{kind} in {compression}"
    wanted = CONTAINERS[format].file_kind
    return (
        f"it is {kind}, not {wanted}. {hint or 'Check the path'}"
        if kind and not kind.endswith(wanted[2:].strip())
        else ""
    )


def placeholder_kind(head: bytes) -> str:
    """For a file of any sort: the pointer, page or archive that stands in its place, or ""."""
    kind, hint = _kind(head[:_HEAD], False)
    return f"it is {kind}. {hint}" if hint else ""


def _kind(head: bytes, has_no_records: bool) -> tuple[str, str]:
    for signature, kind, hint in _KINDS:
        if re.match(signature, head, re.DOTALL):
            return kind, hint
    if format := image_format(head):
        return f"an image ({format})", "To make records of images, use shardwright build"
    if has_no_records and head and not head.strip(b"\0"):
        return "a file that starts with nothing but zeros", _DOWNLOAD
    if has_no_records and re.fullmatch(rb"[\s -~]+", head):
        return "plain text", ""
    return "", ""
