"""When a folder's commits are forced to the disk. No power is cut: the tests watch `fsync`."""

import os
import threading

import pytest

from lg_learning import StorageError

pytestmark = pytest.mark.folder_only


@pytest.fixture
def syncs(storage, monkeypatch):
    """The thread of each sync of the write-ahead log, and an event that a sync sets."""
    threads, synced = [], threading.Event()

    def fsync(descriptor):
        if os.path.samestat(os.fstat(descriptor), (storage / "learning.db-wal").stat()):
            threads.append(threading.current_thread())
            synced.set()

    monkeypatch.setattr(os, "fsync", fsync)
    return threads, synced


def run(machine):
    with machine.task(user_id="ann") as task:
        task.input("I keep bees.")
    return task.id


def test_a_direct_call_returns_only_once_its_change_is_on_the_disk(make_machine, syncs):
    machine, (threads, _) = make_machine(record_only=True), syncs
    trace_id, fact = run(machine), machine.memories.add("Rows", user_id="ann")
    for call in (
        lambda: machine.learnings.add("Be brief."),
        lambda: machine.memories.delete(fact),
        lambda: machine.reward(1, trace_id=trace_id),
        lambda: machine.forget("ann"),
    ):
        threads.clear()
        call()
        assert threading.current_thread() in threads


def test_a_run_leaves_the_sync_to_the_worker(machine, syncs):
    threads, synced = syncs
    run(machine)
    assert synced.wait(60) and threading.current_thread() not in threads


def test_closing_syncs_what_runs_wrote(make_machine, syncs):
    run(machine := make_machine(record_only=True))
    assert not syncs[0]
    machine.close()
    assert syncs[0]


def test_a_direct_call_raises_if_the_disk_fails(make_machine, monkeypatch):
    def fail(_):
        raise OSError("Input/output error")

    machine = make_machine(record_only=True)
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="Input/output"):
        patch.setattr(os, "fsync", fail)
        machine.learnings.add("Be brief.")
