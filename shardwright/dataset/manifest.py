"""manifest.json: what a finished dataset holds. docs/format.md describes it for users."""

import hashlib
import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from shardwright.containers.base import CONTAINERS, Container, container_named
from shardwright.containers.compression import SUFFIXES
from shardwright.core.errors import DamageError, ShardwrightError, UsageError
from shardwright.core.fields import Field
from shardwright.core.filenames import MANIFEST, STAGING
from shardwright.core.results import BuildResult
from shardwright.core.values import VALUE_KINDS
from shardwright.dataset.file_kinds import placeholder_kind
from shardwright.features.schema import IMAGE, Features
from shardwright.options.parsers import SPLIT_NAME
from shardwright.storage import Folder
from shardwright.version import VERSION

FORMAT_VERSION = 2
_SHARD = r"[a-z0-9][a-z0-9_]*-[0-9]{5,}-of-[0-9]{5,}\.[a-z_]+"
SHARD_NAME = re.compile(rf"{_SHARD}(\.gz|\.zlib)?")
# A manifest can name nothing else, so it cannot lead a reader or a replacement to any other file.
SIDE_FILE_NAME = re.compile(
    rf"build\.yaml|rejects\.jsonl|report\.html|label_map\.pbtxt|dataset_info\.json|features\.json|[^/\\\0]+\.labels\.txt|index/{_SHARD}\.idx"
    rf"|README\.md|_info\.json|index/\.?{SHARD_NAME.pattern}\.sources|index/history\.jsonl"
)
_LARGEST_MANIFEST = 1 << 30


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()


def seal(content: dict[str, Any], indent: int | None = None) -> bytes:
    return json.dumps({**content, "checksum": _checksum(content)}, indent=indent).encode() + b"\n"


def unseal(data: bytes) -> tuple[dict[str, Any], bool]:
    """The content, and whether it is as it was sealed. Raises ValueError if `data` is no JSON object."""
    try:
        content = json.loads(data)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if not isinstance(content, dict):
        raise ValueError("not a JSON object")
    return content, content.pop("checksum", None) == _checksum(content)


def unseal_or_none(data: bytes | None) -> dict[str, Any] | None:
    try:
        content, is_intact = unseal(data or b"")
    except ValueError:
        return None
    return content if is_intact else None


def shard_name(split: str, number: int, total: int, container: Container) -> str:
    return f"{split}-{number:05d}-of-{total:05d}{container.suffix}"


def sources_name(shard: str) -> str:
    """Hugging Face takes any file with a split's name for one of its shards, unless it is hidden."""
    return f"index/{'.' if shard.endswith(('.parquet', '.tar')) else ''}{shard}.sources"


def index_name(shard: str) -> str:
    return f"index/{shard}.idx"


@dataclass(frozen=True)
class ShardEntry:
    file: str
    records: int
    bytes: int
    sha256: str
    longest_record: int


