"""Standard streams may be closed, full or cut off by `| head`. None of that may stop a job."""

import contextlib
import io
import os
import sys
from typing import BinaryIO, TextIO


class ForgivingStream(io.TextIOBase):
    """Drops what cannot be written, and remembers why."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self.failure: OSError | ValueError | None = None

    def write(self, text: str) -> int:
        try:
            if self._stream:
                self._stream.write(text.encode(self.encoding, "backslashreplace").decode(self.encoding))
                self._stream.flush()
        except (OSError, ValueError) as error:
            self.failure = error
        return len(text)

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return getattr(self._stream, "encoding", None) or "utf-8"

    @property
    def buffer(self) -> BinaryIO:
        return self._stream.buffer if self._stream else io.BytesIO()

    def isatty(self) -> bool:
        return bool(self._stream and not self._stream.closed and self._stream.isatty())

    def fileno(self) -> int:
        return self._stream.fileno() if self._stream else super().fileno()


def flush_output() -> None:
    ForgivingStream(sys.stdout).write("")


def point_at_null(descriptor: int) -> None:
    if (null := os.open(os.devnull, os.O_RDWR)) != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)


def reserve_standard_descriptors() -> None:
    """A closed one would go to the next file that is opened, and what a library prints would land in a shard."""
    for descriptor in (0, 1, 2):
        with contextlib.suppress(OSError):
            os.fstat(descriptor)
            continue
        point_at_null(descriptor)
