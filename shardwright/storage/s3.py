"""A folder on S3, or on a server that speaks its protocol."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

from shardwright.model import activity
from shardwright.model.errors import UsageError
from shardwright.model.hashing import hash64
from shardwright.storage.base import Entry
from shardwright.storage.remote import RemoteFolder

Settings = tuple[tuple[str, Any], ...]
_PART_SIZE = 64 << 20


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


@functools.lru_cache(maxsize=8)
def _client(settings: Settings, process: int) -> Any:
    try:
        import boto3
        from botocore.config import Config
    except ImportError:
        raise UsageError(
            "s3:// paths need the aws extra. In the Shardwright folder, run: pip install '.[aws]'"
        ) from None
    config = Config(retries={"mode": "standard"}, max_pool_connections=32, connect_timeout=10)
    return boto3.session.Session().client("s3", config=config, **dict(settings))


def _stamp(description: dict[str, Any]) -> int:
    return int(description["LastModified"].timestamp()) << 64 | hash64(0, "etag", description["ETag"].strip('"'))


@dataclass(frozen=True)
class S3Folder(RemoteFolder):
    settings: Settings = field(default=(), repr=False)  # boto3's arguments, which may hold secrets

    @property
    def client(self) -> Any:
        return _client(self.settings, os.getpid())  # a forked process must not share connections

    def _list(self, bucket: str, prefix: str, shallow: bool) -> Iterator[Entry]:
        pages = self.client.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=bucket, Prefix=prefix, **({"Delimiter": "/"} if shallow else {})):
            for folder in page.get("CommonPrefixes", ()):
                yield Entry(folder["Prefix"], is_folder=True)
            for found in page.get("Contents", ()):
                yield Entry(found["Key"], found["Size"], _stamp(found))

    def _head(self, bucket: str, key: str) -> Entry:
        found = self.client.head_object(Bucket=bucket, Key=key)
        return Entry(key, found["ContentLength"], _stamp(found))

    def _get(self, bucket: str, key: str, span: tuple[int, int] | None) -> tuple[bytes, int]:
        extra = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
        found = self.client.get_object(Bucket=bucket, Key=key, **extra)
        return found["Body"].read(), _stamp(found)

    def _put(self, bucket: str, key: str, file: IO[bytes]) -> None:
        client, block = self.client, file.read(_PART_SIZE)
        if len(block) < _PART_SIZE:
            client.put_object(Bucket=bucket, Key=key, Body=block)
            return
        # boto3's own uploader closes the file, which would rule out a second attempt.
        upload = {"Bucket": bucket, "Key": key}
        upload["UploadId"] = client.create_multipart_upload(**upload)["UploadId"]
        try:
            parts: list[dict[str, Any]] = []
            while block:
                activity.working_on(f"s3://{bucket}/{key}")
                number = len(parts) + 1
                tag = client.upload_part(Body=block, PartNumber=number, **upload)["ETag"]
                parts.append({"PartNumber": number, "ETag": tag})
                block = file.read(_PART_SIZE)
            client.complete_multipart_upload(MultipartUpload={"Parts": parts}, **upload)
        except BaseException:
            client.abort_multipart_upload(**upload)
            raise

    def _copy(self, bucket: str, source: str, target: str) -> None:
        from boto3.s3.transfer import TransferConfig

        config = TransferConfig(multipart_threshold=4 << 30, multipart_chunksize=1 << 30, use_threads=False)
        self.client.copy({"Bucket": bucket, "Key": source}, bucket, target, Config=config)

    def _delete(self, bucket: str, key: str) -> None:
        self.client.delete_object(Bucket=bucket, Key=key)

    def _is_missing(self, error: Exception) -> bool:
        response = getattr(error, "response", None) or {}
        return response.get("Error", {}).get("Code") in ("404", "NoSuchKey", "NotFound")
