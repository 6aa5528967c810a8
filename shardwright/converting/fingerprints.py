"""Fingerprints of the code that makes records, so that staged work is reused only by the same code."""

import contextlib
import functools
import os
import pickle
import sys
import sysconfig
import types
from importlib import metadata
from pathlib import Path
from typing import Any

from shardwright.core.hashing import content_digest, fingerprint
from shardwright.options.build import BuildOptions

# Those that decide the bytes of a shard.
_LIBRARIES = (
    "cykooz.resizer", "isal", "numpy", "opencv-python-headless", "pillow", "pillow-heif", "protobuf", "simplejpeg",
    "opencv-python", "imagecodecs", "pycocotools", "pydicom", "tifffile", "nibabel", "av",
)  # fmt: skip
_INSTALLED = tuple({sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")})


@functools.cache
def library_versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def package_files() -> dict[str, Path]:
    """Our files by their installed names. In a checkout, two of the folders are links."""
    root = Path(__file__).parent.parent
    paths = (Path(folder, name) for folder, _, names in os.walk(root, followlinks=True) for name in names)
    ours = (path for path in paths if path.suffix in (".py", ".css", ".html", ".typed"))
    return dict(sorted((f"shardwright/{path.relative_to(root).as_posix()}", path) for path in ours))


@functools.cache
def code_fingerprint() -> str:
    sources = [(name, content_digest(path.read_bytes())) for name, path in package_files().items()]
    return fingerprint(sources, library_versions())


def function_fingerprints(options: BuildOptions) -> tuple[str, ...]:
    """Of the user's own functions among the options."""
    return tuple(map(function_fingerprint, options.functions))


def own_modules(function: object) -> list[types.ModuleType]:
    """The user's module that has this function, and those that lie with it. No worker has them installed."""
    function = function.func if isinstance(function, functools.partial) else function
    package = sys.modules.get(getattr(function, "__module__", "").partition(".")[0])
    places = [*getattr(package, "__path__", ()), getattr(package, "__file__", None)]
    if not places[0] or places[0].startswith(_INSTALLED):
        return []
    folder, modules = os.path.dirname(places[0]), list(sys.modules.items())
    return [
        module
        for name, module in modules
        if (top := name.partition(".")[0]) not in ("shardwright", "__main__")
        and str(getattr(module, "__file__", "")).startswith(tuple(os.path.join(folder, top + end) for end in "./"))
        and name == module.__name__
    ]


def function_fingerprint(function: object) -> str:
    """Covers a user's function, and the values and helpers of theirs that it refers to."""
    return fingerprint(_describe(function, set()))


def _describe(value: Any, seen: set[int]) -> Any:
    if isinstance(value, str | bytes | int | float | None):
        return value
    if isinstance(value, tuple | list | set | frozenset | dict):
        if id(value) in seen:
            return "repeated"
        items = [_describe(item, seen | {id(value)}) for item in (value.items() if isinstance(value, dict) else value)]
        return sorted(items, key=repr) if isinstance(value, set | frozenset) else items
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, _describe(value.co_consts, seen)
    if id(value) in seen:
        return "repeated"
    return _describe_object(value, seen | {id(value)})


def _describe_object(value: Any, seen: set[int]) -> Any:
    if isinstance(value, types.ModuleType):
        file = getattr(value, "__file__", None)
        if not file or file.startswith(_INSTALLED):
            return value.__name__, getattr(value, "__version__", "")
        return content_digest(Path(file).read_bytes())
    if isinstance(value, functools.partial):
        return _describe((value.func, value.args, value.keywords), seen)
    if isinstance(value, types.MethodType):
        return _describe((value.__func__, value.__self__), seen)
    if isinstance(value, types.FunctionType):
        if value.__code__.co_filename.startswith(_INSTALLED):
            return value.__module__, value.__qualname__
        used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        return _describe((value.__code__, value.__defaults__, value.__kwdefaults__, enclosed, used), seen)
    if isinstance(value, type):
        methods = [member for member in vars(value).values() if isinstance(member, types.FunctionType)]
        return value.__qualname__, _describe(methods, seen)
    try:
        state: Any = content_digest(pickle.dumps(value))
    except Exception:  # whatever cannot be pickled is known by its attributes
        state = _describe(getattr(value, "__dict__", None), seen)
    return _describe(type(value), seen), state


def _names(code: types.CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if isinstance(constant, types.CodeType) for name in _names(constant)]
    return sorted({*code.co_names, *inner})
