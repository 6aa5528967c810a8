"""What all the records of a dataset hold, so that one set of columns can store each of them exactly."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from shardwright.containers.base import png_kind
from shardwright.containers.example import parse_record
from shardwright.containers.field_types import FieldCounts
from shardwright.containers.layout import BINARY, TEXT, UNFIT, Array, Coordinates, Example, serialized
from shardwright.core.rejects import Reject
from shardwright.core.tally import Tally, counter, listed
from shardwright.core.text import plain_text
from shardwright.dataset.inference import infer
from shardwright.dataset.records import Record
from shardwright.dataset.statistics import PER_OBJECT, RecordStatistics
from shardwright.features.base import Target
from shardwright.features.keys import BOX, CAPTION, CLASS_ID, CORNER_X, CORNER_Y, POINT_VISIBILITY, POINT_X, POINT_Y
from shardwright.features.schema import Features
from shardwright.images import pillow
from shardwright.images.orientation import stated_orientation
from shardwright.images.sniff import image_format

EXTENSIONS = {"JPEG": "jpg", "TIFF": "tif", "JPEG2000": "jp2"} | {
    name: name.lower() for name in ("PNG", "GIF", "BMP", "WEBP", "AVIF", "PPM")
}
MOST_KEYS, _MOST_NAMES = 5000, 500_000
_COORDINATES = {"bbox": BOX, "keypoints": (POINT_X, POINT_Y, POINT_VISIBILITY), "corners": (CORNER_X, CORNER_Y)}
_ARRAY_TYPES = ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64")
OBJECTS = "objects"


class Expected(NamedTuple):
    """What the records are said to hold, or seem to."""

    features: Features
    is_inferred: bool
    lists: frozenset[str]  # keys that are lists, even if each record has one value

    @classmethod
    def of(cls, stated: Features, sample: Iterable[bytes]) -> "Expected":
        lists = {key for key, each in stated.fields.items() if each.is_list and not each.is_optional}
        if stated.image:
            return cls(stated, False, frozenset(lists))
        statistics = RecordStatistics()
        features = infer(statistics, [statistics.add(record)[0] for record in sample], is_whole=False).manifest.features
        lists |= {key for key in features.fields if PER_OBJECT.search(key) and not stated} | {CAPTION}
        return cls(features, True, frozenset(lists))

    def class_keys(self) -> dict[str, Target]:
        return {
            each.keys[role]: each
            for each in self.features.targets
            for role in ("label", CLASS_ID)
            if role in each.keys and each.fields[role].type == "int64"
        }

    def coordinates(self) -> list[Coordinates]:
        image, objects = self.features.image, self.features.objects
        if not (image and objects and {"width", "height"} <= image.keys.keys()):
            return []
        return [
            Coordinates(
                name=name,
                keys=tuple(objects.keys[role] for role in roles),
                type="float64",
                depth=2,
                group=OBJECTS,
                one_list_for=objects.keys[BOX[0]],
                size_keys=(image.keys["width"], image.keys["height"]),
            )
            for name, roles in _COORDINATES.items()
            if set(roles) <= objects.keys.keys()
        ]

    def arrays(self) -> list[Array]:
        """Tensors, and images that are no 8-bit grey or colour files."""
        found = [
            Array(name=key, keys=(key,), type=each.tensor, encoding="tensor")
            for key, each in self.features.fields.items()
            if each.tensor in _ARRAY_TYPES
        ]
        for each in self.features.images.values():
            if each.encoding in ("raw", "zlib") or (each.encoding == "png" and each.is_deep):
                key, sides = each.keys["image"], (each.keys["height"], each.keys["width"])
                found.append(
                    Array(
                        name=key,
                        keys=(key,),
                        type=each.dtype,
                        encoding=each.encoding,
                        size_keys=sides,
                        shape=each.shape,
                    )
                )
        return found


def _longest_first(keys: tuple[str, ...]) -> tuple[int, tuple[str, ...]]:
    return -len(keys), keys


@dataclass
class Survey(Tally):
    fields: FieldCounts = field(default_factory=FieldCounts)
    key_orders: list[tuple[str, ...]] = listed(keep=1, key=_longest_first)
    contents: Counter[tuple[str, str]] = counter()  # by key, and TEXT, BINARY, an extension or a kind of PNG
    sides: Counter[tuple[str, int, int, int]] = counter()  # of arrays: by key, rank, axis and length
    misfits: Counter[str] = counter()  # by the first key of an array or of coordinates that would lose something
    names: Counter[tuple[str, int, bytes]] = counter()  # in third-party records: by key, class id and text
    others: int = 0  # records that are no Examples
    has_too_many_keys: int = 0
    rewritten: int = 0
    turned: int = 0  # annotated images with an EXIF orientation

    @classmethod
    def of(cls, records: Iterable[bytes], expected: Expected, is_built: bool) -> "Survey":
        """A build serializes records as protobuf does, and may give zeros for an image that it has just checked."""
        survey, alike = cls(), Counter[tuple[tuple[str, str, int], ...]]()
        columns: list[Array | Coordinates] = [*expected.coordinates(), *expected.arrays()]
        images = expected.features.images.values() if is_built else ()
        format_keys = {each.keys["image"]: each.keys["format"] for each in images}
        for record in records:
            try:
                example, lists = parse_record(record)
            except ValueError:
                example, lists = {}, {}
            if lists is not None:
                survey.others += 1
                continue
            alike[tuple([(key, kind, len(items)) for key, (kind, items) in example.items()])] += 1
            survey.rewritten += not is_built and serialized(example) != record
            survey._add_contents(example, format_keys)
            for column in columns:
                survey._try(column, example)
            if expected.is_inferred:
                survey._add_third_party(Record(example, expected.features), expected)
        for keys, number in alike.items():
            survey.fields.add_alike(keys, number)
        survey.key_orders = [tuple(key for key, *_ in keys) for keys in alike]
        if len(survey.fields.kinds) > 2 * MOST_KEYS:  # they will be refused, and must not fill the memory first
            return cls(others=survey.others, has_too_many_keys=1)
        return survey.trimmed()

    def to_json(self) -> dict[str, Any]:
        """Of a build's records. The other fields are for third parties' records."""
        counters = self.fields.kinds, self.fields.lengths, self.contents, self.sides
        return {
            "records": self.fields.records,
            "key_orders": self.key_orders,
            "counters": [list(each.items()) for each in counters],
            "misfits": self.misfits,
            "has_too_many_keys": self.has_too_many_keys,
        }

    @classmethod
    def from_json(cls, noted: Mapping[str, Any]) -> "Survey":
        kinds, lengths, contents, sides = (
            Counter[Any]({tuple(key): number for key, number in each}) for each in noted["counters"]
        )
        fields, orders = FieldCounts(noted["records"], kinds, lengths), list(map(tuple, noted["key_orders"]))
        return cls(
            fields, orders, contents, sides, Counter(noted["misfits"]), has_too_many_keys=noted["has_too_many_keys"]
        )

    def misread_images(self, expected: Expected, misread_pngs: Collection[str]) -> Counter[str]:
        """By key, the 8-bit pictures of our own that were kept for TensorFlow, and other readers would get wrong."""
        own = (each for each in expected.features.images.values() if not each.is_deep)
        keys = () if expected.is_inferred else [each.keys["image"] for each in own if each.encoding == "original"]
        return +Counter({key: sum(self.contents[key, kind] for kind in misread_pngs) for key in keys})

    def _add_contents(self, example: Example, format_keys: dict[str, str]) -> None:
        for key, (kind, items) in example.items():
            for data in items[:] if kind == "bytes" else ():
                if key in format_keys and data[:1] == b"\0":
                    content = EXTENSIONS.get(plain_text(example[format_keys[key]].items[0]).upper(), BINARY)
                else:
                    content = _content(data)
                self.contents[key, content] += 1

    def _try(self, column: Array | Coordinates, example: Example) -> None:
        if not (stored := {key: list(example[key].items) for key in column.keys if key in example}):
            return
        with contextlib.suppress(*UNFIT), np.errstate(all="ignore"):
            if isinstance(column, Array):
                shape = column.shape_in(example)
                self.sides.update((column.keys[0], len(shape), *side) for side in enumerate(shape))
                if column.is_compressed or column.values(column.cell(example), {}) == stored:
                    return
            else:
                sizes = {key: example[key].items for key in column.size_keys}
                if repr(column.values(column.cell(example), sizes)) == repr(stored):  # NaN equals nothing
                    return
        self.misfits[column.keys[0]] += 1

    def _add_third_party(self, record: Record, expected: Expected) -> None:
        for key, target in expected.class_keys().items() if len(self.names) <= _MOST_NAMES else ():
            ids, texts = target.stored_classes(values := record.values(target))
            texts = values.get("synset", texts) if len(texts) == len(ids) else [b""] * len(ids)
            self.names.update((key, *pair) for pair in zip(ids, texts, strict=True))
        if len(self.names) > _MOST_NAMES:
            self.misfits.update(expected.class_keys().keys())
        if not (expected.features.has_spatial_target and (image := expected.features.image)):
            return
        with contextlib.suppress(Reject, *UNFIT):  # an image that does not open is copied as it is
            stored = record.image
            with pillow.opened(stored.data, stored.format.upper()) as opened:
                self.turned += stated_orientation(opened) != 1
                if opened.size != stored.shape[1::-1] and "width" in image.keys:
                    self.misfits.update(column.keys[0] for column in expected.coordinates())


def _content(data: bytes) -> str:
    if b"\0" not in data:
        with contextlib.suppress(UnicodeError):
            data.decode()
            return TEXT
    if (format := image_format(data)) == "PNG" and len(data) > 25:
        return png_kind(data[24], data[25]) or "png"
    return EXTENSIONS.get(format, BINARY)
