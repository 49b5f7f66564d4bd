"""`machine.records`: an operator's view of the project's records, whatever their store or agent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypedDict, Unpack, get_args

from lg_learning.api import arguments
from lg_learning.api.arguments import OMITTED, RecordId, Tenant, given
from lg_learning.api.stores import Collection
from lg_learning.config import Settings
from lg_learning.display.formatting import quotes
from lg_learning.display.notebook import Listing
from lg_learning.errors import InvalidInputError, NotFoundError
from lg_learning.lessons.review import Reviewer
from lg_learning.lessons.sharing import BLOCKED
from lg_learning.redaction.masker import storable
from lg_learning.storage.database import Database
from lg_learning.storage.listings import RecordQuery
from lg_learning.stores.definitions import USER_MEMORY
from lg_learning.stores.upsert import Decide, Delete
from lg_learning.stores.writer import StoreWriter
from lg_learning.text.tokens import search_words
from lg_learning.types import LESSONS, TURNS, Id, Message, Record, Status, Visibility, normal_id

_MAX_TRACE_IDS = 20
_MAX_SOURCES = 500
_MAX_CONTAINS_CHARS = 500


class CatalogFilters(TypedDict, total=False):
    """The keywords of `Catalog.list` and `Catalog.count`."""

    store: str | None
    reach: Visibility | Sequence[Visibility] | None
    user_id: Id | None
    tenant_id: Tenant
    agent: str | None
    status: Status | Sequence[Status] | None
    id: RecordId | None
    origin: str | Sequence[str] | None
    expired: bool | None
    contains: str | None
    to_review: bool


@dataclass(frozen=True, slots=True)
class Source:
    """A message that a record rests on.

    Attributes:
        trace_id: The run in which it was said.
        message: The message.
        quotes: The passages of it that the learner gave as evidence.

    Example:
        >>> said = [source.message.text for source in machine.records.sources(fact.id)]
    """

    trace_id: str
    message: Message
    quotes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Effect:
    """What a change would do to one record.

    Attributes:
        record: The record as it is now.
        status: The status that it would get.

    Example:
        >>> [effect.status for effect in machine.records.preview(fact.id, "delete")]
        ['deleted']
    """

    record: Record
    status: Status


def _within(message: Message, evidence: Sequence[str]) -> tuple[str, ...]:
    return tuple(quote for quote in evidence if all(piece in message.text for piece in quote.split(" … ")))


class Catalog:
    """All records of the project, across stores, agents and users. It is for operators, not for users.

    Example:
        >>> [record.store for record in machine.records.list()]
        ['learned_knowledge', 'user_memory']
    """

    def __init__(
        self,
        settings: Settings,
        db: Database,
        writer: StoreWriter,
        reviewer: Reviewer,
        open_collection: Callable[[str], Collection],
        handle: object,
    ) -> None:
        self._settings = settings
        self._db = db
        self._writer = writer
        self._reviewer = reviewer
        self._open_collection = open_collection
        self._handle = handle

    def get(self, id: RecordId) -> Record | None:
        """Get a record or a past turn.

        Args:
            id: Its id.

        Returns:
            The record, or `None` if the project has none with this id.

        Example:
            >>> machine.records.get(fact.id).text
            'Keeps bees'
        """
        with self._db.read() as session:
            record = session.records.get(arguments.record_id(id))
        visible = record and record.project == self._settings.project and record.status != "deleted"
        return record if visible else None

    def require(self, id: RecordId) -> Record:
        """Get a record or a past turn that must exist.

        Args:
            id: Its id.

        Returns:
            The record.

        Raises:
            NotFoundError: If the project has no such record.

        Example:
            >>> machine.records.require(fact.id).text
            'Keeps bees'
        """
        if record := self.get(id):
            return record
        raise NotFoundError(f"There is no record {arguments.record_id(id)}. It may have been deleted.")

    def collection(self, id: RecordId) -> Collection:
        """Get the store through which a record is changed.

        Args:
            id: The record, or its id.

        Returns:
            Its store. For a past turn that is `machine.memories`, which can delete it.

        Raises:
            NotFoundError: If the project has no such record.

        Example:
            >>> machine.records.collection(fact.id).delete(fact.id)
        """
        store = (id if isinstance(id, Record) else self.require(id)).store
        return self._open_collection(USER_MEMORY.name if store == TURNS else store)

    def history(self, id: RecordId) -> Listing[Record]:
        """List every version that led to a record or came after it.

        Args:
            id: Any version of the record, or its id.

        Returns:
            The versions, oldest first.

        Raises:
            NotFoundError: If the project has no such record.

        Example:
            >>> len(machine.records.history(fact.id))
            1
        """
        record = self.require(id)
        with self._db.read() as session:
            return Listing(each for each in session.records.versions(record) if each.status != "deleted")

    def preview(self, id: RecordId, change: Literal["delete", "restore"]) -> Listing[Effect]:
        """List what deleting or restoring a record would do, and change nothing.

        Args:
            id: The record, or its id.
            change: "delete" or "restore".

        Returns:
            Each record that would get another status, oldest first: its versions, and the past turns,
            summaries and examples that repeat it.

        Raises:
            NotFoundError: If the project has no such record.
            InvalidInputError: If the change would be refused.

        Example:
            >>> [effect.record.text for effect in machine.records.preview(fact.id, "delete")]
            ['Keeps bees']
        """
        record = self.require(id)
        if change not in ("delete", "restore"):
            raise InvalidInputError(f'change must be "delete" or "restore", not {change!r}.')

        def apply() -> None:
            self._writer.apply(tx, Delete(record.id) if change == "delete" else Decide(record.id, change))
            if change == "restore" and record.store == LESSONS and record.status in BLOCKED:
                self._reviewer.restore_copies(tx, record)

        with self._db.write() as tx:
            return Listing(Effect(*each) for each in tx.records.rehearse(apply))

    def trace_ids(self, record: Record) -> Sequence[str]:
        """List the latest runs that a record was learned from.

        Args:
            record: A record of any store.

        Returns:
            The ids of up to 20 traces, newest first. A record that the app added has none.

        Example:
            >>> machine.records.trace_ids(fact)
            []
        """
        # A shared lesson does not name its traces, but its observations do.
        with self._db.read() as session:
            observed = [
                each.trace_id for each in session.observations.of_lesson(record.lineage, limit=_MAX_TRACE_IDS)
            ]
        return [*dict.fromkeys([*reversed(record.traces), *observed])][:_MAX_TRACE_IDS]

    def sources(self, id: RecordId) -> Listing[Source]:
        """List the messages that a record rests on.

        Args:
            id: The record, or its id.

        Returns:
            The messages that are still stored, oldest first.

        Raises:
            NotFoundError: If the project has no such record.

        Example:
            >>> for source in machine.records.sources(fact.id):
            ...     print(source.message.text)
        """
        record = self.require(id)
        with self._db.read() as session:
            traces = session.traces.by_ids(record.traces)
            turns = session.records.find(
                project=record.project,
                tenant_id=record.tenant_id,
                user_id=record.user_id,
                store=TURNS,
                key=record.sources[-_MAX_SOURCES:],
            )
        found = {
            (trace.thread_id, message.id): Source(trace.id, message)
            for trace in reversed(traces)
            for message in trace.messages
            if message.id in record.sources
        }
        # Past turns outlive their traces, and show what has been deleted since.
        for turn in reversed(turns):
            if turn.status == "deleted":
                found.pop((turn.thread_id, turn.key), None)
            elif turn.text and (not record.threads or turn.thread_id in record.threads):
                message = Message(turn.key, turn.data["role"], turn.text, turn.data["name"], turn.at)
                found[turn.thread_id, turn.key] = Source(turn.traces[0], message)
        evidence = quotes(record)
        return Listing(replace(each, quotes=_within(each.message, evidence)) for each in found.values())

    def list(
        self, *, limit: int | None = 100, offset: int = 0, **filters: Unpack[CatalogFilters]
    ) -> Listing[Record]:
        """List records.

        Args:
            limit: The most records to return. `None` is all.
            offset: How many to skip.
            **filters: Any of these.
                `store`: a store's name. Past turns are listed only as the store "turn".
                `user_id`, `agent`: whose records.
                `tenant_id`: the tenant that they serve. If left out: none with `user_id`, and else any.
                `status`: one or several. The default is "active", and `None` is any.
                `reach`: one or several of "user", "owner", "agent", "namespace" and "project".
                `origin`: one or several of the origins that `Record` lists.
                `expired`: whether it has passed its `until`. By default, both kinds are listed.
                `id`: one record, or its id.
                `contains`: words that it holds, in any order and letter case. "#12" also finds record 12.
                `to_review`: whether to keep to what `to_review` lists.

        Returns:
            The records, newest first.

        Example:
            >>> [record.text for record in machine.records.list(contains="BEES")]
            ['Keeps bees']
        """
        query, page = self._query(**filters), arguments.page(limit, offset)
        with self._db.read() as session:
            if query.to_review:
                return Listing(self._reviewer.explained(session, session.listings.to_review(query, **page)))
            return Listing(session.listings.records(query, **page))

    def count(self, **filters: Unpack[CatalogFilters]) -> int:
        """Count records.

        Args:
            **filters: The filters of `list`.

        Returns:
            The number of records that match.

        Example:
            >>> machine.records.count(user_id="ann")
            1
        """
        with self._db.read() as session:
            return session.listings.count_records(self._query(**filters))

    def to_review(
        self,
        *,
        tenant_id: Tenant = OMITTED,
        agent: str | None = None,
        limit: int | None = 100,
        offset: int = 0,
    ) -> Listing[Record]:
        """List the pending records of every store, and the lessons that serve only their owner.

        Args:
            tenant_id: Keep to one tenant's records.
            agent: Keep to one agent's records.
            limit: The most records to return. `None` is all.
            offset: How many to skip.

        Returns:
            The records, each with its `review`. Those that most users and runs have met come first.

        Example:
            >>> for record in machine.records.to_review():
            ...     machine.records.collection(record).approve(record)
        """
        return self.list(to_review=True, tenant_id=tenant_id, agent=agent, limit=limit, offset=offset)

    def _query(
        self,
        *,
        store: str | None = None,
        reach: str | Sequence[str] | None = None,
        user_id: Id | None = None,
        tenant_id: Tenant = OMITTED,
        agent: str | None = None,
        status: str | Sequence[str] | None = "active",
        id: RecordId | None = None,
        origin: str | Sequence[str] | None = None,
        expired: bool | None = None,
        contains: str | None = None,
        to_review: bool = False,
    ) -> RecordQuery:
        return RecordQuery(
            scope=self._settings.scope(user_id, agent=agent, tenant_id=given(tenant_id)),
            by_tenant=tenant_id is not OMITTED,
            by_user=user_id is not None,
            by_agent=normal_id(agent, "agent") is not None,
            store=normal_id(store, "store"),
            statuses=arguments.choice(
                "status", ("active", "pending") if to_review else status, get_args(Status)
            ),
            visibilities=arguments.choice("reach", reach, get_args(Visibility)) if reach else None,
            id=None if id is None else arguments.record_id(id),
            origins=[origin] if isinstance(origin, str) else origin,
            expired=expired,
            words=search_words(storable(contains[:_MAX_CONTAINS_CHARS])) if contains else (),
            to_review=to_review,
        )
