"""Which records of a store a caller may see. These rules keep users and tenants apart.

They apply to the calls of `machine.memories`, `machine.learnings` and the other stores. Recall does not
need them, since it reads only the partitions of its own scope.
"""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Table, false, or_

from lg_learning.storage.connection import (
    Condition,
    Repository,
    count_rows,
    in_tenant,
    rows_of,
    serving_tenant,
)
from lg_learning.storage.records import RecordRepository, unexpired
from lg_learning.storage.review import ReviewRepository, Waiting
from lg_learning.storage.tables import records
from lg_learning.types import TURNS, Record, Scope

_MAX_ID = 2**63 - 1


@dataclass(frozen=True, slots=True, kw_only=True)
class StoreView:
    """One store, as one caller sees it.

    Attributes:
        store: The store's name.
        scope: The caller, with the store's namespace.
        personal: Whether each record of the store belongs to one user.
        all_users: Whether the caller is an operator. If not, a scope with no user sees only shared records.
        all_tenants: Whether the caller is an operator of every tenant.
        one_thread: Whether listings keep to the scope's thread.
    """

    store: str
    scope: Scope
    personal: bool
    all_users: bool
    all_tenants: bool
    one_thread: bool


class VisibleRecordRepository(Repository):
    """Reads records through a `StoreView`. Every list is newest first."""

    def get(self, view: StoreView, record_id: int, *, or_turn: bool = False) -> Record | None:
        """The record, if the caller may see it. With `or_turn`, the id may be that of a past turn."""
        if not 0 < record_id <= _MAX_ID:
            return None
        found = RecordRepository(self._sql).where(records.c.id == record_id, *_permitted(view, or_turn))
        return found[0] if found else None

    def among(self, view: StoreView, ids: Collection[int]) -> list[Record]:
        """Those of the records that the caller may see."""
        return RecordRepository(self._sql).where(records.c.id.in_(ids), *_permitted(view))

    def find(
        self, view: StoreView, statuses: Collection[str] | None, *, limit: int | None, offset: int
    ) -> list[Record]:
        return RecordRepository(self._sql).where(*_listed(view, statuses), limit=limit, offset=offset)

    def count(self, view: StoreView, statuses: Collection[str] | None) -> int:
        return count_rows(self._sql, records, *_listed(view, statuses))

    def to_review(self, view: StoreView, *, limit: int | None, offset: int) -> list[Waiting]:
        """The records that are pending or serve only their owner, those that most users have met first."""
        where = _listed(view, ("active", "pending"))
        return ReviewRepository(self._sql).ranked(where, limit=limit, offset=offset)


def runs_in(view: StoreView, table: Table) -> list[Condition]:
    """Keeps a table of runs to those that the caller may see."""
    if view.all_users:
        return [] if view.all_tenants else [in_tenant(table, view.scope)]
    return [table.c.owner == view.scope.owner if view.scope.user_id else false()]


def _permitted(view: StoreView, or_turn: bool = False) -> list[Condition]:
    """An operator sees the whole store, or a tenant's. A user sees their own records and the shared ones."""
    where = [
        records.c.project == view.scope.project,
        records.c.store.in_([view.store, TURNS] if or_turn else [view.store]),
        records.c.status != "deleted",
    ]
    if not view.all_tenants:
        where.append(serving_tenant(records, view.scope))
    if view.all_users:
        return where
    own = rows_of(records, view.scope)
    if view.personal:
        return [*where, own, records.c.reach == "user"]
    return [*where, or_(records.c.reach.not_in(("user", "owner")), own)]


def _listed(view: StoreView, statuses: Collection[str] | None) -> list[Condition]:
    """The permitted records that serve the scope's namespace, or else its agent."""
    scope, where = view.scope, _permitted(view)
    whole_project = records.c.reach == "project"
    if scope.namespace:
        where.append(or_(records.c.namespace == scope.namespace, whole_project))
    elif not view.personal:
        where.append(or_((records.c.agent == scope.agent) & records.c.namespace.is_(None), whole_project))
    if view.one_thread:
        where.append(records.c.thread_id == scope.thread_id)
    if statuses is not None:
        # `+ ""` takes a tenant's shared records off the index that lists every tenant's.
        status = records.c.status + "" if scope.tenant_id and not view.personal else records.c.status
        where.append(status.in_(statuses))
    if statuses == ["active"]:
        where.append(unexpired())
    return where
