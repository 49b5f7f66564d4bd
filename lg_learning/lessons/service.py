"""The entry point for everything that teaches, scores or erases a lesson."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from cachetools import FIFOCache

from lg_learning.config import Settings
from lg_learning.lessons import evaluation, evidence
from lg_learning.lessons.evaluation import SchemaWatcher
from lg_learning.lessons.evidence import EvidenceWriter
from lg_learning.lessons.review import Reviewer
from lg_learning.lessons.sharing import LessonStore, current_lesson, source_key, told_by
from lg_learning.lessons.signals import POOR_SCORE, Signal, signal_of
from lg_learning.lessons.sources import SOURCES
from lg_learning.lessons.sources.written import WrittenLessons
from lg_learning.lessons.voting import RunProposals, VoteCounter
from lg_learning.redaction.masker import Masker
from lg_learning.retrieval.service import RecallService
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.storage import locks
from lg_learning.storage.database import Database, Session
from lg_learning.storage.evidence import AGENT
from lg_learning.storage.locks import AdvisoryLock
from lg_learning.storage.queue import REFLECTED, Job
from lg_learning.stores.writer import StoreWriter
from lg_learning.types import EXAMPLES, LESSONS, WORKFLOWS, Record, RewardSource, Scope, Trace

_MAX_REASON_CHARS = 2000
_MAX_CACHED_LESSONS = 50_000

Scores = dict[str, tuple[float, str | None]]
"""Each run's score and its reason, by trace id."""


