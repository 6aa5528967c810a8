"""A folder on Google Cloud Storage."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from shardwright.model.errors import UsageError
from shardwright.storage.base import Entry
from shardwright.storage.remote import RemoteFolder


@functools.lru_cache(maxsize=8)
def _client(emulator: str | None, process: int) -> Any:
    try:
        import google.cloud.storage as storage
    except ImportError:
        raise UsageError(
            "gs:// paths need the gcp extra. In the Shardwright folder, run: pip install '.[gcp]'"
        ) from None
    # With an emulator, never go looking for real credentials.
    return storage.Client.create_anonymous_client() if emulator else storage.Client(project=None)


@dataclass(frozen=True)
class GcsFolder(RemoteFolder):
    def _bucket(self, name: str) -> Any:
        return _client(os.environ.get("STORAGE_EMULATOR_HOST"), os.getpid()).bucket(name)

    def _list(self, bucket: str, prefix: str, shallow: bool) -> Iterator[Entry]:
        listing = self._bucket(bucket).list_blobs(prefix=prefix, delimiter="/" if shallow else None, page_size=1000)
        for page in listing.pages:
            for folder in page.prefixes:
                yield Entry(folder, is_folder=True)
            for blob in page:
                yield Entry(blob.name, blob.size or 0, blob.generation)

    def _head(self, bucket: str, key: str) -> Entry:
        blob = self._bucket(bucket).blob(key)
        blob.reload()
        return Entry(key, blob.size or 0, blob.generation)

    def _get(self, bucket: str, key: str, span: tuple[int, int] | None) -> tuple[bytes, int]:
        blob = self._bucket(bucket).blob(key)
        extra = {"start": span[0], "end": span[1] - 1, "checksum": None} if span else {}
        return blob.download_as_bytes(raw_download=True, **extra), blob.generation

    def _put(self, bucket: str, key: str, file: IO[bytes]) -> None:
        size = file.seek(0, os.SEEK_END)
        self._bucket(bucket).blob(key).upload_from_file(file, rewind=True, size=size)

    def _copy(self, bucket: str, source: str, target: str) -> None:
        original, copy = self._bucket(bucket).blob(source), self._bucket(bucket).blob(target)
        token = copy.rewrite(original)[0]
        while token:
            token = copy.rewrite(original, token=token)[0]

    def _delete(self, bucket: str, key: str) -> None:
        self._bucket(bucket).blob(key).delete()

    def _is_missing(self, error: Exception) -> bool:
        return getattr(error, "code", None) == 404
