"""Applies our transforms to lists, one step at a time: milliseconds, where Beam takes a second to start a job.

The wiring and the steps are the build's own. Only the few primitives of Beam that they use are replaced.
"""

from collections import defaultdict
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSideInput, PCollection, TaggedOutput
from apache_beam.transforms.core import _MultiParDo
from apache_beam.transforms.ptransform import _NamedPTransform
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue

from shardwright.transforms.shuffles import Merge


class Collection(PCollection[Any]):
    """`collection | transform` runs the transform at once."""

    windowing = beam.Windowing(GlobalWindows())

    def __init__(self, elements: Iterable[Any] = ()) -> None:
        super().__init__(None)  # type: ignore[arg-type]
        self.elements = list(elements)

    def __or__(self, transform: Any) -> Any:
        match transform:
            case _NamedPTransform():
                return self | transform.transform
            case beam.Impulse():
                return type(self)([b""])
            case Merge():
                return type(self)(self.elements + _elements_of(transform.other))
            case beam.GroupByKey():
                return self._grouped()
            case _MultiParDo():
                outputs = self._processed(transform._do_transform)
                tagged = {tag: type(self)(outputs[tag]) for tag in transform._tags}
                return SimpleNamespace(**tagged, **{transform._main_tag: type(self)(outputs[None])})
            case beam.ParDo():
                return type(self)(self._processed(transform)[None])
        return transform.expand(self)

    def _grouped(self) -> "Collection":
        groups = defaultdict[Any, list[Any]](list)
        for key, value in self.elements:
            groups[key].append(value)
        return type(self)(groups.items())

    def _processed(self, step: Any) -> dict[str | None, list[Any]]:
        """The outputs, by their tags."""
        context = [_value_of(argument) for argument in step.raw_side_inputs[0]]
        step.fn.setup()
        step.fn.start_bundle()
        results = [made for element in self.elements for made in step.fn.process(element, *context) or ()]
        outputs = defaultdict[str | None, list[Any]](list)
        for result in [*results, *(step.fn.finish_bundle() or ())]:
            tag = result.tag if isinstance(result, TaggedOutput) else None
            outputs[tag].append(result.value if isinstance(result, TaggedOutput | WindowedValue) else result)
        return outputs


def _elements_of(collection: Any) -> list[Any]:
    return list(collection.elements)


def _value_of(argument: Any) -> Any:
    return next(iter(_elements_of(argument.pvalue)), None) if isinstance(argument, AsSideInput) else argument
