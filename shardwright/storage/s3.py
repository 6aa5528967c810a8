"""A folder on S3, or on a server that speaks its protocol."""

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from shardwright.core import activity
from shardwright.core.errors import StorageError, UsageError
from shardwright.core.hashing import hash64
from shardwright.storage.base import ByteRange, Entry
from shardwright.storage.remote import RemoteFolder
from shardwright.storage.store import CONDITION_FAILED, MISSING, NOT_IMPLEMENTED, REFUSED, UnsupportedError
from shardwright.storage.transfer import BLOCK, PIECE, Fetched, Moving

if TYPE_CHECKING:
    from shardwright.storage.s3_shortcut import Shortcut

Settings = tuple[tuple[str, Any], ...]
_MOST_PARTS, _SMALLEST_PART, _LARGEST_COPY = 10_000, 5 << 20, 1 << 30
_BAD_REQUEST = 400
_MD5 = re.compile("[0-9a-fA-F]{32}")
# S3 answers these with a 4xx status, and asks for the request again.
_PASSING = ("RequestTimeout", "ConditionalRequestConflict", "OperationAborted", "BadDigest", "IncompleteBody")


# Beam's options -> boto3's arguments
BEAM_OPTIONS = {
    "s3_access_key_id": "aws_access_key_id",
    "s3_secret_access_key": "aws_secret_access_key",
    "s3_session_token": "aws_session_token",
    "s3_endpoint_url": "endpoint_url",
    "s3_region_name": "region_name",
    "s3_api_version": "api_version",
    "s3_verify": "verify",
}


def s3_settings(options: object) -> Settings:
    """From an object that has Beam's S3 options as attributes."""
    given = [(ours, value) for theirs, ours in BEAM_OPTIONS.items() if (value := getattr(options, theirs, None))]
    return (*given, ("use_ssl", not getattr(options, "s3_disable_ssl", False)))


class _Clients(NamedTuple):
    boto: Any
    shortcut: "Shortcut"


@functools.lru_cache(maxsize=8)
def _client(settings: Settings, pays: bool, process: int) -> _Clients:
    try:
        import boto3
        import botocore.session
        from botocore import UNSIGNED
        from botocore.config import Config
        from botocore.credentials import Credentials

        from shardwright.storage.s3_shortcut import Shortcut
    except ImportError:
        raise UsageError(
            "s3:// paths need the aws extra. In the Shardwright folder, run: pip install '.[aws]'"
        ) from None
    core, given = botocore.session.get_session(), dict(settings)
    core.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_parse_time)
    session = boto3.session.Session(botocore_session=core)
    if key := given.get("aws_access_key_id"):
        credentials = Credentials(key, given.get("aws_secret_access_key"), given.get("aws_session_token"))
    else:
        credentials = session.get_credentials()
    config = Config(retries={"mode": "standard", "total_max_attempts": 1}, max_pool_connections=32, connect_timeout=30)
    if credentials is None:
        config = config.merge(Config(signature_version=UNSIGNED))  # enough for a public bucket
    client = session.client("s3", config=config, **given)
    if pays:
        client.meta.events.register("before-call.s3", _agree_to_pay)
    return _Clients(client, Shortcut(client, credentials))


def _parse_time(value: Any) -> Any:
    """botocore's own parser tries every format, which is most of the cost of a listing."""
    try:
        return datetime.fromisoformat(value)
    except (TypeError, ValueError):
        from botocore.utils import parse_timestamp

        return parse_timestamp(value)


def _agree_to_pay(params: dict[str, Any], **_: object) -> None:
    params["headers"]["x-amz-request-payer"] = "requester"


def _stamp(description: dict[str, Any]) -> int:
    return _stamp_of(description["LastModified"], description["ETag"])


def _stamp_of(modified: datetime, etag: str) -> int:
    return int(modified.timestamp()) << 64 | hash64(0, "etag", etag.strip('"'))


def _listed(found: dict[str, Any]) -> Entry:
    """An ETag that is an MD5 is in the stamp. Any other also depends on how the object was uploaded."""
    etag = found["ETag"].strip('"')
    return Entry(found["Key"], found["Size"], _stamp(found), checksum="" if _MD5.fullmatch(etag) else etag)


