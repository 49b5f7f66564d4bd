"""The write engine. Every change goes through it, so validation, masking and approval exist once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lg_learning.display.formatting import kind, named
from lg_learning.errors import ConfigurationError, ConflictError, InvalidInputError, NotFoundError
from lg_learning.runtime import clock
from lg_learning.storage import partitions
from lg_learning.storage.database import Session
from lg_learning.stores import echoes, patching, upsert
from lg_learning.stores.definitions import Data, LearningMode, Store
from lg_learning.stores.upsert import (
    Applied,
    Change,
    Confirm,
    Decide,
    Delete,
    Provenance,
    Put,
    Revise,
    Supersede,
    latest,
)
from lg_learning.stores.validation import check_size
from lg_learning.text.tokens import is_empty
from lg_learning.types import ALL_TENANTS, TURNS, Record, Scope, Visibility, scope_of

_VISIBILITY: dict[str, Visibility] = {
    "user": "user",
    "thread": "user",
    "agent": "agent",
    "namespace": "namespace",
}
_DECISIONS = {
    "approve": (("pending",), "active"),
    "reject": (("pending", "active", "retired"), "rejected"),
    "retire": (("active",), "retired"),
    "restore": (("superseded", "retired", "rejected"), "active"),
}
"""For each decision, the statuses that it applies to and the resulting status."""


class StoreWriter:
    """Validates, masks and applies changes to the records of a machine's stores."""

    def __init__(self, stores: Mapping[str, Store], mask: Callable[[Any], Any]) -> None:
        self.stores = stores
        self._mask = mask
        self.on_turns_deleted: Callable[[Session, list[Record]], None] | None = None
        """Called in the same transaction, to remove what else quotes those turns."""
        self.on_fact_withdrawn: Callable[[Session, Scope, echoes.IsEcho], None] | None = None
        """Called in the same transaction, to remove the lessons that repeat a user's old fact."""

    def store(self, name: str) -> Store:
        """The store with this name. Raises `ConfigurationError` if it is off."""
        if name not in self.stores:
            raise ConfigurationError(f"The store {name} is off, or was not declared on this machine.")
        return self.stores[name]

    def partition(self, store: Store, scope: Scope, reach: Visibility | None = None) -> str:
        """The id of the partition that the scope's writes to this store go to."""
        return partitions.partition_of(self.empty_record(store, scope, reach))

    def named(self, session: Session, store: Store, scope: Scope, data: Data) -> Record | None:
        """The active record of a keyed store that these key fields name."""
        probe = self.empty_record(store, scope, None)
        probe.data = self.checked(store, data, required=store.required)
        probe.key = upsert.natural_key(store, probe)
        return upsert.find_named(session, store, probe)

    def apply(self, tx: Session, change: Change) -> Applied:
        """Apply one change inside the caller's `Database.write`. A refused change writes nothing."""
        if isinstance(change, Delete):
            return self._delete(tx, _existing(tx, change.id))
        applied = self._put(tx, change) if isinstance(change, Put) else self._change(tx, change)
        new = applied.record
        if applied.outcome == "updated" and new.status == "active" and self.stores[new.store].quotes_user:
            if isinstance(change, Decide):
                echoes.restore(tx, new)
            for old in tx.records.find(superseded_by=[new.id]):
                self._withdraw_echoes(tx, old, new)
        return applied

    def _delete(self, tx: Session, record: Record) -> Applied:
        is_fact = record.store != TURNS and self.store(record.store).quotes_user
        versions = [replace(each) for each in upsert.versions_to_delete(tx, record)] if is_fact else []
        turns = upsert.delete(tx, self.stores, record)
        if turns and self.on_turns_deleted:
            self.on_turns_deleted(tx, turns)
        for version in versions:
            self._withdraw_echoes(tx, version, None, erase=True)
        return Applied(record, "deleted")

    def _withdraw_echoes(self, tx: Session, old: Record, new: Record | None, *, erase: bool = False) -> None:
        if self.stores[old.store].quotes_user:
            is_echo = echoes.withdraw(tx, self.stores, old, new, erase=erase)
            if is_echo and self.on_fact_withdrawn:
                self.on_fact_withdrawn(tx, scope_of(old), is_echo)

    def _change(self, tx: Session, change: Confirm | Revise | Supersede | Decide) -> Applied:
        record = _existing(tx, change.id)
        store = self.store(record.store)
        match change:
            case Confirm():
                return Applied(upsert.confirm(tx, record, _set_provenance(replace(record), change)), "known")
            case Revise():
                return self._revise(tx, store, record, change)
            case Supersede():
                new = _existing(tx, change.by)
                if change.across_stores and _location(record) != _location(new):
                    upsert.mark_turns(tx, store, record, set(record.sources) - set(new.sources), "superseded")
                    self._withdraw_echoes(tx, tx.records.change(record, status="superseded"), new)
                    return Applied(new, "updated")
                return self._supersede(tx, store, record, new)
            case Decide():
                return self._decide(tx, store, record, change)

    def empty_record(self, store: Store, scope: Scope, reach: Visibility | None) -> Record:
        """An empty record with the ids that a write to this store in this scope gets."""
        reach = reach or _VISIBILITY[store.scope]
        if store.personal and scope.user_id is None:
            raise InvalidInputError(f"{store.name} needs a user_id.")
        if store.scope == "thread" and scope.thread_id is None:
            raise InvalidInputError(f"{store.name} needs a thread_id.")
        if reach == "owner" and scope.owner is None:
            raise InvalidInputError("An unshared record needs a user, a thread or a run to own it.")
        anonymous = store.subject == "agent" and reach != "owner"
        return Record(
            store=store.name,
            text="",
            project=scope.project,
            reach=reach,
            agent=None if store.personal else scope.agent,
            namespace=store.namespace,
            tenant_id=scope.tenant_id,
            user_id=None if anonymous else scope.user_id,
            thread_id=scope.thread_id if store.scope == "thread" else None,
            owner=scope.owner if reach == "owner" else None,
        )

    def checked(self, store: Store, data: Data, *, required: list[str]) -> Data:
        """The data validated against the store's schema, and masked."""
        check_size(store.name, data)
        trimmed = {name: value.strip() if isinstance(value, str) else value for name, value in data.items()}
        checked: Data = self._mask(store.validator.fields(trimmed))
        if missing := [name for name in required if is_empty(checked.get(name))]:
            raise InvalidInputError(
                f"The {kind(store.name).lower()}'s {' and '.join(missing)} cannot be empty."
            )
        return checked

    def _put(self, tx: Session, put: Put) -> Applied:
        store = self.store(put.store)
        data = self.checked(store, put.data, required=store.required)
        if all(map(is_empty, data.values())) and not put.drop:
            raise InvalidInputError(f"There is nothing to save: the {kind(store.name).lower()} is empty.")
        if store.key is None:  # A patch is validated after it is merged into its record.
            data = store.validator.together(data, data)
        draft = _set_provenance(self.empty_record(store, put.scope, put.reach), put)
        draft.until, draft.meta = put.until, dict(put.meta)
        upsert.fill(store, draft, data)
        draft.key = put.key or upsert.natural_key(store, draft)
        replaced = None if put.replaces is None else _replaceable(tx, draft, put.replaces)
        if draft.origin != "app":
            for status in ("rejected", "retired", "pending"):
                for earlier in tx.records.duplicates(draft, status):
                    if store.key is None or earlier.text == draft.text:
                        if status == "pending":
                            return Applied(upsert.confirm(tx, earlier, draft), "pending")
                        return Applied(earlier, "refused")
        if _needs_approval(store, put):
            if upsert.is_known(tx, store, draft, put.drop):
                return upsert.upsert(tx, store, draft, None, put.drop)
            return _propose(tx, draft, replaced, put.drop)
        return upsert.upsert(tx, store, draft, replaced, put.drop)

    def _revise(self, tx: Session, store: Store, old: Record, change: Revise) -> Applied:
        if old.status == "superseded":
            current = latest(tx, old)
            raise ConflictError(f"Cannot change {named(old)}: #{current.id} has replaced it.", current.id)
        if old.tenant_id == ALL_TENANTS and change.origin != "app":
            return Applied(old, "known")  # One tenant's runs never change what the others are told.
        data = self.checked(
            store, change.data, required=[name for name in store.required if name in change.data]
        )
        merged = store.validator.together({**old.data, **data}, data)
        data = {name: merged[name] for name in data}
        new = upsert.next_version(old)
        if old.shared and store.subject != "agent":  # Erasure needs to know who wrote each version.
            writer = change.scope.user_id if change.scope else None
            # The app's correction goes with the user who is corrected. A keyed record notes that by part.
            new.user_id = writer or (old.user_id if store.key is None else None)
        _set_provenance(new, change)
        if change.until != "keep":
            new.until = change.until
        upsert.fill(store, new, merged)
        if (new.data, new.until, new.meta) == (old.data, old.until, old.meta):
            return Applied(old, "known")
        if new.text != old.text:
            new.meta.pop("quote", None)
        if old.key == upsert.natural_key(store, old):
            new.key = upsert.natural_key(store, new)
        if new.key != old.key and (taken := tx.records.duplicates(new)):
            raise ConflictError(f"Cannot change {named(old)}: #{taken[0].id} already says that.", taken[0].id)
        if old.status == "active" and _needs_approval(store, change):
            return _propose(tx, new, old)
        if store.key is not None and old.status == "active":
            whole = store.subject == "conversation"
            patched = patching.patch(
                old.data,
                old.meta.get("parts", {}),
                data,
                upsert.stamp_of(new),
                drop=list(data) if whole else patching.parts({name: old.data.get(name) for name in data}),
                whole_fields=whole,
                exact=True,
                outright=change.origin == "app",
            )
            return Applied(upsert.save_patched(tx, store, new, old, patched), "updated")
        new = replace(new, **upsert.citations(old, new))
        if new.text == old.text:
            new.at = old.at
        stale = old.sources if new.text != old.text and old.status == "active" else ()
        upsert.supersede(tx, store, old, tx.records.add(new), stale)
        return Applied(new, "updated")

    def _supersede(self, tx: Session, store: Store, old: Record, new: Record) -> Applied:
        successor = replace(new, tenant_id=old.tenant_id) if new.tenant_id == ALL_TENANTS else new
        if _location(old) != _location(successor):
            raise InvalidInputError(f"Records {old.id} and {new.id} are in different stores or scopes.")
        if latest(tx, new).id == old.id:
            raise InvalidInputError(f"Superseding {old.id} with {new.id} would make a cycle.")
        if old.status == "superseded":
            raise InvalidInputError(f"Record {old.id} is already superseded by {old.superseded_by}.")
        if new.status != "active":
            raise InvalidInputError(f"Record {new.id} is {new.status}, so it cannot replace another.")
        upsert.supersede(tx, store, old, new)
        return Applied(new, "updated")

    def _decide(self, tx: Session, store: Store, record: Record, change: Decide) -> Applied:
        before, after = _DECISIONS[change.decision]
        if record.status == after:
            return Applied(record, "known")
        if record.status not in before:
            raise InvalidInputError(f"Cannot {change.decision} {named(record)}, which is {record.status}.")
        if change.decision in ("reject", "retire"):
            if store.key is not None and record.status == "active":
                raise InvalidInputError(
                    f"Record {record.id} holds all its earlier versions too. Restore one, or update a field."
                )
            upsert.mark_turns(tx, store, record, record.sources, "superseded")
            was_recalled = record.status == "active"
            tx.records.change(record, status=after)
            if was_recalled:
                self._withdraw_echoes(tx, record, None)
            return Applied(record, "updated")
        # A proposed patch is applied again. A whole record that was replaced takes its successor's place.
        was_replaced = store.key is None and record.superseded_by is not None
        if record.status == "pending" or ("proposal" in record.meta and not was_replaced):
            return _approve(tx, store, record)
        upsert.restore(tx, store, record)
        return Applied(record, "updated")


