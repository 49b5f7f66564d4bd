"""`machine.report()`: what was learned, what it cost and what it changed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from itertools import groupby, pairwise
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from lg_learning.api.arguments import MAX_LESSONS
from lg_learning.display.formatting import report_text
from lg_learning.display.notebook import HtmlRepr, Listing
from lg_learning.lessons import evaluation
from lg_learning.lessons.savings import saved
from lg_learning.lessons.statistics import Tally
from lg_learning.runtime import clock
from lg_learning.runtime.clock import DAY
from lg_learning.storage.database import Session
from lg_learning.storage.reports import ReportFilter
from lg_learning.types import LESSONS, Difference, LessonReport, Record, confidence_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_DAYS = 90
_MAX_PERIODS = 30
_MAX_CURVES = 12
_MIN_RUNS_IN_PERIOD = 3
_MAX_HOLDOUT_RUNS = 5000
_END_OF_TIME = 1e18


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolUse:
    """A number of tool calls, and how many of them failed."""

    tool_calls: int
    tool_errors: int

    @property
    def error_rate(self) -> float | None:
        """The share of calls that failed, or `None` if there were no calls."""
        return self.tool_errors / self.tool_calls if self.tool_calls else None


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolDay(ToolUse):
    """One tool's calls on one day.

    Attributes:
        start: The day's midnight, in UTC.
        tool_calls: The number of calls.
        tool_errors: How many of them failed.

    Example:
        >>> [day.error_rate for day in machine.report().tools[0].days]
        [0.0]
    """

    start: datetime


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolReport(ToolUse):
    """One agent's calls of one tool.

    Attributes:
        name: The tool's name.
        agent: The agent whose runs called it.
        tool_calls: The number of calls.
        tool_errors: How many of them failed.
        days: The same for each day that had calls, oldest first.

    Example:
        >>> {tool.name: tool.tool_calls for tool in machine.report().tools}
        {'find_order': 1}
    """

    name: str
    agent: str
    days: list[ToolDay]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunTotals(ToolUse):
    """A number of runs, with their mean reward, their tool calls and what they cost."""

    runs: int
    scored: int
    reward: float | None
    model_calls: int
    input_tokens: int
    output_tokens: int
    wasted_tokens: int
    recalled_tokens: int
    model_calls_per_run: float | None
    tokens_per_run: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Period(RunTotals):
    """The runs of one day, or of one stretch of the learning curve.

    Attributes:
        start: When the period began.
        runs: The number of runs.
        scored: How many of them have a reward.
        reward: Their mean reward, or `None`.
        tool_calls: The number of tool calls.
        tool_errors: How many of those failed.
        model_calls: The number of the agent's model calls.
        input_tokens: The tokens that they read.
        output_tokens: The tokens that they wrote.
        wasted_tokens: The tokens of the model calls that asked for a tool call which failed.
        recalled_tokens: An estimate of the input tokens that were recalled text.
        model_calls_per_run: The mean over the runs that recorded a model call, or `None`.
        tokens_per_run: The mean over the runs whose model reported tokens, or `None`.

    Example:
        >>> [period.runs for period in machine.report().periods]
        [1]
    """

    start: datetime


@dataclass(frozen=True, slots=True)
class Cost:
    """The use of the learner's model.

    Attributes:
        calls: The number of calls.
        failed_calls: How many of them failed.
        input_tokens: The tokens sent.
        output_tokens: The tokens received.
        seconds: The time that the calls took.

    Example:
        >>> machine.report().cost.calls
        0
    """

    calls: int
    failed_calls: int
    input_tokens: int
    output_tokens: int
    seconds: float


@dataclass(frozen=True, slots=True)
class Savings:
    """What its lessons save a run that has any, as a holdout measured it. A negative saving is a cost.

    Attributes:
        runs: The number of runs that this rests on.
        tokens: The agent's tokens saved, net of the lessons' own text. `None` if too few runs reported any.
        model_calls: The model calls saved. `None` if too few runs recorded any.
        failed_calls: The failed tool calls avoided.

    Example:
        >>> machine.report().savings is None  # Without a holdout.
        True
    """

    runs: int
    tokens: Difference | None
    model_calls: Difference | None
    failed_calls: Difference


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Report(RunTotals, HtmlRepr):
    """What a project has learned, what that cost and what it changed. Print it, or show it in a notebook.

    Attributes:
        project: The project's name.
        agent: The agent that it keeps to, if any.
        tenant_id: The tenant that it keeps to, if any.
        runs: The number of runs.
        scored: How many of them have a reward.
        reward: Their mean reward, or `None`.
        tool_calls: The number of tool calls.
        tool_errors: How many of those failed.
        model_calls: The number of the agent's model calls.
        input_tokens: The tokens that they read.
        output_tokens: The tokens that they wrote.
        wasted_tokens: The tokens of the model calls that asked for a tool call which failed.
        recalled_tokens: An estimate of the input tokens that were recalled text.
        model_calls_per_run: The mean over the runs that recorded a model call, or `None`.
        tokens_per_run: The mean over the runs whose model reported tokens, or `None`.
        periods: The learning curve: all runs in order, in up to 30 groups of equal size.
        curves: If the runs are those of several agents, the `periods` of each of the 12 busiest, by name.
        days: The last 90 days (UTC) that had runs, oldest first.
        tools: Each tool's calls, most errors first.
        lessons: Up to `max_lessons` lessons, most evidence first.
        lesson_counts: The number of lessons by status.
        records: The number of active records by store.
        cost: The use of the learner's model.
        savings: What lessons save a run. `None` until a holdout has kept them from enough threads.

    Example:
        >>> machine.report().lesson_counts
        {'active': 1}
    """

    _view = "report"

    project: str
    agent: str | None
    tenant_id: str | None
    periods: Listing[Period]
    curves: dict[str, Listing[Period]]
    days: Listing[Period]
    tools: Listing[ToolReport]
    lessons: Listing[LessonReport]
    lesson_counts: dict[str, int]
    records: dict[str, int]
    cost: Cost
    savings: Savings | None

    def __str__(self) -> str:
        return report_text(self)

    __repr__ = __str__

    def plot(self) -> "Figure":
        """Draw the learning curve, and each lesson's confidence and lift.

        Returns:
            A Matplotlib figure.

        Raises:
            ConfigurationError: If the `notebook` extra is not installed.

        Example:
            >>> machine.report().plot().savefig("learning.png")
        """
        from lg_learning.display.plots import plot

        return plot(self)


def build_report(session: Session, chosen: ReportFilter, max_lessons: int | None) -> Report:
    project = chosen.scope.project
    period_starts, day_starts = _period_starts(session, chosen), _day_starts(session, chosen)
    # The runs are summed once, in the pieces that both the periods and the days are made of.
    pieces = _pieces(session, chosen, [*period_starts, *day_starts])
    counts = session.reports.record_counts(chosen).items()
    lessons = session.records.by_ids(session.reports.lessons_with_most_runs(chosen, max_lessons))
    return Report(
        **_totals(pieces.values()),
        project=project,
        agent=chosen.scope.agent if chosen.by_agent else None,
        tenant_id=chosen.scope.tenant_id,
        periods=_periods(period_starts, pieces),
        curves={} if chosen.by_agent else _curves(session, chosen),
        days=_periods(day_starts, pieces),
        tools=Listing(_tool_reports(session, chosen)),
        lessons=Listing(lesson_reports(session, project, [*lessons.values()])),
        lesson_counts={
            status: count
            for (store, status), count in counts
            if store == LESSONS and status not in ("superseded", "deleted")
        },
        records={store: count for (store, status), count in counts if status == "active"},
        cost=Cost(*session.reports.usage_totals(chosen)),
        savings=_savings(session, chosen),
    )


def lesson_reports(session: Session, project: str, lessons: Sequence[Record]) -> Iterator[LessonReport]:
    """How each of these lessons has done, in the same order."""
    # Past this many ids, it is cheaper to read the tallies of the whole project.
    lineages = [each.lineage for each in lessons] if len(lessons) <= MAX_LESSONS else None
    arms: dict[int, dict[str, Tally]] = defaultdict(dict)
    for lineage, arm, *sums in session.reports.tallies(project, lineages):
        arms[lineage][arm] = Tally(*sums)
    judge = evaluation.Judge(session, project)
    for lesson in lessons:
        own = (lesson.id, lesson.text, lesson.agent, lesson.data.get("tool"), lesson.status, lesson.shared)
        if lesson.lineage not in arms:
            yield LessonReport(*own, confidence_of(lesson))
            continue
        compared = judge.verdict(lesson, arms[lesson.lineage]).comparison
        shown, without = compared.shown, compared.without
        yield LessonReport(
            *own,
            confidence_of(lesson),
            shown=shown.runs,
            withheld=without.runs if compared.baseline == "holdout" else 0,
            outcome=shown.mean if shown.threads else None,
            baseline=without.mean if shown.threads and without.threads else None,
            lift=compared.lift,
        )


def _curves(session: Session, chosen: ReportFilter) -> dict[str, Listing[Period]]:
    """Pooled, an agent that learns and one that does not would make a curve that is true of neither."""
    agents = session.reports.agents(chosen.scope.project)
    if len(agents) < 2:
        return {}
    own = {name: replace(chosen, scope=replace(chosen.scope, agent=name), by_agent=True) for name in agents}
    runs = +Counter({name: session.reports.run_count(each) for name, each in own.items()})
    curves = {}
    for name, _ in sorted(runs.most_common(_MAX_CURVES)) if len(runs) > 1 else ():
        starts = _period_starts(session, own[name])
        curves[name] = _periods(starts, _pieces(session, own[name], starts))
    return curves


def _pieces(session: Session, chosen: ReportFilter, starts: Iterable[float]) -> dict[float, dict[str, Any]]:
    """The sums of the runs from each start until the next."""
    cuts = sorted({*starts, _END_OF_TIME})
    return {start: session.reports.run_sums(chosen, start, end) for start, end in pairwise(cuts)}


def _period_starts(session: Session, chosen: ReportFilter) -> list[float]:
    """Where to cut all runs into groups of equal size. Runs that began together stay in one group."""
    runs = session.reports.run_count(chosen)
    groups = min(_MAX_PERIODS, max(1, runs // _MIN_RUNS_IN_PERIOD))
    sizes = [(group + 1) * runs // groups - group * runs // groups for group in range(groups - 1)]
    starts = [-_END_OF_TIME]
    for size in (1, *sizes):
        start = session.reports.run_start_after(chosen, starts[-1], skip=size - 1)
        if start is None:
            break
        starts.append(start)
    return starts[1:]


def _day_starts(session: Session, chosen: ReportFilter) -> list[float]:
    """The midnights of the last days that had runs, oldest first."""
    starts = [_END_OF_TIME]
    while (
        len(starts) <= _MAX_DAYS and (last := session.reports.run_start_before(chosen, starts[0])) is not None
    ):
        starts.insert(0, last // DAY * DAY)
    return starts[:-1]


def _periods(starts: Sequence[float], pieces: Mapping[float, Mapping[str, Any]]) -> Listing[Period]:
    return Listing(
        Period(start=clock.from_seconds(start), **_totals(pieces[at] for at in pieces if start <= at < end))
        for start, end in pairwise([*starts, _END_OF_TIME])
    )


def _totals(pieces: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The fields of `RunTotals`."""
    sums: Counter[str] = Counter()
    for piece in pieces:
        sums.update(piece)
    means = {
        "reward": (sums["reward"], sums["scored"]),
        "model_calls_per_run": (sums["model_calls"], sums["runs_with_model_calls"]),
        "tokens_per_run": (sums["input_tokens"] + sums["output_tokens"], sums["runs_with_tokens"]),
    }
    totals = {each.name: sums[each.name] for each in fields(RunTotals)}
    return totals | {name: total / count if count else None for name, (total, count) in means.items()}


def _savings(session: Session, chosen: ReportFilter) -> Savings | None:
    runs = session.reports.holdout_runs(chosen, _MAX_HOLDOUT_RUNS)
    if (failed_calls := saved(runs, "failed_calls")) is None:
        return None
    return Savings(len(runs), saved(runs, "tokens"), saved(runs, "model_calls"), failed_calls)


def _tool_reports(session: Session, chosen: ReportFilter) -> list[ToolReport]:
    found = []
    for (agent, name), rows in groupby(session.reports.tool_days(chosen), key=itemgetter(0, 1)):
        days = [
            ToolDay(start=clock.from_seconds(day * DAY), tool_calls=calls, tool_errors=errors)
            for *_, day, calls, errors in rows
        ]
        calls, errors = sum(day.tool_calls for day in days), sum(day.tool_errors for day in days)
        found.append(ToolReport(name=name, agent=agent, days=days, tool_calls=calls, tool_errors=errors))
    return sorted(found, key=lambda tool: (-tool.tool_errors, -tool.tool_calls))
