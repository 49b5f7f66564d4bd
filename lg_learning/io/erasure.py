"""Forgetting a user or a tenant, and pruning old traces."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import timedelta

from lg_learning.config import Settings
from lg_learning.display.formatting import counted
from lg_learning.errors import InvalidInputError, StorageError
from lg_learning.injection.injector import Injector
from lg_learning.lessons.service import LessonService
from lg_learning.retrieval.service import RecallService
from lg_learning.runtime import clock
from lg_learning.storage import locks
from lg_learning.storage.database import Database, Session
from lg_learning.storage.erasure import OldTraces
from lg_learning.storage.partitions import partition_for
from lg_learning.stores.contributions import Contributions
from lg_learning.text.dates import parse_time
from lg_learning.types import LESSONS, Scope

Age = timedelta | clock.When
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?(h|hours?|d|days?|w|weeks?|y|years?)")
_HOURS = {"h": 1, "d": 24, "w": 168, "y": 8760}
_ALWAYS_OUT_OF_REACH = (
    "The app's own copies: LangGraph checkpoints, logs and tracing services.",
    "Backups, exports, files of lessons and the files that were imported.",
    "What other users have said about this one.",
)


@dataclass(frozen=True)
class Erasure:
    """The result of `machine.forget`.

    Attributes:
        removed: How many things were erased, by kind: a store's name, "turns", "traces" and so on.
        out_of_reach: Each place where the user's data may remain, as a sentence.

    Example:
        >>> erasure = machine.forget("ann")
        >>> still_to_do = erasure.out_of_reach
    """

    removed: dict[str, int]
    out_of_reach: list[str]


@dataclass(frozen=True)
class Pruned:
    """The result of `machine.prune`.

    Attributes:
        traces: How many traces were deleted.
        turns: How many past turns were emptied.
        kept_unlearned: Old traces that stay because they are queued, have failed, or were never mined.
        kept_turns: Old past turns that can still be recalled.
        dry_run: Whether the counts are only what would have happened.

    Example:
        >>> machine.prune("30d", dry_run=True).traces
        0
    """

    traces: int
    turns: int
    kept_unlearned: int
    kept_turns: int
    dry_run: bool


class Eraser:
    """Deletes data for good: all of one user's or tenant's, or all that is old.

    `lessons_of` gives the lesson service of any project, since a user's traces may be mined into another.
    """

    def __init__(
        self,
        settings: Settings,
        db: Database,
        contributions: Contributions,
        lessons_of: Callable[[str], LessonService],
        recall_service: RecallService,
        injector: Injector,
    ) -> None:
        self._settings = settings
        self._db = db
        self._contributions = contributions
        self._lessons_of = lessons_of
        self._recall_service = recall_service
        self._injector = injector

    def forget(self, scope: Scope) -> Erasure:
        """Erase the scope's user or, if it has none, its whole tenant."""
        with self._db.write() as tx:
            removed = self.erase(tx, scope)
            others = [
                each for each in tx.reports.projects() if tx.erasure.has_data(replace(scope, project=each))
            ]
        with self._db.read() as session:
            remains = _in_other_tenants(session, scope)
        kind = "tenant" if scope.user_id is None else "user"
        remains += [f"Project {each!r} also has a {kind} with this id." for each in others]
        return Erasure(removed, [*remains, *self.clear_files(), *_ALWAYS_OUT_OF_REACH])

    def prune(
        self,
        older_than: Age,
        *,
        turns: bool = False,
        unlearned: bool = False,
        dry_run: bool = False,
        progress: Callable[[int, int], None] | None = None,
    ) -> Pruned:
        """Implements `LearningMachine.prune`, which documents the arguments."""
        project, cutoff = self._settings.project, _cutoff(older_than)
        with self._db.read() as session:
            old = OldTraces(project, cutoff, learned_only=not unlearned, needs_model=self._has_model(session))
            due = session.erasure.count_old_traces(old)
            kept = session.erasure.count_old_traces(OldTraces(project, cutoff)) - due
            old_turns = session.erasure.count_old_turns(project, cutoff)
        if not dry_run:
            self._delete_old_traces(old, lambda done: progress(done, due) if progress else None)
            with self._db.write() as tx:
                self._lessons_of(project).prune(tx)
                tx.injections.prune(project, cutoff)
                tx.spans.prune(project, cutoff, unassembled=unlearned)
            self._db.tidy_trace_cache()
            self._injector.cache.clear()
            if turns:
                self._blank_old_turns(cutoff)
        return Pruned(due, old_turns if turns else 0, kept, 0 if turns else old_turns, dry_run)

    def erased_at(self, scope: Scope) -> float:
        """When the scope's user or tenant was last forgotten, or 0."""
        if scope.user_id is None and scope.tenant_id is None:
            return 0
        with self._db.read() as session:
            return session.partitions.erased_at(scope)

    def erased_since(self, scopes: Iterable[Scope], since: float) -> list[Scope]:
        """Of these scopes' tenants and users, those forgotten after a time. A tenant stands for its users."""
        users = {replace(each, agent=self._settings.agent, thread_id=None, trace_id=None) for each in scopes}
        wholes = {replace(user, user_id=None) for user in users}
        tenants = {each for each in wholes if self.erased_at(each) > since}
        rest = (user for user in users if replace(user, user_id=None) not in tenants)
        return sorted([*tenants, *(user for user in rest if self.erased_at(user) > since)], key=repr)

    def erase(self, tx: Session, scope: Scope) -> dict[str, int]:
        """Delete the user's or tenant's rows, here and in each project that their traces were mined into."""
        erase = self._erase_tenant if scope.user_id is None else self._erase_user
        removed: Counter[str] = Counter()
        _mark_erased(tx, scope)
        for other in _mined_into(tx, scope):
            _mark_erased(tx, other)
            removed += erase(tx, other)
        removed += erase(tx, scope)
        return dict(sorted(removed.items()))

    def clear_files(self) -> list[str]:
        """Clear erased rows from the caches, the index and the files. Returns where some may remain."""
        left = []
        self._db.tidy_trace_cache()
        self._injector.cache.clear()
        if not self._recall_service.erase():
            left.append(
                "Chroma's old vectors, which hold no text, go when the process that owns it next uses it."
            )
        if self._db.folder is None:
            return [*left, "Postgres keeps deleted rows until it vacuums, and in its write-ahead log."]
        try:
            self._db.vacuum()
            if not self._db.truncate_log():
                left.append(
                    "SQLite's write-ahead log, which a reader is holding. Forget again once it is done."
                )
        except StorageError as error:
            message = f"The rows are erased, but not yet their bytes; forget again. {error}"
            raise StorageError(message) from error
        return left

    def _erase_tenant(self, tx: Session, tenant: Scope) -> Counter[str]:
        lessons, removed = self._lessons_of(tenant.project), Counter[str]()
        for owner in tx.erasure.owners_behind_others(tenant):
            removed[LESSONS] += lessons.forget(tx, owner)["lessons"]
        tx.spans.forget(tenant)
        tx.erasure.delete_bookkeeping(tenant)
        removed += tx.erasure.delete_traces(tenant) + tx.erasure.delete_records(tenant)
        lessons.recount(tx)
        return removed

    def _erase_user(self, tx: Session, scope: Scope) -> Counter[str]:
        lessons = self._lessons_of(scope.project)
        cited = tx.erasure.cited_trace_ids(scope)
        # `learn(user_id=...)` may have taken runs with no user as this user's.
        owners = {each.owner or "": each for each in (scope, *tx.erasure.anonymous_scopes(scope, cited))}
        removed = Counter(shared_records=self._contributions.remove(tx, scope, cited))
        for owner in sorted(owners):
            removed[LESSONS] += lessons.forget(tx, owner)["lessons"]
            removed += tx.erasure.delete_traces(owners[owner])
            tx.injections.forget(scope.project, owner)
        tx.spans.forget(scope)
        return removed + tx.erasure.delete_records(scope)

    def _has_model(self, session: Session) -> bool:
        project = self._settings.project
        if self._settings.model is not None or session.queue.has_model(project):
            return True
        # An imported or upgraded project has no note of its model yet, but its traces show the calls.
        return session.erasure.has_model_calls(project)

    def _delete_old_traces(self, old: OldTraces, progress: Callable[[int], None]) -> None:
        with self._db.read() as session:
            batches = session.erasure.old_trace_batches(old)
        done = 0
        for batch in batches:
            with self._db.write() as tx:
                done += tx.erasure.delete_old_traces(old, batch)
            progress(done)

    def _blank_old_turns(self, cutoff: float) -> None:
        with self._db.read() as session:
            batches = session.erasure.old_turn_batches(self._settings.project, cutoff)
        for batch in batches:
            with self._db.write() as tx:
                tx.erasure.blank_turns(batch)


