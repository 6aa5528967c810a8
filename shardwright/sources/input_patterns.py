"""The part of INPUT that has named wildcards is also an option, so that build.yaml can give it to a plain folder."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardwright.core.errors import UsageError
from shardwright.core.patterns import names_in
from shardwright.options.labels import NO_PATTERN
from shardwright.sources.contents import archive_around
from shardwright.storage import Folder, Settings, folder_at
from shardwright.storage.selection import pattern_of, split_glob


def paths_of(input: Any) -> Iterator[str | os.PathLike[str]]:
    if isinstance(input, str | os.PathLike):
        yield input
    elif isinstance(input, Mapping | list | tuple):
        for each in input.values() if isinstance(input, Mapping) else input:
            yield from paths_of(each)


def with_typed_patterns(flags: Mapping[str, Any], input: Any, s3: Settings) -> dict[str, Any]:
    """The flags, with the patterns of INPUT as --input-pattern if any has a named wildcard."""
    paths = [folder_at(path, s3) for path in paths_of(input) if "{" in os.fsdecode(path)]
    if not any(names_in(path.url) and names_in(_pattern_in(path)) for path in paths):
        return dict(flags)
    if flags.get("input_pattern"):
        raise UsageError("INPUT has a pattern of its own. Leave out --input-pattern, or give INPUT as a plain folder.")
    patterns = [_pattern_in(folder_at(path, s3)) or NO_PATTERN for path in paths_of(input)]
    return {**flags, "input_pattern": patterns if len(set(patterns)) > 1 else patterns[0]}


def has_glob(input: Any, s3: Settings) -> bool:
    paths = (folder_at(path, s3) for path in paths_of(input))
    return any(split_glob(path.url)[1] and _pattern_in(path) for path in paths)


def _pattern_in(path: Folder) -> str:
    if not split_glob(path.url)[1]:
        return ""
    if found := archive_around(path):
        return split_glob(found[1])[1]
    return pattern_of(path)


def with_patterns(input: Any, patterns: str | Sequence[str], s3: Settings) -> Any:
    """INPUT in the form in which it was given, with the patterns of --input-pattern below its folders."""
    paths = list(paths_of(input))
    own = [patterns] * len(paths) if isinstance(patterns, str) else patterns
    if not paths or len(own) != len(paths):
        raise UsageError(
            f"--input-pattern is for the paths of INPUT, which has {len(paths)}. Give one pattern, or one for each."
        )
    remaining = iter(own)

    def extended(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {split: extended(each) for split, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(extended, value))
        path, pattern = folder_at(value, s3), next(remaining)
        if pattern == NO_PATTERN or path.url.endswith(f"/{pattern}"):
            return value
        if _pattern_in(path):
            raise UsageError(f"{path.url} is a glob already. Leave out --input-pattern, or give a plain folder.")
        return path.path(pattern)

    return extended(input)
