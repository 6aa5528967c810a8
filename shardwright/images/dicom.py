"""DICOM: pydicom reads the header and plain pixels, and imagecodecs the JPEG family.

A header names its patient, so no message here quotes a value from it, or a library's complaint about one.
"""

import contextlib
import functools
import io
import json
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.core.rejects import Reason, Reject
from shardwright.images import jpeg, library_settings
from shardwright.images.limits import check_page_count, raise_if_out_of_memory
from shardwright.images.raster import Raster
from shardwright.images.uint8 import FLOAT_SCALE, Array, Scale, linear_scale, whole_scale

if TYPE_CHECKING:
    from pydicom import Dataset

_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_SOP_CLASS = 0x00080016
_END_OF_IMAGE = b"\xff\xd9"


@contextlib.contextmanager
def _guarded(what: str) -> Iterator[None]:
    with library_settings.no_warnings(), library_settings.no_log("pydicom"), library_settings.no_standard_error():
        try:
            yield
        except (Reject, MemoryError, ShardwrightError):
            raise
        except Exception as error:
            raise_if_out_of_memory(str(error))
            if isinstance(error, OSError) and error.errno:
                raise  # of the disk
            if isinstance(error, EOFError) or "less than expected" in str(error):
                raise Reject(Reason.TRUNCATED, f"the DICOM {what} stops early") from None
            raise Reject(Reason.DAMAGED, f"the DICOM {what} cannot be decoded") from None


def lacks_pixels(head: bytes, read_all: Callable[[], bytes]) -> bool:
    """Whether the file that starts so is a report, a plan, a DICOMDIR or the like. A damaged one may be an image."""
    from pydicom import filereader  # 0.1 s that other builds are spared

    with contextlib.suppress(Reject), _guarded("header"):
        start = filereader.read_partial(io.BytesIO(head), lambda tag, *_: tag > _SOP_CLASS, force=True)
        kind = start.file_meta.get("MediaStorageSOPClassUID") or start.get("SOPClassUID")
        if kind and "Image Storage" not in kind.name:
            dataset = filereader.dcmread(io.BytesIO(read_all()), force=True)
            return not any(keyword in dataset for keyword in _PIXEL_KEYWORDS)
    return False


def tags_of(data: bytes, keywords: Sequence[str]) -> list[str]:
    """As the cells of a table. `data` may stop at the pixels. Raises Reject."""
    import pydicom

    with _guarded("header"):
        dataset = pydicom.dcmread(io.BytesIO(data), stop_before_pixels=True, force=True)
        return [_cell(dataset[keyword]) if keyword in dataset else "" for keyword in keywords]


def _cell(element: Any) -> str:
    if element.VR == "SQ" or isinstance(element.value, bytes):
        raise UsageError(f"The DICOM tag {element.keyword} holds no plain value. Name another.")
    if element.VM > 1:
        return json.dumps([each if isinstance(each, int | float) else str(each) for each in element.value])
    return str(element.value).strip() if element.VM else ""


def rasters(data: bytes) -> list[Raster]:
    """One for each frame, in physical values. Raises Reject."""
    import pydicom

    with _guarded("header"):
        dataset = pydicom.dcmread(io.BytesIO(data), force=True)
        if not any(keyword in dataset for keyword in _PIXEL_KEYWORDS):
            raise Reject(Reason.TRUNCATED, "the DICOM image has no pixels or stops before they end")
        if "TransferSyntaxUID" not in dataset.file_meta:
            is_implicit = dataset.original_encoding[0]
            syntax = pydicom.uid.ImplicitVRLittleEndian if is_implicit else pydicom.uid.ExplicitVRLittleEndian
            dataset.file_meta.TransferSyntaxUID = syntax
        check_page_count(count := max(1, int(dataset.get("NumberOfFrames") or 1)))
        stored = _frame_reader(dataset, count)
        return [_raster(dataset, number, stored) for number in range(count)]


def _frame_reader(dataset: "Dataset", count: int) -> Callable[[int], Array]:
    """Gives a frame's stored values, with colour as RGB."""
    from pydicom import encaps, uid
    from pydicom.pixels.utils import pixel_array

    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
        return lambda number: pixel_array(dataset, index=number, decoding_plugin=_plugin(syntax))
    if syntax not in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes):
        kind = "video" if syntax in uid.MPEGTransferSyntaxes else "a rare transfer syntax"
        raise Reject(Reason.UNSUPPORTED, f"a DICOM file of {kind}; convert it to an uncompressed one")
    frames = list(encaps.generate_frames(dataset.PixelData, number_of_frames=count))
    if len(frames) < count:
        raise Reject(Reason.TRUNCATED, f"the DICOM file has {len(frames)} of its {count} frames")
    return lambda number: _decompressed(frames[number], dataset)


def _plugin(syntax: Any) -> str:
    """Naming it keeps the host's plugins from changing a verdict."""
    return "pydicom" if syntax.is_compressed else ""


