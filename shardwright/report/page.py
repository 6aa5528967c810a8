"""report.html: one file whose size does not grow with the dataset. This picks what dataset.html shows."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.parsing_code import layout_of, parsing_code
from shardwright.images.thumbnails import Thumbnail
from shardwright.model.counts import ConversionCounts, Duplicates
from shardwright.model.output_names import REJECTS
from shardwright.model.scene import CLIPPED, CUT_FROM_COPIES, FOUND, WRITTEN
from shardwright.report.templates import render

_MOST_CLASSES, _MOST_SHARDS, _MOST_PICTURED_CLASSES = 60, 24, 24


class Previews(NamedTuple):
    splits: Mapping[str, Sequence[Thumbnail]]
    classes: Mapping[str, Sequence[Thumbnail]]
    identical: Sequence[Sequence[tuple[str, Thumbnail]]]  # each with its split
    augmented: Sequence[Sequence[Thumbnail]]


def shown_classes(classes: Collection[str], present: Collection[str]) -> set[str]:
    """Of many, some from all over the list. Which are present in masks does not show before they are read."""
    names = [name for name in classes if name in present] or list(classes)
    shown = min(len(names), _MOST_PICTURED_CLASSES)
    return {names[position * len(names) // shown] for position in range(shown)}


def samples_per_class(classes: Collection[str]) -> int:
    return 4 if len(classes) <= _MOST_PICTURED_CLASSES // 2 else 2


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
        classes=_class_totals(manifest),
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
    resize = ", resize=224" if None in (manifest.image_shape or ()) else ""
    call = f'shardwright.load(".", split="{split}", batch_size=32, shuffle=True{resize})'
    return f"import shardwright\n\ndataset = {call}"
