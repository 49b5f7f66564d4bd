"""On Postgres, unrelated results are stored side by side, and related ones lose nothing."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from benchmarks.production import workload
from lg_learning import ExtractionConfig, StorageError
from lg_learning.runtime.concurrency import limit_database_timeout
from lg_learning.storage.locks import EVERYTHING
from lg_learning.testing import HashEmbeddings
from tests.lessons.runs import fails, record, seen_by, works
from tests.support import internals
from tests.support.database import connect, sql
from tests.support.waiting import eventually

FIX = [fails("find", "id must be upper case", id="ab1"), works("find", id="AB1")]

pytestmark = pytest.mark.usefixtures("postgres")


@pytest.fixture
def threads():
    with ThreadPoolExecutor(4) as pool:
        yield pool


@pytest.fixture
def stuck_worker(make_machine, monkeypatch, threads):
    """During the block, a worker is inside the transaction that stores a lesson of Ann's, at Acme."""

    @contextmanager
    def stuck():
        worker, inside, release = make_machine(record_only=True), Event(), Event()
        internals.before_the_rules_run(monkeypatch, worker, lambda: inside.set() or release.wait(120))
        record(worker, user="ann", tenant_id="acme", calls=FIX)
        flush = threads.submit(worker.flush)
        assert inside.wait(120)
        try:
            yield
        finally:
            release.set()
            flush.result()

    return stuck


@contextmanager
def any_transaction(storage):
    """During the block, another process holds the lock that every transaction shares."""
    with connect(storage) as other:
        other.exec_driver_sql(EVERYTHING._replace(shared=True).statement)
        yield


def someone_waits_for_a_lock(storage):
    return sql(storage, "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")


def test_other_tenants_lessons_and_other_users_facts_do_not_wait(make_machine, stuck_worker):
    with stuck_worker():
        machine = make_machine(model=workload.learner(), extraction=ExtractionConfig(quiet_seconds=0))
        machine.learnings.add("Be brief.", tenant_id="globex")
        other = record(machine, user="ann", tenant_id="globex", calls=FIX)
        machine.remember([("user", "I have a pet called Rex.")], user_id="bo", tenant_id="acme")
        machine.memories.add("Rows", user_id="cy", tenant_id="acme")
        record(machine, user="ann", tenant_id="acme", says="Thank you.")  # Nor does her own next run.
        machine.reward(1.0, trace_id=other.id)

        eventually(lambda: len(machine.learnings.list(user_id="ann", tenant_id="globex")) == 2)
        eventually(lambda: machine.memories.list(user_id="bo", tenant_id="acme"))
        assert not machine.learnings.list(tenant_id="acme")


@pytest.mark.parametrize("indexed_before", [False, True])
def test_a_process_that_starts_waits_for_nobody(make_machine, storage, indexed_before):
    earlier, machine = make_machine(record_only=True), make_machine(record_only=True)
    earlier.learnings.add("Be brief.")
    if indexed_before:
        earlier.flush()
    machine.learnings.add("Be kind.", tenant_id="acme")
    with any_transaction(storage):
        machine.register_agent("support", system_prompt="Help.")
        backlog = machine.flush(timeout=20)

        assert not someone_waits_for_a_lock(storage)
        assert (backlog.unindexed, backlog.index_failure) == (0, None)
        assert sql(storage, "SELECT 1 FROM lg_properties WHERE name = 'chroma'")


def test_a_change_of_embedder_waits_for_those_who_may_be_storing_old_vectors(make_machine, storage, threads):
    earlier = make_machine(record_only=True)
    earlier.learnings.add("Be brief.")
    earlier.flush()
    machine = make_machine(record_only=True, embeddings=HashEmbeddings(32))
    with any_transaction(storage):
        flush = threads.submit(machine.flush)
        eventually(lambda: someone_waits_for_a_lock(storage))

    assert flush.result().unindexed == 0
    assert sql(storage, "SELECT 1 FROM lg_properties WHERE value LIKE '%hash-32%'")


