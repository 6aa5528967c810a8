"""Makes packed inputs, and takes them as far as a build does before it converts, without Beam."""

import io
import tarfile
import tempfile
import warnings
import zipfile
from typing import NamedTuple

import numpy as np
from PIL import Image

from shardwright.labels import matching
from shardwright.model.options.build import BuildOptions
from shardwright.model.rejects import Rejected
from shardwright.stages import listing
from shardwright.stages.inputs import opened_inputs, without_frame
from shardwright.stages.labelling import assign_labels, set_aside
from shardwright.stages.listing_counts import ListingCounts
from shardwright.stages.plan import ClassCounts, make_plan
from shardwright.stages.survey import conclude
from shardwright.storage import folder_at
from tests.helpers import photo_bytes


def photos(*names):
    return {name: photo_bytes(number, 16, 12) for number, name in enumerate(names)}


def _pairs(files):
    pairs = files.items() if isinstance(files, dict) else files
    return [(name, data.encode() if isinstance(data, str) else data) for name, data in pairs]


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive, warnings.catch_warnings(action="ignore"):
        for name, data in _pairs(files):
            archive.writestr(name, data)
    return file.getvalue()


def tarred(files, compression="", format=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=f"w:{compression}", format=format) as archive:
        for name, data in _pairs(files):
            member = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


class Taken(NamedTuple):
    labels: dict  # name -> (split, label)
    data: dict
    rejects: dict  # name -> reason
    classes: dict
    warnings: list
    ignored: int
    samples: dict

    def pixels(self, name):
        return np.asarray(Image.open(io.BytesIO(self.data[name])))


def take(value, output=None, **options):
    options, frame = without_frame(options)
    parsed = BuildOptions.of(options)
    with (
        tempfile.TemporaryDirectory() as scratch,
        opened_inputs(value, frame, folder_at(output or scratch), parsed, (), True, False) as inputs,
    ):
        inputs.check()
        tasks = [each for task in listing.list_top(b"", inputs) for each in listing.list_branches(task, inputs)]
        found = [item for task in tasks for batch in listing.list_rest(task, inputs) for item in batch]
        if inputs.may_have_rows():
            found = list(set_aside(listing.match_rest(list(matching.match_paths(found)), inputs)))
        survey = conclude(ListingCounts.of(found), inputs.source, parsed, inputs.classes())
        planned = list(assign_labels(found, survey, parsed))
        plan = make_plan(ClassCounts.of(planned), survey, parsed)
        samples = [each for each in planned if not isinstance(each, Rejected)]
        answers = list(inputs.source.read([each.file for each in samples], parsed))
    read = [(sample, data) for sample, data in zip(samples, answers, strict=True) if isinstance(data, bytes)]
    return Taken(
        {sample.name: (sample.split, sample.target.as_written()) for sample, _ in read},
        {sample.name: data for sample, data in read},
        {each.name: str(each.reason) for each in (*planned, *answers) if isinstance(each, Rejected)},
        plan.classes,
        survey.warnings,
        survey.seen.ignored.total(),
        {sample.name: sample for sample in samples},
    )
