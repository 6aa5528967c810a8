"""Embeds each image and each of its boxes once. The vectors are saved in OUTPUT, where a later audit finds them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

import cv2
import msgspec
import numpy as np
from msgspec import Struct

from shardwright.commands.audit.annotations import Box, StoredObject
from shardwright.commands.audit.model.loading import Embedder, Model
from shardwright.commands.audit.observations import NUMBER_BITS, Observations, Subject
from shardwright.commands.audit.plan import AuditPlan, SplitPictures
from shardwright.core import activity
from shardwright.core.errors import UsageError
from shardwright.core.hashing import content_digest, fingerprint
from shardwright.images.image import Pixels
from shardwright.images.library_settings import one_opencv_thread
from shardwright.storage import Folder

EMBEDDINGS, EMBEDDING = "embeddings", "Embedding"
_METHOD = 1  # of cropping and pooling; another one needs other files
_SMALLEST_CROP = 12  # pixels a side
_BLACK, _MOST_FILLED = 24, 0.3
_RUN_BITS, _AT_ONCE = 7, 16


class Saved(Struct, frozen=True, array_like=True, gc=False):
    key: str
    vectors: bytes


class Embedded(Struct, frozen=True, gc=False):
    subject: Subject
    vectors: bytes  # float16: the whole image, and then each of `cropped_objects`

    def rows(self) -> np.ndarray:
        return np.frombuffer(self.vectors, "<f2").reshape(1 + len(cropped_objects(self.subject)), -1)


Looked: TypeAlias = Subject | Embedded  # a subject is still to be embedded


def cropped_objects(subject: Subject) -> list[StoredObject]:
    objects = subject.annotations.objects if subject.annotations else ()
    return [each for each in objects if not each.is_crowd and min(each.sides(subject.image.size)) >= _SMALLEST_CROP]


def key_of(subject: Subject) -> str:
    """A new name, split or class leaves it as it is."""
    return fingerprint(subject.digest, subject.image.size, [each.box for each in cropped_objects(subject)])


def saved_folder(output: Folder, model: Model) -> Folder:
    return output.sub(f"{EMBEDDINGS}/{fingerprint(model.digest, _METHOD)[:16]}")


def saved_in(name: str, folder: Folder) -> list[Saved]:
    """A file is named for its content. The images of one that is damaged are embedded again."""
    activity.working_on(folder.path(name))
    data = folder.read_if_present(name) or b""
    return msgspec.msgpack.decode(data, type=list[Saved]) if name == _name_of(data) else []


def _name_of(data: bytes) -> str:
    return f"{content_digest(data)}.msgpack"


def bucket_of_key(value: Subject | Saved, plan: AuditPlan) -> int:
    return int(value.key if isinstance(value, Saved) else key_of(value), 16) % plan.buckets


def look_up(values: Iterable[Subject | Saved]) -> Iterator[Looked]:
    saved, subjects = dict[str, bytes](), list[Subject]()
    for value in values:
        if isinstance(value, Saved):
            saved[value.key] = value.vectors
        else:
            subjects.append(value)
    for subject in subjects:
        vectors = saved.get(key_of(subject))
        yield Embedded(subject, vectors) if vectors else subject


def already_embedded(values: Iterable[Looked]) -> Iterator[Embedded]:
    return (value for value in values if isinstance(value, Embedded))


def still_to_embed(values: Iterable[Looked]) -> Iterator[Subject]:
    return (value for value in values if isinstance(value, Subject))


def run_of(id: int) -> int:
    """Records that lie together in a file are read together."""
    return id >> _RUN_BITS


def run_of_subject(subject: Subject) -> int:
    return run_of(subject.image.id)


@dataclass(frozen=True)
class EmbeddingTask:
    """Some records of one file. They are read where the model is, so that no runner ships their pixels."""

    split: SplitPictures
    at: int
    subjects: list[Subject]  # in the order of the file

    @classmethod
    def of(cls, subjects: Iterable[Subject], plan: AuditPlan) -> "EmbeddingTask":
        ordered = sorted(subjects, key=lambda each: each.image.id)
        return cls(*plan.files[ordered[0].image.id >> NUMBER_BITS], ordered)


def embed(task: EmbeddingTask, embedder: Embedder, model: Model, folder: Folder) -> list[Embedded]:
    squares, rows = _squares(task, model.side), []
    with one_opencv_thread():
        while some := list(islice(squares, _AT_ONCE)):
            rows.append(embedder(np.stack(some)))
            activity.working_on(activity.file_in_hand())
    if not np.isfinite(vectors := np.concatenate(rows)).all():
        raise UsageError(f"The model {model.name} gives values that are no numbers. Its weights may be damaged.")
    ends = np.cumsum([1 + len(cropped_objects(each)) for each in task.subjects])
    own_vectors = np.split(vectors.astype("<f2"), ends[:-1])
    embedded = [Embedded(subject, own.tobytes()) for subject, own in zip(task.subjects, own_vectors, strict=True)]
    data = msgspec.msgpack.encode([Saved(key_of(each.subject), each.vectors) for each in embedded])
    folder.write(_name_of(data), data)
    activity.report(activity.Advanced(EMBEDDING, len(embedded)))
    return embedded


def _squares(task: EmbeddingTask, side: int) -> Iterator[Pixels]:
    numbers = [each.image.id % (1 << NUMBER_BITS) for each in task.subjects]
    decoded = task.split.chosen(task.at, numbers, None if task.split.is_annotated else side)
    for subject, (_, opened) in zip(task.subjects, decoded, strict=True):
        if opened.pixels is None:
            raise task.split.shards.damaged(task.at, "it has changed during the audit")
        yield _without_black_corners(square_of(opened.pixels, side))
        for each in cropped_objects(subject):
            yield square_of(crop_of(opened.pixels, each.box), side)


def crop_of(pixels: Pixels, box: Box) -> Pixels:
    """At least one pixel, also of a box that lies outside."""
    height, width = pixels.shape[:2]
    left, top = (min(max(0, round(edge * side)), side - 1) for edge, side in zip(box[:2], (width, height), strict=True))
    return pixels[top : max(top + 1, round(box[3] * height)), left : max(left + 1, round(box[2] * width))]


def square_of(pixels: Pixels, side: int) -> Pixels:
    """Stretched, so that nothing of it is cut off."""
    interpolation = cv2.INTER_AREA if min(pixels.shape[:2]) >= side else cv2.INTER_CUBIC
    square = cv2.resize(pixels, (side, side), interpolation=interpolation)
    return np.asarray(cv2.cvtColor(square, cv2.COLOR_GRAY2RGB) if square.ndim == 2 else square)


def _without_black_corners(square: Pixels) -> Pixels:
    """Turning a picture leaves those, and the model would find all turned pictures alike for them."""
    is_black = square.max(axis=2) <= _BLACK
    corners = np.ix_((0, -1), (0, -1))
    if not is_black[corners].all() or is_black[1].all() or is_black[:, 1].all():  # whole lines are padding
        return square
    _, regions = cv2.connectedComponents(is_black.view(np.uint8))
    wedges = np.isin(regions, regions[corners])
    if wedges.mean() > _MOST_FILLED:
        return square
    with_rims = cv2.dilate(wedges.view(np.uint8), np.ones((5, 5), np.uint8))
    return np.asarray(cv2.inpaint(square, with_rims, 2, cv2.INPAINT_TELEA))


def count_embedded(values: Iterable[Looked]) -> Iterator[Observations]:
    reused = [isinstance(each, Embedded) for each in values]
    yield Observations(embedded=reused.count(False), reused=reused.count(True))
