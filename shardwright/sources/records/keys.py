"""Which keys of anyone's records hold the image, its name and its label."""

import base64
import contextlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shardwright.model.errors import UsageError
from shardwright.model.found import LabelNotes
from shardwright.model.names import class_name
from shardwright.model.options.build import BuildOptions
from shardwright.model.rejects import Reason, Reject
from shardwright.model.schema import IMAGE_ROLES
from shardwright.model.target import Declared, Target
from shardwright.model.text import as_text
from shardwright.sources.arrays.pixels import Layout, with_range
from shardwright.sources.contents import Contents
from shardwright.sources.records.boxes import BOX_KEYS, BOXES, objects_of
from shardwright.sources.records.described import Ours, tfds_classes
from shardwright.sources.records.groups import group_of
from shardwright.sources.records.guess import Features, Guess, filename_key, key_like, stated_size
from shardwright.sources.rows.columns import NO_LABEL, image_column
from shardwright.sources.rows.labelled import takes_own_labels
from shardwright.targets.keys import BOX
from shardwright.targets.number import Number
from shardwright.tfrecord.tensor import parse_tensor

_PER_OBJECT = re.compile(r"objects?/|bbox|boxes|segmentation/", re.IGNORECASE)


@dataclass
class RecordKeys:
    image: str
    storage: str  # file, raw, base64 or tensor
    filename: str
    lists: frozenset[str]
    passed_over: tuple[str, ...]
    implied: frozenset[str] = frozenset()  # keys that a new record has anew
    white: int = 0  # of a tensor
    label: str = ""
    label_text: str = ""  # where the records name their class beside its id
    declared: dict[str, dict[int, str]] = field(default_factory=dict)
    is_number: bool = False
    is_unlabelled: bool = False
    has_boxes: bool = False
    groups: tuple[str, ...] = ()  # the first that has a value gives the record's group
    ids: dict[str, int] = field(default_factory=dict)  # as the records pair them with names

    def name(self, features: Features) -> str:
        items = features[self.filename].items if self.filename in features else ()
        return "" if not items else as_text(items[0]) if isinstance(items[0], bytes) else str(items[0])

    def group(self, features: Features) -> str:
        return group_of(features, self.groups)

    def values(self, features: Features) -> dict[str, Any]:
        """Raises Reject."""
        values: dict[str, Any] = {NO_LABEL: Target()} if self.is_unlabelled else {}
        for key, (kind, items) in features.items():
            if key != self.image and key not in self.passed_over and key not in self.implied:
                cells = [np.float32(item) for item in items] if kind == "float" else list(items)
                values[key] = cells if key in self.lists or len(cells) > 1 else cells[0] if cells else None
        if self.has_boxes:
            values[BOXES] = objects_of(features, self.ids)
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
        yield LabelNotes(declared=Declared(is_annotations=self.has_boxes), classes=tuple(sorted(self.ids.items())))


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
    named = {*(options.label_column or ()), *options.keep_columns, *filter(None, [options.split_group])}
    objects = {key for key in kinds if _PER_OBJECT.search(key)} - named
    lists = {key for features in sample for key, values in features.items() if len(values.items) != 1}
    keys = RecordKeys(
        image=image,
        storage=storages[image],
        filename=own.get("filename") or filename_key(kinds),
        lists=frozenset(lists | ({own["label"]} if ours and ours.label_type == "multi" else set())),
        passed_over=tuple(sorted((storages.keys() | objects) - {image})),
    )
    if keys.storage == "tensor":
        keys.white = 255 if "image" in own else _white(_tensor_images(image, sample), path, options)
    if ours and "image" in own:
        _take_our_label(keys, ours, named)
    else:
        _find_label(keys, {key: kinds[key] for key in kinds if key not in keys.passed_over}, file, contents, options)
    is_annotated = bool(objects) or any(BOX[0] in features for features in sample)
    is_unasked = not (options.labels_from or options.label_column or options.targets == ("captions",))
    if is_annotated and is_unasked and takes_own_labels(options) and (options.targets or not keys.label):
        _take_boxes(keys, any(BOX[0] in features for features in sample), ours, path, options)
    return keys


def _take_our_label(keys: RecordKeys, ours: Ours, named: Collection[str]) -> None:
    keys.label = ours.keys.get("label", "")
    keys.is_number, keys.is_unlabelled = ours.label_type == Number.kind, ours.label_type == Target.kind
    keys.declared = {keys.label: ours.classes} if keys.label else {NO_LABEL: {}} if keys.is_unlabelled else {}
    said = (key for role, key in ours.keys.items() if role in (*IMAGE_ROLES, "label_text", "synset", "group"))
    keys.implied = frozenset(said).difference(named)


def _take_boxes(keys: RecordKeys, has_boxes: bool, ours: Ours | None, path: str, options: BuildOptions) -> None:
    if not has_boxes or options.targets not in ((), ("boxes",)):
        raise UsageError(
            f"Of the annotations in {path}, a build takes only boxes under {BOXES}/xmin and so on. For others, write "
            "them out with shardwright extract and build from there. For the images alone, give --labels-from none."
        )
    keys.has_boxes, keys.label_text, keys.declared = True, "", {BOXES: ours.classes if ours else {}}
    keys.implied |= set(BOX_KEYS)
    keys.passed_over = tuple(key for key in keys.passed_over if key not in BOX_KEYS)


def _white(arrays: Sequence[Any], path: str, options: BuildOptions) -> int:
    if not arrays:
        return 0
    low, high = min(float(np.nanmin(each)) for each in arrays), max(float(np.nanmax(each)) for each in arrays)
    return with_range(_tensor_layout(arrays[0]), low, high, path, options).white


def _label_key(keys: Mapping[str, object]) -> str:
    return key_like(keys, r"labels?|class(es)?|targets?|category", r"(label|class)[/_]?id")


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
