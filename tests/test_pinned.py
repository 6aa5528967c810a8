import json

import pytest

from tests import eager
from tests.pinned import BUILDS, PINS, outcome


@pytest.mark.parametrize("name", BUILDS)
def test_the_records_are_those_of_the_last_release(name, tmp_path):
    assert outcome(name, tmp_path, eager.build) == json.loads(PINS.read_text())[name]
