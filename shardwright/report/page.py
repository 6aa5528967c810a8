"""report.html: one file whose size does not grow with the dataset. This picks what dataset.html shows."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from shardwright.containers.base import Position, RecordCursor
from shardwright.containers.tfrecord import offsets_in
from shardwright.converting.pictured_classes import samples_per_class
from shardwright.core.counts import ConversionCounts, Duplicates, FinishedPart, RecordPlace
from shardwright.core.filenames import REJECTS
from shardwright.core.outcome import CLIPPED, CUT_FROM_COPIES, FOUND, WRITTEN
from shardwright.core.reading_code import LIBRARIES, reading_code
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.parsing_code import layout_of, parsing_code
from shardwright.dataset.records import Record
from shardwright.discovery.job import BuildJob
from shardwright.discovery.plan import Plan
from shardwright.features.base import Target
from shardwright.images.thumbnails import Thumbnail
from shardwright.report.augmented_previews import augmented_previews
from shardwright.report.templates import render
from shardwright.storage import Folder
from shardwright.writing.shards import FinishedShards

_MOST_CLASSES, _MOST_SHARDS = 60, 24
RecordNumber = tuple[str, int]  # a split, and a record's number in it
_MOST_PASSED = 100


class Previews(NamedTuple):
    splits: Mapping[str, Sequence[Thumbnail]]
    classes: Mapping[str, Sequence[Thumbnail]]
    identical: Sequence[Sequence[tuple[str, Thumbnail]]]  # each with its split
    augmented: Sequence[Sequence[Thumbnail]]


def render_report(
    name: str, manifest: Manifest, counts: ConversionCounts, duplicates: Duplicates, previews: Previews
) -> str:
    splits, first_split = manifest.splits, next(iter(manifest.splits))
    per_split = max(1, _MOST_SHARDS // len(splits))
    return render(
        "dataset.html",
        manifest=manifest,
        name=name,
        previews=previews,
        redundant=duplicates.redundant,
        source_sizes=_by_power_of_two(counts.source_sides),
        box_sizes=_by_bit_length(counts.box_sides),
        annotations=_fates(manifest.summary.get("annotations", {})),
        widths=_span(counts.widths),
        heights=_span(counts.heights),
        shards=[shard for split in splits.values() for shard in split.shards[:per_split]][:_MOST_SHARDS],
        shortened={
            name: [shard.bytes for shard in split.shards]
            for name, split in list(splits.items())[:_MOST_SHARDS]
            if len(split.shards) > per_split
        },
        reject_examples=counts.reject_examples,
        cut_from_copies=manifest.summary.get("annotations", {}).get(CUT_FROM_COPIES),
        rejects_file=REJECTS,
        our_code=_loading_code(manifest, first_split),
        library=LIBRARIES.get(manifest.format, "TensorFlow"),
        plain_code=reading_code(manifest.format, ".", {first_split: len(splits[first_split].shards)})
        or parsing_code(f"{first_split}-*", manifest.compression, layout_of(manifest)),
        class_charts=_class_charts(manifest),
    )


class ClassChart(NamedTuple):
    target: Target
    totals: dict[str, int]  # of many classes, only the largest and the smallest
    by_split: dict[str, dict[str, int]]


def _class_charts(manifest: Manifest) -> dict[str, ClassChart]:
    """By the target's name."""
    charts, counts = {}, {split: manifest.target_counts(split) for split in manifest.splits}
    for name, target in manifest.features.named_targets.items():
        by_split = {split: each.get(name, {}) for split, each in counts.items()}
        totals = [(own, sum(each.get(own, 0) for each in by_split.values())) for own in target.classes]
        if len(totals) > _MOST_CLASSES:
            totals.sort(key=lambda pair: -pair[1])
            del totals[_MOST_CLASSES // 2 : -_MOST_CLASSES // 2]
        if totals:
            charts[name] = ClassChart(target, dict(totals), by_split)
    return charts


def _by_power_of_two(sides: Counter[int]) -> dict[str, int]:
    bins = Counter[int]()
    for side, images in sides.items():
        bins[side.bit_length()] += images
    return _by_bit_length(bins)


def _by_bit_length(bins: Counter[int]) -> dict[str, int]:
    return {
        f"{1 << (bits - 1)} to {(1 << bits) - 1} px" if bits > 1 else ("under 1 px", "1 px")[bits]: bins[bits]
        for bits in range(min(bins, default=1), max(bins, default=0) + 1)
    }


def _fates(annotations: Mapping[str, int]) -> dict[str, int]:
    """They add up to the annotations that were found."""
    if not annotations:
        return {}
    dropped = {name: n for name, n in annotations.items() if name not in (FOUND, WRITTEN, CLIPPED, CUT_FROM_COPIES)}
    return {
        "written whole": annotations[WRITTEN] - annotations[CLIPPED],
        "written, clipped to the picture": annotations[CLIPPED],
        **{f"dropped: {reason}": number for reason, number in dropped.items()},
    }


def _span(sides: Counter[int]) -> str:
    return f"{min(sides)}" if len(sides) == 1 else f"{min(sides)} to {max(sides)}"


def _loading_code(manifest: Manifest, split: str) -> str:
    resize = ", resize=224" if (image := manifest.features.image) and None in image.shape else ""
    call = f'shardwright.load(".", split="{split}", batch_size=32, shuffle=True{resize})'
    return f"import shardwright\n\ndataset = {call}"


def input_name(job: BuildJob) -> str:
    """Without the folders around it, which mean nothing where the dataset is copied to, and without a glob."""
    names, pattern = job.inputs.given.url.split("/"), job.source.selection.pattern
    return names[-1 - len(pattern.split("/")) if pattern and job.inputs.given.url.endswith(pattern) else -1]


def previews_of(
    written: FinishedShards,
    job: BuildJob,
    plan: Plan,
    manifest: Manifest,
    converted: ConversionCounts,
    duplicates: Duplicates,
) -> Previews:
    """But for the augmented ones, they are read from the shards themselves, where the first are a random draw."""
    shards = _StagedShards(job.staging.folder, written, manifest, converted.parts)
    firsts = {
        name: [(name, number) for number in range(min(split.records, 6 if position else 12))]
        for position, (name, split) in enumerate(islice(manifest.splits.items(), 4))
    }
    classes = defaultdict[str, list[RecordNumber]](list)
    for name, place in converted.class_examples:
        if len(classes[name]) < samples_per_class(manifest.classes):
            classes[name].append(shards.position(place))
    pairs = [[shards.position(one), shards.position(other)] for _, _, one, other in duplicates.worst_pairs]
    shown = dict(shards.thumbnails({each for row in (*firsts.values(), *classes.values(), *pairs) for each in row}))
    return Previews(
        splits={name: [shown[each] for each in row] for name, row in firsts.items()},
        classes={name: [shown[each] for each in classes[name]] for name in manifest.classes if name in classes},
        identical=[[(each[0], shown[each]) for each in pair] for pair in pairs],
        augmented=augmented_previews(converted, job, plan),
    )


class _StagedShards:
    def __init__(self, folder: Folder, written: FinishedShards, manifest: Manifest, parts: list[FinishedPart]) -> None:
        self._folder, self._manifest = folder, manifest
        self._names = {shard.entry.file: shard.name for shard in written.shards}
        self._part_starts, records = dict[tuple[str, int], int](), Counter[str]()
        for part in sorted(parts):
            self._part_starts[part.split, part.place] = records[part.split]
            records[part.split] += part.records

    def position(self, place: RecordPlace) -> RecordNumber:
        return place.split, self._part_starts[place.split, place.part] + place.number

    def thumbnails(self, positions: set[RecordNumber]) -> Iterator[tuple[RecordNumber, Thumbnail]]:
        for split in {split for split, _ in positions}:
            manifest, start = self._manifest.of_split(split), 0
            wanted = sorted(number for name, number in positions if name == split)
            for shard in self._manifest.splits[split].shards:
                here = wanted[bisect_left(wanted, start) : bisect_left(wanted, start + shard.records)]
                records = self._records(self._names[shard.file], [number - start for number in here]) if here else ()
                for number, record in zip(here, records, strict=True):
                    yield (split, number), Record.parse(record, manifest).thumbnail()
                start += shard.records

    def _records(self, name: str, numbers: list[int]) -> Iterator[bytes]:
        """`numbers` ascend. A shard is read from its start, unless its index leads past many records."""
        index = self._folder.read_if_present(f"{name}.idx") if numbers[-1] > _MOST_PASSED else None
        offsets = offsets_in(index) if index else None
        with RecordCursor(self._folder, self._manifest.container) as cursor:
            for number in numbers:
                yield cursor.read(name, Position(number, None if offsets is None else int(offsets[number])))
