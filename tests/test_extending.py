"""A kind of label, a source and a label format each take one class and one line."""

from dataclasses import dataclass
from typing import ClassVar

from shardwright import labels, sources, targets
from shardwright.labels.base import LabelReader
from shardwright.model.found import File, LabelRow, RowOrigin
from shardwright.model.schema import Feature
from shardwright.model.target import Target
from shardwright.sources.base import Source
from shardwright.storage.selection import Selection
from tests.dry import Dry
from tests.helpers import photo_bytes


class Angle(Target, frozen=True):
    kind: ClassVar[str] = "angle"
    degrees: float

    @classmethod
    def features(cls, options):
        return {"image/angle": Feature("float")}

    def values(self, class_ids):
        return {"image/angle": [self.degrees]}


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
        return (LabelRow(str(n), Angle(90.0 * n), origin=RowOrigin("protractor", n + 1, str(n))) for n in range(3))


def test_new_kinds_need_no_other_change(tmp_path, monkeypatch):
    monkeypatch.setitem(targets.TARGETS, Angle.kind, Angle)
    monkeypatch.setattr(sources, "SOURCES", [Drawn, *sources.SOURCES])
    monkeypatch.setattr(labels, "READERS", [Protractor, *labels.READERS])
    (tmp_path / "three.drawn").touch()
    values = Dry(tmp_path / "three.drawn").record("2.jpg").values
    assert (values["image"], values["image/angle"]) == ([photo_bytes(2)], [180])
