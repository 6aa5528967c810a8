"""Runs in the readers' environment: python -I readers.py JOBS.json RESULT.pickle

Opens each dataset as its users would, and hands back what each library gave, by split.
"""

import contextlib
import importlib.util
import json
import os
import pickle
import sys
import traceback
from pathlib import Path
from unittest import mock

os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1", HF_HOME=sys.argv[2] + ".cache")
assert not importlib.util.find_spec("tensorflow") and not importlib.util.find_spec("shardwright")

import datasets
import grain
import numpy as np
import pyarrow.parquet
import tensorflow_datasets as tfds
import webdataset
from PIL import Image

tfds.core.utils.gcs_utils._is_gcs_disabled = True


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    return np.asarray(value) if isinstance(value, Image.Image) else value


def rows(splits):
    return {name: [plain(row) for row in split] for name, split in splits.items()}


def shards(folder, split):
    return sorted(map(str, Path(folder).glob(f"{split}-*")))


def hub(folder):
    loaded = datasets.load_dataset(folder)
    features = next(iter(loaded.values())).features.to_dict()
    return {"rows": rows(loaded), "streamed": rows(datasets.load_dataset(folder, streaming=True)), "features": features}


def read_parquet(folder, splits):
    found = hub(folder) | {"counts": {s: pyarrow.parquet.read_table(shards(folder, s)).num_rows for s in splits}}
    found["without the card"] = datasets.load_dataset("parquet", data_dir=folder)["train"].features.to_dict()
    return found


def read_webdataset(folder, splits):
    listed = json.loads(Path(folder, "_info.json").read_text())["splits"]
    files = {split: [f"{folder}/{name}" for name in listed[split]["filenames"]] for split in splits}
    samples = {split: webdataset.WebDataset(each, shardshuffle=False).decode("pil") for split, each in files.items()}
    return hub(folder) | {"samples": rows(samples), "listed": listed}


def read_arrayrecord(folder, splits):
    builder = tfds.builder_from_directory(folder)
    sources = {split: grain.sources.ArrayRecordDataSource(shards(folder, split)) for split in splits}
    by_pillow = {}
    with mock.patch("tensorflow_datasets.core.features.image_feature.cv2", None), contextlib.suppress(ValueError):
        by_pillow = rows({split: builder.as_data_source(split=split) for split in splits})  # it refuses 16 bits
    return {
        "by Pillow": by_pillow,
        "rows": rows({split: builder.as_data_source(split=split) for split in splits}),
        "records": {split: list(grain.MapDataset.source(source)) for split, source in sources.items()},
        "names": {key: each.names for key, each in builder.info.features.items() if hasattr(each, "num_classes")},
    }


results = {}
for folder, format, splits, code in json.loads(Path(sys.argv[1]).read_text()):
    try:
        exec(code, names := {})
        results[folder] = globals()[f"read_{format}"](folder, splits) | {"printed": sum(1 for _ in names["dataset"])}
    except Exception:
        results[folder] = traceback.format_exc()
Path(sys.argv[2]).write_bytes(pickle.dumps(results))
