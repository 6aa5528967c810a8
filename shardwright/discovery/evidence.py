"""Stops a build that would leave evidence of other labels unread.

A reader claims an image by giving it a row, and a mask by marking it as ignored. This looks at what is left over: for
the unclaimed images, a file for each, a file that names many, or a mask or a twin for each. It knows no format.
"""

import contextlib
import dataclasses
import functools
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np
from PIL import Image

from shardwright import labels
from shardwright.core.errors import ForbiddenFileError, MissingFileError, UsageError
from shardwright.core.filenames import CAMERA_EXTENSIONS, IMAGE_EXTENSIONS, extension, without_extension
from shardwright.core.rejects import Reject
from shardwright.core.splits import is_training, split_in
from shardwright.core.vocabulary import hints_at_mask
from shardwright.discovery.file_sample import CLAIMED, UNCLAIMED, FileSample, folder_order
from shardwright.images import pillow
from shardwright.images.sniff import image_format
from shardwright.labels.annotations.base import AnnotationReader
from shardwright.labels.base import LabelFile, LabelSearch
from shardwright.labels.folders import parts_of
from shardwright.labels.search_area import folder_of, is_format_folder, is_image, stem_of
from shardwright.labels.table import read_table
from shardwright.labels.wildcards import globs_for
from shardwright.options.build import BuildOptions
from shardwright.storage.archives.unpacking import has_hidden_part
from shardwright.storage.base import Folder
from shardwright.tables.formats import open_table
from shardwright.tables.table import SAMPLE_ROWS, TableError, cell_text

_MANY = 0.25  # of the sampled images
_READ_BYTES, _SEARCHED_IMAGES = 16_000_000, 64
_TABLES = ("csv", "tsv", "xlsx", "parquet")
# What cameras, editors and download tools leave beside a photograph.
_HARMLESS = CAMERA_EXTENSIONS | {"xmp", "aae", "mov", "mp4", "wav", "psd", "xcf", "dop", "pp3", "md5", "sha256", "bak"}
_ABOUT_THE_DATASET = re.compile(
    r"(?i).*(readme|licen[sc]e|credit|attribution|copyright|author|citation|checksum|md5|sha[0-9]|submission).*"
    r"|manifest\.json|rejects\.jsonl|audit\.json|exclude\.txt"
)
_TOKEN = re.compile(r"""[^\s"',;|<>=:\[\]{}()\\/]+""")
_IMAGE_NAME = re.compile(rf"\.({'|'.join(IMAGE_EXTENSIONS)})\b", re.IGNORECASE)


_Pairs = Sequence[tuple[str, str]]


def check_evidence(sample: FileSample, images: Sequence[str], search: LabelSearch, reading: str) -> None:
    """Raises UsageError. `images` are the sample's unclaimed ones, but for those of a split without labels.

    `reading` is what the build would take for labels: "folder", "table" for a table or annotations, or "none".
    """
    root, options, is_claimed = search.source.root, search.options, reading == "table"
    if not images or options.has_label_rule:
        return
    go_on = {
        "table": "If those images have no objects, add --unannotated keep. To leave them out, add --unannotated skip.",
        "folder": "To take the folders for classes all the same, add --labels-from folder.",
        "none": "For the images alone, add --labels-from none.",
    }[reading]
    _check_masks_and_twins(sample, images, search, is_claimed, go_on)
    if options.annotations or options.unannotated:
        return
    if found_file := _file_for_each(images, sample):
        raise UsageError(
            f"Many images have a file of their name that was not read, such as {root.real_path(found_file)}. "
            f"{_reading_hint(search, is_claimed)} {go_on}"
        )
    if name := _file_naming_many(sample, images, search, is_claimed):
        path, how = root.real_path(name), _reading_hint(search, is_claimed)
        if not is_claimed and _is_label_table(root, name, options):
            how = f"If it holds their labels, add --labels-from {shlex.quote(path)}."
        raise UsageError(f"{path} names many of the images, and was not read. {how} {go_on}")


def _check_masks_and_twins(
    sample: FileSample, images: Sequence[str], search: LabelSearch, is_claimed: bool, go_on: str
) -> None:
    root = search.source.root
    if not (found := _masks_or_twins(images, sample.named(CLAIMED), root)):
        return
    pairs, what = found
    one, other = pairs[0]
    said = f"{root.real_path(one)} looks like {what} of {other}, and so do other files. It would be taken for an image."
    if what == "a mask" and not search.options.unannotated:
        hint = _pairing_hint(pairs, search)
        raise UsageError(f"{said} {hint}" if is_claimed else f"{said} {hint} {go_on}")
    if not is_claimed:
        partners, firsts = (shlex.quote(root.real_path(glob)) for glob in globs_for(pairs))
        raise UsageError(f"{said} If they are pairs, give {firsts} as INPUT, and add --pair target={partners}. {go_on}")


