"""The values that flow through a job, its errors and its hashing. No I/O."""
