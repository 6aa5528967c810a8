"""The files of an audit, which replace only those of an earlier audit."""

import contextlib
import csv
import hashlib
import io
import json
from dataclasses import asdict

from shardwright.commands.audit.result import EXCLUDE, PAGE, RESULT, SUSPECTS, AuditResult, Finding
from shardwright.commands.extract.label_files import as_cell
from shardwright.core.errors import UsageError
from shardwright.core.text import name_bytes
from shardwright.storage import Folder
from shardwright.version import VERSION

_COLUMNS = "filename", "split", "label", "suggested", "score"


def check_audit_output(output: Folder, has_model: bool) -> list[str]:
    """The files of an earlier audit. Without a model, a suspects.csv that was edited is in nobody's way."""
    above, name = output.parent()
    if not output.is_remote and above.stat(name):
        raise UsageError(f"{output.url} is a file. Give a folder for the audit's files.")
    digests: dict[str, object] = {}
    if (earlier := output.read_if_present(RESULT)) is not None:
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
            content = json.loads(earlier)
            digests = dict(content["files"]) if content["written_by"].startswith("shardwright ") else {}
        if not digests:
            raise _not_ours(output, RESULT)
    earlier_files = []
    for name in (PAGE, EXCLUDE, SUSPECTS):
        if (data := output.read_if_present(name)) is None:
            continue
        if _digest(data) == digests.get(name):
            earlier_files.append(name)
        elif has_model or name != SUSPECTS:
            raise _not_ours(output, name)
    return earlier_files


def _not_ours(output: Folder, name: str) -> UsageError:
    return UsageError(
        f"{output.path(name)} was not written by an audit, or has been edited since, and would be replaced. "
        "Move it away, or give another OUTPUT."
    )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def write_output(output: Folder, result: AuditResult, page: str) -> None:
    """In an order after any step of which `check_audit_output` passes. The page comes last."""
    files = {EXCLUDE: "".join(f"{exclude_line(name)}\n" for name in result.exclude).encode()}
    if result.model:
        files[SUSPECTS] = _suspects_table(result.label_issues)
    files[PAGE] = page.encode()
    for name in check_audit_output(output, bool(result.model)):
        output.delete(name)
    content = {"written_by": f"shardwright {VERSION}", **asdict(result)}
    del content["output"], content["job_id"]
    content["files"] = {name: _digest(data) for name, data in files.items()}
    for name, data in {RESULT: f"{json.dumps(content, indent=1)}\n".encode(), **files}.items():
        output.write(name, data)


def _suspects_table(suspects: list[Finding]) -> bytes:
    """The columns for a further target and for a box are there only if a suspect has them."""
    columns = [*_COLUMNS, *(key for key in ("target", "object", "box") if any(key in each for each in suspects))]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(columns)
    for each in suspects:
        cells = each | {"box": " ".join(map(str, each.get("box", ())))}
        writer.writerow(as_cell([str(cells.get(column, ""))]) for column in columns)
    return name_bytes(text.getvalue())


def exclude_line(name: str) -> str:
    """A JSON string where a plain line would be read as something else."""
    is_plain = name.isprintable() and name == name.strip() and name[:1] not in ('"', "#", "")
    return name if is_plain else json.dumps(name)