def _file_naming_many(sample: FileSample, images: Sequence[str], search: LabelSearch, is_claimed: bool) -> str:
    for _, name in sample.documents:
        is_read = is_claimed and stem_of(name) == "metadata"
        if is_read or _ABOUT_THE_DATASET.fullmatch(name.rpartition("/")[2]) or has_hidden_part(name):
            continue
        text, is_whole = _text_of(search.source.root, name, search.options)
        if _names_many(text, is_whole, images, name) and not _repeats_the_folders(text, name, sample):
            return name
    return ""


def _reading_hint(search: LabelSearch, is_claimed: bool) -> str:
    """Some formats are read only when they are asked for."""
    other = "docs/annotations.md lists the formats that are read, and shows how to pass any other from Python."
    for target in () if is_claimed else ("boxes", "captions"):
        asked = dataclasses.replace(search, options=search.options.changed(targets=(target,)))
        if any(
            issubclass(kind, AnnotationReader) and target in kind.offers and kind.is_seen(asked)
            for kind in labels.READERS
        ):
            return f"If they hold {target}, add --targets {target}. {other}"
    return other


def check_unread_lists(sample: FileSample, root: Folder, options: BuildOptions) -> None:
    """For a dataset that is all train. Raises UsageError for a file that puts some of its images into another split."""
    images = [*sample.named(UNCLAIMED), *sample.named(CLAIMED)]
    stems = set(map(stem_of, images))
    for _, name in sample.documents:
        word = split_in(stem_of(name))
        if not word or is_training(word) or stem_of(name) in stems or _ABOUT_THE_DATASET.fullmatch(name):
            continue
        text, path = _text_of(root, name, options)[0], root.real_path(name)
        if extension(name) in ("txt", "lst") and stem_of(name).lower() == word and not text.strip():
            raise UsageError(
                f"{path} is empty, so no image would be in {word} and all would be written as train. Restore or delete "
                "that list. To go without the lists, add --splits-from none."
            )
        is_list = extension(name) in ("txt", "csv", "tsv", "lst")
        if is_list and len(list(_named_in(text, images))) >= min(2, len(images)):
            lists = root.real_path(re.sub(f"(?i){word}(?=[^/]*$)", "*", name))
            raise UsageError(
                f"{path} lists some of the images as {word}, and all would be written as train. For those splits, add "
                f"--splits-from {shlex.quote(lists)}. To go without, add --splits-from none."
            )


def _file_for_each(images: Sequence[str], sample: FileSample) -> str:
    """One of them, if many images have a file whose name is theirs, or holds it."""
    stems, others = Counter(map(stem_of, images)), defaultdict[str, dict[str, str]](dict)
    for each in sample.files:
        if each.kind not in (UNCLAIMED, CLAIMED, *_HARMLESS, *IMAGE_EXTENSIONS) and not has_hidden_part(each.name):
            stem = without_extension(stem_of(each.name))
            pieces = (stem, re.sub("[ ._-][A-Za-z]+$", "", stem), re.sub("^[A-Za-z]+[ ._-]", "", stem))
            if (own := next((piece for piece in pieces if piece in stems), None)) and not _ABOUT_THE_DATASET.fullmatch(
                stem
            ):
                others[each.kind][own] = each.name
    tops = {name.partition("/")[0] for name in images}  # another export may have files of the same names
    for files in sorted(others.values(), key=lambda own: min(own.values()).partition("/")[0] not in tops):
        if sum(stems[stem] for stem in files) > max(1, _MANY * len(images)):
            return min(files.values())
    return ""


def _text_of(root: Folder, name: str, options: BuildOptions) -> tuple[str, bool]:
    """Its start, and whether that is all of it."""
    with contextlib.suppress(ForbiddenFileError, MissingFileError, TableError, UnicodeError, UsageError):
        if extension(name) in ("xlsx", "parquet"):
            with root.local_copy(name) as file:
                table = open_table(file, (), name=name)
                rows = table.columnar.sample() if table.columnar else list(islice(table.rows, SAMPLE_ROWS))
            return "\n".join(",".join(map(cell_text, cells)) for _, cells in rows), len(rows) < SAMPLE_ROWS
        with root.open(name) as file:
            data = file.read(_READ_BYTES)
        # Only names are looked for, so the zeros of UTF-16 can go.
        text = data.replace(b"\0", b"").decode(errors="replace")
        return text.replace("\\\\", "/").replace("\\", "/"), len(data) < _READ_BYTES
    return "", True


