"""The changes that `StoreWriter` takes, and the steps that add, patch, supersede or delete a record."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from hashlib import blake2b
from operator import attrgetter
from typing import Any, Literal

from lg_learning.display.formatting import named
from lg_learning.errors import ConflictError
from lg_learning.runtime import clock
from lg_learning.storage import partitions
from lg_learning.storage.database import Session
from lg_learning.stores import patching
from lg_learning.stores.definitions import Data, Store, normal_key, without_signs
from lg_learning.stores.patching import joined
from lg_learning.types import TURNS, Origin, Record, Scope, Status, Visibility, scope_of


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where a change comes from."""

    origin: Origin = "app"
    scope: Scope | None = None
    """Its `trace_id` and `thread_id` are noted on the record."""
    sources: Sequence[str] = ()
    at: datetime | None = None
    """When it was said. By default, now."""


@dataclass(frozen=True, kw_only=True)
class Put(Provenance):
    """Add a record, or patch the one with the same key. A repeat only adds its sources."""

    store: str
    scope: Scope
    data: Data
    until: datetime | None = None
    replaces: int | None = None
    """A record of the same store and scope that this contradicts."""
    drop: Sequence[str] = ()
    """In a keyed store, the parts that no longer hold, as `patching.parts` names them."""
    reach: Visibility | None = None
    """By default, the store's."""
    key: str | None = None
    """By default, the store's key or a hash of the text."""
    meta: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Confirm(Provenance):
    """Note that a record was said again, in other words."""

    id: int


@dataclass(frozen=True, kw_only=True)
class Revise(Provenance):
    """Make a new version with these fields set outright. `None` clears a field."""

    id: int
    data: Data
    until: datetime | Literal["keep"] | None = "keep"


@dataclass(frozen=True)
class Supersede:
    """Replace the record `id` with the existing record `by`."""

    id: int
    by: int
    across_stores: bool = False
    """Allow `by` to be in another store or scope. The two then share no history."""


@dataclass(frozen=True)
class Decide:
    """A decision about a record. `restore` undoes a retirement, a rejection or a replacement."""

    id: int
    decision: Literal["approve", "reject", "retire", "restore"]


@dataclass(frozen=True)
class Delete:
    """Wipe a record, named by any of its versions, and take the exchanges that it came from out of recall."""

    id: int


Change = Put | Confirm | Revise | Supersede | Decide | Delete
Outcome = Literal["added", "updated", "known", "pending", "outdated", "refused", "deleted"]
"""`known`: already stored. `outdated`: a newer record wins. `refused`: rejected or retired before."""


@dataclass(frozen=True)
class Applied:
    """The record that a change resulted in, and what happened to it."""

    record: Record
    outcome: Outcome


def mark_turns(tx: Session, store: Store, record: Record, sources: Collection[str], status: Status) -> None:
    """Give the turns that a fact came from this status. A summary's or a lesson's turns are left alone."""
    if store.quotes_user:
        tx.turns.set_status(record, sources, status)


def supersede(
    tx: Session, store: Store, old: Record, new: Record, stale: Collection[str] | None = None
) -> None:
    """Mark `old` as replaced, and stop recalling the `stale` messages: by default, those only it cites."""
    tx.records.change(old, status="superseded", superseded_by=new.id)
    if stale is None:
        # In another thread, the same id is another message.
        apart = old.threads and new.threads and set(old.threads).isdisjoint(new.threads)
        stale = old.sources if apart else set(old.sources) - set(new.sources)
    mark_turns(tx, store, old, stale, "superseded")


def latest(session: Session, record: Record) -> Record:
    """Follow `superseded_by` to the record that has replaced this one, if any."""
    while record.superseded_by and (successor := session.records.get(record.superseded_by)):
        record = successor
    return record


