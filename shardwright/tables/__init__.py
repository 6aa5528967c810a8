"""Tables: delimited text, JSON, Parquet and spreadsheets, and which column means what."""
