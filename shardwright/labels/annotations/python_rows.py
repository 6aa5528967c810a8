"""`build(annotations=rows)`: plain dicts, saved as they come to a file that every worker can read."""

import functools
import json
import os
import reprlib
import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from shardwright.core import activity
from shardwright.core.dicom_tags import is_dicom_keyword
from shardwright.core.errors import UsageError
from shardwright.core.listing import ListingItem, RowOrigin
from shardwright.core.values import Declarations
from shardwright.features.mask_files import runs_of
from shardwright.features.objects import Objects
from shardwright.features.shapes import Runs, Shape, box_around, from_runs, pack_polygon
from shardwright.labels.annotations.base import annotation_notes
from shardwright.labels.annotations.multi_image import FileForManyImages, ImageFinder, split_named
from shardwright.labels.annotations.shapes import OBJECT_TARGETS, made, numbers, size_from
from shardwright.labels.base import LabelSearch
from shardwright.labels.search_area import SearchArea
from shardwright.options.build import BuildOptions
from shardwright.storage import Folder
from shardwright.tables.table import cell_text, to_cell

ROWS = "Python rows"  # the name of the file, which stands for the rows wherever options are shown
_LISTS = ("labels", "boxes", "polygons", "masks")  # each has an entry for each object
_KEYS = ("filename", *_LISTS, "split", "width", "height")


def save_rows(rows: Iterable[object], folder: Folder, options: BuildOptions) -> Folder:
    """Returns the file. Raises UsageError for a row of the wrong form; a wrong number spoils only its object."""
    name, number = f"{secrets.randbelow(10**18)}/{ROWS}", 0
    with folder.create(name) as file:
        for number, row in enumerate(rows, 1):
            try:
                line = json.dumps(_checked(row, options), default=_plain)
            except (ValueError, TypeError, RecursionError) as error:
                raise UsageError(f"Row {number:,} of annotations cannot be used: {error}. Correct it.") from None
            file.write(f"{line}\n".encode())
        if not number:
            raise UsageError("annotations has no rows. If it is a generator that was used before, make it anew.")
    return folder.sub(name)


def _checked(row: object, options: BuildOptions) -> dict[str, Any]:
    if not isinstance(row, Mapping):
        raise ValueError(f"it is {reprlib.repr(row)}, and no dict")
    fields = [*options.field_flags, *(each.name for each in options.named_targets)]
    if unknown := [key for key in row if key not in (*_KEYS, *fields)]:
        raise ValueError(f"its key {unknown[0]!r} is none of {', '.join(_KEYS)}, nor in keep_columns")
    needed = [] if options.label_files else [key for key in fields if not is_dicom_keyword(key)]
    if missing := [key for key in ("filename", "labels", *needed) if key not in row]:
        raise ValueError(f"it lacks the key {missing[0]!r}")
    if not isinstance(row["filename"], str | os.PathLike):
        raise ValueError(f"its filename is {reprlib.repr(row['filename'])}")
    if odd := [key for key in _LISTS if isinstance(row.get(key), str | bytes | Mapping)]:
        raise ValueError(f"its {odd[0]} are no list")
    lists = {key: list(row[key]) for key in _LISTS if row.get(key) is not None}
    objects = len(lists.setdefault("labels", []))
    if odd := [key for key in lists if len(lists[key]) != objects]:
        raise ValueError(f"it has {objects} labels and {len(lists[odd[0]])} {odd[0]}")
    if objects and len(lists) == 1:
        raise ValueError("it has labels, and no boxes, polygons or masks")
    if "masks" in lists:
        lists["masks"] = [None if mask is None else _runs(np.asarray(mask)) for mask in lists["masks"]]
    return {**row, **lists}


def _runs(mask: np.ndarray) -> tuple[object, ...]:
    if mask.ndim != 2 or not mask.size:
        raise ValueError(f"a mask has the shape {mask.shape}, and not (height, width)")
    return mask.shape[::-1], np.frombuffer(runs_of(mask).lengths, "<u4")


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "__array__"):  # of NumPy, pandas, PyTorch or TensorFlow
        return np.asarray(value).tolist()
    if isinstance(value, Iterable) and not isinstance(value, bytes | set):
        return list(value)
    raise TypeError(f"{reprlib.repr(value)} is no number, text or list")


@dataclass(frozen=True)
class PythonRowReader(FileForManyImages):
    annotation_format = "rows from Python"
    offers = OBJECT_TARGETS
    extensions = ()
    has_columns = True

    @classmethod
    def looks_right(cls, area: SearchArea, name: str, options: BuildOptions) -> bool:
        return options.annotations == ROWS

    def read(self, search: LabelSearch) -> Iterator[ListingItem]:
        finder = ImageFinder(search, self.image_folders)
        with self.root.local_copy(self.name) as file:
            for number, given in enumerate(map(json.loads, file), 1):
                activity.working_on(ROWS)
                shapes = (
                    made(name, at, functools.partial(_shape, given)) for at, name in enumerate(given["labels"], 1)
                )
                size = size_from(given.get("width"), given.get("height"))
                target = Objects(tuple(shapes), "object {} of its row", size)
                split = split_named(cell_text(to_cell(given.get("split"))))
                fields = {key: search.field_text(key, given.get(key)) for key in search.fields}
                yield finder.row(given["filename"], target, split, RowOrigin("annotations", number, ""), fields=fields)
        yield annotation_notes(type(self), "", Declarations(unlisted=Objects()))


def _shape(row: dict[str, Any], name: str, place: int) -> Shape:
    box, polygons, mask = (row[key][place - 1] if row.get(key) else None for key in _LISTS[1:])
    shape = Shape(name, place)
    if mask:
        shape = from_runs(name, place, Runs(tuple(mask[0]), np.array(mask[1], "<u4").tobytes()))
    elif polygons:
        are_several = isinstance(polygons[0], list) and (len(polygons[0]) != 2 or isinstance(polygons[0][0], list))
        outlines = [numbers(np.ravel(each).tolist()) for each in (polygons if are_several else [polygons])]
        if min(map(len, outlines)) < 6:
            raise ValueError("a polygon has under three points")
        packed = tuple(map(pack_polygon, outlines))
        shape = replace(shape, box=box_around(np.concatenate(outlines)), polygons=packed)
    if box is None:
        return shape
    if len(edges := numbers(box)) != 4:
        raise ValueError(f"its box has {len(edges)} numbers")
    return replace(shape, box=(edges[0], edges[1], edges[2], edges[3]))
