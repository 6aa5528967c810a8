"""Runs our graphs step by step in the test's own process: milliseconds, where Beam takes a second to start a job.

The wiring and the steps are the product's. Only Beam's primitives are replaced.
"""

import contextlib
import io
import json
import pickle
import shlex
from types import SimpleNamespace
from unittest import mock

from shardwright import pipeline
from shardwright.pipeline import cli, in_process
from shardwright.pipeline.runners.launcher import Launcher
from shardwright.transforms import shuffles
from shardwright.transforms.find import AssignLabels, FindFiles


class Collection(in_process.Collection):
    def __init__(self, elements=()):
        super().__init__(elements)
        # From Beam 2.79, RunInference annotates its steps through the pipeline.
        self.pipeline = SimpleNamespace(transform_annotations=lambda **_: contextlib.nullcontext())

    def _processed(self, step):
        """As on a runner, the counts of each element are pickled on their way to the sum."""
        if not isinstance(step.fn, shuffles._AddFn):
            return super()._processed(step)
        counted = (in_process.Collection([each])._processed(step)[None] for each in self.elements)
        return {None: [pickle.loads(pickle.dumps(each)) for own in counted for each in own]}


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
