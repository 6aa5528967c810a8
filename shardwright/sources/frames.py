"""A DataFrame becomes a Parquet file, which every worker can read. pandas itself is never imported."""

import csv
import io
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from shardwright.core import activity
from shardwright.core.errors import UsageError
from shardwright.core.filenames import IMAGE_EXTENSIONS, extension
from shardwright.core.hashing import content_digest
from shardwright.core.listing import REPEATED_ROWS, File, LabelNotes, ListingItem, repeats_in_words
from shardwright.core.rejects import Reason, Reject, Rejected
from shardwright.core.text import as_text, name_bytes, some_of
from shardwright.core.vocabulary import says_mask
from shardwright.images import png
from shardwright.images.sniff import image_format
from shardwright.options.build import BuildOptions
from shardwright.sources.base import Branch
from shardwright.sources.folder import FolderSource
from shardwright.sources.pixel_csv import holds_pixels
from shardwright.sources.pixels import PixelLayout, image_file, with_range
from shardwright.sources.rows import image_column
from shardwright.storage import Folder
from shardwright.storage.remote import concurrently
from shardwright.tables.layout import may_be_read

FRAME = "DataFrame.parquet"
FrameColumns = dict[str, list[Any]]


@dataclass(frozen=True)
class ListedSource(FolderSource):
    table: Folder  # a Parquet file
    column: str  # with the names, relative to the root

    def list(self, branch: Branch, *, to_the_bottom: bool) -> Iterator[ListingItem | Branch]:
        import pyarrow.parquet

        folder, name = self.table.parent()
        with folder.local_copy(name) as file:
            names = pyarrow.parquet.ParquetFile(file).read([self.column], use_threads=False).column(0).to_pylist()
        distinct = (as_text(name) if isinstance(name, bytes) else name for name in dict.fromkeys(names) if name)
        if repeats := len(names) - len(set(names)):
            yield LabelNotes(((REPEATED_ROWS, repeats_in_words(repeats)),))
        yield from concurrently(self._file, distinct) if self.root.is_remote else map(self._file, distinct)

    @property
    def checksum_kind(self) -> str:
        return "sample"

    def _file(self, name: str) -> File:
        activity.working_on(self.root.path(name))
        entry = self.root.stat(name)
        return File(name, entry.size, entry.stamp) if entry else File(name, fault=Rejected(name, Reason.MISSING_FILE))


class Frame(Protocol):
    @property
    def columns(self) -> Any: ...

    @property
    def shape(self) -> Any: ...


class ListedFiles(NamedTuple):
    """An INPUT of the files that a table names."""

    root: str
    table: str
    column: str


def is_frame(value: object) -> bool:
    return hasattr(value, "columns") and hasattr(value, "shape")


def table_of(frame: Any) -> FrameColumns:
    """Of pandas, Polars or Arrow."""
    if any(name is not None and name not in frame.columns for name in getattr(getattr(frame, "index", 0), "names", ())):
        frame = frame.reset_index()
    names = list(getattr(frame, "column_names", frame.columns))
    if len(set(map(str, names))) < len(names):
        raise UsageError("The DataFrame has two columns of one name. Rename or drop one.")
    if not frame.shape[0]:
        raise UsageError("The DataFrame has no rows. It needs one for each image.")
    return {str(name): list(map(_plain, _cells(frame[name]))) for name in names}


def _cells(column: Any) -> Sequence[Any]:
    cells: Sequence[Any] = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
    if str(getattr(column, "dtype", None) or getattr(column, "type", "")).lower() in ("float32", "float"):
        return [float(str(np.float32(cell))) if isinstance(cell, float) else cell for cell in cells]  # 0.1 stays 0.1
    return cells


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim < 2):
        value = value.tolist()
    is_missing = type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and value != value)
    return None if is_missing else value


def joined(splits: Mapping[str, FrameColumns]) -> FrameColumns:
    names = dict.fromkeys(name for table in splits.values() for name in table if name != "split")
    sizes = {split: len(next(iter(table.values()))) for split, table in splits.items()}
    whole = {name: [c for s, table in splits.items() for c in table.get(name, [None] * sizes[s])] for name in names}
    return whole | {"split": [split for split, size in sizes.items() for _ in range(size)]}


def as_input(table: FrameColumns, folder: Folder, options: BuildOptions) -> str | ListedFiles:
    """Its images are bytes, arrays, Pillow images, columns of pixels or paths."""
    firsts = {name: next((cell for cell in cells if cell is not None), None) for name, cells in table.items()}
    held = [name for name, cell in firsts.items() if _is_image(cell)]
    wanted = next(iter(options.image_columns), options.path_column)
    if held and wanted in (None, *held):
        column = image_column(held, list(table), "The DataFrame", "column", options)
        images = {
            name: _image_files(table[name], options, name == column) for name in held if may_be_read(name, options)
        }
        return save({name: cells for name, cells in table.items() if name not in held} | images, folder)
    if holds_pixels([list(table), [str(cell) for cell in firsts.values()]], options.image_column):
        return _save_as_text(table, folder)
    return _listed_files(table, firsts, wanted, folder, options)


def _listed_files(
    table: FrameColumns, firsts: Mapping[str, Any], wanted: str | None, folder: Folder, options: BuildOptions
) -> ListedFiles:
    """`firsts` has the first cell of each column, and `wanted` is the column of paths that the user named."""
    with_paths = [name for name, cell in firsts.items() if _is_path_of_image(cell) and not says_mask(name)]
    linked = [name for name in table if name.endswith("_file_name") or name in options.image_columns[1:]]
    column = _path_column([name for name in with_paths if name not in linked] or with_paths, firsts, wanted)
    root, names = _below_one_folder(table[column])
    saved: FrameColumns = {}
    for name, cells in table.items():
        is_kept = name in options.keep_columns
        if name == column:
            saved[name] = names
        elif name in linked and isinstance(firsts[name], str) and not is_kept:
            saved[name] = [_whole_path(cell) if cell else None for cell in cells]
        elif is_kept or name in linked or name not in with_paths:
            saved[name] = cells
    return ListedFiles(root, save(saved, folder), column)


