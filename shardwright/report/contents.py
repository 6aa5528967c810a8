"""What `inspect` found, as lines for the terminal and as a grid of pictures."""

import io
import math
from collections.abc import Mapping
from itertools import islice

from PIL import Image, ImageDraw, ImageFont, ImageOps

from shardwright.audits.inspection import SIZED_RECORDS, Contents
from shardwright.images.pillow import to_image
from shardwright.images.thumbnails import THUMBNAIL, Thumbnail
from shardwright.model.text import count, printable
from shardwright.sources.records.guess import NESTED, RANKING

_MOST_ROWS, _MOST_CLASSES, _BAR = 60, 20, 30
_GAP, _CAPTION = 12, 40


def _aligned(title: str, rows: Mapping[str, str], most: int = _MOST_ROWS) -> list[str]:
    shown = [(printable(name), text) for name, text in islice(rows.items(), most)]
    width = min(40, max((len(name) for name, _ in shown), default=0))
    more = [f"  and {len(rows) - most:,} more"] if len(rows) > most else []
    return ["", title, *(f"  {name:<{width}}  {text}" for name, text in shown), *more] if rows else []


def content_lines(contents: Contents) -> list[str]:
    what = "of an unknown type" if contents.record_type == "unknown" else f"({contents.record_type})"
    lines = [
        contents.path,
        f"  {count(contents.records, 'record')} {what} in {count(contents.files, 'file')}, "
        f"compression {contents.compression}",
    ]
    lines += _aligned("Splits", {name: count(records, "record") for name, records in contents.splits.items()})
    is_ranking = contents.record_type in (RANKING, NESTED)
    lines += _aligned("Features of the context" if is_ranking else "Features", contents.features)
    lines += _aligned("Features of each example" if is_ranking else "Feature lists", contents.feature_lists)
    largest, total = max(contents.class_counts.values(), default=1), sum(contents.class_counts.values())
    balance = {
        name: f"{number:>{len(f'{largest:,}')},}  {number / total:4.0%}  {'#' * round(_BAR * number / largest)}"
        for name, number in contents.class_counts.items()
    }
    unit = "" if contents.class_unit == "record" else f", in {contents.class_unit}s"
    lines += _aligned(f"Classes ({len(balance):,}){unit}", balance, _MOST_CLASSES)
    sample = min(SIZED_RECORDS, next(iter(contents.splits.values()), contents.records))
    lines += _aligned(
        f"Box sizes in the first {count(sample, 'record')}",
        {size: f"{number:,}" for size, number in contents.box_sizes.items()},
    )
    for number, record in enumerate(contents.first_records):
        lines += _aligned(f"Record {number}", record)
    lines += [""] if contents.warnings or contents.damage else []
    lines += [
        *(f"Warning: {warning}" for warning in contents.warnings),
        *(f"DAMAGED: {d}" for d in contents.damage),
    ]
    if contents.code:
        lines += ["", "# TensorFlow code that reads these records", *contents.code.split("\n")]
    return lines


def draw_grid(samples: list[Thumbnail]) -> bytes:
    """A PNG, about as wide as high."""
    columns = max(3, math.ceil(math.sqrt(len(samples))))
    across, down = THUMBNAIL + _GAP, THUMBNAIL + _CAPTION + _GAP
    sheet = Image.new(
        "RGB", (_GAP + across * min(columns, len(samples)), _GAP + down * -(-len(samples) // columns)), "white"
    )
    pen = ImageDraw.Draw(sheet)
    for position, sample in enumerate(samples):
        left, top = _GAP + across * (position % columns), _GAP + down * (position // columns)
        image = to_image(sample.pixels).convert("RGB")
        sheet.paste(ImageOps.pad(image, (THUMBNAIL, THUMBNAIL), Image.Resampling.NEAREST, "#eef0f3"), (left, top))
        for text, size, colour, drop in ((sample.label, 15, "black", 3), (sample.note, 12, "#5b6675", 22)):
            font, text = ImageFont.load_default(size), printable(text)[:80]
            while pen.textlength(text, font) > THUMBNAIL:
                text = f"{text[:-4]}..."
            pen.text((left, top + THUMBNAIL + drop), text, colour, font)
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()