def test_a_call_that_gave_up_waiting_holds_up_nobody(machine, storage):
    machine.memories.add("Rows", user_id="ann")
    with any_transaction(storage):
        with limit_database_timeout(0), pytest.raises(StorageError):
            machine.forget("ann")

        eventually(lambda: not someone_waits_for_a_lock(storage), seconds=20)
        machine.memories.add("Swims", user_id="bo")

    assert len(machine.memories.list(user_id="ann")) == len(machine.memories.list(user_id="bo")) == 1


def test_votes_for_one_lesson_take_turns_and_both_count(make_machine, storage, stuck_worker):
    machine = make_machine()
    with stuck_worker():
        record(machine, user="bo", tenant_id="acme", calls=FIX)
        eventually(lambda: someone_waits_for_a_lock(storage))

    assert not machine.flush()
    assert len(machine.learnings.list(user_id="cy", tenant_id="acme")) == 1


def test_forget_waits_for_a_result_that_is_being_stored_and_erases_it(
    machine, storage, stuck_worker, threads
):
    with stuck_worker():
        erasure = threads.submit(machine.forget, "ann", tenant_id="acme")
        eventually(lambda: someone_waits_for_a_lock(storage))

    assert erasure.result().removed["learned_knowledge"] == 1
    rows = internals.all_rows(machine)
    assert not any(rows[table] for table in ("lg_records", "lg_votes", "lg_sightings", "lg_tool_counts"))


@pytest.mark.parametrize("user", ["ann", None])
def test_forgetting_a_tenant_waits_for_a_run_that_is_being_stored_and_erases_it(
    make_machine, storage, monkeypatch, threads, user
):
    app, admin, erasures = make_machine(record_only=True), make_machine(record_only=True), []
    record(admin, user="bo", tenant_id="acme")

    def forget():
        erasures.append(threads.submit(admin.forget, tenant_id="acme"))
        eventually(lambda: erasures[0].done() or someone_waits_for_a_lock(storage))

    internals.before_a_run_is_inserted(monkeypatch, app, forget)
    record(app, user=user, tenant_id="acme", says="I keep bees.")

    assert erasures[0].result().removed["traces"] == 2
    assert "bees" not in str(internals.all_rows(admin))


def test_a_worker_that_meets_a_locked_row_starts_again_and_counts_once(
    make_machine, storage, monkeypatch, threads
):
    machine, tries = make_machine(record_only=True), []
    record(machine, calls=FIX)
    machine.flush()
    record(machine, user="bo", calls=FIX)
    internals.before_the_rules_run(monkeypatch, machine, lambda: tries.append(1))
    with connect(storage) as other:
        other.exec_driver_sql("SELECT 1 FROM lg_tool_days FOR UPDATE")
        flush = threads.submit(machine.flush)
        eventually(lambda: len(tries) > 2)

    assert not flush.result()
    assert set(sql(storage, "SELECT calls, errors FROM lg_tool_days")) == {(4, 2)}
    assert len(seen_by(machine, "cy")) == 1


def test_workers_side_by_side_lose_no_evidence_and_a_cache_misses_no_change(make_machine, storage, threads):
    app, workers = make_machine(record_only=True), [make_machine(record_only=True) for _ in range(3)]
    for_all = app.learnings.add("Be brief.")
    for number in range(90):
        who = {"user": f"u{number % 5}", "tenant_id": f"t{number % 2}", "thread": f"t{number % 4}"}
        arm = "shown" if number % 3 else "withheld"
        record(app, **who, **{arm: [for_all]}, reward=0.9 if number % 3 else 0.5, calls=FIX[number % 7 > 1 :])

    def told(machine):
        return [machine.recall(user_id=f"u{n}", tenant_id=f"t{n % 2}", tools=["find"]).text for n in range(6)]

    flushes = [threads.submit(worker.flush) for worker in workers]
    while not all(flush.done() for flush in flushes):
        told(app)

    assert not app.flush()
    assert not any(worker.status().counters for worker in workers)
    assert told(app) == told(make_machine(record_only=True))
    assert all("upper case" in text for text in told(app))
    assert app.learnings.get(for_all.id).confidence > 0.5
    assert sql(storage, "SELECT COUNT(*) FROM lg_evidence WHERE lesson = :id", id=for_all.id) == [(90,)]
    running = internals.tallies(app)
    internals.recount(app)
    assert running == pytest.approx(internals.tallies(app))
