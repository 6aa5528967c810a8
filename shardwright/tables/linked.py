"""The columns of a label file that name further images or masks, or hold objects, as Hugging Face's metadata does."""

import functools
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from shardwright.core import activity
from shardwright.core.errors import Candidate
from shardwright.core.filenames import comparable, is_absolute
from shardwright.core.geometry import Size
from shardwright.core.listing import File, LabelNotes, LabelRow, ListingItem, UsedFile
from shardwright.core.rejects import Reason, Reject
from shardwright.core.values import LABEL, NO_VALUE, Declarations, Value
from shardwright.core.vocabulary import is_mask_column, plain_name
from shardwright.features.image import ImageFile
from shardwright.features.labels import RawLabel
from shardwright.features.mask_files import read_mask, values_in
from shardwright.features.masks import Segmentation
from shardwright.options.build import BuildOptions
from shardwright.storage import Folder, folder_at
from shardwright.storage.remote import concurrently
from shardwright.tables.columns import is_label_name, is_path_name, names_image
from shardwright.tables.layout import RowLayout, find_layout, pair_name
from shardwright.tables.objects import (
    OBJECTS_NAME,
    ObjectReader,
    SampledRow,
    box_format_of,
    decoded,
    find_object_columns,
    roles_of,
    upright_size,
)
from shardwright.tables.table import Cell, Table, TableError, cell_text, excerpt

_FILE_NAME = re.compile(r"(.+)[ _-]file[ _-]name", re.IGNORECASE)
_LOOKED_FOR = 20  # files of a column, before it is taken to name none


class Found(NamedTuple):
    folder: Folder
    file: File
    is_in_input: bool

    def read(self) -> bytes:
        return self.folder.read_unchanged(self.file.name, self.file.size, self.file.stamp)


def _key_of(column: re.Match[str]) -> str:
    """A header that was retyped, as in Depth Map File Name, gives depth_map."""
    return column[1] if column[0].endswith("_file_name") else re.sub("[ -]", "_", column[1].lower())


def _spellings(name: str) -> list[str]:
    """Hugging Face makes the column image of file_name, and depth of depth_file_name."""
    spellings = [name, f"{name}_file_name"]
    return [*spellings, "file_name"] if name == "image" else spellings


def costly_columns(names: Sequence[str]) -> list[int]:
    """Those that a format which can leave columns unread has to read, for its layout to show."""
    roles = roles_of(names)
    return [
        at
        for at, name in enumerate(names)
        if OBJECTS_NAME.fullmatch(plain_name(name)) or ("box" in roles and name in roles.values())
    ]


