"""What S3 and GCS share: folders are prefixes, and writes are whole uploads."""

import contextlib
import functools
import io
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from itertools import chain, compress, islice
from typing import IO, TypeVar

from shardwright.core import activity
from shardwright.core.errors import ForbiddenFileError, MissingFileError
from shardwright.core.filenames import is_hidden_or_system
from shardwright.storage.base import Entry, is_same_content
from shardwright.storage.local import storage_error
from shardwright.storage.store import RefusedError, Store, UnsupportedError
from shardwright.storage.transfer import BLOCK, Fetched, RangeReader, is_packed, unpacked

_WITNESSES = 16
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


@dataclass(frozen=True)
class RemoteFolder(Store):
    def _entries(self, folder: str, shallow: bool) -> Iterator[Entry]:
        root = f"{key}/" if (key := self.locate("")[1]) else ""
        for entry in self._keys(f"{root}{folder}/" if folder else root, shallow, folder):
            name = entry.name[len(root) :]
            if entry.is_folder:
                yield entry._replace(name=name.removesuffix("/"))
            elif name and (entry.size or not name.endswith("/")):  # consoles make empty objects that stand for folders
                yield entry._replace(name=name)

    def _keys(self, prefix: str, shallow: bool, folder: str, token: str | None = None) -> Iterator[Entry]:
        def request(bucket: str, _: str) -> tuple[list[Entry], str | None]:
            return self._page(bucket, prefix, shallow, token)

        while True:
            entries, token = self._call("list", folder, request)
            for entry in entries:
                if entry.is_folder and entry.name == f"{prefix}/":
                    # Between the slashes of "a//b" is a folder without a name, which would be taken for its parent.
                    yield from self._keys(entry.name, False, folder)
                else:
                    yield entry
            if not token:
                return

    def children(self, folder: str = "") -> Iterator[Entry]:
        return self._entries(folder, shallow=True)

    def walk(self, folder: str = "") -> Iterator[Entry]:
        return self._entries(folder, shallow=False)

    def is_folder(self) -> bool:
        return next(self.children(), None) is not None

    def folders_named(self, names: Collection[str]) -> list[str]:
        spellings = sorted(spell(name) for name in names for spell in (str.lower, str.title, str.upper))
        return list(compress(spellings, concurrently(lambda name: self.sub(name).is_folder(), spellings)))

    def _read(self, name: str, request: Callable[[str, str], T]) -> T:
        """A refusal is the object's own only if another object is served between two of them."""
        try:
            return self._call("read", name, request)
        except RefusedError:
            if not self._serves_another(name):
                raise
        try:
            return self._call("read", name, request)
        except RefusedError as refusal:
            raise ForbiddenFileError(str(refusal)) from None

    @functools.cached_property
    def _served(self) -> list[str]:
        """The last object that bore witness, which spares the next refusal a listing."""
        return []

    def _serves_another(self, name: str) -> bool:
        for other in chain(self._served[:], islice(self._some_files("", _WITNESSES), 4 * _WITNESSES)):
            if other != name:
                with contextlib.suppress(RefusedError, MissingFileError):
                    self._call("read", other, lambda bucket, key: self._get(bucket, key, (0, 1)))
                    self._served[:] = [other]
                    return True
        return False

    def _some_files(self, folder: str, most: int) -> Iterator[str]:
        """A few from each folder, as whole folders may be closed."""
        found = [e for e in islice(self.children(folder), 1000) if not is_hidden_or_system(e.name.rpartition("/")[2])]
        files = [entry.name for entry in found if entry.size]
        yield from files[:: max(1, len(files) // most)]
        for entry in found:
            if entry.is_folder:
                yield from islice(self._some_files(entry.name, 4), 4)

    def _fetch(self, name: str, span: tuple[int, int] | None = None) -> Fetched:
        return self._read(name, lambda bucket, key: self._get(bucket, key, span))

    def stat(self, name: str) -> Entry | None:
        try:
            return self._read(name, self._head)[0]._replace(name=name)
        except MissingFileError:
            return None

    def read(self, name: str) -> bytes:
        data, _, encoding = self._fetch(name)
        return unpacked(data) if is_packed(name, encoding) else data

    def read_unchanged(self, name: str, size: int, stamp: int) -> bytes:
        try:
            data, found, encoding = self._fetch(name)
        except MissingFileError:
            raise self.changed(name) from None
        if len(data) != size or not is_same_content(found, stamp):
            raise self.changed(name)
        return unpacked(data) if is_packed(name, encoding) else data

    def read_range(self, name: str, offset: int, length: int) -> tuple[bytes, int]:
        data, stamp, encoding = self._fetch(name, (offset, offset + length))
        if not is_packed(name, encoding):
            return data, stamp
        if offset:
            raise UnsupportedError(
                f"Cannot read a part of {self.path(name)}: it is stored with Content-Encoding: gzip, which allows "
                "only whole reads. Upload it again without that encoding."
            )
        return self.read(name)[:length], stamp

    def open(self, name: str, offset: int = 0) -> contextlib.AbstractContextManager[IO[bytes]]:
        def fetch(start: int, end: int) -> bytes:
            if len(data := self._fetch(name, (start, end)).data) != end - start:
                raise self.changed(name)
            return data

        entry, encoding = self._read(name, self._head)
        if is_packed(name, encoding):
            return io.BufferedReader(io.BytesIO(self.read(name)[offset:]))
        # A .gz file may carry the encoding too. It comes as it is stored, and then ranges hold.
        return io.BufferedReader(RangeReader(fetch, offset, entry.size))

    @contextlib.contextmanager
    def local_copy(self, name: str) -> Iterator[IO[bytes]]:
        with self.open(name) as source, tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(source, copy)
            copy.seek(0)
            yield copy

    @contextlib.contextmanager
    def create(self, name: str, *, durable: bool = False) -> Iterator[IO[bytes]]:
        try:
            with tempfile.SpooledTemporaryFile(max_size=BLOCK) as spool:
                yield spool
                activity.working_on(self.path(name))
                size = spool.seek(0, os.SEEK_END)
                spool.seek(0)
                self._upload(name, spool, size)
        except OSError as error:
            raise storage_error("write a temporary file in", tempfile.gettempdir(), error) from None

    def flush(self, name: str = "") -> None:
        """An upload is durable once the store has answered."""

    def write_if_absent(self, name: str, data: bytes) -> bool:
        # The bytes decide, since a repeated request may be refused for the object that its first try made.
        if not self.stat(name):
            self._call("write", name, lambda bucket, key: self._put_new(bucket, key, data))
        return self.read_if_present(name) == data

    def move(self, source: str, target: str) -> None:
        activity.working_on(self.path(target))
        if not self._call("move", source, lambda bucket, key: self._move(bucket, key, self.locate(target)[1])):
            self.delete(source)

    def delete_unchanged(self, name: str, stamp: int) -> None:
        activity.working_on(self.path(name))
        with contextlib.suppress(MissingFileError):
            self._call("delete", name, lambda bucket, key: self._delete(bucket, key, stamp))

    def delete(self, name: str) -> None:
        activity.working_on(self.path(name))
        with contextlib.suppress(MissingFileError):
            self._call("delete", name, self._delete)

    def delete_tree(self, folder: str) -> None:
        for _ in concurrently(self.delete, [entry.name for entry in self.walk(folder)]):
            pass
