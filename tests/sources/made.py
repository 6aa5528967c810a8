"""Makes packed inputs, and takes them as far as a build does before it converts, without Beam."""

import io
import tarfile
import tempfile
import warnings
import zipfile
from typing import NamedTuple

import numpy as np
from PIL import Image

from shardwright.core.rejects import Rejected
from shardwright.core.sample import Sample
from shardwright.discovery.inputs import opened_inputs, without_frame
from shardwright.features.columns import Scalar
from shardwright.options.build import BuildOptions
from shardwright.storage import folder_at
from tests import eager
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
        planned, plan = eager.labelled(inputs)
        samples = [each for each in planned if isinstance(each, Sample)]
        answers = list(inputs.source.read([each.file for each in samples], parsed))
    read = [(sample, data) for sample, data in zip(samples, answers, strict=True) if isinstance(data, bytes)]
    return Taken(
        {sample.name: (sample.split, sample.target.as_written()) for sample, _ in read},
        {sample.name: data for sample, data in read},
        {each.name: str(each.reason) for each in (*planned, *answers) if isinstance(each, Rejected)},
        plan.classes,
        plan.profile.warnings,
        plan.profile.seen.ignored.total(),
        {sample.name: sample for sample in samples},
    )


def kept(sample):
    return [value.value for value in sample.values.values() if isinstance(value, Scalar)]


class Frame:
    """As much of pandas as is used. Beam would import the real one in every test's process."""

    class Column(list):
        to_list = list.copy

    def __init__(self, **columns):
        self._cells = columns
        self.columns, self.shape = list(columns), (len(next(iter(columns.values()))), len(columns))

    def __getitem__(self, name):
        return self.Column(self._cells[name])