@dataclass(frozen=True)
class SplitEntry:
    records: int
    bytes: int
    shards: list[ShardEntry]
    class_counts: dict[str, int]
    features: Features | None = None  # its own, where it has no labels and other splits do
    target_counts: dict[str, dict[str, int]] = field(default_factory=dict)  # as `class_counts`, of further targets

    @property
    def is_unlabelled(self) -> bool:
        return self.features is not None


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format_version: int = FORMAT_VERSION  # as it was read
    written_by: str = f"shardwright {VERSION}"
    format: str = "tfrecord"
    compression: str = "none"
    features: Features
    is_opaque: bool = False  # third-party records, copied unread; what they hold is inferred as for their source
    splits: dict[str, SplitEntry]
    summary: dict[str, Any]
    options: dict[str, Any]
    inputs: dict[str, Any] = field(default_factory=dict)
    libraries: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # the other files that we wrote, with their SHA-256

    @property
    def shards(self) -> list[ShardEntry]:
        return [shard for split in self.splits.values() for shard in split.shards]

    def file_names(self) -> list[str]:
        return [*(shard.file for shard in self.shards), *self.files]

    def split(self, name: str) -> SplitEntry:
        if name not in self.splits:
            raise UsageError(f"The dataset has no split {name!r}. Choose one of {', '.join(self.splits)}.")
        return self.splits[name]

    def of_split(self, name: str) -> "Manifest":
        """As the records of this split are."""
        own = self.split(name).features
        return self if own is None else replace(self, features=own)

    @property
    def container(self) -> Container:
        return container_named(self.format, self.compression)

    @property
    def classes(self) -> dict[str, int]:
        return self.features.classes

    def target_counts(self, split: str) -> dict[str, dict[str, int]]:
        """For each target with classes, by its name."""
        entry = self.split(split)
        return {
            name: entry.class_counts if each is self.features.target else entry.target_counts.get(name, {})
            for name, each in self.features.named_targets.items()
            if each.classes
        }

    def to_bytes(self) -> bytes:
        """The entries that follow from the schema are there for other programs."""
        image, own = self.features.image, vars(self) | {"format_version": FORMAT_VERSION}
        head = {name: own.pop(name) for name in ("format_version", "written_by", "format", "compression")}
        derived = {
            "encoding": image and image.encoding,
            "image_shape": image and image.shape,
            "label_type": self.features.label_type,
            "classes": self.classes,
            "targets": self.features.described_targets(),
        }
        splits = {
            name: vars(split)
            | {"shards": list(map(vars, split.shards))}
            | {"target_counts": self.target_counts(name) if self.features.further_targets else {}}
            | (split.features.to_json() if split.features else {})
            for name, split in self.splits.items()
        }
        return seal(head | derived | own | self.features.to_json() | {"splits": splits}, indent=1)


class ForeignManifestError(DamageError):
    """It may be another tool's file of the same name."""


def parse_manifest(data: bytes, path: str) -> tuple[Manifest, bool]:
    """The manifest, and whether its checksum holds."""
    hint = "Restore it from a copy, or build the dataset again into a new folder."
    try:
        content, is_intact = unseal(data)
    except ValueError as error:
        if kind := placeholder_kind(data):
            raise DamageError(f"{path} is no manifest: {kind}.") from None
        raise DamageError(f"{path} is damaged: it is not valid JSON ({error}). {hint}") from None
    if not content.keys() & {"format_version", "written_by"}:
        raise ForeignManifestError(f"{path} is not a Shardwright manifest. {hint}")
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ShardwrightError(
            f"{path} has format version {version}, and Shardwright {VERSION} reads up to {FORMAT_VERSION}. "
            "Upgrade Shardwright."
        )
    try:
        _expect(version in (1, FORMAT_VERSION), "no known format_version")
        return _typed(content), is_intact
    except (ValueError, TypeError, KeyError, AttributeError, msgspec.ValidationError) as error:
        cause = f"it has {error}" if type(error) is ValueError else "an entry is missing or of the wrong type"
        raise DamageError(f"{path} is damaged: {cause}. {hint}") from None


def _expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _known(kind: Any, content: dict[str, Any], **replaced: Any) -> Any:
    """Leaves out entries that a later release added within the same format version."""
    return kind(**{key: value for key, value in content.items() if key in kind.__dataclass_fields__} | replaced)


def _features(content: dict[str, Any]) -> Features:
    fields = {key: _known(Field, each) for key, each in content["features"].items()}
    _expect(all(type(each.length) is int or each.length is None for each in fields.values()), "a broken feature")
    if content.get("format_version") != 1:
        return Features.from_json(content["schema"], fields)
    roles = {key: each["role"] for key, each in content["features"].items()}
    _expect(content["label_type"] in VALUE_KINDS, "an unknown label type")
    image = {"encoding": content["encoding"], "shape": tuple(content["image_shape"] or ())}
    return Features.of_roles(fields, roles, content["label_type"], content["classes"], **image)


