"""Verifying: list what to check, check each file, and add up."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from shardwright.audits.rules import InferredRules, ManifestRules
from shardwright.dataset.manifest import SHARD_NAME, ForeignManifestError, Manifest, ShardEntry, find_manifest
from shardwright.model import activity
from shardwright.model.errors import DamageError, MissingFileError
from shardwright.model.output_names import MANIFEST, REJECTS, STAGING
from shardwright.model.results import Problem, VerifyResult
from shardwright.model.series import missing_parts
from shardwright.model.tally import Tally, listed
from shardwright.model.text import count
from shardwright.sources.records.files import (
    UNPACK_TO_READ,
    RecordFile,
    dataset_folder,
    find_record_files,
    longest_record,
)
from shardwright.sources.records.guess import UNKNOWN, Guess, identify
from shardwright.sources.records.other_files import other_kind
from shardwright.storage import Folder
from shardwright.storage.hashing_reader import HashingReader
from shardwright.tfrecord.compression import decompressing
from shardwright.tfrecord.framing import FRAME_OVERHEAD
from shardwright.tfrecord.salvage import Lost, salvage_frames

VERIFYING = "Verifying"
_LISTED_FAULTS, _LISTED_LOSSES = 20, 1000  # for each file


@dataclass
class Checked(Tally):
    files: int = 0
    records: int = 0
    problems: list[Problem] = listed()
    warnings: list[str] = listed()


class Task(NamedTuple):
    file: RecordFile
    entry: ShardEntry | None = None
    sha256: str = ""  # of a side file, which has no records
    split: str = ""


@dataclass(frozen=True)
class Expectations:
    """What all files are held to, and what showed before any was read."""

    folder: Folder
    rules: ManifestRules | InferredRules
    by_sha256: dict[str, str]
    found: Checked
    split_rules: dict[str, ManifestRules | InferredRules] = field(default_factory=dict)  # where they differ
    has_manifest: bool = False
    is_opaque: bool = False


def prepare(path: Folder) -> tuple[Expectations, list[Task]]:
    folder, found = dataset_folder(path), Checked()
    try:
        if manifest := find_manifest(folder):
            return _prepare_dataset(folder, *manifest)
    except DamageError as error:
        if not isinstance(error, ForeignManifestError) or folder.stat(REJECTS):
            found.problems.append(Problem(MANIFEST, str(error).partition(f"{MANIFEST} ")[2]))
    else:
        if folder.stat(REJECTS) or folder.sub(STAGING).is_folder():
            found.problems.append(
                Problem(MANIFEST, "it is missing, so the build did not finish or the copy is incomplete")
            )
    root, files = find_record_files(folder)
    if root == folder:
        found.problems += [
            Problem(name, "it is missing from its numbered series")
            for name in missing_parts(file.name for file in files)
        ]
    activity.report(activity.Started(VERIFYING, len(files)))
    return Expectations(root, _inferred_rules(root, files), {}, found), list(map(Task, files))


def _inferred_rules(folder: Folder, files: list[RecordFile]) -> InferredRules:
    guess = Guess()
    for file in files[:: max(1, len(files) // 4)][:5]:
        with contextlib.suppress(MissingFileError), folder.open(file.name) as stream:
            longest, is_inflated = longest_record(folder, file), file.compression != "none"
            found = salvage_frames(decompressing(stream, file.compression), longest, is_inflated=is_inflated)
            for record in () if other_kind(folder, file.name) else islice(found, 100):
                if not isinstance(record, Lost):
                    guess.add(record)
    return InferredRules.of(guess)


def _prepare_dataset(folder: Folder, manifest: Manifest, is_intact: bool) -> tuple[Expectations, list[Task]]:
    problems = [] if is_intact else [Problem(MANIFEST, "it fails its checksum: it was damaged or edited")]
    for name, split in manifest.splits.items():
        if split.records != sum(shard.records for shard in split.shards):
            problems.append(Problem(MANIFEST, f"the shards of {name} do not add up to its {split.records} records"))
    listed_names, prefixes = (
        {shard.file for shard in manifest.shards},
        tuple(f"{name}-" for name in manifest.splits),
    )
    for entry in sorted(folder.children()):
        looks_like_shard = SHARD_NAME.match(entry.name) or entry.name.startswith(prefixes) or ".tfrecord" in entry.name
        if looks_like_shard and entry.name not in listed_names and not entry.name.startswith("."):
            problems.append(Problem(entry.name, "a stray file that the manifest does not list, and a glob may pick up"))
    tasks = [
        Task(RecordFile(shard.file, manifest.compression), shard, split=name)
        for name, split in manifest.splits.items()
        for shard in split.shards
    ]
    activity.report(activity.Started(VERIFYING, len(tasks)))
    tasks += [Task(RecordFile(name, "none"), sha256=str(sha256) or "none") for name, sha256 in manifest.files.items()]
    by_sha256 = {str(shard.sha256): shard.file for shard in manifest.shards}
    split_rules = {
        name: _inferred_rules(folder, [task.file for task in tasks if task.split == name])
        if manifest.is_opaque
        else ManifestRules.of(manifest.of_split(name))
        for name, split in manifest.splits.items()
        if split.is_unlabelled or manifest.is_opaque
    }
    rules, found = ManifestRules.of(manifest), Checked(problems=problems)
    return Expectations(folder, rules, by_sha256, found, split_rules, True, manifest.is_opaque), tasks


def check_file(task: Task, expected: Expectations, quick: bool) -> Checked:
    name, folder = task.file.name, expected.folder
    if task.sha256:
        return _check_side_file(name, task.sha256, folder)
    checked, expected = Checked(files=1), replace(expected, rules=expected.split_rules.get(task.split, expected.rules))
    try:
        if not folder.stat(name):
            raise MissingFileError
        if kind := other_kind(folder, name):
            checked.problems.append(Problem(name, kind))
        else:
            _check_shard(task, expected, quick, checked)
    except MissingFileError:
        checked.problems.append(Problem(name, "it is missing"))
    activity.report(activity.Advanced(VERIFYING, 1))
    return checked


def _check_shard(task: Task, expected: Expectations, quick: bool, checked: Checked) -> None:
    (name, compression), folder = task.file, expected.folder
    longest = max(task.entry.longest_record, 1 << 26) if task.entry else longest_record(folder, task.file)
    with folder.open(name) as file:
        hashed = HashingReader(file, folder.path(name))
        stream = hashed.buffered()
        found = salvage_frames(decompressing(stream, compression), longest, is_inflated=compression != "none")
        end = _check_records(found, name, expected, quick, checked)
        hashed.read_to_end()
    if end is None and not checked.records and (kind := other_kind(folder, name, has_no_records=True)):
        checked.problems[:] = [Problem(name, kind)]
    if task.entry:
        checked.problems += _compare(task.entry, hashed, checked.records, end, expected)
    elif not checked.records and not checked.problems:
        checked.warnings.append(f"{name} has no records.")


def _check_records(
    found: Iterator[bytes | Lost], name: str, expected: Expectations, quick: bool, checked: Checked
) -> int | None:
    """Returns the offset of the end, unless bytes were lost. A lost range counts as one record in the numbering."""
    faults, losses = list[Problem](), list[Problem]()
    faulty = lost = offset = 0
    for number, record in enumerate(found):
        activity.working_on(f"{expected.folder.path(name)}, record {number}")
        if isinstance(record, Lost):
            if (lost := lost + 1) <= _LISTED_LOSSES:
                sequel = f". {UNPACK_TO_READ}" if record.is_refused else f"; {record.extent} are lost"
                losses.append(Problem(name, record.cause + sequel, number, record.start))
            offset = record.end or offset
            continue
        try:
            expected.rules.check(record, quick)
        except (ValueError, KeyError, IndexError, TypeError) as fault:  # the last three: an edited manifest
            if (faulty := faulty + 1) <= _LISTED_FAULTS:
                faults.append(Problem(name, str(fault), number, offset, expected.rules.filename(identify(record)[1])))
        checked.records += 1
        offset += len(record) + FRAME_OVERHEAD
    if faulty > len(faults):
        faults.append(Problem(name, f"{count(faulty - len(faults), 'more record has', 'more records have')} faults"))
    if lost > len(losses):
        losses.append(Problem(name, f"{count(lost - len(losses), 'more range is', 'more ranges are')} lost"))
    if expected.is_opaque:  # the manifest vouches for their bytes, and never said that they are alike
        if isinstance(expected.rules, InferredRules) and expected.rules.type != UNKNOWN:
            checked.warnings += map(str, faults[:3] + faults[_LISTED_FAULTS:])
        faults = []
    checked.problems += faults + losses
    return None if lost else offset


def _compare(
    entry: ShardEntry, hashed: HashingReader, records: int, end: int | None, expected: Expectations
) -> list[Problem]:
    if hashed.sha256() != entry.sha256 and (other := expected.by_sha256.get(hashed.sha256())):
        return [Problem(entry.file, f"it holds the bytes of {other}: shards were swapped or repeated")]
    if end is None:
        return []  # the broken record says it better
    if records != entry.records:
        message = f"it ends after {count(records, 'record')}, and the manifest lists {entry.records:,}"
        return [Problem(entry.file, message, records, end)]
    if (hashed.sha256(), hashed.size) != (entry.sha256, entry.bytes):
        return [Problem(entry.file, "its SHA-256 or its size is not the manifest's")]
    return []


def _check_side_file(name: str, sha256: str, folder: Folder) -> Checked:
    if not folder.stat(name):  # people copy just the shards and the manifest, and training needs no more
        return Checked(warnings=[f"{name.partition('/')[0]} is missing or incomplete; the shards do not depend on it."])
    with folder.open(name) as file:
        (hashed := HashingReader(file, folder.path(name))).read_to_end()
    return Checked(problems=[] if hashed.sha256() == sha256 else [Problem(name, "its SHA-256 is not the manifest's")])


def add_up(checked: Checked, expected: Expectations, path: Folder) -> VerifyResult:
    problems = sorted(
        [*expected.found.problems, *checked.problems],
        key=lambda p: (p.file, p.record is None, p.record or 0),
    )
    return VerifyResult(
        path=path.url,
        status="damaged" if problems else "intact",
        has_manifest=expected.has_manifest,
        files=checked.files,
        records=checked.records,
        problems=problems,
        warnings=sorted(set(checked.warnings)),
    )
