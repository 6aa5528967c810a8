"""A dataset that is resharded in place is still the one that was built, and `build --update` goes on with it."""

import hashlib
import re
from dataclasses import replace
from typing import Any

from shardwright.commands.reshard.references import ReshardJob
from shardwright.core.filenames import HISTORY, REJECTS
from shardwright.dataset.manifest import Manifest
from shardwright.options.config import to_yaml
from shardwright.options.running import WriteOptions
from shardwright.updating.config import BUILD_CONFIG


def still_updatable(
    new: Manifest, old: Manifest, is_traced: bool, job: ReshardJob
) -> tuple[Manifest, dict[str, bytes]]:
    """The manifest, and the files of the old dataset that stay. `is_traced` says that the index is whole."""
    if not old.inputs:
        return new, {}
    found = {name: job.output.read_if_present(name) for name in (BUILD_CONFIG, HISTORY, REJECTS) if name in old.files}
    files = {name: data for name, data in found.items() if data is not None}
    changed = _changed_options(old, job)
    if changed and BUILD_CONFIG in files:
        files[BUILD_CONFIG] = _with_options(files[BUILD_CONFIG], changed)
    has_history = HISTORY not in old.files or hashlib.sha256(files.get(HISTORY, b"")).hexdigest() == old.files[HISTORY]
    if not (is_traced and has_history):
        files.pop(HISTORY, None)
        warning = "A part of the update index was lost, so build --update cannot go on with this dataset."
        return replace(new, summary=new.summary | {"warnings": [*new.summary["warnings"], warning]}), files
    summary = old.summary | {name: new.summary[name] for name in ("bytes_out", "lost", "warnings")}
    summary["inferred"] = old.summary.get("inferred", {}) | new.summary.get("inferred", {})
    # With records lost, the dataset must not pass for up to date.
    inputs = old.inputs | {"contents": ""} if new.summary["lost"] else old.inputs
    return replace(new, options=old.options | changed, inputs=inputs, libraries=old.libraries, summary=summary), files


def _changed_options(old: Manifest, job: ReshardJob) -> dict[str, Any]:
    """An update must not undo them."""
    now, usual = job.options.recorded("record", "dataset"), WriteOptions().recorded("record", "dataset")
    wanted = {name: now[name] for name in usual}
    if job.options.split:
        wanted |= {"split": now["split"], "folds": None}
    return {name: value for name, value in wanted.items() if value != old.options.get(name, usual.get(name))}


def _with_options(config: bytes, changed: dict[str, Any]) -> bytes:
    """All its other lines stay, since the user may have edited it. An option at its default gets none."""
    usual = WriteOptions().recorded("record", "dataset")
    names = "|".join(name.replace("_", "[_-]") for name in changed).encode()
    rest = re.sub(rb"(?m)^(?:%b) *:.*\n?(?:[ \t-].*\n?)*|^\{\}\s*\Z" % names, b"", config)
    stated = {name: value for name, value in changed.items() if value != usual.get(name)}
    if "split" in stated:
        stated["split"] = dict(stated["split"])
    has_others = re.search(rb"(?m)^[^#\s]", rest)
    return rest.rstrip(b"\n") + b"\n" + (to_yaml(stated, "") if stated or not has_others else b"")
