"""Images that neither a file nor a class folder labels. They are read as they are, unless labels may lie somewhere."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from shardwright.core.errors import Candidate, UsageError
from shardwright.core.splits import is_training, split_in
from shardwright.core.text import some_of
from shardwright.core.vocabulary import (
    is_batch,
    is_generic,
    is_plain_holder,
    is_portion,
    is_side_folder,
    may_be_side_folder,
    names_a_collection,
)
from shardwright.discovery.file_sample import UNCLAIMED, FileSample, SampledFile
from shardwright.discovery.name_labels import ALONE, has_classes_in_names, readings_of_names
from shardwright.discovery.places import Places
from shardwright.labels.base import LabelSearch
from shardwright.labels.folders import parts_of
from shardwright.labels.found_tables import is_about_the_dataset
from shardwright.labels.search_area import ANNOTATION_FOLDER, folder_of, is_format_folder, stem_of
from shardwright.storage.archives.member import archive_stem, is_collection
from shardwright.storage.archives.unpacking import has_hidden_part

_OF_A_PROJECT = ("md", "py", "ipynb")
_OF_DATA = frozenset(
    "csv tsv txt json jsonl ndjson xml xlsx xls ods mat npy npz pkl pickle p h5 hdf5 parquet dat db sqlite lst list "
    "geojson shp record tfrecord rar 7z".split()
)
_OF_CODE = re.compile(r"(?i)requirements.*|package(-lock)?|cmakelists|tsconfig|robots|thumbs")
_SAYS_LABELS = re.compile(r"(?i)label|annot|truth|bbox|landmark|keypoint|caption|(?<![a-z])gt(?![a-z])")
_FEW_FIGURES, _FEW_SETS = 20, 3


def are_unlabelled(places: Places, sample: FileSample, search: LabelSearch) -> bool:
    """Whether that is the only reading of an input whose folders would otherwise be its classes."""
    if _expects_labels(search) or "" in places.splits or not has_no_classes(places, sample, search):
        return False
    folders = {part for folder in places.class_folders for part in parts_of(folder)}
    if any(is_side_folder(name) or ANNOTATION_FOLDER.fullmatch(name) for name in folders):
        return False
    may_be_classes = any(map(is_batch, folders)) or _differ_in_numbers(places.class_sizes)
    if may_be_classes and not _are_portions(places.class_sizes):
        return False
    if (_is_project(sample) and places.class_folders.total() < _FEW_FIGURES) or _are_figures(places, sample):
        return False
    if any(_data_files(sample)):
        return False
    return _readings(places, sample, search) == [ALONE]


def _is_project(sample: FileSample) -> bool:
    return any(not file.folder and file.kind in _OF_A_PROJECT for file in sample.files)


def _are_figures(places: Places, sample: FileSample) -> bool:
    """A few pictures in each of a project's folders, such as screenshots and results."""
    sizes = places.class_sizes
    are_aside = 2 * sum(map(may_be_side_folder, sizes)) > len(sizes) and max(sizes.values()) < _FEW_FIGURES
    return are_aside and _is_project(sample)


def _are_portions(names: Collection[str]) -> bool:
    """A few sets may be classes or splits, so it takes more."""
    return len(names) > _FEW_SETS and all(map(is_portion, names))


def _differ_in_numbers(names: Collection[str]) -> bool:
    """As img_1 and img_2 do, which may be classes or parts."""
    return len(names) > 1 and len({re.sub("[0-9]", "", name) for name in names}) == 1


def _expects_labels(search: LabelSearch) -> bool:
    """A glob hides the files that it does not match, and a folder such as train2017 has its labels beside it."""
    options, source = search.options, search.source
    if options.has_label_rule or options.label_type or options.classes or options.class_map or options.max_per_class:
        return True
    if source.has_own_labels or source.names or source.selection.pattern or options.first_id is not None:
        return True
    name = archive_stem(str(source).rstrip("/"))
    return is_format_folder(name) or bool(split_in(name))


def has_no_classes(places: Places, sample: FileSample, search: LabelSearch) -> bool:
    """Whether the folders that would be classes only hold images."""
    names = list(places.class_sizes)
    if not names or (all(map(is_format_folder, names)) and any("image" in name.lower() for name in names)):
        return True
    if search.options.labels_from or search.source.names:
        return False
    if len(names) > 1 and _are_figures(places, sample):
        return True
    if len(names) > 1:
        below = {part for folder in places.class_folders for part in places.layout.from_class(folder)}
        return all(is_plain_holder(name) for name in below) and any(is_generic(n) or is_batch(n) for n in names)
    (name,), is_aside = names, any(map(is_side_folder, parts_of(max(places.class_folders))))
    if is_aside or names_a_collection(name) or is_format_folder(name):
        return True
    images = places.class_folders.total()
    if not search.options.max_rejects.allows(images - places.class_sizes[name], images):
        return True  # so many pictures lie beside the lone folder that the build would fail on them
    return any(map(_says_labels, _data_files(sample))) or has_classes_in_names(_training_images(places, sample))


def no_labels(places: Places, sample: FileSample, search: LabelSearch, as_classes: Candidate) -> UsageError:
    """Going without a file that is named like labels is no command to paste."""
    names, files = sorted(places.class_sizes), _data_files(sample)
    if names:
        evidence = f"The folders in {search.source} ({some_of(names, len(names))}) are no classes"
    else:
        evidence = f"The images in {search.source} are not in one folder per class"
    ways = _readings(places, sample, search)
    unread = [file.name for file in files if _says_labels(file)]
    if len(names) > 1:
        class_of = places.layout.class_of
        unread += (folder for folder in places.class_folders if ANNOTATION_FOLDER.fullmatch(class_of(folder)))
    if unread:
        return UsageError(
            f"{evidence}, and {search.source.root.real_path(unread[0])} may hold their labels in a form that is "
            "not read. --labels-from none takes the pictures without labels.",
            *(way for way in ways[:1] if way != ALONE),
        )
    if names and not any(map(ANNOTATION_FOLDER.fullmatch, names)):
        # Classes are often of one size, and each numbers its pictures from the start.
        namesakes = Counter(map(stem_of, sample.named(UNCLAIMED)))
        are_alike = len(set(places.class_sizes.values())) == 1 and min(namesakes.values(), default=0) > 1
        is_likely = are_alike and ways == [ALONE] and not any(map(is_batch, names))
        ways.insert(0 if is_likely else len(ways), as_classes)
    return UsageError(
        f"{evidence}, and no labels were recognised. --labels-from or --annotations names any that lie elsewhere.",
        *ways,
    )


def _training_images(places: Places, sample: FileSample) -> list[str]:
    images = sample.named(UNCLAIMED)
    return [name for name in images if is_training(places.layout.split_of(folder_of(name)))] or images


def _readings(places: Places, sample: FileSample, search: LabelSearch) -> list[Candidate]:
    return readings_of_names(_training_images(places, sample), sample.named(UNCLAIMED), search.source.root)


def _data_files(sample: FileSample) -> Iterator[SampledFile]:
    """Those that could hold labels, or more images."""
    for file in sample.files:
        if file.kind in _OF_DATA or (not file.kind.startswith("/") and is_collection(file.name)):
            is_other = is_about_the_dataset(file.name) or _OF_CODE.fullmatch(stem_of(file.name))
            if not (is_other or has_hidden_part(file.name)):
                yield file


def _says_labels(file: SampledFile) -> bool:
    return bool(_SAYS_LABELS.search(file.name))
