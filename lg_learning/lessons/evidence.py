"""Turns runs and their rewards into evidence for and against lessons, and keeps the running sums."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from functools import partial

from lg_learning.lessons import error_text, evaluation
from lg_learning.lessons.sharing import current_lesson, failure_kind_in, unit_of
from lg_learning.lessons.statistics import Tally
from lg_learning.storage import locks
from lg_learning.storage.database import Session
from lg_learning.storage.evidence import (
    AGENT,
    BEFORE,
    CALLS,
    EARLIER,
    OVERLAP,
    SHOWN,
    SHOWN_UNUSED,
    TAUGHT,
    USED_ARM,
    WITHHELD,
    WITHHELD_UNUSED,
    EvidenceEntry,
    UnitSums,
    agent_arm,
)
from lg_learning.storage.tool_counts import ToolCounts
from lg_learning.storage.trace_cache import CachedTrace
from lg_learning.types import LESSONS, Record, RewardSource, Trace, scope_of

_RANKS = {"error": 0, "judge": 1, "evaluator": 2, "thread": 3, "app": 4}
"""An outcome replaces one from a source of the same or a lower rank."""
_UNKNOWN_TOOL = "(unknown tool)"
_ANY_TOOL = "*"
_BASELINE_RUNS = 200
_BASELINE_SEARCH = 2000
_MIN_CREATORS = 3
"""The most users that any kind of lesson needs by default before it is shared."""
_RECENT_ENTRIES = 20

_Tallies = dict[tuple[int, str], Tally]
"""By lesson and arm."""
_Answers = list[tuple[str, bool]]
"""The tool of each call that got an answer, and whether the call failed."""


@dataclass
class _Unit:
    """A thread's sums as they are stored, and as this transaction will leave them."""

    owner: str
    stored: UnitSums
    sums: UnitSums


