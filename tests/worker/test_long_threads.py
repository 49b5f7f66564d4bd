"""Learning from long threads and long runs. The tests count work and order it; benchmarks time it."""

import re
from collections import Counter
from threading import Thread

import pytest

from lg_learning.testing import ScriptedModel
from tests.lessons.runs import converse, fails, record, seen_by, turn, works
from tests.support import internals
from tests.support.waiting import eventually

OVERRIDE = (
    fails("sql", "The table is protected.", query="DELETE FROM drafts"),
    works("sql", query="DELETE FROM drafts", force=True),
)
MANY_TABLES = [works("sql", query=f"SELECT id, total FROM sales_{number}") for number in range(20)]


def report(number):
    query = f"SELECT id, total FROM sales WHERE day > {number}"
    return fails("sql", "no such column: totl", query=query.replace("total", "totl")), works(
        "sql", query=query
    )


def lessons_of(machine):
    return sorted((each.text, each.status, each.shared) for each in machine.learnings.list(limit=None))


def test_a_late_turn_takes_no_more_work_than_an_early_one(make_machine, monkeypatch):
    machine = make_machine(model=ScriptedModel({}), record_only=True)
    done, work = internals.watch_slow_work(monkeypatch, machine), []
    converse(machine, "ann", *OVERRIDE, thread="t")
    for number in range(24):
        machine.remember(turn(*report(number)), user_id="ann", thread_id="t")
        done.clear()
        assert not machine.flush()
        work.append(Counter(name for name, _ in done))

    # A failure is compared with the 10 calls after it, so from then on nothing grows.
    assert work[23] == work[11]
    assert work[23]["parse a query"] == 4  # Each of two, for its names and for the fix.
    assert work[23]["read a retry"] == 1
    assert work[23]["parse a trace"] <= 2


def test_each_query_of_a_long_run_is_parsed_once(make_machine, monkeypatch):
    machine = make_machine(record_only=True)
    machine.remember(turn(*MANY_TABLES), user_id="ann", thread_id="t")
    done = internals.watch_slow_work(monkeypatch, machine)

    assert not machine.flush()
    assert done.count(("parse a query", False)) == len(MANY_TABLES)


def test_the_same_is_learned_with_no_room_to_keep_traces(make_machine, monkeypatch):
    def learned(project):
        machine = make_machine(project=project, record_only=True)
        for steps in (
            report(0)[:1],
            report(0)[1:],
            OVERRIDE,
            report(1),
            [works("sql", query="SELECT a FROM b")],
        ):
            converse(machine, "ann", *steps, thread="t", says="Report on sales by day.")
        return lessons_of(machine), bool(internals.cached_traces(machine))

    lessons, kept = learned("roomy")
    internals.set_limit(monkeypatch, "trace_cache_bytes", 1)

    assert kept and any("`totl` does not exist" in text for text, *_ in lessons)
    assert learned("cramped") == (lessons, False)


def test_nothing_slow_is_done_inside_a_transaction(make_machine, monkeypatch):
    rule = "Check the sales table with sql before you report a total."

    def learner(request):
        if "First, diagnose" in request.text:
            return {"learned_knowledge": [{"text": rule}]}
        return {"scores": [{"run": 1, "reason": "Fine.", "corrected": False, "score": 0.6}]}

    internals.set_limit(monkeypatch, "trace_cache_bytes", 1)
    machine = make_machine(model=ScriptedModel(learner), record_only=True)
    done = internals.watch_slow_work(monkeypatch, machine)
    for user in ("ann", "bo", "cy"):
        for step in report(0):  # The retry comes a turn later.
            record(machine, user=user, thread="t", calls=[step], says="Report the total of sales.")
            assert not machine.flush()
        record(machine, user=user, thread="t", calls=report(1), shown=machine.learnings.list(user_id=user))
        assert not machine.flush()
        machine.reward(0.1, user_id=user, thread_id="t")
        assert not machine.flush()

    assert rule in seen_by(machine, "dee")
    assert len({name for name, _ in done}) == 6
    assert not [name for name, inside in done if inside]


