"""Lists INPUT and the sources of its columns, in three rounds, so that more workers can join in each."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias, cast

from shardwright.core.batch import BATCH_SIZE, Batch, batches
from shardwright.core.listing import FIELD_PREFIX, LabelNotes, ListingItem, Row
from shardwright.core.values import TARGET_PREFIX
from shardwright.discovery.inputs import Inputs
from shardwright.discovery.listing_counts import ListingCounts
from shardwright.discovery.path_columns import with_path_columns
from shardwright.labels.join import Join, JoinItem
from shardwright.sources.base import Branch
from shardwright.tables.cells import field_target


class Task(NamedTuple):
    branch: Branch
    source: int | None = None  # among those of the join. None is INPUT itself.


ListingTask: TypeAlias = Batch[JoinItem] | Task  # a batch is done, and passes through


def list_preparations(start: bytes, inputs: Inputs) -> Iterator[bytes | Branch]:
    yield start
    yield from inputs.source.preparations()


def prepare(task: bytes | Branch, inputs: Inputs) -> Iterator[bytes]:
    """Archives are indexed side by side. Only the one element that starts the listing comes out."""
    if isinstance(task, Branch):
        inputs.source.prepare(task)
    else:
        yield task


def find_join(_: bytes, inputs: Inputs) -> Join:
    inputs.check_labels()
    return inputs.join


def list_top(_: bytes, join: Join, inputs: Inputs) -> Iterator[ListingTask]:
    yield Batch([LabelNotes()] if inputs.options.input_wildcards else [])  # so that an empty input is profiled too
    for source in (*range(len(join.sources)), None):
        yield from list_branches(Task(Branch(), source), join, inputs)


def list_branches(task: ListingTask, join: Join, inputs: Inputs) -> Iterator[ListingTask]:
    if not isinstance(task, Task):
        yield task
        return
    found: list[JoinItem] = []
    for item in _listed(task, join, inputs, to_the_bottom=False):
        if isinstance(item, Branch):
            yield Task(item, task.source)
            continue
        found.append(item)
        if len(found) == BATCH_SIZE:
            yield Batch(found)
            found = []
    yield from batches(found)


def list_rest(task: ListingTask, join: Join, inputs: Inputs) -> Iterator[Batch[JoinItem]]:
    if isinstance(task, Task):
        yield from batches(cast(Iterable[JoinItem], _listed(task, join, inputs, to_the_bottom=True)))
    else:
        yield task


def _listed(task: Task, join: Join, inputs: Inputs, to_the_bottom: bool) -> Iterable[JoinItem | Branch]:
    if task.source is not None:
        source = join.sources[task.source]
        own = source.list(task.branch, inputs.search, to_the_bottom=to_the_bottom)
        return (source.scoped(item) if isinstance(item, LabelNotes) else item for item in own)
    found = inputs.source.list(task.branch, to_the_bottom=to_the_bottom)
    return with_path_columns(map(join.marked, found) if join.sources else found, inputs.search)


def make_fields_targets(found: Iterable[ListingItem], inputs: Inputs) -> Iterator[ListingItem]:
    """A target of --label-column that no table has read is taken from the field of its name."""
    wanted = [(FIELD_PREFIX + each.name, TARGET_PREFIX + each.name, each) for each in inputs.options.named_targets]
    for item in found:
        if isinstance(item, Row):
            own = item.columns
            lacking = ((field, name, each) for field, name, each in wanted if field in own and name not in own)
            item = item.with_columns({name: field_target(each, str(own[field])) for field, name, each in lacking})
        yield item


def count_rows(found: Iterable[ListingItem], inputs: Inputs) -> ListingCounts:
    return ListingCounts.of(found, inputs.options, [name for name, _ in inputs.source.inputs if name])