def _is_path_of_image(cell: Any) -> bool:
    return isinstance(cell, str) and extension(cell) in IMAGE_EXTENSIONS and not cell.startswith("http")


def _path_column(candidates: Sequence[str], firsts: Mapping[str, Any], wanted: str | None) -> str:
    if wanted and isinstance(firsts.get(wanted), str):
        return wanted
    if len(candidates) != 1 or wanted:
        raise UsageError(
            f"It is not clear which column of the DataFrame holds the images or their paths. Its columns are "
            f"{some_of(map(repr, firsts), len(firsts), 20)}. Name it with image_column, or give the images' folder as "
            "the input and the DataFrame as labels_from."
        )
    return candidates[0]


def _is_image(cell: Any) -> bool:
    data = cell.get("bytes") if isinstance(cell, dict) else cell
    return bool(image_format(data)) if isinstance(data, bytes) else hasattr(cell, "__array_interface__")


def _image_files(cells: Sequence[Any], options: BuildOptions, is_main: bool) -> list[Any]:
    """The arrays of a further column, such as masks, keep their values."""
    arrays = [cell for cell in cells if isinstance(cell, np.ndarray) and cell.size and cell.dtype.kind in "buif"]
    low = min((float(np.nanmin(array)) for array in arrays), default=0)
    high = max((float(np.nanmax(array)) for array in arrays), default=0)

    def as_file(number: int, cell: Any) -> Any:
        if cell is None or isinstance(cell, bytes | dict):
            return cell
        try:
            if not isinstance(cell, np.ndarray):
                (cell.convert("RGB") if cell.mode in ("CMYK", "YCbCr") else cell).save(
                    file := io.BytesIO(), "PNG", exif=cell.getexif()
                )
                return file.getvalue()
            height, width, depth = cell.shape if cell.ndim == 3 else (*cell.shape, 1)
            if depth not in (1, 3, 4):
                raise ValueError(f"its shape {cell.shape} is not (H, W) or (H, W, C)")
            if not is_main:
                return _exact_file(cell)
            layout = with_range(PixelLayout(cell.dtype.str, height, width, depth), low, high, "the DataFrame", options)
            return image_file(cell.tobytes(), str(layout), options)
        except (Reject, ValueError, TypeError, AttributeError, OSError) as error:
            if isinstance(error, UsageError):
                raise
            raise UsageError(f"Row {number} of the DataFrame holds no image: {error}. Drop or correct it.") from None

    files = [as_file(number, cell) for number, cell in enumerate(cells, 1)]
    return [each if isinstance(each, dict) else {"bytes": each, "path": None} for each in files]


def _exact_file(pixels: Any) -> bytes:
    import tifffile

    plain = pixels.squeeze(2) if pixels.ndim == 3 and pixels.shape[2] == 1 else pixels
    if plain.dtype.kind in "biu" and plain.size and plain.min() >= 0 and plain.max() <= 255 and plain.itemsize != 2:
        return png.encode(np.atleast_3d(plain).astype(np.uint8))
    plain = plain.astype(np.float32) if plain.dtype == np.float64 else plain
    tifffile.imwrite(file := io.BytesIO(), plain, photometric="minisblack" if plain.ndim == 2 else "rgb")
    return file.getvalue()


def _whole_path(path: str) -> str:
    path = str(path).removeprefix("file://")
    return path if "://" in path else os.path.abspath(os.path.expanduser(path))


def _below_one_folder(cells: Sequence[Any]) -> tuple[str, list[str | None]]:
    paths = [_whole_path(cell).split("/") if isinstance(cell, str) and cell else None for cell in cells]
    shared = list(posixpath.commonprefix([path[:-1] for path in paths if path]))
    if len(shared) < (1 if shared[:1] == [""] else 3):
        raise UsageError("The DataFrame's images lie on different stores. Copy them to one disk or one bucket.")
    return "/".join(shared) or "/", ["/".join(path[len(shared) :]) if path else None for path in paths]


def save(table: FrameColumns, folder: Folder) -> str:
    """The path of the file, which is the same for the same rows."""
    import pyarrow
    import pyarrow.parquet

    def column(cells: list[Any]) -> Any:
        try:
            try:
                return pyarrow.array(cells)
            except (pyarrow.ArrowException, OverflowError):  # of mixed types
                return pyarrow.array([None if cell is None else str(cell) for cell in cells])
        except UnicodeError:
            return pyarrow.array([None if cell is None else name_bytes(str(cell)) for cell in cells])

    pyarrow.parquet.write_table(
        pyarrow.table({name: column(cells) for name, cells in table.items()}), file := io.BytesIO(), 1000
    )
    return _written(file.getvalue(), FRAME, folder)


def _save_as_text(table: FrameColumns, folder: Folder) -> str:
    rows = zip(*table.values(), strict=True)
    writer = csv.writer(text := io.StringIO())
    writer.writerow(table)
    writer.writerows([" ".join(cell.splitlines()) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return _written(name_bytes(text.getvalue()), "DataFrame.csv", folder)


def _written(data: bytes, name: str, folder: Folder) -> str:
    folder.write(name := f"{content_digest(data)}/{name}", data)
    return folder.path(name)
