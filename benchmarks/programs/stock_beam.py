"""The floor's work in front of Beam's stock sink, on Beam's own multi-process runner."""

import os

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from common import OUTPUT, SHARDS, labelled_files


def make_record(file: tuple[str, int], arguments: list[str], folder: str) -> bytes:
    import sys

    if "floor" not in sys.modules:  # a worker process has its own arguments and path
        sys.argv, sys.path = arguments, [folder, *sys.path]
    import floor

    return floor.make_record(*file)


if __name__ == "__main__":
    import sys

    flags = [
        "--runner=FnApiRunner",
        "--direct_running_mode=multi_processing",
        f"--direct_num_workers={os.cpu_count()}",
    ]
    with beam.Pipeline(options=PipelineOptions(flags)) as pipeline:
        records = pipeline | beam.Create(labelled_files()) | beam.Map(make_record, sys.argv, sys.path[0])
        records | beam.io.WriteToTFRecord(f"{OUTPUT}/train", file_name_suffix=".tfrecord", num_shards=SHARDS)