@dataclass(frozen=True)
class S3Folder(RemoteFolder):
    settings: Settings = field(default=(), repr=False)  # boto3's arguments, which may hold secrets
    # Read where the job is started, so that it travels to a cluster's workers.
    pays: bool = field(default_factory=lambda: os.environ.get("AWS_REQUEST_PAYER") == "requester", repr=False)
    if_refused = "If the bucket's readers pay, agree to that with AWS_REQUEST_PAYER=requester."

    @property
    def _clients(self) -> _Clients:
        return _client(self.settings, self.pays, os.getpid())  # a forked process must not share connections

    @property
    def client(self) -> Any:
        return self._clients.boto

    def _page(self, bucket: str, prefix: str, shallow: bool, token: str | None) -> tuple[list[Entry], str | None]:
        extra = ({"Delimiter": "/"} if shallow else {}) | ({"ContinuationToken": token} if token else {})
        page = self.client.list_objects_v2(Bucket=bucket, Prefix=prefix, **extra)
        entries = [Entry(folder["Prefix"], is_folder=True) for folder in page.get("CommonPrefixes", ())]
        entries += map(_listed, page.get("Contents", ()))
        return entries, page["NextContinuationToken"] if page.get("IsTruncated") else None

    def _head(self, bucket: str, key: str) -> tuple[Entry, str | None]:
        found = self.client.head_object(Bucket=bucket, Key=key)
        return Entry(key, found["ContentLength"], _stamp(found)), found.get("ContentEncoding")

    def _get(self, bucket: str, key: str, span: tuple[int, int] | None) -> Fetched:
        extra = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
        if answer := self._clients.shortcut.get(bucket, key, extra.get("Range")):
            return Fetched(answer.data, _stamp_of(answer.modified, answer.etag), answer.encoding)
        found, data = self.client.get_object(Bucket=bucket, Key=key, **extra), Moving(f"s3://{bucket}/{key}")
        for piece in found["Body"].iter_chunks(PIECE):
            data.write(piece)
        return Fetched(data.getvalue(), _stamp(found), found.get("ContentEncoding"))

    def _ask(self, name: str, operation: str, data: bytes | None = None, **more: Any) -> Any:
        def request(bucket: str, key: str) -> Any:
            body = {} if data is None else {"Body": Moving(self.path(name), data)}
            return getattr(self.client, operation)(Bucket=bucket, Key=key, **body, **more)

        return self._call("write", name, request)

    def _upload(self, name: str, file: IO[bytes], size: int) -> None:
        if size <= BLOCK:
            self._ask(name, "put_object", file.read())
        else:
            self._upload_parts(name, iter(lambda: file.read(max(BLOCK, size // _MOST_PARTS + 1)), b""))

    def _upload_parts(self, name: str, pieces: Iterable[bytes | ByteRange]) -> None:
        # boto3's own uploader would start the whole file again when one part fails.
        upload = self._ask(name, "create_multipart_upload")["UploadId"]
        try:
            parts = [
                {"PartNumber": number, "ETag": self._add_part(name, piece, PartNumber=number, UploadId=upload)}
                for number, piece in enumerate(pieces, 1)
            ]
            self._ask(name, "complete_multipart_upload", MultipartUpload={"Parts": parts}, UploadId=upload)
        except BaseException:
            with contextlib.suppress(Exception):  # one try: the next build aborts what is left
                bucket, key = self.locate(name)
                self.client.abort_multipart_upload(Bucket=bucket, Key=key, UploadId=upload)
            raise

    def _add_part(self, name: str, piece: bytes | ByteRange, **part: Any) -> Any:
        if isinstance(piece, ByteRange):
            source = dict(zip(("Bucket", "Key"), self.locate(piece.name), strict=True))
            span = f"bytes={piece.offset}-{piece.offset + piece.length - 1}"
            activity.working_on(self.path(name))
            try:
                copied = self._ask(name, "upload_part_copy", CopySource=source, CopySourceRange=span, **part)
                return copied["CopyPartResult"]["ETag"]
            except UnsupportedError:
                piece = b"".join(self.blocks_of(piece))
        return self._ask(name, "upload_part", piece, **part)["ETag"]

    def join(self, name: str, ranges: Sequence[ByteRange]) -> None:
        lengths = [each.length for each in ranges]
        if _SMALLEST_PART <= max(lengths) <= _LARGEST_COPY and 2 * len(ranges) <= _MOST_PARTS:
            self._upload_parts(name, self._as_parts(ranges))
        else:
            super().join(name, ranges)

    def _as_parts(self, ranges: Sequence[ByteRange]) -> Iterator[bytes | ByteRange]:
        """A range that is too short for a part passes through this machine, with enough of the next to fill one."""
        held = bytearray()
        for name, offset, length, _ in ranges:
            if held:
                taken = min(length, _SMALLEST_PART - len(held))
                held += b"".join(self.blocks_of(ByteRange(name, offset, taken)))
                offset, length = offset + taken, length - taken
            if len(held) == _SMALLEST_PART:
                yield bytes(held)
                held.clear()
            if length >= _SMALLEST_PART:
                yield ByteRange(name, offset, length)
            else:
                held += b"".join(self.blocks_of(ByteRange(name, offset, length)))
        if held:
            yield bytes(held)

    def drop_unfinished(self, folder: str, before: int | None = None) -> None:
        def abort(bucket: str, key: str) -> None:
            for page in self.client.get_paginator("list_multipart_uploads").paginate(Bucket=bucket, Prefix=f"{key}/"):
                for upload in page.get("Uploads", ()):
                    started = upload.get("Initiated")
                    if before is None or (started and int(started.timestamp()) < before >> 64):
                        self.client.abort_multipart_upload(
                            Bucket=bucket, Key=upload["Key"], UploadId=upload["UploadId"]
                        )

        with contextlib.suppress(StorageError):  # it takes two permissions that nothing else needs
            self._call("tidy", folder, abort)

    def _conditionally(self, request: Any, condition: dict[str, str]) -> None:
        try:
            request(**condition)
        except Exception as error:
            if self._status(error) == NOT_IMPLEMENTED:  # an older server: our own look just before must do
                request()
            elif self._status(error) != CONDITION_FAILED:
                raise

    def _put_new(self, bucket: str, key: str, data: bytes) -> None:
        put = functools.partial(self.client.put_object, Bucket=bucket, Key=key, Body=data)
        self._conditionally(put, {"IfNoneMatch": "*"})

    def _move(self, bucket: str, source: str, target: str) -> bool:
        from boto3.s3.transfer import TransferConfig

        config = TransferConfig(multipart_threshold=4 << 30, multipart_chunksize=1 << 30, use_threads=False)
        self.client.copy({"Bucket": bucket, "Key": source}, bucket, target, Config=config)
        return False

    def _delete(self, bucket: str, key: str, stamp: int | None = None) -> None:
        delete = functools.partial(self.client.delete_object, Bucket=bucket, Key=key)
        if stamp is None:
            delete()
        elif _stamp(found := self.client.head_object(Bucket=bucket, Key=key)) == stamp:
            self._conditionally(delete, {"IfMatch": found["ETag"]})

    def _status(self, error: Exception) -> int | None:
        from botocore import exceptions

        if not isinstance(error, exceptions.ClientError):
            of_the_link = (
                exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError,
                exceptions.FlexibleChecksumError, exceptions.CredentialRetrievalError,
            )  # fmt: skip
            is_a_mistake = isinstance(error, exceptions.BotoCoreError | ValueError)
            return _BAD_REQUEST if is_a_mistake and not isinstance(error, of_the_link) else None
        code = error.response.get("Error", {}).get("Code")
        status: int = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", _BAD_REQUEST)
        if code in _PASSING or status < 300:  # a copy can fail after its 200 is sent
            return None
        # A missing bucket is no missing file, and a bad key or clock is no closed one.
        meant = {MISSING: ("404", "NoSuchKey", "NotFound"), REFUSED: ("403", "AccessDenied", "Forbidden")}
        return _BAD_REQUEST if status in meant and code not in meant[status] else status
