"""What can be added with one class, or with one class and one line."""

import subprocess
import sys
from dataclasses import dataclass
from typing import ClassVar

import pytest

import shardwright
from shardwright import labels, sources
from shardwright.core.fields import Field
from shardwright.core.listing import File, LabelRow, RowOrigin
from shardwright.core.values import LABEL, Value
from shardwright.features.base import Target
from shardwright.labels.base import LabelReader
from shardwright.sources.base import Source
from shardwright.storage.selection import Selection
from tests import eager
from tests.helpers import ROOT, photo_bytes


class Angle(Value, frozen=True):
    kind: ClassVar[str] = "angle"
    degrees: float


class AngleFeature(Target, frozen=True, kw_only=True):
    kind: ClassVar[str] = Angle.kind

    @classmethod
    def planned(cls, name, kind, options, classes):
        return cls.under_own_keys({"image/angle": Field("float")}, source=name) if kind is Angle else None

    def encode(self, value, context):
        return {"image/angle": [value.degrees]}


@dataclass(frozen=True)
class Drawn(Source):
    @classmethod
    def recognise(cls, contents, options):
        return cls(Selection(contents.selection.root)) if contents.ending_in("drawn") else None

    def list(self, branch, *, to_the_bottom):
        return (File(f"{seed}.jpg", place=(seed,)) for seed in range(3))

    def read(self, files, options):
        return (photo_bytes(*file.place) for file in files)


@dataclass(frozen=True)
class Protractor(LabelReader):
    @classmethod
    def recognise(cls, search):
        return [cls()]

    def read(self, search):
        return (
            LabelRow(str(n), columns={LABEL: Angle(90.0 * n)}, origin=RowOrigin("protractor", n + 1, str(n)))
            for n in range(3)
        )


def test_new_kinds_need_no_other_change(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SOURCES", [Drawn, *sources.SOURCES])
    monkeypatch.setattr(labels, "READERS", [Protractor, *labels.READERS])
    (tmp_path / "three.drawn").touch()
    eager.build(tmp_path / "three.drawn", tmp_path / "out")
    found = {record["image"]: record["image/angle"] for record in shardwright.read(tmp_path / "out", decode=False)}
    assert found == {photo_bytes(seed): 90 * seed for seed in range(3)}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["halves", "container"])
def test_one_class_is_built_verified_read_and_extracted(name, tmp_path):
    done = subprocess.run([sys.executable, "-m", "tests.extensions", name, tmp_path], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
