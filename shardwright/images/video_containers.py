"""What a video's container shows before anything is decoded: lengths that a cut file lacks, and checksums."""

import io
import re
import zlib
from collections.abc import Callable
from typing import IO

from shardwright.core import activity
from shardwright.core.rejects import Reason, Reject

_MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"skip", b"wide", b"uuid", b"sidx")
_ASF_OBJECTS = (b"\x30\x26\xb2\x75", b"\x36\x26\xb2\x75")  # the header and the data
_SEGMENT, _CLUSTER, _CRC_ELEMENT = 0x18538067, 0x1F43B675, b"\xbf\x84"
_BLOCK = 1 << 20


def cut_short() -> Reject:
    return Reject(Reason.TRUNCATED, "the video stops before its stated end")


def damaged() -> Reject:
    return Reject(Reason.DAMAGED, "a part of the video is corrupt or missing")


def check_container(file: IO[bytes], demuxer: str) -> None:
    """Raises Reject."""
    if check := _CHECKS.get(demuxer):
        check(file, file.seek(0, io.SEEK_END))
    file.seek(0)


def _read(file: IO[bytes], offset: int, length: int) -> bytes:
    file.seek(offset)
    return file.read(length)


def _check_mp4(file: IO[bytes], size: int) -> None:
    """Cameras append data of their own, which is no box. In a file of fragments, it would hide the later ones."""
    at, has_fragments = 0, False
    while at < size:
        head = _read(file, at, 16)
        length, kind = int.from_bytes(head[:4]), head[4:8]
        length = int.from_bytes(head[8:]) if length == 1 else length
        is_box = bool(re.fullmatch(rb"[ -~]{4}", kind))
        if kind in _MP4_BOXES and at + length > size:
            raise cut_short()
        if has_fragments and not (is_box and at + length <= size):
            raise damaged()
        if not is_box or length < 8:  # 0 stands for the rest of the file
            return
        at, has_fragments = at + length, has_fragments or kind == b"moof"


def _check_avi(file: IO[bytes], size: int) -> None:
    at = 0
    while (head := _read(file, at, 8)).startswith(b"RIFF") and head[4:] != b"\xff\xff\xff\xff":
        at += 8 + int.from_bytes(head[4:], "little")
        if at > size:
            raise cut_short()


def _check_asf(file: IO[bytes], size: int) -> None:
    at = 0
    for kind in _ASF_OBJECTS:
        head = _read(file, at, 24)
        at += int.from_bytes(head[16:], "little")
        if at > size or not head.startswith(kind):
            raise cut_short()


def _check_transport_stream(file: IO[bytes], size: int) -> None:
    """It states no length, but ends with a whole packet, which may have a time before it."""
    if (size % 188 and size % 192) or _read(file, size - 188, 1) != b"G":
        raise cut_short()


def _check_matroska(file: IO[bytes], size: int) -> None:
    """FFmpeg writes a checksum into each cluster of frames, and never compares it."""
    at, end = 0, size
    while at < end and (element := _element(_read(file, at, 12))):
        id, head_size, length = element
        at += head_size
        if at + length > size:
            raise cut_short()
        if id == _SEGMENT:
            end = at + length
            continue
        start = _read(file, at, 6)
        has_crc = id == _CLUSTER and length >= 6 and start.startswith(_CRC_ELEMENT)
        if has_crc and _crc(file, length - 6) != int.from_bytes(start[2:], "little"):
            raise damaged()
        at += length


def _element(head: bytes) -> tuple[int, int, int] | None:
    """Its id, and the lengths of its head and its content. None where a recorder has left that open."""
    id_size = 9 - head[0].bit_length()
    if id_size > 4 or len(head) <= id_size or not head[id_size]:
        return None
    length_size = 9 - head[id_size].bit_length()
    unknown = 2 ** (7 * length_size) - 1
    length = int.from_bytes(head[id_size : id_size + length_size]) & unknown
    return None if length == unknown else (int.from_bytes(head[:id_size]), id_size + length_size, length)


def _crc(file: IO[bytes], length: int) -> int:
    activity.working_on(activity.file_in_hand())
    crc = 0
    for start in range(0, length, _BLOCK):
        crc = zlib.crc32(file.read(min(_BLOCK, length - start)), crc)
    return crc


_CHECKS: dict[str, Callable[[IO[bytes], int], None]] = {
    "mov": _check_mp4,
    "avi": _check_avi,
    "asf": _check_asf,
    "mpegts": _check_transport_stream,
    "matroska": _check_matroska,
}
