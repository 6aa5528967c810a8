"""Decodes each record once, for its signature, its flaws and its share of the statistics."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import islice

import cv2
import numpy as np

from shardwright.commands.audit import content
from shardwright.commands.audit.annotations import annotations_of
from shardwright.commands.audit.observations import (
    NUMBER_BITS,
    AuditedImage,
    BandEntries,
    ImageFlaw,
    Observations,
    Signed,
    Subject,
)
from shardwright.commands.audit.plan import AUDITING, AuditPlan, AuditTask
from shardwright.commands.audit.search import Searching, band_entries
from shardwright.commands.audit.signature import as_array, signatures_of
from shardwright.commands.audit.subjects import subject_of
from shardwright.core import activity
from shardwright.images.image import Pixels
from shardwright.images.library_settings import one_opencv_thread

BLANK, DARK, TINY, UNREADABLE = "blank", "dark", "tiny", "unreadable"
_SMALLEST_COMPARED = 8  # pixels a side; below it, different pictures look alike
_AT_ONCE, _REPORTED_EVERY = 5000, 50


def scan_images(task: AuditTask, plan: AuditPlan) -> Iterator[tuple[list[Searching], list[Subject]]]:
    """A few thousand records at a time: what the search for copies needs, and what the checks of labels need."""
    observed = Observations()
    scanned = _scanned(task, plan, observed)
    with one_opencv_thread():
        while some := list(islice(scanned, _AT_ONCE)):
            signed = [each for each, _ in some if each.signatures]
            yield [*signed, *_by_bucket(signed, plan.buckets)], [subject for _, subject in some if subject]
    yield [observed], []


def _scanned(task: AuditTask, plan: AuditPlan, observed: Observations) -> Iterator[tuple[Signed, Subject | None]]:
    split, at = plan.files[task.file]
    is_measured = split.name in plan.measured_splits
    for number, decoded in split.every(at, task.first, task.step, in_full=is_measured):
        image = split.image_of(task.file << NUMBER_BITS | number, decoded)
        observed.records[split.name] += 1
        if not observed.records[split.name] % _REPORTED_EVERY:
            activity.report(activity.Advanced(AUDITING, _REPORTED_EVERY))
        if decoded.pixels is None or decoded.record is None:
            observed.flaws.append(ImageFlaw(UNREADABLE, 0, image, decoded.fault))
            continue
        if is_measured:
            _measure(decoded.pixels, observed) if decoded.values is None else _measure_bands(decoded.values, observed)
        signatures = _look_at(image, decoded.pixels, plan, observed.flaws)
        signed = Signed(image, signatures, annotations_of(decoded.record, decoded.pixels, image.size))
        yield signed, subject_of(signed, decoded.record) if signed.annotations or plan.has_model else None
    activity.report(activity.Advanced(AUDITING, observed.records[split.name] % _REPORTED_EVERY))


def _measure(pixels: Pixels, observed: Observations) -> None:
    area = pixels.shape[0] * pixels.shape[1]
    means, deviations = (each.ravel().tolist() * (3 // pixels.shape[2]) for each in cv2.meanStdDev(pixels))
    observed.depths[pixels.shape[2]] += 1
    for channel, (mean, deviation) in enumerate(zip(means, deviations, strict=True)):
        observed.pixels[channel] += area
        observed.sums[channel] += round(mean * area)
        observed.squares[channel] += round((deviation**2 + mean**2) * area)


def _measure_bands(values: Pixels, observed: Observations) -> None:
    """NaN and infinity are left out."""
    observed.depths[values.shape[2]] += 1
    for band, plane in enumerate(np.moveaxis(values, 2, 0)):
        numbers = (plane[np.isfinite(plane)] if plane.dtype.kind == "f" else plane).astype(np.float64).ravel()
        if numbers.size:
            mean = Fraction(float(numbers.mean()))
            observed.pixels[band] += numbers.size
            observed.sums[band] += mean * numbers.size
            observed.squares[band] += (Fraction(float(numbers.var())) + mean**2) * numbers.size


def _look_at(image: AuditedImage, pixels: Pixels, plan: AuditPlan, flaws: list[ImageFlaw]) -> tuple[bytes, ...]:
    """The signatures, unless the picture shows too little to be told from others."""
    if (side := min(image.size)) < plan.tiny_below:
        flaws.append(ImageFlaw(TINY, -side, image))
    picture = content.working_copy(pixels)
    box = content.content_box(picture)
    if content.is_plain(box.of(picture)):
        if box == (frame := content.frame_of(picture)):
            flaws.append(ImageFlaw(BLANK, 0, image))
            return ()
        box = frame  # a plain shape, of which only the place and the size can be compared
    elif content.is_dark(shown := box.of(picture)) and content.is_dark(picture):
        flaws.append(ImageFlaw(DARK, -float(shown[..., 0].mean()), image))
    return signatures_of(picture, content.views_of(picture, box)) if side >= _SMALLEST_COMPARED else ()


def _by_bucket(signed: list[Signed], buckets: int) -> Iterator[BandEntries]:
    if not signed:
        return iter(())
    images = [each.image for each in signed for _ in each.signatures]
    signatures = as_array(signature for each in signed for signature in each.signatures)
    entries = band_entries(signatures, [image.id for image in images], [image.origin for image in images])
    entries = entries[np.argsort(entries["key"] % buckets)]
    found, starts = np.unique(entries["key"] % buckets, return_index=True)
    return map(BandEntries, found.tolist(), np.split(entries, starts[1:]))
