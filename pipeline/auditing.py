"""The `audit` job and its graph. They stand apart from the others, which are spared the import of OpenCV."""

import functools
from collections.abc import Sequence
from typing import Any

from shardwright.pipeline.runners.launcher import Launcher  # isort: skip  # first, as it imports Beam quietly

import apache_beam as beam

from shardwright.audits.pictures.findings import Findings, result_of
from shardwright.audits.pictures.observed import Observed
from shardwright.audits.pictures.output import check_output, write_output
from shardwright.audits.pictures.plan import AuditPlan
from shardwright.audits.pictures.result import AuditResult
from shardwright.audits.pictures.thumbnails import thumbnails_of
from shardwright.model.options.running import RunOptions
from shardwright.pipeline.jobs import switch
from shardwright.report.audit import render_audit
from shardwright.sources.records.files import dataset_folder
from shardwright.storage import Folder, PathLike, folder_at
from shardwright.storage.mailbox import Mailbox
from shardwright.transforms.audit import AuditPictures, PlanAudit
from shardwright.transforms.base import call, one

__all__ = ["AuditResult", "audit"]
_CLUSTER_WORKERS = 16  # only a dataset of few files is cut finer for them


def audit(
    path: PathLike, output: PathLike, *, progress: bool | None = None, beam_args: Sequence[str] = (), **options: Any
) -> AuditResult:
    """Finds near duplicates and useless pictures in a dataset, or anyone's TFRecord files, and measures channels.

    Writes audit.html, audit.json and exclude.txt into `output`. Findings are in the result, not raised. `options` are
    `workers` and `stall_timeout`.
    """
    launcher = Launcher(beam_args, RunOptions.of(options), switch("progress", progress))
    source, destination = dataset_folder(folder_at(path, launcher.s3)), folder_at(output, launcher.s3)
    launcher.check_reach([source, destination])
    workers = launcher.workers if launcher.is_local else _CLUSTER_WORKERS
    with launcher:
        mailbox = launcher.mailbox(destination)
        graph = functools.partial(audit_graph, path=source, output=destination, workers=workers, mailbox=mailbox)
        found = launcher.run(graph, mailbox)
    if found:
        return AuditResult(**found)
    return AuditResult(path=source.url, output=destination.url, status=launcher.status, job_id=launcher.job_id)


def audit_graph(pipeline: beam.Pipeline, path: Folder, output: Folder, workers: int, mailbox: Mailbox) -> None:
    tasks, plan = pipeline | beam.Impulse() | call(_check_the_output, output) | PlanAudit(path, workers)
    tasks | AuditPictures(plan) | call(_publish, one(plan), path, output, mailbox)


def _check_the_output(impulse: bytes, output: Folder) -> bytes:
    check_output(output)
    return impulse


def _publish(observed: Observed, plan: AuditPlan, path: Folder, output: Folder, mailbox: Mailbox) -> str:
    findings = Findings.of(observed)
    result = result_of(findings, observed, plan, path.url, output.url)
    page = render_audit(path.parent()[1], result, findings, functools.partial(thumbnails_of, plan=plan))
    write_output(output, result, page)
    mailbox.deliver(result)
    return result.status
