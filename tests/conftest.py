import os
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from shardwright.storage import folder_at
from shardwright.storage.s3 import _client as s3_client
from tests import proxy, servers
from tests.helpers import make_files, photo_bytes
from tests.pasting import paste_every_way_on  # noqa: F401

# No library may go looking for credentials or updates.
os.environ.update(NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true", TF_CPP_MIN_LOG_LEVEL="3")
# The environment is installed without bytecode. If none may be kept, each process that a test starts compiles Beam.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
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
    """Public test files, which are not ours to ship; see docs/development.md."""
    return Path(os.environ["SHARDWRIGHT_CORPUS"])


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture(scope="session")
def gcs_port(tmp_path_factory):
    with servers.fake_gcs(tmp_path_factory.mktemp("gcs")) as port:
        yield port


@pytest.fixture
def s3(s3_port, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{s3_port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", servers.KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", servers.SECRET)
    return folder_at(f"s3://data/{uuid.uuid4()} [é]")


@pytest.fixture
def gcs(gcs_port, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{gcs_port}")
    return folder_at(f"gs://data/{uuid.uuid4()} [é]")


@pytest.fixture(params=["s3", "gcs"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def strict(store, request, monkeypatch):
    """Puts the real service's limits in front of `store`."""
    kind = "gcs" if store.url.startswith("gs:") else "s3"
    with proxy.serving(limits := proxy.Limits(request.getfixturevalue(f"{kind}_port"), is_gcs=kind == "gcs")) as port:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST" if kind == "gcs" else "AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        s3_client.cache_clear()
        yield limits
    s3_client.cache_clear()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    seen = set()
    for item in items:
        if {"s3_port", "gcs_port", "store", "corpus"} & set(item.fixturenames):
            item.add_marker("services")  # the quick tests need only Python
        if item.get_closest_marker("slow_but_first") and item.function in seen:
            item.add_marker("slow")
        seen.add(item.function)
    # The longest files start first, or the run would end with one process at work.
    items.sort(key=lambda item: item.path.name not in ("test_flink.py", "test_stores.py", "test_wheels.py"))
