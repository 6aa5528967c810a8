"""The files beside the shards that other programs read."""

from tests import eager
from tests.helpers import make_files


def test_an_unused_id_has_a_name_of_its_own(tmp_path, out):
    eager.build(make_files(tmp_path / "in", [f"{n % 3}/{n}.jpg" for n in range(6)]), out, first_id=1)
    assert (out / "label.labels.txt").read_text().splitlines() == ["(unused id 0)", "0", "1", "2"]
