"""Excel and OpenDocument files."""

from collections.abc import Collection
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook

from shardwright.labels.tables.columns import is_path_name, names_image
from shardwright.labels.tables.header import HEADER_WITHIN, find_header
from shardwright.labels.tables.sheet_size import check_size
from shardwright.labels.tables.table import Table, TableError, excerpt, to_cell


def read_spreadsheet(file: IO[bytes], given_names: Collection[str]) -> Table:
    def names_files(sheet: list[list[Any]]) -> bool:
        cells = [cell for row in sheet[:HEADER_WITHIN] for cell in row if isinstance(cell, str)]
        return any(names_image(cell) or is_path_name(cell) or cell in given_names for cell in cells)

    check_size(file)
    file.seek(0)
    title, sheet = "", list[list[Any]]()
    try:
        book = CalamineWorkbook.from_filelike(file)
        for name in book.sheet_names:
            other = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            if names_files(other) or not sheet:
                title, sheet = name, other
            if names_files(sheet):
                break
    except CalamineError as error:
        raise TableError(f"it is no readable spreadsheet ({error}). Save it as .xlsx or CSV") from None
    table = find_header(((number, list(map(to_cell, row))) for number, row in enumerate(sheet, 1)), given_names)
    return table._replace(format=f"the sheet {excerpt(title)} of a spreadsheet")
