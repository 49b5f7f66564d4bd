"""From the model's items to checked facts, and from those to changes in the stores.

A fact is stored in the model's words, or dropped with a reason. What it repeats or replaces is the model's
decision, which is applied in a way that `restore` can undo.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from typing import Any

from lg_learning.errors import ExtractionError, InvalidInputError, NotFoundError
from lg_learning.extraction.existing import ExistingMemories, ExistingMemory, holds, in_scope
from lg_learning.extraction.grounding import (
    SourceText,
    checked_fields,
    find_quote,
    is_profile,
    other_speakers,
)
from lg_learning.extraction.schema import Item
from lg_learning.extraction.transcript import PromptTranscript, as_text
from lg_learning.redaction.masker import Masker
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.storage.database import Session
from lg_learning.stores import patching, upsert
from lg_learning.stores.definitions import Data, Store, text_then_fields
from lg_learning.stores.upsert import Applied, Confirm, Put, Supersede
from lg_learning.stores.writer import StoreWriter
from lg_learning.text.tokens import describe, words
from lg_learning.types import LESSONS, DroppedItem, Message, Origin, Record, Scope

_MAX_QUOTE_CHARS = 500
_MAX_DROPPED_CHARS = 500
_LATEST = 60
"""How many of a store's newest records a fact is compared with."""


@dataclass(frozen=True)
class Drop:
    """An item, or a part of one, that is not stored."""

    trace_id: str
    store: Store
    data: Data
    reason: str

    def masked(self, masker: Masker) -> DroppedItem:
        """The drop as it is kept on its trace."""
        shown = masker.value(
            {name: each for name, each in self.data.items() if name not in self.store.inferred}
        )
        text = masker.clip(str(text_then_fields(shown)), _MAX_DROPPED_CHARS)
        return DroppedItem(self.store.name, text, masker.clip(self.reason, _MAX_DROPPED_CHARS))


@dataclass(frozen=True)
class Fact:
    """An item that passed the checks."""

    store: Store
    data: Data
    scope: Scope
    sources: list[str]
    at: datetime
    quote: str = ""
    until: datetime | None = None
    replaces: list[ExistingMemory] = field(default_factory=list)
    repeats: ExistingMemory | None = None
    place: int = 0
    """Orders the facts of a conversation whose messages have no times of their own."""

    @property
    def text(self) -> str:
        return self.store.render(self.store.complete(self.data))


