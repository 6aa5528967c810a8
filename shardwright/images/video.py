"""Videos, through PyAV: each frame once and in order. FFmpeg passes much damage silently, so it is looked for here."""

import contextlib
import functools
import struct
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from shardwright.core import activity
from shardwright.core.errors import UsageError
from shardwright.core.rejects import Reason, Reject
from shardwright.images import library_settings
from shardwright.images.facts import TIME
from shardwright.images.limits import check_file_totals, check_pixel_count
from shardwright.images.raster import Raster
from shardwright.images.uint8 import Array, Scale, whole_scale
from shardwright.images.video_containers import check_container, cut_short, damaged
from shardwright.options.images import OWN, ImageOptions

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer
    from av.video.reformatter import VideoReformatter

NEEDS_EXTRA = "Videos need an extra: pip install 'shardwright[video]'."
_HDR_CURVES = (16, 18)  # PQ and HLG
_EIGHT_BITS = Scale(0, 255, np.asarray)
_EARLY = 1.0  # seconds before its stated end, from which a video counts as cut
# EXIF's numbers, by the signs of the four coefficients with which a display matrix turns and mirrors.
_ORIENTATIONS = {
    (1, 0, 0, 1): 1, (-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5, (0, 1, -1, 0): 6, (0, -1, -1, 0): 7, (0, -1, 1, 0): 8,
}  # fmt: skip


def frames(file: IO[bytes], demuxer: str, options: ImageOptions) -> Iterator[Raster]:
    """At least one. Raises Reject, also after the last.

    Naming the demuxer keeps FFmpeg from taking the file for a playlist, and opening what that lists.
    """
    try:
        import av
    except ImportError:
        raise UsageError(NEEDS_EXTRA) from None

    check_container(file, demuxer)
    with _guarded(), _demuxing(demuxer):
        container = av.open(file, "r", format=demuxer, metadata_errors="ignore")
    with container:
        stream = _video_stream(container, options)
        reformatter, start, count = av.video.reformatter.VideoReformatter(), None, 0
        for count, frame in enumerate(_decoded(container, stream, demuxer), 1):
            time = _time_of(frame, count - 1, stream)
            start = time if start is None else start
            yield _raster(frame, time - start, reformatter, options, is_lossy=stream.codec.lossy)
    if not count:
        raise Reject(Reason.TRUNCATED, "the video has no frames")


@contextlib.contextmanager
def _guarded() -> Iterator[None]:
    """A failure to read the file itself comes through as it was raised."""
    import av

    try:
        yield
    except MemoryError:
        raise
    except av.FFmpegError:
        raise damaged() from None


@contextlib.contextmanager
def _demuxing(demuxer: str) -> Iterator[None]:
    """Matroska's reader skips what it cannot parse, and says so only in FFmpeg's log."""
    with library_settings.ffmpeg_errors() as errors:
        yield
    if demuxer == "matroska" and (own := [text for _, name, text in errors if name.startswith(demuxer)]):
        raise cut_short() if "ended prematurely" in own[0] else damaged()


def _video_stream(container: "InputContainer", options: ImageOptions) -> "VideoStream":
    from av.stream import Disposition

    streams = [each for each in container.streams.video if not each.disposition & Disposition.attached_pic]
    if not streams:
        raise Reject(Reason.NOT_AN_IMAGE, "it holds no video")
    stream = max(streams, key=lambda each: each.width * each.height if each.codec_context else -1)
    if not stream.codec_context:
        raise Reject(Reason.UNSUPPORTED, "the video's codec is not supported; convert it to H.264")
    check_pixel_count(stream.width, stream.height, options.max_pixels)
    check_file_totals(-(-len(stream.index_entries) // options.page_step), 0, 0)
    # Each core has its own worker already, and with threads a decoder loses some of its errors.
    stream.codec_context.thread_count = 1
    stream.codec_context.options = {"err_detect": "crccheck+bitstream+buffer+explode"}
    return stream


def _decoded(container: "InputContainer", stream: "VideoStream", demuxer: str) -> Iterator["VideoFrame"]:
    for packet in _packets(container, stream, demuxer):
        activity.working_on(activity.file_in_hand())
        with _guarded():
            decoded = stream.decode(packet)
        for frame in decoded:
            if frame.is_corrupt:
                raise damaged()
            yield frame


def _packets(container: "InputContainer", stream: "VideoStream", demuxer: str) -> Iterator["Packet[Any] | None"]:
    """Those of the stream, and then None, which makes its decoder give up the frames that it holds back."""
    listed, count, end = len(stream.index_entries), 0, 0.0
    packets = container.demux()  # the stated duration is that of the longest stream, which may be the sound
    while True:
        with _guarded(), _demuxing(demuxer):
            packet = next(packets, None)
        if packet is None:
            break
        if (start := packet.dts if packet.pts is None else packet.pts) is not None and packet.time_base:
            end = max(end, float((start + (packet.duration or 0)) * packet.time_base))
        if packet.size and packet.stream.index == stream.index:
            if packet.is_corrupt:
                raise damaged()
            count += 1
            yield packet
    if count < listed:
        raise damaged()
    if end < _stated_end(container, stream, demuxer, is_indexed=count == listed):
        raise cut_short()
    yield None


def _stated_end(container: "InputContainer", stream: "VideoStream", demuxer: str, is_indexed: bool) -> float:
    """Less a margin, since not every file says how long its last frame lasts."""
    margin = max(_EARLY, 2 / float(stream.average_rate or 1))
    if demuxer == "avi":  # FFmpeg shortens its duration to fit the file, and without the index skips what is damaged
        return float(stream.frames * (stream.time_base or 0)) - (
            margin if is_indexed else 0.9 / float(stream.guessed_rate or 25)
        )
    if demuxer == "mov" or not container.duration:  # whose index lists every frame
        return 0
    return container.duration / 1e6 - margin


def _time_of(frame: "VideoFrame", number: int, stream: "VideoStream") -> float:
    stamp = frame.best_effort_timestamp
    if stamp is None or not stream.time_base:
        return number / float(stream.guessed_rate or 25)
    return float(stamp * stream.time_base)


def _raster(
    frame: "VideoFrame", time: float, reformatter: "VideoReformatter", options: ImageOptions, is_lossy: bool
) -> Raster:
    """Its colours are converted only if it is read."""
    layout, mode, bits = _layout(frame, options)
    return Raster(
        frame.width,
        frame.height,
        len(mode),
        functools.partial(_values, frame, layout, reformatter),
        mode,
        _EIGHT_BITS if bits == 8 else whole_scale(bits),
        _orientation(frame),
        facts={TIME: time},
        is_lossy=is_lossy and not frame.format.is_rgb and bits == 8,
    )


def _layout(frame: "VideoFrame", options: ImageOptions) -> tuple[str, str, int]:
    """What it is converted to: FFmpeg's name for that, Pillow's, and the bits of a value."""
    components = frame.format.components
    bits = max(each.bits for each in components)
    if frame.format.name.startswith("gray") and bits in (8, 9, 10, 12, 14, 16):
        return "gray" if bits == 8 else f"gray{bits}le", "L", bits
    if bits > 8 and options.dtype not in (None, "uint8", OWN):
        return "rgb48le", "RGB", 16
    if frame.color_trc in _HDR_CURVES:
        raise Reject(Reason.TOO_DEEP, "it is HDR video; give --dtype uint16 to keep its values, or convert it to SDR")
    return ("rgba", "RGBA", 8) if any(each.is_alpha for each in components) else ("rgb24", "RGB", 8)


def _values(frame: "VideoFrame", layout: str, reformatter: "VideoReformatter") -> Array:
    with _guarded():
        return np.atleast_3d(reformatter.reformat(frame, format=layout, threads=1).to_ndarray())


def _orientation(frame: "VideoFrame") -> int:
    from av.sidedata.sidedata import SideDataContainer

    # frame.side_data would tie the frame into a cycle, and keep it until the next garbage collection.
    if (matrix := SideDataContainer(frame).get("DISPLAYMATRIX")) is None:  # type: ignore[call-arg]
        return 1
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    upright = (a, 0, 0, d) if abs(a) >= abs(b) else (0, b, c, 0)
    return _ORIENTATIONS.get(tuple(np.sign(upright).tolist()), 1)
