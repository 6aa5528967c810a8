"""Which of a row's columns hold its label or caption, its split, and what is kept."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardwright.model.errors import UsageError
from shardwright.model.names import class_name, is_split_name
from shardwright.model.options.build import BuildOptions
from shardwright.model.target import Target
from shardwright.model.text import as_text, some_of

Values = Mapping[str, Any]
Cell = str | tuple[str, ...]
NO_LABEL = "no label"  # the column of a file which states that it has none

# Names without their case and punctuation. An earlier rank wins over a later one.
_LABEL_RANKS = (
    r"cls|labels?|class|classes|targets?|tags?|category|categories|finelabel|image(class)?label",
    r"(image)?(label|class|category)(name|text)s?",
    r"(image)?(label|class|category)(id|index|idx)|y",
)
_CAPTION_RANKS = (r"txt", r"(image)?captions?", r"text|sentences?|prompt|description|alttext")
_ABOUT_THE_FILE = re.compile(
    r"|unnamed\d+|index(level0)?|(image|img|source|file)?(id|idx|key|name|filename|path|ur[li]|sha256|md5)"
    r"|(image|original)?(height|width|depth|channels|rows|cols|format|colorspace|shape)|status|errormessage|exif"
)
_SPLIT_LIKE = ("set", "subset", "partition", "usage", "phase")
_WORDS_OF_A_SENTENCE = 5


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def may_be_label(name: str) -> bool:
    return not _ABOUT_THE_FILE.fullmatch(plain(name))


def to_cell(value: Any) -> Cell:
    """Typed values become the text that a clean CSV would hold."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bytes):
        return as_text(value).strip()
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else class_name(str(value))
    if isinstance(value, list | tuple):
        return tuple(text_of(to_cell(item)) for item in value)
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict) else str(value)


def text_of(cell: Cell) -> str:
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)


@dataclass(frozen=True)
class Columns:
    labels: tuple[str, ...]  # several are one-hot
    are_captions: bool
    split: str | None
    group: str | None
    kept: tuple[str, ...]
    is_guess: bool  # nothing calls it a label, and nobody asked for it


class ColumnFinder:
    def __init__(self, path: str, sample: Sequence[Values], options: BuildOptions) -> None:
        self._path, self._sample, self._options = path, sample, options
        self.names = list(dict.fromkeys(name for values in sample for name in values))

    def unclear(self, problem: str, way_out: str) -> UsageError:
        listed = some_of(map(repr, self.names), len(self.names), 20)
        beside = f" Beside the images it has {listed}." if listed else ""
        return UsageError(f"Cannot use {self._path}: {problem}.{beside} {way_out}.")

    def find(self, declared: Collection[str], needs_label: bool) -> Columns:
        """`declared` are the columns that the file itself calls labels. A test set needs none."""
        options = self._options
        kept = tuple(self._named(name, "--keep-columns", needs_label) or name for name in options.keep_columns)
        group = self._named(options.split_group, "--split-group", needs_label) if options.split_group else None
        labels = tuple(
            filter(None, (self._named(n, "--label-column", needs_label) for n in options.label_column or ()))
        )
        split = next((name for name in self.names if name not in labels and self._holds_splits(name)), None)
        are_captions = "captions" in options.targets
        if not options.label_column and options.labels_from != "none":
            free = [name for name in self.names if name not in (split, group)]
            labels, are_captions = self._label(free, declared, kept, needs_label)
        is_named = options.label_column or options.targets or _ranked(_LABEL_RANKS, labels) or {*labels} & {*declared}
        return Columns(labels, are_captions, split, group, kept, bool(labels and not is_named))

    def _named(self, name: str, option: str, is_needed: bool) -> str | None:
        found = [name] if name in self.names else [known for known in self.names if plain(known) == plain(name)]
        if len(found) != 1 and is_needed:
            raise self.unclear(f"it has no column named {name!r}", f"Correct {option}")
        return found[0] if len(found) == 1 else None

    def _holds_splits(self, name: str) -> bool:
        first = text_of(to_cell(self._sample[0].get(name))).lower()
        is_split = is_split_name(first) or first.endswith("test")
        return plain(name) == "split" or (plain(name) in _SPLIT_LIKE and is_split)

    def holds_sentences(self, name: str) -> bool:
        cells = (to_cell(values.get(name)) for values in self._sample)
        texts = [text for cell in cells for text in ((cell,) if isinstance(cell, str) else cell) if text]
        sentences = [text for text in texts if len(text.split()) >= _WORDS_OF_A_SENTENCE and text[0] not in "[{"]
        are_targets = any(isinstance(values.get(name), Target) for values in self._sample)
        return 2 * len(sentences) > len(texts) and not are_targets

    def _is_plain(self, name: str) -> bool:
        return not any(isinstance(values.get(name), dict) for values in self._sample)

    def _label(
        self, free: list[str], declared: Collection[str], kept: Sequence[str], is_needed: bool
    ) -> tuple[tuple[str, ...], bool]:
        free = list(filter(self._is_plain, free))
        others = [name for name in free if may_be_label(name) and name not in kept]
        captions = _ranked(_CAPTION_RANKS, free) or list(filter(self.holds_sentences, others))
        wants_captions = "captions" in self._options.targets
        stated = [name for name in free if name in declared]
        labels = _ranked(_LABEL_RANKS, stated) or stated or _ranked(_LABEL_RANKS, free)
        are_captions = wants_captions or (not labels and bool(captions) and not self._wants_classes())
        found = captions if are_captions else labels or captions or others
        if len(found) == 1 or not (found or is_needed):
            return tuple(found), are_captions
        noun = "caption" if are_captions else "label"
        if found:
            raise self.unclear(f"it is not clear which column holds the {noun}", "Say it with --label-column")
        raise self.unclear(f"it has no {noun}s", "Name their column with --label-column, or give --labels-from none")

    def _wants_classes(self) -> bool:
        return bool(self._options.label_type or self._options.classes)


def _ranked(ranks: Sequence[str], names: Sequence[str]) -> list[str]:
    return next(filter(None, ([name for name in names if re.fullmatch(rank, plain(name))] for rank in ranks)), [])


def image_column(candidates: Sequence[str], names: Sequence[str], path: str, noun: str, options: BuildOptions) -> str:
    """`candidates` are those of the names that hold images."""
    listed = some_of(map(repr, names), len(names), 20) or "none"
    if wanted := options.image_column:
        if wanted not in candidates:
            problem = f"its {noun} {wanted!r} holds no images" if wanted in names else f"it has no {noun} {wanted!r}"
            raise UsageError(f"Cannot use {path}: {problem}. Its {noun}s are {listed}. Correct --image-column.")
        return wanted
    if not candidates:
        raise UsageError(
            f"{path} holds no images: its {noun}s are {listed}. INPUT must hold the images themselves; a table of "
            "their names goes to --labels-from."
        )
    usual = [name for name in candidates if plain(name) in ("image", "img", "imageencoded", "imageraw", "imagebytes")]
    if len(found := usual or candidates) > 1:
        raise UsageError(f"{path} has images in {' and '.join(map(repr, found))}. Choose one with --image-column.")
    return found[0]
