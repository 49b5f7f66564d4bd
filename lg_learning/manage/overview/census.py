"""Who is in the store: its projects, agents and users. Each listing reads indexes, not rows."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Column, ColumnElement, func, select

from lg_learning import clock
from lg_learning.manage import app_settings, arguments
from lg_learning.manage.listing import Listing
from lg_learning.manage.queries import in_batches
from lg_learning.parts import Parts
from lg_learning.records import LESSONS, TURNS
from lg_learning.storage.backends import SQLITE_FILE
from lg_learning.storage.schema import records, traces
from lg_learning.storage.session import Session

_USER = "user:"


@dataclass(frozen=True, slots=True)
class UserSummary:
    id: str
    traces: int
    records: int
    """The active ones, without past turns."""
    last_seen: datetime | None


@dataclass(frozen=True, slots=True)
class AgentSummary:
    name: str
    traces: int
    lessons: int
    last_seen: datetime | None
    setup: dict[str, Any] | None
    """Which of its app's settings differed from the defaults, when it last began to write, if known."""


def distinct(session: Session, column: Column[str], *where: ColumnElement[bool]) -> list[str]:
    """An indexed column's few values, found by hopping from one to the next."""
    found: list[str] = []
    while True:
        later = select(func.min(column)).where(*where, *(column > last for last in found[-1:]))
        if (value := session.run(later).scalar()) is None:
            return found
        found.append(value)


def projects_in(session: Session) -> list[str]:
    return sorted({*distinct(session, traces.c.project), *distinct(session, records.c.project)})


def has_store(parts: Parts) -> bool:
    """Whether the folder holds a store yet. This makes none. A Postgres database always counts."""
    return parts.db.folder is None or (parts.db.folder / SQLITE_FILE).is_file()


def projects(parts: Parts) -> list[str]:
    """Every project that has data in this storage."""
    with parts.db.read() as session:
        return projects_in(session)


def agents(parts: Parts) -> Listing[AgentSummary]:
    """The project's agents, by name."""
    project = parts.settings.project
    runs = select(traces.c.agent, func.count(), func.max(traces.c.started_at))
    taught = select(records.c.agent, func.count()).where(
        records.c.project == project, records.c.store == LESSONS, records.c.status == "active"
    )
    with parts.db.read() as session:
        setups = app_settings.noted(session, project)
        ran = {
            name: (count, clock.from_seconds(last))
            for name, count, last in session.run(runs.where(traces.c.project == project).group_by("agent"))
        }
        lessons = {name: count for name, count in session.run(taught.group_by("agent")) if name}
    found: Listing[AgentSummary] = Listing()
    for name in sorted({*ran, *lessons, *setups}):
        count, last = ran.get(name, (0, None))
        found.append(AgentSummary(name, count, lessons.get(name, 0), last, setups.get(name)))
    return found


def users(
    parts: Parts, search: str | None = None, *, limit: int | None = 100, offset: int = 0
) -> Listing[UserSummary]:
    """The users whose id contains `search`, the last to have a run first."""
    project, wanted = parts.settings.project, arguments.query(search or "").casefold()
    start, size = arguments.count(offset, "offset") or 0, arguments.count(limit)
    end = None if size is None else start + size
    last = func.max(traces.c.seq)
    named = (traces.c.project == project, traces.c.owner.startswith(_USER))
    ran = select(traces.c.owner, func.count(), last).where(*named).group_by(traces.c.owner)
    known = select(records.c.user_id).where(records.c.project == project, records.c.user_id.is_not(None))
    with parts.db.read() as session:
        rows = session.run(ran.order_by(last.desc()).limit(None if wanted else end))
        runs = {owner.removeprefix(_USER): (count, seq) for owner, count, seq in rows}
        ids = [id for id in runs if wanted in id.casefold()]
        if end is None or len(ids) < end:
            others = set(session.run(known.distinct()).scalars()) - runs.keys()
            ids += sorted(id for id in others if wanted in id.casefold())
        found: Listing[UserSummary] = Listing()
        for some in in_batches(ids[start:end]):
            found += _summaries(session, project, {id: runs.get(id, (0, 0)) for id in some})
    return found


def _summaries(session: Session, project: str, runs: dict[str, tuple[int, int]]) -> list[UserSummary]:
    latest = select(traces.c.user_id, traces.c.started_at)
    seen = {
        id: clock.from_seconds(at)
        for id, at in session.run(latest.where(traces.c.seq.in_([last for _, last in runs.values()])))
    }
    # With `+ ""`, the planner keeps to the index of users.
    held = select(records.c.user_id, func.count()).where(
        records.c.project == project,
        records.c.user_id.in_(runs),
        records.c.store != TURNS,
        (records.c.status + "") == "active",
    )
    counts = {row[0]: row[1] for row in session.run(held.group_by(records.c.user_id))}
    return [UserSummary(id, count, counts.get(id, 0), seen.get(id)) for id, (count, _) in runs.items()]
