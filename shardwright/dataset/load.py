"""`shardwright.load`: a dataset as a `tf.data.Dataset`."""

import contextlib
import copy
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from shardwright.core.errors import UsageError
from shardwright.core.fields import ParseSpec
from shardwright.dataset.arguments import optional, parsed, resizing
from shardwright.dataset.inference import InferredSchema, schema_of
from shardwright.dataset.info import info
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.parsing_code import parser_code
from shardwright.dataset.read import list_key
from shardwright.dataset.record_stream import RecordStream
from shardwright.dataset.shards import open_split
from shardwright.dataset.statistics import EXAMPLE
from shardwright.features.base import BOX_FORMATS, LoadSettings, Spatial
from shardwright.features.image import IMAGE_ROLES
from shardwright.features.labels import Placeholder
from shardwright.features.schema import Features
from shardwright.options import parsers
from shardwright.storage import PathLike, folder_at

_DTYPES = {"bytes": tf.string, "float": tf.float32, "int64": tf.int64, "empty": tf.int64}
_WIDEST = 1_000_000  # of a one-hot vector


class Decoder:
    def __init__(self, features: Features, settings: LoadSettings, all_features: bool) -> None:
        self._image, self._target, self._settings, self._is_all = (
            features.image,
            features.target,
            settings,
            all_features,
        )
        # The image comes first: the other features follow what was done to it.
        wanted = [each for each in features.values() if not isinstance(each, Placeholder)]
        self._features = sorted(wanted, key=lambda each: each is not self._image)
        self._fields = {each.keys[role]: field for each in self._features for role, field in each.fields.items()}
        if self._image and not all_features:
            # A key that is not parsed may be missing from third-party records.
            self._features = [
                self._image,
                *(each for each in features.targets if each is self._target or isinstance(each, Spatial)),
            ]
            unused = {"label_text", "synset", *IMAGE_ROLES} - {"image"}
            unused -= {"height", "width"} if self._image.encoding in ("raw", "base64", "zlib") else set()
            needed = [key for each in self._features for role, key in each.keys.items() if role not in unused]
            self._fields = {key: self._fields[key] for key in needed}

    def decode(self, record: Any) -> Any:
        specs = {
            key: tf.io.FixedLenSequenceFeature([], _DTYPES[feature.type], allow_missing=True)
            if feature.length is None
            else tf.io.FixedLenFeature([feature.length] if feature.is_list else [], _DTYPES[feature.type])
            for key, feature in self._fields.items()
        }
        example = tf.io.parse_single_example(record, specs) if specs else {}
        settings, tensors = copy.copy(self._settings), dict[str, Any]()
        for feature in self._features:
            own = {role: example[key] for role, key in feature.keys.items() if key in example}
            own |= feature.decode_tensors(own, settings)
            example |= {feature.keys[role]: tensor for role, tensor in own.items() if role in feature.keys}
            tensors |= own
        if self._is_all or not self._image:
            return example
        return (settings.image, self._target.training_target(tensors, settings)) if self._target else settings.image

    def batched(self, dataset: Any, size: int, drop_remainder: bool) -> Any:
        spec = dataset.element_spec
        if isinstance(spec, tuple) and isinstance(spec[1], dict):
            return _padded(dataset, size, drop_remainder)
        if self._is_all or not self._image:
            has_lists = any(feature.length is None for feature in self._fields.values())
        else:
            has_lists = isinstance(spec, tuple) and spec[1].shape.as_list() == [None]
        return (dataset.ragged_batch if has_lists else dataset.batch)(size, drop_remainder)


def _padded(dataset: Any, size: int, drop_remainder: bool) -> Any:
    """Lists are padded with -1, and masks with 0. Images are not, since that would move their boxes."""

    def with_shape(image: Any, label: Any) -> Any:
        return image, label, tf.shape(image)

    def checked(images: Any, labels: Any, shapes: Any) -> Any:
        complaint = "The images have different sizes, so they cannot be batched. Pass resize=."
        with tf.control_dependencies([tf.debugging.assert_equal(shapes, shapes[:1], complaint)]):
            return tf.identity(images), labels

    dataset = dataset.map(with_shape)
    fills = tf.nest.map_structure(
        lambda spec: tf.constant(0 if spec.dtype.is_unsigned else -1, spec.dtype), dataset.element_spec
    )
    return dataset.padded_batch(size, padding_values=fills, drop_remainder=drop_remainder).map(checked)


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
    drop_remainder: bool = False,
    one_hot: bool = False,
    dtype: Any = None,
) -> Any:
    """A `tf.data.Dataset` of `(image, label)`, or of dicts with `all_features` and for rows that are no images.

    `path` is a dataset, or any TFRecord file, folder or glob. Without `split` it is train, or the only one.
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
    inferred = schema_of(shards := open_split(folder, split, fold))
    manifest = inferred.manifest
    size, fit = resizing(resize, fit, manifest, folder.url)
    if (box_format := optional("box_format", box_format, parsers.one_of(*BOX_FORMATS))) and all_features:
        raise UsageError("With all_features, boxes come as the record's four lists. Leave out box_format.")
    if (dtype := optional("dtype", dtype, _pixel_type)) and not manifest.features.image:
        raise UsageError(f"dtype is that of the images, and {folder.url} is not known to hold any. Leave it out.")
    if (batch_size or 1) > 1:
        _check_batches(inferred, size, fit)
    stream = RecordStream(shards, share)
    dataset = stream.dataset(shuffle, seed)
    if drop_remainder:
        dataset = stream.in_whole_steps(dataset, batch_size or 1)
    classes = _one_hot_width(manifest, path) if optional("one_hot", one_hot, parsers.switch) else 0
    if inferred.type == EXAMPLE:
        settings = LoadSettings(size, fit, box_format or "rel_yxyx", classes, dtype)
        decoder = Decoder(manifest.features, settings, all_features)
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


def _one_hot_width(manifest: Manifest, path: PathLike) -> int:
    """The same for every split. One without labels has nothing to encode."""
    target = manifest.features.target
    if not target and manifest.features.image:
        return 0
    if not (target and target.has_one_hot()):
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


def _check_batches(inferred: InferredSchema, resize: tuple[int, int] | None, fit: str) -> None:
    if inferred.sizes_differ and (not resize or fit == "inside"):
        hint = "Choose another fit than inside" if resize else "Pass resize=224, for example"
        raise UsageError(f"The images have different sizes, so they cannot be batched. {hint}.")
    for column in () if inferred.manifest.is_opaque else inferred.manifest.features.columns:
        if (field := column.fields["value"]).tensor and (field.shape is None or None in field.shape):
            raise UsageError(
                f"The arrays in {column.key!r} have different shapes. Leave out batch_size, and use padded_batch."
            )
