"""NIfTI files, against nibabel's own reading of them."""

import gzip
import io
import itertools

import nibabel
import numpy as np
import pytest

from shardwright.core.rejects import Reason, Reject
from shardwright.images import nifti
from shardwright.images.load import ImageLoader
from shardwright.options.images import ImageOptions
from tests.volumes import LPS, scan, volume

ORIENTATIONS = [
    "".join(codes) for order in itertools.permutations(["LR", "PA", "SI"]) for codes in itertools.product(*order)
]


def read(data, **options):
    options = {"pages": "each", "dtype": "float32", "bands": "all"} | options
    opened = ImageLoader(ImageOptions(**options)).open(data)
    images = [page.image(None) for page in opened.pages()]
    opened.finish()
    return np.stack([image.pixels for image in images]), images[0].facts


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_every_orientation_gives_the_same_slices(packed, monkeypatch):
    monkeypatch.setattr(nifti, "_SLAB", 800)  # two slices, so that several passes are needed
    for axes in ORIENTATIONS:
        slices, facts = read(packed(volume(scan(), axes).to_bytes()))
        assert np.array_equal(slices[..., 0], scan()), axes
        assert facts == {"spacing/x": 0.5, "spacing/y": 0.75}


def test_the_front_is_at_the_top_the_left_on_the_right_and_the_feet_come_first():
    voxels = np.zeros((4, 5, 6), np.uint8)
    voxels[0, -1, 0] = 1  # under the identity, the axes run to the right, the front and the head
    assert np.argwhere(read(nibabel.Nifti1Image(voxels, np.eye(4)).to_bytes())[0]).tolist() == [[0, 0, 3, 0]]


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("dtype", ["u1", "i1", ">i2", "<u2", "i4", ">f4", "f8"])
@pytest.mark.parametrize("scaling", [(1, 0), (1, -1024), (0.25, 3.5)])
def test_values_are_those_that_nibabel_gives(kind, dtype, scaling):
    header = kind.header_class(endianness=">" if ">" in dtype else "<")
    image = kind((scan() % 120).T.astype(dtype), LPS, header, dtype=dtype)
    image.header.set_slope_inter(*scaling)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"moves the voxels on"))
    data = image.to_bytes()
    expected = kind.from_bytes(data).get_fdata().T
    assert np.array_equal(expected, scan() % 120 * scaling[0] + scaling[1])
    assert np.array_equal(read(gzip.compress(data))[0][..., 0], expected)


@pytest.mark.parametrize("axes", ["LPS", "ASR"])
def test_a_fourth_axis_is_bands(axes):
    values = np.stack([scan(seed) for seed in range(3)], axis=-1)
    data = gzip.compress(volume(values, axes).to_bytes())
    assert np.array_equal(read(data)[0], values)
    assert np.array_equal(read(data, bands="3")[0], values[..., 2:])
    with pytest.raises(Reject, match="it has 3 bands"):
        read(data, bands=None)


def test_colour_voxels_are_a_picture():
    colours = np.random.default_rng(0).integers(0, 256, (2, 4, 6, 3)).astype(np.uint8)
    voxels = colours.view([(name, "u1") for name in "RGB"])[..., 0]
    assert np.array_equal(read(volume(voxels, "RAS").to_bytes(), dtype=None, bands=None)[0], colours)


def test_a_single_coronal_slice_is_one_picture_with_the_head_at_the_top():
    values = scan(height=1)
    assert np.array_equal(read(volume(values, "RSA").to_bytes(), pages=None)[0][0, ..., 0], values[::-1, 0])


def test_spacing_is_in_millimetres():
    image = volume(scan())
    image.header.set_xyzt_units("micron")
    assert read(image.to_bytes())[1] == pytest.approx({"spacing/x": 0.0005, "spacing/y": 0.00075})


@pytest.mark.parametrize("axes", ["LPS", "LPI", "SAL"])
@pytest.mark.parametrize("pages", ["each", "first"])
def test_a_flipped_bit_or_a_cut_is_a_reject(axes, pages):
    plain, rng = volume(scan(), axes).to_bytes(), np.random.default_rng(1)
    packed = gzip.compress(plain)
    spoiled = [data[:at] for data in (plain, packed) for at in (*rng.integers(1, len(data), 10), len(data) - 1)]
    spoiled += [packed[:at] + bytes([packed[at] ^ 4]) + packed[at + 1 :] for at in rng.integers(10, len(packed), 30)]
    for data in [*spoiled, gzip.compress(plain[:-1])]:
        with pytest.raises(Reject):
            read(data, pages=pages)


def test_any_header_is_read_or_rejected():
    plain, rng, outcomes = volume(scan()).to_bytes(), np.random.default_rng(2), set()
    for at in rng.integers(4, 344, 300):
        try:
            read(plain[:at] + rng.bytes(2) + plain[at + 2 :])
            outcomes.add(None)
        except Reject as reject:
            outcomes.add(reject.reason)
    assert {None, Reason.DAMAGED} <= outcomes


def test_a_qform_that_mirrors_the_sform_is_a_reject_and_a_registration_is_not():
    image = volume(scan())
    image.set_qform(LPS @ np.diag([-1, 1, 1, 1]), 1, update_affine=False)
    with pytest.raises(Reject, match="qform and its sform"):
        read(image.to_bytes())
    turned = nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(0.3), [5, 9, 2])
    image.set_qform(turned @ LPS, 1, update_affine=False)
    assert np.array_equal(read(image.to_bytes())[0][..., 0], scan())


def test_a_failing_disk_is_no_reject():
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > 600:
                raise OSError(5, "Input/output error")
            return super().read(size)

    with pytest.raises(OSError, match="Input/output"):
        read(Failing(volume(scan()).to_bytes()))
