"""The files that the INPUTs stand for, and whether OUTPUT may be written."""

import contextlib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from shardwright.dataset.manifest import Manifest, ShardEntry
from shardwright.dataset.shards import manifest_if_ours
from shardwright.model.errors import DamageError, UsageError
from shardwright.model.schema import keys_by_role
from shardwright.model.series import check_parts, missing_parts
from shardwright.model.text import count, some_of
from shardwright.sources.records.files import RecordFile, by_split, dataset_folder, find_record_files
from shardwright.sources.records.groups import group_keys
from shardwright.stages.reshard.merging import merged_manifest
from shardwright.stages.reshard.references import ReshardJob
from shardwright.storage import Folder
from shardwright.storage.remote import concurrently
from shardwright.storage.selection import Selection
from shardwright.writing.claim import claim_output, real_path, replaces_own_input, start_staging
from shardwright.writing.commit import JOURNAL


class InputFile(NamedTuple):
    folder: Folder
    file: RecordFile
    split: str
    entry: ShardEntry | None = None  # where it is a shard of ours
    size: int = -1  # if it is missing
    stamp: int = 0

    @property
    def path(self) -> str:
        return self.folder.path(self.file.name)


@dataclass(frozen=True)
class Inputs:
    files: list[InputFile]
    manifest: Manifest  # of all together, without shards
    is_whole: bool  # no dataset of ours is taken only in part
    warnings: list[str]
    group_keys: dict[str, tuple[str, ...]]  # by the folder of each dataset of ours, under --split


def find_inputs(job: ReshardJob) -> Inputs:
    was_switching = bool(job.output.stat(JOURNAL))
    existing, finder = claim_output(job), _Finder(job.output, job.options.skip_damaged)
    found = [file for path in job.inputs for file in finder.files(path)]
    files = list(concurrently(_measured, found))
    if existing and not job.options.overwrite:
        raise UsageError(f"{job.output.url} holds a dataset already. Pass --overwrite to replace it.")
    if existing:
        replaces_own_input((file.path for file in files), existing, job.output)
    if was_switching and any(_holds(job.output, file.path) for file in files):
        raise UsageError(
            f"A run that was stopped while it replaced {job.output.url} has now been finished. Nothing more was done, "
            "so that nothing is merged twice. If that run was another one, run this command again."
        )
    paths = [real_path(file.path) for file in files]
    if repeats := len(paths) - len(set(paths)):
        finder.warnings.append(f"{count(repeats, 'file was', 'files were')} given more than once, and so copied again.")
    datasets = {file.folder.url: finder.owner(file.folder) for file in files if file.entry}
    ours = {url: manifest for url, manifest in datasets.items() if manifest}
    splits = [(file.split, file.folder.url if file.entry else "") for file in files]
    manifest, warnings = merged_manifest(ours, list(dict.fromkeys(splits)), bool(job.options.split))
    is_whole = not repeats and len(files) == sum(len(each.shards) for each in ours.values())
    groups = {
        url: group_keys(keys_by_role(each.features), each.features, each.options, url)
        for url, each in ours.items()
        if job.options.split and not each.is_opaque
    }
    start_staging(job)
    return Inputs(files, manifest, is_whole, finder.warnings + warnings, groups)


class _Finder:
    def __init__(self, output: Folder, skips_damaged: bool) -> None:
        self._output, self._skips_damaged, self.warnings = output, skips_damaged, list[str]()
        self.owner = functools.cache(_sound_manifest)

    def files(self, path: Folder) -> Iterator[InputFile]:
        folder = dataset_folder(path)
        if manifest := manifest_if_ours(folder):
            yield from _shards(folder, manifest).values()
            return
        root, files = find_record_files(folder)
        if not _holds(self._output, root.url):  # an earlier result, below INPUT, is no part of it
            files = [file for file in files if not root.path(file.name).startswith(f"{self._output.url}/")]
        if not files:
            raise UsageError(f"No TFRecord files in {path.url}. Give a dataset's folder, a file or a glob.")
        names = [file.name for file in files]
        if not self._skips_damaged:
            selection = Selection(root, folder.url.removeprefix(root.url).lstrip("/"))
            check_parts(names, selection.includes, root.path)
        elif root == folder and (gaps := missing_parts(names)):
            self.warnings.append(f"The numbered files in the input lack {some_of(gaps, len(gaps), 3)}.")
        shards = functools.cache(lambda home: _shards(home, self.owner(home)))
        for split, members in by_split(files).items():
            for file in sorted(members, key=_natural_order):
                home, name = root.sub(file.name).parent()
                yield shards(home).get(name) or InputFile(root, file, split)


def _natural_order(file: RecordFile) -> list[str | int]:
    """part-2 comes before part-10."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split("([0-9]+)", file.name))]


def _sound_manifest(folder: Folder) -> Manifest | None:
    """Shards of ours are known for what they are even when a glob names them."""
    with contextlib.suppress(DamageError, UsageError):
        return manifest_if_ours(folder)
    return None


def _shards(folder: Folder, manifest: Manifest | None) -> dict[str, InputFile]:
    if not manifest:
        return {}
    return {
        shard.file: InputFile(folder, RecordFile(shard.file, manifest.compression), name, shard)
        for name, split in manifest.splits.items()
        for shard in split.shards
    }


def _measured(file: InputFile) -> InputFile:
    entry = file.folder.stat(file.file.name)
    return file._replace(size=entry.size, stamp=entry.stamp) if entry else file


def _holds(folder: Folder, path: str) -> bool:
    return f"{real_path(path)}/".startswith(f"{real_path(folder.url)}/")
