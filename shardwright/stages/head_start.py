"""Converts images on the idle cores while Beam loads and the input is listed.

Helpers leave their results, by the digest of the file, in memory that the workers inherit. They know nothing of
labels or splits and reject nothing, so a build makes the same records whatever they got done.
"""

import contextlib
import functools
import mmap
import os
import signal
from collections.abc import Iterator
from itertools import islice
from typing import NoReturn

import msgspec

from shardwright.images.encode import encode_picture
from shardwright.images.load import ImageLoader
from shardwright.images.resize import resize_picture
from shardwright.model.errors import ShardwrightError
from shardwright.model.filenames import IMAGE_EXTENSIONS, extension, is_litter
from shardwright.model.hashing import content_digest
from shardwright.model.options.images import ImageOptions
from shardwright.model.outcome import Outcome
from shardwright.model.picture import Picture
from shardwright.model.rejects import Reject
from shardwright.tfrecord.framing import BrokenRecord, read_frames, write_frame

_ROOM, _MOST_RESULTS, _MOST_PIXELS = 32_000_000, 50_000, 25_000_000
_SIZES = range(8_000, 20_000_000)  # a smaller file is checked as fast as it is looked up
_Result = tuple[Outcome, bytes]  # the bytes are empty where the file's own are kept
_DECODER = msgspec.msgpack.Decoder(_Result)


def _recipe(options: ImageOptions) -> dict[str, object]:
    return {name: getattr(options, name) for name in ImageOptions.declared() if name != "fit" or options.resize}


class HeadStart:
    def __init__(self, options: ImageOptions, helpers: int) -> None:
        self._options, self._is_over = options, mmap.mmap(-1, 1)
        self._rooms = [mmap.mmap(-1, _ROOM // helpers) for _ in range(helpers)]

    def serves(self, options: ImageOptions) -> bool:
        return _recipe(options) == _recipe(self._options)

    def find(self, data: bytes) -> tuple[bytes, Outcome] | None:
        """The image to store for this file, and how it came about."""
        if len(data) not in _SIZES or not (place := self._places.get(content_digest(data))):
            return None
        number, start, end = place
        outcome, image = _DECODER.decode(self._rooms[number][start:end])
        return image or data, outcome

    def end(self) -> None:
        self._is_over[0] = 1

    @functools.cached_property
    def _places(self) -> dict[str, tuple[int, int, int]]:
        places = {}
        for number, room in enumerate(self._rooms):
            room.seek(0)
            with contextlib.suppress(BrokenRecord):  # at the room's empty rest, or at a result half written
                for result in read_frames(room):
                    end = room.tell() - 4
                    places[_DECODER.decode(result)[0].digest] = number, end - len(result), end
        return places

    def help(self, number: int, folder: str, parent: int) -> None:
        limited = _recipe(self._options) | {"max_pixels": min(self._options.max_pixels, _MOST_PIXELS)}
        loader, helpers = ImageLoader(ImageOptions.of(limited)), len(self._rooms)
        for path in islice(_image_paths(folder), number, _MOST_RESULTS, helpers):
            if self._is_over[0] or os.getppid() != parent:
                return
            with contextlib.suppress(OSError, Reject, ShardwrightError):  # the build will say so
                if os.path.getsize(path) in _SIZES:
                    with open(path, "rb") as file:
                        result = msgspec.msgpack.encode(self._converted(file.read(), loader))
                    try:
                        write_frame(self._rooms[number], result)
                    except ValueError:  # the room is full
                        return

    def _converted(self, data: bytes, loader: ImageLoader) -> _Result:
        options, loaded = self._options, loader.load(Picture(""), data, needs_pixels=False)
        fitted = resize_picture(loaded.picture, options.resize, options.fit) if options.resize else loaded.picture
        encoded = encode_picture(fitted, options.encoding, options.quality)
        return loaded.outcome(data, encoded), b"" if encoded.data is data else encoded.data or b""


def _image_paths(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not is_litter(name)]
        yield from (f"{parent}/{name}" for name in names if extension(name) in IMAGE_EXTENSIONS)


_running: list[HeadStart] = []  # forked workers inherit it


def taken_over(options: ImageOptions) -> HeadStart | None:
    """Ends the head start, as converting begins. None if there was none, or it was for other options."""
    for each in _running:
        each.end()
    return next((each for each in _running if each.serves(options)), None)


@contextlib.contextmanager
def head_start(folder: str, options: ImageOptions, helpers: int) -> Iterator[None]:
    """For a process that has no threads yet."""
    parent, children = os.getpid(), []
    try:
        with contextlib.suppress(OSError):  # without memory or processes to spare, the build starts as late as it must
            _running.append(started := HeadStart(options, helpers))
            for number in range(helpers):
                children.append(os.fork() or _be_helper(started, number, folder, parent))
        yield
    finally:
        _running.clear()
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _be_helper(started: HeadStart, number: int, folder: str, parent: int) -> NoReturn:
    try:
        os.nice(19)
        for descriptor in (1, 2):  # a library's warning would come twice
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        started.help(number, folder, parent)
    finally:
        os._exit(0)