class EvidenceWriter:
    """Collects the evidence of one transaction. `close` updates the sums and the lessons' confidence."""

    def __init__(self, tx: Session, project: str, share_after: int | None) -> None:
        self._tx = tx
        self._project = project
        self._creators = max(_MIN_CREATORS, share_after or 0)
        self._held_out: dict[int, bool] = {}
        self._units: dict[str, _Unit] = {}
        self._lessons: dict[int, Record | None] = {}
        self._recent_owners: dict[int, set[str]] = {}
        self._scored_agents: set[tuple[str, str | None]] = set()

    def add_tool_calls(
        self, trace: Trace, failures: Collection[str], tools: MutableMapping[int, str | None]
    ) -> None:
        """Judge the run's tool lessons by how its calls went.

        Args:
            trace: The run.
            failures: The kinds of failure that it met.
            tools: A cache of the tool that each record is about, so that other lessons are not loaded.
        """
        called = {_ANY_TOOL, *(call.name for call in trace.tool_calls)}
        selected = (*trace.lessons_shown, *trace.lessons_withheld)
        relevant = {id for id in selected if self._tool_of(id, tools) in called}
        entries, judged, answers = {}, [], _answers(trace) if relevant else []
        for lesson, arm in self._on_trial(trace, among=relevant):
            if not lesson.data.get("tool"):
                continue
            if self._came_after_failure(lesson, trace):
                outcome: float | None = _recovered(lesson, answers)
            else:
                kind = failure_kind_in(lesson, trace.tenant_id)
                outcome = _tool_outcome(lesson, answers, kind in failures if kind else None)
            if outcome is not None:
                judged.append(lesson)
                entries[lesson.lineage] = EvidenceEntry(arm, outcome, "error")
        if entries:
            self._add_baselines(judged, trace)
            self._enter(trace, entries)

    def add_reward(self, trace: Trace, score: float, source: str, *, force: bool = False) -> None:
        """Count a score for the agent and the run's lessons. With `force`, it replaces any earlier one."""
        self._scored_agents.add((trace.agent, trace.tenant_id))
        entries = {AGENT: EvidenceEntry(agent_arm(trace.agent, trace.tenant_id), score, source)}
        on_trial = [*self._on_trial(trace)]
        answers = _answers(trace) if on_trial else []
        for lesson, arm in on_trial:
            if not lesson.data.get("tool") or _failed(lesson, answers):
                entries[lesson.lineage] = EvidenceEntry(arm, score, source)
            elif self._is_held_out(lesson, arm):
                unused = SHOWN_UNUSED if arm == SHOWN else WITHHELD_UNUSED
                entries[lesson.lineage] = EvidenceEntry(unused, score, source)
        self._add_baselines([lesson for lesson, _ in on_trial if not lesson.data.get("tool")], trace)
        self._enter(trace, entries, force=force)

    def score_run(self, trace: Trace, score: float, reason: str | None, source: RewardSource) -> bool:
        """Store and count a run's score. Returns `False` if it is gone, or a higher source has scored it."""
        stored = self._tx.traces.stored_reward(trace.id)
        if stored is None:
            return False
        if _RANKS[stored[2] or "error"] > _RANKS[source]:
            trace.reward, trace.reward_reason, trace.reward_source = stored
            return False
        self._set_reward(trace, score, reason, source)
        self.add_reward(trace, score, source)
        return True

    def score_thread(self, thread: Sequence[Trace], score: float, reason: str | None) -> None:
        """Score a conversation, whose runs come newest first.

        The last run stores the score. It counts for the lessons of every run, except a run that the app has
        scored by itself.
        """
        last, *earlier = thread
        for trace in earlier:
            if trace.reward_source == "app":
                counted = self._tx.evidence.entries(trace.id).get(AGENT)
                if counted is None or counted.source != "thread":
                    continue
                self._set_reward(trace, None, None, None)  # It held the thread's previous score.
            self.add_reward(trace, score, "thread")
        self._set_reward(last, score, reason, "app")
        self.add_reward(last, score, "thread", force=True)

    def close(self) -> None:
        """Write the changed sums, and reassess the lessons that they bear on."""
        changes: _Tallies = defaultdict(Tally)
        for key, unit in self._units.items():
            _add_unit(changes, unit.sums, 1)
            _add_unit(changes, unit.stored, -1)
            changed = {place: sums for place, sums in unit.sums.items() if unit.stored.get(place) != sums}
            self._tx.evidence.save_unit_sums(self._project, unit.owner, key, changed)
        self._units.clear()
        lineages = _save_tallies(self._tx, self._project, changes)
        loaded = {lesson.lineage: lesson for lesson in self._lessons.values() if lesson}
        evaluation.reassess(self._tx, self._project, lineages, loaded, self._scored_agents)

    def _set_reward(
        self, trace: Trace, score: float | None, reason: str | None, source: RewardSource | None
    ) -> None:
        trace.reward, trace.reward_reason, trace.reward_source = score, reason, source
        self._tx.traces.save_reward(trace)

    def _tool_of(self, record_id: int, cache: MutableMapping[int, str | None]) -> str | None:
        if record_id not in cache:
            record = self._tx.records.get(record_id)
            cache[record_id] = (_tool(record) or _ANY_TOOL) if record and record.data.get("tool") else None
        return cache[record_id]

    def _selected(self, trace: Trace, among: Collection[int] | None = None) -> Iterator[tuple[Record, str]]:
        """The lessons that were selected for a run, each with its arm."""
        for arm, ids in ((WITHHELD, trace.lessons_withheld), (SHOWN, trace.lessons_shown)):
            lessons = (self._current(id) for id in ids if among is None or id in among)
            yield from ((lesson, arm) for lesson in lessons if lesson)

    def _on_trial(self, trace: Trace, among: Collection[int] | None = None) -> Iterator[tuple[Record, str]]:
        """The selected lessons whose present trial had begun when the run did.

        A run that was given a lesson because a call had failed is comparable only with a holdout's runs.
        """
        started = trace.started_at.timestamp()
        for lesson, arm in self._selected(trace, among):
            if started < lesson.meta.get("trial_since", 0):
                continue
            if arm == SHOWN and self._came_after_failure(lesson, trace):
                arms = self._tx.evidence.tallies(self._project, lesson.lineage)
                if WITHHELD not in arms and CALLS + WITHHELD not in arms:
                    continue
            yield lesson, arm

    def _came_after_failure(self, lesson: Record, trace: Trace) -> bool:
        return any(self._current(id) == lesson for id in trace.lessons_after_failure)

    def _is_held_out(self, lesson: Record, arm: str) -> bool:
        """Whether a holdout has withheld the lesson from any scored run, this one included."""
        if arm == WITHHELD:
            self._held_out[lesson.lineage] = True
        elif lesson.lineage not in self._held_out:
            arms = self._tx.evidence.tallies(self._project, lesson.lineage)
            self._held_out[lesson.lineage] = WITHHELD in arms or WITHHELD_UNUSED in arms
        return self._held_out[lesson.lineage]

    def _current(self, record_id: int) -> Record | None:
        """The current version of a lesson that a run was given, unless another lesson has replaced it."""
        if record_id not in self._lessons:
            given = lesson = self._tx.records.get(record_id)
            if given and given.status == "superseded":
                lesson = current_lesson(self._tx, given.lineage)
            same = given and lesson and (lesson.lineage, lesson.store) == (given.lineage, LESSONS)
            self._lessons[record_id] = lesson if same and lesson and lesson.status != "deleted" else None
        return self._lessons[record_id]

    def _add_baselines(self, lessons: Sequence[Record], run: Trace) -> None:
        """Enter the runs that created each lesson and, for a tool lesson, the other calls from before it."""
        tx = self._tx
        new = [each for each in lessons if self._reaches_new_users(each, run)]
        creators = {
            each.id: tx.observations.first_traces(each.lineage, owners=self._creators) for each in new
        }
        if not (new := [each for each in new if creators[each.id] or each.data.get("tool")]):
            return
        tx.require(*(locks.of_lessons(scope_of(each)) for each in new))
        ids = frozenset(id for each in creators.values() for id in each)
        searches = {_search(each): each for each in new if each.data.get("tool")}
        outlines, earlier = tx.precomputed(
            ("baselines", run.id, ids, frozenset(searches)),
            lambda read: _baseline_runs(read, run, ids, searches),
        )
        entries: dict[str, dict[int, EvidenceEntry]] = defaultdict(dict)
        for lesson in new:
            before = earlier[_search(lesson)] if lesson.data.get("tool") else {}
            kind = failure_kind_in(lesson, run.tenant_id)
            failed = tx.observations.traces_with(kind, before.keys()) if kind else ()
            for id, answers in before.items():
                if (outcome := _tool_outcome(lesson, answers, id in failed if kind else None)) is not None:
                    entries[id][lesson.lineage] = EvidenceEntry(BEFORE, outcome, "error")
            for id in outlines.keys() & creators[lesson.id]:
                entries[id][lesson.lineage] = EvidenceEntry(TAUGHT, 0.0, "error")
        for id, by_lesson in entries.items():
            given = {each.lineage for each, _ in self._selected(outlines[id])}
            self._enter(outlines[id], {each: entry for each, entry in by_lesson.items() if each not in given})

    def _reaches_new_users(self, lesson: Record, run: Trace) -> bool:
        """Whether this is a lesson's first run, or its first since it served one owner alone.

        While it served that owner, everyone else ran without it, and their runs are its baseline too.
        """
        if lesson.lineage not in self._recent_owners:
            recent = self._tx.evidence.recent_owners(lesson.lineage, _RECENT_ENTRIES)
            # A tool lesson's baseline waits for the worker, which knows what failed in earlier runs.
            counted = (owner for owner, source in recent if source == "error" or not lesson.data.get("tool"))
            self._recent_owners[lesson.lineage] = set(counted)
        owners, owner = self._recent_owners[lesson.lineage], run.scope.owner or ""
        is_new = len(owners) < 2 and owner not in owners
        owners.add(owner)
        return is_new

    def _enter(self, trace: Trace, entries: Mapping[int, EvidenceEntry], *, force: bool = False) -> None:
        """Store a run's entries, by lesson, and move its thread's sums by the difference."""
        self._tx.require(locks.of_lessons(trace.scope, shared=True))
        stored, key = self._tx.evidence.entries(trace.id), unit_of(trace)
        new = {
            lesson: each
            for lesson, each in entries.items()
            if _replaces(each, stored.get(lesson), force=force)
        }
        if not new:
            return
        self._tx.evidence.save_entries(trace, key, new)
        if key not in self._units:
            sums = self._tx.evidence.unit_sums(key)
            self._units[key] = _Unit(trace.scope.owner or "", sums, dict(sums))
        sums = self._units[key].sums
        before, after = set(_outcomes(stored)), set(_outcomes(stored | new))
        for outcomes, sign in ((before - after, -1), (after - before, 1)):
            for lesson, arm, outcome in outcomes:
                runs, total = sums.get((lesson, arm), (0, 0.0))
                sums[lesson, arm] = (runs + sign, total + sign * outcome)


