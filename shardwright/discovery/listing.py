"""Lists INPUT and reads its label files, in three rounds, so that more workers can join in each."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias, cast

from shardwright.core.batch import BATCH_SIZE, Batch, batches
from shardwright.core.listing import File, Ignored, Labelled, ListingItem
from shardwright.discovery.inputs import Inputs, Surroundings
from shardwright.labels.annotations.masks import is_named_as_mask
from shardwright.labels.base import LabelReader
from shardwright.labels.file_names import with_name_label
from shardwright.labels.matching import match_names
from shardwright.labels.partner_files import with_partners, without_partners
from shardwright.labels.split_lists import with_listed_splits
from shardwright.sources.base import Branch

ListingTask: TypeAlias = Batch[ListingItem] | Branch | LabelReader  # a batch is done, and passes through


def list_preparations(start: bytes, inputs: Inputs) -> Iterator[bytes | Branch]:
    yield start
    yield from inputs.source.preparations()


def prepare(task: bytes | Branch, inputs: Inputs) -> Iterator[bytes]:
    """Archives are indexed side by side. Only the one element that starts the listing comes out."""
    if isinstance(task, Branch):
        inputs.source.prepare(task)
    else:
        yield task


def list_top(_: bytes, inputs: Inputs) -> Iterator[ListingTask]:
    inputs.check_labels()
    yield Batch([])  # so that an empty input is profiled too
    yield from inputs.readers()
    yield from list_branches(Branch(), inputs)


def list_branches(task: ListingTask, inputs: Inputs) -> Iterator[ListingTask]:
    if not isinstance(task, Branch):
        yield task
        return
    found: list[ListingItem] = []
    for item in inputs.source.list(task, to_the_bottom=False):
        if isinstance(item, Branch):
            yield item
            continue
        found.append(item)
        if len(found) == BATCH_SIZE:
            yield from _batches(found, inputs)
            found = []
    yield from _batches(found, inputs)


def list_rest(task: ListingTask, inputs: Inputs) -> Iterator[Batch[ListingItem]]:
    if isinstance(task, Branch):
        yield from _batches(cast(Iterator[ListingItem], inputs.source.list(task, to_the_bottom=True)), inputs)
    elif isinstance(task, LabelReader):
        yield from batches(task.read(inputs.search))
    else:
        yield task


def _batches(found: Iterable[ListingItem], inputs: Inputs) -> Iterator[Batch[ListingItem]]:
    """Labels in file names are read before the profile, which decides their type."""
    options = inputs.options
    if options.pair:
        found = without_partners(found, inputs.pairings)
    if (options.label_pattern or options.labels_from == "filename") and not options.has_name_beside_annotations:
        found = (with_name_label(item, inputs.options) for item in found)
    return batches(found)


def match_rest(found: Iterable[ListingItem], inputs: Inputs) -> Iterator[ListingItem]:
    return match_names(found, inputs.source.root.url)


def pair_images(found: Iterable[ListingItem], inputs: Inputs) -> Iterator[ListingItem]:
    return with_partners(found, inputs.pairings)


def find_surroundings(_: bytes, inputs: Inputs) -> Surroundings:
    return inputs.surroundings()


def apply_surroundings(found: Iterable[ListingItem], around: Surroundings, inputs: Inputs) -> Iterable[ListingItem]:
    if around.has_unread_masks:
        found = map(_without_mask, found)
    return with_listed_splits(found, around.split_lists, inputs.options) if around.split_lists else found


def _without_mask(item: ListingItem) -> ListingItem:
    file = item.file if isinstance(item, Labelled) else item
    return Ignored(file.name) if isinstance(file, File) and is_named_as_mask(file.name) else item
