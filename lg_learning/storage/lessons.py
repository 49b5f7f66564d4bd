"""Lesson versions, the observations that lessons rest on, and the schemas that tools have had.

A lineage is the id of a lesson's first version. Every table but the records refers to a lesson by it.
"""

from array import array
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields
from typing import Any, Unpack

import orjson
from sqlalchemy import bindparam, delete, insert, literal_column, or_, select, update

from lg_learning.storage import locks
from lg_learning.storage.connection import (
    Condition,
    Prepared,
    Repository,
    in_batches,
    matching,
    saving,
    serving_tenant,
)
from lg_learning.storage.evidence import EvidenceRepository
from lg_learning.storage.partitions import PartitionRepository, partition_of
from lg_learning.storage.records import COLUMNS, LINEAGE, RecordFilter, RecordRepository, from_row
from lg_learning.storage.tables import IS_LESSON, observations, records, tool_schemas, traces
from lg_learning.types import ALL_TENANTS, LESSONS, Record, Scope, tenant_mark

SUFFIX = ":via"
"""Starts a suffix to a source's key. Its letters keep such keys together in any collation."""
FROM_FILE = f"{SUFFIX}file"
"""Starts the suffix of a source's lesson that was synced from a file."""
_MAX_SAMPLE = 400
_MAX_REJECTED = 10

_BEST_VERSION = Prepared(
    lambda _: (
        select(*COLUMNS)
        .where(or_(records.c.id == bindparam("lineage"), records.c.first_id == bindparam("lineage")))
        .order_by(records.c.status == "superseded", records.c.status != "active", records.c.id.desc())
        .limit(1)
    )
)
_CURRENT_STATUSES = ("active", "pending", "retired", "rejected")
_CURRENT = select(*COLUMNS).where(
    IS_LESSON, records.c.status.in_([literal_column(f"'{status}'") for status in _CURRENT_STATUSES])
)
_HAS_KEY = records.c.key == bindparam("key")
_SHARED = Prepared(lambda _: _CURRENT.where(_HAS_KEY, records.c.owner.is_(None)))
_PRIVATE = Prepared(lambda _: _CURRENT.where(_HAS_KEY, records.c.owner == bindparam("owner")))
_SUFFIXED = Prepared(
    lambda _: _CURRENT.where(records.c.key > bindparam("first"), records.c.key < bindparam("last"))
)
_REJECTED = Prepared(
    lambda _: select(*COLUMNS).where(IS_LESSON, _HAS_KEY, records.c.status == "rejected").limit(_MAX_REJECTED)
)


def _in_lineages(lineages: Collection[int]) -> Condition:
    return or_(records.c.id.in_(lineages), records.c.first_id.in_(lineages))


def _for_agent(scope: Scope) -> list[Condition]:
    if scope.namespace:
        ours = records.c.namespace == scope.namespace
    else:
        ours = (records.c.agent == scope.agent) & records.c.namespace.is_(None)
    return [
        records.c.project == scope.project,
        serving_tenant(records, scope),
        records.c.store == LESSONS,
        ours | (records.c.reach == "project"),
    ]


