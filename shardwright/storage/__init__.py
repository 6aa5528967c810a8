"""Local, gs:// and s3:// paths behind one small interface, in which no name is ever a glob."""

import os
import reprlib

from shardwright.core.errors import UsageError
from shardwright.storage.base import Entry, Folder
from shardwright.storage.gcs import GcsFolder
from shardwright.storage.local import LocalFolder
from shardwright.storage.s3 import S3Folder, Settings

__all__ = ["Entry", "Folder", "PathLike", "Settings", "folder_at"]

PathLike = str | os.PathLike[str]


def folder_at(path: PathLike, s3_settings: Settings = ()) -> Folder:
    """Touches nothing: the folder need not exist."""
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str):
        raise UsageError(f"{reprlib.repr(path)} is not a path. Give a str or a pathlib.Path.")
    scheme, separator, rest = text.partition("://")
    if not text or "\0" in text or (separator and not rest.strip("/")):
        raise UsageError(f"{text!r} is not a path. Give a folder, or gs://BUCKET/FOLDER or s3://BUCKET/FOLDER.")
    if not separator or scheme == "file":
        return LocalFolder(os.path.abspath(os.path.expanduser(rest if separator else text)))
    if scheme == "s3":
        return S3Folder(text.rstrip("/"), s3_settings)
    if scheme == "gs":
        return GcsFolder(text.rstrip("/"))
    raise UsageError(f"{scheme}:// paths are not supported. Use a local path, gs:// or s3://.")