class LinkedColumns:
    """Raises TableError as it is made."""

    def __init__(
        self,
        table: Table,
        sample: Sequence[list[Cell]],
        beside: Folder,
        root: Folder,
        options: BuildOptions,
        has_annotations: bool,
    ) -> None:
        """File names are relative to `beside`, the table's folder, or else to INPUT.

        With `has_annotations`, those come from other files.
        """
        self._names, self._sample, self._folders, self._options = table.columns, sample, (beside, root), options
        self._mask_values = set[int]()
        self._objects: ObjectReader | None = None
        self._positions = {name: at for at, name in reversed(list(enumerate(table.columns)))}
        self._roles = {*roles_of(table.columns).values(), "objects"}
        names = [name for name in table.columns if name not in (*options.keep_columns, options.group_column)]
        self._images = {_key_of(found): name for name in names if (found := _FILE_NAME.fullmatch(name))}
        self.path_column = self._path_column()
        self._images |= {name: self._column(name) for name in options.image_columns[1:]}
        self._further = self._further_images()
        if not (options.image_column or options.label_column or has_annotations or self._further):
            self._check_one_image(names)
        nested = [name for name in names if self._may_hold_objects(name)] if table.has_header else []
        objects = find_object_columns([self._decoded(cells, nested) for cells in sample], not table.delimiter)
        own = self._options_for_layout(has_annotations)
        if has_annotations:
            objects = []
        labels = [name for name in names if is_label_name(name)]
        image = self.path_column or "file_name"
        self.layout: RowLayout = find_layout(image, list(self._further), objects, labels, own, self._first_of)
        is_used = self.layout.is_annotated and not self.layout.remaining(own).label_column
        self.options = options.changed(
            path_column=self.path_column, label_column=None if is_used else options.label_column
        )
        self._hidden = [*self._further.values(), *(name for each in objects if each.column for name in each.columns)]
        offered = [name for name in names if name not in self.taken]
        self.needs_no_label = self.layout.needs_no_label(offered, (), self.options)
        for name in self.layout.pairs:
            self._check_files(self._images[name])

    def _further_images(self) -> dict[str, str]:
        """Their columns, by their names in the records."""
        others = {short: name for short, name in self._images.items() if name != self.path_column}
        further = {short: name for short, name in others.items() if self._files(name)}
        if twice := [name for name in self._options.image_columns[1:] if name not in further]:
            raise TableError(f"--image-column names its column {self._images[twice[0]]!r} twice. Name each once")
        return further

    def _check_one_image(self, columns: Sequence[str]) -> None:
        """Two columns that name different images of INPUT are likelier a pair than an image and its label."""
        by_file = dict[str, str]()
        for column in columns:
            first = [cell for cell in self._cells(column)[:1] if names_image(cell)]
            if first and (found := self._find(cell_text(first[0]))) and found.is_in_input:
                by_file.setdefault(found.file.name, column)
        if len(by_file) > 1 and self._options.path_column is None:
            named = sorted(by_file.values(), key=lambda name: (is_mask_column(name), not is_path_name(name)))
            raise TableError(
                f"its columns {' and '.join(map(excerpt, named))} each name an image",
                Candidate(image_column=",".join(named)),
                *(Candidate("for one image", label_column=name) for name in columns if is_label_name(name)),
            )

    def _options_for_layout(self, has_annotations: bool) -> BuildOptions:
        """In which the columns of images go by their names in the records."""
        options = self._options
        own = options.changed(image_column=options.image_column if self._has_image_columns else None)
        if has_annotations:
            return own.changed(annotations=None, targets=(), labels_from="none", label_column=None)
        aliases = {name: short for short, name in self._further.items()}
        return own.changed(label_column=tuple(aliases.get(name, name) for name in options.label_column or ()) or None)

    @property
    def taken(self) -> list[str]:
        """The columns that can be no label."""
        return [*self._hidden, *(self.layout.objects.columns if self.layout.objects else ())]

    @property
    def are_there(self) -> bool:
        """Files that a column names are no images of their own, even where the column is left out."""
        return bool(self._further or self.layout.columns)

    @property
    def obeyed(self) -> tuple[str, ...]:
        return ("image_column",) if self._has_image_columns else ()

    @property
    def annotation_columns(self) -> list[str]:
        return [self._images.get(name, name) for name in self.layout.columns if name not in self.layout.pairs]

    @property
    def used(self) -> list[int]:
        wanted = {*self._further.values(), *(self.layout.objects.columns if self.layout.objects else ())}
        if self.layout.objects:
            wanted |= {"image_id", "width", "height", "image_width", "image_height"}
        return [at for at, name in enumerate(self._names) if name in wanted]

    @property
    def _has_image_columns(self) -> bool:
        """A single --image-column may be meant for INPUT itself, and not for its label file."""
        given = self._options.image_columns
        return len(given) > 1 or any(each in self._positions for name in given for each in _spellings(name))

    def _column(self, name: str) -> str:
        if not (found := [each for each in _spellings(name) if each in self._names]):
            raise TableError(f"it has no column {name!r}. Correct --image-column")
        return found[0]

    def _path_column(self) -> str | None:
        if self._has_image_columns:
            return self._column(self._options.image_columns[0])
        if self._options.path_column or not self._images:
            return self._options.path_column
        if usual := [
            name for usual in ("filename", "imagefilename") for name in self._names if plain_name(name) == usual
        ]:
            return usual[0]
        if any(is_path_name(name) for name in self._names):
            return None
        if len(found := [name for name in self._images if not is_mask_column(name)] or list(self._images)) > 1:
            raise TableError(
                "it names several images in each row, and nothing says which is the model's input",
                Candidate(image_column=",".join(found)),
                Candidate(image_column=",".join(reversed(found))),
            )
        return self._images[found[0]]

    def _cells(self, column: str) -> list[Cell]:
        at = self._positions[column]
        return [cells[at] for cells in self._sample if at < len(cells) and cells[at]]

    def _files(self, column: str) -> list[str]:
        """The first names in a column, unless it is about other files than images."""
        names = [cell_text(cell) for cell in self._cells(column)[:_LOOKED_FOR]]
        is_given = column in map(self._images.get, self._options.image_columns)
        return names or [""] if is_given or not names or any(map(names_image, names)) else []

    def _may_hold_objects(self, column: str) -> bool:
        return (
            any(not isinstance(cell, str) or cell[:1] in "[{" for cell in self._cells(column)[:_LOOKED_FOR])
            or column in self._roles
        )

    def _decoded(self, cells: list[Cell], columns: Iterable[str]) -> dict[str, Any]:
        positions = ((name, self._positions[name]) for name in columns)
        return {name: decoded(cells[at]) for name, at in positions if at < len(cells)}

    def _first_of(self, column: str) -> bytes | None:
        found = next(filter(None, map(self._find, self._files(self._images[column]))), None)
        return found.read() if found else None

    def _check_files(self, column: str) -> None:
        names = list(filter(None, self._files(column)))
        if names and not any(map(self._find, names)):
            raise TableError(
                f"its column {excerpt(column)} names a second image for each row, and the first of them, such as "
                f"{excerpt(names[0])}, are not there. Put them beside the table",
                Candidate("to go without them", image_column=self.path_column or self._names[0]),
            )

    def _find(self, written: str) -> Found | None:
        beside, root = self._folders
        for name in dict.fromkeys((written.replace("\\", "/"), comparable(written))) if written else ():
            name = name.removeprefix("file://")
            for folder in (root,) if is_absolute(name) else (beside, root):
                scheme, slashes, rest = (name if is_absolute(name) else folder.path(name)).rpartition("://")
                path = scheme + slashes + posixpath.normpath(rest)
                if (place := self._place(path)) and (entry := place[0].stat(place[1])):
                    return Found(place[0], File(place[1], entry.size, entry.stamp), place[0] is root)
        return None

    def _place(self, path: str) -> tuple[Folder, str] | None:
        """Outside INPUT and the table's folder, only a local table may name a file."""
        beside, root = self._folders
        for folder in (root, beside):
            if name := folder.name_of(path):
                return folder, name
        return folder_at(path).parent() if path.startswith("/") and "\0" not in path and not beside.is_remote else None

    def sampled(self, path: int) -> list[SampledRow]:
        def size(written: str) -> Size | None:
            return upright_size(found.read()) if (found := self._find(written)) else None

        columns = [self._names[at] for at in self.used]
        return [
            (self._decoded(cells, columns), functools.partial(size, cell_text(cells[path])))
            for cells in self._sample
            if path < len(cells)
        ]

    def prepare(self, path: int, training: Callable[[], Iterable[SampledRow]]) -> None:
        """`path` is the position of the image's name. Raises TableError."""
        if columns := self.layout.objects:
            format = self._options.box_format or box_format_of(columns, self.sampled(path), training)
            self._objects = ObjectReader(columns, format, {})
        self._used = {self._names[at]: at for at in self.used}

    def with_files(self, rows: Iterable[tuple[LabelRow, list[Cell]]], path: str) -> Iterator[ListingItem]:
        """`path` is the table's."""
        is_remote = any(folder.is_remote for folder in self._folders)
        for own in (concurrently if is_remote else map)(lambda pair: self._rows(*pair), rows):
            activity.working_on(path)
            yield from own
        yield from self._notes()

    def _rows(self, row: LabelRow, cells: list[Cell]) -> list[ListingItem]:
        """The row with its annotations and further images, and one for each of those files that lies in INPUT."""
        own = {name: cells[at] if at < len(cells) else "" for name, at in self._used.items()}
        written = {name: cell_text(own[column]) for name, column in self._further.items()}
        found = {name: self._find(each) for name, each in written.items()}
        try:
            for name in filter(None, (*self.layout.pairs, self.layout.mask)):
                if not found[name] and (written[name] or name != self.layout.mask):
                    raise Reject(Reason.MISSING_FILE, written[name] or f"it names no image in {self._images[name]!r}")
            files = {name: each for name, each in found.items() if each}
            row = row.with_columns({pair_name(name): ImageFile(*files[name][:2]) for name in self.layout.pairs})
            if self.layout.is_annotated:
                row = row.with_columns({LABEL: self._annotation(own, files.get(self.layout.mask))})
        except Reject as reject:
            row = row.with_fault(reject.of(row.name))
            if self.layout.is_annotated:
                row = row.with_columns({LABEL: NO_VALUE})
        return [row, *(UsedFile(comparable(each.file.name)) for each in found.values() if each and each.is_in_input)]

    def _annotation(self, cells: dict[str, Cell], file: Found | None) -> Value:
        """Raises Reject."""
        mask = None
        if file:
            try:
                values = values_in(read_mask(file.read(), (), self._options.max_pixels))
            except Reject as reject:
                raise Reject(Reason.BAD_MASK, f"{file.file.name}: {reject}") from None
            self._mask_values.update(values)
            mask = Segmentation(file.folder, file.file, values)
        if not self._objects:
            return mask or RawLabel("")
        objects = self._objects.objects({name: decoded(cell) for name, cell in cells.items()})
        return replace(objects, mask=mask, is_listed=True) if mask else objects

    def _notes(self) -> Iterator[LabelNotes]:
        if self.layout.pairs:
            yield LabelNotes((("Paired images", ", ".join(repr(self._images[name]) for name in self.layout.pairs)),))
        if self.layout.mask:
            declared = Declarations(is_annotations=True, mask_values=tuple(sorted(self._mask_values)))
            yield LabelNotes((("Labels", f"masks in {self._images[self.layout.mask]!r}"),), declared=declared)
        if self._objects:
            yield self._objects.notes()
