"""How runs went with and without each lesson, and the running sums of that.

Evidence is kept at three levels: an entry for each run, a sum for each unit (a thread, or a run that has
none), and a tally of the units' means for each lesson and arm. The sums can be rebuilt from the entries.

A run has up to two outcomes for a lesson. Its reward is that of its `AGENT` entry, and is summed under the
arm's name. How its tool calls went is in the lesson's own entry, and is summed under `CALLS` + the arm.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Executable,
    FromClause,
    Integer,
    Select,
    Table,
    Text,
    bindparam,
    case,
    delete,
    exists,
    func,
    insert,
    literal,
    select,
    true,
    update,
)

from lg_learning.runtime import clock
from lg_learning.storage.connection import Condition, Prepared, Repository, matching, saving
from lg_learning.storage.tables import (
    confidences,
    evidence,
    observations,
    tallies,
    traces,
    units,
)
from lg_learning.types import ALL_TENANTS, Record, Trace, confidence_of

AGENT = 0
"""Used in place of a lesson for the rewards of all runs, with one arm for each agent and tenant."""
_BEFORE_TENANT = "\x1f"

# The arms of a lesson.
SHOWN, WITHHELD = "shown", "withheld"
SHOWN_UNUSED, WITHHELD_UNUSED = "shown unused", "withheld unused"
"""Scored runs of a holdout that never got an answer from the lesson's tool."""
BEFORE = "before"
"""Runs that called the lesson's tool before the lesson first applied."""
TAUGHT = "taught"
"""The runs that created the lesson. They went badly, which is why it exists, so they are no baseline."""
EARLIER = "earlier"
"""Runs from before the lesson was put back on trial. They no longer count."""
OVERLAP = "overlap"
"""The part of the agent's tally that comes from threads that were shown the lesson, or created it."""
CALLS = "calls "
"""The prefix of the sums of how tool calls went."""
USED_ARM = {SHOWN_UNUSED: SHOWN, WITHHELD_UNUSED: WITHHELD}
"""A thread counts once, so it is tallied as unused only if none of its runs is in this other arm."""

UnitSums = dict[tuple[int, str], tuple[int, float]]
"""One unit's number of runs and total outcome, by lesson and arm."""
TallySums = tuple[int, int, float, float]
"""Threads, runs, and the sum and sum of squares of the threads' means."""

_TALLY_COLUMNS = ("threads", "runs", "total", "squares")
_SAVE_ENTRY = saving(evidence)
_SAVE_UNIT = saving(units)
_ADD_TO_TALLY = saving(tallies, adding=_TALLY_COLUMNS)
_ENTRIES = Prepared(
    lambda _: select(*evidence.c["lesson", "arm", "outcome", "source"]).where(
        evidence.c.trace_id == bindparam("id")
    )
)
_UNIT = Prepared(
    lambda _: select(*units.c["lesson", "arm", "runs", "total"]).where(units.c.unit == bindparam("unit"))
)
_IN_PROJECT = tallies.c.project == bindparam("project")
_TALLIES = Prepared(
    lambda _: select(tallies.c.arm, *tallies.c[_TALLY_COLUMNS]).where(
        _IN_PROJECT, tallies.c.lesson == bindparam("lesson")
    )
)
_LOW_SCORING = Prepared(
    lambda _: select(tallies.c.lesson).where(
        _IN_PROJECT,
        tallies.c.arm == SHOWN,
        tallies.c.threads >= bindparam("threads"),
        tallies.c.total <= tallies.c.threads * bindparam("mean", type_=tallies.c.total.type),
    )
)
_OVERLAPPING = Prepared(
    lambda _: select(tallies.c.lesson).where(
        _IN_PROJECT,
        tallies.c.arm == OVERLAP,
        tallies.c.threads.between(bindparam("least"), bindparam("most")),
    )
)
_RECENT_OWNERS = Prepared(
    lambda _: (
        select(evidence.c.owner, evidence.c.source)
        .where(
            evidence.c.lesson == bindparam("lesson"), (evidence.c.arm == SHOWN) | (evidence.c.arm == WITHHELD)
        )
        .order_by(evidence.c.at.desc())
        .limit(bindparam("limit", type_=Integer))
    )
)
_NEXT_STEP = select(func.coalesce(func.max(confidences.c.step), 0) + 1).where(
    confidences.c.lesson == bindparam("lesson")
)
_LOG_CONFIDENCE = Prepared(
    lambda _: insert(confidences).values(
        {column.name: bindparam(column.name) for column in confidences.c}
        | {"step": _NEXT_STEP.scalar_subquery()}
    )
)


