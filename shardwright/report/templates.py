"""Fills the .html templates of this folder. Whatever goes into one comes out as text."""

import base64
import functools
import io

import jinja2
from markupsafe import Markup

from shardwright.core.text import byte_size, count, printable
from shardwright.images.pillow import to_image
from shardwright.images.thumbnails import Thumbnail

_LONGEST_TEXT = 400
_NAME_START, _NAME_END = 16, 32  # the characters of a long name that fit below a picture


def render(template: str, **values: object) -> str:
    return environment().get_template(template).render(values)


@functools.cache
def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader("shardwright.report", ""),
        autoescape=True,
        finalize=_readable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    made.filters.update(number="{:,}".format, byte_size=byte_size, count=count, embedded=_embedded, abridged=_abridged)
    return made


def _readable(value: object) -> str:
    """Runs before the escaping. A name may be endless, or hold what a browser would hide or reorder."""
    if isinstance(value, Markup):
        return value
    text = printable(str(value))
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


def _abridged(name: str) -> str:
    """Long names often start alike, so the cut is in the middle."""
    if len(name) <= _NAME_START + 1 + _NAME_END:
        return name
    return f"{name[:_NAME_START]}…{name[-_NAME_END:]}"


def _embedded(thumbnail: Thumbnail) -> tuple[str, Markup]:
    """The format, and a URL that holds the picture."""
    image, file = to_image(thumbnail.pixels), io.BytesIO()
    format = "png" if max(image.size) <= 96 else "jpeg"
    image.save(file, format, quality=85)
    return format, Markup(f"data:image/{format};base64,{base64.b64encode(file.getvalue()).decode()}")
