"""--config, and the build.yaml that builds a dataset again."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from shardwright.core.errors import UsageError
from shardwright.core.text import flag, some_of
from shardwright.options.build import BuildOptions
from shardwright.options.config import LARGEST_CONFIG, comments_in, parse_config, stated, to_yaml, under_flags, written
from shardwright.sources.input_patterns import has_glob, with_typed_patterns
from shardwright.storage import Folder, Settings, folder_at
from shardwright.updating.paths import INPUT, PLACE_NOTE, Anchor, input_urls, paths_in
from shardwright.updating.trust import HandedConfig

BUILD_CONFIG = "build.yaml"
_HEADING = """The options that this dataset was built with. ${INPUT} stands for the folder of its images.
To build it again: shardwright build INPUT NEW --config build.yaml
To bring it up to date: shardwright build INPUT OUTPUT --update"""


class Configured(NamedTuple):
    options: BuildOptions
    yaml: bytes
    note: str = ""  # for the summary: which options a file gave


def configured(flags: Mapping[str, Any], input: Any, output: Folder, s3: Settings) -> Configured:
    """The flags, over the options of --config or of the dataset that is being updated."""
    flags = with_typed_patterns(flags, input, s3)
    if not (file := _config_file(flags, output, s3)):
        return Configured(options := BuildOptions.of(flags), _yaml(options, flags, Anchor(input, s3), {}))
    data = _read(file)
    config, comments = parse_config(data, file.url, BuildOptions.declared()), comments_in(data)
    anchor = Anchor(input, s3, comments)
    # An update remembers the excluded names themselves, so their file may be gone.
    kept = {} if flags.get("config") or "exclude" not in config else {"exclude": config.pop("exclude")}
    if "input_pattern" in config and has_glob(input, s3):
        del config["input_pattern"]  # it is for a plain folder
    config = under_flags(config, flags, file.url)
    if handed := HandedConfig.of(file, comments, input_urls(input, s3), output):
        handed.check_keys(config)
    for name, value in config.items():
        if BuildOptions.declared()[name].takes_paths:
            config[name] = _with_resolved_paths(name, value, file, anchor, handed)
    try:
        options = BuildOptions.of(typed := {**flags, **config})
    except UsageError as error:
        raise UsageError(f"With the options in {file.url}: {error}") from None
    note = f"{some_of(map(flag, config), len(config), 12)} from {file.url}" if config else ""
    return Configured(options, _yaml(options, typed, anchor, kept), note)


def has_other_paths(output: Folder, yaml: bytes) -> bool:
    """Whether the dataset remembers other files than `yaml` names, which the next update would go back to."""
    try:
        return _remembered_paths(output.read_if_present(BUILD_CONFIG) or b"{}") != _remembered_paths(yaml)
    except UsageError:
        return True


def _remembered_paths(yaml: bytes) -> tuple[dict[str, list[str]], set[str]]:
    declared = BuildOptions.declared()
    config = parse_config(yaml, BUILD_CONFIG, declared)
    names = [name for name in config if declared[name].takes_paths and name != "exclude"]
    paths = {name: found for name in names if (found := paths_in(name, _parsed(name, config[name], BUILD_CONFIG)))}
    places = tuple(f"{PLACE_NOTE} {name}:" for name in names)
    return paths, {line for line in comments_in(yaml) if line.startswith(places)}


def _config_file(flags: Mapping[str, Any], output: Folder, s3: Settings) -> Folder | None:
    own = BuildOptions.of({name: flags.get(name) for name in ("config", "update")})
    if own.config == "none":
        return None
    if own.config:
        return path.sub(BUILD_CONFIG) if (path := folder_at(own.config, s3)).is_folder() else path
    return output.sub(BUILD_CONFIG) if own.update and output.stat(BUILD_CONFIG) else None


def _read(file: Folder) -> bytes:
    folder, name = file.parent()
    if not (entry := folder.stat(name)) or entry.size > LARGEST_CONFIG:
        raise UsageError(
            f"--config: {file.url} {'is too large for options' if entry else 'does not exist'}. Check the path."
        )
    return folder.read(name)


def _parsed(name: str, value: Any, file: str) -> Any:
    try:
        return BuildOptions.declared()[name].parse(value)
    except (ValueError, TypeError) as error:
        raise UsageError(f"With the options in {file}: {flag(name)} {value}: {error}.") from None


def _with_resolved_paths(name: str, value: Any, file: Folder, anchor: Anchor, handed: HandedConfig | None) -> Any:
    parsed = _parsed(name, value, file.url)
    if handed:
        handed.check_paths(name, parsed, anchor)
    return BuildOptions.declared()[name].with_paths(parsed, anchor.resolved) if INPUT in str(value) else value


def _yaml(options: BuildOptions, typed: Mapping[str, Any], anchor: Anchor, kept: Mapping[str, Any]) -> bytes:
    values, declared, notes = dict(kept), options.declared(), []
    for name, parsed in stated(options, typed).items():
        portable = declared[name].with_paths(parsed, anchor.portable)
        values[name] = written(name, declared[name], portable, typed[name])
        notes.append(anchor.place_note(name, parsed))
    if INPUT in str(values):
        notes.insert(0, anchor.name_note)
    heading = "\n".join([_HEADING, *filter(None, notes)])
    return to_yaml({name: values[name] for name in declared if name in values}, heading)
