"""Which keys of anyone's records hold the image, its name and its label."""

import base64
import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shardwright.model.errors import UsageError
from shardwright.model.found import LabelNotes
from shardwright.model.names import class_name
from shardwright.model.options.build import BuildOptions
from shardwright.model.rejects import Reason, Reject
from shardwright.model.text import as_text
from shardwright.sources.arrays.pixels import Layout, with_range
from shardwright.sources.contents import Contents
from shardwright.sources.records.described import Ours, tfds_classes
from shardwright.sources.records.guess import Features, Guess, filename_key, key_like, stated_size
from shardwright.sources.rows.columns import image_column
from shardwright.sources.rows.labelled import takes_own_labels
from shardwright.targets.keys import CAPTION
from shardwright.targets.number import Number
from shardwright.tfrecord.tensor import parse_tensor

_PER_OBJECT = re.compile(r"objects?/|bbox|boxes", re.IGNORECASE)
_CARRIED = ("none", "class", "multi", "float", "captions")


@dataclass
class RecordKeys:
    image: str
    storage: str  # file, raw, base64 or tensor
    white: int  # of a tensor
    filename: str
    label: str
    label_text: str  # where the records name their class beside its id
    lists: frozenset[str]
    passed_over: tuple[str, ...]
    declared: dict[str, dict[int, str]]
    is_number: bool = False
    ids: dict[str, int] = field(default_factory=dict)  # as the records pair them with names

    def name(self, features: Features) -> str:
        items = features[self.filename].items if self.filename in features else ()
        return "" if not items else as_text(items[0]) if isinstance(items[0], bytes) else str(items[0])

    def values(self, features: Features) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, (kind, items) in features.items():
            if key != self.image and key not in self.passed_over:
                cells = [np.float32(item) for item in items] if kind == "float" else list(items)
                values[key] = cells if key in self.lists or len(cells) > 1 else cells[0] if cells else None
        if self.is_number and isinstance(number := values.get(self.label), np.floating):
            values[self.label] = Number(float(str(number)))
        if self.label_text and isinstance(text := values.get(self.label_text), bytes) and text.strip():
            if isinstance(id := values.get(self.label), int):
                name = class_name(as_text(text))
                if self.ids.setdefault(name, id) != id:
                    raise _two_ids(name, self.ids[name], id, self.label)
            values[self.label] = values.pop(self.label_text)
        elif self.label_text:
            values[self.label] = None
        return values

    def picture(self, features: Features) -> tuple[bytes, str]:
        """The bytes, and their layout if they are bare pixels. Raises Reject."""
        found = features.get(self.image)
        if not found or found.kind != "bytes" or len(found.items) != 1:
            raise Reject(Reason.UNREADABLE_ROW, f"it does not have one image under {self.image!r}")
        data = found.items[0]
        try:
            if self.storage == "file":
                return data, ""
            if self.storage == "tensor":
                array = parse_tensor(data)
                return array.tobytes(), str(_tensor_layout(array)._replace(white=self.white))
            data = base64.urlsafe_b64decode(data) if self.storage == "base64" else data
            height, width = stated_size(features)
            depth, rest = divmod(len(data), height * width)
            if rest or depth not in (1, 3, 4) or height < 0:
                raise ValueError
            return data, str(Layout("u1", height, width, depth))
        except (ValueError, ZeroDivisionError):
            raise Reject(Reason.DAMAGED, "its pixels do not fit its shape") from None

    def notes(self) -> Iterator[LabelNotes]:
        """Once all records have been read."""
        if self.ids:
            yield LabelNotes(classes=tuple(sorted(self.ids.items())))


def _two_ids(name: str, one: int, other: int, key: str) -> UsageError:
    return UsageError(
        f"The records give the class {name!r} the ids {one} and {other}. To go by the ids, give --label-column {key}."
    )


def _tensor_layout(array: Any) -> Layout:
    shape = (*array.shape, 1) if array.ndim == 2 else array.shape
    if len(shape) != 3 or shape[2] not in (1, 3, 4) or min(shape[:2]) < 1 or array.dtype.kind not in "uif":
        raise ValueError
    return Layout(array.dtype.str, *shape)


