"""Shortens the embeddings to their principal components, which a bounded sample of them gives."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from shardwright.commands.audit.model.embedding import Embedded
from shardwright.core.hashing import hash64
from shardwright.core.tally import Tally, listed

_SAMPLED, _COMPONENTS = 4096, 256
LENGTH = 4096  # whole numbers add up the same in any order, so the findings do not depend on the workers


@dataclass
class VectorSample(Tally):
    images: int = 0
    wholes: list[tuple[int, bytes]] = listed(_SAMPLED)
    crops: list[tuple[int, bytes]] = listed(_SAMPLED)


def sample_vectors(values: Iterable[Embedded]) -> VectorSample:
    sample = VectorSample()
    for each in values:
        subject = each.subject
        whole, *crops = (
            (hash64(number, subject.digest, subject.image.filename), row.tobytes())
            for number, row in enumerate(each.rows())
        )
        sample.images += 1
        sample.wholes.append(whole)
        sample.crops += crops
    return sample.trimmed()


def of_one_length(rows: np.ndarray) -> np.ndarray:
    """As whole numbers."""
    lengths = np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)
    return np.asarray(np.rint(LENGTH * rows / lengths), np.int16)


def stacked(vectors: list[bytes]) -> np.ndarray:
    """Shortened vectors as the rows of one array."""
    return np.frombuffer(b"".join(vectors), np.int16).reshape(len(vectors), -1)


def _rows_of(sampled: list[tuple[int, bytes]]) -> np.ndarray:
    return np.array([np.frombuffer(vector, "<f2") for _, vector in sampled], np.float64)


@dataclass(frozen=True)
class Space:
    mean: np.ndarray
    axes: np.ndarray  # a column for each component
    whitening: np.ndarray  # weights that make the components vary alike

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        centred = rows - rows.mean(axis=0)
        variances, axes = np.linalg.eigh(centred.T @ centred)
        largest = slice(None, -_COMPONENTS - 1, -1)
        noise = 2 * variances.sum() / len(rows) + 1e-9  # a small sample says little about its weak components
        return cls(rows.mean(axis=0), axes[:, largest], 1 / np.sqrt(variances[largest] + noise))

    def shortened(self, rows: np.ndarray) -> np.ndarray:
        return of_one_length((rows - self.mean) @ self.axes)


@dataclass(frozen=True)
class Spaces:
    """Whole images and the crops of objects vary in different ways."""

    of_images: Space
    of_crops: Space
    pivots: np.ndarray  # some of the images, shortened, in no order
    images: int


def spaces_of(sample: VectorSample) -> Spaces:
    wholes = _rows_of(sample.wholes)
    of_images = Space.of(wholes)
    of_crops = Space.of(_rows_of(sample.crops)) if sample.crops else of_images
    return Spaces(of_images, of_crops, of_images.shortened(wholes), sample.images)
