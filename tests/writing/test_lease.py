import fcntl
import json
import os
import subprocess
import sys
import time

import pytest

from shardwright import ShardwrightError
from shardwright.storage import folder_at
from shardwright.writing import lease as lease_module
from shardwright.writing import machine
from shardwright.writing.lease import LEASE, Lease
from shardwright.writing.lock import held
from tests import servers


def test_a_lease_is_refused_while_its_holder_lives_and_fences_it_once_taken(out, monkeypatch):
    first, second = (Lease(folder_at(out), token, has_launcher=False) for token in ("first", "second"))
    first.acquire()
    monkeypatch.setattr(time, "sleep", lambda _: first.renew())
    with pytest.raises(ShardwrightError, match="Another build is writing"):
        second.acquire()
    first.check()
    monkeypatch.setattr(time, "sleep", lambda _: None)
    second.acquire()
    with pytest.raises(ShardwrightError, match="taken over"):
        first.check()
    first.release()
    second.check()


def test_a_beat_during_the_release_is_not_left_behind(out, monkeypatch):
    lease = Lease(folder := folder_at(out), "token", has_launcher=False)
    lease.acquire()
    delete = type(folder).delete_unchanged

    def beat_and_delete(*arguments):
        lease.renew()
        delete(*arguments)

    monkeypatch.setattr(type(folder), "delete_unchanged", beat_and_delete)
    lease.release()
    assert not list(out.iterdir())


@pytest.mark.slow
def test_a_build_on_another_client_of_the_same_share_is_refused(out, monkeypatch):
    """As on NFS, each client gets the folder's lock."""
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    monkeypatch.setattr(lease_module, "_BEAT_SECONDS", 0.01)
    with held(folder_at(out), is_local=True, waits=True) as first:
        monkeypatch.setattr("socket.gethostname", lambda: "another")
        monkeypatch.setattr(lease_module, "machine_names", lambda: ["another"])
        with pytest.raises(ShardwrightError, match="Another build is writing"), held(folder_at(out), True, True):
            pass
        first.check()
    assert not out.exists()


@pytest.mark.parametrize("is_local", [True, False])
@pytest.mark.parametrize("host", ["the same", "a new container"])
@pytest.mark.slow_but_first
def test_a_killed_launcher_on_this_machine_delays_nobody(out, monkeypatch, is_local, host):
    code = "import os, sys; from shardwright.storage import folder_at; from shardwright.writing.lock import held\n"
    subprocess.run([sys.executable, "-c", f"{code}with held(folder_at({str(out)!r}), {is_local}, True): os._exit(0)"])
    assert (out / LEASE).exists()
    if host != "the same":
        monkeypatch.setattr("socket.gethostname", lambda: host)
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("it waited"))
    with held(folder_at(out), is_local=True, waits=True) as lease:
        assert json.loads((out / LEASE).read_text())["token"] == lease.token


def test_without_proc_a_dead_process_is_still_known(monkeypatch):
    monkeypatch.setattr(machine, "_birth", lambda _: "")
    (child := subprocess.Popen(["true"])).wait()
    assert machine.is_running(machine.this_process()) is None
    assert machine.is_running(machine.this_process().replace(str(os.getpid()), str(child.pid), 1)) is False


def test_a_slow_beat_is_not_followed_at_once_by_the_next(out, monkeypatch):
    (lease := Lease(folder_at(out), "job", has_launcher=False)).acquire()
    beats = []
    monkeypatch.setattr(time, "monotonic", lambda: 60.0 * len(beats))
    monkeypatch.setattr(lease, "_beat", beats.append)
    lease.renew()
    lease.renew()
    assert len(beats) == 1


def test_the_heart_beats_while_a_step_waits(out, monkeypatch):
    monkeypatch.setattr(lease_module, "_BEAT_SECONDS", 0.01)
    (lease := Lease(folder_at(out), "job")).acquire()
    with lease.beating():
        for _ in range(2):
            before = lease._signs_of_life()
            assert servers.eventually(lambda before=before: (lease._signs_of_life() - before).pop())


@pytest.mark.parametrize("has_it", [True, False])
def test_macos_is_asked_to_empty_the_drives_cache(out, monkeypatch, has_it):
    def control(descriptor, command):
        calls.append(command)
        if not has_it:
            raise OSError

    calls = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    folder_at(out).write("file", b"data", durable=True)
    assert calls == ([51] if has_it else [51, "fsync"]) * 2  # the file, and its folder
