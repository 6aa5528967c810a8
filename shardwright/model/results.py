"""What a job tells its caller."""

from dataclasses import dataclass, field, replace
from typing import Any

from shardwright.model.display import Displayed


@dataclass(frozen=True, kw_only=True)
class BuildResult(Displayed):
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
    excluded: int = 0  # by --exclude; they are among the ignored
    changes: dict[str, int] = field(default_factory=dict)  # of an update: images added, changed, removed and so on
    annotations: dict[str, int] = field(default_factory=dict)  # found, written, and dropped by reason
    warnings: list[str] = field(default_factory=list)
    estimate: dict[str, Any] = field(default_factory=dict)  # of a plan: seconds, peak_disk_bytes, sample
    job_id: str = ""
    inferred: dict[str, str] = field(default_factory=dict)  # what was not told but worked out, by title
    lost: list[dict[str, Any]] = field(default_factory=list)  # by reshard: file, start, end (None: the rest), cause


@dataclass(frozen=True, kw_only=True)
class ExtractResult(Displayed):
    path: str
    output: str
    status: str  # extracted, or submitted: then nothing has run yet
    images: int = 0
    objects: int = 0
    masks: int = 0
    captions: int = 0
    renamed: int = 0  # images whose name another had taken
    bytes_out: int = 0
    splits: dict[str, int] = field(default_factory=dict)
    build_flags: list[str] = field(default_factory=list)  # with which a build of `output` gives the same labels
    warnings: list[str] = field(default_factory=list)
    job_id: str = ""


@dataclass(frozen=True)
class Problem:
    file: str
    message: str
    record: int | None = None  # counted from 0
    offset: int | None = None  # in uncompressed bytes
    filename: str = ""  # the record's own file name feature

    def __str__(self) -> str:
        place = "" if self.record is None else f" record {self.record} at byte {self.offset}"
        name = f" ({self.filename})" if self.filename else ""
        return f"{self.file}:{place}{name}{':' * bool(place)} {self.message}"


@dataclass(frozen=True, kw_only=True)
class VerifyResult(Displayed):
    path: str
    status: str  # intact, damaged, or submitted: then nothing has run yet
    has_manifest: bool = False
    files: int = 0
    records: int = 0
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    job_id: str = ""

    @property
    def ok(self) -> bool:
        return self.status == "intact"

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "VerifyResult":
        return replace(cls(**values), problems=[Problem(**problem) for problem in values["problems"]])
