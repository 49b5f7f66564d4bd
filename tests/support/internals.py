"""The one way into the package's insides, for tests that the public API cannot express.

When a module moves or a part is renamed, only this file follows it. Names load on first use, so one that is
out of date fails only the tests that use it.
"""

import threading
from contextlib import contextmanager
from pkgutil import resolve_name

from sqlalchemy import MetaData

_HOMES = {
    # Values
    "Listing": "display.notebook:Listing",
    "Message": "types:Message",
    "ModelCall": "types:ModelCall",
    "ToolCall": "types:ToolCall",
    # Storage and stores
    "migrations": "storage.migrations",
    "connection_with_timeout": "storage.psycopg_internals:connection_with_timeout",
    "declared_validators": "stores.validation:declared_validators",
    "upsert": "stores.upsert",
    "FairLock": "runtime.concurrency:FairLock",
    "Put": "stores.upsert:Put",
    "Revise": "stores.upsert:Revise",
    "ENTITY_MEMORY": "stores.definitions:ENTITY_MEMORY",
    "USER_MEMORY": "stores.definitions:USER_MEMORY",
    # Search
    "LocalEmbeddings": "retrieval.vectors:LocalEmbeddings",
    "CUT": "text.excerpts:CUT",
    "excerpt": "text.excerpts:excerpt",
    "cues": "text.flags",
    "sentences": "text.tokens:sentences",
    "terms": "text.tokens:terms",
    # Extraction
    "checks": "extraction.grounding",
    # Lessons
    "LessonProposal": "lessons.sources.base:LessonProposal",
    "LessonSource": "lessons.sources.base:LessonSource",
    "Part": "lessons.sources.base:Part",
    "Withdrawal": "lessons.sources.base:Withdrawal",
    "SOURCES": "lessons.sources:SOURCES",
    "statistics": "lessons.statistics",
    "Tally": "lessons.statistics:Tally",
    # Front ends
    "app": "cli.app:app",
    "open_machine": "cli.loader:open_machine",
    "create_app": "dashboard.server:create_app",
    "demo": "demo",
    "analyst": "demo.analyst",
    "render": "demo:render",
    "run_demo": "demo:run_demo",
    "demo_command": "cli.operations:demo",
    "DemoCall": "demo.run:DemoCall",
    "DemoLesson": "demo.run:DemoLesson",
    "Round": "demo.run:Round",
    "Visit": "demo.run:Visit",
    "CUSTOMERS": "demo.shop:CUSTOMERS",
    "SYSTEM_PROMPT": "demo.shop:SYSTEM_PROMPT",
    "TOOLS": "demo.shop:TOOLS",
    "StandIn": "demo.shop:StandIn",
}
_SLOW_WORK = {
    "parse a trace": "storage.traces.from_row",
    "parse a job": "storage.queue.from_row",
    "parse a query": "lessons.sql_names.read_sql",
    "compare calls": "lessons.retries._distance",
    "read a retry": "lessons.retries._Retry",
    "find details": "lessons.sharing.DetailFinder",
}
_LIMITS = {
    "trace_cache_bytes": "storage.trace_cache.MAX_BYTES",
    "cache_bytes": "retrieval.cache.MAX_BYTES",
    "snapshot_quiet_seconds": "retrieval.snapshots.QUIET_SECONDS",
    "unsorted_postings": "retrieval.index._MOST_UNSORTED",
    "rows_in_a_restore_batch": "io.restore._BATCH_ROWS",
}


def _load(home):
    return resolve_name(f"lg_learning.{home}")


def __getattr__(name):
    if name not in _HOMES:
        raise AttributeError(name)
    return _load(_HOMES[name])


def set_limit(monkeypatch, name, value):
    monkeypatch.setattr(f"lg_learning.{_LIMITS[name]}", value)


def all_rows(machine):
    """The rows of each table, by its name."""
    with machine._db.read() as session:
        (found := MetaData()).reflect(session.core)
        return {name: session.run(table.select()).all() for name, table in found.tables.items()}


def packed_terms(text):
    """The blob that a memory with this text is found by."""
    return _load("storage.records:packed_terms")(_load("types:Record")("user_memory", text, "p", "user"))


def commit(machine, trace):
    """Store a trace as the end of a run does."""
    machine._recorder.commit(trace)


def apply(machine, change):
    """Give the write engine a `Put` or a `Revise`."""
    with machine._db.write() as tx:
        return machine._writer.apply(tx, change)


def extracted(machine, text, **options):
    """A change that files a fact of Ann's, as the learner would."""
    who = machine.settings.scope("ann")
    put = _load(_HOMES["Put"])
    return put(store="user_memory", scope=who, data={"text": text}, origin="extraction", **options)


def teach(machine, trace, *lessons, **options):
    """File lessons that a model wrote about a run. All are prepared before the first is filed."""
    service = machine._lesson_service
    drafts = [service.prepare(lesson, trace.scope) for lesson in lessons]
    with machine._db.write() as tx:
        return [service.teach(tx, draft, trace=trace, **options) for draft in drafts]


