"""Several exports in one INPUT. Each has its own format, class list and splits."""

from collections.abc import Sequence

from shardwright.core.splits import split_in, split_kind
from shardwright.labels.annotations.base import CLASS_LIST, AnnotationReader
from shardwright.labels.annotations.multi_image import FileForManyImages
from shardwright.labels.base import LabelSearch
from shardwright.labels.search_area import is_among_annotations, is_format_folder, is_image


def find_exports(search: LabelSearch, formats: Sequence[type[AnnotationReader]]) -> list[LabelSearch]:
    """Nothing, unless INPUT is several paths or its folders each hold a whole export."""
    if search.annotations_by_input:
        return _inputs_with_annotations(search)
    if search.annotations or search.options.has_label_rule:
        return []
    if any(name for name, _ in search.source.inputs):
        return _inputs(search, formats)
    return _folders(search, formats) if _format_in(search, formats) else []


def _inputs_with_annotations(search: LabelSearch) -> list[LabelSearch]:
    """Each with its own part of --annotations. One that has none there, such as a test set, is passed over."""
    searches = [search.within(name) for name, _ in search.annotations_by_input]
    return [each for each in searches if each.area.first_entries] or searches


def _folders(search: LabelSearch, formats: Sequence[type[AnnotationReader]]) -> list[LabelSearch]:
    searches = list(map(search.within, search.input.export_folders()))
    seen = [(each, kind) for each in searches if (kind := _format_in(each, formats))]
    if all(kind.is_of_masks and _has_one_image(each) for each, kind in seen):
        return []
    # Classes would all have the same format.
    are_exports = len({kind for _, kind in seen}) > 1 or all(_is_whole(each, kind) for each, kind in seen)
    return [each for each, _ in seen] if are_exports else []


def _format_in(search: LabelSearch, formats: Sequence[type[AnnotationReader]]) -> type[AnnotationReader] | None:
    return next((kind for kind in formats if kind.is_seen(search)), None)


def _inputs(search: LabelSearch, formats: Sequence[type[AnnotationReader]]) -> list[LabelSearch]:
    """Folders such as train and val, or images and labels, are one export, unless they differ in their format."""
    searches = [search.within(name) for name, own in search.source.inputs if not own.has_own_labels]
    kinds = [_format_in(each, formats) for each in searches]
    if all(is_format_folder(name) for name, _ in search.source.inputs) and len(set(kinds) - {None}) < 2:
        return []
    # A held-out split may be images alone.
    return [
        each
        for each, kind in zip(searches, kinds, strict=True)
        if kind or not search.options.targets or split_kind(split_in(each.below) or "train") == "train"
    ]


def _has_one_image(search: LabelSearch) -> bool:
    """With its masks or labels, as in NAME/images and NAME/masks."""
    return sum(is_image(each.name) and not is_among_annotations(each.name) for each in search.input.first_entries) == 1


def _is_whole(search: LabelSearch, kind: type[AnnotationReader]) -> bool:
    """A folder of images with a file beside each could as well be a class."""
    names = [entry.name.removeprefix(f"{search.below}/") for entry in search.input.first_entries]
    has_structure = any(is_format_folder(name.partition("/")[0]) or CLASS_LIST.fullmatch(name) for name in names)
    return has_structure or issubclass(kind, FileForManyImages)
