"""label_map.pbtxt, as the TensorFlow Object Detection API reads it."""

from collections.abc import Mapping

from google.protobuf.text_encoding import CEscape

from shardwright.model.text import name_bytes
from shardwright.targets.keys import LABEL_MAP


def label_map(class_ids: Mapping[str, int]) -> dict[str, bytes]:
    # The field is a string, so a name that is not UTF-8 has to be spelled out.
    names = {id: name_bytes(name).decode("utf-8", "backslashreplace") for name, id in class_ids.items() if id}
    items = (f'item {{\n  id: {id}\n  name: "{CEscape(name, as_utf8=True)}"\n}}\n' for id, name in names.items())
    return {LABEL_MAP: "".join(items).encode()}
