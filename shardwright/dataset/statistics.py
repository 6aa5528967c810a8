"""Counts the keys, types and contents of third-party records."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

from shardwright.containers.example import ValueList, parse_example_list, parse_record
from shardwright.containers.tensor import dtype_name, parse_tensor
from shardwright.core.fields import Field, Fields, ParseSpec
from shardwright.core.tally import counter
from shardwright.images.sniff import image_format

EXAMPLE, SEQUENCE, TENSOR, UNKNOWN = "Example", "SequenceExample", "serialized tensor", "unknown"
RANKING, NESTED = "ExampleListWithContext", "ExampleInExample"
WITH_LISTS = (SEQUENCE, RANKING, NESTED)
_NESTED_KEYS = {"serialized_context", "serialized_examples"}
_EMPTY = (b"", b"\n\0", b"\x12\0", b"\n\0\x12\0")
_NOTHING = ValueList("empty", ())
ExampleValues = Mapping[str, ValueList]
_LOOKED_INTO = 200  # records whose bytes are searched for images and tensors
_MOST_KEYS = 5000
PER_OBJECT = re.compile("object|box", re.IGNORECASE)


_LABEL_KEYS = (r"labels?|class(es)?|targets?|category", r"(label|class|category)[/_]?(id|index)", "y")


def identify(record: bytes) -> tuple[str, dict[str, ValueList], dict[str, list[ValueList]]]:
    """The record's type, its features and its feature lists. A ranking record has its context, and its examples."""
    features, lists = dict[str, ValueList](), None
    with contextlib.suppress(ValueError):
        features, lists = parse_record(record)
    with contextlib.suppress(ValueError):
        if not _has_values(features) and not any((lists or {}).values()):  # as a ranking record looks, if it parses
            context, examples = parse_example_list(record)
            if any(map(_has_values, [context, *examples])):
                return RANKING, context, _by_key(examples)
        elif features.keys() == _NESTED_KEYS and all(values.kind in ("bytes", "empty") for values in features.values()):
            context = parse_record(b"".join(features["serialized_context"].items))[0]
            return NESTED, context, _by_key([parse_record(each)[0] for each in features["serialized_examples"].items])
    if features or lists or record in _EMPTY:  # a tensor's shape can pass for empty feature lists
        return EXAMPLE if lists is None else SEQUENCE, features, lists or {}
    return TENSOR if _tensor_type(record) else UNKNOWN, {}, {}


def _has_values(features: ExampleValues) -> bool:
    return any(values.kind != "empty" for values in features.values())


def _by_key(examples: list[dict[str, ValueList]]) -> dict[str, list[ValueList]]:
    keys = islice(dict.fromkeys(key for example in examples for key in example), _MOST_KEYS)
    return {key: [example.get(key, _NOTHING) for example in examples] for key in keys}


def _tensor_type(data: bytes) -> str:
    try:
        return dtype_name(parse_tensor(data)) if data.startswith(b"\x08") else ""
    except ValueError:
        return ""


def key_like(features: Mapping[str, object], *patterns: str) -> str:
    """The shortest key that ends as the earliest of the patterns does."""
    for pattern in patterns:
        if keys := [key for key in features if re.search(rf"(^|[/_])({pattern})$", key, re.IGNORECASE)]:
            return min(keys, key=lambda key: (len(key), key))
    return ""


def label_keys(types: Mapping[str, str]) -> tuple[str, str]:
    """The key of the label, and that of the text which names it. `types` are by key. Either may be empty."""
    own = {key: type for key, type in types.items() if not PER_OBJECT.search(key)}
    texts = {key: type for key, type in own.items() if type == "bytes"}
    numbers = {key: type for key, type in own.items() if key not in texts}
    # ImageNet has two classes with the text "crane", so its synsets come first.
    text = key_like(texts, "synset", r"(label|class)e?s?[/_ ]?(text|name)s?")
    return key_like(numbers, *_LABEL_KEYS) or key_like(texts, *_LABEL_KEYS) or text, text


def filename_key(features: Mapping[str, object]) -> str:
    return key_like(features, r"file_?name", r"(image|file)_?(name|path|uri)|path", r"source_id|image_id|id")


def shape_keys(features: Mapping[str, object]) -> tuple[str, ...]:
    keys = key_like(features, "height|rows"), key_like(features, "width|cols")
    return keys if all(keys) else ()


def stated_size(features: ExampleValues) -> tuple[int, ...]:
    sides = [features[key] for key in shape_keys(features)]
    return tuple(side.items[0] for side in sides) if all(s.kind == "int64" and len(s.items) == 1 for s in sides) else ()


