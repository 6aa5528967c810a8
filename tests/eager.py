"""Runs our graphs step by step in the test's own process: milliseconds, where Beam takes a second to start a job.

The wiring and the steps are the product's. Only Beam's primitives are replaced.
"""

import contextlib
import io
import json
import pickle
import shlex
from collections import defaultdict
from unittest import mock

import apache_beam as beam
from apache_beam.pvalue import AsSideInput, PCollection, TaggedOutput
from apache_beam.transforms.core import _MultiParDo
from apache_beam.transforms.ptransform import _NamedPTransform
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue

from shardwright import pipeline
from shardwright.pipeline import cli
from shardwright.pipeline.runners.launcher import Launcher
from shardwright.transforms.find import AssignLabels, FindFiles
from shardwright.transforms.shuffles import Merge


class Collection(PCollection):
    windowing = beam.Windowing(GlobalWindows())

    def __init__(self, elements=()):
        super().__init__(None)
        self.elements = list(elements)

    def __or__(self, transform):
        match transform:
            case _NamedPTransform():
                return self | transform.transform
            case beam.Impulse():
                return Collection([b""])
            case Merge():
                return Collection(self.elements + transform.other.elements)
            case beam.GroupByKey():
                groups = defaultdict(list)
                for key, value in self.elements:
                    groups[key].append(value)
                return Collection(groups.items())
            case beam.CombineGlobally():
                total = transform.fn.create_accumulator()
                for element in self.elements:
                    total = transform.fn.add_input(total, pickle.loads(pickle.dumps(element)))
                return Collection([total] if self.elements else [])
            case _MultiParDo():
                outputs = self._par_do(transform._do_transform)
                tagged = {tag: Collection(outputs[tag]) for tag in transform._tags}
                return mock.Mock(spec=[], **tagged, **{transform._main_tag: Collection(outputs[None])})
            case beam.ParDo():
                return Collection(self._par_do(transform)[None])
        return transform.expand(self)

    def _par_do(self, transform):
        context, outputs = list(map(_value_of, transform.raw_side_inputs[0])), defaultdict(list)
        transform.fn.setup()
        transform.fn.start_bundle()
        results = [result for element in self.elements for result in transform.fn.process(element, *context)]
        for result in [*results, *(transform.fn.finish_bundle() or ())]:
            tag = result.tag if isinstance(result, TaggedOutput) else None
            outputs[tag].append(result.value if isinstance(result, TaggedOutput | WindowedValue) else result)
        return outputs


def _value_of(argument):
    return next(iter(argument.pvalue.elements), None) if isinstance(argument, AsSideInput) else argument


def joined(inputs):
    """The rows of an input, before it is decided how they are read."""
    with _unpickled():
        return [each for batch in (Collection([b""]) | FindFiles(inputs, 1)).elements for each in batch]


def labelled(inputs, buckets=1):
    """The samples and rejects of an input before any split is dealt, and the plan."""
    with _unpickled():
        images, plan = Collection([b""]) | FindFiles(inputs, buckets) | AssignLabels(inputs)
    return [each for batch in images.elements for each in batch], plan.elements[0]


@contextlib.contextmanager
def _unpickled():
    """Beam pickles and inspects each step as it is made, to check it. The tests on real runners keep those checks."""
    with (
        mock.patch("apache_beam.internal.pickler.roundtrip", lambda value: value),
        mock.patch("apache_beam.transforms.core._check_fn_use_yield_and_return", lambda fn: None),
        mock.patch("apache_beam.transforms.userstate.is_stateful_dofn", lambda fn: False),
        mock.patch("apache_beam.typehints.decorators.IOTypeHints._make_origin", lambda *_, **__: []),
    ):
        yield


def _run(launcher, graph, result_file):
    with _unpickled():
        graph(Collection())
    return result_file.collect()


def _eagerly(name):
    def job(*paths, **options):
        with mock.patch.object(Launcher, "run", _run):
            return getattr(pipeline, name)(*paths, beam_args=["--direct_running_mode=in_memory"], **options)

    return job


build, reshard, extract, verify = map(_eagerly, ("build", "reshard", "extract", "verify"))
write_examples = _eagerly("write_examples")


def command(*arguments, flags=""):
    """The result of a command line, whose `flags` are as a shell would get them."""
    printed = io.StringIO()
    with mock.patch.object(Launcher, "run", _run), contextlib.redirect_stdout(printed):
        status = cli.main([*map(str, arguments), *shlex.split(flags), "--json", "--direct_running_mode=in_memory"])
    assert status == 0
    return json.loads(printed.getvalue())
