"""Runs the code that `inspect` is about to print, and falls back to plainer code where it fails."""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from shardwright.commands.tf_decode_check import quietly
from shardwright.containers.compression import compressing
from shardwright.containers.framing import write_frame
from shardwright.core.fields import ParseSpec
from shardwright.dataset.parsing_code import parsing_code
from shardwright.storage import folder_at


def tried_code(
    files: str | Sequence[str], compression: str, layout: ParseSpec | None, first: list[bytes], on_a_copy: bool
) -> tuple[str, list[str]]:
    """The code, and warnings. `first` are the first records, of which TensorFlow gets a copy if `on_a_copy`."""
    wanted = parsing_code(files, compression, layout)
    if not first:
        return wanted, []
    if not find_spec("tensorflow"):
        return wanted, ["TensorFlow is not installed, so the code has not been run."]
    failure = ""
    with _copy_of(first, compression) if on_a_copy else contextlib.nullcontext(files) as tried:
        for plainer, loss in _fallbacks(layout):
            if not (cause := _failure(parsing_code(tried, compression, plainer), len(first))):
                warnings = [f"The code {loss}, because TensorFlow fails otherwise: {failure}"] if failure else []
                return parsing_code(files, compression, plainer), warnings
            failure = cause
    return wanted, [f"The code fails on these files: {failure}"]


def _fallbacks(layout: ParseSpec | None) -> Iterator[tuple[ParseSpec | None, str]]:
    yield layout, ""
    if layout:
        undecoded = {key: replace(feature, tensor="") for key, feature in layout.schema.items()}
        yield replace(layout, schema=undecoded, images={}), "leaves images and tensors as bytes"
        yield None, "leaves the records as bytes"


@contextlib.contextmanager
def _copy_of(records: list[bytes], compression: str) -> Iterator[Sequence[str]]:
    with tempfile.TemporaryDirectory(prefix="shardwright-") as scratch:
        with folder_at(scratch).create("first") as file, compressing(file, compression) as stream:
            for record in records:
                write_frame(stream, record)
        yield [f"{scratch}/first"]


def _failure(code: str, records: int) -> str:
    names: dict[str, Any] = {}
    with quietly():
        try:
            exec(code, names)  # our own text, in which every key and path is a literal
            found = sum(1 for _ in names["dataset"].take(records))
        except Exception as error:
            lines = re.sub(r"\{\{.*?\}\}|\[Op:.*|\[\[.*|Error in user-defined.*?Map\w*: ", "", str(error)).strip()
            return " ".join(lines.split())[-240:] or type(error).__name__
    return "" if found == records else f"it reads {found} of the first {records} records"
