"""Hugging Face's imagefolder, shuffled and written to Parquet on each core, with its images embedded."""

import multiprocessing
import os
import tempfile

import datasets
import pyarrow.parquet
from common import INPUT, OUTPUT, SHARDS
from datasets.table import embed_table_storage


def write(number: int) -> None:
    """As push_to_hub embeds them, but without its cached copy, and without compressing JPEGs."""
    shard = dataset.shard(SHARDS, number).with_format("arrow")
    path, schema = f"{OUTPUT}/train-{number:05d}-of-{SHARDS:05d}.parquet", dataset.features.arrow_schema
    with pyarrow.parquet.ParquetWriter(
        path, schema, compression="none", use_dictionary=False, write_statistics=False
    ) as writer:
        for table in shard.iter(100):
            writer.write_table(embed_table_storage(table))


datasets.disable_progress_bars()
with tempfile.TemporaryDirectory() as cache:
    dataset = datasets.load_dataset("imagefolder", data_dir=INPUT, split="train", cache_dir=cache, drop_labels=False)
    dataset = dataset.shuffle(0, keep_in_memory=True)
    with multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool:
        pool.map(write, range(SHARDS))
