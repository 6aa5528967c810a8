"""Stands in front of a stand-in store, and enforces what the real service documents."""

import contextlib
import gzip
import http.client
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Limits:
    """`fault_for(method, path)` gives None, an HTTP status, (status, S3's error code), or "cut" for half an answer."""

    port: int
    is_gcs: bool = False
    fault_for: Callable = lambda method, path: None
    uplink: int | None = None  # bytes a second, for all connections together
    readers_pay: bool = False
    writes: Counter = field(default_factory=Counter)  # by GCS object
    too_fast: Counter = field(default_factory=Counter)
    requests: list = field(default_factory=list)
    _written_at: dict = field(default_factory=dict)
    _link_free_at: float = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def receive(self, stream, length):
        pieces = []
        while length and (piece := stream.read(min(length, 1 << 16))):
            pieces.append(piece)
            length -= len(piece)
            if self.uplink:
                with self._lock:
                    self._link_free_at = arrival = max(self._link_free_at, time.monotonic()) + len(piece) / self.uplink
                time.sleep(max(0, arrival - time.monotonic()))
        return b"".join(pieces)

    def refusal(self, method, path, headers, body):
        self.requests.append((method, path))
        has_payer = "userProject=" in path or "upload_id=" in path or headers.get("x-amz-request-payer") == "requester"
        if self.readers_pay and not has_payer:
            return (400, "Bucket is a requester pays bucket but no user project provided.") if self.is_gcs else 403
        if fault := self.fault_for(method, path):
            return fault
        target = re.search(r"(?:rewriteTo/b/[^/]+|moveTo)/o/([^?]+)", path)
        name = re.search(rb'"name": "([^"]+)"', body[:2000]) if "/upload/" in path else None
        if self.is_gcs and method == "POST" and (target or name):
            key = unquote(target[1]) if target else name[1].decode("unicode_escape")
            with self._lock:
                if time.monotonic() - self._written_at.get(key, -1) < 1:
                    self.too_fast[key] += 1
                    return 429
                self._written_at[key] = time.monotonic()
                self.writes[key] += 1
        return None

    def answer(self, method, path, headers, body):
        if move := re.fullmatch(r"(.*(/b/[^/]+)/o/[^/]+)/moveTo(/o/.*)", path):  # the emulator cannot move
            copied = self._ask(method, f"{move[1]}/copyTo{move[2]}{move[3]}", {}, b"{}")
            self._ask("DELETE", move[1], {}, b"")
            return copied
        status, answered, content = self._ask(method, path, headers, body)
        is_gzip = self.is_gcs and answered.get("Content-Encoding") == "gzip"
        if is_gzip and "gzip" not in headers.get("Accept-Encoding", ""):  # inflated on the way, and without ranges
            headers.pop("Range", None)
            return 200, {}, gzip.decompress(self._ask(method, path, headers | {"Accept-Encoding": "gzip"}, body)[2])
        return status, answered, content

    def _ask(self, method, path, headers, body):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as store:
            if condition := method == "DELETE" and re.search(r"ifGenerationMatch=(\d+)", path):  # the emulator has none
                store.request("GET", path.partition("?")[0])
                found = re.search(rb'"generation": ?"(\d+)"', store.getresponse().read())
                if found and found[1].decode() != condition[1]:
                    return 412, {}, b""
            store.request(method, path, body, headers)
            answer = store.getresponse()
            return answer.status, dict(answer.getheaders()), answer.read()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        limits, length = self.server.limits, int(self.headers.get("Content-Length", 0))
        if len(body := limits.receive(self.rfile, length)) < length:
            raise ConnectionError
        fault = limits.refusal(self.command, self.path, self.headers, body)
        if fault in (None, "cut"):
            status, headers, content = limits.answer(
                self.command, self.path, {name.title(): value for name, value in self.headers.items()}, body
            )
        else:
            status, code = fault if isinstance(fault, tuple) else (fault, "")
            text = f'{{"error": {{"message": "{code}"}}}}' if limits.is_gcs else f"<Error><Code>{code}</Code></Error>"
            headers, content = {}, text.encode() if code and self.command != "HEAD" else b""
        headers.pop("Transfer-Encoding", None)
        if "Location" in headers:  # the rest of a resumable upload must come through here too
            headers["Location"] = headers["Location"].replace(f":{limits.port}/", f":{self.server.server_port}/")
        self.send_response_only(status)
        for header in ({"Content-Length": str(len(content))} | headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)
        self.close_connection = fault == "cut"

    do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = forward


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_):
        """A failing build hangs up on its other requests."""


@contextlib.contextmanager
def serving(limits):
    """Yields its own port."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.limits = limits
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def faulty_proxy(port, fault_for):
    return serving(Limits(port, fault_for=fault_for))