class LessonRepository(Repository):
    """The records of the lesson store, as lineages of versions."""

    def best_version(self, lineage: int) -> Record | None:
        """The active version, or else the newest that is not superseded, or else the newest."""
        rows = self._sql.fast(_BEST_VERSION, {"lineage": lineage})
        return from_row(rows[0]) if rows else None

    def wider_than_one_owner(self, key: str) -> list[Record]:
        """The current lessons whose keys add a suffix to a source's key, and then the shared one with it."""
        suffixed = self._sql.fast(_SUFFIXED, {"first": key + SUFFIX, "last": f"{key}{SUFFIX}z"})
        return [*map(from_row, (*sorted(suffixed), *self._sql.fast(_SHARED, {"key": key})))]

    def synced_for_all_tenants(self, key: str) -> list[Record]:
        """The current lessons that a file gave to all tenants, for a source's key with no tenant's mark."""
        rows = self._sql.fast(_SUFFIXED, {"first": key + FROM_FILE, "last": f"{key}{FROM_FILE}z"})
        found = map(from_row, sorted(rows))
        return [each for each in found if (each.tenant_id, each.origin) == (ALL_TENANTS, "app")]

    def shared(self, scope: Scope) -> list[Record]:
        """The current shared lessons of an agent or namespace, in a tenant or with `ALL_TENANTS` in each."""
        whose: RecordFilter = {"project": scope.project, "namespace": scope.namespace}
        if not scope.namespace:
            whose["agent"] = scope.agent
        if scope.tenant_id != ALL_TENANTS:
            whose["tenant_id"] = scope.tenant_id
        query = _CURRENT.where(*matching(records, {**whose, "owner": None, "superseded_by": None}))
        return [*map(from_row, self._sql.run(query))]

    def private(self, key: str, owners: Collection[str]) -> list[Record]:
        """These owners' current lessons with a source's key."""
        found = (self._sql.fast(_PRIVATE, {"key": key, "owner": owner}) for owner in sorted(owners))
        return [from_row(row) for rows in found for row in rows]

    def private_with_text(self, key: str, text: str) -> list[Record]:
        """Every owner's active or pending lesson with a source's key and this text."""
        same = matching(records, {"key": key, "text": text, "status": ("active", "pending")})
        return RecordRepository(self._sql).where(IS_LESSON, *same, records.c.owner.is_not(None))

    def rejected(self, key: str) -> list[Record]:
        """A few of the rejected lessons with a source's key, whoever they served."""
        return [*map(from_row, self._sql.fast(_REJECTED, {"key": key}))]

    def for_agent(
        self, scope: Scope, /, *, after: int = 0, limit: int | None = None, **filters: Unpack[RecordFilter]
    ) -> list[Record]:
        """The lessons in the scope's tenant and agent or namespace, newest first, with ids above `after`."""
        newer = [records.c.id > after] if after else []
        where = (*newer, *_for_agent(scope), *matching(records, filters))
        return RecordRepository(self._sql).where(*where, limit=limit)

    def overrides(self, scope: Scope, *, limit: int) -> list[Record]:
        """The newest overrides in the scope's tenant that wait for a reviewer or were rejected."""
        unapproved = records.c.status.in_(("pending", "rejected"))
        # A range, so that the index on keys is used. A digest follows the colon.
        is_override = records.c.key.between("override:0", "override:z")
        return RecordRepository(self._sql).where(
            IS_LESSON, is_override, unapproved, *_for_agent(scope), limit=limit
        )

    def terms_for_agent(
        self, scope: Scope, statuses: Collection[str]
    ) -> Iterator[tuple[int, str, "array[int]"]]:
        """The id, status and term hashes of the lessons that `for_agent` would return."""
        query = select(*records.c["id", "status", "terms"]).where(
            *_for_agent(scope), records.c.status.in_(statuses)
        )
        return ((id, status, array("I", packed)) for id, status, packed in self._sql.run(query))

    def beyond(self, scope: Scope, origin: str, keep: int) -> list[Record]:
        """An agent's lessons of one origin after the newest `keep`. Those that a reviewer ruled on stay."""
        unreviewed = (records.c.status != "rejected", ~records.c.key.contains(SUFFIX))
        newest = select(records.c.id).where(*_for_agent(scope), records.c.origin == origin, *unreviewed)
        ids = list(self._sql.run(newest.order_by(records.c.id.desc()).offset(keep)).scalars())
        return list(RecordRepository(self._sql).by_ids(ids).values()) if ids else []

    def owned_by(self, project: str, owner: str) -> set[int]:
        """The lineages of an owner's private lessons."""
        theirs = matching(records, {"project": project, "store": LESSONS, "owner": owner})
        return set(self._sql.run(select(LINEAGE).where(*theirs)).scalars())

    def overwrite_history(self, lesson: Record) -> None:
        """Give the lesson's earlier versions its present words. Their ids and links stay valid."""
        columns = records.c["text", "keywords", "data", "terms"]
        words = self._sql.run(select(*columns).where(records.c.id == lesson.id)).one()
        earlier = (
            _in_lineages([lesson.lineage]),
            records.c.id != lesson.id,
            records.c.status == "superseded",
        )
        self._sql.run(update(records).where(*earlier).values(**words._asdict(), vector=None))
        PartitionRepository(self._sql).invalidate(partition_of(lesson))

    def erase(self, lineages: Collection[int]) -> None:
        """Delete every version of these lessons, and their bookkeeping. What they replaced stays replaced."""
        versions = select(records.c.id).where(_in_lineages(lineages)).correlate(None)
        self._sql.run(update(records).where(records.c.superseded_by.in_(versions)).values(superseded_by=None))
        deletion = delete(records).where(records.c.store == LESSONS, _in_lineages(lineages))
        gone = self._sql.run(deletion.returning(*records.c["scope", "project", "tenant_id"]))
        for partition, project, tenant_id in {*gone}:
            self._sql.require(locks.of_lessons(Scope(project, "", tenant_id=tenant_id)))
            PartitionRepository(self._sql).invalidate(partition)
        self.drop_bookkeeping(lineages)

    def drop_bookkeeping(self, lineages: Collection[int]) -> None:
        """Delete these lessons' observations, evidence and confidence history."""
        ObservationRepository(self._sql).remove(lesson=lineages)
        EvidenceRepository(self._sql).remove_lessons(lineages)


