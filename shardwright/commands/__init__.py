"""The commands on existing records, each with its logic, its result and its text."""