def agent_arm(agent: str, tenant_id: str | None) -> str:
    """The arm of `AGENT` that holds one agent's rewards in one tenant."""
    return f"agent:{agent}" if tenant_id is None else f"agent:{agent}{_BEFORE_TENANT}{tenant_id}"


def _sum_of_arms(pattern: Callable[[ColumnElement[str]], Condition]) -> Prepared:
    sums = [func.coalesce(func.sum(column), 0) for column in tallies.c[_TALLY_COLUMNS]]
    return Prepared(
        lambda _: select(*sums).where(_IN_PROJECT, tallies.c.lesson == AGENT, pattern(tallies.c.arm))
    )


def _is_of_agent(arm: ColumnElement[str]) -> Condition:
    prefix = bindparam("arm", type_=Text) + _BEFORE_TENANT
    return func.substr(arm + _BEFORE_TENANT, 1, func.length(prefix)) == prefix


def _is_of_tenant(arm: ColumnElement[str]) -> Condition:
    suffix = _BEFORE_TENANT + bindparam("tenant", type_=Text)
    return func.substr(arm, func.length(arm) - func.length(suffix) + 1) == suffix


_REWARDS_OF_ARM = _sum_of_arms(lambda arm: arm == bindparam("arm"))
_REWARDS_OF_AGENT = _sum_of_arms(_is_of_agent)
_REWARDS_OF_TENANT = _sum_of_arms(_is_of_tenant)
_REWARDS_OF_NO_TENANT = _sum_of_arms(lambda arm: func.replace(arm, _BEFORE_TENANT, "") == arm)
_ALL_REWARDS = _sum_of_arms(lambda _: true())


class EvidenceEntry(NamedTuple):
    """How one run went for one lesson. `source` is "error" for a tool's result, or else who scored it."""

    arm: str
    outcome: float
    source: str


