"""The errors that reach users. Each message names the file, the cause and the way out."""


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


class Reject(Exception):
    """This one file cannot become a record.

    `reason` comes from a small fixed set of phrases, so that rejects can be counted by it.
    """

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason


def reason_of(problem: str) -> str:
    """The fixed phrase at the start of `str(Reject(...))`."""
    return problem.partition(": ")[0]
