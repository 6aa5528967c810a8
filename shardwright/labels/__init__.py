"""Where targets are. A new label format is one file here, and one line in READERS."""

from collections.abc import Sequence

from shardwright.labels.annotations.base import AnnotationReader, choose_annotations
from shardwright.labels.annotations.box_table import BoxTableReader
from shardwright.labels.annotations.caption_files import CaptionFileReader
from shardwright.labels.annotations.coco import CocoReader
from shardwright.labels.annotations.createml import CreateMlReader
from shardwright.labels.annotations.cvat import CvatReader
from shardwright.labels.annotations.instance_masks import InstanceMaskReader
from shardwright.labels.annotations.kitti import KittiReader
from shardwright.labels.annotations.label_studio import LabelStudioReader
from shardwright.labels.annotations.labelme import LabelMeReader
from shardwright.labels.annotations.masks import MaskReader
from shardwright.labels.annotations.python_rows import PythonRowReader
from shardwright.labels.annotations.run_table import RunTableReader
from shardwright.labels.annotations.via import ViaReader
from shardwright.labels.annotations.voc import VocReader
from shardwright.labels.annotations.yolo import YoloReader
from shardwright.labels.base import LabelReader, LabelSearch
from shardwright.labels.exports import InExport, find_exports
from shardwright.labels.table import TableReader, with_target_columns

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
    YoloReader,
    LabelMeReader,
    RunTableReader,
    BoxTableReader,
    MaskReader,
    InstanceMaskReader,
    CaptionFileReader,
]


def find_readers(search: LabelSearch) -> Sequence[LabelReader]:
    """Those of the first format that is found, in INPUT or in each export that it holds."""
    formats = [kind for kind in READERS if issubclass(kind, AnnotationReader)]
    if search.options.pair and not (search.annotations or search.options.targets):  # a partner may look like a mask
        formats = [kind for kind in formats if not kind.is_of_masks]
    if exports := find_exports(search, formats):
        return [InExport(each.below, reader) for each in exports for reader in _readers_in(each, formats)]
    return _readers_in(search, formats)


def _readers_in(search: LabelSearch, formats: Sequence[type[AnnotationReader]]) -> Sequence[LabelReader]:
    def choose(search: LabelSearch) -> Sequence[LabelReader]:
        plain = (
            kind.recognise(search) for kind in READERS if not (issubclass(kind, AnnotationReader) or search.annotations)
        )
        return choose_annotations(formats, search, next(filter(None, plain), ()))

    return with_target_columns(search, choose)
