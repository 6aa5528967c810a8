"""What the annotation formats share, and which of them a build takes."""

import contextlib
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from msgspec.structs import replace

from shardwright.core import activity
from shardwright.core.errors import Candidate, ShardwrightError, UsageError
from shardwright.core.listing import LabelNotes, ListingItem
from shardwright.core.values import Declarations
from shardwright.features.captions import Captions
from shardwright.labels.base import Found, LabelFile, LabelReader, LabelSearch
from shardwright.labels.search_area import has_class_folders
from shardwright.labels.table import TableReader
from shardwright.options.build import BuildOptions
from shardwright.storage import Folder
from shardwright.tables.table import TableError, TextEncoding, decode

CLASS_LIST = re.compile(r"(?i)[^/]*\.(ya?ml|names|labels)|(classes|labels|labelmap)\.txt|_classes\.csv")


class AnnotationReader(LabelReader):
    annotation_format: ClassVar[str]  # its name, for messages
    offers: ClassVar[tuple[str, ...]]  # of --targets
    is_of_masks: ClassVar[bool] = False
    has_columns: ClassVar[bool] = False  # whether it gives `LabelSearch.fields`

    @classmethod
    @abstractmethod
    def is_seen(cls, search: LabelSearch) -> bool:
        """Going by the first entries of some folders."""

    @classmethod
    def goes_first(cls, search: LabelSearch) -> bool:
        """Whether it has more of what --targets asks for than the formats that are tried before it."""
        return False

    @classmethod
    def names_its_folders(cls, search: LabelSearch) -> bool:
        """Whether a description says which folders hold its images, so that no others can be classes."""
        return False

    @classmethod
    def are_few(cls, search: LabelSearch) -> bool:
        """Whether they seem to be for only a small part of the images."""
        return False

    def own_search(self, search: LabelSearch) -> LabelSearch:
        return search.for_annotations


@dataclass(frozen=True)
class SearchNotes(LabelReader):
    """Says what was settled while the annotations were looked for."""

    gives_rows = False
    notes: LabelNotes

    @classmethod
    def recognise(cls, search: LabelSearch) -> Sequence[Self]:
        return ()

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        yield self.notes


def choose_annotations(
    formats: Sequence[type[AnnotationReader]], search: LabelSearch, others: Sequence[Found]
) -> Sequence[Found]:
    """`others` are the readers of plain labels that were found. They win unless annotations were asked for."""
    wanted = set(search.options.targets)
    is_needed = bool(search.annotations or wanted - {Captions.kind})
    is_asked = is_needed or bool(wanted and not others)
    able = [kind for kind in formats if wanted <= set(kind.offers)]
    if wanted:  # masks that are there beat masks that would have to be painted
        able.sort(key=lambda kind: (set(kind.offers) != wanted, not kind.goes_first(search)))
    for kind in (kind for kind in able if kind.is_seen(search)):
        if not is_asked and search.options.has_label_rule:
            return [*others, SearchNotes(LabelNotes((("Not read", kind.annotation_format),)))]
        if not is_asked and (others or _has_rival_folders(kind, search)):
            raise _two_readings(kind, others, search)
        if found := kind.recognise(search):
            is_beside_boxes = wanted > {"segmentation"} and not kind.is_of_masks
            return [*found, *_masks(formats, search)] if is_beside_boxes else found
    if search.annotations and wanted == {Captions.kind}:
        file = LabelFile(*search.annotations.parent())
        if file.folder.stat(file.name):
            return [TableReader(file)]
    if is_needed:
        raise _no_annotations(able, search)
    return others


def _has_rival_folders(kind: type[AnnotationReader], search: LabelSearch) -> bool:
    images = (name.removeprefix(search.scope) for name in search.first_images)
    return has_class_folders(images) and not kind.names_its_folders(search)


def _masks(formats: Sequence[type[AnnotationReader]], search: LabelSearch) -> Iterator[Found]:
    for kind in formats:
        if kind.offers == ("segmentation",) and kind.is_seen(search):
            yield from kind.recognise(search)


def _no_annotations(able: Sequence[type[AnnotationReader]], search: LabelSearch) -> UsageError:
    where, targets = search.area.root.path(search.area.below), search.options.targets
    return UsageError(
        f"{where} holds no annotations{f' with {targets[-1]}' if targets else ''} in a known format: "
        f"{', '.join(kind.annotation_format for kind in able)}. Check --annotations and --targets."
    )


def _two_readings(kind: type[AnnotationReader], others: Sequence[Found], search: LabelSearch) -> UsageError:
    tables = [each.file.path for each in others if isinstance(each, TableReader)]
    what = tables[0] if tables else "images in folders that could be classes"
    asked = Candidate(targets=kind.offers[0])
    if tables and kind.offers == (Captions.kind,):
        asked = Candidate(annotations=search.source.root.url, targets=Captions.kind)
    plain = Candidate(labels_from=tables or "folder")
    return UsageError(
        f"{search.source.root.path(search.below)} holds {kind.annotation_format}, and also {what}.",
        *((plain, asked) if kind.are_few(search) else (asked, plain)),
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
