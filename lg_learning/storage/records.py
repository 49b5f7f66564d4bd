"""Records and past turns, to and from their rows."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import fields
from operator import attrgetter
from struct import pack
from typing import Any, TypedDict, Unpack
from zlib import crc32

import orjson
from sqlalchemy import ColumnElement, Integer, bindparam, func, insert, literal_column, or_, select, update

from lg_learning.runtime import clock
from lg_learning.storage import locks, partitions
from lg_learning.storage.connection import Prepared, Repository, Row, in_batches, matching
from lg_learning.storage.partitions import PartitionRepository
from lg_learning.storage.tables import records
from lg_learning.text import flags
from lg_learning.text.tokens import term_hash, terms_of, words
from lg_learning.types import LESSONS, TURNS, Message, Record, Status, Trace, scope_of

MAX_EMBEDDED_CHARS = 1000
_TAIL_CHARS = 300


def packed_terms(record: Record) -> bytes:
    """The record's text flags and then its distinct terms, as 32-bit numbers."""
    found = dict.fromkeys(words(f"{record.keywords} {record.text}"))
    hashes = {term_hash(term) for word in found for term in terms_of(word)}
    return pack(f"<{len(hashes) + 1}I", flags.flags_of(record.text, found.keys()), *hashes)


def embedded_text(text: str, keywords: str = "") -> str:
    """The text to embed. A long one is cut to its two ends, where pasted text is usually explained."""
    whole = f"{text} {keywords}" if keywords else text
    if len(whole) <= MAX_EMBEDDED_CHARS:
        return whole
    # The tail goes first, since a model that reads fewer tokens than this drops the last ones.
    return f"{whole[-_TAIL_CHARS:]} {whole[: MAX_EMBEDDED_CHARS - _TAIL_CHARS - 1]}"


Embedding = tuple[str, bytes]
"""An embedder's name, and its packed vector."""
_FIELDS = [field.name for field in fields(Record) if field.name in records.c]
_JSON = ("data", "sources", "threads", "traces", "meta")
_TIMES = ("at", "until", "created_at", "updated_at")
_JSON_INDEXES, _TIME_INDEXES = ([*map(_FIELDS.index, names)] for names in (_JSON, _TIMES))
_STANDING = _FIELDS.index("standing")
_MAX_ID = 2**63 - 1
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
_NEWEST = Prepared(
    lambda _: (
        select(*COLUMNS)
        .where(records.c.scope == bindparam("scope"), records.c.store == bindparam("store"))
        .order_by(records.c.id.desc())
        .limit(bindparam("limit", type_=Integer))
    )
)


class RecordFilter(TypedDict, total=False):
    """Values of columns to match. A collection matches any of its items, and `None` matches no value."""

    id: int | Collection[int]
    scope: str
    """A partition's id."""
    project: str
    store: str | Collection[str]
    status: str | Collection[str]
    reach: str | Collection[str]
    key: str | Collection[str]
    agent: str | None
    namespace: str | None
    tenant_id: str | None
    user_id: str | None
    thread_id: str | Collection[str] | None
    owner: str
    standing: int
    first_id: Collection[int]
    superseded_by: Collection[int]


def unexpired() -> ColumnElement[bool]:
    """Matches the records that have not passed their `until`."""
    return or_(records.c.until.is_(None), records.c.until > clock.seconds())


def from_row(row: Sequence[Any]) -> Record:
    """Build a record from a row that starts with `COLUMNS`, which are in the order of its fields."""
    values = [*row[: len(COLUMNS)]]
    for place in _JSON_INDEXES:
        values[place] = orjson.loads(values[place])
    for place in _TIME_INDEXES:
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


