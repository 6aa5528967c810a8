"""Beam's own flags: importing Beam without its chatter, and telling its flags from mistakes."""

import argparse
import difflib
import logging
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

from shardwright.core.errors import UsageError
from shardwright.core.text import flag
from shardwright.options.build import BuildOptions

_level, _handlers = logging.root.manager.disable, logging.root.handlers[:]
logging.disable(logging.WARNING)
try:
    from apache_beam.options.pipeline_options import PipelineOptions
finally:
    logging.disable(_level)
    logging.root.handlers[:] = _handlers

# Beam's Flink runner declares these in Java, so Python's Beam learns of them only from a running job server.
_FLINK_OPTIONS = (
    "attached_mode", "auto_balance_write_files_sharding_enabled", "checkpointing_interval", "checkpointing_mode",
    "disable_metrics", "execution_mode_for_batch", "execution_retry_delay", "faster_copy", "flink_conf_dir",
    "max_bundle_size", "max_bundle_time_mills", "number_of_execution_retries", "object_reuse", "operator_chaining",
    "state_backend", "state_backend_storage_path", "use_data_stream_for_batch",
)  # fmt: skip
View = TypeVar("View", bound=PipelineOptions)


class _Parser(argparse.ArgumentParser):
    def add_value_provider_argument(self, *names: str, **settings: object) -> None:
        self.add_argument(*names)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"Beam's {message}.")


class CachingOptions(PipelineOptions):
    """Beam asks for a view hundreds of times in a job, and builds a parser for each. Views share their values."""

    def view_as(self, cls: type[View]) -> View:
        views: dict[type, Any] = vars(self).setdefault("_views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        view: View = views[cls]
        return view

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        return {name: value for name, value in state.items() if name != "_views"}


class _Word(str):
    """Keeps its identity through argparse, where equal plain strings may be one object."""


def split_beam_args(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Beam's flags with their values, and the words that belong to no flag. An unknown flag is an error."""
    parser = _Parser(add_help=False, allow_abbrev=False, conflict_handler="resolve")
    for kind in PipelineOptions.__subclasses__():
        kind._add_argparse_args(parser)  # type: ignore[arg-type]
    for name in _FLINK_OPTIONS:
        parser.add_argument(f"--{name}", nargs="?")
    given = list(map(_Word, words))
    _, rest = parser.parse_known_args(given)
    if unknown := [word.partition("=")[0] for word in rest if word.startswith("-")]:
        known = [
            *map(flag, [*BuildOptions.declared(), "plan", "json", "quick"]),
            *parser._option_string_actions,
        ]
        ours = [name for name in known if name not in parser._option_string_actions]
        close = difflib.get_close_matches(unknown[0], ours, cutoff=0.7) or difflib.get_close_matches(unknown[0], known)
        hint = f"Did you mean {close[0]}?" if close and unknown[0] not in known else "See --help."
        hint = "To look before a build, use --plan." if "dry" in unknown[0] else hint
        raise UsageError(f"Neither this command nor Beam has the option {unknown[0]}. {hint}")
    left = set(map(id, rest))
    return [str(word) for word in given if id(word) not in left], list(map(str, rest))


def pipeline_options(beam_args: Sequence[str]) -> PipelineOptions:
    is_list = isinstance(beam_args, Sequence) and not isinstance(beam_args, str | bytes)
    if not is_list or not all(isinstance(word, str) for word in beam_args):
        # The value stays out of the message: it may hold a secret.
        raise UsageError('beam_args is a list of texts, such as ["--runner=FlinkRunner", "--parallelism=4"].')
    flags, stray = split_beam_args(beam_args) if beam_args else ([], [])
    if stray:
        raise UsageError(f"beam_args is a list of Beam's flags, and {stray[0]!r} belongs to none.")
    return CachingOptions(flags)
