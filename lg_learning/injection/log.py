"""The log of what conversations were told, and one run's view of it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from threading import Lock
from typing import Any, TypeVar

from cachetools import FIFOCache, LRUCache

from lg_learning.injection.request import MessageKeys, reply_key
from lg_learning.runtime import clock
from lg_learning.runtime.concurrency import after_fork_in_child
from lg_learning.storage.database import Database, Session
from lg_learning.storage.injections import InjectedLine, Injection, InjectionRepository, RecordState, checksum
from lg_learning.types import Record, Scope

T = TypeVar("T")
_MAX_CACHED_ROWS = 20_000
_MAX_CACHED_MESSAGES = 50_000


class InjectionCache:
    """What one process knows of recent conversations.

    It saves reading rows and parsing messages again, and holds the rows that read-only runs may not store.
    """

    def __init__(self) -> None:
        self._reset()
        after_fork_in_child.add(self._after_fork)

    def _reset(self) -> None:
        self._injections: FIFOCache[str, Injection] = FIFOCache(_MAX_CACHED_ROWS)
        self._lines: FIFOCache[str, InjectedLine] = FIFOCache(_MAX_CACHED_ROWS)
        self._parsed: LRUCache[str, Sequence[MessageKeys]] = LRUCache(_MAX_CACHED_MESSAGES, getsizeof=len)
        self._lock = Lock()

    def injections(self, keys: Iterable[str]) -> dict[str, Injection]:
        with self._lock:
            return {key: self._injections[key] for key in keys if key in self._injections}

    def lines(self, ids: Iterable[str]) -> dict[str, InjectedLine]:
        with self._lock:
            return {id: self._lines[id] for id in ids if id in self._lines}

    def add(self, injections: Mapping[str, Injection], lines: Mapping[str, InjectedLine]) -> None:
        with self._lock:
            self._injections.update(injections)
            self._lines.update(lines)

    def parsed(self, conversation: str) -> Sequence[MessageKeys]:
        """The keys of the messages in the conversation's last request."""
        with self._lock:
            return self._parsed.get(conversation, ())

    def set_parsed(self, conversation: str, parsed: Sequence[MessageKeys]) -> None:
        if parsed:
            with self._lock:
                self._parsed[conversation] = parsed[:_MAX_CACHED_MESSAGES]

    def clear(self) -> None:
        with self._lock:
            for cache in (self._injections, self._lines, self._parsed):
                cache.clear()

    def _after_fork(self) -> None:
        if self._lock.locked():  # A thread that the child lacks was halfway through a change.
            self._reset()


