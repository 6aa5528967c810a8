"""Decodes each record once, for its signature, its flaws and its share of the statistics."""

from collections.abc import Iterator
from itertools import islice

import cv2
import numpy as np

from shardwright.audits.pictures import looks
from shardwright.audits.pictures.candidates import band_entries
from shardwright.audits.pictures.observed import NUMBER_BITS, BandEntries, Flaw, Image, Observed, Signed
from shardwright.audits.pictures.plan import AUDITING, AuditPlan, Task
from shardwright.audits.pictures.signature import as_array, signatures_of
from shardwright.images.borrowed import one_opencv_thread
from shardwright.model import activity
from shardwright.model.hashing import hash64
from shardwright.model.picture import Pixels

BLANK, DARK, TINY, UNREADABLE = "blank", "dark", "tiny", "unreadable"
_SMALLEST_COMPARED = 8  # pixels a side; below it, different pictures look alike
_AT_ONCE, _REPORTED_EVERY = 5000, 50


def scan(task: Task, plan: AuditPlan) -> Iterator[Signed | BandEntries | Observed]:
    observed = Observed()
    signed = _signed(task, plan, observed)
    with one_opencv_thread():
        while some := list(islice(signed, _AT_ONCE)):
            yield from some
            yield from _by_bucket(some, plan.buckets)
    yield observed


def _signed(task: Task, plan: AuditPlan, observed: Observed) -> Iterator[Signed]:
    split, at = plan.files[task.file]
    is_measured = split.name in plan.measured_splits
    for number, (filename, label, pixels, size, fault) in split.every(at, task.first, task.step, in_full=is_measured):
        id = task.file << NUMBER_BITS | number
        # In anyone's records a name need not be unique, so it cannot tell which are copies of one image.
        origin = hash64(0, split.name, filename) if split.is_ours else id
        image = Image(id, origin, split.name, filename, label, size)
        observed.records[split.name] += 1
        if not observed.records[split.name] % _REPORTED_EVERY:
            activity.report(activity.Advanced(AUDITING, _REPORTED_EVERY))
        if pixels is None:
            observed.flaws.append(Flaw(UNREADABLE, 0, image, fault))
            continue
        if is_measured:
            _measure(pixels, observed)
        if signatures := _look_at(image, pixels, plan, observed.flaws):
            yield Signed(image, signatures)
    activity.report(activity.Advanced(AUDITING, observed.records[split.name] % _REPORTED_EVERY))


def _measure(pixels: Pixels, observed: Observed) -> None:
    area = pixels.shape[0] * pixels.shape[1]
    means, deviations = (each.ravel().tolist() * (3 // pixels.shape[2]) for each in cv2.meanStdDev(pixels))
    observed.depths[pixels.shape[2]] += 1
    observed.pixels += area
    for channel, (mean, deviation) in enumerate(zip(means, deviations, strict=True)):
        observed.sums[channel] += round(mean * area)
        observed.squares[channel] += round((deviation**2 + mean**2) * area)


def _look_at(image: Image, pixels: Pixels, plan: AuditPlan, flaws: list[Flaw]) -> tuple[bytes, ...]:
    """The signatures, unless the picture shows too little to be told from others."""
    if (side := min(image.size)) < plan.tiny_below:
        flaws.append(Flaw(TINY, -side, image))
    picture = looks.working_copy(pixels)
    box = looks.content_box(picture)
    if looks.is_plain(box.of(picture)):
        if box == (frame := looks.frame_of(picture)):
            flaws.append(Flaw(BLANK, 0, image))
            return ()
        box = frame  # a plain shape, of which only the place and the size can be compared
    elif looks.is_dark(content := box.of(picture)) and looks.is_dark(picture):
        flaws.append(Flaw(DARK, -float(content[..., 0].mean()), image))
    return signatures_of(picture, looks.views_of(picture, box)) if side >= _SMALLEST_COMPARED else ()


def _by_bucket(signed: list[Signed], buckets: int) -> Iterator[BandEntries]:
    images = [each.image for each in signed for _ in each.signatures]
    signatures = as_array(signature for each in signed for signature in each.signatures)
    entries = band_entries(signatures, [image.id for image in images], [image.origin for image in images])
    entries = entries[np.argsort(entries["key"] % buckets)]
    found, starts = np.unique(entries["key"] % buckets, return_index=True)
    return map(BandEntries, found.tolist(), np.split(entries, starts[1:]))
