"""What a build returns, and how any result is displayed in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Self

from shardwright.core.text import byte_size, printable, some_of

_MOST_LINES = 20
# The classes keep a notebook from reading a name with two $ as a formula.
_TABLE = """<table class="tex2jax_ignore mathjax_ignore">{% for title, lines in rows %}
<tr><th style="text-align:left;vertical-align:top">{{ title }}</th>
<td style="text-align:left">{% for line in lines %}<div>{{ line }}</div>{% endfor %}</td></tr>{% endfor %}
</table>"""


@dataclass(frozen=True, kw_only=True)
class JobResult:
    # Beam's, as the runner reports them once the job has ended
    counters: dict[str, int] = field(default_factory=dict, compare=False, repr=False)

    def __init_subclass__(cls) -> None:
        # IPython looks no further than the first class that has a __repr__, as every dataclass does.
        cls._repr_pretty_ = JobResult._repr_pretty_  # type: ignore[method-assign]

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        return cls(**values)

    def _rows(self) -> list[tuple[str, list[str]]]:
        fields = ((name, value) for name, value in vars(self).items() if value and name != "counters")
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


@dataclass(frozen=True, kw_only=True)
class BuildResult(JobResult):
    """`found` is always `written + rejected + ignored`."""

    output: str
    status: str  # built, up to date, planned, or submitted: then nothing has run yet, and the counts are 0
    found: int = 0  # files but for those of `also_read`, and label rows that name no file
    written: int = 0  # images; their augmented copies make more records
    rejected: int = 0
    ignored: int = 0
    reused: int = 0  # images that an earlier, stopped build had finished
    bytes_in: int = 0
    bytes_out: int = 0
    format: str = ""  # of the shards, once they are written
    splits: dict[str, dict[str, int]] = field(default_factory=dict)  # records, shards and bytes of each
    classes: dict[str, int] = field(default_factory=dict)
    class_counts: dict[str, int] = field(default_factory=dict)  # over all splits
    targets: dict[str, dict[str, Any]] = field(default_factory=dict)  # where there are several: type and classes
    conversions: dict[str, int] = field(default_factory=dict)
    lost_location: int = 0  # images that keep their bytes but for their GPS data, or whose paired images do
    reject_reasons: dict[str, int] = field(default_factory=dict)
    ignored_types: dict[str, int] = field(default_factory=dict)
    also_read: dict[str, int] = field(default_factory=dict)  # label files, masks and partners in INPUT, by extension
    excluded: int = 0  # by --exclude; they are among the ignored
    left_out: dict[str, int] = field(default_factory=dict)  # further ignored images, by what left them out
    changes: dict[str, int] = field(default_factory=dict)  # of an update: images added, changed, removed and so on
    annotations: dict[str, int] = field(default_factory=dict)  # found, written, and dropped by reason
    warnings: list[str] = field(default_factory=list)
    estimate: dict[str, Any] = field(default_factory=dict)  # of a plan: seconds, peak_disk_bytes, sample
    job_id: str = ""
    inferred: dict[str, str] = field(default_factory=dict)  # what was not told but worked out, by title
    lost: list[dict[str, Any]] = field(default_factory=list)  # by reshard: file, start, end (None: the rest), cause


def result_lines(headline: str, rows: Sequence[tuple[str, str]], warnings: Iterable[str]) -> list[str]:
    width = max(len(title) for title, _ in rows)
    return [headline, *(f"  {title:<{width}}  {text}" for title, text in rows), *(f"Warning: {w}" for w in warnings)]


def unrun_lines(status: str, job_id: str, done: str, *more: str) -> list[str]:
    """Empty if the job has run. `done` completes "Nothing has been"."""
    if status == "submitted":
        return [f"Submitted the job {job_id}".rstrip() + f". Nothing has been {done} yet.", *more]
    if status == "dry run":
        return [f"Dry run: the job was translated, but not submitted. Nothing has been {done}."]
    return []
