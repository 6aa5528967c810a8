"""Stages rows of any kind as parts, in their order, for the same shard writer that images use."""

import json
from collections.abc import Iterable, Mapping
from itertools import chain

from shardwright.containers.field_types import RowEncoder
from shardwright.core.counts import FinishedPart
from shardwright.core.errors import UsageError
from shardwright.core.fields import Fields
from shardwright.options.parsers import split_name
from shardwright.writing.job import Job
from shardwright.writing.staging import Staging, WriteFrame

Rows = Iterable[Mapping[str, object]]
_LIST = "rows.json"
PART_BYTES, PART_RECORDS = 32_000_000, 200_000


def rows_by_split(rows: Rows | Mapping[str, Rows]) -> dict[str, Rows]:
    if hasattr(rows, "columns"):
        raise UsageError('Give the rows as dicts: for a DataFrame, pass frame.to_dict("records").')
    try:
        return {split_name(name): each for name, each in rows.items()} if isinstance(rows, Mapping) else {"train": rows}
    except ValueError as error:
        raise UsageError(f"A dict of rows maps each split to its rows, and {error}.") from None


def stage_rows(splits: Mapping[str, Rows], job: Job, run: str, write_frame: WriteFrame) -> Fields:
    """`run` keeps these parts apart from any that an earlier call left: rows cannot be told to be the same."""
    encoder, parts = RowEncoder(), list[FinishedPart]()
    for split, rows in splits.items():
        records = map(encoder.encode, rows)
        for first in records:
            id, size = f"{run}-{len(parts)}", 0
            with job.staging.new_part(id, write_frame) as part:
                for record in chain([first], records):
                    job.renew_lease()
                    part.append(record)
                    size += len(record)
                    if size >= PART_BYTES or len(part.notes.sizes) >= PART_RECORDS:
                        break
            parts.append(part.notes.size(split, len(parts), id))
    if not parts:
        raise UsageError("There are no rows to write. A generator can be read only once: is it used up?")
    job.staging.folder.write(_LIST, json.dumps(parts).encode())
    return encoder.schema


def read_staged_rows(staging: Staging) -> list[FinishedPart]:
    return [FinishedPart(*values) for values in json.loads(staging.folder.read(_LIST))]
