"""Objects and masks as they come back out of records: checked, drawn, and decoded for training."""
