"""What the public transforms tell WriteShards beside their records: the rejects, and what the records mean."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as changed
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from shardwright.converting.convert_part import PartOutcomes, count_image, dropped_annotations
from shardwright.converting.pixel_types import features_with_nodata
from shardwright.converting.rejects import check_counts, save_list
from shardwright.converting.steps import LoadedSample
from shardwright.core.counts import ConversionCounts
from shardwright.core.errors import ShardwrightError, UsageError
from shardwright.core.fields import RoleValues
from shardwright.core.hashing import to_json
from shardwright.core.outcome import AnnotationOutcome, Outcome
from shardwright.core.rejects import Reason, Rejected
from shardwright.core.sample import Sample
from shardwright.core.tally import Tally, counter, listed
from shardwright.core.text import as_text
from shardwright.discovery.plan import REJECTED
from shardwright.features.columns import COLUMN_PREFIX, Column
from shardwright.features.image import SIDES, ImageFeature
from shardwright.features.labels import LabelFeature
from shardwright.features.schema import IMAGE, Features
from shardwright.options.build import BuildOptions
from shardwright.options.parsers import Limit
from shardwright.writing.job import Job
from shardwright.writing.staging import WriteFrame

ClassIds = dict[str, int]
_MOST_LABELS, _MOST_SCHEMAS = 2_000_000, 1000


class Refusal(Struct, frozen=True):
    rejected: Rejected
    image: str = ""  # its name, where only an annotation of it is dropped

    @classmethod
    def of_annotations(cls, placed: AnnotationOutcome | None, sample: Sample) -> list[Self]:
        return [cls(each, sample.name) for each in dropped_annotations(placed, sample)] if placed else []


class RecordNote(Struct, frozen=True):
    digest: int
    sample: Sample
    outcome: Outcome
    features: Features
    options: BuildOptions
    image_facts: tuple[tuple[str, str, Any], ...]  # an image's name, and one of its properties with its value
    labels: Mapping[str, RoleValues]

    @classmethod
    def of(
        cls,
        record: bytes,
        loaded: LoadedSample,
        dtype: str,
        labels: Mapping[str, RoleValues],
        annotations: AnnotationOutcome | None,
        features: Features,
        options: BuildOptions,
    ) -> Self:
        first, facts = loaded.image, [(IMAGE, "dtype", dtype)]
        for name, image in loaded.images.items():
            facts += [(name, what, getattr(image, what)) for what in (*SIDES, "format")]
        outcome = Outcome(
            digest="",
            source_width=loaded.source_size[0],
            source_height=loaded.source_size[1],
            orientation=first.orientation,
            width=first.width,
            height=first.height,
            format=first.format,
            stored_bytes=len(first.encoded or b""),
            conversion=first.conversion,
            warnings=first.warnings,
            annotations=annotations,
            lost_location=first.lost_location,
            nodata=tuple((name, value) for name, image in loaded.images.items() for value in image.nodata),
        )
        return cls(xxh3_64_intdigest(record), loaded.sample, outcome, features, options, tuple(facts), labels)


@dataclass
class PictureCounts(Tally):
    """Of the records that ToExamples made. The user's own steps may yet change them, which `digests` then shows."""

    digests: Counter[str] = counter()  # their sum, by split
    schemas: list[tuple[str, bool, Features]] = listed()  # each split's, and whether it has targets
    image_facts: Counter[tuple[str, str, Any]] = counter()
    labels: Counter[tuple[str, str, int, bytes]] = counter()  # by split, feature, id and text
    converted: ConversionCounts = field(default_factory=ConversionCounts)
    options: list[BuildOptions] = listed(keep=1, key=lambda each: (each.min_visible, each.white_is_zero or ""))

    def add(self, note: RecordNote, split: str) -> None:
        self.digests[split] += note.digest
        if (schema := (split, bool(note.features.targets), note.features)) not in self.schemas:
            self.schemas.append(schema)
            self.options.append(note.options)
        self.image_facts.update(note.image_facts)
        for name, values in note.labels.items():
            if (feature := note.features.labels.get(name)) and len(self.labels) < _MOST_LABELS:
                ids, texts = feature.stored_classes({**values, "label": [_plain(each) for each in values["label"]]})
                self.labels.update(
                    (split, name, id, texts[at] if at < len(texts) else b"") for at, id in enumerate(ids)
                )
        self.converted.nodata.update(note.outcome.nodata)
        if note.outcome.annotations:
            self.converted.class_records.update((split, name) for name in note.outcome.annotations.classes)
        if note.sample.is_first:
            count_image(self.converted, note.sample, note.outcome)

    def trimmed(self) -> Self:
        schemas = self.schemas[:_MOST_SCHEMAS]
        self.schemas = [each for at, each in enumerate(schemas) if each not in schemas[:at]]
        self.converted.trimmed()
        return super().trimmed()


def _plain(number: Any) -> Any:
    """Without NumPy's type, if a step of the user's gave it one."""
    return number.item() if hasattr(number, "item") else number


@dataclass
class RejectCounts(Tally):
    staged: ConversionCounts = field(default_factory=ConversionCounts)  # its parts, reasons and examples
    limited: Counter[Reason] = counter()  # those that the user has not taken in hand
    passed: int = 0  # images that LoadImages did not reject


