"""audit.html, audit.json and exclude.txt, which replace only those of an earlier audit."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import NamedTuple

from shardwright.commands.audit.findings import CopyGroup, Findings, labels_disagree, spans_splits
from shardwright.commands.audit.observations import AuditedImage
from shardwright.commands.audit.result import EXCLUDE, PAGE, RESULT, AuditResult
from shardwright.commands.audit.scan import BLANK, DARK, TINY
from shardwright.core.errors import UsageError
from shardwright.images.image import Pixels
from shardwright.images.thumbnails import Thumbnail
from shardwright.report.templates import render
from shardwright.storage import Folder
from shardwright.version import VERSION

_MOST_MEMBERS, _MOST_FLAWED, _MOST_UNREADABLE = 4, 12, 20
_MOST_ACROSS, _MOST_CONFLICTS, _MOST_WITHIN = 30, 15, 12


class _Shown(NamedTuple):
    """The first few of some groups."""

    groups: list[tuple[CopyGroup, CopyGroup]]  # each with the members that are shown
    total: int


def render_audit(
    name: str, result: AuditResult, findings: Findings, read: Callable[[Iterable[AuditedImage]], Mapping[int, Pixels]]
) -> str:
    within = [group for group in findings.groups if not spans_splits(group)]
    sections = {
        "across": _first(list(filter(spans_splits, findings.groups)), _MOST_ACROSS),
        "conflicts": _first(list(filter(labels_disagree, within)), _MOST_CONFLICTS),
        "within": _first([group for group in within if not labels_disagree(group)], _MOST_WITHIN),
    }
    flawed = {kind: [flaw.image for flaw in findings.flaws[kind][:_MOST_FLAWED]] for kind in (BLANK, DARK, TINY)}
    rows = [*flawed.values(), *(members for shown in sections.values() for _, members in shown.groups)]
    pixels = read(image for row in rows for image in row)
    return render(
        "audit.html",
        name=name,
        result=result,
        **sections,
        flawed=flawed,
        unreadable=[(each["filename"], each["cause"]) for each in result.unreadable[:_MOST_UNREADABLE]],
        thumbnail=lambda image: Thumbnail(pixels[image.id], image.label, image.filename),
        labels_disagree=labels_disagree,
    )


def _first(groups: list[CopyGroup], most: int) -> _Shown:
    return _Shown([(group, _telling(group)) for group in groups[:most]], len(groups))


def _telling(group: CopyGroup) -> CopyGroup:
    """One of each split and of each label, before any second one."""
    by_split = {image.split: image for image in reversed(group)}
    by_label = {image.label: image for image in reversed(group)}
    chosen = list(dict.fromkeys([group[0], *by_split.values(), *by_label.values(), *group[:_MOST_MEMBERS]]))
    return sorted(chosen[:_MOST_MEMBERS], key=group.index)


def check_audit_output(output: Folder) -> None:
    above, name = output.parent()
    if not output.is_remote and above.stat(name):
        raise UsageError(f"{output.url} is a file. Give a folder for the audit's three files.")
    digests: dict[str, object] = {}
    if (earlier := output.read_if_present(RESULT)) is not None:
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
            content = json.loads(earlier)
            digests = dict(content["files"]) if content["written_by"].startswith("shardwright ") else {}
        if not digests:
            raise _not_ours(output, RESULT)
    for name in (PAGE, EXCLUDE):
        if (data := output.read_if_present(name)) is not None and _digest(data) != digests.get(name):
            raise _not_ours(output, name)


def _not_ours(output: Folder, name: str) -> UsageError:
    return UsageError(
        f"{output.path(name)} was not written by an audit, or has been edited since, and would be replaced. "
        "Move it away, or give another OUTPUT."
    )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def write_output(output: Folder, result: AuditResult, page: str) -> None:
    """In an order after any step of which `check_audit_output` passes. The page comes last."""
    files = {EXCLUDE: "".join(f"{exclude_line(name)}\n" for name in result.exclude).encode(), PAGE: page.encode()}
    check_audit_output(output)
    for name in files:
        output.delete(name)
    content = {"written_by": f"shardwright {VERSION}", **asdict(result)}
    del content["output"], content["job_id"]
    content["files"] = {name: _digest(data) for name, data in files.items()}
    for name, data in {RESULT: f"{json.dumps(content, indent=1)}\n".encode(), **files}.items():
        output.write(name, data)


def exclude_line(name: str) -> str:
    """A JSON string where a plain line would be read as something else."""
    is_plain = name.isprintable() and name == name.strip() and name[:1] not in ('"', "#", "")
    return name if is_plain else json.dumps(name)
