"""Reads the image, its name, its label and its boxes from a record."""

import base64
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shardwright.containers.tensor import parse_tensor
from shardwright.core.errors import Candidate, UsageError
from shardwright.core.fields import Fields
from shardwright.core.listing import LabelNotes
from shardwright.core.names import class_name
from shardwright.core.rejects import Reason, Reject
from shardwright.core.text import as_text
from shardwright.core.values import LABEL, Declarations, NamedTarget, Value
from shardwright.core.vocabulary import is_mask_column
from shardwright.dataset.groups import group_of
from shardwright.dataset.image_keys import image_keys, likeliest_pictures, tensor_image
from shardwright.dataset.statistics import (
    ExampleValues,
    RecordStatistics,
    filename_key,
    label_keys,
    stated_size,
)
from shardwright.features.image import ImageFeature
from shardwright.features.keys import BOX, CAPTION, CLASS_MASK, CLASS_MASK_FORMAT, IGNORE, LIST_TYPES
from shardwright.features.labels import LABEL_KEYS, LabelFeature, Number
from shardwright.features.masks import StoredMasks
from shardwright.features.schema import GROUP, IMAGE, Features
from shardwright.options.build import BuildOptions
from shardwright.sources.contents import InputContents
from shardwright.sources.pixels import PixelLayout, with_range
from shardwright.sources.record_values import TARGET_KEYS, RecordAnnotations
from shardwright.sources.rows import NO_LABEL, image_column, takes_own_labels
from shardwright.storage.archives.zip_data import read_member

_ANNOTATION_KEYS = frozenset((*(key for each in LIST_TYPES.values() for key in each), CLASS_MASK, CLASS_MASK_FORMAT))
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
    annotations: RecordAnnotations | None = None
    carried: Fields = field(default_factory=dict)  # the further columns of our own records
    targets: tuple[NamedTarget, ...] = ()  # of our own records, where they have names
    # The paired images, and a deep first one, by key. None stands for a third party's image file.
    images: dict[str, ImageFeature | None] = field(default_factory=dict)
    groups: tuple[str, ...] = ()  # the first that has a value gives the record's group
    ids: dict[str, int] = field(default_factory=dict)  # as the records pair them with names

    def name(self, features: ExampleValues) -> str:
        items = features[self.filename].items if self.filename in features else ()
        return "" if not items else as_text(items[0]) if isinstance(items[0], bytes) else str(items[0])

    def group(self, features: ExampleValues) -> str:
        return group_of(features, self.groups)

    def values(self, features: ExampleValues) -> dict[str, Any]:
        """Raises Reject."""
        values: dict[str, Any] = {NO_LABEL: Value()} if self.is_unlabelled else {}
        for key, (kind, items) in features.items():
            if key != self.image and key not in self.passed_over and key not in self.implied:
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

    def file_of(self, key: str, features: ExampleValues) -> bytes:
        """One of `images`, as an image file that holds its values exactly. Raises Reject."""
        feature = self.images[key]
        if feature is None:
            return _one_image(features, key)
        try:
            values = {role: features[own].items for role, own in feature.keys.items()}
            return feature.stored(values).as_file()
        except (KeyError, ValueError) as error:
            raise Reject(Reason.DAMAGED, f"its {key!r} cannot be read ({error})") from None

    def picture(self, features: ExampleValues) -> tuple[bytes, str]:
        """The bytes, and their layout if they are bare pixels. Raises Reject."""
        data = _one_image(features, self.image)
        if self.image in self.images:
            return self.file_of(self.image, features), ""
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
            return data, str(PixelLayout("u1", height, width, depth))
        except (ValueError, ZeroDivisionError):
            raise Reject(Reason.DAMAGED, "its pixels do not fit its shape") from None

    def notes(self) -> Iterator[LabelNotes]:
        """Once all records have been read."""
        declared, ids = (own.declared(), own.ids) if (own := self.annotations) else (Declarations(), self.ids)
        inferred = (("Labels", f"{', '.join(own.targets)} in the records"),) if own else ()
        yield LabelNotes(inferred, declared=declared, classes=tuple(sorted(ids.items())))