class InjectionLog:
    """What one run has read of the log, and what it has yet to store.

    An injection is stored under its request's key, and again under its reply's key once the reply is known.
    One request can be sent twice with different recalled text, and only the reply tells the two apart.
    """

    def __init__(self, db: Database, cache: InjectionCache, scope: Scope) -> None:
        self._db = db
        self._cache = cache
        self._scope = scope
        self.injections: dict[str, Injection | None] = {}
        """By key. `None` means that the key was looked up and not found."""
        self.lines: dict[str, InjectedLine | None] = {}
        self.states: dict[int, RecordState] = {}
        self.successors: dict[int, Record] = {}
        """By the id of a superseded record: the record that replaced it."""
        self.erased_at: float | None = None
        self._checked: set[int] = set()
        self._unsaved: dict[str, Injection] = {}

    def load_injections(self, replies: Mapping[str, str], requests: Collection[str]) -> None:
        """Look up these request keys, and these reply keys, each of which comes with its request's key."""
        known = self.injections
        # A reply's row never changes, so the cache can answer for it. A request's row may be replaced.
        known.update(self._cache.injections(replies.keys() - known.keys()))
        unbound = {reply: request for reply, request in replies.items() if not known.get(reply)}
        if missing := {*unbound, *unbound.values(), *requests} - known.keys():
            stored = self._read(lambda rows: rows.injections(missing))
            cached = self._cache.injections(missing)
            known.update({key: _newer(stored.get(key), cached.get(key)) for key in missing})
            self._cache.add({key: row for key, row in stored.items() if key in replies}, {})
        for reply, request in unbound.items():
            if not known[reply] and (injection := known[request]):
                self.add(reply, injection)

    def load_lines(self, ids: set[str]) -> None:
        known = self.lines
        known.update(self._cache.lines(ids - known.keys()))
        if missing := ids - known.keys():
            stored = self._read(lambda rows: rows.lines(missing))
            known.update({id: stored.get(id) for id in missing})
            self._cache.add({}, stored)

    def load_states(self, ids: set[int], *, refresh: bool) -> None:
        """Read the records' present states. Without `refresh`, only those that this run has not read."""
        if not (wanted := ids if refresh else ids - self._checked):
            return
        with self._db.read() as session:
            states = session.injections.record_states(wanted)
            successors = _successors(session, states)
        for new in successors.values():
            until = new.until.timestamp() if new.until else None
            states[new.id] = RecordState(new.status, new.superseded_by, until, checksum(new.text))
        self.states = {id: each for id, each in self.states.items() if id not in wanted} | states
        self.successors = {id: each for id, each in self.successors.items() if id not in wanted} | successors
        self._checked |= wanted | states.keys()

    def load_erasure(self) -> None:
        if self.erased_at is None:
            with self._db.read() as session:
                self.erased_at = session.partitions.erased_at(self._scope)

    def was_checked(self, record_id: int) -> bool:
        return record_id in self._checked

    def is_unsaved(self, key: str) -> bool:
        return key in self._unsaved

    def add(self, key: str, injection: Injection, lines: Collection[InjectedLine] = ()) -> None:
        by_id = {line.id: line for line in lines}
        self.injections[key] = self._unsaved[key] = injection
        self.lines.update(by_id)
        self._cache.add({key: injection}, by_id)

    def add_request(self, key: str, injection: Injection, lines: Collection[InjectedLine]) -> None:
        earlier = self.injections.get(key)
        is_ambiguous = earlier is not None and earlier.edits != injection.edits
        self.add(key, replace(injection, edits="") if is_ambiguous else injection, lines)

    def add_reply(self, key: str, injection: Injection, reply: Any) -> None:
        """From now on only this reply is known to follow the injection, and not any reply to the request."""
        self.add(reply_key(key, reply), injection)
        self.add(key, replace(self.injections[key] or injection, edits=""))

    def take_unsaved(self) -> Callable[[Session], None] | None:
        """A function that writes the new rows in a transaction, or `None` if there are none."""
        unsaved, self._unsaved, scope = self._unsaved, {}, self._scope
        ids = {id for each in unsaved.values() for id in (*(each.system or ()), *each.lines)}
        lines = [line for id in ids if (line := self.lines.get(id))]
        return (lambda tx: tx.injections.save(scope, unsaved, lines)) if unsaved else None

    def save(self, started_at: float) -> None:
        """Store the new rows now, unless the user has been forgotten since `started_at`."""
        scope = self._scope
        if write := self.take_unsaved():
            with self._db.append() as tx:
                if tx.partitions.lock_against_erasure(scope) < started_at:
                    write(tx)

    def _read(self, query: Callable[[InjectionRepository], T]) -> T:
        with self._db.read() as session:
            return query(session.injections)


def is_current(status: str, until: float | None) -> bool:
    return status == "active" and (until is None or until > clock.seconds())


def _successors(session: Session, states: Mapping[int, RecordState]) -> dict[int, Record]:
    """For each superseded record, its newest version."""
    links = {id: state.superseded_by for id, state in states.items() if state.superseded_by}
    records: dict[int, Record] = {}
    wanted = set(links.values())
    while wanted:
        found = session.records.by_ids([*wanted])
        records |= found
        wanted = {each.superseded_by for each in found.values() if each.superseded_by} - records.keys()
    latest = {}
    for id, link in links.items():
        seen = set()  # An import could have made the links a cycle.
        while link in records and link not in seen:
            seen.add(link)
            latest[id] = records[link]
            link = records[link].superseded_by or link
    return latest


def _newer(stored: Injection | None, cached: Injection | None) -> Injection | None:
    """The later of two rows for one request. If their edits differ, a reply's edits are unknown."""
    if stored is None or cached is None:
        return stored or cached
    newer = max(stored, cached, key=lambda each: each.at)
    return newer if stored.edits == cached.edits else replace(newer, edits="")
