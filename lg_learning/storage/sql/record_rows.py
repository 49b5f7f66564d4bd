"""Records to and from their rows. The rules for changing them are in `stores`."""

from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any

import orjson
from sqlalchemy import ColumnElement, bindparam, func, insert, or_, select, update

from lg_learning import clock
from lg_learning.records import Record
from lg_learning.storage.indexing import packed_terms
from lg_learning.storage.sql import scopes
from lg_learning.storage.sql.schema import records
from lg_learning.storage.sql.session import Prepared, Session

Embedding = tuple[str, bytes]
"""An embedder's name, and its packed vector."""
_FIELDS = [field.name for field in fields(Record) if field.name in records.c]
_JSON = ("data", "sources", "threads", "traces", "meta")
_TIMES = ("at", "until", "created_at", "updated_at")
_JSON_PLACES, _TIME_PLACES = ([*map(_FIELDS.index, names)] for names in (_JSON, _TIMES))
_STANDING = _FIELDS.index("standing")
_MAX_ID = 2**63 - 1
_IDS_AT_ONCE = 512
COLUMNS = [records.c[name] for name in _FIELDS]
LINEAGE = func.coalesce(records.c.first_id, records.c.id)
"""`Record.lineage`, in SQL."""

_WRITTEN = [name for name in _FIELDS if name != "id"]
_written = attrgetter(*_WRITTEN)
_NEW_ROW = insert(records).values(
    {each.name: bindparam(each.name) for each in records.c if each.name != "id"}
)
_INSERT = Prepared(lambda _: _NEW_ROW.returning(records.c.id))
_APPEND = Prepared(lambda _: _NEW_ROW.inline())
_BY_KEY = Prepared(
    lambda _: select(*COLUMNS).where(
        *(records.c[name] == bindparam(name) for name in ("scope", "store", "key", "status"))
    )
)


@cache
def _by_ids(count: int) -> Prepared:
    wanted = [bindparam(f"id{place}", type_=records.c.id.type) for place in range(count)]
    return Prepared(lambda _: select(*COLUMNS).where(records.c.id.in_(wanted)))


def from_row(row: Sequence[Any]) -> Record:
    """Build a record from a row that starts with `COLUMNS`, which are in the order of its fields."""
    values = [*row[: len(COLUMNS)]]
    for place in _JSON_PLACES:
        values[place] = orjson.loads(values[place])
    for place in _TIME_PLACES:
        if values[place] is not None:
            values[place] = clock.from_seconds(values[place])
    values[_STANDING] = bool(values[_STANDING])
    return Record(*values)


def _to_columns(values: dict[str, Any]) -> dict[str, Any]:
    """Convert a record's fields in place."""
    for name in _JSON:
        if name in values:
            values[name] = orjson.dumps(values[name]).decode()
    for name in _TIMES:
        if moment := values.get(name):
            values[name] = moment.timestamp()
    if "standing" in values:
        values["standing"] = int(values["standing"])
    return values


def _new_row(tx: Session, record: Record, embedding: Embedding | None) -> dict[str, Any]:
    values = _to_columns(dict(zip(_WRITTEN, _written(record), strict=True)))
    values["scope"] = scope = scopes.scope_of(record)
    values["version"] = scopes.next_version(tx, scope)
    values["terms"] = packed_terms(record)
    values["embedder"], values["vector"] = embedding or (None, None)
    return values


def add(tx: Session, record: Record, embedding: Embedding | None = None) -> Record:
    """Insert the record and set its id."""
    [(record.id,)] = tx.fast(_INSERT, _new_row(tx, record, embedding))
    return record


def append(tx: Session, record: Record, embedding: Embedding | None) -> None:
    """Insert a record whose id is not wanted: to return it, SQLite would make a temporary table."""
    tx.fast(_APPEND, _new_row(tx, record, embedding))


def change(tx: Session, record: Record, **changes: Any) -> Record:
    """Set fields of a stored record in place, keeping its scope, terms and vector in step."""
    old_scope = scopes.scope_of(record)
    changes["updated_at"] = clock.now()
    for name, value in changes.items():
        setattr(record, name, value)
    values = _to_columns({**changes})
    values["scope"] = scope = scopes.scope_of(record)
    values["version"] = scopes.next_version(tx, scope)
    if scope != old_scope:
        scopes.invalidate(tx, old_scope)
    if "text" in changes or "keywords" in changes:
        values.update(terms=packed_terms(record), embedder=None, vector=None)
    tx.run(update(records).where(records.c.id == record.id), values)
    return record


def save(tx: Session, record: Record) -> Record:
    """Insert a new record, or write every field of one that has an id."""
    if not record.id:
        return add(tx, record)
    return change(tx, record, **{name: getattr(record, name) for name in _WRITTEN})


def get(session: Session, record_id: int) -> Record | None:
    return by_ids(session, [record_id]).get(record_id) if 0 < record_id <= _MAX_ID else None


def by_ids(session: Session, ids: Sequence[int]) -> dict[int, Record]:
    """Those of the records that exist, by id, in the order given."""
    found: dict[int, Record] = {}
    for start in range(0, len(ids), _IDS_AT_ONCE):
        batch = ids[start : start + _IDS_AT_ONCE]
        # Padded to a power of two, so that a few prepared statements serve any number of ids.
        count = 1 << (len(batch) - 1).bit_length()
        values = {f"id{place}": batch[place % len(batch)] for place in range(count)}
        found |= {record.id: record for record in map(from_row, session.fast(_by_ids(count), values))}
    return {id: found[id] for id in ids if id in found}


def last_id(session: Session) -> int:
    """The highest id in the database, or 0 if it has no record."""
    return session.run(select(func.max(records.c.id))).scalar() or 0


def of_lineage(session: Session, lineage: int) -> list[Record]:
    """The versions of one record that have not been deleted, newest first."""
    is_version = or_(records.c.id == lineage, records.c.first_id == lineage)
    return find(session, is_version, records.c.status != "deleted")


def by_key(session: Session, scope: str, store: str, key: str, status: str = "active") -> list[Record]:
    rows = session.fast(_BY_KEY, {"scope": scope, "store": store, "key": key, "status": status})
    return [*map(from_row, rows)]


def namesakes(session: Session, record: Record, status: str = "active") -> list[Record]:
    """The records with this one's scope, store and key."""
    return by_key(session, scopes.scope_of(record), record.store, record.key, status)


def find(
    session: Session, *where: ColumnElement[bool], limit: int | None = None, offset: int = 0
) -> list[Record]:
    """The matching records, newest first."""
    query = select(*COLUMNS).where(*where).order_by(records.c.id.desc()).limit(limit).offset(offset or None)
    return [*map(from_row, session.run(query).all())]


def versions(session: Session, record: Record) -> list[Record]:
    """The record with all that it replaced and all that replaced it, oldest first."""
    found: dict[int, Record] = {}
    fresh = [record]
    while fresh:
        lineages = {each.lineage for each in fresh}
        linked = or_(
            records.c.id.in_(lineages | {each.superseded_by for each in fresh if each.superseded_by}),
            records.c.first_id.in_(lineages),
            records.c.superseded_by.in_([each.id for each in fresh]),
        )
        fresh = [each for each in find(session, linked) if each.id not in found]
        found.update({each.id: each for each in fresh})
    return sorted(found.values(), key=lambda each: each.id)
