"""From INPUT to labelled references with their splits. No pixels here."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import S3Options

from shardwright.labels import matching
from shardwright.labels.tables.rows import LabelFile, read_rows
from shardwright.model.errors import UsageError
from shardwright.model.items import NOTHING, Item, Pack, pack, packs_of, unpack
from shardwright.model.options.build import BuildOptions
from shardwright.model.options.labels import LabelOptions
from shardwright.sources.finding import list_folder, mark_non_images
from shardwright.stages import duplicates, splitting
from shardwright.stages.inputs import Inputs
from shardwright.stages.labelling import assign_labels, read_name_labels
from shardwright.stages.parts import to_picture
from shardwright.stages.plan import ClassCounts, Plan, make_plan
from shardwright.stages.survey import ListingCounts, Survey, conclude
from shardwright.storage import Entry, PathLike
from shardwright.storage.s3 import s3_settings
from shardwright.transforms.base import Elements, Pair, Transform
from shardwright.transforms.images import as_reject
from shardwright.transforms.shuffles import CountItems, MapItems, Regroup, Spread, one


def _list_top(_: Any, inputs: Inputs) -> Iterator[Any]:
    inputs.check()
    yield pack([NOTHING])  # so that an empty input is surveyed too
    yield from inputs.label_files()
    yield from list_folder(inputs.source, "", to_the_bottom=False)


def _list_below(task: Any, inputs: Inputs, is_last: bool) -> Iterable[Any]:
    """A task is a folder or a label file. Packs of what was found already pass through."""
    if isinstance(task, Entry):
        return list_folder(inputs.source, task.name, to_the_bottom=is_last)
    if isinstance(task, LabelFile) and is_last:
        return packs_of(read_rows(task, inputs.source.root, inputs.options))
    return [task]


def _sort_out(packed: Pack, inputs: Inputs) -> Pack:
    return pack(read_name_labels(mark_non_images(unpack(packed), inputs.source.root), inputs.options))


def _match_names(items: Iterable[Item], inputs: Inputs) -> Iterator[Item]:
    return matching.match_names(items, inputs.source.root.url)


class FindFiles(Transform):
    """One element in; packs of files out, with the rows of label files matched to them."""

    def __init__(self, inputs: Inputs, match_buckets: int = 4096) -> None:
        super().__init__()
        self._inputs, self._buckets = inputs, match_buckets

    def expand(self, start: Elements) -> Elements:
        found = (
            start
            | "List the top" >> beam.FlatMap(_list_top, self._inputs)
            | "Spread folders" >> Spread()
            | "List folders" >> beam.FlatMap(_list_below, self._inputs, False)
            | "Spread subfolders" >> Spread()
            | "List the rest" >> beam.FlatMap(_list_below, self._inputs, True)
            | "Tell images from the rest" >> beam.Map(_sort_out, self._inputs)
        )
        if not self._inputs.may_have_table():
            return found
        return (
            found
            | "Group by path" >> Regroup(matching.path_bucket, self._buckets)
            | MapItems(matching.match_paths)
            | "Group by name" >> Regroup(matching.name_bucket, self._buckets)
            | MapItems(_match_names, self._inputs)
        )


def _survey(seen: ListingCounts, inputs: Inputs, has_work: Callable[[Survey], bool] | None) -> Iterator[Survey]:
    survey = conclude(seen, inputs.source, inputs.options, inputs.classes())
    if has_work is None or has_work(survey):
        yield survey


def _label(items: Iterable[Item], survey: Survey | None) -> Iterable[Item]:
    return assign_labels(items, survey) if survey else ()


def _digest(items: Iterable[Item], inputs: Inputs) -> Iterator[Item]:
    return duplicates.add_digests(items, inputs.source.root, inputs.options)


def _small_packs(packed: Pack) -> Iterator[Pack]:
    return packs_of(unpack(packed), 200)


def _digest_bucket(item: Item, survey: Survey) -> int:
    return duplicates.digest_bucket(item, survey.seen.images)


class AssignLabels(Transform):
    """Packs of files in; (packs of labelled images and rejects, the Plan) out.

    Nothing comes out if `has_work` says no to the survey.
    """

    def __init__(self, inputs: Inputs, has_work: Callable[[Survey], bool] | None = None) -> None:
        super().__init__()
        self._inputs, self._has_work = inputs, has_work

    def expand(self, files: Elements) -> Pair:
        survey = one(files | CountItems(ListingCounts) | beam.FlatMap(_survey, self._inputs, self._has_work))
        images = files | MapItems(_label, survey)
        if self._inputs.options.drop_duplicates:
            images = (
                images
                | beam.FlatMap(_small_packs)
                | Spread()
                | MapItems(_digest, self._inputs)
                | "Group by content" >> Regroup(_digest_bucket, survey)
                | MapItems(duplicates.drop_duplicates)
            )
        return images, images | CountItems(ClassCounts) | beam.Map(make_plan, survey, self._inputs.options)


class AssignSplits(Transform):
    def __init__(self, options: BuildOptions, plan: Elements) -> None:
        super().__init__()
        self._options, self._plan = options, one(plan)

    def expand(self, images: Elements) -> Elements:
        options, plan = self._options, self._plan
        if not options.split:
            return images
        if options.split_method == "stable":
            return images | MapItems(splitting.split_stably, plan, options)
        if options.split_group:
            images = images | "Gather groups" >> Regroup(splitting.group_bucket, plan)
        images = images | MapItems(splitting.stratify, plan)
        quotas = one(images | CountItems(splitting.StratumSizes) | beam.Map(splitting.make_quotas, options))
        cells = images | "Gather cells" >> Regroup(splitting.cell_bucket, plan, quotas)
        return cells | MapItems(splitting.split_cells, quotas, options)


def _to_pictures(packed: Pack, inputs: Inputs, plan: Plan) -> Iterator[Any]:
    for item in unpack(packed):
        if item.problem:
            yield as_reject(item.name, item.problem)
        else:
            yield to_picture(item, inputs.source.root, plan)


class FindImages(Transform):
    """Finds, labels and splits images as `build` does, and takes its label and split options.

    Returns (pictures, rejects).
    """

    def __init__(self, input: PathLike, **options: Any) -> None:
        super().__init__()
        if unknown := options.keys() - LabelOptions.declared().keys() - {"seed", "max_rejects"}:
            raise UsageError(f"FindImages takes only the label and split options, and {min(unknown)!r} is none.")
        self._input, self._options = input, BuildOptions.of(options)

    def expand(self, begin: Any) -> Pair:
        inputs = Inputs.at(self._input, None, self._options, s3_settings(begin.pipeline.options.view_as(S3Options)))
        images, plan = begin | beam.Impulse() | FindFiles(inputs) | AssignLabels(inputs)
        packs = images | AssignSplits(self._options, plan) | beam.FlatMap(_small_packs) | Spread()
        found = packs | beam.FlatMap(_to_pictures, inputs, one(plan)).with_outputs("rejects", main="pictures")
        return found.pictures, found.rejects
