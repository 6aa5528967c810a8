"""The limits at their real sizes, which take minutes: python -m pytest -s tests/demonstrations.py"""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import shardwright
from shardwright.options.running import WriteOptions
from shardwright.transforms.tfrecord_sink import ShardSink
from shardwright.writing.claim import claim_output
from shardwright.writing.job import Job
from shardwright.writing.lease import Lease
from shardwright.writing.publish import cut_shards, describe_rows, publish
from shardwright.writing.shards import FinishedShards, stage_shard
from tests.helpers import make_files, run, saved


@pytest.mark.parametrize("store", ["gcs"], indirect=True)
def test_two_hundred_workers(store, strict):
    """Each is a thread with its own copy of the job, as a cluster's worker has."""
    job = Job(output=store, options=WriteOptions.of({"num_shards": 200}), lease=Lease(store, "job"))
    claim_output(job)
    copies, started = [pickle.loads(pickle.dumps(job)) for _ in range(200)], time.monotonic()

    def convert(number, job):
        with job.staging.new_part(str(number), ShardSink(store).write_encoded_record) as part:
            for row in range(12):
                job.renew_lease()
                part.append(shardwright.to_example({"n": 1000 + number * 12 + row}))
                time.sleep(1)
        return part.notes.size("train", number, str(number))

    def write(shard, job):
        return stage_shard(shard, job, ShardSink(job.staging.folder, "none").write_shard)

    with ThreadPoolExecutor(200) as pool:
        parts = list(pool.map(convert, range(200), copies))
        written = FinishedShards(list(pool.map(write, cut_shards(parts, job), copies)))
    assert publish(written, job, describe_rows, {}).written == 2400 and not strict.too_fast
    print(f"{strict.writes.total()} writes to {len(strict.writes)} objects in {time.monotonic() - started:.0f} s")


def test_a_link_of_one_megabyte_a_second(store, strict, tmp_path):
    """The shard takes longer to send than the clients' timeouts, and than the build waits for a sign of life."""
    noise = (np.random.default_rng(n).integers(0, 256, (1000, 1000, 3), np.uint8) for n in range(24))
    files = {f"{n % 2}/{n}.png": saved(Image.fromarray(each), "PNG", compress_level=0) for n, each in enumerate(noise)}
    source, started = make_files(tmp_path / "in", files), time.monotonic()
    strict.uplink = 1_000_000
    done = run("build", source, store.url, "--num-shards=1", "--stall-timeout=30", "--workers=2")
    assert done.returncode == 0, done.stderr
    size = store.stat("train-00000-of-00001.tfrecord").size
    print(f"{store.url[:2]}: a shard of {size / 1e6:.0f} MB in {time.monotonic() - started:.0f} s")
