"""The rows of one label file, before they are joined with any image."""

from shardwright.core.listing import FIELD_PREFIX, LabelRow
from shardwright.labels.table import read_table


def read_rows(file, root, options):
    return (item for item in read_table(file, root, options) if isinstance(item, LabelRow))


def fields_of(row):
    return {
        name.removeprefix(FIELD_PREFIX): cell for name, cell in row.columns.items() if name.startswith(FIELD_PREFIX)
    }
