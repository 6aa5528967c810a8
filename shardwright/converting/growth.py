"""Tells the user, early in a build, when the records come out far larger than their sources."""

from shardwright.core.text import byte_size
from shardwright.options.build import BuildOptions

_MANY_TIMES = 3


def growth_warning(read: int, stored: int, whole_input: int, options: BuildOptions) -> str:
    """Extrapolates from some images to the whole input."""
    if stored < _MANY_TIMES * read or not read or options.is_deep:
        return ""
    if options.encoding != "original":
        cause = f"--encoding {options.encoding}"
    elif options.resize:
        cause = "--resize"
    else:
        cause = "Converting to PNG, which TensorFlow reads,"
    each_copy = " for each copy" if len(options.copy_numbers("train")) > 1 else ""
    is_compact = options.encoding == "jpeg" or cause == "--resize"
    smaller = "A smaller --resize" if is_compact else "--encoding jpeg, or a smaller --resize,"
    return (
        f"{cause} makes the records {stored / read:.0f} times the size of their sources: {byte_size(whole_input)} "
        f"become about {byte_size(whole_input * stored / read)}{each_copy}, before any compression. "
        f"{smaller} takes less."
    )
