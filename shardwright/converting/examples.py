"""Serialized Examples from a user's own pipeline: staging them, and telling what they hold."""

import contextlib
import functools
import secrets
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from typing import Any, NamedTuple, Self

from xxhash import xxh3_64_intdigest

from shardwright.containers.example import parse_record
from shardwright.containers.field_types import FieldCounts
from shardwright.converting.picture_counts import (
    ClassIds,
    PictureCounts,
    RejectCounts,
    check_pictures,
    label_counts,
    stated_features,
)
from shardwright.converting.rejects import reject_lines
from shardwright.core.counts import FinishedPart
from shardwright.core.errors import UsageError
from shardwright.core.fields import Field, Fields, RoleValues
from shardwright.core.filenames import REJECTS
from shardwright.core.hashing import hash64
from shardwright.core.splits import split_kind
from shardwright.core.tally import Tally, by_count, counter, listed
from shardwright.core.text import as_text
from shardwright.core.values import LABEL, Value
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.side_files import reader_files
from shardwright.features.columns import GROUP_KEYS
from shardwright.features.image import IMAGE_KEYS, SIDES
from shardwright.features.labels import LABEL_KEYS, ClassLabel, Number, Tags
from shardwright.features.schema import Features, plan_features
from shardwright.images.encode import ENCODERS
from shardwright.options.build import BuildOptions
from shardwright.options.parsers import Limit, split_name
from shardwright.writing.claim import claim_output
from shardwright.writing.commit import existing_dataset
from shardwright.writing.job import Job
from shardwright.writing.lock import locked
from shardwright.writing.publish import Description, describe_rows, split_entries
from shardwright.writing.shards import FinishedShards
from shardwright.writing.staging import WriteFrame

_MOST_CLASSES = 500_000
_IMAGE_KEYS = ("image", "height", "width", "depth", "format", "filename")
_USUAL_KEYS = {name: IMAGE_KEYS[name] | LABEL_KEYS[name] for name in LABEL_KEYS}


@dataclass
class ExampleCounts(Tally):
    parts: list[FinishedPart] = listed()
    features: list[tuple[str, FieldCounts]] = listed()  # one for each split
    # These are counted in records with the keys that ToExamples writes.
    shapes: Counter[tuple[str, Any]] = counter()  # by role and value
    labels: Counter[tuple[str, int, bytes]] = counter()  # by split, id and text
    digests: Counter[str] = counter()  # the sum of the records', by split
    # What the public transforms in front of the sink say.
    pictures: PictureCounts = field(default_factory=PictureCounts)
    rejects: RejectCounts = field(default_factory=RejectCounts)
    classes: list[Mapping[str, ClassIds]] = listed()

    def trimmed(self) -> Self:
        self.features = [(split, self.features_of(split)) for split in sorted(dict(self.features))]
        return self

    def features_of(self, *splits: str) -> FieldCounts:
        """Of all splits, if none is named."""
        chosen = (each for split, each in self.features if split in splits or not splits)
        return functools.reduce(FieldCounts.absorb, chosen, FieldCounts())

    @functools.cached_property
    def stated(self) -> dict[str, Features] | None:
        """The schema of each split, if its records are just those that ToExamples made."""
        return stated_features(self.pictures, self.classes) if self.digests == self.pictures.digests else None

    def add(self, record: object, split: str) -> bytes:
        """All that are added to one tally are of one split."""
        if not isinstance(record, bytes):
            raise UsageError(
                f"WriteShards takes serialized Examples, and got {type(record).__name__}. Put ToExamples, "
                "beam.Map(shardwright.to_example) or the Example's SerializeToString in front of it."
            )
        features, lists = None, None
        with contextlib.suppress(ValueError):
            features, lists = parse_record(record)
        if features is None or lists is not None:
            raise UsageError(f"WriteShards takes serialized tf.train.Examples, and {record[:40]!r} starts none.")
        self.features = self.features or [(split, FieldCounts())]
        self.features[0][1].add(features)
        self.digests[split] += xxh3_64_intdigest(record)
        if keys := _image_keys(features):
            self._add_image({role: features[key].items for role, key in keys.items() if key in features}, split)
        return record

    def _add_image(self, values: RoleValues, split: str) -> None:
        for role in ("height", "width", "depth", "format"):
            self.shapes.update(
                (role, as_text(value[:12]) if isinstance(value, bytes) else value) for value in values[role]
            )
        if len(self.labels) <= _MOST_CLASSES:
            texts = chain(values.get("label_text", ()), repeat(b""))
            self.labels.update(
                (split, id, text)
                for id, text in zip(values.get("label", ()), texts, strict=False)
                if isinstance(id, int)
            )


def _schema_name(keys: Collection[str]) -> str:
    """As --schema, if the records have the keys that ToExamples writes."""
    return next((name for name, usual in _USUAL_KEYS.items() if all(usual[role] in keys for role in _IMAGE_KEYS)), "")


