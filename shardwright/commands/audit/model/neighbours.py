"""Finds cropped, turned and re-shot copies. The embeddings propose pairs, and their geometry confirms them.

Each image goes into the cells of the few pivots that it is nearest to, and is compared only with the others there.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from shardwright.commands.audit.agreement import disagreement
from shardwright.commands.audit.annotations import Annotations, annotations_of
from shardwright.commands.audit.model.alignment import (
    ALIGNED_SIDE,
    SMALLEST_ALIGNED,
    Landmarks,
    alignment,
    landmarks_of,
)
from shardwright.commands.audit.model.embedding import Embedded, run_of
from shardwright.commands.audit.model.space import LENGTH, Spaces, of_one_length, stacked
from shardwright.commands.audit.observations import AuditedImage, Observations
from shardwright.commands.audit.plan import AuditPlan
from shardwright.commands.audit.search import Wanted, home_of
from shardwright.core import activity
from shardwright.images.library_settings import one_opencv_thread

_CELLS_EACH, _IMAGES_A_PIVOT, _MOST_COMPARED = 8, 96, 4096
_NEIGHBOURS, _PARTNERS = 8, 2
# A copy is much nearer than the eighth neighbour is, unless that is a copy too.
_NEARER, _SURELY_NEAR = 0.85, 0.15


class Placed(Struct, frozen=True, gc=False):
    cell: int
    cells: list[int]  # all that it is in, the nearest first
    id: int
    origin: int
    vector: bytes


class Neighbours(Struct, frozen=True, gc=False):
    """The nearest in one cell."""

    id: int
    others: list[int]
    distances: list[float]


def place_in_cells(values: Iterable[Embedded], spaces: Spaces) -> Iterator[Placed]:
    images = [each for each in values if each.subject.is_distinct and min(each.subject.image.size) >= SMALLEST_ALIGNED]
    if not images:
        return
    vectors = spaces.of_images.shortened(np.array([each.rows()[0] for each in images]))
    pivots = spaces.pivots[: max(1, spaces.images // _IMAGES_A_PIVOT)]
    nearest = _smallest(-vectors.astype(np.float32) @ pivots.T, _CELLS_EACH)
    # The strongest components say what kind of thing a picture shows, and the weaker ones which picture it is.
    whitened = of_one_length(vectors * spaces.of_images.whitening)
    for each, vector, cells in zip(images, whitened, nearest.tolist(), strict=True):
        for cell in cells:
            yield Placed(cell, cells, each.subject.image.id, each.subject.image.origin, vector.tobytes())


def _smallest(values: np.ndarray, most: int) -> np.ndarray:
    """The columns of each row's smallest values, in their order."""
    most = min(most, values.shape[1])
    columns = np.argpartition(values, most - 1)[:, :most]
    return np.take_along_axis(columns, np.argsort(np.take_along_axis(values, columns, 1)), 1)


def cell_of(placed: Placed) -> int:
    return placed.cell


def find_neighbours(cell: Iterable[Placed]) -> Iterator[Neighbours]:
    """A crowded cell is cut into blocks, in which images that share their other cells too stay together."""
    ordered = iter(sorted(cell, key=lambda each: (sorted(each.cells), each.id)))
    while block := list(islice(ordered, _MOST_COMPARED)):
        activity.working_on("")
        vectors = stacked([each.vector for each in block]).astype(np.float32) / LENGTH
        ids, origins = np.array([(each.id, each.origin) for each in block], np.uint64).T
        distances = 1 - vectors @ vectors.T
        distances[origins[:, None] == origins] = np.inf  # itself, and its own tiles and pages
        nearest = _smallest(distances, _NEIGHBOURS)
        yield from map(
            Neighbours, ids.tolist(), ids[nearest].tolist(), np.take_along_axis(distances, nearest, 1).tolist()
        )


def bucket_of_neighbours(found: Neighbours, plan: AuditPlan) -> int:
    return home_of(found.id, plan)


def propose_pairs(values: Iterable[Neighbours]) -> Iterator[Wanted]:
    """Asks for both images of each pair. `values` holds all cells' answers about its images."""
    by_image = defaultdict[int, dict[int, float]](dict)
    for found in values:
        by_image[found.id].update(zip(found.others, found.distances, strict=True))
    for id, distances in by_image.items():
        nearest = sorted((distance, other) for other, distance in distances.items() if distance < np.inf)
        usual = nearest[_NEIGHBOURS - 1][0] if len(nearest) >= _NEIGHBOURS else np.inf
        for distance, other in nearest[:_PARTNERS]:
            if distance <= max(_SURELY_NEAR, _NEARER * usual):
                yield from (Wanted(id, [other]), Wanted(other, [id]))


class Marked(Struct, frozen=True, gc=False):
    """An image's landmarks, on their way to where its pairs with these are compared."""

    run: int
    image: AuditedImage
    annotations: Annotations | None
    landmarks: Landmarks
    partners: list[int]


def run_of_wanted(wanted: Wanted) -> int:
    return run_of(wanted.id)


def find_landmarks(values: Iterable[Wanted], plan: AuditPlan) -> Iterator[Marked]:
    """A pair is compared in the run of its smaller id."""
    wanted = defaultdict[int, set[int]](set)
    for value in values:
        wanted[value.id].update(value.partners)
    with one_opencv_thread():
        for id, decoded in plan.decoded(wanted, ALIGNED_SIDE * 5 // 8):
            if decoded.pixels is None or decoded.record is None:
                continue
            later = sorted(other for other in wanted[id] if other > id)
            landmarks = landmarks_of(decoded.pixels, with_mirror=bool(later))
            image = plan.split_of(id).image_of(id, decoded)
            annotations = annotations_of(decoded.record, decoded.pixels, decoded.size)
            yield Marked(run_of(id), image, annotations, landmarks, later)
            for run in {run_of(other) for other in wanted[id] if other < id} - {run_of(id)}:
                yield Marked(run, image, annotations, replace(landmarks, mirrored=None), [])


def run_of_marked(marked: Marked) -> int:
    return marked.run


def align_pairs(values: Iterable[Marked]) -> Iterator[Observations]:
    marked, observed = {each.image.id: each for each in values}, Observations()
    pairs = ((one, marked[id]) for one in marked.values() for id in one.partners if id in marked)
    with one_opencv_thread():
        for one, other in pairs:
            activity.working_on(one.image.filename)
            has_same_label = one.image.label == other.image.label
            if (matrix := alignment(one.landmarks, other.landmarks, has_same_label)) is not None:
                observed.edited.append((one.image, other.image))
                differing = disagreement(one.annotations, other.annotations, matrix)
                observed.note_disagreement(one.image, other.image, differing)
    yield observed
