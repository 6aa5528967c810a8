"""What a config file may do if it came with a dataset, and so was perhaps written by someone else.

It may say how the images are read and stored. It may not run code, reach another bucket, or decide what is replaced.
"""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from shardwright.core.errors import ForbiddenFileError, UsageError
from shardwright.core.filenames import MANIFEST
from shardwright.core.text import flag
from shardwright.dataset.manifest import SHARD_NAME
from shardwright.options.build import BuildOptions
from shardwright.options.config import is_recorded
from shardwright.options.functions import user_function
from shardwright.storage import Folder, folder_at
from shardwright.updating.paths import INPUT, PLACE_NOTE, Anchor, paths_in
from shardwright.writing.claim import real_path

_WRITTEN_BY_US = re.compile(rb'"written_by":\s*"shardwright')


@dataclass(frozen=True)
class HandedConfig:
    """A config file in a dataset of ours, or in INPUT."""

    file: Folder
    comments: frozenset[str]
    is_in_dataset: bool
    buckets: frozenset[str]  # those that the user named in this run

    @classmethod
    def of(cls, file: Folder, comments: frozenset[str], inputs: list[str], output: Folder) -> "HandedConfig | None":
        """None for a file of the user's own."""
        places = [file] if file.is_remote else [file, folder_at(real_path(file.url))]
        is_in_dataset = any(_lies_in(place, output.url) or _lies_in_dataset(place) for place in places)
        if not is_in_dataset and not any(_lies_in(place, url) for place in places for url in inputs):
            return None
        return cls(file, comments, is_in_dataset, frozenset(map(_bucket, [file.url, output.url, *inputs])))

    def check_keys(self, config: Mapping[str, Any]) -> None:
        """Before any value is parsed, since parsing a function imports it."""
        for name, value in config.items():
            declared = BuildOptions.declared()[name]
            if declared.parse is user_function:
                raise UsageError(
                    f"{self.file.url} names the Python function {value}, and code that a dataset names is never run "
                    f"unasked. If you trust it, add {flag(name)} {shlex.quote(str(value))}"
                )
            is_refused = not is_recorded(name, declared) if self.is_in_dataset else name == "overwrite"
            if is_refused and value is not False:
                typed = flag(name) if declared.is_switch else f"{flag(name)} {shlex.quote(str(value))}"
                raise UsageError(
                    f"{self.file.url} has {name}, which a dataset cannot decide for you. "
                    f"Delete that line, or add {typed}"
                )

    def check_paths(self, name: str, parsed: Any, anchor: Anchor) -> None:
        """`parsed` is the option as the file has it, with ${INPUT}."""
        paths = paths_in(name, parsed)
        for path in paths:
            if (bucket := _bucket(url := anchor.resolved(path))) and bucket not in self.buckets:
                self._refuse(name, parsed, anchor, f"lies in {bucket}, which you have not named")
            if self.is_in_dataset and not bucket and _is_out_of_reach(path, url, anchor):
                self._refuse(name, parsed, anchor, "is hidden, or is not near INPUT")
        if self.is_in_dataset and not self._has_same_place(name, parsed, anchor):
            written = ", ".join(path for path in paths if not path.startswith(INPUT))
            raise UsageError(
                f"{self.file.url} has only the name of {flag(name)}{f' {written}' if written else ''}, and from this "
                f"folder that may be another file than the dataset was built with. Give {flag(name)} again, with the "
                "file's path."
            )

    def _has_same_place(self, name: str, parsed: Any, anchor: Anchor) -> bool:
        recorded = [line for line in self.comments if line.startswith(f"{PLACE_NOTE} {name}:")]
        if not recorded:
            return all(path.startswith(INPUT) or _bucket(path) for path in paths_in(name, parsed))
        return anchor.place_note(name, BuildOptions.declared()[name].with_paths(parsed, anchor.resolved)) in recorded

    def _refuse(self, name: str, parsed: Any, anchor: Anchor, cause: str) -> NoReturn:
        resolved = BuildOptions.declared()[name].with_paths(parsed, anchor.resolved)
        values = [resolved] if isinstance(resolved, str) else resolved
        typed = (each if isinstance(each, str) else "=".join(each) for each in values)
        raise UsageError(
            f"{self.file.url} names a file that {cause}, and a dataset cannot have that read unasked. "
            f"If you trust it, add {' '.join(f'{flag(name)} {shlex.quote(each)}' for each in typed)}"
        )


def _bucket(url: str) -> str:
    """Empty for a path on a disk."""
    scheme, slashes, rest = url.partition("://")
    return f"{scheme}://{rest.partition('/')[0]}" if slashes and scheme != "file" else ""


def _is_out_of_reach(path: str, url: str, anchor: Anchor) -> bool:
    """Keys and tokens lie in hidden files, and the lines of a list of classes or names end up in the dataset."""
    if not path.startswith(INPUT):
        is_absolute = os.path.isabs(path) or path.startswith(("~", "file://"))
        return is_absolute or _has_hidden_part(path.split("/"))
    shared = anchor.shared_folders(url)
    is_in_input = f"{url}/".startswith(f"{anchor.url}/")
    return not is_in_input and (not shared or _has_hidden_part(url.split("/")[shared:]))


def _has_hidden_part(parts: list[str]) -> bool:
    return any(part.startswith(".") and part not in (".", "..") for part in parts)


def _lies_in(file: Folder, folder: str) -> bool:
    return file.url.startswith((f"{folder}/", f"{real_path(folder)}/"))


def _lies_in_dataset(file: Folder) -> bool:
    """Shards count too, since whoever hands a dataset on may have left out its manifest."""
    if any(map(_has_our_manifest, _folders_above(file))):
        return True
    with contextlib.suppress(ForbiddenFileError):
        return any(SHARD_NAME.fullmatch(entry.name) for entry in file.parent()[0].children())
    return False


def _folders_above(file: Folder) -> Iterator[Folder]:
    top = _bucket(file.url) or "/"
    while file.url != top and (above := file.parent()[0]).url != file.url:
        yield above
        file = above


def _has_our_manifest(folder: Folder) -> bool:
    """Other tools have files of that name too."""
    with contextlib.suppress(ForbiddenFileError):
        entry = folder.stat(MANIFEST)
        return bool(entry and entry.size and _WRITTEN_BY_US.search(folder.read_range(MANIFEST, 0, 4096)[0]))
    return False
