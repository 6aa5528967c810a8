"""Stops a build that would take the bands of an image for images: grey files of one size, as B04 beside B08."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from shardwright.core.band_names import in_natural_order
from shardwright.core.errors import Candidate, ForbiddenFileError, MissingFileError, UsageError
from shardwright.core.filenames import extension
from shardwright.core.patterns import BAND_WILDCARD, literal, named_texts
from shardwright.core.rejects import Reject
from shardwright.core.text import some_of
from shardwright.core.vocabulary import hints_at_mask
from shardwright.discovery.file_sample import CLAIMED, UNCLAIMED, FileSample, spread
from shardwright.discovery.listing_counts import ListingCounts
from shardwright.discovery.table_keys import unread_tables
from shardwright.labels.base import LabelSearch
from shardwright.labels.file_names import label_from_filename, label_from_pattern
from shardwright.labels.table import TableReader
from shardwright.labels.wildcards import texts_of_image, whole_pattern
from shardwright.sources.band_files import read_band

_COLOURS = ("red", "r", "green", "g", "blue", "b")  # as a picture has them
_NAMES = "red|green|blue|yellow|nir|swir[12]?|rededge|dapi|hoechst|[gry]fp|fitc|tritc|cy[357]|vv|vh|hh|hv"
_NUMBERED = "(?:band|ch|chan|channel)_?[0-9]{1,3}"
_IN_A_FOLDER = re.compile(rf"(?<![a-z0-9])(?:{_NAMES}|{_NUMBERED}|b[01][0-9]|b8a)(?![a-z0-9])", re.IGNORECASE)
_IN_A_FILE = re.compile(
    rf"(?<![a-z0-9])(?:{_NAMES}|[rgb]|b[0-9]{{1,2}}|b8a|c[0-9])(?![a-z0-9])|(?<![a-z])(?:{_NUMBERED}|w[0-9])(?![0-9])",
    re.IGNORECASE,
)
_SEPARATORS = re.compile("([ ._-]+)")
_MOST_TRIED, _MOST_NAMES, _MOST_LISTED, _MOST_BANDS = 4, 250, 200_000, 300
_LARGEST_READ = 300_000_000  # bytes


@dataclass(frozen=True)
class _Scene:
    """A path with holes where its band word was."""

    pieces: tuple[str, ...]
    word: str

    def file(self, word: str) -> str:
        return word.join(self.pieces)


def check_band_words(seen: ListingCounts, search: LabelSearch) -> None:
    """Raises UsageError. No file is opened unless most names have a band word."""
    images = seen.sample.named(UNCLAIMED)
    if not seen.matched or _has_keyed_table(search):  # else a row or a file of its own says that each is an image
        images += seen.sample.named(CLAIMED)
    images = [name for name in images if not hints_at_mask(name.rpartition("/")[2])]
    if BAND_WILDCARD in search.options.wildcards or not images:
        return
    some = spread(images, _MOST_NAMES)
    scenes = [scenes for name in some if (scenes := _scenes_in(name, search))]
    if 4 * len(scenes) < 3 * len(some):
        return
    tried = scenes[:: max(1, len(scenes) // _MOST_TRIED)][:_MOST_TRIED]
    for scene in tried[0]:
        if not _shape(scene.file(scene.word), search):
            return
        words = list(_siblings(scene, search))
        bands = [word for word in words if _IN_A_FILE.fullmatch(word)]
        if len(bands) > 1 and all(_has_bands(own, bands, search) for own in tried):
            _stop(scene, words, images, _tables(seen.sample, search), search)


def _has_keyed_table(search: LabelSearch) -> bool:
    return bool(search.options.input_wildcards) and any(table.keys for table in TableReader.recognise(search))


def _tables(sample: FileSample, search: LabelSearch) -> list[str]:
    """Those that may label the images. A pattern as INPUT would hide them."""
    if search.options.has_label_rule:
        return []
    return [search.source.root.real_path(name) for name in unread_tables(sample)[:2]]


def _scenes_in(name: str, search: LabelSearch) -> list[_Scene]:
    """One for each band word, the last first. A word that the user has named, or made the class, is none."""
    folder, _, own = name.rpartition("/")
    words = _IN_A_FILE.findall(own.rpartition(".")[0] or own)[::-1]
    if not search.options.has_label_rule or search.options.labels_from == "none":
        words += _IN_A_FOLDER.findall(folder)[::-1]
    named = _named_texts(name, search) if words else []
    scenes = []
    for word in (word for word in dict.fromkeys(words) if word not in named):
        around = "(?<![A-Za-z])%s(?![0-9])" if word[-1].isdigit() else "(?<![A-Za-z0-9])%s(?![A-Za-z0-9])"
        scenes.append(_Scene(tuple(re.split(around % word, name)), word))
    return scenes


def _named_texts(name: str, search: LabelSearch) -> list[str]:
    options, texts = search.options, texts_of_image(search.input_globs, name)
    label = texts.get(options.label_wildcard, "")
    if options.label_pattern:
        label = label_from_pattern(name, options.label_pattern)
    elif options.labels_from == "filename":
        label = label_from_filename(name)
    return [*texts.values(), *_SEPARATORS.split(label)]


def _siblings(scene: _Scene, search: LabelSearch) -> Iterator[str]:
    """The words that name a file in place of its own, and that one."""
    root, (folder, _, before) = search.source.root, scene.pieces[0].rpartition("/")
    after = scene.pieces[1].partition("/")[0]
    hole = re.compile(f"{re.escape(before)}([A-Za-z0-9]+|{_NUMBERED}){re.escape(after)}")
    names = (entry.name.rpartition("/")[2] for entry in islice(root.children(folder), _MOST_LISTED))
    words = islice((found[1] for name in names if (found := hole.fullmatch(name))), _MOST_BANDS)
    return (word for word in in_natural_order({scene.word, *words}) if _is_there(scene.file(word), search))


def _is_there(name: str, search: LabelSearch) -> bool:
    is_image = search.source.selection.includes(name) and search.is_image(name)
    return is_image and search.source.root.stat(name) is not None


def _has_bands(scenes: Sequence[_Scene], bands: Sequence[str], search: LabelSearch) -> bool:
    own = (scene for scene in scenes if scene.word in bands)
    return any(any(_is_there(each.file(band), search) for band in bands if band != each.word) for each in own)


def _shape(name: str, search: LabelSearch) -> tuple[tuple[int, ...], str] | None:
    """With the type of its values. None unless it is grey."""
    root = search.source.root
    with contextlib.suppress(Reject, ForbiddenFileError, MissingFileError):
        if (entry := root.stat(name)) and entry.size <= min(_LARGEST_READ, search.options.max_file_size):
            values = read_band(root.read(name), root.path(name), search.options.changed(pages="first")).values
            return values.shape, values.dtype.name
    return None


def _stop(
    scene: _Scene, words: Sequence[str], images: Sequence[str], tables: Sequence[str], search: LabelSearch
) -> None:
    """Unless the files turn out not to be grey and of one size."""
    masks = [word for word in words if hints_at_mask(word)]
    shapes = {word: shape for word in words if word not in masks and (shape := _shape(scene.file(word), search))}
    sizes = Counter(size for size, _ in shapes.values())
    size = max(sizes, key=lambda size: (sizes[size] > 1, size))
    bands = [word for word in shapes if shapes[word][0] == size]
    if sum(bool(_IN_A_FILE.fullmatch(word)) for word in bands) < 2:
        return
    types = {shapes[band][1] for band in bands}
    raise UsageError(
        f"{search.source.root.real_path(scene.file(bands[0]))} is one of {len(bands)} grey files of one size whose "
        f"names differ only in {some_of(bands, len(bands), 6)}, and other files have such names too. They may be the "
        "bands of one image.",
        *_candidates(_patterns(scene, images, search), _flags(bands, words, types, search), masks, tables, search),
    )


def _flags(bands: Sequence[str], words: Sequence[str], types: set[str], search: LabelSearch) -> dict[str, str]:
    flags, options = {}, search.options
    colours = [band for colour in _COLOURS for band in bands if band.lower() == colour]
    ordered = [*colours, *(band for band in bands if band not in colours)]
    if ordered != list(words) or isinstance(options.bands, tuple):
        flags["bands"] = ",".join(ordered)
    if types != {"uint8"} and not (options.dtype or options.value_range):
        deep = types - {"uint8"}
        flags["dtype"] = min(deep) if len(deep) == 1 else "float32"
    return flags


def _candidates(
    patterns: Sequence[str], flags: Mapping[str, str], masks: Sequence[str], tables: Sequence[str], search: LabelSearch
) -> Iterator[Candidate]:
    def paths(word: str) -> list[str]:
        return [each.replace(f"{{{BAND_WILDCARD}}}", word) for each in patterns]

    if not patterns:
        return
    if masks and len(patterns) == 1 and not search.annotations:
        yield Candidate("as bands, with masks", input=patterns, annotations=paths(masks[0])[0], **flags)
    for table in tables:
        yield Candidate("as bands, with the table's labels", input=patterns, labels_from=table, **flags)
    yield Candidate("as the bands of one image", input=patterns, **flags)
    options, apart = search.options, "if each file is an image of its own"
    if not options.deals_splits or options.has_groups or not options.finds_groups:
        yield Candidate(apart, input=paths("{channel}"))
    elif all(re.search(rf"[ ._/-]\{{{BAND_WILDCARD}\}}\.[^./]*$", each) for each in patterns):
        # The files of one scene still belong in one split.
        yield Candidate(apart, input=paths("{channel}"), group_pattern=r"(.*)[ ._/-][^.]*\.[^.]*$")


def _patterns(scene: _Scene, images: Sequence[str], search: LabelSearch) -> list[str]:
    """INPUT with {band}, once for each of its paths. Empty if the images have no pattern in common."""
    patterns = []
    for name, source in search.source.inputs:
        start = f"{name}/" if name else ""
        own = [image.removeprefix(start) for image in images if image.startswith(start)]
        scenes = (each for image in own for each in _scenes_in(image, search) if len(each.pieces) == len(scene.pieces))
        if not (example := scene if not name else next(scenes, None)):
            return []
        pattern = _pattern(example, own, source.selection.pattern)
        if (named_texts(pattern, example.file(example.word)) or {}).get(BAND_WILDCARD) != example.word:
            return []
        patterns.append(whole_pattern(source.root, pattern))
    return patterns


def _pattern(scene: _Scene, images: Sequence[str], given: str) -> str:
    """It keeps the folders of the user's own glob."""
    *folders, name = scene.file("\0").split("/")
    own = given.split("/")[: len(folders)] if given and "**" not in given else []
    own += ["*"] * (len(folders) - len(own))
    parts = [_with_band(folder) if "\0" in folder else glob for folder, glob in zip(folders, own, strict=True)]
    if len({image.count("/") for image in images}) > 1 and not any("\0" in folder for folder in folders):
        parts = ["**"]
    endings = sorted({literal(image.rpartition(".")[2]) for image in images if extension(image)})
    ending = f".{{{','.join(endings)}}}" if len(endings) > 1 else "".join(f".{each}" for each in endings)
    return "/".join([*parts, _with_band(name.rpartition(".")[0] or name) + ending])


def _with_band(name: str) -> str:
    """A name with a hole, as a glob. Around a hole in the middle, each word needs a * of its own."""
    if "\0" not in name:
        return "*"
    words = _SEPARATORS.split(name)
    at = next(at for at, word in enumerate(words) if "\0" in word)
    own = re.sub("[0-9]+", "*", literal(words[at])).replace("\0", f"{{{BAND_WILDCARD}}}")
    if at == len(words) - 1:
        return f"*{words[at - 1]}{own}" if at else own
    before = "".join(word if number % 2 else "*" for number, word in enumerate(words[:at]))
    after = "".join(word if number % 2 else "*" for number, word in enumerate(words[at + 1 :], 1))
    return before + own + (after if at else f"{words[1]}*")
