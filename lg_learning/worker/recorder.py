"""Stores traces. Once `commit` returns, the trace, its turns and its job are on disk."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from time import monotonic
from uuid import uuid4

from lg_learning.config import Settings
from lg_learning.errors import LearningError, LimitError
from lg_learning.runtime import clock
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.storage import locks, partitions
from lg_learning.storage.database import Database, Session
from lg_learning.storage.records import KnownVector
from lg_learning.types import AgentDefinition, Scope, Status, Trace
from lg_learning.worker.loop import Worker

PAUSE_SECONDS = 7 * 24 * 3600
"""How long a paused run may wait to be resumed before it is learned from as it stands."""
_SETTLE_SECONDS = 0.09
_MAX_RECENT_FAILURES = 1000
_UNMOVED = (
    "A run has a tenant, but its user's data was stored with none, and so is not recalled. If they are the "
    'same person, move it: machine.move_users(["ann"], tenant_id="acme"), or lg-learning move-users.'
)


class TraceRecorder:
    """Stores runs and imported conversations, and queues them for the worker."""

    def __init__(
        self,
        settings: Settings,
        db: Database,
        worker: Worker,
        reporter: ErrorReporter,
        known_vector: KnownVector,
        *,
        searchable_turns: bool,
    ) -> None:
        self._settings = settings
        self._db = db
        self._worker = worker
        self._reporter = reporter
        self._known_vector = known_vector
        self._turn_status: Status = "active" if searchable_turns else "retired"
        self._full = f"{settings.extraction.max_queue:,} traces wait for the model, which is max_queue."
        self._failed_at: dict[str | None, float] = {}

    @property
    def closed(self) -> bool:
        return self._worker.closed

    def commit(
        self,
        trace: Trace,
        definition: AgentDefinition | None = None,
        *,
        resumed: bool = False,
        also: Callable[[Session], None] | None = None,
    ) -> None:
        """Store a run. With `resumed`, it takes the place of the paused trace with the same id.

        `also` writes more of the run in the same transaction.
        """
        self._require_open()
        self._worker.deliver(trace, partial(self._write, trace, definition, also, resumed=resumed))

    def _write(
        self,
        trace: Trace,
        definition: AgentDefinition | None,
        also: Callable[[Session], None] | None,
        *,
        resumed: bool,
    ) -> None:
        with self._db.append() as tx:
            if self._is_erased(tx, trace):
                return
            if also:
                also(tx)
            if not resumed and (started_at := tx.traces.start_time(trace.id)) is not None:
                if started_at == trace.started_at.timestamp():
                    return  # An earlier try was committed, and the database's answer was lost.
                trace.id = str(uuid4())  # The app gave two runs one `run_id`.
            self._add_run(tx, trace, definition, replaces=resumed)
        self.announce(trace)

    def add(
        self, tx: Session, trace: Trace, definition: AgentDefinition | None = None, *, replaces: bool = False
    ) -> bool:
        """Store a run in the caller's transaction. Unlike `commit`, this never holds it in memory.

        Returns false if its user was forgotten after it began. Call `announce` after the commit.
        """
        self._require_open()
        if self._is_erased(tx, trace):
            return False
        self._add_run(tx, trace, definition, replaces=replaces)
        return True

    def announce(self, trace: Trace) -> None:
        """Tell the worker that a run is stored."""
        failed = bool(trace.failures)
        if failed:
            if len(self._failed_at) > _MAX_RECENT_FAILURES:
                self._failed_at.clear()
            self._failed_at[trace.scope.owner] = monotonic()
        self._worker.wake(urgent=failed)

    def settle(self, scope: Scope) -> None:
        """Wait, briefly, for the lesson of this owner's last failure, so that their next run gets it."""
        if (since := self._failed_at.pop(scope.owner, None)) is not None:
            self._worker.wait_for_rules(since, _SETTLE_SECONDS)

    def remember(
        self, conversations: Iterable[Trace], *, learn: bool = True, shown: Iterable[AgentDefinition] = ()
    ) -> list[Trace]:
        """Store what is new in conversations held elsewhere, all or nothing, and return it.

        Without `learn` they are not queued: they wait to be mined. `shown` has their agent definitions.
        """
        self._require_open()
        traces, definitions = list(conversations), list(shown)

        def write(tx: Session) -> list[Trace]:
            added = []
            for trace in traces:
                if fresh := self._unstored_part(tx, trace):
                    if not self._add(tx, fresh, queue=learn, exactly=True):
                        # Where no worker has a model the queue stays full, which is no error.
                        if self._settings.model is not None:
                            raise LimitError(f"{self._full} Nothing was stored.")
                        self._reporter.count("queue_full")
                    added.append(fresh)
            for definition in definitions:
                if any(trace.definition_id == definition.digest for trace in added):
                    tx.traces.add_definition(self._settings.project, definition)
            return added

        added = self._db.transact(write, {locks.of_owner(trace.scope) for trace in traces})
        if added and learn:
            self._worker.wake()
        return added

    def is_in_tenant(self, trace_id: str, scope: Scope) -> bool:
        """Whether the scope's tenant has this trace."""
        with self._db.read() as session:
            stored = session.traces.get(trace_id) if session.traces.exists(trace_id) else None
        return stored is not None and stored.tenant_id == scope.tenant_id

    def register(self, definition: AgentDefinition) -> None:
        """Keep the definition for the agent's runs that do not show their own."""
        self._db.transact(lambda tx: tx.traces.register_definition(self._settings.project, definition))

    def _unstored_part(self, tx: Session, trace: Trace) -> Trace | None:
        """The part of a conversation that is not stored yet."""
        if tx.traces.exists(trace.id):
            return None
        if trace.user_id is None:
            return trace
        tx.partitions.lock(partitions.partition_for(trace.scope, "user"))
        new = [message for message in trace.messages if not tx.turns.status_of(trace, message)]
        if len(new) == len(trace.messages):
            return trace
        if not new:
            return None
        earlier = tx.traces.in_thread(trace.scope, limit=200) if trace.tool_calls else []
        seen = [(call.call_id, call.name, call.input) for each in earlier for call in each.tool_calls]
        calls = []
        for call in trace.tool_calls:
            if (key := (call.call_id, call.name, call.input)) in seen:
                seen.remove(key)
            else:
                calls.append(call)
        return replace(trace, messages=new, tool_calls=calls)

    def _is_erased(self, tx: Session, trace: Trace) -> bool:
        """Lock the run's user, and say whether they or their tenant were forgotten after it began."""
        erased_at = tx.partitions.lock_against_erasure(trace.scope)
        if erased_at and trace.started_at.timestamp() <= erased_at:
            self._reporter.count("dropped_after_erasure")
            return True
        return False

    def _add_run(
        self, tx: Session, trace: Trace, definition: AgentDefinition | None, *, replaces: bool
    ) -> None:
        if trace.tenant_id is not None and trace.user_id is not None:
            self._warn_if_unmoved(tx, trace.scope)
        if definition:
            trace.definition_id = definition.digest
            tx.traces.add_definition(trace.project, definition)
        if replaces:
            tx.traces.remove(trace.id)
        if not self._add(tx, trace, queue=True, resumed=replaces):
            self._reporter.report(
                "queue_full", LimitError(f"{self._full} A run was recorded but not queued.")
            )

    def _warn_if_unmoved(self, tx: Session, scope: Scope) -> None:
        """On a user's first run in a tenant, look for the same id with no tenant."""
        if not tx.traces.any_of(scope) and tx.erasure.has_data(replace(scope, tenant_id=None)):
            self._reporter.warn_once("user_without_tenant", _UNMOVED)

    def _add(
        self, tx: Session, trace: Trace, *, queue: bool, resumed: bool = False, exactly: bool = False
    ) -> bool:
        """Returns false if the trace should have been queued for the model, and there was no room."""
        now, has_room = clock.seconds(), True
        rules_due = model_due = None
        if queue and trace.status == "interrupted":
            rules_due = now + PAUSE_SECONDS
        elif queue:
            rules_due = now
            # A machine that only records cannot know whether its worker has a model.
            if self._settings.model is not None or self._settings.record_only:
                has_room = self._worker.queue.admit(tx, exactly=exactly)
                model_due = now + self._settings.extraction.quiet_seconds if has_room else None
        if trace.user_id is not None:
            new = tx.turns.add(trace, self._turn_status, self._known_vector)
            if not resumed:  # A replayed turn is not learned from again.
                trace.messages = new
        tx.traces.add(trace, rules_due=rules_due, model_due=model_due, holdout=self._settings.holdout)
        return has_room

    def _require_open(self) -> None:
        if self._worker.closed:
            raise LearningError("The machine is closed.")
