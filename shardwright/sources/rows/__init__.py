"""What the sources share whose images come in rows, each with its own columns."""
