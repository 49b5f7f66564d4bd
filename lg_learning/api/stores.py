"""`machine.memories`, `machine.profile` and the other stores: the calls that every store has."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

from lg_learning.api import arguments
from lg_learning.api.arguments import OMITTED, Omitted, RecordId, Tenant, User, async_twin, given
from lg_learning.config import Settings
from lg_learning.display.notebook import Listing
from lg_learning.errors import InvalidInputError, NotFoundError
from lg_learning.redaction.masker import Masker
from lg_learning.retrieval.service import RecallService
from lg_learning.runtime import clock
from lg_learning.runtime.concurrency import ThreadPool
from lg_learning.storage import locks
from lg_learning.storage.database import Database, Session
from lg_learning.storage.visibility import StoreView
from lg_learning.stores.definitions import Data, Store
from lg_learning.stores.upsert import Change, Decide, Delete, Put, Revise, Supersede
from lg_learning.stores.writer import StoreWriter
from lg_learning.text.dates import parse_end, parse_time
from lg_learning.types import ALL_TENANTS, LESSONS, Id, Record, Scope, Status


class Collection:
    """The records of one store. A machine makes one for each store.

    A call that leaves out `user_id` is an operator's, and reaches every user's records. A call that gives
    one, even `None`, never reaches another user's. A call that gives `tenant_id`, even `None`, keeps to that
    tenant. If it is left out, a `user_id` or a key means the one with no tenant, and an operator reaches
    every tenant.

    Any call on a store that is off raises `ConfigurationError`. Each call but `count` has an async twin,
    such as `aadd`.

    Attributes:
        name: The store's name.

    Example:
        >>> fact = machine.memories.add("Lives in Leeds", user_id="ann")
        >>> machine.memories.get(fact.id, user_id="bob") is None
        True
    """

    def __init__(
        self,
        name: str,
        *,
        settings: Settings,
        db: Database,
        writer: StoreWriter,
        recall_service: RecallService,
        masker: Masker,
        threads: ThreadPool,
        handle: object,
    ) -> None:
        self.name = name
        self._settings = settings
        self._db = db
        self._writer = writer
        self._recall_service = recall_service
        self._masker = masker
        self._threads = threads
        self._handle = handle

    def __repr__(self) -> str:
        return f"<{self.name} of project {self._settings.project!r}>"

    @property
    def store(self) -> Store:
        """The store's definition."""
        return self._writer.store(self.name)

    def add(
        self,
        /,
        text: str | None = None,
        *,
        user_id: Id | None = None,
        tenant_id: Tenant = OMITTED,
        thread_id: Id | None = None,
        agent: str | None = None,
        sources: Sequence[Id] | str = (),
        at: clock.When | None = None,
        until: clock.When | None = None,
        **fields: Any,
    ) -> Record:
        """Add a record. In a keyed store, patch the record that the fields name, if there is one.

        Different texts are never merged.

        Args:
            text: The value of the schema's `text` field, or else of its first field.
            user_id: Whose record it is. A personal store needs one.
            tenant_id: Its tenant. A lesson that names neither a tenant nor a user serves all tenants.
            thread_id: Its conversation. A store of threads needs one.
            agent: The agent that it serves, if not the machine's.
            sources: The ids of the messages that it rests on.
            at: When it became true. By default, now.
            until: When it stops being recalled. A date holds through that day, in UTC.
            **fields: Other fields of the store's schema.

        Returns:
            The stored record.

        Raises:
            InvalidInputError: If the fields do not fit the schema, or an id that the store needs is missing.

        Example:
            >>> machine.memories.add("Lives in Leeds", user_id="ann").text
            'Lives in Leeds'
        """
        scope = self._scope(user_id, tenant_id, thread_id, agent)
        if self.name == LESSONS and tenant_id is OMITTED and scope.user_id is None:
            scope = replace(scope, tenant_id=ALL_TENANTS)
        put = Put(
            store=self.name,
            scope=scope,
            data=self._data(text, fields),
            sources=arguments.message_ids(sources),
            at=None if at is None else parse_time(at),
            until=None if until is None else parse_end(until),
        )
        expected = locks.of_lessons(scope) if self.name == LESSONS else locks.of_owner(scope)
        return self._db.transact(lambda tx: self._apply(tx, put), [expected])

    def get(
        self,
        /,
        id: RecordId | None = None,
        *,
        user_id: User = OMITTED,
        tenant_id: Tenant = OMITTED,
        thread_id: Id | None = None,
        **key: Any,
    ) -> Record | None:
        """Get a record by its id or, in a keyed store, by its key.

        Args:
            id: The record, or its id.
            user_id: The user who asks. Without an id, whose record to get.
            tenant_id: The tenant to keep to.
            thread_id: Without an id, the conversation whose record to get.
            **key: Without an id, the values of the store's key fields.

        Returns:
            The record, or `None` if there is none that this user may see.

        Example:
            >>> _ = machine.profile.update(user_id="ann", name="Ann")
            >>> machine.profile.get(user_id="ann").name
            'Ann'
        """
        with self._db.read() as session:
            record = self._find(session, id, user_id, tenant_id, thread_id, key)
            return self._listing(session, [record])[0] if record else None

    def list(
        self,
        *,
        user_id: User = OMITTED,
        tenant_id: Tenant = OMITTED,
        thread_id: Id | None = None,
        agent: str | None = None,
        status: Status | Literal["all"] | None = "active",
        limit: int | None = None,
        offset: int = 0,
    ) -> Listing[Record]:
        """List the store's records.

        Args:
            user_id: Keep to this user's records and the shared ones.
            tenant_id: The tenant to keep to.
            thread_id: In a store of threads, keep to this one.
            agent: In a shared store, the agent whose records to list, if not the machine's.
            status: A status, or "all". "active" leaves out records that have passed their `until`.
            limit: The most records to return. By default, all.
            offset: How many to skip.

        Returns:
            The records, newest first.

        Example:
            >>> [fact.text for fact in machine.memories.list(user_id="ann")]
            ['Keeps bees']
        """
        view, statuses = self._view(user_id, tenant_id, thread_id, agent), _statuses(status)
        page = arguments.page(limit, offset)
        with self._db.read() as session:
            return self._listing(session, session.visible.find(view, statuses, **page))

    def count(
        self,
        *,
        user_id: User = OMITTED,
        tenant_id: Tenant = OMITTED,
        thread_id: Id | None = None,
        agent: str | None = None,
        status: Status | Literal["all"] | None = "active",
    ) -> int:
        """Count the records that `list` would return.

        Args:
            user_id: Keep to this user's records and the shared ones.
            tenant_id: The tenant to keep to.
            thread_id: In a store of threads, keep to this one.
            agent: In a shared store, the agent whose records to count, if not the machine's.
            status: A status, or "all".

        Returns:
            The number of records.

        Example:
            >>> machine.memories.count(user_id="ann")
            1
        """
        with self._db.read() as session:
            return session.visible.count(self._view(user_id, tenant_id, thread_id, agent), _statuses(status))

    def search(
        self,
        query: str,
        *,
        user_id: Id | None = None,
        tenant_id: Tenant = OMITTED,
        thread_id: Id | None = None,
        agent: str | None = None,
        limit: int = 10,
    ) -> Listing[Record]:
        """Search the active records by meaning and by keyword.

        Args:
            query: What to look for.
            user_id: Whose records to search, beside the shared ones. A personal store needs one.
            tenant_id: The tenant to keep to.
            thread_id: The conversation, in a store of threads.
            agent: The agent whose records to search, if not the machine's.
            limit: The most records to return.

        Returns:
            The matching records, best first, each with its `score`.

        Raises:
            InvalidInputError: If the store is personal and there is no `user_id`.

        Example:
            >>> machine.memories.search("bees", user_id="ann")[0].text
            'Keeps bees'
        """
        scope = self._scope(user_id, tenant_id, thread_id, agent)
        if self.store.personal and scope.user_id is None:
            raise InvalidInputError(f"{self.name} needs a user_id.")
        text = self._masker.text(arguments.query(query))
        hits = self._recall_service.search(text, scope, stores=[self.name], limit=arguments.count(limit) or 0)
        scores = {hit.id: hit.score for hit in hits}
        with self._db.read() as session:
            found = self._listing(session, session.records.by_ids([*scores]).values())
        for record in found:
            record.score = scores[record.id]
        return found

    def update(
        self,
        /,
        id: RecordId | None = None,
        text: str | None = None,
        *,
        user_id: User = OMITTED,
        tenant_id: Tenant = OMITTED,
        thread_id: Id | None = None,
        until: clock.When | Omitted | None = OMITTED,
        **fields: Any,
    ) -> Record:
        """Change fields of a record, in a new version. The old version stays in `history`.

        Args:
            id: The record, or its id. In a keyed store the other arguments can name the record instead,
                and it is then made if there is none.
            text: The new value of the schema's `text` field, or else of its first field.
            user_id: The user who asks. Without an id, whose record to change.
            tenant_id: The tenant to keep to.
            thread_id: Without an id, the conversation whose record to change.
            until: When the record stops being recalled. A date holds through that day. `None` is never.
            **fields: The fields to set. `None` clears one.

        Returns:
            The new version.

        Raises:
            NotFoundError: If there is no record with this id that the user may see.
            InvalidInputError: If the fields do not fit the schema.

        Example:
            >>> machine.memories.update(fact.id, "Keeps hens").text
            'Keeps hens'
        """
        data, scope = self._data(text, fields), self._scope(user_id, tenant_id, thread_id)
        end = None if until is OMITTED or until is None else parse_end(until)
        key = {name: data[name] for name in self.store.key or () if name in data and id is None}
        with self._db.write() as tx:
            if record := self._find(tx, id, user_id, tenant_id, thread_id, key):
                data = {name: value for name, value in data.items() if name not in key}
                change = Revise(
                    id=changeable(record, tenant_id).id,
                    scope=scope,
                    data=data,
                    until="keep" if until is OMITTED else end,
                )
                return self._apply(tx, change, record)
            if id is not None:
                raise self._not_found(id)
            return self._apply(tx, Put(store=self.name, scope=scope, data=data, until=end))

    def supersede(
        self,
        /,
        id: RecordId,
        by: RecordId | None = None,
        *,
        user_id: User = OMITTED,
        tenant_id: Tenant = OMITTED,
        **fields: Any,
    ) -> Record:
        """Replace a record with another record, or with new content. The old one stays in `history`.

        Args:
            id: The record to replace, or its id.
            by: The record that replaces it, that record's id, or new text.
            user_id: The user who asks.
            tenant_id: The tenant to keep to.
            **fields: New values of fields, if `by` is not a record.

        Returns:
            The record that replaces it.

        Raises:
            NotFoundError: If either record is not one that the user may see.
            InvalidInputError: If nothing replaces it, or both a record and fields do.

        Example:
            >>> machine.memories.supersede(fact.id, "Gave up bees").text
            'Gave up bees'
        """
        if isinstance(by, str) and not by.isdecimal():
            return self.update(id, by, user_id=user_id, tenant_id=tenant_id, **fields)
        if (by is None) != bool(fields):
            raise InvalidInputError("Say what replaces the record: another's id, or new text or fields.")
        if by is None:
            return self.update(id, user_id=user_id, tenant_id=tenant_id, **fields)
        with self._db.write() as tx:
            old, new = (self._require(tx, each, user_id, tenant_id) for each in (id, by))
            return self._apply(tx, Supersede(changeable(old, tenant_id).id, new.id), old)

    def delete(
        self,
        /,
        id: RecordId | None = None,
        *,
        user_id: User = OMITTED,
        tenant_id: Tenant = OMITTED,
        thread_id: Id | None = None,
        **key: Any,
    ) -> None:
        """Erase a record with all its versions, and take the messages that it rests on out of recall.

        Args:
            id: The record or its id, or the id of a past turn as `machine.search` gives it.
            user_id: The user who asks. Without an id, whose record to delete.
            tenant_id: The tenant to keep to.
            thread_id: Without an id, the conversation whose record to delete.
            **key: Without an id, the values of the store's key fields.

        Raises:
            NotFoundError: If there is no such record that the user may see.

        Example:
            >>> machine.memories.delete(fact.id, user_id="ann")
            >>> machine.memories.count(user_id="ann")
            0
        """
        with self._db.write() as tx:
            record = self._find(tx, id, user_id, tenant_id, thread_id, key, or_turn=self.store.personal)
            if record is None:
                raise self._not_found(id)
            self._apply(tx, Delete(changeable(record, tenant_id).id), record)

    def history(
        self,
        /,
        id: RecordId | None = None,
        *,
        user_id: User = OMITTED,
        tenant_id: Tenant = OMITTED,
        thread_id: Id | None = None,
        **key: Any,
    ) -> Listing[Record]:
        """List every version that led to a record or came after it.

        Args:
            id: Any version of the record, or its id.
            user_id: The user who asks. Without an id, whose record to look up.
            tenant_id: The tenant to keep to.
            thread_id: Without an id, the conversation whose record to look up.
            **key: Without an id, the values of the store's key fields.

        Returns:
            The versions, oldest first.

        Raises:
            NotFoundError: If there is no record with this id that the user may see.

        Example:
            >>> _ = machine.memories.update(fact.id, "Keeps hens")
            >>> [version.text for version in machine.memories.history(fact.id)]
            ['Keeps bees', 'Keeps hens']
        """
        with self._db.read() as session:
            record = self._find(session, id, user_id, tenant_id, thread_id, key)
            if record is None and id is not None:
                raise self._not_found(id)
            ids = [each.id for each in session.records.versions(record)] if record else []
            return Listing(reversed(session.visible.among(self._view(user_id, tenant_id), ids)))

    def approve(self, id: RecordId, *, user_id: User = OMITTED, tenant_id: Tenant = OMITTED) -> Record:
        """Put a pending record into use.

        Args:
            id: The record, or its id.
            user_id: The user who asks.
            tenant_id: The tenant to keep to.

        Returns:
            The record, now active.

        Raises:
            NotFoundError: If there is no such record that the user may see.

        Example:
            >>> for proposed in machine.memories.list(user_id="ann", status="pending"):
            ...     machine.memories.approve(proposed.id)
        """
        return self._decide(id, user_id, tenant_id, "approve")

    def reject(self, id: RecordId, *, user_id: User = OMITTED, tenant_id: Tenant = OMITTED) -> Record:
        """Refuse a record. It is kept, so that it is not learned again, but is never recalled.

        Args:
            id: The record, or its id.
            user_id: The user who asks.
            tenant_id: The tenant to keep to.

        Returns:
            The record, now rejected.

        Raises:
            NotFoundError: If there is no such record that the user may see.

        Example:
            >>> machine.learnings.reject(lesson.id).status
            'rejected'
        """
        return self._decide(id, user_id, tenant_id, "reject")

    def restore(self, id: RecordId, *, user_id: User = OMITTED, tenant_id: Tenant = OMITTED) -> Record:
        """Undo a replacement, a rejection or a retirement.

        Args:
            id: The record to bring back, or its id.
            user_id: The user who asks.
            tenant_id: The tenant to keep to.

        Returns:
            The record that is active again.

        Raises:
            NotFoundError: If there is no such record that the user may see.

        Example:
            >>> _ = machine.memories.update(fact.id, "Keeps hens")
            >>> machine.memories.restore(fact.id).text
            'Keeps bees'
        """
        return self._decide(id, user_id, tenant_id, "restore")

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

    def _scope(
        self, user_id: User, tenant_id: Tenant, thread_id: Id | None, agent: str | None = None
    ) -> Scope:
        return self._settings.scope(given(user_id), thread_id, agent, tenant_id=given(tenant_id))

    def _view(
        self, user_id: User, tenant_id: Tenant, thread_id: Id | None = None, agent: str | None = None
    ) -> StoreView:
        store = self.store
        return StoreView(
            store=self.name,
            scope=replace(self._scope(user_id, tenant_id, thread_id, agent), namespace=store.namespace),
            personal=store.personal,
            all_users=user_id is OMITTED,
            all_tenants=user_id is OMITTED and tenant_id is OMITTED,
            one_thread=thread_id is not None and store.scope == "thread",
        )

    def _find(
        self,
        session: Session,
        id: RecordId | None,
        user_id: User,
        tenant_id: Tenant,
        thread_id: Id | None = None,
        key: Data | None = None,
        *,
        or_turn: bool = False,
    ) -> Record | None:
        """The record with this id or, with no id, the record of a keyed store that `key` names."""
        if id is not None:
            return session.visible.get(
                self._view(user_id, tenant_id), arguments.record_id(id), or_turn=or_turn
            )
        if self.store.key is None:
            raise InvalidInputError(f"A record of {self.name} is named by its id.")
        return self._writer.named(session, self.store, self._scope(user_id, tenant_id, thread_id), key or {})

    def _require(self, session: Session, id: RecordId, user_id: User, tenant_id: Tenant) -> Record:
        if record := self._find(session, id, user_id, tenant_id):
            return record
        raise self._not_found(id)

    def _not_found(self, id: RecordId | None) -> NotFoundError:
        which = "such record" if id is None else f"record {arguments.record_id(id)}"
        return NotFoundError(f"There is no {which} in {self.name}.")

    def _decide(
        self,
        id: RecordId,
        user_id: User,
        tenant_id: Tenant,
        decision: Literal["approve", "reject", "retire", "restore"],
    ) -> Record:
        with self._db.write() as tx:
            record = self._require(tx, id, user_id, tenant_id)
            return self._apply(tx, Decide(changeable(record, tenant_id).id, decision), record)

    def _apply(self, tx: Session, change: Change, record: Record | None = None) -> Record:
        """Hook for every write. `record` is the one that the change names, as it was before."""
        return self._writer.apply(tx, change).record

    def _listing(self, session: Session, found: Iterable[Record]) -> Listing[Record]:
        """Hook for the results of `get`, `list` and `search`."""
        return Listing(found)

    def _data(self, text: str | None, fields: Data) -> Data:
        """The fields, with the positional text in the `text` field or else in the schema's first."""
        names = self.store.schema.model_fields
        return fields if text is None else {"text" if "text" in names else next(iter(names)): text, **fields}


def changeable(record: Record, tenant_id: Tenant) -> Record:
    """The record, unless a call that keeps to one tenant would change what the others are told."""
    if record.tenant_id == ALL_TENANTS and tenant_id is not OMITTED:
        raise InvalidInputError(f"Lesson {record.id} serves all tenants. Leave out tenant_id to change it.")
    return record


def _statuses(status: str | None) -> Sequence[str] | None:
    return None if status in (None, "all") else arguments.choice("status", status, get_args(Status))
