"""What the files beside TFRecords say of them: a manifest of ours, or TFDS's lists of labels."""

import json
import posixpath
from typing import Any, NamedTuple

from shardwright.model.errors import DamageError
from shardwright.model.output_names import MANIFEST
from shardwright.model.schema import PLACEHOLDER
from shardwright.model.text import as_text
from shardwright.sources.contents import Contents
from shardwright.storage.archives.zip_data import read_member


class Ours(NamedTuple):
    keys: dict[str, str]  # by role
    label_type: str
    classes: dict[int, str]
    shards: dict[str, tuple[str, int]]  # the split and the number of records, by the file's name in INPUT
    features: list[str]
    options: dict[str, Any]
    placeholders: dict[str, str]  # by unlabelled split: the key of its label -1, or ""


def _beside(contents: Contents, file: str, name: str) -> bytes | None:
    name = posixpath.join(posixpath.dirname(file), name)
    if member := contents.named(name):
        return read_member(contents.spans, member.span, contents.path(name))
    return contents.selection.root.read_if_present(name)  # a glob may leave it out


def our_dataset(contents: Contents, file: str) -> Ours | None:
    """The dataset that this file is a shard of."""
    data, folder = _beside(contents, file, MANIFEST) or b"", posixpath.dirname(file)
    if b'"written_by": "shardwright' not in data:
        return None
    try:
        manifest = json.loads(data)
        found = Ours(
            {feature["role"]: key for key, feature in manifest["features"].items() if feature["role"]},
            manifest["label_type"],
            {int(id): name for name, id in manifest["classes"].items()},
            {
                posixpath.join(folder, shard["file"]): (split, int(shard["records"]))
                for split, entry in manifest["splits"].items()
                for shard in entry["shards"]
            },
            list(manifest["features"]),
            dict(manifest["options"]),
            {
                split: "".join(key for key, each in entry.get("features", {}).items() if each["role"] == PLACEHOLDER)
                for split, entry in manifest["splits"].items()
                if entry.get("features") or entry.get("is_unlabelled")
            },
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise DamageError(
            f"{contents.path(posixpath.join(folder, MANIFEST))} is damaged. Restore it from a copy, or move it away "
            "to read the shards as anyone's."
        ) from None
    return found if file in found.shards else None


def tfds_classes(contents: Contents, file: str, key: str) -> dict[int, str]:
    data = _beside(contents, file, f"{key.replace('/', '.').replace(chr(0), '')}.labels.txt") or b""
    return dict(enumerate(filter(None, map(str.strip, as_text(data).split("\n")))))
