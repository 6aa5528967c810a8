"""report.html: one file whose size does not grow with the dataset. This picks what dataset.html shows."""

from collections import Counter
from collections.abc import Mapping

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.parsing_code import layout_of, parsing_code
from shardwright.images.thumbnails import Thumbnail
from shardwright.model.counts import ConversionCounts, Duplicates
from shardwright.model.output_names import REJECTS
from shardwright.report.templates import render

_MOST_CLASSES, _MOST_SHARDS = 60, 24


def render_report(
    manifest: Manifest,
    counts: ConversionCounts,
    duplicates: Duplicates,
    samples: Mapping[str, list[Thumbnail]],
    augmented: list[list[Thumbnail]],
) -> str:
    splits, first_split = manifest.splits, next(iter(manifest.splits))
    per_split = max(1, _MOST_SHARDS // len(splits))
    return render(
        "dataset.html",
        manifest=manifest,
        identical=sorted({*duplicates.split_examples, *duplicates.label_examples}),
        samples=samples,
        augmented=augmented,
        classes=_class_totals(manifest),
        source_sizes=_by_power_of_two(counts.source_sides),
        widths=_span(counts.widths),
        heights=_span(counts.heights),
        shards=[shard for split in splits.values() for shard in split.shards[:per_split]][:_MOST_SHARDS],
        shortened={
            name: [shard.bytes for shard in split.shards]
            for name, split in list(splits.items())[:_MOST_SHARDS]
            if len(split.shards) > per_split
        },
        reject_examples=counts.reject_examples,
        rejects_file=REJECTS,
        our_code=_loading_code(manifest, first_split),
        plain_code=parsing_code(f"{first_split}-*", manifest.compression, layout_of(manifest)),
    )


def _class_totals(manifest: Manifest) -> dict[str, int]:
    """Of many classes, only the largest and the smallest."""
    splits = manifest.splits.values()
    totals = [(name, sum(split.class_counts.get(name, 0) for split in splits)) for name in manifest.classes]
    if len(totals) > _MOST_CLASSES:
        totals.sort(key=lambda pair: -pair[1])
        del totals[_MOST_CLASSES // 2 : -_MOST_CLASSES // 2]
    return dict(totals)


def _by_power_of_two(sides: Counter[int]) -> dict[str, int]:
    bins = Counter[int]()
    for side, images in sides.items():
        bins[side.bit_length()] += images
    return {f"{1 << (bits - 1)} to {(1 << bits) - 1} px": bins[bits] for bits in range(min(bins), max(bins) + 1)}


def _span(sides: Counter[int]) -> str:
    return f"{min(sides)}" if len(sides) == 1 else f"{min(sides)} to {max(sides)}"


def _loading_code(manifest: Manifest, split: str) -> str:
    resize = ", resize=224" if None in (manifest.image_shape or ()) else ""
    call = f'shardwright.load(".", split="{split}", batch_size=32, shuffle=True{resize})'
    return f"import shardwright\n\ndataset = {call}"