class EvidenceRepository(Repository):
    """Evidence entries, their sums, and each lesson's confidence history."""

    def entries(self, trace_id: str) -> dict[int, EvidenceEntry]:
        """A run's entries, by lesson."""
        rows = self._sql.fast(_ENTRIES, {"id": trace_id})
        return {lesson: EvidenceEntry(*entry) for lesson, *entry in rows}

    def save_entries(self, trace: Trace, unit: str, entries: Mapping[int, EvidenceEntry]) -> None:
        run = {"trace_id": trace.id, "project": trace.project, "owner": trace.scope.owner, "unit": unit}
        at = trace.started_at.timestamp()
        rows = [{**run, "at": at, "lesson": lesson, **entry._asdict()} for lesson, entry in entries.items()]
        self._sql.many(_SAVE_ENTRY, rows)

    def unit_sums(self, unit: str) -> UnitSums:
        rows = self._sql.fast(_UNIT, {"unit": unit})
        return {(lesson, arm): (runs, total) for lesson, arm, runs, total in rows}

    def save_unit_sums(self, project: str, owner: str, unit: str, sums: UnitSums) -> None:
        place = {"project": project, "owner": owner, "unit": unit}
        rows = [
            {**place, "lesson": lesson, "arm": arm, "runs": runs, "total": total}
            for (lesson, arm), (runs, total) in sums.items()
        ]
        self._sql.many(_SAVE_UNIT, rows)

    def all_unit_sums(self, project: str, owner: str) -> Iterator[UnitSums]:
        """The sums of each of an owner's units."""
        query = select(*units.c["unit", "lesson", "arm", "runs", "total"]).where(
            units.c.project == project, units.c.owner == owner
        )
        for _, rows in groupby(self._sql.run(query.order_by(units.c.unit)), key=lambda row: row.unit):
            yield {(row.lesson, row.arm): (row.runs, row.total) for row in rows}

    def recent_owners(self, lesson: int, limit: int) -> list[tuple[str, str]]:
        """The owner and the source of the last entries in which a lesson was shown or withheld."""
        return [*self._sql.fast(_RECENT_OWNERS, {"lesson": lesson, "limit": limit})]

    def tallies(self, project: str, lesson: int) -> dict[str, TallySums]:
        """A lesson's tallies, by arm."""
        rows = self._sql.fast(_TALLIES, {"project": project, "lesson": lesson})
        return {row[0]: row[1:] for row in rows}

    def rewards(self, project: str, agent: str | None, tenant_id: str | None) -> TallySums:
        """The tally of the scored threads of an agent (or all, if `None`) in a tenant (or `ALL_TENANTS`)."""
        if tenant_id == ALL_TENANTS:
            query, tenant_id = _ALL_REWARDS if agent is None else _REWARDS_OF_AGENT, None
        elif agent is None:
            query = _REWARDS_OF_NO_TENANT if tenant_id is None else _REWARDS_OF_TENANT
        else:
            query = _REWARDS_OF_ARM
        values = {"project": project, "arm": agent_arm(agent or "", tenant_id), "tenant": tenant_id}
        threads, runs, total, squares = self._sql.fast(query, values)[0]
        return threads, runs, total, squares

    def add_to_tally(self, project: str, lesson: int, arm: str, change: TallySums) -> None:
        sums = dict(zip(_TALLY_COLUMNS, change, strict=True))
        self._sql.fast(_ADD_TO_TALLY, {"project": project, "lesson": lesson, "arm": arm, **sums})

    def low_scoring(self, project: str, *, min_threads: int, max_mean: float) -> set[int]:
        """The lessons that were shown in enough threads, and whose mean outcome there is low."""
        rows = self._sql.fast(_LOW_SCORING, {"project": project, "threads": min_threads, "mean": max_mean})
        return {lesson for (lesson,) in rows}

    def shown_in_scored_threads(self, project: str, least: int, most: int) -> set[int]:
        """The lessons that were shown in between `least` and `most` threads that have a reward."""
        rows = self._sql.fast(_OVERLAPPING, {"project": project, "least": least, "most": most})
        return {lesson for (lesson,) in rows}

    def log_confidence(self, lesson: Record, event: str, runs: int) -> None:
        """Add the lesson's present confidence to its history."""
        point = {"at": clock.seconds(), "event": event, "runs": runs, "confidence": confidence_of(lesson)}
        self._sql.fast(_LOG_CONFIDENCE, {"lesson": lesson.lineage, "project": lesson.project, **point})

    def confidence_history(self, lesson: int) -> list[tuple[float, float, int, str]]:
        """The time, confidence, number of runs and event of each logged change, oldest first."""
        query = select(*confidences.c["at", "confidence", "runs", "event"]).where(
            confidences.c.lesson == lesson
        )
        return [*map(tuple, self._sql.run(query.order_by(confidences.c.step)))]

    def latest_runs(self, lesson: int, arm: str, limit: int) -> list[str]:
        """The ids of the last runs in one arm of a lesson."""
        query = select(evidence.c.trace_id).where(evidence.c.lesson == lesson, evidence.c.arm == arm)
        return [*self._sql.run(query.order_by(evidence.c.at.desc()).limit(limit)).scalars()]

    def set_aside(self, project: str, lesson: int, *, keep_baseline: bool) -> None:
        """Stop counting the runs that a lesson has applied to so far, and perhaps those from before it."""
        kept = (BEFORE, CALLS + BEFORE, TAUGHT) if keep_baseline else (TAUGHT,)
        self._delete_units([lesson], units.c.arm.not_in(kept))
        its_tallies = matching(tallies, {"project": project, "lesson": lesson})
        self._sql.run(delete(tallies).where(*its_tallies, tallies.c.arm.not_in(kept)))
        its_entries = (evidence.c.lesson == lesson, evidence.c.arm.not_in(kept))
        self._sql.run(update(evidence).where(*its_entries).values(arm=EARLIER))
        taught = select(evidence.c.unit).where(evidence.c.lesson == lesson, evidence.c.arm == TAUGHT)
        self._sql.run(_tally_overlap(units.c.lesson == lesson, units.c.unit.in_(taught)))

    def remove_lessons(self, lineages: Collection[int]) -> None:
        self._delete_units(lineages)
        for table in (evidence, tallies, confidences):
            self._sql.run(delete(table).where(table.c.lesson.in_(lineages)))

    def remove_owner(self, project: str, owner: str) -> int:
        """Delete an owner's entries and units, once they are out of the tallies. Returns how many entries."""
        theirs = {"project": project, "owner": owner}
        self._sql.run(delete(units).where(*matching(units, theirs)))
        self._sql.run(delete(tallies).where(tallies.c.project == project, tallies.c.threads == 0))
        return self._sql.run(delete(evidence).where(*matching(evidence, theirs))).rowcount

    def rebuild_sums(self, project: str) -> None:
        """Work out the units and tallies again from the entries."""
        for statement in rebuilding_sums(project):
            self._sql.run(statement)

    def _delete_units(self, lineages: Collection[int], *where: Condition) -> None:
        # Units have no index by lesson, so they are found through the entries.
        theirs = units.c.unit.in_(select(evidence.c.unit).where(evidence.c.lesson.in_(lineages)))
        self._sql.run(delete(units).where(theirs, units.c.lesson.in_(lineages), *where))


