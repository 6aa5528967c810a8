"""What was observed, put in order."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from shardwright.audits.pictures.groups import Group, groups_of, labels_disagree, spans_splits, to_exclude
from shardwright.audits.pictures.observed import Flaw, Image, Observed
from shardwright.audits.pictures.plan import AuditPlan
from shardwright.audits.pictures.result import AuditResult, Listed
from shardwright.audits.pictures.scan import BLANK, DARK, TINY, UNREADABLE
from shardwright.model.names import held_out_order, split_order
from shardwright.model.text import count


@dataclass(frozen=True)
class Findings:
    """Each list has its worst first."""

    groups: list[Group]
    flaws: dict[str, list[Flaw]]  # by kind

    @classmethod
    def of(cls, observed: Observed) -> Self:
        flaws: dict[str, dict[int, Flaw]] = {kind: {} for kind in (BLANK, DARK, TINY, UNREADABLE)}
        for flaw in sorted(
            observed.flaws, key=lambda f: (-f.badness, held_out_order(f.image.split), f.image.filename, f.image)
        ):
            flaws[flaw.kind].setdefault(flaw.image.origin, flaw)
        return cls(groups_of(observed.matches), {kind: list(found.values()) for kind, found in flaws.items()})


def result_of(findings: Findings, observed: Observed, plan: AuditPlan, path: str, output: str) -> AuditResult:
    groups, pixels = findings.groups, observed.pixels
    channels = range(max(observed.depths, default=0))
    blank, dark, tiny = (_listed(flaw.image for flaw in findings.flaws[kind]) for kind in (BLANK, DARK, TINY))
    return AuditResult(
        path=path,
        output=output,
        status="audited",
        records={name: observed.records[name] for name in sorted(observed.records, key=split_order)},
        mean=[round(observed.sums[c] / pixels, 3) for c in channels],
        std=[
            round(math.sqrt(max(0, observed.squares[c] * pixels - observed.sums[c] ** 2)) / pixels, 3) for c in channels
        ],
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


def _entry(image: Image) -> Listed:
    return {"filename": image.filename, "split": image.split}


def _listed(images: Iterable[Image]) -> list[Listed]:
    return list(map(_entry, images))


def _warnings(groups: list[Group]) -> list[str]:
    kept = {image.filename for group in groups for image in group if image.split == group[0].split}
    if shared := sorted(kept & {image.filename for image in to_exclude(groups)}):
        return [
            f"Records that should stay share {count(len(shared), 'name')} of exclude.txt, such as {shared[0]}. "
            "Go by the splits in audit.json."
        ]
    return []
