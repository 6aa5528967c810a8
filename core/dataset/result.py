"""What a build tells its caller."""

from dataclasses import dataclass, field
from typing import Any

from shardwright.dataset.manifest import Manifest


@dataclass(frozen=True, kw_only=True)
class BuildResult:
    """`found` is always `written + rejected + ignored`."""

    output: str
    status: str  # built, up to date, planned, or submitted: then nothing has run yet, and the counts are 0
    found: int = 0  # files, and label rows that name no file
    written: int = 0  # images; their augmented copies make more records
    rejected: int = 0
    ignored: int = 0
    reused: int = 0  # images that an earlier, stopped build had finished
    bytes_in: int = 0
    bytes_out: int = 0
    splits: dict[str, dict[str, int]] = field(default_factory=dict)  # records, shards and bytes of each
    classes: dict[str, int] = field(default_factory=dict)
    conversions: dict[str, int] = field(default_factory=dict)
    reject_reasons: dict[str, int] = field(default_factory=dict)
    ignored_types: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    estimate: dict[str, Any] = field(default_factory=dict)  # of a plan: seconds, peak_disk_bytes, sample
    job_id: str = ""


def result_of(manifest: Manifest, output: str, status: str, reused: int = 0) -> BuildResult:
    splits = {
        name: {"records": split.records, "shards": len(split.shards), "bytes": split.bytes}
        for name, split in manifest.splits.items()
    }
    summary = {key: value for key, value in manifest.summary.items() if key in BuildResult.__dataclass_fields__}
    return BuildResult(output=output, status=status, reused=reused, splits=splits, classes=manifest.classes, **summary)
