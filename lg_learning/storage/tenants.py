"""Moving rows that have no tenant into one."""

import re
from collections import Counter

import orjson
from sqlalchemy import Table, bindparam, delete, select, update

from lg_learning.storage.connection import Condition, Repository, in_batches, in_tenant, rows_of
from lg_learning.storage.partitions import PropertyRepository
from lg_learning.storage.records import RecordRepository
from lg_learning.storage.tables import (
    evidence,
    injections,
    metadata,
    observations,
    records,
    traces,
    units,
    votes,
)
from lg_learning.types import LESSONS, TURNS, Scope, tenant_mark

# The key of a source's lesson starts with its kind, which ends with the tenant's mark, as these columns do.
_SOURCE_KEY = re.compile(r"^[^:]+:[^:]+")
_MARKED = {
    observations: ("kind", "voter", "source", "waiting"),
    votes: ("lesson_key", "topic", "subject"),
    evidence: ("unit",),
    units: ("unit",),
}


class TenantRepository(Repository):
    """Changes which tenant rows belong to."""

    def move(self, source: Scope, tenant_id: str) -> Counter[str]:
        """Give a tenant the rows of a user with no tenant or, if `source` has no user, all rows with none.

        Returns how many records and traces moved. The caller merges duplicates and rebuilds the running sums.
        """
        moved = self._move_records(source, tenant_id)
        moved["traces"] = self._move_traces(source, tenant_id)
        for table in metadata.sorted_tables:
            if table is injections:  # Its keys are digests of the old tenant.
                self._sql.run(delete(table).where(_rows(table, source)))
            elif "owner" in table.c and table not in (records, traces):
                self._move_bookkeeping(table, source, tenant_mark(tenant_id))
        return moved

    def _move_records(self, source: Scope, tenant_id: str) -> Counter[str]:
        repository, mark = RecordRepository(self._sql), tenant_mark(tenant_id)
        theirs = [_rows(records, source)]
        if source.user_id is not None:
            theirs.append(records.c.reach.in_(("user", "owner")))
        moved: Counter[str] = Counter()
        for ids in in_batches(self._sql.run(select(records.c.id).where(*theirs)).scalars().all()):
            for record in repository.by_ids(ids).values():
                key = record.key
                if record.store == LESSONS:
                    key = _SOURCE_KEY.sub(rf"\g<0>{mark}", key)
                owner = record.owner and record.owner.replace(":", f"{mark}:", 1)
                repository.change(record, tenant_id=tenant_id, owner=owner, key=key)
                moved["turns" if record.store == TURNS else record.store] += record.status == "active"
        return moved

    def _move_traces(self, source: Scope, tenant_id: str) -> int:
        PropertyRepository(self._sql).note_removal()
        found = self._sql.run(select(traces.c.seq).where(_rows(traces, source))).scalars().all()
        for batch in in_batches(found):
            query = select(*traces.c["seq", "owner", "body"]).where(traces.c.seq.in_(batch))
            rows = [
                {
                    "position": seq,
                    "owner": owner.replace(":", f"{tenant_mark(tenant_id)}:", 1),
                    "body": _with_tenant(body, tenant_id),
                }
                for seq, owner, body in self._sql.run(query)
            ]
            # Without its lease, a worker that holds the old copy drops its result and starts again.
            changes = update(traces).where(traces.c.seq == bindparam("position"))
            self._sql.run(changes.values(tenant_id=tenant_id, lease=None, lease_until=None), rows)
        return len(found)

    def _move_bookkeeping(self, table: Table, source: Scope, mark: str) -> None:
        """Add the tenant's mark to the rows' owners and ids. A row that the tenant has too is dropped."""
        theirs = _rows(table, source)
        rows = [dict(row) for row in self._sql.run(select(table).where(theirs)).mappings()]
        self._sql.run(delete(table).where(theirs))
        for row in rows:
            row["owner"] = row["owner"].replace(":", f"{mark}:", 1)
            row |= {name: row[name] + mark for name in _MARKED.get(table, ()) if row[name]}
        for batch in in_batches(rows):
            self._sql.run(self._sql.upsert(table).on_conflict_do_nothing(), batch)


def _rows(table: Table, source: Scope) -> Condition:
    if source.user_id is not None:
        return rows_of(table, source)
    return (table.c.project == source.project) & in_tenant(table, source)


def _with_tenant(body: str, tenant_id: str) -> str:
    try:
        return orjson.dumps(orjson.loads(body) | {"tenant_id": tenant_id}).decode()
    except (ValueError, TypeError):  # It is corrupt, which is reported when it is read.
        return body
