"""report.html: one file, without scripts or requests, whose size does not grow with the dataset."""

import base64
import html
import io
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.parsing_code import layout_of, parsing_code
from shardwright.images.pillow import to_image
from shardwright.images.thumbnails import Thumbnail
from shardwright.model.counts import ConversionCounts, Duplicates
from shardwright.model.output_names import REJECTS
from shardwright.model.text import byte_size, count, printable

_MOST_CLASSES, _MOST_SHARDS, _LONGEST_TEXT = 60, 24, 400
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Markup(str):
    """HTML that is ready. Any other text is escaped on its way into a tag."""


def _tag(name: str, *content: object, kind: str = "") -> Markup:
    inner = "".join(c if isinstance(c, Markup) else html.escape(_clipped(printable(str(c)))) for c in content)
    return Markup(f'<{name} class="{kind}">{inner}</{name}>' if kind else f"<{name}>{inner}</{name}>")


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


def _bar(value: float, largest: float) -> Markup:
    return Markup(f'<span class="bar" style="width:{100 * value / (largest or 1):.1f}%"></span>')


def _table(header: Sequence[str], rows: Iterable[Sequence[object]], numeric: int = 0) -> Markup:
    """The `numeric` columns after the first are set flush right."""

    def row(tag: str, cells: Sequence[object]) -> Markup:
        texts = [f"{cell:,}" if isinstance(cell, int) else cell for cell in cells]
        return _tag("tr", *(_tag(tag, text, kind="number" * (0 < at <= numeric)) for at, text in enumerate(texts)))

    return _tag("table", row("th", header), *(row("td", cells) for cells in rows))


def _counts(title: str, counts: Mapping[str, int], unit: str = "Files") -> Markup:
    largest = max(counts.values(), default=0)
    return _table([title, unit, ""], ((name, n, _bar(n, largest)) for name, n in counts.items()), numeric=1)


def _section(title: str, *content: object) -> Markup:
    return _tag("section", _tag("h2", title), *content)


def _note(text: str) -> Markup:
    return _tag("p", text, kind="note")


def _grid(samples: Iterable[Thumbnail]) -> Markup:
    def figure(sample: Thumbnail) -> Markup:
        image, file = to_image(sample.pixels), io.BytesIO()
        format = "png" if max(image.size) <= 96 else "jpeg"
        image.save(file, format, quality=85)
        source = f"data:image/{format};base64,{base64.b64encode(file.getvalue()).decode()}"
        picture = Markup(f'<img class="{format}" alt="" src="{source}">')
        return _tag("figure", picture, _tag("figcaption", _tag("b", sample.label), _tag("span", sample.note)))

    return _tag("div", *map(figure, samples), kind="grid")


def _copies(rows: list[list[Thumbnail]]) -> Markup:
    return _section("Originals and their augmented copies", _tag("div", *map(_grid, rows), kind="families"))


def _overview(manifest: Manifest) -> Markup:
    summary = manifest.summary
    tiles = [(f"{summary[name]:,}", name) for name in ("found", "written", "rejected", "ignored")]
    tiles += [(byte_size(summary["bytes_in"]), "read"), (byte_size(summary["bytes_out"]), "in shards")]
    return _tag("div", *(_tag("div", _tag("b", value), name) for value, name in tiles), kind="tiles")


def _warnings(manifest: Manifest, duplicates: Duplicates) -> Markup:
    if not manifest.summary["warnings"]:
        return _tag("p", "No duplicate files, missing classes or strong imbalance were found.", kind="fine")
    pairs = sorted({*duplicates.split_examples, *duplicates.label_examples})
    examples = [_table(["Identical files, for example", ""], pairs)] if pairs else []
    return _section(
        "Before you train",
        _tag("ul", *(_tag("li", w) for w in manifest.summary["warnings"]), kind="warnings"),
        *examples,
    )


