"""Chooses the columns of a Parquet or WebDataset dataset, by the conventions of their users."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from shardwright.containers.base import COLOUR16, GREY16, OTHER_PNG, RowContainer
from shardwright.containers.layout import BINARY, CLASS, JSON, PICTURE, TEXT, Array, Coordinates, Layout, Plain, escaped
from shardwright.core.errors import UsageError
from shardwright.core.text import as_text, count
from shardwright.dataset.survey import EXTENSIONS, MOST_KEYS, OBJECTS, Expected, Survey
from shardwright.features import keys
from shardwright.features.columns import GROUP_KEYS
from shardwright.features.image import IMAGE_KEYS
from shardwright.features.labels import LABEL_KEYS
from shardwright.features.schema import IMAGE, Features
from shardwright.features.texts import JsonText, Text

AnyColumn = Plain | Coordinates | Array
MOST_NAMED_IDS = 1_000_000
_NAMES = {key: role for table in (*IMAGE_KEYS.values(), *LABEL_KEYS.values()) for role, key in table.items()} | {
    keys.CLASS_MASK: "mask",
    keys.CLASS_MASK_FORMAT: "mask_format",
    keys.CAPTION: "captions",
    GROUP_KEYS[1]: GROUP_KEYS[0],
}
_OBJECT_NAMES = {
    keys.CLASS_ID: "category",
    keys.CLASS_TEXT: "name",
    keys.IS_CROWD: "iscrowd",
    keys.POINT_TEXT: "keypoint_names",
    keys.POINT_COUNT: "num_keypoints",
}
_PICTURES = {*EXTENSIONS.values(), GREY16, COLOUR16, OTHER_PNG}
_OTHER_FORMATS = "Use --format tfrecord or arrayrecord."


def plan_layout(survey: Survey, expected: Expected, container: RowContainer) -> Layout:
    """Raises UsageError for records that no columns can hold."""
    if survey.others:
        raise UsageError(
            f"{count(survey.others, 'record is', 'records are')} no tf.train.Example, and only those can be stored as "
            f"columns. {_OTHER_FORMATS}"
        )
    fields = survey.fields.schema()
    if survey.has_too_many_keys or not 0 < len(fields) <= MOST_KEYS:
        raise UsageError(f"Records need 1 to {MOST_KEYS:,} different keys to be stored as columns. {_OTHER_FORMATS}")
    kinds = {key: fields[key].type for key in (*survey.key_orders[0], *fields)}
    for key in kinds.keys() & expected.features.fields.keys() - {
        key for key, kind in survey.fields.kinds if kind != "empty"
    }:
        kinds[key] = expected.features.fields[key].type.replace("empty", "int64")
    columns = _Planner(survey, expected, container, kinds).columns()
    return Layout(tuple(_with_unique_names(columns)), kinds, bool(survey.rewritten))


def check_orientations(survey: Survey) -> None:
    if survey.turned:
        raise UsageError(
            f"{count(survey.turned, 'image has', 'images have')} an EXIF orientation. Hugging Face would turn the "
            "picture and leave its annotations as they are. Use shardwright build with the same arguments, which "
            "turns both."
        )


class _Planner:
    def __init__(self, survey: Survey, expected: Expected, container: RowContainer, kinds: dict[str, str]) -> None:
        self._survey, self._expected, self._kinds = survey, expected, kinds
        self._decodes_to_rgb = container.decodes_to_rgb
        self._misread = survey.misread_images(expected, container.misread_pngs)
        self._contents, self._lengths = defaultdict[str, set[str]](set), defaultdict[str, set[int]](set)
        for key, content in survey.contents:
            self._contents[key].add(content)
        for key, length in survey.fields.lengths:
            self._lengths[key].add(length)
        own = Features() if expected.is_inferred else expected.features
        self._images = {each.keys["image"]: each for each in own.images.values()}
        self._target_kinds = {key: each.kind for each in own.targets_by_name.values() for key in each.keys.values()}
        self._of_lines = {each.keys[keys.CAPTION] for each in own.captions if each.are_lines}
        self._own_keys = own.own_keys

    def columns(self) -> list[AnyColumn]:
        features = self._expected.features
        plain = {key: self._plain(key) for key in dict.fromkeys((*features.fields, *self._kinds)) if key in self._kinds}
        special: dict[str, list[AnyColumn]] = self._objects(plain)
        for array in filter(None, map(self._array, self._expected.arrays())):
            key = array.keys[0]
            special[key] = [replace(array, name=plain[key].name)]
            if array.is_compressed:
                special[key].append(Plain(name=f"{plain[key].name}_encoded", keys=(key,), type=BINARY))
        labels = (key for key in self._expected.class_keys() if key in plain and not plain[key].depth)
        main = [features.key_of(IMAGE, "image"), next(labels, "")]
        main += [each.keys[keys.CAPTION] for each in features.targets if keys.CAPTION in each.keys]
        texts = [key for key, kind in self._target_kinds.items() if kind == Text.kind]
        if len(texts) == 1 and not main[2:]:  # of several, none is the image's text
            main += texts
        columns = [
            replace(column, is_main=True) if key in main and not at else column
            for key in plain
            for at, column in enumerate(special.get(key, [plain[key]]))
        ]
        return sorted(columns, key=lambda each: (not (each.is_main and each.keys[0] == main[0]), not each.group))

    def _plain(self, key: str) -> Plain:
        kind, found = self._kinds[key], self._contents[key]
        settings: dict[str, Any] = {"type": "float32" if kind == "float" else kind}
        if found and found <= _PICTURES:
            formats = sorted({each if each in EXTENSIONS.values() else "png" for each in found})
            settings = {"type": PICTURE, "formats": tuple(formats)}
            if (image := self._images.get(key)) and not image.is_deep:  # a kept file may be grey, or have a palette
                settings |= {"mode": "L" if image.shape[-1] == 1 else "RGB", "is_decoded": key not in self._misread}
            else:
                settings["is_decoded"] = not (COLOUR16 in found or (GREY16 in found and self._decodes_to_rgb))
        elif self._target_kinds.get(key) == JsonText.kind:
            settings = {"type": JSON}
        elif kind == "bytes":
            is_text = found <= {TEXT} or (key in self._own_keys and key not in self._images)
            settings = {"type": TEXT, "is_escaped": bool(found - {TEXT})} if is_text else {"type": BINARY}
            if not found and key.endswith(keys.INSTANCE_MASK):  # no record has an object
                settings = {"type": PICTURE}
        elif names := _names_by_id(self._classes(key), 0):
            settings = {"type": CLASS, "names": names}
        depth = int(key in self._expected.lists or self._lengths[key] != {1})
        name = _NAMES[key] if key in _NAMES and _NAMES[key] not in self._kinds else key
        return Plain(name=name, keys=(key,), depth=depth, are_lines=key in self._of_lines, **settings)

    def _classes(self, key: str) -> dict[int, str]:
        return class_names(key, self._survey, self._expected)

    def _objects(self, plain: Mapping[str, Plain]) -> dict[str, list[AnyColumn]]:
        """By key. Boxes that cannot be given in pixels stay as they are stored, and so does all that goes with them."""
        fitting = [each for each in self._expected.coordinates() if each.keys[0] not in self._survey.misfits]
        target = self._expected.features.target
        if not (target and fitting and fitting[0].name == "bbox"):
            return {}
        columns = dict[str, list[AnyColumn]]()
        for role, key in target.keys.items():
            if key not in plain:
                continue
            name = _OBJECT_NAMES.get(key, key.removeprefix("image/object/").replace("/", "_"))
            column = replace(plain[key], name=name, group=OBJECTS, depth=1)
            if role == keys.POINT_TEXT and not self._expected.is_inferred:
                column = replace(column, depth=2, one_list_for=fitting[0].keys[0])
            if column.type == CLASS and min(classes := self._classes(key)) > 0:
                column = replace(column, first_id=1, names=_names_by_id(classes, 1))
            columns[key] = [column]
        return columns | {key: [each] if key == each.keys[0] else [] for each in fitting for key in each.keys}

    def _array(self, array: Array) -> Array | None:
        key, sides = array.keys[0], defaultdict[tuple[int, int], set[int]](set)
        for of, rank, axis, length in self._survey.sides:
            if of == key:
                sides[rank, axis].add(length)
        if key in self._survey.misfits or len({rank for rank, _ in sides}) != 1 or len(sides) > 5:
            return None
        shape = tuple(min(found) if len(found) == 1 else None for _, found in sorted(sides.items()))
        if any(0 in found for found in sides.values()) and not all(shape[1:]):
            return None  # empty lists would not tell the other sides
        is_read_exactly = array.encoding == "png" and (array.type == "uint8" or shape[-1] == 1)
        return None if is_read_exactly and not self._decodes_to_rgb else replace(array, shape=shape, depth=len(shape))


def class_names(key: str, survey: Survey, expected: Expected) -> dict[int, str]:
    """By id. Third-party records have names if each id has one text of its own."""
    if not (target := expected.class_keys().get(key)) or key in survey.misfits:
        return {}
    if not expected.is_inferred:
        return {id: name for name, id in target.classes.items()}
    pairs = [(id, as_text(text)) for of, id, text in survey.names if of == key and (id, text) != (-1, b"")]
    is_named = all(id >= 0 and text for id, text in pairs) and len(dict(pairs)) == len(pairs)
    if not is_named:
        return {}
    repeated = {text for text, ids in Counter(text for _, text in pairs).items() if ids > 1}
    return {id: f"{text} ({id})" if text in repeated else text for id, text in sorted(pairs)}


def _names_by_id(classes: Mapping[int, str], first: int) -> tuple[str, ...]:
    """A ClassLabel has a name for every id up to the highest."""
    if not 0 <= max(classes, default=-1) < MOST_NAMED_IDS:
        return ()
    return tuple(escaped(classes.get(id, f"(unused id {id})")) for id in range(first, max(classes) + 1))


def _with_unique_names(columns: list[AnyColumn]) -> Iterator[AnyColumn]:
    taken = {("", each.group) for each in columns} | {("", "_type")}  # which `datasets` reserves
    for column in columns:
        while (column.group, column.name) in taken or not column.name:
            column = replace(column, name=f"{column.name}_")
        taken.add((column.group, column.name))
        yield column
