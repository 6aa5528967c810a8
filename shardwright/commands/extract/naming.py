"""A file name for each record: its own where that is safe, always below OUTPUT, and unlike any other."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shardwright.commands.extract.plan import ExtractPlan
from shardwright.core.filenames import IMAGE_EXTENSIONS, extension, is_hidden_or_system, without_extension
from shardwright.core.hashing import hash64
from shardwright.core.splits import split_in, split_kind
from shardwright.core.text import name_bytes
from shardwright.dataset.records import Record
from shardwright.labels.search_area import is_format_folder

_EXTENSIONS = {
    "jpeg": ("jpg", "jpeg", "jpe", "jfif"), "tiff": ("tif", "tiff"), "jpeg2000": ("jp2", "j2k"),
    "heif": ("heic", "heif"), "ppm": ("ppm", "pgm", "pbm", "pnm"),
}  # fmt: skip
_OUR_FILES = {"csv", "json", "jsonl", "parquet"}
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_NUMBERED = re.compile(r"(~[0-9]+)+$")
_LONGEST_PART, _LONGEST_PATH = 200, 600  # in bytes; disks allow 255, and stores 1024


class ProposedName(NamedTuple):
    task: int
    number: int
    name: str


def _part(text: str) -> str:
    part = name_bytes(_UNSAFE.sub("_", text))[:_LONGEST_PART].decode(errors="ignore").strip()
    return f"_{part}" if is_hidden_or_system(part) else part  # or a build would pass over it


def safe_name(written: str, format: str, fallback: str) -> str:
    """Every file ends as an image does and no folder does, so the two never meet under one name."""
    *folders, file = [part for part in re.split(r"[/\\]", written) if part.strip(". ")] or [fallback]
    endings = _EXTENSIONS.get(format, (format,))
    ending = file.rpartition(".")[2] if extension(file) in endings else endings[0]
    folders = [
        f"{part}_" if extension(part) in IMAGE_EXTENSIONS | _OUR_FILES else part for part in map(_part, folders) if part
    ]
    parts = [*folders[-50:], f"{_part(without_extension(file)) or fallback}.{ending}"]
    while len("/".join(parts).encode()) > _LONGEST_PATH:
        del parts[0]
    return "/".join(parts)


def split_folder(split: str) -> str:
    """A split named masks or labels must not pass for a folder of annotations."""
    return f"{split}_split" if is_format_folder(split) and not split_in(split) else split


def proposed_name(record: Record, task: int, number: int, listing: ExtractPlan, has_labels: bool) -> str:
    """With labels in metadata.csv, the record's own. Otherwise it is the folders that tell a build the split."""
    split, shard, _ = listing.tasks[task]
    if not (format := record.image.file_format()):
        raise ValueError("its image is in no known format")
    name = safe_name(record.text("filename"), format, f"{split}-{shard:05d}-{number:06d}")
    if has_labels:
        return name
    if listing.manifest.features.has_spatial_target:
        return f"images/{split_folder(split)}/{name.rpartition('/')[2]}"
    top = name.partition("/")[0]
    is_there = top == split if listing.needs_split_folders else split_kind(top.lower()) == split_kind(split)
    return name if is_there else f"{split}/{name}"


def _identity(name: str) -> str:
    """As a disk that ignores case sees it. A mask has its image's name without the extension, so that is left out."""
    return unicodedata.normalize("NFC", name.rpartition(".")[0]).casefold()


def proposed_name_bucket(named: ProposedName, buckets: int) -> int:
    """All names that could meet, also once they are numbered, are in one bucket."""
    return hash64(0, "name", _NUMBERED.sub("", _identity(named.name))) % buckets


def renamed(names: Iterable[ProposedName]) -> Iterator[ProposedName]:
    """The first to want a name keeps it. Only the others come out, as name~2, name~3."""
    wanting = defaultdict[str, list[ProposedName]](list)
    for named in sorted(names):
        wanting[_identity(named.name)].append(named)
    taken = set(wanting)
    for identity, (_, *others) in wanting.items():
        copy = 1
        for named in others:
            while f"{identity}~{(copy := copy + 1)}" in taken:
                pass
            taken.add(f"{identity}~{copy}")
            stem, _, ending = named.name.rpartition(".")
            yield named._replace(name=f"{stem}~{copy}.{ending}")
