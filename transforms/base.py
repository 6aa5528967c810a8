"""Wires plain functions into a graph."""

import typing
from collections.abc import Callable, Iterable
from typing import Any, cast

import apache_beam as beam
from apache_beam.options.pipeline_options import PortableOptions, S3Options
from apache_beam.pvalue import AsSingleton, PBegin, PCollection, SideInputData
from apache_beam.typehints.decorators import IOTypeHints

from shardwright.storage import Settings
from shardwright.storage.s3 import s3_settings

_BEAM_CALLS = ["process", "setup", "start_bundle", "finish_bundle"]
LOCAL_RUNNERS = ("direct", "switchingdirect", "bundlebaseddirect", "testdirect", "fnapi", "prism")


class Transform(beam.PTransform):  # type: ignore[type-arg]
    def default_type_hints(self) -> IOTypeHints:
        # The steps inside give the element types. Beam would warn of an `expand` that returns two PCollections.
        return IOTypeHints.empty()

    def default_label(self) -> str:
        return type(self).__name__.strip("_")


class Step(beam.DoFn):
    def default_label(self) -> str:
        return type(self).__name__.strip("_").removesuffix("Fn")

    def __dir__(self) -> list[str]:
        # Beam reads the signature of every method several times over, looking for timers. That would be a third of a
        # small build's time.
        return _BEAM_CALLS


class StepWithContext(Step):
    def default_type_hints(self) -> IOTypeHints:
        # Given hints for the inputs, Beam makes a union of the context's types, and fails on a Counter in one of them.
        return IOTypeHints.empty()


class _CallFn(StepWithContext):
    def __init__(self, function: Callable[..., Any], is_flat: bool) -> None:
        self._function, self._is_flat = function, is_flat

    def process(self, element: Any, *context: Any) -> Iterable[Any]:
        result = self._function(element, *context)
        return cast(Iterable[Any], result) if self._is_flat else [result]


def call(function: Callable[..., Any], *context: Any) -> Any:
    """As `beam.Map`. The function's annotation gives the element type."""
    return _named(function, beam.ParDo(_CallFn(function, False), *context).with_output_types(returned_by(function)))


def call_flat(function: Callable[..., Iterable[Any]], *context: Any) -> Any:
    """As `beam.FlatMap`."""
    (kind,) = typing.get_args(returned_by(function))
    return _named(function, beam.ParDo(_CallFn(function, True), *context).with_output_types(kind))


def returned_by(function: Callable[..., Any]) -> Any:
    return function.__annotations__["return"]


def title_of(function: Callable[..., Any]) -> str:
    return function.__name__.strip("_").replace("_", " ").capitalize()


def _named(function: Callable[..., Any], transform: Any) -> Any:
    transform.label = title_of(function)
    return transform


class _One(AsSingleton):
    def _side_input_data(self) -> SideInputData:
        # Beam's own view is a closure, which is pickled with its code. Those would be a fifth of a job's size.
        data = super()._side_input_data()
        return SideInputData(data.access_pattern, data.window_mapping_fn, _only_value)


def _only_value(values: Iterable[Any]) -> Any:
    (value,) = list(values) or [None]
    return value


def one(collection: PCollection[Any]) -> Any:
    """A side input of one value; None when a build is up to date and so nothing flows."""
    return _One(collection, default_value=None)


def s3_of(pipeline: beam.Pipeline) -> Settings:
    return s3_settings(pipeline.options.view_as(S3Options))


def runner_name(named: str) -> str:
    return named.rpartition(".")[2].lower().removesuffix("runner")


def is_local_runner(name: str, options: Any) -> bool:
    """Whether it is one of Beam's whose steps run on this machine, and end with this process."""
    return name in LOCAL_RUNNERS and options.view_as(PortableOptions).environment_type in (None, "LOOPBACK")


def runs_here(pipeline: beam.Pipeline) -> bool:
    return is_local_runner(runner_name(type(pipeline.runner).__name__), pipeline.options)


def start_after(before: PBegin | PCollection[Any]) -> PCollection[bytes]:
    """One element: at once, or when the collection is complete, such as the result of a sink."""
    start = before.pipeline | "Start" >> beam.Impulse()
    if isinstance(before, PCollection):
        start = start | call(_wait, beam.pvalue.AsIter(before))
    return cast(PCollection[bytes], start)


def _wait(impulse: bytes, _: Iterable[Any]) -> bytes:
    return impulse