class FactReader:
    """Checks the items of one answer against the conversation that it was given for."""

    def __init__(
        self,
        transcript: PromptTranscript,
        fresh: list[Message],
        known: ExistingMemories,
        scope: Scope,
        user_names: Sequence[str],
        reporter: ErrorReporter,
    ) -> None:
        """`fresh` are the messages that have not been learned from."""
        self._transcript = transcript
        self._fresh = fresh
        self._known = known
        self._scope = scope
        self._reporter = reporter
        messages = [*transcript.lead_in, *transcript.messages]
        self._others = other_speakers(messages, user_names)
        self._texts = [
            *(f"{message.name or ''}\n{message.text}" for message in messages),
            *(record.text for record in (*known.records, *known.summaries.values())),
            *user_names,
        ]
        self._years = {message.at.year for message in transcript.messages if message.at}
        self._source = SourceText(self._texts, self._years)
        self.drops: list[Drop] = []

    @cached_property
    def _source_with_calls(self) -> SourceText:
        calls = (call for trace in self._transcript.traces for call in trace.tool_calls)
        texts = (as_text([call.name, call.input, call.output, call.error]) for call in calls)
        return SourceText([*self._texts, *texts], self._years)

    def fact(self, store: Store, item: Item) -> Fact | None:
        """What may be stored of an item. The rest is added to `drops`."""
        if not self._fresh or not (item.data or item.invalid or item.numbers("replaces")):
            return None
        if store.subject == "conversation":
            data = self._checked(store, item, self._fresh[-1])
            return self._fact(store, data, self._fresh) if data else None
        cited = self._transcript.message(item.number("message"))
        spoken = sorted((each for each in self._fresh if each.role == "user"), key=lambda m: m is not cited)
        message, quote = find_quote(item.text("quote"), spoken)
        if message is None:
            self._drop(store, item.data, "Its quote is not in a message of the user's.", cited)
            return None
        if item.notes.get("lasting") is False:
            self._drop(store, item.data, "The learner took it for a request or a passing remark.", message)
            return None
        if message.name in self._others and (
            is_profile(store) or not SourceText([describe(item.data)]).mentions(message.name)
        ):
            self._drop(store, item.data, f"It was said by {message.name}, who may not be the user.", message)
            return None
        data, replaces = self._checked(store, item, message), self._entries(store, item, "replaces", message)
        if any(name not in data for name in store.required) or not (data or (replaces and not item.data)):
            return None
        fact = self._fact(store, data, [message])
        # A known item cannot say all that a fact does if it lacks one of the fact's names or numbers.
        repeated = (
            each
            for each in self._entries(store, item, "repeats", message)
            if each not in replaces and not SourceText([each.record.text]).lacks(fact.text)
        )
        return replace(
            fact,
            quote=quote[:_MAX_QUOTE_CHARS],
            until=self._until(store, item, message),
            replaces=replaces,
            repeats=next(repeated, None),
        )

    def _fact(self, store: Store, data: Data, messages: Sequence[Message]) -> Fact:
        last = messages[-1]
        assert last.at is not None
        scope = replace(self._scope, trace_id=self._transcript.trace_of(last).id)
        at, place = last.at.astimezone(UTC), self._fresh.index(last)
        return Fact(store, data, scope, [each.id for each in messages], at, place=place)

    def _checked(self, store: Store, item: Item, message: Message) -> Data:
        data, refused = checked_fields(store, item.data, self._source)
        if refused:  # Tools' results may be large, and most items take nothing from them.
            data, refused = checked_fields(store, item.data, self._source_with_calls)
        if item.invalid:
            refused.append((item.invalid, "It does not fit the store's schema."))
        elif item.data and (missing := [name for name in store.required if name not in item.data]):
            refused.append((item.data, f"It has no {' or '.join(missing)}."))
        key = {name: item.data[name] for name in store.key or () if name in item.data}
        for part, reason in refused:
            self._drop(store, key | part, reason, message)
        return data

    def _entries(self, store: Store, item: Item, note: str, message: Message) -> list[ExistingMemory]:
        """The known facts that an item names. Lessons are numbered with them, but no fact may change one."""
        found = []
        for number in dict.fromkeys(item.numbers(note)):
            entry = self._known.entry(number)
            if entry and entry.record.store != LESSONS:
                found.append(entry)
            else:
                reason = f"The learner named item {number}, which is no fact that it was shown."
                self._reporter.report("unknown_ids", ExtractionError(reason))
                self._drop(store, {note: f"K{number}"}, reason, message)
        return found

    def _until(self, store: Store, item: Item, message: Message) -> datetime | None:
        """The end of the fact's last day, by the clock of whoever said it."""
        assert message.at is not None
        if not (given := item.text("until")):
            return None
        with suppress(ValueError):
            day = date.fromisoformat(given[:10])
            if day.year == date.max.year:  # Models write 9999-12-31 for "never".
                return None
            if day >= message.at.date():
                return datetime.combine(day + timedelta(days=1), time(), message.at.tzinfo).astimezone(UTC)
        self._drop(store, {"until": given}, "It is not a date on or after the day of the message.", message)
        return None

    def _drop(self, store: Store, data: Data, reason: str, message: Message | None) -> None:
        self._reporter.count("unsupported_items")
        trace = self._transcript.trace_of(message or self._fresh[-1])
        self.drops.append(Drop(trace.id, store, data, reason))


