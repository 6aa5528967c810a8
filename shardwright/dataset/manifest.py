"""manifest.json: what a finished dataset holds. docs/format.md describes it for users."""

import re
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from shardwright.dataset.sealed import seal, unseal
from shardwright.model.errors import DamageError, ShardwrightError, UsageError
from shardwright.model.output_names import MANIFEST, STAGING
from shardwright.model.results import BuildResult
from shardwright.model.schema import Feature, Schema, without_labels
from shardwright.model.target import Target
from shardwright.sources.records.other_files import placeholder_kind
from shardwright.storage import Folder
from shardwright.targets import TARGETS
from shardwright.tfrecord.compression import SUFFIXES
from shardwright.version import VERSION

FORMAT_VERSION = 2
_SHARD = r"[a-z0-9][a-z0-9_]*-[0-9]{5,}-of-[0-9]{5,}\.tfrecord"
SHARD_NAME = re.compile(rf"{_SHARD}(\.gz|\.zlib)?")
# A manifest can name nothing else, so it cannot lead a reader or a replacement to any other file.
SIDE_FILE_NAME = re.compile(
    rf"rejects\.jsonl|report\.html|label_map\.pbtxt|dataset_info\.json|features\.json|[^/\\\0]+\.labels\.txt|index/{_SHARD}\.idx"
    rf"|index/{SHARD_NAME.pattern}\.sources|index/history\.jsonl"
)
_LARGEST_MANIFEST = 1 << 30


def shard_name(split: str, number: int, total: int, compression: str) -> str:
    return f"{split}-{number:05d}-of-{total:05d}.tfrecord{SUFFIXES[compression]}"


def sources_name(shard: str) -> str:
    return f"index/{shard}.sources"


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
    features: Schema | None = None  # its own, where it has no labels and other splits do

    @property
    def is_unlabelled(self) -> bool:
        return self.features is not None


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format_version: int = FORMAT_VERSION  # as it was read
    written_by: str = f"shardwright {VERSION}"
    compression: str
    encoding: str | None = None  # None: rows, not images
    image_shape: list[int | None] | None = None  # height, width, depth; None where they vary
    label_type: str = "none"
    classes: dict[str, int] = field(default_factory=dict)
    features: Schema
    is_opaque: bool = False  # the records are anyone's, copied unread; what they hold is inferred as for their source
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
        return self if own is None else replace(self, label_type=Target.kind, features=own)

    @property
    def target(self) -> type[Target]:
        return TARGETS[self.label_type]

    def to_bytes(self) -> bytes:
        return seal(asdict(self) | {"format_version": FORMAT_VERSION}, indent=1)


class ForeignManifestError(DamageError):
    """It may be another tool's file of the same name."""


def parse_manifest(data: bytes, path: str) -> tuple[Manifest, bool]:
    """The manifest, and whether its checksum holds."""
    way_out = "Restore it from a copy, or build the dataset again into a new folder."
    try:
        content, is_intact = unseal(data)
    except ValueError as error:
        if kind := placeholder_kind(data):
            raise DamageError(f"{path} is no manifest: {kind}.") from None
        raise DamageError(f"{path} is damaged: it is not valid JSON ({error}). {way_out}") from None
    if not content.keys() & {"format_version", "written_by"}:
        raise ForeignManifestError(f"{path} is not a Shardwright manifest. {way_out}")
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ShardwrightError(
            f"{path} has format version {version}, and Shardwright {VERSION} reads up to {FORMAT_VERSION}. "
            "Upgrade Shardwright."
        )
    try:
        _expect(version in (1, FORMAT_VERSION), "no known format_version")
        return _typed(content), is_intact
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"it has {error}" if isinstance(error, ValueError) else "an entry is missing or of the wrong type"
        raise DamageError(f"{path} is damaged: {cause}. {way_out}") from None


def _expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _known(kind: Any, content: dict[str, Any], **replaced: Any) -> Any:
    """Leaves out entries that a later release added within the same format version."""
    return kind(**{key: value for key, value in content.items() if key in kind.__dataclass_fields__} | replaced)


def _schema(content: dict[str, Any]) -> Schema:
    features = {key: _known(Feature, feature) for key, feature in content.items()}
    _expect(all(type(f.length) is int or f.length is None for f in features.values()), "a broken feature")
    _expect(all(isinstance(f.role, str) for f in features.values()), "a broken feature")
    return features


def _split_entry(content: dict[str, Any], features: Schema) -> SplitEntry:
    own = None if content.get("features") is None else _schema(content["features"])
    if content.get("is_unlabelled"):  # format version 1
        own = without_labels(features)
    shards = [_known(ShardEntry, shard) for shard in content["shards"]]
    entry: SplitEntry = _known(SplitEntry, content, shards=shards, features=own)
    return entry


def _typed(content: dict[str, Any]) -> Manifest:
    features = _schema(content["features"])
    splits = {name: _split_entry(split, features) for name, split in content["splits"].items()}
    manifest: Manifest = _known(Manifest, content, splits=splits, features=features)
    for shard in manifest.shards:
        _expect(SHARD_NAME.fullmatch(shard.file), f"a shard named {shard.file!r}, which is no shard in its folder")
        _expect(all(type(n) is int for n in (shard.records, shard.bytes, shard.longest_record)), "a broken count")
    for name, _ in manifest.files.items():
        _expect(SIDE_FILE_NAME.fullmatch(name), f"a file named {name!r}, which is none of ours")
    _expect(manifest.label_type in TARGETS, "an unknown label type")
    _expect(manifest.compression in SUFFIXES, "an unknown compression")
    _expect(all(type(number) is int for number in manifest.classes.values()), "a class id that is no number")
    return manifest


def find_manifest(folder: Folder) -> tuple[Manifest, bool] | None:
    entry = folder.stat(MANIFEST)
    if entry and entry.size > _LARGEST_MANIFEST:
        raise DamageError(f"{folder.path(MANIFEST)} is far too large for a manifest. Restore it from a copy.")
    return parse_manifest(folder.read(MANIFEST), folder.path(MANIFEST)) if entry else None


def checksum_complaint(folder: Folder) -> str:
    return (
        f"{folder.path(MANIFEST)} fails its checksum: it was damaged or edited. "
        "Restore it from a copy, or build the dataset again into a new folder."
    )


def read_manifest(folder: Folder) -> Manifest:
    found = find_manifest(folder)
    if not found:
        way_out = "Its build has not finished: run it again." if folder.sub(STAGING).is_folder() else "Check the path."
        raise UsageError(f"{folder.url} has no {MANIFEST}, so it is no finished dataset. {way_out}")
    if not found[1]:
        raise DamageError(checksum_complaint(folder))
    return found[0]


def result_of(manifest: Manifest, output: str, status: str, reused: int = 0) -> BuildResult:
    splits = {
        name: {"records": split.records, "shards": len(split.shards), "bytes": split.bytes}
        for name, split in manifest.splits.items()
    }
    summary = {key: value for key, value in manifest.summary.items() if key in BuildResult.__dataclass_fields__}
    return BuildResult(output=output, status=status, reused=reused, splits=splits, classes=manifest.classes, **summary)
