"""Frames of videos that FFmpeg's own muxers wrote, sound and spoiled."""

import gc
import io

import av
import numpy as np
import pytest

from shardwright.core.rejects import Reason, Reject
from shardwright.images.load import ImageLoader
from shardwright.options.images import ImageOptions
from tests.volumes import CODECS, frame, number_of, video

LOSSLESS = {"codec": "ffv1", "layout": "bgr0"}


def read(data, **options):
    opened = ImageLoader(ImageOptions(pages="each", **options)).open(data)
    images = [page.image(None) for page in opened.pages()]
    opened.finish()
    return images


@pytest.mark.parametrize(
    ("ending", "settings"),
    [
        *((ending, {}) for ending in CODECS),
        *((ending, {"sound": 4}) for ending in ("mp4", "mkv", "ts")),  # which outlasts the picture
        ("mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("mkv", {"live": "1"}),
        ("m2ts", {"codec": "libx264"}),
        ("flv", {"codec": "libx264"}),
        ("avi", {"codec": "mjpeg", "layout": "yuvj420p"}),
        ("wmv", {"codec": "wmv2"}),
        ("mpg", {"codec": "mpeg2video"}),
    ],
)
def test_each_frame_comes_once_with_its_time(ending, settings):
    images = read(video(ending, **settings))
    assert [number_of(image.pixels) for image in images] == list(range(12))
    assert [image.facts["frame/time"] for image in images] == pytest.approx(np.arange(12) / 10)


@pytest.mark.parametrize("ending", ["mp4", "mkv"])
def test_a_variable_rate_keeps_its_times(ending):
    times = [0, 40, 80, 2500, 2540, 9000]
    images = read(video(ending, 6, times=times))
    assert [round(image.facts["frame/time"] * 1000) for image in images] == times


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_frames_are_upright(degrees, is_mirrored):
    data = video("mov", 1, codec="png", layout="rgb24", prepare=lambda s: s.set_display_rotation(degrees, is_mirrored))
    shown = np.rot90(frame(0), degrees // 90)
    assert np.array_equal(read(data)[0].pixels, shown[:, ::-1] if is_mirrored else shown)


@pytest.mark.parametrize(("matrix", "code"), [("ITU601", 5), ("ITU709", 1)])
@pytest.mark.parametrize("span", [1, 2])
def test_colours_follow_the_stated_matrix_and_range(matrix, code, span):
    colour = av.VideoFrame.from_ndarray(np.full((48, 64, 3), (30, 200, 60), np.uint8))
    stored = colour.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range=span)

    def prepare(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = code, span

    assert read(video("mp4", [stored], prepare=prepare))[0].pixels[9, 9].tolist() == pytest.approx([30, 200, 60], abs=4)


def test_lossless_frames_stay_exact_and_are_not_stored_as_jpeg():
    (image,) = read(video("mkv", 1, **LOSSLESS))
    assert np.array_equal(image.pixels, frame(0)) and image.format != "jpeg" == read(video())[0].format


def test_deep_grey_keeps_its_values():
    values = np.random.default_rng(0).integers(500, 4000, (48, 64)).astype(np.uint16)
    data = video("mkv", [av.VideoFrame.from_ndarray(values, "gray16le")], codec="ffv1", layout="gray16le")
    assert np.array_equal(read(data, dtype="uint16", channels=1)[0].pixels[..., 0], values)
    with pytest.raises(Reject, match="too deep"):
        read(data)


def test_hdr_is_not_passed_off_as_a_picture():
    data = video("mkv", 2, layout="yuv420p10le", prepare=lambda stream: setattr(stream.codec_context, "color_trc", 16))
    with pytest.raises(Reject, match="HDR"):
        read(data)
    assert read(data, dtype="uint16")[0].dtype == "uint16"


@pytest.mark.parametrize("ending", CODECS)
def test_a_cut_anywhere_is_a_reject(ending):
    data = video(ending, 24)
    for at in np.random.default_rng(0).integers(1, len(data) // 2, 8) * 2 + 1:
        for spoiled in (data[:at], data[: at // 2].ljust(len(data), b"\0")):
            with pytest.raises(Reject):
                read(spoiled)


@pytest.mark.parametrize("ending", ["mkv", "webm", "avi"])
def test_a_cut_between_two_frames_is_a_reject(ending):
    data = video(ending, 24)
    with av.open(io.BytesIO(data)) as container:
        places = [packet.pos for packet in container.demux() if packet.size]
    for at in places[1::4] + places[-1:]:
        with pytest.raises(Reject) as raised:
            read(data[:at])
        assert raised.value.reason is Reason.TRUNCATED


@pytest.mark.parametrize("ending", ["mp4", "mkv", "avi", "ts"])
def test_wrong_bytes_in_the_middle_are_a_reject(ending):
    data = video(ending, 40)
    with av.open(io.BytesIO(data)) as container:
        at = [packet.pos for packet in container.demux() if packet.is_keyframe][2] + 40
    with pytest.raises(Reject) as raised:
        read(data[:at] + np.random.default_rng(0).bytes(200) + data[at + 200 :])
    assert raised.value.reason is Reason.DAMAGED


def test_a_cluster_that_the_demuxer_skips_is_a_reject():
    data = video("webm", 40, cluster_time_limit="500")
    at = data.index(b"\x1f\x43\xb6\x75", len(data) // 3)
    for _ in range(2):  # FFmpeg's log leaves out a message that repeats
        with pytest.raises(Reject, match="corrupt or missing"):
            read(data[:at] + bytes(8) + data[at + 8 :])
    assert av.logging.get_level() is None


def test_what_a_camera_appends_is_no_damage():
    assert len(read(video() + b"\x7f\x00\x01\x02SEFT and more")) == 12


def test_a_playlist_is_not_followed(tmp_path):
    (tmp_path / "other.mp4").write_bytes(video())
    with pytest.raises(Reject, match="not an image"):
        read(io.BytesIO(f"ffconcat version 1.0\nfile {tmp_path}/other.mp4\n".encode()))


def test_frames_are_let_go_without_a_garbage_collection():
    def alive():
        return sum(type(each) is av.VideoFrame for each in gc.get_objects())

    pages = ImageLoader(ImageOptions(pages="each")).open(video(frames=40)).pages()
    gc.collect()
    gc.disable()
    try:
        before = alive()
        for page in pages:
            page.image(None)
        assert alive() - before < 5
    finally:
        gc.enable()


def test_a_failing_disk_is_no_reject():
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > 40_000 and size > 100:
                raise OSError(5, "Input/output error")
            return super().read(size)

    with pytest.raises(OSError, match="Input/output"):
        read(Failing(video("ts", 120)))