@pytest.mark.parametrize("deleted", ["its own request", "an earlier turn"])
def test_a_turn_that_is_deleted_while_the_sources_think_gives_no_example(make_machine, monkeypatch, deleted):
    machine = make_machine(record_only=True)
    converse(machine, "ann", thread="t", says="My ward is Pelican.")
    machine.remember(turn(report(0)[1], says="Sum the Heron clinic sales."), user_id="ann", thread_id="t")
    word = "Heron" if deleted == "its own request" else "Pelican"
    turns = [each for each in machine.search(word, user_id="ann") if word in each.text]
    assert turns

    def delete():
        while turns:
            machine.memories.delete(turns.pop().id, user_id="ann")

    internals.before_results_are_stored(monkeypatch, machine, delete)

    assert not machine.flush()
    assert [each.origin for each in machine.learnings.list()] == ["working_names"]


def test_a_user_who_is_forgotten_between_a_runs_transactions_leaves_nothing(make_machine, monkeypatch):
    machine, stored = make_machine(record_only=True), []

    def forget():
        stored.append(machine.learnings.count())
        machine.forget("ann")

    internals.between_a_runs_transactions(monkeypatch, machine, forget)
    converse(machine, "ann", *MANY_TABLES)

    assert 0 < stored[0] < len(MANY_TABLES)
    assert not re.search(r"sales_|\bann\b", str(internals.all_rows(machine)))
    assert not internals.cached_traces(machine)


@pytest.mark.parametrize("change", ["forgotten", "moved"])
def test_a_user_who_leaves_while_a_baseline_is_read_is_not_part_of_it(make_machine, monkeypatch, change):
    machine, other = make_machine(record_only=True), make_machine(record_only=True)
    runs = {user: record(machine, user=user, calls=[works("find", id="AB1")]) for user in ("ann", "bo")}
    lesson = machine.learnings.add("Write ids in upper case.", tool="find")
    assert not machine.flush()

    def leave():
        return other.forget("ann") if change == "forgotten" else other.move_users(["ann"], tenant_id="acme")

    internals.after_a_baseline_is_read(monkeypatch, leave)
    runs["cy"] = record(machine, user="cy", calls=[works("find", id="AB1")], shown=[lesson])

    assert not machine.flush()
    entered = {row.owner for row in internals.all_rows(machine)["lg_evidence"]}
    assert runs["ann"].scope.owner not in entered
    assert entered >= {runs["bo"].scope.owner, runs["cy"].scope.owner}


@pytest.mark.parametrize(("erase", "argument"), [("forget", "ann"), ("prune", "0h")])
def test_a_worker_drops_the_traces_that_another_process_erases(make_machine, erase, argument):
    worker = make_machine()
    converse(worker, "ann", *report(0), thread="t")
    assert internals.cached_traces(worker)

    getattr(make_machine(), erase)(argument)

    eventually(lambda: not internals.cached_traces(worker))


def test_a_run_that_breaks_off_between_its_transactions_is_learned_once(make_machine, monkeypatch):
    whole, broken = (make_machine(project=name, record_only=True) for name in ("whole", "broken"))
    converse(whole, "ann", *report(0), *MANY_TABLES)
    with monkeypatch.context() as patch:
        internals.between_a_runs_transactions(patch, broken, lambda: 1 / 0)
        broken.remember(turn(*report(0), *MANY_TABLES), user_id="ann", thread_id="t")
        assert broken.flush().failed == 1
    assert 0 < broken.learnings.count() < whole.learnings.count()

    broken.retry_failed()

    assert not broken.flush()
    assert lessons_of(broken) == lessons_of(whole)
    rows = internals.all_rows(broken)
    for table in ("lg_votes", "lg_sightings", "lg_records", "lg_tool_counts"):
        counts = Counter(row.project for row in rows[table])
        assert counts["broken"] == counts["whole"]


def test_a_writer_that_waits_goes_before_the_one_that_just_wrote():
    lock, order = internals.FairLock(), []

    def write(name):
        assert lock.acquire(timeout=60)
        order.append(name)
        lock.release()

    assert lock.acquire(timeout=60)
    (run := Thread(target=write, args=("run",))).start()
    eventually(lock._next.locked)
    lock.release()
    write("learner")
    run.join()

    assert order == ["run", "learner"]
