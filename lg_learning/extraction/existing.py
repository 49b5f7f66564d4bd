"""The existing memories that the learner is shown, numbered so that its answer can refer to them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import chain, zip_longest
from typing import NotRequired, TypedDict

from lg_learning.extraction.transcript import clip, quoted
from lg_learning.retrieval.service import RecallService
from lg_learning.storage.database import Database
from lg_learning.stores import patching
from lg_learning.stores.definitions import Store, without_empty
from lg_learning.stores.writer import StoreWriter
from lg_learning.text.tokens import describe, terms
from lg_learning.types import Record, Scope

_HITS, _LATEST, _PARTS = 6, 8, 8
_ENTRY_CHARS, _SUMMARY_CHARS = 240, 1500


@dataclass(frozen=True)
class ExistingMemory:
    """A record, or one part of a keyed record, as it is shown under a K number."""

    record: Record
    text: str
    part: str | None = None
    """In a keyed record, the part that is meant, as `Put.drop` names it."""


class ExistingMemories:
    """The "Known" part of a prompt."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        """All that were found, shown or not."""
        self.summaries: dict[str, Record] = {}
        self._entries: list[ExistingMemory] = []
        self._lines: list[str] = []

    def entry(self, number: int) -> ExistingMemory | None:
        return self._entries[number - 1] if 0 < number <= len(self._entries) else None

    def render(self) -> str:
        summaries = []
        for name, record in self.summaries.items():
            summaries.append(f"{name} so far: {clip(quoted(without_empty(record.data)), _SUMMARY_CHARS)}")
        return "\n".join([*self._lines, *summaries])

    def add(self, stores: Mapping[str, Store], found: Iterable[Record], said: str, room: int) -> None:
        """Show the records, best first, until about `room` characters are used."""
        said_terms = set(terms(said))
        for record in found:
            self.records.append(record)
            for label, entry in _entries(stores[record.store], record, said_terms):
                line = f"K{len(self._entries) + 1} {label}: {quoted(clip(entry.text, _ENTRY_CHARS))}"
                if len(line) <= room:
                    room -= len(line)
                    self._entries.append(entry)
                    self._lines.append(line)


def _entries(store: Store, record: Record, said: set[str]) -> list[tuple[str, ExistingMemory]]:
    if store.key is None:
        return [
            (
                "lesson" if store.subject == "agent" else str(record.at.date()),
                ExistingMemory(record, record.text),
            )
        ]
    label = quoted(clip(describe([record.data[name] for name in store.key]), 80)) if store.key else store.name
    parts = patching.parts({name: value for name, value in record.data.items() if name not in store.key})
    if not parts:
        return [(label, ExistingMemory(record, ""))]
    ranked = sorted(parts, key=lambda name: len(said.intersection(terms(parts[name]))))[::-1]
    return [
        (label, ExistingMemory(record, parts[name], name)) for name in ranked[: _PARTS if store.key else None]
    ]


def look_up(
    db: Database,
    writer: StoreWriter,
    recall_service: RecallService,
    stores: Sequence[Store],
    scope: Scope,
    texts: list[str],
    at: datetime,
) -> ExistingMemories:
    """The scope's existing memories in these stores that bear on the texts, and held when those were said."""
    known = ExistingMemories()
    searched = [store for store in stores if store.key != ()]
    names = [store.name for store in searched]
    rankings = [
        recall_service.search(clip(text, 600), scope, stores=names, limit=_HITS, rerank=False)
        for text in texts
        if names
    ]
    ids = list(dict.fromkeys(hit.id for hit in chain(*zip_longest(*rankings)) if hit))
    single: list[Record] = []
    matching: dict[int, Record] = {}
    latest: list[Record] = []
    with db.read() as session:
        for store in stores:
            active = partial(session.records.find, status="active", **in_scope(writer, store, scope))
            if store.key == ():
                single += active(limit=1)
                continue
            matching |= {each.id: each for each in active(id=ids)}
            if store.key is None:
                # A contradiction may share no word with what it replaces.
                latest += active(standing=1, limit=_LATEST)
                latest += active(limit=_LATEST)
            elif store.personal:
                latest += active(limit=1)  # "She" may be the last one spoken of.
    by_name = {store.name: store for store in stores}
    known.summaries = {each.store: each for each in single if by_name[each.store].subject == "conversation"}
    found = [*single, *(matching[each] for each in ids if each in matching), *latest]
    current = {each.id: each for each in found if each.store not in known.summaries and holds(each, at)}
    said = " ".join(texts)
    known.add(by_name, current.values(), said, min(1200 + 2 * len(said), 4000))
    return known


class StoreFilter(TypedDict):
    """The filters of `records.find` that select one scope's records in one store."""

    scope: str
    store: str
    thread_id: NotRequired[str | None]


def in_scope(writer: StoreWriter, store: Store, scope: Scope) -> StoreFilter:
    filters = StoreFilter(scope=writer.partition(store, scope), store=store.name)
    if store.scope == "thread":
        filters["thread_id"] = scope.thread_id
    return filters


def holds(record: Record, at: datetime) -> bool:
    return record.status == "active" and (record.until is None or record.until > at)
