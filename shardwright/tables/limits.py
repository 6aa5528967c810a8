"""How far a label file may expand. Each limit is above what datasets have, and below what exhausts a worker."""

LABEL_CHARACTERS = 100_000  # of a label, a caption or an image's name
ROW_CHARACTERS = 16_000_000
COLUMNS = 50_000
NESTING = 50  # lists and objects within one another, in one cell
JSON_CHARACTERS = 1_000_000_000  # JSON is read whole; JSON Lines is not
DETECTED_BYTES = 16_000_000  # of its start. After so much ASCII, the rest has to be UTF-8.
CLASS_FILE_BYTES = 32_000_000
CLASSES = 1_000_000

# A column of one Parquet row group may take the larger of these.
PARQUET_COLUMN_BYTES = 256_000_000
PARQUET_BYTES_PER_ROW = 10_000

SHEET_BYTES = 1_000_000_000  # unpacked
SMALL_SHEET_BYTES = 50_000_000  # up to here, any packing is fine
SHEET_PACKING = 200
# A sheet is held as a full grid from A1 to its last cell. It may span the larger of these.
SHEET_CELLS = 5_000_000
SHEET_CELLS_PER_FILLED = 10
