"""`shardwright.load`: a dataset as a `tf.data.Dataset`."""

import contextlib
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from shardwright.dataset.arguments import optional, parsed, resizing
from shardwright.dataset.description import info
from shardwright.dataset.inferred import Meaning, meaning_of
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.shards import open_split
from shardwright.dataset.tensorflow_decoding import Decoder, Form, other_decoder
from shardwright.dataset.tensorflow_records import RecordStream
from shardwright.model.errors import UsageError
from shardwright.model.options import parsers
from shardwright.model.read_back import BOX_FORMATS
from shardwright.model.target import Target
from shardwright.sources.records.guess import EXAMPLE
from shardwright.storage import PathLike, folder_at

_WIDEST = 1_000_000  # of a one-hot vector


def load(
    path: PathLike,
    split: str | Sequence[str] | None = None,
    *,
    fold: int | None = None,
    batch_size: int | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    epochs: int | None = 1,
    resize: int | str | tuple[int, int] | None = None,
    fit: str | None = None,
    shard: tuple[int, int] = (0, 1),
    all_features: bool = False,
    box_format: str | None = None,
    drop_remainder: bool = False,
    one_hot: bool = False,
    dtype: Any = None,
) -> Any:
    """A `tf.data.Dataset` of `(image, label)`, or of dicts with `all_features` and for rows that are no images.

    `path` is a dataset, or anyone's TFRecord file, folder or glob. Without `split` it is train, or the only one.
    A list joins several splits. With `fold=2`, "validation" is that fold and "train" all the others.
    Images are uint8, or float32 for the tensor encoding, from 0 to 255. Several labels come as a multi-hot vector.
    Objects come as `{"boxes", "labels"}`, padded with -1 in a batch, in Keras's `box_format`, by default rel_yxyx.
    `resize` is `(width, height)` or one number. `epochs=None` repeats for ever. `shard=(2, 8)` is the share of
    host 2 of 8, and with `drop_remainder` every host has the same number of whole batches. Without `shuffle`, records
    come in their stored order. `one_hot` encodes class ids and masks. `dtype` casts the images, and does not scale.
    """
    batch_size = optional("batch_size", batch_size, parsers.whole(1))
    epochs, seed = optional("epochs", epochs, parsers.whole(1)), optional("seed", seed, parsers.whole(-(2**63)))
    shuffle = bool(optional("shuffle", shuffle, parsers.switch))
    all_features = bool(optional("all_features", all_features, parsers.switch))
    drop_remainder = bool(optional("drop_remainder", drop_remainder, parsers.switch))
    share, folder = parsed("shard", shard, _share), folder_at(path)
    meaning = meaning_of(shards := open_split(folder, split, fold))
    manifest = meaning.manifest
    size, fit = resizing(resize, fit, manifest, folder.url)
    if (box_format := optional("box_format", box_format, parsers.one_of(*BOX_FORMATS))) and all_features:
        raise UsageError("With all_features, boxes come as the record's four lists. Leave out box_format.")
    if (dtype := optional("dtype", dtype, _pixel_type)) and not manifest.image_shape:
        raise UsageError(f"dtype is that of the images, and {folder.url} is not known to hold any. Leave it out.")
    if (batch_size or 1) > 1:
        _check_batches(meaning, size, fit)
    stream = RecordStream(shards, share)
    dataset = stream.dataset(shuffle, seed)
    if drop_remainder:
        dataset = stream.in_whole_steps(dataset, batch_size or 1)
    classes = _one_hot_width(manifest, path) if optional("one_hot", one_hot, parsers.switch) else 0
    if meaning.type == EXAMPLE:
        form = Form(size, fit, all_features or not manifest.image_shape, box_format or "rel_yxyx", classes, dtype)
        decoder = Decoder(manifest, form)
        dataset = dataset.map(tf.autograph.experimental.do_not_convert(decoder.decode), tf.data.AUTOTUNE)
        dataset = decoder.batched(dataset, batch_size, drop_remainder) if batch_size else dataset
    else:
        dataset = dataset.map(other_decoder(meaning.layout), tf.data.AUTOTUNE)
        dataset = dataset.ragged_batch(batch_size, drop_remainder) if batch_size else dataset
    return stream.naming_damage((dataset if epochs == 1 else dataset.repeat(epochs)).prefetch(tf.data.AUTOTUNE))


def _pixel_type(value: Any) -> Any:
    with contextlib.suppress(TypeError):
        if (dtype := tf.as_dtype(value)).is_floating or (dtype.is_integer and dtype.max >= 255):
            return dtype
    raise ValueError('expected a type that holds 0 to 255, such as "float32"')


def _one_hot_width(manifest: Manifest, path: PathLike) -> int:
    """The same for every split. One without labels has nothing to encode."""
    label = next((feature for feature in manifest.features.values() if feature.role == "label"), None)
    if manifest.target is Target and not label and manifest.image_shape:
        return 0
    is_an_id = manifest.target is Target and label and label.type == "int64" and not label.is_list
    if not (manifest.target.has_one_hot or is_an_id):
        raise UsageError(
            "one_hot is for class ids and for masks, which these records are not labelled with. Leave it out."
        )
    width = max(info(path).classes.values(), default=0) + 1
    if width > _WIDEST:
        raise UsageError(
            f"one_hot: the class ids run up to {width - 1:,}, so they are no row of classes. Leave it out."
        )
    return width


def _share(value: Any) -> tuple[int, int]:
    with contextlib.suppress(ValueError):
        host, hosts = map(parsers.whole(0), value if isinstance(value, tuple | list) else ())
        if host < hosts:
            return host, hosts
    raise ValueError("expected (this host's number from 0, the number of hosts)")


def _check_batches(meaning: Meaning, resize: tuple[int, int] | None, fit: str) -> None:
    if meaning.sizes_differ and (not resize or fit == "inside"):
        way_out = "Choose another fit than inside" if resize else "Pass resize=224, for example"
        raise UsageError(f"The images have different sizes, so they cannot be batched. {way_out}.")
    for key, feature in () if meaning.manifest.is_opaque else meaning.manifest.features.items():
        if feature.tensor and not feature.role and (feature.shape is None or None in feature.shape):
            raise UsageError(
                f"The arrays in {key!r} have different shapes. Leave out batch_size, and use padded_batch."
            )
