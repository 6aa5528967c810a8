"""The files that a path stands for: a folder, or a glob as the shell means it."""

import fnmatch
import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from shardwright.core.errors import UsageError
from shardwright.core.patterns import CHOICES, NAMED, RANGE, wildcards_in, without_names
from shardwright.storage import Folder

_MAGIC = re.compile(rf"[*?[]|\{{.*,.*\}}|{RANGE.pattern}|{NAMED.pattern}")


@dataclass(frozen=True)
class Selection:
    root: Folder
    pattern: str = ""  # below the root; empty takes everything
    skipped: str = ""  # OUTPUT, where it lies below the root

    def includes(self, name: str, is_folder: bool = False) -> bool:
        """For a folder: whether anything below it may be included."""
        if self.skipped and f"{name}/".startswith(f"{self.skipped}/"):
            return False
        if not self.pattern:
            return True
        parts = name.split("/")
        if not any(_matches(steps, parts, is_folder) for steps in _compile(self.pattern)):
            return False
        return is_folder or not _repeats_a_name(self.pattern) or wildcards_in(self.pattern, name) is not None

    def __str__(self) -> str:
        return self.root.path(self.pattern)


def select_files(given: Folder, output: Folder | None, hint: str = "Check the path of INPUT.") -> Selection:
    """A folder that exists is never read as a pattern, whatever its name holds."""
    parts = given.url.split("/")
    length = _fixed_parts(given)
    root = _up(given, len(parts) - length)
    if not root.is_folder():
        parent, name = root.parent()
        if (not root.is_remote or length > 3) and parent.stat(name):
            raise UsageError(
                f"{root.url} is a file. INPUT is the folder of images; a label file goes to --labels-from."
            )
        problem = "does not exist or is empty" if root.is_remote else "does not exist"
        raise UsageError(f"{root.url} {problem}. {hint}")
    return Selection(root, "/".join(parts[length:]), _relative(output, root) if output else "")


def pattern_of(given: Folder) -> str:
    """Below the last folder that exists as it is written."""
    return "/".join(given.url.split("/")[_fixed_parts(given) :])


def _fixed_parts(given: Folder) -> int:
    parts = given.url.split("/")
    for position in range(3 if given.is_remote else 1, len(parts)):
        if _MAGIC.search(parts[position]) and not _exists(_up(given, len(parts) - position - 1)):
            return position
    return len(parts)


def _exists(path: Folder) -> bool:
    folder, name = path.parent()
    return path.is_folder() or bool(NAMED.search(name) and folder.stat(name))


def split_glob(path: str) -> tuple[str, str]:
    """The folders before the first pattern, and the rest."""
    parts = path.split("/")
    length = next((at for at, part in enumerate(parts) if _MAGIC.search(part)), len(parts))
    return "/".join(parts[:length]), "/".join(parts[length:])


def _up(folder: Folder, levels: int) -> Folder:
    for _ in range(levels):
        folder = folder.parent()[0]
    return folder


def _relative(inner: Folder, outer: Folder) -> str:
    for resolve in (str,) if outer.is_remote or inner.is_remote else (str, os.path.realpath):
        above = resolve(outer.url).rstrip("/") + "/"
        if resolve(inner.url).startswith(above):
            return resolve(inner.url).removeprefix(above)
    return ""


_Step = Callable[[str], object] | None  # None is **


@functools.cache
def _repeats_a_name(pattern: str) -> bool:
    """It then has to match the same text each time, which no plain glob can say."""
    return len(names := NAMED.findall(pattern)) > len(set(names))


@functools.cache
def _compile(pattern: str) -> list[list[_Step]]:
    pattern = without_names(pattern)
    if braces := CHOICES.search(pattern):
        before, after = pattern[: braces.start()], pattern[braces.end() :]
        return [steps for choice in braces[1].split(",") for steps in _compile(before + choice + after)]
    parts = pattern.replace("[^", "[!").split("/")
    return [[None if part == "**" else _step(part) for part in parts]]


def _step(part: str) -> Callable[[str], object]:
    """WebDataset shards are named by a range, as in train-{0000..0146}.tar."""
    if not (found := RANGE.search(part)):
        return re.compile(fnmatch.translate(part)).match
    before, after = _step(part[: found.start()]), _step(part[found.end() :])
    low, high = sorted(map(int, found.groups()))
    is_padded = any(len(end) > 1 and end.startswith("0") for end in found.groups())
    width = max(map(len, found.groups())) if is_padded else 0

    def is_in_range(text: str) -> bool:
        return text.isascii() and text.isdigit() and low <= int(text) <= high and text == f"{int(text):0{width}d}"

    def matches(name: str) -> bool:
        starts = (start for start in range(len(name)) if before(name[:start]))
        spans = ((start, end) for start in starts for end in range(start + 1, len(name) + 1))
        return any(is_in_range(name[start:end]) and after(name[end:]) for start, end in spans)

    return matches


def _matches(steps: list[_Step], parts: list[str], is_folder: bool) -> bool:
    if not steps:
        return True  # a folder that matches brings all that it holds
    if not parts:
        return is_folder
    if steps[0] is None:
        return _matches(steps[1:], parts, is_folder) or _matches(steps, parts[1:], is_folder)
    return bool(steps[0](parts[0])) and _matches(steps[1:], parts[1:], is_folder)
