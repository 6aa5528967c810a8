"""NIfTI volumes, as axial slices in DICOM's orientation. nibabel reads the header, and the voxels are streamed.

A slice has the patient's front at the top and their left on the right. The first is the one nearest the feet.
"""

import contextlib
import functools
import gzip
import io
import math
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, cast

import numpy as np
from isal import igzip, isal_zlib

from shardwright.core import activity
from shardwright.core.geometry import Matrix
from shardwright.core.rejects import Reason, Reject
from shardwright.images import library_settings
from shardwright.images.facts import Placement, spacing_facts
from shardwright.images.limits import check_page_count, check_pixel_count
from shardwright.images.raster import MODES, Raster
from shardwright.images.sniff import GZIP_MAGIC
from shardwright.images.uint8 import FLOAT_SCALE, Array, Scale, rescaled, rescaled_scale, whole_scale
from shardwright.storage.local import storage_error

_NIFTI_2_SIZE = 540
_MILLIMETRES = {1: 1000, 3: 0.001}  # in a metre and a micron, by their codes
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_BLOCK, _SLAB = 1 << 22, 1 << 26  # bytes


@dataclass(frozen=True)
class _Header:
    shape: tuple[int, ...]  # of its three axes in space, with the fastest axis first
    volumes: int  # along all further axes
    dtype: np.dtype[Any]  # of one sample
    samples: int  # in a voxel, which are 3 or 4 in colour
    offset: int
    slope: float
    intercept: float
    affine: Matrix  # from a voxel to LPS, in millimetres

    @property
    def plane_bytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.samples * self.dtype.itemsize

    @property
    def end(self) -> int:
        return self.offset + self.plane_bytes * self.shape[2] * self.volumes