def _one_image(features: ExampleValues, key: str) -> bytes:
    found = features.get(key)
    if not found or found.kind != "bytes" or len(found.items) != 1:
        raise Reject(Reason.UNREADABLE_ROW, f"it does not have one image under {key!r}")
    return bytes(found.items[0])


def _two_ids(name: str, one: int, other: int, key: str) -> UsageError:
    return UsageError(
        f"The records give the class {name!r} the ids {one} and {other}.",
        Candidate("to go by the ids", label_column=key),
    )


def _tensor_layout(array: Any) -> PixelLayout:
    shape = (*array.shape, 1) if array.ndim == 2 else array.shape
    if len(shape) != 3 or shape[2] not in (1, 3, 4) or min(shape[:2]) < 1 or array.dtype.kind not in "uif":
        raise ValueError
    return PixelLayout(array.dtype.str, *shape)


def _tensor_images(key: str, sample: Sequence[ExampleValues]) -> list[Any]:
    arrays = (tensor_image(features, key) for features in sample)
    return [array for array in arrays if array is not None]


def _storages(
    statistics: RecordStatistics, sample: Sequence[ExampleValues], kinds: Mapping[str, str], own: Mapping[str, str]
) -> dict[str, str]:
    """How each key that holds images stores them. `own` are the keys of our own image, by role."""
    storages = {key: stored.storage for key, stored in image_keys(statistics, sample).items()}
    if not storages:  # a build needs an image, so a tensor of any name will do
        storages = {key: "tensor" for key in kinds if kinds[key] == "bytes" and _tensor_images(key, sample[:3])}
    if "image" in own:
        format = sample[0][own["format"]].items[0].decode().lower() if own["format"] in sample[0] else ""
        storages[own["image"]] = format if format in ("raw", "tensor") else "file"
    return storages


def find_keys(
    records: Sequence[bytes],
    file: str,
    ours: Features,
    contents: InputContents,
    options: BuildOptions,
    renamed: Collection[str] = (),
) -> RecordKeys:
    """`ours` is empty for third-party records. `renamed` are the keys that --rename gave them."""
    path, statistics = contents.path(file), RecordStatistics()
    sample = [statistics.add(record)[0] for record in records]
    kinds = {key: values.kind for features in sample for key, values in features.items() if values.kind != "empty"}
    own = ours.image.keys if ours.image else {}
    storages = _storages(statistics, sample, kinds, own)
    image = _image_key(storages, sample, kinds, own, path, options)
    named = {*options.label_names, *options.keep_columns, *filter(None, [options.group_column])}
    objects = {key for key in kinds if _PER_OBJECT.search(key)} - named
    lists = {key for features in sample for key, values in features.items() if len(values.items) != 1}
    keys = RecordKeys(
        image=image,
        storage=storages[image],
        filename=own.get("filename") or filename_key(kinds),
        lists=frozenset(lists | {key for key, each in ours.fields.items() if each.is_list}),
        passed_over=tuple(sorted((storages.keys() | objects) - {image})),
    )
    if keys.storage == "tensor":
        keys.white = 255 if "image" in own else _white(_tensor_images(image, sample), path, options)
    if ours.image:
        _take_our_label(keys, ours, named)
    else:
        _find_label(keys, {key: kinds[key] for key in kinds if key not in keys.passed_over}, file, contents, options)
    is_annotated = bool(objects) or any(BOX[0] in features for features in sample)
    if is_annotated and _wants_annotations(options) and (options.targets or not keys.label):
        _take_annotations(keys, _filled_keys(sample, ours), ours, contents, path, options)
    if ours.image and ours.image.is_deep and image == own["image"]:
        _take_deep_image(keys, ours.image, path, options)
    if ours.image and takes_own_labels(options):
        _carry_the_rest(keys, ours, renamed, named, path, options)
    elif not (ours.image or options.image_column) and takes_own_labels(options):
        _pair_further_images(keys, [key for key, storage in storages.items() if storage == "file"])
    return keys


