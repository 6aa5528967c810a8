"""Labels in the names of the files themselves."""

import re

from shardwright.core.filenames import extension
from shardwright.core.listing import File, ListingItem, Row, as_row
from shardwright.core.names import class_name
from shardwright.core.values import LABEL
from shardwright.features.labels import RawLabel
from shardwright.options.labels import LabelOptions

_TRAILING_NUMBER = re.compile(r"[ ._-]*(\([0-9]+\)|[0-9]+)$")


def label_from_filename(name: str) -> str:
    stem = name.rpartition("/")[2]
    stem = stem.rpartition(".")[0] if extension(stem)[:1].isalpha() else stem
    return class_name(_TRAILING_NUMBER.sub("", stem))


def label_from_pattern(name: str, pattern: str) -> str:
    found = re.search(pattern, name.rpartition("/")[2]) or re.search(pattern, name)
    return class_name(found[1] or "") if found else ""


def with_name_label(item: ListingItem, options: LabelOptions) -> ListingItem:
    if not isinstance(item, File | Row):
        return item
    pattern = options.label_pattern
    label = label_from_pattern(item.name, pattern) if pattern else label_from_filename(item.name)
    return as_row(item).with_columns({LABEL: RawLabel(label)})