def restore(tx: Session, store: Store, record: Record) -> None:
    """Make the record active again, and supersede whatever had taken its place."""
    current, partition = latest(tx, record), partitions.partition_of(record)
    if partitions.partition_of(current) != partition:
        raise ConflictError(
            f"Cannot restore {named(record)}: it has become {named(current)}, which serves more users. "
            "Change that one instead.",
            current.id,
        )
    rivals = [*tx.records.duplicates(record), *tx.records.of_lineage(record.lineage)]
    competing = {
        each.id: each
        for each in rivals
        if each.status == "active" and partitions.partition_of(each) == partition
    }
    if current.status in ("active", "pending"):
        competing[current.id] = current
    elif current is not record and current.status in ("retired", "rejected"):
        # It keeps its status, and the link makes it take this one's place if it is restored in turn.
        tx.records.change(current, superseded_by=record.id)
    meta = {name: value for name, value in record.meta.items() if name != "proposal"}
    tx.records.change(record, status="active", superseded_by=None, meta=meta)
    for other in competing.values():
        supersede(tx, store, other, record)
    mark_turns(tx, store, record, record.sources, "active")


def delete(tx: Session, stores: Mapping[str, Store], record: Record) -> list[Record]:
    """Wipe the record, what it replaced, their turns and the summaries of those. Returns the turns."""
    cites_turns = record.store == TURNS or stores[record.store].quotes_user
    threads: set[str | None] = set()
    turns: list[Record] = []
    for version in versions_to_delete(tx, record):
        if cites_turns:
            threads.update(version.threads)
            for trace_id in version.traces:  # What was not stored may hold the fact in other words.
                tx.traces.annotate(trace_id, dropped=[])
            turns += tx.turns.set_status(version, version.sources, "deleted")
        if version.store != TURNS:
            tx.records.wipe(version)
    threads.update(turn.thread_id for turn in turns)
    if threads and record.user_id is not None:
        summaries = tx.records.find(
            scope=partitions.partition_for(scope_of(record), "user"),
            store=[store.name for store in stores.values() if store.subject == "conversation"],
            thread_id=[thread for thread in threads if thread is not None],
        )
        for summary in summaries:
            tx.records.wipe(summary)
    return turns


def versions_to_delete(session: Session, record: Record) -> Iterable[Record]:
    """All versions of the record and all that they replaced. Deleting a proposal leaves its target alone."""
    # A lesson that has since been shared is in another partition, and its first owner cannot delete it.
    partition = partitions.partition_of(record)
    lineage = session.records.of_lineage(record.lineage)
    versions = {each.id: each for each in lineage if partitions.partition_of(each) == partition}
    while record.superseded_by in versions:
        record = versions[record.superseded_by]
    fresh = [record] if "proposal" in record.meta else [*versions.values()]
    found: dict[int, Record] = {}
    while fresh:
        found |= {each.id: each for each in fresh}
        replaced = session.records.find(superseded_by=[each.id for each in fresh])
        fresh = [each for each in replaced if each.id not in found]
    return found.values()


def natural_key(store: Store, record: Record) -> str:
    """The key that follows from a record's content. In a thread's store it includes the thread."""
    if store.key is None:
        apart = [str(record.data[name]) for name in store.apart if record.data.get(name)]
        key = blake2b("\0".join([record.text, *apart]).encode(), digest_size=12).hexdigest()
    else:
        key = store.key_of(record.data)
    return f"{record.thread_id}\n{key}" if store.scope == "thread" else key


def fill(store: Store, record: Record, data: Data) -> Record:
    """Set the record's data, and the text, keywords and aliases that are derived from it."""
    record.data = store.complete(data)
    record.text = store.render(record.data)
    record.keywords = " ".join(store.keywords(record.data))
    record.standing = store.standing(record.data)
    record.meta = {name: value for name, value in record.meta.items() if name != "aliases"}
    if aliases := [normal_key(alias) for alias in store.aliases(record.data)]:
        record.meta["aliases"] = aliases
    return record


def citations(*records: Record) -> dict[str, Any]:
    """The combined `sources`, `threads` and `traces` of the records."""
    return {name: joined(*map(attrgetter(name), records)) for name in ("sources", "threads", "traces")}


