"""The log of what conversations were told, and one run's view of it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import groupby, islice
from threading import Lock
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache

from lg_learning.injection import recalled
from lg_learning.injection.history import HistoryCache
from lg_learning.injection.request import ModelInput, reply_key
from lg_learning.retrieval.cache import CachedPartition
from lg_learning.runtime import clock
from lg_learning.runtime.concurrency import after_fork_in_child
from lg_learning.storage.database import Database, Session
from lg_learning.storage.injections import InjectedLine, Injection, RecordState, checksum, is_intact
from lg_learning.types import Record, Scope

T = TypeVar("T")
Past = list[tuple[int, Injection]]
"""Injections, oldest first, each with its request's number of messages."""
_MAX_CACHED_ROWS = 20_000
_MAX_SETTLED_ROWS = 100_000
_UNSETTLED_MESSAGES = 32


class SettledPast(NamedTuple):
    """What the log says of a conversation's older messages."""

    length: int
    mark: int
    """The `MessageKeys.past` of that many messages."""
    rows: Mapping[str, Injection | None]
    past: Past
    gaps: Sequence[str]
    """The last key of each stretch of replies that had no rows. A run that is stored late may yet fill it."""

    def is_start_of(self, request: ModelInput) -> bool:
        return self.length <= len(request.messages) and request.up_to(self.length).past == self.mark


_NOTHING_SETTLED = SettledPast(0, 0, {}, [], ())


class InjectionCache:
    """What one process knows of recent conversations.

    It saves reading rows and parsing messages again, and holds the rows that read-only runs may not store.
    """

    def __init__(self) -> None:
        self.histories = HistoryCache()
        self._reset()
        after_fork_in_child.add(self._after_fork)

    def _reset(self) -> None:
        self._injections: dict[str, Injection] = {}
        self._lines: dict[str, InjectedLine] = {}
        self._settled: LRUCache[str, SettledPast] = LRUCache(
            _MAX_SETTLED_ROWS, lambda each: len(each.rows) + 1
        )
        self._lock = Lock()

    def injections(self, keys: Iterable[str]) -> dict[str, Injection]:
        return {key: row for key in keys if (row := self._injections.get(key))}

    def lines(self, ids: Iterable[str]) -> dict[str, InjectedLine]:
        return {id: line for id in ids if (line := self._lines.get(id))}

    def add(self, injections: Mapping[str, Injection], lines: Mapping[str, InjectedLine]) -> None:
        with self._lock:
            _add_bounded(self._injections, injections)
            _add_bounded(self._lines, lines)

    def settled(self, conversation: str) -> SettledPast:
        with self._lock:
            return self._settled.get(conversation, _NOTHING_SETTLED)

    def settle(self, conversation: str, settled: SettledPast) -> None:
        if len(settled.rows) < _MAX_SETTLED_ROWS:
            with self._lock:
                self._settled[conversation] = settled

    def clear(self) -> None:
        with self._lock:
            for cache in (self._injections, self._lines, self._settled, self.histories):
                cache.clear()
        recalled.clear_caches()

    def _after_fork(self) -> None:
        if self._lock.locked():  # A thread that the child lacks was halfway through a change.
            self._reset()


