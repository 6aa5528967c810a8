"""The results of `reshard` and `extract` as a few lines for the terminal."""

import shlex

from shardwright.model.results import BuildResult, ExtractResult
from shardwright.model.text import byte_size, count, duration, some_of

_MOST_LOSSES = 20


def _lines(result: BuildResult | ExtractResult, headline: str, rows: list[tuple[str, str]]) -> list[str]:
    if result.status == "submitted":
        return [f"Submitted the job {result.job_id}".rstrip() + ". Nothing has been written yet."]
    if result.status == "dry run":
        return ["Dry run: the job was translated, but not submitted. Nothing has been written."]
    width = max(len(title) for title, _ in rows)
    table = (f"  {title:<{width}}  {text}" for title, text in rows)
    return [headline, *table, *(f"Warning: {warning}" for warning in result.warnings)]


def reshard_lines(result: BuildResult, seconds: float) -> list[str]:
    rows = [
        (name, f"{count(split['records'], 'record')} in {count(split['shards'], 'shard')}, {byte_size(split['bytes'])}")
        for name, split in result.splits.items()
    ]
    if result.classes:
        names = (f"{name}={id}" for name, id in result.classes.items())
        rows.append(("Classes", f"{len(result.classes):,}: {some_of(names, len(result.classes), 8)}"))
    rows.append(("Bytes", f"{byte_size(result.bytes_in)} in, {byte_size(result.bytes_out)} out"))
    for lost in result.lost[:_MOST_LOSSES]:
        end = "the end" if lost["end"] is None else lost["end"]
        rows.append(("Lost", f"{lost['file']}: bytes {lost['start']} to {end} ({lost['cause']})"))
    headline = f"Copied {count(result.written, 'record')} to {result.output} and verified them in {duration(seconds)}."
    return _lines(result, headline, rows)


def extract_lines(result: ExtractResult, seconds: float) -> list[str]:
    rows = [(name, count(images, "image")) for name, images in result.splits.items()]
    beside = {"object": result.objects, "mask": result.masks, "caption": result.captions}
    if any(beside.values()):
        rows.append(("With them", ", ".join(count(number, what) for what, number in beside.items() if number)))
    if result.renamed:
        rows.append(("Renamed", f"{count(result.renamed, 'image')} whose name was taken, as NAME~2 and so on"))
    rows.append(("Bytes", byte_size(result.bytes_out)))
    rows.append(("To build", shlex.join(["shardwright", "build", result.output, "RECORDS", *result.build_flags])))
    return _lines(result, f"Extracted {count(result.images, 'image')} to {result.output} in {duration(seconds)}.", rows)
