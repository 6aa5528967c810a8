"""Checks every file of a dataset, or third-party TFRecord files."""

from collections.abc import Iterator
from typing import Any, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardwright.commands.verify.checks import CheckCounts, VerifyPlan, VerifyTask, add_up, check_file, list_checks
from shardwright.commands.verify.result import VerifyResult
from shardwright.storage import Folder
from shardwright.transforms.base import Transform, call, call_flat, one
from shardwright.transforms.metrics import add_to
from shardwright.transforms.shuffles import Spread, sum_of


class VerifyFiles(Transform):
    """One element in; the one result out."""

    def __init__(self, path: Folder, quick: bool) -> None:
        super().__init__()
        self._path, self._quick = path, quick

    def expand(self, start: PCollection[bytes]) -> PCollection[VerifyResult]:
        listing = call_flat(_list, self._path).with_output_types(VerifyTask | None, rules=VerifyPlan)
        listed = start | listing.with_outputs("rules", main="tasks")
        # BundleBasedDirectRunner gets a side input wrong that comes straight from a step with several outputs.
        rules = one(listed.rules | call(_expectations))
        checked = listed.tasks | Spread() | call(_check, rules, self._quick) | sum_of(CheckCounts)
        return cast(PCollection[VerifyResult], checked | "Conclude" >> call(add_up, rules, self._path, self._quick))


def _list(_: bytes, path: Folder) -> Iterator[Any]:
    expected, tasks = list_checks(path)
    yield beam.pvalue.TaggedOutput("rules", expected)
    yield from [None, *tasks]  # the first makes sure that even no files add up to a result


def _expectations(expected: VerifyPlan) -> VerifyPlan:
    return expected


def _check(task: VerifyTask | None, expected: VerifyPlan, quick: bool) -> CheckCounts:
    checked = check_file(task, expected, quick) if task else CheckCounts()
    add_to("records_checked", checked.records)
    add_to("problems_found", len(checked.problems))
    return checked