def _content(data: bytes, size: tuple[int, ...]) -> tuple[str, int]:
    if image_format(data) not in ("", "DICOM"):  # its readers decode those bytes themselves
        return "file", 3
    if dtype := _tensor_type(data):
        return f"tensor {dtype}", 0
    for depth in (3, 1, 4) if size and min(size) > 3 else ():
        if len(data) == size[0] * size[1] * depth:
            return "raw", depth
        if len(data) == -(-size[0] * size[1] * depth // 3) * 4 and re.fullmatch(rb"[\w=-]*", data[:200]):
            return "base64", depth
    return "", 0


@dataclass
class _Key:
    kinds: Counter[str] = counter()
    lengths: Counter[int] = counter()
    contents: Counter[tuple[str, int]] = counter()
    records: int = 0  # with this feature list

    def add(self, values: ValueList) -> None:
        self.kinds[values.kind] += 1
        self.lengths[len(values.items)] += 1

    @property
    def kind(self) -> str:
        return next((kind for kind, _ in self.kinds.most_common() if kind != "empty"), "empty")

    @property
    def content(self) -> tuple[str, int]:
        found, number = max(self.contents.items(), key=lambda pair: (pair[1], pair[0]), default=(("", 0), 0))
        return found if 2 * number >= self.contents.total() else ("", 0)


class RecordStatistics:
    def __init__(self) -> None:
        self.types = Counter[str]()
        self._keys = defaultdict[str, _Key](_Key)
        self._lists = defaultdict[str, _Key](_Key)
        self._first: ExampleValues = {}

    def add(self, record: bytes) -> tuple[dict[str, ValueList], dict[str, list[ValueList]]]:
        type, features, lists = identify(record)
        self.types[type] += 1
        self._first = self._first or features
        is_looked_into = self.types.total() <= _LOOKED_INTO
        size = stated_size(features) if is_looked_into else ()
        for key, values in features.items():
            if key in self._keys or len(self._keys) < _MOST_KEYS:
                self._keys[key].add(values)
                if is_looked_into and values.kind == "bytes" and values.items:
                    self._keys[key].contents[_content(values.items[0], size)] += 1
        for key, steps in lists.items():
            if key in self._lists or len(self._lists) < _MOST_KEYS:
                self._lists[key].records += 1
                for step in steps or [_NOTHING]:
                    self._lists[key].add(step)
        return features, lists

    @property
    def type(self) -> str:
        return self.types.most_common(1)[0][0] if self.types else UNKNOWN

    @property
    def _parsed(self) -> int:
        return sum(self.types[type] for type in (EXAMPLE, *WITH_LISTS))

    def conflicts(self) -> list[str]:
        """Keys that no one parser can read, because their type changes."""
        return sorted(name for name, key in (self._keys | self._lists).items() if len(key.kinds.keys() - {"empty"}) > 1)

    def layout(self) -> ParseSpec | None:
        """Reads every record seen so far, with as many fixed lengths as that allows."""
        if self.type not in (EXAMPLE, *WITH_LISTS):
            return None

        def feature(key: _Key, is_everywhere: bool) -> Field:
            length = max(key.lengths) if is_everywhere and len(key.lengths) == 1 and max(key.lengths) else None
            is_tensor = length == 1 and len(key.contents) == 1 and key.content[0].startswith("tensor")
            return Field(key.kind, length, length != 1, tensor=key.content[0].split()[1] if is_tensor else "")

        skipped = self.conflicts()
        keys = {name: key for name, key in sorted(self._keys.items()) if name not in skipped}
        schema = {name: feature(key, key.kinds.total() == self._parsed) for name, key in keys.items()}
        lists = {
            name: feature(key, key.records == self._parsed)
            for name, key in sorted(self._lists.items())
            if name not in skipped
        }
        sides = tuple(side for side in shape_keys(schema) if (schema[side].length, schema[side].type) == (1, "int64"))
        images = {
            name: content
            for name, content in self.images().items()
            if name in schema and schema[name].length == 1 and (content[0] == "file" or len(sides) == 2)
        }
        return ParseSpec(schema, lists if self.type in WITH_LISTS else None, images, sides, self.type)

    def images(self) -> dict[str, tuple[str, int]]:
        return {name: key.content for name, key in self._keys.items() if key.content[1]}

    def usual_schema(self) -> tuple[Fields, dict[str, str]]:
        """What most records hold, and the types of their feature lists. The others are the ones to name."""
        schema = {}
        for name, key in self._keys.items():
            if 2 * key.kinds.total() + (name in self._first) > self._parsed:
                length, agreeing = key.lengths.most_common(1)[0]
                is_fixed = length and agreeing >= 4 and key.lengths.total() - agreeing <= max(1, agreeing // 50)
                schema[name] = Field(key.kind, length if is_fixed and not PER_OBJECT.search(name) else None)
        return schema, {name: key.kind for name, key in self._lists.items()}
