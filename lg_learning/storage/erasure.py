"""The queries that find and delete a user's or a tenant's rows, and old traces and turns."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import groupby

import orjson
from sqlalchemy import Table, and_, delete, exists, func, or_, select, true, update

from lg_learning.runtime import clock
from lg_learning.storage.connection import Condition, Repository, all_rows_of, in_batches, in_tenant
from lg_learning.storage.partitions import PartitionRepository, PropertyRepository
from lg_learning.storage.records import LINEAGE, RecordRepository
from lg_learning.storage.tables import (
    definitions,
    metadata,
    mined_traces,
    observations,
    records,
    tool_counts,
    tool_schemas,
    traces,
)
from lg_learning.types import LESSONS, TURNS, Record, Scope, tenant_mark

# A trace that the rules have seen, and that has neither failed nor been leased.
_LEARNED = and_(
    *(traces.c[name].is_(None) for name in ("rules_due", "failure", "lease")),
    exists().where(tool_counts.c.trace_id == traces.c.id),
    ~exists().where(mined_traces.c.trace_id == traces.c.id, mined_traces.c.failure.is_not(None)),
)
_BLANK_TURN = {"status": "retired", "text": "", "terms": bytes(4), "embedder": None, "vector": None}


class OldTraces:
    """Selects a project's traces that started before a time.

    With `learned_only`, those that still have something to teach are left out. `needs_model` counts a
    pending model call as such.
    """

    def __init__(
        self, project: str, before: float, *, learned_only: bool = False, needs_model: bool = False
    ) -> None:
        learned = _LEARNED & traces.c.model_due.is_(None) if needs_model else _LEARNED
        self.project = project
        self.condition = and_(
            traces.c.project == project, traces.c.started_at < before, learned if learned_only else true()
        )


class ErasureRepository(Repository):
    """Finds and deletes rows for `forget` and `prune`. A scope with only a tenant stands for all its rows."""

    def has_data(self, scope: Scope) -> bool:
        """Whether the scope's user has any trace or record."""
        found = or_(*(exists().where(all_rows_of(table, scope)) for table in (traces, records)))
        return bool(self._sql.run(select(found)).scalar())

    def trace_ids(self, scope: Scope) -> set[str]:
        return set(self._sql.run(select(traces.c.id).where(all_rows_of(traces, scope))).scalars())

    def cited_trace_ids(self, scope: Scope) -> set[str]:
        """The traces that the user's records were learned from."""
        cited = select(records.c.traces).where(all_rows_of(records, scope)).distinct()
        return {id for ids in self._sql.run(cited).scalars() for id in orjson.loads(ids)}

    def turn_ids(self, scope: Scope) -> tuple[set[str], set[str]]:
        """The message ids and the thread ids of the user's past turns."""
        query = select(records.c.key, records.c.thread_id).where(
            all_rows_of(records, scope), records.c.store == TURNS
        )
        turns = self._sql.run(query).all()
        return {key for key, _ in turns}, {thread for _, thread in turns}

    def projects_taught(self, scope: Scope) -> set[str]:
        """The projects whose lessons were learned from the user's traces."""
        theirs = select(traces.c.id).where(all_rows_of(traces, scope))
        query = select(observations.c.project).where(
            observations.c.owner == scope.owner if scope.owner else in_tenant(observations, scope),
            observations.c.trace_id.in_(theirs),
        )
        return set(self._sql.run(query.distinct()).scalars())

    def anonymous_scopes(self, scope: Scope, trace_ids: Collection[str]) -> list[Scope]:
        """One scope for each owner of those traces in the project that have no user."""
        found = {}
        for ids in in_batches(trace_ids):
            # `+ ""` disables the project's index, so that the one on ids is used.
            query = select(traces.c.owner, traces.c.thread_id, traces.c.id).where(
                traces.c.id.in_(ids), traces.c.user_id.is_(None), (traces.c.project + "") == scope.project
            )
            for owner, thread_id, trace_id in self._sql.run(query):
                found[owner] = replace(scope, user_id=None, thread_id=thread_id, trace_id=trace_id)
        return list(found.values())

    def shared_histories(
        self, scope: Scope, stores: Collection[str], trace_ids: Collection[str] = ()
    ) -> list[list[Record]]:
        """The versions, oldest first, of each shared record that the user or these runs contributed to."""
        # Not LIKE, which ignores letter case on SQLite.
        stamp = f'"user_id":{orjson.dumps(scope.user_id).decode()}'
        stamped = func.replace(records.c.meta, stamp, "") != records.c.meta
        shared = select(LINEAGE, or_(all_rows_of(records, scope), stamped), records.c.traces).where(
            records.c.project == scope.project,
            in_tenant(records, scope),
            records.c.store.in_(stores),
            records.c.reach != "user",
        )
        lineages = {
            lineage
            for lineage, theirs, cited in self._sql.run(shared)
            if theirs or any(id in trace_ids for id in orjson.loads(cited))
        }
        versions = RecordRepository(self._sql)
        found = [
            record
            for ids in in_batches(lineages)
            for record in versions.where(or_(records.c.id.in_(ids), records.c.first_id.in_(ids)))
        ]
        found.sort(key=lambda record: (record.lineage, record.id))
        return [[*history] for _, history in groupby(found, key=lambda record: record.lineage)]

    def owners_behind_others(self, tenant: Scope) -> list[str]:
        """The tenant's owners whose runs taught a lesson that is not the tenant's own."""
        foreign = exists().where(
            records.c.id == observations.c.lesson, records.c.tenant_id.is_distinct_from(tenant.tenant_id)
        )
        query = select(observations.c.owner).where(all_rows_of(observations, tenant), foreign)
        return sorted(self._sql.run(query.distinct()).scalars())

    def delete_bookkeeping(self, tenant: Scope) -> None:
        """Delete all that a tenant has besides its traces and records. Call it before those go."""
        lessons = select(LINEAGE).where(all_rows_of(records, tenant), records.c.store == LESSONS)
        for table in metadata.sorted_tables:
            if table not in (traces, records) and ("owner" in table.c or "tenant_id" in table.c):
                self._sql.run(delete(table).where(all_rows_of(table, tenant)))
            if "lesson" in table.c:
                self._sql.run(delete(table).where(table.c.lesson.in_(lessons)))
        theirs = tool_schemas.c.agent.endswith(tenant_mark(tenant.tenant_id))
        self._sql.run(delete(tool_schemas).where(tool_schemas.c.project == tenant.project, theirs))

    def delete_version(self, version: Record) -> None:
        """Delete one version, and link its predecessors to its successor."""
        self._sql.run(delete(records).where(records.c.id == version.id))
        replaced = update(records).where(records.c.superseded_by == version.id)
        self._sql.run(replaced.values(superseded_by=version.superseded_by))

    def delete_records(self, scope: Scope) -> Counter[str]:
        """Delete the user's records, and count by store those not already marked as deleted."""
        theirs = all_rows_of(records, scope)
        versions = select(records.c.id).where(theirs).correlate(None)
        self._sql.run(update(records).where(records.c.superseded_by.in_(versions)).values(superseded_by=None))
        deletion = delete(records).where(theirs).returning(*records.c["scope", "store", "status"])
        gone = self._sql.run(deletion).all()
        self._invalidate(row.scope for row in gone)
        return Counter(
            "turns" if row.store == TURNS else row.store for row in gone if row.status != "deleted"
        )

    def delete_traces(self, scope: Scope) -> Counter[str]:
        """Delete the traces of the scope's owner, and count what went."""
        theirs = all_rows_of(traces, scope)
        waiting = or_(traces.c.rules_due.is_not(None), traces.c.model_due.is_not(None))
        queued = self._count(traces, theirs & waiting)
        return self._delete_traces(scope.project, theirs) + Counter(queued_jobs=queued)

    def has_model_calls(self, project: str) -> bool:
        """Whether the learner's model was ever called for one of the project's traces."""
        called = select(traces.c.seq).where(traces.c.project == project, traces.c.attempts > 0).limit(1)
        return self._sql.run(called).first() is not None

    def count_old_traces(self, old: OldTraces) -> int:
        return self._count(traces, old.condition)

    def old_trace_batches(self, old: OldTraces) -> list[list[int]]:
        """The sequence numbers of the traces, in batches for `delete_old_traces`."""
        query = select(traces.c.seq).where(old.condition).order_by(traces.c.seq)
        return list(in_batches(self._sql.run(query).scalars()))

    def delete_old_traces(self, old: OldTraces, batch: list[int]) -> int:
        """Delete those of a batch that still match: a late reward puts a trace back in the queue."""
        checked = self._sql.run(select(traces.c.seq, old.condition).where(traces.c.seq.in_(batch)))
        chosen = traces.c.seq.in_([seq for seq, matches in checked if matches])
        return self._delete_traces(old.project, chosen)["traces"]

    def count_old_turns(self, project: str, before: float) -> int:
        return self._count(records, _old_turns(project, before))

    def old_turn_batches(self, project: str, before: float) -> list[list[int]]:
        """The ids of the old turns that still have text, in batches for `blank_turns`."""
        query = select(records.c.id).where(_old_turns(project, before))
        return list(in_batches(self._sql.run(query).scalars()))

    def blank_turns(self, ids: list[int]) -> None:
        """Empty the turns. Their rows stay, so that the same messages are not stored again."""
        chosen = update(records).where(records.c.id.in_(ids), records.c.text != "")
        blanked = chosen.values(**_BLANK_TURN, updated_at=clock.seconds()).returning(records.c.scope)
        self._invalidate(self._sql.run(blanked).scalars())

    def _delete_traces(self, project: str, where: Condition) -> Counter[str]:
        """Delete traces, and the agent definitions that only they referred to."""
        run = self._sql.run
        PropertyRepository(self._sql).note_removal()
        run(delete(mined_traces).where(mined_traces.c.trace_id.in_(select(traces.c.id).where(where))))
        referred = run(delete(traces).where(where).returning(traces.c.definition_id)).scalars().all()
        removed = Counter(traces=len(referred))
        for ids in in_batches(set(referred) - {None}):
            in_use = select(traces.c.definition_id).where(
                traces.c.project == project, traces.c.definition_id.in_(ids)
            )
            unused = delete(definitions).where(
                definitions.c.project == project,
                definitions.c.id.in_(ids),
                definitions.c.registered_at.is_(None),
                definitions.c.id.not_in(in_use),
            )
            removed["definitions"] += run(unused).rowcount
        return removed

    def _count(self, table: Table, where: Condition) -> int:
        return int(self._sql.run(select(func.count()).select_from(table).where(where)).scalar_one())

    def _invalidate(self, partitions: Iterable[str]) -> None:
        for partition in sorted(set(partitions)):  # In order, so that transactions cannot deadlock.
            PartitionRepository(self._sql).invalidate(partition)


def _old_turns(project: str, before: float) -> Condition:
    return and_(
        records.c.project == project, records.c.store == TURNS, records.c.at < before, records.c.text != ""
    )
