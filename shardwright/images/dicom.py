"""DICOM: pydicom reads the header and drives the decoding, with imagecodecs as its plugin for the JPEG family.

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
from shardwright.images import dicom_plugin, jpeg, library_settings
from shardwright.images.facts import Facts, Placement, spacing_facts
from shardwright.images.limits import check_page_count, check_pixel_count, raise_if_out_of_memory
from shardwright.images.raster import Raster, with_gaps
from shardwright.images.uint8 import FLOAT_SCALE, Array, Scale, linear_scale, rescaled, rescaled_scale, whole_scale

if TYPE_CHECKING:
    from pydicom import Dataset

_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_SOP_CLASS = 0x00080016
# Segmentations, of three kinds, and dose grids have pixels that describe a scan.
_NO_SCANS = tuple(f"1.2.840.10008.5.1.4.1.1.{kind}" for kind in ("66.4", "66.7", "66.8", "481.2"))
_PADDING = {
    "PixelPaddingValue": "PixelPaddingRangeLimit",
    "FloatPixelPaddingValue": "FloatPixelPaddingRangeLimit",
    "DoubleFloatPixelPaddingValue": "DoubleFloatPixelPaddingRangeLimit",
}
_END_OF_IMAGE = b"\xff\xd9"


@contextlib.contextmanager
def _guarded(what: str) -> Iterator[None]:
    with (
        library_settings.no_warnings(),
        library_settings.no_log("pydicom"),
        library_settings.no_log("pydicom.pixels.decoders.base"),
        library_settings.no_standard_error(),
    ):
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


def is_no_scan(head: bytes, read_all: Callable[[], bytes]) -> bool:
    """Whether the file that starts so is a report, a segmentation or the like. A damaged one may be a scan."""
    from pydicom import filereader  # 0.1 s that other builds are spared

    with contextlib.suppress(Reject), _guarded("header"):
        start = filereader.read_partial(io.BytesIO(head), lambda tag, *_: tag > _SOP_CLASS, force=True)
        kind = start.file_meta.get("MediaStorageSOPClassUID") or start.get("SOPClassUID")
        if kind in _NO_SCANS:
            return True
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
        if "PerFrameFunctionalGroupsSequence" in dataset:
            return [_frame_maker(dataset, number, stored)(number) for number in range(count)]
        return list(map(_frame_maker(dataset, 0, stored), range(count)))


def mask_rasters(data: bytes, max_pixels: int) -> list[Raster]:
    """Frames with a class for each pixel. Raises Reject."""
    import pydicom

    with _guarded("header"):
        header = pydicom.dcmread(io.BytesIO(data), stop_before_pixels=True, force=True)
        kind, segments = header.get("SegmentationType"), len(header.get("SegmentSequence", ()))
    if kind == "FRACTIONAL" or (kind == "BINARY" and segments > 1):
        raise Reject(Reason.UNSUPPORTED, "a DICOM segmentation with frames for each segment; save it as one label map")
    found = rasters(data)
    check_pixel_count(found[0].width, found[0].height, max_pixels)
    return found


def _frame_reader(dataset: "Dataset", count: int) -> Callable[[int], Array]:
    """Gives a frame's stored values, with colour as RGB."""
    from pydicom import encaps, uid
    from pydicom.pixels import utils
    from pydicom.pixels.decoders.base import get_decoder

    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in uid.UncompressedTransferSyntaxes:
        held = next(len(dataset[keyword].value or b"") for keyword in _PIXEL_KEYWORDS if keyword in dataset)
        if held < utils.get_expected_length(dataset):
            raise Reject(Reason.TRUNCATED, "the DICOM picture stops early")
        return lambda number: utils.pixel_array(dataset, index=number)
    is_rle = syntax == uid.RLELossless
    if not (is_rle or dicom_plugin.is_available(syntax)):
        kind = "video" if syntax in uid.MPEGTransferSyntaxes else "a rare transfer syntax"
        raise Reject(Reason.UNSUPPORTED, f"a DICOM file of {kind}; convert it to an uncompressed one")
    frames = list(encaps.generate_frames(dataset.PixelData, number_of_frames=count))
    if len(frames) < count:
        raise Reject(Reason.TRUNCATED, f"the DICOM file has {len(frames)} of its {count} frames")
    # Naming the plugin keeps those of the host from changing a verdict.
    decoder, plugin = (get_decoder(syntax), "pydicom") if is_rle else (dicom_plugin.decoder(syntax), "")
    # Given the whole dataset, pydicom would search it anew for each frame.
    description = utils.as_pixel_options(dataset, number_of_frames=1, extended_offsets=None)

    def decoded(number: int) -> Array:
        frame = frames[number]
        if not is_rle and _END_OF_IMAGE not in frame[-64:].rstrip(b"\0")[-8:]:
            raise Reject(Reason.TRUNCATED, "a frame of the DICOM file stops early")
        values, _ = decoder.as_array(encaps.encapsulate([frame]), index=0, decoding_plugin=plugin, **description)
        if syntax == uid.JPEGBaseline8Bit:
            jpeg.check(frame, jpeg.read_header(frame))
        return values

    return decoded


