"""FindImages: the first half of a build, with a Picture for each image."""

import atexit
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions
from apache_beam.pvalue import PBegin
from msgspec.structs import replace

from shardwright.converting.expand import with_variants
from shardwright.converting.parts import IdCounts, Numbering, make_numbering, make_part, part_key, with_record_ids
from shardwright.core.errors import UsageError
from shardwright.core.outcome import ROW
from shardwright.core.sample import Sample
from shardwright.core.values import LABEL
from shardwright.discovery.inputs import Inputs, without_frame
from shardwright.discovery.plan import Plan
from shardwright.features.base import TransformContext
from shardwright.images.image import Image
from shardwright.options.annotations import AnnotationOptions
from shardwright.options.build import BuildOptions
from shardwright.options.images import ImageOptions
from shardwright.options.labels import LabelOptions, SourceOptions
from shardwright.sources.given import has_table
from shardwright.sources.input_patterns import with_typed_patterns
from shardwright.storage import folder_at
from shardwright.storage.spool import Spool
from shardwright.transforms.base import Transform, call, call_flat, one, runs_here, s3_of
from shardwright.transforms.convert import count_ids
from shardwright.transforms.find import AssignLabels, FindFiles
from shardwright.transforms.origin import LabelClasses, Origin, State, label_classes, without_label_classes
from shardwright.transforms.picture import Picture, new_picture
from shardwright.transforms.shuffles import Group, Regroup, values_of
from shardwright.transforms.split import AssignSplits
from shardwright.transforms.upstream import Pictures, Trail, as_reject, pictures_and_rejects

# --format is among them because a few kinds of PNG are converted for some containers.
LOADING_OPTIONS = frozenset({*ImageOptions.declared(), "format"} - {"resize", "fit", "encoding", "quality"})
_FINDING_OPTIONS = frozenset(
    {*LabelOptions.declared(), *SourceOptions.declared(), *AnnotationOptions.declared()}
    | {"pair", "exclude", "seed", "max_rejects"}
)
_TAKEN_BY = {
    "ResizeImages": ("resize", "fit"),
    "TileImages": ("empty_tiles",),
    "AugmentImages": ("augment", "copies", "keep_original"),
    "EncodeImages": ("encoding", "quality"),
    "ToExamples": ("schema", "rename"),
    "WriteShards": ("shard_size", "num_shards", "shard_records", "compression", "overwrite"),
    "FindImages": tuple(_FINDING_OPTIONS),
}


def check_options(given: dict[str, Any], taken: frozenset[str], transform: str) -> None:
    for name in sorted(given.keys() - taken):
        if name not in BuildOptions.declared():
            BuildOptions.of({name: None})  # which says what was meant
        other = next((other for other, names in _TAKEN_BY.items() if name in names), "BuildDataset")
        raise UsageError(f"{transform} does not take {name!r}. That is an option of {other}.")


@dataclass(frozen=True)
class Finding:
    origin: Origin
    inputs: Inputs
    plan: Plan


class FindImages(Transform):
    """Finds, labels, splits and shuffles images as `build` does, from any of its inputs.

    It takes build's options for labels, annotations, pairs and splits. It also takes those of LoadImages, for inputs
    that are listed by them, such as videos, and hands them on. The result also unpacks as `pictures, rejects`.
    """

    def __init__(self, input: Any, **options: Any) -> None:
        super().__init__()
        check_options(options, _FINDING_OPTIONS | LOADING_OPTIONS, "FindImages")
        self._input, (self._flags, self._label_frame) = input, without_frame(options)

    def expand(self, begin: PBegin) -> Pictures:
        inputs, token = self._inputs(begin.pipeline), secrets.token_hex(8)
        options, find = inputs.options, FindFiles(inputs, 256 if runs_here(begin.pipeline) else 4096)
        images, plan = begin | "Start" >> beam.Impulse() | find | AssignLabels(inputs)
        images, plan = images | AssignSplits(inputs, plan)
        finding, numbering = plan | call(_describe_the_input, inputs, token), None
        if find.has_rows or inputs.source.has_own_labels:
            numbering = one(count_ids(images, one(plan), options) | call(_number_the_images))
        parts = images | "Shuffle" >> Regroup(part_key, one(plan), options.seed)
        trail = Trail(finding=finding, classes=plan | call(_list_the_classes))
        if self._flags.get("max_rejects") is not None:
            trail.max_rejects = options.max_rejects
        return pictures_and_rejects(parts, "Make pictures", call_flat(_pictures, one(finding), numbering), trail)

    def _inputs(self, pipeline: beam.Pipeline) -> Inputs:
        s3, spool = s3_of(pipeline), _spool(pipeline)
        options = BuildOptions.of(with_typed_patterns(self._flags, self._input, s3)).changed(has_later_steps=True)
        if not spool and (has_table(self._input) or self._label_frame is not None):
            raise UsageError("FindImages saves a table where all workers reach it. Name a folder with --temp_location.")
        return Inputs.at(self._input, None, options, s3, spool, spool.folder if spool else None, self._label_frame)


def _spool(pipeline: beam.Pipeline) -> Spool | None:
    """For what has to be unpacked before it is read. The folder is made only if there is any."""
    name = f"shardwright-{secrets.token_hex(8)}"
    if runs_here(pipeline):
        folder = folder_at(tempfile.gettempdir()).sub(name)
        atexit.register(shutil.rmtree, folder.url, ignore_errors=True)
        return Spool(folder)
    location = pipeline.options.view_as(GoogleCloudOptions).temp_location
    return Spool(folder_at(location, s3_of(pipeline)).sub(name)) if location else None


def _describe_the_input(plan: Plan, inputs: Inputs, token: str) -> Finding:
    profile = plan.profile
    origin = Origin(
        (token,),
        profile.applied(inputs.options),
        without_label_classes(plan.features),
        {LABEL: profile.labels.kind, **profile.partners},
        profile.targets.planned(profile.rules, {}, plan.counts.empty_cells),
    )
    return Finding(origin, inputs, plan)


def _list_the_classes(plan: Plan) -> LabelClasses:
    return label_classes(plan.features)


@dataclass(frozen=True)
class _Ids:
    numbering: Numbering
    span: int  # no two ids are this far apart


def _number_the_images(counts: IdCounts) -> _Ids:
    return _Ids(make_numbering(counts), max([0, *counts.highest]) - min([0, *counts.lowest]) + counts.records.total())


def _pictures(group: Group, finding: Finding, ids: _Ids | None) -> Iterator[Any]:
    part = make_part(group[0], values_of(group), finding.inputs.options.seed)
    yield from (as_reject(each) for each in part.rejects if not each.reason.is_wanted)
    for sample in with_record_ids(part, ids.numbering if ids else None).samples:
        rows = [((ROW, number),) if number else () for number in range(len(sample.values_by_row()))]
        for own in with_variants(sample, rows):  # under each_row, an image has a Picture for each
            yield _picture(own, finding, ids.span if ids else 0)


def _picture(sample: Sample, finding: Finding, id_step: int) -> Picture:
    origin, plan = finding.origin, finding.plan
    is_unlabelled = sample.split in plan.profile.unlabelled_splits
    context, labels = TransformContext(sample, origin.options, Image(), (0, 0)), {}
    if not is_unlabelled:
        for name, feature in plan.features.labels.items():
            labels[name] = feature.encode(sample.values[feature.source], context)
    path = finding.inputs.source.root.path(sample.name)
    state = State.of(origin, sample, path=path, file=sample.file, labels=labels)
    return new_picture(replace(state, is_unlabelled=is_unlabelled, id_step=id_step))
