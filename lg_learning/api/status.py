"""A project's users and agents, and the settings that each agent's app has changed.

An app stores which of its settings differ from the defaults. A tool that opens the storage without the
app's machine, such as the command line, reads that and refuses work that needs those settings.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from lg_learning.api import arguments
from lg_learning.config import Settings
from lg_learning.display.notebook import Listing
from lg_learning.runtime import clock
from lg_learning.storage.database import Database, Session
from lg_learning.storage.reports import ReportFilter, UserKey
from lg_learning.stores.definitions import BUILTIN, Store
from lg_learning.text.tokens import fold, search_words

_VALUE_SETTINGS = ("share_after", "holdout", "judge", "reflect")
_HOOK_SETTINGS = ("mask", "is_failure", "evaluators")
_EXTRACTION_SETTINGS = ("daily_tokens", "daily_calls", "max_calls", "method")


@dataclass(frozen=True, slots=True)
class UserSummary:
    """What a project holds of one user.

    Attributes:
        id: The user's id.
        traces: The number of their runs.
        records: The number of their active records, without past turns and expired ones.
        last_seen: When their last run began, if they have one.
        tenant_id: Their tenant, if any.

    Example:
        >>> [(user.id, user.records) for user in machine.users()]
        [('ann', 1)]
    """

    id: str
    traces: int
    records: int
    last_seen: datetime | None
    tenant_id: str | None = None


@dataclass(frozen=True, slots=True)
class AgentSummary:
    """What a project holds of one agent.

    Attributes:
        name: The agent's name.
        traces: The number of its runs.
        lessons: The number of its active lessons.
        last_seen: When its last run began, if it has one.
        setup: The settings that its app had changed when it last began to write, if that is known, by
            names such as "share_after" and "user_profile.schema".

    Example:
        >>> [(agent.name, agent.lessons) for agent in machine.agents()]
        [('default', 1)]
    """

    name: str
    traces: int
    lessons: int
    last_seen: datetime | None
    setup: dict[str, Any] | None


def list_users(
    session: Session, chosen: ReportFilter, search: str | None, limit: int | None, offset: int
) -> Listing[UserSummary]:
    """One page of users: those with runs, latest first, and then by id those who have only records."""
    wanted, page = search_words(fold(arguments.query(search or ""))), arguments.page(limit, offset)

    def matches(user: UserKey) -> bool:
        return all(map(fold(user[0]).__contains__, wanted))

    end = None if page["limit"] is None else page["offset"] + page["limit"]
    runs = session.reports.runs_by_user(chosen, None if wanted else end)
    users = [*filter(matches, runs)] if wanted else [*runs]
    if not chosen.by_agent and (end is None or len(users) < end):
        others = session.reports.users_with_records(chosen.scope, by_tenant=chosen.by_tenant) - runs.keys()
        users += sorted(filter(matches, others), key=lambda user: (user[0], user[1] or ""))
    found: Listing[UserSummary] = Listing()
    if end is None or len(users) < end:
        found.total = len(users)
    users = users[page["offset"] : end]
    records = session.reports.active_records_by_user(chosen.scope.project, {id for id, _ in users})
    for id, tenant_id in users:
        count, last_seen = _run_summary(runs.get((id, tenant_id)))
        found.append(UserSummary(id, count, records.get((id, tenant_id), 0), last_seen, tenant_id))
    return found


def list_agents(session: Session, project: str) -> Listing[AgentSummary]:
    """The agents that have runs, lessons or a stored set-up, by name."""
    runs = session.reports.runs_by_agent(project)
    lessons = session.reports.active_lessons_by_agent(project)
    setups = session.properties.setups(project)
    found: Listing[AgentSummary] = Listing()
    for name in sorted({*runs, *lessons, *setups}):
        count, last_seen = _run_summary(runs.get(name))
        found.append(AgentSummary(name, count, lessons.get(name, 0), last_seen, setups.get(name)))
    return found


def setup_of(settings: Settings, stores: Mapping[str, Store], **given: object) -> dict[str, Any]:
    """What a machine changed from the defaults. `given` are the arguments that `Settings` lacks."""
    setup = dict(_changed_settings(settings)) | dict(_changed_stores(stores))
    return setup | {name: True for name, value in given.items() if value is not None}


def store_setup_on_first_write(
    db: Database, settings: Settings, setup: dict[str, Any], *, replace: bool = False
) -> None:
    """Have the first write add to the stored settings. A machine that lacks one may be only a script."""
    db.on_first_write = lambda tx: tx.properties.put_setup(settings.scope(), setup, replace=replace)


def check_setups_on_each_write(db: Database, project: str, check: Callable[[set[str]], None]) -> None:
    """In each transaction, give `check` the names of the settings that apps changed. It raises to refuse."""

    def hook(tx: Session) -> bool:
        check({name for setup in tx.properties.setups(project).values() for name in setup})
        return True

    db.on_first_write = hook


def _run_summary(runs: tuple[int, float] | None) -> tuple[int, datetime | None]:
    """The number of runs, and when the last began."""
    return (runs[0], clock.from_seconds(runs[1])) if runs else (0, None)


def _changed_settings(settings: Settings) -> Iterator[tuple[str, Any]]:
    default = Settings()
    for name in _VALUE_SETTINGS:
        if getattr(settings, name) != getattr(default, name):
            yield name, getattr(settings, name)
    yield from ((name, True) for name in _HOOK_SETTINGS if getattr(settings, name))
    for name in _EXTRACTION_SETTINGS:
        if getattr(settings.extraction, name) != getattr(default.extraction, name):
            yield f"extraction.{name}", getattr(settings.extraction, name)


def _changed_stores(stores: Mapping[str, Store]) -> Iterator[tuple[str, Any]]:
    builtin = {store.name: store for store in BUILTIN}
    yield from ((f"{name}.mode", "off") for name in builtin if name not in stores)
    for name, store in stores.items():
        base = builtin.get(name)
        if base is None or store.schema is not base.schema:
            yield f"{name}.schema", store.schema.__name__
        if base and store.instructions != base.instructions:
            yield f"{name}.instructions", True
        if base and store.mode != base.mode:
            yield f"{name}.mode", str(store.mode)
        if base and store.namespace:
            yield f"{name}.namespace", store.namespace
