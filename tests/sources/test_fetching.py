import pytest

from shardwright.model.items import Item
from shardwright.model.options.images import ImageOptions
from shardwright.sources import fetching
from shardwright.storage import folder_at
from shardwright.storage.local import LocalFolder
from tests.helpers import make_files


@pytest.mark.parametrize("count", [1, 2, 3, 9, 10, 30])
@pytest.mark.parametrize("is_cold", [True, False])
def test_a_slow_disk_hears_once_of_each_coming_file(tmp_path, monkeypatch, count, is_cold):
    names, expected = list(map(str, range(count))), []
    root = folder_at(make_files(tmp_path, {name: name for name in names}))
    monkeypatch.setattr(fetching, "_CACHED_SECONDS", -1 if is_cold else 1000)
    monkeypatch.setattr(LocalFolder, "expect", lambda _, name: expected.append(name))
    items = [Item(*root.stat(name)[:3]) for name in names]
    assert [data.decode() for _, data in fetching.fetch_all(items, root, ImageOptions())] == names
    assert expected == names[2:] * is_cold
