"""NumPy arrays as `tf.io.serialize_tensor` writes them."""

import math
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from shardwright.containers.protos import Tensor
from shardwright.core.text import name_bytes

_STRING, _CONTENT_TAG = 7, b"\x22"
_CODES = {
    "float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "complex64": 8, "int64": 9,
    "bool": 10, "uint16": 17, "complex128": 18, "float16": 19, "uint32": 22, "uint64": 23,
}  # fmt: skip
_NAMES = {code: name for name, code in _CODES.items()}


def dtype_name(array: NDArray[Any]) -> str:
    """The name of the array's type in TensorFlow."""
    return "string" if array.dtype.kind in "SUOT" else array.dtype.name


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def serialize_tensor(array: NDArray[Any]) -> bytes:
    tensor = Tensor()
    tensor.tensor_shape.SetInParent()
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    if array.dtype.name in _CODES:
        tensor.dtype = _CODES[array.dtype.name]
        if array.size:  # appended by hand, since protobuf would copy the values three more times
            values = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
            return b"".join((tensor.SerializeToString(), _CONTENT_TAG, _varint(values.nbytes), values.data))
    elif dtype_name(array) == "string" and all(isinstance(value, str | bytes) for value in array.flat):
        tensor.dtype = _STRING
        tensor.string_val.extend(name_bytes(v) if isinstance(v, str) else bytes(v) for v in array.flat)
    else:
        raise ValueError(f"TensorFlow has no tensor of {array.dtype}")
    return bytes(tensor.SerializeToString())


def parse_tensor(data: bytes) -> NDArray[Any]:
    """Raises ValueError if `data` is no such tensor."""
    try:
        tensor = Tensor.FromString(data)
    except DecodeError:
        raise ValueError("not a serialized tensor") from None
    shape = [dimension.size for dimension in tensor.tensor_shape.dim]
    if min(shape, default=0) < 0 or not tensor.HasField("tensor_shape"):
        raise ValueError("a tensor without a shape")
    if tensor.dtype == _STRING and len(tensor.string_val) == math.prod(shape):
        return np.array(list(tensor.string_val), dtype=object).reshape(shape)
    if tensor.dtype not in _NAMES:
        raise ValueError("a tensor of an unknown type")
    dtype = np.dtype(_NAMES[tensor.dtype]).newbyteorder("<")
    return np.frombuffer(tensor.tensor_content, dtype).reshape(shape).copy()
