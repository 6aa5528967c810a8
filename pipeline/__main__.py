from shardwright.pipeline.cli import run

run()