def _image_key(
    storages: dict[str, str],
    sample: Sequence[ExampleValues],
    kinds: Mapping[str, str],
    own: Mapping[str, str],
    path: str,
    options: BuildOptions,
) -> str:
    """A key that the user names is added to `storages`."""
    if wanted := options.image_column:
        if kinds.get(wanted) == "bytes":
            storages.setdefault(wanted, "tensor" if _tensor_images(wanted, sample[:3]) else "file")
        candidates = sorted(storages)
    else:
        candidates = [own["image"]] if "image" in own else sorted(likeliest_pictures(storages))
    return image_column(candidates, sorted(kinds), path, "key", options)


def _wants_annotations(options: BuildOptions) -> bool:
    """Unless the flags ask for other labels."""
    names_a_label = options.label_column and not options.asks_for_annotations
    return takes_own_labels(options) and not (options.labels_from or names_a_label or options.wants_only_captions)


def _filled_keys(sample: Sequence[ExampleValues], ours: Features) -> set[str]:
    return {key for each in sample for key in each if len(each[key].items) or key == BOX[0] or key in ours.fields}


def _take_deep_image(keys: RecordKeys, image: ImageFeature, path: str, options: BuildOptions) -> None:
    keys.images[keys.image] = image
    if not (options.dtype or options.value_range or options.bands):
        raise UsageError(
            f"The images in {path} are {image.in_words}.", Candidate("to keep them so", dtype=image.dtype, bands="all")
        )


def _pair_further_images(keys: RecordKeys, files: Sequence[str]) -> None:
    """Further image files, such as depth maps, are kept as pairs, as those in the columns of a table are."""
    for key in files:
        if key in keys.passed_over and not (key in keys.lists or _PER_OBJECT.search(key) or is_mask_column(key)):
            keys.images[key] = None
    keys.implied |= keys.images.keys()
    keys.passed_over = tuple(key for key in keys.passed_over if key not in keys.images)


def _names(ours: Features) -> dict[int, str]:
    return {id: name for name, id in ours.classes.items()}


def _take_our_label(keys: RecordKeys, ours: Features, named: Collection[str]) -> None:
    keys.label = ours.key_of(LABEL, "label")
    keys.is_number, keys.is_unlabelled = ours.label_type == Number.kind, not ours.target
    keys.declared = {keys.label: _names(ours)} if keys.label else {NO_LABEL: {}} if keys.is_unlabelled else {}
    own = (key for name in (IMAGE, LABEL, GROUP) if name in ours for key in ours[name].keys.values())
    keys.implied = frozenset(own).difference(named, [keys.label])


def _take_annotations(
    keys: RecordKeys,
    present: Collection[str],
    ours: Features,
    contents: InputContents,
    path: str,
    options: BuildOptions,
) -> None:
    """Without --targets, all that the records have."""
    held = tuple(name for name, key in TARGET_KEYS.items() if key in present)
    wanted = options.targets or held
    is_painted = "segmentation" in wanted and "segmentation" not in held and "instances" in held
    read = [*(name for name in wanted if name != "segmentation"), "boxes", "instances"] if is_painted else wanted
    if not {"boxes", "segmentation"} & {*held}:
        raise UsageError(
            f"The annotations in {path} have neither boxes under {BOX[0]} nor a mask under {CLASS_MASK}. Pass them "
            "from Python, as docs/annotations.md shows.",
            Candidate("for the images alone", labels_from="none"),
        )
    if lacking := [name for name in read if name not in (*held, "oriented-boxes")]:
        raise UsageError(
            f"--targets {lacking[0]}: the records in {path} have only {', '.join(held)}.", Candidate(targets=None)
        )
    names = {0: "background", IGNORE: "void"} | _names(ours) if ours.classes else {}
    masks = StoredMasks(contents.spans, dict(sorted(names.items())), options.max_pixels)
    keys.annotations = RecordAnnotations(read, held if held != ("boxes",) else (), masks, options.max_pixels)
    keys.annotations.ids.update(ours.classes if "boxes" in read else {})
    keys.label_text, keys.declared = "", {} if ours.image else keys.declared
    keys.implied |= _ANNOTATION_KEYS | {CAPTION}
    keys.passed_over = tuple(key for key in keys.passed_over if key not in _ANNOTATION_KEYS)


