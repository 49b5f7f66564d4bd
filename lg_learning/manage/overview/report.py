"""What was learned, what it cost and what it changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from itertools import groupby, islice
from typing import TYPE_CHECKING

from sqlalchemy import bindparam, func, select

from lg_learning import clock
from lg_learning.learning.lessons.evidence import confidence, ledger
from lg_learning.learning.lessons.evidence.statistics import Lift, Tally
from lg_learning.learning.lessons.evidence.tool_counts import DAY
from lg_learning.manage.listing import Listing
from lg_learning.manage.report_text import describe
from lg_learning.parts import Parts
from lg_learning.records import LESSONS, Record, Status
from lg_learning.showable import Showable
from lg_learning.storage import record_rows
from lg_learning.storage.lesson_schema import tallies, tool_days
from lg_learning.storage.schema import records, traces, usage
from lg_learning.storage.session import Prepared, Session

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LESSONS = 500
_MAX_PERIODS = 30
_MIN_RUNS = 3
_MAX_DAYS = 90
_END_OF_TIME = 1e18
_PERIOD = Prepared(
    lambda _: select(
        func.count(),
        func.count(traces.c.reward),
        func.avg(traces.c.reward),
        func.sum(traces.c.tool_calls),
        func.sum(traces.c.tool_errors),
    ).where(
        traces.c.project == bindparam("project"),
        traces.c.started_at >= bindparam("start"),
        traces.c.started_at < bindparam("end"),
    )
)


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolUse:
    tool_calls: int
    tool_errors: int

    @property
    def error_rate(self) -> float | None:
        return self.tool_errors / self.tool_calls if self.tool_calls else None


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolDay(ToolUse):
    start: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolReport(ToolUse):
    name: str
    days: list[ToolDay]


@dataclass(frozen=True, slots=True, kw_only=True)
class Runs(ToolUse):
    runs: int
    scored: int
    reward: float | None
    """The mean of the scored runs."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Period(Runs):
    start: datetime


@dataclass(frozen=True, slots=True)
class LessonReport:
    id: int
    text: str
    agent: str | None
    tool: str | None
    status: Status
    shared: bool
    confidence: float
    shown: int
    """Runs that it was shown in, and that count as evidence."""
    withheld: int
    outcome: float | None
    """The mean outcome of its threads: their reward, or how often its error stayed away."""
    baseline: float | None
    """The same for threads without it."""
    lift: Lift | None


@dataclass(frozen=True, slots=True)
class Cost:
    """Of the learner's model."""

    calls: int
    failed_calls: int
    input_tokens: int
    output_tokens: int
    seconds: float


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Report(Runs, Showable):
    project: str
    periods: Listing[Period]
    """The learning curve: all runs in order, in up to 30 groups of equal size."""
    days: Listing[Period]
    """The last 90 days (UTC) that had runs, oldest first."""
    tools: Listing[ToolReport]
    """Most errors first."""
    lessons: Listing[LessonReport]
    """Most evidence first, and at most `MAX_LESSONS`."""
    lesson_counts: dict[str, int]
    """By status."""
    records: dict[str, int]
    """The active records of each store."""
    cost: Cost

    def __str__(self) -> str:
        return describe(self)

    __repr__ = __str__

    def plot(self) -> "Figure":
        """The learning curve, and each lesson's confidence and lift. Needs the `notebook` extra."""
        figure: Figure = import_module("lg_learning.display.plots").plot(self)
        return figure


def report(parts: Parts) -> Report:
    project = parts.settings.project
    with parts.db.read() as session:
        periods = Listing(_periods(session, project))
        scored = sum(each.scored for each in periods)
        stores = list(parts.engine.stores)
        counted = select(records.c.store, records.c.status, func.count()).where(
            records.c.project == project, records.c.store.in_(stores)
        )
        counts = session.run(counted.group_by(records.c.store, records.c.status)).all()
        return Report(
            project=project,
            runs=sum(each.runs for each in periods),
            scored=scored,
            reward=sum((each.reward or 0) * each.scored for each in periods) / scored if scored else None,
            tool_calls=sum(each.tool_calls for each in periods),
            tool_errors=sum(each.tool_errors for each in periods),
            periods=periods,
            days=Listing(reversed(list(islice(_days(session, project), _MAX_DAYS)))),
            tools=Listing(_tools(session, project)),
            lessons=_lessons(session, project),
            lesson_counts={
                status: count
                for store, status, count in counts
                if store == LESSONS and status not in ("superseded", "deleted")
            },
            records={store: count for store, status, count in counts if status == "active"},
            cost=_cost(session, project),
        )