def _existing(session: Session, record_id: int) -> Record:
    record = session.records.get(record_id)
    if record is None or record.status == "deleted":
        raise NotFoundError(f"There is no record {record_id}.")
    return record


def _location(record: Record) -> tuple[str, str, str | None]:
    """The store, partition and thread. A record can only replace one with the same location."""
    return record.store, partitions.partition_of(record), record.thread_id


def _set_provenance(record: Record, change: Provenance) -> Record:
    scope = change.scope
    record.origin, record.at = change.origin, change.at or clock.now()
    record.sources = patching.joined(change.sources)
    record.traces = [scope.trace_id] if scope and scope.trace_id else []
    record.threads = [scope.thread_id] if scope and scope.thread_id and record.user_id else []
    return record


def _replaceable(session: Session, draft: Record, record_id: int) -> Record | None:
    """The active version of the record that the draft contradicts, if there is one."""
    named = _existing(session, record_id)
    if _location(named) != _location(draft):
        raise NotFoundError(f"There is no record {record_id} in this scope of {draft.store}.")
    current = latest(session, named)
    return current if current.status == "active" else None


def _needs_approval(store: Store, change: Provenance) -> bool:
    return store.mode == LearningMode.PROPOSE and change.origin != "app"


def _propose(tx: Session, draft: Record, replaced: Record | None, drop: Sequence[str] = ()) -> Applied:
    """Keep the record as pending. Until it is approved, it replaces nothing."""
    # Named by key, since ids differ once a store has been exported and imported.
    draft.meta["proposal"] = {"replaces": replaced.key if replaced else None, "drop": [*drop]}
    draft.status = "pending"
    return Applied(tx.records.add(draft), "pending")


def _approve(tx: Session, store: Store, record: Record) -> Applied:
    """Activate a pending record, and apply the replacement or the patch that it proposed."""
    proposal = record.meta.pop("proposal", {})
    targets = tx.records.by_key(partitions.partition_of(record), store.name, proposal.get("replaces") or "")
    record.status = "active"
    if targets and store.key is None and targets[0].key == record.key:
        upsert.supersede(tx, store, targets[0], tx.records.save(record))
        return Applied(record, "updated")
    applied = upsert.upsert(tx, store, record, next(iter(targets), None), proposal.get("drop", []))
    if applied.record.id != record.id:  # It said nothing new.
        upsert.supersede(tx, store, record, applied.record, stale=())
    elif record.status == "active":
        upsert.mark_turns(tx, store, record, record.sources if store.key is None else (), "active")
    return applied