class LessonService:
    """Stores, shares, measures and erases lessons.

    A batch of runs is learned in two steps. `evaluate` and `propose` do the slow work and write nothing.
    `learn` then stores their results in the caller's transaction. Lessons that a model wrote take the same
    two steps, through `prepare` and `teach`.
    """

    def __init__(
        self,
        settings: Settings,
        db: Database,
        writer: StoreWriter,
        recall_service: RecallService,
        reporter: ErrorReporter,
        masker: Masker,
    ) -> None:
        self._settings = settings
        self._db = db
        self._reporter = reporter
        self._masker = masker
        self._enabled = LESSONS in writer.stores
        self.lesson_store = LessonStore(settings, writer)
        self.written = WrittenLessons(self.lesson_store, db, recall_service)
        self.prepare, self.teach = self.written.prepare, self.written.teach
        self.votes = VoteCounter(self.lesson_store, SOURCES)
        if self._enabled:
            writer.on_turns_deleted = self._erase_examples
            writer.on_fact_withdrawn = self._erase_echoes
        self.reviewer = Reviewer(self.lesson_store, self.votes, self.written)
        self._schemas = SchemaWatcher(self.lesson_store)
        # Used only by the worker's one loop for rules, and by mining, whose lock excludes it.
        self._lesson_tools: FIFOCache[int, str | None] = FIFOCache(_MAX_CACHED_LESSONS)

    def evaluate(self, traces: Sequence[Trace]) -> Scores:
        """Run the app's evaluators, outside any transaction. A run's score is the mean of those given."""
        scores: Scores = {}
        for trace in traces:
            if trace.reward_source in (None, "judge") and (verdicts := self._run_evaluators(trace)):
                reasons = " ".join(reason for _, reason in verdicts if reason)
                scores[trace.id] = (sum(score for score, _ in verdicts) / len(verdicts), reasons or None)
        return scores

    def propose(self, traces: Sequence[Trace]) -> dict[str, RunProposals]:
        """Ask the lesson sources what each run teaches, outside any transaction. Returns it by trace id."""
        proposals = {trace.id: RunProposals() for trace in traces}
        if self._enabled:
            with self._db.read() as session:
                for trace in session.tool_counts.uncounted(traces):
                    proposals[trace.id] = self.votes.propose(session, trace)
        return proposals

    def locks_for(
        self, traces: Sequence[Trace], scores: Scores, proposals: Mapping[str, RunProposals]
    ) -> list[AdvisoryLock]:
        """The locks that `vote` and `learn` must begin with."""
        needed = [locks.of_owner(trace.scope) for trace in traces]
        for trace in traces:
            teaches, scored = proposals[trace.id].size > 0, trace.id in scores or trace.reward is not None
            if teaches or scored or (trace.tool_calls and (trace.lessons_shown or trace.lessons_withheld)):
                needed.append(locks.of_lessons(trace.scope, shared=not teaches))
        return needed

    def vote(
        self, tx: Session, traces: Sequence[Trace], proposals: Mapping[str, RunProposals]
    ) -> list[Trace]:
        """The first half of `learn`: store the votes of the runs that are new, and return those runs."""
        new = tx.tool_counts.uncounted(traces)
        if self._enabled:
            self._schemas.check(tx, traces)
        for trace in new:
            proposals[trace.id].apply(tx)
        return new

    def learn(
        self, tx: Session, traces: Sequence[Trace], scores: Scores, proposals: Mapping[str, RunProposals]
    ) -> None:
        """Store all that these runs teach without a model. A run that comes again changes nothing.

        Args:
            tx: A write transaction.
            traces: The runs, oldest first.
            scores: What `evaluate` returned for them.
            proposals: What `propose` returned for them.
        """
        project = self._settings.project
        writer = EvidenceWriter(tx, project, self._settings.share_after)
        # Lessons first, so that the evidence is entered for records that no longer change.
        new = self.vote(tx, traces, proposals)
        for trace in (each for each in new if self._enabled and each.tool_calls):
            writer.add_tool_calls(trace, proposals[trace.id].kinds, self._lesson_tools)
        for trace in traces:
            if trace.id in scores:
                score, reason = scores[trace.id]
                writer.score_run(trace, score, self._masked(reason), "evaluator")
            if trace.reward is not None and AGENT not in tx.evidence.entries(trace.id):
                writer.add_reward(trace, trace.reward, trace.reward_source or "app")
        writer.close()
        self._follow_scores(tx, [trace for trace in new if trace.tool_calls])
        tx.tool_counts.add((trace, evidence.count_tool_calls(trace)) for trace in new)

    def wants_reflection(self, session: Session, trace: Trace) -> bool:
        """Whether anything about the run calls for reflection."""
        return self.signal_for(session, Job(trace)) is not None

    def signal_for(self, session: Session, job: Job) -> Signal | None:
        """Why a run should be reflected on, unless that has been done and nothing new is known."""
        if not (self._enabled and self._settings.reflect) or job.reflected == REFLECTED:
            return None
        if job.reflected:
            return "poor" if has_poor_reward(job.trace) else None
        return signal_of(session, job.trace, self.lesson_store.store.namespace)

    def score(
        self, tx: Session, trace: Trace, score: float, reason: str | None, source: RewardSource
    ) -> bool:
        """Score a run, and return whether that was kept: the app outranks evaluators, and they the judge."""
        writer = EvidenceWriter(tx, trace.project, self._settings.share_after)
        were_poor = _poor_examples(tx, [trace])
        kept = writer.score_run(trace, evaluation.checked(score), self._masked(reason), source)
        writer.close()
        self._follow_scores(tx, [trace], were_poor)
        return kept

    def score_thread(self, tx: Session, thread: Sequence[Trace], score: float, reason: str | None) -> None:
        """Give the app's score to a conversation, whose runs come newest first."""
        writer = EvidenceWriter(tx, thread[0].project, self._settings.share_after)
        were_poor = _poor_examples(tx, thread)
        writer.score_thread(thread, evaluation.checked(score), self._masked(reason))
        writer.close()
        self._follow_scores(tx, thread, were_poor)

    def forget(self, tx: Session, owner: str) -> dict[str, int]:
        """Erase an owner's part in all lessons, and the lessons that rest on nobody else.

        Returns:
            How many `lessons`, `observations` and `evidence` entries were removed.
        """
        project = self._settings.project
        taught = tx.observations.lessons(project=project, owner=owner)
        examples = tx.observations.find(project=project, owner=owner, origin=EXAMPLES)
        observations = tx.observations.remove(project=project, owner=owner)
        to_erase = tx.lessons.owned_by(project, owner)
        for lineage in sorted(taught - to_erase):
            lesson = current_lesson(tx, lineage)
            if lesson is None or lesson.lineage != lineage or not lesson.shared:
                continue
            if not tx.observations.of_lesson(lineage, limit=1) and not _written_by_the_app(tx, lineage):
                to_erase.add(lineage)
        entries, affected = evidence.remove_owner(tx, project, owner)
        # A private lesson that was merged into a shared one is not counted as a lesson of its own.
        erased = sum(
            1 for each in to_erase if (lesson := current_lesson(tx, each)) and lesson.lineage == each
        )
        tx.lessons.erase(to_erase)
        tx.tool_counts.remove_owner(project, owner)
        if self._enabled:
            self.votes.withdraw(tx, project=project, owner=owner)
            self.votes.erase_examples(tx, examples)
        else:
            tx.votes.remove(project=project, owner=owner)
        evaluation.reassess(tx, project, affected - to_erase)
        return {"lessons": erased, "observations": observations, "evidence": entries}

    def _erase_examples(self, tx: Session, turns: Collection[Record]) -> None:
        """Erase the examples that may quote these deleted turns: their runs', and those of nearby runs."""
        runs = tx.traces.by_ids([id for turn in turns for id in turn.traces], limit=len(turns))
        nearby = {id for run in runs for id in tx.traces.ids_around(run)}
        self.votes.erase_examples(tx, tx.observations.of_runs(nearby, [EXAMPLES]))

    def _erase_echoes(self, tx: Session, scope: Scope, is_echo: Callable[[str], bool]) -> None:
        """Erase a user's examples that repeat a fact which has been corrected or deleted."""
        taught = tx.observations.find(project=scope.project, owner=scope.owner or "", origin=EXAMPLES)
        lessons = {lineage: current_lesson(tx, lineage) for lineage in {each.lesson for each in taught}}
        stale = {lineage for lineage, lesson in lessons.items() if lesson and is_echo(lesson.text)}
        if stale:
            tx.require(locks.of_lessons(scope))
            self.votes.erase_examples(tx, [each for each in taught if each.lesson in stale])

    def _follow_scores(self, tx: Session, traces: Sequence[Trace], were_poor: Collection[str] = ()) -> None:
        """Withdraw the examples and workflows of poor runs, and restore those of runs that were poor."""
        poor = _poor_examples(tx, traces)
        changed = [each for each in traces if each.id in poor or each.id in were_poor]
        if self._enabled and changed:
            tx.require(*(locks.of_lessons(trace.scope) for trace in changed))
            self.votes.withdraw_runs(tx, poor)
            for trace in (each for each in reversed(changed) if each.id not in poor):
                self.votes.restore_run(tx, trace)

    def drop_votes(self, tx: Session, lesson: Record) -> None:
        """Drop the votes behind a lesson that is being deleted, so that it must be learned afresh."""
        whose: dict[str, Any] = {"owner": lesson.owner} if lesson.user_id else {}
        tx.votes.remove(lesson_key=source_key(lesson), part=told_by(lesson), **whose)

    def prune(self, tx: Session) -> None:
        """Drop the tool counts and examples of traces that have been deleted. Their evidence stays."""
        if self._enabled:
            gone = tx.observations.without_trace(project=self._settings.project, origin=EXAMPLES)
            self.votes.erase_examples(tx, gone)
        tx.tool_counts.remove_orphans(self._settings.project)

    def recount(self, tx: Session, project: str | None = None) -> None:
        """Rebuild every running sum from the evidence entries and tool counts, as after an import."""
        project = project or self._settings.project
        tx.evidence.rebuild_sums(project)
        tx.tool_counts.rebuild_days(project)

    def _run_evaluators(self, trace: Trace) -> list[tuple[float, str]]:
        verdicts = []
        for evaluator in self._settings.evaluators:
            try:
                verdict = evaluator(trace)
                score, reason = verdict if isinstance(verdict, tuple) else (verdict, None)
                if score is not None:
                    verdicts.append((evaluation.checked(score), str(reason or "")))
            except Exception as error:  # noqa: BLE001 - the app's code; the run stays unscored by it
                self._reporter.report("evaluator_failed", error)
        return verdicts

    def _masked(self, reason: str | None) -> str | None:
        return self._masker.text(reason)[:_MAX_REASON_CHARS] if reason else None


def has_poor_reward(trace: Trace) -> bool:
    """Whether the app or its evaluators gave the run a poor score."""
    return trace.reward is not None and trace.reward < POOR_SCORE and trace.reward_source != "judge"


def _poor_examples(session: Session, traces: Sequence[Trace]) -> list[str]:
    """The ids of the runs that gave an example or a workflow, and whose score, or whose thread's, is poor."""
    taught = session.observations.of_runs([trace.id for trace in traces], (EXAMPLES, WORKFLOWS))
    scores = {each.trace_id: session.evidence.entries(each.trace_id).get(AGENT) for each in taught}
    return [id for id, score in scores.items() if score and score.outcome < POOR_SCORE]


def _written_by_the_app(session: Session, lineage: int) -> bool:
    """Whether the app added the lesson. It then does not rest on a user whose runs taught the same later."""
    first = session.records.get(lineage)
    return first is not None and first.origin == "app" and not first.meta.get("from_review")
