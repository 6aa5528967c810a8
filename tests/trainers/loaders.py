"""Runs as each of two ranks in the trainers' environment: loaders.py JOBS.json

Puts each printed reader, and `shardwright.read`, behind a DataLoader with several workers.
"""

import json
import sys
from pathlib import Path

import tensorflow_datasets as tfds
import torch
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset

import shardwright

tfds.core.utils.gcs_utils._is_gcs_disabled = True


def name_of(row):
    name = row.get("json", row)["filename"]
    return name if isinstance(name, str) else name.decode()


def names_by_printed_code(code):
    exec(code, names := {})
    dataset = names["dataset"]
    sampler = None if isinstance(dataset, IterableDataset) else DistributedSampler(dataset)
    loader = DataLoader(dataset, 4, sampler=sampler, num_workers=2, collate_fn=list)
    return [name_of(row) for batch in loader for row in batch]


def types_in_batches(path, context):
    records = shardwright.read(path, resize=16)
    loader = DataLoader(
        records,
        4,
        sampler=DistributedSampler(records),
        num_workers=2,
        collate_fn=records.collate,
        multiprocessing_context=context,
    )
    batches = list(loader)
    types = {key: "tensor" if torch.is_tensor(value) else type(value).__name__ for key, value in batches[0].items()}
    return {"types": types, "records": sum(len(next(iter(batch.values()))) for batch in batches)}


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    jobs = json.loads(Path(sys.argv[1]).read_text())
    found = {name: names_by_printed_code(code) for name, code in jobs["printed"].items()}
    found |= {name: types_in_batches(*job) for name, job in jobs["read"].items()}
    Path(f"rank{distributed.get_rank()}.json").write_text(json.dumps(found))
    distributed.barrier()
    distributed.destroy_process_group()
