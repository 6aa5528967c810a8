"""Where targets are. A new label format is one file here, and one line in READERS."""

from collections.abc import Sequence
from dataclasses import replace

from shardwright.labels.annotations.base import AnnotationReader, choose_annotations
from shardwright.labels.annotations.box_lines import BoxLinesReader
from shardwright.labels.annotations.box_table import BoxTableReader
from shardwright.labels.annotations.caption_files import CaptionFileReader
from shardwright.labels.annotations.coco import CocoReader
from shardwright.labels.annotations.createml import CreateMlReader
from shardwright.labels.annotations.cvat import CvatReader
from shardwright.labels.annotations.instance_masks import InstanceMaskReader
from shardwright.labels.annotations.kitti import KittiReader
from shardwright.labels.annotations.label_studio import LabelStudioReader
from shardwright.labels.annotations.labelme import LabelMeReader
from shardwright.labels.annotations.masks import MaskReader, UnreadMasks
from shardwright.labels.annotations.mot import MotReader
from shardwright.labels.annotations.python_rows import PythonRowReader
from shardwright.labels.annotations.run_table import RunTableReader
from shardwright.labels.annotations.via import ViaReader
from shardwright.labels.annotations.voc import VocReader
from shardwright.labels.annotations.yolo import YoloReader
from shardwright.labels.base import Found, LabelReader, LabelSearch
from shardwright.labels.column_source import ColumnSource
from shardwright.labels.exports import find_exports
from shardwright.labels.found_tables import lone_tables
from shardwright.labels.join import Join
from shardwright.labels.keyed_rows import rows_of
from shardwright.labels.partner_files import partner_files
from shardwright.labels.split_lists import find_split_lists
from shardwright.labels.table import TableReader, TableRole, tables_with_linked_columns
from shardwright.storage import Folder

READERS: list[type[LabelReader]] = [
    TableReader,
    PythonRowReader,
    CocoReader,
    CvatReader,
    LabelStudioReader,
    ViaReader,
    CreateMlReader,
    VocReader,
    KittiReader,
    MotReader,
    YoloReader,
    LabelMeReader,
    RunTableReader,
    BoxLinesReader,
    BoxTableReader,
    MaskReader,
    InstanceMaskReader,
    CaptionFileReader,
]


def find_join(search: LabelSearch, lists_at: Folder | None) -> Join:
    """All that gives the images columns. Only a bounded sample of the files is looked at.

    `lists_at` is --splits-from.
    """
    has_own_labels = search.source.has_own_labels
    sources: list[ColumnSource] = []
    if not has_own_labels or search.label_files or search.annotations:
        sources += _label_sources(search)
    if not has_own_labels and UnreadMasks.are_in(search):
        sources.append(UnreadMasks(name="unread masks"))
    labels = tuple(sources)
    for partner in search.partners:
        sources.append(partner_files(partner, search, lambda name: any(each.uses(name) for each in labels)))
    if lists_at or not has_own_labels:
        sources += find_split_lists(search, labels, lists_at)
    return Join(tuple(sources))


def _label_sources(search: LabelSearch) -> list[ColumnSource]:
    """Those of the first format that is found, in INPUT or in each export that it holds."""
    formats = [kind for kind in READERS if issubclass(kind, AnnotationReader)]
    exports = find_exports(search, formats) or [search]
    if search.annotations_by_input:  # any table is for all inputs together
        found = (_sources(choose_annotations(formats, each.for_annotations, ()), each) for each in exports)
        return [*(source for own in found for source in own), *_tables_beside(search, formats)]
    return [source for each in exports for source in _sources_in(each, formats)]


def _sources_in(search: LabelSearch, formats: Sequence[type[AnnotationReader]]) -> list[ColumnSource]:
    if tables := tables_with_linked_columns(search):
        return _sources(tables, search)
    if beside := _tables_beside(search, formats):
        return [*_sources(choose_annotations(formats, search.for_annotations, ()), search), *beside]
    plain = [kind for kind in READERS if not (issubclass(kind, AnnotationReader) or search.annotations)]
    others = next(filter(None, (kind.recognise(search) for kind in plain)), ())
    sources = _sources(choose_annotations(formats, search.for_annotations, others), search)
    if not sources and (lone := lone_tables(search)):
        return _sources(TableReader.recognise(replace(search, label_files=tuple(lone))), search)
    read = [kind for source in sources for kind in source.formats if issubclass(kind, AnnotationReader)]
    if read and search.options.needs_table_for_fields and not any(kind.has_columns for kind in read):
        sources += _tables(replace(search, label_files=()), "fields")
    return sources


def _tables_beside(search: LabelSearch, formats: Sequence[type[AnnotationReader]]) -> list[ColumnSource]:
    """Nothing, unless annotations give the main target and tables give further ones."""
    options = search.options
    is_beside = options.has_table_beside_annotations or (options.named_targets and options.asks_for_annotations)
    if options.named_targets and options.wants_only_captions and not options.plain_label_names:
        is_beside = is_beside or any("captions" in kind.offers and kind.is_seen(search) for kind in formats)
    return _tables(search, "further targets") if is_beside else []


def _tables(search: LabelSearch, role: TableRole) -> list[ColumnSource]:
    return _sources([replace(each, role=role) for each in TableReader.recognise(search)], search, role)


def _sources(found: Sequence[Found], search: LabelSearch, name: str = "rows") -> list[ColumnSource]:
    """The readers of rows make one source together, in which several rows may name one image."""
    sources = [each for each in found if isinstance(each, ColumnSource)]
    if readers := tuple(each for each in found if isinstance(each, LabelReader)):
        sources.insert(0, rows_of(readers, search.scope + name, search))
    return sources
