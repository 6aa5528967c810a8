"""The paths in build.yaml. They count from INPUT, so that the file says nothing of this machine."""

import json
import os
import posixpath
import re
from typing import Any

from shardwright.core.errors import UsageError
from shardwright.core.hashing import fingerprint
from shardwright.discovery.inputs import NamedPath
from shardwright.labels.annotations.python_rows import ROWS
from shardwright.options.build import BuildOptions
from shardwright.options.config import from_python
from shardwright.sources.frames import FRAME
from shardwright.sources.given import has_table
from shardwright.sources.input_patterns import paths_of
from shardwright.storage import Settings, folder_at
from shardwright.writing.claim import real_path

INPUT = "${INPUT}"
PLACE_NOTE = "The fingerprint of the place of"


def paths_in(name: str, parsed: Any) -> list[str]:
    """Those in the value of an option."""
    found: list[str] = []

    def note(path: str) -> str:
        found.append(path)
        return path

    BuildOptions.declared()[name].with_paths(parsed, note)
    return found


def input_urls(input: Any, s3: Settings) -> list[str]:
    """Each INPUT, without its pattern. A DataFrame has none."""
    return [] if has_table(input) else [_without_pattern(folder_at(path, s3).url) for path in paths_of(input)]


def _without_pattern(url: str) -> str:
    if "://" not in url and os.path.exists(url):
        return url
    # Brackets may be part of a folder's name, and a store cannot be asked yet.
    return re.sub(r"/[^/]*[*?{].*", "", url).rstrip("/")


def _name_note(url: str) -> str:
    return f"{INPUT} was named {json.dumps(url.rpartition('/')[2])}."


class Anchor:
    """What ${INPUT} stands for. Of several inputs, it is the one that the file's comments name, or else the first."""

    def __init__(self, input: Any, s3: Settings, comments: frozenset[str] = frozenset()) -> None:
        self._s3, self._is_one = s3, isinstance(input, str | os.PathLike)
        urls = input_urls(input, s3)
        named = [url for url in urls if _name_note(url) in comments]
        self.url = next(iter(named or urls), "")

    @property
    def name_note(self) -> str:
        return _name_note(self.url)

    def resolved(self, path: str) -> str:
        if not path.startswith(INPUT):
            return path
        if not self.url:
            raise UsageError(f"{path} counts from INPUT, which is no path here. Give that file as an option.")
        scheme, slashes, _ = self.url.rpartition("://")
        start = scheme + slashes
        return start + posixpath.normpath(self.url.removeprefix(start) + path.removeprefix(INPUT))

    def portable(self, path: str) -> str:
        """Without anything that is only true of this machine."""
        if path in (FRAME, ROWS):
            return from_python("a DataFrame" if path == FRAME else "rows")
        named = NamedPath.of(path, True, self._s3)
        if named.in_input:
            is_folder = self._is_one and "://" not in self.url and os.path.isdir(self.url)
            return f"{INPUT}/{named.in_input}" if is_folder else named.in_input
        own, base = named.path.url.split("/"), self.url.split("/")
        if shared := self.shared_folders(named.path.url):
            return "/".join([INPUT, *[".."] * (len(base) - shared), *own[shared:]])
        if named.path.is_remote or not (os.path.isabs(path) or path.startswith(("~", "file://"))):
            return path
        return own[-1]

    def shared_folders(self, url: str) -> int:
        """How many first parts a path has in common with INPUT. 0 if the way there leads through the root."""
        shared = len(os.path.commonprefix([url.split("/"), self.url.split("/")]))  # noqa: RUF071  # of whole names
        return shared if self.url and shared > (2 if "://" in url else 1) else 0

    def place_note(self, name: str, parsed: Any) -> str:
        """For an option with paths that do not count from INPUT. It tells them from other files of the same name."""
        places = []
        for path in paths_in(name, parsed):
            if path in (FRAME, ROWS) or self.portable(path).startswith(INPUT):
                continue
            named = NamedPath.of(path, True, self._s3)
            if not named.path.is_remote:
                places.append(named.in_input or real_path(named.path.url))
        return f"{PLACE_NOTE} {name}: {fingerprint(places)[:12]}" if places else ""
