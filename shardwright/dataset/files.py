"""The TFRecord files that a path stands for, when no manifest lists them."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from shardwright.containers.base import CONTAINERS, Container, container_named
from shardwright.containers.compression import decompressing, detect_compression
from shardwright.containers.framing import (
    BrokenCompression,
    BrokenRecord,
    BrokenStream,
    LongRecord,
    record_limit,
    starts_with_frame,
)
from shardwright.containers.tfrecord import TFRecord
from shardwright.core.errors import UsageError
from shardwright.core.filenames import MANIFEST, REJECTS, STAGING, is_hidden_or_system
from shardwright.core.splits import split_in_path, split_kind, split_order
from shardwright.dataset.file_kinds import other_kind
from shardwright.dataset.manifest import SHARD_NAME
from shardwright.storage import Folder
from shardwright.storage.selection import select_files

_RECORD_NAME = re.compile(
    r"(\.(tfrecords?|tfrec|tfr|records?)(-\d+)?|-\d+-of-\d+)(\.(gz|gzip|zlib|zz|deflate))?$", re.IGNORECASE
)
UNPACK_TO_READ = "If a record is meant to inflate to that much, unpack the file first"


class RecordFile(NamedTuple):
    name: str
    compression: str
    format: str = "tfrecord"

    @property
    def container(self) -> Container:
        return container_named(self.format, self.compression)


def dataset_folder(path: Folder) -> Folder:
    """The manifest's own path stands for its dataset."""
    return path.parent()[0] if path.url.endswith(f"/{MANIFEST}") else path


def find_record_files(path: Folder) -> tuple[Folder, list[RecordFile]]:
    """In a folder or a glob, a file counts if its name or its first bytes say so."""
    folder, name = path.parent()
    if (not path.is_remote or path.url.count("/") > 2) and folder.stat(name):
        return folder, [_own_shard(folder, name) or RecordFile(name, _sniff(folder, name)[0])]
    source = select_files(path, None, "Check the path.")
    files = []
    for entry in sorted(source.root.walk()):
        if not entry.fault and source.includes(entry.name) and not any(map(is_hidden_or_system, entry.name.split("/"))):
            compression, has_frames = _sniff(source.root, entry.name)
            if has_frames or _RECORD_NAME.search(entry.name):
                files.append(RecordFile(entry.name, compression))
            elif shard := _own_shard(source.root, entry.name):
                files.append(shard)
    if not files and not path.sub(STAGING).is_folder():
        raise UsageError(f"No TFRecord files in {source}. Give a dataset's folder, a file or a glob.")
    return source.root, files


def format_by_name(path: str) -> str:
    """Empty unless the file is named as our plain shards are."""
    name = path.rpartition("/")[2]
    formats = (format for format, kind in CONTAINERS.items() if name.endswith(kind().suffix))
    return next(formats, "") if SHARD_NAME.fullmatch(name) else ""


def _own_shard(folder: Folder, name: str) -> RecordFile | None:
    """Files of the other formats are read only in a dataset of ours, which may have lost its manifest."""
    format, home = format_by_name(name), folder.sub(name).parent()[0]
    is_ours = format not in ("", TFRecord.name) and (home.stat(MANIFEST) or home.stat(REJECTS))
    return RecordFile(name, "none", format) if is_ours else None


def _sniff(folder: Folder, name: str) -> tuple[str, bool]:
    with folder.open(name) as file:
        compression = detect_compression(file.read(12))
    with folder.open(name) as file, contextlib.suppress(BrokenStream):
        return compression, starts_with_frame(decompressing(file, compression).read(12))
    return compression, False


def records_of(folder: Folder, file: RecordFile) -> Iterator[bytes]:
    """Raises BrokenRecord."""
    return file.container.records(folder, file.name, longest_record(folder, file))


def longest_record(folder: Folder, file: RecordFile) -> int:
    entry = None if file.compression == "none" else folder.stat(file.name)
    return record_limit(file.compression, entry.size if entry else 0)


def complaint(folder: Folder, file: RecordFile, broken: BrokenRecord) -> str:
    """What is wrong with the file, in words that follow its name."""
    if not broken.number and (kind := other_kind(folder, file.name, format=file.format)):
        return kind
    if file.format != TFRecord.name:
        return str(broken)
    if isinstance(broken, LongRecord) and file.compression != "none":
        return f"{broken}. {UNPACK_TO_READ}"
    if not broken.number and not starts_with_frame(broken.taken) and not isinstance(broken, BrokenCompression):
        return other_kind(folder, file.name, True) or "it is not a TFRecord file, or its start is damaged"
    return str(broken)


def by_split(files: list[RecordFile]) -> dict[str, list[RecordFile]]:
    """As in mnist-test.tfrecord or val/00.tfrec. A file whose path names no split is train."""
    splits = defaultdict[str, list[RecordFile]](list)
    for file in files:
        splits[split_kind(split_in_path(file.name) or "train")].append(file)
    return {name: splits[name] for name in sorted(splits, key=split_order)}