def confirm(tx: Session, known: Record, again: Record) -> Record:
    """Add the sources of a repeat to the stored record. A replay has none to add, and writes nothing."""
    cited = citations(known, again)
    if any(value != getattr(known, name) for name, value in cited.items()):
        meta = {**known.meta, "confirmed_at": max(last_said(known), again.at.timestamp())}
        tx.records.change(known, meta=meta, **cited)
    return known


def last_said(record: Record) -> float:
    """When the record was last stated or confirmed, in seconds since the epoch."""
    at = record.at.timestamp()
    return max(at, float(record.meta.get("confirmed_at", at)))


def upsert(
    tx: Session, store: Store, draft: Record, replaced: Record | None, drop: Collection[str]
) -> Applied:
    """Save a draft, merging it with the stored record that has its key."""
    if store.key is None:
        return _upsert_distinct(tx, store, draft, replaced)
    return upsert_keyed(tx, store, draft, drop)


def _upsert_distinct(tx: Session, store: Store, draft: Record, replaced: Record | None) -> Applied:
    """Save a draft in a store that keeps one record for each distinct text."""
    same = next(iter(tx.records.duplicates(draft)), None)
    if same and _renews(draft, same):
        draft.first_id = same.lineage
        for name, cited in citations(same, draft).items():
            setattr(draft, name, cited)
        supersede(tx, store, same, tx.records.save(draft))
        if replaced and replaced.id != same.id and last_said(replaced) <= draft.at.timestamp():
            supersede(tx, store, replaced, draft)
        return Applied(draft, "updated")
    if replaced and not same and last_said(replaced) > draft.at.timestamp():
        supersede(tx, store, tx.records.save(draft), replaced)
        return Applied(draft, "outdated")
    if not same and draft.origin != "app":
        for former in tx.records.duplicates(draft, "superseded"):
            if set(former.sources) & set(draft.sources) or latest(tx, former).at > draft.at:
                return Applied(former, "outdated")
    saved = confirm(tx, same, draft) if same else tx.records.save(draft)
    if replaced and replaced.id != saved.id and last_said(replaced) <= draft.at.timestamp():
        supersede(tx, store, replaced, saved)
        return Applied(saved, "updated")
    return Applied(saved, "known" if same else "added")


def _renews(draft: Record, same: Record) -> bool:
    """Whether a repeat needs a new version: it has another `until`, or the app gave other fields."""
    is_replay = draft.origin != "app" and set(draft.sources) & set(same.sources)
    if draft.at.timestamp() < last_said(same) or is_replay:
        return False
    if draft.until != same.until and (draft.until or (same.until and same.until <= draft.at)):
        return True
    given = {name: value for name, value in draft.data.items() if value}
    return draft.origin == "app" and any(same.data.get(name) != value for name, value in given.items())


def upsert_keyed(tx: Session, store: Store, draft: Record, drop: Collection[str]) -> Applied:
    """Save a draft in a keyed store, as a patch to the record with its key."""
    current, patched = _patched(tx, store, draft, drop)
    if current and _is_unchanged(store, draft, current, patched):
        mark_turns(tx, store, draft, patched.overruled, "superseded")
        if patched.stamps != current.meta.get("parts"):
            tx.records.change(
                current,
                meta={**current.meta, "parts": patched.stamps},
                sources=patched.sources,
                threads=joined(current.threads, draft.threads, limit=None),
            )
        return Applied(current, "outdated" if patched.outdated else "known")
    draft.until = _valid_until(draft, current)
    return Applied(save_patched(tx, store, draft, current, patched), "updated" if current else "added")


def is_known(session: Session, store: Store, draft: Record, drop: Collection[str]) -> bool:
    """Whether saving the draft would add nothing but its sources."""
    if store.key is None:
        return bool(session.records.duplicates(draft))
    current, patched = _patched(session, store, draft, drop)
    return current is not None and _is_unchanged(store, draft, current, patched)


