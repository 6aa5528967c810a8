"""How a result shows itself in IPython and in a notebook: a table of those fields that say something."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from shardwright.model.text import byte_size, printable, some_of

_MOST_LINES = 20
# The classes keep a notebook from reading a name with two $ as a formula.
_TABLE = """<table class="tex2jax_ignore mathjax_ignore">{% for title, lines in rows %}
<tr><th style="text-align:left;vertical-align:top">{{ title }}</th>
<td style="text-align:left">{% for line in lines %}<div>{{ line }}</div>{% endfor %}</td></tr>{% endfor %}
</table>"""


class Displayed:
    def __init_subclass__(cls) -> None:
        # IPython looks no further than the first class that has a __repr__, as every dataclass does.
        cls._repr_pretty_ = Displayed._repr_pretty_  # type: ignore[method-assign]

    def _rows(self) -> list[tuple[str, list[str]]]:
        fields = ((name, value) for name, value in vars(self).items() if value)
        return [(name, [printable(line) for line in _lines(name, value)]) for name, value in fields]

    def _repr_html_(self) -> str:
        from jinja2 import Template

        return str(Template(_TABLE, autoescape=True).render(rows=self._rows()))

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        rows = self._rows()
        width = max(len(title) for title, _ in rows) + 2
        printer.text("\n".join(title.ljust(width) + f"\n{' ' * width}".join(lines) for title, lines in rows))


def _lines(name: str, value: object) -> list[str]:
    if not isinstance(value, Mapping | list):
        return [_text(name, value)]
    if isinstance(value, list):
        lines = [str(item) for item in value[:_MOST_LINES]]
    elif all(isinstance(item, int) for item in value.values()):
        return [some_of((f"{key}: {item:,}" for key, item in value.items()), len(value), _MOST_LINES)]
    else:
        lines = [f"{key}: {_text(key, item)}" for key, item in islice(value.items(), _MOST_LINES)]
    return [*lines, f"and {len(value) - len(lines):,} more"] if len(value) > len(lines) else lines


def _text(name: str, value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_text(key, item)}" for key, item in value.items())
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    return byte_size(value) if "bytes" in name else f"{round(value, 1):,}"
