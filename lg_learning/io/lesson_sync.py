"""Dumping shared lessons to a file, and bringing a store in line with one.

A synced record has its entry's key in `meta["file_key"]`, and in `meta["files"]` the files that hold it. A
file is known by whom it is for, so a copy or an older version of it is the same file.
"""

import os
from collections import Counter
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, Literal

from lg_learning.display.formatting import counted, one_line
from lg_learning.display.notebook import HtmlRepr, Listing
from lg_learning.errors import InvalidInputError
from lg_learning.io import lesson_file
from lg_learning.io.lesson_file import Learned, LessonEntry, LessonFile, LessonFileReader
from lg_learning.lessons import evaluation, sharing
from lg_learning.lessons.service import LessonService
from lg_learning.runtime import clock
from lg_learning.storage.database import Database, Session
from lg_learning.storage.lessons import FROM_FILE, SUFFIX
from lg_learning.stores import upsert
from lg_learning.text.truncation import truncate
from lg_learning.text.values import digest
from lg_learning.types import ALL_TENANTS, PRIOR, Record, Scope, scope_of, tenant_mark

Action = Literal["add", "update", "restore", "retire", "blocked"]
_KEY_DIGITS = 12
_MAX_REPR_CHARS = 10_000
_TRIAL_META = ("retired_by", "trial_since")
_OUT_OF_USE = {
    "evidence": "It was retired here because runs did worse with it.",
    "rejected": "A reviewer rejected it here.",
    "retired": "It was retired here, by hand or by a file.",
    "pending": "It was waiting for review here.",
}


@dataclass(frozen=True)
class LessonChange:
    """One way in which a store differs from a file of lessons.

    Attributes:
        action: What `sync` does: "add", "update", "restore" or "retire". A "blocked" lesson was rejected or
            did harm, and stays out of use until its text changes or it is restored.
        key: The lesson's key in the file.
        tenant_id: Its tenant. "*" is all tenants.
        text: Its text.
        id: The id of the stored lesson before the change, if there is one.
        fields: For each field that differs, its value in the store and in the file.
        reason: Why the stored lesson is out of use, if it is.

    Example:
        ```python
        blocked = [each.key for each in machine.learnings.diff(path).changes if each.action == "blocked"]
        ```
    """

    action: Action
    key: str
    tenant_id: str | None
    text: str
    id: int | None
    fields: dict[str, tuple[Any, Any]]
    reason: str | None = None

    @property
    def details(self) -> list[str]:
        """The fields that differ and the reason, as lines for people."""
        lines = [self.reason] if self.reason else []
        for name, (old, new) in self.fields.items():
            if name == "learned":
                lines.append("What it was learned from differs.")
                continue
            lines += [f"{sign} {name}: {each}" for sign, each in (("-", old), ("+", new)) if each is not None]
            if one_line(old) == one_line(new):
                lines.append("Only the spaces or line breaks differ.")
        return lines


@dataclass(frozen=True, repr=False)
class LessonDiff(HtmlRepr):
    """How a store differs from a file of lessons. It is false if nothing does.

    Attributes:
        agent: The agent or namespace that the file is for.
        changes: The differences, in the file's order, and then the lessons that the file no longer has.
        unchanged: How many entries are in use as the file has them.
        unmanaged: How many shared lessons are in use that the file does not manage. They are no difference.

    Example:
        ```python
        if diff := machine.learnings.diff("lessons.yaml"):
            print(diff)
        ```
    """

    _view = "diff"

    agent: str
    changes: Listing[LessonChange]
    unchanged: int
    unmanaged: int

    def __bool__(self) -> bool:
        return bool(self.changes)

    @property
    def summary(self) -> str:
        """The counts, as a sentence or two."""
        actions = Counter(change.action for change in self.changes)
        counts = ", ".join(f"{action} {number:,}" for action, number in actions.items()) or "no differences"
        rest = f" Not managed by the file: {counted(self.unmanaged, 'lesson')}." if self.unmanaged else ""
        return f"Lessons of {one_line(self.agent)}: {counts}; {self.unchanged:,} unchanged.{rest}"

    def __str__(self) -> str:
        lines = []
        for change in self.changes:
            tenant = "" if change.tenant_id in (None, ALL_TENANTS) else f" in {change.tenant_id}"
            text = "" if "text" in change.fields else f": {change.text}"
            lines.append(f"{change.action:8}{one_line(change.key + tenant + text)}")
            lines += [f"{'':8}{one_line(each)}" for each in change.details]
        return "\n".join([*lines, self.summary])

    def __repr__(self) -> str:
        return truncate(str(self), _MAX_REPR_CHARS)


