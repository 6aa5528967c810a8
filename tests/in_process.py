"""The jobs run in the test's own process, for tests that patch what a step calls."""

import functools

from shardwright import pipeline
from tests.helpers import IN_PROCESS

build = functools.partial(pipeline.build, beam_args=IN_PROCESS)
verify = functools.partial(pipeline.verify, beam_args=IN_PROCESS)
write_examples = functools.partial(pipeline.write_examples, beam_args=IN_PROCESS)