class FactWriter:
    """Applies the facts of one answer, in one transaction."""

    def __init__(self, tx: Session, writer: StoreWriter, reporter: ErrorReporter, origin: Origin) -> None:
        self._tx = tx
        self._writer = writer
        self._reporter = reporter
        self._origin = origin
        self.drops: list[Drop] = []

    def write(self, facts: Iterable[Fact]) -> list[Applied]:
        """Store the facts in the order in which they were said, and summaries last."""
        ordered = sorted(facts, key=lambda fact: (not fact.store.quotes_user, fact.at, fact.place))
        applied = []
        for fact in [fact for fact in ordered if not self._was_withdrawn(fact)]:
            try:
                applied.append(self._write(fact))
            except (InvalidInputError, NotFoundError) as error:
                self._reporter.report("refused_items", error)
                self._drop(fact, str(error))
        return applied

    def _was_withdrawn(self, fact: Fact) -> bool:
        """Whether these messages were learned from before, and the result has been corrected or deleted."""
        statuses = (
            ["deleted"] if fact.store.key is not None else ["deleted", "superseded", "retired", "rejected"]
        )
        where = in_scope(self._writer, fact.store, fact.scope)
        limit = None if self._origin == "mined" else _LATEST
        return any(
            fact.scope.trace_id in record.traces and not set(fact.sources).isdisjoint(record.sources)
            for record in self._tx.records.find(status=statuses, limit=limit, **where)
        )

    def _write(self, fact: Fact) -> Applied:
        ended = list(filter(self._current, fact.replaces))
        result = self._add(fact, ended) if fact.store.key is None else self._patch(fact, ended)
        if result.outcome == "refused":
            self._drop(fact, f"Record {result.record.id} says the same, and was {result.record.status}.")
        elif result.record.status == "active":
            for entry in (each for each in ended if each.record.lineage != result.record.lineage):
                self._end(entry, fact, result.record)
        return result

    def _add(self, fact: Fact, ended: list[ExistingMemory]) -> Applied:
        """Add a record to a store that has no key, unless it repeats one."""
        if fact.repeats and (known := self._current(fact.repeats)) and fact.until in (None, known.until):
            if words(known.text) != words(fact.text):
                self._drop(fact, f"It repeats record {known.id}, which gained its source.")
            if fact.repeats.part is None:
                return self._writer.apply(self._tx, Confirm(id=known.id, **self._provenance(fact)))
            return self._put(self._about(known, fact, {fact.repeats.part}))
        where = in_scope(self._writer, fact.store, fact.scope)
        for record in self._tx.records.find(status="active", limit=_LATEST, **where):
            if patching.normalised(record.text) == patching.normalised(fact.text) and holds(record, fact.at):
                fact = replace(fact, data=record.data)  # The first spelling stays.
        rivals = [entry.record for entry in ended if entry.record.store == fact.store.name]
        newest = max(rivals, key=upsert.last_said, default=None)
        return self._put(fact, replaces=newest and newest.id)

    def _patch(self, fact: Fact, ended: list[ExistingMemory]) -> Applied:
        """Patch a keyed record. Its own replaced parts go in the same version, which one `restore` undoes."""
        key = {name: fact.data[name] for name in fact.store.key or ()}
        before = self._writer.named(self._tx, fact.store, fact.scope, key)
        own = [entry for entry in ended if before and entry.record.lineage == before.lineage]
        return self._put(fact, drop=[entry.part for entry in own if entry.part])

    def _end(self, entry: ExistingMemory, fact: Fact, new: Record) -> None:
        """Retire a known item of any store, unless it was said after the fact."""
        old = self._current(entry)
        if old is None:
            return
        if entry.part is not None:
            self._put(self._about(old, fact, set()), drop=[entry.part])
        elif upsert.last_said(old) <= fact.at.timestamp():
            self._writer.apply(self._tx, Supersede(old.id, new.id, across_stores=True))

    def _current(self, entry: ExistingMemory) -> Record | None:
        """The active record that holds a known item, or `None` if the item has changed since it was shown."""
        record = self._tx.records.get(entry.record.id)
        if record and entry.part is not None:
            record = upsert.latest(self._tx, record)
            if patching.parts(record.data).get(entry.part) != entry.text:
                return None
        return record if record and record.status == "active" else None

    def _about(self, record: Record, fact: Fact, parts: set[str]) -> Fact:
        """The fact's provenance on a patch to a keyed record, which states its key and these parts."""
        store = self._writer.stores[record.store]
        data = patching.only(record.data, {*parts, *(store.key or ())})
        return replace(fact, store=store, data=data, until=None)

    def _provenance(self, fact: Fact) -> dict[str, Any]:
        return {"origin": self._origin, "scope": fact.scope, "sources": fact.sources, "at": fact.at}

    def _put(self, fact: Fact, **options: Any) -> Applied:
        meta = {"quote": fact.quote} if fact.quote else {}
        put = Put(
            store=fact.store.name,
            data=fact.data,
            until=fact.until,
            meta=meta,
            **self._provenance(fact),
            **options,
        )
        return self._writer.apply(self._tx, put)

    def _drop(self, fact: Fact, reason: str) -> None:
        assert fact.scope.trace_id is not None
        self.drops.append(Drop(fact.scope.trace_id, fact.store, fact.data, reason))
