"""Checks every file of a dataset, or third-party TFRecord files."""

from collections.abc import Iterator
from typing import Any, cast

import apache_beam as beam
from apache_beam.pvalue import PBegin, PCollection

from shardwright.commands.verify.checks import CheckCounts, VerifyPlan, VerifyTask, add_up, check_file, list_checks
from shardwright.commands.verify.options import VerifyOptions
from shardwright.commands.verify.result import VerifyResult
from shardwright.storage import Folder, PathLike, folder_at
from shardwright.transforms.base import Transform, call, call_flat, one, s3_of, start_after
from shardwright.transforms.metrics import add_to
from shardwright.transforms.shuffles import Spread, sum_of


class VerifyFiles(Transform):
    """One element in; the one result out."""

    def __init__(self, path: Folder, quick: bool) -> None:
        super().__init__()
        self._path, self._quick = path, quick

    def expand(self, start: PCollection[bytes]) -> PCollection[VerifyResult]:
        listing = call_flat(_list_the_files, self._path).with_output_types(VerifyTask | None, rules=VerifyPlan)
        listed = start | listing.with_outputs("rules", main="tasks")
        # BundleBasedDirectRunner gets a side input wrong that comes straight from a step with several outputs.
        rules = one(listed.rules | call(_pass_on_the_expectations))
        checked = (
            listed.tasks
            | "Spread the files" >> Spread()
            | call(_check_the_file, rules, self._quick)
            | sum_of(CheckCounts)
        )
        return cast(PCollection[VerifyResult], checked | "Conclude" >> call(add_up, rules, self._path, self._quick))


class VerifyDataset(Transform):
    """All of `verify`, inside a pipeline of your own. Out comes the one VerifyResult, which also reports damage.

    Applied to a PCollection, such as the result of a sink, it waits for that.
    """

    def __init__(self, path: PathLike, *, quick: bool = False) -> None:
        super().__init__()
        self._path, self._quick = folder_at(path).url, VerifyOptions.of({"quick": quick}).quick

    def expand(self, before: PBegin | PCollection[Any]) -> PCollection[VerifyResult]:
        path = folder_at(self._path, s3_of(before.pipeline))
        return cast(PCollection[VerifyResult], start_after(before) | VerifyFiles(path, self._quick))


def _list_the_files(_: bytes, path: Folder) -> Iterator[Any]:
    expected, tasks = list_checks(path)
    yield beam.pvalue.TaggedOutput("rules", expected)
    yield from [None, *tasks]  # the first makes sure that even no files add up to a result


def _pass_on_the_expectations(expected: VerifyPlan) -> VerifyPlan:
    return expected


def _check_the_file(task: VerifyTask | None, expected: VerifyPlan, quick: bool) -> CheckCounts:
    checked = check_file(task, expected, quick) if task else CheckCounts()
    add_to("records_checked", checked.records)
    add_to("problems_found", len(checked.problems))
    return checked
