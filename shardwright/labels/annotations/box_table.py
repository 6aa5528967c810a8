"""A table with a row for each box."""

import functools
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import NamedTuple

from msgspec.structs import replace

from shardwright.core import activity
from shardwright.core.filenames import extension
from shardwright.core.listing import FIELD_PREFIX, LabelRow, ListingItem, RowOrigin, field_columns
from shardwright.core.names import class_name
from shardwright.core.names import number as as_number
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.values import Declarations
from shardwright.features.objects import Objects
from shardwright.features.shapes import UNNAMED, Box, Shape
from shardwright.labels.annotations.base import annotation_notes, parsing
from shardwright.labels.annotations.box_cells import BoxCells
from shardwright.labels.annotations.multi_image import FileForManyImages, ImageFinder, split_named
from shardwright.labels.annotations.shapes import (
    OBJECT_TARGETS,
    from_centre,
    from_corner,
    from_edges,
    made,
    numbers,
    size_from,
)
from shardwright.labels.base import LabelSearch
from shardwright.labels.search_area import SearchArea, stem_of
from shardwright.options.build import BuildOptions
from shardwright.tables.columns import ColumnFinder, names_image
from shardwright.tables.formats import open_table
from shardwright.tables.roles import find_fields
from shardwright.tables.table import SAMPLE_ROWS, Cell, Row, TableError, cell_text

_BOX = r"(?:bbox|box|roi|bndbox)?"
_NAMED = {
    "image": r"(?:image|img|file)?(?:name|filename|path|filepath|id|uri)|image|img|file|frame"
    r"|(?!class|label|category)[a-z]+id",
    "class": r"(?:class|label|category)(?:name|text)?|name|target|(?:class|label|category)id",
    "split": "split|subset|set",
    "crowd": "iscrowd|isgroupof",
    "difficult": "difficult",
    "width": "(?:image|img)width|width",
    "height": "(?:image|img)height|height",
}
_SIDES = r"(?:bbox|box)(?:w|width)|w|width", r"(?:bbox|box)(?:h|height)|h|height"
_EDGES = "xmin|minx|x0|left|xtl", "ymin|miny|y0|top|ytl", "xmax|maxx|x1|right|xbr", "ymax|maxy|y1|bottom|ybr"
_LAYOUTS: tuple[tuple[str, Callable[..., Box], tuple[str, ...]], ...] = (
    ("corners", from_edges, tuple(f"{_BOX}(?:{names})" for names in _EDGES)),
    ("corners", from_edges, tuple(_BOX + name for name in ("x1", "y1", "x2", "y2"))),
    ("centre and size", from_centre, (*(f"{a}cent(?:er|re)|cent(?:er|re){a}|c{a}|{a}c" for a in "xy"), *_SIDES)),
    ("top left corner and size", from_corner, (_BOX + "(?:x|xmin|x1|left)", _BOX + "(?:y|ymin|y1|top)", *_SIDES)),
)  # fmt: skip
_LISTED_FORMS: dict[str, tuple[str, Callable[..., Box]]] = {
    "xyxy": _LAYOUTS[0][:2],
    "center_xywh": _LAYOUTS[2][:2],
    "xywh": _LAYOUTS[3][:2],
    "yxyx": ("corners with y first", lambda top, left, bottom, right: (left, top, right, bottom)),
}
_LISTED_BOX = "b?box(?:es)?|boundingbox"
_LISTED_NUMBER = re.compile(r"[^\s,;()\[\]\"]+")
_HEAD = 1 << 16
_HEADERLESS = ["path", "x1", "y1", "x2", "y2", "class"]


class _BoxForm(NamedTuple):
    inferred: str
    to_box: Callable[..., Box]
    columns: list[int]


@dataclass(frozen=True)
class _Columns:
    names: list[str]
    roles: dict[str, int]
    box: list[int]  # four columns, or one that holds a list
    inferred: str
    to_box: Callable[..., Box]


