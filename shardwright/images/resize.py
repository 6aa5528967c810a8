"""The five ways to fit a picture to a size."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
import PIL.Image

from shardwright.core.geometry import Geometry, Size
from shardwright.core.rejects import Reason, Reject
from shardwright.images.image import TENSORFLOW_LIMIT, Image, Pixels
from shardwright.images.limits import LARGE, out_of_memory, require, strips
from shardwright.images.pillow import to_array, to_image
from shardwright.options.images import MOST_BANDS, ImageOptions

try:
    import cykooz_resizer as fast
except ImportError:  # it has no wheel for Linux on ARM
    fast = None  # type: ignore[assignment, unused-ignore]

_LONGEST_SIDE = 32766  # OpenCV's limit; JPEG's is twice that
SMALLEST_REDUCED_SIDE = 16  # below it, two of the decoder's scales can give one size


class Crop(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    def within(self, width: int, height: int) -> tuple[float, float, float, float]:
        """Its edges, as Pillow takes them."""
        return self.left, self.top, min(self.left + self.width, width), min(self.top + self.height, height)


def _scaled_inside(size: Size, target: Size) -> Size:
    scale = min(target[0] / size[0], target[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def fitted_size(size: Size, target: Size, fit: str) -> Size:
    if fit != "inside":
        return target
    return size if size[0] <= target[0] and size[1] <= target[1] else _scaled_inside(size, target)


def largest_reduction(size: Size, target: Size, fit: str) -> int:
    """How many times smaller a JPEG can be decoded, and still not need enlarging."""
    if fit == "crop-or-pad":
        return 1
    shrink = (max if fit in ("pad", "inside") else min)(size[0] / target[0], size[1] / target[1])
    return next((n for n in (8, 4, 2) if n <= shrink and min(size) >= n * SMALLEST_REDUCED_SIDE), 1)


class _Placement(NamedTuple):
    """A part of the source is scaled, and laid on a black canvas."""

    corner: tuple[float, float]  # of the part, in the source
    part: tuple[float, float]
    scaled: Size
    margin: Size  # left of it and above it on the canvas
    canvas: Size


def _place(size: Size, target: Size, fit: str) -> _Placement:
    """Margins and whole-pixel cuts are rounded as `tf.image.resize_with_crop_or_pad` rounds them."""
    width, height = size
    canvas = fitted_size(size, target, fit)
    part: tuple[float, float] = size
    corner, scaled = (0.0, 0.0), canvas
    if fit == "crop":
        part = min(width, height * target[0] / target[1]), min(height, width * target[1] / target[0])
        corner = (width - part[0]) / 2, (height - part[1]) / 2
    elif fit == "crop-or-pad":
        part = scaled = min(width, target[0]), min(height, target[1])
        corner = (width - part[0]) // 2, (height - part[1]) // 2
    elif fit == "pad":
        scaled = _scaled_inside(size, target)
    return _Placement(corner, part, scaled, ((canvas[0] - scaled[0]) // 2, (canvas[1] - scaled[1]) // 2), canvas)


def fit_geometry(size: Size, target: Size, fit: str) -> Geometry:
    """What `resize_image` does to a picture of this size."""
    if fitted_size(size, target, fit) == size:
        return Geometry.identity(size)
    (left, top), part, scaled, margin, canvas = _place(size, target, fit)
    across, down = scaled[0] / part[0], scaled[1] / part[1]
    matrix = [[across, 0, margin[0] - left * across], [0, down, margin[1] - top * down]]
    return Geometry.of(matrix, size, canvas, (left, top, left + part[0], top + part[1]))


def resize_image(image: Image, target: Size, fit: str) -> Image:
    size = image.width, image.height
    if fitted_size(size, target, fit) == size:
        return image
    try:
        return image.with_pixels(_fitted(image.decoded(), _place(size, target, fit), fit, image.reduction), "resized")
    except MemoryError:
        raise out_of_memory(image.path, "resizing") from None


def fit_array(pixels: np.ndarray, target: Size, fit: str) -> np.ndarray:
    """Of any type and depth, as third-party records may hold."""
    size = pixels.shape[1], pixels.shape[0]
    return (
        pixels if fitted_size(size, target, fit) == size else np.array(_fitted(pixels, _place(size, target, fit), fit))
    )


def follow_fit(pixels: Pixels, geometry: Geometry, blends: bool) -> Pixels:
    """Does to a picture of any size what `fit_geometry` says of another, so that the two stay aligned."""
    if geometry.is_identity:
        return pixels
    ratio = Fraction(pixels.shape[1], geometry.source_size[0])
    canvas = np.array([max(1, round(side * ratio)) for side in geometry.size])
    corners = geometry.move(np.reshape(geometry.window, (2, 2))) * canvas / geometry.size
    start = np.minimum(np.ceil(corners[0].round(6)).astype(int), canvas - 1)
    end = np.maximum(np.floor(corners[1].round(6)).astype(int), start + 1)
    xx, _, x, _, yy, y = geometry.coefficients
    back = (np.array([start, end]) * geometry.size / canvas - (x, y)) / (xx, yy) * float(ratio)
    (left, top), (right, bottom) = np.clip(back.round(6), 0, pixels.shape[1::-1]).tolist()
    width, height = (end - start).tolist()
    if blends:
        shown = resample(pixels, (width, height), Crop(left, top, right - left, bottom - top))
    else:
        rows = (top + (np.arange(height) + 0.5) * (bottom - top) / height).astype(int)
        columns = (left + (np.arange(width) + 0.5) * (right - left) / width).astype(int)
        shown = pixels[rows[:, None], columns]
    result = np.zeros((canvas[1], canvas[0], pixels.shape[2]), pixels.dtype)
    result[start[1] : end[1], start[0] : end[0]] = shown
    return result


def _fitted(pixels: Pixels, placement: _Placement, fit: str, reduction: int = 1) -> Pixels:
    corner, part, (width, height), (left, top), canvas = placement
    if fit == "crop-or-pad":
        pixels = pixels[int(corner[1]) :, int(corner[0]) :][:height, :width]
    else:
        box = Crop(*(length / reduction for length in (*corner, *part)))
        pixels = resample(pixels, (width, height), box)
    if "pad" in fit:
        pixels, shown = np.zeros((canvas[1], canvas[0], pixels.shape[2]), pixels.dtype), pixels
        pixels[top : top + height, left : left + width] = shown
    return pixels


def resample(pixels: Pixels, size: Size, box: Crop | None = None) -> Pixels:
    height, width, depth = pixels.shape
    box = box or Crop(0, 0, width, height)
    if pixels.dtype != np.uint8 or depth not in (1, 3):
        return _resample_planes(pixels, size, box)
    if width * height <= LARGE:
        return _resample_whole(pixels, size, box)
    # The resizer copies its input twice. It works down and then across, so strips give the very same pixels.
    lowered = np.empty((size[1], width, depth), np.uint8)
    for columns in strips(width, height):
        count = columns.stop - columns.start
        strip_box = Crop(0, box.top, count, box.height)
        lowered[:, columns] = _resample_whole(pixels[:, columns], (count, size[1]), strip_box)
    result = np.empty((size[1], size[0], depth), np.uint8)
    for rows in strips(size[1], width):
        count = rows.stop - rows.start
        result[rows] = _resample_whole(lowered[rows], (size[0], count), Crop(box.left, 0, box.width, count))
    return result


def _resample_planes(pixels: np.ndarray, size: Size, box: Crop) -> np.ndarray:
    part = box.within(pixels.shape[1], pixels.shape[0])
    planes = (PIL.Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(pixels, 2, 0))
    scaled: np.ndarray = np.dstack(
        [np.asarray(plane.resize(size, PIL.Image.Resampling.BILINEAR, part)) for plane in planes]
    )
    return (scaled if pixels.dtype.kind == "f" else scaled.round()).astype(pixels.dtype)


def _resample_whole(pixels: Pixels, size: Size, box: Crop) -> Pixels:
    height, width, depth = pixels.shape
    require(2 * pixels.size + (width + 2 * size[0]) * size[1] * depth)
    if fast is None:
        return to_array(to_image(pixels).resize(size, PIL.Image.Resampling.BILINEAR, box.within(width, height)))
    kind = fast.PixelType.U8 if depth == 1 else fast.PixelType.U8x3
    source, result = (
        fast.ImageData(width, height, kind, np.ascontiguousarray(pixels).tobytes()),
        fast.ImageData(*size, kind),
    )
    bilinear = fast.ResizeAlg.convolution(fast.FilterType.bilinear)  # it widens with the scale, as Pillow's does
    crop = fast.CropBox(box.left, box.top, box.width, box.height)
    fast.Resizer().resize(source, result, fast.ResizeOptions(resize_alg=bilinear, crop_box=crop))
    return np.frombuffer(result.get_buffer(), np.uint8).reshape(size[1], size[0], depth)


def plan_size(
    width: int, height: int, orientation: int, options: ImageOptions, bands: int = 0
) -> tuple[int, int, bool]:
    """The upright size, and whether resizing will change it. `bands` are the file's, if it may have many."""
    size = part = (height, width) if orientation > 4 else (width, height)
    if options.tile:
        part = min(size[0], options.tile[0]), min(size[1], options.tile[1])
    final = fitted_size(part, options.resize, options.fit) if options.resize else part
    depth = len(options.bands) if isinstance(options.bands, tuple) else options.takes_bands and bands
    is_too_large = final[0] * final[1] * (depth or options.channels) > TENSORFLOW_LIMIT or max(final) > _LONGEST_SIDE
    if width * height > options.max_pixels:
        hint = "raise that, and shrink it with --resize" if is_too_large else "raise that to take it"
        raise Reject(Reason.TOO_MANY_PIXELS, f"{width}x{height} is over --max-pixels {options.max_pixels}; {hint}")
    if bands > MOST_BANDS:
        raise Reject(Reason.UNSUPPORTED, f"it has {bands:,} bands, and the limit is {MOST_BANDS:,}")
    if width * height * bands > 4 * options.max_pixels:
        over = f"over four times --max-pixels {options.max_pixels}"
        raise Reject(Reason.TOO_MANY_PIXELS, f"{width}x{height} in {bands} bands is {over}; raise that to take it")
    if is_too_large:
        hint = "give a smaller --resize" if options.resize else "shrink it with --resize, or cut it with --tile"
        raise Reject(Reason.TOO_LARGE_FOR_A_RECORD, f"{final[0]}x{final[1]}; {hint}")
    return *size, final != part
