"""What the annotation formats share, and which of them a build takes."""

import contextlib
import re
import shlex
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar, Self

from msgspec.structs import replace

from shardwright.core import activity
from shardwright.core.batch import BATCH_SIZE
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.core.listing import LabelNotes, LabelRow, ListingItem
from shardwright.core.values import NO_VALUE, Declarations
from shardwright.features.captions import Captions
from shardwright.labels.base import LabelFile, LabelReader, LabelSearch
from shardwright.labels.search_area import has_class_folders, is_image
from shardwright.labels.table import TableReader
from shardwright.options.build import BuildOptions
from shardwright.storage import Folder
from shardwright.tables.table import TableError, TextEncoding, decode

CLASS_LIST = re.compile(r"(?i)[^/]*\.(ya?ml|names|labels)|(classes|labels|labelmap)\.txt|_classes\.csv")


class AnnotationReader(LabelReader):
    annotation_format: ClassVar[str]  # its name, for messages
    offers: ClassVar[tuple[str, ...]]  # of --targets
    is_of_masks: ClassVar[bool] = False
    has_columns: ClassVar[bool] = False  # for --split-group and --keep-columns

    @classmethod
    @abstractmethod
    def is_seen(cls, search: LabelSearch) -> bool:
        """Going by the first entries of some folders."""

    @classmethod
    def goes_first(cls, search: LabelSearch) -> bool:
        """Whether it has more of what --targets asks for than the formats that are tried before it."""
        return False


@dataclass(frozen=True)
class SearchNotes(LabelReader):
    """Says what was settled while the annotations were looked for."""

    notes: LabelNotes = LabelNotes()
    rows: tuple[LabelRow, ...] = ()

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Self]:
        return ()

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        yield self.notes
        yield from self.rows


def ignoring(names: Iterable[str]) -> list[SearchNotes]:
    """For masks and other images that are no part of the dataset."""
    rows = (LabelRow(name, NO_VALUE, is_ignored=True) for name in names)
    return [SearchNotes(rows=some) for some in iter(lambda: tuple(islice(rows, BATCH_SIZE)), ())]


def choose_annotations(
    formats: Sequence[type[AnnotationReader]], search: LabelSearch, others: Sequence[LabelReader]
) -> Sequence[LabelReader]:
    """`others` are the readers of plain labels that were found. They win unless annotations were asked for."""
    options, wanted = search.options, set(search.options.targets)
    is_asked = bool(search.annotations or wanted - {Captions.kind} or (wanted and not others))
    able = [kind for kind in formats if wanted <= set(kind.offers)]
    if wanted:  # masks that are there beat masks that would have to be painted
        able.sort(key=lambda kind: (set(kind.offers) != wanted, not kind.goes_first(search)))
    for kind in (kind for kind in able if kind.is_seen(search)):
        images = (entry.name for entry in search.input.first_entries if is_image(entry.name))
        if not is_asked and options.has_label_rule:
            return [*others, SearchNotes(LabelNotes((("Not read", kind.annotation_format),)))]
        if not is_asked and (others or has_class_folders(name.removeprefix(f"{search.below}/") for name in images)):
            raise _two_readings(kind, others, search)
        if (options.group_column or options.keep_columns) and not kind.has_columns:
            raise UsageError(
                f"The annotations ({kind.annotation_format}) have no columns for --split-group or --keep-columns; "
                "COCO JSON and tables do. To take groups from the images' paths, give --group-pattern."
            )
        if readers := list[LabelReader](kind.recognise(search)):
            if wanted > {"segmentation"} and not kind.is_of_masks:  # beside boxes
                masks = [each for each in formats if each.offers == ("segmentation",) and each.is_seen(search)]
                readers += [reader for each in masks for reader in each.recognise(search)]
            return readers
    if (
        search.annotations
        and wanted == {Captions.kind}
        and (file := LabelFile(*search.annotations.parent())).folder.stat(file.name)
    ):
        return [TableReader(file)]
    if search.annotations or wanted - {Captions.kind}:
        where = search.area.root.path(search.area.below)
        raise UsageError(
            f"{where} holds no annotations{f' with {options.targets[-1]}' if wanted else ''} in a known format: "
            f"{', '.join(kind.annotation_format for kind in able)}. Check --annotations and --targets."
        )
    return others


def _two_readings(kind: type[AnnotationReader], others: Sequence[LabelReader], search: LabelSearch) -> UsageError:
    tables = [each.file.path for each in others if isinstance(each, TableReader)]
    what = tables[0] if tables else "images in folders that could be classes"
    plain = " ".join(f"--labels-from {shlex.quote(path)}" for path in tables) or "--labels-from folder"
    asked = f"--targets {kind.offers[0]}"
    if tables and kind.offers == (Captions.kind,):
        asked = f"--annotations {shlex.quote(search.source.root.url)} {asked}"
    return UsageError(
        f"{search.source.root.path(search.below)} holds {kind.annotation_format}, and also {what}. For the "
        f"annotations, add {asked}. For the {'table' if tables else 'folders'}, add {plain}."
    )


@contextlib.contextmanager
def parsing(root: Folder, name: str) -> Iterator[None]:
    """Turns a ValueError, whose message gives the place, into an error that names the file."""
    activity.working_on(root.path(name))
    try:
        yield
    except UnicodeError:
        raise UsageError(
            f"Cannot use {root.path(name)}: its text is broken. Save it as UTF-8, or give --label-encoding."
        ) from None
    except RecursionError:
        raise UsageError(f"Cannot use {root.path(name)}: it is nested too deeply. Export it again.") from None
    except ShardwrightError:
        raise
    except (ValueError, TableError) as error:
        raise UsageError(
            f"Cannot use {root.path(name)}: {str(error).rstrip('.')}. Correct it, or export it again."
        ) from None


def read_text(root: Folder, name: str, options: BuildOptions) -> tuple[str, TextEncoding]:
    return decode(root.read(name), options.label_encoding)


def annotation_notes(
    kind: type[AnnotationReader], where: str, declared: Declarations, classes: Iterable[tuple[str, int]] = ()
) -> LabelNotes:
    classes = tuple(classes)
    # Roboflow often names the parent of all classes, id 0, after the only one.
    names = Counter(name for name, id in classes if id or not declared.has_parent_class)
    twice = tuple(f"Two classes are named {name!r} in {where}, and become one." for name in names if names[name] > 1)
    if declared.has_parent_class:
        classes = tuple((name, id) for name, id in classes if id or name not in names)
    text = f"{kind.annotation_format} in {where}" if where else kind.annotation_format
    return LabelNotes((("Labels", text),), twice, replace(declared, is_annotations=True), classes)