def _period(session: Session, project: str, start: float, end: float) -> Period:
    [(runs, scored, reward, calls, errors)] = session.fast(
        _PERIOD, {"project": project, "start": start, "end": end}
    )
    return Period(
        start=clock.from_seconds(start),
        runs=runs,
        scored=scored,
        reward=reward,
        tool_calls=calls,
        tool_errors=errors,
    )


def _periods(session: Session, project: str) -> Iterator[Period]:
    runs = session.run(select(func.count()).where(traces.c.project == project)).scalar_one()
    groups = min(_MAX_PERIODS, max(1, runs // _MIN_RUNS))
    sizes = [(group + 1) * runs // groups - group * runs // groups for group in range(groups)]
    times = (
        select(traces.c.started_at).where(traces.c.project == project).order_by(traces.c.started_at).limit(1)
    )
    start = session.run(times).scalar()
    while start is not None:
        later = times.where(traces.c.started_at > start).offset(sizes.pop(0) - 1)
        end = session.run(later).scalar() if sizes else None
        yield _period(session, project, start, _END_OF_TIME if end is None else end)
        start = end


def _days(session: Session, project: str) -> Iterator[Period]:
    """Newest first."""
    start = _END_OF_TIME
    latest = select(func.max(traces.c.started_at)).where(traces.c.project == project)
    while (last := session.run(latest.where(traces.c.started_at < start)).scalar()) is not None:
        start = last // DAY * DAY
        yield _period(session, project, start, start + DAY)


def _tools(session: Session, project: str) -> list[ToolReport]:
    query = select(*tool_days.c["tool", "day", "calls", "errors"]).where(tool_days.c.project == project)
    tools = []
    for name, rows in groupby(
        session.run(query.order_by(tool_days.c.tool, tool_days.c.day)), key=lambda row: row[0]
    ):
        days = [
            ToolDay(start=clock.from_seconds(day * DAY), tool_calls=calls, tool_errors=errors)
            for _, day, calls, errors in rows
        ]
        calls, errors = sum(day.tool_calls for day in days), sum(day.tool_errors for day in days)
        tools.append(ToolReport(name=name, days=days, tool_calls=calls, tool_errors=errors))
    return sorted(tools, key=lambda tool: (-tool.tool_errors, -tool.tool_calls))


def _lessons(session: Session, project: str) -> Listing[LessonReport]:
    lineage = func.coalesce(records.c.first_id, records.c.id)
    shown = (tallies.c.project == project) & (tallies.c.lesson == lineage) & (tallies.c.arm == ledger.SHOWN)
    current = records.c.status.in_(("active", "pending", "retired", "rejected"))
    query = (
        select(records.c.id)
        .outerjoin(tallies, shown)
        .where(records.c.project == project, records.c.store == LESSONS, current)
        .order_by(func.coalesce(tallies.c.runs, 0).desc(), records.c.id.desc())
    )
    ids = list(session.run(query.limit(MAX_LESSONS)).scalars())
    lessons = {each.id: each for each in record_rows.find(session, records.c.id.in_(ids))}
    return Listing(lesson_reports(session, project, [lessons[id] for id in ids if id in lessons]))


def lesson_reports(session: Session, project: str, lessons: Sequence[Record]) -> Iterator[LessonReport]:
    query = select(*tallies.c["lesson", "arm", "threads", "runs", "total", "squares"]).where(
        tallies.c.project == project
    )
    if len(lessons) <= MAX_LESSONS:
        query = query.where(tallies.c.lesson.in_([ledger.AGENT, *(each.lineage for each in lessons)]))
    arms: dict[int, dict[str, Tally]] = defaultdict(dict)
    for lineage, arm, *sums in session.run(query):
        arms[lineage][arm] = Tally(*sums)
    for lesson in lessons:
        compared = confidence.compare(lesson, arms[lesson.lineage], arms[ledger.AGENT])
        shown, without = compared.shown, compared.without
        yield LessonReport(
            lesson.id,
            lesson.text,
            lesson.agent,
            lesson.data.get("tool"),
            lesson.status,
            lesson.shared,
            confidence.current(lesson),
            shown=shown.runs,
            withheld=without.runs if compared.randomised else 0,
            outcome=shown.mean if shown.threads else None,
            baseline=without.mean if shown.threads and without.threads else None,
            lift=compared.lift,
        )


def _cost(session: Session, project: str) -> Cost:
    sums = (
        func.coalesce(func.sum(column), 0)
        for column in usage.c["failed", "input_tokens", "output_tokens", "seconds"]
    )
    return Cost(*session.run(select(func.count(), *sums).where(usage.c.project == project)).one())
