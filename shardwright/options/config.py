"""Options as YAML: what --config reads, and what a dataset's build.yaml holds."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import yaml

from shardwright.core.errors import UsageError
from shardwright.core.text import flag
from shardwright.options.declare import Option, Options, as_plain, spelled

LARGEST_CONFIG = 32_000_000
_FROM_PYTHON = re.compile(r"<.* from Python>")
_DEEPEST = 4
_YAML_HINT = "Indent with spaces, and quote a value that starts with a sign such as * or holds a colon and a space"
_NULLS = ("", "~", "null", "Null", "NULL")
_SWITCHES = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
# A flag replaces those of its group in the file, which would contradict it.
_RIVALS = (
    {"shard_size", "num_shards", "shard_records"},
    {"split_group", "group_pattern"},
    {"splits_from", "split_folders"},
    {"labels_from", "label_pattern", "label_level"},
    {"dtype", "value_range"},
    {"bands", "channels"},
    {"update", "overwrite"},
)


def from_python(what: str) -> str:
    """Stands for a value that no file can hold."""
    return f"<{what} from Python>"


def parse_config(data: bytes, path: str, declared: Mapping[str, Option]) -> dict[str, Any]:
    """Every value stays text, as on a command line: YAML itself would make False of no, and 630 of 10:30."""
    return _ConfigParser(data, path, declared).options()


class _ConfigParser:
    def __init__(self, data: bytes, path: str, declared: Mapping[str, Option]) -> None:
        self._data, self._path, self._declared = data, path, declared
        self._nodes_left = 10 * len(data)  # an alias can repeat a list any number of times

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in self._entries(self._document(), 0) if value is not None}

    def _document(self) -> yaml.MappingNode:
        try:
            top = yaml.compose(self._data, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            raise self._refused(error, f"it is not valid YAML ({error.problem}). {_YAML_HINT}") from None
        except (yaml.YAMLError, RecursionError):
            raise self._refused(None, "it is not YAML text. Save it as UTF-8, with one option on each line") from None
        if top is None:
            raise self._refused(None, "it is empty. Write one option on each line, or leave out --config")
        if not isinstance(top, yaml.MappingNode):
            raise self._refused(top, "expected a name, a colon, a space and a value on each line, as in resize: 256")
        return top

    def _entries(self, node: yaml.MappingNode, depth: int) -> Iterator[tuple[str, Any]]:
        """At depth 0 they are options, and below that parts of an option's value."""
        seen = set[str]()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._refused(key, "a key is no name. Write name: value")
            name = key.value if depth else self._option_name(key)
            if name in seen:
                raise self._refused(key, f"{key.value!r} is there twice. Keep one, with a list for several values")
            seen.add(name)
            found = self._value(value, depth)
            if not depth and self._declared[name].is_switch:
                found = _SWITCHES.get(str(found).lower(), found)
            yield name, found

    def _option_name(self, key: yaml.ScalarNode) -> str:
        name: str = key.value.strip().lstrip("-").replace("-", "_").lower()
        if name not in self._declared or name == "config":
            raise self._refused(key, f"there is no option {key.value!r}. {_hint(name, self._declared)}")
        return name

    def _value(self, node: yaml.Node, depth: int) -> Any:
        self._nodes_left -= 1
        if depth > _DEEPEST or self._nodes_left < 0:
            raise self._refused(node, "it nests more than any option does. Write one option on each line")
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return dict(self._entries(node, depth + 1))
        return None if not getattr(node, "style", None) and node.value in _NULLS else node.value

    def _refused(self, node: yaml.Node | yaml.MarkedYAMLError | None, problem: str) -> UsageError:
        mark = node.start_mark if isinstance(node, yaml.Node) else node and node.problem_mark
        line = f"line {mark.line + 1}: " if mark else ""
        return UsageError(f"Cannot use {self._path}: {line}{problem}.")


def comments_in(data: bytes) -> frozenset[str]:
    """The lines that are nothing else, without their sign."""
    return frozenset(line[2:].strip() for line in data.decode(errors="replace").splitlines() if line.startswith("# "))


def _hint(name: str, declared: Mapping[str, Option]) -> str:
    if name in ("input", "output", "config", "plan"):
        return "Give that on the command line"
    close = difflib.get_close_matches(name, declared, n=1)
    return f"Did you mean {close[0]}? Correct it" if close else "The options are listed in docs/options.md"


def rivals_of(names: Iterable[str]) -> set[str]:
    """The options that these replace, themselves included."""
    given = set(names)
    return given.union(*(group for group in _RIVALS if group & given))


def under_flags(config: Mapping[str, Any], flags: Mapping[str, Any], path: str) -> dict[str, Any]:
    """Those of the file's options that the flags leave."""
    given = {name for name, value in flags.items() if value is not None}
    beaten = given | rivals_of(name for name in given if flags[name] is not False)
    left = {name: value for name, value in config.items() if name not in beaten}
    for name, value in left.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str) and _FROM_PYTHON.fullmatch(item):
                raise UsageError(
                    f"{path} has {item} for {flag(name)}, which a file cannot hold. Call shardwright.build, and pass "
                    f"{name}= again."
                )
    return left


def to_yaml(values: Mapping[str, Any], heading: str) -> bytes:
    """Mappings have a line for each entry, and lists stay on one."""

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    Dumper.add_representer(list, lambda own, items: own.represent_sequence("tag:yaml.org,2002:seq", items, True))
    text = yaml.dump(dict(values), Dumper=Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)
    return "".join([*(f"# {line}\n" for line in heading.splitlines()), text]).encode()


def written(name: str, declared: Option, parsed: Any, typed: Any) -> Any:
    """The most readable form that gives `parsed` again. `typed` is what the user gave."""
    if not isinstance(plain := as_plain(parsed), list):
        return _without_function(plain) if not isinstance(parsed, str) else plain
    forms: list[Any] = [plain, typed]
    if all(isinstance(each, list) and len(each) == 2 for each in plain):
        forms.insert(0, dict(plain))
    elif all(isinstance(each, int | float) for each in plain):
        forms.insert(0, spelled(name, plain))
    for form in forms:
        with contextlib.suppress(ValueError, TypeError):
            if declared.parse(_as_read(form)) == parsed:
                return form
    return list(map(_without_function, plain))


def _without_function(value: Any) -> Any:
    return from_python(value.removesuffix("()")) if isinstance(value, str) and value.endswith("()") else value


def _as_read(form: Any) -> Any:
    """As `parse_config` would give it. Raises TypeError for what YAML cannot hold."""
    if type(form) is list:
        return list(map(_as_read, form))
    if type(form) is dict:
        return {_as_read(key): _as_read(value) for key, value in form.items()}
    if type(form) not in (str, int, float, bool):
        raise TypeError(form)
    return str(form)


def is_recorded(name: str, declared: Option) -> bool:
    """Whether build.yaml has this option: it decides a dataset, or whether its build succeeds."""
    return declared.scope != "run" or name == "max_rejects"


def stated(options: Options, typed: Mapping[str, Any]) -> dict[str, Any]:
    """The parsed values of the recorded options that were given."""
    return {
        name: value
        for name, declared in options.declared().items()
        if typed.get(name) is not None
        and is_recorded(name, declared)
        and ((value := getattr(options, name)) or value != declared.default)
    }
