"""The three files that an audit leaves, which replace only those of an earlier audit."""

import contextlib
import hashlib
import json
from dataclasses import asdict

from shardwright.audits.pictures.result import AuditResult
from shardwright.model.errors import UsageError
from shardwright.storage import Folder
from shardwright.version import VERSION

PAGE, RESULT, EXCLUDE = "audit.html", "audit.json", "exclude.txt"


def check_output(output: Folder) -> None:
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
    """In an order after any step of which `check_output` passes. The page comes last."""
    files = {EXCLUDE: "".join(f"{exclude_line(name)}\n" for name in result.exclude).encode(), PAGE: page.encode()}
    check_output(output)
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