@dataclass(frozen=True)
class BoxTableReader(FileForManyImages):
    annotation_format = "a table of boxes"
    offers = OBJECT_TARGETS
    extensions = ("csv", "tsv", "xlsx", "txt")
    has_columns = True

    @classmethod
    def looks_right(cls, area: SearchArea, name: str, options: BuildOptions) -> bool:
        if stem_of(name) == "metadata" and not (options.annotations or options.targets):
            return False
        names, sample = first_rows(area, name, options, 20)
        names, rows = _row_for_each_box(names, enumerate(sample))
        return _find_columns(names, [cells for _, cells in rows], options) is not None

    @classmethod
    def chosen(cls, names: list[str], options: BuildOptions) -> list[str]:
        """Open Images has boxes in its tables of masks and of relations too."""
        return [name for name in names if "bbox" in stem_of(name)] or names

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        finder, options = ImageFinder(search, self.image_folders), search.options
        with parsing(self.root, self.name), self.root.local_copy(self.name) as file:
            table = open_table(file, (), options.label_encoding, name=self.name)
            names, all_rows = _row_for_each_box(table.columns, table.rows)
            sample = list(islice(all_rows, 5 * SAMPLE_ROWS))
            if not sample:
                raise ValueError("it has a header, and no boxes")
            if not (columns := _find_columns(names, [cells for _, cells in sample], options)):
                raise ValueError("it has no columns of boxes")
            fields, is_relative = _field_positions(names, search), _are_shares(sample, columns, options)
            for _, rows in groupby(chain(sample, all_rows), lambda row: cell_at(row[1], columns.roles["image"])):
                activity.working_on(self.root.path(self.name))
                of_image = list(rows)
                row = _with_fields(self._row(of_image, columns, is_relative, finder), of_image, fields)
                kept = (row.columns.get(FIELD_PREFIX + name, "") for name in options.keep_columns)
                table.encoding.check((*row.target.classes(), *kept))
                yield row
        notes = annotation_notes(type(self), self.title, Declarations(unlisted=Objects()))
        unit = "from 0 to 1" if is_relative else "in pixels"
        said = f"{', '.join(columns.names[at] for at in columns.box)} as {columns.inferred}, {unit}"
        has_format = options.box_format and len(columns.box) == 1
        yield replace(
            notes, inferred=(*notes.inferred, ("Columns", said)), obeyed=("box_format",) if has_format else ()
        )

    def _row(self, rows: list[Row], columns: _Columns, is_relative: bool, finder: ImageFinder) -> LabelRow:
        def cell(cells: list[Cell], role: str) -> str:
            return cell_at(cells, columns.roles[role]) if role in columns.roles else ""

        def shape(cells: list[Cell], name: str, place: int) -> Shape:
            if len(values := numbers(_coordinates(cells, columns))) != 4:
                raise ValueError(f"its box has {len(values)} numbers")
            is_crowd, is_difficult = (cell(cells, role).lower() in ("1", "true") for role in ("crowd", "difficult"))
            return Shape(name, place, columns.to_box(*values), is_crowd=is_crowd, is_difficult=is_difficult)

        number, first = rows[0]
        shapes = (
            made(cell(cells, "class") if "class" in columns.roles else UNNAMED, place, functools.partial(shape, cells))
            for place, cells in rows
            if any(_coordinates(cells, columns))  # a row without a box is an image without objects
        )
        size = None if is_relative else size_from(cell(first, "width"), cell(first, "height"))
        target = Objects(tuple(shapes), f"row {{}} of {self.title}", size, is_relative)
        split = split_named(cell(first, "split")) or self.split
        return finder.row(cell(first, "image"), target, split, RowOrigin(self.title, number, ""))


def first_rows(
    area: SearchArea, name: str, options: BuildOptions, rows: int, head: int = _HEAD
) -> tuple[list[str], list[list[Cell]]]:
    """The columns and some rows, or nothing for a file that is no table."""
    is_text = extension(name) in ("csv", "tsv", "txt")
    data = area.head(name, head if is_text else 1 << 25)
    if is_text and len(data) == head and b"\0" not in data[:100]:  # its last line may end within a letter
        data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]
    try:
        table = open_table(io.BytesIO(data), (), options.label_encoding, name=name)
        return table.columns, [cells for _, cells in islice(table.rows, rows)]
    except (TableError, UnicodeError):
        return [], []


def _row_for_each_box(names: list[str], rows: Iterator[Row]) -> tuple[list[str], Iterator[Row]]:
    first = list(islice(rows, SAMPLE_ROWS))
    found = BoxCells.find([cells for _, cells in first])
    if found and _box_columns(dict(enumerate(map(_plain, found.names([]))))):
        return found.names(names), found.rows(chain(first, rows))
    return names, chain(first, rows)


def _field_positions(names: list[str], search: LabelSearch) -> dict[str, int | None]:
    finder = ColumnFinder(names, ())
    targets = {name: finder.named(name, "--label-column") for name in search.target_fields if finder.has(name)}
    fields = find_fields(finder, search.options, may_lack=not search.needed_fields)
    return fields if search.has_table_beside else fields | targets


