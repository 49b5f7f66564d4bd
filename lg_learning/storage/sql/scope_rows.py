"""Reading a scope as a cache does: its version, and the rows that changed since another."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from sqlalchemy import Select, bindparam, case, func, select, tuple_, union_all

from lg_learning.records import LESSONS, TURNS
from lg_learning.storage.sql.database import Database
from lg_learning.storage.sql.schema import records, scopes
from lg_learning.storage.sql.session import Prepared, Row

LAST_ID = 2**53
_PAGE_ROWS = 4096


class Entry(NamedTuple):
    """What ranking needs of a record."""

    id: int
    standing: int
    at: float
    until: float | None
    store: str
    key: str
    thread_id: str | None
    text: str
    data: str | None
    sources: str | None
    threads: str | None
    cues: int


TERMS, VECTOR, VERSION = range(len(Entry._fields) - 1, len(Entry._fields) + 2)
"""A loaded row has these in place of the cues. One that is not active has no terms."""


def _page() -> Select[Row]:
    # Each value that is left out is one object less to make and to keep, for each row.
    sparse = {
        "data": case((records.c.store != LESSONS, records.c.data)),
        "sources": case((records.c.store != TURNS, records.c.sources)),
        "threads": func.nullif(records.c.threads, "[]"),
    }
    return (
        select(
            *(sparse.get(name, records.c[name]) for name in Entry._fields[:TERMS]),
            case((records.c.status == "active", records.c.terms)),
            case((records.c.embedder == bindparam("stamp"), records.c.vector)),
            records.c.version,
        )
        .where(
            records.c.scope == bindparam("scope"),
            tuple_(records.c.version, records.c.id) > tuple_(bindparam("version"), bindparam("after")),
        )
        .order_by(records.c.version, records.c.id)
        .limit(_PAGE_ROWS)
    )


_CHANGED = Prepared(lambda _: _page())
_ACTIVE = Prepared(lambda _: _page().where(records.c.status == "active"))


@cache
def _versions(count: int) -> tuple[Prepared, list[str]]:
    columns = scopes.c.scope, scopes.c.version, scopes.c.epoch
    names = [f"scope{place}" for place in range(count)]
    # Not IN, for which SQLite would fill a temporary table.
    each = [select(*columns).where(scopes.c.scope == bindparam(name)) for name in names]
    return Prepared(lambda _: union_all(*each)), names


def versions(db: Database, wanted: Sequence[str]) -> dict[str, tuple[int, int]]:
    """The version and the epoch of each scope that has ever been written to."""
    statement, names = _versions(len(wanted))
    rows = db.fetch(statement, dict(zip(names, wanted, strict=True)))
    return {scope: (version, epoch) for scope, version, epoch in rows}


def changes(db: Database, scope: str, since: int, stamp: str) -> Iterator[list[Row]]:
    """Pages of the rows written after a version, each with its vector if that has the stamp."""
    values = {"scope": scope, "version": since, "after": LAST_ID, "stamp": stamp}
    while rows := db.fetch(_CHANGED if since else _ACTIVE, values):
        yield rows
        if len(rows) < _PAGE_ROWS:
            return
        values["after"], values["version"] = rows[-1][0], rows[-1][VERSION]
