"""The errors that reach users. Each message names the file, the cause and what to do."""


class ShardwrightError(Exception):
    """The work could not be done."""

    exit_status = 1


class UsageError(ShardwrightError, ValueError):
    """An option, the input or the output cannot work as given."""

    exit_status = 2


class StorageError(ShardwrightError):
    """A disk or an object store failed. It says nothing about the images."""


class MissingFileError(StorageError):
    """The file does not exist."""


class ForbiddenFileError(StorageError):
    """This user may not read or write this local file."""


class DamageError(ShardwrightError):
    """A shard or a manifest is not what was written."""
