import itertools
import os
import time
from pathlib import Path

import pytest

from shardwright.core.listing import File
from shardwright.core.rejects import Reason
from shardwright.options.images import ImageOptions
from shardwright.sources.fetching import fetch_all
from shardwright.storage import folder_at
from tests.helpers import make_files


@pytest.mark.parametrize("seconds_per_read", [0.005, 0.00001])
def test_a_slow_disk_hears_of_each_file_before_it_is_read(tmp_path, monkeypatch, seconds_per_read):
    names, events = [f"{number}.jpg" for number in range(30)], []
    root = folder_at(make_files(tmp_path, {name: name for name in names}))
    files = [File(entry.name, entry.size, entry.stamp) for entry in map(root.stat, names)]
    real_open = os.open
    monkeypatch.setattr(time, "perf_counter", itertools.count(0, seconds_per_read).__next__)
    monkeypatch.setattr(os, "open", lambda path, *flags: (events.append(Path(path).name), real_open(path, *flags))[1])
    monkeypatch.setattr(os, "posix_fadvise", lambda *_: events.append(f"hint of {events.pop()}"), raising=False)
    assert [data.decode() for data in fetch_all(files, root, ImageOptions())] == names
    hints = [event for event in events if event.startswith("hint")]
    if seconds_per_read < 0.001:
        assert hints == []
        return
    assert hints == [f"hint of {name}" for name in names[2:]]
    assert all(events.index(f"hint of {name}") < events.index(names[at - 8]) for at, name in enumerate(names) if at > 8)


def test_a_file_over_the_limit_is_rejected_without_being_opened(tmp_path, monkeypatch):
    root, opened, real_open = folder_at(make_files(tmp_path, {"small": "x", "large": "x" * 101})), [], os.open
    files = [File(entry.name, entry.size, entry.stamp) for entry in map(root.stat, ["small", "small", "large"])]
    monkeypatch.setattr(os, "open", lambda path, *flags: (opened.append(Path(path).name), real_open(path, *flags))[1])
    *_, answer = fetch_all(files, root, ImageOptions(max_file_size=100))
    assert (answer.reason, set(opened)) == (Reason.FILE_TOO_LARGE, {"small"})
