"""Keeps a large graph away from the optimizer of Flink 1, which would never finish with it.

Before a batch job starts, that optimizer walks every path through the graph, and each side input multiplies the paths.
Flink's other way to run a batch, which is the only one in Flink 2, has no such step. But it starts all tasks at once
and keeps their groups in its state backend, so it is the second choice.
"""

import apache_beam as beam
from apache_beam.options.pipeline_options import FlinkRunnerOptions, StandardOptions
from apache_beam.pipeline import AppliedPTransform, PipelineVisitor

from shardwright.transforms.base import runner_name

MOST_PATHS = 100_000_000  # a few minutes of the optimizer's time


class _PathCounter(PipelineVisitor):
    def __init__(self) -> None:
        self.paths_to: dict[object, int] = {}

    def visit_transform(self, node: AppliedPTransform) -> None:
        inputs = {*node.inputs, *(side.pvalue for side in node.side_inputs)}
        paths = sum(self.paths_to.get(each, 0) for each in inputs) or 1
        self.paths_to |= dict.fromkeys(node.outputs.values(), paths)


def count_paths(pipeline: beam.Pipeline) -> int:
    pipeline.visit(counter := _PathCounter())
    return max(counter.paths_to.values(), default=0)


def avoid_slow_optimizer(pipeline: beam.Pipeline) -> None:
    options = pipeline.options
    is_flink = runner_name(options.view_as(StandardOptions).runner or "") == "flink"
    if (
        is_flink
        and options.view_as(FlinkRunnerOptions).flink_version.startswith("1.")
        and count_paths(pipeline) > MOST_PATHS
    ):
        # It is declared in Java, so no view of the options has it.
        options._flags = [*(options._flags or ()), "--use_data_stream_for_batch"]