def _classes(manifest: Manifest) -> Markup:
    splits = dict(list(manifest.splits.items())[:8])
    totals = {
        name: sum(split.class_counts.get(name, 0) for split in manifest.splits.values()) for name in manifest.classes
    }
    shown, notes = list(totals), []
    if len(shown) > _MOST_CLASSES:
        by_size = sorted(shown, key=lambda name: -totals[name])
        shown = by_size[: _MOST_CLASSES // 2] + by_size[-_MOST_CLASSES // 2 :]
        notes = [_note(f"The largest and the smallest of {len(totals):,} classes. manifest.json has them all.")]
    largest = max(totals.values())
    rows = (
        [
            name,
            str(manifest.classes[name]),
            *(split.class_counts.get(name, 0) for split in splits.values()),
            _bar(totals[name], largest),
        ]
        for name in shown
    )
    return _section("Classes by split", _table(["Class", "Id", *splits, ""], rows, len(splits) + 1), *notes)


def _image_sizes(staged: ConversionCounts) -> Markup:
    def span(sides: Counter[int]) -> str:
        return f"{min(sides)}" if len(sides) == 1 else f"{min(sides)} to {max(sides)}"

    bins = Counter[int]()
    for side, images in staged.source_sides.items():
        bins[side.bit_length()] += images
    counts = {f"{1 << (bits - 1)} to {(1 << bits) - 1} px": bins[bits] for bits in range(min(bins), max(bins) + 1)}
    stored = f"The records are {span(staged.widths)} pixels wide and {span(staged.heights)} high."
    return _section("Image sizes", _counts("Shorter side of the source", counts), _note(stored))


def _shards(manifest: Manifest) -> Markup:
    per_split = max(1, _MOST_SHARDS // len(manifest.splits))
    shown = [shard for split in manifest.splits.values() for shard in split.shards[:per_split]][:_MOST_SHARDS]
    largest = max(shard.bytes for shard in manifest.shards)
    rows = ([s.file, s.records, byte_size(s.bytes), _bar(s.bytes, largest)] for s in shown)
    notes = [
        _note(
            f"{name} has {count(len(split.shards), 'shard')} of {byte_size(min(s.bytes for s in split.shards))} "
            f"to {byte_size(max(s.bytes for s in split.shards))}."
        )
        for name, split in list(manifest.splits.items())[:_MOST_SHARDS]
        if len(split.shards) > per_split
    ]
    return _section("Shard sizes", _table(["Shard", "Records", "Size", ""], rows, numeric=2), *notes)


def _rejects(manifest: Manifest, staged: ConversionCounts) -> Markup:
    if not staged.reject_reasons:
        return _section("Rejects", _note("None."))
    listed = _note(f"{REJECTS} lists all {manifest.summary['rejected']:,}.")
    return _section(
        "Rejects",
        _counts("Reason", manifest.summary["reject_reasons"]),
        _table(["File", "Cause"], staged.reject_examples),
        listed,
    )


def _conversions(manifest: Manifest) -> Markup:
    conversions = manifest.summary["conversions"]
    kept = manifest.summary["written"] - sum(conversions.values())
    table = [_counts("Reason", conversions)] if conversions else []
    return _section("Conversions", *table, _note(f"{count(kept, 'image')} went in byte for byte."))


def _code(manifest: Manifest) -> Markup:
    split = next(iter(manifest.splits))
    resize = ", resize=224" if None in (manifest.image_shape or ()) else ""
    ours = (
        f'import shardwright\n\ndataset = shardwright.load(".", split="{split}", batch_size=32, shuffle=True{resize})'
    )
    plain = parsing_code(f"{split}-*", manifest.compression, layout_of(manifest))
    blocks = [_tag("pre", Markup(html.escape(code))) for code in (ours, plain)]
    return _section(
        "Load it",
        _note("From the dataset's folder:"),
        blocks[0],
        _note("Or with TensorFlow alone:"),
        blocks[1],
    )


def render_report(
    manifest: Manifest,
    staged: ConversionCounts,
    duplicates: Duplicates,
    samples: Mapping[str, list[Thumbnail]],
    augmented: list[list[Thumbnail]],
) -> str:
    records = ", ".join(f"{split.records:,} {name}" for name, split in manifest.splits.items())
    body = [
        _tag("h1", "Dataset report"),
        _note(f"Records: {records}. Every shard was read back and checked. FinishedShards by {manifest.written_by}."),
        _overview(manifest),
        _warnings(manifest, duplicates),
        *(_section(f"Records of {name}", _grid(found)) for name, found in samples.items()),
        *([_copies(augmented)] if augmented else []),
        *([_classes(manifest)] if manifest.classes else []),
        _image_sizes(staged),
        _shards(manifest),
        _rejects(manifest, staged),
        _conversions(manifest),
        _code(manifest),
    ]
    style = resources.files("shardwright.report").joinpath("page.css").read_text()
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>Dataset report</title>'
        f'<meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<style>{style}</style></head><body>{_tag('main', *body)}</body></html>\n"
    )
