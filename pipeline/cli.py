"""The command line. It imports next to nothing until there is work, so that --help answers at once."""

import argparse
import dataclasses
import gc
import importlib
import json
import os
import re
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import argcomplete

from shardwright import pipeline
from shardwright.commands.verify.result import VerifyResult
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.core.filenames import REJECTS
from shardwright.core.text import count, flag, printable
from shardwright.options.declare import Options
from shardwright.pipeline.command_table import COMMANDS, option_groups
from shardwright.pipeline.short_help import short_help
from shardwright.pipeline.streams import ForgivingStream, point_at_null, reserve_standard_descriptors
from shardwright.version import VERSION

_MOST_DRAWN = 400
_INTERRUPTED = 130
_OPTIONAL_FOR_BEAM = (
    "pandas",
    "pyarrow",
    "bson",
    "apitools",
    "google.cloud.dataflow",
    "apache_beam.io.aws.s3filesystem",
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
)
_INSPECT_USAGE = "PATH [--grid FILE.png [--split NAME] [--class NAME] [--count N]] [--json]"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # No flag starts with a digit, so -100:100 is a value. Before Python 3.14, only a plain number is.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


class _ShowVersions(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from shardwright.converting.fingerprints import library_versions

        print(f"shardwright {VERSION}", *map(" ".join, sorted(library_versions().items())), sep="\n")
        parser.exit()


class _ShowShortHelp(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        print(short_help())
        parser.exit()


def _declare(parser: argparse.ArgumentParser, kind: type[Options]) -> None:
    declared = kind.declared()
    for title, names in option_groups(kind).items():
        group = parser.add_argument_group(title)
        for name in names:
            option = declared[name]
            how: dict[str, Any] = {
                "metavar": option.metavar,
                "action": "append" if option.repeatable else "store",
            }
            how = {"action": "store_true"} if option.is_switch else how
            added = group.add_argument(flag(name), help=option.description.replace("%", "%%"), default=None, **how)
            if re.fullmatch(r"[a-z\d|-]+", option.metavar):  # only words, and no placeholder such as FILE
                vars(added)["completer"] = argcomplete.ChoicesCompleter(option.metavar.split("|"))
            if "_" in name:  # Beam spells its flags this way, so people will
                parser.add_argument(f"--{name}", help=argparse.SUPPRESS, default=None, **how)


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="shardwright",
        description="Images and labels in, verified TFRecord shards out.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--version", action=_ShowVersions, nargs=0, help="Show our version, and those that decide a dataset's bytes."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, usage: str, purpose: str) -> argparse.ArgumentParser:
        description = f"{purpose} A path may be local, gs:// or s3://."
        added = commands.add_parser(
            name,
            usage=f"shardwright {name} {usage}",
            help=purpose,
            description=description,
            allow_abbrev=False,
            add_help=False,
        )
        if name == "build":
            added.add_argument("-h", "--help", action=_ShowShortHelp, nargs=0, help="Show the usual options.")
            added.add_argument("--help-all", action="help", help="Show every option.")
        else:
            added.add_argument("-h", "--help", "--help-all", action="help", help="Show every option.")
        added.add_argument("--json", action="store_true", help="Print the result as JSON.")
        return added

    for name, command in COMMANDS.items():
        added = add(name, command.usage, command.purpose)
        added.add_argument("--quiet", action="store_true", default=None, help="Print only warnings and errors.")
        _declare(added, command.options)
    commands.choices["build"].add_argument(
        "--plan", action="store_true", help="Write nothing; estimate the size, shards, disk and time."
    )
    inspect = add("inspect", _INSPECT_USAGE, "Show what is in any TFRecord files, and the code that reads them.")
    inspect.add_argument("--grid", metavar="FILE.png", help="Draw the first images with their labels.")
    inspect.add_argument("--split", metavar="NAME", help="Draw from this split. Default: train.")
    inspect.add_argument("--class", metavar="NAME", help="Draw only images that have this class, or class id.")
    inspect.add_argument("--count", metavar="N", type=int, help=f"Draw so many, up to {_MOST_DRAWN}. Default: 9.")
    return parser


def _paths_and_beam_args(command: str, usage: str, words: list[str]) -> tuple[list[str], list[str]]:
    beam_args: list[str] = []
    if any(word.startswith("-") for word in words):
        from shardwright.pipeline.runners.beam_options import split_beam_args

        beam_args, words = split_beam_args(words)
    wanted = usage.partition(" [")[0].split()
    if len(words) < len(wanted) or (len(words) > len(wanted) and not wanted[0].endswith("...")):
        hint = " Put a glob in quotes, so that the shell leaves it alone." if len(words) > len(wanted) else ""
        raise UsageError(
            f"{command} takes {' and '.join(wanted).replace('...', '')}, but got {count(len(words), 'path')}.{hint} "
            f"See shardwright {command} --help."
        )
    return words, beam_args


def _show(result: Any, lines: Iterable[str], as_json: bool, **extra: object) -> None:
    print(json.dumps(dataclasses.asdict(result) | extra, indent=1) if as_json else "\n".join(map(printable, lines)))


def _import_beam_for_the_pool() -> None:
    """Beam imports these wherever they are installed, and does without them otherwise. Our own runner needs none."""
    hidden: dict[str, Any] = dict.fromkeys(set(_OPTIONAL_FOR_BEAM) - sys.modules.keys())
    sys.modules.update(hidden)  # None there makes an import fail
    try:
        importlib.import_module("shardwright.pipeline.runners.beam_options")
    finally:
        for name in hidden:
            del sys.modules[name]


def _run_job(name: str, paths: list[str], beam_args: list[str], as_json: bool, options: dict[str, Any]) -> int:
    command, started = COMMANDS[name], time.monotonic()
    is_quiet = options.pop("quiet", False)
    if is_quiet and options.get("plan"):
        raise UsageError("--plan only prints, so with --quiet it would do nothing. Leave out one of them.")
    may_bring_options = options.keys() & {"config", "update"} or any("{" in path for path in paths)
    if not may_bring_options:
        command.options.of({key: options[key] for key in options if key != "plan"})  # before Beam has loaded
    if not beam_args:
        _import_beam_for_the_pool()
    given = (paths[:-1], paths[-1]) if len(paths) > 2 else paths
    result = getattr(pipeline, name)(*given, progress=not is_quiet, beam_args=beam_args, **options)
    verdict = {"ok": result.ok} if isinstance(result, VerifyResult) else {}
    is_damaged = result.status == "damaged"
    if is_quiet and not (as_json or is_damaged):
        _warn(result)
    else:
        _show(result, command.lines(result, time.monotonic() - started), as_json, **verdict)
    return int(is_damaged)


def _warn(result: Any) -> None:
    """Under --quiet. A rejected image is news that a script's author must not miss."""
    warnings = list(getattr(result, "warnings", ()))
    if rejected := getattr(result, "rejected", 0):
        warnings.append(f"{count(rejected, 'file was', 'files were')} rejected. See {result.output}/{REJECTS}.")
    for warning in warnings:
        print(f"Warning: {printable(warning)}", file=sys.stderr)


def _inspect(paths: list[str], beam_args: list[str], as_json: bool, options: dict[str, Any]) -> int:
    from shardwright.commands.inspect.contents import GRID, inspect
    from shardwright.commands.inspect.grid import chosen_samples, draw_grid
    from shardwright.commands.inspect.text import content_lines
    from shardwright.storage import Settings, folder_at
    from shardwright.storage.s3 import s3_settings

    s3: Settings = ()
    if beam_args:
        from apache_beam.options.pipeline_options import S3Options

        s3 = s3_settings(S3Options(beam_args))
    if not options.get("grid", ".png").lower().endswith(".png"):
        raise UsageError(f"--grid {options['grid']}: the picture is a PNG. Give a name that ends in .png.")
    choices = [name for name in ("split", "class", "count") if name in options]
    if choices and "grid" not in options:
        raise UsageError(f"--{choices[0]} chooses the pictures of a grid. Add --grid FILE.png.")
    if not 0 < (drawn := options.get("count", GRID)) <= _MOST_DRAWN:
        raise UsageError(f"--count {drawn}: a grid holds 1 to {_MOST_DRAWN} pictures.")
    contents, pictures = inspect(path := folder_at(paths[0], s3))
    if choices:
        pictures = iter(chosen_samples(path, options.get("split"), options.get("class"), drawn))
    _show(contents, content_lines(contents), as_json)
    if "grid" in options:
        if not (samples := list(pictures)):
            raise ShardwrightError(f"The first records of {contents.path} hold no images, so there is no grid to draw.")
        folder, name = folder_at(options["grid"], s3).parent()
        folder.write(name, draw_grid(samples))
        print(printable(f"Drew {folder.path(name)}"), file=sys.stderr)
    return int(bool(contents.damage))


def _show_error(error: ShardwrightError, as_json: bool) -> None:
    print("shardwright:", "\n".join(map(printable, error.lines())), file=sys.stderr)
    if as_json:
        status = "stopped" if isinstance(error, UsageError) else "failed"
        ways_on = [dataclasses.asdict(way) for way in error.ways_on]
        print(json.dumps({"status": status, "error": error.message, "ways_on": ways_on}, indent=1))


def main(arguments: Sequence[str]) -> int:
    try:
        parser = make_parser()
        argcomplete.autocomplete(parser)
        parsed, rest = parser.parse_known_args(arguments)
        options = {name: value for name, value in vars(parsed).items() if value is not None}
        command, as_json = options.pop("command"), options.pop("json")
        if command == "inspect":
            return _inspect(*_paths_and_beam_args(command, _INSPECT_USAGE, rest), as_json, options)
        return _run_job(command, *_paths_and_beam_args(command, COMMANDS[command].usage, rest), as_json, options)
    except ShardwrightError as error:
        _show_error(error, as_json="--json" in arguments)
        return error.exit_status
    except KeyboardInterrupt:
        resumes = any(name in COMMANDS and COMMANDS[name].resumes for name in arguments[:1])
        hint = " Run the same command again to carry on." if resumes else ""
        print(f"\nshardwright: Stopped.{hint}", file=sys.stderr)
        return _INTERRUPTED


def run() -> NoReturn:
    # Work is spread over processes, so threads inside libraries would only fight for the same cores.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own keeps tens of MB in each worker
    gc.set_threshold(200_000)  # imports and plans make millions of objects, and next to no garbage cycles
    reserve_standard_descriptors()
    output, log = ForgivingStream(sys.stdout), ForgivingStream(sys.stderr)
    sys.stdout, sys.stderr = output, log
    try:
        status = main(arguments := sys.argv[1:])
        if output.failure and not isinstance(output.failure, BrokenPipeError):  # `| head` has all that it wants
            print(f"shardwright: Cannot write to standard output: {output.failure}.", file=sys.stderr)
            if arguments[0] == "inspect" or "--plan" in arguments:  # what they print is all that they make
                status = status or 1
    finally:
        for descriptor, stream in ((1, output), (2, log)):
            if stream.failure:  # Python tries again at its exit, and would change the status
                point_at_null(descriptor)
    gc.freeze()  # spares the exit a walk through all of Beam
    sys.exit(status)
