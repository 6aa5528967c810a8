"""Label files that are tables: CSV and its kin, JSON, Parquet and spreadsheets."""
