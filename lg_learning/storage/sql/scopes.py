"""Scopes: the sets of records that one audience is served, each with a version for caches to follow."""

from functools import lru_cache
from hashlib import blake2b

from sqlalchemy import bindparam, update

from lg_learning.records import Reach, Record
from lg_learning.storage.sql.schema import scopes
from lg_learning.storage.sql.session import Prepared, Session, upsert

_RAISE_VERSION = Prepared(
    lambda dialect: (
        upsert(scopes, dialect)
        .values(scope=bindparam("scope"), version=1)
        .on_conflict_do_update(index_elements=[scopes.c.scope], set_={"version": scopes.c.version + 1})
        .returning(scopes.c.version, scopes.c.erased_at)
    )
)


@lru_cache(maxsize=4096)
def _digest(*parts: str | None) -> str:
    # Hashed, so that a scope's row can outlive an erasure without naming the user. Ids hold no NUL.
    return blake2b("\0".join(part or "" for part in parts).encode(), digest_size=16).hexdigest()


def scope_for(
    reach: Reach,
    project: str,
    *,
    user_id: str | None = None,
    owner: str | None = None,
    agent: str | None = None,
    namespace: str | None = None,
) -> str:
    parts = {
        "user": (user_id,),
        "owner": (owner, namespace, None if namespace else agent),
        "agent": (agent,),
        "namespace": (namespace,),
        "project": (),
    }[reach]
    return _digest(project, reach, *parts)


def scope_of(record: Record) -> str:
    return scope_for(
        record.reach,
        record.project,
        user_id=record.user_id,
        owner=record.owner,
        agent=record.agent,
        namespace=record.namespace,
    )


def lock(tx: Session, scope: str) -> float | None:
    """Raise the scope's version, which locks it until the commit. Returns when it was last erased."""
    [(tx.versions[scope], erased_at)] = tx.fast(_RAISE_VERSION, {"scope": scope})
    return erased_at  # type: ignore[no-any-return]


def next_version(tx: Session, scope: str) -> int:
    """The version to stamp on each row that this transaction writes in the scope."""
    if scope not in tx.versions:
        lock(tx, scope)
    return tx.versions[scope]


def invalidate(tx: Session, scope: str, *, erased_at: float | None = None) -> None:
    """Tell every cache that rows have left the scope."""
    next_version(tx, scope)
    erasure = {} if erased_at is None else {"erased_at": erased_at}
    tx.run(update(scopes).where(scopes.c.scope == scope).values(epoch=scopes.c.epoch + 1, **erasure))
