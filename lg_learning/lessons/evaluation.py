"""Judges lessons by their evidence: confidence, retirement, and a new trial when a tool changes."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from statistics import fmean
from typing import Any, Literal

import orjson
from cachetools import LRUCache

from lg_learning.errors import InvalidInputError
from lg_learning.lessons import statistics
from lg_learning.lessons.sharing import LessonStore, current_lesson
from lg_learning.lessons.statistics import Tally
from lg_learning.runtime import clock
from lg_learning.storage import locks
from lg_learning.storage.database import Session
from lg_learning.storage.evidence import (
    AGENT,
    BEFORE,
    CALLS,
    OVERLAP,
    SHOWN,
    SHOWN_UNUSED,
    WITHHELD,
    WITHHELD_UNUSED,
)
from lg_learning.text.values import digest
from lg_learning.types import ALL_TENANTS, PRIOR, Lift, Record, Trace, confidence_of, scope_of

_MIN_CHANGE = 0.02
"""A smaller change of confidence is not written, since each write makes every process reload the lesson."""
_SMALL_BASELINE = 30
_MAX_UNCOMPARED = 0.55
"""With no baseline, a good record only ranks a lesson ahead of untried ones."""
_MAX_CACHED_DEFINITIONS = 1000


def checked(score: Any) -> float:
    """Return a score as a float, or raise `InvalidInputError` unless it is a number from 0 to 1."""
    if not isinstance(score, Real) or not 0 <= float(score) <= 1:
        raise InvalidInputError(f"A score must be a number from 0 to 1, not {score!r}.")
    return float(score)


@dataclass(frozen=True, slots=True)
class Comparison:
    """The threads that a lesson was shown in, beside those that show how the agent does without it.

    The baseline is its holdout, or the runs that called its tool before it, or the agent's other threads.
    """

    shown: Tally
    without: Tally
    baseline: Literal["holdout", "before", "others"]

    @property
    def has_both_sides(self) -> bool:
        return bool(self.shown.threads and self.without.threads)

    @property
    def lift(self) -> Lift | None:
        """The lesson's own effect, which only a holdout can measure."""
        return statistics.lift(self.shown, self.without) if self.baseline == "holdout" else None


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a lesson's evidence says, and the comparison that counts most."""

    confidence: float
    retires: bool
    comparison: Comparison


def judge(lesson: Record, tallies: Mapping[str, Tally], scored: Tally) -> Verdict:
    """Judge a lesson by its tallies. `scored` is the tally of all scored threads that it could serve."""
    arms = defaultdict(Tally, tallies)
    rewards = _compare_rewards(arms, scored)
    retires = statistics.hurts(rewards.shown, rewards.without, alike=rewards.baseline != "others")
    if lesson.data.get("tool") and not retires:
        return _judge_tool_lesson(arms, rewards)
    return Verdict(_confidence(rewards, most_uncompared=_MAX_UNCOMPARED), retires, rewards)


class Judge:
    """Judges the lessons of a project within one transaction, and reads each agent's rewards once."""

    def __init__(self, session: Session, project: str) -> None:
        self._session = session
        self._project = project
        self._scored: dict[tuple[str | None, str | None], Tally] = {}

    def scored(self, agent: str | None, tenant_id: str | None) -> Tally:
        """The scored threads of an agent, or of all agents, in a tenant or in `ALL_TENANTS`."""
        if (agent, tenant_id) not in self._scored:
            sums = self._session.evidence.rewards(self._project, agent, tenant_id)
            self._scored[agent, tenant_id] = Tally(*sums)
        return self._scored[agent, tenant_id]

    def verdict(self, lesson: Record, tallies: Mapping[str, Tally] | None = None) -> Verdict:
        """`judge`, with the stored tallies, unless the caller has read the lesson's own already."""
        if tallies is None:
            stored = self._session.evidence.tallies(self._project, lesson.lineage)
            tallies = {arm: Tally(*sums) for arm, sums in stored.items()}
        agent = None if lesson.namespace or lesson.reach == "project" else lesson.agent
        return judge(lesson, tallies, self.scored(agent, lesson.tenant_id) if SHOWN in tallies else Tally())


def _compare_rewards(arms: Mapping[str, Tally], scored: Tally) -> Comparison:
    if arms[WITHHELD].threads:
        return Comparison(arms[SHOWN], arms[WITHHELD], "holdout")
    if arms[BEFORE].threads >= statistics.MIN_BASELINE_THREADS:
        return Comparison(arms[SHOWN], arms[BEFORE], "before")
    others = scored - arms[OVERLAP]
    return Comparison(arms[SHOWN], others if others.threads > 0 else Tally(), "others")