@dataclass
class Observation:
    """A run that taught a lesson.

    Attributes:
        kind: The key under which votes are counted. Runs that taught the same thing have the same kind.
        lesson: The lesson's lineage.
        voter: A digest of the owner.
        source: A digest that groups related kinds, such as all the failures of one tool.
        waiting: The thread's unit, while a later run of the thread may still change what this one taught.
        detail: Set on the one observation for each owner that counts as a vote for a written lesson.
    """

    kind: str
    trace_id: str
    lesson: int
    project: str
    owner: str
    origin: str
    voter: str
    at: float
    source: str | None = None
    waiting: str | None = None
    detail: Any = None


_OBSERVATIONS = select(*(observations.c[field.name] for field in fields(Observation)))
_SAMPLE = (
    _OBSERVATIONS.where(observations.c.detail.is_not(None))
    .order_by(observations.c.at.desc(), observations.c.trace_id)
    .limit(_MAX_SAMPLE)
)
_SAMPLE_OF_KIND = Prepared(lambda _: _SAMPLE.where(observations.c.kind == bindparam("kind")))
_WAITING = Prepared(lambda _: _OBSERVATIONS.where(observations.c.waiting == bindparam("unit")))
_OF_RUN = Prepared(lambda _: _OBSERVATIONS.where(observations.c.trace_id == bindparam("trace_id")))
_SAVE = saving(observations)


def _observation(row: Any) -> Observation:
    observation = Observation(*row)
    observation.detail = observation.detail and orjson.loads(observation.detail)
    return observation


