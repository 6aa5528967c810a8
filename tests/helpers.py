"""Makes inputs, runs Shardwright, and reads its output with TensorFlow alone."""

import ctypes
import hashlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from shardwright.core.values import LABEL
from shardwright.features.labels import ClassLabel
from shardwright.features.schema import plan_features
from shardwright.options.build import BuildOptions

ROOT = Path(__file__).parent.parent
COMMAND = str(Path(sys.executable).with_name("shardwright"))
IN_PROCESS = ["--direct_running_mode", "in_memory"]


def photo(seed, width=48, height=36):
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(30, 226, (4, 5, 3), np.uint8)).resize((width, height), Image.BICUBIC)
    return Image.fromarray(np.clip(np.asarray(coarse) + rng.normal(0, 3, (height, width, 1)), 0, 255).astype(np.uint8))


def saved(image, format="JPEG", **settings):
    file = io.BytesIO()
    image.save(file, format, **({"quality": 95} if format == "JPEG" else {}) | settings)
    return file.getvalue()


def photo_bytes(seed, width=48, height=36, format="JPEG"):
    return saved(photo(seed, width, height), format)


def make_files(root, files):
    """`files` maps names to their content, or is a list of names, each of which gets its own JPEG."""
    if not isinstance(files, dict):
        files = {name: photo_bytes(number, 16, 12) for number, name in enumerate(files)}
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def run(*arguments, **settings):
    """The time limit only ends a hang. A Flink job takes minutes while other tests share its cores."""
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=900, **settings)


def obey_permissions():
    """For `preexec_fn`: takes from root the two capabilities that override file modes."""
    if os.geteuid() == 0:
        for capability in (1, 2):
            assert ctypes.CDLL(None).prctl(24, capability) == 0


def manifest(output):
    return json.loads((output / "manifest.json").read_text())


def rejects(output):
    lines = (output / "rejects.jsonl").read_text(encoding="utf-8").splitlines()
    return {entry["path"]: entry["reason"] for entry in map(json.loads, lines)}


def digests(folder, pattern="**/*"):
    files = (path for path in sorted(folder.glob(pattern)) if path.is_file())
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def raw_records(path):
    import tensorflow as tf

    compression = {".gz": "GZIP", ".zlib": "ZLIB"}.get(path.suffix, "")
    return list(tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator())


def records(output, split="train"):
    """Dicts of lists, except that a single value stands by itself."""
    import tensorflow as tf

    def plain(feature):
        values = list(getattr(feature, feature.WhichOneof("kind")).value)
        return values[0] if len(values) == 1 else values

    found = (record for shard in sorted(output.glob(f"{split}-*")) for record in raw_records(shard))
    return [{key: plain(f) for key, f in tf.train.Example.FromString(r).features.feature.items()} for r in found]


def by_name(output, key="label", split="train"):
    return {os.fsdecode(record["filename"]): record[key] for record in records(output, split)}


def pixels_of(record):
    import tensorflow as tf

    shape = record["height"], record["width"], record["depth"]
    if record["format"] == b"raw":
        return tf.io.decode_raw(record["image"], tf.uint8).numpy().reshape(shape)
    if record["format"] == b"tensor":
        pixels = tf.io.parse_tensor(record["image"], tf.float32).numpy()
    else:
        pixels = tf.io.decode_image(record["image"], channels=record["depth"], expand_animations=False).numpy()
    assert pixels.shape == shape
    return pixels


def difference(one, other):
    """The mean difference in levels."""
    assert np.shape(one) == np.shape(other)
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


def features_of(classes, kind=ClassLabel):
    return plan_features({LABEL: kind}, {}, False, BuildOptions(), classes)
