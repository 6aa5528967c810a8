import pytest

from tests.eager import build


@pytest.fixture(scope="session")
def dataset(pets, tmp_path_factory):
    """Tests must not change it."""
    output = tmp_path_factory.mktemp("existing") / "pets [1]"
    build(pets, output, split="train=0.8,test=0.2", num_shards=3, classes="dog,cat,bird")
    return output