def _judge_tool_lesson(arms: Mapping[str, Tally], rewards: Comparison) -> Verdict:
    """Rewards decide. Where they show no difference, the tool's calls do."""
    # A lesson can do its harm by keeping the agent from the tool, so a holdout also counts the other runs.
    every_run = Comparison(
        arms[SHOWN] + arms[SHOWN_UNUSED], arms[WITHHELD] + arms[WITHHELD_UNUSED], "holdout"
    )
    if statistics.hurts(every_run.shown, every_run.without, alike=True):
        return Verdict(statistics.confidence(every_run.shown, every_run.without), True, every_run)

    held_out = bool(arms[CALLS + WITHHELD].threads)
    without = arms[CALLS + (WITHHELD if held_out else BEFORE)]
    calls = Comparison(arms[CALLS + SHOWN], without, "holdout" if held_out else "before")
    never_failed = round(calls.shown.total, 6) == calls.shown.threads
    confidence = _confidence(calls, most_uncompared=_MAX_UNCOMPARED if never_failed else PRIOR)
    # Calls from before a lesson leave out the failures that created it, so they look better than they were.
    harms_calls = statistics.hurts(calls.shown, calls.without, alike=held_out)
    if not rewards.has_both_sides:
        return Verdict(confidence, harms_calls, calls if calls.shown.threads or held_out else rewards)

    combined = statistics.tool_confidence(rewards.shown, rewards.without, helps_calls=confidence)
    if rewards.baseline == "others":  # The tool's tasks may simply be the easy ones.
        combined = min(combined, confidence)
    retires_for_calls = harms_calls and rewards.shown.mean <= rewards.without.mean
    mostly_scored = rewards.shown.threads >= min(statistics.MIN_THREADS, calls.shown.threads / 2)
    return Verdict(combined, retires_for_calls, rewards if mostly_scored and not retires_for_calls else calls)


def _confidence(compared: Comparison, *, most_uncompared: float) -> float:
    """A lesson earns credit only by doing better than a baseline. It can lose credit without one."""
    confidence = statistics.confidence(compared.shown, compared.without)
    return confidence if compared.without.threads else min(confidence, most_uncompared)


def reassess(
    tx: Session,
    project: str,
    changed: set[int],
    loaded: Mapping[int, Record] | None = None,
    scored_agents: Collection[tuple[str, str | None]] = (),
) -> None:
    """Update the confidence of lessons whose evidence changed, and retire those that hurt.

    Args:
        tx: The transaction that changed the tallies.
        project: The lessons' project.
        changed: The lineages whose tallies changed, perhaps with `AGENT`.
        loaded: Current versions that the caller already has, by lineage.
        scored_agents: Each agent and tenant that has new rewards.
    """
    if not changed:
        return
    project_judge = Judge(tx, project)
    sensitive = (
        _sensitive_to_baseline(tx, project, project_judge, scored_agents) if AGENT in changed else set()
    )
    tenants = {ALL_TENANTS, *(tenant_id for _, tenant_id in scored_agents)}
    for lineage in sorted((changed | sensitive) - {AGENT}):
        lesson = (loaded or {}).get(lineage) or current_lesson(tx, lineage)
        if lesson is None or lesson.lineage != lineage or lesson.status != "active":
            continue
        # One tenant's rewards are no baseline for another's lessons, whose lock is not held.
        if lineage in changed or not scored_agents or lesson.tenant_id in tenants:
            _apply(tx, lesson, project_judge.verdict(lesson))


def put_on_trial(tx: Session, lesson: Record, event: str, *, keep_baseline: bool = True) -> Record:
    """Make a lesson active, to be judged only by the runs from now on."""
    tx.evidence.set_aside(lesson.project, lesson.lineage, keep_baseline=keep_baseline)
    meta = {name: value for name, value in lesson.meta.items() if name != "retired_by"}
    tx.records.change(
        lesson, status="active", confidence=PRIOR, meta={**meta, "trial_since": clock.seconds()}
    )
    tx.evidence.log_confidence(lesson, event, 0)
    return lesson


def _sensitive_to_baseline(
    session: Session, project: str, project_judge: Judge, scored_agents: Collection[tuple[str, str | None]]
) -> set[int]:
    """The lessons whose verdict can change because of a run that they were not shown in."""
    # Good runs without a lesson are evidence against one that does badly.
    found = session.evidence.low_scoring(
        project, min_threads=statistics.MIN_THREADS, max_mean=statistics.FAR_BELOW
    )
    # And while a lesson's baseline is small, every run in it matters.
    served = {*scored_agents, *((agent, ALL_TENANTS) for agent, _ in scored_agents)}
    for threads in {project_judge.scored(*each).threads for each in served}:
        found |= session.evidence.shown_in_scored_threads(project, threads - _SMALL_BASELINE, threads - 1)
    return found