def _of_frame(dataset: "Dataset", number: int, macro: str) -> "Dataset":
    """An enhanced file has its rescaling and its window for each frame, or shared by all."""
    own = dataset.get("PerFrameFunctionalGroupsSequence", ())[number : number + 1]
    groups = [*own, *dataset.get("SharedFunctionalGroupsSequence", ())]
    return next((group[macro][0] for group in groups if group.get(macro)), dataset)


def _frame_maker(dataset: "Dataset", example: int, stored: Callable[[int], Array]) -> Callable[[int], Raster]:
    """For the frames that have the rescaling and the window of the frame `example`."""
    height, width, samples = dataset.Rows, dataset.Columns, dataset.SamplesPerPixel
    if not (height and width and samples in (1, 3)):
        raise Reject(Reason.DAMAGED, "the DICOM header holds impossible values")
    is_signed = bool(dataset.get("PixelRepresentation"))
    scale = whole_scale(dataset.BitsStored, is_signed) if "PixelData" in dataset else FLOAT_SCALE
    padding = _padding(dataset) if samples == 1 else None
    meaning: Callable[[Array], Array]
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        meaning = functools.partial(_coloured, dataset)
        make = functools.partial(Raster, bands=3, mode="RGB", scale=whole_scale(8))
    elif samples == 3:
        meaning = np.asarray
        make = functools.partial(Raster, bands=3, mode="RGB", scale=scale)
    else:
        meaning = functools.partial(_physical, _of_frame(dataset, example, "PixelValueTransformationSequence"))
        whole = rescaled_scale(scale, meaning)
        make = functools.partial(
            Raster,
            bands=1,
            mode="L",
            scale=_window(_of_frame(dataset, example, "FrameVOILUTSequence")) or whole,
            is_negative=dataset.PhotometricInterpretation == "MONOCHROME1",
            nodata=meaning(np.array(padding))[0].item() if padding and padding[0] == padding[1] else None,
            limits=(whole.black, whole.white),
        )

    def read(number: int) -> Array:
        with _guarded("picture"):
            values = stored(number)
            values = values.astype(values.dtype.newbyteorder("="), copy=False)
            found = np.atleast_3d(meaning(values))
        if not padding:
            return found
        return with_gaps(found, ((padding[0] <= values) & (values <= padding[1]))[..., None])

    facts, placement = _in_the_patient(dataset, example)
    return lambda number: make(width, height, read=functools.partial(read, number), facts=facts, placement=placement)


def _in_the_patient(dataset: "Dataset", number: int) -> tuple[Facts, Placement | None]:
    """A frame's spacing and its place, as far as the header has them."""

    def numbers(macro: str, keyword: str, count: int) -> Array | None:
        with contextlib.suppress(ValueError, TypeError):
            found = np.array(_of_frame(dataset, number, macro).get(keyword) or (), float)
            return found if found.shape == (count,) else None
        return None

    spacing = numbers("PixelMeasuresSequence", "PixelSpacing", 2)  # between rows, and then between columns
    if spacing is None or not (facts := spacing_facts(*spacing[::-1].tolist())):
        return {}, None
    first = numbers("PlanePositionSequence", "ImagePositionPatient", 3)
    axes = numbers("PlaneOrientationSequence", "ImageOrientationPatient", 6)
    is_for_this_frame = "PerFrameFunctionalGroupsSequence" in dataset or int(dataset.get("NumberOfFrames") or 1) == 1
    if first is None or axes is None or not is_for_this_frame:
        return facts, None
    size = dataset.Columns, dataset.Rows
    return facts, Placement.of(first, axes[:3] * spacing[1], axes[3:] * spacing[0], size, is_reoriented=False)


def _padding(dataset: "Dataset") -> tuple[float, float] | None:
    """The lowest and the highest stored value that fill the frame around the scan."""
    for keyword, limit in _PADDING.items():
        ends = [dataset.get(each) for each in (keyword, limit)]
        if not isinstance(ends[0], int | float):
            continue
        found = np.array([end for end in ends if isinstance(end, int | float)])
        if keyword == "PixelPaddingValue":  # writers often give it the wrong sign
            found = found.astype(np.int16 if dataset.get("PixelRepresentation") else np.uint16)
        return found.min().item(), found.max().item()
    return None


def _coloured(dataset: "Dataset", indices: Array) -> Array:
    from pydicom.pixels import processing

    count, first, _ = dataset.RedPaletteColorLookupTableDescriptor
    count = count or 2**16
    for colour in ("Red", "Green", "Blue", "Alpha"):
        table = dataset.get(keyword := f"{colour}PaletteColorLookupTableData")
        if table and len(table) == count:  # pydicom would cut the indices to the 8 bits of the entries
            dataset[keyword].value = (np.frombuffer(table, np.uint8) * np.uint16(257)).tobytes()
    colours = processing.apply_color_lut(np.arange(first, first + count), dataset)[:, :3]
    levels = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
    found: Array = levels.take(indices.astype(np.int64) - first, axis=0, mode="clip")
    return found


def _physical(tags: "Dataset", values: Array) -> Array:
    from pydicom.pixels import processing

    if tags.get("ModalityLUTSequence"):
        return processing.apply_modality_lut(values, tags)
    slope = float(tags.get("RescaleSlope") or tags.get("DoseGridScaling") or 1)
    intercept = float(tags.get("RescaleIntercept") or 0)
    return rescaled(values, slope, intercept)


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
