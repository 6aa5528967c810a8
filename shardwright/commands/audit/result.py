"""What `audit` returns and prints. audit.json holds the same."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from shardwright.commands.audit.options import RECOMMENDED_MODEL
from shardwright.core.results import JobResult, result_lines, unrun_lines
from shardwright.core.text import count, duration, some_of

PAGE, RESULT, EXCLUDE, SUSPECTS = "audit.html", "audit.json", "exclude.txt", "suspects.csv"
ListedImage = dict[str, str]  # an image's filename and split
Finding = dict[str, Any]
OBJECT_NOUNS = {
    "doubled": ("doubled box", "doubled boxes"),
    "two_classes": ("box with two classes", "boxes with two classes"),
    "tiny": ("tiny box", "tiny boxes"),
    "odd_size": ("box of an odd size", "boxes of an odd size"),
    "odd_shape": ("box of an odd shape", "boxes of an odd shape"),
    "empty_mask": ("empty mask", "empty masks"),
    "copies_disagree": ("copy with other boxes or masks", "copies with other boxes or masks"),
}


@dataclass(frozen=True, kw_only=True)
class AuditResult(JobResult):
    path: str
    output: str
    status: str  # audited, or submitted: then nothing has run yet
    records: dict[str, int] = field(default_factory=dict)  # by split
    mean: list[float] = field(default_factory=list)  # of each band, in the stored values
    std: list[float] = field(default_factory=list)
    dtype: str = ""  # empty for 8-bit grey or RGB
    measured_on: list[str] = field(default_factory=list)  # the splits that those two are of
    groups_across_splits: int = 0
    near_duplicates: list[list[ListedImage]] = field(default_factory=list)  # the worst group first
    label_conflicts: list[list[ListedImage]] = field(default_factory=list)  # some of those groups, with each label
    blank: list[ListedImage] = field(default_factory=list)
    dark: list[ListedImage] = field(default_factory=list)
    tiny: list[ListedImage] = field(default_factory=list)
    unreadable: list[ListedImage] = field(default_factory=list)  # with each cause
    is_annotated: bool = False  # with boxes or masks
    object_issues: list[Finding] = field(default_factory=list)  # by kind
    model: str = ""  # the rest needs one
    embedded: int = 0  # images that it was run on
    reused: int = 0  # images that an earlier audit had embedded
    labels_checked: int = 0
    label_issues: list[Finding] = field(default_factory=list)  # the worst first
    confused_classes: list[Finding] = field(default_factory=list)
    unchecked_classes: list[Finding] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    job_id: str = ""


def audit_lines(result: AuditResult, seconds: float) -> list[str]:
    hint = f"The audit is complete once {result.output}/{PAGE} exists."
    if unrun := unrun_lines(result.status, result.job_id, "audited", hint):
        return unrun
    groups, digits = result.near_duplicates, ".5g" if result.dtype else ".2f"
    duplicates = (
        f"{count(len(groups), 'group')} of {sum(map(len, groups)):,} images in all: "
        f"{result.groups_across_splits:,} across splits, {len(result.label_conflicts):,} with labels that disagree"
    )
    rows = {
        "Records": ", ".join(f"{records:,} {split}" for split, records in result.records.items()),
        "Duplicates": duplicates if groups else "none",
        "Pictures": f"{len(result.blank):,} blank, {len(result.dark):,} very dark, {len(result.tiny):,} tiny",
        "Unreadable": count(len(result.unreadable), "record") if result.unreadable else "",
        "Objects": _objects_line(result) if result.is_annotated else "",
        "Labels": _labels_line(result),
        "Unchecked": unchecked_line(result),
        "Model": f"{result.model}: {result.embedded:,} embedded, {result.reused:,} reused" if result.model else "",
        "Mean": ", ".join(f"{level:{digits}}" for level in result.mean),
        "Deviation": ", ".join(f"{level:{digits}}" for level in result.std),
        "To exclude": f"{count(len(result.exclude), 'image')}: {result.output}/{EXCLUDE}" if result.exclude else "",
        "Page": f"{result.output}/{PAGE}",
    }
    headline = f"Audited {result.path} in {duration(seconds)}."
    return result_lines(headline, [row for row in rows.items() if row[1]], result.warnings)


def _objects_line(result: AuditResult) -> str:
    kinds = Counter(issue["kind"] for issue in result.object_issues)
    return ", ".join(count(number, *OBJECT_NOUNS[kind]) for kind, number in kinds.items()) or "nothing suspect"


def _labels_line(result: AuditResult) -> str:
    if not result.model:
        return f"not checked. --model {RECOMMENDED_MODEL} finds wrong labels, and cropped or turned copies."
    if not result.labels_checked:
        return "none could be checked" if result.unchecked_classes else "the records have no classes to check"
    found = f"{len(result.label_issues):,} of {result.labels_checked:,} are suspect"
    return f"{found}: {result.output}/{SUSPECTS}" if result.label_issues else found


def unchecked_line(result: AuditResult) -> str:
    if not (classes := result.unchecked_classes):
        return ""
    labels = count(sum(each["labels"] for each in classes), "label")
    names = some_of((each["label"] for each in classes), len(classes))
    return f"{labels} of {names}. A check needs two classes, each with five examples outside an image's own group."
