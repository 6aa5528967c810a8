"""audit.html: which findings it shows, and their pictures."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from shardwright.commands.audit.annotations import COPIES_DISAGREE, OBJECT_KINDS, Box, StoredObject, target_values
from shardwright.commands.audit.findings import CopyGroup, Findings, spans_splits
from shardwright.commands.audit.model.embedding import crop_of
from shardwright.commands.audit.observations import AuditedImage, Example, ObjectIssue, Suspect
from shardwright.commands.audit.options import RECOMMENDED_MODEL
from shardwright.commands.audit.plan import AuditPlan
from shardwright.commands.audit.result import OBJECT_NOUNS, AuditResult, unchecked_line
from shardwright.commands.audit.scan import BLANK, DARK, TINY
from shardwright.dataset.records import Record
from shardwright.features.drawing import draw_annotations
from shardwright.images.image import Pixels
from shardwright.images.thumbnails import Thumbnail
from shardwright.report.templates import render

_MOST_MEMBERS, _MOST_FLAWED, _MOST_UNREADABLE = 4, 12, 20
_MOST_ACROSS, _MOST_CONFLICTS, _MOST_WITHIN = 30, 15, 12
_MOST_SUSPECTS, _MOST_CONFUSED, _MOST_OF_A_KIND = 20, 10, 6
_SIDE, _LARGEST_KEPT = 160, 48
_MARGIN, _LEAST_AROUND = 0.25, 20  # around an object: of its longer side, and in pixels
_OUTLINES = (255, 0, 200), (0, 230, 255)


class View(NamedTuple):
    """A whole record, or a close-up of some of its objects."""

    image: AuditedImage
    objects: tuple[StoredObject, ...] = ()


class _Shown(NamedTuple):
    """The first few of some groups."""

    groups: list[tuple[CopyGroup, CopyGroup]]  # each with the members that are shown
    total: int


class _Comparison(NamedTuple):
    suspect: Suspect
    view: View
    of_label: list[View]
    of_suggested: list[View]


class _Kind(NamedTuple):
    title: str
    shown: list[tuple[ObjectIssue, View]]
    total: int


def render_audit(
    name: str, result: AuditResult, findings: Findings, read: Callable[[Iterable[View]], Mapping[View, Pixels]]
) -> str:
    conflicts = {group[0] for group in findings.conflicts}
    within = [group for group in findings.groups if not spans_splits(group)]
    sections = {
        "across": _first(list(filter(spans_splits, findings.groups)), _MOST_ACROSS),
        "conflicts": _first([group for group in within if group[0] in conflicts], _MOST_CONFLICTS),
        "within": _first([group for group in within if group[0] not in conflicts], _MOST_WITHIN),
    }
    flawed = {kind: [flaw.image for flaw in findings.flaws[kind][:_MOST_FLAWED]] for kind in (BLANK, DARK, TINY)}
    comparisons = [_comparison(suspect, findings) for suspect in findings.suspects[:_MOST_SUSPECTS]]
    kinds = _kinds(findings.object_issues)
    rows = [*flawed.values(), *(members for shown in sections.values() for _, members in shown.groups)]
    views = [View(image) for row in rows for image in row]
    views += [view for each in comparisons for view in (each.view, *each.of_label, *each.of_suggested)]
    views += [view for kind in kinds for _, view in kind.shown]
    pixels = read(views)
    return render(
        "audit.html",
        name=name,
        result=result,
        **sections,
        flawed=flawed,
        comparisons=comparisons,
        confused=result.confused_classes[:_MOST_CONFUSED],
        unchecked=unchecked_line(result),
        kinds=kinds,
        recommended_model=RECOMMENDED_MODEL,
        unreadable=[(each["filename"], each["cause"]) for each in result.unreadable[:_MOST_UNREADABLE]],
        whole=View,
        thumbnail=lambda view: Thumbnail(pixels[view], view.image.label, view.image.filename),
        labels_disagree=lambda group: group[0] in conflicts,
    )


def _first(groups: list[CopyGroup], most: int) -> _Shown:
    return _Shown([(group, _telling(group)) for group in groups[:most]], len(groups))


def _telling(group: CopyGroup) -> CopyGroup:
    """One of each split and of each label, before any second one."""
    by_split = {image.split: image for image in reversed(group)}
    by_label = {image.label: image for image in reversed(group)}
    chosen = list(dict.fromkeys([group[0], *by_split.values(), *by_label.values(), *group[:_MOST_MEMBERS]]))
    return sorted(chosen[:_MOST_MEMBERS], key=group.index)


def _view_of(example: Example) -> View:
    return View(example.image, (example.object,) if example.object else ())


def _comparison(suspect: Suspect, findings: Findings) -> _Comparison:
    example = suspect.example
    of_label, of_suggested = (
        [_view_of(each) for each in findings.typical.get((example.target, name), ()) if each != example]
        for name in (example.label, suspect.suggested)
    )
    return _Comparison(suspect, _view_of(example), of_label, of_suggested)


def _kinds(issues: list[ObjectIssue]) -> list[_Kind]:
    """Copies that disagree are shown side by side, among the copies."""
    kinds = []
    for kind in OBJECT_KINDS:
        own = [issue for issue in issues if issue.oddity.kind == kind]
        if own and kind != COPIES_DISAGREE:
            shown = [(issue, View(issue.image, issue.oddity.objects)) for issue in own[:_MOST_OF_A_KIND]]
            kinds.append(_Kind(OBJECT_NOUNS[kind][1].capitalize(), shown, len(own)))
    return kinds


def pictures_of(views: Iterable[View], plan: AuditPlan) -> dict[View, Pixels]:
    by_id, found = defaultdict[int, set[View]](set), {}
    for view in views:
        by_id[view.image.id].add(view)
    for id, decoded in plan.decoded(by_id, None if plan.is_annotated else _SIDE):
        if (pixels := decoded.pixels) is not None:
            for view in by_id[id]:
                found[view] = _close_up(pixels, view.objects) if view.objects else _whole(decoded.record, pixels)
    return found


def _whole(record: Record | None, pixels: Pixels) -> Pixels:
    """Small pictures go into a page without loss, which would make a page of middling ones large."""
    if record and record.features.has_spatial_target:
        return draw_annotations(target_values(record), _fitted(pixels))
    return pixels if max(pixels.shape[:2]) <= _LARGEST_KEPT else _fitted(pixels)


def _fitted(pixels: Pixels) -> Pixels:
    longest = max(pixels.shape[:2])
    height, width = (max(1, round(side * _SIDE / longest)) for side in pixels.shape[:2])
    interpolation = cv2.INTER_AREA if longest > _SIDE else cv2.INTER_LINEAR
    return np.atleast_3d(cv2.resize(pixels, (width, height), interpolation=interpolation))


def _close_up(pixels: Pixels, objects: tuple[StoredObject, ...]) -> Pixels:
    """The second outline lies just outside the first, which it would otherwise hide."""
    size = np.array(pixels.shape[1::-1] * 2)
    left, top, right, bottom = _around(objects[0].box, size)
    shown = _fitted(crop_of(pixels, (left, top, right, bottom)))
    shown = np.broadcast_to(shown, (*shown.shape[:2], 3)).copy()
    scale = np.array(shown.shape[1::-1] * 2) / np.maximum([right - left, bottom - top] * 2, 1e-6)
    for step, (each, colour) in enumerate(zip(objects, _OUTLINES, strict=False)):
        outwards = (1 + 2 * step) * np.array([-1, -1, 1, 1])
        edges = np.rint((np.array(each.box) - (left, top) * 2) * scale + outwards).astype(int).tolist()
        cv2.rectangle(shown, edges[:2], edges[2:], colour, 2)
    return shown


def _around(box: Box, size: np.ndarray) -> list[float]:
    """A square with the box in its middle, as far as the picture reaches."""
    edges = np.array(box) * size
    reach = max(_LEAST_AROUND, (0.5 + _MARGIN) * (edges[2:] - edges[:2]).max())
    middle = (edges[:2] + edges[2:]) / 2
    return list((np.concatenate([middle - reach, middle + reach]) / size).clip(0, 1))
