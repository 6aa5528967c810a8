"""--config, and the build.yaml that builds a dataset again. Its paths count from INPUT."""

import os
import posixpath
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from shardwright.core.errors import UsageError
from shardwright.core.text import flag, some_of
from shardwright.discovery.inputs import NamedPath
from shardwright.labels.annotations.python_rows import ROWS
from shardwright.options.build import BuildOptions
from shardwright.options.config import LARGEST_CONFIG, from_python, parse_config, stated, to_yaml, under_flags, written
from shardwright.sources.frames import FRAME
from shardwright.sources.given import has_table
from shardwright.storage import Folder, Settings, folder_at

BUILD_CONFIG = "build.yaml"
_INPUT = "${INPUT}"
_HEADING = """The options that this dataset was built with. ${INPUT} stands for the folder of its images.
To build it again: shardwright build INPUT NEW --config build.yaml
To bring it up to date: shardwright build INPUT OUTPUT --update"""


class Configured(NamedTuple):
    options: BuildOptions
    yaml: bytes
    note: str = ""  # for the summary: which options a file gave


def configured(flags: Mapping[str, Any], input: Any, output: Folder, s3: Settings) -> Configured:
    """The flags, over the options of --config or of the dataset that is being updated."""
    anchor, file = _Anchor(input, s3), _config_file(flags, output, s3)
    if not file:
        return Configured(options := BuildOptions.of(flags), _yaml(options, flags, anchor, {}))
    folder, name = file.parent()
    if not (entry := folder.stat(name)) or entry.size > LARGEST_CONFIG:
        raise UsageError(
            f"--config: {file.url} {'is too large for options' if entry else 'does not exist'}. Check the path."
        )
    config, declared = parse_config(folder.read(name), file.url, BuildOptions.declared()), BuildOptions.declared()
    # An update remembers the excluded names themselves, so their file may be gone.
    kept = {} if flags.get("config") or "exclude" not in config else {"exclude": config.pop("exclude")}
    config = under_flags(config, flags, file.url)
    try:
        for name, value in config.items():
            if _INPUT in str(value):
                config[name] = declared[name].with_paths(_parsed(name, value), anchor.resolved)
        options = BuildOptions.of(typed := {**flags, **config})
    except UsageError as error:
        raise UsageError(f"With the options in {file.url}: {error}") from None
    note = f"{some_of(map(flag, config), len(config), 12)} from {file.url}" if config else ""
    return Configured(options, _yaml(options, typed, anchor, kept), note)


def _parsed(name: str, value: Any) -> Any:
    try:
        return BuildOptions.declared()[name].parse(value)
    except (ValueError, TypeError) as error:
        raise UsageError(f"{name}: {error}.") from None


def _config_file(flags: Mapping[str, Any], output: Folder, s3: Settings) -> Folder | None:
    own = BuildOptions.of({name: flags.get(name) for name in ("config", "update")})
    if own.config == "none":
        return None
    if own.config:
        return path.sub(BUILD_CONFIG) if (path := folder_at(own.config, s3)).is_folder() else path
    return output.sub(BUILD_CONFIG) if own.update and output.stat(BUILD_CONFIG) else None


def _yaml(options: BuildOptions, typed: Mapping[str, Any], anchor: "_Anchor", kept: Mapping[str, Any]) -> bytes:
    values, declared = dict(kept), options.declared()
    for name, parsed in stated(options, typed).items():
        portable = declared[name].with_paths(parsed, anchor.portable)
        values[name] = written(name, declared[name], portable, typed[name])
    return to_yaml({name: values[name] for name in declared if name in values}, _HEADING)


class _Anchor:
    """The first INPUT, without its pattern. A DataFrame has none."""

    def __init__(self, input: Any, s3: Settings) -> None:
        self._s3, self._is_one = s3, isinstance(input, str | os.PathLike)
        first = None if has_table(input) else input
        while isinstance(first, Mapping | list | tuple):
            first = next(iter(first.values() if isinstance(first, Mapping) else first), None)
        self._url = folder_at(first, s3).url if isinstance(first, str | os.PathLike) else ""
        if not ("://" not in self._url and os.path.exists(self._url)):
            # Brackets may be part of a folder's name, and a store cannot be asked yet.
            self._url = re.sub(r"/[^/]*[*?{].*", "", self._url).rstrip("/")

    def resolved(self, path: str) -> str:
        if not path.startswith(_INPUT):
            return path
        if not self._url:
            raise UsageError(f"{path} counts from INPUT, which is no path here. Give that file as an option.")
        scheme, slashes, rest = (self._url + path.removeprefix(_INPUT)).rpartition("://")
        return scheme + slashes + posixpath.normpath(rest)

    def portable(self, path: str) -> str:
        """Without anything that is only true of this machine."""
        if path in (FRAME, ROWS):
            return from_python("a DataFrame" if path == FRAME else "rows")
        named = NamedPath.of(path, True, self._s3)
        if named.in_input:
            is_folder = self._is_one and "://" not in self._url and os.path.isdir(self._url)
            return f"{_INPUT}/{named.in_input}" if is_folder else named.in_input
        own, base = named.path.url.split("/"), self._url.split("/")
        shared = len(os.path.commonprefix([own, base]))  # noqa: RUF071  # of whole folder names
        # A way that leads through the root would spell out the absolute path.
        if self._url and shared > (2 if named.path.is_remote else 1):
            return "/".join([_INPUT, *[".."] * (len(base) - shared), *own[shared:]])
        if named.path.is_remote or not (os.path.isabs(path) or path.startswith(("~", "file://"))):
            return path
        return own[-1]
