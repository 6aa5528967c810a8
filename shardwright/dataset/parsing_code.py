"""Plain TensorFlow code that parses a set of files, for `inspect` and the report."""

from collections.abc import Sequence

from shardwright.dataset.manifest import Manifest
from shardwright.model.layout import Layout
from shardwright.model.schema import Feature, Schema, keys_by_role

_DTYPES = {"bytes": "tf.string", "float": "tf.float32", "int64": "tf.int64", "empty": "tf.int64"}


def layout_of(manifest: Manifest) -> Layout:
    keys = keys_by_role(manifest.features)
    if not manifest.image_shape or manifest.encoding == "tensor":
        return Layout(manifest.features)
    stored = "raw" if manifest.encoding == "raw" else "file"
    images = {keys["image"]: (stored, manifest.image_shape[2] or 3)}
    return Layout(manifest.features, None, images, (keys["height"], keys["width"]))


def _spec(feature: Feature, fixed: str) -> str:
    if feature.length is None:
        return f"tf.io.RaggedFeature({_DTYPES[feature.type]})"
    shape = [feature.length] if feature.is_list or feature.length != 1 else []
    return f"tf.io.{fixed}({shape}, {_DTYPES[feature.type]})"


def _specs(name: str, schema: Schema, fixed: str) -> list[str]:
    return [
        f"{name} = {{",
        *(f"    {key!r}: {_spec(feature, fixed)}," for key, feature in schema.items()),
        "}",
    ]


def _decoding(layout: Layout) -> list[str]:
    lines = []
    for key, feature in layout.schema.items():
        value = f"example[{key!r}]"
        stored, depth = layout.images.get(key, ("", 0))
        if feature.tensor:
            lines.append(f"{value} = tf.io.parse_tensor({value}, tf.{feature.tensor})")
        elif stored == "file":
            lines.append(f"{value} = tf.io.decode_image({value}, channels={depth}, expand_animations=False)")
        elif stored:
            pixels = f"tf.io.decode_base64({value})" if stored == "base64" else value
            shape = ", ".join([*(f"example[{side!r}]" for side in layout.shape_keys), str(depth)])
            lines.append(f"{value} = tf.reshape(tf.io.decode_raw({pixels}, tf.uint8), [{shape}])")
    return lines


def parsing_code(files: str | Sequence[str], compression: str, layout: Layout | None) -> str:
    """`files` is a glob or a list of paths. Without a layout, the records stay bytes."""
    listing = f"tf.io.gfile.glob({files!r})" if isinstance(files, str) else repr(list(files))
    how = "" if compression == "none" else f", compression_type={compression.upper()!r}"
    dataset = f"dataset = tf.data.TFRecordDataset(files{how})"
    lines = ["import tensorflow as tf", "", f"files = {listing}"]
    if layout is None:
        return "\n".join([*lines, dataset])
    lines += _specs("features", layout.schema, "FixedLenFeature")
    parse = ["example = tf.io.parse_single_example(record, features)"]
    if layout.lists is not None:
        lines += _specs("sequences", layout.lists, "FixedLenSequenceFeature")
        parse = ["example, steps = tf.io.parse_single_sequence_example(record, features, sequences)"]
    body = [*parse, *_decoding(layout), "return example" if layout.lists is None else "return example, steps"]
    lines += ["", "def parse(record):", *(f"    {line}" for line in body), ""]
    return "\n".join([*lines, f"{dataset}.map(parse, tf.data.AUTOTUNE)"])
