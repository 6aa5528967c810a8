"""Tables whose rows name no image, but whose keys are in the images' paths or DICOM headers."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from shardwright.core.errors import Candidate, ForbiddenFileError, MissingFileError, UsageError
from shardwright.core.filenames import extension
from shardwright.core.patterns import BAND_WILDCARD, GROUP_WILDCARD, LABEL_WILDCARD, SPLIT_WILDCARD, named_texts
from shardwright.core.rejects import Reject
from shardwright.core.splits import is_training, split_in
from shardwright.core.vocabulary import plain_name
from shardwright.discovery.file_sample import UNCLAIMED, FileSample
from shardwright.discovery.places import Places
from shardwright.images.dicom import tags_of
from shardwright.images.sniff import image_format
from shardwright.labels.base import LabelSearch
from shardwright.labels.found_tables import first_cells, is_about_the_dataset
from shardwright.labels.keyed_rows import key_of, loose_key
from shardwright.labels.search_area import stem_of
from shardwright.labels.table import names_in_table
from shardwright.labels.wildcards import texts_of_image, whole_pattern

_TAGS = ["PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "AccessionNumber"]
_ROLES = (SPLIT_WILDCARD, LABEL_WILDCARD, GROUP_WILDCARD, BAND_WILDCARD)
_MOST_ROWS, _MOST_IMAGES, _MOST_HEADERS, _LARGEST_READ = 2_000_000, 200, 8, 50_000_000
_KEY, _TABLES, _MOST_TABLES = "key", ("csv", "tsv", "xlsx"), 4
_KEY_NAME = re.compile("(patient|case|study|series|scan|sample|slide|video|exam)(instance)?(id|uid|no|number)?")


def unread_tables(sample: FileSample) -> list[str]:
    return [name for name in sample.documents if extension(name) in _TABLES and not is_about_the_dataset(name)]


def check_unread_keys(sample: FileSample, places: Places, search: LabelSearch) -> None:
    """Raises UsageError where the folders that would be classes are a table's patients, or the like."""
    if search.options.has_label_rule or not places.class_folders:
        return
    tables = sorted(unread_tables(sample), key=lambda name: not is_training(split_in(stem_of(name)) or "train"))
    for name in tables[:_MOST_TABLES]:
        columns = first_cells(search.input, name, search.options)
        for column in (each for each in columns if len(columns) > 1 and _KEY_NAME.fullmatch(plain_name(each))):
            classes = {loose_key(places.layout.class_of(folder)) for folder in places.class_folders}
            keys = {loose_key(key_of([cell])) for cell in columns[column]}
            if 2 * len(keys & classes) > min(len(keys), len(classes)) > 1:
                path = search.source.root.real_path(name)
                raise UsageError(
                    f"The folders that would be classes are in the column {column!r} of {path}, which was not read.",
                    Candidate(labels_from=path),
                    Candidate("if the folders are the classes", labels_from="folder"),
                )


def key_candidates(sample: FileSample, search: LabelSearch) -> list[Candidate]:
    images = sample.named(UNCLAIMED)
    images = images[:: max(1, len(images) // _MOST_IMAGES)]
    if not (search.label_files and images) or search.source.has_own_labels:
        return []
    with names_in_table(search.label_files[0], search) as (column, cells):
        keys = {loose_key(key_of([cell])) for cell in islice(cells, _MOST_ROWS)}

    def joined_on(field: str, **others: str) -> Candidate:
        if field != column:
            others["path_column"] = f"{column}={field}"
        if search.options.deals_splits and not search.options.has_groups and search.options.finds_groups:
            others["split_group"] = field
        return Candidate(f"if each row is for all the images of one {column if field == _KEY else field}", **others)

    found = [joined_on(name) for name in _fitting_wildcards(images, keys, search)]
    if not found and len(search.source.inputs) == 1 and (pattern := _fitting_pattern(images, keys, search)):
        name = column if column.isidentifier() and column not in (*_ROLES, *search.options.wildcards) else _KEY
        found.append(joined_on(name, input=whole_pattern(search.source.root, pattern.replace("{key}", f"{{{name}}}"))))
    return [*found, *map(joined_on, _fitting_tags(images, keys, search))]


def _are_many(fitting: int, images: int) -> bool:
    """The others may be a test set."""
    return fitting > 0 and 4 * fitting >= images


def _fitting_wildcards(images: Sequence[str], keys: set[str], search: LabelSearch) -> list[str]:
    texts = (pair for image in images for pair in texts_of_image(search.input_globs, image).items())
    fitting = Counter(name for name, text in texts if loose_key(text) in keys)
    return [name for name, found in fitting.most_common() if _are_many(found, len(images))]


def _fitting_pattern(images: Sequence[str], keys: set[str], search: LabelSearch) -> str:
    """The one whose {key} finds a row for the most images, and of those the one that takes the most rows."""
    matched = defaultdict[str, list[str]](list)
    for image in images:
        for pattern in _patterns_for(image, search.source.selection.pattern):
            if (text := loose_key((named_texts(pattern, image) or {}).get(_KEY, ""))) in keys and text:
                matched[pattern].append(text)
    best = max(matched, key=lambda each: (len(matched[each]), len(set(matched[each]))), default="")
    return best if best and _are_many(len(matched[best]), len(images)) else ""


def _patterns_for(image: str, given: str) -> Iterator[str]:
    """With {key} as a folder or as some words of a name, wherever the user's own glob has only a star."""
    parts = image.split("/")
    own = given.split("/")[: len(parts)] if given and "**" not in given else []
    own += ["*"] * (len(parts) - len(own))
    for at, part in enumerate(parts):
        if not re.fullmatch(r"\*(\.[^*]+)?", own[at]):
            continue
        is_file = at == len(parts) - 1
        separators = re.findall("[ ._-]", part.rpartition(".")[0] if is_file else part)[:8]
        globs = ["{key}"]
        for number, separator in enumerate(separators):
            globs.append("".join(f"*{each}" for each in separators[:number]) + f"{{key}}{separator}*")
        globs += [f"*{separator}{{key}}" for separator in separators[-1:]]
        if letters := re.match("[A-Za-z]+[ _-]?(?=[0-9])", part):
            globs += [f"{letters[0]}{{key}}", *(f"{letters[0]}{{key}}{each}*" for each in dict.fromkeys(separators))]
        yield from ("/".join([*own[:at], glob + own[at][1:], *own[at + 1 :]]) for glob in globs)


def _fitting_tags(images: Sequence[str], keys: set[str], search: LabelSearch) -> list[str]:
    root, fitting = search.source.root, Counter[str]()
    tried = images[:: max(1, len(images) // _MOST_HEADERS)][:_MOST_HEADERS]
    for name in tried:
        with contextlib.suppress(Reject, ForbiddenFileError, MissingFileError):
            entry = root.stat(name)
            if entry and entry.size <= _LARGEST_READ and image_format(data := root.read(name)) == "DICOM":
                texts = zip(_TAGS, tags_of(data, _TAGS), strict=True)
                fitting.update(tag for tag, text in texts if text and loose_key(text) in keys)
    return [tag for tag in _TAGS if _are_many(fitting[tag], len(tried))]
