import sqlite3
from contextlib import closing
from dataclasses import astuple
from threading import Event

import pytest

from lg_learning import EntityMemoryConfig, LearningMode, UserMemoryConfig
from lg_learning.testing import HashEmbeddings
from tests.support.internals import after_a_snapshot_is_built, all_rows, set_limit

pytestmark = pytest.mark.folder_only
QUERIES = ["What did Ida say of bees?", "Who works at Petrel?", "locker 7", "what do you know about me"]


def fill(machine, exchanges=20):
    for number in range(exchanges):
        messages = [
            {
                "role": "user",
                "name": "Ida",
                "content": f"Is locker {number} for my bees?",
                "id": f"m{number}",
            },
            {"role": "assistant", "content": f"Locker {number} holds the smoker.\nIt is dry."},
        ]
        machine.remember(messages, user_id="ann", thread_id=f"t{number // 5}", at="2025-03-04")
    machine.memories.add("Is allergic to sesame", user_id="ann")
    fact = machine.memories.add("Keeps zebrafish", user_id="ann", sources=["m7"])
    machine.flush()
    return fact


def answers(machine):
    found = [astuple(hit) for query in QUERIES for hit in machine.search(query, user_id="ann", limit=30)]
    return found, [machine.recall(query, user_id="ann").text for query in QUERIES]


def rows_loaded(machine):
    return machine.status().index["rows_loaded"]


@pytest.fixture
def from_rows(make_machine, storage):
    """The answers of a new machine, once the snapshots are gone."""

    def answer(**options):
        with closing(sqlite3.connect(storage / "learning.db")) as db, db:
            db.execute("DELETE FROM lg_snapshots")
        return answers(make_machine(**options))

    return answer


@pytest.mark.parametrize("exchanges", [20, 150])
def test_a_first_search_loads_no_rows_and_answers_the_same(make_machine, from_rows, exchanges):
    options = {"entity_memory": EntityMemoryConfig()}
    writer = make_machine(**options)
    writer.entities.add("Petrel", user_id="ann")
    fill(writer, exchanges)
    reader = make_machine(**options)
    found = answers(reader)
    assert rows_loaded(reader) == 0
    assert "sesame" in found[1][0] and "Petrel" in found[1][1]
    assert found == from_rows(**options)


def test_later_writes_are_applied_on_top_of_a_snapshot(machine, make_machine, from_rows):
    fact = fill(machine)
    reader = make_machine()
    reader.search("bees", user_id="ann")
    machine.memories.add("Ida has bees in locker 3", user_id="ann", sources=["m3"])
    machine.memories.delete(fact.id)
    machine.flush()
    assert answers(reader) == from_rows()
    assert rows_loaded(reader) < 10


def test_rows_added_since_a_snapshot_are_found(machine, make_machine):
    fill(machine)
    make_machine(record_only=True).memories.add("Plays the cello", user_id="ann", sources=["m3"])
    reader = make_machine()
    assert reader.search("cello", user_id="ann")[0].text == "Plays the cello"
    assert rows_loaded(reader) == 1


def test_a_fact_that_expires_after_the_snapshot_is_not_served(machine, make_machine, move_clock):
    machine.memories.add("Is in Lisbon", user_id="ann", until="2100-01-01")
    fill(machine)
    assert make_machine().search("Lisbon", user_id="ann")[0].text == "Is in Lisbon"
    move_clock(100 * 365 * 86400)
    assert "Is in Lisbon" not in [hit.text for hit in make_machine().search("Lisbon", user_id="ann")]


@pytest.mark.parametrize(
    "options",
    [{"user_memory": UserMemoryConfig(mode=LearningMode.AGENTIC)}, {"embeddings": HashEmbeddings(64)}],
)
def test_a_machine_with_other_settings_does_not_use_the_snapshot(machine, make_machine, from_rows, options):
    fill(machine)
    other = make_machine(record_only=True, **options)
    assert answers(other) == from_rows(record_only=True, **options)
    assert rows_loaded(other) >= 42


REMOVALS = {
    "delete": lambda machine, fact: machine.memories.delete(fact.id),
    "forget": lambda machine, _: machine.forget("ann"),
}


@pytest.mark.parametrize("remove", REMOVALS.values(), ids=REMOVALS)
def test_removed_text_leaves_the_snapshot_with_its_record(machine, make_machine, remove):
    fact = fill(machine)
    assert "zebrafish" in str(all_rows(machine)["lg_snapshots"][0].entries)
    remove(make_machine(record_only=True), fact)
    assert all_rows(machine)["lg_snapshots"] == []


def test_a_snapshot_of_rows_that_have_changed_meanwhile_is_not_saved(machine, make_machine, monkeypatch):
    other, built = make_machine(record_only=True), []
    after_a_snapshot_is_built(monkeypatch, lambda: built.append(other.forget("ann")))
    fill(machine)
    assert built
    assert all_rows(machine)["lg_snapshots"] == []


def test_the_worker_saves_a_snapshot_once_a_user_is_quiet(machine, monkeypatch):
    set_limit(monkeypatch, "snapshot_quiet_seconds", 0)
    after_a_snapshot_is_built(monkeypatch, (built := Event()).set)
    machine.remember([("user", f"Note number {n}.") for n in range(50)], user_id="ann")
    assert built.wait(60)


def test_a_small_history_gets_no_snapshot(machine):
    fill(machine, exchanges=3)
    assert all_rows(machine)["lg_snapshots"] == []