def tool_lessons(failed, fixed, error):
    """The data of the lessons that one failure and its retry teach their user, with no store."""
    source, call = _load("lessons.sources.tool_failures:ToolFailures")(), _load(_HOMES["ToolCall"])
    calls = [call("tool", failed, error=error, step=0), call("tool", fixed, "ok", step=1)]
    trace = _load("types:Trace")("t", "p", "a", user_id="u", tool_calls=calls)
    run = _load("lessons.sources.base:RunView")(None, trace, (), None)
    run.notes = _load("lessons.retries:CallNotes")([_load("storage.trace_cache:CachedTrace")(trace)])
    run.definition = None
    written = (source.write(each.parts, []) for each in source.propose(run) if getattr(each, "parts", None))
    return list(filter(None, written))


def judge(machine, trace, score):
    """Give a run the judge's score, and say whether that stands. `trace` gets the score that does."""
    with machine._db.write() as tx:
        return machine._lesson_service.score(tx, trace, score, None, "judge")


def wants_reflection(machine, trace):
    with machine._db.read() as session:
        return machine._lesson_service.wants_reflection(session, trace)


def learn_again(machine, traces):
    """Run the rules over traces that they have seen."""
    proposals = machine._lesson_service.propose(traces)
    with machine._db.write() as tx:
        machine._lesson_service.learn(tx, traces, {}, proposals)


def recount(machine):
    """Rebuild the running sums from the evidence."""
    with machine._db.write() as tx:
        machine._lesson_service.recount(tx)


def tallies(machine):
    """Every figure of the running sums of evidence, by lesson, arm and position."""
    with machine._db.read() as session:
        rows = session.reports.tallies(machine.settings.project, None)
    return {(*row[:2], place): figure for row in rows if row[2] for place, figure in enumerate(row[2:])}


def set_similarity(monkeypatch, machine, similarity):
    monkeypatch.setattr(machine._recall_service, "similarity", similarity)


def _before(monkeypatch, part, name, action):
    method = getattr(part, name)

    def after_the_action(*arguments, **options):
        action()
        return method(*arguments, **options)

    monkeypatch.setattr(part, name, after_the_action)


def before_the_rules_run(monkeypatch, machine, action):
    _before(monkeypatch, machine._lesson_service, "learn", action)


def before_each_trace_is_learned(monkeypatch, machine, action):
    learn = machine._lesson_service.learn

    def after_the_action(tx, traces, *results):
        for trace in traces:
            action(trace)
        return learn(tx, traces, *results)

    monkeypatch.setattr(machine._lesson_service, "learn", after_the_action)


def skip_learning_from(monkeypatch, machine, skipped):
    """The rules pass over these traces, a list that may still grow."""
    learn = machine._lesson_service.learn

    def without_them(tx, traces, *results):
        return learn(tx, [each for each in traces if all(each.id != other.id for other in skipped)], *results)

    monkeypatch.setattr(machine._lesson_service, "learn", without_them)


def before_conversations_are_stored(monkeypatch, machine, action):
    _before(monkeypatch, machine._recorder, "remember", action)


def watch_slow_work(monkeypatch, machine):
    """A list that gains each piece of slow work, with whether it was done inside a transaction."""
    done, state, in_transaction = [], threading.local(), machine._db._in_transaction

    @contextmanager
    def marked(*arguments):
        with in_transaction(*arguments):
            state.inside = True
            try:
                yield
            finally:
                state.inside = False

    def watched(name, work):
        def call(*arguments, **options):
            done.append((name, getattr(state, "inside", False)))
            return work(*arguments, **options)

        return call

    monkeypatch.setattr(machine._db, "_in_transaction", marked)
    for name, home in _SLOW_WORK.items():
        monkeypatch.setattr(f"lg_learning.{home}", watched(name, _load(home)))
    return done


def between_a_runs_transactions(monkeypatch, machine, action):
    """Call `action` whenever some of a run's votes have been committed, and the rest have not."""
    queue = machine._worker.queue
    commit_rules = queue.commit_rules

    def then_the_action(*arguments, finish=True):
        commit_rules(*arguments, finish=finish)
        if not finish:
            action()

    monkeypatch.setattr(queue, "commit_rules", then_the_action)


def before_results_are_stored(monkeypatch, machine, action):
    """Call `action` once the sources have read a run, and before the transaction."""
    _before(monkeypatch, machine._worker.queue, "commit_rules", action)


def after_a_baseline_is_read(monkeypatch, action):
    """Call `action` once, when a lesson's earlier runs have been read and are not yet entered."""
    read, actions = _load("lessons.evidence:_baseline_runs"), [action]

    def then_the_action(*arguments):
        found = read(*arguments)
        while actions:
            actions.pop()()
        return found

    monkeypatch.setattr("lg_learning.lessons.evidence._baseline_runs", then_the_action)


def after_a_snapshot_is_built(monkeypatch, action):
    """Call `action` between the reading of a partition's rows and the saving of its snapshot."""
    dump = _load("retrieval.snapshots:_dump")
    monkeypatch.setattr("lg_learning.retrieval.snapshots._dump", lambda view: (dump(view), action())[0])


def before_a_run_is_inserted(monkeypatch, machine, action):
    """Call `action` in the transaction that stores a run, once it knows that the run was not erased."""
    _before(monkeypatch, machine._recorder, "_add_run", action)


def cached_traces(machine):
    return [entry.trace for entry in machine._db.trace_cache._entries.values()]
