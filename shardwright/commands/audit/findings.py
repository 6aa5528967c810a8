"""Groups the similar pairs, orders the findings, and chooses what to exclude."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from shardwright.commands.audit.observations import AuditedImage, ImageFlaw, Observations
from shardwright.commands.audit.plan import AuditPlan
from shardwright.commands.audit.result import AuditResult, ListedImage
from shardwright.commands.audit.scan import BLANK, DARK, TINY, UNREADABLE
from shardwright.core.disjoint_sets import DisjointSets
from shardwright.core.splits import held_out_order, split_order
from shardwright.core.text import count

CopyGroup = list[AuditedImage]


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
    flaws: dict[str, list[ImageFlaw]]  # by kind

    @classmethod
    def of(cls, observed: Observations) -> Self:
        flaws: dict[str, dict[int, ImageFlaw]] = {kind: {} for kind in (BLANK, DARK, TINY, UNREADABLE)}
        for flaw in sorted(
            observed.flaws, key=lambda f: (-f.badness, held_out_order(f.image.split), f.image.filename, f.image)
        ):
            flaws[flaw.kind].setdefault(flaw.image.origin, flaw)
        return cls(copy_groups(observed.matches), {kind: list(found.values()) for kind, found in flaws.items()})


def audit_result(findings: Findings, observed: Observations, plan: AuditPlan, path: str, output: str) -> AuditResult:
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
        label_conflicts=[
            [_entry(image) | {"label": image.label} for image in group] for group in filter(labels_disagree, groups)
        ],
        blank=blank,
        dark=dark,
        tiny=tiny,
        unreadable=[_entry(flaw.image) | {"cause": flaw.cause} for flaw in findings.flaws[UNREADABLE]],
        exclude=sorted({image.filename for image in to_exclude(groups)}),
        warnings=_warnings(groups),
    )


def _entry(image: AuditedImage) -> ListedImage:
    return {"filename": image.filename, "split": image.split}


def _listed(images: Iterable[AuditedImage]) -> list[ListedImage]:
    return list(map(_entry, images))


def _warnings(groups: list[CopyGroup]) -> list[str]:
    kept = {image.filename for group in groups for image in group if image.split == group[0].split}
    if shared := sorted(kept & {image.filename for image in to_exclude(groups)}):
        return [
            f"Records that should stay share {count(len(shared), 'name')} of exclude.txt, such as {shared[0]}. "
            "Go by the splits in audit.json."
        ]
    return []