def _mark_erased(tx: Session, scope: Scope) -> None:
    """Store the time of the erasure, so that a run that began earlier can no longer be recorded."""
    if scope.user_id is None:
        tx.wait_for(locks.of_tenant(scope))
    tx.partitions.invalidate(partition_for(scope, "user"), erased_at=clock.seconds())


def _in_other_tenants(session: Session, scope: Scope) -> list[str]:
    """Notes for a caller who left the tenant out, or has not moved the user. No tenant hears of another."""
    if scope.user_id is None:
        return []
    if scope.tenant_id is not None:
        unmoved = session.erasure.has_data(replace(scope, tenant_id=None))
        return ["A user with this id also has data that was stored with no tenant."] if unmoved else []
    tenants = session.reports.tenants(scope.project)
    found = sum(session.erasure.has_data(replace(scope, tenant_id=each)) for each in tenants)
    note = f"A user with this id also has data in {counted(found, 'tenant')}. Name the tenant to forget them."
    return [note] if found else []


def _mined_into(tx: Session, scope: Scope) -> list[Scope]:
    """The user's scope in each other project that has learned from their traces."""
    trace_ids, taught = tx.erasure.trace_ids(scope), tx.erasure.projects_taught(scope)
    others = (
        replace(scope, project=each) for each in sorted({*tx.reports.projects(), *taught} - {scope.project})
    )
    return [each for each in others if each.project in taught or trace_ids & tx.erasure.cited_trace_ids(each)]


def _cutoff(age: Age) -> float:
    if isinstance(age, str) and (span := _AGE.fullmatch(age.strip().lower())):
        return clock.seconds() - float(span[1]) * _HOURS[span[2][0]] * 3600
    if isinstance(age, timedelta) and age >= timedelta(0):
        return clock.seconds() - age.total_seconds()
    if not isinstance(age, timedelta | int | float) and not str(age).isdecimal():
        try:
            return parse_time(age).timestamp()
        except InvalidInputError:
            pass
    raise InvalidInputError(
        f"{age!r} is neither an age, as 30d, 12h or 8w are, nor a date, as 2025-03-04 is."
    )
