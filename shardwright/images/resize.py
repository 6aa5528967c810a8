"""The five ways to fit a picture to a size."""

import numpy as np
from cykooz_resizer import CropBox, FilterType, ImageData, PixelType, ResizeAlg, ResizeOptions, Resizer

from shardwright.model.picture import Picture, Pixels

Size = tuple[int, int]  # width, height
_BILINEAR = ResizeAlg.convolution(FilterType.bilinear)  # the kernel widens with the scale, as Pillow's does
_SMALLEST_REDUCED_SIDE = 16  # below it, two of the decoder's scales can give one size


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
    return next((n for n in (8, 4, 2) if n <= shrink and min(size) >= n * _SMALLEST_REDUCED_SIDE), 1)


def resize_picture(picture: Picture, target: Size, fit: str) -> Picture:
    size = picture.width, picture.height
    if fitted_size(size, target, fit) == size:
        return picture
    pixels = picture.decoded()
    if fit != "crop-or-pad":
        width, height = picture.width / picture.reduction, picture.height / picture.reduction
        shown = (width, height)
        if fit == "crop":
            shown = min(width, height * target[0] / target[1]), min(height, width * target[1] / target[0])
        box = CropBox((width - shown[0]) / 2, (height - shown[1]) / 2, *shown)
        pixels = resample(pixels, _scaled_inside(size, target) if fit in ("pad", "inside") else target, box)
    return picture.with_pixels(_crop_or_pad(pixels, target) if "pad" in fit else pixels, "resized")


def resample(pixels: Pixels, size: Size, box: CropBox | None = None) -> Pixels:
    height, width, depth = pixels.shape
    kind = PixelType.U8 if depth == 1 else PixelType.U8x3
    result = ImageData(*size, kind)
    options = ResizeOptions(resize_alg=_BILINEAR, crop_box=box)
    Resizer().resize(ImageData(width, height, kind, pixels.tobytes()), result, options)
    return np.frombuffer(result.get_buffer(), np.uint8).reshape(size[1], size[0], depth)


def _crop_or_pad(pixels: Pixels, target: Size) -> Pixels:
    """Rounds as `tf.image.resize_with_crop_or_pad` does."""
    height, width = min(target[1], pixels.shape[0]), min(target[0], pixels.shape[1])

    def centre(array: Pixels) -> Pixels:
        top, left = (array.shape[0] - height) // 2, (array.shape[1] - width) // 2
        return array[top : top + height, left : left + width]

    canvas = np.zeros((target[1], target[0], pixels.shape[2]), np.uint8)
    centre(canvas)[:] = centre(pixels)
    return canvas
