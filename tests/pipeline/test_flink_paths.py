import apache_beam as beam
import pytest

from shardwright.pipeline.runners.beam_options import pipeline_options
from shardwright.pipeline.runners.flink import avoid_slow_optimizer, count_paths


@pytest.mark.parametrize(
    ("runner", "version", "diamonds", "is_avoided"),
    [
        ("Flink", "1.20", 27, True),
        ("Flink", "1.20", 26, False),
        ("Flink", "2.0", 27, False),
        ("FnApi", "1.20", 27, False),
    ],
)
def test_only_a_graph_of_many_paths_on_flink_1_takes_the_other_way(runner, version, diamonds, is_avoided):
    pipeline = beam.Pipeline(options=pipeline_options([f"--runner={runner}Runner", f"--flink_version={version}"]))
    values = pipeline | beam.Impulse()
    for number in range(diamonds):
        side = beam.pvalue.AsIter(values | f"Side {number}" >> beam.Map(len))
        values = values | f"Main {number}" >> beam.Map(lambda value, _: value, side)
    assert count_paths(pipeline) == 2**diamonds
    avoid_slow_optimizer(pipeline)
    sent = pipeline.options.get_all_options(
        add_extra_args_fn=lambda parser: parser.add_argument("--use_data_stream_for_batch", action="store_true")
    )
    assert sent["use_data_stream_for_batch"] == is_avoided
