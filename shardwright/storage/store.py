"""The requests that a store must answer, and what becomes of one that fails."""

import re
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, ClassVar, TypeVar

from shardwright.core.errors import ForbiddenFileError, MissingFileError, ShardwrightError, StorageError
from shardwright.storage.base import Entry, Folder
from shardwright.storage.retrying import retried
from shardwright.storage.transfer import BLOCK, Fetched

_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/@\s]+@")
MISSING, REFUSED, CONDITION_FAILED, NOT_IMPLEMENTED = 404, 403, 412, 501
T = TypeVar("T")


class RefusedError(StorageError):
    """The store denies this request. That may be about one object or about all."""


class ArchivedError(ForbiddenFileError):
    """The object is in cold storage, and has to be restored before it can be read."""


class UnsupportedError(StorageError):
    """The server does not have this operation."""


@dataclass(frozen=True)
class Store(Folder):
    is_remote = True
    copy_block = BLOCK
    if_refused: ClassVar[str]

    def locate(self, name: str) -> tuple[str, str]:
        bucket, _, key = self.path(name).partition("://")[2].partition("/")
        return bucket, key

    @abstractmethod
    def _page(self, bucket: str, prefix: str, shallow: bool, token: str | None) -> tuple[list[Entry], str | None]:
        """Entries named by their whole keys, and the token of the next page."""

    @abstractmethod
    def _head(self, bucket: str, key: str) -> tuple[Entry, str | None]:
        """The object, and its Content-Encoding."""

    @abstractmethod
    def _get(self, bucket: str, key: str, span: tuple[int, int] | None) -> Fetched: ...

    @abstractmethod
    def _upload(self, name: str, file: IO[bytes], size: int) -> None:
        """Makes each of its requests through `_call`, so that a failure repeats one piece only."""

    @abstractmethod
    def _put_new(self, bucket: str, key: str, data: bytes) -> None:
        """Does nothing if the name is taken."""

    @abstractmethod
    def _move(self, bucket: str, source: str, target: str) -> bool:
        """False if it made a copy, and the source is still there."""

    @abstractmethod
    def _delete(self, bucket: str, key: str, stamp: int | None = None) -> None:
        """Given a stamp, does nothing if the object has another."""

    @abstractmethod
    def _status(self, error: Exception) -> int | None:
        """The HTTP status that the error amounts to. None where no whole answer came."""

    def _may_pass(self, error: Exception) -> bool:
        status = self._status(error)
        return status is None or status in (408, 429) or (status >= 500 and status != NOT_IMPLEMENTED)

    def _failure(self, action: str, name: str, error: Exception) -> StorageError:
        if (status := self._status(error)) == MISSING:
            return MissingFileError(f"Cannot {action} {self.path(name)}: it does not exist. Check the path.")
        if "InvalidObjectState" in str(error):
            return ArchivedError(f"Cannot {action} {self.path(name)}: it is archived. Restore it in the store.")
        cause = _PASSWORD_IN_URL.sub("", " ".join(str(error).split()))[:400].rstrip(".")
        hint = f" {self.if_refused}" if status in (401, REFUSED) or "requester pays" in cause.lower() else ""
        kinds = {REFUSED: RefusedError, NOT_IMPLEMENTED: UnsupportedError}
        return kinds.get(status or 0, StorageError)(
            f"Cannot {action} {self.path(name)}: {cause}. Check the store and your credentials, "
            f"then run the command again; finished work is kept.{hint}"
        )

    def _call(self, action: str, name: str, request: Callable[[str, str], T]) -> T:
        try:
            return retried(lambda: request(*self.locate(name)), self._may_pass, self.path(name))
        except ShardwrightError:
            raise
        except Exception as error:
            raise self._failure(action, name, error) from None