def _split_entry(content: dict[str, Any], features: Features) -> SplitEntry:
    own = None if content.get("features") is None else _features(content)
    if content.get("is_unlabelled"):  # format version 1
        own = Features({IMAGE: features[IMAGE]})
    shards = [_known(ShardEntry, shard) for shard in content["shards"]]
    entry: SplitEntry = _known(SplitEntry, content, shards=shards, features=own)
    return entry


def _check_types(features: Features) -> None:
    """They go into the code that `inspect` runs."""
    images = features.images.values()
    dtypes = [*(each.tensor for each in features.fields.values()), *(each.dtype for each in images)]
    _expect(all(re.fullmatch("[a-z0-9]*", dtype) for dtype in dtypes), "an unknown type of values")
    _expect(all(side is None or type(side) is int for each in images for side in each.shape), "a broken shape")


def _typed(content: dict[str, Any]) -> Manifest:
    features = _features(content)
    splits = {name: _split_entry(split, features) for name, split in content["splits"].items()}
    manifest: Manifest = _known(Manifest, content, splits=splits, features=features)
    for name in splits:  # they become paths, and are printed in code
        _expect(SPLIT_NAME.fullmatch(name), f"a split named {name!r}")
        _check_types(manifest.of_split(name).features)
    _check_types(features)
    for shard in manifest.shards:
        _expect(SHARD_NAME.fullmatch(shard.file), f"a shard named {shard.file!r}, which is no shard in its folder")
        _expect(all(type(n) is int for n in (shard.records, shard.bytes, shard.longest_record)), "a broken count")
    for name, _ in manifest.files.items():
        _expect(SIDE_FILE_NAME.fullmatch(name), f"a file named {name!r}, which is none of ours")
    _expect(manifest.format in CONTAINERS, f"the unknown format {manifest.format!r}")
    _expect(manifest.compression in SUFFIXES, "an unknown compression")
    _expect(all(type(number) is int for number in manifest.classes.values()), "a class id that is no number")
    counts = (each for split in splits.values() for each in split.target_counts.values())
    _expect(all(type(number) is int for each in counts for number in each.values()), "a broken count")
    return manifest


def find_manifest(folder: Folder) -> tuple[Manifest, bool] | None:
    entry = folder.stat(MANIFEST)
    if entry and entry.size > _LARGEST_MANIFEST:
        raise DamageError(f"{folder.path(MANIFEST)} is far too large for a manifest. Restore it from a copy.")
    return parse_manifest(folder.read(MANIFEST), folder.path(MANIFEST)) if entry else None


def checksum_complaint(path: str) -> str:
    return (
        f"{path} fails its checksum: it was damaged or edited. "
        "Restore it from a copy, or build the dataset again into a new folder."
    )


def read_manifest(folder: Folder) -> Manifest:
    found = find_manifest(folder)
    if not found:
        hint = "Its build has not finished: run it again." if folder.sub(STAGING).is_folder() else "Check the path."
        raise UsageError(f"{folder.url} has no {MANIFEST}, so it is no finished dataset. {hint}")
    if not found[1]:
        raise DamageError(checksum_complaint(folder.path(MANIFEST)))
    return found[0]


def result_of(manifest: Manifest, output: str, status: str, reused: int = 0) -> BuildResult:
    splits = {
        name: {"records": split.records, "shards": len(split.shards), "bytes": split.bytes}
        for name, split in manifest.splits.items()
    }
    summary = {key: value for key, value in manifest.summary.items() if key in BuildResult.__dataclass_fields__}
    summary |= {"splits": splits, "classes": manifest.classes, "format": manifest.format}
    summary["class_counts"] = {
        name: sum(split.class_counts.get(name, 0) for split in manifest.splits.values()) for name in manifest.classes
    }
    summary["targets"] = manifest.features.described_targets()
    return BuildResult(output=output, status=status, reused=reused, **summary)
