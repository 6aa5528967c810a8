"""A build as its user asked for it, which a candidate can change and which can be printed for a shell."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shardwright.core.errors import Candidate
from shardwright.core.text import flag, name_bytes, printable
from shardwright.discovery.inputs import without_frame
from shardwright.options.build import BuildOptions
from shardwright.options.config import rivals_of
from shardwright.options.declare import Option, as_plain, spelled
from shardwright.sources.given import has_table
from shardwright.storage import Settings

_DECLARED = BuildOptions.declared()
# Beam's flags that hold a credential, or may have one inside their value.
_CREDENTIAL = re.compile("secret|token|password|credential|key|connection_string|environment_(options?|config)")
_PASSWORD_IN_URL = re.compile("://[^/]*@")


@dataclass(frozen=True)
class BuildCommand:
    input: Any  # as `build` takes it
    output: Any
    options: Mapping[str, Any]  # not yet parsed
    beam_args: Sequence[str] = ()
    plan: bool = False
    s3: Settings = field(default=(), repr=False)

    @property
    def paths(self) -> list[str]:
        """Those of INPUT, or none for a DataFrame or a dict of splits."""
        return _as_texts(self.input if isinstance(self.input, list | tuple) else [self.input])

    @property
    def has_tables(self) -> bool:
        """Whether Python gave it a DataFrame, or rows of annotations."""
        return has_table(self.input) or without_frame(dict(self.options))[1] is not None

    def changed(self, candidate: Candidate) -> "BuildCommand":
        replaced = rivals_of(name for name, value in candidate.options.items() if value is not None)
        options = {name: value for name, value in self.options.items() if name not in replaced}
        options |= {name: self._typed_value(name, value) for name, value in candidate.options.items()}
        options = {name: value for name, value in options.items() if value is not None}
        paths = [self.typed(path) for path in candidate.input]
        return replace(self, input=paths[0] if len(paths) == 1 else paths or self.input, options=options)

    def typed(self, path: str) -> str:
        """Relative, if the user's INPUT is."""
        if not path.startswith("/") or not self.paths or any(map(_is_whole, self.paths)):
            return path
        relative = os.path.relpath(path)
        is_misread = relative.startswith(("-", "~")) or relative in ("folder", "filename", "none")
        return f"./{relative}" if is_misread else relative

    def with_typed_paths(self, message: str) -> str:
        """The paths in a message are whole ones, and become relative again if the user's INPUT is."""
        if not self.paths or any(map(_is_whole, self.paths)):
            return message
        typed = [os.path.normpath(path) for path in (*self.paths, *_as_texts([self.output])) if not _is_whole(path)]
        for levels in range(1 + max(path.split("/").count("..") for path in typed)):
            start = "../" * levels
            if (folder := os.path.abspath(start or ".")) != "/":
                whole = rf"(?<![\w/.]){re.escape(folder)}"
                message = re.sub(f"{whole}/", start, message)
                message = re.sub(rf"{whole}(?=[ ,:;)]|\.? |\.?$)", start.rstrip("/") or ".", message)
        return message

    def _typed_value(self, name: str, value: Any) -> Any:
        if not _DECLARED[name].takes_paths:
            return value
        if name == "pair" and isinstance(value, Mapping):
            return [f"{partner}={self.typed(path)}" for partner, path in value.items()]
        if isinstance(value, list | tuple):
            return [self._typed_value(name, each) for each in value]
        return self.typed(value) if isinstance(value, str) else value

    def line(self, original: "BuildCommand") -> str:
        """For a shell. Where that cannot say what Python was given, it is the call, with dots for what stays."""
        flags = [_flags(name, value) for name, value in self.options.items()]
        if not self.paths or None in flags:
            return self._call(original)
        words = ["shardwright", "build", *self.paths, os.fspath(self.output)]
        words += [word for each in flags for word in each or ()]
        if self.plan:
            words.append("--plan")
        return " ".join([*map(_quoted, words), *_beam_words(self.beam_args)])

    def _call(self, original: "BuildCommand") -> str:
        arguments = ["..."] if self.input is original.input else [repr(self.input), "..."]
        for name in {**original.options, **self.options}:
            if (value := self.options.get(name)) is not original.options.get(name):
                arguments.append(f"{name}={value!r}")
        return f"shardwright.build({', '.join(arguments)})"

    @property
    def variables(self) -> list[str]:
        """Those of the shell that stand for credentials in its line."""
        return [variable for _, _, variable in _beam_flags(self.beam_args) if variable]


def _as_texts(paths: Sequence[Any]) -> list[str]:
    """Empty unless all are paths."""
    if not all(isinstance(each, str | os.PathLike) for each in paths):
        return []
    return [os.fsdecode(each) for each in paths]


def _is_whole(path: str) -> bool:
    return path.startswith(("/", "~")) or "://" in path


def _flags(name: str, value: Any) -> list[str] | None:
    """None for a value that no flag can hold, such as a function."""
    declared = _DECLARED[name]
    if value is None:
        return []
    if declared.is_switch:
        return [flag(name)] if declared.parse(value) else []
    if (texts := _texts(name, declared, value)) is None:
        return None
    words = []
    for text in texts:
        words += [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]
    return words


def _texts(name: str, declared: Option, value: Any) -> list[str] | None:
    """One for each time that the flag is given."""
    if isinstance(value, str | os.PathLike | int | float):
        return [str(value)]
    if declared.repeatable and isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
        return list(value)
    with contextlib.suppress(ValueError, TypeError):
        if not (plain := as_plain(parsed := declared.parse(value))):
            return []
        if declared.parse(text := spelled(name, plain)) == parsed:
            return [text]
        if declared.repeatable and declared.parse(texts := [spelled(name, [each]) for each in plain]) == parsed:
            return texts
    return None


def _quoted(word: str) -> str:
    if printable(word) == word:
        return shlex.quote(word)
    # A line break or a byte that is no UTF-8 cannot be pasted as it is.
    escaped = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in "'\\" else f"\\x{byte:02x}" for byte in name_bytes(word)
    )
    return f"$'{''.join(escaped)}'"


def _beam_flags(words: Sequence[str]) -> Iterator[tuple[str, str | None, str]]:
    """Each flag, its value if it has one, and the variable that stands for a secret one."""
    flags: list[tuple[str, str | None]] = []
    for word in words:
        if word.startswith("--") or not flags:
            name, equals, text = word.partition("=")
            flags.append((name, text if equals else None))
        else:
            flags[-1] = flags[-1][0], word
    for name, value in flags:
        is_secret = value is not None and bool(_CREDENTIAL.search(name) or _PASSWORD_IN_URL.search(value))
        yield name, value, name.lstrip("-").replace("-", "_").upper() if is_secret else ""


def _beam_words(words: Sequence[str]) -> Iterator[str]:
    for name, value, variable in _beam_flags(words):
        if variable:
            yield f'{name}="${variable}"'
        else:
            yield _quoted(name if value is None else f"{name}={value}")
