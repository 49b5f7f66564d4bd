"""One set of verbs for every store."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Literal, get_args

from sqlalchemy import ColumnElement, false, func, or_, select

from lg_learning import clock
from lg_learning.errors import InvalidInputError, NotFoundError
from lg_learning.identity import Id, Identity, normal_id
from lg_learning.manage import arguments, memory
from lg_learning.manage.arguments import OMITTED, Omitted, RecordId
from lg_learning.manage.async_twin import async_twin
from lg_learning.manage.listing import Listing
from lg_learning.parts import Parts
from lg_learning.records import TURNS, Record, Status
from lg_learning.storage import record_rows, scopes
from lg_learning.storage.schema import records
from lg_learning.storage.session import Session
from lg_learning.stores.changes import Decide, Delete, Put, Revise, Supersede
from lg_learning.stores.declaration import Data, Store

User = Id | Omitted | None
"""Left out, a call is an operator's and reaches every user. Given, even as `None`, it reaches no other."""
Conditions = list[ColumnElement[bool]]
TO_REVIEW = or_(records.c.status == "pending", (records.c.status == "active") & (records.c.reach == "owner"))


class Collection:
    def __init__(self, parts: Parts, name: str) -> None:
        self._parts = parts
        self.name = name

    def __repr__(self) -> str:
        return f"<{self.name} of project {self._parts.settings.project!r}>"

    @property
    def store(self) -> Store:
        return self._parts.engine.store(self.name)

    def add(
        self,
        /,
        text: str | None = None,
        *,
        user_id: Id | None = None,
        thread_id: Id | None = None,
        agent: str | None = None,
        sources: Sequence[Id] | str = (),
        at: clock.When | None = None,
        until: clock.When | None = None,
        **fields: Any,
    ) -> Record:
        """Add a record, or in a keyed store patch the one that it names. Different text is never merged."""
        put = Put(
            store=self.name,
            who=self._parts.settings.identity(user_id, thread_id, agent),
            data=self._data(text, fields),
            sources=_message_ids(sources),
            at=None if at is None else clock.parse(at),
            until=None if until is None else clock.parse(until),
        )
        with self._parts.db.write() as tx:
            return self._parts.engine.apply(tx, put).record

    def get(
        self,
        /,
        id: RecordId | None = None,
        *,
        user_id: User = OMITTED,
        thread_id: Id | None = None,
        **key: Any,
    ) -> Record | None:
        """The record with this id or, in a keyed store, the one that the keywords name."""
        with self._parts.db.read() as session:
            return self._find(session, id, user_id, thread_id, key)

    def list(
        self,
        *,
        user_id: User = OMITTED,
        thread_id: Id | None = None,
        agent: str | None = None,
        status: Status | Literal["all"] | None = "active",
        limit: int | None = None,
        offset: int = 0,
    ) -> Listing[Record]:
        """Records, newest first. "active" leaves out those that have passed their `until`."""
        where = self._matching(user_id, thread_id, agent, status)
        page = arguments.page(limit, offset)
        with self._parts.db.read() as session:
            return Listing(record_rows.find(session, *where, **page))

    def count(
        self,
        *,
        user_id: User = OMITTED,
        thread_id: Id | None = None,
        agent: str | None = None,
        status: Status | Literal["all"] | None = "active",
    ) -> int:
        counted = select(func.count()).where(*self._matching(user_id, thread_id, agent, status))
        with self._parts.db.read() as session:
            return int(session.run(counted).scalar_one())

    def search(
        self,
        query: str,
        *,
        user_id: Id | None = None,
        thread_id: Id | None = None,
        agent: str | None = None,
        limit: int = 10,
    ) -> Listing[Record]:
        """The active records that match, best first, each with its `score`."""
        parts = self._parts
        who = parts.settings.identity(user_id, thread_id, agent)
        if self.store.personal and who.user_id is None:
            raise InvalidInputError(f"{self.name} needs a user_id.")
        hits = memory.search(parts, query, who, limit, [self.name])
        found: Listing[Record] = Listing()
        with parts.db.read() as session:
            for hit in hits:
                if record := record_rows.get(session, hit.id):
                    record.score = hit.score
                    found.append(record)
        return found

    def update(
        self,
        /,
        id: RecordId | None = None,
        text: str | None = None,
        *,
        user_id: User = OMITTED,
        thread_id: Id | None = None,
        until: clock.When | Omitted | None = OMITTED,
        **fields: Any,
    ) -> Record:
        """Set these fields in a new version, and return it. `None` clears a field.

        In a keyed store the keywords can name the record instead of an id, and it is made if need be.
        """
        data = self._data(text, fields)
        who = self._who(user_id, thread_id)
        end: datetime | Literal["keep"] | None
        end = "keep" if until is OMITTED else None if until is None else clock.parse(until)
        with self._parts.db.write() as tx:
            key = {name: data[name] for name in self.store.key or () if name in data}
            record = self._find(tx, id, user_id, thread_id, key)
            if record is None and id is None:
                put = Put(store=self.name, who=who, data=data, until=None if end == "keep" else end)
                return self._parts.engine.apply(tx, put).record
            if id is None:
                data = {name: value for name, value in data.items() if name not in key}
            change = Revise(id=self._found(record, id).id, who=who, data=data, until=end)
            return self._parts.engine.apply(tx, change).record

    def supersede(
        self, /, id: RecordId, by: RecordId | None = None, *, user_id: User = OMITTED, **fields: Any
    ) -> Record:
        """Replace a record with another, given by id, or with new text or fields. It stays in history."""
        if isinstance(by, str) and not by.isdecimal():
            return self.update(id, by, user_id=user_id, **fields)
        if (by is None) != bool(fields):
            raise InvalidInputError("Say what replaces the record: another's id, or new text or fields.")
        if by is None:
            return self.update(id, user_id=user_id, **fields)
        with self._parts.db.write() as tx:
            old, new = (self._require(tx, each, user_id) for each in (id, by))
            return self._parts.engine.apply(tx, Supersede(old.id, new.id)).record

    def delete(
        self,
        /,
        id: RecordId | None = None,
        *,
        user_id: User = OMITTED,
        thread_id: Id | None = None,
        **key: Any,
    ) -> None:
        """Wipe a record and its earlier versions, and take the exchanges behind it out of recall.

        The id may also be that of a past turn, as `machine.search` gives it.
        """
        with self._parts.db.write() as tx:
            record = self._find(tx, id, user_id, thread_id, key, or_turn=self.store.personal)
            self._parts.engine.apply(tx, Delete(self._found(record, id).id))

    def history(
        self,
        /,
        id: RecordId | None = None,
        *,
        user_id: User = OMITTED,
        thread_id: Id | None = None,
        **key: Any,
    ) -> Listing[Record]:
        """Every version that led to the record or came after it, oldest first."""
        with self._parts.db.read() as session:
            record = self._find(session, id, user_id, thread_id, key)
            if record is None and id is None:
                return Listing()
            ids = [each.id for each in record_rows.versions(session, self._found(record, id))]
            visible = record_rows.find(session, records.c.id.in_(ids), *self._reachable(user_id))
        return Listing(reversed(visible))

    def approve(self, id: RecordId, *, user_id: User = OMITTED) -> Record:
        return self._decide(id, user_id, "approve")

    def reject(self, id: RecordId, *, user_id: User = OMITTED) -> Record:
        return self._decide(id, user_id, "reject")

    def restore(self, id: RecordId, *, user_id: User = OMITTED) -> Record:
        """Undo a replacement, a rejection or a retirement."""
        return self._decide(id, user_id, "restore")

    aadd = async_twin(add)
    aget = async_twin(get)
    alist = async_twin(list)
    asearch = async_twin(search)
    aupdate = async_twin(update)
    asupersede = async_twin(supersede)
    adelete = async_twin(delete)
    ahistory = async_twin(history)
    aapprove = async_twin(approve)
    areject = async_twin(reject)
    arestore = async_twin(restore)

    def _decide(
        self, id: RecordId, user_id: User, decision: Literal["approve", "reject", "retire", "restore"]
    ) -> Record:
        with self._parts.db.write() as tx:
            return self._parts.engine.apply(tx, Decide(self._require(tx, id, user_id).id, decision)).record

    def _who(self, user_id: User, thread_id: Id | None) -> Identity:
        return self._parts.settings.identity(None if user_id is OMITTED else user_id, thread_id)

    def _data(self, text: str | None, fields: Data) -> Data:
        """The positional text goes in the `text` field, or else in the schema's first."""
        names = self.store.schema.model_fields
        return fields if text is None else {"text" if "text" in names else next(iter(names)): text, **fields}

    def _require(self, session: Session, id: RecordId, user_id: User = OMITTED) -> Record:
        return self._found(self._find(session, id, user_id, None, {}), id)

    def _found(self, record: Record | None, id: RecordId | None) -> Record:
        if record is None:
            which = "such record" if id is None else f"record {arguments.record_id(id)}"
            raise NotFoundError(f"There is no {which} in {self.name}.")
        return record

    def _find(
        self,
        session: Session,
        id: RecordId | None,
        user_id: User,
        thread_id: Id | None,
        key: Data,
        *,
        or_turn: bool = False,
    ) -> Record | None:
        if id is None:
            if self.store.key is None:
                raise InvalidInputError(f"A record of {self.name} is named by its id.")
            return self._parts.engine.named(session, self.store, self._who(user_id, thread_id), key)
        number = arguments.record_id(id)
        if not 0 < number < 2**63:
            return None
        where = self._reachable(user_id, stores=[self.name, TURNS] if or_turn else None)
        return next(iter(record_rows.find(session, records.c.id == number, *where)), None)

    def _reachable(self, user_id: User, stores: Sequence[str] | None = None) -> Conditions:
        project = self._parts.settings.project
        where = [records.c.store.in_(stores or [self.name]), records.c.status != "deleted"]
        if user_id is OMITTED:
            return [*where, records.c.project == project]
        user = normal_id(user_id, "user_id")
        if self.store.personal:
            return [
                *where,
                records.c.scope == scopes.scope_for("user", project, user_id=user) if user else false(),
            ]
        own = records.c.user_id == user if user else false()
        return [*where, records.c.project == project, or_(records.c.reach.not_in(("user", "owner")), own)]

    def _matching(
        self, user_id: User, thread_id: Id | None, agent: str | None, status: str | None
    ) -> Conditions:
        store, where = self.store, self._reachable(user_id)
        if store.namespace:
            where.append(or_(records.c.namespace == store.namespace, records.c.reach == "project"))
        elif not store.personal:
            ours = records.c.agent == self._parts.settings.identity(agent=agent).agent
            where.append(or_(ours & records.c.namespace.is_(None), records.c.reach == "project"))
        if thread_id is not None and store.scope == "thread":
            where.append(records.c.thread_id == normal_id(thread_id, "thread_id"))
        if status not in (None, "all", *get_args(Status)):
            raise InvalidInputError(f'status must be "all" or one of {", ".join(get_args(Status))}.')
        if status not in (None, "all"):
            where.append(records.c.status == status)
        if status == "active":
            where.append(or_(records.c.until.is_(None), records.c.until > clock.seconds()))
        return where


def _message_ids(sources: Sequence[Id] | str | None) -> Sequence[str]:
    ids = [sources] if isinstance(sources, str) or not isinstance(sources, Iterable) else sources
    return [text for each in ids if (text := normal_id(each, "A source"))]
