"""Groups the similar pairs, orders the findings, and chooses what to exclude."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from shardwright.commands.audit.annotations import OBJECT_KINDS, StoredObject
from shardwright.commands.audit.observations import (
    AuditedImage,
    Example,
    ImageFlaw,
    LabelFindings,
    ObjectIssue,
    Observations,
    Suspect,
)
from shardwright.commands.audit.plan import AuditPlan
from shardwright.commands.audit.result import AuditResult, Finding, ListedImage
from shardwright.commands.audit.scan import BLANK, DARK, TINY, UNREADABLE
from shardwright.core.disjoint_sets import DisjointSets
from shardwright.core.splits import held_out_order, split_order
from shardwright.core.text import count

CopyGroup = list[AuditedImage]
_MOST_CONFUSED = 20


def copy_groups(matches: Iterable[tuple[AuditedImage, AuditedImage]]) -> list[CopyGroup]:
    """The worst first. An image stands in its group once, whichever of its augmented copies matched."""
    sets, images = DisjointSets(), dict[int, AuditedImage]()
    for pair in matches:
        sets.join(pair[0].origin, pair[1].origin)
        for image in pair:
            images[image.origin] = min(image, images.get(image.origin, image))
    groups = defaultdict[int, CopyGroup](list)
    for origin, image in images.items():
        groups[sets.root(origin)].append(image)
    return sorted((group for group in map(_distinct, groups.values()) if len(group) > 1), key=_harm)


def _distinct(group: CopyGroup) -> CopyGroup:
    """In third-party records, those that look alike and share their split, name and label are one image's copies."""
    firsts = {(image.split, image.filename, image.label): image for image in sorted(group, reverse=True)}
    return sorted(firsts.values(), key=_place)


def _place(image: AuditedImage) -> tuple[object, ...]:
    return held_out_order(image.split), image.filename, image.id


def _harm(group: CopyGroup) -> tuple[object, ...]:
    spoiled = held_out_order(group[0].split)[0] if spans_splits(group) else 5
    return spoiled, not labels_disagree(group), -len(group), _place(group[0])


def spans_splits(group: CopyGroup) -> bool:
    return group[0].split != group[-1].split


def labels_disagree(group: CopyGroup) -> bool:
    return len({image.label for image in group if image.label}) > 1


def to_exclude(groups: Iterable[CopyGroup]) -> list[AuditedImage]:
    """Each group is left in one split."""
    return [image for group in groups for image in group if image.split != group[0].split]


@dataclass(frozen=True)
class Findings:
    """Each list has its worst first."""

    groups: list[CopyGroup]
    conflicts: list[CopyGroup]  # those of the groups whose labels disagree
    flaws: dict[str, list[ImageFlaw]]  # by kind
    object_issues: list[ObjectIssue]
    suspects: list[Suspect]
    typical: dict[tuple[str, str], list[Example]]  # by target and class

    @classmethod
    def of(cls, observed: Observations, is_annotated: bool = False) -> Self:
        flaws: dict[str, dict[int, ImageFlaw]] = {kind: {} for kind in (BLANK, DARK, TINY, UNREADABLE)}
        for flaw in sorted(
            observed.flaws, key=lambda f: (-f.badness, held_out_order(f.image.split), f.image.filename, f.image)
        ):
            flaws[flaw.kind].setdefault(flaw.image.origin, flaw)
        groups, typical = copy_groups([*observed.matches, *observed.edited]), defaultdict(list)
        for _, example in observed.labels.typical:
            typical[example.target, example.label].append(example)
        return cls(
            groups,
            _conflicts(groups, observed, is_annotated),
            {kind: list(found.values()) for kind, found in flaws.items()},
            _distinct_issues(observed.object_issues),
            sorted(observed.labels.suspects, key=lambda each: (-round(each.log_odds, 2), each.example.place)),
            dict(typical),
        )


def _conflicts(groups: list[CopyGroup], observed: Observations, is_annotated: bool) -> list[CopyGroup]:
    """Counting objects would not do: a cropped copy rightly has fewer."""
    if not is_annotated:
        return list(filter(labels_disagree, groups))
    disputed = {issue.image.origin for issue in observed.object_issues if issue.copy}
    return [group for group in groups if any(image.origin in disputed for image in group)]


def _distinct_issues(issues: list[ObjectIssue]) -> list[ObjectIssue]:
    """An image disagrees with its copies once, however many they are."""

    def order(issue: ObjectIssue) -> tuple[object, ...]:
        return OBJECT_KINDS.index(issue.oddity.kind), _place(issue.image), issue.oddity, issue.copy or issue.image

    distinct = dict[object, ObjectIssue]()
    for issue in sorted(issues, key=order):
        distinct.setdefault(issue.image.origin if issue.copy else issue, issue)
    return list(distinct.values())


