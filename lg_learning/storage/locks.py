"""The locks that keep concurrent transactions apart on Postgres. SQLite has one, for the whole file.

| Lock | Shared | Exclusive |
|---|---|---|
| Everything | Every `Database.transact` | `Database.write`, and changes to a lesson for all tenants |
| An owner | | Their facts, and their runs' jobs, scores and evidence |
| A tenant's lessons | Adding evidence | Changing a lesson or a vote, or other owners' evidence |
| Any other partition | | Its records |

A transaction takes all its locks first, in one order, so these cannot deadlock.
Storing a run takes none of them. It shares a lock on its tenant, which only forgetting the tenant excludes.
"""

from collections.abc import Collection
from hashlib import blake2b
from typing import NamedTuple

from lg_learning.types import ALL_TENANTS, LESSONS, Record, Scope, scope_of


class AdvisoryLock(NamedTuple):
    """A lock on a number that stands for some rows. It lasts until the end of the transaction."""

    key: int
    shared: bool = False

    @property
    def statement(self) -> str:
        """The SQL that waits for the lock."""
        return f"SELECT pg_advisory_xact_lock{'_shared' * self.shared}({self.key})"


EVERYTHING = AdvisoryLock(0x6C675F6C6561726E)
_MAX_LOCKS = 48  # Postgres has room for 64 a transaction, by default.


class MissingLockError(Exception):
    """The transaction has to start again, with these locks too."""

    def __init__(self, locks: Collection[AdvisoryLock]) -> None:
        self.locks = locks


def named(*name: str, shared: bool = False) -> AdvisoryLock:
    digest = blake2b("\0".join(name).encode(), digest_size=7).digest()
    return AdvisoryLock(int.from_bytes(digest), shared)


def of_owner(scope: Scope) -> AdvisoryLock:
    return named("owner", scope.project, scope.owner or "")


def of_tenant(scope: Scope, *, shared: bool = False) -> AdvisoryLock:
    return named("tenant", scope.tenant_key, shared=shared)


def of_lessons(scope: Scope, *, shared: bool = False) -> AdvisoryLock:
    """The lock on the lessons of the scope's tenant."""
    if scope.tenant_id == ALL_TENANTS:
        return EVERYTHING
    return named("lessons", scope.tenant_key, shared=shared)


def of_record(record: Record, partition: str) -> AdvisoryLock:
    """The lock that a write to the record needs."""
    if record.store == LESSONS:
        return of_lessons(scope_of(record))
    return of_owner(scope_of(record)) if record.reach == "user" else named("partition", partition)


def covers(held: Collection[AdvisoryLock], lock: AdvisoryLock) -> bool:
    return lock in held or AdvisoryLock(lock.key) in held or EVERYTHING in held


def in_order(locks: Collection[AdvisoryLock]) -> list[AdvisoryLock]:
    """The locks to take, in the order to take them. The first is always on everything."""
    if EVERYTHING in locks or len(locks) > _MAX_LOCKS:
        return [EVERYTHING]
    needed = {lock for lock in locks if not (lock.shared and AdvisoryLock(lock.key) in locks)}
    return [EVERYTHING._replace(shared=True), *sorted(needed)]