def stage_refusals(refusals: Sequence[Refusal], is_limited: bool, job: Job, write_frame: WriteFrame) -> RejectCounts:
    """In the notes of a part without records, as a build keeps them."""
    rejects = [each.rejected for each in refusals if not each.image]
    done = PartOutcomes([], rejects, [(each.image, each.rejected) for each in refusals if each.image])
    counts, id = ConversionCounts(), secrets.token_hex(16)
    with job.staging.new_part(id, write_frame) as part:
        part.notes.remarks = to_json(done).decode()
    counts.parts.append(part.notes.size(REJECTED, 0, id))
    counts.parts_with_rejects.append((REJECTED, 0, id))
    counts.reject_reasons.update(each.reason for each in rejects)
    counts.reject_examples += [(each.name, each.message) for each in rejects]
    counts.reject_examples += [(name, f"{each.message} ({each.name})") for name, each in done.dropped]
    return RejectCounts(counts.trimmed(), Counter(counts.reject_reasons if is_limited else ()))


def check_pictures(rejects: RejectCounts, pictures: PictureCounts, records: int, limit: Limit, job: Job) -> None:
    """As a build checks its own. The share of rejects is not raised by what the user's own steps leave out."""
    options = next(iter(pictures.options), BuildOptions()).changed(max_rejects=limit)
    examples = rejects.staged.reject_examples
    try:
        if rejects.limited:
            images = rejects.passed or records
            check_counts(
                ConversionCounts(images=images, reject_reasons=rejects.limited, reject_examples=examples), options
            )
        if pictures.converted.images:
            check_counts(changed(pictures.converted, reject_examples=examples), options)
    except UsageError:
        raise
    except ShardwrightError as failure:
        where = (
            f"The list is in {save_list(rejects.staged, job)}. In a pipeline, the limit is WriteShards(max_rejects=)."
        )
        raise failure.reworded(f"{failure.message} {where}") from None


def stated_features(counts: PictureCounts, known: Iterable[Mapping[str, ClassIds]]) -> dict[str, Features] | None:
    """By split. None unless all the records have one schema, but for splits without labels.

    `known` are the classes of the inputs, by the names of their features.
    """
    _check_object_classes(counts)
    by_split = {split: features for split, _, features in counts.schemas}
    for has_targets in (True, False):
        alike = [features for _, has, features in counts.schemas if has == has_targets]
        if any(each != alike[0] for each in alike):
            return None
    if len(by_split) != len(counts.schemas) or len(counts.labels) >= _MOST_LABELS:
        return None
    known = list(known)
    stated = {split: _completed(features, counts, known) for split, features in by_split.items()}
    return {split: each for split, each in stated.items() if each} if all(stated.values()) else None


def _check_object_classes(counts: PictureCounts) -> None:
    found = [each.classes for _, _, features in counts.schemas for each in features.spatial_targets[:1]]
    if any(each != found[0] for each in found):
        raise UsageError(
            "The annotations of several inputs number their classes differently. Give all the inputs to one "
            "FindImages, as a list, or give each FindImages the same classes."
        )


def _completed(features: Features, counts: PictureCounts, known: Sequence[Mapping[str, ClassIds]]) -> Features | None:
    """With what only all the records together show."""
    completed = Features(features)
    for name, feature in features.images.items():
        if not (image := _image(feature, name, counts)):
            return None
        completed[name] = image
    for name, label in features.labels.items():
        if label.fields["label"].type == "int64":
            pairs = {(id, as_text(text)) for _, of, id, text in counts.labels if of == name}
            if min((id for id, _ in pairs), default=0) < 0:
                return None
            completed |= _with_classes(name, label, pairs, [each.get(name, {}) for each in known])
    return features_with_nodata(Features(completed), counts.converted)


def _image(feature: ImageFeature, name: str, counts: PictureCounts) -> ImageFeature | None:
    """None unless all are of one type and depth, and are encoded as a build could have encoded them."""

    def seen(what: str) -> set[Any]:
        return {value for image, of, value in counts.image_facts if (image, of) == (name, what)}

    formats, dtypes = seen("format"), seen("dtype") or {feature.dtype}
    if (len(formats) > 1 and formats != {"jpeg", "png"}) or len(dtypes) > 1 or len(seen("depth")) > 1:
        return None
    encoding = min(formats) if len(formats) == 1 else "original"
    shape = tuple(min(seen(side)) if len(seen(side)) == 1 else None for side in SIDES)
    fields = ImageFeature.of(feature.keys, encoding, 0).fields
    return replace(feature, fields=fields, encoding=encoding, shape=shape, dtype=min(dtypes))


def _with_classes(name: str, label: LabelFeature, pairs: set[tuple[int, str]], known: Sequence[ClassIds]) -> Features:
    """An input's classes, where the records agree with them, and so also those that no record has."""
    for classes in known:
        if classes and all(classes.get(text) == id for id, text in pairs):
            return Features({name: replace(label, classes=classes)})
    classes = {text: id for id, text in sorted(pairs)}
    if all(classes) and len(pairs) == len(classes) == len(set(classes.values())):
        return Features({name: replace(label, classes=classes)})
    # Texts that are no names of the ids are plain columns.
    texts = [(key, label.fields[role]) for role, key in label.keys.items() if role != "label"]
    own = {"fields": {"label": label.fields["label"]}, "keys": {"label": label.keys["label"]}}
    numbered = replace(label, classes={str(id): id for id, _ in sorted(pairs)}, **own)
    return Features({name: numbered, **{COLUMN_PREFIX + key: Column.of(key, each) for key, each in texts}})


def label_counts(counts: PictureCounts, split: str, name: str, features: Features) -> Iterator[tuple[str, int]]:
    """The records of each class of one label."""
    label, by_id = features.labels.get(name), Counter[int]()
    for (where, of, id, _), records in counts.labels.items():
        if (where, of) == (split, name):
            by_id[id] += records
    classes = label.classes if label else {}
    return ((text, by_id[id]) for text, id in sorted(classes.items()) if by_id[id])