def count_tool_calls(trace: Trace) -> ToolCounts:
    """A run's calls and errors by tool. Names that the model made up are counted as one tool."""
    counts: dict[str, tuple[int, int]] = {}
    for call in trace.tool_calls:
        tool = _UNKNOWN_TOOL if error_text.is_unknown_tool(call) else call.name
        calls, errors = counts.get(tool, (0, 0))
        counts[tool] = (calls + 1, errors + (call.error is not None))
    return counts


def remove_owner(tx: Session, project: str, owner: str) -> tuple[int, set[int]]:
    """Remove an owner's evidence. Returns how many entries that was, and the lessons that it bore on."""
    changes: _Tallies = defaultdict(Tally)
    for sums in tx.evidence.all_unit_sums(project, owner):
        _add_unit(changes, sums, -1)
    lineages = _save_tallies(tx, project, changes)
    return tx.evidence.remove_owner(project, owner), lineages


def _replaces(new: EvidenceEntry, old: EvidenceEntry | None, *, force: bool) -> bool:
    """How a run's calls went is never replaced by its reward, which its `AGENT` entry holds."""
    if old is None:
        return True
    if old == new or old.arm == EARLIER or old.source == "error":
        return False
    return force or new.source == "error" or _RANKS[new.source] >= _RANKS[old.source]