class InjectionLog:
    """What one run has read of the log, and what it has yet to store.

    An injection is stored under its request's key, and again under its reply's key once the reply is known.
    One request can be sent twice with different recalled text, and only the reply tells the two apart.
    """

    def __init__(
        self,
        db: Database,
        cache: InjectionCache,
        scope: Scope,
        partitions_of: Callable[[Scope], Sequence[CachedPartition]],
    ) -> None:
        self._db = db
        self._cache = cache
        self._scope = scope
        self._partitions_of = partitions_of
        self.injections: dict[str, Injection | None] = {}
        """By key. `None` means that the key was looked up and not found."""
        self.lines: dict[str, InjectedLine | None] = {}
        self.intact: dict[str, InjectedLine] = {}
        """The lines whose text may still be sent, as of the last `check`."""
        self.states: dict[int, RecordState] = {}
        self.current: set[int] = set()
        """The records that are active and have not expired, as of the last `check`."""
        self.successors: dict[int, Record] = {}
        """By the id of a superseded record: the record that replaced it."""
        self.erased_at: float | None = None
        self._checked: set[int] = set()
        self._versions: list[tuple[str, int, int]] = []
        self._cached_ids: set[int] = set()
        """The records whose state cannot change unless `_versions` do."""
        self._settled = _NOTHING_SETTLED
        self._first_sent: set[str] = set()
        """The keys of the requests that this run was the first to send."""
        self._unsaved: dict[str, Injection] = {}

    def load_past(self, request: ModelInput, wanted: Collection[str]) -> None:
        """Look up what the request's earlier requests carried, and the `wanted` keys."""
        conversation, total = request.up_to(0).key, len(request.messages)
        if total > _UNSETTLED_MESSAGES and not self._settled_in(request).length:
            self._load_settled(request, conversation)
        settled = self._settled_in(request)
        keys = self._keys(request, settled.length, total)
        replies = {key: request.up_to(index).key for index, key in keys if request.parsed[index].reply_key}
        known = self.injections
        if request.key not in known and not self._first_sent.isdisjoint(replies.values()):
            # It goes on from a request that nobody had sent, so no other process has stored it.
            known[request.key] = self._cache.injections([request.key]).get(request.key)
        self._load_injections(replies, [*wanted, *[key for _, key in keys if key not in replies]])
        if (count := total - _UNSETTLED_MESSAGES) > settled.length + _UNSETTLED_MESSAGES:
            rows = {key: known[key] for index, key in keys if index < count}
            stretches = groupby((key for key in rows if key in replies), lambda key: rows[key] is None)
            gaps = [*settled.gaps, *([*its_keys][-1] for is_gap, its_keys in stretches if is_gap)]
            mark, past = request.up_to(count).past, self.past(request, count)
            self._settled = SettledPast(count, mark, {**settled.rows, **rows}, past, gaps)
            self._cache.settle(conversation, self._settled)

    def past(self, request: ModelInput, count: int) -> Past:
        """Within `count` messages: the first injection, and each whose text is still sent."""
        settled = self._settled_in(request)
        past = [*settled.past]
        for index, key in self._keys(request, settled.length, count):
            found = self.injections.get(key)
            if found and (not past or found.lines or found.system is not None):
                if found.restart:
                    del past[1:]
                past.append((index, found))
        return past

    def _load_settled(self, request: ModelInput, conversation: str) -> None:
        """Take what the process knows of the older messages, unless rows have come that it lacked."""
        settled = self._cache.settled(conversation)
        if not settled.is_start_of(request):
            return
        if settled.gaps:
            with self._db.read() as session:
                if session.injections.injections(settled.gaps):
                    return
        self._settled, self.injections = settled, {**settled.rows, **self.injections}

    def _settled_in(self, request: ModelInput) -> SettledPast:
        return self._settled if self._settled.is_start_of(request) else _NOTHING_SETTLED

    def _keys(self, request: ModelInput, start: int, stop: int) -> list[tuple[int, str]]:
        """The index of each message that followed a request, with the key of that request's injection."""
        keys, in_thread = [], self._scope.thread_id is not None
        for index in range(start, stop):
            message, before = request.parsed[index], request.up_to(index)
            if message.reply_key:
                keys.append((index, message.reply_key))
            # A request may have failed, so that the user's next message follows it directly.
            elif index and in_thread and message.role == "user" and before.role != "assistant":
                keys.append((index, before.key))
        return keys

    def _load_injections(self, replies: Mapping[str, str], requests: Collection[str]) -> None:
        """Look up these request keys, and these reply keys, each of which comes with its request's key."""
        known = self.injections
        # A reply's row never changes, so the cache can answer for it. A request's row may be replaced.
        known.update(self._cache.injections([key for key in replies if key not in known]))
        unbound = {reply: request for reply, request in replies.items() if not known.get(reply)}
        if missing := {key for key in (*unbound, *unbound.values(), *requests) if key not in known}:
            with self._db.read() as session:
                stored = session.injections.injections(missing)
            cached = self._cache.injections(missing)
            known.update({key: _newer(stored.get(key), cached.get(key)) for key in missing})
            if stored:
                self._cache.add({key: row for key, row in stored.items() if key in replies}, {})
        for reply, request in unbound.items():
            if not known[reply] and (injection := known[request]):
                self.add(reply, injection)

    def load_lines(self, ids: set[str]) -> None:
        known = self.lines
        if missing := ids.difference(known):
            known.update(self._cache.lines(missing))
        if missing := missing.difference(known):
            with self._db.read() as session:
                stored = session.injections.lines(missing)
            known.update({id: stored.get(id) for id in missing})
            self._cache.add({}, stored)

    def load_states(self, ids: set[int], *, refresh: bool) -> None:
        """Read the records' present states. Without `refresh`, only those that this run has not read."""
        if not (wanted := ids if refresh else ids - self._checked):
            return
        self._load_cached_states(wanted)
        if rest := wanted - self._cached_ids:
            with self._db.read() as session:
                states = session.injections.record_states(rest)
                successors = _successors(session, states)
            for new in successors.values():
                until = new.until.timestamp() if new.until else None
                states[new.id] = RecordState(new.status, new.superseded_by, until, checksum(new.text))
            self._replace_states(rest.union(states), states)
            self.successors |= successors

    def _load_cached_states(self, ids: set[int]) -> None:
        """Take the active records from recall's cache, which one small query brings up to date."""
        served, states = self._partitions_of(self._scope), {}
        versions = [(partition.name, partition.version, partition.epoch) for partition in served]
        if versions != self._versions:
            self._versions, self._cached_ids = versions, set()
        for partition in served if (ids := ids - self._cached_ids) else ():
            with partition.lock:
                index = partition.index
                for id in index.row_of.keys() & ids:
                    entry = index.entry(index.row_of[id])
                    states[id] = RecordState("active", None, entry.until, checksum(entry.text))
        self._replace_states(set(states), states)
        self._cached_ids.update(states)

    def _replace_states(self, ids: set[int], states: Mapping[int, RecordState]) -> None:
        for id in self._checked & ids:
            self.successors.pop(id, None)
            if self.states.pop(id, None) != states.get(id):
                self.intact = {}
        self.states |= states
        self._checked |= ids

    def check(self, ids: set[str]) -> None:
        """Bring `current` up to date with the states that have been read, and `intact` for these lines."""
        states, now = self.states, clock.seconds()
        self.current = {
            id
            for id, (status, _, until, _) in states.items()
            if status == "active" and (until is None or until > now)
        }
        for id in ids.difference(self.intact):
            if (line := self.lines.get(id)) and is_intact(line, states):
                self.intact[id] = line

    def load_erasure(self) -> None:
        if self.erased_at is None:
            with self._db.read() as session:
                self.erased_at = session.partitions.erased_at(self._scope)

    def was_checked(self, record_id: int) -> bool:
        return record_id in self._checked

    def is_unsaved(self, key: str) -> bool:
        return key in self._unsaved

    def add(self, key: str, injection: Injection) -> None:
        self.injections[key] = self._unsaved[key] = injection
        self._cache.add({key: injection}, {})

    def add_lines(self, lines: Iterable[InjectedLine]) -> None:
        """Add lines that are known to be intact."""
        if by_id := {line.id: line for line in lines}:
            self.lines |= by_id
            self.intact |= by_id
            self._cache.add({}, by_id)

    def add_request(self, key: str, injection: Injection) -> None:
        earlier = self.injections.get(key)
        if earlier is None and key in self.injections:
            self._first_sent.add(key)
        is_ambiguous = earlier is not None and earlier.edits != injection.edits
        self.add(key, injection._replace(edits="") if is_ambiguous else injection)

    def add_reply(self, key: str, injection: Injection, reply: Any) -> None:
        """From now on only this reply is known to follow the injection, and not any reply to the request."""
        self.add(reply_key(key, reply), injection)
        self.add(key, (self.injections[key] or injection)._replace(edits=""))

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


def _add_bounded(cache: dict[str, T], new: Mapping[str, T]) -> None:
    """Add to a cache that drops its oldest entries, a tenth at a time."""
    cache.update(new)
    if (excess := len(cache) - _MAX_CACHED_ROWS) > 0:
        for key in [*islice(cache, excess + _MAX_CACHED_ROWS // 10)]:
            del cache[key]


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
    return newer if stored.edits == cached.edits else newer._replace(edits="")