def _with_fields(row: LabelRow, rows: list[Row], fields: dict[str, int | None]) -> LabelRow:
    """They describe the image, and not one box."""
    texts = {}
    for name, at in fields.items():
        found = [] if at is None else sorted({class_name(cell_at(cells, at)) for _, cells in rows} - {""})
        if len(found) > 1:
            detail = f"its rows have {found[0]!r} and {found[1]!r} in the column {name!r}"
            return row.with_fault(Rejected(row.name, Reason.ROWS_DISAGREE, detail))
        texts[name] = "".join(found)
    return row.with_columns(field_columns(texts)) if texts else row


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def cell_at(cells: list[Cell], at: int) -> str:
    return cell_text(cells[at]) if at < len(cells) else ""


def _coordinates(cells: list[Cell], columns: _Columns) -> list[str]:
    if len(columns.box) == 1:
        return _LISTED_NUMBER.findall(cell_at(cells, columns.box[0]))
    return [cell_at(cells, at) for at in columns.box]


def _are_shares(sample: list[Row], columns: _Columns, options: BuildOptions) -> bool:
    """Of the image's size, and not pixels. Raises ValueError."""
    texts = (text.replace(",", ".") for _, cells in sample for text in _coordinates(cells, columns))
    values = [value for value in map(as_number, texts) if value is not None]
    are_shares = bool(values) and sum(abs(value) <= 1.5 for value in values) > 0.98 * len(values)
    if options.box_format and len(columns.box) == 1:
        are_shares = options.box_format.startswith("rel_")
    if are_shares and columns.to_box is from_corner and _plain(columns.names[columns.box[0]]) == "x":
        raise ValueError("x and y may be a corner or the centre: name them xmin and ymin, or x_center and y_center")
    return are_shares


def _find_columns(names: list[str], sample: list[list[Cell]], options: BuildOptions) -> _Columns | None:
    if names == list("123456") and all(names_image(cells[0]) for cells in sample) and any(map(_has_corners, sample)):
        names = _HEADERLESS
    free = dict(enumerate(map(_plain, names)))
    if not (found := _box_columns(free) or _listed_box(free, sample, options)):
        return None
    roles = _roles({at: name for at, name in free.items() if at not in found.columns}, sample, options)
    return _Columns(names, roles, found.columns, found.inferred, found.to_box) if "image" in roles else None


def _has_corners(cells: list[Cell]) -> bool:
    return all(as_number(cell_at(cells, at).replace(",", ".")) is not None for at in range(1, 5))


def _column(pattern: str, free: dict[int, str]) -> int | None:
    """The earlier of a pattern's alternatives wins."""
    choices = re.split(r"\|(?![^(]*\))", pattern)
    return next((at for choice in choices for at, name in free.items() if re.fullmatch(choice, name)), None)


def _box_columns(free: dict[int, str]) -> _BoxForm | None:
    """Points that are numbered on, as in x1, y1, x2, y2, x3, y3, x4, y4, x5, y5, are landmarks."""
    for inferred, to_box, patterns in _LAYOUTS:
        columns = [at for pattern in patterns if (at := _column(pattern, free)) is not None]
        if len(columns) == 4 and not ("x5" in free.values() and re.fullmatch("x[01]", free[columns[0]])):
            return _BoxForm(inferred, to_box, columns)
    return None


def _listed_box(free: dict[int, str], sample: list[list[Cell]], options: BuildOptions) -> _BoxForm | None:
    if (at := _column(_LISTED_BOX, free)) is None:
        return None
    lists = (_LISTED_NUMBER.findall(cell_at(cells, at)) for cells in sample)
    if not (boxes := [[as_number(text) or 0 for text in texts] for texts in lists if len(texts) == 4]):
        return None
    are_corners = all(left < right and top < bottom for left, top, right, bottom in boxes)
    form = (options.box_format or "").removeprefix("rel_") or ("xyxy" if are_corners else "xywh")
    return _BoxForm(*_LISTED_FORMS[form], [at])


def _roles(free: dict[int, str], sample: list[list[Cell]], options: BuildOptions) -> dict[str, int]:
    given = {"image": options.path_column, "class": (options.label_column or [None])[0]}
    files = [at for at in free if any(names_image(cell_at(cells, at)) for cells in sample[:5])]
    files = [at for at in files if "://" not in cell_at(sample[0], at)]
    roles = {}
    for role, pattern in _NAMED.items():
        name = given.get(role)
        found = _column(re.escape(_plain(name)) if name else pattern, free)
        if role == "image" and files and not name and found not in files:
            found = files[0]
        if found is not None:
            roles[role] = found
            del free[found]
    return roles
