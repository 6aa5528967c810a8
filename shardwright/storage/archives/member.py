"""One file of an archive."""

import re
from enum import IntEnum
from typing import NamedTuple

from shardwright.core.errors import DamageError
from shardwright.storage.spans import Span

_ARCHIVE = re.compile(r"(?<=[^/])\.(zip|tar|tar\.(gz|bz2|xz)|tgz|tbz2?|txz)$", re.IGNORECASE)
# These hold many images, so --max-file-size is not meant for them.
_COLLECTION = re.compile(
    r"(\.(parquet|array_record|np[yz]|csv|tfrec\w*|tfr|records?|bin)|-\d+-of-\d+|idx\d-ubyte|data_batch_\d)(\.gz|\.zlib)?$",
    re.IGNORECASE,
)


class Flaw(IntEnum):
    NONE = 0
    LINK = 1
    SPECIAL = 2
    TOO_LARGE = 3
    UNSAFE_NAME = 4
    REPEATED = 5
    LEGACY_NAME = 6  # it can be read, but the encoding of its name is a guess


class Member(NamedTuple):
    name: str
    span: Span
    flaw: Flaw = Flaw.NONE


def is_archive(name: str) -> bool:
    return bool(_ARCHIVE.search(name))


def is_collection(name: str) -> bool:
    return is_archive(name) or bool(_COLLECTION.search(name))


def archive_stem(name: str) -> str:
    return _ARCHIVE.sub("", name.rpartition("/")[2])


def named(written: str, span: Span, flaw: Flaw) -> Member:
    """With the name that unpacking would give it."""
    parts = [part for part in written.replace("\0", "").split("/") if part not in ("", ".")]
    return Member("/".join(parts) or "(no name)", span, Flaw.UNSAFE_NAME if ".." in parts or not parts else flaw)


def damaged(path: str, cause: str) -> DamageError:
    return DamageError(f"{path} is damaged: {cause}. Download or copy it again.")


def cut_short(path: str, sign: str) -> DamageError:
    return DamageError(f"{path} is cut short: {sign}. Download or copy it again.")