def rebuilding_sums(project: str | None = None) -> Iterator[Executable]:
    """The statements that work out the units and tallies of a project, or of all, from the entries."""

    def in_project(table: Table) -> list[Condition]:
        return [] if project is None else [table.c.project == project]

    # Format 1 entered the runs that created a lesson as its baseline.
    other = evidence.alias()
    observed = exists().where(
        observations.c.trace_id == evidence.c.trace_id, observations.c.lesson == evidence.c.lesson
    )
    sorted_out = select(other.c.lesson).where(other.c.arm == TAUGHT)
    unsorted = (evidence.c.arm == BEFORE, evidence.c.lesson.not_in(sorted_out), observed)
    yield update(evidence).where(*in_project(evidence), *unsorted).values(arm=TAUGHT)

    # A run may have been moved into a tenant since it was scored.
    tenant = select(traces.c.tenant_id).where(traces.c.id == evidence.c.trace_id).scalar_subquery()
    moved = (evidence.c.lesson == AGENT, ~evidence.c.arm.contains(_BEFORE_TENANT), tenant.is_not(None))
    yield (
        update(evidence)
        .where(*in_project(evidence), *moved)
        .values(arm=evidence.c.arm + _BEFORE_TENANT + tenant)
    )

    for table in (units, tallies):
        yield delete(table).where(*in_project(table))
    place = evidence.c["unit", "lesson", "project", "owner"]
    entries = select(*place).where(*in_project(evidence), evidence.c.arm != EARLIER)
    entries = entries.group_by(*place, evidence.c.arm).add_columns(func.count())
    rewards = entries.add_columns(evidence.c.arm, func.sum(other.c.outcome)).join(
        other, (other.c.trace_id == evidence.c.trace_id) & (other.c.lesson == AGENT)
    )
    calls = entries.add_columns(CALLS + evidence.c.arm, func.sum(evidence.c.outcome)).where(
        evidence.c.source == "error", evidence.c.arm != TAUGHT
    )
    for summed in (rewards, calls):
        yield insert(units).from_select([*(each.name for each in place), "runs", "arm", "total"], summed)

    used = units.alias()
    counted_as_used = exists().where(
        used.c.unit == units.c.unit,
        used.c.lesson == units.c.lesson,
        used.c.arm == case(USED_ARM, value=units.c.arm),
    )
    place = units.c["project", "lesson", "arm"]
    yield _tally(units, select(*place).where(*in_project(units), ~counted_as_used).group_by(*place))
    yield _tally_overlap(*in_project(units))


def _tally_overlap(*where: Condition) -> Executable:
    in_overlap = select(*units.c["project", "lesson", "unit"]).where(*where, units.c.arm.in_((SHOWN, TAUGHT)))
    threads, rewards = in_overlap.distinct().subquery(), units.alias()
    place = threads.c["project", "lesson"]
    joined = select(*place, literal(OVERLAP)).join(
        rewards, (rewards.c.unit == threads.c.unit) & (rewards.c.lesson == AGENT) & (rewards.c.runs > 0)
    )
    return _tally(rewards, joined.group_by(*place))


def _tally(sums: FromClause, groups: Select[Any]) -> Executable:
    """Insert a tally of the units in `sums` for each project, lesson and arm of `groups`."""
    mean = sums.c.total / sums.c.runs
    summed = groups.add_columns(func.count(), func.sum(sums.c.runs), func.sum(mean), func.sum(mean * mean))
    return insert(tallies).from_select(["project", "lesson", "arm", *_TALLY_COLUMNS], summed)
