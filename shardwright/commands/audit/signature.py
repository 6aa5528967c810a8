"""A picture's perceptual signature, and whether two signatures are of one picture."""

from collections.abc import Iterable, Iterator

import numpy as np

from shardwright.commands.audit.content import MIRROR, PixelBox, shrunk
from shardwright.images.image import Pixels

CELLS, _COLOUR_CELLS = 16, 4
_LEAST_CORRELATION = 0.9  # copies mostly reach 0.98, and unrelated photographs stay under 0.6
_MOST_EXPOSURE, _MOST_RESIDUE, _MOST_MEAN_RESIDUE, _MOST_TINT = 50, 18, 0.75, 14  # in levels
_MOST_CONTRAST, _MOST_ODD_CELLS, _MOST_SHIFT = 1.5, 2, 8
_MOST_MIDDLE_ERROR, _NOISE = 0.15, 0.1
HASH_SIGNATURE = np.dtype(
    [
        ("luma", np.uint8, (CELLS, CELLS)),
        ("chroma", np.uint8, (_COLOUR_CELLS, _COLOUR_CELLS, 2)),
        ("box", np.uint8, 4),  # of the content, in hundredths of the picture
    ]
)


def signatures_of(picture: Pixels, views: list[PixelBox]) -> tuple[bytes, ...]:
    """`picture` is a working copy."""
    return tuple(_signature(picture, box) for box in views)


def _signature(picture: Pixels, box: PixelBox) -> bytes:
    height, width, _ = picture.shape
    cells = shrunk(box.of(picture), CELLS, CELLS)
    chroma = shrunk(cells, _COLOUR_CELLS, _COLOUR_CELLS)[..., 1:]
    place = bytes(round(100 * edge / side) for edge, side in zip(box, (width, height) * 2, strict=True))
    return cells[..., 0].tobytes() + chroma.tobytes() + place


def as_array(signatures: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(signatures), HASH_SIGNATURE)


def _mirrored(signatures: np.ndarray) -> np.ndarray:
    turned = signatures.copy()
    turned["luma"], turned["chroma"] = signatures["luma"][:, :, ::-1], signatures["chroma"][:, :, ::-1]
    turned["box"][:, 0], turned["box"][:, 2] = 100 - signatures["box"][:, 2], 100 - signatures["box"][:, 0]
    return turned


def are_copies(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair of signatures, straight or mirrored."""
    return np.asarray(_are_alike(first, second) | _are_alike(first, _mirrored(second)))


def placements(first: np.ndarray, second: np.ndarray) -> Iterator[np.ndarray]:
    """The matrices that take a place in one picture to its copy. A symmetrical picture has two."""
    for view, mirror in ((second, np.eye(3)), (_mirrored(second), MIRROR)):
        for at in np.flatnonzero(_are_alike(first, view)):
            yield mirror @ _onto_content(view["box"][at]) @ np.linalg.inv(_onto_content(first["box"][at]))


def _onto_content(box: np.ndarray) -> np.ndarray:
    left, top, right, bottom = box / 100
    return np.array([[right - left, 0, left], [0, bottom - top, top], [0, 0, 1]])


def _are_alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    one, other = first["luma"].astype(np.float32), second["luma"].astype(np.float32)
    verdicts = (_gradients(one) * _gradients(other)).sum(axis=1) >= _LEAST_CORRELATION
    if len(rows := np.flatnonzero(verdicts)):
        first, second = first[rows], second[rows]
        verdicts[rows] = _levels_agree(one[rows], other[rows]) & _colours_agree(first, second)
        verdicts[rows] &= _places_agree(first, second)
    return np.asarray(verdicts)


def _levels_agree(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The exposure is near, and no patch differs by more than that and a slight shift explain."""
    exposure = other.mean(axis=(1, 2)) - one.mean(axis=(1, 2))
    contrast = (other.std(axis=(1, 2)) + 0.1) / (one.std(axis=(1, 2)) + 0.1)
    is_darker = exposure[:, None, None] >= 0
    darker, brighter = np.where(is_darker, one, other), np.where(is_darker, other, one)
    evened = _with_levels_of(brighter, darker)
    residue = np.abs(evened - brighter) - 0.4 * np.maximum(_steps(one), _steps(other))
    return np.asarray(
        (np.abs(exposure) <= _MOST_EXPOSURE)
        & (np.maximum(contrast, 1 / contrast) <= _MOST_CONTRAST)
        & (np.count_nonzero(residue > _MOST_RESIDUE, axis=(1, 2)) <= _MOST_ODD_CELLS)
        & (np.maximum(residue, 0).mean(axis=(1, 2)) <= _MOST_MEAN_RESIDUE)
        & _middles_agree(evened, brighter)
    )


def _middles_agree(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Two products can have one outline, which outweighs whatever faint pattern tells them apart."""
    middle = slice(CELLS // 4, -CELLS // 4)
    first, second = (_softened_steps(each[:, middle, middle]) for each in (one, other))
    energy = (first**2 + second**2).mean(axis=1)
    return np.asarray(((first - second) ** 2).mean(axis=1) <= _MOST_MIDDLE_ERROR * energy + _NOISE)


def _colours_agree(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    one, other = (each["chroma"].reshape(len(each), -1).astype(np.float32) - 128 for each in (first, second))
    allowed = _MOST_TINT + 0.25 * np.maximum(np.abs(one), np.abs(other))  # brightening scales the colours too
    return np.asarray((np.abs(one - other) <= allowed).all(axis=1))


def _places_agree(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """No edit of a whole picture moves an object over its backdrop."""
    shift = np.abs(first["box"].astype(int) - second["box"]).max(axis=1)
    return np.asarray((shift <= _MOST_SHIFT) | ~(_is_on_backdrop(first) & _is_on_backdrop(second)))


def _with_levels_of(model: np.ndarray, luma: np.ndarray) -> np.ndarray:
    """Undoes any change of exposure, also one that burns out the highlights."""
    flat = luma.reshape(len(luma), -1)
    matched = np.empty_like(flat)
    np.put_along_axis(matched, np.argsort(flat, kind="stable"), np.sort(model.reshape(flat.shape)), axis=1)
    return matched.reshape(luma.shape)


def _gradients(luma: np.ndarray) -> np.ndarray:
    """Of length 1."""
    steps = _softened_steps(luma)
    return np.asarray(steps / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-6))


def _softened_steps(luma: np.ndarray) -> np.ndarray:
    """From cell to cell. The root keeps one strong edge from drowning out the others."""
    steps = np.hstack([np.diff(luma, axis=axis).reshape(len(luma), -1) for axis in (1, 2)])
    return np.asarray(steps / np.sqrt(np.abs(steps) + 8))


def _steps(luma: np.ndarray) -> np.ndarray:
    """The largest difference of each cell from a neighbour."""
    around = np.pad(luma, ((0, 0), (1, 1), (1, 1)), "edge")
    neighbours = around[:, :-2, 1:-1], around[:, 2:, 1:-1], around[:, 1:-1, :-2], around[:, 1:-1, 2:]
    return np.asarray(np.max([np.abs(luma - each) for each in neighbours], axis=0))


def _is_on_backdrop(signatures: np.ndarray) -> np.ndarray:
    box = signatures["box"].astype(int)
    return np.asarray((box[:, 2:] - box[:, :2]).max(axis=1) < 90)
