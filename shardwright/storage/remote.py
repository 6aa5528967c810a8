"""What S3 and GCS share: folders are prefixes, and writes are whole uploads."""

import contextlib
import io
import re
import shutil
import tempfile
import time
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from itertools import compress, islice
from typing import IO, Any, TypeVar

from shardwright.model import activity
from shardwright.model.errors import MissingFileError, ShardwrightError, StorageError
from shardwright.storage.base import Entry, Folder
from shardwright.storage.local import storage_error

_BLOCK = 16 << 20
_ATTEMPTS = 3
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/@\s]+@")
T = TypeVar("T")
U = TypeVar("U")


def concurrently(function: Callable[[T], U], values: Iterable[T], threads: int = 16) -> Iterator[U]:
    """`map`, in order, with a bounded number of requests under way to hide a store's latency."""
    with ThreadPoolExecutor(threads) as pool:
        # With the caller's context, its watcher hears the signs of life.
        submitted = (pool.submit(copy_context().run, function, value) for value in values)
        pending = list(islice(submitted, threads))
        while pending:
            result = pending.pop(0).result()
            pending.extend(islice(submitted, 1))
            yield result


class _RangeReader(io.RawIOBase):
    def __init__(self, fetch: Callable[[int, int], bytes], offset: int, size: int) -> None:
        self._fetch, self._offset, self._size = fetch, offset, size
        self._block = memoryview(b"")
        self._next_length = 1 << 18  # grows, so that one record costs little and a whole shard few requests

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._block and self._offset < self._size:
            end = min(self._size, self._offset + self._next_length)
            self._block = memoryview(self._fetch(self._offset, end))
            self._offset, self._next_length = end, min(_BLOCK, self._next_length * 4)
        length = min(len(buffer), len(self._block))
        buffer[:length], self._block = self._block[:length], self._block[length:]
        return length


@dataclass(frozen=True)
class RemoteFolder(Folder):
    is_remote = True

    def locate(self, name: str) -> tuple[str, str]:
        bucket, _, key = self.path(name).partition("://")[2].partition("/")
        return bucket, key

    @abstractmethod
    def _list(self, bucket: str, prefix: str, shallow: bool) -> Iterator[Entry]:
        """Entries named by their whole keys."""

    @abstractmethod
    def _head(self, bucket: str, key: str) -> Entry: ...

    @abstractmethod
    def _get(self, bucket: str, key: str, span: tuple[int, int] | None) -> tuple[bytes, int]:
        """The bytes, and the stamp of the object that they came from."""

    @abstractmethod
    def _put(self, bucket: str, key: str, file: IO[bytes]) -> None: ...

    @abstractmethod
    def _copy(self, bucket: str, source: str, target: str) -> None: ...

    @abstractmethod
    def _delete(self, bucket: str, key: str) -> None: ...

    @abstractmethod
    def _is_missing(self, error: Exception) -> bool: ...

    def _failure(self, action: str, name: str, error: Exception) -> StorageError:
        if self._is_missing(error):
            return MissingFileError(f"Cannot {action} {self.path(name)}: it does not exist. Check the path.")
        cause = _PASSWORD_IN_URL.sub("", " ".join(str(error).split()))[:400]
        return StorageError(
            f"Cannot {action} {self.path(name)}: {cause}. Check the store and your credentials, "
            "then run the command again; finished work is kept."
        )

    def _call(self, action: str, name: str, request: Callable[[str, str], T]) -> T:
        # The clients retry a refused request, but not an answer that breaks off.
        attempt = 1
        while True:
            try:
                return request(*self.locate(name))
            except ShardwrightError:
                raise
            except Exception as error:
                if attempt == _ATTEMPTS or self._is_missing(error):
                    raise self._failure(action, name, error) from None
            time.sleep(0.2 * attempt)
            attempt += 1

    def _entries(self, folder: str, shallow: bool) -> Iterator[Entry]:
        bucket, root = self.locate("")
        root = f"{root}/" if root else ""
        try:
            for entry in self._list(bucket, f"{root}{folder}/" if folder else root, shallow):
                # Consoles make empty objects that stand for folders.
                if entry.is_folder or not entry.name.endswith("/"):
                    yield entry._replace(name=entry.name[len(root) :].removesuffix("/"))
        except ShardwrightError:
            raise
        except Exception as error:
            raise self._failure("list", folder, error) from None

    def children(self, folder: str = "") -> Iterator[Entry]:
        return self._entries(folder, shallow=True)

    def walk(self, folder: str = "") -> Iterator[Entry]:
        return self._entries(folder, shallow=False)

    def is_folder(self) -> bool:
        return next(self.children(), None) is not None

    def folders_named(self, names: Collection[str]) -> list[str]:
        spellings = sorted(spell(name) for name in names for spell in (str.lower, str.title, str.upper))
        return list(compress(spellings, concurrently(lambda name: self.sub(name).is_folder(), spellings)))

    def stat(self, name: str) -> Entry | None:
        try:
            return self._call("read", name, self._head)._replace(name=name)
        except MissingFileError:
            return None

    def read(self, name: str) -> bytes:
        return self._call("read", name, lambda bucket, key: self._get(bucket, key, None))[0]

    def read_unchanged(self, name: str, size: int, stamp: int) -> bytes:
        try:
            data, found = self._call("read", name, lambda bucket, key: self._get(bucket, key, None))
        except MissingFileError:
            raise self.changed(name) from None
        if (len(data), found) != (size, stamp):
            raise self.changed(name)
        return data

    def read_range(self, name: str, offset: int, length: int) -> tuple[bytes, int]:
        return self._call("read", name, lambda bucket, key: self._get(bucket, key, (offset, offset + length)))

    def open(self, name: str, offset: int = 0) -> contextlib.AbstractContextManager[IO[bytes]]:
        def fetch(start: int, end: int) -> bytes:
            data, _ = self._call("read", name, lambda bucket, key: self._get(bucket, key, (start, end)))
            if len(data) != end - start:
                raise self.changed(name)
            return data

        return io.BufferedReader(_RangeReader(fetch, offset, self._call("read", name, self._head).size))

    @contextlib.contextmanager
    def local_copy(self, name: str) -> Iterator[IO[bytes]]:
        with self.open(name) as source, tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(source, copy)
            copy.seek(0)
            yield copy

    @contextlib.contextmanager
    def create(self, name: str, *, durable: bool = False) -> Iterator[IO[bytes]]:
        def upload(bucket: str, key: str) -> None:
            spool.seek(0)
            activity.working_on(self.path(name))
            self._put(bucket, key, spool)

        try:
            with tempfile.SpooledTemporaryFile(max_size=_BLOCK) as spool:
                yield spool
                self._call("write", name, upload)
        except OSError as error:
            raise storage_error("write a temporary file in", tempfile.gettempdir(), error) from None

    def flush(self, name: str = "") -> None:
        """An upload is durable once the store has answered."""

    def move(self, source: str, target: str) -> None:
        self._call("copy", source, lambda bucket, key: self._copy(bucket, key, self.locate(target)[1]))
        self.delete(source)

    def delete(self, name: str) -> None:
        activity.working_on(self.path(name))
        with contextlib.suppress(MissingFileError):
            self._call("delete", name, self._delete)

    def delete_tree(self, folder: str) -> None:
        for _ in concurrently(self.delete, [entry.name for entry in self.walk(folder)]):
            pass
