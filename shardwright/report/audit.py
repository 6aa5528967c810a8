"""What `audit` found, as lines for the terminal and as audit.html, whose size does not grow with the dataset."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from shardwright.audits.pictures.findings import Findings
from shardwright.audits.pictures.groups import Group, labels_disagree, spans_splits
from shardwright.audits.pictures.observed import Image
from shardwright.audits.pictures.output import EXCLUDE, PAGE
from shardwright.audits.pictures.result import AuditResult
from shardwright.audits.pictures.scan import BLANK, DARK, TINY
from shardwright.images.thumbnails import Thumbnail
from shardwright.model.picture import Pixels
from shardwright.model.text import count, duration
from shardwright.report.templates import render

_MOST_MEMBERS, _MOST_FLAWED, _MOST_UNREADABLE = 4, 12, 20
_MOST_ACROSS, _MOST_CONFLICTS, _MOST_WITHIN = 30, 15, 12


class _Shown(NamedTuple):
    """The first few of some groups."""

    groups: list[tuple[Group, Group]]  # each with the members that are shown
    total: int


def render_audit(
    name: str, result: AuditResult, findings: Findings, read: Callable[[Iterable[Image]], Mapping[int, Pixels]]
) -> str:
    within = [group for group in findings.groups if not spans_splits(group)]
    sections = {
        "across": _first(list(filter(spans_splits, findings.groups)), _MOST_ACROSS),
        "conflicts": _first(list(filter(labels_disagree, within)), _MOST_CONFLICTS),
        "within": _first([group for group in within if not labels_disagree(group)], _MOST_WITHIN),
    }
    flawed = {kind: [flaw.image for flaw in findings.flaws[kind][:_MOST_FLAWED]] for kind in (BLANK, DARK, TINY)}
    rows = [*flawed.values(), *(members for shown in sections.values() for _, members in shown.groups)]
    pixels = read(image for row in rows for image in row)
    return render(
        "audit.html",
        name=name,
        result=result,
        **sections,
        flawed=flawed,
        unreadable=[(each["filename"], each["cause"]) for each in result.unreadable[:_MOST_UNREADABLE]],
        thumbnail=lambda image: Thumbnail(pixels[image.id], image.label, image.filename),
        labels_disagree=labels_disagree,
    )


def _first(groups: list[Group], most: int) -> _Shown:
    return _Shown([(group, _telling(group)) for group in groups[:most]], len(groups))


def _telling(group: Group) -> Group:
    """One of each split and of each label, before any second one."""
    by_split = {image.split: image for image in reversed(group)}
    by_label = {image.label: image for image in reversed(group)}
    chosen = list(dict.fromkeys([group[0], *by_split.values(), *by_label.values(), *group[:_MOST_MEMBERS]]))
    return sorted(chosen[:_MOST_MEMBERS], key=group.index)


def audit_lines(result: AuditResult, seconds: float) -> list[str]:
    if result.status == "submitted":
        return [
            f"Submitted the job {result.job_id}".rstrip() + ". Nothing has been audited yet.",
            f"The audit is complete once {result.output}/{PAGE} exists.",
        ]
    if result.status == "dry run":
        return ["Dry run: the job was translated, but not submitted. Nothing has been audited."]
    groups = result.near_duplicates
    duplicates = (
        f"{count(len(groups), 'group')} of {sum(map(len, groups)):,} images in all: "
        f"{result.groups_across_splits:,} across splits, {len(result.label_conflicts):,} with labels that disagree"
    )
    rows = {
        "Records": ", ".join(f"{records:,} {split}" for split, records in result.records.items()),
        "Duplicates": duplicates if groups else "none",
        "Pictures": f"{len(result.blank):,} blank, {len(result.dark):,} very dark, {len(result.tiny):,} tiny",
        "Unreadable": count(len(result.unreadable), "record") if result.unreadable else "",
        "Mean": ", ".join(f"{level:.2f}" for level in result.mean),
        "Deviation": ", ".join(f"{level:.2f}" for level in result.std),
        "To exclude": f"{count(len(result.exclude), 'image')}: {result.output}/{EXCLUDE}" if result.exclude else "",
        "Page": f"{result.output}/{PAGE}",
    }
    return [
        f"Audited {result.path} in {duration(seconds)}.",
        *(f"  {title:<10}  {text}" for title, text in rows.items() if text),
        *(f"Warning: {warning}" for warning in result.warnings),
    ]
