"""File names: their extensions, their spellings in label files, numbered series, and the names in OUTPUT."""

import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from shardwright.core.errors import UsageError

VOLUME_EXTENSIONS = frozenset(("nii", "nii.gz"))
IMAGE_EXTENSIONS = VOLUME_EXTENSIONS | frozenset(
    ("jpg", "jpeg", "jpe", "jfif", "mpo", "png", "apng", "bmp", "dib", "gif", "webp", "tif", "tiff", "avif",
     "heic", "heif", "hif", "ppm", "pgm", "pbm", "pnm", "jp2", "j2k", "jxl", "dcm", "dicom")
)  # fmt: skip
DICOM_EXTENSIONS = frozenset(("dcm", "dicom"))  # among those, though some such files hold no pixels
# These are images only under --pages each. Otherwise they are strays among the photographs.
VIDEO_EXTENSIONS = frozenset(
    ("mp4", "m4v", "mov", "3gp", "mkv", "webm", "avi", "mpg", "mpeg", "ts", "mts", "m2ts", "wmv", "flv", "ogv")
)
_DROPPED_EXTENSIONS = IMAGE_EXTENSIONS | VIDEO_EXTENSIONS
NEVER_DICOM = _DROPPED_EXTENSIONS - DICOM_EXTENSIONS
# Camera raw files are TIFF inside, and would pass for their tiny preview.
CAMERA_EXTENSIONS = frozenset(
    ("3fr", "arw", "cr2", "cr3", "dng", "erf", "nef", "nrw", "orf", "pef", "raf", "rw2", "sr2", "srw", "thm")
)
SYSTEM_FILES = frozenset(
    ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found", "__pycache__")
)
MANIFEST, REJECTS, REPORT, STAGING = "manifest.json", "rejects.jsonl", "report.html", ".shardwright"
HISTORY = "index/history.jsonl"
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|\w+://")
_NUMBERED = re.compile(r"(.*[-_.][a-z]*)([0-9]{1,6})([-_]of[-_]([0-9]{1,6}))([^/0-9][^/]*|)")
_HASH = re.compile(r"^-[0-9a-f]{8,}(?=\.)")  # Hugging Face once gave each part its own
_MOST_LISTED = 100


def is_hidden_or_system(name: str) -> bool:
    """Whether this file or folder is one that operating systems and tools leave behind."""
    return name.startswith(".") or name.lower() in SYSTEM_FILES


def extension(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    suffix = suffix.lower()
    if suffix == "gz" and stem[-4:].lower() == ".nii":
        return "nii.gz"
    return suffix if stem and "/" not in suffix else ""


def without_extension(name: str) -> str:
    """Only an image's or a video's extension goes: the id 1.2.840 has none."""
    stem, _, suffix = name.rpartition(".")
    if stem and suffix.lower() in _DROPPED_EXTENSIONS:
        return stem
    return stem[:-4] if stem and extension(name) == "nii.gz" else name


def is_video(name: str) -> bool:
    return extension(name) in VIDEO_EXTENSIONS


def is_volume_or_video(name: str) -> bool:
    return extension(name) in VOLUME_EXTENSIONS or is_video(name)


def is_absolute(name: str) -> bool:
    return bool(_ABSOLUTE.match(name))


def comparable(name: str) -> str:
    """A name as a label file could spell it."""
    name = name.replace("\\", "/")
    return name if name.isascii() else unicodedata.normalize("NFC", name)


class _Series(NamedTuple):
    before: str
    after: str
    present: list[str]
    missing: list[str]


def _series(names: Iterable[str]) -> Iterator[_Series]:
    numbers = defaultdict[tuple[str, str, int], set[str]](set)
    for found in filter(None, map(_NUMBERED.fullmatch, names)):
        numbers[found[1], found[3] + _HASH.sub("-*", found[5]), int(found[4])].add(found[2])
    for (before, after, total), written in sorted(numbers.items()):
        present, width = set(map(int, written)), min(map(len, written))
        expected = range(1, total + 1) if total in present and 0 not in present else range(total)  # some count from 1
        missing = [f"{before}{number:0{width}d}{after}" for number in expected if number not in present]
        yield _Series(before, after, sorted(written), missing)


def missing_parts(names: Iterable[str]) -> list[str]:
    return [name for series in _series(names) for name in series.missing]


def check_parts(names: Iterable[str], is_wanted: Callable[[str], bool], path: Callable[[str], str]) -> None:
    """Raises UsageError for a missing part that INPUT would have included."""
    for series in _series(names):
        if missing := list(filter(is_wanted, series.missing)):
            numbers = ",".join(series.present[:_MOST_LISTED])
            glob = series.before + (f"{{{numbers}}}" if len(series.present) > 1 else numbers) + series.after
            others = f", and so are {len(missing) - 1:,} more" if len(missing) > 1 else ""
            raise UsageError(
                f"{path(missing[0])} is missing from its numbered series{others}. Download or copy it again. To take "
                f"only some parts, pick them with a glob, such as {shlex.quote(path(glob))}."
            )
