"""Lists what to check, checks each file against the manifest or against most other records, and adds up."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from shardwright.commands.tf_decode_check import decoded_shape
from shardwright.commands.verify.result import Problem, VerifyResult
from shardwright.containers.example import mismatch
from shardwright.containers.framing import FRAME_OVERHEAD
from shardwright.containers.salvage import LostRange
from shardwright.containers.tfrecord import TFRecord
from shardwright.core import activity
from shardwright.core.errors import DamageError, MissingFileError
from shardwright.core.fields import Fields
from shardwright.core.filenames import MANIFEST, REJECTS, STAGING, missing_parts
from shardwright.core.tally import Tally, listed
from shardwright.core.text import as_text, count
from shardwright.dataset.file_kinds import other_kind
from shardwright.dataset.files import (
    UNPACK_TO_READ,
    RecordFile,
    dataset_folder,
    find_record_files,
    longest_record,
)
from shardwright.dataset.inference import sampled_schema
from shardwright.dataset.manifest import SHARD_NAME, ForeignManifestError, Manifest, ShardEntry, find_manifest
from shardwright.dataset.records import Record
from shardwright.dataset.statistics import (
    EXAMPLE,
    SEQUENCE,
    TENSOR,
    UNKNOWN,
    ExampleValues,
    filename_key,
    identify,
    stated_size,
)
from shardwright.features.schema import IMAGE, Features
from shardwright.storage import Folder
from shardwright.storage.hashing_reader import HashingReader

VERIFYING = "Verifying"
_LISTED_FAULTS, _LISTED_LOSSES = 20, 1000  # for each file


@dataclass(frozen=True)
class ManifestRules:
    manifest: Manifest

    def filename(self, features: ExampleValues) -> str:
        return _first_text(features, self.manifest.features.key_of(IMAGE, "filename"))

    def check(self, data: bytes, quick: bool) -> None:
        """Raises ValueError."""
        record = Record.parse(data, self.manifest)
        for name, feature in record.features.items():
            feature.check(values := record.values(feature))
            if not quick and (image := record.features.images.get(name)):
                data, format, shape = image.stored(values)[:3]
                if (
                    format not in ("raw", "zlib")
                    and (found := decoded_shape(data, format == "tensor", shape[2])) != shape
                ):
                    raise ValueError(f"the image decodes to {found}, not to the stated {shape}")


@dataclass(frozen=True)
class InferredRules:
    type: str
    schema: Fields
    list_types: dict[str, str]
    images: dict[str, tuple[str, int]]
    features: Features

    @classmethod
    def of(cls, folder: Folder, files: list[RecordFile]) -> "InferredRules":
        statistics, manifest = sampled_schema(folder, files)
        schema, list_types = statistics.usual_schema()
        # A picture without objects may lack their keys.
        annotations = manifest.features.annotations
        own = {each.keys[role]: field for each in annotations for role, field in each.fields.items()}
        schema |= {key: replace(field, is_optional=True) for key, field in own.items() if field.is_list}
        return cls(statistics.type, schema, list_types, statistics.images(), manifest.features)

    def filename(self, features: ExampleValues) -> str:
        return _first_text(features, filename_key(features))

    def check(self, record: bytes, quick: bool) -> None:
        """Raises ValueError."""
        type, features, lists = identify(record)
        if type == UNKNOWN:
            raise ValueError("it does not parse as a tf.train.Example")
        if type != self.type and (type, self.type) != (EXAMPLE, SEQUENCE):
            raise ValueError(f"it is of the type {type}, and the others are {self.type}")
        if type != TENSOR and (problem := mismatch(self.schema, features)):
            raise ValueError(f"{problem}, unlike in most records")
        for key, steps in lists.items():
            if (
                wrong := {step.kind for step in steps} - {"empty", self.list_types.get(key, "")}
                if self.list_types.get(key) != "empty"
                else ()
            ):
                raise ValueError(f"the feature list {key!r} is {min(wrong)}, unlike in most records")
        for target in self.features.targets:
            target.check(Record(features, self.features).values(target))
        for key, (stored, depth) in self.images.items():
            for data in features[key].items if key in self.schema and key in features else ():
                if stored == "file" and not quick:
                    decoded_shape(data, False, depth)
                elif stored == "raw" and (size := stated_size(features)) and len(data) != math.prod(size) * depth:
                    raise ValueError(f"{len(data):,} bytes in {key!r} do not fill the stated shape {(*size, depth)}")


def _first_text(features: ExampleValues, key: str) -> str:
    values = features[key].items if key in features else ()
    return "" if not values else as_text(values[0][:300]) if isinstance(values[0], bytes) else str(values[0])


@dataclass
class CheckCounts(Tally):
    files: int = 0
    records: int = 0
    problems: list[Problem] = listed()
    warnings: list[str] = listed()


class VerifyTask(NamedTuple):
    file: RecordFile
    entry: ShardEntry | None = None
    sha256: str = ""  # of a side file, which has no records
    split: str = ""


@dataclass(frozen=True)
class VerifyPlan:
    """What all files are held to, and what showed before any was read."""

    folder: Folder
    rules: ManifestRules | InferredRules
    by_sha256: dict[str, str]
    found: CheckCounts
    split_rules: dict[str, ManifestRules | InferredRules] = field(default_factory=dict)  # where they differ
    has_manifest: bool = False
    is_opaque: bool = False


def list_checks(path: Folder) -> tuple[VerifyPlan, list[VerifyTask]]:
    folder, found = dataset_folder(path), CheckCounts()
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
    return VerifyPlan(root, InferredRules.of(root, files), {}, found), list(map(VerifyTask, files))


def _prepare_dataset(folder: Folder, manifest: Manifest, is_intact: bool) -> tuple[VerifyPlan, list[VerifyTask]]:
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
        VerifyTask(RecordFile(shard.file, manifest.compression, manifest.format), shard, split=name)
        for name, split in manifest.splits.items()
        for shard in split.shards
    ]
    activity.report(activity.Started(VERIFYING, len(tasks)))
    tasks += [
        VerifyTask(RecordFile(name, "none"), sha256=str(sha256) or "none") for name, sha256 in manifest.files.items()
    ]
    by_sha256 = {str(shard.sha256): shard.file for shard in manifest.shards}
    split_rules = {
        name: InferredRules.of(folder, [task.file for task in tasks if task.split == name])
        if manifest.is_opaque
        else ManifestRules(manifest.of_split(name))
        for name, split in manifest.splits.items()
        if split.is_unlabelled or manifest.is_opaque
    }
    rules, found = ManifestRules(manifest), CheckCounts(problems=problems)
    return VerifyPlan(folder, rules, by_sha256, found, split_rules, True, manifest.is_opaque), tasks


def check_file(task: VerifyTask, expected: VerifyPlan, quick: bool) -> CheckCounts:
    name, folder = task.file.name, expected.folder
    if task.sha256:
        return _check_side_file(name, task.sha256, folder)
    checked, expected = (
        CheckCounts(files=1),
        replace(expected, rules=expected.split_rules.get(task.split, expected.rules)),
    )
    try:
        if not folder.stat(name):
            raise MissingFileError
        if kind := other_kind(folder, name, format=task.file.format):
            checked.problems.append(Problem(name, kind))
        else:
            _check_shard(task, expected, quick, checked)
    except MissingFileError:
        checked.problems.append(Problem(name, "it is missing"))
    activity.report(activity.Advanced(VERIFYING, 1))
    return checked


def _check_shard(task: VerifyTask, expected: VerifyPlan, quick: bool, checked: CheckCounts) -> None:
    name, folder = task.file.name, expected.folder
    longest = max(task.entry.longest_record, 1 << 26) if task.entry else longest_record(folder, task.file)
    with folder.open(name) as file:
        hashed = HashingReader(file, folder.path(name))
        stream = task.file.container.hashed_stream(file, hashed)
        found = task.file.container.salvage(stream, longest)
        end = _check_records(found, name, expected, quick, checked)
        hashed.read_to_end()
    if end is None and not checked.records and (kind := other_kind(folder, name, True, task.file.format)):
        checked.problems[:] = [Problem(name, kind)]
    if task.entry:
        checked.problems += _compare(task.entry, hashed, checked.records, end, expected)
    elif not checked.records and not checked.problems:
        checked.warnings.append(f"{name} has no records.")
    if task.file.format != TFRecord.name:  # offsets are counted as in a TFRecord file
        checked.problems[:] = [replace(problem, offset=None) for problem in checked.problems]


def _check_records(
    found: Iterator[bytes | LostRange], name: str, expected: VerifyPlan, quick: bool, checked: CheckCounts
) -> int | None:
    """Returns the offset of the end, unless bytes were lost. A lost range counts as one record in the numbering."""
    faults, losses = list[Problem](), list[Problem]()
    faulty = lost = offset = 0
    for number, record in enumerate(found):
        activity.working_on(f"{expected.folder.path(name)}, record {number}")
        if isinstance(record, LostRange):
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
    entry: ShardEntry, hashed: HashingReader, records: int, end: int | None, expected: VerifyPlan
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


def _check_side_file(name: str, sha256: str, folder: Folder) -> CheckCounts:
    if not folder.stat(name):  # people copy just the shards and the manifest, and training needs no more
        return CheckCounts(
            warnings=[f"{name.partition('/')[0]} is missing or incomplete; the shards do not depend on it."]
        )
    with folder.open(name) as file:
        (hashed := HashingReader(file, folder.path(name))).read_to_end()
    return CheckCounts(
        problems=[] if hashed.sha256() == sha256 else [Problem(name, "its SHA-256 is not the manifest's")]
    )


def add_up(checked: CheckCounts, expected: VerifyPlan, path: Folder, quick: bool) -> VerifyResult:
    problems = sorted(
        [*expected.found.problems, *checked.problems],
        key=lambda p: (p.file, p.record is None, p.record or 0),
    )
    return VerifyResult(
        path=path.url,
        status="damaged" if problems else "intact",
        has_manifest=expected.has_manifest,
        is_quick=quick,
        files=checked.files,
        records=checked.records,
        problems=problems,
        warnings=sorted(set(checked.warnings)),
    )
