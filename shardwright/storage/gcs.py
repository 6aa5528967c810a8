"""A folder on Google Cloud Storage."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from shardwright.core import activity
from shardwright.core.errors import UsageError
from shardwright.storage.base import ByteRange, Entry
from shardwright.storage.remote import RemoteFolder
from shardwright.storage.store import CONDITION_FAILED, NOT_IMPLEMENTED
from shardwright.storage.transfer import BLOCK, Fetched, Moving

_SILENT_SECONDS = 60
_MOST_COMPOSED = 32  # in one request
_MOST_JOINED = 63  # two requests. Further objects in between would add more than a shard to what soft delete bills.


@functools.lru_cache(maxsize=8)
def _client(emulator: str | None, process: int) -> Any:
    try:
        import google.cloud.storage as storage
    except ImportError:
        raise UsageError(
            "gs:// paths need the gcp extra. In the Shardwright folder, run: pip install '.[gcp]'"
        ) from None
    from google.auth.exceptions import DefaultCredentialsError

    try:
        # With an emulator, never go looking for real credentials.
        client = storage.Client.create_anonymous_client() if emulator else storage.Client(project=None)
    except DefaultCredentialsError:
        if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            raise
        client = storage.Client.create_anonymous_client()  # enough for a public bucket
    client._http.auth = _send_in_pieces  # the hook that sees each request last; the session signs without it
    return client


def _send_in_pieces(request: Any) -> Any:
    if isinstance(request.body, bytes) and request.body:
        request.body = Moving(activity.file_in_hand(), request.body)
    return request


@dataclass(frozen=True)
class GcsFolder(RemoteFolder):
    lists_checksums = True  # S3 has none: the ETags of identical objects differ with their upload and encryption
    # Read where the job is started, so that it travels to a cluster's workers.
    payer: str | None = field(default_factory=lambda: os.environ.get("GS_USER_PROJECT") or None, repr=False)
    if_refused = "If the bucket's readers pay, name the project to bill in GS_USER_PROJECT."

    def _bucket(self, name: str) -> Any:
        return _client(os.environ.get("STORAGE_EMULATOR_HOST"), os.getpid()).bucket(name, user_project=self.payer)

    def _page(self, bucket: str, prefix: str, shallow: bool, token: str | None) -> tuple[list[Entry], str | None]:
        listing = self._bucket(bucket).list_blobs(
            prefix=prefix, delimiter="/" if shallow else None, page_size=1000, page_token=token, retry=None
        )
        page = next(listing.pages)
        entries = [Entry(folder, is_folder=True) for folder in page.prefixes]
        entries += [Entry(blob.name, blob.size or 0, blob.generation, checksum=blob.crc32c or "") for blob in page]
        return entries, listing.next_page_token

    def _head(self, bucket: str, key: str) -> tuple[Entry, str | None]:
        blob = self._bucket(bucket).blob(key)
        blob.reload(retry=None)
        return Entry(key, blob.size or 0, blob.generation), blob.content_encoding

    def _get(self, bucket: str, key: str, span: tuple[int, int] | None) -> Fetched:
        blob, data = self._bucket(bucket).blob(key), Moving(f"gs://{bucket}/{key}")
        extra = {"start": span[0], "end": span[1] - 1, "checksum": None} if span else {}
        blob.download_to_file(data, raw_download=True, retry=None, **extra)
        return Fetched(data.getvalue(), blob.generation, blob.content_encoding)

    def _upload(self, name: str, file: IO[bytes], size: int) -> None:
        def with_our_retries(request: Callable[[], Any]) -> Callable[[], Any]:
            return lambda: self._call("write", name, lambda *_: request())

        def upload(bucket: str, key: str) -> None:
            blob = self._bucket(bucket).blob(key, chunk_size=BLOCK)
            blob.upload_from_file(file, rewind=True, size=size, retry=with_our_retries, timeout=_SILENT_SECONDS)

        self._call("write", name, upload)

    def join(self, name: str, ranges: Sequence[ByteRange]) -> None:
        """GCS joins whole objects only, so a piece of one is first uploaded as an object of its own."""
        if len(ranges) > _MOST_JOINED or not any(each.is_whole for each in ranges):
            super().join(name, ranges)
            return
        temporary: list[str] = []

        def new_name() -> str:
            temporary.append(f"{name}.piece-{len(temporary)}")
            return temporary[-1]

        sources = [each.name if each.is_whole else new_name() for each in ranges]
        for source, each in zip(sources, ranges, strict=True):
            if not each.is_whole:
                super().join(source, [each])
        while len(sources) > _MOST_COMPOSED:
            count = min(_MOST_COMPOSED, len(sources) - _MOST_COMPOSED + 1)
            self._compose(first := new_name(), sources[:count])
            sources[:count] = [first]
        self._compose(name, sources)
        for source in temporary:
            self.delete(source)

    def _compose(self, name: str, sources: list[str]) -> None:
        def compose(bucket: str, key: str) -> None:
            blob = self._bucket(bucket).blob(key)
            blob.content_type = "application/octet-stream"
            blob.compose([blob.bucket.blob(self.locate(source)[1]) for source in sources], retry=None)

        activity.working_on(self.path(name))
        self._call("write", name, compose)

    def _put_new(self, bucket: str, key: str, data: bytes) -> None:
        self._conditionally(self._bucket(bucket).blob(key).upload_from_string, data, if_generation_match=0)

    def _delete(self, bucket: str, key: str, stamp: int | None = None) -> None:
        self._conditionally(self._bucket(bucket).blob(key).delete, if_generation_match=stamp)

    def _conditionally(self, request: Any, *arguments: object, if_generation_match: int | None) -> None:
        try:
            request(*arguments, if_generation_match=if_generation_match, retry=None)
        except Exception as error:
            if self._status(error) != CONDITION_FAILED:
                raise

    def _move(self, bucket: str, source: str, target: str) -> bool:
        original, copy = self._bucket(bucket).blob(source), self._bucket(bucket).blob(target)
        try:
            # Unlike a copy and a deletion, this leaves nothing for soft delete to keep and bill.
            original.bucket.move_blob(original, target, retry=None)
            return True
        except Exception as error:
            if self._status(error) not in (400, 403, 404, 405, 409, CONDITION_FAILED, NOT_IMPLEMENTED):
                raise
        token = copy.rewrite(original, retry=None)[0]
        while token:
            token = copy.rewrite(original, token=token, retry=None)[0]
        return False

    def _status(self, error: Exception) -> int | None:
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.cloud.storage.exceptions import InvalidResponse

        if isinstance(error, GoogleAuthError):
            return None if isinstance(error, TransportError) or error.retryable else 401
        if isinstance(error, InvalidResponse):
            return int(error.response.status_code)
        code = getattr(error, "code", 400 if type(error) in (ValueError, TypeError) else None)
        return int(code) if isinstance(code, int) else None
