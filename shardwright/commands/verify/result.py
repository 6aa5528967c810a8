"""What `verify` returns and prints."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Self

from shardwright.core.results import JobResult, unrun_lines
from shardwright.core.text import count


@dataclass(frozen=True)
class Problem:
    file: str
    message: str
    record: int | None = None  # counted from 0
    offset: int | None = None  # in a TFRecord file, in uncompressed bytes
    filename: str = ""  # the record's own file name feature

    def __str__(self) -> str:
        place = "" if self.record is None else f" record {self.record}"
        place += f" at byte {self.offset}" if place and self.offset is not None else ""
        name = f" ({self.filename})" if self.filename else ""
        colon = ":" if place else ""
        return f"{self.file}:{place}{name}{colon} {self.message}"


@dataclass(frozen=True, kw_only=True)
class VerifyResult(JobResult):
    path: str
    status: str  # intact, damaged, or submitted: then nothing has run yet
    has_manifest: bool = False
    is_quick: bool = False  # the images were not decoded
    files: int = 0
    records: int = 0
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    job_id: str = ""

    @property
    def ok(self) -> bool:
        return self.status == "intact"

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        return dataclasses.replace(
            cls(**values), problems=[Problem(**problem) for problem in values.get("problems", ())]
        )


def verdict_lines(result: VerifyResult, seconds: float = 0) -> list[str]:
    if unrun := unrun_lines(result.status, result.job_id, "verified", "The job fails if it finds damage."):
        return unrun
    extent = f"{count(result.records, 'record')} in {count(result.files, 'file')}"
    extent += "" if result.has_manifest else ", without a manifest to compare with"
    extent += "; images were not decoded" if result.is_quick else ""
    if result.ok:
        verdict = f"OK: {result.path} is intact: {extent}."
    else:
        verdict = f"DAMAGED: {result.path} has {count(len(result.problems), 'problem')}. Checked {extent}."
        verdict += " Restore those files, build again, or keep the sound records with reshard --skip-damaged."
    return [*map(str, result.problems), *(f"Warning: {warning}" for warning in result.warnings), verdict]