@dataclass(frozen=True)
class LessonDump:
    """The result of `machine.learnings.dump`.

    Attributes:
        lessons: How many lessons the file has.
        left_out: The shared lessons that may hold a user's words, and that nobody has approved.

    Example:
        >>> machine.learnings.dump("lessons.yaml").left_out
        []
    """

    lessons: int
    left_out: Listing[Record]


@dataclass(frozen=True)
class _Stored:
    """A stored lesson, and the entry that says exactly what it does."""

    record: Record
    entry: LessonEntry


class LessonSync:
    """Implements `dump`, `diff` and `sync` of `Lessons`, which documents them."""

    def __init__(self, db: Database, lesson_service: LessonService) -> None:
        self._db = db
        self._votes = lesson_service.votes
        self._settings = lesson_service.lesson_store.settings
        self._writer = lesson_service.lesson_store.writer
        self._store = lesson_service.lesson_store.store

    def dump(self, path: str | os.PathLike[str], agent: str, tenant_id: str | None) -> LessonDump:
        self._require_nothing_lost(path)
        namespace = self._store.namespace
        file = LessonFile(
            agent=None if namespace else agent, namespace=namespace, tenant=tenant_id, lessons=[], format=1
        )
        entries: dict[object, LessonEntry] = {}
        left_out: Listing[Record] = Listing()
        keys = set()
        with self._db.snapshot() as session:
            for stored in self._stored(session, file):
                if stored.record.status != "active":
                    # Its key is listed so that the file retires it in the store that it came from.
                    keys |= {stored.entry.key} if sharing.is_managed(stored.record) else set()
                elif entry := self._publishable(session, stored):
                    entries.setdefault(_name(entry) if entry.learned else _content(entry), entry)
                else:
                    left_out.append(stored.record)
        file.lessons = sorted(entries.values(), key=_order)
        file.dumped = sorted(filter(None, keys | {entry.key for entry in file.lessons}))
        lesson_file.write(path, file)
        return LessonDump(len(entries), left_out)

    def _require_nothing_lost(self, path: str | os.PathLike[str]) -> None:
        """Refuse to replace a file that holds changes which this store has never had."""
        there = Path(path).expanduser()
        if not (there.is_file() and there.stat().st_size):
            return
        advice = "Sync the file first, or delete it to start again."
        try:
            file, entries = self._read(path, ALL_TENANTS)
        except InvalidInputError as error:
            raise type(error)(f"{error} It was not replaced. {advice}") from error
        dumped = set(file.dumped)
        with self._db.snapshot() as session:
            pairs, rest = _paired(entries, self._stored(session, file))
            changed = [
                entry.key
                for given, (entry, stored) in zip(file.lessons, pairs, strict=True)
                if (self._is_edited(session, given, entry, stored) if stored else entry.key not in dumped)
            ]
        changed += [
            each.entry.key for each in rest if each.entry.key in dumped and each.record.status == "active"
        ]
        if changed:
            which = f"{counted(len(changed), 'change')} that this store lacks, such as to {changed[0]}"
            raise InvalidInputError(f"{path} has {which}. It was not replaced. {advice}")

    def _is_edited(self, session: Session, given: LessonEntry, entry: LessonEntry, stored: _Stored) -> bool:
        """Whether the entry differs from every version of its lesson."""

        def differs(version: _Stored) -> bool:
            change = self._change(session, given, entry, version)
            return bool(change and change.fields.keys() - {"key", "learned"})

        return differs(stored) and all(
            differs(_Stored(replace(each, status="active"), self._entry(each)))
            for each in session.records.versions(stored.record)
        )

    def compare(self, path: str | os.PathLike[str], within: str | None, *, apply: bool) -> LessonDiff:
        """Compare the store with a file that must keep `within` a tenant, and perhaps apply the file."""
        file, entries = self._read(path, within)
        file_id = ALL_TENANTS if file.tenant == ALL_TENANTS else tenant_mark(file.tenant)
        changes: Listing[LessonChange] = Listing()
        with self._db.write() if apply else self._db.snapshot() as session:
            pairs, rest = _paired(entries, self._stored(session, file))
            found = [
                self._change(session, given, entry, stored)
                for given, (entry, stored) in zip(file.lessons, pairs, strict=True)
            ]
            changes += filter(None, found)
            unchanged, unmanaged = len(entries) - len(changes), 0
            dumped, contents = set(file.dumped), set(map(_content, entries))
            for stored in rest:
                record, entry = stored.record, stored.entry
                files = record.meta.get("files")
                is_ours = files == [file_id] if files else entry.key in dumped or _content(entry) in contents
                retires = is_ours and record.status == "active"
                if retires:
                    changes.append(_described("retire", entry, record))
                unmanaged += record.status == "active" and not retires
                if apply and (retires or file_id in (files or ())):
                    _mark(session, record, entry, set(files or ()) - {file_id})
                if apply and retires:
                    self._writer.apply(session, upsert.Decide(record.id, "retire"))
            for (entry, match), change in zip(pairs, found, strict=True) if apply else ():
                self._apply(session, file, file_id, entry, match, change)
        return LessonDiff(file.agent or file.namespace or "", changes, unchanged, unmanaged)

    def _read(self, path: str | os.PathLike[str], within: str | None) -> tuple[LessonFile, list[LessonEntry]]:
        """The file, and its entries as they would be stored: checked against the schema, and masked."""
        reader, store = LessonFileReader(path), self._store
        file = reader.read()
        if file.namespace != store.namespace:
            ours = f"the namespace {store.namespace!r}" if store.namespace else "no namespace"
            raise reader.error(("namespace",), f"This machine keeps its lessons in {ours}.")
        if within not in (ALL_TENANTS, file.tenant):
            raise reader.error(("tenant",), f"The file is not for the tenant {within!r} alone.")
        entries = []
        seen: dict[object, int] = {}
        for at, given in enumerate(file.lessons):
            place = ("lessons", at)
            try:
                data = self._writer.checked(store, given.data, required=store.required)
                entry = given.with_data(store.complete(store.validator.together(data, data)))
            except InvalidInputError as error:
                raise reader.invalid(place, error) from error
            if entry.key and (first := seen.setdefault(_name(entry), at)) != at:
                line = reader.line(("lessons", first, "key"))
                raise reader.error((*place, "key"), f"The key {entry.key} is already used on line {line}.")
            if not entry.learned and (first := seen.setdefault(_content(entry), at)) != at:
                raise reader.error(place, f"The same lesson is on line {reader.line(('lessons', first))}.")
            entries.append(entry)
        return file, entries

    def _scope(self, file: LessonFile, tenant_id: str | None) -> Scope:
        return replace(self._settings.scope(agent=file.agent), namespace=file.namespace, tenant_id=tenant_id)

    def _stored(self, session: Session, file: LessonFile) -> list[_Stored]:
        """The current shared lessons of those whom the file is for. Each gets a key that no other has."""
        lessons = session.lessons.shared(self._scope(file, file.tenant))
        firsts = session.records.by_ids([each.first_id for each in lessons if each.first_id])
        lessons.sort(key=lambda each: ("file_key" not in each.meta, each.status != "active", each.lineage))
        found = []
        taken: set[object] = set()
        for lesson in lessons:
            entry = self._entry(lesson)
            key = lesson.meta.get("file_key") or _derived_key(entry, firsts.get(lesson.lineage, lesson).key)
            found.append(_Stored(lesson, _with_free_key(entry, key, taken)))
        return found

    def _entry(self, lesson: Record) -> LessonEntry:
        meta, learned = lesson.meta, None
        if "source" in meta and "told" in meta:
            source, topic, subject = meta["source"]
            parts, rules = (dict(sorted(meta.get(name, {}).items())) for name in ("told", "rules"))
            learned = Learned(source=source, topic=topic, subject=subject, parts=parts, rules=rules)
        return LessonEntry(
            tenant=lesson.tenant_id,
            until=lesson.until,
            all_agents=lesson.reach == "project",
            unknown_tool=bool(meta.get("unknown_tool")),
            learned=learned,
        ).with_data(self._store.complete(lesson.data))

    def _publishable(self, session: Session, stored: _Stored) -> LessonEntry | None:
        """The entry without what only `share_after=1` has shared: users trust each other, not a file."""
        lesson, entry = stored.record, stored.entry
        if lesson.origin == "app" or sharing.is_approved(lesson):
            return entry
        if entry.learned is None:
            is_saved = not sharing.from_source(lesson) and sharing.written_material(lesson.origin) == "saved"
            return None if is_saved or sharing.personal_details(session, lesson) else entry
        parts = {id: each for id, each in entry.learned.parts.items() if sharing.is_shared_by_votes(each)}
        if parts == entry.learned.parts:
            return entry
        if (data := self._votes.written_from(session, lesson, parts)) is None:
            return None
        entry = entry.model_copy(update={"learned": entry.learned.model_copy(update={"parts": parts})})
        return entry.with_data(self._store.complete(self._writer.checked(self._store, data, required=[])))

    def _change(
        self, session: Session, given: LessonEntry, entry: LessonEntry, stored: _Stored | None
    ) -> LessonChange | None:
        if stored is None:
            return _described("add", entry, None)
        record, fields = stored.record, _differences(stored.entry, entry)
        # A dump is the same as its store, though it leaves words out, or a mask would change it again.
        if fields and (dumped := self._publishable(session, stored)):
            fields = _differences(dumped, entry) if _differences(dumped, given) else {}
        if record.status == "active":
            return _described("update", entry, record, fields) if fields else None
        cause = "rejected" if record.status == "rejected" else record.meta.get("retired_by", record.status)
        is_blocked = cause in ("evidence", "rejected") and "text" not in fields
        return _described("blocked" if is_blocked else "restore", entry, record, fields, _OUT_OF_USE[cause])

    def _apply(
        self,
        tx: Session,
        file: LessonFile,
        file_id: str,
        entry: LessonEntry,
        stored: _Stored | None,
        change: LessonChange | None,
    ) -> None:
        old = stored.record if stored else None
        files = {file_id, *(old.meta.get("files", ()) if old else ())}
        if old and (change is None or change.action == "blocked"):
            _mark(tx, old, entry, files)
            return
        assert change is not None
        if old is None or change.fields or old.status == "pending":
            lesson = tx.records.add(self._version(file, entry, old, files))
            if old:
                upsert.supersede(tx, self._store, old, lesson)
        else:
            lesson = tx.records.change(_mark(tx, old, entry, files), status="active")
        if "retired_by" in lesson.meta:
            evaluation.put_on_trial(tx, lesson, "reworded")
        if entry.learned:
            self._votes.give_way_to(tx, lesson)

    def _version(self, file: LessonFile, entry: LessonEntry, old: Record | None, files: set[str]) -> Record:
        """An unsaved record of the entry. Its origin is the app, so no run rewrites it."""
        if old:
            new = upsert.next_version(old)
            new.origin, new.status, new.at = "app", "active", clock.now()
        else:
            scope = self._scope(file, entry.tenant)
            new = self._writer.empty_record(self._store, scope, "project" if entry.all_agents else None)
            new.confidence = PRIOR
        kept = {name: value for name, value in new.meta.items() if name in _TRIAL_META}
        new.meta = {**kept, "file_key": entry.key, "files": sorted(files)}
        new.until = entry.until
        new.key = upsert.natural_key(self._store, upsert.fill(self._store, new, entry.data))
        if entry.unknown_tool:
            new.meta["unknown_tool"] = True
        if learned := entry.learned:
            source = [learned.source, learned.topic, learned.subject]
            new.meta |= {"source": source, "told": learned.parts, "rules": learned.rules}
            scope = replace(scope_of(new), tenant_id=None if entry.tenant == ALL_TENANTS else entry.tenant)
            voted = self._votes.key_of(scope, *source, is_override=sharing.is_override(new))
            new.key = f"{voted}{FROM_FILE}{digest(entry.key)}"
        return new