class ObservationRepository(Repository):
    """Which runs taught which lessons."""

    def save(self, observation: Observation) -> None:
        """Store an observation, in place of any with the same kind and run."""
        detail = None if observation.detail is None else orjson.dumps(observation.detail).decode()
        self._sql.fast(_SAVE, {**vars(observation), "detail": detail})

    def sample_of_kind(self, kind: str) -> list[Observation]:
        """The observations of a kind that still have their detail, newest first."""
        return [*map(_observation, self._sql.fast(_SAMPLE_OF_KIND, {"kind": kind}))]

    def waiting_in(self, unit: str) -> list[Observation]:
        """The observations that wait for a later run of this thread."""
        return [*map(_observation, self._sql.fast(_WAITING, {"unit": unit}))]

    def of_lesson(
        self, lineage: int, *, limit: int, except_origins: Collection[str] = ()
    ) -> list[Observation]:
        """A lesson's observations, newest first."""
        query = _OBSERVATIONS.where(observations.c.lesson == lineage)
        if except_origins:
            query = query.where(observations.c.origin.not_in(except_origins))
        return [*map(_observation, self._sql.run(query.order_by(observations.c.at.desc()).limit(limit)))]

    def of_runs(self, trace_ids: Collection[str], origins: Collection[str]) -> list[Observation]:
        """What these runs taught through these sources."""
        rows = (row for id in trace_ids for row in self._sql.fast(_OF_RUN, {"trace_id": id}))
        return [each for each in map(_observation, rows) if each.origin in origins]

    def find(self, **filters: str) -> list[Observation]:
        """The observations with these column values."""
        return [*map(_observation, self._sql.run(_OBSERVATIONS.where(*matching(observations, filters))))]

    def without_trace(self, **filters: str) -> list[Observation]:
        """The observations with these column values whose run has been deleted."""
        stored = select(traces.c.id).where(traces.c.id == observations.c.trace_id).exists()
        query = _OBSERVATIONS.where(*matching(observations, filters), ~stored)
        return [*map(_observation, self._sql.run(query))]

    def lessons(self, **filters: str) -> set[int]:
        """The lineages that the observations with these column values taught."""
        query = select(observations.c.lesson).where(*matching(observations, filters))
        return set(self._sql.run(query.distinct()).scalars())

    def first_traces(self, lineage: int, *, owners: int) -> list[str]:
        """The first run of each of the first owners who taught a lesson."""
        query = select(*observations.c["owner", "trace_id"]).where(observations.c.lesson == lineage)
        first: dict[str, str] = {}
        for owner, trace_id in self._sql.run(query.order_by(observations.c.at).limit(100 * owners)):
            first.setdefault(owner, trace_id)
        return [*first.values()][:owners]

    def traces_with(self, kind: str, among: Collection[str]) -> set[str]:
        """Those of the trace ids that have an observation of this kind."""
        where = matching(observations, {"kind": kind, "trace_id": among})
        return set(self._sql.run(select(observations.c.trace_id).where(*where)).scalars())

    def move(self, lineages: Collection[int], to: int) -> None:
        """Credit these lessons' observations to the lesson that replaces them."""
        self._sql.run(update(observations).where(observations.c.lesson.in_(lineages)).values(lesson=to))

    def credit(self, kind: str, owners: Collection[str], to: int) -> None:
        """Credit these owners' observations of a kind to a lesson."""
        for batch in in_batches(owners):
            where = matching(observations, {"kind": kind, "owner": batch})
            self._sql.run(update(observations).where(*where).values(lesson=to))

    def remove(self, **filters: str | Collection[int]) -> int:
        """Delete the observations with these column values, and return how many there were."""
        return self._sql.run(delete(observations).where(*matching(observations, filters))).rowcount


class ToolSchemaRepository(Repository):
    """Every schema that each of an agent's tools has had, as pairs of a tool's name and a digest.

    Each tenant has its own rows, since an app may build a tool for each.
    """

    def seen_in_any_tenant(self, scope: Scope) -> set[tuple[str, str]]:
        agent = tool_schemas.c.agent
        ours = (agent == scope.agent) | agent.startswith(f"{scope.agent}@", autoescape=True)
        query = select(*tool_schemas.c["tool", "digest"]).where(tool_schemas.c.project == scope.project, ours)
        return {(tool, digest) for tool, digest in self._sql.run(query.distinct())}

    def seen(self, scope: Scope) -> set[tuple[str, str]]:
        ours = matching(
            tool_schemas, {"project": scope.project, "agent": scope.agent + tenant_mark(scope.tenant_id)}
        )
        rows = self._sql.run(select(*tool_schemas.c["tool", "digest"]).where(*ours))
        return {(tool, digest) for tool, digest in rows}

    def add(self, scope: Scope, schemas: Collection[tuple[str, str]]) -> None:
        agent = {"project": scope.project, "agent": scope.agent + tenant_mark(scope.tenant_id)}
        rows = [{**agent, "tool": tool, "digest": digest} for tool, digest in schemas]
        self._sql.run(insert(tool_schemas), rows)