def _spread(names: Sequence[str], most: int) -> Sequence[str]:
    return names[:: -(-len(names) // most) or 1]


def _named_in(text: str, images: Sequence[str]) -> Iterator[str]:
    """A short stem, such as 12, counts only with its extension or its folder."""
    for image in _spread(images, _SEARCHED_IMAGES):
        *folders, name = image.split("/")
        stem = stem_of(name)
        spellings = [stem] if len(stem) > 4 else [name, *(f"{folder}/{stem}" for folder in folders[-1:])]
        if any(each in text and re.search(rf"(?<![^\W_]){re.escape(each)}(?![^\W_])", text) for each in spellings):
            yield image


def _names_many(text: str, is_whole: bool, images: Sequence[str], file: str) -> bool:
    folder, stem = folder_of(file), stem_of(file)
    if not is_whole and len(_IMAGE_NAME.findall(text[:1_000_000])) > 20:
        return True
    named = list(_named_in(text, images))
    # A file that is named after its class's folder, as Tiny ImageNet's boxes are, says nothing against the classes.
    is_local = (
        folder
        and all(name.startswith(f"{folder}/") for name in named)
        and not is_format_folder(folder.rpartition("/")[2])
    )
    is_local = (
        is_local
        and not all(name.startswith(f"{folder}/") for name in images)
        and stem.startswith(folder.rpartition("/")[2])
    )
    return len(named) > max(1, _MANY * len(_spread(images, _SEARCHED_IMAGES))) and not is_local


def _repeats_the_folders(text: str, name: str, sample: FileSample) -> bool:
    """Whether each line has an image's name and nothing more than its folders, their number, or a row's number."""
    known = {word.casefold() for each in sample.files for word in _TOKEN.findall(each.folder)}
    lines = [
        line
        for line in (text.replace(",", "\n") if extension(name) == "json" else text).splitlines()[:5000]
        if _TOKEN.search(line)
    ]
    plain, numbers = 0, defaultdict[tuple[str, ...], list[str]](list)
    for line in lines[1:-1] or lines:
        *_, own = pieces = re.split("/", line)
        words = _TOKEN.findall(line)
        folders = {word.casefold() for piece in pieces[:-1] for word in _TOKEN.findall(piece)[-1:]} | known
        image, *more = sorted(
            (w for w in words if w.casefold() not in folders), key=lambda w: (not is_image(w), w not in own)
        ) or [""]
        is_name = is_image(image) or len(pieces) > 1 or (len(image) > 4 and not more)
        if is_name and len(more) <= 1 and all(re.fullmatch("[0-9]+|[0-9a-f]{32,}", word) for word in more):
            plain += 1
            numbers[tuple(word for word in words if word.casefold() in folders)] += more
    counts = [len(set(each)) for each in numbers.values()]
    is_labelled_alike = max(counts, default=0) <= 1 or sum(counts) == sum(map(len, numbers.values()))
    return plain >= 0.95 * len(lines[1:-1] or lines) and is_labelled_alike


def _is_label_table(root: Folder, name: str, options: BuildOptions) -> bool:
    try:
        return bool(next(read_table(LabelFile(*root.sub(name).parent()), root, options), None))
    except UsageError as error:
        return extension(name) in _TABLES and "it is not clear which column" in str(error)


def _keys(name: str) -> list[object]:
    """Those that a mask or a twin may share with its image."""
    stem, folder = stem_of(name), folder_of(name)
    number = max(re.findall("[0-9]+", stem), key=len, default="")
    own_folder = [folder_order(folder)] if folder_order(folder) and is_format_folder(folder.rpartition("/")[2]) else []
    return [stem, re.sub("[ ._-][^ ._-]+$", "", stem), *filter(None, [number]), *own_folder]


def _masks_or_twins(images: Sequence[str], claimed: Sequence[str], root: Folder) -> tuple[_Pairs, str] | None:
    """Files with the images that they belong to, and what they are.

    Names alone cannot tell: classes often number alike.
    """
    by_key = defaultdict[object, list[str]](list)
    for name in (*claimed, *images):
        for key in dict.fromkeys(_keys(name)):
            by_key[key].append(name)
    groups = defaultdict[object, list[tuple[str, str]]](list)
    for name in images:
        sharing = sorted((by_key[key] for key in _keys(name)), key=len)  # the rarer a key, the more it says
        others = (other for names in sharing for other in names[:50] if _role_marks(other) != _role_marks(name))
        if partner := max(
            others, key=lambda other: folder_order(folder_of(other)) == folder_order(folder_of(name)), default=None
        ):
            groups[_role_marks(name)].append((name, partner))
    look = functools.cache(functools.partial(_look_at, root))
    likely = sorted(groups.values(), key=lambda pairs: not hints_at_mask(pairs[0][0]))
    lossless = [
        pairs for pairs in likely if extension(pairs[0][0]) not in ("jpg", "jpeg") or hints_at_mask(pairs[0][0])
    ]
    masks = []
    for some in (pairs[:4] for pairs in lossless[:4]):
        masks += some if all(_is_mask_of(look(one), functools.partial(look, other)) for one, other in some) else []
        if len(masks) > 1 or (masks and hints_at_mask(masks[0][0])):
            return groups[_role_marks(masks[0][0])], "a mask"
    pairs = [pair for each in groups.values() for pair in each if stem_of(pair[0]) == stem_of(pair[1])]
    if len(groups) <= 8 and len(pairs) > max(3, len(images) // 2):
        twins = list(takewhile(lambda pair: _is_twin(look(pair[0]), look(pair[1])), _spread_pairs(pairs)))
        if len(twins) == len(_spread_pairs(pairs)):
            return groups[_role_marks(twins[0][0])], "another version"
    return None


def _spread_pairs(pairs: Sequence[tuple[str, str]]) -> Sequence[tuple[str, str]]:
    return pairs[:: -(-len(pairs) // 4)]


@functools.lru_cache(1 << 15)
def _role_marks(name: str) -> tuple[str, ...]:
    """What tells masks from images: a word in a folder's name, the end of the stem, or the extension."""
    folders = (part for part in parts_of(folder_of(name)) if hints_at_mask(part))
    ending = re.search("[ ._-]([A-Za-z]+)[0-9]?$", stem_of(name))
    own = folder_of(name).rpartition("/")[2]
    if ending:
        return "/".join(folders), ending[1], extension(name), ""
    if is_format_folder(own):
        return "/".join(folders), "", extension(name), own
    return "/".join(folders) or folder_of(name), "", extension(name), ""


class _Look(NamedTuple):
    size: tuple[int, int]
    values: int  # how many different ones
    flatness: float  # the share of pixels that equal their neighbour
    small: np.ndarray


def _look_at(root: Folder, name: str) -> _Look | None:
    with contextlib.suppress(Reject, ForbiddenFileError, MissingFileError):
        if (
            (entry := root.stat(name))
            and entry.size < _READ_BYTES
            and (format := image_format(data := root.read(name)))
        ):
            with pillow.opened(data, format, 50_000_000) as image:
                size = image.size
                image.draft("L", (256, 256))
                grey = image.convert("I" if image.mode.startswith("I") else "L")
                pixels, small = np.asarray(grey), np.asarray(grey.convert("F").resize((16, 16), Image.Resampling.BOX))
            pixels = pixels[:: max(1, len(pixels) // 200)]
            if format == "JPEG" and (abs(pixels.astype(int) - 128) > 100).mean() > 0.95:
                pixels = pixels > 127  # a mask of black and white, with noise
            flatness = float((pixels[:, 1:] == pixels[:, :-1]).mean()) if size[0] > 1 else 0
            return _Look(size, len(np.unique(pixels)), flatness, small)
    return None


def _is_mask_of(mask: _Look | None, look: Callable[[], _Look | None]) -> bool:
    if not mask or min(mask.size) < 32 or mask.values > 64 or mask.flatness < 0.85:
        return False
    return bool((image := look()) and image.size == mask.size and (image.flatness < 0.85 or image.values > 64))


def _is_twin(one: _Look | None, other: _Look | None) -> bool:
    """The same scene, but not the same pixels, which would be a duplicate."""
    if not one or not other or min(*one.size, *other.size) < 32 or min(one.small.std(), other.small.std()) < 1:
        return False
    return bool(
        np.corrcoef(one.small.ravel(), other.small.ravel())[0, 1] > 0.95 and not np.array_equal(one.small, other.small)
    )


def _pairing_hint(pairs: _Pairs, search: LabelSearch) -> str:
    if any(name for name, _ in search.source.inputs):
        return "Build that input by itself, which gives the globs for its masks, and then join the datasets."
    (masks, images), root = globs_for(pairs), search.source.root
    flags = f"--annotations {shlex.quote(root.real_path(masks))}"
    if search.input.glob or not all(stem_of(image) in stem_of(mask) for mask, image in pairs):
        flags = f"give {shlex.quote(root.real_path(images))} as INPUT, and add {flags}"
    else:
        flags = f"add {flags}"
    return (
        f"For masks of classes, {flags}. If each of their values is one object, also add --targets instances. If they "
        "mean something else, pass them from Python, as docs/annotations.md shows."
    )