def _image_keys(features: Mapping[str, object]) -> dict[str, str] | None:
    return _USUAL_KEYS.get(_schema_name(features))


def check_output(job: Job) -> None:
    if existing_dataset(job.output) and not job.options.overwrite:
        raise UsageError(f"{job.output.url} holds a dataset already. Pass overwrite=True to replace it.")


class SplitRecord(NamedTuple):
    split: str
    record: bytes


def routed(element: object) -> tuple[str, object]:
    """A record that does not know its split is taken for train, which `_check_splits` has to confirm."""
    if not isinstance(element, SplitRecord):
        return "train", element
    return written_as(element.split), element.record


def written_as(split: str) -> str:
    """The name in the dataset of a Picture's split."""
    try:
        return "train" if split_kind(split) == "train" else split_name(split)
    except ValueError as error:
        raise UsageError(f"WriteShards: {error}.") from None


@dataclass
class PictureSplits(Tally):
    splits: Counter[str] = counter()


def _check_splits(counts: Iterable[PictureSplits], is_named: bool) -> None:
    """`counts` are those of the pictures whose records are about to be written as train."""
    if others := sorted({split for each in counts for split in each.splits if split_kind(split) != "train"}):
        hint = (
            'To train on them, first apply beam.Map(lambda picture: picture._replace(split="train")).'
            if is_named
            else 'Or name the records\' split: WriteShards(output, split="train"), or a dict of splits.'
        )
        raise UsageError(
            f"WriteShards would write images of the split {others[0]} as train. Apply it right after ToExamples and "
            f"without a split's name, and each record goes to its own split. {hint}"
        )


def stage_examples(records: Iterable[object], split: str, job: Job, write_frame: WriteFrame) -> ExampleCounts:
    """The part's name is random: a runner may deal out the records otherwise when it tries again."""
    counts, id = ExampleCounts(), secrets.token_hex(16)
    with job.staging.new_part(id, write_frame) as part:
        for record in records:
            part.append(counts.add(record, split))
    counts.parts.append(part.notes.size(split, hash64(0, "place", part.notes.crcs), id))
    return counts


def gather_examples(
    _: bytes, job: Job, is_named: bool, limit: Limit, *tallies: ExampleCounts | PictureSplits | None
) -> ExampleCounts:
    """Takes the folder only now, so that a fault in the user's own steps leaves no lease behind."""
    _check_splits((each for each in tallies if isinstance(each, PictureSplits)), is_named)
    splits = (each for each in tallies if isinstance(each, ExampleCounts))
    counts = functools.reduce(ExampleCounts.absorb, splits, ExampleCounts())
    check_pictures(counts.rejects, counts.pictures, sum(part.records for part in counts.parts), limit, job)
    if not counts.parts:
        raise UsageError(f"WriteShards got no records for {job.output.url}. Check the steps in front of it.")
    if not counts.stated:
        counts.features_of().schema()
    with contextlib.nullcontext() if job.output.is_remote else locked(job.output):
        check_output(job)
        claim_output(job)
    return counts


def known_features(counts: ExampleCounts) -> Features:
    """Those of the splits with labels. Empty unless ToExamples states them."""
    return max((counts.stated or {}).values(), key=lambda each: len(each.targets), default=Features())


def describe_examples(written: FinishedShards, job: Job, counts: ExampleCounts) -> Description:
    manifest = describe_rows(written, job, {} if counts.stated else counts.features_of().schema()).manifest
    side_files: dict[str, Iterable[bytes]] = {}
    if counts.stated:
        manifest = _as_stated(manifest, counts.stated, counts)
        side_files |= {name: [data] for name, data in reader_files(manifest).items()}
    else:
        # Records of pictures that a later step changed are read as those of any other program.
        manifest = _with_images(manifest, counts, written) or replace(manifest, is_opaque=bool(counts.pictures.digests))
    if counts.pictures.digests or counts.rejects.staged.parts or counts.rejects.passed:
        manifest = _with_rejects(manifest, counts)
        side_files[REJECTS] = reject_lines(counts.rejects.staged, job)
    return Description(manifest, side_files)


def _as_stated(manifest: Manifest, stated: Mapping[str, Features], counts: ExampleCounts) -> Manifest:
    features, pictures, splits = known_features(counts), counts.pictures, {}
    for split, entry in manifest.splits.items():
        if stated[split] != features:
            splits[split] = replace(entry, features=stated[split])
            continue
        classes = {name: pictures.converted.class_records[split, name] for name in sorted(features.classes)}
        if LABEL in features:
            classes = dict(label_counts(pictures, split, LABEL, features))
        further = {
            key: dict(label_counts(pictures, split, each.source, features))
            for key, each in features.further_targets.items()
            if each.classes
        }
        splits[split] = replace(entry, class_counts=dict(+Counter(classes)), target_counts=further)
    return replace(manifest, features=features, splits=splits)


