"""A folder on a disk."""

import contextlib
import ctypes
import errno
import os
import shutil
import stat
import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import IO

from shardwright.core import activity
from shardwright.core.errors import DamageError, ForbiddenFileError, MissingFileError, StorageError
from shardwright.core.rejects import Reason, Rejected
from shardwright.storage.base import Entry, Folder
from shardwright.storage.syncing import sync

UNFINISHED = ".shardwright-tmp-"
_READ_STEP, _MOST_READ_AHEAD = 1 << 19, 1 << 25
_HINTS = {
    errno.ENOSPC: "Free some space and run the command again; finished work is kept.",
    errno.EDQUOT: "Free some space and run the command again; finished work is kept.",
    errno.EROFS: "Choose a folder that can be written to.",
    errno.EACCES: "Give this user the permission, or choose another folder.",
}


def storage_error(action: str, path: str, error: OSError) -> StorageError:
    hint = _HINTS.get(error.errno or 0, "Put that right and run the command again.")
    message = f"Cannot {action} {path}: {error.strerror or error}. {hint}"
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return MissingFileError(message)
    return (ForbiddenFileError if isinstance(error, PermissionError) else StorageError)(message)


def _start_writing(descriptor: int) -> None:
    """Unlike an fsync that nobody waits for, this leaves any error for the real one to report."""
    whole_file, start_only = ctypes.c_int64(0), 2
    ctypes.CDLL(None).sync_file_range(descriptor, whole_file, whole_file, start_only)


def _start_reading(descriptor: int) -> None:
    # Linux cuts each request down to its read-ahead window.
    for offset in range(0, min(os.fstat(descriptor).st_size, _MOST_READ_AHEAD), _READ_STEP):
        os.posix_fadvise(descriptor, offset, _READ_STEP, os.POSIX_FADV_WILLNEED)


def _new_file(path: str) -> IO[bytes]:
    with contextlib.suppress(FileNotFoundError):
        return open(path, "wb", buffering=1 << 16)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return open(path, "wb", buffering=1 << 16)


def _faulty(name: str, reason: Reason, detail: str = "") -> Entry:
    return Entry(name, fault=Rejected(name, reason, detail))


def _stamp(status: os.stat_result) -> int:
    # ctime shows the edits that `cp -p` and `touch -r` hide from mtime.
    return status.st_mtime_ns + status.st_ctime_ns