def _paired(
    entries: list[LessonEntry], lessons: list[_Stored]
) -> tuple[list[tuple[LessonEntry, _Stored | None]], list[_Stored]]:
    """Each entry, now with a key, and the lesson with that key or else those words. Then the rest."""
    rest = {_name(each.entry): each for each in lessons}
    taken: set[object] = {_name(entry) for entry in entries if entry.key}
    by_key = [rest.pop(_name(entry), None) for entry in entries]
    in_use_last = sorted(rest.values(), key=lambda each: each.record.status == "active")
    by_content = {_content(each.entry): each for each in in_use_last}
    taken |= rest.keys()
    pairs = []
    for entry, stored in zip(entries, by_key, strict=True):
        if stored is None and (stored := by_content.pop(_content(entry), None)):
            del rest[_name(stored.entry)]
            entry.key = entry.key or stored.entry.key
        if entry.key is None:
            words = digest(*filter(None, (entry.data["text"], entry.data.get("tool"))))
            _with_free_key(entry, _derived_key(entry, words), taken)
        pairs.append((entry, stored))
    return pairs, [*rest.values()]


def _mark(tx: Session, lesson: Record, entry: LessonEntry, files: set[str]) -> Record:
    """Note the files that hold a lesson, which stays as it is."""
    key, meta = lesson.key, {**lesson.meta, "file_key": entry.key, "files": sorted(files)}
    if sharing.from_source(lesson) and SUFFIX not in key:
        key += f"{FROM_FILE}{digest(entry.key)}"  # This leaves the plain key to what runs teach later.
    return (
        lesson if (key, meta) == (lesson.key, lesson.meta) else tx.records.change(lesson, key=key, meta=meta)
    )


