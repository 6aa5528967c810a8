"""What `verify` found, as lines for the terminal."""

from shardwright.model.results import VerifyResult
from shardwright.model.text import count


def verdict_lines(result: VerifyResult, quick: bool) -> list[str]:
    if result.status == "submitted":
        return [
            f"Submitted the job {result.job_id}".rstrip()
            + ". Nothing has been verified yet; the job fails if it finds damage."
        ]
    if result.status == "dry run":
        return ["Dry run: the job was translated, but not submitted. Nothing has been verified."]
    extent = f"{count(result.records, 'record')} in {count(result.files, 'file')}"
    extent += "" if result.has_manifest else ", without a manifest to compare with"
    extent += "; images were not decoded" if quick else ""
    if result.ok:
        verdict = f"OK: {result.path} is intact: {extent}."
    else:
        verdict = f"DAMAGED: {result.path} has {count(len(result.problems), 'problem')}. Checked {extent}."
        verdict += " Restore those files, build again, or keep the sound records with reshard --skip-damaged."
    return [*map(str, result.problems), *(f"Warning: {warning}" for warning in result.warnings), verdict]
