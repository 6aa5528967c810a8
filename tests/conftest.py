import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.helpers import make_files, photo_bytes

# No library may go looking for credentials or updates.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", TF_CPP_MIN_LOG_LEVEL="3")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="session")
def pets(tmp_path_factory):
    """Sixty JPEGs of several sizes in three class folders. Tests must not change them."""
    files = {
        f"{name}/{number}.jpg": photo_bytes(100 * position + number, 40 + number, 36)
        for position, name in enumerate(["bird", "cat", "dog"])
        for number in range(20)
    }
    return make_files(tmp_path_factory.mktemp("pets"), files)


@pytest.fixture(scope="session")
def corpus():
    if "SHARDWRIGHT_CORPUS" not in os.environ:
        pytest.skip("set SHARDWRIGHT_CORPUS to a folder of public test files; see docs/development.md")
    return Path(os.environ["SHARDWRIGHT_CORPUS"])
