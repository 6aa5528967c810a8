"""What `audit` tells its caller. audit.json holds the same."""

from dataclasses import dataclass, field

from shardwright.model.display import Displayed

Listed = dict[str, str]  # an image's filename and split


@dataclass(frozen=True, kw_only=True)
class AuditResult(Displayed):
    path: str
    output: str
    status: str  # audited, or submitted: then nothing has run yet
    records: dict[str, int] = field(default_factory=dict)  # by split
    mean: list[float] = field(default_factory=list)  # of each channel, from 0 to 255
    std: list[float] = field(default_factory=list)
    measured_on: list[str] = field(default_factory=list)  # the splits that those two are of
    groups_across_splits: int = 0
    near_duplicates: list[list[Listed]] = field(default_factory=list)  # the worst group first
    label_conflicts: list[list[Listed]] = field(default_factory=list)  # some of those groups, with each label
    blank: list[Listed] = field(default_factory=list)
    dark: list[Listed] = field(default_factory=list)
    tiny: list[Listed] = field(default_factory=list)
    unreadable: list[Listed] = field(default_factory=list)  # with each cause
    exclude: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    job_id: str = ""