def _outcomes(entries: Mapping[int, EvidenceEntry]) -> Iterator[tuple[int, str, float]]:
    """What a run's entries add to its thread's sums: the lesson, the arm and the outcome."""
    reward = entries.get(AGENT)
    for lesson, (arm, outcome, source) in entries.items():
        if reward and arm != EARLIER:
            yield lesson, arm, reward.outcome
        if source == "error" and arm not in (EARLIER, TAUGHT):
            yield lesson, CALLS + arm, outcome


def _tool(lesson: Record) -> str | None:
    """The tool of a tool lesson. `None` if there is no such tool: the lesson is then about any call."""
    return None if lesson.meta.get("unknown_tool") else lesson.data["tool"]


def _search(lesson: Record) -> tuple[str | None, ...]:
    """Tool lessons for which this is the same have the same earlier runs."""
    return _tool(lesson), lesson.owner, lesson.tenant_id


def _baseline_runs(
    session: Session, run: Trace, creators: Collection[str], searches: Mapping[tuple[str | None, ...], Record]
) -> tuple[dict[str, Trace], dict[tuple[str | None, ...], dict[str, _Answers]]]:
    """Outlines of the creators and of the earlier runs, by id, and the answers in each search's runs."""
    found: list[CachedTrace] = session.traces.outlines(creators)
    answers = {}
    for search, lesson in searches.items():
        earlier = session.traces.earlier_with_tool(
            run, _tool(lesson), served_by=lesson, among_last=_BASELINE_SEARCH, limit=_BASELINE_RUNS
        )
        found += earlier
        answers[search] = {
            each.trace.id: each.once("answers", partial(_answers, each.trace)) for each in earlier
        }
    return {each.trace.id: each.trace for each in found}, answers


def _answers(trace: Trace) -> _Answers:
    """The run's calls, without those that were skipped or in which the tool was only down."""
    return [
        (call.name, call.error is not None)
        for call in trace.tool_calls
        if call.skipped is None and (call.error is None or not error_text.is_transient(call))
    ]


def _failed(lesson: Record, answers: _Answers) -> list[bool]:
    """For each answer of the lesson's tool, whether it was an error."""
    tool = _tool(lesson)
    return [failed for name, failed in answers if tool in (None, name)]


def _tool_outcome(lesson: Record, answers: _Answers, met_its_error: bool | None) -> float | None:
    """1 if the lesson's error stayed away, or else 0. `None` if the tool was not called, or was only down.

    `met_its_error` is `None` for a lesson that is about no one error. Any error then counts.
    """
    if not (failed := _failed(lesson, answers)):
        return None
    return float(not (any(failed) if met_its_error is None else met_its_error))


def _recovered(lesson: Record, answers: _Answers) -> float:
    """1 if the call of the lesson's tool that followed its first failure worked, or else 0."""
    failed = _failed(lesson, answers)
    return float(True in failed and failed[failed.index(True) + 1 :][:1] == [False])


def _add_unit(tallies: _Tallies, sums: UnitSums, sign: int) -> None:
    """Add what one thread contributes to each tally or, with a `sign` of -1, take it away."""
    means = {
        place: Tally(sign, sign * runs, sign * total / runs, sign * (total / runs) ** 2)
        for place, (runs, total) in sums.items()
        if runs
    }
    reward = next((mean for (lesson, _), mean in means.items() if lesson == AGENT), None)
    for (lesson, arm), mean in means.items():
        if (lesson, USED_ARM.get(arm)) not in means:
            tallies[lesson, arm] += mean
    if reward:
        for lesson in {lesson for lesson, arm in means if arm in (SHOWN, TAUGHT)}:
            tallies[lesson, OVERLAP] += reward


def _save_tallies(tx: Session, project: str, changes: _Tallies) -> set[int]:
    """Add the changes to the stored tallies, and return the lessons that they touch."""
    changed = {place: change for place, change in changes.items() if change != Tally()}
    for (lesson, arm), change in sorted(changed.items()):  # In order, so that transactions do not deadlock.
        tx.evidence.add_to_tally(
            project, lesson, arm, (change.threads, change.runs, change.total, change.squares)
        )
    return {lesson for lesson, _ in changed}