@dataclass(frozen=True)
class LocalFolder(Folder):
    is_remote = False

    @contextlib.contextmanager
    def _doing(self, action: str, name: str) -> Iterator[str]:
        try:
            yield self.path(name)
        except OSError as error:
            raise storage_error(action, self.path(name), error) from None

    def _changing(self, action: str, name: str) -> contextlib.AbstractContextManager[str]:
        """Names are made of what manifests and records say, and those may come from anyone."""
        if ".." in name.split("/"):
            raise DamageError(
                f"Will not {action} {self.path(name)}, which leads out of {self.url}. That name comes from a damaged "
                "or edited dataset: get a sound copy of it."
            )
        return self._doing(action, name)

    def is_folder(self) -> bool:
        return os.path.isdir(self.url)

    def folders_named(self, names: Collection[str]) -> list[str]:
        with self._doing("list", "") as path, os.scandir(path) as listing:
            return sorted(found.name for found in listing if found.name.lower() in names and found.is_dir())

    def stat(self, name: str) -> Entry | None:
        with contextlib.suppress(MissingFileError), self._doing("read", name) as path:
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode):
                return Entry(name, status.st_size, _stamp(status))
        return None

    def children(self, folder: str = "") -> Iterator[Entry]:
        prefix = f"{folder}/" if folder else ""
        with self._doing("list", folder) as path:
            try:
                listing = os.scandir(path)
            except (FileNotFoundError, NotADirectoryError):
                return
            with listing:
                for found in listing:
                    yield self._entry(prefix + found.name, found)

    def _entry(self, name: str, found: os.DirEntry[str]) -> Entry:
        try:
            status = found.stat()
        except OSError as error:
            if found.is_symlink() and error.errno in (errno.ENOENT, errno.ELOOP, errno.ENOTDIR):
                return _faulty(name, Reason.BROKEN_LINK, f"it points to {os.readlink(found.path)}")
            if found.is_symlink() and error.errno == errno.EACCES:
                return _faulty(name, Reason.UNREADABLE_FILE, "permission denied")
            if error.errno == errno.ENOENT:
                return _faulty(name, Reason.UNREADABLE_FILE, "it vanished while the folder was listed")
            raise
        if stat.S_ISREG(status.st_mode):
            return Entry(name, status.st_size, _stamp(status))
        if not stat.S_ISDIR(status.st_mode):
            return _faulty(name, Reason.UNREADABLE_FILE, "a pipe, socket or device")
        return _faulty(name, Reason.LINK_LOOP) if self._loops(name, found) else Entry(name, is_folder=True)

    def _loops(self, name: str, found: os.DirEntry[str]) -> bool:
        if not found.is_symlink():
            return False
        target = os.path.realpath(found.path).rstrip("/") + "/"
        parts = name.split("/")
        above = (os.path.realpath(self.path("/".join(parts[:depth]))) for depth in range(len(parts)))
        return any(f"{folder}/".startswith(target) for folder in above)

    def walk(self, folder: str = "") -> Iterator[Entry]:
        return self.descend(folder, bool)

    @contextlib.contextmanager
    def open(self, name: str, offset: int = 0) -> Iterator[IO[bytes]]:
        with self._doing("read", name) as path, open(path, "rb", buffering=1 << 14) as file:
            file.seek(offset)
            yield file

    def local_copy(self, name: str) -> contextlib.AbstractContextManager[IO[bytes]]:
        return self.open(name)

    def read_unchanged(self, name: str, size: int, stamp: int) -> bytes:
        # Runs once per image: bare system calls take half the time of a file object.
        try:
            descriptor = os.open(self.path(name), os.O_RDONLY | os.O_NONBLOCK)
            try:
                data = os.read(descriptor, size)
                while len(data) < size and (more := os.read(descriptor, size - len(data))):
                    data += more
                status = os.fstat(descriptor)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            raise self.changed(name) from None
        except OSError as error:
            raise storage_error("read", self.path(name), error) from None
        if len(data) != size or status.st_size != size or _stamp(status) != stamp:
            raise self.changed(name)
        return data

    def read_range(self, name: str, offset: int, length: int) -> tuple[bytes, int]:
        try:
            descriptor = os.open(self.path(name), os.O_RDONLY | os.O_NONBLOCK)
            try:
                data = os.pread(descriptor, length, offset)
                while len(data) < length and (more := os.pread(descriptor, length - len(data), offset + len(data))):
                    data += more
                return data, _stamp(os.fstat(descriptor))
            finally:
                os.close(descriptor)
        except OSError as error:
            raise storage_error("read", self.path(name), error) from None

    @contextlib.contextmanager
    def create(self, name: str, *, durable: bool = False) -> Iterator[IO[bytes]]:
        with self._changing("write", name) as path:
            unfinished = f"{os.path.dirname(path)}/{UNFINISHED}{os.urandom(8).hex()}"
            try:
                with _new_file(unfinished) as file:
                    yield file
                    if durable:
                        file.flush()
                        sync(file.fileno())
                os.replace(unfinished, path)
            except BaseException:
                with contextlib.suppress(OSError):
                    os.unlink(unfinished)
                raise
        if durable:
            self.flush(os.path.dirname(name))

    def write_if_absent(self, name: str, data: bytes) -> bool:
        whole = os.path.join(os.path.dirname(name), f"{UNFINISHED}{os.urandom(8).hex()}")
        self.write(whole, data)
        try:
            self.flush(whole)
            os.link(self.path(whole), self.path(name))
        except FileExistsError:
            return self.read_if_present(name) == data  # NFS says so too if it had to send the request again
        except OSError:  # FAT and some mounts have no links
            return super().write_if_absent(name, data)
        finally:
            self.delete(whole)
        self.flush(os.path.dirname(name))
        return True

    def drop_unfinished(self, folder: str, before: int | None = None) -> None:
        for entry in list(self.walk(folder)):
            if entry.name.rpartition("/")[2].startswith(UNFINISHED) and (before is None or entry.stamp < before):
                self.delete(entry.name)

    def _hint(self, name: str, call: Callable[[int], object]) -> None:
        try:
            descriptor = os.open(self.path(name), os.O_RDONLY | os.O_NONBLOCK)
            try:
                call(descriptor)
            finally:
                os.close(descriptor)
        except (OSError, AttributeError):  # only a hint, which not every system takes
            pass

    def start_flush(self, name: str) -> None:
        # In a thread, because even starting blocks while the disk's queue is full.
        threading.Thread(target=self._hint, args=[name, _start_writing], daemon=True).start()

    def expect(self, name: str) -> None:
        self._hint(name, _start_reading)

    def expect_range(self, name: str, offset: int, length: int) -> None:
        self._hint(name, lambda descriptor: os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_WILLNEED))

    def flush(self, name: str = "") -> None:
        activity.working_on(self.path(name))
        with self._doing("write", name) as path:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                sync(descriptor)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some mounts have no fsync
                    raise
            finally:
                os.close(descriptor)

    def move(self, source: str, target: str) -> None:
        with self._changing("move", source) as moved, self._changing("write", target) as path:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.replace(moved, path)

    def delete(self, name: str) -> None:
        with contextlib.suppress(MissingFileError), self._changing("delete", name) as path:
            os.unlink(path)

    def discard(self, name: str) -> None:
        # The blocks are freed at the last close, which waits for the disk where it is mounted with `discard`.
        held: list[int] = []
        self._hint(name, lambda descriptor: held.append(os.dup(descriptor)))
        try:
            self.delete(name)
        finally:
            if held:
                threading.Thread(target=os.close, args=held, daemon=True).start()

    def delete_tree(self, folder: str) -> None:
        with contextlib.suppress(MissingFileError), self._changing("delete", folder) as path:
            for _ in range(5):  # another attempt of a step may be adding or deleting files
                shutil.rmtree(path, ignore_errors=True)
                if not os.path.lexists(path):
                    return
            shutil.rmtree(path)
