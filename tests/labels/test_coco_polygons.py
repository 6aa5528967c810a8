"""COCO's polygons pass the JSON parser as text, unless they span lines or blocks. That must change nothing."""

import json

import pytest

from tests.coco import coco_export
from tests.eager import build
from tests.helpers import records


@pytest.mark.parametrize("options", [{"targets": "instances"}, {"targets": "boxes"}])
def test_every_spelling_gives_the_same_records(tmp_path, options):
    file = coco_export(tmp_path / "in", 3) / "train/_annotations.coco.json"
    document = json.loads(file.read_text())
    first, second, third = document["annotations"]
    first["segmentation"] = [[1e-05, 8, 32.25, 9, 20, 26], [-0.5, 30, 9, 30, 9, 35]]
    points = [(round(5 + n / 900, 3), 8 + n % 20) for n in range(20_000)]
    second["segmentation"] = [[number for point in points for number in point]]  # longer than a block
    del third["bbox"]
    third["note"] = 'was "segmentation": [[1, 2]]'
    found = []
    for spelling in ({"indent": 1}, {}, {"separators": (",", ":")}):
        file.write_text(json.dumps(document, **spelling))
        out = tmp_path / str(len(found))
        assert build(tmp_path / "in", out, **options).annotations["written"] == 3
        found.append(records(out))
    assert found[0] == found[1] == found[2]
