"""The jobs: `build`, `audit`, `verify`, `reshard`, `extract` and `write_examples`."""

from typing import TYPE_CHECKING

from shardwright.lazy import lazy_exports

if TYPE_CHECKING:
    from shardwright.commands.audit.result import AuditResult
    from shardwright.core.results import BuildResult
    from shardwright.pipeline.jobs import audit, build, extract, reshard, verify, write_examples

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
    AuditResult="jobs",
    audit="jobs",
    BuildResult="jobs",
    VerifyResult="jobs",
    ExtractResult="jobs",
    build="jobs",
    extract="jobs",
    reshard="jobs",
    verify="jobs",
    write_examples="jobs",
)
