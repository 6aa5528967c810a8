"""Volumes and videos for the tests, written by nibabel and by FFmpeg's own muxers."""

import io
from fractions import Fraction

import av
import nibabel
import numpy as np

# Unequal sides and spacings, so that no exchange of axes goes unseen.
LPS = np.array([[-0.5, 0, 0, 30], [0, -0.75, 0, 20], [0, 0, 2.5, -10], [0, 0, 0, 1]])
CODECS = {"mp4": "libx264", "mov": "libx264", "mkv": "libx264", "webm": "libvpx", "avi": "mpeg4", "ts": "libx264"}


def scan(seed=0, slices=5, height=12, width=16):
    """By slice, row and column, as its records should be."""
    return np.random.default_rng(seed).integers(-1000, 1500, (slices, height, width)).astype(np.int16)


def organs(values):
    """A mask that can be told from its scan."""
    return np.digitize(values, [0, 900]).astype(np.uint8)


def volume(slices, axes="LPS", affine=LPS):
    """The same anatomy whichever way `axes` store it."""
    image = nibabel.Nifti1Image(np.moveaxis(slices, (0, 2), (2, 0)), affine, dtype=slices.dtype)
    codes = nibabel.orientations.axcodes2ornt
    return image.as_reoriented(nibabel.orientations.ornt_transform(codes("LPS"), codes(axes)))


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(image, path)
    return path


def frame(number, size=(64, 48), seed=0):
    """Its top left corner is red, and the grey of its lower half tells its number."""
    width, height = size
    pixels = np.random.default_rng([seed, number]).integers(96, 160, (height, width, 3)).astype(np.uint8)
    pixels[: height // 3, : width // 4] = 200, 30, 30
    pixels[height // 2 :] = 20 + 5 * (number % 45)
    return pixels


def number_of(pixels):
    return round((float(pixels[-8:].mean()) - 20) / 5)


def video(ending="mp4", frames=12, seed=0, *, codec="", layout="yuv420p", times=(), sound=0, prepare=None, **muxing):
    """At 10 frames a second, unless `times` are given in milliseconds. `sound` lasts so many seconds."""
    file = io.BytesIO()
    file.name = f"video.{ending}"
    with av.open(file, "w", options=muxing) as container:
        stream = container.add_stream(codec or CODECS[ending], rate=10, width=64, height=48, pix_fmt=layout)
        stream.codec_context.gop_size, stream.codec_context.thread_count = 8, 1
        stream.codec_context.time_base = Fraction(1, 1000 if times else 10)
        if stream.codec.name == "mpeg4":
            stream.codec_context.qmax = 3
        if prepare:
            prepare(stream)
        if sound:
            container.mux(_silence(container.add_stream("aac", rate=8000, layout="mono"), sound))
        for number, pixels in enumerate(_pixels(frames, seed)):
            made = pixels if isinstance(pixels, av.VideoFrame) else av.VideoFrame.from_ndarray(pixels)
            made.pts, made.time_base = times[number] if times else number, stream.codec_context.time_base
            container.mux(stream.encode(made))
        container.mux(stream.encode())
    return file.getvalue()


def _pixels(frames, seed):
    return [frame(number, seed=seed) for number in range(frames)] if isinstance(frames, int) else frames


def _silence(stream, seconds):
    samples = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds), np.float32), format="fltp", layout="mono")
    samples.sample_rate, samples.pts = 8000, 0
    return stream.encode(samples) + stream.encode()
