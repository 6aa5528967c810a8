"""The picture that `inspect --grid` draws."""

import contextlib
import io
import math
from collections.abc import Iterable, Iterator
from itertools import islice

from PIL import Image, ImageDraw, ImageFont, ImageOps

from shardwright.core.errors import UsageError
from shardwright.core.text import printable, some_of
from shardwright.dataset.inference import schema_of
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.records import Record
from shardwright.dataset.shards import SplitShards, open_split
from shardwright.dataset.statistics import identify
from shardwright.images.pillow import to_image
from shardwright.images.thumbnails import STRETCHED, THUMBNAIL, Thumbnail
from shardwright.storage import Folder

_GAP, _CAPTION = 12, 40


def chosen_samples(path: Folder, split: str | None, name: str | None, count: int) -> list[Thumbnail]:
    """The first `count` pictures of a split that have the class of this name or id."""
    shards = open_split(path, split)
    manifest = schema_of(shards).manifest
    wanted = None if name is None else _known_class(name, manifest, shards)

    def matches(data: bytes) -> bool:
        record = Record(identify(data)[1], manifest.features)
        ids = record.class_ids()
        return wanted in (*ids, *map(str, ids), *record.label_texts(), *record.further_classes())

    samples = list(thumbnails(islice(shards if name is None else filter(matches, shards), count), manifest))
    if name is not None and not samples:
        raise UsageError(f"--class {name}: no picture of that split has it. inspect lists the classes.")
    return samples


def _known_class(name: str, manifest: Manifest, shards: SplitShards) -> int | str:
    if manifest.is_opaque:
        return name
    if name in manifest.classes or name in map(str, manifest.classes.values()):
        return manifest.classes[name] if name in manifest.classes else int(name)
    targets = manifest.features.named_targets
    names = {f"{target}:{own}": (each, own) for target, each in targets.items() for own in each.classes}
    if len(found := [full for full, (_, own) in names.items() if name in (full, own)]) == 1:
        target, own = names[found[0]]
        return target.classes[own] if target is manifest.features.target else found[0]
    if found:
        raise UsageError(f"--class {name}: several targets have it. Give {' or '.join(found)}.")
    listed = names if len(targets) > 1 else manifest.classes
    known = some_of(listed, len(listed)) or "none"
    raise UsageError(f"--class {name}: {shards.folder.url} has no such class. It has {known}.")


def thumbnails(records: Iterable[bytes], manifest: Manifest) -> Iterator[Thumbnail]:
    """A record that cannot be drawn is left out: `verify` is there to name it."""
    for data in records:
        with contextlib.suppress(ValueError):
            yield Record(identify(data)[1], manifest.features).thumbnail()


def draw_grid(samples: list[Thumbnail]) -> bytes:
    """A PNG, about as wide as high."""
    columns = max(3, math.ceil(math.sqrt(len(samples))))
    across, down = THUMBNAIL + _GAP, THUMBNAIL + _CAPTION + _GAP
    bottom, has_footer = _GAP + down * -(-len(samples) // columns), any(each.is_stretched for each in samples)
    width = _GAP + across * (columns if has_footer else min(columns, len(samples)))
    height = bottom + 2 * _GAP if has_footer else bottom
    sheet = Image.new("RGB", (width, height), "white")
    pen = ImageDraw.Draw(sheet)
    if has_footer:
        pen.text((_GAP, bottom), f"{STRETCHED.capitalize()}.", "#5b6675", ImageFont.load_default(13))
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