def _derived_key(entry: LessonEntry, first_key: str) -> str:
    """A key that any store would give the lesson, from the record key of its first version."""
    kind, about = "lesson", [first_key]
    if learned := entry.learned:
        kind = "override" if "override" in learned.parts.values() else learned.source.replace("_", "-")
        about = [learned.topic, learned.subject, first_key.partition(SUFFIX)[2]]
    return f"{kind}-{digest(tenant_mark(entry.tenant), *about)[:_KEY_DIGITS]}"


def _with_free_key(entry: LessonEntry, key: str, taken: set[object]) -> LessonEntry:
    entry.key = key
    numbers = count(2)
    while _name(entry) in taken:
        entry.key = f"{key}-{next(numbers)}"
    taken.add(_name(entry))
    return entry


def _name(entry: LessonEntry) -> tuple[object, ...]:
    """Tenants are walled off, so the same key in another is another lesson."""
    return entry.tenant, entry.all_agents, entry.key


def _content(entry: LessonEntry) -> tuple[object, ...]:
    data, subject = entry.data, entry.learned and entry.learned.subject
    return entry.tenant, entry.all_agents, subject, data["text"], data.get("tool")


def _order(entry: LessonEntry) -> tuple[object, ...]:
    return entry.tenant != ALL_TENANTS, entry.tenant or "", entry.data.get("tool", ""), entry.key


def _differences(old: LessonEntry, new: LessonEntry) -> dict[str, tuple[Any, Any]]:
    before, after = old.written(old.tenant), new.written(new.tenant)
    pairs = {name: (before.get(name), after.get(name)) for name in before | after}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _described(
    action: Action,
    entry: LessonEntry,
    stored: Record | None,
    fields: dict[str, tuple[Any, Any]] | None = None,
    reason: str | None = None,
) -> LessonChange:
    id = stored.id if stored else None
    return LessonChange(action, entry.key or "", entry.tenant, entry.data["text"], id, fields or {}, reason)
