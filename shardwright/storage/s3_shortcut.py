"""GETs that follow the way of one that boto3 has made, for a third of its CPU time.

boto3 works out the endpoint, the region and the signature's kind anew for each key, which takes longer than converting
a small image. So the first GET from a bucket is its own, and later ones use the same address, connections and signer.
Whatever does not plainly succeed is left to boto3, which knows the errors and the redirects.
"""

import base64
import hashlib
import re
import zlib
from collections.abc import Callable, Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import quote

import google_crc32c
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from urllib3.exceptions import HTTPError

from shardwright.storage.transfer import PIECE, Moving

_PLAIN_SIGNATURE = re.compile(r"AWS4-HMAC-SHA256 Credential=[^,]+/([^/]+)/s3/aws4_request,")
_SAME_FOR_EVERY_KEY = ("x-amz-request-payer", "x-amz-checksum-mode", "User-Agent")
_CHECKSUMS: dict[str, Callable[[bytes], bytes]] = {
    "x-amz-checksum-crc32": lambda data: zlib.crc32(data).to_bytes(4),
    "x-amz-checksum-crc32c": lambda data: int(google_crc32c.value(data)).to_bytes(4),
    "x-amz-checksum-sha1": lambda data: hashlib.sha1(data).digest(),
    "x-amz-checksum-sha256": lambda data: hashlib.sha256(data).digest(),
}


class Answer(NamedTuple):
    data: bytes
    modified: datetime
    etag: str
    encoding: str | None


class _Way(NamedTuple):
    connections: Any  # boto3's own pool, with its proxy, certificates and timeouts
    url: str  # up to the key
    target: str  # the same, as the request's first line has it
    headers: dict[str, str]
    region: str | None  # None if requests go unsigned


class Shortcut:
    def __init__(self, client: Any, credentials: Any) -> None:
        self._credentials, self._ways = credentials, dict[str, _Way]()
        client.meta.events.register("before-parameter-build.s3.GetObject", _note_the_object)
        client.meta.events.register("request-created.s3.GetObject", _note_the_request)
        client.meta.events.register("after-call.s3.GetObject", self._learn)

    def _learn(self, http_response: Any, context: dict[str, Any], **_: object) -> None:
        if http_response.status_code >= 300:
            return
        (bucket, key), request, raw = context["our object"], context["our request"], http_response.raw
        signed = _PLAIN_SIGNATURE.match(request.headers.get("Authorization", ""))
        if not signed and (self._credentials or "Authorization" in request.headers):
            return
        connections, end = getattr(raw, "_pool", None), quote(key)
        if connections and request.url.endswith(f"/{end}") and raw.url.endswith(f"/{end}"):
            headers = {name: request.headers[name] for name in _SAME_FOR_EVERY_KEY if name in request.headers}
            url, target = request.url.removesuffix(end), raw.url.removesuffix(end)
            self._ways[bucket] = _Way(connections, url, target, headers, signed[1] if signed else None)

    def get(self, bucket: str, key: str, byte_range: str | None) -> Answer | None:
        """None if boto3 has to ask. After a failure it asks until it succeeds, so a busy store gets no more to do."""
        if not (way := self._ways.get(bucket)):
            return None
        try:
            answer = self._ask(way, quote(key), byte_range, Moving(f"s3://{bucket}/{key}"))
        except HTTPError:
            answer = None
        if not answer:
            self._ways.pop(bucket, None)
        return answer

    def _ask(self, way: _Way, end: str, byte_range: str | None, body: Moving) -> Answer | None:
        request = AWSRequest("GET", way.url + end, way.headers | ({"Range": byte_range} if byte_range else {}))
        if way.region:
            S3SigV4Auth(self._credentials.get_frozen_credentials(), "s3", way.region).add_auth(request)
        response = way.connections.urlopen(
            "GET",
            way.target + end,
            headers=dict(request.headers.items()),
            retries=False,
            redirect=False,
            assert_same_host=False,
            preload_content=False,
            enforce_content_length=True,
        )
        for piece in response.stream(PIECE, decode_content=False):
            body.write(piece)
        data, headers = body.getvalue(), response.headers
        if response.status != (206 if byte_range else 200) or not _passes_its_checksums(data, headers):
            return None
        modified = parsedate_to_datetime(headers["Last-Modified"])
        return Answer(data, modified, headers["ETag"], headers.get("Content-Encoding"))


def _note_the_object(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
    context.setdefault("our object", (params["Bucket"], params["Key"]))


def _note_the_request(request: Any, **_: object) -> None:
    request.context["our request"] = request


def _passes_its_checksums(data: bytes, headers: Mapping[str, str]) -> bool:
    """One with a dash is made from the checksums of an upload's parts, and cannot be compared."""
    stated = {name: headers[name] for name in _CHECKSUMS if name in headers and "-" not in headers[name]}
    return all(base64.b64encode(_CHECKSUMS[name](data)).decode() == value for name, value in stated.items())
