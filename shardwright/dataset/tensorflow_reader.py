"""`shardwright.load`: a dataset as a `tf.data.Dataset`."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.shards import SplitShards
from shardwright.dataset.tensorflow_decoding import Decoder
from shardwright.model.errors import UsageError
from shardwright.model.options import parsers
from shardwright.model.options.images import FITS
from shardwright.storage import PathLike, folder_at

_SHUFFLE_BYTES, _SHUFFLE_RECORDS = 256_000_000, 10_000
_OPEN_SHARDS = 8


def load(
    path: PathLike,
    split: str = "train",
    *,
    batch_size: int | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    epochs: int | None = 1,
    resize: int | str | tuple[int, int] | None = None,
    fit: str = "crop",
    shard: tuple[int, int] = (0, 1),
    all_features: bool = False,
) -> Any:
    """A `tf.data.Dataset` of `(image, label)`, or of dicts with `all_features` and for rows that are no images.

    Images are uint8, or float32 for the tensor encoding, from 0 to 255. Several labels come as a multi-hot vector.
    `resize` is `(width, height)` or one number. `epochs=None` repeats for ever. `shard=(2, 8)` is the share of
    host 2 of 8. Without `shuffle`, records come in their stored order.
    """
    size = _parsed("resize", resize, parsers.dimensions)
    batch_size, epochs = (
        _parsed("batch_size", batch_size, parsers.whole(1)),
        _parsed("epochs", epochs, parsers.whole(1)),
    )
    fit = _parsed("fit", fit, parsers.one_of(*FITS))
    shards = SplitShards(folder_at(path), split)
    manifest = shards.manifest
    all_features = all_features or not manifest.image_shape
    if (batch_size or 1) > 1:
        _check_batches(manifest, size, fit)
    dataset = _records(shards, _parsed("shard", shard, _share), shuffle, seed)
    dataset = dataset.map(Decoder(manifest, size, fit, all_features), tf.data.AUTOTUNE)
    if batch_size and all_features and any(feature.length is None for feature in manifest.features.values()):
        dataset = dataset.ragged_batch(batch_size)
    elif batch_size:
        dataset = dataset.batch(batch_size)
    return (dataset if epochs == 1 else dataset.repeat(epochs)).prefetch(tf.data.AUTOTUNE)


def _parsed(name: str, value: Any, parse: Callable[[Any], Any]) -> Any:
    try:
        return None if value is None else parse(value)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{name}={value!r}: {error}.") from None


def _share(value: Any) -> tuple[int, int]:
    if not isinstance(value, tuple | list) or len(value) != 2 or not 0 <= value[0] < value[1]:
        raise ValueError("expected (this host's number from 0, the number of hosts)")
    return value[0], value[1]


def _check_batches(manifest: Manifest, resize: tuple[int, int] | None, fit: str) -> None:
    if None in (manifest.image_shape or ()) and (not resize or fit == "inside"):
        way_out = "Choose another fit than inside" if resize else "Pass resize=224, for example"
        raise UsageError(f"The images have different sizes, so they cannot be batched. {way_out}.")
    for key, feature in manifest.features.items():
        if feature.tensor and not feature.role and (feature.shape is None or None in feature.shape):
            raise UsageError(
                f"The arrays in {key!r} have different shapes. Leave out batch_size, and use padded_batch."
            )


def _records(shards: SplitShards, share: tuple[int, int], shuffle: bool, seed: int | None) -> Any:
    """A host's share is a stretch of the records, so shares are even and each host opens few shards."""
    first, last = (shards.starts[-1] * host // share[1] for host in (share[0], share[0] + 1))
    spans = [
        (at, max(first, start) - start, min(last, start + shard.records) - max(first, start))
        for at, (shard, start) in enumerate(zip(shards.shards, shards.starts, strict=False))
        if start < last and first < start + shard.records
    ]
    if first == last:
        raise UsageError(f"The split has {shards.starts[-1]} records, too few for {share[1]} hosts.")
    paths = tf.constant([shards.folder.path(shard.file).encode("utf-8", "surrogateescape") for shard in shards.shards])
    compression = shards.manifest.compression.upper().replace("NONE", "")

    def through_python(at: int) -> Iterator[bytes]:
        return shards.records(shards.shards[at])

    def open_span(span: Any) -> Any:
        if shards.folder.is_remote:  # TensorFlow's own file systems need plug-ins
            records = tf.data.Dataset.from_generator(
                through_python, output_signature=tf.TensorSpec([], tf.string), args=[span[0]]
            )
        else:
            records = tf.data.TFRecordDataset(paths[span[0]], compression)
        return records if share[1] == 1 else records.skip(span[1]).take(span[2])

    dataset = tf.data.Dataset.from_tensor_slices(tf.constant(spans, tf.int64))
    if shuffle:
        dataset = dataset.shuffle(len(spans), seed)
    dataset = dataset.interleave(open_span, min(_OPEN_SHARDS, len(spans)) if shuffle else 1, 1, tf.data.AUTOTUNE)
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(last - first))
    if shuffle:
        typical = (
            max(shard.longest_record for shard in shards.shards)
            if compression
            else shards.shards[0].bytes // shards.shards[0].records
        )
        dataset = dataset.shuffle(max(2, min(_SHUFFLE_RECORDS, _SHUFFLE_BYTES // typical)), seed)
    return dataset