def _apply(tx: Session, lesson: Record, judged: Verdict) -> None:
    old, new, shown = confidence_of(lesson), round(judged.confidence, 4), judged.comparison.shown
    if judged.retires and judged.comparison.baseline == "before" and _model_changed(tx, lesson):
        tx.require(locks.of_lessons(scope_of(lesson)))
        put_on_trial(tx, lesson, "model changed", keep_baseline=False)
    elif judged.retires:
        meta = {**lesson.meta, "retired_by": "evidence"}
        tx.records.change(lesson, confidence=new, status="retired", meta=meta)
        tx.evidence.log_confidence(lesson, "retired", shown.runs)
    elif abs(new - old) >= _MIN_CHANGE or (new != old and PRIOR in (old, new)):
        tx.records.change(lesson, confidence=new)
        tx.evidence.log_confidence(lesson, "evidence", shown.runs)


def _model_changed(session: Session, lesson: Record) -> bool:
    """Whether most of a lesson's latest runs used a model that was rare in the runs from before it."""

    def models(arm: str, limit: int) -> list[set[str]]:
        runs = session.traces.by_ids(session.evidence.latest_runs(lesson.lineage, arm, limit))
        return [{call.name for call in run.model_calls} for run in runs if run.model_calls]

    before, shown = models(BEFORE, _SMALL_BASELINE), models(SHOWN, statistics.MIN_THREADS)

    def rise(name: str) -> float:
        return fmean(name in run for run in shown) - fmean(name in run for run in before)

    return bool(before) and any(rise(name) > 0.5 for run in shown for name in run)


class SchemaWatcher:
    """Puts a tool's lessons on trial again when the tool's schema changes."""

    def __init__(self, store: LessonStore) -> None:
        self._store = store
        # Used only by the worker's one loop for rules, and by mining, whose lock excludes it.
        self._unchanged: LRUCache[tuple[str | None, str, str], bool] = LRUCache(_MAX_CACHED_DEFINITIONS)

    def check(self, tx: Session, traces: Sequence[Trace]) -> None:
        """Look at each agent definition that these runs used, unless it is known to hold nothing new."""
        for trace in {(each.tenant_id, each.agent, each.definition_id): each for each in traces}.values():
            definition_id = trace.definition_id or tx.traces.registered_definition_id(trace.scope)
            if definition_id is None or self._unchanged.get((trace.tenant_id, trace.agent, definition_id)):
                continue
            # A definition with new schemas is checked once more, in case this transaction is rolled back.
            is_new = self._record_new_schemas(tx, trace)
            self._unchanged[trace.tenant_id, trace.agent, definition_id] = not is_new

    def _record_new_schemas(self, tx: Session, trace: Trace) -> bool:
        """Whether there were any. An old schema is no change, so two releases can run side by side."""
        definition = tx.traces.definition_of(trace)
        offered = {
            (tool["name"], _schema_digest(tool.get("parameters")))
            for tool in (definition.tools if definition else ())
            if isinstance(tool, dict) and isinstance(tool.get("name"), str)
        }
        seen = tx.tool_schemas.seen(trace.scope)
        if not (new := offered - seen):
            return False
        tx.require(locks.of_lessons(trace.scope))
        if changed := {tool for tool, _ in new} & {tool for tool, _ in seen}:
            scope = self._store.in_namespace(trace.scope)
            # A release reaches each tenant in turn, but is one change for a lesson that serves them all.
            for_all = changed & {tool for tool, _ in new - tx.tool_schemas.seen_in_any_tenant(scope)}
            for lesson in tx.lessons.for_agent(scope, standing=1, status=("active", "retired")):
                retired_by_hand = lesson.status == "retired" and "retired_by" not in lesson.meta
                left_its_file = lesson.status == "retired" and lesson.meta.get("files") == []
                tools = for_all if lesson.tenant_id == ALL_TENANTS else changed
                stays_out = retired_by_hand or left_its_file or lesson.superseded_by
                if lesson.data.get("tool") in tools and not stays_out:
                    put_on_trial(tx, lesson, "schema changed")
        tx.tool_schemas.add(trace.scope, new)
        return True


def _schema_digest(schema: Any) -> str:
    return digest(orjson.dumps(_without_prose(schema), option=orjson.OPT_SORT_KEYS))


def _without_prose(schema: Any) -> Any:
    """A schema without its titles and descriptions, which can change while the tool stays the same."""
    if isinstance(schema, dict):
        prose = [name for name in ("description", "title") if isinstance(schema.get(name), str)]
        return {name: _without_prose(part) for name, part in schema.items() if name not in prose}
    return [_without_prose(part) for part in schema] if isinstance(schema, list) else schema