def _carry_the_rest(
    keys: RecordKeys, ours: Features, renamed: Collection[str], named: Collection[str], path: str, options: BuildOptions
) -> None:
    """--keep-columns picks among the columns, --label-column among the labels, and --image-column among the images."""
    labels = ours.named_labels
    _take_our_targets(keys, ours, labels, renamed, named, options)
    is_picked = options.label_column or options.labels_from or options.targets
    for name, feature in ours.items():
        own = {feature.keys[role]: field for role, field in feature.fields.items()}
        if name in (IMAGE, GROUP) or feature is ours.target or feature in labels.values() or own.keys() <= keys.implied:
            continue
        if image := ours.images.get(name):
            keys.images |= {} if options.image_column else {image.keys["image"]: image}
            keys.implied |= own.keys() - named
        elif feature not in ours.targets and not feature.is_spatial:
            keys.carried |= {key: field for key, field in own.items() if key not in named and not options.keep_columns}
        elif not is_picked:
            raise UsageError(
                f"The records in {path} have {min(own)!r}, which a build from them would lose. Build from the original "
                "files, or say what to keep with --label-column or --targets."
            )
    keys.implied |= keys.carried.keys()
    keys.passed_over = tuple(key for key in keys.passed_over if key not in keys.images)


def _take_our_targets(
    keys: RecordKeys,
    ours: Features,
    labels: Mapping[str, LabelFeature],
    renamed: Collection[str],
    named: Collection[str],
    options: BuildOptions,
) -> None:
    """Where they have names of their own."""
    has_usual_key = keys.label in (*(each["label"] for each in LABEL_KEYS.values()), *renamed)
    if ours.further_targets or (labels and not has_usual_key):
        keys.declared |= {key: {id: name for name, id in each.classes.items()} for key, each in labels.items()}
        keys.targets = tuple(NamedTarget(key, each.kind) for key, each in labels.items() if not options.labels_from)
        keys.implied |= {key for each in labels.values() for key in each.keys.values()} - {*labels, *named}


def _white(arrays: Sequence[Any], path: str, options: BuildOptions) -> int:
    if not arrays:
        return 0
    low, high = min(float(np.nanmin(each)) for each in arrays), max(float(np.nanmax(each)) for each in arrays)
    return with_range(_tensor_layout(arrays[0]), low, high, path, options).white


def _find_label(
    keys: RecordKeys, kinds: Mapping[str, str], file: str, contents: InputContents, options: BuildOptions
) -> None:
    chosen = [key for key in options.label_names if key in kinds]
    label, text = label_keys({key: kind for key, kind in kinds.items() if key != keys.image})
    keys.label = chosen[0] if chosen else label
    if not keys.label:
        return
    keys.declared = {keys.label: tfds_classes(contents, file, keys.label) if kinds[keys.label] == "int64" else {}}
    if kinds[keys.label] == "int64" and not (chosen or keys.declared[keys.label] or keys.label in keys.lists):
        keys.label_text = "" if text in keys.lists else text


def file_beside(contents: InputContents, file: str, name: str) -> bytes | None:
    name = posixpath.join(posixpath.dirname(file), name)
    if member := contents.named(name):
        return read_member(contents.spans, member.span, contents.path(name))
    return contents.selection.root.read_if_present(name)  # a glob may leave it out


def tfds_classes(contents: InputContents, file: str, key: str) -> dict[int, str]:
    data = file_beside(contents, file, f"{key.replace('/', '.').replace(chr(0), '')}.labels.txt") or b""
    return dict(enumerate(filter(None, map(str.strip, as_text(data).split("\n")))))
