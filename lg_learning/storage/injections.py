"""What conversations were told: the recalled lines, and which of them each model request carried."""

from collections.abc import Collection, Mapping
from typing import NamedTuple
from zlib import crc32

import orjson
from sqlalchemy import Dialect, Insert, Table, bindparam, delete, select

from lg_learning.runtime import clock
from lg_learning.storage.connection import Prepared, Repository, upsert
from lg_learning.storage.tables import injected_lines, injections, records
from lg_learning.types import Scope, owner_prefix

_RENEW_SECONDS = 3600
"""A line that is told again is written again only if its row is older than this."""


class InjectedLine(NamedTuple):
    """One record as a model was told it. A trigger deletes the row when the record's text goes."""

    id: str
    record_id: int
    quoted_id: int | None
    """The past turn that the line quotes, if any."""
    checksum: int
    """Of the record's text when the line was written."""
    kind: str
    heading: str
    text: str


class Injection(NamedTuple):
    """What was added to one model request, beyond what earlier requests already carried."""

    prompt: str
    """A digest of the app's system prompt."""
    tools: str
    """A digest of the names of the tools on offer."""
    system: list[str] | None
    """The ids of the system part's lines, if this request fixed that part."""
    lines: list[str]
    """The ids of the lines that were added to a message."""
    carrier: str
    """The key of that message."""
    restart: bool
    """Whether what earlier requests carried is left out from here on."""
    edits: str
    """A digest of every change made to the request. Empty if it is unknown which reply it led to."""
    at: float


class RecordState(NamedTuple):
    status: str
    superseded_by: int | None
    until: float | None
    checksum: int


def checksum(text: str) -> int:
    """0 for the empty text that a deleted record is left with."""
    return crc32(text.encode())


def is_intact(line: InjectedLine, states: Mapping[int, RecordState]) -> bool:
    """Whether the line's text may still be sent: nothing that it shows was deleted or rewritten."""
    state = states.get(line.record_id)
    if state is None or state.checksum != line.checksum:
        return False
    return line.quoted_id is None or (line.quoted_id in states and states[line.quoted_id].checksum != 0)


def owner_of(scope: Scope) -> str:
    """Runs with neither a user nor a thread are told only shared records, so a tenant's share rows."""
    if scope.user_id is None and scope.thread_id is None:
        return owner_prefix("run", scope.tenant_id) if scope.tenant_id else ""
    return scope.owner or ""


def _upsert(table: Table, *updated: str) -> Prepared:
    def build(dialect: Dialect) -> Insert:
        row = upsert(table, dialect).values({column.name: bindparam(column.name) for column in table.c})
        changes = {name: row.excluded[name] for name in updated}
        return row.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)

    return Prepared(build)


_SAVE_INJECTION = _upsert(injections, "at", "body")
_SAVE_LINE = _upsert(injected_lines, "at")


class InjectionRepository(Repository):
    """The recalled lines that threads were told, and the requests that carried them."""

    def injections(self, keys: Collection[str]) -> dict[str, Injection]:
        rows = self._sql.by_key(injections, "key", ("key", "body"), keys)
        return {key: Injection(**orjson.loads(body)) for key, body in rows}

    def lines(self, ids: Collection[str]) -> dict[str, InjectedLine]:
        return {
            row[0]: InjectedLine(*row)
            for row in self._sql.by_key(injected_lines, "id", InjectedLine._fields, ids)
        }

    def record_states(self, ids: Collection[int]) -> dict[int, RecordState]:
        rows = self._sql.by_key(records, "id", ("id", "status", "superseded_by", "until", "text"), ids)
        return {
            id: RecordState(status, successor, until, checksum(text))
            for id, status, successor, until, text in rows
        }

    def save(self, scope: Scope, by_key: Mapping[str, Injection], lines: Collection[InjectedLine]) -> None:
        """Store the rows, but for lines whose record was deleted while the run went on."""
        now = clock.seconds()
        shared = {"project": scope.project, "at": now}
        ids = [line.id for line in lines]
        written: dict[str, float] = dict(self._sql.by_key(injected_lines, "id", ("id", "at"), ids))
        # In key order, so that concurrent transactions cannot deadlock.
        if due := sorted([line for line in lines if written.get(line.id, 0) < now - _RENEW_SECONDS]):
            states = self.record_states({id for line in due for id in (line.record_id, line.quoted_id) if id})
            kept = [{**shared, **line._asdict()} for line in due if is_intact(line, states)]
            self._sql.many(_SAVE_LINE, kept)
        user = {"owner": owner_of(scope), "tenant_id": scope.tenant_id, "user_id": scope.user_id}
        rows = [
            {**shared, **user, "key": key, "body": orjson.dumps(by_key[key]._asdict()).decode()}
            for key in sorted(by_key)
        ]
        self._sql.many(_SAVE_INJECTION, rows)

    def forget(self, project: str, owner: str) -> None:
        """Delete an owner's requests. Their lines go with their records."""
        self._sql.run(delete(injections).where(injections.c.project == project, injections.c.owner == owner))

    def prune(self, project: str, before: float) -> None:
        requests = injections.c.project == project
        self._sql.run(delete(injections).where(requests, injections.c.at < before))
        if self._sql.run(select(injections.c.key).where(requests).limit(1)).first():
            before -= _RENEW_SECONDS  # A request that is kept may be this much newer than its lines.
        lines = injected_lines.c
        self._sql.run(delete(injected_lines).where(lines.project == project, lines.at < before))