def audit_result(
    findings: Findings, observed: Observations, plan: AuditPlan, path: str, output: str, model: str
) -> AuditResult:
    groups, dtype = findings.groups, plan.files[0][0].dtype
    pixels = [observed.pixels[band] or 1 for band in range(max(observed.depths, default=0))]
    means = [Fraction(observed.sums[band], count) for band, count in enumerate(pixels)]
    squares = [Fraction(observed.squares[band], count) for band, count in enumerate(pixels)]

    def rounded(value: float) -> float:
        return float(f"{value:.7g}") if dtype else round(value, 3)

    blank, dark, tiny = (_listed(flaw.image for flaw in findings.flaws[kind]) for kind in (BLANK, DARK, TINY))
    return AuditResult(
        path=path,
        output=output,
        status="audited",
        records={name: observed.records[name] for name in sorted(observed.records, key=split_order)},
        mean=[rounded(float(mean)) for mean in means],
        std=[
            rounded(math.sqrt(max(0.0, float(square - mean**2)))) for square, mean in zip(squares, means, strict=True)
        ],
        dtype=dtype,
        measured_on=plan.measured_splits,
        groups_across_splits=sum(map(spans_splits, groups)),
        near_duplicates=list(map(_listed, groups)),
        label_conflicts=[[_entry(image) | {"label": image.label} for image in group] for group in findings.conflicts],
        blank=blank,
        dark=dark,
        tiny=tiny,
        unreadable=[_entry(flaw.image) | {"cause": flaw.cause} for flaw in findings.flaws[UNREADABLE]],
        object_issues=list(map(_object_entry, findings.object_issues)),
        is_annotated=plan.is_annotated,
        model=model,
        embedded=observed.embedded,
        reused=observed.reused,
        labels_checked=observed.labels.judged,
        label_issues=list(map(_suspect_entry, findings.suspects)),
        confused_classes=_confused_classes(observed.labels),
        unchecked_classes=[
            _target_entry(target) | {"label": label, "labels": number}
            for (target, label), number in sorted(observed.labels.unjudged.items())
        ],
        exclude=sorted({image.filename for image in to_exclude(groups)}),
        warnings=_warnings(groups),
    )


def _entry(image: AuditedImage) -> ListedImage:
    return {"filename": image.filename, "split": image.split}


def _listed(images: Iterable[AuditedImage]) -> list[ListedImage]:
    return list(map(_entry, images))


def _box_entry(stored: StoredObject, image: AuditedImage) -> Finding:
    """Left, top, right and bottom, in the record's pixels."""
    box = [round(edge * side, 1) for edge, side in zip(stored.box, image.size * 2, strict=True)]
    return {"object": stored.number, "label": stored.name, "box": box}


def _object_entry(issue: ObjectIssue) -> Finding:
    entry: Finding = {**_entry(issue.image), "kind": issue.oddity.kind, "detail": issue.oddity.detail}
    entry["objects"] = [_box_entry(each, issue.image) for each in issue.oddity.objects]
    return entry | {"copy": _entry(issue.copy)} if issue.copy else entry


def _target_entry(target: str) -> Finding:
    return {"target": target} if target else {}


def _suspect_entry(suspect: Suspect) -> Finding:
    example = suspect.example
    entry = {**_entry(example.image), "label": example.label, "suggested": suspect.suggested}
    box = _box_entry(example.object, example.image) if example.object else {}
    return entry | {"score": round(suspect.chance, 3)} | _target_entry(example.target) | box


def _confused_classes(labels: LabelFindings) -> list[Finding]:
    suspects = Counter((each.example.target, each.example.label, each.suggested) for each in labels.suspects)
    most = sorted(labels.confusions.items(), key=lambda pair: (-pair[1], pair[0]))[:_MOST_CONFUSED]
    return [
        _target_entry(key[0]) | {"label": key[1], "looks_like": key[2], "labels": number, "suspects": suspects[key]}
        for key, number in most
    ]


def _warnings(groups: list[CopyGroup]) -> list[str]:
    kept = {image.filename for group in groups for image in group if image.split == group[0].split}
    if shared := sorted(kept & {image.filename for image in to_exclude(groups)}):
        return [
            f"Records that should stay share {count(len(shared), 'name')} of exclude.txt, such as {shared[0]}. "
            "Go by the splits in audit.json."
        ]
    return []
