"""A stand-in for a user's pipeline, which runs each transform as it is applied."""

import contextlib
import pickle
from types import SimpleNamespace
from unittest import mock

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.ptransform import _NamedPTransform

from shardwright.transforms import Picture
from tests import eager

_apply = eager.Collection.__or__


class Pipeline:
    options, runner = PipelineOptions([]), FnApiRunner()

    def __or__(self, transform):
        return self.apply(transform, self.of([]))

    def of(self, elements):
        collection = eager.Collection(elements)
        collection.pipeline = self
        return collection

    def visit(self, visitor):
        pass

    def apply(self, transform, given):
        transform = transform.transform if isinstance(transform, _NamedPTransform) else transform
        if isinstance(transform, beam.WindowInto):
            return given
        if isinstance(transform, beam.ParDo) and hasattr(transform.fn, "_fn"):  # a user's Map or Filter
            made = self.of(each for element in given.elements for each in transform.fn.process(element))
        elif isinstance(given, eager.Collection) or not isinstance(transform, beam.ParDo | beam.core._MultiParDo):
            made = _apply(given, transform)
        else:  # the kind that unpacks
            made = _apply(self.of(given.elements), transform)
        for each in vars(made).values() if isinstance(made, mock.Mock | SimpleNamespace) else [made]:
            if isinstance(each, eager.Collection) and not each.producer:
                self._adopt(each, given)
        return made

    def _adopt(self, made, given):
        made.pipeline, made.producer = self, SimpleNamespace(inputs=(given,))
        made.element_type = type(made.elements[0]) if made.elements else None
        if made.element_type is Picture:  # a runner may cut between any two steps
            made.elements = [pickle.loads(pickle.dumps(each)) for each in made.elements]


@contextlib.contextmanager
def pipeline():
    made = Pipeline()
    with eager._unpickled(), mock.patch.object(eager.Collection, "__or__", lambda given, step: made.apply(step, given)):
        yield made