class RecordRepository(Repository):
    """Records of every store. The rules for changing them are in `stores.writer`."""

    def _new_row(self, record: Record, embedding: Embedding | None) -> dict[str, Any]:
        values = _to_columns(dict(zip(_WRITTEN, _written(record), strict=True)))
        values["scope"] = partition = partitions.partition_of(record)
        values["version"] = PartitionRepository(self._sql).next_version(partition)
        values["terms"] = packed_terms(record)
        values["embedder"], values["vector"] = embedding or (None, None)
        return values

    def add(self, record: Record, embedding: Embedding | None = None) -> Record:
        """Insert the record and set its id."""
        self._sql.require(locks.of_record(record, partitions.partition_of(record)))
        [(record.id,)] = self._sql.fast(_INSERT, self._new_row(record, embedding))
        return record

    def append(self, record: Record, embedding: Embedding | None) -> None:
        """Insert a record without fetching its id, for which SQLite would make a temporary table."""
        self._sql.fast(_APPEND, self._new_row(record, embedding))

    def change(self, record: Record, **changes: Any) -> Record:
        """Set fields of a stored record in place, keeping its partition, terms and vector in step."""
        old_partition = partitions.partition_of(record)
        self._sql.require(locks.of_record(record, old_partition))
        changes["updated_at"] = clock.now()
        for name, value in changes.items():
            setattr(record, name, value)
        values = _to_columns({**changes})
        values["scope"] = partition = partitions.partition_of(record)
        values["version"] = PartitionRepository(self._sql).next_version(partition)
        if partition != old_partition:
            PartitionRepository(self._sql).invalidate(old_partition)
        if "text" in changes or "keywords" in changes:
            values.update(terms=packed_terms(record), embedder=None, vector=None)
        self._sql.run(update(records).where(records.c.id == record.id), values)
        return record

    def wipe(self, record: Record) -> None:
        """Delete a record's content. The empty row is how caches and the vector index learn of that."""
        self.change(record, status="deleted", text="", keywords="", key="", data={}, meta={})

    def save(self, record: Record) -> Record:
        """Insert a new record, or write every field of one that has an id."""
        if not record.id:
            return self.add(record)
        return self.change(record, **{name: getattr(record, name) for name in _WRITTEN})

    def get(self, record_id: int) -> Record | None:
        return self.by_ids([record_id]).get(record_id) if 0 < record_id <= _MAX_ID else None

    def by_ids(self, ids: Sequence[int]) -> dict[int, Record]:
        """Those of the records that exist, by id, in the order given."""
        rows = self._sql.by_key(records, "id", tuple(_FIELDS), ids)
        found = {record.id: record for record in map(from_row, rows)}
        return {id: found[id] for id in ids if id in found}

    def last_id(self) -> int:
        """The highest id in the database, or 0 if it has no record."""
        return self._sql.run(select(func.max(records.c.id))).scalar() or 0

    def of_lineage(self, lineage: int) -> list[Record]:
        """The versions of one record that have not been deleted, newest first."""
        is_version = or_(records.c.id == lineage, records.c.first_id == lineage)
        return self.where(is_version, records.c.status != "deleted")

    def by_key(self, partition: str, store: str, key: str, status: str = "active") -> list[Record]:
        rows = self._sql.fast(_BY_KEY, {"scope": partition, "store": store, "key": key, "status": status})
        return [*map(from_row, rows)]

    def newest(self, partition: str, store: str, limit: int) -> list[Record]:
        """A store's newest records in a partition, whatever their status."""
        return [*map(from_row, self._sql.fast(_NEWEST, {"scope": partition, "store": store, "limit": limit}))]

    def with_meta_value(self, partition: str, store: str, value: str) -> list[Record]:
        """The store's active records whose `meta` may hold this string, such as an alias."""
        active = matching(records, {"scope": partition, "store": store, "status": "active"})
        return self.where(*active, records.c.meta.contains(orjson.dumps(value).decode(), autoescape=True))

    def with_meta_key(self, partition: str, status: str, key: str) -> list[Record]:
        """The partition's records with this status whose `meta` may have this key."""
        chosen = matching(records, {"scope": partition, "status": status})
        return self.where(*chosen, records.c.meta.contains(f'"{key}":', autoescape=True))

    def with_any_term(self, partition: str, terms: Collection[str]) -> list[Record]:
        """The partition's records that may hold one of these search terms, whatever their status."""
        hashes = [pack("<I", term_hash(term)) for term in terms]
        rows = self._sql.run(select(records.c.id, records.c.terms).where(records.c.scope == partition))
        ids = [id for id, packed in rows if any(each in packed for each in hashes)]
        return list(self.by_ids(ids).values())

    def duplicates(self, record: Record, status: str = "active") -> list[Record]:
        """The records with this one's partition, store and key."""
        return self.by_key(partitions.partition_of(record), record.store, record.key, status)

    def find(
        self, *, limit: int | None = None, offset: int = 0, **filters: Unpack[RecordFilter]
    ) -> list[Record]:
        """The records that match every filter, newest first."""
        return self.where(*matching(records, filters), limit=limit, offset=offset)

    def where(self, *where: ColumnElement[bool], limit: int | None = None, offset: int = 0) -> list[Record]:
        """As `find`, for other repositories, which bring conditions of their own."""
        query = (
            select(*COLUMNS).where(*where).order_by(records.c.id.desc()).limit(limit).offset(offset or None)
        )
        return [*map(from_row, self._sql.run(query).all())]

    def versions(self, record: Record) -> list[Record]:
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
            fresh = [each for each in self.where(linked) if each.id not in found]
            found.update({each.id: each for each in fresh})
        return sorted(found.values(), key=lambda each: each.id)

    def rehearse(self, change: Callable[[], object]) -> list[tuple[Record, Status]]:
        """Make a change and undo it. Returns each record whose status it set, as it was, with that status."""
        self._sql.driver.execute("SAVEPOINT rehearsal")
        change()
        touched = dict(self._sql.versions)
        # Only lessons are ever removed outright. Any other change leaves a row with the new version.
        lessons = select(records.c.id).where(records.c.scope.in_(touched), records.c.store == LESSONS)
        left = set(self._sql.run(lessons).scalars())
        after = {
            record.id: record.status
            for partition, version in touched.items()
            for record in self.where(records.c.scope == partition, records.c.version == version)
        }
        self._sql.driver.execute("ROLLBACK TO SAVEPOINT rehearsal")
        self._sql.versions.clear()
        after |= {id: "deleted" for id in self._sql.run(lessons).scalars() if id not in left}
        before = self.by_ids(sorted(after))
        return [(record, after[id]) for id, record in before.items() if record.status != after[id]]


