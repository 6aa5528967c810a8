"""The jobs: `build`, `audit`, `verify`, `reshard`, `extract` and `write_examples`."""

from typing import TYPE_CHECKING

from shardwright.lazy import lazy_exports

if TYPE_CHECKING:
    from shardwright.audits.pictures.result import AuditResult
    from shardwright.model.results import BuildResult, ExtractResult, VerifyResult
    from shardwright.pipeline.auditing import audit
    from shardwright.pipeline.existing import extract, reshard
    from shardwright.pipeline.jobs import build, verify, write_examples

__all__ = [
    "AuditResult",
    "BuildResult",
    "ExtractResult",
    "VerifyResult",
    "audit",
    "build",
    "extract",
    "reshard",
    "verify",
    "write_examples",
]
__getattr__ = lazy_exports(
    __name__,
    AuditResult="auditing",
    audit="auditing",
    BuildResult="jobs",
    VerifyResult="jobs",
    ExtractResult="existing",
    build="jobs",
    extract="existing",
    reshard="existing",
    verify="jobs",
    write_examples="jobs",
)