def _tensor_images(key: str, sample: Sequence[Features]) -> list[Any]:
    arrays = []
    for features in sample:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            _tensor_layout(array := parse_tensor(features[key].items[0]))
            arrays.append(array)
    return arrays


def find_keys(
    records: Sequence[bytes], file: str, ours: Ours | None, contents: Contents, options: BuildOptions
) -> RecordKeys:
    path, guess = contents.path(file), Guess()
    sample = [guess.add(record)[0] for record in records]
    kinds = {key: values.kind for features in sample for key, values in features.items() if values.kind != "empty"}
    storages = {key: storage for key, (storage, _) in guess.images().items()}
    storages |= {
        key: "tensor" for key in kinds.keys() - storages if kinds[key] == "bytes" and _tensor_images(key, sample[:3])
    }
    own = ours.keys if ours else {}
    if "image" in own:
        format = sample[0][own["format"]].items[0].decode().lower() if own["format"] in sample[0] else ""
        storages[own["image"]] = format if format in ("raw", "tensor") else "file"
    if (wanted := options.image_column) and kinds.get(wanted) == "bytes":
        storages.setdefault(wanted, "file")
    candidates = [own["image"]] if "image" in own and not wanted else sorted(storages)
    image = image_column(candidates, sorted(kinds), path, "key", options)
    objects = {key for key in kinds if _PER_OBJECT.search(key)} - {*(options.label_column or ()), *options.keep_columns}
    has_annotations = objects or (ours and ours.label_type not in _CARRIED)
    if has_annotations and takes_own_labels(options) and not (options.labels_from or options.label_column):
        _require_image_labels(kinds.keys() - objects, path, ours)
    lists = {key for features in sample for key, values in features.items() if len(values.items) != 1}
    keys = RecordKeys(
        image=image,
        storage=storages[image],
        white=0,
        filename=own.get("filename") or filename_key(kinds),
        label="",
        label_text="",
        lists=frozenset(lists | ({own["label"]} if ours and ours.label_type == "multi" else set())),
        passed_over=tuple(sorted((storages.keys() | objects) - {image})),
        declared={},
    )
    if keys.storage == "tensor":
        keys.white = 255 if "image" in own else _white(_tensor_images(image, sample), path, options)
    if "image" in own and ours:
        keys.label = own.get("label") or own.get(CAPTION, "")
        keys.is_number = ours.label_type == Number.kind
        keys.declared = {keys.label: ours.classes} if "label" in own else {}
        keys.passed_over += tuple(key for role, key in own.items() if role in ("label_text", "synset"))
    else:
        _find_label(keys, {key: kinds[key] for key in kinds if key not in keys.passed_over}, file, contents, options)
    return keys


def _white(arrays: Sequence[Any], path: str, options: BuildOptions) -> int:
    if not arrays:
        return 0
    low, high = min(float(np.nanmin(each)) for each in arrays), max(float(np.nanmax(each)) for each in arrays)
    return with_range(_tensor_layout(arrays[0]), low, high, path, options).white


def _label_key(keys: Mapping[str, object]) -> str:
    return key_like(keys, r"labels?|class(es)?|targets?|category", r"(label|class)[/_]?id")


def _require_image_labels(keys: set[str], path: str, ours: Ours | None) -> None:
    if ours or not _label_key(dict.fromkeys(keys)):
        raise UsageError(
            f"The records of {path} hold boxes or masks, which a build takes only from annotation files. Write those "
            "with shardwright extract and build from there, or give --labels-from none for the images alone."
        )


def _find_label(
    keys: RecordKeys, kinds: Mapping[str, str], file: str, contents: Contents, options: BuildOptions
) -> None:
    chosen = [key for key in options.label_column or () if key in kinds]
    keys.label = chosen[0] if chosen else _label_key({key: 0 for key in kinds if key != keys.image})
    if not keys.label:
        return
    keys.declared = {keys.label: tfds_classes(contents, file, keys.label) if kinds[keys.label] == "int64" else {}}
    if kinds[keys.label] == "int64" and not (chosen or keys.declared[keys.label] or keys.label in keys.lists):
        texts = {key: 0 for key in kinds if kinds[key] == "bytes" and key not in keys.lists}
        keys.label_text = key_like(texts, r"synset", r"(label|class)e?s?[/_ ]?(text|name)s?")
