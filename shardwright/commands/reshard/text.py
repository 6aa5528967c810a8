"""What `reshard` prints."""

from shardwright.core.reading_code import reading_lines
from shardwright.core.relatives import GROUPS_TITLE, NAMED_TITLE
from shardwright.core.results import BuildResult, result_lines, unrun_lines
from shardwright.core.text import byte_size, count, duration, some_of

_MOST_LOSSES = 20


def reshard_lines(result: BuildResult, seconds: float) -> list[str]:
    if unrun := unrun_lines(result.status, result.job_id, "written"):
        return unrun
    rows = [
        (name, f"{count(split['records'], 'record')} in {count(split['shards'], 'shard')}, {byte_size(split['bytes'])}")
        for name, split in result.splits.items()
    ]
    if result.classes:
        names = (f"{name}={id}" for name, id in result.classes.items())
        rows.append(("Classes", f"{len(result.classes):,}: {some_of(names, len(result.classes), 8)}"))
    rows += [(title, text) for title, text in result.inferred.items() if title in (NAMED_TITLE, GROUPS_TITLE)]
    rows.append(("Bytes", f"{byte_size(result.bytes_in)} in, {byte_size(result.bytes_out)} out"))
    for lost in result.lost[:_MOST_LOSSES]:
        end = "the end" if lost["end"] is None else lost["end"]
        rows.append(("Lost", f"{lost['file']}: {lost.get('unit', 'bytes')} {lost['start']} to {end} ({lost['cause']})"))
    records = sum(split["records"] for split in result.splits.values())
    headline = f"Copied {count(records, 'record')} to {result.output} and verified them in {duration(seconds)}."
    return result_lines(headline, rows, result.warnings) + reading_lines(result)
