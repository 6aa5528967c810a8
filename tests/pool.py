"""The jobs on the pool that users get, in another process. Each costs about a second, so prefer `tests.eager`."""

from collections.abc import Generator

from shardwright import pipeline
from tests import job_server


def build(source, output, **options):
    return job_server.call(pipeline.build, source, output, **{"workers": 2} | options)


def verify(path, **options):
    return job_server.call(pipeline.verify, path, with_tensorflow=not options.get("quick"), **{"workers": 2} | options)


def write_examples(rows, output, **options):
    def sendable(rows):
        return iter(list(rows)) if isinstance(rows, Generator) else rows

    rows = {split: sendable(each) for split, each in rows.items()} if isinstance(rows, dict) else sendable(rows)
    return job_server.call(pipeline.write_examples, rows, output, **{"workers": 2} | options)
