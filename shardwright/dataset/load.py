"""`shardwright.load`: a dataset as a `tf.data.Dataset`."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from shardwright.core.errors import UsageError
from shardwright.core.fields import ParseSpec
from shardwright.dataset.arguments import optional, parsed, resizing
from shardwright.dataset.decoder import Arrangement, Decoder, Wanted
from shardwright.dataset.inference import InferredSchema, schema_of
from shardwright.dataset.info import info
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.parsing_code import parser_code
from shardwright.dataset.read import list_key
from shardwright.dataset.record_stream import RecordStream
from shardwright.dataset.shards import open_split
from shardwright.dataset.statistics import EXAMPLE
from shardwright.features.base import BOX_FORMATS, LoadSettings
from shardwright.options import parsers
from shardwright.storage import PathLike, folder_at

_WIDEST = 1_000_000  # of a one-hot vector


def other_decoder(layout: ParseSpec | None) -> Any:
    """For records that are no Examples. It runs the code that `inspect` prints for them."""
    names: dict[str, Any] = {"tf": tf}
    if layout:
        exec("\n".join(parser_code(layout)), names)  # our own text, in which every key is a literal

    def decode(record: Any) -> dict[str, Any]:
        context, lists = names["parse"](record) if layout else ({"record": record}, {})
        return context | {list_key(key, context): steps for key, steps in lists.items()}

    return tf.autograph.experimental.do_not_convert(decode)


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
    crowd: bool = False,
    drop_remainder: bool = False,
    one_hot: bool = False,
    dtype: Any = None,
    inputs: str | Sequence[str] | Mapping[str, str] | None = None,
    targets: str | Sequence[str] | Mapping[str, str] | None = None,
) -> Any:
    """A `tf.data.Dataset` of `(image, label)`, or of dicts with `all_features` and for rows that are no images.

    Several targets come as `(image, {name: target})`, and a second image without a label as `(image, pair)`.
    Where a target has empty cells, they come as 0, and sample weights follow the targets, which are 0 there.
    `inputs` and `targets` name the keys for any other arrangement: one key gives a tensor, and a list a dict. A dict
    gives each key the name that the model has for it.

    `path` is a dataset, or any TFRecord file, folder or glob. Without `split` it is train, or the only one.
    A list joins several splits. With `fold=2`, "validation" is that fold and "train" all the others.
    Images have the dataset's dtype, and a tensor is float32 from 0 to 255. Tags come as a multi-hot vector.
    Objects come as `{"boxes", "labels"}`, padded with -1 in a batch, in Keras's `box_format`, by default rel_yxyx.
    Those marked as crowd, such as the slivers in tiles, are left out. `crowd=True` gives them too, with "is_crowd".
    `resize` is `(width, height)` or one number. `epochs=None` repeats for ever. `shard=(2, 8)` is the share of
    host 2 of 8, and with `drop_remainder` every host has the same number of whole batches. Without `shuffle`, records
    come in their stored order. `one_hot` encodes class ids and masks. `dtype` casts the images, and does not scale.
    """
    batch_size = optional("batch_size", batch_size, parsers.whole(1))
    epochs, seed = optional("epochs", epochs, parsers.whole(1)), optional("seed", seed, parsers.whole(-(2**63)))
    shuffle = bool(optional("shuffle", shuffle, parsers.switch))
    all_features = bool(optional("all_features", all_features, parsers.switch))
    drop_remainder = bool(optional("drop_remainder", drop_remainder, parsers.switch))
    crowd = bool(optional("crowd", crowd, parsers.switch))
    share, folder = parsed("shard", shard, _share), folder_at(path)
    inferred = schema_of(shards := open_split(folder, split, fold))
    manifest = inferred.manifest
    size, fit = resizing(resize, fit, manifest, folder.url)
    if (box_format := optional("box_format", box_format, parsers.one_of(*BOX_FORMATS))) and all_features:
        raise UsageError("With all_features, boxes come as the record's four lists. Leave out box_format.")
    if (dtype := optional("dtype", dtype, _pixel_type)) and not manifest.features.image:
        raise UsageError(f"dtype is that of the images, and {folder.url} is not known to hold any. Leave it out.")
    named = optional("inputs", inputs, _wanted), optional("targets", targets, _wanted)
    if (is_arranged := named != (None, None)) and (all_features or inferred.type != EXAMPLE):
        raise UsageError("inputs and targets pick from Examples. Leave them out, or leave out all_features.")
    is_arranged |= bool(manifest.features.image) and not all_features
    arrangement = Arrangement.of(manifest.features, *named) if is_arranged else None
    if dtype and (image := manifest.features.image) and not _holds(dtype, image.dtype):
        raise UsageError(f"dtype={dtype.name!r} cannot hold the images' {image.dtype}. Give float32, or leave it out.")
    if (batch_size or 1) > 1:
        _check_batches(inferred, size, fit)
    stream = RecordStream(shards, share)
    dataset = stream.dataset(shuffle, seed)
    if drop_remainder:
        dataset = stream.in_whole_steps(dataset, batch_size or 1)
    widths = _one_hot_widths(manifest, path) if optional("one_hot", one_hot, parsers.switch) else {}
    if inferred.type == EXAMPLE:
        settings = LoadSettings(size, fit, box_format or "rel_yxyx", dtype=dtype, keeps_crowds=crowd or all_features)
        decoder = Decoder(manifest.features, settings, widths, arrangement)
        dataset = dataset.map(tf.autograph.experimental.do_not_convert(decoder.decode), tf.data.AUTOTUNE)
        dataset = decoder.batched(dataset, batch_size, drop_remainder) if batch_size else dataset
    else:
        dataset = dataset.map(other_decoder(inferred.layout), tf.data.AUTOTUNE)
        dataset = dataset.ragged_batch(batch_size, drop_remainder) if batch_size else dataset
    return stream.naming_damage((dataset if epochs == 1 else dataset.repeat(epochs)).prefetch(tf.data.AUTOTUNE))


def _pixel_type(value: Any) -> Any:
    with contextlib.suppress(TypeError):
        if (dtype := tf.as_dtype(value)).is_floating or (dtype.is_integer and dtype.max >= 255):
            return dtype
    raise ValueError('expected a type that holds 0 to 255, such as "float32"')


def _holds(dtype: Any, stored: str) -> bool:
    return stored == "uint8" or bool(np.can_cast(stored, dtype.as_numpy_dtype))


def _one_hot_widths(manifest: Manifest, path: PathLike) -> dict[str, int]:
    """By the source of each target that has class ids, the same for every split. One without labels has none."""
    features = manifest.features
    targets = [each for each in features.named_targets.values() if each.has_one_hot()]
    if not targets and (features.target or not features.image):
        raise UsageError(
            "one_hot is for class ids and for masks, which these records are not labelled with. Leave it out."
        )
    classes = {each.source: info(path).classes if each is features.target else each.classes for each in targets}
    widths = {source: max(own.values(), default=0) + 1 for source, own in classes.items()}
    if (width := max(widths.values(), default=0)) > _WIDEST:
        raise UsageError(
            f"one_hot: the class ids run up to {width - 1:,}, so they are no row of classes. Leave it out."
        )
    return widths


def _wanted(value: Any) -> Wanted:
    if isinstance(value, str):
        return parsers.text(value)
    if isinstance(value, Mapping):
        return {parsers.text(name): parsers.text(key) for name, key in value.items()}
    return {key: key for key in parsers.names(value)}


def _share(value: Any) -> tuple[int, int]:
    with contextlib.suppress(ValueError):
        host, hosts = map(parsers.whole(0), value if isinstance(value, tuple | list) else ())
        if host < hosts:
            return host, hosts
    raise ValueError("expected (this host's number from 0, the number of hosts)")


def _check_batches(inferred: InferredSchema, resize: tuple[int, int] | None, fit: str) -> None:
    if inferred.sizes_differ and (not resize or fit == "inside"):
        hint = "Choose another fit than inside" if resize else "Pass resize=224, for example"
        raise UsageError(f"The images have different sizes, so they cannot be batched. {hint}.")
    for column in () if inferred.manifest.is_opaque else inferred.manifest.features.columns:
        if (field := column.fields["value"]).tensor and (field.shape is None or None in field.shape):
            raise UsageError(
                f"The arrays in {column.key!r} have different shapes. Leave out batch_size, and use padded_batch."
            )
