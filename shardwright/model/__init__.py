"""The values that flow, the errors and the options. No I/O."""