def _decompressed(frame: bytes, dataset: "Dataset") -> Array:
    import imagecodecs
    from pydicom import uid
    from pydicom.pixels import processing

    syntax, colours = dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation
    if _END_OF_IMAGE not in frame[-64:].rstrip(b"\0")[-8:]:
        raise Reject(Reason.TRUNCATED, "a frame of the DICOM file stops early")
    is_ybr = colours in ("YBR_FULL", "YBR_FULL_422")
    values: Array
    if syntax in uid.JPEG2000TransferSyntaxes:
        values = imagecodecs.jpeg2k_decode(frame, numthreads=1)
    elif syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(frame)
    elif dataset.SamplesPerPixel == 1:
        values = imagecodecs.jpeg8_decode(frame)
    elif syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1):
        values = imagecodecs.jpeg8_decode(frame, colorspace="RGB", outcolorspace="RGB")
    else:  # a JPEG's own marker counts for more than the header
        is_marked = b"JFIF\0" in frame[:32] or b"Adobe" in frame[:64]
        space = None if is_marked else "YCbCr" if is_ybr else "RGB"
        values, is_ybr = imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace="RGB"), False
    if syntax == uid.JPEGBaseline8Bit:
        jpeg.check(frame, jpeg.read_header(frame))
    if dataset.PixelRepresentation:  # codecs may give signed values as unsigned
        spare = 8 * values.itemsize - dataset.BitsStored
        values = values.view(f"i{values.itemsize}") << max(0, spare) >> max(0, spare)
    return processing.convert_color_space(values, "YBR_FULL", "RGB") if is_ybr else values


def _of_frame(dataset: "Dataset", number: int, macro: str) -> "Dataset":
    """An enhanced file has its rescaling and its window for each frame, or shared by all."""
    own = dataset.get("PerFrameFunctionalGroupsSequence", ())[number : number + 1]
    groups = [*own, *dataset.get("SharedFunctionalGroupsSequence", ())]
    return next((group[macro][0] for group in groups if group.get(macro)), dataset)


def _raster(dataset: "Dataset", number: int, stored: Callable[[int], Array]) -> Raster:
    from pydicom.pixels import processing

    height, width, samples = dataset.Rows, dataset.Columns, dataset.SamplesPerPixel
    colours = dataset.PhotometricInterpretation
    if not (height and width and samples in (1, 3)):
        raise Reject(Reason.DAMAGED, "the DICOM header holds impossible values")
    is_signed = bool(dataset.get("PixelRepresentation"))
    scale = whole_scale(dataset.BitsStored, is_signed) if "PixelData" in dataset else FLOAT_SCALE
    finish: Callable[[Array], Array] = np.asarray
    if colours == "PALETTE COLOR":
        scale, finish = whole_scale(8), lambda values: _high_bytes(processing.apply_color_lut(values, dataset)[..., :3])
    elif samples == 1:
        finish = functools.partial(_physical, _of_frame(dataset, number, "PixelValueTransformationSequence"))
        scale = _window(_of_frame(dataset, number, "FrameVOILUTSequence")) or _rescaled(scale, finish)

    def read() -> Array:
        with _guarded("picture"):
            if (values := stored(number)).shape != (height, width, samples)[: 2 + (samples > 1)]:
                raise Reject(Reason.DAMAGED, "the DICOM picture is not of the size that its header states")
            return np.atleast_3d(finish(values.astype(values.dtype.newbyteorder("="), copy=False)))

    mode = "RGB" if samples == 3 or colours == "PALETTE COLOR" else "L"
    return Raster(width, height, len(mode), read, mode, scale, is_negative=colours == "MONOCHROME1")


def _high_bytes(colours: Array) -> Array:
    return (colours >> 8 if colours.itemsize > 1 and colours.max() > 255 else colours).astype(np.uint8)


def _physical(tags: "Dataset", values: Array) -> Array:
    from pydicom.pixels import processing

    if tags.get("ModalityLUTSequence"):
        return processing.apply_modality_lut(values, tags)
    slope = float(tags.get("RescaleSlope") or tags.get("DoseGridScaling") or 1)
    intercept = float(tags.get("RescaleIntercept") or 0)
    if (slope, intercept) == (1, 0):
        return values
    if slope.is_integer() and intercept.is_integer() and values.dtype.kind != "f":
        return values.astype(np.int64) * int(slope) + int(intercept)
    return values.astype(np.float64) * slope + intercept


def _rescaled(scale: Scale, physical: Callable[[Array], Array]) -> Scale:
    """The range of the stored type, for a file without a window."""
    if scale is FLOAT_SCALE:
        return scale
    black, white = sorted(physical(np.array([scale.black, scale.white])).tolist())
    is_same = (black, white) == scale[:2]
    return (scale if is_same else linear_scale(black, white))._replace(is_stated=scale.is_plain)


def _window(tags: "Dataset") -> Scale | None:
    """The file's first window, or else its first VOI table."""
    from pydicom.pixels import processing

    centre, width = (np.ravel(tags.get(name))[:1] for name in ("WindowCenter", "WindowWidth"))
    if len(centre) and len(width) and centre[0] is not None and width[0] is not None and float(width[0]) > 0:
        middle, span, function = float(centre[0]), float(width[0]), tags.get("VOILUTFunction")
        if function == "SIGMOID":
            levels = linear_scale(-1, 1).to_levels
            return Scale(middle - span, middle + span, lambda v: levels(np.tanh(2 * (v - middle) / span)), True)
        if function != "LINEAR_EXACT" and span > 1:
            middle, span = middle - 0.5, span - 1
        return linear_scale(middle - span / 2, middle + span / 2)._replace(is_stated=True)
    if not tags.get("VOILUTSequence"):
        return None
    count, first, bits = tags.VOILUTSequence[0].LUTDescriptor
    inputs = np.arange(first, first + (count or 2**16))
    table = linear_scale(0, 2**bits - 1).to_levels(processing.apply_voi(inputs, tags))
    return Scale(first, inputs[-1], lambda v: table.take(np.rint(v).astype(np.int64) - first, mode="clip"), True)
