"""What `audit` returns and prints. audit.json holds the same."""

from dataclasses import dataclass, field

from shardwright.core.results import JobResult, result_lines, unrun_lines
from shardwright.core.text import count, duration

PAGE, RESULT, EXCLUDE = "audit.html", "audit.json", "exclude.txt"
ListedImage = dict[str, str]  # an image's filename and split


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
        "Mean": ", ".join(f"{level:{digits}}" for level in result.mean),
        "Deviation": ", ".join(f"{level:{digits}}" for level in result.std),
        "To exclude": f"{count(len(result.exclude), 'image')}: {result.output}/{EXCLUDE}" if result.exclude else "",
        "Page": f"{result.output}/{PAGE}",
    }
    headline = f"Audited {result.path} in {duration(seconds)}."
    return result_lines(headline, [row for row in rows.items() if row[1]], result.warnings)
