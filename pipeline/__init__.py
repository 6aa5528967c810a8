"""The jobs: `build`, `audit`, `verify` and `write_examples`."""

from typing import TYPE_CHECKING

from shardwright.lazy import lazy_exports

if TYPE_CHECKING:
    from shardwright.model.results import BuildResult, VerifyResult
    from shardwright.pipeline.auditing import AuditResult, audit
    from shardwright.pipeline.jobs import build, verify, write_examples

__all__ = ["AuditResult", "BuildResult", "VerifyResult", "audit", "build", "verify", "write_examples"]
__getattr__ = lazy_exports(
    __name__,
    AuditResult="auditing",
    audit="auditing",
    BuildResult="jobs",
    VerifyResult="jobs",
    build="jobs",
    verify="jobs",
    write_examples="jobs",
)
