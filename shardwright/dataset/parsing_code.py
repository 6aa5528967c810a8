"""Plain TensorFlow code that parses a set of files, for `inspect` and the report."""

from collections.abc import Sequence

from shardwright.core.fields import Field, Fields, ParseSpec
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.statistics import NESTED, RANKING

# Plain TensorFlow has no ExampleListWithContext, but these two of its messages have the same fields on the wire.
_UNPACKING = {
    RANKING: [
        "_, (items,) = tf.io.decode_proto(record, 'tensorflow.BytesList', ['value'], [tf.string])",
        "_, (context,) = tf.io.decode_proto(record, 'tensorflow.SequenceExample', ['feature_lists'], [tf.string])",
    ],
    NESTED: [
        "keys = ['serialized_context', 'serialized_examples']",
        "outer = tf.io.parse_single_example(record, {key: tf.io.RaggedFeature(tf.string) for key in keys})",
        "context, items = outer[keys[0]], outer[keys[1]]",
    ],
}
_DTYPES = {"bytes": "tf.string", "float": "tf.float32", "int64": "tf.int64", "empty": "tf.int64"}


def layout_of(manifest: Manifest) -> ParseSpec:
    features = manifest.features
    if not (main := features.image):
        return ParseSpec(features.fields)
    images = {each.keys["image"]: each for each in features.images.values()}
    sides = {key: tuple(each.keys[side] for side in ("height", "width")) for key, each in images.items()}
    return ParseSpec(
        features.fields,
        None,
        {key: (e.encoding if e.encoding in ("raw", "zlib") else "file", e.shape[2] or 3) for key, e in images.items()},
        sides[main.keys["image"]],
        image_types={key: (each.dtype, sides[key]) for key, each in images.items()},
    )


def _spec(feature: Field, fixed: str) -> str:
    if feature.length is None:
        return f"tf.io.RaggedFeature({_DTYPES[feature.type]})"
    shape = [feature.length] if feature.is_list or feature.length != 1 else []
    return f"tf.io.{fixed}({shape}, {_DTYPES[feature.type]})"


def _specs(name: str, schema: Fields, fixed: str) -> list[str]:
    return [
        f"{name} = {{",
        *(f"    {key!r}: {_spec(feature, fixed)}," for key, feature in schema.items()),
        "}",
    ]


def _decoding(layout: ParseSpec) -> list[str]:
    lines = []
    for key, feature in layout.schema.items():
        value = f"example[{key!r}]"
        stored, depth = layout.images.get(key, ("", 0))
        dtype, sides = layout.image_types.get(key, ("uint8", layout.shape_keys))
        if feature.tensor:
            lines.append(f"{value} = tf.io.parse_tensor({value}, tf.{feature.tensor})")
        elif stored == "file" and dtype != "uint8":
            lines.append(f"{value} = tf.io.decode_png({value}, channels={depth}, dtype=tf.{dtype})")
        elif stored == "file":
            lines.append(f"{value} = tf.io.decode_image({value}, channels={depth}, expand_animations=False)")
        elif stored:
            unpacked = {"base64": f"tf.io.decode_base64({value})", "zlib": f"tf.io.decode_compressed({value}, 'ZLIB')"}
            shape = ", ".join([*(f"example[{side!r}]" for side in sides), str(depth)])
            lines.append(
                f"{value} = tf.reshape(tf.io.decode_raw({unpacked.get(stored, value)}, tf.{dtype}), [{shape}])"
            )
    return lines


def parser_code(layout: ParseSpec) -> list[str]:
    """The lines that define `parse(record)`. A parser cannot be asked for no features."""
    lines = _specs("features", layout.schema, "FixedLenFeature")
    if layout.lists is None:
        body = ["example = tf.io.parse_single_example(record, features)" if layout.schema else "example = {}"]
    elif layout.type in _UNPACKING:
        lines += _specs("item_features", layout.lists, "FixedLenFeature")
        context = "tf.io.parse_single_example(tf.strings.reduce_join(context), features)" if layout.schema else "{}"
        items = "tf.io.parse_example(items, item_features)" if layout.lists else "{}"
        body = [*_UNPACKING[layout.type], f"example = {context}", f"items = {items}"]
    else:
        lines += _specs("sequences", layout.lists, "FixedLenSequenceFeature")
        body = ["example, steps = tf.io.parse_single_sequence_example(record, features, sequences)"]
    second = "" if layout.lists is None else ", items" if layout.type in _UNPACKING else ", steps"
    body += [*_decoding(layout), f"return example{second}"]
    return [*lines, "", "def parse(record):", *(f"    {line}" for line in body), ""]


def parsing_code(files: str | Sequence[str], compression: str, layout: ParseSpec | None) -> str:
    """`files` is a glob or a list of paths. Without a layout, the records stay bytes."""
    listing = f"sorted(tf.io.gfile.glob({files!r}))" if isinstance(files, str) else repr(list(files))
    how = "" if compression == "none" else f", compression_type={compression.upper()!r}"
    dataset = f"dataset = tf.data.TFRecordDataset(files{how})"
    lines = ["import tensorflow as tf", "", f"files = {listing}"]
    if layout is None:
        return "\n".join([*lines, dataset])
    return "\n".join([*lines, *parser_code(layout), f"{dataset}.map(parse, tf.data.AUTOTUNE)"])