def _with_rejects(manifest: Manifest, counts: ExampleCounts) -> Manifest:
    reasons = counts.rejects.staged.reject_reasons
    found = manifest.summary["found"] + reasons.total()
    summary = {"found": found, "rejected": reasons.total(), "reject_reasons": by_count(reasons)}
    return replace(manifest, summary=manifest.summary | summary)


def _with_images(manifest: Manifest, counts: ExampleCounts, written: FinishedShards) -> Manifest | None:
    """So that `load` gives images and labels, and `verify` decodes them, as for a dataset from `build`."""
    keys = _image_keys(manifest.features.fields)
    if not keys or not (images := _images_of(counts)) or not (classes := _classes_of(counts)):
        return None
    schema, unlabelled = _schemas(manifest, counts, keys["label"])
    options = BuildOptions(schema=_schema_name(schema), channels=images.shape[2] or 3)
    if not (planned := _features_that_fit(schema, options, classes.ids, images.encoding)):
        return None
    roles = _roles(planned, schema, options, classes.has_names)

    def features(fields: Fields) -> Features:
        own = {key: role for key, role in roles.items() if key in fields}
        fields = fields | {key: planned.fields[key] for key in own if key in planned.fields}
        return Features.of_roles(fields, own, planned.label_type, classes.ids, **images._asdict())

    class_records = Counter[tuple[str, str]]()
    for (split, id, _), records in counts.labels.items():
        class_records[split, classes.names[id]] += records
    splits = split_entries(written.shards, class_records)
    for name in splits.keys() & unlabelled.keys():
        splits[name] = replace(splits[name], features=features(unlabelled[name]))
    return replace(manifest, features=features(schema), splits=splits)


class _Images(NamedTuple):
    encoding: str
    shape: tuple[int | None, ...]


def _images_of(counts: ExampleCounts) -> _Images | None:
    """None unless they are all grey or all RGB, and encoded as a build could have encoded them."""
    seen = {role: {value for of, value in counts.shapes if of == role} for role in _IMAGE_KEYS}
    formats = {str(format).lower() for format in seen["format"]}
    encoding = "original" if formats == {"jpeg", "png"} else "/".join(formats)
    if encoding not in ("original", *ENCODERS) or seen["depth"] not in ({1}, {3}):
        return None
    return _Images(encoding, tuple(min(seen[side]) if len(seen[side]) == 1 else None for side in SIDES))


@dataclass
class _Classes:
    names: dict[int, str]
    has_names: bool  # or else each is named by its id

    @property
    def ids(self) -> dict[str, int]:
        return {self.names[id]: id for id in sorted(self.names)}


def _classes_of(counts: ExampleCounts) -> _Classes | None:
    """None if the labels cannot be the ids of classes."""
    names = {id: as_text(text) for _, id, text in counts.labels}
    if len(counts.labels) > _MOST_CLASSES or min(names, default=0) < 0:
        return None
    pairs = {(id, text) for _, id, text in counts.labels}
    if all(names.values()) and len(pairs) == len(names) == len(set(names.values())):
        return _Classes(names, has_names=True)
    return _Classes({id: str(id) for id in names}, has_names=False)


def _features_that_fit(
    schema: Fields, options: BuildOptions, classes: dict[str, int], encoding: str
) -> Features | None:
    """Those of a build with the first kind of label whose keys the records have."""
    for kind in (ClassLabel, Tags, Number, Value):
        planned = plan_features({LABEL: kind}, {}, False, options, classes, encoding)
        if all(key in schema and _fits(schema[key], ours) for key, ours in planned.fields.items()):
            return planned
    return None


def _roles(planned: Features, schema: Fields, options: BuildOptions, has_names: bool) -> dict[str, str]:
    """By key. Texts that are no names of the ids have none, and so are plain columns."""
    roles = {key: role for each in planned.values() for role, key in each.keys.items()}
    if not has_names:
        roles = {key: role for key, role in roles.items() if role not in ("label_text", "synset")}
    group_key = GROUP_KEYS[0] if options.schema == "default" else GROUP_KEYS[1]
    if group_key in schema and schema[group_key].type == "bytes":
        roles[group_key] = "group"
    return roles


def _schemas(manifest: Manifest, counts: ExampleCounts, label: str) -> tuple[Fields, dict[str, Fields]]:
    """That of the splits with labels, and that of each split without."""
    labelled = [name for name in manifest.splits if label in counts.features_of(name).schema()]
    if not labelled:
        return manifest.features.fields, {}
    others = {name: counts.features_of(name).schema() for name in manifest.splits if name not in labelled}
    return counts.features_of(*labelled).schema(), others


def _fits(found: Field, ours: Field) -> bool:
    return found.type == ours.type and not found.is_optional and ours.length in (None, found.length)
