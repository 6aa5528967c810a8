"""Decodes with TensorFlow itself, since that is what training will use."""

import contextlib
import functools
import os
import re
import threading
from collections.abc import Iterator
from typing import Any

from shardwright.core.errors import UsageError


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """TensorFlow and its C libraries write straight to the standard error, which all threads share."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    saved, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(nowhere)


@functools.cache
def _tensorflow() -> Any:
    try:
        import tensorflow
    except ImportError:
        raise UsageError("Decoding the images takes TensorFlow. Install it, or verify with --quick.") from None
    return tensorflow


def decoded_shape(data: bytes, is_tensor: bool, channels: int) -> tuple[int, ...]:
    """Raises ValueError with TensorFlow's complaint."""
    with quietly():
        tf = _tensorflow()
        try:
            with tf.device("/cpu:0"):
                if is_tensor:
                    return tuple(tf.io.parse_tensor(data, tf.float32).shape)
                return tuple(tf.raw_ops.DecodeImage(contents=data, channels=channels, expand_animations=False).shape)
        except tf.errors.OpError as error:
            complaint = re.sub(r"\{\{.*?\}\}|\[Op:.*", "", error.message.partition("\n")[0])
            raise ValueError(f"TensorFlow cannot decode the image ({complaint.strip()[:200]})") from None
