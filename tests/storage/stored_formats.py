"""Writes the stored fixture of the current format: a database, its export, and what they hold.

python -m tests.storage.stored_formats

Run it once for each format version, before the release that brings it in. Never rewrite a released one.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from benchmarks.production import workload
from lg_learning import ExtractionConfig
from lg_learning.storage.sql.migrations import format_version
from lg_learning.storage.sql.schema import metadata
from lg_learning.testing import HashEmbeddings, ScriptedModel

HERE = Path(__file__).parent


def open_machine(storage, **options):
    return workload.make_machine({"storage": storage}, embeddings=HashEmbeddings(size=32), **options)


def contents(machine):
    """What the public API shows, without the ids of records, which an import may change."""

    def of_trace(trace):
        calls = [[call.name, call.input, call.output, call.error] for call in trace.tool_calls]
        said = [message.text for message in trace.messages]
        return [trace.id, trace.user_id, trace.thread_id, trace.status, trace.reward, said, calls]

    def of_record(store, record):
        versions = [version.text for version in store.history(record.id)]
        confidence = record.confidence and round(record.confidence, 6)
        return [record.text, record.status, record.user_id, list(record.sources), confidence, versions]

    found = {"traces": [of_trace(trace) for trace in machine.traces.list()]}
    for name, store in machine.stores.items():
        found[name] = [of_record(store, record) for record in store.list(status="all")]
    return {name: sorted(rows, key=json.dumps) for name, rows in found.items()}


def _learn_everything(machine):
    agent = workload.make_agent(machine)
    for user, number in [(1, 0), (2, 30), (3, 10), (1, 3), (4, 6)]:
        given, config = workload.request(user, number)
        agent.invoke(given, config)
        machine.flush()
        machine.reward(0.9, trace_id=str(config["run_id"]), reason="Solved")
    machine.forget(user_id="u4")
    machine.register_agent("billing", "You answer questions about invoices.")
    machine.profile.add(name="Annika 王", user_id="u1")
    machine.sessions.add("Looking for a vet in Leeds.", user_id="u1", thread_id="t")
    machine.entities.add(name="Halvorsen Marine", user_id="u1")
    machine.memories.update(machine.memories.add("Lives in Ghent", user_id="u1").id, "Lives in Porto")
    machine.memories.add("Is in Oslo", user_id="u1", until="2999-01-01")
    machine.memories.delete(machine.memories.add("Is getting divorced", user_id="u1").id)
    machine.learnings.add("Check the currency before a refund.")
    machine.learnings.reject(next(lesson.id for lesson in machine.learnings.list() if not lesson.shared))
    machine.learn(scope="user", scope_id="u2", agent="default", allow_personal=True)
    assert not machine.flush()


def _leave_work_behind(folder):
    """A trace that failed, one that is paused, and one that waits."""
    once = ExtractionConfig(max_calls=1)
    with open_machine(folder, model=ScriptedModel(RuntimeError("429")), extraction=once) as failing:
        failing.remember([{"role": "user", "content": "I have a pet called Rex5n1"}], user_id="u5")
        assert failing.flush().failed == 1
    with open_machine(folder, record_only=True) as recorder:
        builder = (
            StateGraph(MessagesState).add_node("ask", lambda _: interrupt("Sure?")).add_edge(START, "ask")
        )
        recorder.wrap(builder.compile(InMemorySaver())).invoke(*workload.request(6, 1))
        recorder.remember([{"role": "user", "content": "I have a pet called Rex7n1"}], user_id="u7")


def main():
    target = HERE / f"format_{format_version()}"
    target.mkdir(exist_ok=True)
    for old in target.iterdir():
        old.unlink()
    with TemporaryDirectory() as folder:
        with open_machine(folder) as machine:
            _learn_everything(machine)
        _leave_work_behind(folder)
        with open_machine(folder, record_only=True) as machine:
            machine.export(target / "export.jsonl")
            (target / "contents.json").write_text(json.dumps(contents(machine), indent=1) + "\n")
        with closing(sqlite3.connect(Path(folder, "learning.db"))) as db:
            empty = [name for name in metadata.tables if not db.execute(f"SELECT 1 FROM {name}").fetchone()]
            assert not empty, f"Give these tables a row: {empty}"
            db.execute("VACUUM INTO ?", [str(target / "learning.db")])
    with closing(sqlite3.connect(target / "learning.db")) as db:
        db.execute("PRAGMA journal_mode=WAL")


if __name__ == "__main__":
    main()
