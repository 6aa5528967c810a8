"""A runner may run two attempts of a step at once. One is held up at each of its calls to the storage in turn."""

import contextlib
import itertools
import pickle
import threading
from dataclasses import replace

import pytest

import shardwright
from shardwright import ShardwrightError
from shardwright.options.running import WriteOptions
from shardwright.storage import folder_at
from shardwright.storage.local import LocalFolder
from shardwright.storage.remote import RemoteFolder
from shardwright.transforms.tfrecord_sink import ShardSink
from shardwright.writing import commit
from shardwright.writing.claim import claim_output
from shardwright.writing.job import Job
from shardwright.writing.lease import Lease
from shardwright.writing.publish import cut_shards, describe_rows, move_files, publish, start_publishing
from shardwright.writing.rows import read_staged_rows, stage_rows
from shardwright.writing.shards import FinishedShards, stage_shard

CALLS = ["stat", "children", "open", "read", "create", "move", "delete", "delete_tree", "write_if_absent"]


class Race:
    """The twin stands still before its nth call until the rest of the job is done, or waits for the twin's lock."""

    def __init__(self, monkeypatch):
        self.twin = None
        for kind, name in [*itertools.product([LocalFolder, RemoteFolder], CALLS), (RemoteFolder, "delete_unchanged")]:
            monkeypatch.setattr(kind, name, self._holding(getattr(kind, name)))
        real = commit._try_to_lock
        monkeypatch.setattr(commit, "_try_to_lock", lambda file: real(file) or self.go_on.set())
        monkeypatch.setattr(commit, "concurrently", map)

    def _holding(self, real):
        def call(*arguments, **more):
            if threading.current_thread() is self.twin and next(self.calls) == self.nth:
                self.was_held = True
                self.stands.set()
                assert self.go_on.wait(120)
            return real(*arguments, **more)

        return call

    def start(self, nth, step):
        def run():
            try:
                self.outcome = step()
            except BaseException as error:
                self.outcome = error
            self.stands.set()

        self.nth, self.calls, self.was_held = nth, itertools.count(), False
        self.stands, self.go_on, self.twin = threading.Event(), threading.Event(), threading.Thread(target=run)
        self.twin.start()
        self.stands.wait()

    def finish(self):
        self.go_on.set()
        self.twin.join()
        if isinstance(self.outcome, BaseException):
            raise self.outcome
        return self.outcome


class Steps:
    def __init__(self, output, first):
        lease = Lease(output, f"job {first}", has_launcher=False)
        self.job = Job(output=output, options=WriteOptions.of({"num_shards": 1, "overwrite": True}), lease=lease)
        self.rows = [{"n": first + number} for number in range(4)]

    def claim(self):
        claim_output(replace(self.job, lease=pickle.loads(pickle.dumps(self.job.lease))))

    def convert(self):
        self.schema = stage_rows(
            {"train": self.rows, "test": self.rows[:2]},
            self.job,
            "run",
            ShardSink(self.job.output).write_encoded_record,
        )

    def cut(self):
        self.shards = list(cut_shards(read_staged_rows(self.job.staging), self.job))

    def shard(self):
        write = ShardSink(self.job.staging.folder, "none").write_shard
        self.written = FinishedShards([stage_shard(shard, self.job, write) for shard in self.shards])

    def publish(self):
        if self.job.output.is_remote:
            for task in start_publishing(self.written, self.job, describe_rows, self.schema):
                move_files(task, self.job)
        return publish(self.written, self.job, describe_rows, self.schema)

    def run(self, names):
        for name in names:
            getattr(self, name)()


ORDER = ["claim", "convert", "cut", "shard", "publish"]


def race_at_each_call(root, monkeypatch, step, old_first=100, to_the_end=False, stride=1):
    race, position = Race(monkeypatch), ORDER.index(step)
    for nth in itertools.count(0, stride):
        output = root.sub(str(nth))
        Steps(output, old_first).run(ORDER)
        steps = Steps(output, 0)
        steps.run(ORDER[:position])
        race.start(nth, getattr(steps, step))
        steps.run(ORDER[position:] if to_the_end else [step])
        # An attempt that outlives its job may fail: nobody waits for it.
        with contextlib.suppress(*[ShardwrightError] * to_the_end):
            race.finish()
        steps.run(() if to_the_end else ORDER[position + 1 :])
        assert list(shardwright.read(output.url, "train")) == steps.rows, nth
        assert list(shardwright.read(output.url, "test")) == steps.rows[:2], nth
        names = sorted(entry.name for entry in output.walk() if not (to_the_end and entry.name.startswith(".")))
        assert len(names) == 5, (nth, names)
        if not race.was_held:
            assert nth
            return


@pytest.mark.parametrize("step", ORDER)
@pytest.mark.slow_but_first
def test_each_step_beside_its_twin(out, monkeypatch, step):
    race_at_each_call(folder_at(out), monkeypatch, step)


@pytest.mark.parametrize("step", ORDER[:-1])
@pytest.mark.slow_but_first
def test_a_twin_that_outlives_the_job_harms_no_file_of_the_dataset(out, monkeypatch, step):
    race_at_each_call(folder_at(out), monkeypatch, step, to_the_end=True)


@pytest.mark.services
@pytest.mark.parametrize(("store", "old_first"), [("s3", 100), ("s3", 0), ("gcs", 100)], indirect=["store"])
@pytest.mark.thorough
def test_the_last_step_beside_its_twin_on_a_store(store, strict, monkeypatch, old_first):
    """From 0, the old dataset has the same bytes as the new, and so the same ETags."""
    strict.is_gcs = False  # no waiting out the limit on writes
    race_at_each_call(store, monkeypatch, "publish", old_first, stride=3)


def test_a_late_claim_spares_the_files_that_its_job_is_writing(out):
    steps = Steps(folder_at(out), 0)
    steps.claim()
    with steps.job.staging.folder.create("parts/a") as file:
        file.write(b"data")
        steps.claim()
    assert steps.job.staging.folder.read("parts/a") == b"data"
