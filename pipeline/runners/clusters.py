"""What Beam's runners need beyond the graph: our package for remote workers, and somewhere for their log."""

import base64
import contextlib
import hashlib
import logging
import os
import re
import tempfile
import zipfile
from collections.abc import Collection, Iterator, Sequence
from importlib import metadata
from typing import Any

from apache_beam.internal.cloudpickle import cloudpickle
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions, WorkerOptions

from shardwright.converting.fingerprints import library_versions, own_modules, package_files
from shardwright.version import VERSION

# Whether a job needs these shows only in its input, so the workers get those that are installed here.
_INPUT_EXTRAS = ("arrayrecord", "heic", "video")


def ship_package(options: PipelineOptions, folder: str, needs_tensorflow: bool, extras: Collection[str] = ()) -> None:
    """Unless the user brings an image, which must hold the package, the workers get the code that is running here."""
    if not options.view_as(WorkerOptions).sdk_container_image:
        setup = options.view_as(SetupOptions)
        setup.extra_packages = [*(setup.extra_packages or ()), make_wheel(folder, needs_tensorflow, extras)]


def _requirements(needs_tensorflow: bool, extras: Collection[str]) -> list[str]:
    """The libraries that decide a shard's bytes are pinned to the versions here. Beam brings its own."""
    pinned = {name: version for name, version in library_versions().items() if name != "protobuf"}
    pinned |= _installed_versions([*_INPUT_EXTRAS, "gcp", *extras])
    pinned.pop("apache-beam", None)  # the extra gcp names it
    skipped = {"apache-beam", *pinned}
    if not needs_tensorflow:
        skipped.add("tensorflow")
    declared = [line for line in metadata.requires("shardwright") or () if "extra" not in line]
    loose = [line for line in declared if _library_of(line) not in skipped]
    markers = {"cykooz.resizer": '; platform_machine != "aarch64"'}  # a worker may be of another kind than we are
    return [*loose, "boto3", *(f"{name}=={version}{markers.get(name, '')}" for name, version in pinned.items())]


def _installed_versions(extras: Collection[str]) -> dict[str, str]:
    versions = {}
    for line in metadata.requires("shardwright") or ():
        if any(f'extra == "{extra}"' in line for extra in extras):
            with contextlib.suppress(metadata.PackageNotFoundError):
                versions[_library_of(line)] = metadata.version(_library_of(line))
    return versions


def _library_of(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower()


def make_wheel(folder: str, needs_tensorflow: bool, extras: Collection[str] = ()) -> str:
    """Made from the installed files, so it needs no checkout, no build tools and no network."""
    info = f"shardwright-{VERSION}.dist-info"
    requires = "".join(f"Requires-Dist: {line}\n" for line in _requirements(needs_tensorflow, extras))
    files = {name: path.read_bytes() for name, path in package_files().items()}
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: shardwright\nVersion: {VERSION}\n{requires}".encode()
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: shardwright\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = [
        f"{name},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}\n"
        for name, data in files.items()
    ]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    path = os.path.join(folder, f"shardwright-{VERSION}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return path


@contextlib.contextmanager
def shipping_modules(functions: Sequence[object]) -> Iterator[None]:
    """The modules of the user's own functions go into the job itself, and not only their names."""
    modules = {module for function in functions for module in own_modules(function)}
    with contextlib.ExitStack() as stack:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def job_id(job: Any) -> str:
    return str(getattr(getattr(job, "_job", None), "id", "") or "")


class RunnerLog(logging.Handler):
    """Keeps the end of what Beam logs. A runner reports the cause of a failure there more fully than it raises."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._entries: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self._entries = [*self._entries[-200:], self.format(record)]

    def errors(self) -> str:
        return "\n".join(self._entries)

    def keep(self) -> str:
        """Saves the log, and returns a sentence that says where."""
        if not self._entries:
            return ""
        with tempfile.NamedTemporaryFile(
            "w", prefix="shardwright-", suffix=".log", delete=False, errors="replace"
        ) as file:
            file.write(self.errors())
        return f"Its log is in {file.name}."


@contextlib.contextmanager
def runner_log(instead_of_the_terminal: bool) -> Iterator[RunnerLog]:
    log, hidden = RunnerLog(), logging.root.handlers[:] if instead_of_the_terminal else []
    hidden = [handler for handler in hidden if not isinstance(handler, RunnerLog)]  # another thread's job has its own
    logging.root.addHandler(log)
    for handler in hidden:
        logging.root.removeHandler(handler)
    if instead_of_the_terminal:  # it announces the job server's end when the process exits
        logging.getLogger("apache_beam.utils.subprocess_server").setLevel(logging.ERROR)
    try:
        yield log
    finally:
        for handler in hidden:
            logging.root.addHandler(handler)
        logging.root.removeHandler(log)
