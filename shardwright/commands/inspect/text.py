"""What `inspect` prints."""

from collections.abc import Mapping
from itertools import islice

from shardwright.commands.inspect.contents import SIZED_RECORDS, InspectResult
from shardwright.core.reading_code import LIBRARIES
from shardwright.core.text import count, flag, printable
from shardwright.dataset.statistics import NESTED, RANKING
from shardwright.options.declare import spelled

_MOST_ROWS, _MOST_CLASSES, _BAR = 60, 20, 30


def _aligned(title: str, rows: Mapping[str, str], most: int = _MOST_ROWS) -> list[str]:
    shown = [(printable(name), text) for name, text in islice(rows.items(), most)]
    width = min(40, max((len(name) for name, _ in shown), default=0))
    more = [f"  and {len(rows) - most:,} more"] if len(rows) > most else []
    return ["", title, *(f"  {name:<{width}}  {text}" for name, text in shown), *more] if rows else []


def _balance(counts: Mapping[str, int]) -> dict[str, str]:
    largest, total = max(counts.values(), default=1), sum(counts.values())
    return {
        name: f"{number:>{len(f'{largest:,}')},}  {number / total:4.0%}  {'#' * round(_BAR * number / largest)}"
        for name, number in counts.items()
    }


def content_lines(contents: InspectResult) -> list[str]:
    what = "of an unknown type" if contents.record_type == "unknown" else f"({contents.record_type})"
    lines = [
        contents.path,
        f"  {count(contents.records, 'record')} {what} in {count(contents.files, 'file')}, "
        + (f"compression {contents.compression}" if contents.format == "tfrecord" else f"format {contents.format}"),
    ]
    lines += _aligned("Splits", {name: count(records, "record") for name, records in contents.splits.items()})
    is_ranking = contents.record_type in (RANKING, NESTED)
    lines += _aligned("Features of the context" if is_ranking else "Features", contents.features)
    lines += _aligned("Features of each example" if is_ranking else "Feature lists", contents.feature_lists)
    unit = "" if contents.class_unit == "record" else f", in {contents.class_unit}s"
    lines += _aligned(f"Classes ({len(contents.class_counts):,}){unit}", _balance(contents.class_counts), _MOST_CLASSES)
    for name, counts in contents.target_counts.items():
        lines += _aligned(f"Classes of {printable(name)} ({len(counts):,})", _balance(counts), _MOST_CLASSES)
    lines += _aligned("Options", {flag(name): spelled(name, value) for name, value in contents.options.items()})
    sample = min(SIZED_RECORDS, next(iter(contents.splits.values()), contents.records))
    lines += _aligned(
        f"Box sizes in the first {count(sample, 'record')}",
        {size: f"{number:,}" for size, number in contents.box_sizes.items()},
    )
    for number, record in enumerate(contents.first_records):
        lines += _aligned(f"Record {number}", record)
    lines += [""] if contents.warnings or contents.damage else []
    lines += [
        *(f"Warning: {warning}" for warning in contents.warnings),
        *(f"DAMAGED: {d}" for d in contents.damage),
    ]
    if contents.code:
        lines += [
            "",
            f"# {LIBRARIES.get(contents.format, 'TensorFlow')} code that reads these records",
            *contents.code.split("\n"),
        ]
    return lines
