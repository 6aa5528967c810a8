"""TensorFlow's Example, SequenceExample, ExampleListWithContext and TensorProto messages, without TensorFlow.

A private descriptor pool keeps them from clashing with TensorFlow's own in one process. Maps are declared as
the repeated entries that they are on the wire, so that we, not the protobuf runtime, decide their order.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "bytes": _Field.TYPE_BYTES,
    "float": _Field.TYPE_FLOAT,
    "int32": _Field.TYPE_INT32,
    "int64": _Field.TYPE_INT64,
    "string": _Field.TYPE_STRING,
}
# message -> (field number, name, type); "[]" marks a repeated field.
_MESSAGES = {
    "BytesList": [(1, "value", "bytes[]")],
    "FloatList": [(1, "value", "float[]")],
    "Int64List": [(1, "value", "int64[]")],
    "Feature": [
        (1, "bytes_list", "BytesList"),
        (2, "float_list", "FloatList"),
        (3, "int64_list", "Int64List"),
    ],
    "FeatureEntry": [(1, "key", "string"), (2, "value", "Feature")],
    "Features": [(1, "feature", "FeatureEntry[]")],
    "Example": [(1, "features", "Features")],
    "FeatureList": [(1, "feature", "Feature[]")],
    "FeatureListEntry": [(1, "key", "string"), (2, "value", "FeatureList")],
    "FeatureLists": [(1, "feature_list", "FeatureListEntry[]")],
    "SequenceExample": [(1, "context", "Features"), (2, "feature_lists", "FeatureLists")],
    "ExampleList": [(1, "examples", "Example[]"), (2, "context", "Example")],
    "Dimension": [(1, "size", "int64")],
    "TensorShape": [(2, "dim", "Dimension[]")],
    "Tensor": [
        (1, "dtype", "int32"),
        (2, "tensor_shape", "TensorShape"),
        (4, "tensor_content", "bytes"),
        (8, "string_val", "bytes[]"),
    ],
}


def _make_pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="shardwright.proto", package="shardwright", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, name, declared in fields:
            kind = declared.removesuffix("[]")
            field = message.field.add(name=name, number=number, type=_SCALARS.get(kind, _Field.TYPE_MESSAGE))
            field.label = _Field.LABEL_OPTIONAL if kind == declared else _Field.LABEL_REPEATED
            if kind not in _SCALARS:
                field.type_name = f".shardwright.{kind}"
            if message_name == "Feature":
                field.oneof_index = 0
        if message_name == "Feature":
            message.oneof_decl.add(name="kind")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _make_pool()
Example: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("shardwright.Example"))
SequenceExample: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("shardwright.SequenceExample"))
ExampleList: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("shardwright.ExampleList"))
Tensor: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("shardwright.Tensor"))