KnownVector = Callable[[str], Embedding | None]
"""Gives a text's embedding if recall has just computed it, and otherwise `None`."""

# With a bound store, SQLite would plan the statement again each time, to see if the lessons' index applies.
_IS_TURN = records.c.store == literal_column(f"'{TURNS}'")
_WITH_ID = select(records.c.id, records.c.status, records.c.meta).where(
    records.c.scope == bindparam("scope"), _IS_TURN, records.c.key == bindparam("key")
)
# Two statements, because Postgres uses no index for IS NOT DISTINCT FROM.
_IN_THREAD = Prepared(lambda _: _WITH_ID.where(records.c.thread_id == bindparam("thread")))
_IN_NO_THREAD = Prepared(lambda _: _WITH_ID.where(records.c.thread_id.is_(None)))


def _exchanges(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    """Each message of the user's, with the replies to it."""
    starts = [index for index, message in enumerate(messages) if index == 0 or message.role == "user"]
    for start, end in zip(starts, [*starts[1:], len(messages)], strict=False):
        yield messages[start:end]


def _checksum(message: Message) -> int:
    return crc32(message.text.encode())


class TurnRepository(Repository):
    """Past turns, which are records too, so that they are ranked together with facts."""

    def with_message_id(self, partition: str, key: str, thread_id: str | None) -> list[Row]:
        """The `id`, `status` and `meta` of the thread's turns that have this message id."""
        statement = _IN_NO_THREAD if thread_id is None else _IN_THREAD
        return self._sql.fast(statement, {"scope": partition, "key": key, "thread": thread_id})

    def status_of(self, trace: Trace, message: Message) -> Status | None:
        """The status of the message in this user's thread, or `None` if it is new there."""
        partition = partitions.partition_for(trace.scope, "user")
        for _, status, meta in self.with_message_id(partition, message.id, trace.thread_id):
            # Apps reuse ids, so the same id on other words is another message.
            if orjson.loads(meta)["checksum"] == _checksum(message):
                return status  # type: ignore[no-any-return]
        return None

    def forgotten(self, trace: Trace) -> set[str]:
        """The ids of the trace's messages that were deleted with a fact, and must not be learned again."""
        return {message.id for message in trace.messages if self.status_of(trace, message) == "deleted"}

    def any_deleted(self, thread: Sequence[Trace]) -> bool:
        """Whether a message of these runs, which are of one thread, has been deleted."""
        said = {(message.id, _checksum(message)) for trace in thread for message in trace.messages}
        partition, thread_id = partitions.partition_for(thread[0].scope, "user"), thread[0].thread_id
        turns = matching(records, {"scope": partition, "store": TURNS, "thread_id": thread_id})
        # "+ ''" keeps the planner on the index of keys.
        deleted = select(records.c.key, records.c.meta).where(*turns, records.c.status + "" == "deleted")
        return any(
            (key, orjson.loads(meta)["checksum"]) in said
            for ids in in_batches({id for id, _ in said})
            for key, meta in self._sql.run(deleted.where(records.c.key.in_(ids))).all()
        )

    def add(self, trace: Trace, status: Status, known_vector: KnownVector | None = None) -> list[Message]:
        """Store and return the trace's new messages. Unless they are active, only their ids are kept."""
        added, now = [], clock.now()
        for exchange in _exchanges(trace.messages):
            known = [self.status_of(trace, message) for message in exchange]
            # The reply to a request to forget something tends to repeat it.
            new_status: Status = "deleted" if "deleted" in known else status
            searchable = new_status == "active"
            for message in (message for message, stored in zip(exchange, known, strict=True) if not stored):
                others = [other.id for other in exchange if other is not message]
                turn = Record(
                    store=TURNS,
                    text=message.text if searchable else "",
                    status=new_status,
                    origin="turn",
                    key=message.id,
                    data={"role": message.role, "name": message.name},
                    project=trace.project,
                    reach="user",
                    tenant_id=trace.tenant_id,
                    user_id=trace.user_id,
                    thread_id=trace.thread_id,
                    sources=[message.id],
                    traces=[trace.id],
                    at=message.at or trace.started_at,
                    meta={"exchange": others, "checksum": _checksum(message)},
                    created_at=now,
                    updated_at=now,
                )
                RecordRepository(self._sql).append(
                    turn, known_vector(turn.text) if known_vector and searchable else None
                )
                added.append(message)
        return added

    def set_status(self, fact: Record, sources: Collection[str], status: Status) -> list[Record]:
        """Take the exchanges that a fact came from out of recall, or put them back. Returns their turns."""
        if fact.user_id is None or not sources:
            return []
        partition = partitions.partition_for(scope_of(fact), "user")

        def turns(ids: Collection[str]) -> list[Record]:
            return RecordRepository(self._sql).where(
                records.c.scope == partition, records.c.store == TURNS, records.c.key.in_(ids)
            )

        threads = [fact.thread_id] if fact.store == TURNS else fact.threads
        cited = [turn for turn in turns(sources) if not threads or turn.thread_id in (None, *threads)]
        wanted = {(turn.thread_id, key) for turn in cited for key in (turn.key, *turn.meta["exchange"])}
        exchanges = [
            turn for turn in turns({key for _, key in wanted}) if (turn.thread_id, turn.key) in wanted
        ]
        for turn in exchanges:
            if status == "deleted":
                RecordRepository(self._sql).change(turn, status=status, text="")
            elif turn.status in ("active", "superseded"):
                RecordRepository(self._sql).change(turn, status=status)
        return exchanges