def _patched(
    session: Session, store: Store, draft: Record, drop: Collection[str]
) -> tuple[Record | None, patching.Patched]:
    """The stored record with the draft's key or alias, and the result of patching it."""
    changes = dict(draft.data)
    current = find_named(session, store, draft)
    if current:
        for name in store.key or ():  # The first spelling stays.
            del changes[name]
    else:
        current = _find_by_alias(session, store, draft)
    patched = patching.patch(
        current.data if current else {},
        current.meta.get("parts", {}) if current else {},
        changes,
        stamp_of(draft),
        drop=drop,
        whole_fields=store.subject == "conversation",
        respell=draft.origin in ("app", "agent"),
    )
    patched.data = store.validator.together(patched.data, changes)
    return current, patched


def _is_unchanged(store: Store, draft: Record, current: Record, patched: patching.Patched) -> bool:
    same_end = _valid_until(draft, current) == current.until
    return same_end and store.complete(patched.data) == store.complete(current.data)


def _valid_until(draft: Record, current: Record | None) -> datetime | None:
    """A patch keeps the record's `until`, unless it gives a newer one or was said after it."""
    if current is None or (draft.until and draft.at >= current.at):
        return draft.until
    return None if current.until and current.until <= draft.at else current.until


def save_patched(
    tx: Session, store: Store, draft: Record, current: Record | None, patched: patching.Patched
) -> Record:
    """Save the patched fields as the next version of `current`, or as a new record."""
    draft.meta = {**draft.meta, "parts": patched.stamps}
    draft.meta.pop("quote", None)  # It is on the stamps of the parts that it supports.
    draft.sources = patched.sources
    draft.key = natural_key(store, fill(store, draft, patched.data))
    if current is None:
        return tx.records.save(draft)
    # Each record's own threads are searched, since message ids can repeat across threads.
    mark_turns(tx, store, draft, patched.overruled, "superseded")
    mark_turns(tx, store, replace(current, user_id=draft.user_id), patched.replaced, "superseded")
    draft.first_id, draft.at = current.lineage, max(draft.at, current.at)
    draft.threads = joined(current.threads, draft.threads, limit=None)
    draft.traces = joined(current.traces, draft.traces)
    tx.records.save(draft)
    supersede(tx, store, current, draft, stale=())
    return draft


def stamp_of(record: Record) -> patching.Stamp:
    stamp = patching.Stamp(at=record.at.timestamp(), sources=record.sources, user_id=record.user_id)
    if "quote" in record.meta:
        stamp["quote"] = record.meta["quote"]
    return stamp


def find_named(session: Session, store: Store, probe: Record) -> Record | None:
    """The active record with the probe's key, or else the only one that has it as an alias."""
    found = session.records.duplicates(probe)
    if store.key:
        # Storage format 1 left the signs out of keys, so ".NET" may be stored under the key of "Net".
        name = store.key_of(probe.data)
        if not found and (unsigned := without_signs(name)) != name:
            key = probe.key.removesuffix(name) + unsigned
            found = session.records.by_key(partitions.partition_of(probe), store.name, key)
        found = [each for each in found if store.key_of({**probe.data, **each.data}) == name]
    if not found and store.key:
        alias = store.key_of(probe.data)
        candidates = session.records.with_meta_value(partitions.partition_of(probe), store.name, alias)
        found = [
            each
            for each in candidates
            if alias in each.meta.get("aliases", ()) and each.thread_id == probe.thread_id
        ]
    return found[0] if len(found) == 1 else None


def _find_by_alias(session: Session, store: Store, draft: Record) -> Record | None:
    """The record whose key is one of the draft's aliases, if there is exactly one."""
    partition = partitions.partition_of(draft)
    prefix = draft.key.removesuffix(store.key_of(draft.data))
    aliases = set(draft.meta.get("aliases", ()))
    found = [
        each for alias in aliases for each in session.records.by_key(partition, store.name, prefix + alias)
    ]
    return found[0] if len(found) == 1 else None


def next_version(old: Record) -> Record:
    """An unsaved copy that continues the record's history."""
    now = clock.now()
    return replace(old, id=0, first_id=old.lineage, created_at=now, updated_at=now, meta=dict(old.meta))