class Volume:
    """It reads from `file` for as long as it is used. Everything here raises Reject."""

    def __init__(self, file: IO[bytes], max_pixels: int) -> None:
        file.seek(0)
        self._is_packed = file.read(2) == GZIP_MAGIC
        stored_size = file.seek(0, io.SEEK_END)
        file.seek(0)
        self._stream: IO[bytes] = igzip.open(file) if self._is_packed else file  # type: ignore[no-untyped-call]
        with _inflating():
            self._header = header = _read_header(self._stream.read(_NIFTI_2_SIZE))
        if not self._is_packed and stored_size < header.end:
            raise _cut_short()
        self._axes, self._are_reversed = _page_axes(header)
        self._width, self._height, self._count = (header.shape[axis] for axis in self._axes)
        check_page_count(self._count)
        check_pixel_count(self._width, self._height, max_pixels)
        check_pixel_count(header.shape[0], header.shape[1], max_pixels)  # a stored plane is read whole
        self._slab: tuple[range, Array] | None = None

    def rasters(self) -> list[Raster]:
        """One for each slice. They are read fastest in order."""
        header, size = self._header, (self._width, self._height)
        across, down, onwards, first = self._steps()
        make = functools.partial(
            Raster,
            *size,
            bands=header.volumes * header.samples,
            mode=MODES[header.samples],
            scale=_scale(header),
            facts=spacing_facts(float(np.linalg.norm(across)), float(np.linalg.norm(down))),
        )
        return [
            make(
                read=functools.partial(self._slice, number),
                placement=Placement.of(first + number * onwards, across, down, size, is_reoriented=True),
            )
            for number in range(self._count)
        ]

    def finish(self) -> None:
        """Only gzip's checksum, at the very end, shows a flipped bit."""
        if self._is_packed:
            for _ in self._rest():
                pass

    def _steps(self) -> Matrix:
        """Those to the next column, row and slice, and the place of the first pixel."""
        turn = np.zeros((4, 4))
        turn[3, 3] = 1
        for own, (axis, is_reversed) in enumerate(zip(self._axes, self._are_reversed, strict=True)):
            turn[axis, own] = -1 if is_reversed else 1
            turn[axis, 3] = self._header.shape[axis] - 1 if is_reversed else 0
        return (self._header.affine @ turn)[:3].T

    def _slice(self, number: int) -> Array:
        stored = self._count - 1 - number if self._are_reversed[2] else number
        if not self._slab or stored not in self._slab[0]:
            self._slab = None
            self._slab = self._read_slab(stored)
        numbers, slab = self._slab
        values = slab[
            stored - numbers.start, :: -1 if self._are_reversed[1] else 1, :: -1 if self._are_reversed[0] else 1
        ]
        values = np.array(values, values.dtype.newbyteorder("="), order="C").reshape(self._height, self._width, -1)
        return rescaled(values, self._header.slope, self._header.intercept)

    def _read_slab(self, stored: int) -> tuple[range, Array]:
        """The slices around this one, by slice, row, column, volume and sample."""
        header, axis = self._header, self._axes[2]
        if self._is_packed and (axis != 2 or self._are_reversed[2] or header.volumes > 1):
            self._unpack()
        # A slice that cuts across the stored planes takes a pass over the whole file, so a pass gathers many.
        thickness = 1 if axis == 2 else max(1, _SLAB * self._count // (header.end - header.offset))
        start = stored - stored % thickness
        wanted = [range(side) for side in header.shape]
        wanted[axis] = range(start, min(start + thickness, self._count))
        i, j, k = wanted
        slab = np.empty((header.volumes, len(k), len(j), len(i), header.samples), header.dtype)
        for volume in range(header.volumes):
            for at, plane in enumerate(k):
                slab[volume, at] = self._plane(volume * header.shape[2] + plane)[j.start : j.stop, i.start : i.stop]
        return wanted[axis], slab.transpose(*(3 - each for each in reversed(self._axes)), 0, 4)

    def _plane(self, number: int) -> Array:
        header = self._header
        with _inflating():
            self._stream.seek(header.offset + number * header.plane_bytes)
            data = self._stream.read(header.plane_bytes)
        if len(data) < header.plane_bytes:
            raise _cut_short()
        return np.frombuffer(data, header.dtype).reshape(header.shape[1], header.shape[0], header.samples)

    def _unpack(self) -> None:
        """gzip can only be read forwards."""
        copy = tempfile.SpooledTemporaryFile(_SLAB)  # noqa: SIM115
        weakref.finalize(self, copy.close)
        self._stream.seek(0)
        for block in self._rest():
            try:
                copy.write(block[: max(0, self._header.end - copy.tell())])
            except OSError as error:
                raise storage_error("write a temporary file in", tempfile.gettempdir(), error) from None
        self._stream, self._is_packed = copy, False

    def _rest(self) -> Iterator[bytes]:
        with _inflating():
            while block := self._stream.read(_BLOCK):
                activity.working_on(activity.file_in_hand())
                yield block
        if self._stream.tell() < self._header.end:
            raise _cut_short()


def _cut_short() -> Reject:
    return Reject(Reason.TRUNCATED, "the NIfTI file stops early")


@contextlib.contextmanager
def _inflating() -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise _cut_short() from None
    except (gzip.BadGzipFile, isal_zlib.error):  # type: ignore[misc]
        raise Reject(Reason.DAMAGED, "the NIfTI file's compressed data is not what was written") from None


def _read_header(head: bytes) -> _Header:
    import nibabel  # 0.2 s that other builds are spared

    is_second = _NIFTI_2_SIZE in (int.from_bytes(head[:4], "little"), int.from_bytes(head[:4], "big"))
    kind: Any = nibabel.Nifti2Header if is_second else nibabel.Nifti1Header
    if len(head) < kind.sizeof_hdr:
        raise _cut_short()
    with library_settings.no_warnings(), library_settings.no_log("nibabel.global"):
        try:
            return _header_of(kind(head[: kind.sizeof_hdr]))
        except (Reject, MemoryError):
            raise
        except Exception:
            raise Reject(Reason.DAMAGED, "the NIfTI header holds impossible values") from None


def _header_of(stated: Any) -> _Header:
    shape, dtype = (*stated.get_data_shape(), 1, 1), stated.get_data_dtype()
    if stated["magic"].item() not in (b"n+1", b"n+2"):
        raise Reject(Reason.UNSUPPORTED, "a header whose voxels are in another file; save them as one .nii")
    if min(shape) < 1 or not 2 <= stated["dim"][0] <= 7:
        raise ValueError
    samples, dtype = (len(dtype), dtype[0]) if dtype.names else (1, dtype)
    if dtype.kind not in "iuf" or dtype.itemsize > 8:
        raise Reject(Reason.UNSUPPORTED, f"a NIfTI file of {dtype.name}; save it as whole numbers or float32")
    slope, intercept = stated.get_slope_inter() if samples == 1 else (None, None)
    offset = max(stated.get_data_offset(), stated.single_vox_offset)
    return _Header(shape[:3], math.prod(shape[3:]), dtype, samples, offset, slope or 1, intercept or 0, _affine(stated))


def _affine(stated: Any) -> Matrix:
    affine = stated.get_best_affine()
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise Reject(Reason.DAMAGED, "the NIfTI header's affine gives its voxels no size")
    if stated["qform_code"] and stated["sform_code"]:
        # The sform may be a registration to another space, which neither mirrors an axis nor turns it that far.
        agreement = (stated.get_qform()[:3, :3] * affine[:3, :3]).sum(axis=0)
        lengths = np.linalg.norm(stated.get_qform()[:3, :3], axis=0) * np.linalg.norm(affine[:3, :3], axis=0)
        if (agreement < lengths / 2).any():
            raise Reject(Reason.DAMAGED, "its qform and its sform orient it differently; save it with the right one")
    unit = _MILLIMETRES.get(int(stated["xyzt_units"]) & 7, 1)
    return cast(Matrix, np.diag([unit, unit, unit, 1]) @ _RAS_TO_LPS @ affine)


def _page_axes(header: _Header) -> tuple[list[int], list[bool]]:
    """The stored axes that the columns, rows and slices follow, and whether each runs backwards."""
    from nibabel.orientations import io_orientation

    nearest = io_orientation(header.affine)  # type: ignore[no-untyped-call, unused-ignore]
    axes: list[int] = np.argsort(nearest[:, 0]).tolist()
    are_reversed = [bool(nearest[axis, 1] < 0) for axis in axes]
    sides = [header.shape[axis] for axis in axes]
    if sides[2] == 1 or 1 not in sides:
        return axes, are_reversed
    # A single coronal or sagittal slice is one picture, with the head at the top.
    flat = sides.index(1)
    return [axes[1 - flat], axes[2], axes[flat]], [are_reversed[1 - flat], not are_reversed[2], False]


def encode(pages: Array, placements: Sequence[Placement]) -> bytes:
    """Of slice, row, column and band, with the place of each slice."""
    import nibabel

    (corner, right, bottom), (count, height, width, _) = placements[0].corners, pages.shape
    across, down = (right - corner) / width, (bottom - corner) / height
    onwards = (placements[-1].corners[0] - corner) / (count - 1) if count > 1 else np.cross(across, down)
    affine = np.r_[np.c_[across, down, onwards, corner + (across + down) / 2], [[0, 0, 0, 1]]]
    kind: Any = nibabel.Nifti2Image
    return bytes(kind(pages.swapaxes(0, 2), _RAS_TO_LPS @ affine, dtype=pages.dtype).to_bytes())


def _scale(header: _Header) -> Scale:
    dtype = header.dtype
    scale = FLOAT_SCALE if dtype.kind == "f" else whole_scale(8 * dtype.itemsize, dtype.kind == "i")
    if (header.slope, header.intercept) == (1, 0):
        return scale
    return rescaled_scale(scale, lambda values: rescaled(values, header.slope, header.intercept))
