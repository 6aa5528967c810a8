"""Finds the file or folder that an option names: on its own path, in INPUT, or inside an archive."""

import os
from dataclasses import dataclass
from typing import Self

from shardwright.model.options.build import BuildOptions
from shardwright.sources.base import Source
from shardwright.sources.contents import archive_around, file_at, look_at
from shardwright.sources.packed import unpacker_of
from shardwright.storage import Folder, Settings, folder_at
from shardwright.storage.archives.folder import ArchiveFolder, Archives
from shardwright.storage.archives.member import is_archive
from shardwright.storage.selection import split_glob
from shardwright.storage.spool import Spool


@dataclass(frozen=True)
class NamedPath:
    path: Folder  # perhaps a glob
    in_input: str = ""  # a relative path that leads nowhere from the current folder

    @classmethod
    def of(cls, written: str, may_be_in_input: bool, s3: Settings) -> Self:
        path = folder_at(written, s3)
        is_relative = may_be_in_input and "://" not in written and not written.startswith(("/", "~"))
        is_here = not is_relative or _exists(folder_at("."), written) or archive_around(path)
        return cls(path, "" if is_here else os.path.normpath(written))

    @property
    def may_be_packed(self) -> bool:
        return any(map(is_archive, self.path.url.split("/")))

    def find(self, source: Source, spool: Spool | None, options: BuildOptions) -> Folder:
        if self.in_input:
            inside = _below(source.root, self.in_input)
            return source.root.sub(inside) if _exists(source.root, inside) else self.path
        is_whole_archive = is_archive(self.path.url) and file_at(self.path)
        found = (self.path, "") if is_whole_archive else archive_around(self.path)
        if not found:
            return self.path
        archive, inside = found
        if isinstance(root := source.root, ArchiveFolder):
            top, spans = ArchiveFolder(root.archives.url, root.archives), root.archives.unpacker.spans
            is_in_input = any(spans.root.path(file.name) == archive.url for file in root.archives.files)
            if top.url == archive.url or (is_in_input and _exists(top, _below(top, inside))):
                return top.sub(_below(top, inside))
        # Under its own path, an archive that lies in INPUT would be taken for one of INPUT's folders.
        url = f"archive:/{archive.parent()[1]}" if archive.url.startswith(f"{root.url}/") else archive.url
        contents = look_at(archive, None, spool)
        top = ArchiveFolder(url, Archives(url, unpacker_of(contents, options), contents.files))
        return top.sub(_below(top, inside))


def _exists(folder: Folder, name: str) -> bool:
    """A glob does if the folder before its pattern does. One that starts with its pattern is taken as it is."""
    if folder.stat(name) or folder.sub(name).is_folder():
        return True
    fixed, pattern = split_glob(name)
    return bool(pattern) and folder.sub(fixed).is_folder()


def _below(folder: Folder, name: str) -> str:
    """The path may be given with an archive's wrapper folder, or without."""
    if isinstance(folder, ArchiveFolder) and f"{name}/".startswith(wrapper := folder.archives.wrapper):
        return name[len(wrapper) :] if _exists(folder, name[len(wrapper) :]) else name
    return name
